"""Relays a file, a zip or a listing from the agent. No header of the agent's reaches the client."""

from typing import Literal

import aiohttp
from aiohttp import web
from pydantic import Field
from yarl import URL

from vdi_operator.api.fields import Model
from vdi_operator.gateway.audit import Uncut
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.streams.agent.client import Agent
from vdi_operator.gateway.streams.agent.files.listing import Cursor, read_listing
from vdi_operator.gateway.streams.agent.files.refusals import DETAILED
from vdi_operator.gateway.streams.agent.files.transfer import Transfer

# An uploaded HTML or SVG file must never run on the portal's origin.
_ATTACHMENT_HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store, no-transform",
    # Otherwise nginx would spool the file to its own disk, and go on sending it after the access has ended.
    "X-Accel-Buffering": "no",
}


class DownloadOptions(Model):
    format: Literal["zip"] | None = Field(None, description="Download a folder as a zip.")
    after: Cursor | None = Field(None, description="The `next` of a listing's previous page.")
    contains: str | None = Field(
        None, max_length=255, description="List only names with this text, in any case."
    )


async def relay_download(transfer: Transfer, agent: Agent, options: DownloadOptions) -> web.StreamResponse:
    request, response = transfer.request, web.StreamResponse()
    has_body = request.method != "HEAD"
    if not has_body:
        transfer.event, options = "check-download", DownloadOptions(format=options.format)
    target = f"{transfer.path.at_agent}?{URL.build(query=options.to_json()).raw_query_string}"
    # The options reach the desktop even where uploads are forbidden, so the audit line has them whole.
    transfer.details |= {name: Uncut(value) for name, value in options.to_json().items() if value}

    async def exchange() -> None:
        nonlocal response
        async with agent.request(request.method, target, DETAILED) as answer:
            if answer.content_type == "application/json" and not options.format:
                response.content_type = "application/json"
                if has_body:
                    transfer.event = "list"
                    response = web.json_response(text=(await read_listing(answer)).model_dump_json())
                return
            _describe_attachment(response, answer, transfer, as_zip=bool(options.format))
            if has_body:
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    transfer.count(len(chunk))
                    await response.write(chunk)
                await response.write_eof()

    try:
        await transfer.run(exchange)
    except Exception:
        if not response.prepared:
            raise
        # A clean close would let the client take a truncated download for a whole one.
        if request.transport:
            request.transport.abort()
    return response


def _describe_attachment(
    response: web.StreamResponse, answer: aiohttp.ClientResponse, transfer: Transfer, *, as_zip: bool
) -> None:
    is_chunked = answer.headers.get("Transfer-Encoding") == "chunked"
    # A body that ends only with its connection cannot be told from one that broke off.
    if answer.method != "HEAD" and answer.content_length is None and not (as_zip and is_chunked):
        raise HttpError(502, "The desktop agent sent a download without its length.")
    response.headers.update(_ATTACHMENT_HEADERS)
    response.headers["Content-Disposition"] = transfer.path.content_disposition(".zip" if as_zip else "")
    response.content_type = "application/zip" if as_zip else "application/octet-stream"
    if not as_zip:
        transfer.details["size"] = response.content_length = answer.content_length
        if "X-Executable" in answer.headers:
            response.headers["X-Executable"] = "true"
