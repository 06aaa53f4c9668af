"""Whom the server answers, what it refuses, and many clients at once."""

import gc
import json
import re
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import torch

import capsnet
from capsnet.data import SampleDataModule
from capsnet.explorer.app import MAX_UPLOAD, PAGE
from capsnet.explorer.messages import as_file
from capsnet.explorer.views import answer
from tests.explorer.serving import pixels, served, subjects_of

IMAGES = SampleDataModule().splits.test.images[:20]
LARGE = as_file(IMAGES[0], "").contents.ljust(8_000_000, b"\0")  # a picture, and then padding


@pytest.fixture
def peak():
    """A function that gives the most bytes that Python has held, on any thread."""
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:9000", "http://localhost:9000", 200),  # through a tunnel
        ("[::1]:8017", None, 200),
        ("LOCALHOST", None, 200),
        ("elsewhere.example", None, 403),
        ("elsewhere.example", "http://elsewhere.example", 403),  # a name that was bound to us
        ("localhost.elsewhere.example", None, 403),
        ("elsewhere.example@localhost", None, 403),
        ("", None, 403),
        ("localhost:9000", "http://elsewhere.example", 403),
        ("localhost:9000", "http://localhost:9001", 403),  # another local program's page
        ("localhost:9000", "null", 403),
    ],
)
def test_only_its_own_page_is_answered(shipped, host, origin, status):
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    for request in ("GET", "/"), ("POST", "/api/about"):
        assert shipped.send(*request, headers=headers)[0] == status


def test_an_allowed_host_is_answered():
    headers = {"Host": "lab.example", "Origin": "https://lab.example"}
    with served(subjects_of("split=null"), hosts=["Lab.Example"]) as client:
        assert client.send("POST", "/api/about", headers=headers)[0] == 200


@pytest.mark.parametrize(
    "path",
    ["/../app.py", "/%2e%2e/app.py", "/views/../../app.py", "/views", "/docs", "/openapi.json"],
)
def test_only_the_pages_files_are_served(shipped, path):
    assert shipped.send("GET", path)[0] == 404


def test_a_path_in_a_request_is_never_opened(shipped, tmp_path):
    (file := tmp_path / "digit.png").write_bytes(as_file(IMAGES[0], "").contents)
    assert shipped.send("GET", f"/{file}")[0] == 404
    (found,) = shipped.ask(f"picture?name={file}", b"")["answers"]
    assert "not a picture" in found["refusal"]


def test_the_page_needs_nothing_from_elsewhere_and_writes_no_markup(shipped):
    for file in PAGE.rglob("*.*"):
        status, headers, body = shipped.send("GET", f"/{file.relative_to(PAGE).as_posix()}")
        assert (status, body) == (200, file.read_bytes())
        assert headers["Content-Security-Policy"].startswith("default-src 'self';")
        text = body.decode().replace("http://www.w3.org/2000/svg", "")
        assert not re.search(r"https?://|innerHTML|outerHTML|insertAdjacentHTML", text), file


def test_too_large_an_upload_is_refused_from_its_header(shipped):
    headers = {"Content-Length": str(MAX_UPLOAD + 1)}
    assert shipped.send("POST", "/api/picture", headers=headers)[0] == 413


def test_too_large_an_upload_of_no_stated_length_is_refused(shipped):
    assert shipped.send("POST", "/api/picture", iter([bytes(MAX_UPLOAD), b"!"]))[0] == 413


MALFORMED = {
    "wrong values": json.dumps({"offsets": [None] * 350_000}),
    "wrong keys": json.dumps(dict.fromkeys(range(150_000), 0)),
    "long key": json.dumps({"image": pixels(IMAGES[0]), "k" * 2_000_000: 0}),
    "nested": "[" * 2_000_000,
    "unfinished": '{"image": "' + "A" * 2_000_000,
}


@pytest.mark.parametrize("kind", MALFORMED)
def test_malformed_json_is_refused_cheaply(shipped, peak, kind):
    body = MALFORMED[kind].encode()
    refusal = shipped.ask("pose", body, status=400)["error"]
    assert re.search("may hold 10,000 values|Invalid JSON|Extra inputs", refusal)
    assert len(refusal) < 200
    assert peak() < 5 * len(body)


def test_twenty_uploads_wait_outside_memory_and_let_a_drawing_pass(shipped, peak, monkeypatch):
    all_sent, order = threading.Event(), []

    def held_up(_, file):
        all_sent.wait()
        order.append(file.name)
        return {"whole": file.contents == LARGE}

    monkeypatch.setattr(answer, "read_picture", held_up)
    monkeypatch.setattr(answer, "read_drawing", held_up)
    with ExitStack() as stack:
        stack.callback(all_sent.set)
        uploads = [stack.enter_context(shipped.begin("picture", LARGE)) for _ in range(20)]
        drawing = stack.enter_context(shipped.begin("drawing", b""))
        shipped.ask("about")  # by then the drawing is in the queue
        all_sent.set()
        assert [json.load(each.getresponse()) for each in uploads] == [{"whole": True}] * 20
        assert drawing.getresponse().status == 200
    assert order.index("The drawing") < 3
    assert peak() < 4 * len(LARGE)


def test_stalled_uploads_hold_up_nothing_and_may_go_on_or_leave(caplog):
    half = len(LARGE) // 2
    with served(subjects_of("split=null")) as client, ExitStack() as stack:
        stalled = [stack.enter_context(client.begin("picture", LARGE, half)) for _ in range(20)]
        assert "scores" in client.ask("drawing", LARGE)["answers"][0]
        expected = client.ask("picture", LARGE)
        stalled[0].send(LARGE[half:])
        assert json.load(stalled[0].getresponse()) == expected
    assert not [record for record in caplog.records if record.exc_info]


def test_an_upload_with_nowhere_to_wait_gets_the_reason(shipped, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    assert "set TMPDIR" in shipped.ask("picture", LARGE, status=507)["error"]


@pytest.mark.parametrize(
    ("route", "query", "message"),
    [
        ("routing", {"iterations": 0}, "iterations must be a number from 1 to 10"),
        ("routing", {"iterations": 10**9}, "iterations must be a number from 1 to 10"),
        ("routing", {"layer": 1}, "no routed layer number 1"),
        ("routing", {"output": 10}, "no output capsule number 10"),
        ("routing", {"model": 1}, "no model number 1"),
        ("routing", {"image": {"shape": [1, 28, 28], "data": "AAAA"}}, "takes 1×28×28"),
        ("routing", {"image": "digit.png"}, "body.image"),
        ("pose", {"label": -1}, "body.label"),
        ("pose", {"scale": 0}, "body.scale"),
        ("pose", {"rotation": float("nan")}, "body.rotation"),
        ("pose", {"offsets": [0.1]}, "16 dimensions"),
        ("pose", {"rotate": 10}, "body.rotate"),
    ],
)
def test_a_bad_request_gets_its_reason(shipped, route, query, message):
    refusal = shipped.ask(route, status=400, **{"image": pixels(IMAGES[0])} | query)
    assert message in refusal["error"]


def test_twenty_clients_at_once_each_get_their_own_answer(shipped):
    model, expected = capsnet.load(), []
    for number, image in enumerate(IMAGES):
        model.classes.routing.iterations = 1 + number % 5
        expected.append(model(image[None] / 255).scores[0].detach())

    def visit(number):
        query = {"image": pixels(IMAGES[number]), "iterations": 1 + number % 5}
        return [shipped.ask("routing", **query) for _ in range(5)]

    with ThreadPoolExecutor(len(IMAGES)) as clients:
        for scores, answers in zip(expected, clients.map(visit, range(len(IMAGES))), strict=True):
            for each in answers:
                actual = torch.tensor([each["answer"]["scores"], each["lengths"][-1]])
                torch.testing.assert_close(actual, scores.expand(2, -1), atol=1e-4, rtol=0)


def test_requests_leave_no_tensors_behind(shipped):
    def tensors_after(images):
        for image in images:
            shipped.ask("picture", as_file(image, "").contents)
            for view in "routing", "pose", "overlap":
                shipped.ask(view, image=pixels(image))
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    for label in range(10):  # the server keeps each class's range of poses
        shipped.ask("pose", image=pixels(IMAGES[0]), label=label)
    before = tensors_after(IMAGES[:2])
    assert tensors_after(IMAGES[2:]) <= before
