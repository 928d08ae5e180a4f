"""The constant that training starts from, and whether another would do."""

import numpy as np

from fusedloss._boosting._traits import traits_of
from fusedloss._boosting._workers import Array
from fusedloss._losses.loss import Loss

# Every worker holds this many rows at most, to find the start.
SAMPLED_ROWS = 1 << 20
# Stands for log 0, the best constant of counts that are all 0 or the spread of equal labels.
_LOG_OF_NOTHING = -30.0
# Stands for a dispersion of 0, and adds 1% at most to Poisson's variance. Rows that need more could
# never climb back from log 0.
_LOG_OF_LITTLE_DISPERSION = -4.6
_BISECTIONS = 50
# The limits are what 100 rounds at a learning rate of 0.1 cover, with rounds left for the fit.
_FARTHEST = 50.0  # Mean absolute deviations of the labels.
_FARTHEST_LOG_RISE, _FARTHEST_LOG_FALL = 8.0, 3.0


def best_start(loss: Loss, y: Array, w: Array, offsets: Array) -> Array:
    """The constants that, added to the columns of `offsets`, give one head the least loss."""
    traits = traits_of(loss)
    if traits.shifts:
        y, offsets = y - offsets[:, 0], offsets * (np.arange(traits.columns) > 0)
    best = np.ravel(loss.best_constant(y, sample_weight=w))
    if best[-1] == -np.inf and loss._description.predicted[-1].power == 0:
        best[-1] = _LOG_OF_LITTLE_DISPERSION - max(best[0], 0)
    best = np.where(np.isinf(best), -np.sign(best) * _LOG_OF_NOTHING, best)
    start: Array = best - np.average(offsets, axis=0, weights=w)
    lowest = [argument.lowest for argument in traits.arguments]
    for i in np.flatnonzero(np.ptp(offsets, axis=0)):
        # At these, no prediction is above the best constant, or none is below it.
        low, high = best[i] - offsets[:, i].max(), best[i] - offsets[:, i].min()
        for _ in range(_BISECTIONS):
            start[i] = (low + high) / 2
            predictions = np.maximum(offsets + start, lowest).T
            grads = loss.value_and_grad(y, *predictions, sample_weight=w)[1]
            rising = np.atleast_2d(grads)[i].sum() > 0
            low, high = (low, start[i]) if rising else (start[i], high)
    return start


def shared_row(margins: Array) -> list[float] | None:
    """The prediction of every row, if they all have the same, as before the first tree."""
    first: list[float] = margins[0].tolist()
    likely = all(margins[i].tolist() == first for i in (-1, len(margins) // 2))
    return first if likely and (margins == margins[0]).all() else None


def is_too_far(loss: Loss, y: Array, w: Array, start: Array, best: Array) -> bool:
    """Whether training would stall, or take far too many rounds. There is a number an argument."""
    arguments = traits_of(loss).arguments
    if not np.isfinite(best).all():  # Counts that are all 0, say: there is nowhere to start.
        return False
    for argument, gap in zip(arguments, best - start, strict=True):
        if argument.link == "log" and not -_FARTHEST_LOG_FALL <= gap <= _FARTHEST_LOG_RISE:
            return True
    first, gap = arguments[0], best[0] - start[0]
    errors = y / np.exp(best[0]) - 1 if first.link == "log" else y - best[0]
    deviation = np.average(np.abs(errors), weights=w)
    # A quantile comes in from beyond its tail by short steps. On the way out to it, each row that
    # it passes holds it back, so it must start nearer still.
    tail = 2 * min(first.level, 1 - first.level)
    outwards = (gap > 0) == (first.level > 0.5)
    deviations = _FARTHEST**tail * (tail**0.5 if outwards else 1)
    # Rounding the start to float32 must not be held against it.
    allowed = deviations * deviation + abs(best[0]) * np.finfo(np.float32).eps
    return bool(deviation > 0 and abs(gap) > allowed)
