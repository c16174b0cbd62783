"""Decides whether a desktop may be started from a template, for sessions and for pools' warm Pods.

These checks only keep a new Pod from being made. A desktop that is already running keeps running, and its status
reports the problem.
"""

from collections.abc import Callable

from vdi_operator.api.fields import length_of
from vdi_operator.api.session import Session, SessionSpec
from vdi_operator.api.template import Template, TemplateSpec, UnreadableTemplate
from vdi_operator.policy.allocation import resources_exceed_template
from vdi_operator.policy.chain import first_finding
from vdi_operator.policy.expiry import end_of_lifetime
from vdi_operator.policy.formatting import format_time
from vdi_operator.policy.pod_template import pod_template_is_forbidden
from vdi_operator.policy.problem import Problem, Reason, stalled
from vdi_operator.policy.time_zone import time_zone_is_unknown


def timeout_exceeds_template(session: SessionSpec, template: TemplateSpec) -> Problem | None:
    timeout, most = session.timeout, template.lifecycle.max_run_time
    if timeout and most and length_of(timeout) > length_of(most):
        return _too_long(session, f"spec.timeout is {timeout}, and its maxRunTime is {most}")
    return None


SPEC_CHECKS: tuple[Callable[[SessionSpec, TemplateSpec], Problem | None], ...] = (
    pod_template_is_forbidden,
    resources_exceed_template,
    time_zone_is_unknown,
    timeout_exceeds_template,
)


def template_is_not_offered(template: Template, namespace: str) -> Problem | None:
    if template.spec.is_offered_in(namespace):
        return None
    # The message leaves out the other namespaces, whose names this one's users may have no right to know.
    message = (
        f'Template "{template.meta.name}" is not offered in namespace "{namespace}". Pick another template, or'
        " have the namespace added to the template's spec.namespaces."
    )
    return stalled(Reason.TEMPLATE_NOT_OFFERED, message)


def validate_spec(
    session: SessionSpec, template: Template | UnreadableTemplate | None, namespace: str
) -> Problem | None:
    """Why no Pod can be built in this namespace for this spec from this template, or None if one can."""
    name = session.template
    if template is None:
        message = f'Template "{name}" does not exist. Create it, or pick one from "kubectl get vditemplates".'
        return stalled(Reason.TEMPLATE_NOT_FOUND, message)
    if isinstance(template, UnreadableTemplate):
        message = f'Template "{name}" cannot be read: {template.problem}. Correct it.'
        return stalled(Reason.INVALID_TEMPLATE, message)
    return template_is_not_offered(template, namespace) or first_finding(SPEC_CHECKS, session, template.spec)


def validate_session(session: Session, template: Template | UnreadableTemplate | None) -> Problem | None:
    """Adds to `validate_spec` the checks that need the session's metadata, which a warm Pod does not have."""
    problem = validate_spec(session.spec, template, session.meta.namespace)
    if problem or not isinstance(template, Template):
        return problem
    return expiry_exceeds_template(session, template.spec)


def expiry_exceeds_template(session: Session, template: TemplateSpec) -> Problem | None:
    requested, latest = session.spec.expires_at, end_of_lifetime(session, template.lifecycle)
    if requested and latest and requested > latest:
        lifetime = template.lifecycle.max_lifetime
        fault = f"spec.expiresAt is after {format_time(latest)}, when its maxLifetime of {lifetime} ends"
        return _too_long(session.spec, fault)
    return None


def _too_long(session: SessionSpec, fault: str) -> Problem:
    message = f'Template "{session.template}" does not allow that long: {fault}. Ask for less.'
    return stalled(Reason.LIMIT_EXCEEDS_TEMPLATE, message)
