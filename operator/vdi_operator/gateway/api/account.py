"""The handlers for the caller's own account: who they are, signing out, and redeeming a ticket."""

import time
from datetime import UTC, datetime

from aiohttp import web

from vdi_operator import __version__
from vdi_operator.actions import tickets
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.models import Info, Me, Ticket
from vdi_operator.gateway.api.views import account_view
from vdi_operator.gateway.audit import USER, audit
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.sign_in import remember_sign_out
from vdi_operator.gateway.errors import HttpError, json_error
from vdi_operator.gateway.sites import SITE, check_origin
from vdi_operator.policy.access import Person

_MAX_TICKETS_PER_COOKIE = 64


async def info(call: Call) -> web.Response:
    """What this gateway can do. Needs no credentials."""
    services, branding = call.services, call.services.settings.branding
    return reply(
        Info(
            version=__version__,
            sign_in=services.provider is not None,
            viewer_problem=services.files.viewer_problem,
            name=branding.name,
            support_url=branding.support_url,
        )
    )


async def me(call: Call) -> web.Response:
    """Who you are."""
    services, principal = call.services, await call.principal()
    oversight = await services.discovery.oversight(principal)
    return reply(
        Me(
            **dict(account_view(principal)),
            oversees=oversight.covers_a_session(services.lister),
            may_lock=await services.discovery.may(principal, "create"),
        )
    )


async def sign_out(call: Call) -> web.Response:
    """End this sign-in, with its connections and every copy of its cookies, on all replicas within 5 s."""
    services = call.services
    try:
        principal = await services.authenticator.identify(call.request)
    except HttpError as error:
        if error.status != 401 or call.request.headers.get("Origin") != call.request[SITE].portal:
            raise
        # Our sign-in has expired, but the provider may still remember this browser.
        refusal = json_error(error)
        await remember_sign_out(call.request, refusal, None)
        return refusal
    response = web.Response(status=204)
    if not await services.sign_outs.end(principal.sign_in_id, principal.expires):
        message = (
            "You are signed out of this page, but the cluster does not answer, so desktops that you opened may"
            " stay open. Close the browser and clear its cookies before you leave this computer."
        )
        response = json_error(HttpError(503, message))
    services.authenticator.remove_cookie(call.request, response)
    if principal.session_uids is None:
        await remember_sign_out(call.request, response, principal)
    audit(call.request, "sign-out")
    return response


async def redeem(call: Call) -> web.Response:
    """Trade a one-time ticket for a cookie that reaches this session. Needs no other credentials."""
    services, request, now = call.services, call.request, datetime.now(UTC)
    check_origin(request, request[SITE].portal)
    ticket = (await call.body(Ticket)).ticket
    # This fails if there is no key to encrypt a cookie with, before the ticket is used up.
    await services.keys.current()
    earlier = await services.authenticator.read_cookie(request)

    def vet(holder: Person) -> None:
        if services.locks.is_locked(holder.name):
            request[USER] = holder.name
            services.locks.refuse(holder.name)
        # A link must not sign its reader in as someone else, which would affect every tab.
        if earlier and earlier.person.name != holder.name:
            raise HttpError(
                409, f"This link is for {holder.name}, and you are signed in as {earlier.person.name}."
            )

    redeemed = await tickets.redeem(services.client, call.key, ticket, now, vet) if _is_served(call) else None
    if redeemed is None:
        raise HttpError(
            401, "This link has been used, or has expired. Get a new one the way you got this one."
        )
    person, session = redeemed
    services.lister.sessions.put(session)
    principal = Principal(
        person, time.time() + services.settings.sign_in_seconds, (session["metadata"]["uid"],)
    )
    response = web.Response(status=204)
    await services.authenticator.write_cookie(request, response, _merge_principals(earlier, principal))
    audit(request, "sign-in", method="ticket", session=str(call.key))
    return response


def _is_served(call: Call) -> bool:
    watched = call.services.settings.watched
    return not watched or call.key.namespace in watched


def _merge_principals(earlier: Principal | None, new: Principal) -> Principal:
    """Adds a ticket's session to the earlier sign-in, so the person's other tabs keep working."""
    if earlier is None or new.session_uids is None:
        return new
    if earlier.session_uids is None:
        return earlier
    session_uids = tuple(dict.fromkeys(new.session_uids + earlier.session_uids))[:_MAX_TICKETS_PER_COOKIE]
    return Principal(new.person, new.expires, session_uids, earlier.sign_in_id)
