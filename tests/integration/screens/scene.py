"""The steps that the screens share: people, templates and desktops, and a page that shows them."""

import contextlib
import secrets
from functools import cached_property
from pathlib import Path

import yaml
from playwright.sync_api import expect

from vdi_testkit.clients.file_panel import FilePanel
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

SAMPLE_TEMPLATE = Path(__file__).parents[3] / "config/samples/template.yaml"
WEB = {"protocol": "HTTP", "port": 8080, "auth": {"type": "None"}}


class Scene:
    def __init__(self, page, gateway, desktops, allow, request, cleanup):
        self.page = page
        self.gateway = gateway
        self.desktops = desktops
        self.allow = allow
        self.fixture = request.getfixturevalue
        self.cleanup = cleanup
        # The gateway's namespace outlives a test, so each scene has people of its own.
        domain = f"{secrets.token_hex(2)}.example.com"
        self.user, self.guest = f"alice@{domain}", f"bob@{domain}"

    @contextlib.contextmanager
    def showing(self, reach):
        """Reach a screen, and undo its staging within the test, whose end requires a running operator."""
        with self.cleanup:
            reach(self)
            yield self.page

    @cached_property
    def client(self):
        """The user's API client. The page is signed in too once this has been read."""
        self.allow(self.user)
        return self.sign_in(self.user)

    def sign_in(self, user):
        return self.use_cookies_of(self.gateway.sign_in(user))

    def use_cookies_of(self, client):
        cookies = client.cookies["localhost"].items()
        url = self.gateway.url
        self.page.context.add_cookies([{"name": name, "value": value, "url": url} for name, value in cookies])
        return client

    def offer(self, name="xfce", **spec):
        """Create a template like the sample one, and wait until the gateway offers it."""
        sample = yaml.safe_load(SAMPLE_TEMPLATE.read_text())["spec"]
        sample |= {"image": self.desktops.image, "lifecycle": {"idleTimeout": "2h"}}
        sample["resources"]["cpuRequestRatio"] = 0.05
        self.desktops.template(name, **sample | spec)
        eventually(
            lambda: [template["name"] for template in self.client.get("/api/v1/templates").json()["items"]],
            lambda offered: name in offered,
        )

    def offer_notebooks(self):
        self.offer("jupyter", displayName="JupyterLab", description="Python notebooks.", display=WEB)

    def start(self, name="thesis", template="xfce", phase="Running", **fields):
        """Start a desktop as the portal does."""
        answer = self.client.post("/api/v1/sessions", {"template": template, "name": name, **fields})
        assert answer.status == 201, answer.data
        session = Session(self.desktops.kube.within(self.gateway.namespace), answer.json()["name"])
        self.cleanup.callback(self._remove, session)
        session.reaches(phase)
        return session

    def desktop(self, **template):
        """A running desktop, of a template with these fields."""
        self.offer(**template)
        return self.start()

    def borrowed_desktop(self, access="View"):
        """A running desktop that the guest has shared with the user."""
        shares = [{"user": self.user, "access": access}]
        return self.desktops.running("review", user=self.guest, template="xfce", sharedWith=shares)

    def keep_home(self, name="old-project"):
        session = self.start(name)
        assert self.client.delete(api_path(session)).status < 300
        eventually(
            lambda: self.client.get("/api/v1/homes").json()["items"],
            lambda homes: any(home["title"] == name and not home["session"] for home in homes),
        )

    def announce(self):
        system = self.desktops.kube.within(install.NAMESPACE)
        message = "The cluster is upgraded on Friday at 18:00. Save your work before then."
        system.create("ConfigMap", "vdi-announcement", data={"message": message})
        self.cleanup.callback(system.delete, "ConfigMap", "vdi-announcement")

    def open_portal(self):
        assert self.client
        self.page.goto("/")
        expect(self.page.locator("#home")).to_be_visible()

    def open_viewer(self, session):
        self.page.goto(f"/desktops/{session.kube.namespace}/{session.name}")

    def connect(self, session):
        """Open the viewer on a stand-in desktop."""
        self.display = self.cleanup.enter_context(VncServer.of(session))
        self.open_viewer(session)
        expect(self.page.locator("#curtain")).to_be_hidden()

    def connect_with_agent(self, environment=None, **template):
        """Open the viewer on a stand-in desktop that has the real agent, and return the session and the agent."""
        assert self.client
        session, agent = self.fixture("with_agent")("thesis", template, environment, user=self.user)
        self.connect(session)
        return session, agent

    @cached_property
    def files(self):
        return FilePanel(self.page)

    def on_device(self, name, content=b""):
        """A file on the machine that the browser runs on."""
        path = self.fixture("tmp_path") / "device" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def press(self, label):
        """Press the button of this name: the open dialog's, or else the page's."""
        dialog = self.page.get_by_role("dialog")
        (dialog if dialog.count() else self.page).get_by_role("button", name=label, exact=True).click()

    def open_dialog(self, label):
        self.open_portal()
        self.press(label)
        expect(self.page.get_by_role("dialog")).to_be_visible()

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def shows(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def shows_refusal(self):
        expect(self.page.get_by_role("alert").filter(visible=True, has_text=" ").first).to_be_visible()

    @staticmethod
    def _remove(session):
        if session.kube.find("VDISession", session.name):
            session.kube.delete("VDISession", session.name)
