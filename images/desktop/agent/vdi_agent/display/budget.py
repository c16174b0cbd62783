"""Decides which viewers may have an encoder. Encoders take memory and CPU from the desktop's programs.

On cgroup v2, a container that runs out of memory loses all its processes, so video gives way well before that.
"""

import math
import threading
from dataclasses import dataclass
from pathlib import Path

from vdi_agent import cgroup

_MAX_ENCODERS, _MAX_FOR_WATCHERS = 3, 2
# An encoder was measured at 70 MiB for 1280x720, and at 210 MiB for 4401x1401.
_PROCESS_BYTES, _BYTES_PER_PIXEL = 50 * 2**20, 28
# The gap between the two keeps an encoder from starting and stopping by turns.
_SPARE_TO_START, _SPARE_TO_GO_ON = 96 * 2**20, 64 * 2**20
_FILES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    2: ("memory.max", "memory.current", "inactive_file"),
}


@dataclass(eq=False)
class Claim:
    has_input: bool
    pixels: int
    """The largest area that the encoder has been allowed."""
    pixels_in_use: int = 0
    """The largest area that it has encoded. The cgroup's figures do not show the rest yet."""

    @property
    def promised_bytes(self) -> int:
        return _BYTES_PER_PIXEL * (self.pixels - self.pixels_in_use) + _PROCESS_BYTES * (
            not self.pixels_in_use
        )


class Budget:
    """One for all the viewers' threads."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._claims: set[Claim] = set()

    def claim(self, pixels: int, *, has_input: bool) -> Claim | None:
        """Viewers that have sent no input cannot take the last encoder, so guests leave one for the owner."""
        claim = Claim(has_input, pixels)
        with self._lock:
            claims = self._claims | {claim}
            if len(claims) > _MAX_ENCODERS or sum(not one.has_input for one in claims) > _MAX_FOR_WATCHERS:
                return None
            if self._spare_bytes(claims) < _SPARE_TO_START:
                return None
            self._claims = claims
        return claim

    def renew(self, claim: Claim, pixels: int) -> bool:
        """Returns False if the encoder must stop, because memory is short or would be with this area."""
        with self._lock:
            claim.pixels = max(claim.pixels, pixels)
            return self._spare_bytes(self._claims) >= _SPARE_TO_GO_ON

    def release(self, claim: Claim) -> None:
        with self._lock:
            self._claims.discard(claim)

    def _spare_bytes(self, claims: set[Claim]) -> float:
        """The limit, less the working set as the kubelet counts it, and less what encoders are about to take."""
        try:
            folder, version = cgroup.folder("memory", self._root)
            limit_file, usage_file, inactive = _FILES[version]
            if (limit := (folder / limit_file).read_text().strip()) == "max":
                return math.inf
            used = int((folder / usage_file).read_text()) - cgroup.statistic(folder / "memory.stat", inactive)
        except FileNotFoundError:
            return math.inf  # Without a memory controller there is no limit.
        except OSError:
            return 0
        return int(limit) - used - sum(claim.promised_bytes for claim in claims)
