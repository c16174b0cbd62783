"""A port-forward to the gateway, for clusters where it has no address."""

import asyncio
import contextlib
import re
import socket
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from subprocess import DEVNULL, PIPE, STDOUT

from vdi_operator.actions.summaries import PodSummary
from vdi_operator.api.meta import Key
from vdi_operator.api.names import GATEWAY_LABELS
from vdi_operator.api.resources import PODS
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.command import DEFAULT_SYSTEM_NAMESPACE
from vdi_operator.cli.kubectl import kubectl, require_permissions
from vdi_operator.cli.terminal import Failure
from vdi_operator.kube.permissions import Permission

_ADVICE = 'Ask an administrator for the role "vdi-operator-gateway-tunnel" there, or to set gateway.url.'
_ELSEWHERE = "If vdi-operator is installed in another namespace, pass --system-namespace."
_PURPOSE = "A port-forward to the gateway"


async def find_gateway(cluster: Cluster, namespace: str | None) -> Key:
    """Finds a ready gateway Pod that the caller may port-forward to."""
    labels = ",".join(f"{name}={value}" for name, value in GATEWAY_LABELS.items())
    pods = await unless_forbidden(cluster.list_system_objects(PODS, namespace, labels=labels))
    if pods is None:
        searched = namespace or DEFAULT_SYSTEM_NAMESPACE
        needed = [Permission("list", PODS, searched), *_port_forward_permissions(Key(searched, ""))]
        await require_permissions(cluster, needed, _PURPOSE, f"{_ADVICE} {_ELSEWHERE}")
    for pod in map(PodSummary.read, pods or ()):
        if pod.ready and not pod.meta.deleting:
            await require_permissions(cluster, _port_forward_permissions(pod.meta.key), _PURPOSE, _ADVICE)
            return pod.meta.key
    raise Failure(f"No Pod of the gateway is ready. Ask an administrator to check that it runs. {_ELSEWHERE}")


def _port_forward_permissions(pod: Key) -> list[Permission]:
    return [Permission("get", PODS, *pod), Permission("create", PODS, *pod, "portforward")]


@contextlib.asynccontextmanager
async def tunnel(cluster: Cluster, namespace: str | None, port: int | None) -> AsyncIterator[str]:
    """Yields the gateway's local address. Leaving the block then waits for as long as the tunnel lasts."""
    if port:
        _check_free(port)
    async with _forwarding(cluster, namespace, port) as (child, local_port):
        yield f"http://localhost:{local_port}"
        with contextlib.suppress(asyncio.CancelledError):  # Ctrl-C is the normal way to end a tunnel.
            last = await _last_line(child)
            if await child.wait():
                raise Failure(
                    f"The port-forward ended: {_kubectl_message(last)}. Connect again; the desktop runs on."
                )


@contextlib.asynccontextmanager
async def background_tunnel(cluster: Cluster, namespace: str | None) -> AsyncIterator[str]:
    """Yields the gateway's local address. The tunnel ends with the block."""
    async with _forwarding(cluster, namespace, None) as (child, local_port):
        # kubectl prints a line for each connection, and would block once its pipe is full.
        reading = asyncio.create_task(_last_line(child))
        try:
            yield f"http://127.0.0.1:{local_port}"
        finally:
            reading.cancel()
            await asyncio.wait([reading])


@contextlib.asynccontextmanager
async def _forwarding(
    cluster: Cluster, namespace: str | None, port: int | None
) -> AsyncIterator[tuple[Process, int]]:
    pod = await find_gateway(cluster, namespace)
    arguments = ("port-forward", f"pod/{pod.name}", f"{port or ''}:http")
    async with kubectl(
        cluster, pod.namespace, *arguments, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
    ) as child:
        assert child.stdout
        last = b""
        async for last in child.stdout:
            if listening := re.match(rb"Forwarding from 127\.0\.0\.1:(\d+)", last):
                yield child, int(listening[1])
                return
        raise Failure(f"The port-forward did not start: {_kubectl_message(last)}")


async def _last_line(child: Process) -> bytes:
    assert child.stdout
    last = b""
    async for line in child.stdout:
        last = line
    return last


def _check_free(port: int) -> None:
    """Fails if the port is taken on 127.0.0.1.

    kubectl would listen on ::1 alone, and the browser could then send the ticket to whatever holds the port.
    """
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise Failure(f"Cannot listen on port {port}: {error.strerror}. Pass another --port.") from error


def _kubectl_message(line: bytes) -> str:
    return line.decode(errors="replace").strip().removeprefix("error: ")
