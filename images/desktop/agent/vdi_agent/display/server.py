import asyncio
import contextlib
import socket
from pathlib import Path


def serve_display(listener: socket.socket, vnc_socket: Path) -> None:
    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(262144):
                writer.write(data)
                await writer.drain()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_server, to_server = await asyncio.open_unix_connection(vnc_socket)
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer))

    async def serve() -> None:
        await (await asyncio.start_server(relay, sock=listener)).serve_forever()

    asyncio.run(serve())
