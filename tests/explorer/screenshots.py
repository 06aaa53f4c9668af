"""The manual's pictures of the explorer, for `make pictures`."""

from tests import browsers
from tests.commands import ROOT
from tests.explorer.pen import draw, settle
from tests.explorer.serving import launched

if __name__ == "__main__":
    with launched("port=0", cwd=ROOT) as (_, client), browsers.launch() as browser:
        options = {"viewport": {"width": 1340, "height": 812}, "device_scale_factor": 1.5}
        page = browser.new_page(color_scheme="dark", **options)
        page.goto(f"{client.url}#routing")
        settle(page)
        draw(page, "5")
        settle(page)
        page.screenshot(path=ROOT / "docs/images/explorer.png")

        page.emulate_media(color_scheme="light")
        page.click("#undo")
        page.click("#pose-tab")
        settle(page)
        page.fill("[name=rotation]", "25")
        settle(page)
        page.screenshot(path=ROOT / "docs/images/explorer_pose.png", full_page=True)
