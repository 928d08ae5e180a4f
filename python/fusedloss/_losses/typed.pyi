"""The signatures of a loss's methods, which depend on one annotation in its class.

    _takes: ClassVar[Literal["variance"]]

That is "y_pred" for one predicted argument, "heads" if it may have heads or members, "score", or
the name of the second predicted argument. A class with none, like `Loss`, takes any arguments.
"""

# A last overload is often a fallback, which overlaps the others by design.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Callable
from typing import (
    Any,
    Generic,
    Literal,
    NotRequired,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._keywords import Axes, NanPolicy, Reduction
from fusedloss._losses.loss import Loss

_Array: TypeAlias = NDArray[np.floating[Any]]
# A spread is often a scalar, whose derivative is a float.
_Pair: TypeAlias = tuple[_Array, _Array | Any]

_One: TypeAlias = Literal["y_pred", "heads"]
_Spreads: TypeAlias = Literal["variance", "scale", "std", "dispersion"]
_Name = TypeVar("_Name", covariant=True)
_Spread = TypeVar("_Spread", bound=_Spreads)
# What a call returns when its value is a float, and when it is an array.
_F = TypeVar("_F")
_A = TypeVar("_A")
_P = ParamSpec("_P")
_Average: TypeAlias = Literal["uniform_average", "variance_weighted"]

class _Takes(Protocol[_Name]):
    @property
    def _takes(self) -> _Name: ...

class _Data(TypedDict, total=False):
    sample_weight: Any
    nan_policy: NanPolicy

class _Keywords(_Data, total=False):
    out: Any

class _All(_Keywords, total=False):
    reduction: Literal["mean", "sum"]
    axis: None

class _Axes(_Keywords):
    reduction: NotRequired[Reduction]
    axis: Axes

class _Each(_Keywords):
    reduction: Literal["none"]
    axis: NotRequired[None]

class OneArgument(Generic[_F, _A]):
    @overload
    def __call__(self, y_true: Any, y_pred: Any, **k: Unpack[_All]) -> _F: ...
    @overload
    def __call__(self, y_true: Any, y_pred: Any, **k: Unpack[_Axes]) -> _A: ...
    @overload
    def __call__(self, y_true: Any, y_pred: Any, **k: Unpack[_Each]) -> _A: ...

_Var: TypeAlias = TwoArguments[Literal["variance"], Any, Any]
_Scale: TypeAlias = TwoArguments[Literal["scale"], Any, Any]
_Std: TypeAlias = TwoArguments[Literal["std"], Any, Any]
_Dis: TypeAlias = TwoArguments[Literal["dispersion"], Any, Any]

# A keyword's name can't be a type variable, so each is spelled out.
class TwoArguments(Generic[_Name, _F, _A]):
    @overload
    def __call__(self: _Var, y_true: Any, y_pred: Any, variance: Any, **k: Unpack[_All]) -> _F: ...
    @overload
    def __call__(self: _Var, y_true: Any, y_pred: Any, variance: Any, **k: Unpack[_Axes]) -> _A: ...
    @overload
    def __call__(self: _Var, y_true: Any, y_pred: Any, variance: Any, **k: Unpack[_Each]) -> _A: ...
    @overload
    def __call__(self: _Scale, y_true: Any, y_pred: Any, scale: Any, **k: Unpack[_All]) -> _F: ...
    @overload
    def __call__(self: _Scale, y_true: Any, y_pred: Any, scale: Any, **k: Unpack[_Axes]) -> _A: ...
    @overload
    def __call__(self: _Scale, y_true: Any, y_pred: Any, scale: Any, **k: Unpack[_Each]) -> _A: ...
    @overload
    def __call__(self: _Std, y_true: Any, y_pred: Any, std: Any, **k: Unpack[_All]) -> _F: ...
    @overload
    def __call__(self: _Std, y_true: Any, y_pred: Any, std: Any, **k: Unpack[_Axes]) -> _A: ...
    @overload
    def __call__(self: _Std, y_true: Any, y_pred: Any, std: Any, **k: Unpack[_Each]) -> _A: ...
    @overload
    def __call__(
        self: _Dis, y_true: Any, y_pred: Any, dispersion: Any, **k: Unpack[_All]
    ) -> _F: ...
    @overload
    def __call__(
        self: _Dis, y_true: Any, y_pred: Any, dispersion: Any, **k: Unpack[_Axes]
    ) -> _A: ...
    @overload
    def __call__(
        self: _Dis, y_true: Any, y_pred: Any, dispersion: Any, **k: Unpack[_Each]
    ) -> _A: ...
    @overload
    def __call__(self, y_true: Any, y_pred: Any, *, third: Any, **k: Unpack[_All]) -> _F: ...
    @overload
    def __call__(self, y_true: Any, y_pred: Any, *, third: Any, **k: Unpack[_Axes]) -> _A: ...
    @overload
    def __call__(self, y_true: Any, y_pred: Any, *, third: Any, **k: Unpack[_Each]) -> _A: ...

class AnyArguments(Generic[_F, _A]):
    @overload
    def __call__(
        self,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        reduction: Literal["mean", "sum"] = ...,
        axis: None = None,
        nan_policy: NanPolicy = ...,
        **named: Any,
    ) -> _F: ...
    @overload
    def __call__(
        self,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        reduction: Reduction = ...,
        axis: Axes,
        nan_policy: NanPolicy = ...,
        **named: Any,
    ) -> _A: ...
    @overload
    def __call__(
        self,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        reduction: Literal["none"],
        axis: None = None,
        nan_policy: NanPolicy = ...,
        **named: Any,
    ) -> _A: ...

class BestConstant(Generic[_F, _A]):
    @overload
    def __call__(self, y_true: Any, *, axis: None = None, **k: Unpack[_Data]) -> _F: ...
    @overload
    def __call__(self, y_true: Any, *, axis: Axes, **k: Unpack[_Data]) -> _A: ...

class ScoreWithNoGradient: ...

class _Method:
    def __init__(self, method: Callable[..., Any]) -> None: ...

class Value(_Method):
    @overload
    def __get__(self, loss: None, _: Any, /) -> Callable[..., Any]: ...
    @overload
    def __get__(
        self, loss: _Takes[_One | Literal["score"]], _: Any, /
    ) -> OneArgument[float, _Array]: ...
    @overload
    def __get__(self, loss: _Takes[_Spread], _: Any, /) -> TwoArguments[_Spread, float, _Array]: ...
    @overload
    def __get__(self, loss: object, _: Any, /) -> AnyArguments[float, _Array]: ...

class Gradient(_Method):
    @overload
    def __get__(self, loss: None, _: Any, /) -> Callable[..., Any]: ...
    @overload
    def __get__(self, loss: _Takes[Literal["score"]], _: Any, /) -> ScoreWithNoGradient: ...
    @overload
    def __get__(
        self, loss: _Takes[_One], _: Any, /
    ) -> OneArgument[tuple[float, _Array], tuple[_Array, _Array]]: ...
    @overload
    def __get__(
        self, loss: _Takes[_Spread], _: Any, /
    ) -> TwoArguments[_Spread, tuple[float, _Pair], tuple[_Array, _Pair]]: ...
    @overload
    def __get__(
        self, loss: object, _: Any, /
    ) -> AnyArguments[tuple[float, Any], tuple[_Array, Any]]: ...

class Hessian(_Method):
    @overload
    def __get__(self, loss: None, _: Any, /) -> Callable[..., Any]: ...
    @overload
    def __get__(self, loss: _Takes[Literal["score"]], _: Any, /) -> ScoreWithNoGradient: ...
    @overload
    def __get__(
        self, loss: _Takes[_One], _: Any, /
    ) -> OneArgument[tuple[float, _Array, _Array], tuple[_Array, _Array, _Array]]: ...
    @overload
    def __get__(
        self, loss: _Takes[_Spread], _: Any, /
    ) -> TwoArguments[_Spread, tuple[float, _Pair, _Pair], tuple[_Array, _Pair, _Pair]]: ...
    @overload
    def __get__(
        self, loss: object, _: Any, /
    ) -> AnyArguments[tuple[float, Any, Any], tuple[_Array, Any, Any]]: ...

class Constant(_Method):
    @overload
    def __get__(self, loss: None, _: Any, /) -> Callable[..., Any]: ...
    @overload
    def __get__(self, loss: _Takes[Literal["score"]], _: Any, /) -> ScoreWithNoGradient: ...
    @overload
    def __get__(
        self, loss: _Takes[Literal["y_pred"]], _: Any, /
    ) -> BestConstant[float, _Array]: ...
    @overload
    def __get__(
        self, loss: _Takes[_Spreads], _: Any, /
    ) -> BestConstant[tuple[float, float], tuple[_Array, _Array]]: ...
    @overload
    def __get__(self, loss: object, _: Any, /) -> BestConstant[Any, Any]: ...

# The reference's three functions, which take any loss first.

class _OfLoss(_Method, Generic[_F, _A]):
    @overload
    def __call__(
        self,
        loss: Loss,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        reduction: Literal["mean", "sum"] = ...,
        axis: None = None,
        **named: Any,
    ) -> _F: ...
    @overload
    def __call__(
        self,
        loss: Loss,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        reduction: Reduction = ...,
        axis: Axes,
        **named: Any,
    ) -> _A: ...
    @overload
    def __call__(
        self,
        loss: Loss,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        reduction: Literal["none"],
        axis: None = None,
        **named: Any,
    ) -> _A: ...

class ValueOf(_OfLoss[float, _Array]): ...
class GradientOf(_OfLoss[tuple[float, Any], tuple[_Array, Any]]): ...
class HessianOf(_OfLoss[tuple[float, Any, Any], tuple[_Array, Any, Any]]): ...

class Multioutput(Generic[_P]):
    """A metric, which gives a float unless `multioutput` is "raw_values"."""

    def __init__(self, metric: Callable[_P, Any]) -> None: ...
    __name__: str
    @overload
    def __call__(
        self, y_true: Any, y_pred: Any, *, multioutput: Literal["raw_values"], **k: Any
    ) -> _Array: ...
    @overload
    def __call__(self, y_true: Any, y_pred: Any, *, multioutput: _Average, **k: Any) -> float: ...
    @overload
    def __call__(self, y_true: Any, y_pred: Any, *, multioutput: str, **k: Any) -> Any: ...
    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> float: ...
