"""Writes as values, so that a pure plan can ask for them."""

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


Write = Create | Patch | Delete
