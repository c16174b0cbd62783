"""Builds the CustomResourceDefinitions from the models. `make generate` writes them to crds/ and the chart."""

import yaml

from vdi_operator.api.fields import checked, rule
from vdi_operator.api.home_backup import HomeBackupSpec, HomeBackupStatus
from vdi_operator.api.lock import LockSpec
from vdi_operator.api.meta import Json, Resource
from vdi_operator.api.pool import PoolSpec, PoolStatus
from vdi_operator.api.resources import HOME_BACKUPS, LOCKS, POOLS, RESTORES, SESSIONS, TEMPLATES
from vdi_operator.api.restore import RestoreSpec, RestoreStatus
from vdi_operator.api.schema import structural_schema
from vdi_operator.api.session import SIZE_RULES, SessionSpec
from vdi_operator.api.status import SessionStatus
from vdi_operator.api.template import TemplateSpec

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def definitions() -> list[Json]:
    return [_session(), _template(), _pool(), _lock(), _restore(), _home_backup()]


def to_yaml(*documents: Json) -> str:
    class WithoutAnchors(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    return yaml.dump_all(documents, Dumper=WithoutAnchors, sort_keys=False, width=110, explicit_start=True)


def _session() -> Json:
    return _definition(
        SESSIONS,
        "A VDISession is one person's Linux desktop, with its home folder.",
        short_name="vdi",
        fields={
            "spec": structural_schema(SessionSpec) | {"description": "The desired state of the session."},
            # The API server applies the default of status.observedGeneration only if status has a default
            # too.
            "status": structural_schema(SessionStatus)
            | {"description": "The observed state of the session.", "default": {}},
        },
        columns=[
            _column("User", ".spec.user"),
            _column("Template", ".spec.template"),
            _column("Phase", ".status.phase"),
            _column("Reason", ".status.reason"),
            _AGE,
            _column("Pod", ".status.podName", wide=True),
            _column("Expires", ".status.expiresAt", wide=True),
            _column("URL", ".status.url", wide=True),
            _column("Message", ".status.message", wide=True),
        ],
        subresources={"status": {}},
        rules=SIZE_RULES,
    )


def _template() -> Json:
    return _definition(
        TEMPLATES,
        "A VDITemplate is a kind of desktop that an administrator offers, and that sessions start from.",
        short_name="vdit",
        fields={
            "spec": structural_schema(TemplateSpec)
            | {"description": "The image, defaults and limits of this kind of desktop."}
        },
        columns=[
            _column("Title", ".spec.displayName"),
            _column("Image", ".spec.image"),
            _column("Protocol", ".spec.display.protocol"),
            _AGE,
            _column("Description", ".spec.description", wide=True),
        ],
    )


def _pool() -> Json:
    return _definition(
        POOLS,
        "A VDIPool keeps desktops running in advance, for sessions with a temporary home to adopt.",
        short_name="vdip",
        fields={
            "spec": structural_schema(PoolSpec) | {"description": "The desired state of the pool."},
            "status": structural_schema(PoolStatus)
            | {"description": "The observed state of the pool.", "default": {}},
        },
        columns=[
            _column("Template", ".spec.template"),
            _column("Desired", ".spec.replicas", "integer"),
            _column("Ready", ".status.readyReplicas", "integer"),
            _column("Reason", ".status.reason"),
            _AGE,
            _column("Pulled", ".status.pulledNodes", "integer", wide=True),
            _column("Message", ".status.message", wide=True),
        ],
        subresources={
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.selector",
            },
        },
    )


def _lock() -> Json:
    return _definition(
        LOCKS,
        "A VDIUserLock ends one person's access and stops their desktops, until it is deleted.",
        short_name="vdilock",
        fields={"spec": structural_schema(LockSpec) | {"description": "Who is locked, and how."}},
        columns=[
            _column("User", ".spec.user"),
            _column("Hold", ".spec.hold", "boolean"),
            _AGE,
            _column("Message", ".spec.message", wide=True),
        ],
    )


def _restore() -> Json:
    return _definition(
        RESTORES,
        "A VDIRestore brings files back from the backups of a session's home. It runs once.",
        short_name="vdir",
        fields={
            "spec": structural_schema(RestoreSpec) | {"description": "What to restore. Immutable."},
            "status": structural_schema(RestoreStatus)
            | {"description": "The observed state of the restore.", "default": {}},
        },
        columns=[
            _column("Session", ".spec.session"),
            _column("Path", ".spec.path"),
            _column("Reason", ".status.reason"),
            _column("Folder", ".status.folder"),
            _AGE,
            _column("Message", ".status.message", wide=True),
        ],
        subresources={"status": {}},
    )


def _home_backup() -> Json:
    return _definition(
        HOME_BACKUPS,
        "A VDIHomeBackup is the operator's record of one home's backups. It has the name of the home's PVC.",
        short_name="vdib",
        fields={
            "spec": structural_schema(HomeBackupSpec) | {"description": "Whose home it is."},
            "status": structural_schema(HomeBackupStatus)
            | {"description": "The observed state of the home's backups.", "default": {}},
        },
        columns=[
            _column("Session", ".spec.session"),
            _column("User", ".spec.user"),
            _column("Last", ".status.lastBackup.time", "date"),
            _column("Reason", ".status.reason"),
            _column("Message", ".status.message", wide=True),
        ],
        subresources={"status": {}},
    )


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def _definition(
    resource: Resource,
    description: str,
    *,
    short_name: str,
    fields: Json,
    columns: list[Json],
    subresources: Json | None = None,
    rules: tuple[Json, ...] = (),
) -> Json:
    schema = {
        "description": description,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            **fields,
        },
        # The object's name is used as a label value, which may have at most 63 characters.
        **checked(
            rule("self.metadata.name.size() <= 63", "metadata.name may have at most 63 characters"), *rules
        ),
    }
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": columns,
        **({"subresources": subresources} if subresources else {}),
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {
                "kind": resource.kind,
                "listKind": f"{resource.kind}List",
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                "shortNames": [short_name],
                # Roles that predate a kind, or may not list it, would make `kubectl get desktops` fail.
                **({"categories": ["desktops"]} if resource in (SESSIONS, TEMPLATES, POOLS) else {}),
            },
            "versions": [version],
        },
    }
