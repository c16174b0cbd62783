"""Reads the OCI bundle, the configuration and root filesystem that containerd prepares for a container."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .folder import Json
from .programs import run

_RESTORE = "VDI_RESTORE="
_VARYING = (_RESTORE, "VDI_RESET_SETTINGS=")
"""Variables that may differ at a restore. A request to reset the settings matters only to a cold start."""
_EMPTY_DIR = "/volumes/kubernetes.io~empty-dir/"


@dataclass(frozen=True)
class Bundle:
    container: str
    path: Path

    @cached_property
    def config(self) -> Json:
        config: Json = json.loads((self.path / "config.json").read_bytes())
        return config

    @property
    def pod_uid(self) -> str:
        return self._of_pod("uid")

    @property
    def pod(self) -> str:
        return f"{self._of_pod('namespace')}/{self._of_pod('name')}"

    @property
    def root(self) -> Path:
        return self.path / str(self.config["root"]["path"])

    @property
    def restores(self) -> tuple[str, str] | None:
        """The name and the token of the checkpoint that this container asks to restore, if any."""
        for variable in self.config["process"].get("env", ()):
            if variable.startswith(_RESTORE):
                name, _, token = variable.removeprefix(_RESTORE).partition(":")
                return name, token
        return None

    @property
    def cgroup(self) -> str:
        path: str = self.config["linux"]["cgroupsPath"]
        if ":" not in path:
            return path
        # systemd's cgroup driver writes slice:prefix:name, and the slice a-b.slice lies inside a.slice.
        parent, prefix, name = path.split(":")
        words = parent.removesuffix(".slice").split("-")
        slices = ["-".join(words[:end]) + ".slice" for end in range(1, len(words) + 1)]
        return "/".join(["", *slices, f"{prefix}-{name}.scope"])

    @property
    def memory_limit(self) -> int:
        """In bytes, or 0 if the container has none."""
        return max(0, int(self.config["linux"].get("resources", {}).get("memory", {}).get("limit", 0)))

    def volumes(self) -> list[str]:
        """The paths in the container at which folders of the node are mounted."""
        binds = (mount for mount in self.config["mounts"] if mount.get("type") == "bind")
        return [mount["destination"] for mount in binds if Path(mount["source"]).is_dir()]

    def empty_dirs(self) -> dict[str, Path]:
        """The container's emptyDir volumes on the node, by the name of their archive in a checkpoint."""
        return {
            f"volume-{_digest(mount['destination'])}.tar": Path(mount["source"])
            for mount in self.config["mounts"]
            if _EMPTY_DIR in mount["source"] and Path(mount["source"]).is_dir()
        }

    def fingerprint(self) -> dict[str, str]:
        """Digests of the image and the settings that must be the same at a checkpoint and at its restore.

        CRIU restores these as they were, which would undo a change such as a stricter security profile. A
        container in which one of them differs must start cold.
        """
        process, linux = self.config["process"], self.config["linux"]
        snapshot = json.loads(run("ctr", "--namespace=k8s.io", "snapshots", "info", self.container))
        mounts = [
            [mount["destination"], mount.get("type"), sorted(mount.get("options", ()))]
            for mount in self.config["mounts"]
        ]
        namespaces = sorted((entry["type"], "path" in entry) for entry in linux.get("namespaces", ()))
        parts = {
            "command": _pick(process, "args", "cwd", "terminal"),
            "environment": sorted(entry for entry in process["env"] if not entry.startswith(_VARYING)),
            "user": [process["user"], _pick(linux, "uidMappings", "gidMappings")],
            "capabilities": _pick(process, "capabilities", "noNewPrivileges", "rlimits"),
            "security profile": [linux.get("seccomp"), _pick(process, "apparmorProfile", "selinuxLabel")],
            "mounts": [
                sorted(mounts),
                bool(self.config["root"].get("readonly")),
                _pick(linux, "maskedPaths", "readonlyPaths", "devices"),
            ],
            "namespaces": namespaces,
        }
        # A snapshot's parent is the digest of all the image's layers.
        return {"image": snapshot["Parent"]} | {name: _digest(part) for name, part in parts.items()}

    def _of_pod(self, field: str) -> str:
        return str(self.config.get("annotations", {}).get(f"io.kubernetes.cri.sandbox-{field}", ""))


def _pick(source: Json, *names: str) -> list[object]:
    return [source.get(name) for name in names]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
