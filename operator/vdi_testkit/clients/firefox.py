"""Headless Firefox, as Mozilla releases it.

Selenium drives it. Playwright needs either its own patched build, or WebDriver BiDi commands that no release
of Firefox has yet.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from selenium.webdriver.firefox.options import Options
from selenium.webdriver.firefox.service import Service
from selenium.webdriver.firefox.webdriver import WebDriver

from vdi_testkit.binaries import CondaPackage
from vdi_testkit.clients.browser_program import firefox_program
from vdi_testkit.waiting import TIMEOUT

GECKODRIVER = CondaPackage("geckodriver", "0.37.1")

# geckodriver and Firefox's automation mode turn off the other background requests.
_NO_BACKGROUND_REQUESTS: dict[str, str | int | bool] = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtab.preload": False,
    "browser.region.network.url": "",
    "browser.topsites.contile.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.blocklist.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "security.OCSP.enabled": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.server": "",
}
# Every host, even one given as an IP address, resolves to loopback. That is also how the browser reaches the
# identity provider under the address that Pods know it by.
_LOOPBACK_ONLY: dict[str, str | int | bool] = {
    "network.dns.forceResolve": "127.0.0.1",
    "network.dns.native_https_query": False,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}
# Firefox aborts rather than connect to another machine. Without this, a release ignores `services.settings.server`.
_ENVIRONMENT = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}

# Firefox reports these as it does uncaught errors. A page that is not signed in yet gets the first, and one that is
# left or signed out gets the second.
_WEBSOCKET_NOTICE = re.compile(
    r"Firefox can.t establish a connection to the server at wss?:|The connection to wss?:\S+ was interrupted"
)


@contextlib.contextmanager
def firefox(faults: list[str]) -> Iterator[WebDriver]:
    """Start Firefox with a new profile. Its pages' uncaught errors are added to `faults`."""

    def note_fault(error: Any) -> None:
        if not _WEBSOCKET_NOTICE.match(error.text):
            faults.append(error.text)

    options = Options()
    options.binary_location = str(firefox_program())
    options.accept_insecure_certs = True
    options.enable_bidi = True
    options.add_argument("--headless")
    for name, value in (_NO_BACKGROUND_REQUESTS | _LOOPBACK_ONLY).items():
        options.set_preference(name, value)
    # Without the driver's path, Selenium would download one and report its own usage.
    service = Service(str(GECKODRIVER.program("geckodriver")), env=os.environ | _ENVIRONMENT)
    with WebDriver(options, service) as driver:
        driver.set_page_load_timeout(TIMEOUT)
        driver.script.add_javascript_error_handler(note_fault)
        yield driver
