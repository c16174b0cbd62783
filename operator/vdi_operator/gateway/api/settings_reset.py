"""The handler that resets a desktop's settings. The image does the work, at the desktop's next start."""

from datetime import UTC, datetime

from aiohttp import web

from vdi_operator.actions import sessions
from vdi_operator.api.names import RESET_SETTINGS_ANNOTATION
from vdi_operator.api.session import Session
from vdi_operator.api.status import Phase
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.api.models import SessionView
from vdi_operator.gateway.api.sessions import refuse_restart, respond_to_write, writable
from vdi_operator.gateway.api.views import cannot_reset_settings
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.streams.agent.client import NoAgent


async def reset_settings(call: Call) -> web.Response:
    """Restart the desktop with new desktop settings. The old ones are moved to a dated folder in its home."""
    services = call.services
    session, grant = await writable(call, starts=True)
    refuse_restart(call, session)
    if cause := cannot_reset_settings(services.lister, session) or await _image_cannot(services, session):
        raise HttpError(409, f"This desktop's settings cannot be reset. {cause}")
    request = {RESET_SETTINGS_ANNOTATION: datetime.now(UTC).isoformat()}
    written = await sessions.restart(services.client, session, request)
    return respond_to_write(call, "reset-settings", written, grant)


async def _image_cannot(services: Services, session: Session) -> str | None:
    """Says why a restart might lose unsaved work and reset nothing. Only a ready desktop can be asked."""
    pod = services.lister.pod_of(session)
    if not (session.status.phase is Phase.RUNNING and pod and pod.is_serving):
        return None
    try:
        agent = await services.agents.of(session)
        offered = await agent.features()
    except NoAgent:
        return (
            "No desktop agent answers in it, so its image may not support that. It was not restarted."
            " To try anyway, save your work, suspend the desktop, and reset it then."
        )
    if "reset-settings" not in offered:
        return "Its image does not support that. It was not restarted."
    return None


ENDPOINTS = (Endpoint("POST", f"{SESSION}/reset-settings", reset_settings, SessionView),)
