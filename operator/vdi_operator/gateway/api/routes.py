"""The table of the API's operations. Scripts rely on them, so a released operation is never removed."""

from aiohttp import web

from vdi_operator.gateway.api import account, catalogue, changes, desktops, homes, live, sessions, shares
from vdi_operator.gateway.api.endpoint import PREFIX, Endpoint
from vdi_operator.gateway.api.models import (
    Entry,
    HomeList,
    Info,
    Me,
    NewSession,
    NewShare,
    SessionChange,
    SessionList,
    SessionView,
    TemplateList,
    Ticket,
    Whom,
)
from vdi_operator.gateway.api.openapi import openapi_document

_SESSION = "/sessions/{namespace}/{name}"

ENDPOINTS = (
    Endpoint("GET", "/info", account.info, Info, public=True),
    Endpoint("GET", "/me", account.me, Me),
    Endpoint("POST", "/sign-out", account.sign_out, status=204),
    Endpoint("GET", "/announcement", live.announcement, live.AnnouncementView),
    Endpoint("GET", "/templates", catalogue.list_templates, TemplateList),
    Endpoint("GET", "/homes", homes.list_homes, HomeList),
    Endpoint("GET", "/sessions", sessions.list_sessions, SessionList, query=sessions.Selection),
    Endpoint("POST", "/sessions", catalogue.create_session, SessionView, 201, body=NewSession),
    Endpoint("GET", _SESSION, sessions.get_session, SessionView),
    Endpoint("PATCH", _SESSION, changes.change_session, SessionView, body=SessionChange),
    Endpoint("DELETE", _SESSION, sessions.delete, status=204),
    Endpoint("POST", f"{_SESSION}/start", sessions.start, SessionView),
    Endpoint("POST", f"{_SESSION}/suspend", sessions.suspend, SessionView),
    Endpoint("POST", f"{_SESSION}/hibernate", sessions.hibernate, SessionView),
    Endpoint("POST", f"{_SESSION}/restart", sessions.restart, SessionView),
    Endpoint("POST", f"{_SESSION}/keep-working", desktops.keep_working, status=204),
    Endpoint("GET", f"{_SESSION}/warnings", live.warnings, status=101),
    Endpoint("GET", f"{_SESSION}/live", live.live, status=101),
    Endpoint("POST", f"{_SESSION}/shares", shares.share, SessionView, body=NewShare),
    Endpoint("DELETE", f"{_SESSION}/shares", shares.unshare, SessionView, query=Whom),
    Endpoint("POST", f"{_SESSION}/ticket", account.redeem, status=204, body=Ticket, public=True),
    Endpoint("GET", f"{_SESSION}/vnc", desktops.vnc, status=101),
    Endpoint("POST", f"{_SESSION}/vnc/check", desktops.check_vnc, status=204),
    Endpoint("POST", f"{_SESSION}/entry", desktops.entry, Entry),
)


def api_routes() -> list[web.RouteDef]:
    document = openapi_document(ENDPOINTS)

    async def describe(_: web.Request) -> web.Response:
        return web.json_response(document)

    # Routes match only valid names, so nothing else reaches an API server path or an access review.
    names = {"namespace": "{namespace:[a-z0-9][a-z0-9-]{0,62}}", "name": "{name:[a-z0-9][a-z0-9.-]{0,62}}"}
    return [
        web.get(f"{PREFIX}/openapi.json", describe),
        *(web.route(one.method, PREFIX + one.path.format(**names), one.handle) for one in ENDPOINTS),
    ]
