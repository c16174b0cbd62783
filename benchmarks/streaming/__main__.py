"""Compares the desktop agent's video with plain VNC and with Selkies, through the gateway and in Chromium.

Run as root, on a quiet machine: `python -m benchmarks.streaming`. It exits 1 if a target is missed. The first
run builds the images. Later runs take the agent and the desktop's scripts from the checkout, with no build.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from statistics import median

from benchmarks.streaming import report, workloads
from benchmarks.streaming.paths import PATHS, WORKLOADS
from benchmarks.streaming.testbed import Testbed, new_testbed
from benchmarks.streaming.workloads import Figures

from vdi_testkit.waiting import eventually

SIZES = {"1280x720": (1280, 720), "1920x1080": (1920, 1080)}


def measure(testbed: Testbed, options: argparse.Namespace) -> Iterator[tuple[str, str, Figures]]:
    """Yield each workload, path and its figures. Each path gets a new desktop, and each workload a new page."""
    for name in options.paths:
        chosen = [workload for workload in PATHS[name].workloads if workload in options.workloads]
        if chosen := sorted(set(chosen) - {"start"}, key=WORKLOADS.index):
            with testbed.desktop(PATHS[name]) as desktop:
                eventually(lambda: desktop.container.runs("xfdesktop"), what="XFCE")
                desktop.container.wait_until_settled()
                for workload in chosen:
                    if workload == "memory":
                        figures = workloads.memory(testbed, desktop)
                    elif workload == "typing":
                        figures = workloads.typing(testbed, desktop, options.seconds)
                    else:
                        pictures = options.pictures and options.pictures / f"{workload}-{name}"
                        figures = workloads.motion(testbed, desktop, workload, options.seconds, pictures)
                    yield workload, name, figures
    if "start" in options.workloads:
        yield from measure_starts(
            testbed, [name for name in options.paths if "start" in PATHS[name].workloads], options.starts
        )


def measure_starts(testbed: Testbed, names: list[str], runs: int) -> Iterator[tuple[str, str, Figures]]:
    """The paths take turns, after one round that fills the page cache and is not counted."""
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for run in range(runs + 1):
        for name in sorted(names, reverse=run % 2 == 1):
            seconds[name].append(workloads.start(testbed, PATHS[name]))
    for name, (_, *times) in seconds.items():
        yield "start", name, {"seconds": median(times), "fastest": min(times), "slowest": max(times)}


def some_of(names: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(names):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(names)}")
        return text.split(",")

    return parse


def parse_options() -> tuple[argparse.Namespace, dict[str, dict[str, Figures]]]:
    """The options, and the results that `--peers` names."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.streaming", description=__doc__)
    for flag, names in (("--paths", PATHS), ("--workloads", WORKLOADS)):
        words = f"some of these, with commas between: {', '.join(names)} (default: all)"
        parser.add_argument(flag, type=some_of(names), default=list(names), help=words)
    parser.add_argument("--size", choices=SIZES, default="1280x720", help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=6, help="of each measurement (default: %(default)s)")
    parser.add_argument(
        "--starts", type=int, default=5, help="timed starts of each path (default: %(default)s)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument(
        "--peers", type=Path, metavar="FILE", help="take the paths that are not run from saved results"
    )
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="save the frames that were sampled")
    options = parser.parse_args()
    if not 2 <= options.seconds <= 120 or options.starts < 1:
        parser.error("--seconds must be from 2 to 120, and --starts at least 1")
    if not any(set(options.workloads) & set(PATHS[name].workloads) for name in options.paths):
        parser.error("none of these paths is measured with any of these workloads")
    if os.geteuid() != 0:
        parser.error("it needs root, to run the images in namespaces of their own")
    try:
        for folder in filter(None, (options.pictures, options.json and options.json.parent)):
            folder.mkdir(parents=True, exist_ok=True)
        if not options.peers:
            return options, {}
        saved = json.loads(options.peers.read_text())
        if saved["size"] != options.size:
            parser.error(f"{options.peers} was measured at {saved['size']}, not at {options.size}")
        return options, {
            workload: {name: figures for name, figures in paths.items() if name not in options.paths}
            for workload, paths in saved["results"].items()
            if workload in options.workloads
        }
    except OSError as error:
        parser.error(str(error))
    except (ValueError, LookupError, TypeError):
        parser.error(f"{options.peers} is not a file that --json wrote")


def main() -> int:
    options, results = parse_options()
    machine = {"size": options.size, "cores": os.cpu_count(), "load": os.getloadavg()[0]}
    print("At {size}, on {cores} cores, at load {load:.1f}:".format(**machine), report.HEADING, sep="\n")
    for workload, paths in results.items():
        for name, figures in paths.items():
            print(report.row(workload, name, figures), " (saved)")
    with new_testbed(SIZES[options.size], {PATHS[name].server for name in options.paths}) as testbed:
        for workload, name, figures in measure(testbed, options):
            print(report.row(workload, name, figures), flush=True)
            results.setdefault(workload, {})[name] = figures
            if options.json:
                options.json.write_text(json.dumps(machine | {"results": results}, indent=2) + "\n")
    print(f"\n{report.METHOD}\n")
    return 0 if report.print_targets(results) else 1


if __name__ == "__main__":
    sys.exit(main())
