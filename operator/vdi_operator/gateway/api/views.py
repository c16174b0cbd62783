"""Builds the API's views of sessions and templates."""

from datetime import UTC, datetime

from vdi_operator.actions.extension import SessionLimits
from vdi_operator.actions.sessions import title_of
from vdi_operator.actions.suspension import suspended_by
from vdi_operator.api.fields import amount, length_of
from vdi_operator.api.names import viewer_path
from vdi_operator.api.session import Resources, Session, State
from vdi_operator.api.status import Phase
from vdi_operator.api.template import Protocol, Template
from vdi_operator.gateway.api import losses
from vdi_operator.gateway.api.backup_wording import backup_summary
from vdi_operator.gateway.api.models import (
    Account,
    ComingStop,
    ConnectedView,
    Limits,
    SessionView,
    TemplateView,
)
from vdi_operator.gateway.api.wording import explain, explain_lost_programs
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.listing.status import is_settled
from vdi_operator.gateway.services import Services
from vdi_operator.policy.access import Capability, Grant, Role, grantable
from vdi_operator.policy.homes import fate_of_pvc, home_fate
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import is_started_temporarily
from vdi_operator.policy.schedule import describe_schedule, next_scheduled_start
from vdi_operator.policy.stop_request import stop_author, stop_is_pending


def account_view(principal: Principal) -> Account:
    return Account(
        user=principal.person.name,
        groups=principal.person.groups,
        expires_at=datetime.fromtimestamp(int(principal.expires), UTC),
        by_ticket=principal.session_uids is not None,
    )


def session_view(services: Services, session: Session, grant: Grant, caller: str) -> SessionView:
    lister, meta, spec, status = services.lister, session.meta, session.spec, session.status
    template, policy = lister.template(spec.template), lister.connection_policy(session)
    can_manage = grant.role in (Role.OWNER, Role.MANAGER)
    own, default = spec.resources or Resources(), template.spec.resources.default if template else Resources()
    explanation, pvc, in_force = explain(session), lister.home_of(session), lister.template_in_force(session)
    awake_until, restore_problem = spec.keep_awake_until, losses.restore_problem(lister, session)
    lock = lister.lock_of(spec.user)
    return SessionView(
        namespace=meta.namespace,
        name=meta.name,
        title=title_of(meta.name, spec.user),
        uid=meta.uid,
        user=spec.user,
        template=spec.template,
        display_name=(template and template.spec.display_name) or spec.template,
        protocol=policy.protocol,
        path=viewer_path(*meta.key),
        role=grant.role,
        access=grant.access,
        paste_in=grant.allows(Capability.PASTE_IN),
        copy_out=grant.allows(Capability.COPY_OUT),
        phase=status.phase or Phase.PENDING,
        reason=status.reason,
        message=status.message,
        explanation=explanation.text,
        technical_detail=explanation.detail,
        suspended_by=stop_author(session) if status.stopped_by == Reason.STOPPED else suspended_by(session),
        settled=is_settled(session),
        started_temporarily=is_started_temporarily(session),
        stop_pending=stop_is_pending(session),
        stalled=status.condition("Stalled") is not None,
        locked=lock is not None,
        held=lock is not None and lock.spec.hold,
        restart_required=status.condition("RestartRequired") is not None,
        can_hibernate=bool(status.can_hibernate) and not restore_problem,
        can_reset_settings=can_manage and not cannot_reset_settings(lister, session),
        restore_problem=restore_problem,
        lost_programs=lost.text if (lost := explain_lost_programs(session)) else None,
        created=meta.created,
        start_time=status.start_time,
        coming_stop=coming_stop(session),
        expires_at=status.expires_at,
        own_expires_at=spec.expires_at,
        deletes_at=losses.deletion_time(lister, session),
        home=(fate_of_pvc(session, pvc.meta) if pvc else home_fate(spec, orphans=meta.orphans)).value,
        home_warning=losses.home_warning(lister, session),
        home_reusable=meta.namespace in services.settings.session_namespaces
        and not (pvc and pvc.meta.owners.keys() - {meta.uid}),
        backups=backup_summary(lister, session, grant),
        irreplaceable=losses.irreplaceable_settings(spec),
        cpu=own.cpu or default.cpu,
        memory=own.memory or default.memory,
        gpu=default.gpu if own.gpu is None else own.gpu,
        home_size=current_home_size(lister, session),
        refused_home_size=status.refused_size,
        limits=_limits(template) if template else None,
        time_zone=spec.time_zone,
        schedule=describe_schedule(spec),
        schedule_is_off=spec.schedule is not None and spec.state is not State.RUNNING,
        next_scheduled_start=next_scheduled_start(session, datetime.now(UTC)),
        stops_when_idle=bool(in_force and in_force.spec.lifecycle.idle_timeout),
        keep_awake_until=awake_until if awake_until and awake_until > datetime.now(UTC) else None,
        keep_awake_limit=keep_awake_limit(lister, session),
        applies_at_restart=_applies_at_restart(session),
        shared_with=list(spec.shared_with) if can_manage else None,
        may_share=grantable(policy) if can_manage else [],
        connected=connected_views(lister, session, caller),
    )


def cannot_reset_settings(lister: Lister, session: Session) -> str | None:
    """Says why a reset of the desktop's settings would do nothing, or why its restart would lose files."""
    template = lister.template(session.spec.template)
    if session.status.phase is Phase.EXPIRED:
        return "It has expired."
    if not (template and template.spec.agent.enabled and template.spec.display.protocol is Protocol.VNC):
        return "Its template does not support that."
    if session.status.checkpoint and not session.status.checkpoint.agent_port:
        return "It was hibernated without the desktop agent, so its image may not support that."
    if not session.spec.persistence.enabled:
        return "Its home is temporary, so any restart resets its settings and deletes its files."
    return losses.home_warning(lister, session) or losses.scratch_home_warning(template)


def connected_views(lister: Lister, session: Session, caller: str) -> list[ConnectedView]:
    return [
        ConnectedView(**dict(one), you=one.user == caller)
        for one in lister.presence.connected_to(session.meta.uid)
    ]


def coming_stop(session: Session) -> ComingStop | None:
    warning, at = session.status.condition("StoppingSoon"), session.status.stops_at
    if warning is None or at is None:
        return None
    seconds = max(0, round((at - datetime.now(UTC)).total_seconds(), 1))
    return ComingStop(reason=warning.reason, at=at, seconds=seconds)


def current_home_size(lister: Lister, session: Session) -> str | None:
    """Returns the size that the session's home has, or is about to get."""
    asked, pvc = session.spec.persistence.size, lister.home_of(session)
    if pvc is None:
        template = lister.template(session.spec.template)
        return asked or (template.spec.persistence.default_size if template else None)
    if session.status.refused_size:
        return pvc.capacity or pvc.size
    return max(filter(None, [asked, pvc.capacity or pvc.size]), key=amount)


def keep_awake_limit(lister: Lister, session: Session) -> datetime | None:
    template = lister.template_in_force(session)
    return (
        SessionLimits(session, template.spec.lifecycle, datetime.now(UTC)).latest_awake if template else None
    )


def template_view(
    lister: Lister, template: Template, namespaces: list[str], suggested_name: str, reuses_home: str | None
) -> TemplateView:
    spec = template.spec
    return TemplateView(
        name=template.meta.name,
        display_name=spec.display_name or template.meta.name,
        description=spec.description,
        protocol=spec.display.protocol,
        cpu=spec.resources.default.cpu,
        memory=spec.resources.default.memory,
        gpu=spec.resources.default.gpu,
        home_size=spec.persistence.default_size,
        home_warning=losses.scratch_home_warning(template),
        backed_up=spec.persistence.backup is not None,
        limits=_limits(template),
        max_lifetime_seconds=_seconds(spec.lifecycle.max_lifetime),
        delete_after_expiry_seconds=_seconds(spec.lifecycle.delete_after_expiry),
        namespaces=namespaces,
        warm_in=[
            namespace for namespace in namespaces if lister.has_warm_pods(namespace, template.meta.name)
        ],
        suggested_name=suggested_name,
        reuses_home=reuses_home,
    )


def _limits(template: Template) -> Limits:
    most = template.spec.resources.max or Resources()
    return Limits(
        cpu=most.cpu, memory=most.memory, gpu=most.gpu, home_size=template.spec.persistence.max_size
    )


def _seconds(duration: str | None) -> float | None:
    return length_of(duration).total_seconds() if duration else None


def _applies_at_restart(session: Session) -> list[str]:
    """A PVC grows while it is mounted, but the size of a temporary home is part of the Pod."""
    if session.status.pod_name is None and session.status.checkpoint is None:
        return []
    return [
        "template",
        "resources",
        "timeZone",
        *([] if session.spec.persistence.enabled else ["persistence"]),
    ]
