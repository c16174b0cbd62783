"""The handlers that share a session and take a share away."""

import re

from aiohttp import web

from vdi_operator.actions import sessions
from vdi_operator.api.session import Session, Share
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.checks import check_deadline
from vdi_operator.gateway.api.models import NewShare, Whom
from vdi_operator.gateway.api.sessions import respond_to_write, writable
from vdi_operator.gateway.errors import HttpError
from vdi_operator.policy.access import share_fault

# A comma or a space alone does not show two names, because a certificate's subject or a group may have one.
_TWO_ADDRESSES = re.compile(r"@.*[\s,;].*@")
# As a mail program copies an address: after a name, as a link, or with a list's separator.
_ADDRESS_WITH_EXTRAS = re.compile(r"(?:[^<]*<|mailto:)?([^\s<>,;@]+@[^\s<>,;@]+)>?[,;]?")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


async def share(call: Call) -> web.Response:
    """Share it with a user or a group, in place of an earlier share with them."""
    session, grant = await writable(call)
    asked = await call.body(NewShare)
    await _check_name(call, session, asked)
    wanted = Share.model_validate(asked.to_json())
    if fault := share_fault(wanted, call.services.lister.connection_policy(session), session.spec.template):
        raise HttpError(422, fault, "access")
    if wanted.expires_at:
        check_deadline(wanted.expires_at, "expiresAt")
    try:
        written = await sessions.share(call.services.client, session, wanted)
    except sessions.TooManyShares as error:
        raise HttpError(422, str(error), _field(asked)) from error
    return respond_to_write(call, "share", written, grant, share=wanted.to_json())


async def unshare(call: Call) -> web.Response:
    """Take a share away. Its open connections close within 5 s."""
    session, grant = await writable(call)
    whom = call.query(Whom).to_json()
    written = await sessions.unshare(call.services.client, session, Share.model_validate(whom))
    return respond_to_write(call, "unshare", written, grant, share=whom)


async def _check_name(call: Call, session: Session, asked: NewShare) -> None:
    """Refuses a name with which the share would reach nobody."""
    name, field = asked.user or asked.group or "", _field(asked)
    if _TWO_ADDRESSES.search(name):
        raise HttpError(422, "That is more than one address. Share with one at a time.", field)
    if name != name.strip() or _CONTROL_CHARACTER.search(name):
        raise HttpError(422, "A name cannot have a space at either end, or an invisible character.", field)
    if asked.user is None:
        return
    caller, owner = (await call.principal()).person.name, session.spec.user
    lister = call.services.lister
    if asked.check_spelling and (pasted := _ADDRESS_WITH_EXTRAS.fullmatch(name)) and pasted[1] != name:
        raise HttpError(422, f"Type only the address. Did you mean {pasted[1]}?", field, suggestion=pasted[1])
    nearby = [
        caller,
        owner,
        *(share.user or "" for share in session.spec.shared_with),
        *(one.user for one in lister.presence.connected_to(session.meta.uid)),
    ]
    known = lister.spellings_of(name) | {user for user in nearby if user.casefold() == name.casefold()}
    is_misspelled = asked.check_spelling and bool(known) and name not in known
    if name == owner or (is_misspelled and known == {owner}):
        who = "That is you. You" if caller == owner else "That is its owner, who"
        raise HttpError(422, f"{who} can already open this desktop.", field)
    if is_misspelled:
        meant = min(known - {owner})
        raise HttpError(422, f"Letter case matters in a name. Did you mean {meant}?", field, suggestion=meant)


def _field(whom: Whom) -> str:
    return "group" if whom.user is None else "user"
