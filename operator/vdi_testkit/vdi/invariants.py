"""The invariants of docs/architecture.md that show in a namespace's history."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

from vdi_testkit import conditions
from vdi_testkit.fakes.job_runner import is_job_pod
from vdi_testkit.kube import Kube, Object, name_of, uid
from vdi_testkit.proxy import Call
from vdi_testkit.vdi.sessions import CLAIM, SESSION_LABEL
from vdi_testkit.watcher import Watcher

_USER, _SESSION_UID = "vdi-operator.dev/user", "vdi-operator.dev/session-uid"


class History:
    """Watches one namespace for the length of a `with` block."""

    def __init__(self, kube: Kube) -> None:
        self._claims: list[Object] = []
        self._sessions: list[Object] = []
        self._pods: list[Object] = []
        self._with_two_pods: set[str] = set()
        self._live_pods = Watcher(kube, "Pod", self._on_pod)
        self._watchers = [
            self._live_pods,
            Watcher(kube, CLAIM, self._claims.append),
            Watcher(kube, "VDISession", self._sessions.append),
        ]

    def __enter__(self) -> Self:
        self._running = contextlib.ExitStack()
        for watcher in self._watchers:
            self._running.enter_context(watcher)
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def violations(self, writes: Iterable[Call]) -> list[str]:
        """Check the history and the operator's `writes`. Each line starts with the number of its invariant."""
        found = [*self._homes(), *self._mounts(), *self._finalizers(), *_forbidden(writes)]
        found += [f"3: {used} had two Pods" for used in self._with_two_pods]
        found += [f"7: {fault}" for fault in conditions.violations(list(self._sessions))]
        return sorted(set(found))

    def _on_pod(self, pod: Object) -> None:
        if not is_job_pod(pod):
            self._pods.append(pod)
        counts = Counter(used for other in self._live_pods.objects for used in _session_and_home(other))
        self._with_two_pods |= {used for used, count in counts.items() if count > 1}

    def _homes(self) -> Iterator[str]:
        policies = {
            uid(session): session["spec"]["persistence"]["reclaimPolicy"] for session in self._sessions
        }
        first_owners: dict[str, list[str]] = {}
        for claim in list(self._claims):
            owners = [owner["uid"] for owner in claim["metadata"].get("ownerReferences", [])]
            if first_owners.setdefault(uid(claim), owners) != owners:
                yield f"2: the owners of home {name_of(claim)} changed"
            if any(policies.get(owner) == "Retain" for owner in owners):
                yield f"1: home {name_of(claim)} would go with a session that retains it"
            if "deletionTimestamp" in claim["metadata"] and not owners:
                yield f"1: the retained home {name_of(claim)} was deleted"

    def _mounts(self) -> Iterator[str]:
        users = {uid(session): session["spec"]["user"] for session in self._sessions}
        homes = {name_of(claim): claim["metadata"].get("annotations", {}) for claim in self._claims}
        for pod in list(self._pods):
            labels = pod["metadata"].get("labels", {})
            for volume in pod["spec"].get("volumes", []):
                home = homes.get(volume.get("persistentVolumeClaim", {}).get("claimName"))
                mounter = labels.get(SESSION_LABEL), users.get(labels.get(_SESSION_UID, ""))
                if home and mounter[1] and (home.get(SESSION_LABEL), home.get(_USER)) != mounter:
                    yield f"2: Pod {name_of(pod)} mounted someone else's home"

    def _finalizers(self) -> Iterator[str]:
        for obj in (*self._sessions, *self._pods):
            if obj["metadata"].get("finalizers"):
                yield f"5: {name_of(obj)} has a finalizer"


def _session_and_home(pod: Object) -> Iterator[str]:
    """What a Pod must not share. The home counts separately, as a recreated session has a new UID."""
    if session := pod["metadata"].get("labels", {}).get(_SESSION_UID):
        yield f"session {session}"
    for volume in pod["spec"].get("volumes", []):
        if claim := volume.get("persistentVolumeClaim"):
            yield f"{'the Jobs of ' if is_job_pod(pod) else ''}home {claim['claimName']}"


def _forbidden(writes: Iterable[Call]) -> Iterator[str]:
    for call in writes:
        if call.resource in ("vdisessions", "vdirestores") and call.method != "DELETE":
            yield "5: the operator wrote a session or a restore"
        if call.method == "DELETE" and not json.loads(call.body or "{}").get("preconditions", {}).get("uid"):
            yield f"8: a delete of {call.resource} named no UID"
