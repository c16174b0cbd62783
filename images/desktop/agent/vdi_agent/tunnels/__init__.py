from aiohttp import web

routes = web.RouteTableDef()


def features() -> list[str]:
    return []
