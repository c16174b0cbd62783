"""Passes a request to reset the desktop's settings from the session to its Pod, outside the Pod's digest.

The home records that a request was carried out. A request also lapses, because it would otherwise be carried out
weeks later, by an upgraded image or on a home that was restored from a backup.
"""

from datetime import datetime, timedelta

from vdi_operator.api.meta import Json
from vdi_operator.api.names import DESKTOP_CONTAINER, RESET_SETTINGS_ANNOTATION
from vdi_operator.api.session import Session

_LIFETIME = timedelta(hours=1)


def settings_reset_request(session: Session, now: datetime) -> str | None:
    """Returns the request that is in force, as the Unix time at which it lapses. A temporary home has none."""
    try:
        asked = datetime.fromisoformat(session.meta.annotations.get(RESET_SETTINGS_ANNOTATION, ""))
    except ValueError:
        return None
    # The writer's clock may be ahead of the operator's.
    if asked.tzinfo and abs(now - asked) < _LIFETIME and session.spec.persistence.enabled:
        return f"{(asked + _LIFETIME).timestamp():.6f}"
    return None


def pass_settings_reset(pod: Json, session: Session, now: datetime) -> None:
    if request := settings_reset_request(session, now):
        pod["metadata"]["annotations"][RESET_SETTINGS_ANNOTATION] = request
        for container in pod["spec"]["containers"]:
            if container["name"] == DESKTOP_CONTAINER:
                variable = {"name": "VDI_RESET_SETTINGS", "value": request}
                container["env"] = [*container.get("env", ()), variable]
