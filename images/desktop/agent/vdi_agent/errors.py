"""How a route refuses a request. It gives only a code, because the gateway shows no text that an agent sends."""

from aiohttp import web


class ApiError(Exception):
    def __init__(self, code: str, status: int = 409) -> None:
        super().__init__(code)
        self.code = code
        self.status = status

    def response(self) -> web.Response:
        return web.Response(status=self.status, headers={"X-Error-Code": self.code})
