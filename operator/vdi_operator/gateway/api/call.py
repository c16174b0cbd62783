"""Wraps one API request, and gives its handler the principal and the validated body or query."""

from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web
from pydantic import ValidationError

from vdi_operator.api.fields import Model
from vdi_operator.api.meta import Key
from vdi_operator.gateway.api.refusals import invalid_input
from vdi_operator.gateway.audit import USER
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.services import SERVICES, Services

M = TypeVar("M", bound=Model)


@dataclass(frozen=True, slots=True)
class Call:
    request: web.Request

    @property
    def services(self) -> Services:
        return self.request.app[SERVICES]

    @property
    def key(self) -> Key:
        return Key(self.request.match_info["namespace"], self.request.match_info["name"])

    @property
    def user(self) -> str:
        """The caller's name, once `principal` has returned."""
        return self.request[USER]

    async def principal(self) -> Principal:
        return await self.services.authenticator.authenticate(self.request)

    async def body(self, model: type[M]) -> M:
        limit = self.request.client_max_size
        if (self.request.content_length or 0) > limit:
            raise web.HTTPRequestEntityTooLarge(limit, self.request.content_length or 0)
        try:
            return model.model_validate_json(await self.request.read())
        except ValidationError as error:
            if error.errors()[0]["type"] == "json_invalid":
                raise HttpError(400, "The body is not JSON.") from error
            raise invalid_input(error, model, "body") from error

    def query(self, model: type[M]) -> M:
        try:
            return model.model_validate(dict(self.request.query))
        except ValidationError as error:
            raise invalid_input(error, model, "query") from error


def reply(model: Model, status: int = 200) -> web.Response:
    return web.json_response(text=model.model_dump_json(), status=status)
