"""Locking and unlocking in Overview, and what the locked person sees."""

import pytest
from playwright.sync_api import expect

from vdi_testkit.vdi.locks import LOCK

from . import table

pytestmark = [pytest.mark.api_only, pytest.mark.slow]


def test_overview_locks_and_unlocks_an_owner(scene):
    with scene.showing(table.lock_dialog) as page:
        scene.fill("Message", "Call us.")
        page.get_by_label("Hold their data").check()
        scene.press("Lock")

        scene.shows("On hold")
        [lock] = scene.desktops.kube.list(LOCK)
        assert lock["spec"] == {"user": scene.guest, "message": "Call us.", "hold": True}
        for label in ("Start", "Delete"):
            expect(page.get_by_role("button", name=label, exact=True)).to_have_count(0)

        scene.press("Unlock owner")
        scene.shows("The hold on their data ends")
        scene.press("Unlock")
        scene.shows("Nobody is locked out")


def test_a_manager_without_the_right_sees_no_button(scene):
    with scene.showing(table.overview) as page:
        expect(page.get_by_role("button", name="lock")).to_have_count(0)


def test_a_locked_person_loses_the_picture_reads_the_message_as_text_and_can_sign_out(scene):
    with scene.showing(table.viewer_locked_out) as page:
        expect(page.locator("#screen canvas")).to_have_count(0)
        scene.shows("When the lock is lifted, sign in again.")
        page.get_by_role("link", name="All desktops").filter(visible=True).first.click()
        expect(page.locator("#lock-message")).to_contain_text(table.LOCK_MESSAGE)
        expect(page.get_by_role("link", name="sign in again")).to_be_visible()

        with page.expect_response("**/sign-out") as answer:
            scene.press("Sign out")
        assert answer.value.status == 204
