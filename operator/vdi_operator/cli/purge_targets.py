"""What a purge is to remove: everything of one person, or the homes that nobody has used for a while.

A target picks from an inventory of everyone's resources. It is asked again in every round, so what no longer
qualifies by then is not removed.
"""

from dataclasses import dataclass, field
from datetime import datetime

from vdi_operator.actions import user_resources
from vdi_operator.actions.homes import HomeUse, pvc_name_of
from vdi_operator.actions.user_resources import Inventory, UserResource
from vdi_operator.api.home_backup import HomeBackup
from vdi_operator.api.meta import Key
from vdi_operator.api.names import child_name
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import read_session
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.unused_homes import list_uses


@dataclass
class Person:
    """Every resource of one user, in use or not."""

    cluster: Cluster
    user: str

    async def pick(self, inventory: Inventory) -> list[UserResource]:
        return [resource for resource in inventory.resources if resource.user == self.user]

    async def remove(self, resource: UserResource) -> bool:
        return await user_resources.remove(self.cluster.client, resource)


@dataclass
class UnusedHomes:
    """The homes that are unused since `cutoff`, of one user or of all, and whatever has such a home's `home_id`.

    That includes a home's stopped session, because the operator would give that session a new, empty home.
    """

    cluster: Cluster
    user: str | None
    cutoff: datetime
    uses: dict[Key, HomeUse] = field(default_factory=dict)
    """What the last `pick` saw."""
    _backups: dict[Key, HomeBackup] = field(default_factory=dict)
    _begun: set[tuple[Key, str]] = field(default_factory=set)
    """The `home_id` of each resource that has been removed. Its home was still unused at that moment."""

    async def pick(self, inventory: Inventory) -> list[UserResource]:
        self.uses = await list_uses(self.cluster, inventory.session_bodies, inventory.pvc_bodies)
        self._backups = inventory.backups
        theirs = [one for one in inventory.resources if one.kind != "Share" and self.user in (None, one.user)]
        homes = {one.home_id: self.uses[one.meta.key] for one in theirs if one.kind == "Home"}
        sessions = {one.home_id for one in theirs if one.kind == "Session"}
        return [
            one
            for one in theirs
            if self._qualifies(one, homes.get(one.home_id))
            or (one.home_id not in homes and one.home_id not in sessions and self._is_old_backup(one))
        ]

    def _is_old_backup(self, resource: UserResource) -> bool:
        """For the backups of a home that is gone. They may be the only copy of one that was in use until then."""
        since = self.unused_since(resource) if resource.kind == "Backup" else None
        return since is not None and since <= self.cutoff

    def unused_since(self, resource: UserResource) -> datetime | None:
        home = Key(resource.meta.namespace, child_name(resource.session.name, resource.user))
        if use := self.uses.get(home):
            return use.unused_since
        return self._backups[home].status.home_missing_since if home in self._backups else None

    def _qualifies(self, resource: UserResource, use: HomeUse | None) -> bool:
        # A session with a temporary home may have the name and the user of an earlier one that left a home.
        if resource.kind == "Session" and not (use and use.session):
            return False
        if use is None:
            return resource.home_id in self._begun
        if resource.home_id in self._begun and not (use.session or use.in_use):
            # The operator may not have noted yet what the status of the deleted session said.
            return use.pvc.last_used is None or use.pvc.last_used <= self.cutoff
        return use.is_unused_since(self.cutoff)

    async def remove(self, resource: UserResource) -> bool:
        """Every delete names the resourceVersion that was judged, so a start in the meantime makes it fail."""
        client = self.cluster.client
        if resource.kind in ("Home", "Backup"):
            # A new session takes its home back before the PVC's resourceVersion shows that.
            body = await client.get(SESSIONS, resource.session)
            if body and pvc_name_of(read_session(body)) == resource.meta.name:
                return False
        if removed := await user_resources.remove(client, resource, if_unchanged=True):
            self._begun.add(resource.home_id)
        return removed


Target = Person | UnusedHomes
