"""Checks of the caller's own situation: their permissions, their namespace's sessions and their machine."""

import shutil

from vdi_operator.api.resources import SESSIONS, TEMPLATES
from vdi_operator.cli.doctor.locks import lockout_message
from vdi_operator.cli.doctor.target import Outcome, Target
from vdi_operator.cli.locking import is_reported_locked
from vdi_operator.kube.permissions import Permission, is_allowed, missing_permissions
from vdi_operator.policy.user_names import UserNames, quote_names


async def check_session_permissions(target: Target) -> Outcome:
    cluster, verbs = target.cluster, ("get", "list", "create", "patch", "delete")
    needed = [Permission(verb, SESSIONS, cluster.namespace) for verb in verbs]
    if missing := await missing_permissions(cluster.client, needed):
        return "failed", (
            f"You may not {', '.join(permission.verb for permission in missing)} sessions in {cluster.scope}."
            ' Pass another -n, or ask for the role "vdi-operator-user" there.'
        )
    return "ok", f"You may have sessions in {cluster.scope}."


async def check_usable_templates(target: Target) -> Outcome:
    cluster = target.cluster
    if not (offered := await cluster.list_offered_templates()):
        if await cluster.list_templates():
            return "failed", f"No template is offered in {cluster.scope}. Pass another -n, or ask for one."
        return "failed", "There is no VDITemplate. Ask an administrator to create one."
    usable = [
        name
        for name in offered
        if await is_allowed(cluster.client, Permission("use", TEMPLATES, cluster.namespace, name))
    ]
    if not usable:
        return "failed", f'You lack the verb "use" on every template, in {cluster.scope}. Ask for it.'
    if lockout := await lockout_message(cluster, usable[0]):
        return "failed", lockout
    return "ok", f"You may start {', '.join(usable)}."


async def check_sessions(target: Target) -> Outcome:
    sessions = await target.sessions()
    held_up = [
        f"{session.meta.name}: {condition.message}"
        for session in sessions
        if (condition := session.status.condition("Stalled") or session.status.condition("Reconciling"))
    ]
    if held_up:
        more = f' "kubectl vdi list" shows {len(held_up) - 1} more.' if held_up[1:] else ""
        return "warning", held_up[0] + more
    if locked := [session.meta.name for session in sessions if is_reported_locked(session)]:
        return "warning", f"These cannot start, because their users are locked out: {quote_names(locked)}."
    return "ok", f"{len(sessions)} in {target.cluster.scope}, and none is held up."


async def check_user_names(target: Target) -> Outcome:
    """Finds why someone sees no desktop although one was made for them: it has another spelling of their name."""
    cluster, sessions = target.cluster, await target.cluster.list_sessions()
    user = target.user or await cluster.user()
    names = {name for one in sessions for name in (one.user, *(share.user for share in one.shares)) if name}
    index, why = UserNames(names), "Kubernetes takes each spelling for a different person."
    if near := index.near(user):
        return "warning", (
            f'Sessions or shares in {cluster.scope} name {quote_names(near)}, which is not "{user}". {why}'
            " If it is the same one, make them again with the name that they sign in with."
        )
    if alike := sorted(name for name in names if index.near(name)):
        return (
            "warning",
            f"Sessions or shares in {cluster.scope} have names that are alike: {quote_names(alike)}. {why}",
        )
    return "ok", f'No other spelling of "{user}" has a session or a share in {cluster.scope}.'


async def check_kubectl(_: Target) -> Outcome:
    if program := shutil.which("kubectl"):
        return "ok", program
    return "warning", "There is no kubectl on PATH, which logs, exec and port-forwards need."
