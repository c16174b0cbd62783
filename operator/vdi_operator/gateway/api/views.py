"""Builds the API's views of sessions and templates."""

from datetime import UTC, datetime

from vdi_operator.api.names import viewer_path
from vdi_operator.api.session import Session
from vdi_operator.api.status import Phase, SessionStatus
from vdi_operator.api.template import Template
from vdi_operator.gateway.api.models import ComingStop, ConnectedView, SessionView, TemplateView
from vdi_operator.gateway.lister import Lister
from vdi_operator.policy.access import Grant, Role, grantable
from vdi_operator.policy.homes import home_fate
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import awaits_operator


def session_view(lister: Lister, session: Session, grant: Grant, caller: str) -> SessionView:
    meta, spec, status = session.meta, session.spec, session.status
    template, policy = lister.template(spec.template), lister.connection_policy(session)
    can_manage = grant.role in (Role.OWNER, Role.MANAGER)
    return SessionView(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        user=spec.user,
        template=spec.template,
        display_name=(template and template.spec.display_name) or spec.template,
        protocol=policy.protocol,
        path=viewer_path(*meta.key),
        role=grant.role,
        access=grant.access,
        paste_in=grant.paste_in,
        copy_out=grant.copy_out,
        phase=status.phase or Phase.PENDING,
        reason=status.reason,
        message=status.message,
        settled=not awaits_operator(session)
        and status.reason != Reason.CHECKPOINTING
        and (status.phase is Phase.RUNNING or not status.condition("Reconciling")),
        stalled=status.condition("Stalled") is not None,
        restart_required=status.condition("RestartRequired") is not None,
        can_hibernate=bool(status.can_hibernate),
        lost_programs=_lost_programs(status),
        created=meta.created,
        start_time=status.start_time,
        coming_stop=coming_stop(session),
        expires_at=status.expires_at,
        home=home_fate(spec, orphans=session.meta.orphans).value,
        shared_with=list(spec.shared_with) if can_manage else None,
        may_share=grantable(policy) if can_manage else [],
        connected=connected_views(lister, session, caller),
    )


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


def template_view(
    template: Template, namespaces: list[str], warm: set[tuple[str, str | None]], suggested_name: str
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
        namespaces=namespaces,
        warm_in=[namespace for namespace in namespaces if (namespace, template.meta.name) in warm],
        suggested_name=suggested_name,
    )


def _lost_programs(status: SessionStatus) -> str | None:
    """Returns why the running desktop started cold although it had hibernated, if it did."""
    start = status.last_start
    harmless = (Reason.RESTORED, Reason.NO_CHECKPOINT)
    return (
        start.message if start and start.pod_uid == status.pod_uid and start.reason not in harmless else None
    )
