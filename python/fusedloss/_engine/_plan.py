"""Several losses from one sweep: the statistics they share, and their values from those.

Every sweep of the extension starts here, and every fault that it finds is worded here.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core
from fusedloss._engine._call import Call
from fusedloss._engine._description import Measure, Pooling, Statistic
from fusedloss._engine._keywords import (
    ALL_AXES,
    NAN_POLICIES,
    UNDEFINED,
    Axis,
    NanPolicy,
    Undefined,
    choice,
)
from fusedloss._engine._models import call_of_models, walk_alike
from fusedloss._engine._omission import unpredicted_as_missing
from fusedloss._engine._scaled import Scaled, average
from fusedloss._engine._signature import Signature
from fusedloss._inputs import Floats, InputError

OutOfRange = _core.OutOfRange

_ONE = Statistic("one")
_BY_TARGET = frozenset(NAN_POLICIES) - {"omit_any"}


class Plan:
    """Named measures that read their arrays alike.

    A *state* array has a cell's fields on its first axis, and the cells on the others. The fields
    are the total weight, in two, and then each of `statistics` in turn. Zeros are empty cells.
    With `scaled`, values beyond float64's range are wanted too. With `refuses_weightless`, a weight
    of 0 or a subnormal one is refused as a negative one is.

    With `models`, the names that `models_of(y_pred)` gives, the cells have one more axis, after
    any groups and before the kept axes. Each model has a cell's every field, the weight included.
    Without them there is no such axis.

    With `undefined="nan"`, a value outside a statistic's domain leaves NaN in that statistic's
    state, which merging keeps. Such a state, a zero denominator and a mean of nothing give NaN.
    """

    def __init__(
        self,
        measures: Mapping[str, Measure],
        *,
        models: tuple[str, ...] | None = None,
        undefined: Undefined = "raise",
        scaled: bool = False,
        refuses_weightless: bool = False,
    ) -> None:
        choice("undefined", undefined, UNDEFINED)
        self.models, self.undefined = models, undefined
        self._flags = undefined == "nan", refuses_weightless
        self.model_axes = () if models is None else (len(models),)
        self.signature = Signature(measures)
        self.measures = {n: m.beside_heads(self.signature.heads) for n, m in measures.items()}
        rules = [each.pooling for each in self.measures.values()]
        self.statistics = list(dict.fromkeys(each for rule in rules for each in rule.statistics))
        self.by_column = any(rule.by_column for rule in rules)
        # A root or a ratio can bring a mean from outside float64's range back into it.
        curved = (rule for rule in rules if scaled or rule.root or rule.below)
        self._magnified = {each for rule in curved for each in rule.statistics}
        self.handle = self._compiled(self.measures)

    @classmethod
    def of(cls, measure: Measure) -> "Plan":
        return cls({measure.name: measure})

    @functools.cached_property
    def fields(self) -> dict[Statistic | None, slice]:
        """Where each statistic lies among a cell's fields. The total weight is under None."""
        reducers = ["total", *(each.reducer for each in self.statistics)]
        ends = list(itertools.accumulate(_core.FIELDS[each] for each in reducers))
        return dict(zip([None, *self.statistics], map(slice, [0, *ends], ends), strict=True))

    def call(
        self,
        y_true: Any,
        y_pred: Any,
        further: tuple[Any, ...],
        named: Mapping[str, Any],
        sample_weight: Any,
    ) -> Call:
        """From the arguments as a user passes them.

        With models, each predicted argument maps their names to arrays, in any order. The call's
        `shape`, `target`, `dims` and `unit` hold for all, and its `models` are their own calls.
        """
        signature = self.signature
        predicted = signature.gather(y_pred, further, named)
        if self.models is None:
            return Call(signature, y_true, predicted, sample_weight)
        return call_of_models(signature, self.models, y_true, predicted, sample_weight)

    # From the data.

    def run(self, sweep: Callable[..., Any], call: Call, *options: Any) -> Any:
        """One of the extension's sweeps for a single loss."""
        try:
            return sweep(self.handle, call.arrays, *options)
        except _core.Fault as fault:
            raise self._error(fault, call) from None

    def _run_models(self, sweep: Callable[..., Any], calls: Sequence[Call], *options: Any) -> Any:
        try:
            return sweep(self.handle, [each.arrays for each in calls], *options)
        except _core.Fault as fault:
            raise self._error(fault, calls[fault.args[4]]) from None

    def _sweeps(
        self, sweep: Callable[..., Any], call: Call, nan_policy: NanPolicy, *options: Any
    ) -> list[Any]:
        """What one sweep of all the models gives or, if they can't share one, a sweep of each."""
        if not call.models and type(nan_policy) is str and nan_policy in _BY_TARGET:
            try:  # The same as below, for a small call that has no time for it.
                return [sweep(self.handle, [call.arrays], nan_policy, *options)]
            except _core.Fault as fault:
                raise self._error(fault, call) from None
        choice("nan_policy", nan_policy, NAN_POLICIES)
        calls: Sequence[Call] = call.models or (call,)
        together = len(calls) == 1 or walk_alike(calls)
        if nan_policy == "omit_any" and (self.signature.heads or not together):
            calls, nan_policy = unpredicted_as_missing(self.signature, calls), "omit"
        if together:
            return [self._run_models(sweep, calls, nan_policy, *options)]
        return [self._run_models(sweep, (each,), nan_policy, *options) for each in calls]

    def _by_model(self, found: list[Floats]) -> Floats:
        """As (rows, models, *cells), from arrays that have the rows of one model after another."""
        rows = found[0] if len(found) == 1 else np.concatenate(found)
        if self.models is None:
            return rows
        count = len(self.models)
        return rows.reshape(count, len(rows) // count, *rows.shape[1:]).swapaxes(0, 1)

    def scaled(self, call: Call, axes: int, nan_policy: NanPolicy = "raise") -> Scaled:
        """A row of values for each measure, at any size. A mean of nothing is NaN."""
        return tuple.__new__(Scaled, self._sweeps(_core.values, call, nan_policy, axes, True)[0])

    def evaluate(self, call: Call, axis: Axis, nan_policy: NanPolicy) -> dict[str, Any]:
        """Each measure's value: a float, or an array as (models, *kept axes)."""
        axes, first = call.reduced_axes(axis), call.reduced_axes(self.sweep_axis(call, axis))
        if axes != first and not all(each.pooling.by_column for each in self.measures.values()):
            with contextlib.suppress(OutOfRange):
                states = self.states(call, 0, nan_policy)
                return self.results(states, len(self.model_axes), nan_policy)
            # States have only float64 fields, but a measure that is alone needs none.
            alone = (
                Plan({name: measure}, models=self.models, undefined=self.undefined)
                for name, measure in self.measures.items()
            )
            return {
                n: v for each in alone for n, v in each.evaluate(call, axis, nan_policy).items()
            }
        found = self._sweeps(_core.values, call, nan_policy, first, False)
        rows: Any = found[0][0] if self.models is None else self._by_model([f[0] for f in found])
        if axes != ALL_AXES:
            return dict(zip(self.measures, rows, strict=True))
        if self.models is None:
            rows = rows.tolist() if axes == first else [float(average(r.ravel())) for r in rows]
        else:
            rows = np.array([[average(np.ravel(own)) for own in row] for row in rows])
        values = dict(zip(self.measures, rows, strict=True))
        if self.models or math.isnan(sum(rows)):
            for name, model in self._to_refuse(values):
                self.refuse_nan(name, call, nan_policy, model)
        return values

    def check(self, call: Call, nan_policy: NanPolicy) -> None:
        """Raise for a bad element, but not for an empty input or for the range of a sum."""
        with contextlib.suppress(OutOfRange):
            self.states(call, None, nan_policy)

    def sweep_axis(self, call: Call, axis: Axis) -> Axis:
        """What to reduce first, since some scores need each column before they pool them."""
        apart = self.by_column and len(call.shape) > 1 and call.reduced_axes(axis) == ALL_AXES
        return 0 if apart else axis

    def states(self, call: Call, axis: Axis, nan_policy: NanPolicy) -> Floats:
        """The states of the cells that `axis` keeps, as (fields, models, *kept axes)."""
        found = self._sweeps(_core.states, call, nan_policy, call.reduced_axes(axis))
        return np.ascontiguousarray(self._by_model(found))

    def states_by_group(
        self, call: Call, nan_policy: NanPolicy, codes: NDArray[Any], span: range, cells: Any
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """States as (fields, groups, models, columns), and which groups have a row.

        A code outside `span` is an `IndexError`. `cells` numbers any kept columns from 0.
        """
        options = (codes, span.start, len(span), cells, False)
        return self._by_group(self._sweeps(_core.by_group, call, nan_policy, *options))

    def evaluate_by_group(
        self, call: Call, axis: Axis, nan_policy: NanPolicy, codes: NDArray[Any], span: range
    ) -> tuple[dict[str, Floats], NDArray[np.bool_]]:
        """Each measure's values as (groups, models, *kept axes), and which groups have a row.

        They are the `results` of `states_by_group`, but quicker with many groups, as the states
        needn't be stored. There is one code a row, and `axis` reduces the rows.
        """
        ndim, reduced = len(call.shape), call.reduced_axes(self.sweep_axis(call, axis))
        apart = {i: length for i, length in enumerate(call.shape) if not reduced >> i & 1}
        codes, cells = codes.reshape(len(codes), *[1] * (ndim - 1)), None
        if apart:
            cells = np.arange(math.prod(apart.values()))
            cells = cells.reshape([apart.get(i, 1) for i in range(ndim)])
        front = (len(span), *self.model_axes)
        kept = len(front) + (len(apart) if reduced == call.reduced_axes(axis) else 0)
        if kept == len(front) + len(apart):
            options = (codes, span.start, len(span), cells, True)
            found = self._sweeps(_core.by_group, call, nan_policy, *options)
            if None not in found:  # Otherwise a sum may have left float64's range.
                rows, seen = self._by_group(found)
                rows = rows.reshape(len(rows), *front, *apart.values())
                return dict(zip(self.measures, rows, strict=True)), seen
        states, seen = self.states_by_group(call, nan_policy, codes, span, cells)
        states = states.reshape(len(states), *front, *apart.values())
        return self.results(states, kept, nan_policy), seen

    def _by_group(self, found: list[Any]) -> tuple[Floats, NDArray[np.bool_]]:
        """As (rows, groups, models, columns), from sweeps that have the models last."""
        rows, seen = found[0]
        if len(found) > 1:
            rows = np.concatenate([each for each, _ in found], axis=-1)
        return np.ascontiguousarray(rows.swapaxes(2, 3) if self.models else rows[..., 0]), seen

    # From states.

    def merged(self, *states: Floats) -> Floats:
        """The states of the same cells over all their elements together."""
        together = np.empty((len(states[0]), len(states), *states[0].shape[1:]))
        for i, each in enumerate(states):
            together[:, i] = each
        return _core.fold(self.handle, together)

    def folded(self, states: Floats, kept: int) -> Floats:
        """The states over the first `kept` axes of the cells, with any other axes merged."""
        columns = states.reshape(*states.shape[: 1 + kept], math.prod(states.shape[1 + kept :]))
        return _core.fold(self.handle, packed(np.moveaxis(columns, -1, 1)))

    def results(
        self, states: Floats, kept: int, nan_policy: NanPolicy, origin: tuple[int, ...] = ()
    ) -> dict[str, Any]:
        """Each measure's value over the first `kept` axes of the cells, pooling any other axes.

        The axis of the models counts among `kept`, as that of the groups does, and is never pooled.
        With no axis kept the values are floats. Then, or with only the models kept, a mean of
        nothing is an error. If the pooled columns are a part of more, they start at `origin`.
        """
        states = packed(states)
        if states.ndim > 1 + kept:
            values = self._pooled(states, kept, nan_policy)
        else:
            values = self._finished(self.handle, self.measures, states, nan_policy)
        if kept > len(self.model_axes):
            return values
        if not kept:
            values = {name: float(value) for name, value in values.items()}
        for name, model in self._to_refuse(values):
            measure, own = self.measures[name], states[:, model] if kept else states
            # Each kind of state ends with the sum that is divided.
            below = [own[self.fields[s]][-2:].any(axis=0) for s in measure.pooling.denominators]
            title = _title(measure, self.models[model] if self.models else None)
            _refuse_nan(measure, title, np.asarray(own[0] > 0), below, nan_policy, origin)
        return values

    def _pooled(self, states: Floats, kept: int, nan_policy: NanPolicy) -> dict[str, Any]:
        front, columns = states.shape[1 : 1 + kept], math.prod(states.shape[1 + kept :])
        if columns == 0:
            return {name: np.full(front, np.nan) for name in self.measures}
        states = states.reshape(len(states), *front, columns)
        together, apart = self._together_and_apart
        values = {}
        if together[1]:
            values = self._finished(*together, self.folded(states, kept), nan_policy)
        for name, scores in self._finished(*apart, states, nan_policy).items():
            values[name] = average(scores)
        return {name: values[name] for name in self.measures}

    def _finished(
        self, handle: "_core._Plan", names: Iterable[str], states: Floats, nan_policy: NanPolicy
    ) -> dict[str, Any]:
        if self.undefined == "nan":
            nan_policy = "propagate"
        try:
            return dict(zip(names, _core.finish(handle, states, nan_policy), strict=True))
        except _core.Fault as fault:
            kind, _, row, *_ = fault.args
            if kind == "cancelling":
                raise _cancelling(self._culprit(fault).name) from None
            raise OutOfRange(
                f"{self.measures[list(names)[row]].name} needs a sum that is below the range of "
                "float64: rescale the data or the weights"
            ) from None

    @functools.cached_property
    def _together_and_apart(self) -> list[tuple["_core._Plan", list[str]]]:
        """The same states, read by the measures that pool their columns and by the others."""
        kinds = {name: each.pooling.by_column for name, each in self.measures.items()}
        parts = ([name for name in kinds if kinds[name] == apart] for apart in (False, True))
        return [(self._compiled(names), names) for names in parts]

    def _compiled(self, names: Iterable[str]) -> "_core._Plan":
        rules = [self.measures[name].pooling for name in names]
        return _core.plan(self.statistics, rules, self._magnified, *self._flags)

    # Errors.

    def refuse_nan(self, name: str, call: Call, nan_policy: NanPolicy, model: int = 0) -> None:
        """Raise the cause of a fully reduced NaN, unless it may be a missing value let through.

        Only under "omit_any" does it look at the prediction, which `out` may have overwritten.
        """
        calls: Sequence[Call] = call.models or (call,)
        if nan_policy == "omit_any":
            calls, nan_policy = unpredicted_as_missing(self.signature, calls), "omit"
        call = calls[model]
        measure = self.measures[name]
        axes = 1 if measure.pooling.by_column and len(call.shape) > 1 else ALL_AXES
        divisors = _divisors(*measure.pooling.denominators)
        present, *below = divisors.scaled(call, axes, nan_policy).mantissas
        title = _title(measure, call.model)
        _refuse_nan(measure, title, np.asarray(present > 0), [b != 0 for b in below], nan_policy)

    def _to_refuse(self, values: Mapping[str, Any]) -> list[tuple[str, int]]:
        """Which of the fully reduced values are NaN, each with its model's number."""
        if self.undefined == "nan":
            return []
        if self.models is None:
            return [(name, 0) for name, number in values.items() if math.isnan(number)]
        return [(name, int(m)) for name in values for m in np.flatnonzero(np.isnan(values[name]))]

    def _culprit(self, fault: _core.Fault) -> Measure:
        """The first measure that needs the statistic that found a fault."""
        statistic = self.statistics[fault.args[3]]
        return next(m for m in self.measures.values() if statistic in m.pooling.statistics)

    def _error(self, fault: _core.Fault, call: Call) -> ValueError:
        kind, argument, index, *_ = fault.args
        measure = self._culprit(fault)
        if kind == "cancelling":
            return _cancelling(_title(measure, call.model))
        found = call.element(argument, index)
        if kind == "bad_weight":
            return InputError(found, "but weights must be finite and ≥ 0")
        if kind == "outside_domain":
            needs = (measure.target, *measure.predicted)[argument].needs
            return InputError(found, f"but {measure.name} needs {needs}")
        if kind == "no_limit":
            others = (i for i in range(1 + len(measure.predicted)) if i != argument)
            beside = (call.element(i, index) for i in others)
            return InputError(found, f"where {measure.name} {measure.nan_means}", *beside)
        if argument == 0:
            return InputError(
                found,
                'a missing value: nan_policy="omit" leaves missing targets out, '
                'and nan_policy="propagate" lets NaN through',
            )
        return InputError(
            found,
            'a missing value: give it a weight of 0 or use nan_policy="omit_any" to leave it out, '
            'or let NaN through with nan_policy="propagate"',
        )


@functools.lru_cache(maxsize=16)
def _divisors(*below: Statistic) -> Plan:
    measures = {s.kernel: Measure(name=s.kernel, pooling=Pooling(s)) for s in (_ONE, *below)}
    return Plan(measures, scaled=True)


def _refuse_nan(
    measure: Measure,
    title: str,
    filled: NDArray[np.bool_],
    divides: list[Any],
    nan_policy: NanPolicy,
    origin: tuple[int, ...] = (),
) -> None:
    """From whether each column has any weight, and each denominator other than 0."""
    why = None
    reasons = zip(measure.pooling.denominators.values(), map(np.asarray, divides), strict=True)
    zero = next(((reason, ~each) for reason, each in reasons if not each.all()), None)
    if not (origin or filled.any()):
        why = "the input is empty, or every element has weight 0 or is omitted"
    elif not measure.pooling.by_column:
        why = zero[0] if zero and zero[1].all() else None
    elif not filled.all():
        why = f"every element of {_first_column(~filled, origin)} has weight 0 or is omitted"
    elif zero:
        why = zero[0] + (f" in {_first_column(zero[1], origin)}" if zero[1].ndim else "")
    if why:
        raise ValueError(f"{title} is a mean of nothing here: {why}")
    if nan_policy != "propagate":
        raise _cancelling(title)


def _first_column(marked: NDArray[np.bool_], origin: tuple[int, ...]) -> str:
    index = (np.argwhere(marked)[0] + (origin or 0)).tolist()
    return f"column {index[0] if len(index) == 1 else index}"


def _title(measure: Measure, model: str | None) -> str:
    return measure.name if model is None else f"{measure.name} of the model {model!r}"


def _cancelling(title: str) -> ValueError:
    return ValueError(f"{title} has no limit here: infinite terms cancel each other")


def packed(given: Any) -> Floats:
    """Contiguous, and aligned, which an array from the network may not be."""
    array = np.ascontiguousarray(given, np.float64)
    return array if array.flags.aligned else array.copy()
