from contextlib import ExitStack

import pytest
import torch
from PIL import Image, ImageDraw

from tests.explorer.pen import settle
from tests.explorer.serving import served, subjects_of

# The hash of `body {}`. Playwright adds that style for a screenshot in Firefox, and the page's
# policy blocks it.
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="


@pytest.fixture(scope="module")
def shipped():
    """A client of the shipped model's explorer."""
    with served(subjects_of()) as client:
        yield client


@pytest.fixture
def errors():
    found = []
    yield found
    assert not [error for error in found if SCREENSHOT_STYLE not in str(error)]


@pytest.fixture
def visit(browser, errors, tmp_path):
    """Open a client's page, or that of a new server for some subjects."""
    with ExitStack() as stack, torch.no_grad():

        def open_page(target, **options):
            client = stack.enter_context(served(target)) if isinstance(target, list) else target
            page = browser.new_page(**{"viewport": {"width": 1440, "height": 1000}} | options)
            stack.callback(page.close)
            stack.callback(page.screenshot, path=tmp_path / "screenshot.png")
            if browser.browser_type.name != "chromium":
                page.context.new_cdp_session = lambda _: pytest.skip("needs Chromium's protocol")
            page.on("pageerror", lambda error: errors.append(error))
            page.on("dialog", lambda dialog: errors.append(dialog))
            page.on("console", lambda m: m.type in ("error", "warning") and errors.append(m.text))
            page.on("request", lambda r: r.url.startswith(client.url) or errors.append(r.url))
            page.goto(client.url)
            settle(page)
            return page

        yield open_page


@pytest.fixture
def page(visit, shipped):
    return visit(shipped)


@pytest.fixture
def seven(tmp_path):
    paper = Image.new("L", (300, 400), 230)
    ImageDraw.Draw(paper).line([(80, 90), (220, 90), (130, 320)], 20, 14)
    paper.save(tmp_path / "seven.png")
    return tmp_path / "seven.png"
