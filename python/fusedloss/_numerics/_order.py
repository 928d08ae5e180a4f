"""Weighted quantiles along the last axis, by selection rather than a full sort.

Callers check their input: the last axis is not empty, weights are finite and ≥ 0 with a positive
weight in every row, and a NaN value has weight 0.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._inputs import Floats

MAD_TO_SIGMA = 1.4826  # A Gaussian's standard deviation over its median absolute deviation.

# A level such as 0.1 and weights such as 0.3 are rounded, so a tie is a tie to within this.
_TIE = 4 * np.finfo(np.float64).eps
_ROUGH_TIE = 1e-9  # Far more than a plain sum of weights can be off by.
_ORDINARY_EXPONENT = 64
# A weighted row is narrowed down with a sample of this size until it is short enough to sort.
_SAMPLE_SIZE = 4096
_SHORT_ROW = 4 * _SAMPLE_SIZE
_MARGIN = 2 / _SAMPLE_SIZE**0.5  # Four standard errors of a sample's median.


def unit_exponents(sizes: NDArray[Any]) -> NDArray[np.intc]:
    """The powers of two to divide by, which is exact, to bring extreme sizes near 1. Else 0."""
    exponents = np.frexp(np.asarray(sizes, np.float64))[1]
    return np.where(np.abs(exponents) > _ORDINARY_EXPONENT, exponents, 0)


def moderate(weights: NDArray[Any]) -> NDArray[Any]:
    """Each row's weights in the same proportions, at a size whose sums and products are safe."""
    exponents = unit_exponents(weights.max(axis=-1, keepdims=True, initial=0))
    return np.ldexp(weights, -exponents, dtype=np.float64) if exponents.any() else weights


def median(values: NDArray[Any], weights: NDArray[Any] | None = None) -> Floats:
    """The weighted median of each row, shaped like `values` without its last axis."""
    return quantiles(values, [0.5], weights)[..., 0]


def quantiles(
    values: NDArray[Any], levels: Sequence[float], weights: NDArray[Any] | None = None
) -> Floats:
    """The midpoints of `quantile_bounds`: NumPy's "averaged_inverted_cdf", with weights."""
    return midpoint(*quantile_bounds(values, levels, weights))


def midpoint(lower: Floats, upper: Floats) -> Floats:
    """Half way, without overflow."""
    with np.errstate(invalid="ignore"):  # Between −inf and inf there is no midpoint.
        return np.where(lower == upper, lower, lower / 2 + upper / 2)


def quantile_bounds(
    values: NDArray[Any], levels: Sequence[float], weights: NDArray[Any] | None = None
) -> tuple[Floats, Floats]:
    """The ends of the interval that minimises the pinball loss, for each row and level in [0, 1].

    `weights` broadcasts to `values`. In both results the last axis runs over the levels.
    """
    rows = values.reshape(-1, values.shape[-1])
    shares = np.asarray(levels, dtype=np.float64)
    # The lower end is the first value to take the running weight past the first of these shares,
    # and the upper end the first to take it past the second.
    shares = np.minimum(np.concatenate([shares * (1 - _TIE), shares * (1 + _TIE)]), 1 - _TIE)
    if weights is None:
        found = _select_ranks(rows, (shares * rows.shape[1]).astype(np.intp))
    else:
        weights = np.broadcast_to(np.asarray(weights, np.float64), values.shape).reshape(rows.shape)
        found = _select_weighted(rows, moderate(weights), shares)
    bounds = found.astype(np.float64).reshape(*values.shape[:-1], 2, len(levels))
    return bounds[..., 0, :], bounds[..., 1, :]


def _select_ranks(rows: NDArray[Any], ranks: NDArray[np.intp]) -> NDArray[Any]:
    # NumPy's vectorised selection takes one rank at a time, of 32- or 64-bit numbers.
    work = rows.astype(np.promote_types(rows.dtype, np.float32), order="C")
    _place(work, np.unique(ranks))
    return work[:, ranks]


def _place(rows: NDArray[Any], ranks: NDArray[np.intp]) -> None:
    """Put the values of the given ranks, which ascend, where a sort would put them."""
    if ranks.tolist() == [0]:
        rows[:, 0] = rows.min(axis=1)
    elif ranks.tolist() == [rows.shape[1] - 1]:
        rows[:, -1] = rows.max(axis=1)
    elif len(ranks):
        middle = len(ranks) // 2
        rank = ranks[middle]
        rows.partition(rank, axis=1)
        _place(rows[:, :rank], ranks[:middle])
        _place(rows[:, rank + 1 :], ranks[middle + 1 :] - rank - 1)


def _select_weighted(rows: NDArray[Any], weights: Floats, shares: Floats) -> NDArray[Any]:
    """For each row and share, the first value whose running weight exceeds that share of all."""
    levels = len(shares) // 2
    if rows.shape[1] <= _SHORT_ROW or levels > 8:
        return _search_sorted(rows, weights, _exact_sum(weights) * shares)
    found = np.empty((len(rows), len(shares)))
    for row, level in np.ndindex(len(rows), levels):
        ends = slice(level, None, levels)
        found[row, ends] = _select_pair(rows[row], weights[row], shares[ends])
    return found


def _select_pair(values: NDArray[Any], weights: Floats, shares: Floats) -> NDArray[Any]:
    """Plain sums find the neighbourhood, and only a near tie pays for exact ones."""
    widened = np.clip(shares + np.array([-_ROUGH_TIE, _ROUGH_TIE]), 0, 1)
    found = _narrow_down(values, weights, weights.sum() * widened)
    low, high = found
    if low == high:
        return found
    passed = _exact_sum(weights * (values < low))
    targets = np.maximum(_exact_sum(weights) * shares - passed, 0)
    kept = (values >= low) & (values <= high)
    return _search_sorted(values[None, kept], weights[None, kept], targets[None]).ravel()


def _narrow_down(values: NDArray[Any], weights: Floats, targets: Floats) -> NDArray[Any]:
    """Discard values on both sides of two close targets for as long as that pays."""
    while len(values) > _SHORT_ROW:
        picks = np.random.default_rng(0).integers(len(values), size=_SAMPLE_SIZE)
        sample_weight, total = weights[picks], weights.sum()
        shares = np.clip(targets / total + [-_MARGIN, _MARGIN], 0, 1 - _TIE)
        low, high = _search_sorted(
            values[None, picks], sample_weight[None], shares[None] * sample_weight.sum()
        )[0]
        below = values < low
        passed = (weights * below).sum()
        if targets[1] < passed:
            kept, passed = np.flatnonzero(below), 0.0
        else:
            kept = np.flatnonzero((values <= high) & ~below)
            if targets[0] >= passed + (inside := weights[kept].sum()):
                kept, passed = np.flatnonzero(values > high), passed + inside
        kept_weights = weights[kept]
        remaining = targets - passed
        if remaining[0] < 0 or remaining[1] >= kept_weights.sum() or len(kept) > 0.9 * len(values):
            break
        values, weights, targets = values[kept], kept_weights, remaining
    found: NDArray[Any] = _search_sorted(values[None], weights[None], targets[None])[0]
    return found


def _search_sorted(rows: NDArray[Any], weights: Floats, targets: Floats) -> NDArray[Any]:
    order = np.argsort(rows, axis=1)
    running = _running_sum(np.take_along_axis(weights, order, axis=1))
    targets = np.minimum(targets, np.nextafter(running[:, -1:], -np.inf))
    firsts = [(running > target[:, None]).argmax(axis=1) for target in targets.T]
    return np.take_along_axis(rows, np.take_along_axis(order, np.stack(firsts, 1), 1), 1)


def _running_sum(weights: Floats) -> Floats:
    """`cumsum` without the drift that would hide a tie."""
    coarse, fine = _split(weights)
    running: Floats = np.cumsum(coarse, axis=-1) + np.cumsum(fine, axis=-1)
    return running


def _exact_sum(weights: Floats) -> Floats:
    """The sum of each row, rounded once, with its axis kept."""
    coarse, fine = _split(weights)
    total: Floats = coarse.sum(axis=-1, keepdims=True) + fine.sum(axis=-1, keepdims=True)
    return total


def _split(weights: Floats) -> tuple[Floats, Floats]:
    """Coarse parts that add up exactly in any order, and the tiny rest."""
    total = weights.sum(axis=-1, keepdims=True)
    coarse = weights + total
    coarse -= total
    return coarse, weights - coarse
