"""The planner, in states that are hard to hold a real cluster in."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import NOW, session, stored, template
from snapshots import KEYS, RUNNING, reported, with_children, with_pod

from vdi_operator.api.names import DO_NOT_DISRUPT
from vdi_operator.api.resources import PODS
from vdi_operator.api.status import MAX_MESSAGE
from vdi_operator.kube.writes import Delete
from vdi_operator.policy.conditions import one_line
from vdi_operator.policy.limits import ActivityReports
from vdi_operator.session.plan import plan
from vdi_operator.workload.pod import build_pod, with_password_key
from vdi_operator.workload.pod_state import Pod


def deletes_the_pod(snapshot):
    return any(isinstance(step, Delete) and step.resource is PODS for step in plan(snapshot, NOW).steps)


def test_a_converged_session_plans_nothing_however_late_it_is():
    running = reported(with_pod(with_children(), RUNNING, ready=True))
    later = plan(replace(running, secret=None), NOW + timedelta(days=400))
    assert (later.steps, later.status, later.deadline, later.retry) == (
        (),
        running.session.status,
        None,
        False,
    )


@pytest.mark.parametrize(
    "changed",
    [None, template(image="other"), template(image=7), template(resources={"max": {"memory": "1Gi"}})],
)
@pytest.mark.parametrize("ready", [True, False], ids=["ready", "kubelet is restarting"])
def test_no_change_to_its_template_stops_a_desktop_that_has_been_ready(changed, ready):
    running = reported(with_pod(with_children(), RUNNING, ready=True))
    assert not deletes_the_pod(replace(with_pod(running, RUNNING, ready=ready), template=changed))


def test_a_pod_that_never_started_is_replaced_only_if_it_still_has_not():
    stuck = with_pod(with_children(), {"waiting": {"reason": "ErrImagePull"}})
    (step,) = plan(replace(stuck, template=template(image="fixed")), NOW).steps
    assert step == Delete(PODS, stuck.pod.meta, if_unchanged=True)


def test_a_log_out_is_recorded_before_its_pod_is_deleted():
    exited = with_pod(with_children(), {"terminated": {"exitCode": 0}}, phase="Succeeded")
    recorded = reported(exited)
    assert recorded.session.status.stopped_by == "LoggedOut"
    assert deletes_the_pod(recorded)


@pytest.mark.parametrize(
    "later",
    [{"phase": "Migrating"}, {"conditions": [{"type": "Ready"}]}, {"checkpoint": {"format": 2}}],
    ids=lambda later: next(iter(later)),
)
def test_an_unreadable_status_field_costs_only_itself(later):
    stopped = session(status={"observedGeneration": 1, "stoppedBy": "Idle", **later})
    status = reported(replace(with_children(), session=stopped, pod=None)).session.status
    assert (status.phase, status.reason) == ("Suspended", "Idle")


def test_a_stop_reason_from_a_later_release_keeps_the_desktop_stopped():
    stopped = session(status={"observedGeneration": 1, "stoppedBy": "Curfew"})
    status = reported(replace(with_children(), session=stopped, pod=None)).session.status
    assert (status.phase, status.stopped_by) == ("Suspended", "Curfew")


@pytest.mark.parametrize(
    "how",
    [
        {"metadata": {"deletionTimestamp": NOW.isoformat()}},
        {"conditions": [{"type": "DisruptionTarget", "status": "True"}]},
    ],
    ids=["deleted", "node shutdown"],
)
def test_exit_0_on_being_told_to_stop_is_no_log_out(how):
    exited = with_pod(with_children(), {"terminated": {"exitCode": 0}}, phase="Succeeded", **how)
    assert reported(exited).session.status.stopped_by is None


def test_a_pod_that_its_node_turns_away_is_not_replaced_in_a_tight_loop():
    refused = reported(with_pod(with_children(), {}, phase="Failed"))
    waiting = plan(refused, NOW)
    assert not waiting.steps
    assert plan(refused, waiting.deadline).steps == (Delete(PODS, refused.pod.meta),)


@given(st.text() | st.text(min_size=40, max_size=60).map(lambda text: text * 40))
def test_a_message_is_one_printable_line_that_the_schema_accepts(text):
    line = one_line(text)
    assert line.isprintable()
    assert len(line) <= MAX_MESSAGE


def after(seconds):
    return (NOW + timedelta(seconds=seconds)).isoformat()


def test_a_pod_that_was_ready_only_while_the_operator_was_down_is_not_replaced_either():
    crashed = {"waiting": {"reason": "CrashLoopBackOff"}}
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": after(600)}
    snapshot = with_pod(with_children(), crashed, conditions=[unready], startTime=NOW.isoformat())

    assert not deletes_the_pod(replace(snapshot, template=template(image="other")))


@pytest.mark.parametrize(
    ("sidecar", "age", "shown"),
    [
        ({"state": {"waiting": {"reason": "CrashLoopBackOff"}}}, 0, ("Running", "CrashLoop")),
        ({"state": {"terminated": {"exitCode": 1}}}, 0, ("Running", "CrashLoop")),
        ({"state": {"waiting": {"reason": "ErrImagePull"}}}, 0, ("Running", "ImagePullFailed")),
        ({"state": RUNNING}, 600, ("Running", "ContainerError")),
        ({"state": {"terminated": {"exitCode": 0}}}, 0, ("Running", "DesktopReady")),
        ({"state": RUNNING}, 0, ("Running", "DesktopReady")),
    ],
)
@pytest.mark.parametrize("listed_in", ["containerStatuses", "initContainerStatuses"])
def test_a_desktop_runs_beside_any_sidecar_and_names_one_that_is_broken(sidecar, age, shown, listed_in):
    built = with_password_key(build_pod(session(), template().spec), KEYS.current)
    built["spec"]["nodeName"], built["metadata"]["creationTimestamp"] = "node", after(-age)
    unready = {"status": "False", "reason": "ContainersNotReady", "lastTransitionTime": after(-age)}
    statuses = {"containerStatuses": [{"name": "desktop", "ready": True, "state": RUNNING}]}
    statuses.setdefault(listed_in, []).append({"name": "sync", "ready": False, **sidecar})
    body = stored(built, startTime=after(-age), conditions=[{"type": "Ready", **unready}], **statuses)

    status = reported(replace(with_children(), pod=Pod.read(body))).session.status

    assert (status.phase, status.reason) == shown
    assert ('"sync"' in status.message) == bool(status.condition("Stalled"))


def test_a_desktop_from_before_the_upgrade_gets_the_autoscalers_annotations():
    running = with_pod(with_children(), RUNNING, ready=True)
    meta = running.pod.meta
    old = {name: value for name, value in meta.annotations.items() if name not in DO_NOT_DISRUPT}

    [step] = plan(replace(running, pod=replace(running.pod, meta=replace(meta, annotations=old))), NOW).steps

    assert step.metadata == {"annotations": DO_NOT_DISRUPT}


def test_a_resume_that_was_missed_counts_once():
    stopped = session(status={"observedGeneration": -1, "stoppedBy": "Idle"})
    running = with_pod(with_children(), RUNNING, ready=True)
    woken = reported(replace(running, session=stopped, resumes={1: True}))

    assert woken.session.status.stopped_by is None
    assert plan(woken, NOW + timedelta(seconds=1)).status == woken.session.status


@pytest.mark.parametrize("ready", [False, True])
@pytest.mark.parametrize("minutes", [0, 59, 61])
@pytest.mark.parametrize("annotation", ["activity", "wake", "stop", "restart"])
@pytest.mark.parametrize("spec", [{}, {"timeout": "1h"}, {"schedule": {"start": "0 9 * * *"}}], ids=str)
def test_a_status_that_is_called_the_last_step_leaves_nothing_to_do(ready, minutes, annotation, spec):
    limited, now = (
        template(lifecycle={"idleTimeout": "1h", "maxLifetime": "1d"}),
        NOW + timedelta(minutes=minutes),
    )
    snapshot = replace(
        with_pod(with_children(), RUNNING, ready=ready),
        session=session(annotations={f"vdi-operator.dev/{annotation}": "1"}, **spec),
        template=limited,
        template_of_pod=limited,
        reports=ActivityReports(since=NOW),
    )

    first = plan(snapshot, now)
    stored_it = replace(snapshot.session, status=first.status or snapshot.session.status)

    assert not first.is_last or plan(replace(snapshot, session=stored_it), now) == first
    assert first.is_last or minutes or annotation == "stop"
