"""How the agent counts CPU time, and what the gateway and the operator make of it."""

import shutil
from datetime import timedelta

import pytest
from pydantic import ValidationError
from samples import NOW, session, template

from vdi_agent.cpu import CpuCounter
from vdi_operator.api.activity import Activity
from vdi_operator.api.names import ACTIVITY_ANNOTATION, WAKE_ANNOTATION
from vdi_operator.api.status import SessionStatus
from vdi_operator.gateway.activity.cpu_usage import Average, BusyRule, Reading
from vdi_operator.policy.limits import ActivityReports
from vdi_operator.policy.run import should_run
from vdi_operator.policy.run_inputs import RunInputs

AGENT = "/opt/vdi-agent/bin/python3 /usr/local/bin/vdi-agent"
DISPLAY, API, ENCODER = f"{AGENT} display --port 5901", f"{AGENT} api", "python3 -m vdi_agent.display.encoder"
V1, V2 = "4:memory:/pod\n3:cpu,cpuacct:/pod\n0::/\n", "0::/pod\n"


class Container:
    """The files of /proc and /sys that the counter reads."""

    def __init__(self, root, cgroups=V2, folder=""):
        self.root, self.cgroups, self.folder, self.counter = root, cgroups, folder, CpuCounter(root)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def read(self, total, *processes):
        """Each process is a PID, its parent, its command, its seconds, and those of its exited children."""
        shutil.rmtree(self.root / "proc", ignore_errors=True)
        self.write("proc/self/cgroup", self.cgroups)
        if self.cgroups == V1:
            self.write(f"sys/fs/cgroup/cpuacct/{self.folder}/cpuacct.usage", f"{total * 10**9}\n")
        else:
            self.write(f"sys/fs/cgroup/{self.folder}/cpu.stat", f"usage_usec {total * 10**6}\nuser_usec 1\n")
        for pid, parent, command, own, children in processes:
            times = f"{own * 100} 0 {children * 100} 0"
            self.write(f"proc/{pid}/stat", f"{pid} (a) b) S {parent} {'0 ' * 9}{times} 20 0 1 0 77 0")
            self.write(f"proc/{pid}/cmdline", command.replace(" ", "\0") + "\0")
        return self.counter.read()


@pytest.mark.parametrize("cgroups", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize("folder", ["", "pod"], ids=["own cgroup mounted", "whole tree mounted"])
def test_processes_that_came_and_went_are_counted(tmp_path, cgroups, folder):
    container = Container(tmp_path, cgroups, folder)
    assert [container.read(100), container.read(107)] == [0, 7]


def test_showing_the_desktop_is_not_counted(tmp_path):
    container, x_server = Container(tmp_path), (2, 1, "Xtigervnc :1")
    container.read(10, (*x_server, 1, 0), (3, 1, DISPLAY, 1, 0), (4, 1, API, 1, 0))
    encoding = (*x_server, 3, 0), (3, 1, DISPLAY, 2, 0), (4, 1, API, 2, 0), (5, 3, ENCODER, 6, 0)
    assert container.read(20, *encoding) == 0
    # The encoder has used 4 s more and exited, while a job has used 3 s.
    assert container.read(27, (*x_server, 3, 0), (3, 1, DISPLAY, 2, 10), (4, 1, API, 2, 0)) == 3


def test_jobs_are_counted_when_they_came_through_ssh_or_mention_the_agent(tmp_path):
    container = Container(tmp_path)
    container.read(0, (4, 1, API, 0, 0))
    jobs = (6, 4, "/usr/sbin/sshd -i", 0, 2), (7, 6, "make", 3, 0), (8, 1, "grep -r vdi_agent /", 4, 0)
    assert container.read(9, (4, 1, API, 0, 0), *jobs) == 9
    assert container.read(15, (4, 1, API, 0, 11)) == 15


@pytest.mark.parametrize(
    "command",
    [
        "python3 train.py --out /home/user/vdi-agent-tests",
        "python3 train.py vdi-agent -m vdi_agent display",
        "python3 -m pytest vdi_agent",
        "python3 -m vdi_agent_tools",
        "/home/user/vdi-agent/bin/python train.py",
        "/home/user/vdi-agent-tests/run",
    ],
)
def test_a_job_with_the_agent_s_name_in_its_command_is_counted(tmp_path, command):
    container = Container(tmp_path)
    assert [container.read(0), container.read(5, (9, 1, command, 5, 0))] == [0, 5]


def test_counting_goes_on_after_a_restore_into_a_new_cgroup(tmp_path):
    container = Container(tmp_path)
    assert [container.read(total) for total in (500, 510, 1, 4)] == [0, 10, 10, 13]


@pytest.mark.parametrize("seconds", ["NaN", "Infinity", "1e999", "-1", '"1"', "true", "null", "9" * 400])
def test_a_reading_that_is_no_amount_of_time_is_refused(seconds):
    with pytest.raises(ValidationError):
        Reading.model_validate_json(f'{{"counter": "a", "seconds": {seconds}}}')


def test_a_counter_that_restarts_or_goes_down_gives_no_average_until_its_next_reading():
    average, readings = Average(), [("a", 5), ("a", 25), ("b", 900), ("b", 905), ("b", 1), ("b", 1)]
    found = [
        average.add(Reading(counter=counter, seconds=seconds), 10 * index)
        for index, (counter, seconds) in enumerate(readings)
    ]
    assert found == [None, 2, None, 0.5, None, 0]


@pytest.mark.parametrize("timeout", [10, 1800, 86400])
def test_a_job_is_reported_after_a_person_s_input_would_be_and_before_any_warning(timeout):
    rule = BusyRule(1, timeout)
    assert rule.report(True, Activity.PERSON, timeout / 4) is None
    assert rule.report(True, Activity.BUSY, timeout / 2 - rule.period) is Activity.BUSY


def test_only_the_end_of_a_job_is_reported_of_a_quiet_desktop():
    reports = {last: BusyRule(1, 1800).report(False, last, 600) for last in Activity}
    assert reports == dict.fromkeys(Activity) | {Activity.BUSY: Activity.NO_LONGER_BUSY}


def decide(*events, minute, gateways_left=None, **lifecycle):
    """The decision at `minute`. Each event is a minute, an annotation and its value."""
    limits = template(lifecycle={"idleTimeout": "30m", "busyCpu": 1} | lifecycle).spec.lifecycle
    annotations, status = {}, {}
    for at, annotation, value in [(0, "none", ""), *events, (minute, "none", "")]:
        annotations |= {annotation: f"{value}{at}"}
        stored = session(annotations=annotations, status=status)
        now, reports = NOW + timedelta(minutes=at), ActivityReports(NOW, gateways_left=gateways_left)
        decision = should_run(
            RunInputs(session=stored, now=now, lifecycle=limits, started=NOW, reports=reports)
        )
        status = SessionStatus(observed_generation=1, **decision.record.status_fields()).to_json()
    return decision


BUSY = (20, ACTIVITY_ANNOTATION, Activity.BUSY)


def test_a_job_puts_off_the_idle_stop_and_is_not_recorded_as_a_person_s_activity():
    decision = decide(BUSY, minute=44)
    assert (decision.is_busy, decision.warning, decision.record.last_activity_time) == (True, None, None)

    unheard_of = decide(BUSY, minute=45)
    assert (unheard_of.is_busy, unheard_of.warning.at) == (False, NOW + timedelta(minutes=50))


@pytest.mark.parametrize(
    "event",
    [(ACTIVITY_ANNOTATION, Activity.NO_LONGER_BUSY), (ACTIVITY_ANNOTATION, "typed"), (WAKE_ANNOTATION, "")],
)
def test_the_end_of_the_job_or_a_person_ends_the_reason_and_starts_a_whole_idle_period(event):
    assert not decide(BUSY, (22, *event), minute=23).is_busy
    assert decide(BUSY, (22, *event), minute=47).warning.at == NOW + timedelta(minutes=52)


@pytest.mark.parametrize(("limit", "reason"), [("maxRunTime", "TimedOut"), ("maxLifetime", "Expired")])
def test_time_limits_stop_a_busy_desktop(limit, reason):
    decision = decide(BUSY, minute=25, **{limit: "25m"})
    assert (decision.stop.reason, decision.is_busy) == (reason, False)


def test_a_desktop_that_started_while_no_gateway_could_measure_it_is_not_idle():
    left = NOW - timedelta(hours=1)
    assert decide(minute=60, gateways_left=left).warning is None
    assert decide(minute=60, gateways_left=left, busyCpu=None).warning.reason == "Idle"
