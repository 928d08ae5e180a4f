"""How the centre and the spread of the residuals change with the prediction."""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from fusedloss._inputs import Floats
from fusedloss._numerics._order import median, quantiles

Edges = NDArray[np.intp]

# Each question is asked in two ways, which share a false-alarm rate of 1 in 1,000.
_ALARM = 0.001 / 2
_TREND_LIMIT = NormalDist().inv_cdf(1 - _ALARM / 2)
_BLOCKS_LIMIT = NormalDist().inv_cdf(1 - _ALARM)
_CUT_LIMIT = 3.3  # Standard errors between two sides that justify giving each its own scale.
_SMALLEST_PIECE = 12
_NOTABLE_DRIFT = 0.2  # In local scales.


@dataclass(frozen=True)
class Spread:
    """Residuals in order of prediction, each with the centre and scale of its neighbours."""

    prediction: Floats
    residual: Floats
    centre: Floats
    scale: Floats
    known: NDArray[np.bool_]  # Where the scale is positive and can be trusted.
    pieces: int
    changes: bool
    drifts: bool

    def standardise(self, residual: Floats) -> Floats:
        """In local units, where those are known."""
        with np.errstate(over="ignore"):
            standard = (residual - self.centre)[self.known] / self.scale[self.known]
        return np.clip(standard, -1e100, 1e100)  # Their squares must stay finite.


def measure_spread(prediction: Floats, residual: Floats, target: Floats) -> Spread:
    """Centre and scale are constant unless a test says otherwise. `prediction` is sorted."""
    edges = block_edges(prediction)
    centre = np.full_like(residual, median(residual))
    drifts = _depends_on_position(np.sign(residual - centre), edges)
    # When it is the prediction that carries the noise, extreme predictions are the ones with
    # extreme residuals, and judging each by its neighbours would hide the tails.
    constant = drifts and _unrelated(target, residual - centre)
    if drifts and not constant:
        centre = _running_median(prediction, residual, edges)
    size = np.abs(residual - centre)
    changes = not constant and _depends_on_position(_capped(size), edges)
    cuts = [0, *(_cuts(prediction, size) if changes else []), len(size)]
    scales = [_typical(size[start:stop]) for start, stop in pairwise(cuts)]
    scale = np.repeat(scales, np.diff(cuts))
    known = scale > 0
    if len(scales) > 1:
        # The outermost predictions can be far apart, and too few to follow the spread among them.
        outermost = len(known) // 500
        known[:outermost] = known[len(known) - outermost :] = False
    if not known.any():
        raise ValueError("the residuals depend only on y_pred: there is no noise to diagnose")
    # Where the spread is tiny, the overall median's own error can set off the test.
    moved = np.abs(centre - median(centre)) > _NOTABLE_DRIFT * scale
    drifts = bool(moved.mean() > 0.25)
    return Spread(prediction, residual, centre, scale, known, len(scales), changes, drifts)


def block_edges(ordered: Floats) -> Edges:
    """Blocks of about equal size that keep ties together, since their order means nothing."""
    count = min(max(len(ordered) // 100, 2), 32)
    firsts = ordered[np.arange(count) * len(ordered) // count]
    lefts = np.searchsorted(ordered, firsts)
    rights = np.searchsorted(ordered, firsts, "right")
    long_ties = rights[rights - lefts > len(ordered) // count]
    return np.unique(np.concatenate([lefts, long_ties, [len(ordered)]]))


def _unrelated(target: Floats, deviation: Floats) -> bool:
    order = np.argsort(target)
    edges, deviation = block_edges(target[order]), deviation[order]
    scores = np.sign(deviation), _capped(np.abs(deviation))
    return not any(_depends_on_position(score, edges) for score in scores)


def _depends_on_position(score: Floats, edges: Edges) -> bool:
    """Whether the blocks' means differ, steadily or in any way, by more than shuffling explains."""
    variance, freedom = score.var(), len(edges) - 2
    if variance == 0 or freedom == 0:
        return False
    counts = np.diff(edges)
    sums = np.add.reduceat(score - score.mean(), edges[:-1])
    position = (edges[:-1] + edges[1:] - len(score)) / 2
    trend = abs(sums @ position) / math.sqrt(variance * (counts @ position**2))
    chi_square = (sums**2 / counts).sum() / variance
    # The cube root of a chi-square is very nearly normal (Wilson and Hilferty).
    root_variance = 2 / (9 * freedom)
    blocks = (math.cbrt(chi_square / freedom) - 1 + root_variance) / math.sqrt(root_variance)
    return bool(trend > _TREND_LIMIT or blocks > _BLOCKS_LIMIT)


def _cap(size: Floats) -> float:
    """The size past which an outlier counts no more than any other."""
    return float(quantiles(size, [0.9])[0] or size.max())


def _capped(size: Floats) -> Floats:
    """Sizes as scores in [0, 1], so that the tests hold their level under any tails."""
    cap = _cap(size)
    return np.minimum(size, cap) / cap if cap else size


def _typical(size: Floats) -> float:
    return float(np.minimum(size, _cap(size)).mean())


def _running_median(prediction: Floats, residual: Floats, edges: Edges) -> Floats:
    """Straight lines through the blocks' medians, carried on past the first and the last."""
    knots = prediction[(edges[:-1] + edges[1:]) // 2]
    heights = np.array([median(residual[start:stop]) for start, stop in pairwise(edges)])
    left = np.clip(np.searchsorted(knots, prediction) - 1, 0, len(knots) - 2)
    along = (prediction - knots[left]) / np.diff(knots)[left]
    line: Floats = heights[left] + along * np.diff(heights)[left]
    return line


def _cuts(prediction: Floats, size: Floats) -> list[int]:
    """Split where the spread differs most, again and again, until each piece has one spread.

    Fixed bins would mix scales around a step and at the ends, and a mixture has heavy tails.
    """
    count = len(size)
    if count < 2 * _SMALLEST_PIECE:
        return []
    score = _capped(size)
    score = score - score.mean()
    allowed = slice(_SMALLEST_PIECE - 1, count - _SMALLEST_PIECE)
    before = np.arange(1.0, count)[allowed]
    contrast = np.cumsum(score)[allowed] ** 2 / (before * (count - before))
    contrast *= (prediction[1:] > prediction[:-1])[allowed]
    best = int(contrast.argmax())
    if contrast[best] * count**2 <= _CUT_LIMIT**2 * np.square(score).sum():
        return []
    cut = best + _SMALLEST_PIECE
    later = _cuts(prediction[cut:], size[cut:])
    return [*_cuts(prediction[:cut], size[:cut]), cut, *(cut + each for each in later)]
