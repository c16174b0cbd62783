"""Runs axe on every screen, and checks that each fits its window."""

import pytest

from .checks import load_axe, overflow, serious_findings
from .devices import each_appearance
from .table import SCREENS

pytestmark = [pytest.mark.api_only, pytest.mark.slow]


@pytest.mark.parametrize("screen", SCREENS)
def test_a_screen_has_no_serious_axe_finding_and_fits_the_window(screen, scene, node_modules):
    with scene.showing(SCREENS[screen]) as page:
        load_axe(page, node_modules)
        faults = [
            f"{appearance}: {fault}"
            for appearance in each_appearance(page, ["laptop", "phone"])
            for fault in serious_findings(page) + overflow(page)
        ]

    assert not faults, "\n".join(faults)


def test_the_checks_notice_faint_text_and_a_dialog_that_is_cut_off(scene, node_modules):
    scene.page.set_content(
        '<!doctype html><dialog open style="width: 200vw; color: #ccc">Faint text</dialog>'
    )
    load_axe(scene.page, node_modules)

    assert any(finding.startswith("color-contrast") for finding in serious_findings(scene.page))
    sideways, cut_off = overflow(scene.page)
    assert "scrolls sideways" in sideways
    assert "is cut off" in cut_off
