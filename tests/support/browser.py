"""Headless Chromium, offline."""

import os
import shutil
from contextlib import contextmanager

import pytest

WIDTHS = 360, 1280
"""A small phone and a laptop, in CSS pixels."""

# DejaVu Sans is among the widest fonts that a reader's system may choose.
_FONT = '* { font-family: "DejaVu Sans" !important; }'
_HAS_FONT = """() => {
    const pen = document.createElement("canvas").getContext("2d");
    const width = (font) => Object.assign(pen, { font }).measureText("illicit").width;
    return width('20px "DejaVu Sans", monospace') !== width("20px monospace");
}"""
_CUT_OFF = """selector => [...document.querySelectorAll(selector)].filter((node) => {
    const contents = document.createRange();
    contents.selectNode(node);
    const frame = (node.closest(".scroll") ?? document.documentElement).getBoundingClientRect();
    const sticksOut = (box) => box.left < frame.left - 1 || box.right > frame.right + 1;
    const overflows = node.scrollWidth > node.clientWidth + 1;
    return node.checkVisibility() && (overflows || [...contents.getClientRects()].some(sticksOut));
}).map((node) => node.textContent || node.alt)"""


def cut_off(page, selector="h1, h2, p, th, td, img"):
    """Return the text of each element that can't be read whole without scrolling sideways."""
    return page.evaluate(_CUT_OFF, selector)


@contextmanager
def opened(path, width=1280, **options):
    """Yield the page in DejaVu Sans. Fail if it raises, opens a dialog or makes a request."""
    from playwright.sync_api import sync_playwright

    chromium = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    if not chromium:
        pytest.skip("Chromium is not on PATH, and CHROMIUM is not set")
    trouble = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        page = browser.new_page(
            **{"offline": True, "viewport": {"width": width, "height": 900}, **options}
        )
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url == path.as_uri() or trouble.append(request.url)
        )
        page.goto(path.as_uri())
        assert page.evaluate(_HAS_FONT), "Install DejaVu Sans: fonts-dejavu-core on Debian."
        page.add_style_tag(content=_FONT)
        yield page
    assert not trouble
