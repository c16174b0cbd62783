"""Why a connection ends, and how its client is told."""

from enum import StrEnum

from aiohttp import WebSocketError, WSCloseCode, WSMsgType

from vdi_operator.gateway.auth.locks import locked_out
from vdi_operator.gateway.errors import HttpError


class CloseReason(StrEnum):
    """Why a connection ended. A websocket's close frame carries it as its reason."""

    CLIENT_LEFT = "ClientLeft"
    DESKTOP_CLOSED = "DesktopClosed"
    ACCESS_CHANGED = "AccessChanged"
    SIGN_IN_EXPIRED = "SignInExpired"
    SIGNED_OUT = "SignedOut"
    LOCKED = "Locked"
    GATEWAY_STOPPING = "GatewayStopping"
    CLUSTER_UNREACHABLE = "ClusterUnreachable"
    PROTOCOL_ERROR = "ProtocolError"
    TOO_LARGE = "TooLarge"


CLOSE_CODES = {
    CloseReason.ACCESS_CHANGED: WSCloseCode.POLICY_VIOLATION,
    CloseReason.SIGN_IN_EXPIRED: WSCloseCode.POLICY_VIOLATION,
    CloseReason.SIGNED_OUT: WSCloseCode.POLICY_VIOLATION,
    CloseReason.LOCKED: WSCloseCode.POLICY_VIOLATION,
    CloseReason.GATEWAY_STOPPING: WSCloseCode.SERVICE_RESTART,
    CloseReason.CLUSTER_UNREACHABLE: WSCloseCode.TRY_AGAIN_LATER,
    CloseReason.PROTOCOL_ERROR: WSCloseCode.PROTOCOL_ERROR,
    CloseReason.TOO_LARGE: WSCloseCode.MESSAGE_TOO_BIG,
}


def close_reason_for(kind: WSMsgType, data: object) -> CloseReason:
    """Returns the reason to close with when a browser's message is not one that can be forwarded."""
    if isinstance(data, WebSocketError):
        return (
            CloseReason.TOO_LARGE if data.code == WSCloseCode.MESSAGE_TOO_BIG else CloseReason.PROTOCOL_ERROR
        )
    return CloseReason.PROTOCOL_ERROR if kind is WSMsgType.TEXT else CloseReason.CLIENT_LEFT


_ERRORS = {
    CloseReason.ACCESS_CHANGED: (
        403,
        "Your access to this desktop has changed, or its template's rules have.",
    ),
    CloseReason.SIGN_IN_EXPIRED: (401, "Your sign-in has expired. Open this desktop from the portal."),
    CloseReason.SIGNED_OUT: (401, "You have signed out."),
    CloseReason.CLUSTER_UNREACHABLE: (503, "The gateway has lost touch with the cluster."),
    CloseReason.GATEWAY_STOPPING: (503, "The gateway is restarting. Try again."),
}


def error_for(reason: CloseReason) -> HttpError:
    """Returns the error for an HTTP request that was ended before it had a response."""
    if reason is CloseReason.LOCKED:
        return locked_out()
    return HttpError(*_ERRORS.get(reason, (502, "The desktop does not answer.")))
