"""Builds the Job that backs up or restores a home, and its Secret.

A home's Jobs all have one name, so the API server sees to it that no two of them run at once.
"""

from dataclasses import dataclass

from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import (
    BACKUP_ANNOTATION,
    DESKTOP_CONTAINER,
    HOME_LABEL,
    HOME_VOLUME,
    MANAGED_BY_LABEL,
    PRODUCT,
    RUNTIME_CLASS,
    TASK_LABEL,
    child_name,
)
from vdi_operator.api.resources import GROUP, JOBS
from vdi_operator.api.session import SessionSpec
from vdi_operator.api.template import TemplateSpec
from vdi_operator.restic.job.task import BackupTask, EraseTask, JobInput, Task
from vdi_operator.restic.repository import HomeIdentity, Repository
from vdi_operator.workload.child import owner_reference
from vdi_operator.workload.pod import assemble_pod

REPOSITORY_SECRET_ANNOTATION = f"{GROUP}/repository-secret"
HOME_IN_USE_ANNOTATION = f"{GROUP}/home-in-use"
DELETES_ANNOTATION = f"{GROUP}/deletes-backups"

_LONGEST_RUN_SECONDS = 24 * 3600
# The operator deletes a Job as soon as it has ended. This covers an uninstall or a rollback in the meantime.
_SECONDS_AFTER_END = 3600
# Root needs these to read and restore the files of the desktop's other users.
_ROOT_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"]
# With SELinux, a Pod's volumes are relabelled to its level, which by default is random. That would shut the running
# desktop out of its home. Every Pod may use files of this level.
_SHARED_SELINUX_LEVEL = {"level": "s0"}
# A sidecar that never ends would keep the Job from ending.
_NO_SIDECARS = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}


@dataclass(frozen=True, slots=True)
class JobSettings:
    """What the operator's flags say about every Job."""

    image: str | None
    resources: Json
    max_running: int
    repository_secrets: tuple[str, ...] = ()
    """If any are named, a template may use no other."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobRequest:
    home: HomeIdentity
    task: Task
    repository_secret: str
    template: TemplateSpec | None
    node: str | None = None
    """The desktop's node. A volume can be attached to only one."""
    answers: str | None = None
    """The digest of the session's request for a backup."""


def job_name(home: str) -> str:
    """`home` is the name of the PVC, which ends with a digest of the session's name and user."""
    stem, _, identity = home.removeprefix("vdi-").rpartition("-")
    return f"vdi-restic-{stem[:39].rstrip('-')}-{identity}"


def build_job(request: JobRequest, settings: JobSettings, owner: Json, secret: str) -> Json:
    """The Job is suspended, until its Secret exists and its owner's status names it."""
    task, home = request.task, child_name(request.home.session, request.home.user)
    labels = {TASK_LABEL: task.kind, HOME_LABEL: home}
    annotations = {REPOSITORY_SECRET_ANNOTATION: request.repository_secret}
    if request.answers:
        annotations[BACKUP_ANNOTATION] = request.answers
    if isinstance(task, EraseTask) or (isinstance(task, BackupTask) and task.keep is not None):
        annotations[DELETES_ANNOTATION] = "true"
    return {
        "metadata": {
            "namespace": request.home.namespace,
            "name": job_name(home),
            "labels": labels | {MANAGED_BY_LABEL: PRODUCT},
            "annotations": annotations,
            "ownerReferences": [owner],
        },
        "spec": {
            "suspend": True,
            "backoffLimit": 0,  # The operator tries again, because the desktop may have moved by then.
            "activeDeadlineSeconds": _LONGEST_RUN_SECONDS,
            "ttlSecondsAfterFinished": _SECONDS_AFTER_END,
            # The Pod lacks the managed-by label, or it would be counted among the desktops.
            "template": {
                "metadata": {"labels": labels | _NO_SIDECARS, "annotations": _NO_SIDECARS},
                "spec": _pod_spec(request, settings, home, secret, owner["uid"]),
            },
        },
    }


def build_job_secret(name: str, job: Meta, task: Task, repository: Repository) -> Json:
    """The task is in here too, because kubelet would expand $(NAME) in a path that was an argument."""
    given = JobInput(task=task, variables=dict(repository.variables), files=dict(repository.files))
    return {
        "metadata": {
            "namespace": job.namespace,
            "name": name,
            "labels": dict(job.labels),
            "ownerReferences": [owner_reference(job, JOBS)],
        },
        "immutable": True,
        "stringData": {"input.json": given.model_dump_json()},
    }


def _pod_spec(request: JobRequest, settings: JobSettings, home: str, secret: str, owner_uid: str) -> Json:
    desktop, mounts_home = _desktop_spec(request), not isinstance(request.task, EraseTask)
    context = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    volumes: list[Json] = [
        {"name": "input", "secret": {"secretName": secret}},
        {"name": "tmp", "emptyDir": {}},
    ]
    mounts: list[Json] = [{"name": "input", "mountPath": "/input"}, {"name": "tmp", "mountPath": "/tmp"}]
    if mounts_home:
        context = _identity(desktop)
        if request.template and not request.template.platform_assigns_ids:
            context.setdefault("seLinuxOptions", _SHARED_SELINUX_LEVEL)
        volumes.append({"name": HOME_VOLUME, "persistentVolumeClaim": {"claimName": home}})
        mounts.append({"name": HOME_VOLUME, "mountPath": "/home", "readOnly": request.task.kind == "backup"})
    container = {
        "name": "restic",
        "image": settings.image,
        "args": ["restic-job", "--input=/input/input.json", "--home=/home", "--result=/dev/termination-log"],
        # restic's memory grows with its threads, and it would start one for each of the node's cores.
        "env": [{"name": "GOMAXPROCS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}],
        "resources": settings.resources,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]}
            | ({"add": _ROOT_CAPABILITIES} if context.get("runAsUser") == 0 else {}),
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    }
    return {
        "restartPolicy": "Never",
        # restic tells at once that a lock is stale if it has this host's name, so no other cluster may share that.
        "hostname": owner_uid,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": context,
        "containers": [container],
        "volumes": volumes,
        **{name: desktop[name] for name in ("imagePullSecrets", "tolerations") if name in desktop},
        **(_sandbox(desktop) | _placement(desktop, request.node) if mounts_home else {}),
    }


def _desktop_spec(request: JobRequest) -> Json:
    if request.template is None:
        return {}
    session = SessionSpec(user=request.home.user, template="unused")
    spec: Json = assemble_pod(session, request.template, {"name": ""}, "")["spec"]
    return spec


def _as_map(value: object) -> Json:
    """A podTemplate is not validated, so any part of the desktop's Pod can have the wrong type."""
    return value if isinstance(value, dict) else {}


def _identity(desktop: Json) -> Json:
    """The desktop's user and groups, so that the Job can read its files and restores them as the same user's."""
    containers = desktop["containers"] if isinstance(desktop.get("containers"), list) else []
    main = next((one for one in map(_as_map, containers) if one.get("name") == DESKTOP_CONTAINER), {})
    own = _as_map(main.get("securityContext"))
    names = ("runAsUser", "runAsGroup", "runAsNonRoot", "seLinuxOptions")
    overrides = {name: own[name] for name in names if name in own}
    return _as_map(desktop.get("securityContext")) | overrides


def _sandbox(desktop: Json) -> Json:
    """The Job works on files that the person controls, so it is confined as the desktop is."""
    return {
        name: desktop[name]
        for name in ("hostUsers", "runtimeClassName")
        if desktop.get(name) not in (None, RUNTIME_CLASS)
    }


def _placement(desktop: Json, node: str | None) -> Json:
    """A new volume is made where its first Pod runs, so a Job without a desktop goes where one could."""
    if node:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        return {"affinity": {"nodeAffinity": required}}
    affinity = _as_map(desktop.get("affinity")).get("nodeAffinity")
    selector = {"nodeSelector": desktop["nodeSelector"]} if "nodeSelector" in desktop else {}
    return selector | ({"affinity": {"nodeAffinity": affinity}} if affinity else {})
