"""Prints the figures, and the targets beside them."""

from collections.abc import Mapping

from benchmarks.streaming.targets import Results, targets
from benchmarks.streaming.workloads import EXACT_DB, QUIET_SECONDS

_COLUMNS = {
    "mbit_per_second": ("Mbit/s", 3),
    "kb_per_frame": ("kB/frame", 2),
    "played_per_second": ("played", 1),
    "frames_per_second": ("shown", 1),
    "cpu_ms_per_frame": ("ms/frame", 1),
    "cores": ("cores", 3),
    "x_cores": ("X", 3),
    "streamer_cores": ("streamer", 3),
    "gateway_cores": ("gateway", 3),
    "idle_cores": ("idle", 2),
    "psnr": ("dB", 1),
    "rest_psnr": ("rest dB", 1),
    "delay_ms": ("delay", 0),
    "delay_p95_ms": ("p95", 0),
    "streamer_mib": ("MiB", 0),
}
_WIDTHS = {name: max(len(heading), 5) + 2 for name, (heading, _) in _COLUMNS.items()}

HEADING = f"{'workload':<10}{'path':<15}" + "".join(
    f"{_COLUMNS[name][0]:>{_WIDTHS[name]}}" for name in _COLUMNS
)
METHOD = f"""\
shown     Distinct frames a second that reached the page, of those played. In typing, a frame is a key.
cores     The X server, the streamer (socat, the agent or Selkies) and the gateway. ms/frame is their CPU time.
idle      The machine's unused cores. Near 0, the browser and the server compete, and frames and delay suffer.
dB        The PSNR of the luma, over a few sampled frames. rest dB is of RGB, 1 s after motion. {EXACT_DB} is exact.
delay     Milliseconds from the player to the page: the median, and the 95th percentile.
MiB       The streamer's PSS. "Quiet" is {QUIET_SECONDS} s after motion, with the viewer still open.
At equal PSNR, a peer's bytes are interpolated, as a logarithm, between its three quality settings: noVNC's JPEG
levels 6, 3 and 0, and CRF 17, 25 and 33 for selkies-saving. Against Selkies, the aim beyond the target is 0.6x."""


def row(workload: str, path: str, figures: Mapping[str, float]) -> str:
    if figures.keys() <= _COLUMNS.keys():
        cells = (
            f"{figures[name]:{_WIDTHS[name]}.{digits}f}" if name in figures else " " * _WIDTHS[name]
            for name, (_, digits) in _COLUMNS.items()
        )
    else:
        cells = (f"  {name} {value:.2f}" for name, value in figures.items())
    return f"{workload:<10}{path:<15}{''.join(cells)}"


def print_targets(results: Results) -> bool:
    """Print the targets that the results decide, and return whether all of those were met."""
    everything = list(targets(results))
    measured = [target for target in everything if target.measured]
    for target in measured:
        value, limit = f"{target.value:.3f}{target.unit}", f"{target.relation} {target.limit:g}{target.unit}"
        verdict = "met" if target.met else "MISSED"
        print(f"{target.measure:<48}{value:>12}  {limit:<16}{verdict:<8}{target.note}".rstrip())
    met = sum(target.met for target in measured)
    print(f"{met} met, {len(measured) - met} missed, {len(everything) - len(measured)} not measured.")
    return met == len(measured)
