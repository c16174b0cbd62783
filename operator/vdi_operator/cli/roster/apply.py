"""Brings a namespace in line with a roster: plans, has the API server try each write, shows the plan, and writes."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from vdi_operator.actions.locks import list_locks
from vdi_operator.actions.sessions import readable, retry_on_conflict
from vdi_operator.api.lock import fold_case
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import ROSTER_LABEL
from vdi_operator.api.resources import SESSIONS, TEMPLATES
from vdi_operator.api.session import Session, SessionSpec
from vdi_operator.api.status import SessionStatus
from vdi_operator.api.template import Template, read_template
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.losses import stop_empties_home
from vdi_operator.cli.roster.plan import Action, Planner, Step
from vdi_operator.cli.roster.roster import Roster
from vdi_operator.cli.selection import count_sessions
from vdi_operator.cli.terminal import Failure, confirm, note, say, table
from vdi_operator.kube.client import Client, path_of
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.policy.access import share_exceeds_template
from vdi_operator.policy.formatting import format_time
from vdi_operator.policy.schedule import describe_schedule, scheduled_starts
from vdi_operator.policy.start import validate_session

_WRITES_AT_ONCE = 8
_DONE = {Action.CREATE: "created", Action.CHANGE: "changed", Action.REMOVE: "removed"}


async def apply_roster(
    cluster: Cluster, roster: Roster, users: Mapping[str, str], *, prune: bool, yes: bool, dry_run: bool
) -> None:
    """`users` is by session name."""
    client, spec = cluster.client, SessionSpec.model_validate(roster.spec_for("-"))
    planner = Planner(roster, cluster.namespace, await _checked_template(cluster, spec), prune)
    existing = await cluster.list_objects(SESSIONS)
    planned = await _without_held_removals(client, planner.plan(users, existing))
    by_name = {body["metadata"]["name"]: body for body in existing}
    planned = [await _with_scratch_home_warning(cluster, step, by_name) for step in planned]
    steps = await _for_each_write(planned, lambda step: _rehearse(client, planner.namespace, step))
    _fail_if_all_are_refused([tried for step, tried in zip(planned, steps, strict=True) if step.writes])

    if steps:
        table(["ACTION", "SESSION", "USER", "DETAIL"], [[s.action, s.name, s.user, s.detail] for s in steps])
    unchanged = len(users.keys() - {step.name for step in steps})
    subject = f'Roster "{roster.name}" in {cluster.scope}'
    to_do = _totals(steps, {action: f"to {action}" for action in _DONE}, unchanged)
    if dry_run:
        say(f"{subject}: {to_do}. This was a dry run.")
    else:
        if not yes and any(step.action in (Action.CHANGE, Action.REMOVE) for step in steps):
            confirm(f"{subject}: {to_do}.")
        steps = await _for_each_write(steps, lambda step: _write(client, planner, step), report=True)
        say(f"{subject}: {_totals(steps, _DONE, unchanged)}.")
    if any(step.action is Action.CREATE for step in steps):
        say(_first_start(spec, roster))
    if skipped := sum(step.action is Action.SKIP for step in steps):
        raise Failure(
            f"Skipped {count_sessions(skipped)}, for the reasons above. Correct that, and run this again."
        )


async def _checked_template(cluster: Cluster, spec: SessionSpec) -> Template | None:
    """Fails if no session with these flags could start. The API server would accept them all the same."""
    try:
        body = await cluster.client.get(TEMPLATES, Key("", spec.template))
    except ApiError as error:
        if error.code != 403:
            raise
        return None  # Someone who may not read a template may still use it.
    template = read_template(body) if body else None
    new = {"name": "", "namespace": cluster.namespace, "uid": "", "resourceVersion": 0}
    meta = Meta.read({"metadata": new | {"creationTimestamp": datetime.now(UTC).isoformat()}})
    problem = validate_session(Session(meta, spec, SessionStatus()), template)
    if isinstance(template, Template) and not (problem := problem or share_exceeds_template(spec, template)):
        return template
    assert problem, "A missing or unreadable template is a problem."
    raise Failure(f"{problem.message} Nothing was changed.")


async def _without_held_removals(client: Client, steps: list[Step]) -> list[Step]:
    """The admission policy refuses these too, which covers a caller who may not list locks. It is optional."""
    if not any(step.action is Action.REMOVE for step in steps):
        return steps
    locks = await unless_forbidden(list_locks(client)) or ()
    held = {fold_case(lock.spec.user): lock.meta.name for lock in locks if lock.spec.hold}
    return [
        step.skipped(f'VDIUserLock "{lock}" holds the data of its user.')
        if step.action is Action.REMOVE and (lock := held.get(fold_case(step.user)))
        else step
        for step in steps
    ]


async def _with_scratch_home_warning(cluster: Cluster, step: Step, sessions: Mapping[str, Json]) -> Step:
    if step.action is Action.REMOVE and await stop_empties_home(cluster, readable(sessions[step.name])):
        detail = "Its programs end, and the files in its HOME, which is scratch space, are lost. Its volume is kept."
        return replace(step, detail=detail)
    return step


def _fail_if_all_are_refused(writes: list[Step]) -> None:
    """One cause for them all is a flag or a missing permission, which one message says better than sixty."""
    causes = {step.detail.replace(step.name, "").replace(step.user, "") for step in writes}
    if len(writes) > 1 and len(causes) == 1 and not any(step.writes for step in writes):
        raise Failure(f"Every write was refused, so nothing was changed. {writes[0].detail}")


async def _for_each_write(
    steps: list[Step], write: Callable[[Step], Awaitable[object]], *, report: bool = False
) -> list[Step]:
    """Returns the steps, with those that failed turned into skips."""
    slots = asyncio.Semaphore(_WRITES_AT_ONCE)
    outage: list[KubeError] = []

    async def attempt(step: Step) -> Step:
        if not step.writes:
            return step
        async with slots:
            try:
                if not outage:
                    await write(step)
            except (ApiError, Failure) as error:
                if report:
                    note(f"{step.name}: Failed: {error}")
                return step.skipped(str(error))
            except KubeError as error:
                outage.append(error)  # Each further write would wait for its own timeout.
        return step

    results = await asyncio.gather(*map(attempt, steps))
    if outage:
        raise Failure(f"{str(outage[0]).rstrip('.')}. Run this again, which does only what is left.")
    return results


async def _rehearse(client: Client, namespace: str, step: Step) -> None:
    """A server-side dry run, which puts a write through RBAC, the schema and admission, and stores nothing."""
    query = {"dryRun": "All", "fieldValidation": "Strict"}
    path = path_of(SESSIONS, namespace, step.name)
    if step.action is Action.CREATE:
        await client.call("POST", path_of(SESSIONS, namespace), step.body, query=query)
    elif step.action is Action.CHANGE:
        headers = {"Content-Type": "application/merge-patch+json"}
        await client.call("PATCH", path, step.body, query=query, headers=headers)
    else:
        await client.call("DELETE", path, {"dryRun": ["All"]})


async def _write(client: Client, planner: Planner, step: Step) -> None:
    if step.meta is None:
        await client.create(SESSIONS, step.body)
    elif step.action is Action.REMOVE:
        await client.delete(SESSIONS, step.meta)
    else:
        await _change(client, planner, step)


@retry_on_conflict
async def _change(client: Client, planner: Planner, shown: Step) -> None:
    """Plans the session again, because its student may have added a share while the question was open."""
    body = await client.get(SESSIONS, Key(planner.namespace, shown.name))
    step = planner.step_for(shown.name, shown.user, body)
    if step is None or step.action is Action.WARN:
        return
    if step.meta is None or step.action is not Action.CHANGE:
        raise Failure(step.detail or "It was deleted meanwhile.")
    await client.merge(SESSIONS, step.meta, step.body, if_unchanged=True)


def _totals(steps: list[Step], words: Mapping[Action, str], unchanged: int) -> str:
    counts = Counter(step.action for step in steps)
    words = {**words, Action.WARN: "will not start", Action.KEEP: "not on the list", Action.SKIP: "skipped"}
    parts = [f"{counts[action]} {word}" for action, word in words.items() if counts[action]]
    return ", ".join([*parts, f"{unchanged} unchanged"] if unchanged else parts)


def _first_start(spec: SessionSpec, roster: Roster) -> str:
    start = scheduled_starts(spec, datetime.now(UTC)).next_start
    if start is None or (spec.expires_at and spec.expires_at <= start):
        return f'A new desktop starts when it is opened, or with "kubectl vdi resume -l {ROSTER_LABEL}={roster.name}".'
    return f"A new desktop first starts at {format_time(start)}, or when it is opened. {describe_schedule(spec)}."
