"""Overview's thumbnails show a class's screens, and do nothing to its desktops."""

import re
import socket
import struct

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients import rfb
from vdi_testkit.clients.browser import log_in
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.vnc_server import PIXEL, VncServer
from vdi_testkit.waiting import eventually

from .classroom import ADDRESS, enrol, live_tile, tile
from .scene import WEB

pytestmark = pytest.mark.api_only

H264, CONTINUOUS_UPDATES = 50, -313
HIDE_TAB = """() => {
  Object.defineProperty(document, "hidden", { value: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
CENTRE = (
    "(canvas) => [...canvas.getContext('2d').getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data]"
)


def test_even_an_administrators_thumbnail_only_watches_and_is_seen_and_audited(gateway, desktops, allow):
    template = desktops.template(lifecycle={"idleTimeout": "1h"})
    session = desktops.running(template=template, sharedWith=[{"user": "tutor", "access": "Control"}])
    allow("teacher", "admin")
    teacher, tutor, path = (
        gateway.sign_in("teacher"),
        gateway.sign_in("tutor"),
        api_path(session, "thumbnail"),
    )
    eventually(
        lambda: teacher.get(path).status, lambda status: status == 400, what="only the upgrade to lack"
    )
    assert gateway.sign_in("stranger").get(path).status == 404

    with VncServer.of(session) as server, rfb.RfbSocket(teacher.websocket(path)) as watcher:
        [desktop] = server.peers
        watcher.round_trip()
        desktop.messages.clear()
        watcher.send(rfb.key("x"), rfb.pointer(1, 1), rfb.resize(64, 64), rfb.cut_text(b"answers"))
        watcher.send(rfb.capabilities(), rfb.clipboard(rfb.REQUEST))
        assert (watcher.round_trip(), desktop.messages) == (PIXEL, [])

        [seen] = gateway.sign_in("alice@example.com").get(api_path(session)).json()["connected"]
        assert (seen["user"], seen["role"], seen["access"]) == ("teacher", "Manager", "View")
        with rfb.RfbSocket(tutor.websocket(path)) as guest:
            session.edit(sharedWith=None)
            assert guest.ending() == (1008, "AccessChanged")

    assert "vdi-operator.dev/activity" not in session.read()["metadata"].get("annotations", {})
    connects = [line for line in gateway.audit() if line["audit"] == "connect"]
    assert [(line["user"], line["access"], line["channel"]) for line in connects] == [
        ("teacher", "View", "thumbnail"),
        ("tutor", "View", "thumbnail"),
    ]


@pytest.mark.slow
def test_a_bookmarked_class_shows_the_screens_in_view_and_wakes_nothing(scene):
    page = scene.page
    scene.offer()
    scene.desktops.template("web", display=WEB)
    frozen, ada, zoe = (enrol(scene, name) for name in ("abe", "ada", "zoe"))
    stopped, _ = enrol(scene, "ben", "Suspended", state="Suspended"), enrol(scene, "cy", template="web")
    enrol(scene, "other", roster="art")
    first, last = (scene.cleanup.enter_context(VncServer.of(session)) for session in (ada, zoe))
    scene.cleanup.enter_context(socket.create_server(VncServer.of(frozen).address))
    scene.allow(scene.user, "admin", scene.desktops.kube.namespace)
    before = stopped.read()
    page.set_viewport_size({"width": 390, "height": 600})
    page.context.clear_cookies()

    page.clock.install()
    page.goto(ADDRESS)
    page.get_by_role("link", name="Sign in").click()
    log_in(page, scene.user)
    assert live_tile(page, "ada").evaluate(CENTRE) == [*PIXEL[:3], 255]
    expect(tile(page, "abe")).to_contain_text(re.compile("Connecting|does not answer"))
    expect(page.locator(".thumbnail")).to_have_count(5)
    expect(tile(page, "ben")).to_contain_text("This desktop is stopped.")
    expect(tile(page, "cy")).to_contain_text("An HTTP desktop")
    [desktop] = first.peers
    *_, encodings = (message for message in desktop.messages if message[0] == rfb.SET_ENCODINGS)
    assert not {H264, CONTINUOUS_UPDATES} & {code for (code,) in struct.iter_unpack("!i", encodings[4:])}
    frames = desktop.pixel_requests
    page.clock.run_for(9000)
    eventually(lambda: desktop.pixel_requests > frames, what="a request for the next frame")
    assert not last.peers

    tile(page, "zoe").scroll_into_view_if_needed()
    live_tile(page, "zoe")
    tile(page, "ada").scroll_into_view_if_needed()
    page.evaluate(HIDE_TAB)
    page.clock.run_for(61_000)
    eventually(lambda: desktop.closed and last.peers[0].closed, what="a hidden tab to disconnect")

    page.get_by_label("Label selector").fill("year in 2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").filter(visible=True)).to_contain_text('cannot have "year in 2"')
    expect(page.locator(".thumbnail")).to_have_count(0)
    page.go_back()
    page.reload()
    page.get_by_label("Roster").select_option("art")
    expect(page.locator(".thumbnail h3")).to_have_text(["other@example.com"])
    page.go_back()
    for name, text in (("ben", "is suspended"), ("ada", "Clipboard")):
        with page.expect_popup() as viewer:
            tile(page, name).click()
        expect(viewer.value.get_by_text(text).filter(visible=True).first).to_be_visible()
        viewer.value.close()
    assert stopped.read() == before


@pytest.mark.slow
def test_a_tutor_gets_thumbnails_of_the_desktops_that_are_shared_with_them(scene):
    scene.offer()
    for name in ("ada", "ben"):
        session = enrol(scene, name, sharedWith=[{"user": scene.user, "access": "View"}])
        server = scene.cleanup.enter_context(VncServer.of(session))
    enrol(scene, "other", roster="art")
    scene.open_portal()

    scene.page.get_by_role("link", name="Thumbnails").click()
    live_tile(scene.page, "ben")
    expect(scene.page.locator(".thumbnail")).to_have_count(2)
    expect(scene.page.locator("#overview-title")).to_have_text("My desktops and those shared with me")
    expect(scene.page.locator("#roster option")).to_have_text(["All", "cs101"])
    server.peers[0].hang_up()
    expect(tile(scene.page, "ben")).to_contain_text("No picture")
    live_tile(scene.page, "ben")

    scene.page.get_by_role("link", name="Mine").click()
    expect(scene.page.locator("#home")).to_be_visible()
    eventually(lambda: server.peers[1].closed, what="the thumbnail to disconnect")
