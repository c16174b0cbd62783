"""Typed summaries of the objects that the CLI lists.

Unlike `read_session` and `read_template`, these validate nothing and read only a few fields. So an object that
this version cannot parse is still listed, completed and purged.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

from vdi_operator.api.meta import Json, Key, Meta


class ShareSummary(NamedTuple):
    user: str | None
    """None for a share with a group."""
    access: str


@dataclass(frozen=True, slots=True)
class SessionSummary:
    meta: Meta
    user: str
    template: str
    phase: str
    shares: tuple[ShareSummary, ...]
    body: Json
    """The whole object as the API server sent it, which is what `-o json` prints."""

    @classmethod
    def read(cls, body: Json) -> Self:
        spec = body["spec"]
        return cls(
            Meta.read(body),
            user=spec["user"],
            template=spec["template"],
            phase=body.get("status", {}).get("phase", "Pending"),
            shares=tuple(
                ShareSummary(share.get("user"), share.get("access", "View"))
                for share in spec.get("sharedWith", ())
            ),
            body=body,
        )


@dataclass(frozen=True, slots=True)
class TemplateSummary:
    name: str
    has_idle_timeout: bool
    enables_hibernation: bool
    makes_backups: bool

    @classmethod
    def read(cls, body: Json) -> Self:
        spec = body["spec"]
        return cls(
            name=body["metadata"]["name"],
            has_idle_timeout=bool(spec.get("lifecycle", {}).get("idleTimeout")),
            enables_hibernation=bool(spec.get("hibernation", {}).get("enabled")),
            makes_backups=bool(spec.get("persistence", {}).get("backup")),
        )


@dataclass(frozen=True, slots=True)
class PodSummary:
    meta: Meta
    ready: bool
    finalizers: tuple[str, ...]
    pvcs_in_use: frozenset[Key]
    """The PVCs that the Pod mounts. A Pod that has finished keeps none in use."""

    @classmethod
    def read(cls, body: Json) -> Self:
        meta, status = Meta.read(body), body.get("status", {})
        finished = status.get("phase") in ("Succeeded", "Failed")
        volumes = () if finished else body["spec"].get("volumes", ())
        sources = filter(None, (volume.get("persistentVolumeClaim") for volume in volumes))
        return cls(
            meta,
            ready=any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ())),
            finalizers=finalizers_of(body),
            pvcs_in_use=frozenset(Key(meta.namespace, source["claimName"]) for source in sources),
        )


def finalizers_of(body: Json) -> tuple[str, ...]:
    return tuple(body["metadata"].get("finalizers", ()))
