"""Writes as values, so that a pure planner can ask for them. `apply.py` sends them."""

from collections.abc import Mapping
from dataclasses import dataclass

from vdi_operator.api.meta import Json, Key, Meta, Resource


@dataclass(frozen=True, slots=True)
class Create:
    resource: Resource
    body: Json

    @property
    def key(self) -> Key:
        return Key(self.body["metadata"]["namespace"], self.body["metadata"]["name"])


@dataclass(frozen=True, slots=True)
class Patch:
    """Sets the values at JSON pointers. It fails if the object has changed since `meta` was read."""

    resource: Resource
    meta: Meta
    fields: Mapping[str, object]

    @property
    def key(self) -> Key:
        return self.meta.key


@dataclass(frozen=True, slots=True)
class MergeMetadata:
    """Like `Patch`, but leaves the labels and annotations that it does not name. None removes one."""

    resource: Resource
    meta: Meta
    metadata: Json

    @property
    def key(self) -> Key:
        return self.meta.key


@dataclass(frozen=True, slots=True)
class Delete:
    """Deletes the object with that UID. With `if_unchanged`, it fails if the object has changed since it was read."""

    resource: Resource
    meta: Meta
    if_unchanged: bool = False
    foreground: bool = False
    """If true, the object stays until its dependents are gone."""

    @property
    def key(self) -> Key:
        return self.meta.key


Write = Create | Patch | MergeMetadata | Delete
