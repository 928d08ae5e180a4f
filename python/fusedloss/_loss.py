"""The base class of every loss: the three calls, and what a subclass tells them."""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar, cast, dataclass_transform

import numpy as np

from fusedloss import _core
from fusedloss._call import Call
from fusedloss._keywords import (
    ALL_AXES,
    NAN_POLICIES,
    REDUCTIONS,
    Axis,
    NanPolicy,
    Reduction,
    choice,
)
from fusedloss._outputs import Outs, overwrites_inputs, unnest
from fusedloss._plan import Floats, Plan, refuse_nan
from fusedloss._runtime import guarded
from fusedloss._statistic import Statistic, compiled

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _with_shortcut(order: int) -> Callable[[_Method], _Method]:
    """Lets the extension serve calls on plain arrays without entering the method."""

    def decorate(method: _Method) -> _Method:
        return cast("_Method", functools.update_wrapper(_core.shortcut(method, order), method))

    return decorate


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Loss:
    """An immutable, hashable, picklable loss.

    Each call takes the target, the prediction and, for a two-parameter loss, a third array or
    scalar. They share these keywords:

    sample_weight
        One weight a row or an element, or `y_pred`'s axes with length 1 on any. An element of
        weight 0 is left out.
    reduction
        "mean" is Σwℓ/Σw, "sum" is Σwℓ, and "none" is the array wℓ.
    axis
        The axes of `y_pred` to reduce, by number or by xarray's name. By default, all.
    nan_policy
        What a missing value does: "raise", "omit" (for targets) or "propagate".
    out
        Where to write the array results, nested as they are returned.
    """

    # The name of the third argument, for a two-parameter loss.
    _third: ClassVar[str | None] = None
    # The value is the root of the mean.
    _rooted: ClassVar[bool] = False
    _mean_only: ClassVar[bool] = False
    _differentiable: ClassVar[bool] = True
    # The loss depends on y_pred − y_true alone.
    _of_residual: ClassVar[bool] = False
    # With `axis=None`, the columns are scored apart and then averaged.
    _by_column: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, repr=False)(cls)

    @guarded
    def __post_init__(self) -> None:
        self._check_parameters()
        # scikit-learn's scorers take a loss for a function, and ask for its name.
        object.__setattr__(self, "__name__", type(self).__name__)
        plain = not self._by_column and not self._heads
        object.__setattr__(self, "_shortcut_kernel", self._compiled() if plain else None)

    def __reduce__(self) -> tuple[type["Loss"], tuple[Any, ...]]:
        return type(self), tuple(self._parameters().values())

    def __repr__(self) -> str:
        listed = ", ".join(
            f"{name}=" + ('float("inf")' if value == math.inf else repr(value))
            for name, value in self._parameters().items()
        )
        return f"{type(self).__name__}({listed})"

    @_with_shortcut(0)
    def __call__(
        self,
        y_true: Any,
        y_pred: Any,
        third: Any = None,
        *,
        sample_weight: Any = None,
        reduction: Reduction = "mean",
        axis: Axis = None,
        nan_policy: NanPolicy = "raise",
        out: Any = None,
    ) -> Any:
        """The value: a float, or an array along an axis or with `reduction="none"`."""
        call = self._plan.call(y_true, y_pred, third, sample_weight)
        return self._compute(call, 0, reduction, axis, nan_policy, out)

    @_with_shortcut(1)
    def value_and_grad(
        self,
        y_true: Any,
        y_pred: Any,
        third: Any = None,
        *,
        sample_weight: Any = None,
        reduction: Reduction = "mean",
        axis: Axis = None,
        nan_policy: NanPolicy = "raise",
        out: Any = None,
    ) -> tuple[Any, Any]:
        """The value, and its gradient by the prediction: a pair for a two-parameter loss."""
        call = self._plan.call(y_true, y_pred, third, sample_weight)
        results: tuple[Any, Any] = self._compute(call, 1, reduction, axis, nan_policy, out)
        return results

    @_with_shortcut(2)
    def value_grad_hess(
        self,
        y_true: Any,
        y_pred: Any,
        third: Any = None,
        *,
        sample_weight: Any = None,
        reduction: Reduction = "mean",
        axis: Axis = None,
        nan_policy: NanPolicy = "raise",
        out: Any = None,
    ) -> tuple[Any, Any, Any]:
        """The value, its gradient, and the diagonal of its Hessian."""
        call = self._plan.call(y_true, y_pred, third, sample_weight)
        results: tuple[Any, Any, Any] = self._compute(call, 2, reduction, axis, nan_policy, out)
        return results

    def best_constant(
        self,
        y_true: Any,
        *,
        sample_weight: Any = None,
        axis: Axis = None,
        nan_policy: NanPolicy = "raise",
    ) -> Any:
        """The constant prediction with the least loss: the mean, the median, a quantile, ...

        It is in the link's space, an array for several heads, and a pair for a two-parameter loss.
        """
        from fusedloss._constants import best_constant

        return best_constant(
            self, y_true, sample_weight=sample_weight, axis=axis, nan_policy=nan_policy
        )

    # What a subclass says about itself.

    def _check_parameters(self) -> None:
        """Refuse bad parameters, and store the rest in their plain form."""

    def _statistics(self) -> tuple[Statistic, ...]:
        """The kernels behind the value.

        A loss with a gradient has one, or two if it is the first as a percentage of the second.
        """
        raise TypeError("Loss is the base class: use one of its subclasses, such as MSE")

    @property
    def _prediction_form(self) -> str:
        """How the loss reads the prediction. Losses evaluated together must agree."""
        return "a plain value"

    @property
    def _third_form(self) -> str | None:
        return None

    def _combine(self, *statistics: Any) -> Any:
        """The value from finished statistics, floats or arrays. NaN for a zero denominator."""
        return np.sqrt(statistics[0]) if self._rooted else statistics[0]

    def _needs(self) -> Mapping[int, str]:
        """The domain in words, by argument."""
        return {}

    def _zero_denominator(self, *statistics: Floats) -> str | None:
        """Why the value is undefined although there were elements, if it is."""
        return None

    # The machinery.

    @property
    def _heads(self) -> int | None:
        return len(self._statistics()[0].levels) or None

    @functools.cached_property
    def _plan(self) -> Plan:
        return Plan({type(self).__name__: self})

    def _compiled(self) -> "_core._Kernel":
        first, *divisor = self._statistics()
        return compiled(first, self._rooted, *divisor)

    def _parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _compute(
        self, call: Call, order: int, reduction: str, axis: Axis, nan_policy: NanPolicy, out: Any
    ) -> Any:
        name, plan = type(self).__name__, self._plan
        reduction_number = choice("reduction", reduction, REDUCTIONS)
        policy = choice("nan_policy", nan_policy, NAN_POLICIES)
        axes = call.reduced_axes(axis)
        if order and not self._differentiable:
            raise TypeError(f"{name} is a score: it has a value, and no gradient")
        if self._mean_only and reduction != "mean":
            raise ValueError(f'{name} takes only reduction="mean", not {reduction!r}')
        if out is not None and order == 0 and reduction != "none":
            raise ValueError('in a plain call, out takes the array of reduction="none"')
        if order == 0 and len(plan.kernels) > 1:
            return plan.evaluate(call, axis, nan_policy)[name]

        outs: Outs = () if out is None else unnest(out, order, call)
        overwrites = out is not None and overwrites_inputs(outs, call.arrays)
        arrays = call.arrays
        if overwrites and self._parameters().get("crossing_penalty"):
            # A head reads its neighbours, which another tile may have overwritten by then.
            arrays = arrays._replace(prediction=copy.deepcopy(arrays.prediction))
        try:
            results = _core.compute(
                self._compiled(), arrays, order, reduction_number, axes, policy, outs, overwrites
            )
        except _core.Fault as fault:
            raise plan.error(call, fault) from None
        value = results[0] if order else results
        if reduction != "none" and axes == ALL_AXES and math.isnan(value):
            if reduction == "mean":
                plan.refuse_undefined_mean(call, nan_policy)
            refuse_nan(name, nan_policy)
        return results
