"""The pad and the answer belong together, whatever the order of inputs and answers."""

import asyncio
import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from starlette.requests import Request

from tests.explorer.looking import act
from tests.explorer.pen import draw, settle, stroke

pytestmark = pytest.mark.browser

# What the pad, the answer under it and the open view show.
SHOWN = """() => [
  ...[...document.querySelectorAll("#input :is(#pad, .readout canvas), #answer-view canvas")]
    .map((canvas) => canvas.toDataURL()),
  ...["predictions", "origin", "answer-view"].map((id) => document.getElementById(id).innerText),
]"""


@pytest.fixture
def link(monkeypatch, page):
    """Holds up the route that is `slow` as its body comes, and the one that is `late` after it."""
    link = SimpleNamespace(slow=None, late=None, asked=[])

    async def stream(request, chunks=Request.stream):
        link.asked.append(route := request.url.path.removeprefix("/api/"))
        async for chunk in chunks(request):
            yield chunk
            while route == link.slow:
                await asyncio.sleep(0.01)
        while route == link.late:
            await asyncio.sleep(0.01)

    monkeypatch.setattr(Request, "stream", stream)
    yield link
    link.slow = link.late = None


def test_a_stroke_counts_at_every_edge_and_a_little_past_it(page):
    digits = [
        ("7", [(0.25, 0.02), (0.75, 0.02), (0.45, 0.7)]),
        ("7", [(0.3, 0.01), (0.35, -0.05), (0.8, -0.05), (0.45, 0.7)]),
        ("2", [(0.3, 0.45), (0.5, 0.3), (0.7, 0.45), (0.25, 0.99), (0.85, 0.99)]),
        ("1", [(0.01, 0.1), (0.01, 0.9)]),
        ("1", [(0.99, 0.3), (0.99, 0.99)]),
    ]
    for digit, points in digits:
        page.click("#clear")
        stroke(page, points)
        settle(page)
        assert page.inner_text(".prediction strong") == digit


def test_undo_before_a_strokes_answer_brings_back_the_example(page, link):
    page.clock.install()
    page.clock.pause_at(4_000_000_000)  # so that nothing below is the work of a timer
    example, link.late = page.evaluate(SHOWN), "drawing"
    draw(page, "1")
    expect(page.locator("#predictions")).to_have_css("opacity", "0.25")  # it is the example's
    page.click("#undo")
    assert page.evaluate(SHOWN) == example
    expect(page.locator("#predictions")).to_have_css("opacity", "1")
    link.late = None
    settle(page)
    assert page.evaluate(SHOWN) == example


def test_any_order_of_inputs_ends_as_it_does_when_each_is_answered_first(page, link, seven):
    actions = {
        "draw": lambda: stroke(page, [(0.3, 0.2), (0.7, 0.2), (0.4, 0.8)]),
        "example": lambda: page.dispatch_event("#collection .cards button >> nth=5", "click"),
        "upload": lambda: page.set_input_files("#file", seven),
        "clear": lambda: page.dispatch_event("#clear", "click"),
        "undo": lambda: page.keyboard.press("Control+z"),
    }
    start = page.evaluate(SHOWN)
    expected = {"undo": start}
    for name in "draw", "example", "upload", "clear":
        actions[name]()
        settle(page)
        expected[name] = page.evaluate(SHOWN)
        act(page, "press", "body", "Control+z")

    for first, route in {"draw": "drawing", "example": "example", "upload": "picture"}.items():
        for second in sorted(actions.keys() - {first}):
            link.late = route
            actions[first]()
            actions[second]()
            link.late = None
            settle(page)
            # The view of an empty pad is out of sight, and keeps what it had.
            parts = slice(3 if second == "clear" else None)
            assert page.evaluate(SHOWN)[parts] == expected[second][parts], (first, second)
            for _ in range(2):
                page.keyboard.press("Control+z")
            settle(page)
            assert page.evaluate(SHOWN) == start, (first, second)


def test_a_slow_upload_shows_its_progress_and_is_sent_once(page, link, tmp_path):
    paper = np.full((5000, 5000), 230, np.uint8)  # 25 MB, more than the sockets' buffers hold
    paper[1000:4000, 2400:2600] = 20
    Image.fromarray(paper).save(tmp_path / "one.bmp")
    link.slow = link.late = "picture"
    page.clock.install()
    page.set_input_files("#file", tmp_path / "one.bmp")
    expect(page.locator("#sending")).to_contain_text(re.compile(r"[1-9]\d?% sent"))
    page.clock.fast_forward("05:00")
    link.slow = None
    expect(page.locator("#sending")).to_contain_text("Waiting for the answer")
    with page.expect_response("**/api/about"):  # in a long silence, it asks if the server is there
        for _ in range(2):
            page.clock.fast_forward("05:00")
    link.late = None
    expect(page.locator(".prediction strong")).to_have_text("1")
    expect(page.locator("#sending")).to_be_hidden()
    assert (link.asked.count("picture"), page.is_hidden("#gone")) == (1, True)


def test_a_drawing_does_not_wait_for_the_upload_that_it_replaces(page, link, seven):
    link.late = "picture"
    page.set_input_files("#file", seven)
    expect(page.locator("#sending")).to_contain_text("Waiting for the answer")
    draw(page, "2")
    expect(page.locator(".prediction strong")).to_have_text("2")
    expect(page.locator("#sending")).to_be_hidden()


def test_an_upload_that_breaks_off_is_not_sent_again_and_again(page, seven, errors):
    before = page.evaluate(SHOWN)
    page.route("**/api/picture*", lambda route: route.abort())
    page.set_input_files("#file", seven)
    expect(page.locator("#notice")).to_contain_text("The upload of seven.png broke off")
    settle(page)
    assert page.evaluate(SHOWN) == before
    errors[:] = [error for error in errors if "net::ERR_" not in str(error)]
