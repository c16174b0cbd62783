"""The writes that create, start, stop and share a session.

Nothing here checks permissions. The CLI writes as its user, so the API server checks them, and the gateway checks
them before it calls these functions.
"""

import asyncio
import itertools
import secrets
from collections.abc import Container
from datetime import UTC, datetime
from weakref import WeakValueDictionary

import tenacity

from vdi_operator.actions import suspension
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import RESTART_ANNOTATION, STOP_ANNOTATION, WAKE_ANNOTATION, digest
from vdi_operator.api.resources import OWN_USER_REVIEWS, SESSIONS
from vdi_operator.api.session import MAX_SHARES, Session, Share, State, read_session
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.policy.stop_request import stop_value

MAX_STEM = 54
"""A session's name is a stem, a hyphen and 8 digits of a hash, and may have 63 characters."""

# One attempt can itself be long, such as one that waits for a desktop to stop.
_LEAST_ATTEMPTS = 20
# This stays under the minute after which a proxy in front of the gateway usually gives up.
_LEAST_RETRY_SECONDS = 40

retry_on_conflict = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.code == 409),
    # The pauses grow until the writers seldom overlap, however many they are and however slow the API server is.
    wait=tenacity.wait_random_exponential(multiplier=0.05, max=2),
    stop=tenacity.stop_after_attempt(_LEAST_ATTEMPTS) & tenacity.stop_after_delay(_LEAST_RETRY_SECONDS),
    reraise=True,
)
"""Decorates a function that reads an object and then writes it with a resourceVersion precondition."""

_share_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
"""By session UID. One process edits a session's shares in turn, so that its edits do not conflict."""


class TooManyShares(KubeError):
    """The session has as many shares as the CRD allows."""


def session_name(stem: str, user: str) -> str:
    """Derives a session's name from a template's name, or one that the user chose, and the user.

    The result is the same every time, so that a retained home returns, and differs between users of a namespace.
    """
    return f"{stem[:MAX_STEM].rstrip('.-')}-{digest(user, 8)}"


def title_of(name: str, user: str) -> str:
    """Returns the name that the user chose for a session. A name without their hash is returned as it is."""
    return name.removesuffix(f"-{digest(user, 8)}")


def free_stem(template: str, user: str, taken: Container[str]) -> str:
    """Returns the first of `<template>`, `<template>-2`, ... whose session name is not in `taken`."""
    plain, shortened = (template[:length].rstrip(".-") for length in (MAX_STEM, MAX_STEM - len("-999")))
    stems = itertools.chain([plain], (f"{shortened}-{number}" for number in itertools.count(2)))
    return next(stem for stem in stems if session_name(stem, user) not in taken)


def readable(body: Json) -> Session:
    """Parses a session, and raises if its spec is invalid."""
    session = read_session(body)
    if not isinstance(session, Session):
        raise KubeError(f'Session "{session.meta.name}" cannot be read: {session.problem}. Correct it.')
    return session


async def fetch(client: Client, key: Key, uid: str | None = None) -> Session:
    """Reads a session from the API server. With `uid`, a newer session of the same name counts as not found."""
    return readable(await fetch_body(client, key, uid))


async def fetch_body(client: Client, key: Key, uid: str | None = None) -> Json:
    body = await client.get(SESSIONS, key)
    if body is None or uid not in (None, Meta.read(body).uid):
        raise ApiError(404, "NotFound", f'There is no session "{key.name}" in namespace "{key.namespace}".')
    return body


async def create(client: Client, key: Key, spec: Json) -> Json:
    return await client.create(SESSIONS, {"metadata": key._asdict(), "spec": spec})


async def start(client: Client, session: Session, changes: Json | None = None) -> Json:
    """Starts the desktop, whatever stopped it. `changes` are merged into the spec in the same write."""
    patch = _start_patch({})
    patch["spec"] |= changes or {}
    return await client.merge(SESSIONS, session.meta, patch)


async def restart(client: Client, session: Session, annotations: Json | None = None) -> Json:
    """`annotations` are set in the same write, so that the next Pod is built with them."""
    status = session.status
    pod_uid = status.pod_uid or (status.checkpoint.pod_uid if status.checkpoint else None)
    patch = _start_patch({RESTART_ANNOTATION: pod_uid} | (annotations or {}))
    return await client.merge(SESSIONS, session.meta, patch)


async def stop(client: Client, session: Session, by: str | None = None) -> Json:
    """Stops the desktop until it is next opened or its schedule starts it. It hibernates if it can.

    An earlier wake is removed, because it would win if the operator saw both at once. Only the gateway, whose
    clock is the cluster's, gives `by`.
    """
    user, now = (by, datetime.now(UTC)) if by else await own_user_and_time(client)
    value = stop_value(now, user)
    annotations = {STOP_ANNOTATION: value, WAKE_ANNOTATION: None}
    return await client.merge(SESSIONS, session.meta, {"metadata": {"annotations": annotations}})


async def replace_pod(client: Client, session: Session) -> Json:
    """Restarts a running desktop unless the session has changed since it was read. This is no wake and no activity."""
    patch = {"metadata": {"annotations": {RESTART_ANNOTATION: session.status.pod_uid}}}
    return await client.merge(SESSIONS, session.meta, patch, if_unchanged=True)


async def suspend(client: Client, session: Session, by: str | None = None) -> Json:
    """`by` is the user to record as having done it. The default is the client's own user."""
    return await _set_state(client, session, State.SUSPENDED, by)


async def hibernate(client: Client, session: Session, by: str | None = None) -> Json:
    return await _set_state(client, session, State.HIBERNATED, by)


async def _set_state(client: Client, session: Session, state: State, by: str | None) -> Json:
    patch: Json = {"spec": {"state": state}}
    if session.spec.state is not state:
        patch |= suspension.record(session, state, by or (await own_user_and_time(client))[0])
    return await client.merge(SESSIONS, session.meta, patch)


async def own_user_and_time(client: Client) -> tuple[str | None, datetime]:
    """The time is the API server's, with this machine's microseconds to tell two stops in one second apart."""
    local = datetime.now(UTC)
    try:
        review = await client.create(OWN_USER_REVIEWS, {})
    except ApiError:
        return None, local  # A cluster that does not say who we are must not keep a desktop from stopping.
    now = datetime.fromisoformat(review["metadata"]["creationTimestamp"])
    return str(review["status"]["userInfo"]["username"]), now.replace(microsecond=local.microsecond)


async def edit(client: Client, session: Session, changes: Json) -> Json:
    """Merges changes other than `state` into the spec, unless the session has changed since it was read."""
    record = suspension.record(session, session.spec.state, suspension.suspended_by(session))
    return await client.merge(SESSIONS, session.meta, {"spec": changes} | record, if_unchanged=True)


async def share(client: Client, session: Session, wanted: Share) -> Json:
    """Adds a share, in place of any earlier one with the same user or group."""
    return await _replace_share(client, session, wanted, [wanted])


async def unshare(client: Client, session: Session, guest: Share) -> Json:
    return await _replace_share(client, session, guest, [])


async def _replace_share(client: Client, session: Session, guest: Share, added: list[Share]) -> Json:
    async with _share_locks.setdefault(session.meta.uid, asyncio.Lock()):
        return await _write_shares(client, session, guest, added)


@retry_on_conflict
async def _write_shares(client: Client, session: Session, guest: Share, added: list[Share]) -> Json:
    live, now = await fetch(client, session.meta.key, session.meta.uid), datetime.now(UTC)
    shares = [
        entry for entry in live.spec.shared_with if (entry.user, entry.group) != (guest.user, guest.group)
    ]
    if len(shares + added) > MAX_SHARES:
        # An expired share stays until its place is needed, so that its guest can be told that it has ended.
        shares = [entry for entry in shares if entry.expires_at is None or entry.expires_at > now]
    if len(shares + added) > MAX_SHARES:
        raise TooManyShares(
            f"A desktop can have at most {MAX_SHARES} shares. Remove one, or share with a group."
        )
    return await edit(client, live, {"sharedWith": [entry.to_json() for entry in shares + added] or None})


def _start_patch(annotations: Json) -> Json:
    return {
        "metadata": {"annotations": annotations | {WAKE_ANNOTATION: secrets.token_hex(8)}},
        "spec": {"state": State.RUNNING},
    }
