"""Describes one operation of the API, for both the router and the OpenAPI document."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

from vdi_operator.api.fields import Model
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.refusals import refused_by_cluster
from vdi_operator.kube.errors import ApiError

PREFIX = "/api/v1"
SESSION = "/sessions/{namespace}/{name}"


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    path: str
    handler: Callable[[Call], Awaitable[web.StreamResponse]]
    """The handler's name and docstring become the operation's ID and summary."""
    response: type[Model] | None = None
    status: int = 200
    body: type[Model] | None = None
    query: type[Model] | None = None
    public: bool = False
    takes_file: bool = False
    """The request's body is a file's bytes."""
    sends_file: bool = False
    """The response may be a file or a zip, in place of the model."""

    async def handle(self, request: web.Request) -> web.StreamResponse:
        try:
            return await self.handler(Call(request))
        except ApiError as error:
            if refusal := refused_by_cluster(error):
                raise refusal from error
            raise
