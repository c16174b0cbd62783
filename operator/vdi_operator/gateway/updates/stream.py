"""One open page: what it shows, which parts of that may be out of date, and the message that brings it up to date."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from vdi_operator.api.meta import Key
from vdi_operator.gateway.api.backup_access import may_use_backups
from vdi_operator.gateway.api.catalogue import template_views
from vdi_operator.gateway.api.homes import home_views
from vdi_operator.gateway.api.session_list import continue_token, entries_of, named_sessions
from vdi_operator.gateway.api.views import account_view
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.discovery import NO_OVERSIGHT, Startable
from vdi_operator.gateway.listing.entries import NO_FILTER, Entry
from vdi_operator.gateway.listing.listing import BY_KEY
from vdi_operator.gateway.listing.person_list import PersonList, audiences_of
from vdi_operator.gateway.pacer import Pacer
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.updates.models import Subscription
from vdi_operator.gateway.updates.paging import read_page
from vdi_operator.gateway.updates.permissions import Permissions
from vdi_operator.gateway.updates.restore_watch import RestoreWatch
from vdi_operator.gateway.updates.shared_views import SharedViews
from vdi_operator.gateway.updates.topics import About, Topic, pool_topic
from vdi_operator.policy.access import Grant

_OUT_OF_TOUCH = "The gateway has lost touch with the cluster. What you see may be out of date."
_NO_PERMISSIONS = "The cluster does not answer, so templates and other people's desktops may be missing."

# The parts of a stream, as bits.
_ACCOUNT, _STATE, _OWN, _PAGE, _SUMMARY, _HOMES, _TEMPLATES, _LOCKS = (1 << bit for bit in range(8))
_ALL_PARTS = (1 << 8) - 1
_PARTS = {
    About.STATE: _STATE,
    About.NAMESPACES: _STATE,
    About.TEMPLATES: _HOMES | _TEMPLATES,
    About.POOL: _TEMPLATES,
    About.LOCKS: _LOCKS,
    About.OWNER: _OWN | _HOMES | _TEMPLATES,
}


class Sources(NamedTuple):
    services: Services
    views: SharedViews
    restores: RestoreWatch
    pacer: Pacer


class Stream:
    def __init__(self, sources: Sources, principal: Principal, asked: Subscription) -> None:
        """Raises HttpError if the subscription is not valid."""
        self.principal = principal
        self.uid = asked.uid
        self.is_home = asked.view == "home" and asked.uid is None
        self.permissions: Permissions | None = None
        self.has_new_topics = False
        self._sources = sources
        self._filter, self._position = asked.filter(), asked.position()
        self.is_confined = asked.uid is not None or principal.session_uids is not None
        self.shows_by_permission = self.is_confined or not self.is_home
        """False for a home page, which shows a shared desktop as its share gives it, even to an administrator."""
        self._review_failed = False
        self._outdated = _ALL_PARTS
        self._outdated_sessions: set[str] = set()
        self._sent: dict[str, int | None] = {}
        """The hash of each field's last value."""
        self._shown: dict[str, int | None] = {}
        """The hash of each shown session's last view, by its UID."""
        self._own: list[str] = []
        self._list: PersonList | None = None
        self._next_key: Key | None = None

    def set_permissions(self, permissions: Permissions | None) -> bool:
        """None says that they are unknown. Returns whether that changes anything."""
        before = self.permissions, self._review_failed
        self.permissions, self._review_failed = permissions, permissions is None
        if before == (self.permissions, self._review_failed):
            return False
        self._outdated |= _ALL_PARTS & ~_ACCOUNT
        if permissions is None or permissions.is_privileged() or (before[0] and before[0].is_privileged()):
            self._outdated_sessions.update(self._shown)
        return True

    @property
    def is_filtered(self) -> bool:
        return self._filter != NO_FILTER

    def confined_to(self) -> Sequence[str]:
        return [self.uid] if self.uid is not None else self.principal.session_uids or ()

    def topics(self) -> set[Topic]:
        topics = {
            Topic(About.STATE),
            *(Topic(About.SESSION, uid) for uid in (*self._shown, *self.confined_to())),
        }
        if self.uid is None:
            topics.add(Topic(About.OWNER, self.principal.person.name))
            topics.add(Topic(About.TEMPLATES if self.is_home else About.LOCKS))
        if self.permissions:
            topics |= _pool_topics(
                self.permissions.startable, self._sources.services.settings.session_namespaces
            )
        if self.permissions and self.permissions.oversight:
            topics.add(Topic(About.NAMESPACES))
        # A plain list of shared desktops has no counts by status, so a status on another page is no news to it.
        about = About.MEMBERS if self.is_home and not self.is_filtered else About.DETAILS
        return topics | {Topic(about, audience) for audience in (self._list.audiences if self._list else ())}

    def mark(self, topic: Topic, first_key: Key | None) -> None:
        """For an audience, `first_key` is the lowest key among the sessions that have changed."""
        if topic.about is About.SESSION:
            self._outdated_sessions.add(topic.name)
            self._outdated |= _OWN if self.is_confined else 0
        elif first_key is None:
            self._outdated |= _PARTS[topic.about]
        else:
            self._outdated |= _SUMMARY if self._next_key and first_key > self._next_key else _PAGE

    async def next_message(self, *, is_in_touch: bool) -> str | None:
        """Returns the JSON of an `Update`, or None if nothing differs from what the client has."""
        parts, self._outdated, services = self._outdated, 0, self._sources.services
        fields: dict[str, str] = {}
        if parts & _ACCOUNT:
            fields["heartbeatSeconds"] = str(services.settings.ping_seconds)
            fields["account"] = account_view(self.principal).model_dump_json()
        if parts & _STATE:
            fields |= self._state(is_in_touch)
        if parts & _OWN:
            fields |= self._read_own()
        if parts & (_OWN | _PAGE):
            fields["page"] = self._read_page()
        if parts & (_OWN | _PAGE | _SUMMARY):
            fields["summary"] = self._summary()
        if parts & _LOCKS and not self.is_home and self.uid is None:
            may_list = self.permissions and self.permissions.may_list_locks
            fields["locks"] = self._sources.views.locks() if may_list else "null"
        if parts & (_OWN | _STATE) and self.uid is not None:
            fields["restoresVersion"] = json.dumps(self._restores_version(self.uid))
        if parts & (_OWN | _TEMPLATES) and self.is_home:
            await self._sources.pacer.pause()
            fields["templates"] = self._templates()
        if parts & (_OWN | _HOMES) and self.is_home:
            fields["homes"] = _encode(home_views(services, self.principal))

        news = {name: value for name, value in fields.items() if _differs(self._sent, name, value)}
        if views := await self._changed_views():
            news["sessions"] = f"[{','.join(views)}]"
        return "{" + ",".join(f'"{name}":{value}' for name, value in news.items()) + "}" if news else None

    def _state(self, is_in_touch: bool) -> dict[str, str]:
        lister, held = self._sources.services.lister, self.permissions
        # The owner or the guest of a single session needs no review.
        needs_review = not (self.is_confined and all(map(self._grant, self.confined_to())))
        lacks_permissions = self._review_failed and needs_review
        # A home page offers Overview only if it has something in it. An open Overview stays when it runs empty.
        oversees = held and (
            held.oversight.covers_a_session(lister) if self.is_home else bool(held.oversight)
        )
        state = {
            "announcement": lister.announcement(),
            "problem": _OUT_OF_TOUCH if not is_in_touch else _NO_PERMISSIONS if lacks_permissions else None,
            "permissions": {"oversees": oversees, "mayLock": held.may_lock}
            if held and not held.is_partial and self.uid is None
            else None,
        }
        return {name: json.dumps(value) for name, value in state.items()}

    def _read_own(self) -> dict[str, str]:
        """Makes the person's list anew, which takes no look at any session but their own."""
        services, person = self._sources.services, self.principal.person
        if (named := named_sessions(services.lister, self.principal, self.uid)) is not None:
            audiences, singles = [], [one for one in entries_of(services, named) if self._grant(one.uid)]
        else:
            oversight = self.permissions.oversight if self.permissions and not self.is_home else NO_OVERSIGHT
            audiences = audiences_of(person, oversight)
            singles = entries_of(services, services.lister.sessions_of(person.name))
        own: list[Entry] = []
        if self.is_home:
            own = sorted((entry for entry in singles if entry.owner == person.name), key=BY_KEY)
            singles = [entry for entry in singles if entry.owner != person.name]
        # Without the person's permissions, an Overview would pass off their own desktops as all that there are.
        is_known = self.is_home or self.is_confined or self.permissions
        self._list = PersonList(services.index, self._filter, audiences, singles, own) if is_known else None
        self._own, self.has_new_topics = [entry.uid for entry in own], True
        return {"own": json.dumps(self._own)} if self.is_home else {}

    def _read_page(self) -> str:
        page, previous = read_page(self._list, self._position) if self._list else (None, None)
        paged = [entry.uid for entry in page.entries] if page else []
        self._next_key = page.next_key if page else None
        if self._shown.keys() != (uids := {*self._own, *paged}):
            self._outdated_sessions |= uids - self._shown.keys()
            self._shown, self.has_new_topics = {uid: self._shown.get(uid) for uid in uids}, True
        earlier = {"previous": str(previous)} if previous else {}
        return json.dumps(page and {"uids": paged, "continue": continue_token(page), **earlier})

    def _summary(self) -> str:
        if (listed := self._list) is None:
            return "null"
        details = {} if self.is_home else {"counts": listed.counts(), "rosters": listed.rosters()}
        return json.dumps({"total": listed.total(), **details})

    def _templates(self) -> str:
        lister, held = self._sources.services.lister, self.permissions
        return _encode(template_views(lister, self.principal.person.name, held.startable)) if held else "null"

    async def _changed_views(self) -> list[str]:
        uids, self._outdated_sessions, views = self._outdated_sessions & self._shown.keys(), set(), []
        for count, uid in enumerate(uids):
            if count and not self._sources.views.has(uid):
                await self._sources.pacer.pause()
            # If a session or a share has ended meanwhile, the index reports that next.
            if session := self._sources.services.lister.session_with_uid(uid):
                view = self._sources.views.session(
                    self.principal, session, *self._permissions_on(session.meta.namespace, uid)
                )
                if view and _differs(self._shown, uid, view):
                    views.append(view)
        return views

    def _permissions_on(self, namespace: str, uid: str) -> tuple[bool, bool]:
        held = self.permissions if self.shows_by_permission else None
        return held.on(namespace, uid) if held else (False, False)

    def _grant(self, uid: str) -> Grant | None:
        services = self._sources.services
        if (session := services.lister.session_with_uid(uid)) is None:
            return None
        permissions = self._permissions_on(session.meta.namespace, uid)
        return services.authorizer.grant_without_review(self.principal, session, *permissions)

    def _restores_version(self, uid: str) -> str | None:
        grant = self._grant(uid)
        return self._sources.restores.version(uid) if grant and may_use_backups(grant) else None


def _pool_topics(startable: Startable, offered: Sequence[str]) -> set[Topic]:
    """Someone who may start desktops in every namespace does not get a topic for each."""
    is_everywhere = len(startable) == len(offered)
    pools = {
        ("" if is_everywhere else namespace, template)
        for namespace, usable in startable
        for template in ([""] if usable is None else usable)
    }
    return {pool_topic(*pool) for pool in pools}


def _differs(sent: dict[str, int | None], name: str, value: str) -> bool:
    """Notes the value as sent. Only its hash is kept, which saves each stream a copy of all that it shows."""
    before, sent[name] = sent.get(name), hash(value)
    return before != sent[name]


def _encode(models: Iterable[BaseModel]) -> str:
    return f"[{','.join(model.model_dump_json() for model in models)}]"
