"""Objects as the API server would send them."""

from datetime import UTC, datetime

from vdi_operator.api.session import read_session
from vdi_operator.api.template import read_template

NOW = datetime(2027, 1, 4, 9, 0, tzinfo=UTC)


def metadata(name="alice", **fields):
    stamp = {"uid": f"uid-of-{name}", "resourceVersion": "1", "creationTimestamp": NOW.isoformat()}
    return {"name": name, "namespace": "desktops", "generation": 1, **stamp, **fields}


def session(*, status=None, annotations=None, **spec):
    return read_session(
        {
            "metadata": metadata(annotations=annotations or {}),
            "spec": {"user": "alice@example.com", "template": "xfce", **spec},
            "status": status or {},
        }
    )


def template(**spec):
    return read_template({"metadata": metadata("xfce", namespace=""), "spec": {"image": "desktop:1", **spec}})


def stored(manifest, **status):
    """What comes back after creating `manifest`."""
    return manifest | {"metadata": metadata("child") | manifest["metadata"], "status": status}
