"""Reads the container's own cgroup, of version 1 or 2."""

from pathlib import Path


def folder(controller: str, root: Path) -> tuple[Path, int]:
    """Returns the folder that holds a controller's files, and the version. `controller` is version 1's name."""
    lines = (line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines())
    paths = {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    name, version = (controller, 1) if controller in paths else ("", 2)
    mount = root / "sys/fs/cgroup" / name
    # Most containers have their own cgroup mounted at the top. A privileged one sees the node's whole tree.
    nested = mount / paths.get(name, "")
    return nested if nested.exists() else mount, version


def statistic(file: Path, name: str) -> int:
    return int(dict(line.split() for line in file.read_text().splitlines())[name])
