"""The pad and the answer belong together, whatever the order of inputs and answers."""

import asyncio
import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from starlette.requests import Request

from capsnet.explorer import app
from tests.explorer.looking import act
from tests.explorer.pen import draw, on_screen, settle

pytestmark = pytest.mark.browser

# What the pad, the answer under it and the open view show.
SHOWN = """() => [
  ...[...document.querySelectorAll("#input :is(#pad, .readout canvas), #answer-view canvas")]
    .map((canvas) => canvas.toDataURL()),
  ...["predictions", "origin", "answer-view"].map((id) => document.getElementById(id).innerText),
]"""


@pytest.fixture
def late(monkeypatch, page):
    """Make the server hold back its answers to one kind of input. Yields two events."""
    asked, let_go = threading.Event(), threading.Event()

    def hold(name):
        def slowly(*arguments, read=getattr(app.answer, name)):
            asked.set()
            assert let_go.wait(120)
            return read(*arguments)

        monkeypatch.setattr(app.answer, name, slowly)
        return asked, let_go

    yield hold
    let_go.set()


def stroke(page, points):
    first, *rest = on_screen(page, points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point)
    page.mouse.up()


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


def test_undo_before_a_strokes_answer_brings_back_the_example(page, late):
    page.clock.install()
    page.clock.pause_at(4_000_000_000)  # so that nothing below is the work of a timer
    example, (asked, let_go) = page.evaluate(SHOWN), late("read_drawing")
    draw(page, "1")
    assert asked.wait(120)
    expect(page.locator("#predictions")).to_have_css("opacity", "0.25")  # it is the example's
    page.click("#undo")
    assert page.evaluate(SHOWN) == example
    expect(page.locator("#predictions")).to_have_css("opacity", "1")
    let_go.set()
    settle(page)
    assert page.evaluate(SHOWN) == example


def test_any_order_of_inputs_ends_as_it_does_when_each_is_answered_first(page, seven):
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

    held = []
    for first in "draw", "example", "upload":
        for second in sorted(actions.keys() - {first}):
            page.route("**/api/*", lambda route: held.append(route), times=1)
            with page.expect_request("**/api/*"):
                actions[first]()
            actions[second]()
            held.pop().continue_()
            settle(page)
            # The view of an empty pad is out of sight, and keeps what it had.
            parts = slice(3 if second == "clear" else None)
            assert page.evaluate(SHOWN)[parts] == expected[second][parts], (first, second)
            for _ in range(2):
                page.keyboard.press("Control+z")
            settle(page)
            assert page.evaluate(SHOWN) == start, (first, second)


def test_a_slow_upload_shows_its_progress_and_is_sent_once(page, late, tmp_path, monkeypatch):
    paper = np.full((5000, 5000), 230, np.uint8)  # 25 MB, more than the sockets' buffers hold
    paper[1000:4000, 2400:2600] = 20
    Image.fromarray(paper).save(tmp_path / "one.bmp")
    flowing, sent, (asked, let_go) = threading.Event(), [], late("read_picture")

    async def trickle(request, stream=Request.stream):
        async for chunk in stream(request):
            yield chunk
            while request.url.path == "/api/picture" and not flowing.is_set():
                await asyncio.sleep(0.05)

    monkeypatch.setattr(Request, "stream", trickle)
    page.on("request", lambda request: "/picture" in request.url and sent.append(request))
    page.clock.install()
    try:
        page.set_input_files("#file", tmp_path / "one.bmp")
        page.wait_for_function("() => document.querySelector('#sending progress').position > 0")
        expect(page.locator("#sending")).to_contain_text("% sent")
        page.clock.fast_forward("05:00")
    finally:
        flowing.set()
    expect(page.locator("#sending")).to_contain_text("Waiting for the answer")
    assert asked.wait(120)
    with page.expect_response("**/api/about"):  # in a long silence, it asks if the server is there
        for _ in range(2):
            page.clock.fast_forward("05:00")
    let_go.set()
    expect(page.locator(".prediction strong")).to_have_text("1")
    expect(page.locator("#sending")).to_be_hidden()
    assert (len(sent), page.is_hidden("#gone")) == (1, True)


def test_a_drawing_does_not_wait_for_the_upload_that_it_replaces(page, seven):
    page.route("**/api/picture*", lambda _: None)  # never answered
    with page.expect_request("**/api/picture*"):
        page.set_input_files("#file", seven)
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
