"""What is known about one operation of the API."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

from vdi_operator.api.fields import Model
from vdi_operator.gateway.api.call import Call

PREFIX = "/api/v1"


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    path: str
    handler: Callable[[Call], Awaitable[web.StreamResponse]]
    """Its name and its docstring go into the OpenAPI document."""
    gives: type[Model] | None = None
    status: int = 200
    takes: type[Model] | None = None
    query: type[Model] | None = None
    public: bool = False

    async def handle(self, request: web.Request) -> web.StreamResponse:
        return await self.handler(Call(request))
