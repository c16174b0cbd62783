"""An installation's name, logo, support link and announcement."""

import json

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.vdi import install

pytestmark = pytest.mark.api_only

NAME = "R&D <b>{support}</b> Büro"
LOGO = '<svg xmlns="http://www.w3.org/2000/svg" width="120" height="30"/>'
HELP = 'https://help.example.test/?a=1&b="2"'


def test_every_page_has_the_name_the_logo_and_the_support_link(start_gateway, pages, tmp_path):
    (logo := tmp_path / "Logo.SVG").write_text(LOGO)
    branded = start_gateway(f"--name={NAME}", f"--logo={logo}", f"--support-url={HELP}")
    page = pages.anonymous()

    for path in ("/", "/nothing", "/desktops/a/b"):
        page.goto(branded.url + path)
        assert NAME in page.title()
        expect(page.get_by_role("link", name="Help")).to_have_attribute("href", HELP)
        expect(page.locator("img").first).to_have_js_property("naturalWidth", 120)


def test_a_refusal_is_styled_on_a_desktops_host_and_on_an_unknown_one(gateway, pages):
    page = pages.anonymous()
    for host in ("00000000-0000-0000-0000-000000000000.localhost", "unknown.localhost"):
        page.goto(gateway.url.replace("localhost", host) + "/.vdi-gateway/enter")
        expect(page.get_by_role("main")).to_have_css("display", "grid")


def test_an_announcement_is_pushed_as_it_changes_and_only_to_those_signed_in(gateway, desktops, cluster_kube):
    system, alice = cluster_kube.within(install.NAMESPACE), gateway.sign_in("alice@example.com")
    live = alice.websocket(api_path(desktops.running(), "live"))

    def pushed():
        return json.loads(live.recv())["announcement"]

    assert pushed() is None
    system.create("ConfigMap", "vdi-announcement", data={"message": "\ufeffDown at 9.\r\nBack at 10.\r\n"})
    try:
        assert pushed() == "Down at 9.\nBack at 10."
        assert alice.get("/api/v1/announcement").json() == {"message": "Down at 9.\nBack at 10."}
        assert gateway.anonymous().get("/api/v1/announcement").status == 401
        system.patch("ConfigMap", "vdi-announcement", {"data": {"message": "x" * 5000}})
        assert pushed() == "x" * 1000 + "…"
    finally:
        system.delete("ConfigMap", "vdi-announcement")
    assert pushed() is None
