"""Checked targets, laid out as one row for each constant that is wanted."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
from fusedloss import _core
from fusedloss._call import Call
from fusedloss._checks import checked_call
from fusedloss._keywords import Axis, NanPolicy
from fusedloss._order import Floats, median, moderate, unit_exponents
from fusedloss._plain import constant, plain

_CLEAR_OF_UNDERFLOW = 1e-200


class Sample(NamedTuple):
    """Every row has some weight. An element of weight 0 may hold anything."""

    values: NDArray[Any]
    weights: NDArray[Any] | None

    def take(self, rows: NDArray[np.intp]) -> "Sample":
        """The given rows, which ascend: a view if they are neighbours."""
        run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        index = slice(rows[0], rows[-1] + 1) if run else rows
        return Sample(self.values[index], None if self.weights is None else self.weights[index])

    def contiguous(self) -> "Sample":
        """In the form that kernels read fastest, for a solver that reads it many times."""
        weights = None if self.weights is None else np.ascontiguousarray(self.weights, np.float64)
        return Sample(np.ascontiguousarray(self.values, np.float64), weights)

    def average(self, loss: "fl.Loss", constants: Floats) -> Floats:
        """The mean loss of each row when it is predicted by its constant."""
        prediction = np.broadcast_to(constants[:, None], self.values.shape)
        means: Floats = loss(
            self.values, prediction, sample_weight=self.weights, axis=1, nan_policy="propagate"
        )
        return means

    def in_own_units(self) -> tuple["Sample", NDArray[np.intc]]:
        """Each row of extreme values divided by a power of two, and the exponents."""
        exponents = unit_exponents(np.abs(self.extremes(), dtype=np.float64).max(axis=0))
        return self.divided(exponents), exponents

    def divided(self, exponents: NDArray[np.intc]) -> "Sample":
        """Each row over 2 to the power of its exponent."""
        if not exponents.any():
            return self
        return self._replace(values=np.ldexp(self.values, -exponents[:, None], dtype=np.float64))

    def mean(self) -> Floats:
        # Looking for extreme values takes longer than the mean, so it waits for a sign of them.
        with contextlib.suppress(_core.OutOfRange):
            means = 0.0 - self.average(fl.Bias(), np.zeros(1))
            if (np.isfinite(means) & (np.abs(means) > _CLEAR_OF_UNDERFLOW)).all():
                return means
        scaled, exponents = self.in_own_units()
        return np.ldexp(0.0 - scaled.average(fl.Bias(), np.zeros(1)), exponents)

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
    loss: "fl.Loss", y_true: Any, sample_weight: Any, axis: Axis, nan_policy: NanPolicy
) -> tuple[Sample, NDArray[np.bool_]]:
    """The slices that have a best constant, and which they are, in the shape of the result."""
    call = Call(y_true, y_true, None, sample_weight)
    y_true, sample_weight = call.arrays.target, call.arrays.weight
    values, reduced = plain(y_true), call.reduced_axes(axis)
    axes = tuple(i for i in range(values.ndim) if reduced >> i & 1)
    if loss._heads and sample_weight is not None:
        sample_weight = sample_weight.reshape((*sample_weight.shape, 1))
    shape = tuple(n for i, n in enumerate(values.shape) if i not in axes)

    # The loss checks its own domain, the weights and missing values, in its own words.
    # 2 is a valid prediction and a valid scale under every link.
    heads = () if loss._heads is None else (loss._heads,)
    guesses = [constant(2, values.shape + heads, np.float32)] * (2 if loss._third else 1)
    checked_call(loss, y_true, *guesses, sample_weight=sample_weight, nan_policy=nan_policy)

    def as_rows(array: NDArray[Any]) -> NDArray[Any]:
        last = np.moveaxis(np.broadcast_to(array, values.shape), axes, range(-len(axes), 0))
        return last.reshape(math.prod(shape), math.prod(values.shape[i] for i in axes))

    weight = call.arrays.weight
    rows, weights = as_rows(values), None if weight is None else as_rows(plain(weight))
    if nan_policy == "omit" and not (present := ~np.isnan(rows)).all():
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
            f"{type(loss).__name__} has nothing to fit a constant to: "
            "y_true is empty, or every element has weight 0 or is omitted"
        )
    sample = Sample(rows, weights)
    if nan_policy == "propagate":
        defined &= ~np.isnan(rows).any(axis=1, where=sample.counted())
    return sample.take(np.flatnonzero(defined)), defined.reshape(shape)
