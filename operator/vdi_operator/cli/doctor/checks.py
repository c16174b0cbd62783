"""The list of checks. To add one, write its function and give it a line here.

A check need not handle API errors: a 403 makes it "skipped", and any other makes it "failed".
"""

import asyncio
from typing import NamedTuple

from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.doctor import backups, gateway, hibernation, idle_stops, installation, user
from vdi_operator.cli.doctor.target import Check, Result, Target
from vdi_operator.kube.errors import ApiError, KubeError, Unreachable

# These run in turn, and the first that fails ends the run, because every other check would fail with it.
_PREREQUISITES: dict[str, Check] = {
    "cluster": installation.check_kubernetes_version,
    "crds": installation.check_crds_are_served,
}
# These run concurrently, and are printed in this order under these names.
_CHECKS: dict[str, Check] = {
    "rights": user.check_session_permissions,
    "templates": user.check_usable_templates,
    "operator": installation.check_operator,
    "gateway": gateway.check_gateway,
    "idle": idle_stops.check_idle_stops,
    "policy": installation.check_admission_policy,
    "storage": installation.check_default_storage_class,
    "hibernation": hibernation.check_hibernation,
    "backups": backups.check_backups,
    "sessions": user.check_sessions,
    "names": user.check_user_names,
    "kubectl": user.check_kubectl,
}


class Finding(NamedTuple):
    check: str
    result: Result
    message: str


async def run_checks(cluster: Cluster, system_namespace: str | None, user_name: str | None) -> list[Finding]:
    target, findings = Target(cluster, system_namespace, user_name), []
    for name, check in _PREREQUISITES.items():
        findings.append(await _run(name, check, target))
        if findings[-1].result == "failed":
            return findings
    return findings + await asyncio.gather(*(_run(name, check, target) for name, check in _CHECKS.items()))


async def _run(name: str, check: Check, target: Target) -> Finding:
    try:
        return Finding(name, *await check(target))
    except Unreachable as error:
        advice = 'Check your network, and that "kubectl config current-context" names the right cluster.'
        return Finding(name, "failed", f"{str(error).rstrip('.')}. {advice}")
    except KubeError as error:
        if isinstance(error, ApiError) and error.code == 403:
            # The API server's message ends with the missing permission: "... cannot list resource ...".
            return Finding(name, "skipped", f"You cannot {str(error).rpartition(' cannot ')[2]}.")
        return Finding(name, "failed", str(error))
