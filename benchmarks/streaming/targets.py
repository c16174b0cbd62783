"""The agent's targets, each computed from the results."""

import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from benchmarks.streaming.paths import CLIPS, CURVES

Results: TypeAlias = Mapping[str, Mapping[str, Mapping[str, float]]]
"""The figures, by workload and then by path."""

SELKIES = ("selkies", "selkies-saving")
_RELATIONS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge}


@dataclass(frozen=True)
class Target:
    measure: str
    value: float
    """NaN if the results lack a figure that it needs."""
    relation: str
    limit: float
    unit: str = "x"
    note: str = ""

    @property
    def measured(self) -> bool:
        return not math.isnan(self.value)

    @property
    def met(self) -> bool:
        return bool(_RELATIONS[self.relation](self.value, self.limit))


def targets(results: Results) -> Iterator[Target]:
    def figure(workload: str, name: str, path: str = "agent") -> float:
        return results.get(workload, {}).get(path, {}).get(name, math.nan)

    def ratio(workload: str, words: str, name: str, peer: str, relation: str, limit: float) -> Target:
        value = figure(workload, name) / (figure(workload, name, peer) or math.nan)
        return Target(f"{workload}: {words}, to {peer}", value, relation, limit)

    for words, name, limit in (("bytes", "kb_per_frame", 1.05), ("CPU", "cores", 2)):
        yield ratio("typing", words, name, "vnc", "at most", limit)
        yield from (ratio("typing", words, name, peer, "under", 1) for peer in SELKIES)

    yield Target("scroll: PSNR", figure("scroll", "psnr"), "at least", 36, " dB")
    for peer, limit in {"vnc": 0.1, **dict.fromkeys(SELKIES, 1)}.items():
        yield ratio("scroll", "bytes a frame", "kb_per_frame", peer, "at most", limit)

    for clip in CLIPS:
        yield _at_equal_psnr(results, clip, "vnc", 0.3)
        yield _at_equal_psnr(results, clip, "selkies-saving", 1)

    for workload in ("scroll", *CLIPS):
        for peer, frames, cpu in (("vnc", 1, 1.3), *((peer, 0.95, 1.4) for peer in SELKIES)):
            yield ratio(workload, "frames shown", "frames_per_second", peer, "at least", frames)
            yield ratio(workload, "CPU a frame", "cpu_ms_per_frame", peer, "at most", cpu)

    for workload in (f"slow-{clip}" for clip in CLIPS):
        yield ratio(workload, "frames shown", "frames_per_second", "vnc", "at least", 8)
        yield Target(f"{workload}: delay", figure(workload, "delay_ms"), "under", 250, " ms")
        for peer in SELKIES:
            gain = figure(workload, "psnr") - figure(workload, "psnr", peer)
            yield Target(f"{workload}: PSNR, above {peer}", gain, "at least", 0, " dB")
            yield ratio(workload, "frames shown", "frames_per_second", peer, "at least", 0.9)

    yield Target("scroll: text 1 s after motion", figure("scroll", "rest_psnr"), "at least", 50, " dB")
    yield Target("memory: quiet", figure("memory", "quiet_mib"), "at most", 50, " MiB")
    yield ratio("start", "apply to the first frame", "seconds", "vnc", "at most", 1.1)


def _at_equal_psnr(results: Results, clip: str, peer: str, limit: float) -> Target:
    """The agent's bytes a frame, to what the peer needs for the agent's PSNR. Nothing is extrapolated."""
    measure, paths = f"{clip}: bytes at equal PSNR, to {peer}", results.get(clip, {})
    if not all("psnr" in paths.get(path, {}) for path in ("agent", *CURVES[peer])):
        return Target(measure, math.nan, "at most", limit)
    ours = paths["agent"]
    curve = sorted((paths[path]["psnr"], math.log(paths[path]["kb_per_frame"])) for path in CURVES[peer])
    psnrs, logarithms = zip(*curve, strict=True)
    if ours["psnr"] < psnrs[0]:
        note = f"{ours['psnr']:.1f} dB is below the peer's worst, {psnrs[0]:.1f} dB"
        return Target(measure, math.inf, "at most", limit, note=note)
    # Above the curve this takes its top point. The peer would need more bytes, so the true ratio is lower.
    theirs = math.exp(np.interp(ours["psnr"], psnrs, logarithms))
    note = f"{theirs:.1f} kB at {min(ours['psnr'], psnrs[-1]):.1f} dB"
    note += ", the peer's best" if ours["psnr"] > psnrs[-1] else ""
    return Target(measure, ours["kb_per_frame"] / theirs, "at most", limit, note=note)
