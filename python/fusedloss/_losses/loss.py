"""The base class of every loss: the calls, and what a subclass tells them."""

import dataclasses
import functools
import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any, ClassVar, dataclass_transform

from fusedloss._engine._call import Call
from fusedloss._engine._description import Description, Link
from fusedloss._engine._keywords import Axis, NanPolicy, Reduction
from fusedloss._engine._outputs import unnest
from fusedloss._engine._plan import Plan
from fusedloss._engine._public import Public
from fusedloss._engine._single import check_request, compute, shortcut_attributes, with_shortcut
from fusedloss._losses import typed

# The public losses by name, for stored state and the command.
CATALOGUE: dict[str, type["Loss"]] = {}


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Loss(metaclass=Public):
    """An immutable, hashable, picklable loss: the base of every loss and score.

    In the formulas, y is the target, p the prediction and r = p − y. Every method that takes data
    takes it as `__call__` does.

    Examples:
        >>> losses: list[fl.Loss] = [fl.MAE(), fl.Huber(delta=2)]
        >>> [loss([1, 2], [2, 5]) for loss in losses]
        [2.0, 2.25]
    """

    # Parameters that make it run another kernel, for the command to try.
    _variants: ClassVar[tuple[Mapping[str, Any], ...]] = ()
    # It is made of a user's formula or of other losses, so it has no default form.
    _is_composed: ClassVar[bool] = False
    # Both are set on each instance.
    _description: ClassVar[Description]
    _plan: ClassVar[Plan]

    def __init_subclass__(cls) -> None:
        # The kernels, `evaluate` and stored state would all ignore what a subclass overrides.
        if cls.__module__.partition(".")[0] != "fusedloss":
            raise TypeError(
                f"{cls.__name__} can't subclass a loss, whose formula is a compiled kernel: "
                "write your own with fusedloss.Custom"
            )
        dataclasses.dataclass(frozen=True, repr=False, init="__init__" not in vars(cls))(cls)
        if not cls.__name__.startswith("_"):
            CATALOGUE[cls.__name__] = cls

    def __post_init__(self) -> None:
        self._check_parameters()
        for name, attribute in self._prepared().items():
            object.__setattr__(self, name, attribute)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self._parameters().values())

    def __repr__(self) -> str:
        listed = ", ".join(
            f"{name}=" + ('float("inf")' if value == math.inf else repr(value))
            for name, value in self._parameters().items()
        )
        return f"{type(self).__name__}({listed})"

    # NumPy's scalars then leave `factor * loss` to the loss.
    __array_ufunc__: ClassVar[None] = None

    def __add__(self, other: "Loss") -> "Loss":
        """The sum of two elementwise losses, as one loss."""
        return _sum((1, self), (1, other)) if isinstance(other, Loss) else NotImplemented

    def __radd__(self, other: int) -> "Loss":
        """`sum(losses)` starts from 0."""
        if type(other) is int and other == 0:
            return self
        return NotImplemented

    def __mul__(self, factor: float) -> "Loss":
        """The loss times a finite factor > 0."""
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return _sum((factor, self))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Loss":
        """The loss over a finite divisor > 0."""
        if not isinstance(divisor, numbers.Real):
            return NotImplemented
        if isinstance(divisor, bool) or not 0 < float(divisor) < math.inf:
            raise ValueError(f"a loss's divisor must be finite and > 0, not {divisor!r}")
        return self * (1 / float(divisor))

    @typed.Value
    @with_shortcut(0)
    def __call__(
        self,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        sample_weight: Any = None,
        reduction: Reduction = "mean",
        axis: Axis = None,
        nan_policy: NanPolicy = "raise",
        out: Any = None,
        **named: Any,
    ) -> Any:
        """The value of the loss.

        Args:
            y_true: The targets: an array, a list, a column, a table or a tensor.
            y_pred: The predictions, shaped like `y_true`, or a scalar. Several heads add a last
                axis.
            *further: Any further predicted arguments, such as a variance. Each is shaped like
                `y_pred`, or is a scalar.
            sample_weight: One weight a row or an element, or `y_pred`'s axes with length 1 on any.
                An element of weight 0 is left out.
            reduction: "mean" is Σwℓ/Σw, "sum" is Σwℓ, and "none" is the array wℓ.
            axis: The axes of `y_pred` to reduce, by number or by xarray's name. By default, all.
            nan_policy: What a missing value does: "raise", "omit" (for targets), "omit_any"
                (for predictions too) or "propagate".
            out: Where to write the array results, nested as they are returned.
            **named: The further predicted arguments by name, such as `variance=`.

        Returns:
            A float, or an array if `axis` leaves some axes or `reduction` is "none".

        Raises:
            InputError: An element is missing, outside the loss's domain, or a bad weight.

        Examples:
            >>> fl.MSE()([1, 2], [2, 5])
            5.0
            >>> fl.MSE()([1, 2], [2, 5], sample_weight=[3, 1])
            3.0
            >>> fl.MSE()([1, 2], [2, 5], reduction="none")
            array([1., 9.])
        """
        call = self._plan.call(y_true, y_pred, further, named, sample_weight)
        return self._compute(call, 0, reduction, axis, nan_policy, out)

    @typed.Gradient
    @with_shortcut(1)
    def value_and_grad(
        self,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        sample_weight: Any = None,
        reduction: Reduction = "mean",
        axis: Axis = None,
        nan_policy: NanPolicy = "raise",
        out: Any = None,
        **named: Any,
    ) -> Any:
        """The value and its gradient, from one pass. The arguments are those of `__call__`.

        Returns:
            `(value, grad)`. `grad` is shaped like `y_pred`, and is a float for a scalar. If several
            arguments are predicted, it is a tuple with a gradient for each.

        Examples:
            >>> fl.MSE().value_and_grad([1, 2], [2, 5])
            (5.0, array([1., 3.]))
        """
        call = self._plan.call(y_true, y_pred, further, named, sample_weight)
        return self._compute(call, 1, reduction, axis, nan_policy, out)

    @typed.Hessian
    @with_shortcut(2)
    def value_grad_hess(
        self,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        sample_weight: Any = None,
        reduction: Reduction = "mean",
        axis: Axis = None,
        nan_policy: NanPolicy = "raise",
        out: Any = None,
        **named: Any,
    ) -> Any:
        """The value, its gradient, and the diagonal of its Hessian.

        The arguments are those of `__call__`.

        Returns:
            `(value, grad, hess)`, where `hess` has the form that `grad` has in `value_and_grad`.

        Examples:
            >>> fl.MSE().value_grad_hess([1, 2], [2, 5], reduction="sum")
            (10.0, array([2., 6.]), array([2., 2.]))
        """
        call = self._plan.call(y_true, y_pred, further, named, sample_weight)
        return self._compute(call, 2, reduction, axis, nan_policy, out)

    @typed.Constant
    def best_constant(
        self,
        y_true: Any,
        *,
        sample_weight: Any = None,
        axis: Axis = None,
        nan_policy: NanPolicy = "raise",
    ) -> Any:
        """The constant prediction with the least loss: the mean, the median, a quantile, ...

        The arguments are those of `__call__`, but `axis` counts the axes of `y_true`.

        Returns:
            The constant, in the link's space. It is an array for several heads or along an axis,
            and a pair for a two-parameter loss.

        Examples:
            >>> fl.MAE().best_constant([1, 2, 9])
            2.0
            >>> fl.GaussianNLL().best_constant([1, 5])
            (3.0, 4.0)
        """
        from fusedloss._losses.best_constant import best_constant

        return best_constant(
            self, y_true, sample_weight=sample_weight, axis=axis, nan_policy=nan_policy
        )

    # What a subclass says about itself.

    def _check_parameters(self) -> None:
        """Refuse bad parameters, and store the rest in their plain form."""

    def _describe(self) -> Description:
        raise TypeError("Loss is the base class: use a loss, such as MSE")

    def _linked(self, link: Link) -> "Loss":
        """The same loss with this link wherever it has one."""
        return self

    def _each_head(self) -> tuple["Loss", ...]:
        """The loss of each head alone."""
        return (self,)

    def _stand_in(self) -> "Loss":
        """The plainest elementwise loss with the same minimiser, for a booster to train on."""
        return self

    def _everywhere(self) -> "Loss":
        """The same loss, but infinite where a formula is NaN, for a search that may stray."""
        return self

    def _label(self) -> str:
        """A short name that differs from loss to loss."""
        defaults = type(self)()._parameters()
        changed = (
            f"{k}={value}" for k, value in self._parameters().items() if value != defaults[k]
        )
        return "_".join((type(self).__name__.lower(), *changed))

    def _stored_parameters(self) -> dict[str, Any]:
        """As JSON, which has no tuple and no infinity."""
        return {
            key: list(value) if isinstance(value, tuple) else "inf" if value == math.inf else value
            for key, value in self._parameters().items()
        }

    @classmethod
    def _from_stored(cls, parameters: Mapping[str, Any]) -> "Loss":
        """A parameter that a later release adds takes its default."""
        return cls(
            **{
                k: math.inf if isinstance(v, str) and v == "inf" else v
                for k, v in parameters.items()
            }
        )

    # The machinery.

    def _prepared(self) -> dict[str, Any]:
        return _prepared_once(self)

    def _parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _compute(
        self, call: Call, order: int, reduction: str, axis: Axis, nan_policy: NanPolicy, out: Any
    ) -> Any:
        check_request(self._description, order, reduction, nan_policy)
        outs = () if out is None else unnest(out, order, reduction, call)
        return compute(self._plan, call, order, reduction, axis, nan_policy, outs)


def write_loss(loss: Loss) -> dict[str, Any]:
    return {"class": type(loss).__name__, "parameters": loss._stored_parameters()}


def read_loss(class_name: Any, parameters: Any) -> Loss:
    kind = CATALOGUE.get(class_name) if isinstance(class_name, str) else None
    if kind is None:
        raise ValueError(f"this release has no loss called {reprlib.repr(class_name)}")
    if not isinstance(parameters, Mapping):
        raise ValueError(f"parameters can't be {reprlib.repr(parameters)}")
    return kind._from_stored(parameters)


def _sum(*terms: tuple[float, Loss]) -> Loss:
    from fusedloss._losses.composed import Sum

    return Sum(terms)


def prepared(loss: Loss) -> dict[str, Any]:
    """The attributes that a loss computes with."""
    description = loss._describe()
    plan = Plan.of(description)
    # scikit-learn's scorers take a loss for a function, and ask for its name.
    own = {"__name__": description.name, "_description": description, "_plan": plan}
    return own | shortcut_attributes(plan)


_prepared_once = functools.lru_cache(maxsize=256)(prepared)
