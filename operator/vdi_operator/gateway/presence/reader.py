"""Lists who is connected to a desktop, from the cache of the replicas' records."""

from collections.abc import Callable

from vdi_operator.api.fields import Model
from vdi_operator.api.leases import CONNECTION_ANNOTATION, SESSION_ANNOTATION, Kind
from vdi_operator.api.session import Access
from vdi_operator.gateway.records import Record, Records
from vdi_operator.kube.index import Index
from vdi_operator.policy.access import Role


class Connected(Model):
    """One open window on a VNC desktop, or one person on an HTTP desktop."""

    id: str
    user: str
    role: Role
    access: Access | None


class PresenceReader:
    def __init__(self, records: Records) -> None:
        self._cache = records.cache
        self._by_session = Index(records.cache, _session_uid)
        self._by_replica = Index(records.cache, _replica_uid)
        self._by_kind = Index(records.cache, lambda record: record.kind)
        self._lists: dict[str, list[Connected]] = {}
        """By session UID. Each person on a desktop is sent its list, which must not be parsed for each of them."""
        self.on_change(lambda uid: self._lists.pop(uid, None))

    def replicas(self) -> list[Record]:
        return self._by_kind[Kind.REPLICA]

    def connected_to(self, session_uid: str) -> list[Connected]:
        """Returns the connections in their order of arrival."""
        if session_uid not in self._by_session:
            return []
        if session_uid not in self._lists:
            alive = {replica.meta.uid for replica in self.replicas()}
            self._lists[session_uid] = [
                Connected.model_validate_json(record.meta.annotations[CONNECTION_ANNOTATION])
                for record in sorted(self._by_session[session_uid], key=lambda record: record.meta.version)
                if _replica_uid(record) in alive
            ]
        return list(self._lists[session_uid])

    def connections_of(self, replica: Record) -> list[Record]:
        return self._by_replica[replica.meta.uid]

    def on_change(self, listener: Callable[[str], object]) -> None:
        """Calls `listener` with the UID of each session whose connections have changed."""

        def track(old: Record | None, new: Record | None) -> None:
            if old and new and old.meta.uid == new.meta.uid and new.kind == Kind.REPLICA:
                return  # This is a renewal.
            for record in filter(None, (old, new)):
                for changed in self.connections_of(record) if record.kind == Kind.REPLICA else [record]:
                    if uid := _session_uid(changed):
                        listener(uid)

        self._cache.track(track)


def _session_uid(record: Record) -> str | None:
    return record.meta.annotations.get(SESSION_ANNOTATION)


def _replica_uid(record: Record) -> str | None:
    return next(iter(record.meta.owners), None)
