"""Prints the figures of `make bench`, and remembers which of them miss their targets."""

missed: list[str] = []


def show(measure: str, value: float, target: float | None = None) -> None:
    verdict = "" if target is None else f"  target {target:g}{', MISSED' if value > target else ''}"
    if target is not None and value > target:
        missed.append(measure)
    print(f"  {measure:<64}{value:9.2f}{verdict}", flush=True)
