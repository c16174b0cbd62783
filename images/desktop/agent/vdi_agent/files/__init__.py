"""Lists, sends and receives the files of the home. Paths are bytes, percent-encoded in the URL."""

from vdi_agent.files.handlers import routes

__all__ = ["features", "routes"]


def features() -> list[str]:
    return ["upload", "download"]
