"""Removes what a target picks, for `vdi purge`. `purge_targets.py` has the targets.

A purge works like a controller: each round lists the cluster again and removes what can go next. It keeps no
state in the cluster, so a second run carries on where the first one ended. It removes only what the caller
confirmed. A session that appears later is reported and left alone, together with its home.

To purge one more kind of thing, add it to `Kind`, `find` and `remove` in `actions/user_resources.py`, and to
`_WAITS_FOR` if it must go after another. Holds, near matches and `--unused-for` then cover it too.
"""

import asyncio
import time
from datetime import timedelta
from typing import NamedTuple

from vdi_operator.actions import user_resources
from vdi_operator.actions.user_resources import Inventory, Kind, ResourceId, UserResource
from vdi_operator.api.meta import Json
from vdi_operator.api.names import MANAGED_SELECTOR, USER_ANNOTATION
from vdi_operator.api.resources import HOME_BACKUPS, PODS, PVCS, SESSIONS, TEMPLATES
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.holds import Holds
from vdi_operator.cli.kubectl import require_permissions
from vdi_operator.cli.purge_targets import Person, Target
from vdi_operator.cli.terminal import Failure, note
from vdi_operator.kube.errors import ApiError
from vdi_operator.kube.permissions import Permission

_SHOW_PROGRESS_AFTER_SECONDS = 3
# Kubernetes removes these finalizers by itself once the Pods are gone.
_BUILT_IN_FINALIZERS = {"foregroundDeletion", "kubernetes.io/pvc-protection"}
# A home has to wait until its session is gone, or the operator would create it again. Its backups go last, so
# that no new one is made.
_WAITS_FOR: dict[Kind, tuple[Kind, ...]] = {"Home": ("Session",), "Backup": ("Session", "Home")}


class Result(NamedTuple):
    seen: list[UserResource]
    """Every resource that any round picked."""
    remaining: dict[ResourceId, str]
    """Why each one that should be gone is not."""
    kept: set[ResourceId]
    """Those that the target no longer picked when their turn came, such as a home that was used meanwhile."""


class Purge:
    def __init__(self, cluster: Cluster, target: Target) -> None:
        self.holds = Holds(cluster.client)
        self._backups_are_hidden = False
        self._inventory = user_resources.find([], [], [])
        self._cluster = cluster
        self._target = target
        self._namespace = "" if cluster.flags.all_namespaces else cluster.namespace
        self._confirmed: set[ResourceId] = set()
        self._requested: set[ResourceId] = set()

    async def check_may_list(self) -> None:
        # Only Pods show that a home without a session is in use.
        resources = (SESSIONS, PVCS) if isinstance(self._target, Person) else (SESSIONS, PVCS, PODS)
        needed = [Permission("list", resource, self._namespace) for resource in resources]
        purpose = f"Searching {self._cluster.scope if self._namespace else 'all namespaces'}"
        await require_permissions(self._cluster, needed, purpose, "Nothing was removed.")

    async def list_resources(self) -> Inventory:
        sessions = await self._cluster.list_objects(SESSIONS)
        pvcs = await self._cluster.list_objects(PVCS, MANAGED_SELECTOR)
        self._inventory = user_resources.find(sessions, pvcs, await self._list_backups())
        return self._inventory

    async def _list_backups(self) -> list[Json]:
        """An installation or a role from before backups existed must still be able to purge."""
        try:
            return await self._cluster.list_objects(HOME_BACKUPS)
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            self._backups_are_hidden = error.code == 403
            return []

    async def may_miss_backups(self) -> bool:
        if not self._backups_are_hidden:
            return False
        templates = await unless_forbidden(self._cluster.list_objects(TEMPLATES))
        return templates is None or any(one["spec"].get("persistence", {}).get("backup") for one in templates)

    async def orphaned_pods(self) -> list[str]:
        """Names the person's desktops that have lost their session. Only the operator can stop those."""
        if not isinstance(self._target, Person):
            return []
        return [
            str(pod.meta.key)
            for pod in await self._cluster.list_pods(self._namespace)
            if pod.meta.annotations.get(USER_ANNOTATION) == self._target.user
            and SESSIONS.kind not in pod.meta.owners.values()
        ]

    async def dry_run(self, resources: list[UserResource]) -> None:
        """Fails if the API server would deny any of the removals, so that a purge is not left half done."""
        denials: dict[str, str] = {}
        for resource in resources:
            try:
                await user_resources.remove(self._cluster.client, resource, dry_run=True)
            except ApiError as error:
                if error.code not in (400, 403, 422):  # Admission denies a request with any of these codes.
                    raise
                denials.setdefault(resource.kind, f"You may not remove {resource}: {str(error).rstrip('.')}.")
        if denials:
            raise Failure(f"Nothing was removed. {' '.join(denials.values())}")

    async def remove(self, confirmed: list[UserResource], max_wait: timedelta) -> Result:
        seen = {resource.id: resource for resource in confirmed}
        self._confirmed = set(seen)
        purged_sessions = {resource.home_id for resource in confirmed if resource.kind == "Session"}
        reported: set[ResourceId] = set()
        began = time.monotonic()
        while True:
            present, kept = await self._list_again()
            seen |= {resource.id: resource for resource in present if resource.id not in seen}
            # The operator may have made a confirmed session's home, or backed it up, after the list was shown.
            self._confirmed |= {
                r.id for r in present if r.kind in _WAITS_FOR and r.home_id in purged_sessions
            }
            new_sessions = {r.home_id for r in present if r.kind == "Session" and r.id not in self._confirmed}
            pending = [
                r
                for r in present
                if r.id in self._confirmed and r.home_id not in new_sessions and not self.holds.on(r.user)
            ]
            if await self._remove_due(pending, present):
                continue
            waited = time.monotonic() - began
            # Removing a share takes effect at once. One that is still here was put back, and waiting will not help.
            # Nor will it help with an erase that has failed.
            is_stuck = all(resource.kind == "Share" or self._erase_failure(resource) for resource in pending)
            if is_stuck or waited >= max_wait.total_seconds():
                return Result(
                    list(seen.values()), {r.id: await self._why_it_remains(r) for r in present}, kept
                )
            if waited > _SHOW_PROGRESS_AFTER_SECONDS:
                for resource in pending:
                    if resource.id in self._requested and resource.id not in reported:
                        note(f"{waited:4.0f}s  {await self._why_it_remains(resource)}")
                        reported.add(resource.id)
            await asyncio.sleep(min(0.1 + waited / 10, 2))

    async def _list_again(self) -> tuple[list[UserResource], set[ResourceId]]:
        """Returns what should be gone and is not, and which confirmed resources the target no longer picks."""
        inventory = await self.list_resources()
        picked = await self._target.pick(inventory)
        await self.holds.refresh()
        if isinstance(self._target, Person):
            return picked, set()
        # One more unused home is no news, as a new session of someone who is leaving would be.
        wanted = {resource.id for resource in picked} & self._confirmed | self._requested
        present = [resource for resource in inventory.resources if resource.id in wanted]
        return present, {resource.id for resource in inventory.resources} & self._confirmed - wanted

    async def _remove_due(self, pending: list[UserResource], present: list[UserResource]) -> bool:
        """Removes what need not wait for something else. Returns True if there was any."""
        blockers, before = {(resource.kind, resource.home_id) for resource in present}, len(self._requested)
        for resource in pending:
            waits = any((kind, resource.home_id) in blockers for kind in _WAITS_FOR.get(resource.kind, ()))
            if resource.id in self._requested or waits:
                continue
            await self.holds.refresh_if_old()
            if not self.holds.on(resource.user) and await self._target.remove(resource):
                self._requested.add(resource.id)
        return len(self._requested) > before

    def _erase_failure(self, resource: UserResource) -> str | None:
        record = self._inventory.backups.get(resource.meta.key) if resource.kind == "Backup" else None
        if record is None or resource.id not in self._requested:
            return None
        failed = next((one for one in record.status.conditions if one.type == "BackupFailed"), None)
        return failed.message if failed and failed.observed_generation == record.meta.generation else None

    async def _why_it_remains(self, resource: UserResource) -> str:
        subject, meta, is_home = str(resource).capitalize(), resource.meta, resource.kind == "Home"
        if resource.id not in self._confirmed:
            return f"{subject} appeared meanwhile."
        if resource.id not in self._requested and (hold := self.holds.on(resource.user)):
            return f"{subject} is left. {hold}"
        if resource.kind == "Share":
            return f"{subject} was put back, perhaps from Git."
        if resource.kind == "Backup":
            if resource.id not in self._requested:
                return f"{subject} waits for that home to go."
            return (
                f"{subject} is not erased yet. {self._erase_failure(resource) or 'The operator does that.'}"
            )
        if resource.id not in self._requested and not meta.deleting:
            return f"{subject} waits for session {resource.session.name} to go."
        if finalizers := [name for name in resource.finalizers if name not in _BUILT_IN_FINALIZERS]:
            return f"{subject} is held by the finalizer {', '.join(finalizers)}."
        for pod in await self._cluster.list_pods(meta.namespace):
            if meta.uid in pod.meta.owners or (is_home and meta.key in pod.pvcs_in_use):
                state = "is shutting down" if pod.meta.deleting else "has not been deleted"
                if pod.finalizers:
                    state += f" and has the finalizer {', '.join(pod.finalizers)}"
                return f"{subject} is held by Pod {pod.meta.name}, which {state}."
        blocker = "a Pod that mounts it" if is_home else "its Pod or another object that it owns"
        return f"{subject} is held by {blocker}."
