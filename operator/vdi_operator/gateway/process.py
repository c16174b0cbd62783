"""The gateway process: starts its servers, watches and background jobs, and shuts them down in order."""

import asyncio
import contextlib
import logging
import resource
from collections.abc import Iterator

from aiohttp import web

from vdi_operator.actions.preflight import check_cluster, end_when_servable
from vdi_operator.api.names import ANNOUNCEMENT_CONFIG_MAP, KEY_SECRET
from vdi_operator.api.resources import (
    ACCESS_REVIEWS,
    CONFIG_MAPS,
    LEASES,
    LOCKS,
    PODS,
    PVCS,
    RESTORES,
    SECRETS,
    SESSIONS,
    TEMPLATES,
)
from vdi_operator.gateway.activity.heartbeat import HeartbeatSender, replica_name
from vdi_operator.gateway.app import build_application
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.settings import Settings
from vdi_operator.gateway.streams.agent.client import agent_session
from vdi_operator.gateway.streams.http.upstream import upstream_session
from vdi_operator.gateway.updates.changes import Updates
from vdi_operator.kube.client import Client
from vdi_operator.kube.health import listen_at, serve_health
from vdi_operator.kube.permissions import READ, Permission

log = logging.getLogger(__name__)

# One header holds all parts of the sign-in cookie and a desktop's own cookies, or an ID token with its groups.
_MAX_HEADER_BYTES = 64 * 1024


class Gateway:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._agent_http = agent_session()
        self._services = Services(client, settings, self._agent_http)
        self._updates = Updates(self._services)
        self._manager = self._services.lister.manager
        self._serving = False

    async def run(self, listen: tuple[str, int], health: tuple[str, int] | None) -> None:
        client, settings = self._client, self._settings
        _raise_open_file_limit()
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self._agent_http)
            if health:
                await stack.enter_async_context(serve_health(health, live=_alive, ready=self._not_ready))
            served = await check_cluster(
                client, _own_permissions(settings.system_namespace), _permissions_in, settings.watched
            )
            runner = web.AppRunner(
                build_application(
                    self._services, self._updates, await stack.enter_async_context(upstream_session())
                ),
                access_log=None,
                auto_decompress=False,
                max_line_size=_MAX_HEADER_BYTES,
                max_field_size=_MAX_HEADER_BYTES,
                shutdown_timeout=3,
            )
            await runner.setup()
            lister, activity, cpu = self._services.lister, self._services.activity, self._services.cpu
            heartbeat = HeartbeatSender(
                client, settings.system_namespace, replica_name(listen), lister, activity, cpu
            )

            async def stop() -> None:
                self._services.connections.stop()
                await runner.cleanup()
                await asyncio.gather(
                    self._services.sign_outs.flush(),
                    self._services.locks.flush(),
                    self._services.presence.remove(),
                )
                # If reports were lost, the heartbeat stays and goes stale, which postpones idle stops.
                if await activity.flush():
                    await heartbeat.remove()

            jobs = (
                end_when_servable(
                    client, _permissions_in, [name for name in settings.watched if name not in served]
                ),
                self._services.keys.run(),
                self._services.sign_outs.run(),
                self._services.locks.run(),
                self._services.presence.run(),
                self._services.bindings.run(served),
                self._services.index.run(),
                self._updates.run(served),
                activity.run(),
                cpu.run(),
                heartbeat.run(),
                self._serve(runner, listen),
            )
            await self._manager.run(served, jobs, after_jobs=stop)

    async def _serve(self, runner: web.AppRunner, address: tuple[str, int]) -> None:
        # With empty caches, the gateway would answer 404 for sessions that exist.
        await self._manager.synced.wait()
        await self._services.index.caught_up.wait()
        await self._services.bindings.started()
        await listen_at(runner, address)
        self._serving = True
        if problem := self._services.files.viewer_problem:
            log.warning("%s", problem)
        log.info("Serving on %s:%d", *address)
        await asyncio.Event().wait()

    def _not_ready(self) -> str | None:
        return None if self._serving else "The caches are still being filled."


def _raise_open_file_limit() -> None:
    """Every open portal holds a socket, and some container runtimes start a process with a soft limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    except (ValueError, OSError) as error:
        log.warning("The gateway can have only %d connections and files open: %s", soft, error)


def _alive() -> None:
    """Always passes. A restart for a failing watch would drop every desktop during an API server outage."""


def _own_permissions(system_namespace: str) -> Iterator[Permission]:
    yield from (Permission(verb, TEMPLATES) for verb in READ)
    yield from (Permission(verb, LOCKS) for verb in (*READ, "create", "patch", "delete", "manage"))
    yield Permission("create", ACCESS_REVIEWS)
    yield Permission("get", SECRETS, system_namespace, KEY_SECRET)
    yield from (Permission(verb, LEASES, system_namespace) for verb in (*READ, "create", "patch", "delete"))
    yield from (Permission(verb, CONFIG_MAPS, system_namespace, ANNOUNCEMENT_CONFIG_MAP) for verb in READ)


def _permissions_in(namespace: str) -> Iterator[Permission]:
    yield from (
        Permission(verb, SESSIONS, namespace) for verb in (*READ, "create", "patch", "delete", "manage")
    )
    yield from (Permission(verb, kind, namespace) for kind in (PODS, PVCS) for verb in READ)
    yield from (Permission(verb, RESTORES, namespace) for verb in ("list", "create", "delete"))
    yield Permission("use", TEMPLATES, namespace)
