"""The images' root file systems, unpacked into the kit's cache.

Building and unpacking the desktop image takes minutes. So an unpacked image is kept until its Dockerfile or its
requirements change, and each run lays the checkout's scripts and agent over it.
"""

import hashlib
import json
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path

from vdi_testkit.cache import cache_dir, cache_lock
from vdi_testkit.images import desktop_image, operator_image, selkies_image
from vdi_testkit.images.build import Image
from vdi_testkit.vdi.install import CHECKOUT

CONFIG = "image-config.json"
"""The file in an unpacked root that holds the image's entry point and environment."""

_DESKTOP, _SELKIES = CHECKOUT / "images" / "desktop", CHECKOUT / "images" / "selkies"


def novnc() -> Path:
    """The noVNC that the gateway's image holds."""
    return _unpacked("operator", operator_image, CHECKOUT / "Dockerfile") / "usr/share/novnc"


def selkies_layers() -> list[Path]:
    return [_unpacked("selkies", selkies_image, *sorted(_SELKIES.iterdir()))]


def desktop_layers(scratch: Path) -> list[Path]:
    """The layers of the full desktop image, from the top down."""
    inputs = (_DESKTOP / "Dockerfile", *sorted(_DESKTOP.glob("agent/requirements*.txt")))
    root = _unpacked("desktop", lambda: desktop_image("full"), *inputs)
    [packages] = root.glob("opt/vdi-agent/lib/python3*/site-packages")
    shutil.rmtree(packages / "vdi_agent", ignore_errors=True)

    top = scratch / "checkout"
    agent = top / packages.relative_to(root) / "vdi_agent"
    for source, target in (("common", top), ("full", top), ("agent/vdi_agent", agent)):
        shutil.copytree(
            _DESKTOP / source, target, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
        )
    subprocess.run(["chmod", "-R", "u=rwX,go=rX", top], check=True)
    # The image ships the agent's bytecode, which only the image's own Python can write.
    script = 'mount --bind "$1" "$2/mnt" && chroot "$2" python3 -m compileall -q /mnt'
    subprocess.run(["unshare", "--mount", "sh", "-c", script, "sh", agent, root], check=True)
    return [top, root]


def _unpacked(name: str, build: Callable[[], Image], *inputs: Path) -> Path:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:16]
    root = cache_dir() / "streaming" / name / digest
    with cache_lock(f"streaming-{name}"):
        if not (root / CONFIG).exists():
            archive = build().archive
            shutil.rmtree(root.parent, ignore_errors=True)
            root.mkdir(parents=True)
            _unpack(archive, root)
    return root


def _unpack(archive: Path, root: Path) -> None:
    with tarfile.open(archive) as image:

        def read(name: str) -> bytes:
            member = image.extractfile(name)
            assert member
            return member.read()

        [manifest] = json.loads(read("manifest.json"))
        for layer in manifest["Layers"]:
            command = ["tar", "--extract", "--numeric-owner", "--exclude=.wh.*", f"--directory={root}"]
            subprocess.run(command, input=read(layer), check=True)
        (root / CONFIG).write_text(json.dumps(json.loads(read(manifest["Config"]))["config"]))
