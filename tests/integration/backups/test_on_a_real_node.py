"""A deleted file and a lost volume both come back, with real containers, the chart's gateway and a real browser."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.browser import Pages, chromium
from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import condition, name_of, uid
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.s3 import restic_program
from vdi_testkit.vdi import install
from vdi_testkit.vdi.backups import JOB_TIMEOUT, POLICY, back_up, restore
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.needs(Feature.REAL_PODS)

GUIDE = Path(__file__).parents[3] / "docs/backups.md"
ALICE = "alice@example.com"
KEY = "vdi-password-key"
THESIS = "Documents/thesis [final]*.odt"

WRITE_FILES = rf"""
mkdir -p Documents/archive Documents/empty Documents/private
head -c 3000000 /dev/urandom > '{THESIS}'
cd Documents
echo 'echo hello' > run.sh; chmod 751 run.sh
echo secret > private/key; chmod 600 private/key; chmod 700 private
echo old > archive/2019; chmod 444 archive/2019; chmod 555 archive
echo twice > first; ln first second
ln -s run.sh link; ln -s /nowhere dangling
for name in '-rf' '$(HOME)' 'Übung 日本語' "$(printf 'two\nlines')" "$(printf 'caf\351')"; do echo odd > "./$name"; done
"""
# Each entry's path, type, mode, target and modification time, then each file's links and checksum.
DESCRIBE = r"""
{ find Documents -printf '%p %y %m %l %Ts\0'; find Documents -type f -printf '%p %n\0' -exec sha256sum -z {} +; } |
  LC_ALL=C sort -z | cat -v
"""


@pytest.fixture
def inside(cluster):
    return lambda session, script: Kubectl(cluster, session.kube.namespace)(
        "exec", name_of(session.pod()), "--", "sh", "-ec", f"cd; {script}"
    )


def restore_thesis_in_the_portal(page):
    """Returns where the portal says that it is."""
    expect(page.locator("#mine")).to_contain_text("Backed up")
    page.get_by_role("button", name="Restore files").click()
    page.get_by_role("button", name="Documents").click()
    page.get_by_role("button", name=Path(THESIS).name).click()
    page.get_by_role("button", name="Restore", exact=True).click()
    expect(page.get_by_role("list", name="Latest restores")).to_contain_text("thesis")
    page.reload()
    page.get_by_role("button", name="Restore files").click()
    place = page.get_by_role("dialog").locator("code")
    expect(place).to_be_visible(timeout=JOB_TIMEOUT * 1000)
    return place.text_content()


def restore_with_stock_restic(repository, session, folder):
    """Runs the guide's commands, and describes what they restored."""
    section = GUIDE.read_text().partition("## Reading backups with restic alone")[2]
    commands = re.search(r"```sh\n(.*?)```", section, re.S)[1]
    variables = repository.server.credentials | {
        "RESTIC_REPOSITORY": f"s3:http://127.0.0.1:{repository.server.port}/{repository.bucket}",
        "RESTIC_PASSWORD": repository.password,
        "NAMESPACE": session.kube.namespace,
        "SESSION": session.name,
        "OWNER": ALICE,
        "PATH": f"{restic_program().parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
    }
    script = f"{{ {commands} }} >&2; cd restored-home; {DESCRIBE}"
    done = subprocess.run(["sh", "-ec", script], env=variables, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_deleted_file_comes_back_through_the_portal_and_a_lost_home_comes_back_whole(
    gateway, provider, allow, desktops, repository, operator, kube, inside, tmp_path
):
    allow(ALICE)
    template = desktops.template(persistence=POLICY)
    session = desktops.running(template=template)
    written = inside(session, f"({WRITE_FILES}); {DESCRIBE}")
    checksum = inside(session, f"sha256sum < '{THESIS}'")
    status = back_up(session)
    assert "lastFailure" not in status
    assert "warning" not in status["lastBackup"]
    inside(session, f"rm '{THESIS}'")

    with chromium(provider.chromium_flags) as browser:
        pages = Pages(browser, gateway.url)
        place = restore_thesis_in_the_portal(pages.signed_in(ALICE))
    assert not pages.faults
    assert re.fullmatch(rf"~/Restored/[^/]+/{re.escape(THESIS)}", place)
    assert inside(session, f"sha256sum < '{place.removeprefix('~/')}'") == checksum

    claim, system = session.claim(), kube.within(install.NAMESPACE)
    key = system.get("Secret", KEY)
    session.delete()
    kube.delete("PersistentVolumeClaim", name_of(claim))
    eventually(lambda: not kube.find("PersistentVolumeClaim", name_of(claim)), what="the home to go")
    with operator.stopped():
        system.delete("Secret", KEY)
    eventually(lambda: system.get("Secret", KEY)["data"] != key["data"], what="a new password key")

    session = desktops.create(template=template, state="Suspended")
    session.reaches("Suspended")
    assert condition(restore(session, inPlace=True), "Complete")
    session.resume()

    assert uid(session.claim()) != uid(claim)
    assert inside(session, DESCRIBE) == written
    assert restore_with_stock_restic(repository, session, tmp_path) == written
