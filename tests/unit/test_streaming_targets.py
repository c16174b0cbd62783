"""The arithmetic behind the verdicts of benchmarks/streaming."""

import importlib
from pathlib import Path

import pytest

CURVE = {"vnc-q0": (30, 10), "vnc-q3": (34, 40), "vnc": (38, 100)}


@pytest.fixture
def measured(monkeypatch):
    """The targets that these PSNRs and kilobytes a frame decide."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    targets = importlib.import_module("benchmarks.streaming.targets").targets

    def measured(points):
        paths = {path: {"psnr": psnr, "kb_per_frame": size} for path, (psnr, size) in points.items()}
        return [target for target in targets({"pan": paths}) if target.measured]

    return measured


@pytest.mark.parametrize(("agent", "ratio", "met"), [((32, 5), 0.25, True), ((34, 20), 0.5, False)])
def test_bytes_are_compared_with_what_the_peer_needs_for_the_same_psnr(measured, agent, ratio, met):
    [target] = measured(CURVE | {"agent": agent})

    assert (target.value, target.met) == (pytest.approx(ratio), met)


def test_a_psnr_outside_the_peers_range_earns_the_agent_nothing(measured):
    [better], [worse] = (measured(CURVE | {"agent": (psnr, 1)}) for psnr in (50, 29))

    assert better.value == pytest.approx(0.01)
    assert not worse.met


def test_a_target_whose_peer_was_not_run_gets_no_verdict(measured):
    assert measured({"agent": (35, 1), "vnc": CURVE["vnc"]}) == []
