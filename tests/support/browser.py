"""Pages in a real Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@contextmanager
def chromium():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET)


@contextmanager
def opened(browser, path):
    """Fails afterwards if the page raised, logged, or asked for anything but itself."""
    page, faults = browser.new_page(viewport={"width": 1500, "height": 940}, offline=True), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.partition("#")[0] == path.as_uri() or faults.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert faults == []


def overflowing(page):
    """The text of whichever of the page and its cards are wider than their room."""
    return page.evaluate("""[document.documentElement, ...document.querySelectorAll(".card")]
        .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.innerText.slice(0, 40))""")
