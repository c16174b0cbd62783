"""What a plan can ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from vdi_operator.api.meta import Json, Key, Meta, Resource
from vdi_operator.rules.problem import Problem


@dataclass(frozen=True, slots=True)
class Create:
    """Makes the object or, if one has the name already, brings that into the next snapshot."""

    resource: Resource
    body: Json

    @property
    def key(self) -> Key:
        return Key(self.body["metadata"]["namespace"], self.body["metadata"]["name"])


@dataclass(frozen=True, slots=True)
class Patch:
    resource: Resource
    meta: Meta
    fields: Mapping[str, object]

    @property
    def key(self) -> Key:
        return self.meta.key


@dataclass(frozen=True, slots=True)
class Delete:
    resource: Resource
    meta: Meta
    if_unchanged: bool = False

    @property
    def key(self) -> Key:
        return self.meta.key


@dataclass(frozen=True, slots=True)
class ReadWarning:
    meta: Meta


Write = Create | Patch | Delete
Step = Write | ReadWarning


@dataclass(frozen=True, slots=True)
class Part:
    """The plan for one child. With no step and no blocker, the child is in place."""

    step: Step | None = None
    blocker: Problem | None = None
    """Keeps a desktop from starting."""
    notice: Problem | None = None
    """Worth reporting, but keeps nothing from starting."""
    retry: bool = False
    """No watch will say when the problem is gone."""
    deadline: datetime | None = None

    @property
    def in_place(self) -> bool:
        return self.step is None and self.blocker is None


NOTHING_TO_DO = Part()
