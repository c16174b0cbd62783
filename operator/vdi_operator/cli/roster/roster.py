"""The session that a roster gives each of its people.

A session's name comes from the roster's name and the user's alone. So no other row can change it, and a student
who leaves and returns gets their home back.

Each session has an annotation that lists what the roster set, as `kubectl apply` keeps one. A later run then knows
a tutor's share that is no longer wanted from one that the student made.
"""

import copy
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vdi_operator.actions.sessions import session_name
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import ROSTER_FIELDS_ANNOTATION, ROSTER_LABEL, STOP_ANNOTATION
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Share
from vdi_operator.cli.roster.class_list import Person
from vdi_operator.cli.roster.columns import BadList
from vdi_operator.policy.stop_request import AT_CREATION

MAX_NAME = 30
"""This leaves 23 characters of a session's name for its user's."""
HOME_SIZE = "persistence.size"
FIELDS = (
    "template",
    "schedule.start",
    "schedule.keepFor",
    "timeZone",
    "resources.cpu",
    "resources.memory",
    "resources.gpu",
    HOME_SIZE,
    "timeout",
    "expiresAt",
)
"""The paths in a spec that a roster can set, besides shares."""


@dataclass(frozen=True, slots=True)
class Roster:
    name: str
    fields: Mapping[str, object]
    """The values that the flags give, by their path in `FIELDS`."""
    tutors: tuple[Share, ...] = ()

    def session_of(self, user: str) -> str:
        """Such as lab-ada-adams-e2b2d367. The words are for a lecturer, and the hash tells two Adas apart."""
        own_part = re.split("[:#]", user.partition("@")[0])[-1]
        letters = unicodedata.normalize("NFKD", own_part.replace("'", "")).encode("ascii", "ignore").decode()
        return session_name("-".join([self.name, *re.findall("[a-z0-9]+", letters.lower())]), user)

    def shares_for(self, user: str) -> list[Share]:
        return [share for share in self.tutors if share.user != user]

    def spec_for(self, user: str) -> Json:
        shares = [share.to_json() for share in self.shares_for(user)]
        return {"user": user} | nested(self.fields) | ({"sharedWith": shares} if shares else {})

    def metadata_for(self, user: str) -> Json:
        """The label and the annotation that every run keeps up to date."""
        covered = sorted([*self.fields, *map(guest_of, self.shares_for(user))])
        return {
            "labels": {ROSTER_LABEL: self.name},
            "annotations": {ROSTER_FIELDS_ANNOTATION: json.dumps(covered)},
        }

    def manifest_for(self, user: str, namespace: str | None) -> Json:
        metadata: Json = self.metadata_for(user) | {"name": self.session_of(user)}
        metadata["annotations"][STOP_ANNOTATION] = AT_CREATION
        return {
            "apiVersion": SESSIONS.api_version,
            "kind": SESSIONS.kind,
            "metadata": metadata | ({"namespace": namespace} if namespace else {}),
            "spec": self.spec_for(user),
        }

    def users_by_session(self, people: Iterable[Person]) -> dict[str, str]:
        """Names each person's session, in the order of the users. Renaming one of a pair would not be stable."""
        owners: dict[str, Person] = {}
        for person in sorted(people):
            name = self.session_of(person.user)
            if (other := owners.setdefault(name, person)).user != person.user:
                raise BadList(
                    f'Line {person.line}: by chance, "{person.user}" would get the same session name as'
                    f' "{other.user}" on line {other.line}. Put one of them into a roster with another name.'
                )
        return {name: person.user for name, person in owners.items()}


def guest_of(share: Share) -> str:
    return f"user {share.user}" if share.user else f"group {share.group}"


def covered_before(meta: Meta) -> set[str]:
    """The fields and guests that the last run set. A session's owner can write anything in their place."""
    try:
        listed = json.loads(meta.annotations.get(ROSTER_FIELDS_ANNOTATION, "[]"))
    except (ValueError, RecursionError):
        return set()
    return {entry for entry in listed if isinstance(entry, str)} if isinstance(listed, list) else set()


def nested(fields: Mapping[str, object], base: Json | None = None) -> Json:
    """Puts values at their dotted paths in a copy of `base`. None removes one, and a parent that it leaves empty."""
    spec = copy.deepcopy(base or {})
    for path, value in fields.items():
        parent, _, name = path.rpartition(".")
        holder = spec.setdefault(parent, {}) if parent else spec
        holder[name] = value
        if value is None:
            del holder[name]
        if parent and not holder:
            del spec[parent]
    return spec


def value_at(spec: Json, path: str) -> object:
    parent, _, name = path.rpartition(".")
    return (spec.get(parent, {}) if parent else spec).get(name)
