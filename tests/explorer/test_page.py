"""The explorer's page in a browser. Any console error, or request to another server, fails a test.

Each test leaves a screenshot in its temporary folder: pass --basetemp=FOLDER to look at them.
"""

import json
import shutil
import time

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import capsnet
from capsnet.analysis.regions import vote_maps
from capsnet.analysis.tracing import traces
from capsnet.data import SampleDataModule
from capsnet.explorer import app
from capsnet.explorer.examples import Examples
from capsnet.explorer.subject import Subject
from capsnet.layers import DynamicRouting
from capsnet.models import CapsNet, Output
from capsnet.runs.checkpoint import Checkpoint, Description
from tests.data.photos import write_photos
from tests.explorer.looking import VIEWS, act, shows
from tests.explorer.pen import STROKES, draw, on_screen, settle
from tests.explorer.serving import served, subjects_of
from tests.inference.checkpoints import untrained

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"


def painted(page, selector):
    """What a canvas holds, as a grey image [1,1,H,W] in 0..1."""
    read = """(canvas) => {
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
      copy.drawImage(canvas, 0, 0);  // Chromium warns of reading one canvas again and again
      return [canvas.height, ...copy.getImageData(0, 0, canvas.width, canvas.height).data];
    }"""
    height, *values = page.locator(selector).evaluate(read)
    return torch.tensor(values[::4]).view(1, 1, height, -1) / 255


def received(page):
    return painted(page, ".prediction canvas")


def looks_like(page, selector, expected):
    torch.testing.assert_close(painted(page, selector), expected, atol=0.6 / 255, rtol=0)


def answer(page):
    return page.locator(".prediction strong")


def test_the_first_screen_shows_the_librarys_answer_for_an_example(page):
    model, image = capsnet.load(), received(page)
    digits = subjects_of()[0].examples.split
    assert (digits.images / 255 == image).flatten(1).all(dim=1).any()
    output = model(image)
    shows(page, "#answer-view .number", output.scores[0])
    looks_like(page, "#answer-view [data-name=received] canvas", image)
    drawn = model.decode(output.capsules, output.scores.argmax(dim=1, keepdim=True))[0]
    looks_like(page, "#answer-view [data-name=drawn] canvas", drawn)
    colours = "cells => cells.map((cell) => getComputedStyle(cell).backgroundColor)"
    assert "rgba(0, 0, 0, 0)" not in page.locator(".extra > span").evaluate_all(colours)


def test_every_digit_that_a_mouse_draws_is_recognised(page):
    for digit in STROKES:
        page.click("#clear")
        draw(page, digit)
        settle(page)
        assert answer(page).inner_text() == digit
        shows(page, "#answer-view .number", capsnet.load()(received(page)).scores[0])


@pytest.mark.parametrize("tool", ["finger", "pen"])
def test_a_finger_or_a_pen_draws_without_scrolling(visit, shipped, tool):
    page = visit(shipped, viewport={"width": 375, "height": 700}, has_touch=True, is_mobile=True)
    device = page.context.new_cdp_session(page)
    points = on_screen(page, STROKES["6"][0])
    for step, (x, y) in enumerate([*points, points[-1]]):
        stage = (step > 0) + (step == len(points))
        if tool == "finger":
            touches = [{"x": x, "y": y}] if stage < 2 else []
            event = {"type": ["touchStart", "touchMove", "touchEnd"][stage], "touchPoints": touches}
            device.send("Input.dispatchTouchEvent", event)
        else:
            event = {"type": ["mousePressed", "mouseMoved", "mouseReleased"][stage], "x": x, "y": y}
            device.send(
                "Input.dispatchMouseEvent", event | {"button": "left", "pointerType": "pen"}
            )
    settle(page)
    assert (answer(page).inner_text(), page.evaluate("scrollY")) == ("6", 0)


def test_undo_goes_back_through_clear_and_each_stroke_to_the_example(page):
    example = received(page)
    draw(page, "4")
    settle(page)
    four = received(page)
    act(page, "click", "#clear")
    expect(answer(page)).to_be_hidden()
    expect(page.locator("#answer-view > .why")).to_contain_text("Give the model an image")
    act(page, "click", "#undo")
    assert torch.equal(received(page), four)
    act(page, "press", "body", "Control+z")
    assert not torch.equal(received(page), four)
    act(page, "click", "#undo")
    assert torch.equal(received(page), example)


def test_fast_drawing_on_a_slow_server_ends_on_the_last_drawing(page, monkeypatch):
    draw(page, "3")
    settle(page)
    three, asked = received(page), []

    def slowly(*arguments, read=app.answer.read_drawing):
        asked.append(None)
        time.sleep(0.3)
        return read(*arguments)

    monkeypatch.setattr(app.answer, "read_drawing", slowly)
    page.click("#routing-tab")
    for digit in "863":
        page.click("#clear")
        draw(page, digit)
    settle(page)
    assert torch.equal(received(page), three)
    shows(page, "#routing-view .bars .number", capsnet.load()(three).scores[0])
    assert len(asked) < sum(len(stroke) for digit in "863" for stroke in STROKES[digit])

    draw(page, "1")
    act(page, "click", "#clear")  # while an answer is on its way
    expect(answer(page)).to_be_hidden()
    expect(page.locator(".stage")).to_be_hidden()


@pytest.mark.parametrize("way", ["upload", "drop", "paste"])
def test_a_file_is_read(page, seven, way):
    if way == "upload":
        with page.expect_file_chooser() as chooser:
            page.click("#upload")
        chooser.value.set_files(seven)
    else:
        script = """([way, bytes]) => {
          const data = new DataTransfer();
          data.items.add(new File([new Uint8Array(bytes)], "seven.png"));
          const event = new Event(way, { bubbles: true });  // Firefox empties a ClipboardEvent
          event[way === "drop" ? "dataTransfer" : "clipboardData"] = data;
          document.body.dispatchEvent(event);
        }"""
        page.evaluate(script, [way, list(seven.read_bytes())])
    expect(answer(page)).to_have_text("7")
    expect(page.locator("#origin")).to_have_text("seven.png")


def test_a_bad_file_is_named_and_the_input_stays(page, tmp_path):
    before = received(page)
    (text := tmp_path / "notes.png").write_text("no picture")
    with (large := tmp_path / "large.png").open("wb") as file:
        file.truncate(app.MAX_UPLOAD + 1)
    Image.new("L", (50, 50), 255).save(blank := tmp_path / "blank.png")
    for file, message in (text, "not a picture"), (large, "limit is 50 MB"), (blank, "looks blank"):
        page.set_input_files("#file", file)
        expect(page.locator("#notice")).to_contain_text(file.name)
        expect(page.locator("#notice")).to_contain_text(message)
        settle(page)
        assert torch.equal(received(page), before)


def test_an_example_is_picked_by_class(page):
    act(page, "select_option", "#collection [name=label]", "8")
    act(page, "click", "#collection .cards button >> nth=1")
    first = received(page)
    act(page, "click", "#collection >> text=More")
    act(page, "click", "#collection .cards button >> nth=1")
    assert not torch.equal(received(page), first)
    expect(page.locator("#origin")).to_have_text("True class: 8")


def test_the_routing_steps_by_class_and_by_region(page):
    (traced,) = traces(capsnet.load(), received(page))
    shares = vote_maps(traced)[:, 0].flatten(2)  # [iteration,J,cell]
    act(page, "click", "#routing-tab")
    page.click("#routing-view .bar[data-index='7']")
    for step in range(3):
        page.click(f".segments button >> nth={step}")
        shows(page, "#routing-view .bars .number", traced.output_lengths[step][0])
        dots = page.locator(".stage g circle").evaluate_all("a => a.map(d => +d.dataset.share)")
        torch.testing.assert_close(torch.tensor(dots), shares[step, 7], atol=1e-5, rtol=0)

    page.locator(".stage g circle").nth(6).click()
    expect(page.locator("#routing-view .story")).to_contain_text("row 2, column 3")
    shows(page, "#routing-view .bars .extra", 100 * shares[2, :, 6], digits=1)
    page.keyboard.press("ArrowDown")
    shows(page, "#routing-view .bars .extra", 100 * shares[2, :, 10], digits=1)


def test_play_runs_from_the_first_iteration_to_the_last(page):
    page.clock.install()
    act(page, "click", "#routing-tab")
    page.clock.pause_at(time.time() + 3600)
    page.click("[name=play]")
    for step, label in ("1", "Pause"), ("2", "Pause"), ("3", "Play"):
        expect(page.locator(".segments [aria-pressed=true]")).to_have_text(step)
        expect(page.locator("[name=play]")).to_have_text(label)
        page.clock.run_for(900)


def test_the_number_of_iterations_changes_the_answer(page):
    model = capsnet.load()
    act(page, "click", "#routing-tab")
    for count in 1, 6:
        act(page, "fill", "[name=iterations]", str(count))
        model.classes.routing.iterations = count
        scores = model(received(page)).scores[0]
        shows(page, "#routing-view .bars .number", scores)
        expect(page.locator(".segments button")).to_have_count(count)
        expect(page.locator(".outcome span").last).to_contain_text(f"{scores.max():.3f}")


def test_the_pose_sliders_lead_the_reconstruction_and_follow_the_input(page):
    model, image = capsnet.load(), received(page)
    capsules, label = model(image).capsules, int(answer(page).inner_text())
    act(page, "click", "#pose-tab")
    shows(page, ".dimension .number", capsules[0, label])

    act(page, "press", ".dimension input >> nth=4", "Home")
    moved = capsules.clone()
    moved[0, label, 4] = float(page.get_attribute(".dimension input >> nth=4", "min"))
    assert moved[0, label, 4] < capsules[0, label, 4] - 0.05
    drawn = model.decode(moved, torch.tensor([[label]]))[0]
    looks_like(page, "#pose-view [data-name=drawn] canvas", drawn)

    act(page, "click", "#pose-view >> text=Reset")
    act(page, "fill", "[name=rotation]", "90")
    turned = model(image.rot90(1, [2, 3])).capsules[0, label]
    shows(page, ".dimension .number", turned)

    act(page, "select_option", "#pose-view [name=label]", "9")
    for name, value in ("right", "-3"), ("down", "2"), ("scale", "0.8"):
        before = painted(page, "[data-name=moved] canvas")
        act(page, "fill", f"#pose-view [name={name}]", value)
        after = painted(page, "[data-name=moved] canvas")
        assert not torch.equal(after, before)
        shows(page, ".dimension .number", model(after).capsules[0, 9])


def test_two_digits_are_overlaid_and_decoded(page):
    model, label = capsnet.load(), int(answer(page).inner_text())
    act(page, "click", "#overlap-tab")
    act(page, "click", "#overlap-view .cards button >> nth=4")
    act(page, "fill", "#overlap-view [name=right]", "0")
    second = painted(page, "#overlap-view .cards canvas >> nth=4")
    both = (received(page) + second).clamp(max=1)
    looks_like(page, "[data-name=both] canvas", both)
    output = model(both)
    shows(page, "#overlap-view .bars .number", output.scores[0])
    drawn = model.decode(output.capsules, torch.tensor([[label]]))[0]
    looks_like(page, "[data-name=one] canvas", drawn)
    expect(page.locator("[data-name=other]")).to_contain_text("of 4")


def test_a_cell_of_the_confusion_matrix_opens_its_images(visit, tiny_run):
    digits = SampleDataModule().splits.val
    answers = capsnet.load(tiny_run)(digits.images / 255).scores.argmax(dim=1)
    counts = torch.bincount(10 * digits.labels + answers, minlength=100)
    page = visit(subjects_of(ckpt_path=str(tiny_run)))
    act(page, "click", "#mistakes-tab")
    cells = page.locator(".matrix tbody td").all_inner_texts()
    assert [int(text or 0) for text in cells] == counts.tolist()

    act(page, "click", "#mistakes-view >> text=Next")
    expect(page.locator("#mistakes-view")).to_contain_text(
        f"21 to 40 of {500 - counts[::11].sum()}"
    )
    truth, given = divmod(int(counts.view(10, 10).clone().fill_diagonal_(0).argmax()), 10)
    act(page, "click", f"[data-cell='{truth},{given}']")
    expect(page.locator(".gallery button")).to_have_count(min(int(counts[10 * truth + given]), 20))
    act(page, "click", ".gallery button >> nth=0")
    expect(page.locator("#origin")).to_have_text(f"True class: {truth}")
    expect(answer(page)).to_have_text(str(given))


def test_two_checkpoints_answer_the_same_drawing(visit, tiny_run):
    page = visit(subjects_of(f"ckpt_path=[null,'{tiny_run}']"))
    draw(page, "5")
    settle(page)
    image = painted(page, ".prediction canvas >> nth=0")
    scores = [capsnet.load(path)(image).scores[0] for path in (None, tiny_run)]
    shows(page, "#answer-view .number", torch.cat(scores))
    act(page, "click", "#routing-tab")
    act(page, "click", "#models button >> nth=1")
    shows(page, "#routing-view .bars .number", scores[1])

    # An experiment is the same for both.
    for view, name in ("pose", "moved"), ("overlap", "both"):
        act(page, "click", f"#{view}-tab")
        act(page, "fill", f"#{view}-view [name=down]", "3")
        made = painted(page, f"[data-name={name}] canvas")
        act(page, "click", "#models [aria-pressed=false]")
        assert torch.equal(painted(page, f"[data-name={name}] canvas"), made)


def test_two_checkpoints_are_named_after_their_runs(visit, tiny_run, tmp_path):
    best, last = (shutil.copytree(tiny_run, tmp_path / name) / "checkpoints" for name in "ab")
    page = visit(subjects_of("split=null", f"ckpt_path=['{best}/best.ckpt','{last}/last.ckpt']"))
    expect(page.locator("#answer-view article > h3")).to_have_text(["a", "b"])
    act(page, "click", "#routing-tab")
    expect(page.locator("#models button")).to_have_text(["a", "b"])


def test_a_runner_up_with_no_score_is_not_called_found(visit):
    digits = SampleDataModule().splits.val
    six = digits.images[digits.labels == 6][0] / 255

    class Certain(torch.nn.Linear):
        """Of that one 6, and that all else is a 2."""

        def forward(self, images):
            scores = torch.zeros(len(images), 10)
            scores[:, 2], scores[:, 6] = 1, 0.001
            scores[(images == six).flatten(1).all(dim=1), 2] = 0
            return Output(scores, scores[..., None])

    page = visit([Subject("certain", Certain(1, 1), Checkpoint.read().description)])
    act(page, "click", "#overlap-tab")
    expect(page.locator("#overlap-view .story")).to_contain_text("6 at 0.001. It misses 3 and 6.")


def test_a_routing_that_ignores_its_iterations_is_shown_up(visit):
    class Fixed(DynamicRouting):
        def steps(self, votes):
            return DynamicRouting(3).steps(votes)

    model = CapsNet(stem_channels=4, primary_types=2, routing=Fixed()).eval()
    page = visit([Subject("fixed", model, Checkpoint.read().description)])
    act(page, "click", "#routing-tab")
    act(page, "fill", "[name=iterations]", "6")
    expect(page.locator(".outcome")).to_contain_text("Asked for 6, this routing made 3")


KINDS = {  # a model's settings, and the reason that each view must give
    "matrix": (
        {"_target_": "capsnet.models.MatrixCapsNet", "primary_types": 2, "types": [3, 3]},
        {"answer": "no decoder", "pose": "no decoder", "overlap": "no decoder"},
    ),
    "backbone": (
        {"_target_": "capsnet.models.BackboneCapsNet", "backbone": "test_resnet"},
        {"answer": "no decoder", "pose": "no decoder", "overlap": "no decoder"},
    ),
    "cnn": (
        {"_target_": "capsnet.models.CNN", "channels": [2], "hidden": [4]},
        {"answer": "no decoder", "routing": "no routed layer", "pose": "no pose"}
        | {"overlap": "no decoder"},
    ),
    "efficient": ({"_target_": "capsnet.models.EfficientCapsNet"}, {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_gets_each_view_or_a_reason(visit, kind, seven):
    (settings, reasons), digits = KINDS[kind], Examples.bundled()
    shape = [3, 64, 96] if kind == "backbone" else [1, 28, 28]
    names, preparation = list(digits.class_names), {"method": "resize"}
    description = Description({"model": settings}, shape, names, preparation, torch.zeros(0))
    subject = Subject(kind, description.build().eval(), description)
    subject.why_no_examples = "It has no data."
    page = visit([subject])
    box = page.locator("#pad").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(shape[2] / shape[1], rel=0.01)
    page.set_input_files("#file", seven)
    expect(page.locator("#origin")).to_have_text("seven.png")
    for view in VIEWS:
        act(page, "click", f"#{view}-tab")
        expect(page.locator("#failure")).to_be_hidden()
        reason = (reasons | {"mistakes": "It has no data."}).get(view)
        expect(page.locator(f"#{view}-view .why:visible")).to_contain_text(
            [reason] if reason else []
        )
        expect(page.locator(f"#{view}-view .why:visible")).to_have_count(int(bool(reason)))

    act(page, "click", "#routing-tab")
    for number, layer in enumerate(subject.layers[:-1]):
        act(page, "select_option", "[name=layer]", str(number))
        expect(page.locator(".stage g circle")).to_have_count(layer.grid[0] * layer.grid[1])
        expect(page.locator("#routing-view .bars .name")).to_have_text([f"type {n}" for n in "012"])


def test_class_file_and_checkpoint_names_stay_text(visit, tmp_path, seven):
    folder = write_photos(tmp_path / "photos", name=MARKUP + "{n}.jpg")
    (folder / "red").rename(folder / MARKUP)
    path = untrained(tmp_path / f"{MARKUP}.ckpt", [MARKUP, "green", "blue"])
    page = visit(
        subjects_of("data=folder", f"data.path={folder}", "split=all", ckpt_path=str(path))
    )
    expect(page.locator("#about")).to_contain_text(MARKUP)
    expect(page.locator("#origin")).to_contain_text(MARKUP)
    for view in VIEWS:
        act(page, "click", f"#{view}-tab")
        expect(page.locator(f"#{view}-view")).to_contain_text(MARKUP)
    page.set_input_files("#file", {"name": MARKUP, "mimeType": "image/png", "buffer": b"none"})
    expect(page.locator("#notice")).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(1)  # the icon


def test_a_server_that_has_gone_is_reported_until_it_is_back(visit, errors):
    subjects = subjects_of()
    with served(subjects) as client:
        page = visit(client)
    draw(page, "7")
    expect(page.locator("#gone")).to_contain_text("The server does not answer")
    expect(page.locator("#predictions")).to_have_css("opacity", "0.25")
    with served(subjects, port=client.port):
        expect(answer(page)).to_have_text("7")  # the drawing is kept
        expect(page.locator("#gone")).to_be_hidden()
        settle(page)
    subjects[0].name = "another"
    draw(page, "1")
    with served(subjects, port=client.port):
        expect(page.locator("#about")).to_contain_text("another")
        settle(page)
    errors[:] = [error for error in errors if "net::ERR_" not in str(error)]


def test_the_keyboard_reaches_every_view(page):
    page.focus("#upload")
    page.keyboard.press("Tab")
    act(page, "press", ":focus", "Enter")
    expect(answer(page)).to_have_text("0")
    page.focus("#answer-tab")
    for view in VIEWS[1:]:
        act(page, "press", ":focus", "ArrowRight")
        expect(page.locator(f"#{view}-tab")).to_be_focused()
        expect(page.locator(f"#{view}-view .lead")).to_be_visible()
    for key in "Tab", "Enter":
        act(page, "press", ":focus", key)
    expect(page.locator("[data-cell='0,0']")).to_be_focused()
    expect(page.locator("#mistakes-view h3")).to_contain_text("0, read rightly")


@pytest.mark.parametrize("width", [320, 800])
def test_no_view_is_wider_than_a_small_window(visit, shipped, width):
    page = visit(shipped, viewport={"width": width, "height": 700})
    for view in VIEWS:
        act(page, "click", f"#{view}-tab")
        assert page.locator("html").evaluate("e => e.scrollWidth - e.clientWidth") <= 0


def test_the_theme_follows_the_system_and_the_button_and_its_text_has_contrast(visit, shipped):
    def luminance(selector, name):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{name}")
        red_green_blue = torch.tensor(json.loads(f"[{colour[4:-1]}]")) / 255
        return ((red_green_blue + 0.055) / 1.055) ** 2.4 @ torch.tensor([0.2126, 0.7152, 0.0722])

    page = visit(shipped, color_scheme="dark")
    for is_dark in True, False:
        paper, ink = luminance(".card", "backgroundColor"), luminance(".quiet", "color")
        assert (paper < ink) == is_dark
        assert (max(paper, ink) + 0.05) / (min(paper, ink) + 0.05) >= 4.5  # WCAG 2, level AA
        page.click("#theme")
