"""`vdi cp`, as someone with no right on Pods, against the real gateway and agent."""

import http.server
import json
import os
import pty
import random
import signal
import subprocess
import threading

import pytest

from vdi_testkit.vdi import install
from vdi_testkit.vdi.agent import agent_credentials

pytestmark = [pytest.mark.api_only, pytest.mark.usefixtures("gateway")]

DATA = random.Random(13).randbytes(2 * 2**20 + 1)
ODD = os.fsdecode(b'caf\xe9 "100%"\n\x1b[2J')


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    return folder


def tree(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and (path.read_bytes(), os.access(path, os.X_OK))
        for path in folder.rglob("*")
    }


def test_files_and_folders_go_where_cp_would_put_them_and_replace_only_when_told(alice, with_agent, here):
    home = with_agent(user=alice.user)[1].home
    (here / "work/empty").mkdir(parents=True)
    (here / "work/data").write_bytes(DATA)
    (here / "work" / ODD).touch(0o755)
    work = tree(here / "work")

    assert alice.vdi("cp", "-r", "work", "alice:copy").stdout == "Copied 2 files (2.0 MiB) to alice:copy\n"
    assert tree(home / "copy") == work
    alice.vdi("cp", "-r", "alice:~/copy", ".")
    assert tree(here / "copy") == work
    alice.vdi("cp", "-r", "work/", "alice:copy")
    alice.vdi("cp", "-r", "alice:copy/work/.", "work/empty")
    assert tree(here / "work/empty") == work

    (here / "data").write_text("new")
    (here / "copy/data").chmod(0o600)
    assert "alice:copy/data: It exists already. Pass --replace" in alice.refused("cp", "data", "alice:copy/")
    assert (home / "copy/data").read_bytes() == DATA
    alice.vdi("cp", "--replace", "data", "alice:copy/data")
    again = alice.refused("cp", "-r", "alice:copy", ".")
    assert "2 items could not be copied" in again
    assert "\x1b" not in again
    assert (here / "copy/data").read_bytes() == DATA
    assert tree(here / "copy/work") == work
    alice.vdi("cp", "--replace", "alice:copy/data", "copy")
    assert ((here / "copy/data").read_text(), (here / "copy/data").stat().st_mode & 0o777) == ("new", 0o600)

    assert "alice:nothing: There is no such file" in alice.refused("cp", "alice:nothing", ".")
    assert "Pass -r" in alice.refused("cp", "alice:copy", "other")
    assert "no folder" in alice.refused("cp", "alice:copy/data", "missing/")


def test_several_sources_go_into_one_folder(alice, with_agent, here):
    home = with_agent(user=alice.user)[1].home
    (here / "work").mkdir()
    for name in ("a.pdf", "b.pdf", "work/c.pdf"):
        (here / name).write_text(name)
    sent = tree(here)

    said = alice.vdi("cp", "-r", "a.pdf", "b.pdf", "work", "alice:new").stdout
    assert (said, tree(home / "new")) == ("Copied 3 files (20 bytes) to alice:new\n", sent)

    sources = ("alice:new/a.pdf", "alice:new/b.pdf", "alice:new/work")
    assert "no folder back" in alice.refused("cp", "-r", *sources, "back")
    (here / "back").mkdir()
    alice.vdi("cp", "-r", *sources, "back")
    assert tree(here / "back") == sent
    assert "Wildcards are not expanded" in alice.refused("cp", "alice:new/*.pdf", "back")


def test_a_mistake_in_the_arguments_is_named_before_a_desktop_is_looked_for(alice, here):
    assert "Pass -r" in alice.refused("cp", ".", "alice:")
    assert "nothing: No such file" in alice.refused("cp", "nothing", "alice:")
    for arguments in (("a", "b"), ("a:x", "b:y"), ("a:x", "y", ".")):
        assert "exactly one side" in alice.vdi("cp", *arguments, code=2).stderr
    assert "the same desktop" in alice.vdi("cp", "a:x", "b:y", ".", code=2).stderr
    for arguments in (("a/x", "b/x", "alice:"), ("alice:a/x", "alice:b/x", ".")):
        assert "the same name" in alice.vdi("cp", "--replace", *arguments, code=2).stderr
    assert "For a pipe" in alice.vdi("cp", "alice:x", "-", code=2).stderr
    for path in ("/etc/passwd", "a/../../b"):
        assert "relative to the home" in alice.vdi("cp", f"alice:{path}", ".", code=2).stderr


def test_a_copy_says_what_it_left_out_and_follows_no_link_out_of_its_destination(alice, with_agent, here):
    home, outside = with_agent(user=alice.user)[1].home, here / "outside"
    for folder in (home / "work/sub", here / "work", outside):
        folder.mkdir(parents=True)
    for name in ("work/sub/note", "work/note", "work/fine"):
        (home / name).write_text("from the desktop")
    (here / "work/sub").symlink_to(outside)
    (here / "work/note").symlink_to(outside / "note")
    (home / "work/circle").symlink_to(".")
    (home / "work/leak").symlink_to(here)
    os.mkfifo(home / "work/pipe")

    said = alice.refused("cp", "-r", "--replace", "alice:work", ".")
    assert all(f"alice:work/{name}: " in said for name in ("sub", "note", "circle", "leak", "pipe"))
    assert (here / "work/fine").read_text() == "from the desktop"
    assert tree(outside) == {}

    os.mkfifo(here / "work/pipe")
    assert "3 items could not be copied" in alice.refused("cp", "-r", "work", "alice:back")
    assert list(tree(home / "back")) == ["fine"]


def test_where_only_uploads_are_allowed_a_folder_is_still_recognized(alice, with_agent, here):
    home = with_agent(user=alice.user, template={"files": "ToDesktop"})[1].home
    (home / "inbox").mkdir()
    (here / "note").write_text("hello")
    alice.vdi("cp", "note", "alice:inbox")
    assert (home / "inbox/note").read_text() == "hello"
    assert "does not allow downloading" in alice.refused("cp", "alice:inbox/note", "back")


@pytest.mark.slow
def test_a_terminal_shows_progress_and_a_download_that_ends_early_leaves_nothing(alice, with_agent, here):
    _, agent = with_agent(user=alice.user)
    with (agent.home / "big").open("wb") as file:
        file.truncate(2**36)
    for end, code in ((lambda cp: cp.send_signal(signal.SIGTERM), 130), (lambda _: agent.process.kill(), 1)):
        screen, terminal = pty.openpty()
        command = [install.VDI, "cp", "alice:big", "."]
        with subprocess.Popen(command, env=alice.environment(), stderr=terminal) as cp:
            os.close(terminal)
            try:
                assert b" of 64.0 GiB, " in os.read(screen, 1000)
                end(cp)
                assert cp.wait(30) == code
            finally:
                cp.kill()
                os.close(screen)
        assert tree(here) == {}


class BrokenAgent(http.server.BaseHTTPRequestHandler):
    """Its listings never end, and its transfers stand still until the test is over."""

    def do_HEAD(self):
        name = self.path.split("?")[0].split("/")[2]
        folder = {"segment": "d", "type": "Folder", "size": 0, "modified": 0, "link": False}
        entries, cursor = {"pages": ([], "d00"), "names": ([folder], "d00")}.get(name, ([folder], None))
        body = json.dumps({"entries": entries, "total": 1, "next": cursor}).encode()
        self.send_response(200)
        self.send_header(
            "Content-Type", "application/octet-stream" if name == "stuck" else "application/json"
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body[:1] if name == "stuck" else body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())
        if "stuck" in self.path:
            self.server.over.wait()

    def do_POST(self):
        if "dryRun" in self.path:
            self.do_HEAD()
        else:
            self.server.over.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def broken_agent(alice, desktops):
    session = desktops.running(user=alice.user, template=desktops.template(agent={"enabled": True}))
    with http.server.ThreadingHTTPServer(agent_credentials(session)[0], BrokenAgent) as server:
        server.over = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield
        server.over.set()
        server.shutdown()


@pytest.mark.usefixtures("broken_agent")
def test_a_listing_without_end_ends_the_copy(alice, here):
    for folder, cause in (("pages", "repeats a page"), ("names", "repeats a name"), ("deep", "levels deep")):
        assert cause in alice.refused("cp", "-r", f"alice:{folder}", ".")


@pytest.mark.slow
@pytest.mark.usefixtures("broken_agent")
def test_a_copy_that_stands_still_ends_and_leaves_nothing(alice, here, monkeypatch):
    monkeypatch.setattr("vdi_operator.cli.gateway_client.SILENCE_SECONDS", 2)
    assert "no answer in time" in alice.refused("cp", "alice:stuck", ".")
    assert tree(here) == {}
    with (here / "big").open("wb") as file:
        file.truncate(2**32)
    assert "no answer in time" in alice.refused("cp", "big", "alice:")
