"""The decisions about a Job that backups and restores share."""

from datetime import datetime, timedelta

from vdi_operator.api.meta import Meta
from vdi_operator.api.resources import JOBS
from vdi_operator.home.snapshot import HomeSnapshot
from vdi_operator.kube.writes import Delete, Patch
from vdi_operator.restic.errors import Fault
from vdi_operator.restic.job.task import JobResult
from vdi_operator.workload.restic_job_state import Job

EVENT_POLL_INTERVAL = timedelta(seconds=5)
"""Only Events say why a Job has no Pod or a volume does not mount, and the operator does not watch them."""

_START_TIMEOUT = timedelta(minutes=10)
# No autoscaler can help a Job that must run on its desktop's node.
_TIMEOUT_ON_A_FULL_NODE = timedelta(seconds=30)
# A desktop that still finds no room after this long is not waiting for a Job, and must not stop the backups.
_DESKTOP_GOES_FIRST_FOR = timedelta(minutes=2)


def result_of(home: HomeSnapshot, job: Job | None, now: datetime) -> JobResult | None:
    """How the Job that a status names has ended, or None while it goes on."""
    pod = home.job_pod
    if job and pod and pod.result:
        return pod.result
    if job is None or job.meta.deleting:
        return JobResult(fault=Fault.INTERRUPTED, message="The Job was deleted before it had finished.")
    if job.ended:
        how = (
            "took more than a day"
            if job.ended == "DeadlineExceeded"
            else "lost its Pod before it had finished"
        )
        return JobResult(fault=Fault.INTERRUPTED, message=f"The Job {how}.")
    # A Pod that a quota or an admission rule refuses would hold one of the few slots to no purpose.
    was_refused = pod is None and home.job_warning is not None
    finds_no_room = pod and pod.blocker and not pod.node and home.desktop and home.desktop.node
    timeout = _TIMEOUT_ON_A_FULL_NODE if finds_no_room else _START_TIMEOUT
    if was_refused or (is_starting(home) and now >= job.meta.created + timeout):
        cause = start_blocker(home) or "its Pod was not running after 10 minutes"
        return JobResult(fault=Fault.JOB_CANNOT_START, message=f"The Job cannot start: {cause}.")
    return None


def is_starting(home: HomeSnapshot) -> bool:
    return home.job is not None and (home.job_pod is None or home.job_pod.pending)


def start_blocker(home: HomeSnapshot) -> str | None:
    blocker = (home.job_pod and home.job_pod.blocker) or home.job_warning
    return blocker.rstrip(".") if blocker and is_starting(home) else None


def progress_of(home: HomeSnapshot, job: Job) -> str:
    blocker = start_blocker(home)
    return f'Job "{job.meta.name}" {f"has not started: {blocker}" if blocker else "is running"}.'


def job_is_in_desktops_way(home: HomeSnapshot, job: Job) -> bool:
    """True if the Job may hold the volume, or the quota or room, that a desktop is waiting for."""
    nodes = {pod.node for pod in (home.desktop, home.job_pod) if pod and pod.node}
    return len(nodes) > 1 or (home.shortage_since is not None and job.meta.created <= home.shortage_since)


def desktop_goes_first(home: HomeSnapshot, now: datetime) -> datetime | None:
    """If a new Job must wait for the desktop to get a node, returns the time until which it must."""
    unplaced = home.desktop.meta.created if home.desktop and not home.desktop.node else None
    since = home.shortage_since or unplaced
    return since + _DESKTOP_GOES_FIRST_FOR if since and now < since + _DESKTOP_GOES_FIRST_FOR else None


def resume(job: Job) -> Patch | None:
    return Patch(JOBS, job.meta, {"/spec/suspend": False}) if job.suspended else None


def delete_leftover(job: Job | None, owner: Meta) -> Delete | None:
    """For an owner whose status names no Job. In the foreground, the Job keeps its name until its Pod is gone."""
    if job is None or job.meta.deleting or (job.meta.owners and owner.uid not in job.meta.owners):
        return None
    return Delete(JOBS, job.meta, foreground=True)
