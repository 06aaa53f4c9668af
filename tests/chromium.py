"""Chromium, cut off from everything but this machine."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-unsafe-swiftshader",  # the projector needs WebGL, with or without a GPU
]


@contextmanager
def launch():
    if not (chromium := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        raise RuntimeError("Install Chromium, or set CHROMIUM to the path of Chromium or Chrome.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)
