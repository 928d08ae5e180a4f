"""The Nelder–Mead search, for fitting a few parameters without SciPy."""

from collections.abc import Callable, Sequence

import numpy as np

from fusedloss._inputs import Floats

_FIRST_STEP = 0.3
_MAX_STEPS = 400


def minimise(cost: Callable[..., float], start: Sequence[float], tolerance: float) -> Floats:
    """Arguments, of order 1, at which `cost` is within about `tolerance` of a local minimum."""
    size = len(start)
    points = np.asarray(start) + _FIRST_STEP * np.eye(size + 1, size)
    costs = [cost(*point) for point in points.tolist()]
    for _ in range(_MAX_STEPS):
        best, *_, second_worst, worst = sorted(range(size + 1), key=costs.__getitem__)
        if costs[worst] - costs[best] <= tolerance:
            break
        centre = (points.sum(axis=0) - points[worst]) / size
        away = centre - points[worst]
        trial = centre + away
        trial_cost = cost(*trial.tolist())
        if not costs[best] <= trial_cost < costs[second_worst]:
            stretch = 2 if trial_cost < costs[best] else 0.5 if trial_cost < costs[worst] else -0.5
            other = centre + stretch * away
            if (other_cost := cost(*other.tolist())) < trial_cost:
                trial, trial_cost = other, other_cost
        if trial_cost < costs[worst]:
            points[worst], costs[worst] = trial, trial_cost
        else:
            points = (points + points[best]) / 2
            costs = [cost(*point) for point in points.tolist()]
    found: Floats = points[np.argmin(costs)]
    return found
