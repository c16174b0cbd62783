"""What the operator writes, counted in the API server's audit log."""

import pytest

from vdi_testkit.waiting import consistently, eventually


def announced(session, reason):
    """The Event is the last write of a transition."""
    return eventually(lambda: [event["reason"] for event in session.events()], lambda seen: reason in seen)


@pytest.mark.smoke
@pytest.mark.api_only
def test_from_apply_to_running_takes_seven_writes_and_two_events(desktops, audit, namespace):
    session = desktops.running()

    assert announced(session, "DesktopReady") == ["Starting", "DesktopReady"]
    writes = consistently(lambda: audit.writes(namespace), lambda writes: len(writes) <= 9, what="the budget")
    assert sorted(write.resource for write in writes) == [
        "events",
        "events",
        "networkpolicies",
        "persistentvolumeclaims",
        "pods",
        "secrets",
        "services",
        "vdisessions/status",
        "vdisessions/status",
    ]


def test_nothing_is_written_while_idle_or_after_a_restart(desktops, operator, audit, kube, namespace):
    running = desktops.create("running")
    failed = desktops.create("failed", template="absent")
    suspended = [desktops.create(f"suspended-{number}", state="Suspended") for number in range(10)]
    announced(running, "DesktopReady")
    announced(failed, "TemplateNotFound")
    for session in suspended:
        announced(session, "Requested")
    eventually(
        lambda: [write for write in audit.writes(namespace) if write.resource == "events"],
        lambda writes: len(writes) == len(kube.list("Event", fields="involvedObject.kind=VDISession")),
        what="the audit log to catch up",
    )
    audit.mark()

    kube.patch("VDISession", running.name, {"metadata": {"labels": {"touched": "yes"}}})
    desktops.default_template.edit(description="Makes the operator look at every session again.")
    consistently(lambda: audit.writes(namespace), lambda writes: not writes, what="silence", duration=2)
    operator.restart()
    consistently(lambda: audit.writes(namespace), lambda writes: not writes, what="silence", duration=2)


@pytest.mark.api_only
def test_the_operator_writes_only_a_sessions_status_and_sets_no_finalizer(desktops, audit, namespace):
    session = desktops.running()
    session.suspend()
    session.resume()

    metadata = session.read()["metadata"]
    assert metadata["generation"] == 3
    assert not {"finalizers", "annotations", "labels"} & set(metadata)
    assert [
        finalizer for child in session.children() for finalizer in child["metadata"].get("finalizers", [])
    ] == ["kubernetes.io/pvc-protection"]
    resources = {write.resource for write in audit.writes(namespace)}
    assert {resource for resource in resources if resource.startswith("vdi")} == {"vdisessions/status"}


@pytest.mark.api_only
def test_a_refusal_that_lasts_is_announced_once(desktops, audit, namespace):
    session = desktops.create(template=desktops.template(runAsRoot=True))

    eventually(
        lambda: [write for write in audit.writes(namespace) if write.resource == "pods"],
        lambda attempts: len(attempts) >= 4,
        what="several refused attempts",
    )

    assert announced(session, "AdmissionDenied") == ["AdmissionDenied"]
