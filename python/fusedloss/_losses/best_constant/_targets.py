"""Checked targets, laid out as one row for each constant that is wanted."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._for_numpy import computable, mean, reader
from fusedloss._engine._keywords import Axis, NanPolicy
from fusedloss._inputs import Floats
from fusedloss._losses.loss import Loss
from fusedloss._numerics._order import median, moderate, unit_exponents

_TARGETS = reader("y_true", "y_pred")


class Targets(NamedTuple):
    """Every row has some weight. An element of weight 0 may hold anything."""

    values: NDArray[Any]
    weights: NDArray[Any] | None

    def take(self, rows: NDArray[np.intp]) -> "Targets":
        """The given rows, which ascend: a view if they are neighbours."""
        run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        index = slice(rows[0], rows[-1] + 1) if run else rows
        return Targets(self.values[index], None if self.weights is None else self.weights[index])

    def contiguous(self) -> "Targets":
        """In the form that kernels read fastest, for a solver that reads it many times."""
        weights = None if self.weights is None else np.ascontiguousarray(self.weights, np.float64)
        return Targets(np.ascontiguousarray(self.values, np.float64), weights)

    def average(self, loss: Loss, constants: Floats) -> Floats:
        """The mean loss of each row when it is predicted by its constant."""
        prediction = np.broadcast_to(constants[:, None], self.values.shape)
        means: NDArray[Any] = loss(
            self.values, prediction, sample_weight=self.weights, axis=1, nan_policy="propagate"
        )
        return means

    def in_own_units(self) -> tuple["Targets", NDArray[np.intc]]:
        """Each row of extreme values divided by a power of two, and the exponents."""
        exponents = unit_exponents(np.abs(self.extremes(), dtype=np.float64).max(axis=0))
        return self.divided(exponents), exponents

    def divided(self, exponents: NDArray[np.intc]) -> "Targets":
        """Each row over 2 to the power of its exponent."""
        if not exponents.any():
            return self
        return self._replace(values=np.ldexp(self.values, -exponents[:, None], dtype=np.float64))

    def mean(self) -> Floats:
        means: Floats = mean(self.values, self.weights, 1, "propagate")
        return np.atleast_1d(means)

    def median(self) -> Floats:
        return median(self.values, self.weights)

    def counted(self) -> NDArray[np.bool_] | bool:
        """Which elements have weight."""
        return self.weights is None or self.weights > 0

    def extremes(self) -> tuple[Floats, Floats]:
        counted = self.counted()
        values = self.values if self.values.dtype.kind == "f" else self.values.astype(np.float64)
        return (
            values.min(axis=1, where=counted, initial=np.inf),
            values.max(axis=1, where=counted, initial=-np.inf),
        )


def read(
    loss: Loss, y_true: Any, sample_weight: Any, axis: Axis, nan_policy: NanPolicy
) -> tuple[Targets, NDArray[np.bool_]]:
    """The slices that have a best constant, and which they are, in the shape of the result."""
    described = loss._description
    call = _TARGETS.call(y_true, 2.0, (), {}, sample_weight)
    values, reduced = computable(call.target), call.reduced_axes(axis)
    axes = tuple(i for i in range(values.ndim) if reduced >> i & 1)
    shape = tuple(n for i, n in enumerate(values.shape) if i not in axes)

    # The loss checks its own domain, the weights and missing values, in its own words.
    # 2 is a valid prediction and a valid scale under every link.
    guesses = (2.0,) * len(described.predicted)
    loss._plan.check(call.predicting(loss._plan.signature, guesses), nan_policy)

    def as_rows(array: NDArray[Any]) -> NDArray[Any]:
        last = np.moveaxis(np.broadcast_to(array, values.shape), axes, range(-len(axes), 0))
        return last.reshape(math.prod(shape), math.prod(values.shape[i] for i in axes))

    weight = call.weight
    rows, weights = as_rows(values), None if weight is None else as_rows(computable(weight))
    if nan_policy in ("omit", "omit_any") and not (present := ~np.isnan(rows)).all():
        if weights is None and len(rows) == 1:
            rows = rows[present][None]
        else:
            weights = present if weights is None else weights * present
    defined = np.full(len(rows), rows.shape[1] > 0)
    if weights is not None:
        weights = moderate(weights)
        defined &= weights.any(axis=1)
    if not shape and not defined.all():
        raise ValueError(
            f"{described.name} has nothing to fit a constant to: "
            "y_true is empty, or every element has weight 0 or is omitted"
        )
    sample = Targets(rows, weights)
    if nan_policy == "propagate":
        defined &= ~np.isnan(rows).any(axis=1, where=sample.counted())
    return sample.take(np.flatnonzero(defined)), defined.reshape(shape)
