"""Saves a screenshot of every screen on every device. `make screenshots` runs this, and no test suite does."""

import os
from pathlib import Path

import pytest

from .devices import each_appearance
from .table import SCREENS

FOLDER = Path(os.environ.get("SCREENSHOTS") or "test-artifacts/screenshots")


def save_whole_page(page, path):
    """Makes the window as tall as the page, because Playwright's `full_page` turns touch off."""
    window = page.viewport_size
    # A dialog is laid out for the window, so a taller one would hide that it has to scroll.
    if not page.get_by_role("dialog").count():
        page.set_viewport_size(window | {"height": page.evaluate("document.documentElement.scrollHeight")})
    page.screenshot(path=path)
    page.set_viewport_size(window)


@pytest.mark.parametrize("screen", SCREENS)
def test_screenshot(screen, scene):
    with scene.showing(SCREENS[screen]) as page:
        for appearance in each_appearance(page):
            save_whole_page(page, FOLDER / appearance / f"{screen}.png")
