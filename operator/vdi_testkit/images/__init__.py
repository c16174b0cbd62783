"""The images of the test clusters. `python -m vdi_testkit.images DIR` writes their archives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vdi_testkit.clusters.base import Cluster
from vdi_testkit.images.build import Image, build_image
from vdi_testkit.images.build import ImageError as ImageError
from vdi_testkit.images.build import build_blocker as build_blocker

ImageName = Literal["operator", "minimal", "full", "jupyter"]

TAGS: dict[ImageName, str] = {
    "operator": "localhost/vdi-operator:dev",
    "minimal": "localhost/vdi-desktop:minimal",
    "full": "localhost/vdi-desktop:dev",
    "jupyter": "localhost/vdi-jupyter:dev",
}

_CHECKOUT = Path(__file__).parents[3]
_OPERATOR_INPUTS = (
    "LICENSE",
    "pyproject.toml",
    "requirements/build.txt",
    "requirements/runtime.txt",
    "operator/vdi_operator",
)


@dataclass(frozen=True)
class ImageSource:
    """Where a cluster gets its images. By default they are built from the checkout."""

    archives: Path | None = None
    """A folder that `python -m vdi_testkit.images` wrote."""
    registry: str | None = None
    """A registry that holds the images already. It replaces `localhost` in each tag, and nothing is loaded."""

    def tag(self, name: ImageName) -> str:
        if self.registry:
            return self.registry.rstrip("/") + TAGS[name].removeprefix("localhost")
        return TAGS[name]

    def archive(self, name: ImageName) -> Path:
        if not self.archives:
            return _built(name).archive
        archive = self.archives.absolute() / f"{name}.tar"
        if not archive.is_file():
            raise ImageError(
                f"{archive} does not exist. Write it with `python -m vdi_testkit.images {self.archives}`."
            )
        return archive

    def load(self, cluster: Cluster, name: ImageName) -> str:
        """Return the image's tag once the cluster can run it."""
        if not self.registry:
            cluster.load_image(self.archive(name))
        return self.tag(name)


def desktop_image(target: Literal["full", "minimal"]) -> Image:
    """The checkout's `images/desktop`."""
    inputs = ["common", target, *(["agent"] if target == "full" else [])]
    return build_image(TAGS[target], _CHECKOUT / "images" / "desktop", target, inputs=inputs)


def operator_image() -> Image:
    """The checkout's `Dockerfile`."""
    return build_image(TAGS["operator"], _CHECKOUT, inputs=_OPERATOR_INPUTS)


def jupyter_image() -> Image:
    """The checkout's `images/jupyter`."""
    return build_image(TAGS["jupyter"], _CHECKOUT / "images" / "jupyter", inputs=["requirements.txt"])


def selkies_image() -> Image:
    """The checkout's `images/selkies`. Only the streaming benchmark uses it, so it is not among `TAGS`."""
    inputs = ["requirements.txt", "start-selkies"]
    return build_image("localhost/vdi-selkies:dev", _CHECKOUT / "images" / "selkies", inputs=inputs)


def _built(name: ImageName) -> Image:
    if name == "operator":
        return operator_image()
    return jupyter_image() if name == "jupyter" else desktop_image(name)
