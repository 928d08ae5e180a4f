"""Times calls that take turns, so that a slow spell of the machine falls on them all."""

import math
import statistics
import time
from collections.abc import Callable, Mapping


def best_seconds(
    calls: Mapping[str, Callable[[], object]],
    rounds: int = 3,
    budget: float = 0.04,
    pause: float | None = None,
) -> dict[str, float]:
    """Seconds for each call: the median of its best round, which lasts about `budget` seconds."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            # The last one's threads are still spinning.
            time.sleep(pause or min(budget / 2, 0.02))
            best[name] = min(best[name], _median_seconds(call, budget))
    return best


def _median_seconds(call: Callable[[], object], budget: float) -> float:
    def mean_seconds(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        # One quick call may fall between two ticks of the clock.
        return max(time.perf_counter() - start, 1e-7) / repeats

    warm_up = mean_seconds(1)
    if warm_up > 10 * budget:
        return warm_up
    once = mean_seconds(1)
    repeats = math.ceil(budget / 20 / once)
    samples = max(3, round(budget / (once * repeats)))
    return statistics.median(mean_seconds(repeats) for _ in range(samples))
