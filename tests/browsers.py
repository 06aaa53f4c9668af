"""The installed Chromium, or with TEST_BROWSER=firefox Firefox, cut off from other machines."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

PROGRAMS = {"chromium": ["chromium"], "firefox": ["firefox-esr", "firefox"]}
OPTIONS = {
    "chromium": {
        "args": [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-quic",
            "--disable-sync",
            "--no-first-run",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--enable-unsafe-swiftshader",  # the projector needs WebGL, with or without a GPU
        ]
    },
    "firefox": {
        "channel": "moz-firefox",  # a stock build, through WebDriver BiDi
        # Playwright's own settings turn off updates, telemetry, studies and Safe Browsing.
        "firefox_user_prefs": {
            "dom.push.connection.enabled": False,
            "layout.css.prefers-color-scheme.content-override": 0,  # dark: it ignores color_scheme
            "network.captive-portal-service.enabled": False,
            "network.dns.disabled": True,
            "network.proxy.type": 0,
            "network.trr.mode": 5,  # nor DNS over HTTPS
        },
    },
}


@contextmanager
def launch():
    name = os.environ.get("TEST_BROWSER") or "chromium"  # BROWSER is the desktop's own setting
    if name not in PROGRAMS:
        raise RuntimeError(f"TEST_BROWSER must be {' or '.join(PROGRAMS)}, not {name!r}.")
    paths = [os.environ.get(name.upper()), *map(shutil.which, PROGRAMS[name])]
    if not (path := next(filter(None, paths), None)):
        raise RuntimeError(f"Install {name.title()}, or set {name.upper()} to its path.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright[name].launch(executable_path=path, **OPTIONS[name])
