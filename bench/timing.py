"""The stopwatch and the table that every benchmark shares."""

import math
import statistics
import time
from collections.abc import Callable, Mapping


def best_seconds(
    calls: Mapping[str, Callable[[], object]],
    rounds: int = 3,
    budget: float = 0.04,
    pause: float = 0.02,
) -> dict[str, float]:
    """Seconds for each call: they take turns, and each keeps the median of its best round."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(pause)  # The last contestant's threads are still spinning.
            best[name] = min(best[name], _median_seconds(call, budget))
    return best


def _median_seconds(call: Callable[[], object], budget: float) -> float:
    def mean_seconds(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    warm_up = mean_seconds(1)
    if warm_up > 10 * budget:
        return warm_up
    once = mean_seconds(1)
    repeats = math.ceil(budget / 20 / once)
    samples = max(3, round(budget / (once * repeats)))
    return statistics.median(mean_seconds(repeats) for _ in range(samples))


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def verdict(ratio: float, *, at_least: float | None = None, at_most: float | None = None) -> str:
    """A target, and whether `ratio` misses it."""
    if at_least is not None:
        return f"≥ {at_least:g}×" + ("" if ratio >= at_least else " missed")
    if at_most is not None:
        return f"≤ {at_most:g}×" + ("" if ratio <= at_most else " missed")
    return ""


class Table:
    """A Markdown table, printed row by row as the figures come in."""

    def __init__(self, *headers: str, first_width: int = 44) -> None:
        self._widths = [first_width, *(max(len(header), 13) for header in headers[1:])]
        print()
        self.row(*headers)
        self.row(*("-" * width for width in self._widths))

    def row(self, *cells: object) -> None:
        padded = (f"{cell!s:{width}}" for cell, width in zip(cells, self._widths, strict=True))
        print("| " + " | ".join(padded) + " |", flush=True)
