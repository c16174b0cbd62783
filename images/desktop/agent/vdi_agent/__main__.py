"""The `vdi-agent` command."""

import argparse
import logging
import os
import select
import socket
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="vdi-agent", description="The agent of a vdi-operator desktop.")
    parser.add_argument("--address", default="", help="the address to listen on (default: all)")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("api", help="serve files, tunnels and sound on $VDI_AGENT_PORT")
    commands.add_parser("unscale", help="take a dense screen's scale out of XFCE's settings")
    display = commands.add_parser("display", help="relay a VNC server, and send motion as video")
    display.add_argument("--port", type=int, default=5901, help="the display port (default: 5901)")
    display.add_argument("--wait", action="store_true", help="open the port only when standard input ends")
    display.add_argument("vnc_socket", type=Path, help="the VNC server's Unix socket")
    options = parser.parse_args()
    logging.basicConfig(level=logging.WARNING, format="vdi-agent: %(message)s")

    if options.command == "display":
        from vdi_agent.display.server import serve_display

        if options.wait:
            sys.stdin.buffer.read()
        serve_display(_listen(options.address, options.port), options.vnc_socket)
    elif options.command == "unscale":
        from vdi_agent.xfce_scale.change import change_settings

        change_settings(100)
    elif token := os.environ.pop("VDI_AGENT_TOKEN", None):
        listener = _listen(options.address, int(os.environ.get("VDI_AGENT_PORT", "5902")))
        # Importing aiohttp takes CPU that a starting desktop needs, so it waits for the first client.
        select.select([listener], [], [])
        from vdi_agent.api import serve_api

        serve_api(listener, token)
    else:
        sys.exit("vdi-agent: VDI_AGENT_TOKEN is not set. Set agent.enabled to true in the template.")


def _listen(address: str, port: int) -> socket.socket:
    if not address and socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server((address, port))


if __name__ == "__main__":
    main()
