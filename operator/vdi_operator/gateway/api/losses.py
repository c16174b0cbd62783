"""Works out what a stop, a delete or an expiry would cost a session, so that its owner can be told first."""

from datetime import UTC, datetime

from vdi_operator.api.fields import length_of
from vdi_operator.api.session import Session, SessionSpec
from vdi_operator.api.template import Template
from vdi_operator.gateway.lister import Lister
from vdi_operator.policy import hibernation
from vdi_operator.policy.limits import expiry_limit
from vdi_operator.policy.per_template import once_per_template
from vdi_operator.policy.pod_template import has_scratch_home
from vdi_operator.policy.schedule import describe_schedule

# Every view asks this, and it reads the whole `podTemplate`.
_has_scratch_home = once_per_template(has_scratch_home)


def scratch_home_warning(template: Template) -> str | None:
    if not _has_scratch_home(template.spec):
        return None
    return f"Files outside {template.spec.persistence.mount_path} are lost whenever this desktop stops."


def home_warning(lister: Lister, session: Session) -> str | None:
    """Says which files a stop loses, although the session's home is not temporary."""
    pvc, template = lister.home_of(session), lister.template_in_force(session)
    if pvc and pvc.meta.deleting:
        return "Its home is being deleted, so its files do not outlast a stop."
    return scratch_home_warning(template) if template and session.spec.persistence.enabled else None


def deletion_time(lister: Lister, session: Session) -> datetime | None:
    lock = lister.lock_of(session.spec.user)
    return None if lock and lock.spec.hold else deletion_time_without_hold(lister, session)


def deletion_time_without_hold(lister: Lister, session: Session) -> datetime | None:
    """Goes by the spec's template, which is the one in force once the expiry has ended the Pod."""
    template = lister.template(session.spec.template)
    if template is None or not (delay := template.spec.lifecycle.delete_after_expiry):
        return None
    expiry = expiry_limit(session, template.spec.lifecycle, datetime.now(UTC))
    return expiry.at + length_of(delay) if expiry else None


def restore_problem(lister: Lister, session: Session) -> str | None:
    checkpoint = session.status.checkpoint
    if not (checkpoint or session.status.can_hibernate):
        return None
    pod, pvc, template = (
        lister.pod_of(session),
        lister.home_of(session),
        lister.template(session.spec.template),
    )
    return hibernation.restore_problem(
        session,
        template.spec if template else None,
        home_is_gone=bool(
            pvc is None or pvc.meta.deleting or (checkpoint and checkpoint.claim_uid != pvc.meta.uid)
        ),
        pod_template=pod.template if pod else None,
    )


def irreplaceable_settings(spec: SessionSpec) -> list[str]:
    """Names what deleting the session loses, and the gateway's API cannot set on a new one."""
    lost = []
    if schedule := describe_schedule(spec):
        lost.append(f"It {schedule[0].lower()}{schedule[1:]}.")
    if spec.timeout:
        lost.append(f"It may run for {spec.timeout} at a time.")
    if spec.expires_at:
        lost.append(f"Its end date is {spec.expires_at.day} {spec.expires_at:%B %Y, %H:%M} UTC.")
    return lost
