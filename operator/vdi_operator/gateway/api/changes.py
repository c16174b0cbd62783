"""The handler that changes the settings of an existing session.

Only the fields in the request are checked, so a desktop with two faults can be repaired one at a time. A new
template is checked against the whole spec.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from aiohttp import web

from vdi_operator.actions import sessions
from vdi_operator.api.fields import amount
from vdi_operator.api.meta import Json
from vdi_operator.api.session import Session, SessionSpec
from vdi_operator.api.template import Template
from vdi_operator.gateway.api import checks
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.models import SessionChange
from vdi_operator.gateway.api.quantities import format_size
from vdi_operator.gateway.api.sessions import respond_to_write, writable
from vdi_operator.gateway.api.views import current_home_size, keep_awake_limit
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.policy.allocation import home_exceeds_template
from vdi_operator.policy.expiry import end_of_lifetime, is_known_to_be_expired, published_expiry_has_passed
from vdi_operator.policy.formatting import format_duration, format_time
from vdi_operator.policy.start import expiry_exceeds_template, timeout_exceeds_template


@sessions.retry_on_conflict
async def change_session(call: Call) -> web.Response:
    """Change a session's settings. Its `appliesAtRestart` says which of them wait for a restart."""
    services, principal = call.services, await call.principal()
    session, grant = await writable(call)
    asked = await call.body(SessionChange)
    changes = checks.spec_fields(asked)
    if changes.get("template", "") is None:
        raise HttpError(422, "A desktop needs a template.", "template")
    if changes.get("persistence", {}) is None:
        changes["persistence"] = {"size": None}  # The other fields of `persistence` are immutable.
    spec = SessionSpec.model_validate(checks.merged(session.spec.to_json(), changes))
    if _counts_as_start(session.spec, spec):
        await services.authorizer.require(principal.person, "patch", call.key, spec.user, spec.template)
    _check_against_template(services.lister, session, spec, changes)
    if "size" in changes.get("persistence", {}):
        _check_growth(services.lister, session, spec.persistence.size)
    if "keep_awake_until" in asked.model_fields_set:
        until = asked.keep_awake_until
        changes["keepAwakeUntil"] = until and _awake_until(
            services.lister, replace(session, spec=spec), until
        )
    written = await sessions.edit(services.client, session, changes)
    return respond_to_write(call, "change", written, grant, changes=changes)


def _counts_as_start(before: SessionSpec, after: SessionSpec) -> bool:
    """Mirrors `isStart` in the chart's admission policy, which sees only the gateway's own account."""
    moves_schedule = after.schedule is not None and after.time_zone != before.time_zone
    return after.template != before.template or moves_schedule


def _check_against_template(lister: Lister, session: Session, spec: SessionSpec, changes: Json) -> None:
    if spec.template != session.spec.template:
        template = checks.offered_template(lister, spec.template, session.meta.namespace)
        _check_time_limits(replace(session, spec=spec), template)
        checks.check_resources(spec, template)
        checks.check_home_size(spec, template, lister.home_of(session))
    elif unchanged := lister.template(spec.template):
        checks.check_resources(spec, unchanged, changes.get("resources") or ())
        if spec.persistence.size != session.spec.persistence.size:
            checks.check_home_size(spec, unchanged, lister.home_of(session))


def _check_time_limits(session: Session, template: Template) -> None:
    now, end = datetime.now(UTC), end_of_lifetime(session, template.spec.lifecycle)
    # The new template's `deleteAfterExpiry` would count from the old expiry, and could delete the session at once.
    if is_known_to_be_expired(session, now) or published_expiry_has_passed(session, now):
        fault = "has expired. Ask an administrator to renew it first"
    elif end and end <= now:
        fault = "is older than that template allows, and would expire"
    elif timeout_exceeds_template(session.spec, template.spec) or expiry_exceeds_template(
        session, template.spec
    ):
        fault = "has a longer time limit than that template allows"
    else:
        return
    raise HttpError(422, f"This desktop cannot change to {checks.label(template)}. It {fault}.", "template")


def _check_growth(lister: Lister, session: Session, size: str | None) -> None:
    """Refuses a smaller size, except in place of one that the home never got."""
    is_binding = session.spec.persistence.size is not None and session.status.refused_size is None
    has = current_home_size(lister, session)
    if has is None or not (is_binding or lister.home_of(session)):
        return
    shrinks = amount(size) < amount(has) if size else is_binding
    if not shrinks:
        return
    template = lister.template(session.spec.template)
    if not lister.home_of(session) and template and home_exceeds_template(session.spec, template.spec):
        # The CRD lets a size be lowered once the operator has refused it, and it checks the size last.
        message = "Save the other settings first. Once the desktop has tried to start, this can be lowered."
    else:
        message = f"A home can grow, but never shrink. This one has {format_size(has)}."
    raise HttpError(422, message, "persistence.size")


def _awake_until(lister: Lister, session: Session, until: datetime) -> str:
    now, latest = datetime.now(UTC), keep_awake_limit(lister, session)
    checks.check_deadline(until, "keepAwakeUntil")
    if latest and until > latest:
        left = format_duration(timedelta(minutes=max(0, (latest - now) // timedelta(minutes=1))))
        message = f"This desktop's template stops it in {left}, even if it is kept awake. Choose less."
        raise HttpError(422, message, "keepAwakeUntil")
    return format_time(until)
