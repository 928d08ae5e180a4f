"""Several losses from one sweep: the statistics they share, and their values from those.

Single calls, `evaluate` and the accumulator all go through a plan.
"""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core
from fusedloss._call import Call, cancelling
from fusedloss._keywords import ALL_AXES, NAN_POLICIES, Axis, NanPolicy, choice
from fusedloss._scaled import Scaled, average
from fusedloss._statistic import Statistic, compiled, first_column

if TYPE_CHECKING:
    from fusedloss._loss import Loss

Floats = NDArray[np.float64]

_NOTHING = "the input is empty, or every element has weight 0 or is omitted"
_ONE = Statistic("one")


class Plan:
    """Named losses that read their arrays alike.

    A *state* array has a cell's fields on its first axis, and the cells on the others. The fields
    are the total weight, in two, and then each of `statistics` in turn. Zeros are empty cells.
    """

    def __init__(self, losses: Mapping[str, "Loss"]) -> None:
        self.losses = dict(losses)
        needed = {name: loss._statistics() for name, loss in self.losses.items()}
        self.statistics = list(dict.fromkeys(each for own in needed.values() for each in own))
        curved = (own for name, own in needed.items() if losses[name]._rooted or len(own) > 1)
        magnified = {each for own in curved for each in own}
        self.kernels = [compiled(each, each in magnified) for each in self.statistics]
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
        try:
            if call.reduced_axes(axis) != ALL_AXES:
                return self._values(self._sweep(call, axis, nan_policy, finished=True), self.losses)
            states = self.states(call, self.sweep_axis(call, None), nan_policy)
            return self.results(states, 0, nan_policy)
        except _core.OutOfRange:
            pass
        return {name: self._evaluate_widely(name, call, axis, nan_policy) for name in self.losses}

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
        if states.ndim > 1 + kept:
            values = self._pooled(states, kept, nan_policy)
        else:
            values = self._finished(states, self.losses, nan_policy)
        if kept:
            return values
        numbers = {name: float(value) for name, value in values.items()}
        for name, number in numbers.items():
            if math.isnan(number):
                own = Scaled.quotient(*self._fractions(states)).mantissas[self._rows[name]]
                _explain_nan(self.losses[name], own, np.asarray(states[0] > 0), nan_policy)
        return numbers

    def _evaluate_widely(self, name: str, call: Call, axis: Axis, nan_policy: NanPolicy) -> Any:
        """One loss's value, however far its sums stray from float64's range."""
        loss = self.losses[name]
        axes = call.reduced_axes(loss._plan.sweep_axis(call, axis))
        kernels = [*loss._plan.kernels, compiled(_ONE)]
        try:
            found = _core.summarise_widely(
                kernels, call.arrays, axes, NAN_POLICIES.index(nan_policy)
            )
        except _core.Fault as fault:
            raise loss._plan.error(call, fault) from None
        own = Scaled(found[0][:-1], found[1][:-1])
        value = _combined(loss, own)
        if call.reduced_axes(axis) != ALL_AXES:
            return value
        number = float(average(np.ravel(value)))
        if math.isnan(number):
            _explain_nan(loss, own.mantissas, np.asarray(found[0][-1] > 0), nan_policy)
        return number

    def _sweep(self, call: Call, axis: Axis, nan_policy: NanPolicy, *, finished: bool) -> Floats:
        axes = call.reduced_axes(axis)
        policy = choice("nan_policy", nan_policy, NAN_POLICIES)
        try:
            return _core.summarise(self.kernels, call.arrays, axes, policy, finished)
        except _core.Fault as fault:
            raise self.error(call, fault) from None

    def _finished(
        self, states: Floats, names: Iterable[str], nan_policy: NanPolicy
    ) -> dict[str, Any]:
        try:
            statistics = _core.finish_strictly(self.kernels, states)
        except _core.OutOfRange:
            pass
        else:
            # Plain floats are several times quicker than NumPy's scalars.
            return self._values(statistics.tolist() if states.ndim == 1 else statistics, names)
        sums, weights = self._fractions(states)
        return {
            name: _value_of_sums(
                self.losses[name], sums[self._rows[name]], weights[self._rows[name]], nan_policy
            )
            for name in names
        }

    def _fractions(self, states: Floats) -> tuple[Floats, Floats]:
        """What `finish` divides, and what it divides by, for each statistic."""
        weight = _total(states[self.fields[None]])
        if np.isinf(weight).any():
            raise _core.OutOfRange("the sum of sample_weight overflows the range of float64")
        pairs = []
        for statistic in self.statistics:
            own = states[self.fields[statistic]]
            if statistic.reducer == "largest":
                pairs.append((own[0], np.sign(weight)))
            else:
                pairs.append((_total(own[-2:]), weight))
        sums, weights = map(np.array, zip(*pairs, strict=True))
        return sums, weights

    def _values(self, statistics: Any, names: Iterable[str]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        handed_out: set[int] = set()
        for name in names:
            rows = self._rows[name]
            # Two names for one loss must not share an array.
            own = (
                copy.copy(statistics[row]) if row in handed_out else statistics[row] for row in rows
            )
            values[name] = self.losses[name]._combine(*own)
            handed_out.update(rows)
        return values

    def _pooled(self, states: Floats, kept: int, nan_policy: NanPolicy) -> dict[str, Any]:
        front, columns = states.shape[1 : 1 + kept], math.prod(states.shape[1 + kept :])
        if columns == 0:
            return {name: np.full(front, np.nan) for name in self.losses}
        states = states.reshape(len(states), *front, columns)
        apart = [name for name, loss in self.losses.items() if loss._by_column]
        values = {}
        if together := [name for name in self.losses if name not in apart]:
            folded = _core.fold(self.kernels, np.ascontiguousarray(np.moveaxis(states, -1, 1)))
            values = self._finished(folded, together, nan_policy)
        for name, scores in self._finished(states, apart, nan_policy).items():
            values[name] = average(scores)
        return {name: values[name] for name in self.losses}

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
        raise cancelling(loss)


def _explain_nan(
    loss: "Loss", statistics: Floats, filled: NDArray[np.bool_], nan_policy: NanPolicy
) -> None:
    """`refuse_nan`, from the statistics of each column and whether it has any weight."""
    why: str | None
    if not filled.any():
        why = _NOTHING
    elif filled.all():
        why = loss._zero_denominator(*statistics)
    elif loss._by_column:
        why = f"every element of {first_column(~filled)} has weight 0 or is omitted"
    else:
        why = loss._zero_denominator(*statistics[:, filled])
    refuse_nan(type(loss).__name__, nan_policy, why)


def _total(parts: Floats) -> Floats:
    """A sum with its rounding error, which means nothing if the sum is not finite."""
    total: Floats = parts[0] + np.where(np.isfinite(parts[0]), parts[1], 0)
    return total


def _combined(loss: "Loss", statistics: Scaled) -> Any:
    if len(statistics.mantissas) == 1:
        return (statistics.roots() if loss._rooted else statistics.floats())[0]
    with np.errstate(all="ignore"):
        return loss._combine(*statistics.for_ratio())


def _value_of_sums(loss: "Loss", sums: Floats, weights: Floats, nan_policy: NanPolicy) -> Any:
    """Refuses a value that hangs on the last bit of a subnormal sum. A state has no more."""
    name = type(loss).__name__
    value = _combined(loss, Scaled.quotient(sums, weights))
    for row, statistic in enumerate(loss._statistics()):
        if statistic.reducer == "total" and np.isnan(sums[row]).any():
            refuse_nan(name, nan_policy)
        nudged = sums.copy()
        nudged[row] += np.sign(sums[row]) * math.ulp(0.0)
        other = _combined(loss, Scaled.quotient(nudged, weights))
        with np.errstate(all="ignore"):
            if not np.allclose(other, value, rtol=1e-14, atol=1e-320, equal_nan=True):
                raise _core.OutOfRange(
                    f"{name} needs a sum that is below the range of float64: "
                    "rescale the data or the weights"
                )
    return value
