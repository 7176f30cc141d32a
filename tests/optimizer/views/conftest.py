from contextlib import ExitStack

import pytest

from support.browser import chromium, opened


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page's text in the browser."""
    with ExitStack() as pages:

        def show(html):
            (tmp_path / "page.html").write_text(html, encoding="utf-8")
            return pages.enter_context(opened(browser, tmp_path / "page.html"))

        yield show
