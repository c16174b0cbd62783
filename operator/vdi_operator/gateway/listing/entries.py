"""What the index keeps of a session: who it is listed for, and what a list can be narrowed by."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from vdi_operator.api.meta import Key
from vdi_operator.api.names import ROSTER_LABEL
from vdi_operator.api.session import Session, Share
from vdi_operator.api.status import Phase
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.listing.status import display_status
from vdi_operator.kube.label_selector import LabelSelector
from vdi_operator.policy.access import allowed_access

EVERYTHING = "all"
"""The audience of those who oversee every namespace. The others are "namespace N", "group G" and "user U"."""
_ANY_LABELS = LabelSelector(())


@dataclass(frozen=True, slots=True)
class Entry:
    key: Key
    uid: str
    owner: str
    audiences: frozenset[str]
    """Leaves out the shares with single users, so that most sessions have the same set."""
    guests: tuple[str, ...]
    """The audiences of the shares with single users."""
    phase: Phase
    status: str
    display_name: str
    labels: Mapping[str, str]

    @property
    def roster(self) -> str | None:
        return self.labels.get(ROSTER_LABEL)


@dataclass(frozen=True, slots=True)
class Filter:
    selector: LabelSelector = _ANY_LABELS
    namespace: str | None = None
    phase: Phase | None = None
    words: tuple[str, ...] = ()
    """In lower case. Each must be part of the user, `namespace/name`, the template's title or the status."""

    def matches(self, entry: Entry) -> bool:
        if self.namespace not in (None, entry.key.namespace) or self.phase not in (None, entry.phase):
            return False
        if self.words:
            text = " ".join((entry.owner, str(entry.key), entry.display_name, entry.status)).lower()
            if not all(map(text.__contains__, self.words)):
                return False
        return self.selector.matches(entry.labels)


NO_FILTER = Filter()


def shares_in_force(lister: Lister, session: Session, now: datetime) -> list[Share]:
    """The shares that give access now. The authorizer still decides what each listed person gets."""
    if not session.spec.shared_with or lister.lock_of(session.spec.user):
        return []
    policy = lister.connection_policy(session)
    return [
        share
        for share in session.spec.shared_with
        if allowed_access(share.access, policy) and (share.expires_at is None or now < share.expires_at)
    ]


def entry_of(lister: Lister, session: Session, shares: list[Share]) -> Entry:
    meta, spec, template = session.meta, session.spec, lister.template(session.spec.template)
    return Entry(
        key=meta.key,
        uid=meta.uid,
        owner=spec.user,
        audiences=_audiences(meta.namespace, *(share.group for share in shares if share.group)),
        guests=tuple({f"user {share.user}": None for share in shares if share.user}),
        phase=session.status.phase or Phase.PENDING,
        status=display_status(session, locked=lister.lock_of(spec.user) is not None),
        display_name=(template and template.spec.display_name) or spec.template,
        labels=meta.labels,
    )


@lru_cache(maxsize=1024)
def _audiences(namespace: str, *groups: str) -> frozenset[str]:
    """The cache lets sessions with equal sets share one object."""
    return frozenset([EVERYTHING, f"namespace {namespace}", *(f"group {group}" for group in groups)])
