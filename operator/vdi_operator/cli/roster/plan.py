"""Compares a roster with a namespace's sessions, and returns one `Step` for each session that differs.

A session that cannot be brought in line is skipped, and the others go ahead. Students control their own sessions,
so anything else would let one of them hold up the class.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from pydantic import ValidationError

from vdi_operator.actions import suspension
from vdi_operator.api.fields import amount, describe_error, length_of
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import ROSTER_FIELDS_ANNOTATION, ROSTER_LABEL
from vdi_operator.api.session import Session, SessionSpec, Share, State, read_session
from vdi_operator.api.status import Phase
from vdi_operator.api.template import Template
from vdi_operator.cli.roster.roster import (
    FIELDS,
    HOME_SIZE,
    Roster,
    covered_before,
    guest_of,
    nested,
    value_at,
)
from vdi_operator.policy.expiry import expiry_comes_from_template
from vdi_operator.policy.homes import HomeFate, home_fate
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.start import validate_session


class Action(StrEnum):
    CREATE = "create"
    CHANGE = "change"
    REMOVE = "remove"
    KEEP = "keep"
    """The session's user has left the list, and --prune is not given."""
    SKIP = "skip"
    WARN = "warn"
    """The session matches the roster, and its desktop will not start all the same."""


@dataclass(frozen=True, slots=True)
class Step:
    action: Action
    name: str
    user: str
    detail: str = ""
    meta: Meta | None = None
    """The session to change or remove."""
    body: Json = field(default_factory=dict)
    """The manifest to create, or the merge patch."""

    @property
    def writes(self) -> bool:
        return self.action in (Action.CREATE, Action.CHANGE, Action.REMOVE)

    def skipped(self, cause: str) -> "Step":
        return replace(self, action=Action.SKIP, detail=cause)


@dataclass(frozen=True, slots=True)
class Planner:
    roster: Roster
    namespace: str
    template: Template | None
    """None if the caller may not read it."""
    prune: bool

    def plan(self, users: Mapping[str, str], sessions: Iterable[Json]) -> list[Step]:
        """`users` is by session name. `sessions` are all those of the namespace."""
        existing = {body["metadata"]["name"]: body for body in sessions}
        steps = [self.step_for(name, user, existing.pop(name, None)) for name, user in users.items()]
        steps += [
            self._unlisted(body) for body in existing.values() if self._label_of(body) == self.roster.name
        ]
        return [step for step in steps if step]

    def step_for(self, name: str, user: str, body: Json | None) -> Step | None:
        if body is None:
            return Step(Action.CREATE, name, user, body=self.roster.manifest_for(user, self.namespace))
        session, label = read_session(body), self._label_of(body)
        if not isinstance(session, Session):
            return Step(Action.SKIP, name, user, f"It cannot be read: {session.problem}.")
        if conflict := self._conflict(session, user, label):
            return Step(Action.SKIP, name, user, conflict)
        step = self._change(session, adopts=label is None)
        if step is None:
            warning = _why_it_will_not_start(session, {})
            return Step(Action.WARN, name, user, warning) if warning else None
        if step.writes and (warning := _why_it_will_not_start(session, step.body["spec"])):
            return replace(step, detail=f"{step.detail}. {warning}")
        return step

    def _conflict(self, session: Session, user: str, label: str | None) -> str | None:
        if session.spec.user != user:
            return f"A session of {session.spec.user} has this name."
        if label not in (None, self.roster.name):
            return f'It belongs to roster "{label}".'
        if session.meta.deleting:
            return "It is being deleted. Run this again once it is gone."
        if label is None and home_fate(session.spec) is not HomeFate.KEPT:
            return "Its user has a session of this name already, whose home would not outlast it."
        return None

    def _change(self, session: Session, *, adopts: bool) -> Step | None:
        user, before, covered = session.spec.user, session.spec.to_json(), covered_before(session.meta)
        fields = {
            path: self.roster.fields.get(path) for path in FIELDS if path in {*covered, *self.roster.fields}
        }
        if "schedule.start" in fields and fields["schedule.start"] is None:
            fields["schedule.keepFor"] = None  # A schedule cannot stay behind without its start.
        fields = {path: value for path, value in fields.items() if self._differs(path, before, value)}
        shares = _merged_shares(session.spec.shared_with, self.roster.shares_for(user), covered)

        details = ["joins the roster"] if adopts else []
        details += [
            f"{path}: {_shown(value_at(before, path))} -> {_shown(new)}" for path, new in fields.items()
        ]
        details += _share_changes(session.spec.shared_with, shares)
        if "template" in fields and session.status.checkpoint:
            details.append("its hibernated programs are lost")
        metadata = self.roster.metadata_for(user)
        if not details:
            if covered == covered_before(replace(session.meta, annotations=metadata["annotations"])):
                return None
            details = [f"only {ROSTER_FIELDS_ANNOTATION}"]

        after = nested(fields, before) | {"sharedWith": [share.to_json() for share in shares]}
        patch = {"metadata": metadata, "spec": _merge_patch(before, after)}
        kept = suspension.record(session, session.spec.state, suspension.suspended_by(session))
        metadata["annotations"] |= kept.get("metadata", {}).get("annotations", {})
        step = Step(Action.CHANGE, session.meta.name, user, "; ".join(details), session.meta, patch)
        return step.skipped(fault) if (fault := self._breaks(session, after)) else step

    def _differs(self, path: str, spec: Json, wanted: object) -> bool:
        current = value_at(spec, path)
        if path == HOME_SIZE:
            # A home cannot shrink, so the flag is the least that each student has.
            current = current or (self.template and self.template.spec.persistence.default_size)
            return wanted is not None and (not current or amount(str(current)) < amount(str(wanted)))
        if current is None or wanted is None:
            return current != wanted
        if path.startswith("resources."):
            return amount(str(current)) != amount(str(wanted))
        if path in ("timeout", "schedule.keepFor"):
            return length_of(str(current)) != length_of(str(wanted))
        return current != wanted

    def _breaks(self, session: Session, spec: Json) -> str | None:
        """Why the changed session could not start, if the change is what would keep it from starting."""
        try:
            changed = replace(session, spec=SessionSpec.model_validate(spec))
        except ValidationError as error:
            return f"{describe_error(error, 'spec')}."
        problem = self.template and validate_session(changed, self.template)
        if not problem:
            return None
        is_old = session.spec.template == spec["template"] and problem == validate_session(
            session, self.template
        )
        return None if is_old else problem.message

    def _unlisted(self, body: Json) -> Step | None:
        session = read_session(body)
        step = Step(Action.REMOVE, session.meta.name, body["spec"]["user"], "Its home is kept.", session.meta)
        if session.meta.deleting:
            return None
        if not self.prune:
            return replace(step, action=Action.KEEP, detail="It is not on the list. --prune removes it.")
        if not isinstance(session, Session) or home_fate(session.spec) is not HomeFate.KEPT:
            return step.skipped(f'Its files may go with it. "kubectl vdi delete {step.name}" removes it.')
        if session.status.pod_name or session.status.checkpoint:
            return replace(step, detail="Its programs end. Its home is kept.")
        return step

    @staticmethod
    def _label_of(body: Json) -> str | None:
        return Meta.read(body).labels.get(ROSTER_LABEL)


def _why_it_will_not_start(session: Session, patch: Json) -> str | None:
    """What keeps the desktop from starting once `patch` is merged into its spec, and what to do about it."""
    name, spec, status = session.meta.name, session.spec, session.status
    if status.phase is Phase.EXPIRED and expiry_comes_from_template(session):
        return f'Its template\'s maxLifetime is over. Run "kubectl vdi delete {name}", and then this again.'
    if status.phase is Phase.EXPIRED and "expiresAt" not in patch:
        return "It has expired. Pass a later --expires."
    if status.reason == Reason.LOCKED or (status.phase is Phase.FAILED and not patch):
        return status.message
    if spec.state is not State.RUNNING and patch.get("schedule", spec.schedule):
        return f'It is {spec.state}, so its schedule is off until it is opened or you run "kubectl vdi resume {name}".'
    return None


def _merged_shares(current: Iterable[Share], tutors: Iterable[Share], covered: set[str]) -> list[Share]:
    """The student's own shares stay as they are, and each tutor's keeps its place."""
    wanted = {guest_of(share): share for share in tutors}
    shares = []
    for share in current:
        guest = guest_of(share)
        if guest in wanted or guest not in covered:
            shares.append(wanted.get(guest, share))
    present = set(map(guest_of, shares))
    return shares + [share for guest, share in wanted.items() if guest not in present]


def _share_changes(before: Iterable[Share], after: Iterable[Share]) -> list[str]:
    old, new = ({guest_of(share): share for share in shares} for shares in (before, after))
    return [
        f"share with {guest}: {_access(old.get(guest))} -> {_access(new.get(guest))}"
        for guest in old | new
        if old.get(guest) != new.get(guest)
    ]


def _access(share: Share | None) -> str:
    return _shown(share and f"{share.access}{' for a time' if share.expires_at else ''}")


def _shown(value: object) -> str:
    return "(none)" if value is None else str(value)


def _merge_patch(before: Json, after: Json) -> Json:
    """The JSON merge patch that turns `before` into `after`."""
    patch: Json = {}
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if old != new:
            patch[name] = _merge_patch(old, new) if isinstance(old, dict) and isinstance(new, dict) else new
    return patch
