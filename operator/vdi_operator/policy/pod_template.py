"""Refuses a podTemplate that would break one of the operator's guarantees, and names the cure.

Many of these come from a Pod that was written for JupyterHub or Kubeflow. The API server would accept them, and
someone would then lose files or escape a limit. Mistakes of shape are left to the API server, so a check must cope
with any value.
"""

import contextlib
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from vdi_operator.api.fields import amount
from vdi_operator.api.meta import Json
from vdi_operator.api.names import AGENT_TOKEN_VARIABLE, DESKTOP_CONTAINER, HOME_VOLUME
from vdi_operator.api.session import Resources, SessionSpec
from vdi_operator.api.template import AuthType, TemplateSpec
from vdi_operator.policy.chain import first_finding
from vdi_operator.policy.hibernation import field_that_prevents_checkpoints
from vdi_operator.policy.per_template import once_per_template
from vdi_operator.policy.problem import Problem, Reason, stalled

_HOME_NAME = re.compile(r"vdi-.+-[0-9a-f]{12}")
_KUBESPAWNER_FIELD = re.compile(r"(?<!\$)\{\w*(user|server|pod_name|pvc_name)\w*\}")


def restarts_differently(spec: Json, _: TemplateSpec) -> str | None:
    if (
        spec.get("restartPolicy", "OnFailure")
        == _desktop(spec).get("restartPolicy", "OnFailure")
        == "OnFailure"
    ):
        return None
    return "sets restartPolicy, which must stay OnFailure for a log-out to be told from a crash. Remove it"


def sets_a_deadline(spec: Json, _: TemplateSpec) -> str | None:
    if spec.get("activeDeadlineSeconds") is None:
        return None
    return "sets activeDeadlineSeconds, which would end a desktop without warning. Use lifecycle.maxRunTime"


def uses_the_host_network(spec: Json, _: TemplateSpec) -> str | None:
    if not spec.get("hostNetwork"):
        return None
    return "sets hostNetwork, which takes the desktop out of its NetworkPolicy. Remove it"


def misnames_the_desktop(spec: Json, _: TemplateSpec) -> str | None:
    for container in _entries(spec, "containers"):
        if container.get("name") != DESKTOP_CONTAINER and not container.get("image"):
            return (
                f'has a container "{container.get("name", "")}" with no image. To change the main container, name'
                f' it "{DESKTOP_CONTAINER}". To add a sidecar, give it an image'
            )
    return None


def replaces_the_home_volume(spec: Json, _: TemplateSpec) -> str | None:
    volumes = spec.get("volumes", [])
    if not isinstance(volumes, list) or not all(isinstance(volume, dict) for volume in volumes):
        return "has volumes that are not a list of volumes. Correct it"
    if any(volume.get("name") == HOME_VOLUME for volume in volumes):
        return (
            f"replaces the volume \"{HOME_VOLUME}\", which is the session's own. Remove it, and set the home's size"
            " and class under persistence"
        )
    return None


def mounts_another_home(spec: Json, _: TemplateSpec) -> str | None:
    for volume in _entries(spec, "volumes"):
        if _HOME_NAME.fullmatch(name := str(_map(volume, "persistentVolumeClaim").get("claimName"))):
            return f'mounts "{name}", which is one person\'s home, for everyone. Remove that volume'
    return None


def has_a_kubespawner_field(spec: Json, _: TemplateSpec) -> str | None:
    containers = _entries(spec, "containers") + _entries(spec, "initContainers")
    storage = [spec.get("volumes"), *(container.get("volumeMounts") for container in containers)]
    if found := _KUBESPAWNER_FIELD.search(str(storage)):
        return (
            f"has {found[0]} in a volume. Nothing fills that in, so everyone would share one folder. Remove it:"
            f' each person has a volume of their own, named "{HOME_VOLUME}"'
        )
    return None


def removes_the_mounts(spec: Json, _: TemplateSpec) -> str | None:
    if _desktop(spec).get("volumeMounts", []) is not None:
        return None
    return "removes the desktop's volumeMounts, and with them its home. Leave the field out"


def puts_home_on_another_volume(spec: Json, template: TemplateSpec) -> str | None:
    home, holder = _home_and_its_mount(spec, template)
    if holder is None:
        return f"sets HOME to {home}, where files are lost at every stop. Set persistence.mountPath to it instead"
    if holder.get("name", HOME_VOLUME) == HOME_VOLUME or _is_personal(holder, spec, template):
        return None
    if has_scratch_home(template):
        return None  # The template's own `env` asks for this, and the home is still mounted beside it.
    return (
        f'puts HOME on the volume "{holder["name"]}", in place of each person\'s own. Mount that elsewhere, and'
        " choose the home's path with persistence.mountPath"
    )


def has_scratch_home(template: TemplateSpec) -> bool:
    """True if the template's `env` moves HOME to an emptyDir, whose files are lost at every stop.

    A session's PVC is then still mounted at `persistence.mountPath`, and only what is saved there lasts.
    """
    spec = (template.pod_template and template.pod_template.spec) or {}
    home, holder = _home_and_its_mount(spec, template)
    is_moved_by_env = home == _path(_home_in_env(template)) != _path(template.persistence.mount_path)
    return is_moved_by_env and "emptyDir" in _named(spec, "volumes", (holder or {}).get("name", HOME_VOLUME))


def pod_has_scratch_home(spec: Json) -> bool:
    """True if a live Pod's HOME is on an emptyDir. Its template may say something else by now."""
    desktop = _desktop(spec)
    variables = {variable.get("name"): variable.get("value") for variable in _entries(desktop, "env")}
    home = _path(variables.get("HOME"))
    mounts = {_path(mount.get("mountPath")): mount for mount in _entries(desktop, "volumeMounts")}
    holder = next((mounts[path] for path in (home, *home.parents) if path in mounts), {})
    return "emptyDir" in _named(spec, "volumes", holder.get("name", ""))


def _home_in_env(template: TemplateSpec) -> str | None:
    return next((variable.value for variable in template.env or () if variable.name == "HOME"), None)


def _home_and_its_mount(spec: Json, template: TemplateSpec) -> tuple[PurePosixPath, Json | None]:
    """Follows HOME to the mount that holds it. The operator's own mount of the home is an empty map."""
    desktop, mount_path = _desktop(spec), template.persistence.mount_path
    home = _path(_named(desktop, "env", "HOME").get("value") or _home_in_env(template) or mount_path)
    mounts: dict[PurePosixPath, Json] = {_path(mount_path): {}}
    mounts |= {_path(mount.get("mountPath")): mount for mount in _entries(desktop, "volumeMounts")}
    return home, next((mounts[path] for path in (home, *home.parents) if path in mounts), None)


def _is_personal(mount: Json, spec: Json, template: TemplateSpec) -> bool:
    """True if the mount picks a folder of a lasting volume by a field of the Pod, such as its name."""
    variables = [*(one.to_json() for one in template.env or ()), *_entries(_desktop(spec), "env")]
    from_pod = [f"$({one.get('name')})" for one in variables if "fieldRef" in _map(one, "valueFrom")]
    volume = _named(spec, "volumes", mount["name"])
    lasts = bool(volume) and not volume.keys() & {"emptyDir", "ephemeral"}
    return lasts and any(reference in str(mount.get("subPathExpr")) for reference in from_pod)


def exceeds_the_maximum(spec: Json, template: TemplateSpec) -> str | None:
    limits, most = _map(_map(_desktop(spec), "resources"), "limits"), template.resources.max or Resources()
    for name, maximum in (
        ("cpu", most.cpu),
        ("memory", most.memory),
        (template.resources.gpu_resource_name, most.gpu),
    ):
        with contextlib.suppress(ValueError):  # The API server reports a limit that is not a quantity.
            if name in limits and maximum is not None and amount(str(limits[name])) > amount(str(maximum)):
                return (
                    f"limits {name} to {limits[name]}, which is more than resources.max allows. Remove that, and"
                    " set resources.default in the template"
                )
    return None


def replaces_the_password(spec: Json, template: TemplateSpec) -> str | None:
    desktop, auth = _desktop(spec), template.display.auth
    variables = [] if auth.type is AuthType.NONE else [auth.secret_env]
    variables += [AGENT_TOKEN_VARIABLE] if template.agent.enabled else []
    for variable in variables:
        if desktop.get("env", []) is None or _named(desktop, "env", variable):
            return (
                f"replaces the variable {variable}, which carries each session's own password. Leave it out"
            )
    return None


def asks_for_root(spec: Json, template: TemplateSpec) -> str | None:
    """A podTemplate that also sets runAsNonRoot or allowPrivilegeEscalation overrides our default on purpose."""
    context = _map(spec, "securityContext") | _map(_desktop(spec), "securityContext")
    as_root = context.get("runAsUser") == 0 and "runAsNonRoot" not in context
    privileged = context.get("privileged") and "allowPrivilegeEscalation" not in context
    if template.run_as_root or not (as_root or privileged):
        return None
    return "runs the desktop as root or privileged. Set runAsRoot: true in the template"


def prevents_checkpoints(spec: Json, template: TemplateSpec) -> str | None:
    if template.hibernation.enabled and (field := field_that_prevents_checkpoints(spec)):
        return f"sets {field}, with which a desktop cannot hibernate. Remove it, or turn hibernation off"
    return None


POD_TEMPLATE_CHECKS: tuple[Callable[[Json, TemplateSpec], str | None], ...] = (
    restarts_differently,
    sets_a_deadline,
    prevents_checkpoints,
    uses_the_host_network,
    misnames_the_desktop,
    replaces_the_home_volume,
    mounts_another_home,
    has_a_kubespawner_field,
    removes_the_mounts,
    puts_home_on_another_volume,
    exceeds_the_maximum,
    replaces_the_password,
    asks_for_root,
)


def pod_template_is_forbidden(session: SessionSpec, template: TemplateSpec) -> Problem | None:
    if not (fault := _first_fault(template)):
        return None
    subject = "The podTemplate of template" if _overlay(template) else "Template"
    return stalled(Reason.INVALID_TEMPLATE, f'{subject} "{session.template}" {fault}.')


@once_per_template
def _first_fault(template: TemplateSpec) -> str | None:
    spec = _overlay(template)
    return first_finding(POD_TEMPLATE_CHECKS, spec, template) if spec or template.env else None


def _overlay(template: TemplateSpec) -> Json:
    return (template.pod_template and template.pod_template.spec) or {}


def _map(parent: Json, field: str) -> Json:
    value = parent.get(field)
    return value if isinstance(value, dict) else {}


def _entries(parent: Json, field: str) -> list[Json]:
    value = parent.get(field)
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _named(parent: Json, field: str, name: str) -> Json:
    return next((entry for entry in _entries(parent, field) if entry.get("name") == name), {})


def _desktop(spec: Json) -> Json:
    return _named(spec, "containers", DESKTOP_CONTAINER)


def _path(value: object) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(str(value)))
