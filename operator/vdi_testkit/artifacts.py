"""The folder that a failed test leaves behind: objects, events and logs."""

import shutil
from collections.abc import Callable
from pathlib import Path

import urllib3
import yaml

from vdi_testkit.clusters.base import Cluster
from vdi_testkit.kube import ApiError, Kube, Object, name_of
from vdi_testkit.namespaces import Namespaces

_LOG_TAIL = 500_000
_SUMMARY_LINES = 15


class Artifacts:
    """Add an operator's own kinds to `kinds`, and its log to `logs`."""

    def __init__(self, cluster: Cluster, kube: Kube, namespaces: Namespaces) -> None:
        # Secrets are left out, because the folder gets attached to CI runs.
        self.kinds = ["Pod", "PersistentVolumeClaim", "Service", "NetworkPolicy", "ResourceQuota", "Node"]
        self.logs: dict[str, Callable[[], str]] = {}
        self._cluster = cluster
        self._kube = kube
        self._namespaces = namespaces

    def write(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, read in self.logs.items():
            (folder / f"{name}.log").write_text(read(), encoding="utf-8")
        for log in self._cluster.log_files():
            if log.exists():
                (folder / log.name).write_bytes(log.read_bytes()[-_LOG_TAIL:])
        for namespace in self._namespaces.names:
            try:
                self._write_namespace(self._kube.within(namespace), folder / namespace)
            except (ApiError, urllib3.exceptions.HTTPError) as error:
                (folder / namespace / "incomplete.txt").write_text(f"{error}\n", encoding="utf-8")

    def _write_namespace(self, kube: Kube, folder: Path) -> None:
        folder.mkdir()
        events = sorted(kube.list("Event"), key=lambda event: int(event["metadata"]["resourceVersion"]))
        (folder / "events.txt").write_text("".join(map(_event_line, events)), encoding="utf-8")
        for pod in kube.list("Pod"):
            for container in pod["spec"]["containers"]:
                try:
                    log = kube.open(
                        "GET", f"{kube.path('Pod', name_of(pod), 'log')}?container={container['name']}"
                    )
                except ApiError:  # The container never ran.
                    continue
                (folder / f"{name_of(pod)}.{container['name']}.log").write_bytes(log.data)
        for kind in self.kinds:
            if objects := kube.list(kind):
                for obj in objects:
                    obj["metadata"].pop("managedFields", None)
                text = yaml.safe_dump_all(objects, allow_unicode=True)
                (folder / f"{kind}.yaml").write_text(text, encoding="utf-8")


def summary_of(folder: Path) -> str:
    """The folder's path and its latest events, for a CI system that keeps only a run's output."""
    lines = [str(folder)]
    for events in sorted(folder.glob("*/events.txt")):
        if latest := events.read_text(encoding="utf-8").splitlines()[-_SUMMARY_LINES:]:
            lines += [f"Latest events in {events.parent.name}:", *latest]
    return "\n".join(lines)


def _event_line(event: Object) -> str:
    about = f"{event['involvedObject']['kind']}/{event['involvedObject']['name']}"
    fields = [event["metadata"]["creationTimestamp"], event.get("type"), about, event.get("reason")]
    return f"{' '.join(map(str, fields))}: {event.get('message')}\n"
