"""Explains a session's status to a person who has only a browser.

The operator writes `status.message` for someone with kubectl: it names fields, advises commands, and quotes the
scheduler and the kubelet. Here each reason gets plain words instead, which advise only what the portal offers. The
operator's message becomes the detail, which the person can pass on to an administrator.

The figures that a person needs, such as a template's limit, are in no field of status, so they are read from the
message. If it has another form, as one from a later release may, the words are given without the figures.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from vdi_operator.api.session import Session
from vdi_operator.api.status import Phase
from vdi_operator.policy.problem import Reason


@dataclass(frozen=True, slots=True)
class Explanation:
    text: str
    """What is the matter, and what the person can do about it."""
    detail: str | None = None
    """The cause in the cluster's own words, for an administrator. None if it would add nothing to `text`."""


Wording = str | Callable[[Session], str]
"""Plain words, or a function that picks them for a session."""

_ASK = "Ask an administrator."
_ASK_IF_IT_LASTS = "If this lasts, ask an administrator."
_CHANGE_TEMPLATE = "Choose another template in Settings, or ask an administrator."
_NOT_BACK = "The desktop started afresh, without the programs that were open when it hibernated"

_KUBECTL_ADVICE = re.compile(r'(?<=\.) [^."]*"kubectl [^"]*"[^.]*\.')
# A ResourceQuota's names for each kind of resource. `_quota_exceeded` relies on this order.
_QUOTA_RESOURCES = {
    "GPUs": r"requests\..+/(.*gpu.*|mig-.+|i915|xe)",
    "desktops": r"(count/)?pods",
    "CPU": r"(requests\.|limits\.)?cpu",
    "memory": r"(requests\.|limits\.)?memory",
    "homes": r"(.+/)?persistentvolumeclaims",
    "storage": r"(.+/)?requests\.storage",
}


def _is_running(session: Session) -> bool:
    return session.status.phase is Phase.RUNNING


def _find(pattern: str, session: Session) -> re.Match[str] | None:
    return re.search(pattern, session.status.message or "")


def _cannot_start(cause: str, advice: str) -> Wording:
    """Words for a problem that blocks a start, and leaves a running desktop alone."""

    def words(session: Session) -> str:
        effect = "keeps running, but cannot start again" if _is_running(session) else "cannot start"
        because = cause.format(template=session.spec.template, zone=session.spec.time_zone)
        return f"The desktop {effect}, because {because}. {advice}"

    return words


def _stopped(cause: str) -> Wording:
    def words(session: Session) -> str:
        checkpoint = session.status.checkpoint
        has_moved = checkpoint and checkpoint.template not in (None, session.spec.template)
        if session.status.phase is Phase.HIBERNATED and not has_moved:
            return "The desktop is hibernating. Open it to go on where you left off."
        return f"{cause} Open it to start it again."

    return words


def _ready(session: Session) -> str:
    growth = session.status.condition("Reconciling")
    is_growing = growth is not None and growth.reason == "HomeResizing"
    return "The desktop is ready. Its home is still growing." if is_growing else "The desktop is ready."


def _checkpointing(session: Session) -> str:
    if _find("called off", session):
        return "Hibernation was called off. The desktop responds again in a moment."
    return "The desktop's programs are being saved, and then it hibernates."


def _unschedulable(session: Session) -> str:
    lacking = _find(r"Insufficient (cpu|memory|\S*gpu)\b", session)
    if lacking is None:
        return f"No machine can take the desktop at the moment. It starts once one can. {_ASK_IF_IT_LASTS}"
    if lacking[1].endswith("gpu"):
        return f"No machine has a free GPU for the desktop. It starts once one has. {_ASK_IF_IT_LASTS}"
    what = "CPU" if lacking[1] == "cpu" else "memory"
    return (
        f"No machine has enough free {what} for the desktop. Wait until one has, or choose less {what} in"
        " Settings."
    )


def _home_not_bound(session: Session) -> str:
    if session.status.condition("Stalled"):
        return f"The desktop cannot get storage for its home. {_ASK}"
    return f"The desktop is waiting for storage for its home. {_ASK_IF_IT_LASTS}"


def _home_terminating(session: Session) -> str:
    if _is_running(session):
        return (
            "The desktop's home is being deleted, and its files will be gone once the desktop stops. Copy out"
            " what you need now."
        )
    return "The desktop's home is being deleted, with its files. The next start gets an empty home."


def _short_resources(session: Session) -> list[str]:
    """The API server lists as "requested" only the resources that the quota has too little of."""
    found = _find(r"requested: (\S+)", session)
    names = re.findall(r"([^,=]+)=", found[1]) if found else []
    kinds = {
        next((kind for kind, pattern in _QUOTA_RESOURCES.items() if re.fullmatch(pattern, name)), "other")
        for name in names
    }
    return [kind for kind in (*_QUOTA_RESOURCES, "other") if kind in kinds]


def _quota_exceeded(session: Session) -> str:
    """Gives only advice that frees every resource that is short."""
    if _is_running(session):
        return f"The desktop runs, but the quota has no room for something that it needs. {_ASK}"
    suspend = "If you run another desktop here, you can suspend it."
    match _short_resources(session):
        case ["storage"]:
            lacking, advice = (
                "the desktop's home",
                "Choose a smaller home in Settings, or ask an administrator.",
            )
        case ["homes"] | ["homes", "storage"]:
            lacking, advice = "another home", _ASK_IF_IT_LASTS
        case ["CPU"] | ["memory"] | ["CPU", "memory"] as short:
            what = " and ".join(short)
            lacking = f"the desktop's {what}"
            advice = f"{suspend} Or choose less {what} in Settings, or ask an administrator."
        case ["desktops", *_]:
            lacking, advice = "another running desktop", f"{suspend} {_ASK_IF_IT_LASTS}"
        case ["GPUs", *_]:
            lacking = "the desktop's GPU"
            advice = f"If you run another desktop with a GPU here, you can suspend it. {_ASK_IF_IT_LASTS}"
        case _:
            lacking, advice = "the desktop", _ASK_IF_IT_LASTS
    return f"The quota has no room for {lacking}. The desktop starts by itself once there is room. {advice}"


def _user_limit_reached(session: Session) -> str:
    limit = _find(r"one may \((\d+)\)", session)
    most = f" ({limit[1]})" if limit else ""
    return f"You already run as many desktops as one person may{most}. Suspend another, and this one starts."


def _restarting(session: Session) -> str:
    if _find("ran out of memory", session):
        return "The desktop ran out of memory, and is starting again. You can give it more in Settings."
    if _find("crashed", session):
        return "The desktop crashed, and is starting again."
    return "The desktop is restarting."


def _resources_exceed_template(session: Session) -> str:
    found = _find(r"^spec\.\w+\.(cpu|memory|gpu|size) comes to (\S+), .* at most (\S+)\. ", session)
    if found is None:
        return "The desktop asks for more than its template allows. Choose less in Settings."
    field, asked, most = found.groups()
    what, advice = {
        "cpu": ("CPU", "Choose less in Settings."),
        "memory": ("memory", "Choose less in Settings."),
        "size": ("home size", "Choose a smaller home in Settings."),
        "gpu": ("number of GPUs", _CHANGE_TEMPLATE),
    }[field]
    return f"The desktop's {what} is set to {asked}, but its template allows at most {most}. {advice}"


def _limit_exceeds_template(session: Session) -> str:
    if found := _find(r"timeout is (\w+), and its maxRunTime is (\w+)", session):
        fault = f"run for {found[1]} at a time, but its template allows at most {found[2]}"
    elif found := _find(r"maxLifetime of (\w+)", session):
        fault = f"last longer than the {found[1]} that its template allows"
    else:
        fault = "last longer than its template allows"
    return f"The desktop is set to {fault}. Ask an administrator to shorten that."


def _image_pull_failed(session: Session) -> str:
    if found := _find(r"the image that it ran, (\S+),", session):
        return (
            f"The hibernated desktop needs the image {found[1]}, which cannot be downloaded. Ask an"
            " administrator, or restart the desktop, which discards its unsaved work."
        )
    if _is_running(session):
        return f"The desktop runs, but the image of one of its services cannot be downloaded. {_ASK}"
    found = _find(r'image "([^"\s]+)"', session)
    image = f"image {found[1]}" if found else "image"
    return f"The desktop's {image} cannot be downloaded. {_CHANGE_TEMPLATE}"


def _container_error(session: Session) -> str:
    if _is_running(session):
        return f"The desktop runs, but one of its services does not work. {_ASK}"
    return f"Something that the desktop needs is missing or set up wrongly. {_CHANGE_TEMPLATE}"


def _crash_loop(session: Session) -> str:
    if _is_running(session):
        return f"The desktop runs, but one of its services keeps crashing. {_ASK}"
    status = session.status
    if (
        status.last_exit
        and status.last_exit.reason == "OOMKilled"
        and status.last_exit.pod_uid == status.pod_uid
    ):
        return "The desktop keeps running out of memory. Give it more in Settings, and restart it."
    return f"The desktop keeps crashing. {_CHANGE_TEMPLATE}"


def _start_timeout(session: Session) -> str:
    found = _find(r"not ready within (\w+)", session)
    when = f"within {found[1]}" if found else "in time"
    return f"The desktop was not ready {when}, and is still trying to start. {_ASK_IF_IT_LASTS}"


def _home_cannot_grow(session: Session) -> str:
    found = _find(r"grow from (\S+) to ([^\s:]+):", session)
    how = f" from {found[1]} to {found[2]}" if found else ""
    return f"The home cannot grow{how}. Set its size back in Settings, or ask an administrator."


def _home_cannot_shrink(session: Session) -> str:
    found = _find(r"has (\S+) and cannot shrink", session)
    size = found[1] if found else "its present size"
    return f"A home cannot shrink. In Settings, set the home's size to {size} or more."


def _share_not_allowed(session: Session) -> str:
    found = _find(r'\. "(.+)" gets (View|no) access\.', session)
    if found is None:
        return "The desktop is shared with more access than its template allows. Change that under Share."
    effect = "can only watch" if found[2] == "View" else "cannot open it"
    return (
        f"The desktop is shared with more access than its template allows, so {found[1]} {effect}. Change"
        " that under Share."
    )


# The operator's message says no more than these words do.
WITHOUT_DETAIL: Mapping[str, Wording] = {
    Reason.REQUESTED: _stopped("The desktop is suspended."),
    Reason.STOPPED: _stopped("The desktop is stopped."),
    Reason.LOGGED_OUT: _stopped("The desktop stopped when its user logged out."),
    Reason.IDLE: _stopped("The desktop stopped because nobody was using it."),
    Reason.TIMED_OUT: _stopped("The desktop stopped because its run time was up."),
    Reason.LOCKED: "The desktop is stopped, because its owner is locked out. It cannot start until they are unlocked.",
    Reason.EXPIRED: "The desktop has expired, and cannot start. Ask an administrator to renew it.",
    Reason.STARTING: "The desktop is starting.",
    Reason.DESKTOP_READY: _ready,
    Reason.BUSY: "A program is working in the desktop, so it is not stopped for being unused.",
    Reason.STOPPING: "The desktop is shutting down.",
    Reason.DELETING: "The desktop is being deleted.",
    Reason.CHECKPOINTING: _checkpointing,
    Reason.POOL_READY: "Desktops of this template are ready to open.",
    Reason.USER_LIMIT_REACHED: _user_limit_reached,
    Reason.TEMPLATE_NOT_FOUND: _cannot_start('its template "{template}" does not exist', _CHANGE_TEMPLATE),
    Reason.UNKNOWN_TIME_ZONE: _cannot_start(
        '"{zone}" is not a time zone', "In Settings, choose one such as Europe/Berlin."
    ),
    Reason.RESOURCES_EXCEED_TEMPLATE: _resources_exceed_template,
    Reason.HOME_CANNOT_SHRINK: _home_cannot_shrink,
    Reason.RESTORED: "The desktop is back as it was left.",
    Reason.NO_CHECKPOINT: "The desktop started afresh.",
}

# The operator's message names an object or a cause that an administrator needs.
WITH_DETAIL: Mapping[str, Wording] = {
    Reason.SLOW_START: f"The desktop is taking longer than usual to start. {_ASK_IF_IT_LASTS}",
    Reason.PULLING: f"The desktop's image is still being downloaded. {_ASK_IF_IT_LASTS}",
    Reason.UNSCHEDULABLE: _unschedulable,
    Reason.HOME_NOT_BOUND: _home_not_bound,
    Reason.HOME_TERMINATING: _home_terminating,
    Reason.QUOTA_EXCEEDED: _quota_exceeded,
    Reason.WAITING_FOR_PREDECESSOR: f"An earlier desktop of this name is still being removed. {_ASK_IF_IT_LASTS}",
    Reason.RESTARTING: _restarting,
    Reason.NODE_UNREACHABLE: f"The machine that the desktop runs on does not answer. {_ASK_IF_IT_LASTS}",
    Reason.HELD_BY_FINALIZER: f"The desktop has stopped, but is still being cleaned up. {_ASK_IF_IT_LASTS}",
    Reason.API_ERROR: f"A change to the desktop failed, and is being tried again. {_ASK_IF_IT_LASTS}",
    Reason.TEMPLATE_NOT_OFFERED: _cannot_start(
        'its template "{template}" is not offered here', _CHANGE_TEMPLATE
    ),
    Reason.INVALID_TEMPLATE: _cannot_start('its template "{template}" has a mistake in it', _CHANGE_TEMPLATE),
    Reason.INVALID_SESSION: f"The desktop's settings cannot be read. {_ASK}",
    Reason.INVALID_POOL: f"The settings for starting desktops in advance cannot be read. {_ASK}",
    Reason.LIMIT_EXCEEDS_TEMPLATE: _limit_exceeds_template,
    Reason.INVALID_SCHEDULE: "The desktop's schedule names a time that never comes, so it does not start by"
    " itself. Ask an administrator to correct it.",
    Reason.ADMISSION_DENIED: f"The cluster refused something that the desktop needs. {_ASK}",
    Reason.NAME_CONFLICT: "Something else already uses this desktop's name. Start a desktop with another name,"
    " or ask an administrator.",
    Reason.IMAGE_PULL_FAILED: _image_pull_failed,
    Reason.CONTAINER_ERROR: _container_error,
    Reason.POD_REJECTED: f"A machine gave the desktop up before it was ready. It keeps trying. {_ASK_IF_IT_LASTS}",
    Reason.CRASH_LOOP: _crash_loop,
    Reason.START_TIMEOUT: _start_timeout,
    Reason.PASSWORD_KEY_DAMAGED: f"Desktops cannot be given their passwords, so none can start. {_ASK}",
    Reason.PASSWORD_KEY_LOST: "The desktop needs a new password. Save your work if you can, and restart it.",
    Reason.HOME_CANNOT_GROW: _home_cannot_grow,
    Reason.SHARE_NOT_ALLOWED: _share_not_allowed,
    Reason.CANNOT_HIBERNATE: "The desktop cannot hibernate, so it keeps running. Save your work, and suspend it.",
    Reason.CHECKPOINT_FAILED: "The desktop's programs could not be saved, so it has not hibernated. Save your"
    " work and suspend it, or ask an administrator.",
    Reason.CHECKPOINT_MISSING: f"{_NOT_BACK}, because their saved copy is gone.",
    Reason.CHECKPOINT_DAMAGED: f"{_NOT_BACK}, because their saved copy is damaged.",
    Reason.CHECKPOINT_MISMATCH: f"{_NOT_BACK}, because its setup has changed since then.",
    Reason.RESTORE_FAILED: f"{_NOT_BACK}, because they could not be restored.",
}


def explain(session: Session) -> Explanation:
    """Explains `status.reason`."""
    status = session.status
    if status.reason is None:
        return Explanation("The desktop is being set up.")
    return _explain(session, status.reason, status.message)


def explain_lost_programs(session: Session) -> Explanation | None:
    """Explains why the running desktop started cold although it had hibernated, if it did."""
    start = session.status.last_start
    harmless = (Reason.RESTORED, Reason.NO_CHECKPOINT)
    if start is None or start.pod_uid != session.status.pod_uid or start.reason in harmless:
        return None
    return _explain(session, start.reason, start.message)


def _explain(session: Session, reason: str, message: str | None) -> Explanation:
    if wording := WITHOUT_DETAIL.get(reason):
        return Explanation(_words(wording, session))
    # During an upgrade, the operator can report a reason that this gateway does not know yet.
    wording = WITH_DETAIL.get(reason, f'The desktop reports "{reason}". {_ASK_IF_IT_LASTS}')
    return Explanation(_words(wording, session), _KUBECTL_ADVICE.sub("", message or "") or None)


def _words(wording: Wording, session: Session) -> str:
    return wording if isinstance(wording, str) else wording(session)
