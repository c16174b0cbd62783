"""Builds the status of a session from its summary and its children."""

from collections.abc import Sequence
from datetime import datetime

from vdi_operator.api.meta import Meta
from vdi_operator.api.names import viewer_path
from vdi_operator.api.status import Condition, Phase, SessionStatus
from vdi_operator.policy.conditions import build_conditions, one_line
from vdi_operator.policy.formatting import format_time
from vdi_operator.policy.limits import Limit
from vdi_operator.policy.problem import Cause, Reason
from vdi_operator.session.hibernation.restore import describe_start
from vdi_operator.session.inputs import PlanInputs
from vdi_operator.session.status.summary import StatusSummary
from vdi_operator.workload.child import belongs_to

_WARNING_ENDINGS = {
    Reason.IDLE: "unless someone uses it",
    Reason.TIMED_OUT: "when its run time is up. Save your work",
    Reason.EXPIRED: "when the session expires. Save your work",
}


def build_status(inputs: PlanInputs, summary: StatusSummary, *, size_refused: bool) -> SessionStatus:
    snapshot, session, pod = inputs.snapshot, inputs.session, inputs.pod
    previous, service, home = session.status, snapshot.service, snapshot.home
    backups = snapshot.backups.status if snapshot.backups else None
    # Naming a warm Pod in status is what reserves it.
    named_pod = pod or inputs.warm_pod or snapshot.reserved_pod
    fields = inputs.decision.record.status_fields() | {
        "pod_name": named_pod and named_pod.meta.name,
        "pod_uid": named_pod and named_pod.meta.uid,
        "service_name": service.meta.name if service and belongs_to(session, service.meta) else None,
        "claim_name": home and home.meta.name,
        "url": snapshot.gateway.url and snapshot.gateway.url + viewer_path(*session.meta.key),
        "refused_size": session.spec.persistence.size if size_refused else None,
        "start_time": pod and snapshot.first_ready_time(pod),
        # A terminating Pod exits because it was told to, which is not worth reporting.
        "last_exit": pod.exit if pod and pod.exit and not pod.meta.deleting else previous.last_exit,
        "checkpoint": inputs.checkpoint,
        "last_backup": backups.last_backup if backups else None,
        "can_hibernate": True if pod and pod.can_hibernate else None,
        "last_start": describe_start(pod) if pod else previous.last_start,
    }
    return with_summary(
        previous.model_copy(update=fields),
        session.meta,
        summary,
        inputs.now,
        restart_required=_restart_required(inputs),
        stopping_soon=_stopping_soon(inputs.decision.warning),
        of_backups=backups.conditions if backups else (),
    )


def with_summary(
    status: SessionStatus,
    meta: Meta,
    summary: StatusSummary,
    now: datetime,
    *,
    restart_required: Cause | None = None,
    stopping_soon: Cause | None = None,
    of_backups: Sequence[Condition] = (),
) -> SessionStatus:
    """Sets the phase, reason, message and conditions together, so that they always agree."""
    conditions = build_conditions(
        status.conditions,
        meta,
        now,
        ready=summary.phase is Phase.RUNNING,
        ready_cause=summary.cause,
        others={
            "Stalled": summary.stalled,
            "Reconciling": None if summary.stalled else summary.reconciling,
            "RestartRequired": restart_required,
            "StoppingSoon": stopping_soon,
            **{condition.type: Cause(condition.reason, condition.message) for condition in of_backups},
        },
    )
    headline = summary.stalled or summary.cause
    return status.model_copy(
        update={
            "observed_generation": meta.generation,
            "phase": summary.phase,
            "reason": str(headline.reason),
            "message": one_line(headline.message),
            "conditions": conditions,
        }
    )


def _restart_required(inputs: PlanInputs) -> Cause | None:
    pod = inputs.pod
    if pod is None or pod.meta.deleting:
        return None
    if pod.password_key not in inputs.snapshot.keys.keys:
        return Cause(
            Reason.PASSWORD_KEY_LOST,
            "The key behind this desktop's password is gone, so only its Secret still holds the password."
            " Restore the key, or restart the desktop.",
        )
    if pod.password_key in inputs.snapshot.keys.retired:
        message = (
            "This desktop's password comes from a key that was removed. Restart it to get a new password."
        )
        return Cause(Reason.PASSWORD_KEY_LOST, message)
    if inputs.outdated:
        message = "The session or its template changed. That applies at the next start."
        return Cause("ConfigurationChanged", message)
    return None


def _stopping_soon(limit: Limit | None) -> Cause | None:
    if limit is None:
        return None
    return Cause(
        limit.reason, f"The desktop stops at {format_time(limit.at)}, {_WARNING_ENDINGS[limit.reason]}."
    )
