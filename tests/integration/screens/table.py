"""Every screen, as a function that reaches it on envtest and returns once it shows.

Add a function here for a new page, dialog or notice. The accessibility test and `make screenshots` then cover it.
"""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from vdi_testkit.clients import rfb
from vdi_testkit.clients.browser import log_in
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.job_runner import folder_of_claim
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.vdi.backups import JOB_TIMEOUT, POLICY, back_up
from vdi_testkit.vdi.locks import locked, locker

from . import classroom

SCREENS = {}

MORNINGS = {"start": "45 8 * * 1-5"}
TEMPORARY = {"enabled": False}
LOCK_MESSAGE = "Please write to <helpdesk@example.com>, and quote case 4711."
DENSE_SCREEN_AND_SILENT_AGENT = """
  devicePixelRatio = 2;
  WebSocket = new Proxy(WebSocket, {
    construct: (Real, [url, ...rest]) => (/(audio|scale)$/.test(url) ? { close() {} } : new Real(url, ...rest)),
  });
"""


def screen(reach):
    SCREENS[reach.__name__] = reach
    return reach


def in_hours(hours):
    return f"{datetime.now(UTC) + timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"


def stuck_desktop(scene):
    scene.fixture("kubelet").fail_pulls(image := "stand-in.invalid/missing")
    scene.offer("cad", displayName="CAD workstation", description="For 3D models.", image=image)
    return scene.start("bridge", "cad", phase="Failed")


def idle_desktop(scene):
    """Writes the warning in the operator's place. A real one would last only as long as the wait for it."""
    scene.offer()
    session = scene.start(persistence=TEMPORARY)
    scene.cleanup.enter_context(scene.fixture("operator").stopped())
    [ready] = session.status()["conditions"]
    warning = ready | {"type": "StoppingSoon", "reason": "Idle"}
    status = {"stopsAt": in_hours(5 / 60), "conditions": [ready, warning]}
    session.kube.patch("VDISession", session.name, {"status": status}, "status")
    return session


# The portal


@screen
def portal_signed_out(scene):
    scene.page.goto("/")
    scene.shows("Sign in")


@screen
def portal_without_a_provider(scene):
    scene.page.goto(scene.fixture("start_gateway")().url)
    scene.shows("no sign-in")


@screen
def portal_by_ticket(scene):
    session = scene.desktops.running()
    visitor = scene.gateway.anonymous()
    assert (
        visitor.post(api_path(session, "ticket"), {"ticket": scene.fixture("issue_ticket")(session)}).status
        == 204
    )
    scene.use_cookies_of(visitor)
    scene.page.goto("/")
    scene.shows("one-time link")


@screen
def portal_without_access(scene):
    scene.sign_in(scene.guest)
    scene.page.goto("/")
    scene.shows("There is no template")


@screen
def portal_empty(scene):
    scene.offer()
    scene.offer_notebooks()
    scene.open_portal()
    scene.shows("JupyterLab")


@screen
def portal_full(scene):
    scene.announce()
    scene.desktop().edit(schedule=MORNINGS, sharedWith=[{"user": scene.guest, "access": "View"}])
    scene.offer_notebooks()
    scene.start("analysis", "jupyter").suspend()
    scene.start("scratch", persistence=TEMPORARY)
    stuck_desktop(scene)
    scene.keep_home()
    scene.borrowed_desktop()
    scene.open_portal()
    for text in ("upgraded on Friday", "Stuck", "Suspended", "View only", "Start with this home", "Options"):
        scene.shows(text)


@screen
def portal_stuck_with_detail(scene):
    stuck_desktop(scene)
    scene.open_portal()
    scene.page.get_by_text("Technical detail").click()


@screen
def portal_coming_stop(scene):
    idle_desktop(scene)
    scene.open_portal()
    expect(scene.page.locator(".caution")).to_be_visible()


@screen
def portal_more_buttons(scene):
    scene.desktop()
    scene.page.set_viewport_size({"width": 390, "height": 844})
    scene.open_portal()
    scene.press("More")
    scene.shows("Settings")


@screen
def portal_offline(scene):
    scene.desktop()
    scene.open_portal()
    scene.page.context.set_offline(True)
    scene.shows("may be out of date")


@screen
def portal_many_shared(scene):
    scene.offer()
    for number in range(21):
        shares = [{"user": scene.user}]
        scene.desktops.create(f"pupil-{number:02}", template="xfce", state="Suspended", sharedWith=shares)
    scene.open_portal()
    scene.shows("20 of 21 desktops")


@screen
def overview(scene):
    scene.offer()
    scene.borrowed_desktop()
    scene.desktops.create("carol", template="xfce", state="Suspended").reaches("Suspended")
    scene.desktops.create("dave", template="missing").reaches("Failed")
    scene.allow(scene.user, "admin", scene.desktops.kube.namespace)
    scene.page.goto("/#overview")
    scene.shows("dave@example.com")


@screen
def overview_without_a_role(scene):
    assert scene.client
    scene.page.goto("/#overview")
    scene.shows("There are no desktops that you may oversee.")


@screen
def overview_thumbnails(scene):
    scene.offer()
    scene.offer_notebooks()
    scene.cleanup.enter_context(VncServer.of(classroom.enrol(scene, "ada")))
    classroom.enrol(scene, "bartholomew.featherstonehaugh", "Suspended", state="Suspended")
    classroom.enrol(scene, "carol", template="jupyter")
    classroom.enrol(scene, "dave", "Failed", template="missing")
    scene.allow(scene.user, "admin", scene.desktops.kube.namespace)
    scene.page.goto(classroom.ADDRESS)
    classroom.live_tile(scene.page, "ada")


# The portal's dialogs


@screen
def options(scene):
    scene.offer()
    scene.open_dialog("Options")


@screen
def options_refused(scene):
    options(scene)
    scene.fill("CPU", "8")
    scene.press("Start")
    scene.shows_refusal()


@screen
def options_with_kept_home(scene):
    scene.offer()
    scene.keep_home()
    scene.open_dialog("Options")
    scene.fill("Name", "old-project")
    scene.shows("It gets your kept home")


@screen
def start_with_home(scene):
    scene.offer()
    scene.keep_home()
    scene.open_dialog("Start with this home")


@screen
def start_with_home_refused(scene):
    start_with_home(scene)
    scene.fill("Memory", "abc")
    scene.press("Start")
    scene.shows_refusal()


@screen
def settings(scene):
    scene.desktop()
    scene.open_dialog("Settings")


@screen
def settings_refused(scene):
    settings(scene)
    scene.fill("Time zone", "Berlin")
    scene.press("Save")
    scene.shows_refusal()


@screen
def settings_offer_restart(scene):
    settings(scene)
    scene.fill("Memory", "4GB")
    scene.press("Save")
    scene.shows("Restart thesis now?")


@screen
def reset_desktop_settings(scene):
    scene.desktop(agent={"enabled": True})
    scene.open_dialog("Settings")
    scene.press("Reset desktop settings…")
    scene.shows("Reset the desktop settings of thesis?")


@screen
def desktop_settings_were_reset(scene):
    reset_desktop_settings(scene)
    scene.page.route("**/reset-settings", lambda route: route.fulfill(json={}))  # This desktop has no agent.
    scene.press("Reset")
    scene.shows("The old ones will be in its home")


@screen
def share(scene):
    shares = [
        {"user": scene.guest, "access": "Control", "expiresAt": in_hours(24)},
        {"group": "supervisors", "access": "View", "expiresAt": in_hours(-1)},
    ]
    scene.desktop().edit(sharedWith=shares)
    scene.open_dialog("Share")
    scene.shows("supervisors")


@screen
def share_refused(scene):
    share(scene)
    scene.borrowed_desktop()  # The gateway knows a person's spelling from their desktops.
    scene.fill("Name", scene.guest.title())
    scene.press("Share")
    scene.shows_refusal()


@screen
def suspend(scene):
    scene.desktop()
    scene.open_dialog("Suspend")


@screen
def restart_with_temporary_home(scene):
    scene.offer()
    scene.start(persistence=TEMPORARY)
    scene.open_dialog("Restart")


@screen
def stop_with_schedule(scene):
    scene.desktop().edit(schedule=MORNINGS)
    scene.open_dialog("Stop")
    scene.shows("It starts by itself")


@screen
def delete(scene):
    scene.desktop().edit(schedule=MORNINGS)
    scene.open_dialog("Delete")


@screen
def delete_refused(scene):
    session = scene.desktop()
    scene.open_dialog("Delete")
    session.delete()
    scene.press("Delete")
    scene.shows_refusal()


# Backups


def backed_up_desktop(scene, **template):
    scene.fixture("repository")
    scene.offer(persistence=POLICY, **template)
    session = scene.desktops.running(
        "thesis", user=scene.user, template="xfce", persistence={"reclaimPolicy": "Delete"}
    )
    documents = folder_of_claim(session.kube, session.status()["claimName"]) / "Documents"
    (documents / "Figures").mkdir(parents=True)
    sizes = {".notes": 9, "chapter-1.odt": 48_200, f"Interviews, {'second round, ' * 6}final.wav": 3_400_000}
    for name, size in sizes.items():
        (documents / name).write_bytes(bytes(size))
    assert "lastFailure" not in back_up(session)
    return session


def restore_ends(scene, text):
    expect(scene.page.get_by_role("dialog")).to_contain_text(text, timeout=JOB_TIMEOUT * 1000)


@screen
def restore_files(scene):
    backed_up_desktop(scene)
    scene.open_dialog("Restore files")
    scene.press("Documents")
    scene.page.get_by_role("button", name="chapter-1.odt").click()
    scene.press("Restore")
    restore_ends(scene, "Z/Documents/chapter-1.odt")
    expect(scene.page.get_by_text("No file is replaced.")).to_be_in_viewport()


@screen
def restore_without_a_listing_failed(scene):
    backed_up_desktop(scene, clipboard="None")
    scene.open_dialog("Restore files")
    scene.shows("its files are not listed")
    scene.fill("File or folder", "/home/user/Documents")
    scene.press("Restore")
    scene.shows("Write the path relative to the home")
    scene.fill("File or folder", "documents/chapter-1.odt")
    scene.press("Restore")
    restore_ends(scene, "That backup has no such file or folder")


@screen
def restore_from_the_viewer_without_storage(scene):
    furnished_home(scene, persistence=POLICY)
    scene.files.open()
    scene.page.goto(scene.page.get_by_role("link", name="Restore files").get_attribute("href"))
    scene.shows("The backup storage is not set up correctly")


@screen
def portal_backup_failed(scene):
    """Writes the status in the operator's place, which spares it a repository."""
    scene.offer(persistence=POLICY)
    session = scene.start(persistence={"reclaimPolicy": "Delete"})
    scene.cleanup.enter_context(scene.fixture("operator").stopped())
    ready = next(one for one in session.status()["conditions"] if one["type"] == "Ready")
    failed = ready | {
        "type": "BackupFailed",
        "reason": "RepositoryFull",
        "message": "The repository is full.",
    }
    status = {"lastBackup": {"time": in_hours(-50), "size": 1}, "conditions": [ready, failed]}
    session.kube.patch("VDISession", session.name, {"status": status}, "status")
    scene.open_portal()
    scene.shows("recent changes are not backed up")


@screen
def delete_with_backups(scene):
    portal_backup_failed(scene)
    scene.press("Delete")
    scene.shows("Its backups stay until an administrator erases them")


# Locks


def lock(scene, user, **spec):
    scene.cleanup.enter_context(locked(scene.desktops.kube, user, message=LOCK_MESSAGE, **spec))


def overview_of_a_locker(scene):
    scene.offer()
    session = scene.desktops.running("review", user=scene.guest, template="xfce")
    scene.allow(scene.user, "admin", scene.desktops.kube.namespace)
    scene.cleanup.enter_context(locker(scene.desktops.kube, scene.user))
    scene.page.goto("/#overview")
    return session


@screen
def lock_dialog(scene):
    overview_of_a_locker(scene)
    scene.press("Lock owner")
    scene.shows("even with a hold")


@screen
def overview_with_a_lock(scene):
    session = overview_of_a_locker(scene)
    lock(scene, scene.guest, hold=True)
    session.reaches("Suspended", "Locked")
    scene.page.reload()
    scene.shows("because its owner is locked out")
    scene.shows(LOCK_MESSAGE)


@screen
def unlock_dialog(scene):
    overview_with_a_lock(scene)
    scene.press("Unlock")
    scene.shows("They can sign in again")


@screen
def portal_locked_out(scene):
    assert scene.client
    lock(scene, scene.user)
    scene.page.goto("/")
    scene.shows(LOCK_MESSAGE)


@screen
def viewer_locked_out(scene):
    scene.connect(scene.desktop())
    lock(scene, scene.user)
    scene.shows(LOCK_MESSAGE)


# The error pages


@screen
def error_no_such_page(scene):
    scene.page.goto("/no-such-page")
    scene.shows_refusal()


@screen
def error_sign_in_denied(scene):
    scene.page.goto("/auth/login")
    log_in(scene.page, "")
    scene.shows_refusal()


@screen
def error_unknown_host(scene):
    scene.page.goto(scene.gateway.url.replace("localhost", "no.such.desktop.localhost"))
    scene.shows_refusal()


# The viewer's curtains


@screen
def viewer_starting(scene):
    scene.fixture("kubelet").stall(image := "stand-in.invalid/slow")
    scene.offer(image=image)
    scene.open_viewer(scene.start(phase="Creating"))
    scene.shows("Starting")


@screen
def viewer_stuck(scene):
    scene.open_viewer(stuck_desktop(scene))
    scene.page.get_by_text("Technical detail").click()


@screen
def viewer_suspended(scene):
    scene.connect(session := scene.desktop())
    session.suspend()
    scene.shows("is suspended")


@screen
def viewer_reconnecting(scene):
    scene.open_viewer(scene.desktop())  # Nothing listens at the stand-in Pod's address.
    scene.shows("Reconnecting")


@screen
def viewer_dropped_keys(scene):
    scene.connect(scene.desktop())
    scene.gateway.server.stop()
    scene.shows("Reconnecting")
    scene.page.keyboard.type("lost")
    scene.shows("may not have reached")


@screen
def viewer_no_such_desktop(scene):
    scene.sign_in(scene.guest)
    scene.page.goto("/desktops/desktops/missing")
    scene.shows("cannot be opened")


@screen
def viewer_not_signed_in(scene):
    viewer_no_such_desktop(scene)
    scene.page.context.clear_cookies()
    scene.page.reload()
    scene.shows("You are not signed in")


@screen
def viewer_spent_link(scene):
    session = scene.desktop()
    scene.page.context.clear_cookies()
    scene.page.goto(f"/desktops/{session.kube.namespace}/{session.name}#ticket={'x' * 43}")
    scene.shows("no longer works")


@screen
def viewer_share_ended(scene):
    scene.offer()
    scene.connect(session := scene.borrowed_desktop())
    session.edit(sharedWith=[{"user": scene.user, "access": "View", "expiresAt": in_hours(-1)}])
    scene.shows("ended")


@screen
def viewer_signed_out(scene):
    scene.connect(scene.desktop())
    scene.client.post("/api/v1/sign-out")
    scene.shows("You have signed out")


# The viewer's toolbar, panels and notices


@screen
def viewer_toolbar(scene):
    scene.connect(scene.desktop())
    scene.shows("Clipboard")


@screen
def viewer_toolbar_with_every_button(scene):
    """The agent of a stand-in Pod has no sound server or display, so this answers for it."""
    features = ["upload", "download", "sound", "microphone", "scale"]
    scene.page.route("**/features", lambda route: route.fulfill(json={"features": features}))
    scene.page.add_init_script(DENSE_SCREEN_AND_SILENT_AGENT)
    scene.connect(scene.desktop())
    for button in ("#show-files", "#sound", "#microphone", "#sharp"):
        expect(scene.page.locator(button)).to_be_visible()


@screen
def viewer_toolbar_hidden(scene):
    viewer_toolbar(scene)
    scene.page.locator("#screen canvas").click()
    expect(scene.page.locator("#toolbar")).to_be_hidden()


@screen
def viewer_clipboard(scene):
    viewer_toolbar(scene)
    scene.press("Clipboard")
    scene.shows("Send to desktop")


@screen
def viewer_keyboard(scene):
    viewer_toolbar(scene)
    scene.press("Keyboard")
    scene.press("Ctrl")


@screen
def viewer_view_only(scene):
    scene.offer()
    scene.connect(scene.borrowed_desktop())
    scene.shows("View only")


@screen
def viewer_someone_joined(scene):
    session = scene.desktop()
    session.edit(sharedWith=[{"user": scene.guest, "access": "Control"}])
    scene.connect(session)
    scene.cleanup.enter_context(rfb.connect(scene.gateway.sign_in(scene.guest), session))
    scene.shows(scene.guest)


@screen
def viewer_who_is_connected(scene):
    viewer_someone_joined(scene)
    scene.page.locator("#show-people").click()
    expect(scene.page.get_by_role("list", name="Who is connected")).to_be_visible()


@screen
def viewer_paste_forbidden(scene):
    scene.connect(scene.desktop(clipboard="FromDesktop"))
    scene.page.keyboard.press("Control+V")
    expect(scene.page.locator(".notice", has_text="past")).to_be_visible()


@screen
def viewer_announcement_and_coming_stop(scene):
    scene.announce()
    scene.connect(idle_desktop(scene))
    scene.shows("upgraded on Friday")
    scene.shows("Keep working")


# Files in the viewer


def furnished_home(scene, **template):
    _, agent = scene.connect_with_agent(**template)
    thesis = agent.home / "Documents/Thesis"
    (thesis / "Figures").mkdir(parents=True)
    sizes = {".notes": 9, "chapter-1.odt": 48_200, f"Interviews, {'second round, ' * 6}final.wav": 3_400_000}
    for name, size in sizes.items():
        (thesis / name).write_bytes(bytes(size))
    scene.files.wait_until_offered()
    return agent


@screen
def viewer_files(scene):
    furnished_home(scene)
    scene.files.open("Documents", "Thesis")
    scene.shows("chapter-1.odt")


@screen
def viewer_files_question(scene):
    viewer_files(scene)
    scene.files.drop(
        scene.on_device("chapter-1.odt", bytes(50_000)), scene.on_device("data.csv", bytes(30_000))
    )
    scene.shows("1 of 2 items")
    scene.shows("Keep both")


@screen
def viewer_files_upload_only(scene):
    furnished_home(scene, files="ToDesktop")
    scene.files.open()
    scene.files.drop(scene.on_device("data.csv"))
    scene.shows("Uploaded")


@screen
def viewer_files_failed(scene):
    agent = furnished_home(scene)
    agent.process.terminate()
    agent.process.wait()
    scene.files.open()
    scene.shows("cannot be shown")
    scene.files.drop(scene.on_device("data.csv"))
    scene.shows("was not uploaded")


@screen
def viewer_drop_hint(scene):
    furnished_home(scene)
    scene.files.drag(scene.on_device("data.csv"))
    scene.shows("Drop to upload")
