"""Decides what to do about one VDIRestore. `plan_restore` is a pure function of a snapshot and the time."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from vdi_operator.api.names import SESSION_UID_LABEL
from vdi_operator.api.restore import COMPLETE, FAILED, Restore, RestoreSpec, RestoreStatus
from vdi_operator.api.status import Phase
from vdi_operator.home.job_checks import (
    delete_leftover,
    desktop_goes_first,
    job_is_in_desktops_way,
    progress_of,
    result_of,
    resume,
)
from vdi_operator.home.snapshot import HomePlan, HomeSnapshot
from vdi_operator.policy.chain import first_finding
from vdi_operator.policy.conditions import one_line, true_conditions
from vdi_operator.policy.problem import Cause, Reason
from vdi_operator.restic.errors import Fault
from vdi_operator.restic.job.task import JobResult, RestoreTask
from vdi_operator.workload.restic_job import JobRequest

# A restore is often applied together with its session, its template or the request to stop. After this long it
# fails rather than waits, so that it cannot replace someone's files days later.
_SETTLING_TIME = timedelta(seconds=10)


@dataclass(frozen=True, slots=True)
class RestoreInputs:
    spec: RestoreSpec
    home: HomeSnapshot
    session_uid: str | None
    """The UID of the session that our own clients created the restore for."""


def session_is_missing(inputs: RestoreInputs) -> Cause | None:
    """Someone else's session counts as missing, which is what keeps a restore from naming another person's home."""
    spec, session = inputs.spec, inputs.home.session
    if session and spec.user in (None, session.spec.user):
        return None
    whose = f" of {spec.user}" if spec.user else ""
    message = f'There is no session "{spec.session}"{whose} with a persistent home in this namespace.'
    return Cause(Fault.SESSION_NOT_FOUND, message)


def session_was_replaced(inputs: RestoreInputs) -> Cause | None:
    """A backup of the cluster brings old restores back without their status, and those must not run again."""
    session = inputs.home.session
    if session is None or inputs.session_uid in (None, session.meta.uid):
        return None
    return Cause(Fault.SESSION_NOT_FOUND, "This restore was made for an earlier session of that name.")


def template_has_no_backups(inputs: RestoreInputs) -> Cause | None:
    if inputs.home.policy:
        return None
    return Cause(Fault.NO_BACKUP, "The session's template has no persistence.backup, or is not offered here.")


def data_is_held(inputs: RestoreInputs) -> Cause | None:
    if not (inputs.spec.in_place and inputs.home.held):
        return None
    return Cause(Fault.DATA_HELD, "A VDIUserLock holds this user's data, so no file may be replaced.")


def desktop_is_not_stopped(inputs: RestoreInputs) -> Cause | None:
    session, desktop = inputs.home.session, inputs.home.desktop
    if not (inputs.spec.in_place and session):
        return None
    if session.status.checkpoint:
        message = "The desktop is hibernated, and its programs still have files open. Suspend it first."
        return Cause(Fault.DESKTOP_NOT_STOPPED, message)
    if desktop.meta.deleting if desktop else _is_stopped_or_stopping(inputs.home):
        return None
    message = "A restore in place needs the desktop to be stopped until it has ended."
    return Cause(Fault.DESKTOP_NOT_STOPPED, message)


def _is_stopped_or_stopping(home: HomeSnapshot) -> bool:
    status = home.session.status if home.session else None
    return bool(
        status and (status.phase in (Phase.SUSPENDED, Phase.EXPIRED) or status.reason == Reason.STOPPING)
    )


FAILURE_CHECKS: tuple[Callable[[RestoreInputs], Cause | None], ...] = (
    session_is_missing,
    session_was_replaced,
    template_has_no_backups,
    data_is_held,
    desktop_is_not_stopped,
)


def plan_restore(restore: Restore, home: HomeSnapshot, now: datetime) -> HomePlan:
    status, spec = restore.status, restore.spec
    if (
        status.job_uid is None
        and home.created_job_uid is None
        and (leftover := delete_leftover(home.job, restore.meta))
    ):
        return HomePlan(write=leftover, read_live=True)
    if status.outcome or spec is None:
        return HomePlan()
    if home.start_failure:
        return _end(restore, home.start_failure, now)
    failure = first_finding(
        FAILURE_CHECKS, RestoreInputs(spec, home, restore.meta.labels.get(SESSION_UID_LABEL))
    )
    if job_uid := status.job_uid or home.created_job_uid:
        return _follow_job(restore, home, job_uid, failure, now)
    if failure is None:
        return _start(restore, spec, home, now)
    if now < (settled := restore.meta.created + _SETTLING_TIME):
        return HomePlan(status=_waiting(restore, failure.message, now), deadline=settled)
    return _end(restore, JobResult(fault=failure.reason, message=failure.message), now)


def _follow_job(
    restore: Restore, home: HomeSnapshot, uid: str, failure: Cause | None, now: datetime
) -> HomePlan:
    job = home.job_with(uid)
    result = result_of(home, job, now)
    if failure and (result is None or result.fault):
        result = JobResult(fault=failure.reason, message=failure.message)
    if result is None and home.pvc is None:
        result = JobResult(fault=Fault.INTERRUPTED, message="The home was deleted.")
    if result:
        if restore.spec and restore.spec.in_place and _may_have_been_cut_short(result):
            warning = "Some files may have been replaced already, each one whole."
            result = result.model_copy(update={"message": f"{result.message} {warning}"})
        return _end(restore, result, now)
    assert job
    if job_is_in_desktops_way(home, job):
        return HomePlan(
            status=_waiting(restore, "It gave way to the desktop, and starts again.", now), read_live=True
        )
    cause = Cause("Restoring", progress_of(home, job))
    return HomePlan(status=_status(restore, "Reconciling", cause, now, job_uid=uid), write=resume(job))


def _may_have_been_cut_short(result: JobResult) -> bool:
    return result.fault in (
        Fault.INTERRUPTED,
        Fault.DESKTOP_NOT_STOPPED,
        Fault.DATA_HELD,
        Fault.SESSION_NOT_FOUND,
    )


def _start(restore: Restore, spec: RestoreSpec, home: HomeSnapshot, now: datetime) -> HomePlan:
    assert home.policy
    if home.pvc is None:
        return HomePlan(status=_waiting(restore, "It waits for the session's home to be created.", now))
    if home.job:
        return HomePlan(status=_waiting(restore, "It waits for another backup or restore of this home.", now))
    if spec.in_place and home.desktop:
        return HomePlan(status=_waiting(restore, "It waits for the desktop to stop.", now))
    if until := desktop_goes_first(home, now):
        return HomePlan(
            status=_waiting(restore, "It waits for the desktop to get a node.", now), deadline=until
        )
    request = JobRequest(
        home=home.identity,
        task=RestoreTask(at=spec.at, path=spec.path, in_place=spec.in_place),
        repository_secret=home.policy.repository_secret,
        template=home.template_spec,
        node=home.desktop.node if home.desktop else None,
    )
    return HomePlan(status=_waiting(restore, "It waits for its turn.", now), start=request)


def _end(restore: Restore, result: JobResult, now: datetime) -> HomePlan:
    if result.fault:
        status = _status(restore, FAILED, Cause(result.fault, result.message), now)
    else:
        fields = {"backup_time": result.time, "folder": result.folder, "size": result.size}
        status = _status(restore, COMPLETE, Cause("Restored", result.message), now, **fields)
    return HomePlan(status=status, read_live=True)


def _waiting(restore: Restore, message: str, now: datetime) -> RestoreStatus:
    return _status(restore, "Reconciling", Cause("Waiting", message), now)


def _status(restore: Restore, condition: str, cause: Cause, now: datetime, **fields: Any) -> RestoreStatus:
    return RestoreStatus(
        observed_generation=restore.meta.generation,
        reason=str(cause.reason),
        message=one_line(cause.message),
        conditions=true_conditions(restore.status.conditions, restore.meta, now, {condition: cause}),
        **fields,
    )
