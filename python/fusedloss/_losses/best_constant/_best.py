"""`best_constant`: picks the formula or the solver, applies the link and shapes the result."""

import contextlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._description import TARGET
from fusedloss._engine._for_numpy import mean
from fusedloss._engine._keywords import NAN_POLICIES, Axis, NanPolicy, choice
from fusedloss._engine._runtime import guarded
from fusedloss._inputs import Floats, InputError
from fusedloss._losses.best_constant._closed_forms import Constants, WithSpread, closed_form
from fusedloss._losses.best_constant._general import solve_arguments, solve_dispersion
from fusedloss._losses.best_constant._solver import solve_location, solve_location_and_scale
from fusedloss._losses.best_constant._targets import Targets, read
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import MAE


@guarded
def best_constant(
    loss: Loss,
    y_true: Any,
    *,
    sample_weight: Any = None,
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
) -> Any:
    """The constant with the least loss, for each slice along `axis` of `y_true`.

    Where the loss keeps falling to the edge of its domain, that edge is returned: a constant
    target has scale 0, and counts that are all 0 have rate 0. A log link makes both −inf.
    """
    described = loss._description
    if not described.differentiable:
        raise TypeError(f"{type(loss).__name__} is a score, with no gradient and no best constant")
    if described.members and not _estimates(loss, "quantile"):
        raise TypeError(f"{loss!r} has no one best constant: take that of {described.instead}")
    if sample_weight is None and axis is None and (found := _plain_mean(loss, y_true)) is not None:
        choice("nan_policy", nan_policy, NAN_POLICIES)
        return found
    refusal = ValueError(
        f"{loss!r} has no best constant: y_true holds infinite values, or the loss is infinite"
    )
    try:
        sample, defined = read(loss, y_true, sample_weight, axis, nan_policy)
    except InputError as error:
        if not _estimates(loss, "minimum"):
            raise
        # The prediction that `read` tried may be all that is outside the domain.
        sample, defined = read(MAE(), y_true, sample_weight, axis, nan_policy)
        refusal = error
    if not len(sample.values):
        nothing = np.empty((0, *described.last_axis))
        parts = [nothing] * len(described.predicted)
    else:
        # Elements of weight 0 may hold anything, and infinite targets are judged by the result.
        with np.errstate(all="ignore"):
            parts = _parts(loss, sample)
    if any(np.isnan(part).any() for part in parts):
        raise refusal
    results = tuple(_in_shape(part, defined) for part in parts)
    return results if len(results) > 1 else results[0]


def _plain_mean(loss: Loss, y_true: Any) -> float | None:
    """Where any finite target will do, a finite mean has checked them all."""
    described = loss._description
    location = described.predicted[0]
    is_free = described.target.needs == TARGET.needs and location.lowest == -math.inf
    if not (is_free and location.link == "identity" and _estimates(loss, "mean")):
        return None
    if described.last_axis or type(y_true) is not np.ndarray or y_true.dtype.kind != "f":
        return None
    with contextlib.suppress(ValueError):  # The general way says why.
        if math.isfinite(found := mean(y_true, None, None, "raise")):
            return float(found)
    return None


def _estimates(loss: Loss, statistic: str) -> bool:
    estimates = loss._description.estimates
    return estimates is not None and estimates.statistic == statistic


def _parts(loss: Loss, sample: Targets) -> list[Floats]:
    """A result for each predicted argument, in its link's space."""
    if _estimates(loss, "minimum"):
        return list(solve_arguments(loss, sample))
    if _estimates(loss, "mean_and_dispersion"):
        pairs = zip(loss._description.predicted, solve_dispersion(loss, sample), strict=True)
        return [np.log(found) if argument.link == "log" else found for argument, found in pairs]
    return _linked(loss, _find(loss, sample))


def _find(loss: Loss, sample: Targets) -> Constants:
    described = loss._description
    if (found := closed_form(described, sample)) is not None:
        return found
    if len(described.predicted) > 1:
        return WithSpread(*solve_location_and_scale(loss, sample))
    if described.heads:
        sample = sample.contiguous()
        return np.stack([solve_location(head, sample) for head in loss._each_head()], axis=1)
    return solve_location(loss._linked("identity"), sample)


def _linked(loss: Loss, found: Constants) -> list[Floats]:
    last = loss._description.predicted[-1]
    logarithm = last.link == "log"
    if not isinstance(found, WithSpread):
        return [np.log(np.maximum(found, 0)) if logarithm else found]
    location, spread, exponent = found
    whole = np.ldexp(spread, exponent)
    normal = (whole >= np.finfo(np.float64).tiny) & (whole < np.inf)
    if logarithm:
        return [location, np.where(normal, np.log(whole), np.log(spread) + exponent * np.log(2))]
    if (~normal & (spread > 0) & (spread < np.inf)).any():
        raise ValueError(
            f"the best {last.name} for {loss!r} is outside float64's range, 2e-308 to 1.8e308: "
            'rescale y_true, or use link="log"'
        )
    return [location, whole]


def _in_shape(found: Floats, defined: NDArray[np.bool_]) -> Floats | float:
    result = np.full(defined.shape + found.shape[1:], np.nan)
    result[defined] = found
    return result if result.ndim else float(result)
