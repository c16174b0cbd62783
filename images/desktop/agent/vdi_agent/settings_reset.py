"""Says whether this image resets the desktop's settings. Its entry point does that, before the agent starts."""

import os
import shutil

from aiohttp import web

routes = web.RouteTableDef()


def features() -> list[str]:
    folders = os.pathsep.join(["/usr/local/libexec", *os.get_exec_path()])
    return ["reset-settings"] if shutil.which("reset-desktop-settings", path=folders) else []
