"""What must hold for every status that the operator ever writes on a VDISession."""

import re
from collections.abc import Iterable, Iterator

from vdi_testkit.kube import Object, name_of, uid

_CAMEL_CASE = re.compile("([A-Z][a-z0-9]*)+")
_ONLY_WHILE_TRUE = (
    "Reconciling",
    "Stalled",
    "RestartRequired",
    "StoppingSoon",
    "BackupFailed",
    "BackupOverdue",
)
_IMPLIED_BY_PHASE = {"Pending": "Reconciling", "Creating": "Reconciling", "Failed": "Stalled"}


def violations(history: Iterable[Object]) -> list[str]:
    """Check successive versions of any number of sessions."""
    found: list[str] = []
    previous: dict[str, Object] = {}
    for session in history:
        status = session.get("status", {})
        if "phase" not in status:  # The operator has not seen it yet.
            continue
        violated = [
            *_status_violations(session),
            *_transition_violations(previous.get(uid(session), {}), status),
        ]
        found += [f"{name_of(session)}: {rule}, in {status}" for rule in violated]
        previous[uid(session)] = status
    return list(dict.fromkeys(found))


def _status_violations(session: Object) -> Iterator[str]:
    status = session["status"]
    phase = status["phase"]
    conditions = _by_type(status)
    if not 1 <= status["observedGeneration"] <= session["metadata"]["generation"]:
        yield "observedGeneration is not a generation that the session has had"
    if not _CAMEL_CASE.fullmatch(status.get("reason", "")) or not status.get("message"):
        yield "the status lacks a CamelCase reason or a message"
    if len(conditions) != len(status.get("conditions", [])):
        yield "a condition is listed twice"
    if conditions.get("Ready", {}).get("status") != str(phase == "Running"):
        yield "Ready is not True exactly when the phase is Running"
    if "Reconciling" in conditions and "Stalled" in conditions:
        yield "it is both Reconciling and Stalled"
    if (implied := _IMPLIED_BY_PHASE.get(phase)) and implied not in conditions:
        yield f"phase {phase} comes without {implied}"
    if "RestartRequired" in conditions and not status.get("podName"):
        yield "RestartRequired is set without a Pod"
    if ("StoppingSoon" in conditions) != ("stopsAt" in status) and phase != "Terminating":
        yield "StoppingSoon and stopsAt do not come together"
    if phase == "Running" and not (status.get("podName") and status.get("startTime")):
        yield "it is Running without podName or startTime"
    for type_, condition in conditions.items():
        if type_ in _ONLY_WHILE_TRUE and condition["status"] != "True":
            yield f"{type_} is present but not True"
        if not _CAMEL_CASE.fullmatch(condition.get("reason", "")):
            yield f"{type_} lacks a CamelCase reason"
        if not condition.get("message") or not condition.get("lastTransitionTime"):
            yield f"{type_} lacks a message or lastTransitionTime"
        if condition.get("observedGeneration") != status["observedGeneration"]:
            yield f"{type_} has another observedGeneration than the status"


def _transition_violations(before: Object, after: Object) -> Iterator[str]:
    if after["observedGeneration"] < before.get("observedGeneration", 0):
        yield "observedGeneration went back"
    for type_, new in _by_type(after).items():
        old = _by_type(before).get(type_)
        if old and old["status"] == new["status"] and old["lastTransitionTime"] != new["lastTransitionTime"]:
            yield f"the lastTransitionTime of {type_} moved without its status"


def _by_type(status: Object) -> dict[str, Object]:
    return {condition["type"]: condition for condition in status.get("conditions", [])}
