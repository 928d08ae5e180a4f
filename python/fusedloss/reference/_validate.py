"""Holds the kernels to the accuracy contract on the caller's own data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusedloss._engine._keywords import Axis, NanPolicy, Reduction
from fusedloss._engine._runtime import guarded
from fusedloss._losses.loss import Loss
from fusedloss.reference._problem import Problem, read
from fusedloss.reference._reduce import solve
from fusedloss.reference._special import Array, Sized
from fusedloss.reference._table import aligned

_ULPS = 8
_REFERENCE_ERROR = _ULPS * 2.0**-52
_REFERENCE_UNDERFLOW = 1e-300
_REDUCED_ERROR = {np.float32: 1e-6, np.float64: 1e-14}
_DIGITS_ERROR = {np.float32: 1e-5, np.float64: 1e-12}


@dataclass(frozen=True)
class Comparison:
    """The worst element of one result. `error` is a share of what is allowed: over 1 fails."""

    result: str
    error: float
    index: tuple[int, ...]
    kernel: float
    reference: float


@dataclass(frozen=True, repr=False)
class Report:
    """What `validate` found. Print it, or read `ok` and `comparisons`."""

    loss: Loss
    comparisons: tuple[Comparison, ...]

    @property
    def error(self) -> float:
        """The worst error of all, as a share of what is allowed."""
        return max(comparison.error for comparison in self.comparisons)

    @property
    def ok(self) -> bool:
        """Whether every result is within the accuracy contract."""
        return self.error <= 1

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [("result", "error/allowed", "worst at", "kernel", "reference")]
        rows += [
            (
                c.result,
                f"{c.error:.3g}",
                str(list(c.index) or "-"),
                repr(c.kernel),
                repr(c.reference),
            )
            for c in self.comparisons
        ]
        verdict = "agrees with" if self.ok else "DIFFERS from"
        return f"{self.loss!r} {verdict} the reference\n{aligned(rows)}"


@guarded
def validate(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    reduction: Reduction = "mean",
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    **named: Any,
) -> Report:
    """Compare all three calls of `loss` with the NumPy reference on this data.

    The other arguments are those of `Loss.__call__`, without `out`. Bad input raises what the loss
    raises. The reference needs several float64 copies of the data.

    Args:
        loss: Any loss or score.

    Returns:
        A report to print. Its `ok` says whether every element of every result keeps the accuracy
        contract, `error` is the worst error as a share of what is allowed, and `comparisons` has
        each result's worst element.

    Examples:
        >>> fl.validate(fl.LogCosh(), [1.0, 2.0], [2.0, 5.0]).ok
        True
    """
    arrays = (y_true, y_pred, *further)
    keywords: dict[str, Any] = {
        "sample_weight": sample_weight,
        "reduction": reduction,
        "axis": axis,
        "nan_policy": nan_policy,
    }
    calls: list[Any] = (
        [loss, loss.value_and_grad, loss.value_grad_hess]
        if loss._description.differentiable
        else [loss]
    )
    results = [call(*arrays, **keywords, **named) for call in calls]
    call = loss._plan.call(y_true, y_pred, further, named, sample_weight)
    return judge(read(loss, call, reduction, axis, nan_policy), results)


def judge(problem: Problem, results: list[Any]) -> Report:
    """Compare what some calls returned, the last of them the fullest, with the reference."""
    x, calls = problem.point, [_flatten(result) for result in results]
    by = ["", *(f" by {name}" for name in x.call.names[2:-1])]
    names = ["value", *(kind + each for kind in ("gradient", "Hessian") for each in by)]
    # The reference may overflow before it divides, where the kernels don't.
    has_infinity = x.counted_with(np.isinf).any()
    ceiling = np.inf if has_infinity else 1e280
    expected, comparisons = solve(problem), []
    with np.errstate(all="ignore"):
        for i, allowed in enumerate(_allowed_errors(problem, expected)):
            found = (call[i] for call in calls if i < len(call))
            compared = (
                _compare(names[i], got, expected[i].value, allowed, ceiling) for got in found
            )
            comparisons.append(max(compared, key=lambda comparison: comparison.error))
    return Report(x.loss, tuple(comparisons))


def _flatten(results: Any) -> list[Any]:
    if not isinstance(results, tuple):
        return [results]
    return [leaf for branch in results for leaf in _flatten(branch)]


def _allowed_errors(problem: Problem, expected: list[Sized]) -> list[Array]:
    neighbours = [solve(neighbour) for neighbour in _neighbours(problem)]
    allowed = []
    for i, (value, size) in enumerate(expected):
        is_reduced = problem.reduction != "none" if i == 0 else value.ndim < problem.point.p.ndim
        precision = problem.arithmetic if is_reduced else problem.elementwise
        relative = _ULPS * float(np.finfo(precision).eps)
        if is_reduced:
            relative = _REDUCED_ERROR[precision]
        elif problem.reduction == "mean":  # A mean's divisor is a reduced value too.
            relative += _REDUCED_ERROR[problem.arithmetic]
        if problem.point.loss._description.accuracy == "digits":
            relative = _DIGITS_ERROR[precision]
        underflow = _REFERENCE_UNDERFLOW
        if precision is np.float32 and not is_reduced:
            underflow = _ULPS * float(np.finfo(precision).smallest_subnormal)
        rounding = np.fmax.reduce(
            [np.abs(other[i].value - value) for other in neighbours], initial=0
        )
        allowed.append(np.nan_to_num((relative + _REFERENCE_ERROR) * size + underflow + rounding))
    return allowed


def _neighbours(problem: Problem) -> list[Problem]:
    """The same problem, off by a rounding that the contract permits.

    Near a kink or an edge, rounding the residual or a parameter moves a result by many ULP.
    """
    x, points = problem.point, []
    if x.loss._description.rounds_exponential:
        # As if exp p were off.
        points = [replace(x, y=x.y * (1 + step)) for step in (-(2.0**-51), 2.0**-51)]
    elif problem.arithmetic is np.float32:
        points = [replace(x, r=x.r * (1 + step)) for step in (-(2.0**-23), 2.0**-23)]
    return [replace(problem, point=point) for point in points]


def _compare(name: str, result: Any, expected: Array, allowed: Array, ceiling: float) -> Comparison:
    got = np.asarray(result)
    if got.shape != expected.shape:
        return Comparison(f"{name} of shape {got.shape}", np.inf, (), np.nan, np.nan)
    if got.size == 0:
        return Comparison(name, 0.0, (), np.nan, np.nan)
    # A result that is too large for its dtype may be infinite.
    bound = np.where(np.isinf(got), float(np.finfo(got.dtype).max), np.inf)
    bound = np.minimum(bound, np.where(np.isinf(expected), ceiling, np.inf))
    error = np.abs(np.clip(got, -bound, bound) - np.clip(expected, -bound, bound))
    share = np.nan_to_num(
        error / np.where(np.isinf(expected), 0, allowed), nan=np.inf, posinf=np.inf
    )
    share = np.where(
        (error == 0) | (got == expected) | np.isnan(got) & np.isnan(expected), 0.0, share
    )
    index = tuple(map(int, np.unravel_index(share.argmax(), share.shape)))
    return Comparison(name, float(share[index]), index, float(got[index]), float(expected[index]))
