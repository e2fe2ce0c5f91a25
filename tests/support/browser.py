"""A page in Debian's Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--no-pings"]


@contextmanager
def browser_page(width=1600, height=1000):
    """Skips the test where there is no Chromium."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH; Debian's package of that name provides it")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_OFFLINE) as browser,
    ):
        yield browser.new_page(viewport={"width": width, "height": height})
