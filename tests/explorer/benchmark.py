"""`make bench-explore`: how soon the page answers, and what many clients do to the server.

It needs the shipped weights, and an otherwise idle machine.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import torch
from tabulate import tabulate

import capsnet
from capsnet.data import SampleDataModule
from capsnet.explorer.messages import as_file
from tests import browsers
from tests.commands import ROOT
from tests.explorer.pen import STROKES, on_screen, settle
from tests.explorer.serving import launched, pixels

CLIENTS, REQUESTS = 20, 10_000

# From the browser's receiving an event to the end of the frame that shows its answer.
STOPWATCH = """() => {
  let began;
  for (const kind of ["pointermove", "keydown"]) {
    addEventListener(kind, (event) => (began = event.timeStamp), true);
  }
  const main = document.querySelector("main");
  new MutationObserver(() => {
    if (main.ariaBusy === "true") return;
    requestAnimationFrame(() => setTimeout(() => window.lap?.(performance.now() - began)));
  }).observe(main, { attributeFilter: ["aria-busy"] });
}"""


def timed(page, action, *arguments):
    page.evaluate("() => { window.time = new Promise((done) => (window.lap = done)) }")
    action(*arguments)
    return page.evaluate("() => window.time")


def strokes(page):
    for digit in "23568":
        page.click("#clear")
        for stroke in STROKES[digit]:
            first, *rest = on_screen(page, stroke)
            page.mouse.move(*first)
            page.mouse.down()
            settle(page)
            page.wait_for_timeout(100)
            yield from (timed(page, page.mouse.move, *point) for point in rest)
            page.mouse.up()


def slides(page, selector):
    page.locator(selector).first.focus()
    for key in (["ArrowRight"] * 4 + ["ArrowLeft"] * 4) * 10:
        yield timed(page, page.keyboard.press, key)


def latencies(url):
    with browsers.launch() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(url)
        settle(page)
        page.evaluate(STOPWATCH)
        sliders = {
            "routing": {"iterations": "[name=iterations]"},
            "pose": {"dimension": ".dimension input", "rotation": "[name=rotation]"},
            "overlap": {"distance": "#overlap-view [name=right]"},
        }
        for view in "answer", *sliders:
            page.click(f"#{view}-tab")
            actions = {"stroke": strokes(page)}
            actions |= {name: slides(page, each) for name, each in sliders.get(view, {}).items()}
            for name, times in actions.items():
                times = list(times)
                deciles = statistics.quantiles(times, n=10)
                yield view, name, len(times), deciles[4], deciles[8]


def load(server, client):
    """Clients with digits of their own ask in turn for each view. Yields the memory as it goes."""
    images, model = SampleDataModule().splits.test.images[:CLIENTS], capsnet.load()
    with torch.no_grad():
        expected = model(images / 255).scores

    def visit(number):
        image = pixels(images[number])
        for step in range(REQUESTS // 10 // CLIENTS // 5):
            (own,) = client.ask("drawing", as_file(images[number], "").contents)["answers"]
            answers = [own, *(client.ask(v, image=image)["answer"] for v in ("routing", "pose"))]
            for answer in answers:
                torch.testing.assert_close(
                    torch.tensor(answer["scores"]), expected[number], atol=1e-4, rtol=0
                )
            client.ask("routing", image=image, iterations=1 + (number + step) % 10)
            client.ask("overlap", image=image, other=pixels(images[number - 1]), right=step)

    with ThreadPoolExecutor(CLIENTS) as clients:
        for tenth in range(1, 11):
            began = time.perf_counter()
            list(clients.map(visit, range(CLIENTS)))
            speed = REQUESTS / 10 / (time.perf_counter() - began)
            yield (
                tenth * REQUESTS // 10,
                speed,
                psutil.Process(server.pid).memory_info().rss / 2**20,
            )


if __name__ == "__main__":
    with launched("port=0", "device=cpu", cwd=ROOT) as (server, client):
        headers = ["View", "Action", "Count", "Median, ms", "90th percentile, ms"]
        print(tabulate(latencies(client.url), headers, floatfmt=".0f"), flush=True)
        print(f"\n{CLIENTS} clients at once, each of which got the scores of its own digit:")
        headers = ["Requests", "A second", "Server's memory, MiB"]
        print(tabulate(load(server, client), headers, floatfmt=".1f"))
