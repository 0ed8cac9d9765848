"""Headless Chromium, offline."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def opened(path, **options):
    """Yields the page, and fails if it raises, opens a dialog or asks for anything but itself."""
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH, and CHROMIUM is not set")
    trouble = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(**{"offline": True, "viewport": {"width": 1280, "height": 900}, **options})
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        yield page
    assert not trouble
