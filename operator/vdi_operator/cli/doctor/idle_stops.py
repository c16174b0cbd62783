"""Checks whether the operator is holding off idle stops.

The operator stops no desktop as idle while a gateway might be failing to report input. It learns that from the
heartbeats on the gateways' Lease, and this check reads the same Lease.
"""

from datetime import datetime

from vdi_operator.api.heartbeat import HEARTBEAT_PREFIX, heartbeats_in
from vdi_operator.api.leases import Lease
from vdi_operator.api.names import GATEWAY_LEASE
from vdi_operator.cli.doctor.target import Outcome, Target
from vdi_operator.cli.heartbeats import stale_heartbeats
from vdi_operator.kube.client import Client
from vdi_operator.policy.formatting import format_time

_ADVICE = "Check the gateway's Pods and their logs."


async def check_idle_stops(target: Target) -> Outcome:
    if not any(template.has_idle_timeout for template in await target.cluster.list_templates()):
        return "ok", "No template has an idleTimeout."
    for lease in await target.leases(GATEWAY_LEASE):
        if cause := await _why_held_off(target.cluster.client, lease, await target.now()):
            return "warning", cause
    return "ok", "Nothing holds off idle stops."


async def _why_held_off(client: Client, lease: Lease, now: datetime) -> str | None:
    heartbeats = heartbeats_in(lease.meta.annotations)
    if not heartbeats:
        if lease.renewed is None:
            return None
        return (
            f"The last gateway left at {format_time(lease.renewed)}, so desktops that started before then are not"
            f" stopped as idle. {_ADVICE}"
        )
    if stale := await stale_heartbeats(client, lease, heartbeats, now):
        names = ", ".join(name.removeprefix(HEARTBEAT_PREFIX) for name in stale)
        return f"No desktop is stopped as idle, because gateway {names} has stopped reporting. {_ADVICE}"
    if count := len({uid for heartbeat in heartbeats.values() for uid in heartbeat.unreported}):
        return (
            f"A gateway cannot record the input of {count} session{'s' * (count > 1)}, which holds off"
            f" their idle stops. {_ADVICE}"
        )
    return None
