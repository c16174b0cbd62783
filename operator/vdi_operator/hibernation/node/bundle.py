"""What containerd has prepared for one container."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .folder import Json
from .programs import run

_RESTORE = "VDI_RESTORE="
_SCRATCH = "/volumes/kubernetes.io~empty-dir/"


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
        """The name of a checkpoint, and the token that opens it."""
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
        # systemd's form, in which a-b.slice lies in a.slice.
        parent, prefix, name = path.split(":")
        words = parent.removesuffix(".slice").split("-")
        slices = ["-".join(words[:end]) + ".slice" for end in range(1, len(words) + 1)]
        return "/".join(["", *slices, f"{prefix}-{name}.scope"])

    def volumes(self) -> list[str]:
        """Where folders of the node appear in the container."""
        binds = (mount for mount in self.config["mounts"] if mount.get("type") == "bind")
        return [mount["destination"] for mount in binds if Path(mount["source"]).is_dir()]

    def scratch_folders(self) -> dict[str, Path]:
        """Those that go with the Pod, by the name of their archive."""
        return {
            f"volume-{_digest(mount['destination'])}.tar": Path(mount["source"])
            for mount in self.config["mounts"]
            if _SCRATCH in mount["source"] and Path(mount["source"]).is_dir()
        }

    def traits(self) -> dict[str, str]:
        """CRIU brings these back as they were, so a container in which one differs must start cold."""
        process, linux = self.config["process"], self.config["linux"]
        snapshot = json.loads(run("ctr", "--namespace=k8s.io", "snapshots", "info", self.container))
        mounts = [
            [mount["destination"], mount.get("type"), sorted(mount.get("options", ()))]
            for mount in self.config["mounts"]
        ]
        namespaces = sorted((entry["type"], "path" in entry) for entry in linux.get("namespaces", ()))
        parts = {
            "command": _pick(process, "args", "cwd", "terminal"),
            "environment": sorted(entry for entry in process["env"] if not entry.startswith(_RESTORE)),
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
