"""Follows RBAC's objects, to know where to ask about a person, and when to ask again.

Kubernetes cannot be asked in which namespaces someone has a permission. A SubjectAccessReview is about one namespace
or about all of them, and a SelfSubjectRulesReview needs the person's own credentials and also takes one namespace.
So the RoleBindings serve as a hint of which namespaces are worth a review. They never grant anything by themselves.

Another authorizer, such as a cloud's webhook, may grant what no RoleBinding shows. What it grants for the whole
cluster is found all the same, and what it grants in single namespaces only with `NamespaceDiscovery.REVIEWS`. It has
no watch, so the gateway needs to know of it: the API server marks a SelfSubjectRulesReview as incomplete if it has one.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from vdi_operator.api.meta import Key, Meta, Resource
from vdi_operator.api.names import digest
from vdi_operator.api.resources import GROUP, LOCKS, SESSIONS, TEMPLATES
from vdi_operator.gateway.multi_index import MultiIndex
from vdi_operator.gateway.optional_watch import OptionalWatch
from vdi_operator.gateway.settings import NamespaceDiscovery, Settings
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.kube.index import Index
from vdi_operator.kube.informer import Backoff
from vdi_operator.policy.access import Person

log = logging.getLogger(__name__)

_RBAC = "rbac.authorization.k8s.io"
_ROLES = Resource(_RBAC, "v1", "roles", "Role")
_ROLE_BINDINGS = Resource(_RBAC, "v1", "rolebindings", "RoleBinding")
_CLUSTER_ROLES = Resource(_RBAC, "v1", "clusterroles", "ClusterRole", namespaced=False)
_CLUSTER_BINDINGS = Resource(_RBAC, "v1", "clusterrolebindings", "ClusterRoleBinding", namespaced=False)
_OWN_RULES_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "selfsubjectrulesreviews", "SelfSubjectRulesReview", namespaced=False
)

# The permissions on which a portal's content depends. Other rules are not kept.
_VERBS = {SESSIONS: ("manage", "observe", "create"), TEMPLATES: ("use",), LOCKS: ("create", "list")}
# The API server's authorizer has a cache of its own, which may see a change after ours has.
_REPEAT_AFTER_SECONDS = 2
_AUTHORIZERS_CHECK_SECONDS = 300
# This outlasts every access review that the authorizer may still answer from.
_REMEMBER_CHANGES_SECONDS = 120


class _Rule(NamedTuple):
    verb: str
    resource: Resource


def _identity(body: Mapping[str, Any]) -> Meta:
    """Leaves out labels, annotations and owners, which any namespace's administrator can make megabytes of."""
    kept = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")
    return Meta.read({"metadata": {name: value for name, value in body["metadata"].items() if name in kept}})


@dataclass(frozen=True, slots=True)
class _Role:
    meta: Meta
    rules: tuple[_Rule, ...]
    rules_digest: str
    """Also covers the rules' `resourceNames`, which can be too many to keep."""

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        def covers(rule: Mapping[str, Any], field: str, value: str) -> bool:
            return not {value, "*"}.isdisjoint(rule.get(field) or ())

        rules = [
            (_Rule(verb, resource), rule.get("resourceNames"))
            for rule in body.get("rules") or ()
            if covers(rule, "apiGroups", GROUP)
            for resource, verbs in _VERBS.items()
            for verb in verbs
            if covers(rule, "resources", resource.plural) and covers(rule, "verbs", verb)
        ]
        distinct = tuple(dict.fromkeys(rule for rule, _ in rules))
        return cls(_identity(body), distinct, digest(repr(rules), 32) if rules else "")


@dataclass(frozen=True, slots=True)
class _Binding:
    meta: Meta
    role: Key
    """A ClusterRole's key has no namespace."""
    subjects: tuple[str, ...]

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        meta, role = _identity(body), body["roleRef"]
        subjects = tuple(_subject(one, meta.namespace) for one in body.get("subjects") or ())
        return cls(meta, Key(meta.namespace if role["kind"] == "Role" else "", role["name"]), subjects)


def _subject(subject: Mapping[str, str], namespace: str) -> str:
    if subject["kind"] == "ServiceAccount":
        return f"user system:serviceaccount:{subject.get('namespace') or namespace}:{subject['name']}"
    return f"{subject['kind'].lower()} {subject['name']}"


def subjects_of(person: Person) -> list[str]:
    """The names under which a binding or a share can refer to the person."""
    return [f"user {person.name}", *(f"group {group}" for group in person.groups)]


class RoleBindings:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._changed_at: dict[str, float] = {}
        self._client = client
        self._settings = settings
        self._roles, self._cluster_roles = Cache(_ROLES, _Role.read), Cache(_CLUSTER_ROLES, _Role.read)
        bindings = Cache(_ROLE_BINDINGS, _Binding.read), Cache(_CLUSTER_BINDINGS, _Binding.read)
        self._by_subject = MultiIndex(bindings[0], lambda binding: binding.subjects)
        self._by_role = [Index(cache, lambda binding: binding.role) for cache in bindings]
        self._watch = OptionalWatch(
            client,
            [self._roles, self._cluster_roles, *bindings],
            settings.watch_seconds,
            without="it asks about each person in every namespace",
        )
        self._has_other_authorizers: bool | None = None
        self._authorizers_known = asyncio.Event()
        self._listeners: list[Callable[[Iterable[str]], None]] = []
        for roles in (self._roles, self._cluster_roles):
            roles.track(self._follow_role)
        for cache in bindings:
            cache.track(self._follow_binding)

    def on_change(self, listener: Callable[[Iterable[str]], None]) -> None:
        """Calls `listener` with the subjects, as `subjects_of` names them, whose permissions may have changed."""
        self._listeners.append(listener)

    def changed_at(self, person: Person) -> float:
        """An access review about the person that is older than this may no longer hold."""
        changed = self._changed_at.keys() & subjects_of(person) if self._changed_at else ()
        return max((self._changed_at[subject] for subject in changed), default=-math.inf)

    def hints_are_complete(self) -> bool:
        """True if a person has a permission only in the `namespaces_for` it, unless they have it everywhere."""
        return (
            self._settings.namespace_discovery is NamespaceDiscovery.ROLE_BINDINGS
            and self._watch.is_current()
        )

    def reports_every_change(self) -> bool:
        """True if nobody can lose a permission without a call of the listeners."""
        return self.hints_are_complete() and self._has_other_authorizers is False

    def namespaces_for(self, person: Person, resource: Resource, *verbs: str) -> set[str]:
        """The namespaces in which a RoleBinding seems to give the person one of the verbs, if only on one object."""
        return {
            binding.meta.namespace
            for subject in subjects_of(person)
            for binding in self._by_subject[subject]
            if any(rule.resource == resource and rule.verb in verbs for rule in self._rules_of(binding))
        }

    async def started(self) -> None:
        await self._watch.started.wait()
        await self._authorizers_known.wait()

    async def run(self, namespaces: Sequence[str]) -> None:
        checking = asyncio.create_task(self._check_authorizers())
        try:
            await asyncio.gather(self._watch.run(namespaces), checking)
        finally:
            checking.cancel()

    async def _check_authorizers(self) -> None:
        backoff, body = Backoff(), {"spec": {"namespace": self._settings.system_namespace}}
        while True:
            try:
                others = bool((await self._client.create(_OWN_RULES_REVIEWS, body))["status"]["incomplete"])
            except KubeError as error:
                if not (isinstance(error, ApiError) and error.code == 403):
                    await backoff.wait(error)
                    continue
                others = True
            is_news = others and not self._has_other_authorizers
            if is_news and self._settings.namespace_discovery is NamespaceDiscovery.ROLE_BINDINGS:
                log.info(
                    "The cluster may have an authorizer besides RBAC. If that gives people rights to desktops in single"
                    " namespaces, set gateway.namespaceDiscovery to Reviews, or the portal will not find them."
                )
            self._has_other_authorizers = others
            self._authorizers_known.set()
            await asyncio.sleep(_AUTHORIZERS_CHECK_SECONDS)

    def _rules_of(self, binding: _Binding) -> tuple[_Rule, ...]:
        role = (self._roles if binding.role.namespace else self._cluster_roles).get(binding.role)
        return role.rules if role else ()

    def _follow_role(self, old: _Role | None, new: _Role | None) -> None:
        if (role := old or new) and (old.rules_digest if old else "") != (new.rules_digest if new else ""):
            bindings = [binding for index in self._by_role for binding in index[role.meta.key]]
            self._report({subject for binding in bindings for subject in binding.subjects})

    def _follow_binding(self, old: _Binding | None, new: _Binding | None) -> None:
        before, after = (
            {(one.role, subject) for subject in one.subjects} if one and self._rules_of(one) else set()
            for one in (old, new)
        )
        self._report({subject for _, subject in before ^ after})

    def _report(self, subjects: set[str]) -> None:
        def forget(changed_at: float) -> None:
            for subject in subjects:
                if self._changed_at.get(subject) == changed_at:
                    del self._changed_at[subject]

        def tell() -> None:
            self._changed_at |= dict.fromkeys(subjects, now := time.monotonic())
            asyncio.get_running_loop().call_later(_REMEMBER_CHANGES_SECONDS, forget, now)
            for listener in self._listeners:
                listener(subjects)

        if subjects and self._watch.started.is_set():
            tell()
            asyncio.get_running_loop().call_later(_REPEAT_AFTER_SECONDS, tell)
