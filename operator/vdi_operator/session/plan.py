"""The pure heart of the operator: from a snapshot and the time, what to do and what to report."""

from dataclasses import dataclass, replace
from datetime import datetime

from vdi_operator.api.names import BUILD_ANNOTATION, viewer_path
from vdi_operator.api.resources import PODS
from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.api.status import Phase, SessionStatus
from vdi_operator.api.template import Template, UnreadableTemplate
from vdi_operator.rules.access import share_over_the_limit
from vdi_operator.rules.allocation import over_the_limit
from vdi_operator.rules.problem import Problem, Reason, stalled
from vdi_operator.rules.run import Verdict, should_run
from vdi_operator.rules.time_zone import unknown_time_zone
from vdi_operator.session.access import plan_policy, plan_secret, plan_service
from vdi_operator.session.desktop import has_been_ready, plan_pod
from vdi_operator.session.diagnosis import diagnose
from vdi_operator.session.home import home_of, plan_home, size_refused
from vdi_operator.session.ownership import belongs_to, make_way
from vdi_operator.session.refusals import attempt
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.session.standing import READY, restart_advice, standing_of
from vdi_operator.session.status import Note, Standing, blocked_by, note_of, with_standing
from vdi_operator.session.steps import NOTHING_TO_DO, Create, Part, Step
from vdi_operator.workload.pod import build_pod, forbidden_overlay, with_password_key
from vdi_operator.workload.pod_state import LOGGED_OUT, Pod


@dataclass(frozen=True, slots=True)
class Plan:
    """Either steps, after which the caller plans again, or the status once none is left."""

    steps: tuple[Step, ...] = ()
    status: SessionStatus | None = None
    retry: bool = False
    deadline: datetime | None = None


def plan(snapshot: Snapshot, now: datetime) -> Plan:
    session = snapshot.session
    pod = snapshot.pod if snapshot.pod and belongs_to(session, snapshot.pod.meta) else None
    verdict = should_run(session, logged_out=_newly_logged_out(session, pod))
    misfit = _misfit(session, snapshot.template)
    template = snapshot.template.spec if isinstance(snapshot.template, Template) else None
    built = build_pod(session, template) if template and not misfit and not verdict.stop else None
    # A Pod that has lost its digest cannot be judged, and its replacement might lose it too.
    outdated = bool(
        pod and built and pod.build not in (None, built["metadata"]["annotations"][BUILD_ANNOTATION])
    )

    parts, home = [Part(blocker=misfit)], NOTHING_TO_DO
    if pod or not misfit:
        secret = plan_secret(snapshot, pod, starting=built is not None and snapshot.pod is None)
        policy = NOTHING_TO_DO if secret.step else plan_policy(snapshot, pod)  # It names the Secret's UID.
        home = plan_home(snapshot, template)
        parts += [home, plan_service(snapshot, template, pod), secret, policy]
    if pod:
        parts = [
            plan_pod(snapshot, pod, verdict, now, outdated=outdated),
            diagnose(snapshot, pod, now),
            *parts,
        ]
    elif snapshot.pod:
        parts.append(make_way(snapshot, PODS, snapshot.pod.meta))
    elif built and snapshot.keys.current and all(part.in_place for part in parts):
        parts.append(attempt(snapshot, Create(PODS, with_password_key(built, snapshot.keys.current))))
    governing = snapshot.template_of_pod if pod else snapshot.template
    if isinstance(governing, Template):
        parts.append(Part(notice=share_over_the_limit(session.spec, governing)))

    if steps := tuple(part.step for part in parts if part.step):
        return Plan(steps)
    blocker = next((part.blocker for part in parts if part.blocker), None)
    notice = next((part.notice for part in parts if part.notice), None)
    standing = replace(
        standing_of(snapshot, pod, verdict, blocker, notice),
        restart=restart_advice(snapshot, pod, outdated=outdated),
    )
    return Plan(
        status=with_standing(_facts(snapshot, pod, verdict, home), session.meta, standing, now),
        retry=any(part.retry for part in parts),
        deadline=min((part.deadline for part in parts if part.deadline), default=None),
    )


def plan_hands_off(session: Session | UnreadableSession, pod: Pod | None, now: datetime) -> Plan:
    """For a session that is being deleted or cannot be read. Its children stay as they are."""
    if isinstance(session, UnreadableSession) and not session.meta.deleting:
        message = f"The session cannot be read: {session.problem}. Correct it."
        problem = stalled(Reason.INVALID_SESSION, message)
        running = pod and pod.ready_since and not pod.meta.deleting and session.status.start_time
        standing = (
            Standing(Phase.RUNNING, READY, trouble=note_of(problem)) if running else blocked_by(problem)
        )
    else:
        note = Note(Reason.DELETING, "The session is being deleted.")
        standing = Standing(Phase.TERMINATING, note, progress=note)
    return Plan(status=with_standing(session.status, session.meta, standing, now))


def _newly_logged_out(session: Session, pod: Pod | None) -> bool:
    # A program that exits 0 because its Pod is being deleted has not logged out.
    if pod is None or pod.exit is None or pod.meta.deleting:
        return False
    return pod.exit.reason == LOGGED_OUT and pod.exit != session.status.last_exit


def _misfit(session: Session, template: Template | UnreadableTemplate | None) -> Problem | None:
    """Why no Pod can be built from this session and template."""
    name = session.spec.template
    if template is None:
        message = f'Template "{name}" does not exist. Create it, or pick one from "kubectl get vditemplates".'
        return stalled(Reason.TEMPLATE_NOT_FOUND, message)
    if isinstance(template, UnreadableTemplate):
        return stalled(
            Reason.INVALID_TEMPLATE, f'Template "{name}" cannot be read: {template.problem}. Correct it.'
        )
    return (
        forbidden_overlay(name, template.spec)
        or over_the_limit(session.spec, template.spec)
        or unknown_time_zone(session.spec)
    )


def _facts(snapshot: Snapshot, pod: Pod | None, verdict: Verdict, home: Part) -> SessionStatus:
    session, service, claim = snapshot.session, snapshot.service, home_of(snapshot)
    status, gateway = session.status, snapshot.gateway.url
    start_time = None
    if pod and has_been_ready(pod, status):
        recorded = status.start_time and status.start_time >= pod.meta.created
        start_time = status.start_time if recorded else pod.ready_since
    return status.model_copy(
        update={
            "pod_name": pod and pod.meta.name,
            "pod_uid": pod and pod.meta.uid,
            "service_name": service.meta.name if service and belongs_to(session, service.meta) else None,
            "claim_name": claim and claim.meta.name,
            "url": gateway and gateway + viewer_path(*session.meta.key),
            "refused_size": session.spec.persistence.size if size_refused(home) else None,
            "start_time": start_time,
            "last_exit": pod.exit if pod and pod.exit and not pod.meta.deleting else status.last_exit,
            "stopped_by": verdict.stopped_by and str(verdict.stopped_by),
            "observed_wake": verdict.observed_wake,
        }
    )
