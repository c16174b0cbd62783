"""Files in the viewer, in a browser, with the real agent and a stand-in VNC server."""

import os
import random
import re
import zipfile

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.vdi.agent import local_agent
from vdi_testkit.vdi.sessions import Template
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

ODD = "<img src=x onerror=alert(1)> \"50%\" #1?'😀'.txt"
LONGEST = "é" * 124 + ".tar.gz"
LARGE = random.Random(0).randbytes(4 * 2**20)


def connected(scene, **template):
    session, agent = scene.connect_with_agent(**template)
    scene.files.wait_until_offered()
    return session, agent


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start_slow_upload(scene, name):
    scene.files.limit_uploads(20_000)
    scene.files.drop(scene.on_device(name, LARGE))
    expect(scene.files.notice(f"Uploading “{name}”")).to_contain_text(re.compile(r"KiB of 4\.0 MiB"))


def warns_before_leaving(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_dropped_files_and_folders_land_where_the_hint_says_and_come_back(scene):
    files, home = scene.files, connected(scene)[1].home
    project = scene.on_device("project/src/main.py", b"code").parents[1]
    (project / "empty").mkdir()
    dropped = [project, scene.on_device(ODD, b"odd")]

    files.drag(*dropped)
    expect(files.hint).to_contain_text("go to the folder “Desktop”")
    files.drop(*dropped)
    files.says("Uploaded 2 files and 1 folder to the folder “Desktop”.")
    expect(files.hint).to_be_hidden()
    assert contents(home / "Desktop") == {"project/src/main.py": b"code", ODD: b"odd"}
    assert (home / "Desktop/project/empty").is_dir()

    files.press("Show")
    expect(files.names).to_have_text(["project", ODD])
    assert files.download(f"Download {ODD}").path().read_bytes() == b"odd"
    archive = files.download("Download project as zip")
    assert archive.suggested_filename == "project.zip"
    with zipfile.ZipFile(archive.path()) as packed:
        assert [packed.read(name) for name in packed.namelist() if name.endswith("main.py")] == [b"code"]

    files.press("Open project")
    files.drag(project)
    expect(files.hint).to_contain_text("the folder “Desktop/project”")


def test_nothing_is_replaced_without_a_question(scene):
    files, home = scene.files, connected(scene)[1].home
    old = {"a.txt": b"old", "b.txt": b"old", LONGEST: b"old"}
    for name, content in (old | {"a (2).txt": b"older"}).items():
        (home / name).write_bytes(content)
    new = [
        scene.on_device("a.txt", b"new"),
        scene.on_device("b.txt", LARGE),
        scene.on_device(LONGEST, b"new"),
    ]
    files.open()

    def answer(choice):
        files.pick("Upload files", *new)
        files.says("already exists in the home folder")
        expect(scene.page.get_by_role("button", name="Keep both")).to_be_focused()
        assert contents(home).items() >= old.items()
        scene.page.get_by_label("Do the same for all").check()
        files.press(choice)
        expect(files.notice("Uploading")).to_have_count(0)

    answer("Skip")
    files.says("Nothing was uploaded. Skipped 3 items.")
    answer("Keep both")
    copies = {
        "a (2).txt": b"older",
        "a (3).txt": b"new",
        "b (2).txt": LARGE,
        "é" * 122 + " (2).tar.gz": b"new",
    }
    assert contents(home) == old | copies
    expect(files.names).to_have_count(7)
    files.pick("Upload files", *new)
    scene.page.get_by_role("button", name="Replace").dblclick(delay=200)
    scene.page.get_by_label("Do the same for all").check()
    files.press("Skip")
    expect(files.notice("Uploading")).to_have_count(0)
    assert len(contents(home).items() & old.items()) == 2
    for name, content in old.items():
        (home / name).write_bytes(content)
    answer("Replace")
    assert contents(home) == copies | {path.name: path.read_bytes() for path in new}


@pytest.mark.slow
def test_a_question_is_in_view_and_only_reports_of_something_amiss_stay(scene):
    files, page = scene.files, scene.page
    page.clock.install()
    connected(scene)
    page.set_viewport_size({"width": 1366, "height": 768})
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 1)  # No notice may leave by itself.
    for name in ("a", LONGEST):
        files.drop(scene.on_device(name))
        files.says(f"Uploaded “{name[0]}")
    expect(files.notice("Uploaded")).to_have_text([re.compile(r"“é{30}…é{23}\.tar\.gz”")])

    for skipped in range(1, 7):
        files.drop(scene.on_device("a"))
        expect(page.get_by_role("button", name="Skip")).to_be_in_viewport(ratio=1)
        files.press("Skip")
        expect(files.notice("Skipped 1 item")).to_have_count(skipped)
    expect(files.notice("Uploaded “")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["Both", "ToDesktop"])
def test_a_file_and_a_folder_of_one_name_can_both_be_kept(scene, rule):
    files, desktop = scene.files, connected(scene, files=rule)[1].home / "Desktop"
    for folder in ("notes", "notes (2)", "work/v1.0 (2)"):
        (desktop / folder).mkdir(parents=True)
    (desktop / "work/v1.0").write_bytes(b"old")
    for name in "abcde":
        work = scene.on_device(f"work/v1.0/{name}", b"new").parents[1]
    (work / "v1.0/empty").mkdir()

    def answer(dropped, choice, report):
        files.drop(dropped)
        expect(scene.page.locator(".question button")).to_have_text(["Keep both", "Skip"])
        expect(files.notice("Uploading")).to_contain_text(f"Uploading “{dropped.name}” to")
        files.press(choice)
        files.says(report)

    answer(work, "Skip", "Nothing was uploaded. Skipped 6 items.")
    answer(work, "Keep both", "Uploaded “work” (5 files)")
    answer(scene.on_device("notes", b"new"), "Keep both", "Uploaded “notes (3)”")
    copies = ["notes (3)", *(f"work/v1.0 (3)/{name}" for name in "abcde")]
    assert contents(desktop) == {"work/v1.0": b"old"} | dict.fromkeys(copies, b"new")

    # No other name helps where the destination itself is a file.
    desktop.rename(desktop.with_name("moved"))
    desktop.touch()
    files.drop(scene.on_device("notes"))
    expect(files.notice("“notes” was not uploaded.").get_by_role("button")).to_have_text(["Dismiss"])


@pytest.mark.slow
def test_uploads_stop_and_say_why_once_the_template_forbids_them(scene):
    files, (session, agent) = scene.files, connected(scene)
    start_slow_upload(scene, "running.bin")
    files.drop(scene.on_device("waiting.bin"))
    files.says("Waiting to upload")
    Template(session.kube, session.read()["spec"]["template"]).edit(clipboard="None")

    for name in ("running.bin", "waiting.bin"):
        notice = files.notice(f"“{name}” was stopped. This desktop's template does not allow uploads.")
        expect(notice.get_by_role("button")).to_have_text(["Dismiss"])
    assert not warns_before_leaving(scene.page)
    assert not contents(agent.home)


@pytest.mark.slow
def test_an_upload_outlasts_a_reconnection_and_a_cancelled_one_leaves_nothing(scene):
    files, home = scene.files, connected(scene)[1].home
    start_slow_upload(scene, "cancelled.bin")
    assert warns_before_leaving(scene.page)
    files.press("Cancel upload")
    files.says("The upload was cancelled.")
    assert not warns_before_leaving(scene.page)
    eventually(lambda: not contents(home), what="the partial file to go")

    start_slow_upload(scene, "kept.bin")
    scene.display.peers[-1].hang_up()
    eventually(lambda: len(scene.display.peers) > 1, what="a new connection")
    files.limit_uploads(None)
    files.says("Uploaded “kept.bin”")
    assert contents(home) == {"Desktop/kept.bin": LARGE}


@pytest.mark.slow
def test_an_upload_goes_on_by_itself_after_the_gateway_restarts(scene):
    files, home = scene.files, connected(scene)[1].home
    start_slow_upload(scene, "kept.bin")
    scene.gateway.server.stop()
    files.limit_uploads(None)
    files.says("“kept.bin” was not uploaded.")
    scene.gateway.restart()
    files.says("Uploaded “kept.bin”")
    assert contents(home) == {"Desktop/kept.bin": LARGE}


@pytest.mark.slow
def test_signing_out_ends_uploads_and_leaves_no_name_on_the_page(scene):
    files, home = scene.files, connected(scene)[1].home
    files.open()
    files.drop(scene.on_device("private-1"))
    expect(files.names).to_have_text(["private-1"])
    start_slow_upload(scene, "private-2")
    files.drop(scene.on_device("private-3"))
    files.says("Waiting to upload “private-3”")

    scene.client.post("/api/v1/sign-out")
    scene.shows("You have signed out")
    assert "private" not in scene.page.content()
    assert not warns_before_leaving(scene.page)
    eventually(lambda: list(contents(home)) == ["private-1"], what="the partial file to go")


@pytest.mark.slow
def test_skipping_all_of_one_failure_hides_no_other_with_the_same_status(scene):
    agent = connected(scene)[1]
    (agent.home / "Desktop").mkdir()
    (agent.home / "Desktop/a").symlink_to(agent.home.parent)
    held = []
    scene.page.route(re.compile(r"/files/Desktop/b\b"), lambda route: held.append(route))
    scene.files.drop(*(scene.on_device(name, b"new") for name in "ab"))
    scene.files.says("A link in this path leads out of the home.")
    scene.page.get_by_label("Skip all that fail in this way").check()
    scene.files.press("Skip")
    held[0].fulfill(status=403, json={"error": {"code": "forbidden", "message": "Your access has ended."}})
    scene.files.says("“b” was not uploaded. Your access has ended.")


@pytest.mark.slow
def test_a_failure_is_shown_in_the_viewer_and_can_be_retried(scene):
    files, agent = scene.files, connected(scene)[1]
    report = agent.home / "report.txt"
    report.touch()
    files.open()
    expect(files.names).to_have_text(["report.txt"])
    report.unlink()
    files.press("Download report.txt")
    expect(files.notice("“report.txt” was not downloaded.")).to_contain_text("no such")
    report.write_text("back")
    assert files.download("Retry").path().read_text() == "back"

    agent.process.terminate()
    agent.process.wait()
    files.drop(*(scene.on_device(name, b"new") for name in "abcd"))
    files.says("was not uploaded. The desktop agent does not answer.")
    with local_agent(agent.address, agent.token, agent.home):
        files.press("Retry")
        files.says("Uploaded 4 files to the home folder.")
        expect(files.names).to_have_text([*"abcd", "report.txt"])
    assert len(scene.display.peers) == 1


@pytest.mark.slow
def test_a_folder_of_50000_files_can_be_browsed_and_searched(scene):
    files, home = scene.files, connected(scene)[1].home
    (home / ".hidden").touch()
    (home / os.fsdecode(b"z-not-utf8-\xff")).write_text("found")
    for number in range(49_998):
        os.link(home / ".hidden", home / f"{number:05}.txt")
    files.open()
    scene.shows("Showing 200 of 50,000 items")
    expect(files.names.first).to_have_text("00000.txt")
    files.press("Show more")
    expect(files.names).to_have_count(400)
    scene.page.get_by_label("Hidden files").check()
    expect(files.names.first).to_have_text(".hidden")

    scene.page.get_by_label("Filter by name").fill("NOT-utf8")
    expect(files.names).to_have_text([re.compile("z-not-utf8-")])
    assert files.download(f"Download {files.names.inner_text()}").path().read_text() == "found"


@pytest.mark.slow
def test_with_uploads_only_nothing_is_listed_and_replacing_is_still_a_question(scene):
    files, home = scene.files, connected(scene, files="ToDesktop")[1].home
    files.open()
    expect(files.panel).to_contain_text("its files are not listed")
    folder = scene.on_device("data/set.bin", LARGE).parent
    files.pick("Upload folder", folder)
    files.says("Uploaded “data” (1 file) to the folder “Desktop”.")
    files.drop(folder)
    files.press("Keep both")
    expect(files.notice("Uploading")).to_have_count(0)
    assert contents(home / "Desktop/data") == {"set.bin": LARGE, "set (2).bin": LARGE}


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["FromDesktop", "None"])
def test_a_drop_that_is_not_allowed_is_explained_and_the_desktop_stays(scene, rule):
    files, (_, agent) = scene.files, scene.connect_with_agent(files=rule)
    address, secret = scene.page.url, scene.on_device("page.html")
    eventually(lambda: files.drag(secret) or "does not allow" in files.hint.inner_text(), what="the reason")
    files.drop(secret)
    files.says("Nothing was uploaded. This desktop's template does not allow uploads.")
    assert [page.url for page in scene.page.context.pages] == [address]
    assert not contents(agent.home)

    if rule == "None":
        expect(scene.page.locator("#show-files")).to_be_hidden()
    else:
        files.open()
        scene.shows("This folder is empty.")
        expect(files.panel.get_by_role("button", name="Upload")).to_have_count(0)


def test_an_uploaded_page_or_picture_never_runs_on_the_portals_origin(scene):
    files, (session, _) = scene.files, connected(scene)
    script = "<script>localStorage.ran = 1</script>"
    uploads = {"page.html": script, "picture.svg": f'<svg xmlns="http://www.w3.org/2000/svg">{script}</svg>'}
    files.drop(*(scene.on_device(name, text.encode()) for name, text in uploads.items()))
    files.says("Uploaded 2 files")

    for name, text in uploads.items():
        with scene.page.expect_download() as started:
            scene.page.evaluate("url => location.assign(url)", api_path(session, f"files/Desktop/{name}"))
        assert started.value.path().read_text() == text
    assert scene.page.evaluate("localStorage.ran") is None
    expect(scene.page.locator("#screen canvas")).to_be_visible()
