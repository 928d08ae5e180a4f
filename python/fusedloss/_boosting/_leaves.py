"""Gives each leaf of a kinked loss its own best step, which no curvature can.

Neither library lets an objective set a leaf. So a scout tree, which is thrown away, groups the rows
by their slopes. The model's own tree is then a least-squares fit to each group's best step, which
leaves its constraints, penalties and cached predictions to the library.
"""

import math
from collections.abc import Callable

import numpy as np

from fusedloss._boosting import _curvature
from fusedloss._boosting._batch import Batch
from fusedloss._boosting._traits import traits_of
from fusedloss._boosting._workers import Array, Rows, Workers
from fusedloss._engine._runtime import guarded
from fusedloss._losses.loss import Loss

# Grows a tree for each column of a gradient and a curvature, and returns each row's leaf in it.
Scout = Callable[[Array, Array], Array]

# Of the mean residual. A row this near its kink is all but fitted, and not worth a split.
_NEAR = 0.02
# The search is over a step's logarithm, from this share of the mean residual, to within about 2%.
_SHORTEST, _BISECTIONS = 2.0**-16, 10
# Of a leaf's slope at the outset. Less is rounding, which depends on the order of the rows.
_FLAT = 1e-9


def need_steps(loss: Loss) -> bool:
    """Not where slopes differ by label, as MAPE's do: a steep row can't bear a neighbour's step."""
    traits = traits_of(loss)
    return traits.shifts and [argument.curvature for argument in traits.arguments] == ["kinked"]


@guarded
def aim_at_best_steps(batch: Batch, grad: Array, hess: Array, scout: Scout) -> None:
    """Overwrite the batch's derivatives, so that −g/h is the best step of each row's leaf."""
    rows = batch._rows(_curvature.SAMPLED_ROWS)
    p, g, h = (each.T if each.ndim > 1 else each[None] for each in (batch.p, grad, hess))
    w = np.ones(len(grad)) if batch.w is None else batch.w
    with batch.workers.together(), np.errstate(all="ignore"):
        heads = [
            _Head(loss, y, p[i], batch.w, rows) for i, (loss, y, _) in enumerate(batch._heads())
        ]
        for i, head in enumerate(heads):
            g[i], h[i] = head.slopes_to_split_on(w)
    leaves = scout(grad, hess).reshape(len(grad), len(heads)).T
    with batch.workers.together(), np.errstate(all="ignore"):
        for i, head in enumerate(heads):
            g[i], h[i] = -head.best_steps(leaves[i])[leaves[i]] * w, w


class _Head:
    """One column's rows in this round."""

    def __init__(self, loss: Loss, y: Array, p: Array, w: Array | None, rows: Rows) -> None:
        self._loss, self._w, self._rows = loss, w, rows
        (self._argument,) = traits_of(loss).arguments
        self._y, self._p = y.astype(float), p.astype(float)
        self._slopes = self._slopes_at(self._p)
        self._distances = np.abs(self._p - self._y)
        if w is not None:  # A row that is left out may hold anything.
            self._distances[w == 0] = 0
        self._farthest = max(rows.workers.gather(float(self._distances.max(initial=0))))
        sizes = _curvature.capped_sizes(*rows.sample(y, self._distances))
        # The few rows that are not tied may have missed the sample.
        self._size = (
            float(np.average(sizes, weights=rows.weights)) or self._farthest / rows.count or 1
        )

    def _slopes_at(self, p: Array) -> Array:
        slopes: Array = self._loss.value_and_grad(
            self._y, p, sample_weight=self._w, reduction="sum"
        )[1]
        return slopes

    def slopes_to_split_on(self, w: Array) -> tuple[Array, Array]:
        """In the labels' unit, as the steps are, so that a penalty suits both trees."""
        tail = 2 * min(self._argument.level, 1 - self._argument.level)
        # A leaf takes more rows to place a quantile that is far out, so each counts for less.
        share = math.sqrt(tail)
        typical = _curvature.weighted_mean(np.abs(self._slopes), self._rows) or 1
        eased = np.minimum(self._distances / (_NEAR * tail * self._size), 1)
        return self._slopes * eased * (share * self._size / typical), w * share

    def best_steps(self, leaves: Array) -> Array:
        """For each leaf, the longest step along which the loss of its rows still falls."""
        workers = self._rows.workers
        count = max(workers.gather(int(leaves.max(initial=0)))) + 1
        outset = _sums(self._slopes, leaves, count, workers)
        direction, flat = -np.sign(outset), _FLAT * np.abs(outset)
        steps = np.zeros(count)
        low = np.full(count, _SHORTEST * self._size)
        high = np.full(count, max(self._farthest, self._size))
        for _ in range(_BISECTIONS):
            middle = np.sqrt(low * high)
            moved = (direction * middle).take(leaves)
            moved += self._p
            falling = direction * _sums(self._slopes_at(moved), leaves, count, workers) < -flat
            steps = np.where(falling, middle, steps)
            low, high = np.where(falling, middle, low), np.where(falling, high, middle)
        return np.copysign(steps, direction)


def _sums(values: Array, leaves: Array, count: int, workers: Workers) -> Array:
    total: Array = np.sum(workers.gather(np.bincount(leaves, values, count)), axis=0)
    return total
