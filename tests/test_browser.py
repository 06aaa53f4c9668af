"""TensorBoard's tabs in Chromium, for a sweep of two jobs on two devices each.

Each test leaves a screenshot in its temporary folder: pass --basetemp=FOLDER to look at them.
"""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests import commands
from tests.analysis.examples import EVERY_FIGURE

pytestmark = pytest.mark.browser

RATES = [0.002, 0.01]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    options = ["callbacks.dashboard.enabled=true", "trainer.devices=2", "trainer.max_epochs=3"]
    options += ["trainer.limit_train_batches=30", "trainer.log_every_n_steps=5"]
    options += [f"optimizer.lr={RATES[0]},{RATES[1]}", "hydra.sweep.dir=outputs"]
    commands.run("train", "--multirun", *commands.TINY, *options, cwd=folder)
    return folder / "outputs"


@pytest.fixture(scope="module")
def address(sweep):
    program = Path(sys.executable).with_name("tensorboard")
    command = [program, "--logdir", sweep, "--host", "127.0.0.1", "--port", "0"]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **options) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stderr)
            yield next(filter(None, found))[0]
        finally:
            os.killpg(server.pid, signal.SIGTERM)  # with the data server that it started


@pytest.fixture
def tab(browser, address, tmp_path):
    page = browser.new_page(viewport={"width": 1920, "height": 1080})

    def show(name):
        page.goto(f"{address}#{name}")
        return page

    yield show
    page.wait_for_timeout(2000)  # charts fade in
    page.screenshot(path=tmp_path / "screenshot.png")
    page.close()


def expect_curves(card, count):
    """Lines that go through more than one point."""
    expect(card.locator("path.line[d*=L][stroke]:not([opacity='0.2'])")).to_have_count(count)


def test_scalars(tab):
    page = tab("scalars&tagFilter=^train/|distance_from_uniform&_smoothingWeight=0")
    for name in "margin", "reconstruction", "accuracy", "learning_rate", "images_per_second":
        card = page.locator("tf-scalar-card", has_text=f"train/{name}").first
        card.scroll_into_view_if_needed()
        expect_curves(card, 2)


def test_custom_scalars_pair_training_with_validation(tab):
    page = tab("custom_scalars&_smoothingWeight=0")
    cards = page.locator("tf-custom-scalar-multi-line-chart-card")
    for name, curves in ("accuracy", 4), ("margin", 4), ("distance from uniform", 6):
        card = cards.filter(has=page.get_by_text(name, exact=True)).first
        card.scroll_into_view_if_needed()
        expect_curves(card, curves)


def test_images(tab):
    page = tab("images")
    for name in sorted(EVERY_FIGURE)[:6]:  # the first page: twelve pictures
        pictures = page.locator("tf-image-loader", has_text=f"figures/{name}").locator("img")
        expect(pictures).to_have_count(2)
        expect(pictures.first).not_to_have_js_property("naturalWidth", 0)


def test_histograms(tab):
    page = tab("histograms")
    for name in "couplings/iteration_3", "lengths/true_class":
        card = page.locator("tf-histogram-loader", has_text=name).first
        expect(card.locator("g.histogram")).to_have_count(3)  # one for each epoch


def test_projector(tab):
    with tab("projector").expect_response(re.compile("sprite_image"), timeout=60_000) as sprite:
        pass
    assert sprite.value.ok
    frame = sprite.value.frame
    expect(frame.locator(".numDataPoints")).to_have_text("500")
    expect(frame.locator(".dim")).to_have_text("160")


def test_hparams_compare_the_sweep_by_its_metrics(tab, sweep):
    table = tab("hparams").locator("tf-hparams-table-view")
    expect(table).to_contain_text("optimizer.lr")
    for job, rate in enumerate(RATES):
        metrics = json.loads((sweep / str(job) / "metrics.json").read_text())
        for value in rate, metrics["val/accuracy"], metrics["test/accuracy"]:
            expect(table).to_contain_text(f"{value:#.5g}")


def test_text_holds_the_config(tab):
    page = tab("text")
    expect(page.locator("tf-text-loader pre").first).to_contain_text("reconstruction_weight")
