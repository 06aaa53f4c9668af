"""The page stays still under a pointer, in every view and at every width."""

import pytest
from playwright.sync_api import expect

from tests.explorer.looking import VIEWS, act
from tests.explorer.pen import STROKES, draw, on_screen, settle
from tests.explorer.serving import served, subjects_of

pytestmark = pytest.mark.browser

# Looks at each frame until it is asked what has moved, of the things that one reads or presses.
WATCH = """() => {
  const things = "#pad, main :is(button, input, select, canvas, p, h2, h3, table, .bar)";
  const isShown = (each) => each.checkVisibility({ visibilityProperty: true });
  const floats = (each) => each && (getComputedStyle(each).position === "absolute"
    || floats(each.parentElement));
  const box = (each) => Object.values(each.getBoundingClientRect().toJSON());
  const shown = [...document.querySelectorAll(things)].filter((e) => isShown(e) && !floats(e));
  const before = shown.map(box), moved = new Set();
  const look = () => shown.forEach((each, at) => {
    if (isShown(each) && box(each).some((value, side) => Math.abs(value - before[at][side]) > 1))
      moved.add(each.outerHTML.slice(0, 80));
  });
  let frame;
  (function again() { look(); frame = requestAnimationFrame(again); })();
  window.whatMoved = () => (cancelAnimationFrame(frame), look(), [...moved]);
}"""
# The worst that a view might do: say much more, add a line at its top, and drop one.
UPSET = """(view) => {
  const lead = view.querySelector(".lead"), extra = document.createElement("p");
  const words = document.createTextNode(" More words.".repeat(40));
  const dropped = view.querySelector(".view > :not([hidden])");
  extra.textContent = "A message";
  lead.append(words);
  view.prepend(extra);
  dropped.hidden = true;
  window.calm = () => (words.remove(), extra.remove(), (dropped.hidden = false));
}"""
# The texts that reach past the edge of a clipped box, or of the readout's.
CUT = """() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const range = new Range(), cut = new Set();
  for (let text; (text = texts.nextNode()); ) {
    if (!text.parentElement.checkVisibility({ visibilityProperty: true })) continue;
    range.selectNode(text);
    const { right, bottom, width } = range.getBoundingClientRect();
    for (let box = text.parentElement; width && box; box = box.parentElement) {
      const edge = box.getBoundingClientRect();
      const clips = getComputedStyle(box).clipPath !== "none" || box.matches(".prediction > div");
      if (clips && (right > edge.right + 3 || bottom > edge.bottom + 3)) cut.add(text.data);
    }
  }
  return [...cut];
}"""


def drag(page, points):
    """Press, and move with time for each answer. The pointer stays down."""
    first, *rest = points
    page.mouse.move(*first)
    page.evaluate(WATCH)
    page.mouse.down()
    for point in rest:
        settle(page)
        page.mouse.move(*point)
    settle(page)


def release(page):
    """What has moved since the press."""
    moved = page.evaluate("whatMoved()")
    page.mouse.up()
    return moved


@pytest.mark.parametrize("view", VIEWS)
def test_nothing_moves_while_a_pointer_is_down(page, view):
    act(page, "click", f"#{view}-tab")
    for width in 320, 600, 760, 1150, 1920:
        page.set_viewport_size({"width": width, "height": 650})
        page.evaluate("scrollTo(0, 70)")
        drag(page, on_screen(page, STROKES["7"][0]))
        assert page.inner_text(".prediction strong") == "7"  # answers still come
        page.locator(f"#{view}-view").evaluate(UPSET)
        assert not page.evaluate("whatMoved()"), width
        page.evaluate("calm()")
        assert not release(page), width
        act(page, "press", "body", "Control+z")

        for slider in page.locator(f"#{view}-view input[type=range]:visible").all()[:1]:
            slider.evaluate("(slider) => slider.scrollIntoView({block: 'end'})")
            x, y, across, down = slider.bounding_box().values()
            before = slider.input_value()
            drag(page, [(x + at * across, y + down / 2) for at in (0.3, 0.99)])
            assert not release(page), width
            assert slider.input_value() != before
            act(page, "fill", f"#{view}-view input[type=range]:visible >> nth=0", before)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("width", [320, 1366])
def test_no_text_is_cut_off_while_a_pointer_is_down(visit, shipped, view, width):
    page = visit(shipped, viewport={"width": width, "height": 650})
    act(page, "click", "#clear")
    act(page, "dispatch_event", f"#{view}-tab", "click")
    drag(page, on_screen(page, STROKES["7"][0]))
    assert page.inner_text(".prediction strong") == "7"
    assert not page.evaluate(CUT)
    assert not release(page)
    settle(page)
    for slider in page.locator(f"#{view}-view input[type=range]:visible").all()[:1]:
        slider.evaluate("(slider) => slider.scrollIntoView({block: 'end'})")
        x, y, across, down = slider.bounding_box().values()
        for end in 0.01, 0.99:
            drag(page, [(x + at * across, y + down / 2) for at in (0.3, end)])
            assert not page.evaluate(CUT), end
            assert not release(page), end


def test_the_page_settles_once_the_pointer_is_up(page):
    top = page.locator("#answer-view .view").bounding_box()["y"]
    drag(page, on_screen(page, STROKES["1"][0]))
    page.locator("#answer-view .lead").evaluate("(lead) => lead.append(' More.'.repeat(99))")
    assert not release(page)
    assert page.locator("#answer-view .view").bounding_box()["y"] > top


def test_the_pad_stays_between_strokes_as_messages_come_and_go(visit, errors):
    with served(subjects_of()) as client:
        page = visit(client, viewport={"width": 1366, "height": 650})
        act(page, "click", "#pose-tab")
        page.set_input_files("#file", {"name": "a.png", "mimeType": "image/png", "buffer": b"no"})
        expect(page.locator("#notice")).to_be_visible()
        settle(page)
        page.evaluate("scrollTo(0, document.documentElement.scrollHeight)")
        place = page.locator("#pad").bounding_box()
        assert page.evaluate("scrollY") > 0
        draw(page, "4")
        settle(page)
        page.dispatch_event("#answer-tab", "click")  # a shorter view
        settle(page)
        assert page.locator("#pad").bounding_box() == place
    page.clock.install()
    page.clock.pause_at(4_000_000_000)  # or the page would go on asking, and log more errors
    draw(page, "1")
    expect(page.locator("#gone")).to_be_in_viewport(ratio=1)
    assert page.locator("#pad").bounding_box() == place
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#gone")).to_be_in_viewport(ratio=1)
    errors[:] = [error for error in errors if "net::ERR_" not in str(error)]


def test_a_double_click_picks_one_example(page):
    card = page.locator("#collection .cards button").nth(7)
    draw(page, "2")
    settle(page)
    place = card.bounding_box()
    point = place["x"] + 9, place["y"] + 2
    page.mouse.click(*point)
    settle(page)
    assert card.bounding_box() == place
    page.mouse.click(*point)
    act(page, "click", "#undo")  # the two made one step
    expect(page.locator(".prediction strong")).to_have_text("2")


def test_a_double_click_stays_on_its_example_if_the_first_click_moves_it(page, browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright gives Firefox a double click as two single ones")
    card = page.locator("#collection .cards button").nth(7)
    move = "(card) => (card.onclick = () => (card.parentNode.style.marginTop = '58px'))"
    card.evaluate(move)
    card.dblclick(position={"x": 9, "y": 2})
    settle(page)
    expect(page.locator("#origin")).to_have_text("True class: 7")


@pytest.mark.parametrize(("width", "height"), [(320, 568), (390, 664), (844, 390), (667, 320)])
def test_a_phone_shows_the_reconstruction_with_the_pad(visit, shipped, width, height):
    page = visit(shipped, viewport={"width": width, "height": height})
    draw(page, "3")
    settle(page)
    near, far = map(
        page.locator, [".readout figure canvas", "#answer-view [data-name=drawn] canvas"]
    )
    for each in near, page.locator("#pad"), page.locator(".prediction strong"):
        expect(each).to_be_in_viewport(ratio=1)
    assert near.evaluate("(one) => one.toDataURL()") == far.evaluate("(one) => one.toDataURL()")
