"""Saves a screenshot of every screen on every device. `make screenshots` runs this, and no test suite does."""

import os
from pathlib import Path

import pytest

from .devices import each_appearance
from .table import SCREENS

FOLDER = Path(os.environ.get("SCREENSHOTS") or "test-artifacts/screenshots")


@pytest.mark.parametrize("screen", SCREENS)
def test_screenshot(screen, scene):
    with scene.showing(SCREENS[screen]) as page:
        # A dialog is laid out for the window, so a picture of the whole page would misplace it.
        full_page = not page.get_by_role("dialog").count()
        for appearance in each_appearance(page):
            page.screenshot(path=FOLDER / appearance / f"{screen}.png", full_page=full_page)
