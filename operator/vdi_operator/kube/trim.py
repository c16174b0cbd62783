"""Drops the metadata that no server reads, before an object goes into a cache.

Kubernetes lets an object have 256 KiB of annotations and over 1 MB of labels, which take up to 15 times that once
they are parsed. Any user can put them on a session, and a template puts its annotations on every Pod. So a cached
object's metadata is incomplete, and a write must change single entries and never replace a map that is trimmed here.
"""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from vdi_operator.api import names
from vdi_operator.api.meta import Json, Resource
from vdi_operator.api.resources import GROUP, PODS, POLICIES, PVCS, SERVICES

_MOST_LABELS = 128
_MOST_OWNERS = 16
_LONGEST_VALUE = 512

_PREFIX = f"{GROUP}/"
_READ_ON_OWN_KINDS = {
    names.ACTIVITY_ANNOTATION,
    names.BACKUP_ANNOTATION,
    names.LOCKED_BY_ANNOTATION,
    names.RESET_SETTINGS_ANNOTATION,
    names.RESTART_ANNOTATION,
    names.STOP_ANNOTATION,
    names.SUSPENDED_BY_ANNOTATION,
    names.WAKE_ANNOTATION,
}
_CHILDREN = (PODS, PVCS, SERVICES, POLICIES)


def trimmed(resource: Resource, body: Mapping[str, Any]) -> Mapping[str, Any]:
    if resource.group == GROUP:
        return {**body, "metadata": _of_own_kind(body["metadata"])}
    if resource in _CHILDREN and "annotations" in body["metadata"]:
        return {**body, "metadata": _of_child(body["metadata"])}
    return body


def _of_own_kind(metadata: Json) -> Json:
    """People write these, so even what is under our own prefix can be of any number and length."""
    labels = metadata.get("labels", {})
    if len(labels) > _MOST_LABELS:
        # The gateway's label selectors read the others, so those are kept as far as the limit allows.
        ours_first = sorted(labels.items(), key=lambda label: _PREFIX not in label[0])
        labels = dict(islice(ours_first, _MOST_LABELS))
    annotations = {
        name: value if len(value) <= _LONGEST_VALUE else names.Abridged.of(value, _LONGEST_VALUE)
        for name, value in metadata.get("annotations", {}).items()
        if name in _READ_ON_OWN_KINDS
    }
    owners = [
        owner
        for owner in metadata.get("ownerReferences", ())[:_MOST_OWNERS]
        if len(owner["uid"]) + len(owner["kind"]) <= _LONGEST_VALUE
    ]
    return metadata | {"labels": labels, "annotations": annotations, "ownerReferences": owners}


def _of_child(metadata: Json) -> Json:
    annotations = {
        name: value
        for name, value in metadata["annotations"].items()
        if name.startswith(_PREFIX) or name in names.DO_NOT_DISRUPT
    }
    return metadata | {"annotations": annotations}
