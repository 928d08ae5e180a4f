"""One loss's value, elements and derivatives, for all the data or for a part of it."""

import copy
import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from fusedloss import _core
from fusedloss._engine._call import Call
from fusedloss._engine._description import Description, Measure, Pooling, Statistic
from fusedloss._engine._keywords import ALL_AXES, NAN_POLICIES, REDUCTIONS, Axis, NanPolicy, choice
from fusedloss._engine._omission import unpredicted_as_missing
from fusedloss._engine._outputs import Outs, overwrites_inputs
from fusedloss._engine._plan import Plan, packed
from fusedloss._inputs import Floats, plain_views

_Method = TypeVar("_Method", bound=Callable[..., Any])

_UNBOUNDED = Plan.of(Measure(name="a root", pooling=Pooling(Statistic("unbounded"))))


class Whole(NamedTuple):
    """What a part needs of all the data: its states, and the weight of its infinite elements."""

    states: Floats
    unbounded: float = 0.0

    @classmethod
    def of_size(cls, plan: Plan, size: float) -> "Whole":
        """For a plain mean of so many elements, whose gradient needs nothing else."""
        states = np.zeros(plan.fields[plan.statistics[-1]].stop)
        states[0] = size
        return cls(states)


def with_shortcut(order: int) -> Callable[[_Method], _Method]:
    """Lets the extension serve a loss's calls on plain arrays without entering the method."""

    def decorate(method: _Method) -> _Method:
        shortcut = _core.shortcut(method, order, plain_views)
        return cast("_Method", functools.update_wrapper(shortcut, method))

    return decorate


def shortcut_attributes(plan: Plan) -> dict[str, Any]:
    """What the shortcut looks for on a loss. It takes only arrays of one shape."""
    return {
        "_shortcut_plan": None if plan.by_column or plan.signature.has_last_axis else plan.handle,
        "_predicted_names": tuple(map(sys.intern, plan.signature.names[1:-1])),
    }


def check_request(loss: Description, order: int, reduction: str, nan_policy: str) -> None:
    """Refuse keywords that are unknown, or that ask for what the loss lacks."""
    choice("reduction", reduction, REDUCTIONS)
    choice("nan_policy", nan_policy, NAN_POLICIES)
    if order and not loss.differentiable:
        raise TypeError(f"{loss.name} is a score: it has a value, and no gradient")
    if reduction != "mean" and loss.mean_only:
        raise ValueError(f'{loss.name} takes only reduction="mean", not {reduction!r}')


def compute(
    plan: Plan,
    call: Call,
    order: int,
    reduction: str,
    axis: Axis,
    nan_policy: NanPolicy,
    outs: Outs = (),
) -> Any:
    """The results of a checked request, nested as the public calls return them."""
    (name,) = plan.measures
    if order == 0 and plan.by_column:
        return plan.evaluate(call, axis, nan_policy)[name]
    axes = call.reduced_axes(axis)
    overwrites = bool(outs) and overwrites_inputs(outs, call)
    if nan_policy == "omit_any" and (overwrites or plan.signature.heads):
        (call,), nan_policy = unpredicted_as_missing(plan.signature, [call]), "omit"
    if overwrites and plan.signature.ties_heads:
        # A head reads its neighbours, which another tile may have overwritten by then.
        call.arrays = (call.target, *copy.deepcopy(call.predicted), call.weight)
    results = _run(plan, call, (order, reduction, axes, nan_policy), (outs, overwrites, None))
    if reduction == "mean" and axes == ALL_AXES and math.isnan(results[0] if order else results):
        plan.refuse_nan(name, call, nan_policy)
    return results


def gradient_of_part(
    plan: Plan, call: Call, nan_policy: NanPolicy, whole: Whole, outs: Outs
) -> Any:
    """The gradient, by the elements of `call`, of the mean over all the parts."""
    if nan_policy == "omit_any" and plan.signature.heads:
        (call,), nan_policy = unpredicted_as_missing(plan.signature, [call]), "omit"
    whole = whole._replace(states=packed(whole.states))
    return _run(plan, call, (1, "mean", ALL_AXES, nan_policy), (outs, False, whole))[1]


def _run(plan: Plan, call: Call, request: tuple[Any, ...], outputs: tuple[Any, ...]) -> Any:
    if not (call.scalars and call.has_members):
        return plan.run(_core.compute, call, *request, call.scalars, *outputs)
    # One number stands for every member, so its derivatives are the sums of theirs.
    results = plan.run(_core.compute, call, *request, 0, *outputs)
    if not isinstance(results, tuple):
        return results
    return results[0], *(float(each.sum(dtype=np.float64)) for each in results[1:])


def unbounded_weight(call: Call, nan_policy: NanPolicy) -> float:
    """A part's share of `Whole.unbounded`."""
    return float(_UNBOUNDED.states(call, None, nan_policy)[_UNBOUNDED.fields[None].stop])
