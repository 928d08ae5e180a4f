"""Several losses from one sweep: the statistics they share, and their values from those.

Single calls, `evaluate` and the accumulator all go through a plan.
"""

import copy
import functools
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core
from fusedloss._call import Call
from fusedloss._keywords import ALL_AXES, NAN_POLICIES, Axis, NanPolicy, choice
from fusedloss._statistic import Statistic, compiled

if TYPE_CHECKING:
    from fusedloss._loss import Loss

Floats = NDArray[np.float64]

_NOTHING = "the input is empty, or every element has weight 0 or is omitted"


class Plan:
    """Named losses that read their arrays alike.

    A *state* array has a cell's fields on its first axis, and the cells on the others. The fields
    are the total weight, in two, and then each of `statistics` in turn. Zeros are empty cells.
    """

    def __init__(self, losses: Mapping[str, "Loss"]) -> None:
        self.losses = dict(losses)
        needed = {name: loss._statistics() for name, loss in self.losses.items()}
        self.statistics = list(dict.fromkeys(each for own in needed.values() for each in own))
        self.kernels = [compiled(statistic) for statistic in self.statistics]
        self._rows = {name: list(map(self.statistics.index, own)) for name, own in needed.items()}
        self.by_column = any(loss._by_column for loss in self.losses.values())

        self._agreed("the prediction", lambda loss: loss._prediction_form)
        self._agreed("the third array", lambda loss: loss._third_form)
        self._agreed("y_pred", lambda loss: f"{loss._heads} heads" if loss._heads else "one head")
        self._heads = next(iter(self.losses.values()))._heads
        self._third = next((loss._third for loss in self.losses.values() if loss._third), None)
        forms = [f"{loss._prediction_form}/{loss._third_form}" for loss in self.losses.values()]
        first, second = (("logarithm" not in form) for form in max(forms, key=len).split("/"))
        self._powers = (1, int(first), second * (2 if self._third == "variance" else 1))
        self._tied = any(each.kernel == "pinball_ordered_heads" for each in self.statistics)

    @functools.cached_property
    def fields(self) -> dict[Statistic | None, slice]:
        """Where each statistic lies among a cell's fields. The total weight is under None."""
        ends = [_core.count_fields(self.kernels[:i]) for i in range(len(self.kernels) + 1)]
        return dict(zip([None, *self.statistics], map(slice, [0, *ends], ends), strict=True))

    def call(self, y_true: Any, y_pred: Any, third: Any, sample_weight: Any) -> Call:
        call = Call(
            y_true,
            y_pred,
            third,
            sample_weight,
            heads=self._heads,
            third_name=self._third,
            powers=self._powers,
        )
        if self._tied and call.arrays.weight is not None and call.arrays.weight.shape[-1] != 1:
            raise ValueError(
                "crossing_penalty ties each head to the next, so they must share a weight: "
                "sample_weight needs a last axis of length 1"
            )
        return call

    def error(self, call: Call, fault: _core.Fault) -> ValueError:
        """Words a fault for the first loss that needs the kernel that found it."""
        name = next(name for name, rows in self._rows.items() if fault.args[3] in rows)
        loss = self.losses[name]
        return call.error(fault, type(loss).__name__, loss._needs())

    def evaluate(self, call: Call, axis: Axis, nan_policy: NanPolicy) -> dict[str, Any]:
        """Each loss's value."""
        if call.reduced_axes(axis) != ALL_AXES:
            return self._values(self._sweep(call, axis, nan_policy, finished=True))
        states = self.states(call, self.sweep_axis(call, None), nan_policy)
        return self.results(states, 0, nan_policy)

    def refuse_undefined_mean(self, call: Call, nan_policy: NanPolicy) -> None:
        """Raise if a lone loss's divisor is unusable.

        With a sound total weight it doesn't read the prediction, which `out` may have overwritten.
        """
        policy = choice("nan_policy", nan_policy, NAN_POLICIES)
        weight = _core.summarise((), call.arrays, ALL_AXES, policy, False)[0]
        if len(self.kernels) > 1 or not 0 < weight < math.inf:
            self.evaluate(call, None, nan_policy)

    def sweep_axis(self, call: Call, axis: Axis) -> Axis:
        """What to reduce first, since some scores need each column before they pool them."""
        ndim = len(call.shape)
        return 0 if self.by_column and ndim > 1 and call.reduced_axes(axis) == ALL_AXES else axis

    def states(self, call: Call, axis: Axis, nan_policy: NanPolicy) -> Floats:
        """The states of the cells that `axis` keeps."""
        return np.ascontiguousarray(self._sweep(call, axis, nan_policy, finished=False))

    def merged(self, *states: Floats) -> Floats:
        """The states of the same cells over all their elements together."""
        return _core.fold(self.kernels, np.ascontiguousarray(np.stack(states, axis=1)))

    def results(self, states: Floats, kept: int, nan_policy: NanPolicy) -> dict[str, Any]:
        """Each loss's value over the first `kept` axes of the cells, pooling any other axes.

        With no axis kept the values are floats, and a mean of nothing is an error.
        """
        states = np.ascontiguousarray(states)
        statistics = _core.finish(self.kernels, states)
        # Plain floats are several times quicker than NumPy's scalars.
        values = self._values(statistics.tolist() if states.ndim == 1 else statistics)
        if states.ndim > 1 + kept:
            values = self._pooled(states, kept, values)
        if kept:
            return values
        numbers = {name: float(value) for name, value in values.items()}
        for name, number in numbers.items():
            if math.isnan(number):
                if np.isinf(states[0]).any():
                    raise ValueError("the sum of sample_weight overflows float64: scale it down")
                own = statistics[self._rows[name]]
                empty = self.losses[name]._zero_denominator(*own) if states[0].any() else _NOTHING
                refuse_nan(type(self.losses[name]).__name__, nan_policy, empty)
        return numbers

    def _sweep(self, call: Call, axis: Axis, nan_policy: NanPolicy, *, finished: bool) -> Floats:
        axes = call.reduced_axes(axis)
        policy = choice("nan_policy", nan_policy, NAN_POLICIES)
        try:
            return _core.summarise(self.kernels, call.arrays, axes, policy, finished)
        except _core.Fault as fault:
            raise self.error(call, fault) from None

    def _values(self, statistics: Any) -> dict[str, Any]:
        values: dict[str, Any] = {}
        handed_out: set[int] = set()
        for name, rows in self._rows.items():
            # Two names for one loss must not share an array.
            own = (
                copy.copy(statistics[row]) if row in handed_out else statistics[row] for row in rows
            )
            values[name] = self.losses[name]._combine(*own)
            handed_out.update(rows)
        return values

    def _pooled(self, states: Floats, kept: int, by_column: dict[str, Any]) -> dict[str, Any]:
        front, columns = states.shape[1 : 1 + kept], math.prod(states.shape[1 + kept :])
        if columns == 0:
            return {name: np.full(front, np.nan) for name in self.losses}
        columns_first = np.moveaxis(states.reshape(len(states), *front, columns), -1, 1)
        folded = _core.fold(self.kernels, np.ascontiguousarray(columns_first))
        values = self._values(_core.finish(self.kernels, folded))
        for name, loss in self.losses.items():
            if loss._by_column:
                values[name] = by_column[name].reshape(*front, columns).mean(axis=-1)
        return values

    def _agreed(self, what: str, reading_of: Callable[["Loss"], str | None]) -> None:
        readers = {reading_of(loss): name for name, loss in self.losses.items() if reading_of(loss)}
        if len(readers) > 1:
            first, second, *_ = (
                f"{name!r}, {self.losses[name]!r}, reads {what} as {reading}"
                for reading, name in readers.items()
            )
            raise ValueError(f"{first}, but {second}: evaluate them in separate calls")


def refuse_nan(loss: str, nan_policy: NanPolicy, why_empty: str | None = None) -> None:
    """Raise the cause of a fully reduced NaN, unless it may be a missing value let through."""
    if why_empty:
        raise ValueError(f"{loss} is a mean of nothing here: {why_empty}")
    if nan_policy != "propagate":
        raise ValueError(f"{loss} has no limit here: infinite terms cancel each other")
