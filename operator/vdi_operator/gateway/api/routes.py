"""The table of the API's operations. Scripts rely on them, so a released operation is never removed."""

from aiohttp import web

from vdi_operator.gateway.api import (
    account,
    audio,
    backups,
    catalogue,
    changes,
    desktops,
    features,
    files,
    homes,
    live,
    locks,
    restores,
    scale,
    session_list,
    sessions,
    settings_reset,
    shares,
    thumbnails,
    tunnels,
    updates,
)
from vdi_operator.gateway.api.endpoint import PREFIX, SESSION, Endpoint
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

ENDPOINTS = (
    Endpoint("GET", "/info", account.info, Info, public=True),
    Endpoint("GET", "/me", account.me, Me),
    Endpoint("POST", "/sign-out", account.sign_out, status=204),
    Endpoint("GET", "/announcement", live.announcement, live.AnnouncementView),
    Endpoint("GET", "/templates", catalogue.list_templates, TemplateList),
    Endpoint("GET", "/homes", homes.list_homes, HomeList),
    Endpoint("GET", "/sessions", session_list.list_sessions, SessionList, query=session_list.Selection),
    Endpoint("POST", "/sessions", catalogue.create_session, SessionView, 201, body=NewSession),
    Endpoint("GET", SESSION, sessions.get_session, SessionView),
    Endpoint("PATCH", SESSION, changes.change_session, SessionView, body=SessionChange),
    Endpoint("DELETE", SESSION, sessions.delete, status=204),
    Endpoint("POST", f"{SESSION}/start", sessions.start, SessionView),
    Endpoint("POST", f"{SESSION}/stop", sessions.stop, SessionView),
    Endpoint("POST", f"{SESSION}/suspend", sessions.suspend, SessionView),
    Endpoint("POST", f"{SESSION}/hibernate", sessions.hibernate, SessionView),
    Endpoint("POST", f"{SESSION}/restart", sessions.restart, SessionView),
    Endpoint("POST", f"{SESSION}/keep-working", desktops.keep_working, status=204),
    Endpoint("GET", f"{SESSION}/warnings", live.warnings, status=101),
    Endpoint("GET", f"{SESSION}/live", live.live, status=101),
    Endpoint("POST", f"{SESSION}/shares", shares.share, SessionView, body=NewShare),
    Endpoint("DELETE", f"{SESSION}/shares", shares.unshare, SessionView, query=Whom),
    Endpoint("POST", f"{SESSION}/ticket", account.redeem, status=204, body=Ticket, public=True),
    Endpoint("GET", f"{SESSION}/vnc", desktops.vnc, status=101),
    Endpoint("POST", f"{SESSION}/vnc/check", desktops.check_vnc, status=204),
    Endpoint("POST", f"{SESSION}/entry", desktops.entry, Entry),
    *backups.ENDPOINTS,
    *restores.ENDPOINTS,
    *features.ENDPOINTS,
    *files.ENDPOINTS,
    *tunnels.ENDPOINTS,
    *audio.ENDPOINTS,
    *locks.ENDPOINTS,
    *scale.ENDPOINTS,
    *thumbnails.ENDPOINTS,
    *settings_reset.ENDPOINTS,
    *updates.ENDPOINTS,
)


def api_routes() -> list[web.RouteDef]:
    document = openapi_document(ENDPOINTS)

    async def describe(_: web.Request) -> web.Response:
        return web.json_response(document)

    # Routes match only valid names, so nothing else reaches an API server path or an access review.
    names = {"namespace": "{namespace:[a-z0-9][a-z0-9-]{0,62}}", "name": "{name:[a-z0-9][a-z0-9.-]{0,62}}"}
    names |= {"path": "{path:(?s:.*)}", "port": "{port:[0-9]{1,5}}"}
    return [
        web.get(f"{PREFIX}/openapi.json", describe),
        *(web.route(one.method, PREFIX + one.path.format(**names), one.handle) for one in ENDPOINTS),
    ]
