"""`vdi cp -l`, as a teacher with no right on Pods, against the real gateway and agents."""

import contextlib
import secrets
import signal
from datetime import UTC, datetime, timedelta

import pytest

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.clusters import Feature
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.vdi.agent import agent_credentials, local_agent
from vdi_testkit.vdi.locks import locked
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.needs(Feature.STAND_IN_KUBELET), pytest.mark.usefixtures("gateway")]

CLASS = ("-l", "course=cs101")
STOP = "vdi-operator.dev/stop"
NEW_YEAR = {"start": "0 9 1 1 *", "keepFor": "1m"}


class Course:
    """Sessions whose Pods stay unready until the test has started an agent for them."""

    def __init__(self, desktops, kubelet, homes, cleanup):
        self.desktops, self.kubelet, self.homes, self.cleanup = desktops, kubelet, homes, cleanup
        self.images = {}

    def enrol(self, name, *, stopped=False, template=None, **spec):
        image = self.images[name] = f"stand-in.invalid/{secrets.token_hex(4)}"
        self.kubelet.stall(image)
        made = self.desktops.template(image=image, agent={"enabled": True}, **template or {})
        metadata = {"labels": {"course": "cs101"}, "annotations": {STOP: "1"} if stopped else {}}
        (self.homes / name).mkdir(parents=True)
        return self.desktops.create(name, template=made, metadata=metadata, **spec)

    def is_starting(self, session):
        eventually(lambda: session.pod()["status"]["podIP"], what=f"a Pod for {session.name}")

    def serve(self, session):
        self.is_starting(session)
        self.cleanup.enter_context(local_agent(*agent_credentials(session), self.homes / session.name))
        self.kubelet.release(self.images[session.name])


@pytest.fixture
def course(desktops, kubelet, tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Course(desktops, kubelet, tmp_path / "homes", cleanup)


@pytest.fixture
def teacher(person, allow, namespace, tmp_path, monkeypatch):
    terminal = person("teacher")
    allow(terminal.user, "admin", namespace)
    (tmp_path / "here/week1").mkdir(parents=True)
    (tmp_path / "here/week1/task.txt").write_text("task")
    monkeypatch.chdir(tmp_path / "here")
    return terminal


def ending(process, code):
    output = "".join(process.communicate(timeout=90))
    assert (process.returncode, "Traceback" in output) == (code, False), output
    return output


def state_of(session):
    found = session.read()
    return found["spec"], found["status"]["phase"], found["status"]["reason"], session.children("Pod")


def test_a_second_hand_out_keeps_a_students_work_and_a_collection_has_a_folder_for_each(
    teacher, course, tmp_path
):
    for name in ("ada", "ben"):
        course.serve(course.enrol(name))
    ada, ben = course.homes / "ada", course.homes / "ben"
    (ada / "Documents").mkdir()

    teacher.vdi("cp", *CLASS, "week1/task.txt", ":Documents")
    assert [(home / "Documents/task.txt").read_text() for home in (ada, ben)] == ["task", "task"]
    teacher.vdi("cp", "-r", *CLASS, "week1", ":week1")
    (ada / "week1/task.txt").write_text("answer")
    (ben / "week1/task.txt").unlink()
    again = teacher.refused("cp", "-r", *CLASS, "week1", ":week1")
    assert "ada:week1/task.txt: It exists already, and may hold their work." in again
    assert "1 of 2 sessions failed: ada." in again
    assert (
        "skipped 1 existing file" in teacher.vdi("cp", "-r", "--skip-existing", *CLASS, "week1", ":").stdout
    )

    (outside := tmp_path / "outside").mkdir()
    (ben / "week1/..\\..\\up\x1b[2J").touch()
    (ben / "week1/out").symlink_to(outside)
    assert "\x1b" not in (collecting := teacher.refused("cp", "-r", *CLASS, ":week1", "in/1"))
    assert "ben:week1/out: It is a link" in collecting
    collected = tmp_path / "here/in/1"
    assert {str(path.relative_to(collected)): path.read_text() for path in collected.rglob("*.txt")} == {
        "ada/week1/task.txt": "answer",
        "ben/week1/task.txt": "task",
    }
    assert (collected / "ben/week1/..\\..\\up\x1b[2J").is_file()

    (ada / "essay").touch()
    assert "ben:essay: There is no such file" in teacher.refused("cp", *CLASS, ":essay", "essays")
    assert [path.name for path in (tmp_path / "here/essays").iterdir()] == ["ada"]
    assert "leave the session out" in teacher.vdi("cp", *CLASS, "ada:essay", ".", code=2).stderr
    assert ":PATH with -l" in teacher.vdi("cp", "week1/task.txt", ":", code=2).stderr


@pytest.mark.slow
def test_stopped_desktops_get_the_file_in_turn_and_stop_again_and_those_that_cannot_are_reported(
    teacher, course, kube
):
    suspended = course.enrol("ada", state="Suspended")
    scheduled = course.enrol("ben", stopped=True, schedule=NEW_YEAR)
    broken = course.enrol("cy", state="Hibernated")
    idle = course.enrol("di", stopped=True)
    refused = {
        "expired": course.enrol("eve", expiresAt=f"{datetime.now(UTC) - timedelta(days=1):%FT%TZ}"),
        "is locked": course.enrol("fay", state="Suspended"),
        "keeps no files": course.enrol("gus", state="Suspended", persistence={"enabled": False}),
        "does not allow uploads": course.enrol("hal", stopped=True, template={"files": "FromDesktop"}),
    }
    idle.reaches("Suspended", "Stopped")
    kube.patch("VDISession", "di", {"status": {"stoppedBy": "Idle"}}, "status")
    idle.reaches("Suspended", "Idle")
    refused["expired"].reaches("Expired")
    with locked(kube, "fay@example.com"):
        refused["is locked"].reaches("Suspended", "Locked")
        found = [state_of(session) for session in (suspended, scheduled, broken)]
        untouched = [session.read()["metadata"]["generation"] for session in refused.values()]

        with teacher.background("cp", *CLASS, "--parallel=1", "week1/task.txt", ":") as command:
            course.is_starting(suspended)
            assert not scheduled.children("Pod")
            course.serve(suspended)
            course.serve(scheduled)
            assert not suspended.children("Pod")
            course.kubelet.release(course.images["cy"])  # It starts, and has no agent.
            course.serve(idle)
            output = ending(command, 1)

    assert sorted(path.parent.name for path in course.homes.glob("*/task.txt")) == ["ada", "ben", "di"]
    assert [state_of(session) for session in (suspended, scheduled, broken)] == found
    assert state_of(idle)[1:] == ("Suspended", "Stopped", [])
    assert [session.read()["metadata"]["generation"] for session in refused.values()] == untouched
    assert "5 of 8 sessions failed: cy, eve, fay, gus, hal." in output
    for reason, session in refused.items():
        [row] = [line for line in output.splitlines() if line.startswith(f"{session.name}  ")]
        assert f"{session.name}@example.com" in row
        assert reason in row


@pytest.mark.slow
def test_ctrl_c_stops_what_was_started_but_no_desktop_that_somebody_has_opened(
    teacher, course, gateway, allow
):
    unopened, opened, waiting = (course.enrol(name, state="Suspended") for name in ("ada", "ben", "di"))
    connected = course.enrol("cy", stopped=True)
    allow("ben@example.com")
    for session in (unopened, opened, connected, waiting):
        session.reaches("Suspended")
    before = waiting.read()

    with teacher.background("cp", *CLASS, "--parallel=3", "week1/task.txt", ":") as command:
        for session in (unopened, opened, connected):
            course.is_starting(session)
        ben = gateway.sign_in("ben@example.com")
        eventually(lambda: ben.get(api_path(opened)).json()["startedTemporarily"], what="the gateway to know")
        assert not ben.post(api_path(opened, "start")).json()["startedTemporarily"]
        # A viewer that was left open connects by itself, with no wake. The command is held so that it comes first.
        command.send_signal(signal.SIGSTOP)
        try:
            course.serve(connected)
            course.cleanup.enter_context(VncServer.of(connected))
            course.cleanup.enter_context(rfb.connect(cy := gateway.sign_in("cy@example.com"), connected))
            eventually(lambda: cy.get(api_path(connected)).json()["connected"], what="the owner to be listed")
            connected.reaches("Running")
            command.send_signal(signal.SIGINT)
        finally:
            command.send_signal(signal.SIGCONT)
        output = ending(command, 130)

    assert unopened.reaches("Suspended", "Requested")
    assert opened.read()["spec"]["state"] == "Running"
    assert connected.read()["metadata"]["annotations"][STOP] == "1"
    assert "ben: It is left running, because someone opened it meanwhile." in output
    assert "cy: It is left running, because cy@example.com connected meanwhile." in output
    assert waiting.read() == before


@pytest.mark.slow
def test_of_two_runs_on_one_desktop_the_last_to_finish_stops_it(teacher, course):
    session = course.enrol("ada", state="Suspended")
    session.reaches("Suspended")

    def jobs():
        return [
            name for name in session.read()["metadata"].get("annotations", {}) if "temporary-start" in name
        ]

    with teacher.background("cp", *CLASS, "week1/task.txt", ":first") as first:
        eventually(jobs, what="the first run to start the desktop")
        with teacher.background("cp", *CLASS, "week1/task.txt", ":second") as second:
            eventually(lambda: len(jobs()) == 2, what="the second run to join")
            second.send_signal(signal.SIGSTOP)
            try:
                course.serve(session)
                eventually(lambda: len(jobs()) == 1, what="the first run to finish its copy")
                assert session.read()["spec"]["state"] == "Running"
            finally:
                second.send_signal(signal.SIGCONT)
            ending(second, 0)
        ending(first, 0)

    assert sorted(path.parent.name for path in course.homes.glob("ada/*/task.txt")) == ["first", "second"]
    assert (session.read()["spec"]["state"], jobs()) == ("Suspended", [])
