"""When a session expires. The operator, the CLI and the gateway all take the answer from here.

Two things end a session: its own `expiresAt`, and its template's `maxLifetime`. The earlier one counts. The
operator publishes the result as `status.expiresAt`. That can be later than either, because `limits.expiry_limit`
adds the warning period that a session is owed if a template edit shortens its lifetime.
"""

from datetime import datetime
from typing import TYPE_CHECKING

from vdi_operator.api.fields import length_of
from vdi_operator.api.session import Session
from vdi_operator.api.status import Phase
from vdi_operator.policy.record import awaits_operator

if TYPE_CHECKING:  # The CLI uses this module, and starts faster without the template's models.
    from vdi_operator.api.template import Lifecycle


def end_of_lifetime(session: Session, lifecycle: "Lifecycle") -> datetime | None:
    """When the template's `maxLifetime` ends this session, which is the latest that `expiresAt` may be."""
    return session.meta.created + length_of(lifecycle.max_lifetime) if lifecycle.max_lifetime else None


def configured_expiry(session: Session, lifecycle: "Lifecycle") -> datetime | None:
    """The earlier of the session's `expiresAt` and the end of its lifetime."""
    return min(filter(None, [session.spec.expires_at, end_of_lifetime(session, lifecycle)]), default=None)


def expiry_comes_from_template(session: Session) -> bool:
    """True if `status.expiresAt` is the template's limit, so that extending the session cannot move it."""
    requested, published = session.spec.expires_at, session.status.expires_at
    return published is not None and (requested is None or requested > published)


def published_expiry_has_passed(session: Session, now: datetime) -> bool:
    return session.status.expires_at is not None and session.status.expires_at <= now


def is_reported_expired(session: Session) -> bool:
    """True if the operator has seen every request so far, and says that the session has expired.

    The CLI goes by this alone, because a laptop's clock may be wrong.
    """
    return session.status.phase is Phase.EXPIRED and not awaits_operator(session)


def is_known_to_be_expired(session: Session, now: datetime) -> bool:
    """True if the session has expired, judged without its template and without waiting for the operator.

    A status that describes an older spec is not believed, because the newer spec may have moved the expiry.
    """
    status, requested = session.status, session.spec.expires_at
    reported = status.phase is Phase.EXPIRED and status.observed_generation == session.meta.generation
    return reported or (requested is not None and requested <= now)
