"""The ways in which a desktop's screen can reach the browser, and the work that each is measured with."""

from dataclasses import dataclass, field
from typing import Literal

CLIPS = ("pan", "hard")
WORKLOADS = ("typing", "scroll", *CLIPS, *(f"slow-{clip}" for clip in CLIPS), "memory", "start")


@dataclass(frozen=True)
class StreamPath:
    server: Literal["vnc", "agent", "selkies"]
    workloads: tuple[str, ...]
    settings: dict[str, str] = field(default_factory=dict)
    """Selkies' environment variables."""
    jpeg_quality: int | None = None
    """noVNC's quality level, from 0 to 9. The viewer leaves it at 6."""


def _saving(crf: int) -> dict[str, str]:
    """Selkies at its cheapest: constant quality, the content's frame rate, and nothing for a still screen."""
    return {
        "SELKIES_VIDEO_STREAMING_MODE": "false",
        "SELKIES_FRAMERATE": "30",
        "SELKIES_RATE_CONTROL_MODE": "crf",
        "SELKIES_VIDEO_CRF": str(crf),
    }


_ON_SCREEN = tuple(name for name in WORKLOADS if name not in ("memory", "start"))

PATHS = {
    "vnc": StreamPath("vnc", (*_ON_SCREEN, "start")),
    "agent": StreamPath("agent", WORKLOADS),
    "selkies": StreamPath("selkies", _ON_SCREEN),
    "selkies-saving": StreamPath("selkies", _ON_SCREEN, _saving(25)),
    "vnc-q3": StreamPath("vnc", CLIPS, jpeg_quality=3),
    "vnc-q0": StreamPath("vnc", CLIPS, jpeg_quality=0),
    "selkies-crf17": StreamPath("selkies", CLIPS, _saving(17)),
    "selkies-crf33": StreamPath("selkies", CLIPS, _saving(33)),
}

CURVES = {
    "vnc": ("vnc", "vnc-q3", "vnc-q0"),
    "selkies-saving": ("selkies-crf17", "selkies-saving", "selkies-crf33"),
}
"""For each peer, the paths that give its bytes at other PSNRs."""
