"""The labels, margins and weights that a booster hands over, and all that is computed from them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fusedloss._boosting import _curvature, _measured, _start
from fusedloss._boosting._curvature import Column
from fusedloss._boosting._traits import traits_of
from fusedloss._boosting._workers import Array, Rows, Workers
from fusedloss._engine._runtime import guarded
from fusedloss._inputs import as_float64, as_input
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._accumulator import Accumulator


class Library(NamedTuple):
    """A booster's name, class of data sets and setting for the number of outputs."""

    name: str
    dataset: type
    outputs: str
    workers: type[Workers]

    @property
    def advice(self) -> str:
        return f"use fusedloss.{self.name}.Regressor or fusedloss.{self.name}.train"


class Derivatives(NamedTuple):
    grad: Array
    hess: Array
    # For each column, the factor that its gains need to reach the least that was asked for.
    magnifications: list[float]
    # Some row's result depends on the other rows.
    pooled: bool


class Batch:
    """One worker's rows. With several workers, each method speaks for the rows of them all.

    The labels have the margins' shape, or one label a row if the loss has several columns.
    """

    def __init__(self, library: Library, loss: Loss, y: Any, p: Any, w: Any) -> None:
        self.library, self.loss, self.traits = library, loss, traits_of(loss)
        self.workers = library.workers()
        with self.workers.together():
            y, p = as_array("y_true", y), as_array("y_pred", p)
            self.w = None if w is None or not len(w) else as_array("sample_weight", w)
            width = max(self.workers.gather(p.shape[1:] if len(p) else ()))
            self.p: Array = p if len(p) else p.reshape(0, *width)
            self.y = self._paired(y)

    def _paired(self, y: Array) -> Array:
        p, columns = self.p, self.traits.columns
        if self.loss._description.members and p.ndim == 2:
            columns = p.shape[1]
        if columns > 1:
            if p.shape[1:] != (columns,):
                raise ValueError(
                    f"{self.loss!r} needs {columns} predictions a row, but they have shape "
                    f"{p.shape}: set {self.library.outputs}={columns}, or {self.library.advice}"
                )
            if y.size == p.size:  # Labels repeated for each column, which also sets their number.
                repeated = y.reshape(p.shape)
                y = repeated[:, 0] if (repeated == repeated[:, :1]).all() else y
        shape = p.shape[:1] if columns > 1 else p.shape
        if y.size != math.prod(shape) or y.shape[:1] not in (shape[:1], (y.size,)):
            raise ValueError(
                f"the labels have shape {y.shape}, but {self.loss!r} needs {shape} "
                f"for predictions of shape {p.shape}"
            )
        return y.reshape(shape)

    def _heads(self) -> Iterator[tuple[Loss, Array, slice]]:
        """The loss, the labels and the columns of each head, or of each of several outputs."""
        width = len(self.traits.arguments)
        for i in range(_table(self.p).shape[1] // width):
            loss = self.traits.heads[i % len(self.traits.heads)]
            labels = self.y[:, i] if self.y.ndim > 1 else self.y
            yield loss, labels, slice(i * width, (i + 1) * width)

    def _arguments(self, p: Array) -> list[Array]:
        """A prediction beyond the edge of the domain counts as at the edge."""
        arguments = self.traits.arguments
        parts = p.T if len(arguments) > 1 else [p]
        return [
            part if argument.lowest == -math.inf else np.maximum(part, argument.lowest)
            for argument, part in zip(arguments, parts, strict=True)
        ]

    def _rows(self, size: int) -> Rows:
        rows = Rows(self.workers, len(self.p), self.w, size)
        if not rows.count:
            raise ValueError("there is no row to train on whose weight is above 0")
        return rows

    def _raise_bad_input(self) -> None:
        if len(self.p):
            self.loss(self.y, *self._arguments(self.p), sample_weight=self.w)

    @guarded
    def value(self, p: Array | None = None) -> float:
        """The weighted mean loss of the margins, or of `p`."""
        arguments = self._arguments(self.p if p is None else p)
        if self.workers.count == 1:
            return float(self.loss(self.y, *arguments, sample_weight=self.w))
        own, total = Accumulator({"loss": self.loss}), Accumulator({"loss": self.loss})
        with self.workers.together():
            if len(self.y):
                own.update(self.y, *arguments, sample_weight=self.w)
        for share in self.workers.gather(own):
            total.merge(share)
        return float(total.result()["loss"])

    @guarded
    def value_of_constant(self) -> float:
        """The loss of predicting the margins' mean for every row."""
        (sample,) = self._rows(_curvature.SAMPLED_ROWS).sample(self.p)
        return self.value(np.broadcast_to(sample.mean(axis=0), self.p.shape))

    @guarded
    def derivatives(self, least_gain: float = 0) -> Derivatives:
        """The gradient and curvature of the weighted sum, in float32 and the margins' shape."""
        grad, hess = np.empty_like(self.p, np.float32), np.empty_like(self.p, np.float32)
        magnifications, pooled = [], False
        with self.workers.together(), np.errstate(all="ignore"):
            rows = self._rows(_curvature.SAMPLED_ROWS)
            try:
                for loss, y, own in self._heads():
                    parts = zip(
                        *(_table(each).T[own] for each in (self.p, grad, hess)), strict=True
                    )
                    columns = [Column(y, p, self.w, g, h) for p, g, h in parts]
                    is_measured = traits_of(loss).arguments[0].curvature == "measured"
                    pooled |= (_measured if is_measured else _curvature).fill(loss, columns, rows)
                    if least_gain:
                        magnifications += [
                            _curvature.magnification(each, rows, least_gain) for each in columns
                        ]
            except ValueError:
                self._raise_bad_input()  # With the caller's own names and indices.
                raise
            if not (np.isfinite(grad).all() and np.isfinite(hess).all()):
                self._raise_bad_input()
                raise ValueError(
                    f"the gradient of {self.loss!r} is not finite in float32, at predictions from "
                    f"{self.p.min():g} to {self.p.max():g}: check the scale of the labels, lower "
                    f"the learning rate, or {self.library.advice} for a good start"
                )
        return Derivatives(grad, hess, magnifications, pooled)

    @guarded
    def best_start(self) -> Array:
        """The constant to add to each column of the margins, which hold the offsets."""
        with self.workers.together():
            if not np.isfinite(self.p).all():
                raise ValueError("the offsets must be finite")
            rows = self._rows(_start.SAMPLED_ROWS)
            starts = []
            for loss, y, own in self._heads():
                labels, offsets = rows.sample(y, _table(self.p)[:, own])
                try:
                    starts.append(_start.best_start(loss, labels, rows.weights, offsets))
                except ValueError:
                    self._raise_bad_input()
                    raise
        return np.concatenate(starts)

    @guarded
    def refuse_distant_start(self, alternative: str) -> None:
        """Check the margins if they are a constant, as before the first tree."""
        own = [_start.shared_row(_table(self.p))] if len(self.p) else []
        first, *others = (row for share in self.workers.gather(own) for row in share)
        if first is None or any(row != first for row in others):
            return
        rows, start = self._rows(_start.SAMPLED_ROWS), np.array(first)
        best, too_far = np.empty_like(start), False
        for loss, y, columns in self._heads():
            (labels,) = rows.sample(y)
            best[columns] = loss.best_constant(labels, sample_weight=rows.weights)
            too_far |= _start.is_too_far(loss, labels, rows.weights, start[columns], best[columns])
        if too_far:
            raise ValueError(
                f"the starting score {_listed(start)} is too far from the labels for "
                f"{self.loss!r} to converge: {self.library.advice}{alternative} to start from "
                f"loss.best_constant(y), which is {_listed(best)}"
            )


def as_array(name: str, given: Any) -> Array:
    return given if type(given) is np.ndarray else as_float64(as_input(name, given))


def _table(array: Array) -> Array:
    return array[:, None] if array.ndim == 1 else array


def _listed(scores: Array) -> str:
    numbers = [float(f"{number:.9g}") for number in scores]
    return str(numbers if len(numbers) > 1 else numbers[0])
