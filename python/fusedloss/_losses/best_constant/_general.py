"""The best constants of a loss whose arguments may mean anything, and have any domain."""

import itertools
from collections.abc import Sequence

import numpy as np

from fusedloss._inputs import Floats, InputError
from fusedloss._losses.best_constant._solver import measure, snap_to_target
from fusedloss._losses.best_constant._targets import Targets
from fusedloss._losses.loss import Loss
from fusedloss._losses.scores import Bias
from fusedloss._numerics._descent import Probe, Rows
from fusedloss._numerics._nested import minimise

_PLATEAU = 1e-9  # Of the value, the least that a start's slopes must change it over their own size.
_ZERO = 1e-280


def solve_arguments(loss: Loss, sample: Targets) -> Floats:
    """A minimum for each argument and row, or NaN for a row with no finite loss to start from."""
    sample = sample.contiguous()
    start = _start(loss, sample)
    found = _solved(loss, sample, start, range(len(start)))
    return np.array([snap_to_target(sample, each) for each in found])


def solve_dispersion(loss: Loss, sample: Targets) -> tuple[Floats, Floats]:
    """The mean, which is best at any dispersion, and the dispersion that is best for it."""
    sample = sample.contiguous()
    mean = sample.mean()
    mean -= sample.average(Bias(), np.where(np.isinf(mean), np.nan, mean))
    varied = np.flatnonzero(np.less(*sample.extremes()) & np.isfinite(mean))
    start = np.array([mean[varied], np.ones(len(varied))])
    dispersion = np.zeros(len(mean))
    dispersion[varied] = _solved(loss._linked("identity"), sample.take(varied), start, [1])[1]
    return mean, dispersion


def _solved(loss: Loss, sample: Targets, start: Floats, free: Sequence[int]) -> Floats:
    found = minimise(lambda rows, point: _probes(loss, sample, rows, point), start, free)
    # An edge at 0 may be outside the domain, and the derivatives overflow on the way to it.
    for k in free:
        found[k, np.abs(found[k]) < _ZERO * np.minimum(np.abs(start[k]), 1)] = 0
    return found


def _probes(loss: Loss, sample: Targets, rows: Rows, point: Floats) -> list[Probe]:
    """NaN for rows outside the domain. One such row fails a whole call, which is then split."""
    sums = np.full((len(point), len(Probe._fields), len(rows)), np.nan)
    waiting = [np.flatnonzero(np.isfinite(point).all(axis=0))]
    while waiting:
        some = waiting.pop()
        try:
            sums[..., some] = measure(loss, sample, rows[some], *point[:, some])
        except InputError:
            waiting += np.array_split(some, 2) if len(some) > 1 else []
    return [Probe(*each) for each in sums]


def _start(loss: Loss, sample: Targets) -> Floats:
    """The best of some guesses for each argument, taken one argument at a time."""
    guesses = _guesses(sample)
    count, rows = len(loss._description.predicted), np.arange(len(sample.values))
    start, least = np.full((count, len(rows)), np.nan), np.full(len(rows), np.inf)
    sloped = np.zeros(len(rows), bool)

    def offer(some: Rows, point: Floats) -> None:
        at = Probe(*np.swapaxes(_probes(loss, sample, some, point), 0, 1))
        value, pulls = at.value[0], at.absolute_slope * np.maximum(np.abs(point), 1)
        # A saturated logit may have a low value, but it has no way down from there.
        slopes = (pulls > _PLATEAU * np.abs(value)).all(axis=0)
        better = np.where(slopes == sloped[some], value < least[some], slopes)
        better &= np.isfinite(value) & np.isfinite(at.absolute_slope).all(axis=0)
        chosen = some[better]
        start[:, chosen], least[chosen], sloped[chosen] = (
            point[:, better],
            value[better],
            slopes[better],
        )

    for picks in sorted(itertools.product(range(len(guesses)), repeat=count), key=max):
        if not len(lost := np.flatnonzero(least == np.inf)):
            break
        offer(lost, guesses[list(picks)][:, lost])
    for k, guess in itertools.product([*range(count)] * min(count, 2), guesses):
        point = start.copy()
        point[k] = guess
        offer(rows, point)
    return start


def _guesses(sample: Targets) -> Floats:
    """What a share, a logit, a location, a scale, their logarithms or a bound might be."""
    median, mean, (low, high) = sample.median(), sample.mean(), sample.extremes()
    spread = sample._replace(values=np.abs(sample.values - median[:, None])).mean()
    own = median, mean, spread, np.log(np.abs(mean)), np.log(spread), low - spread, high + spread
    return np.array(np.broadcast_arrays(0.5, *own, 2.0, -1.0))
