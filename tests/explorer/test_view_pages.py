"""No view shows one thing and says another, and none changes size with what it says."""

import io
import re

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import capsnet
from capsnet.analysis.regions import vote_maps
from capsnet.analysis.tracing import traces
from tests.explorer.looking import act, shows
from tests.explorer.pen import draw, settle
from tests.explorer.serving import served, subjects_of
from tests.explorer.test_page import painted, received
from tests.inference.checkpoints import untrained

pytestmark = pytest.mark.browser

LAPTOP, PHONE = {"width": 1366, "height": 650}, {"width": 320, "height": 640}
PLANTS = [
    f"{plant}___{ill}"
    for plant in ("Corn_(maize)", "Grape", "Pepper,_bell", "Potato", "Tomato")
    for ill in (
        "Early_blight",
        "Late_blight",
        "Spider_mites Two-spotted_spider_mite",
        "Target_Spot",
        "healthy",
    )
]


def pick(page, digit, within="#collection"):
    act(page, "click", f"{within} .cards button >> nth={digit}")


def test_a_losing_classs_couplings_are_read_from_the_legend(page):
    (traced,) = traces(capsnet.load(), received(page))
    shares = 100 * vote_maps(traced)[:, 0, 7].flatten(1)
    act(page, "click", "#routing-tab")
    page.click("#routing-view .bar[data-index='7']")
    for step in range(3):
        page.click(f".segments button >> nth={step}")
        screen = np.array(Image.open(io.BytesIO(page.screenshot(animations="disabled"))), int)
        x, y, width, _ = map(round, page.locator(".scale").bounding_box().values())
        low, _, high = map(float, re.findall(r"[\d.]+", page.inner_text(".scale")))
        assert high - low < 2.3 * (shares - 10).abs().max()  # the scale is this class's
        ramp, read = screen[y + 3, x : x + width], []
        for dot in page.locator(".stage g circle").all():
            x, y, side, _ = dot.bounding_box().values()
            assert side > 12
            colour = screen[int(y + 0.3 * side), int(x + 0.3 * side)]  # beside its sign
            read.append(low + (high - low) * np.abs(ramp - colour).sum(axis=1).argmin() / width)
        np.testing.assert_allclose(read, shares[step], atol=0.1)

    lengths = traced.input_lengths[0]
    whole = 100 * lengths @ traced.couplings[-1][0] / lengths.sum()
    shows(page, "#routing-view .bars .extra", whole, digits=1)
    went = (
        f"it gets {whole[7]:.1f}%. The most goes to {whole.argmax()}, which gets {whole.max():.1f}%"
    )
    expect(page.locator("#routing-view .story")).to_contain_text(went)


def test_shares_that_are_shown_as_equal_have_no_winner(page):
    tell = """async ([whole, region]) => (await import("./views/routing_story.js")).tell({
      data: { shares: [whole.map((share) => [share])], support: [[[0], [0], [0]]], whole: [whole],
        count: 3, outputs: [0, 1, 2], grid: [1, 1] },
      layer: {}, now: 0, place: 0, region, nameOf: (index) => "abc"[index] })"""
    for whole, region, ending in [
        ([0.4002, 0.3998, 0.2], None, "it gets 40.0%, level with b."),
        ([0.3998, 0.4002, 0.2], None, "it gets 40.0%, level with b."),
        ([0.401, 0.399, 0.2], None, "the most, 40.1%. Next is b, with 39.9%."),
        ([0.2, 0.4002, 0.3998], None, "goes to b (tied with 1 other), which gets 40.0%."),
        ([0.2, 0.4002, 0.3998], 0, "40.0%, to b (tied with 1 other)."),
        ([0.5, 0.25, 0.25], None, "Next is b (tied with 1 other), with 25.0%."),
    ]:
        assert page.evaluate(tell, [whole, region]).endswith(ending)


# The places and sizes of a view's controls, its own height, and whatever outgrows its room.
MEASURE = """(view) => {
  for (const each of view.querySelectorAll("*")) // or its place would depend on the scrolling
    if (getComputedStyle(each).position === "sticky") each.style.position = "static";
  const { x, y, height } = view.getBoundingClientRect();
  const parts = "input, select, canvas, .track, button:not(.segments *, .gallery *)";
  const boxes = [...view.querySelectorAll(parts)].filter((each) => !each.closest(".gallery"))
    .map((each) => each.getBoundingClientRect()).filter((box) => box.width)
    .flatMap((box) => [box.x - x, box.y - y, box.width, box.height]);
  const cut = [...view.querySelectorAll(":not(.gallery)")].filter(
    (each) => getComputedStyle(each).overflowY === "auto" && each.scrollHeight > each.clientHeight);
  return [[height, ...boxes].map(Math.round), cut.map((each) => each.textContent)];
}"""
CHANGES = {
    "routing": [
        ("fill", "[name=iterations]", "1"),
        ("fill", "[name=iterations]", "10"),
        ("click", ".stage"),
    ],
    "pose": [("fill", "[name=rotation]", "-20"), ("fill", "[name=rotation]", "90")],
    "overlap": [
        ("click", "#overlap-view .cards button >> nth=3"),
        ("click", "#overlap-view .cards button >> nth=2"),
        ("fill", "#overlap-view [name=right]", "-10"),
    ],
    "mistakes": [("click", "[data-cell='4,9']"), ("click", "[data-cell='3,3']")],
}
WIDTHS = 320, 390, 520, 759, 760, 1000, 1110, 1150, 1330, 1920


@pytest.mark.parametrize("view", CHANGES)
def test_no_control_moves_as_values_and_texts_change(page, view):
    def measure():
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 1000})
            boxes, cut = page.locator(f"#{view}-view").evaluate(MEASURE)
            assert not cut, width
            yield width, boxes

    act(page, "click", f"#{view}-tab")
    before = dict(measure())
    for change in CHANGES[view]:
        act(page, *change)
        assert dict(measure()) == before, change


def test_the_iterations_slider_stays_under_a_drag_and_takes_the_value_aimed_at(visit, shipped):
    page = visit(shipped, viewport={"width": 1150, "height": 800})
    act(page, "click", "#routing-tab")
    slider = page.locator("[name=iterations]")
    place = slider.bounding_box()
    x, y, width, height = place.values()
    page.mouse.move(x + width / 2, y + height / 2)
    page.mouse.down()
    for value in 10, 1, 9:
        page.mouse.move(x + 8 + (width - 16) * (value - 1) / 9, y + height / 2)  # a 16 px thumb
        expect(page.locator("#routing-view .segments button")).to_have_count(value)
    page.mouse.up()
    settle(page)
    assert (slider.input_value(), slider.bounding_box()) == ("9", place)


def test_a_class_that_its_image_does_not_raise_is_not_found(page):
    model, story = capsnet.load(), page.locator("#overlap-view .story")
    act(page, "click", "#overlap-tab")
    for first, second, apart, verdict in (3, 5, 0, "It misses 5."), (3, 6, 6, "It finds both."):
        act(page, "fill", "#overlap-view [name=right]", str(apart))
        pick(page, first)
        pick(page, second, "#overlap-view")
        names = "both", "first"
        images = [painted(page, f"#overlap-view [data-name={name}] canvas") for name in names]
        both, alone = model(torch.cat(images)).scores
        assert both.topk(2).indices.tolist() == [first, second]
        assert (both[second] < alone[second] + 0.1) == ("misses" in verdict)
        expect(story).to_contain_text(verdict)
        rise = f"{second} from {alone[second]:.3f} to {both[second]:.3f}"
        expect(page.locator(".evidence")).to_contain_text(rise)


def test_two_images_of_one_class_are_told_with_the_models_answer(page):
    act(page, "click", "#overlap-tab")
    pick(page, 2)
    pick(page, 2, "#overlap-view")
    scores = capsnet.load()(painted(page, "#overlap-view [data-name=both] canvas")).scores[0]
    assert scores.argmax() != 2
    told = f"class 2 at {scores[2]:.3f}. The answer is {scores.argmax()} at {scores.max():.3f}."
    expect(page.locator("#overlap-view .story")).to_contain_text(told)


def test_a_misread_image_keeps_its_class_in_an_overlap(page):
    act(page, "click", "#mistakes-tab")
    act(page, "click", "[data-cell='4,9']")
    act(page, "click", ".gallery button")
    act(page, "click", "#overlap-tab")
    pick(page, 9, "#overlap-view")
    expect(page.locator("#overlap-view .story")).to_contain_text("The two best classes are")
    expect(page.locator("[data-name=first]")).to_contain_text("misread as 9")
    expect(page.locator("[data-name=one]")).to_contain_text("of 4 at")
    pick(page, 4, "#overlap-view")
    expect(page.locator("#overlap-view .story")).to_contain_text("Both images are of class 4")
    expect(page.locator(".evidence")).to_contain_text("It misreads the input even alone.")


def test_a_capsule_follows_a_small_rotation_and_collapses_under_a_large_one(visit, shipped):
    page = visit(shipped, viewport=LAPTOP)
    model, story = capsnet.load(), page.locator("#pose-view .story")
    pick(page, 5)
    act(page, "click", "#pose-tab")
    before = model(received(page)).capsules[0, 5]
    end = "(rails, end) => rails.map((rail) => parseFloat(rail.style.getPropertyValue(end)))"
    for angle in "25", "35":
        act(page, "fill", "[name=rotation]", angle)
        after = model(painted(page, "[data-name=moved] canvas")).capsules[0, 5]
        rest, now = (page.locator(".rail").evaluate_all(end, name) for name in ("--rest", "--now"))
        most = (torch.tensor(now) - torch.tensor(rest)).abs().topk(3).indices
        expect(story).to_contain_text(f"from {before.norm():.2f} to {after.norm():.2f}")
        expect(story).to_contain_text("Longest trails: {}, {} and {}.".format(*most))

    act(page, "fill", "[name=rotation]", "90")
    scores = model(received(page).rot90(1, [2, 3])).scores[0]
    fall = f"5 collapses: its length goes from {before.norm():.2f} to {scores[5]:.2f}"
    expect(story).to_contain_text(fall)
    expect(story).not_to_contain_text("trails")
    expect(story).to_be_in_viewport(ratio=0.99)
    expect(page.locator("[data-name=moved]")).to_contain_text(f"moved, read as {scores.argmax()}")
    expect(page.locator("#pose-view")).not_to_contain_text("answer")  # no second one


def test_a_further_stroke_gets_a_fresh_pose_within_its_sliders(page):
    act(page, "click", "#pose-tab")
    draw(page, "1")
    settle(page)
    act(page, "press", ".dimension input >> nth=4", "End")
    draw(page, "7")  # on the same pad
    settle(page)
    output = capsnet.load()(received(page))
    pose = output.capsules[0, output.scores.argmax()]
    shows(page, ".dimension .number", pose)
    sliders = page.locator(".dimension input").evaluate_all(
        "a => a.map(s => [+s.min, +s.value, +s.max])"
    )
    low, value, high = torch.tensor(sliders).T
    torch.testing.assert_close(value, pose, atol=1e-4, rtol=0)
    assert (high - low).max() < 1  # a capsule's whole length


@pytest.mark.parametrize("name", ["Dimension 3", "Rotate"])
def test_a_drag_along_a_slider_sets_it_and_a_swipe_over_it_scrolls(visit, shipped, browser, name):
    if browser.browser_type.name != "chromium":
        pytest.skip("Only Chromium's own protocol moves a finger.")
    page = visit(shipped, viewport=PHONE, has_touch=True, is_mobile=True)
    act(page, "click", "#pose-tab")
    device, slider = page.context.new_cdp_session(page), page.get_by_role("slider", name=name)
    slider.evaluate("(slider) => slider.scrollIntoView({block: 'end'})")
    top, (x, y, width, height) = page.evaluate("scrollY"), slider.bounding_box().values()

    def swipe(right, down):
        """From near the slider's left end. Returns how far along that leaves its value."""
        for step in range(9):
            point = {"x": x + 0.1 * width + step * right, "y": y + height / 2 + step * down}
            kind = "touchMove" if step else "touchStart"
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        settle(page)
        return slider.evaluate("({value, min, max}) => (value - min) / (max - min)")

    assert swipe(0, 0) < 0.2  # a tap
    assert (along := swipe(0.1 * width, 0)) > 0.8
    assert page.evaluate("scrollY") == top
    pose = page.locator(".dimension .number").all_inner_texts()
    assert swipe(1, -12) == pytest.approx(along)
    page.wait_for_function("(top) => scrollY > top", arg=top)
    assert page.locator(".dimension .number").all_inner_texts() == pose


@pytest.fixture(scope="module")
def plants(tmp_path_factory):
    """An explorer of 25 classes with long names, which gets most of its images wrong."""
    root, random = tmp_path_factory.mktemp("plants"), np.random.default_rng(0)
    for name in PLANTS:
        (folder := root / "photos" / name).mkdir(parents=True)
        for number in range(4):
            pixels = random.integers(256, size=(20, 24, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / f"{number}.png")
    torch.manual_seed(0)
    path = untrained(root / "plants.ckpt", PLANTS)
    keys = "data=folder", f"data.path={root / 'photos'}", "split=all"
    with served(subjects_of(*keys, ckpt_path=str(path))) as client:
        yield client


@pytest.mark.parametrize("window", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_long_names_differ_and_a_cells_images_open_in_the_window(visit, plants, window):
    page = visit(plants, viewport=window)
    is_cut = "a => a.some(e => e.scrollWidth > e.clientWidth)"
    for view, names in ("routing", ".bars .name"), ("mistakes", "tbody th span:first-child"):
        act(page, "click", f"#{view}-tab")
        labels = page.locator(f"#{view}-view {names}")
        assert len(set(labels.all_inner_texts())) == labels.count() > 15
        assert not labels.evaluate_all(is_cut)
        assert page.evaluate("document.documentElement.scrollWidth") <= window["width"]
    for cell in page.locator("[data-cell]").first, page.locator("[data-cell]").last:
        cell.evaluate("(cell) => cell.scrollIntoView()")  # as high in the window as it goes
        cell.click()
        settle(page)
        expect(page.locator(".gallery button")).to_have_count(int(cell.inner_text()))
        expect(page.locator(".gallery canvas").first).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("width", [320, 900, 1366])
def test_the_examples_stay_whatever_the_length_of_the_answers_name(visit, tmp_path, width):
    one, other = (untrained(tmp_path / f"{name}.ckpt", PLANTS) for name in "ab")
    subjects = subjects_of("split=null", f"ckpt_path=['{one}','{other}']")
    page = visit(subjects, viewport={"width": width, "height": 800})
    show = """async (classes) => {
      const { showPredictions } = await import("./readout.js");
      const model = { name: "a", classes, presence: "length", without: {} };
      return [...classes.keys()].map((index) => {
        const answer = { best: [index], scores: classes.map(() => 0.5), unsure: index % 2 };
        showPredictions([model, model], { answers: [answer, answer] });
        const words = document.querySelector(".prediction > div");
        const hidden = words.scrollHeight - words.clientHeight;
        return [document.getElementById("origin").offsetTop, hidden];
      });
    }"""
    top = page.locator("#origin").evaluate("(origin) => origin.offsetTop")
    assert page.evaluate(show, PLANTS) == [[top, 0]] * len(PLANTS)


def test_a_regions_favourite_is_said_to_be_among_the_listed_classes_only(visit, plants):
    page = visit(plants)
    act(page, "click", "#routing-tab")
    page.click(".stage")
    expect(page.locator("#routing-view .bars .bar")).to_have_count(16)
    expect(page.locator("#routing-view .story")).to_contain_text(", of the 16 listed.")


def test_short_names_keep_what_tells_them_apart(page):
    shorten = "async (classes) => (await import('./names.js')).shortNames({ classes })"
    start, end = "Solanum_lycopersicum_field_2024_", "_leaf_photo_scaled_and_cropped"
    for words in ["early", "late", "mould"], ["1", "10", "11", "2"]:
        for pattern in start + "{}", "{}" + end, start + "{}" + end, "x" * 40 + "{}" + "y" * 40:
            names = page.evaluate(shorten, [pattern.format(word) for word in words])
            assert len(set(names)) == len(words)
            assert all(
                word in name and len(name) <= 28 for word, name in zip(words, names, strict=True)
            )
    assert page.evaluate(shorten, ["a_b", "a b", "c"]) == ["a b #0", "a b #1", "c"]


@pytest.mark.parametrize("window", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_a_double_click_on_a_low_image_gives_that_image(visit, plants, window):
    page = visit(plants, viewport=window)
    act(page, "click", "#mistakes-tab")
    card = page.locator(".gallery button").last
    card.scroll_into_view_if_needed()
    place = card.bounding_box()
    for _ in range(2):  # slowly, so that the answer comes between the two
        page.mouse.click(place["x"] + 20, place["y"] + 20)
        settle(page)
        assert card.bounding_box() == place
    expect(page.locator("#origin")).to_contain_text(card.get_attribute("title"))
    expect(card).to_have_attribute("aria-pressed", "true")
