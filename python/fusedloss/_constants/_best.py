"""`best_constant`: picks the formula or the solver, applies the link and shapes the result."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
from fusedloss._constants._closed_forms import Constants, WithSpread, closed_form
from fusedloss._constants._sample import Sample, read
from fusedloss._constants._solver import solve_location, solve_location_and_scale
from fusedloss._keywords import Axis, NanPolicy
from fusedloss._order import Floats
from fusedloss._runtime import guarded


@guarded
def best_constant(
    loss: "fl.Loss",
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
    if not loss._differentiable:
        raise TypeError(f"{type(loss).__name__} is a score, with no gradient and no best constant")
    sample, defined = read(loss, y_true, sample_weight, axis, nan_policy)
    if not len(sample.values):
        nothing = np.empty((0, loss._heads) if loss._heads else 0)
        parts = [nothing] * (2 if loss._third else 1)
    else:
        # Elements of weight 0 may hold anything, and infinite targets are judged by the result.
        with np.errstate(all="ignore"):
            parts = _linked(loss, _find(loss, sample))
    if any(np.isnan(part).any() for part in parts):
        raise ValueError(f"y_true holds infinite values, so {loss!r} has no best constant")
    results = tuple(_in_shape(part, defined) for part in parts)
    return results if loss._third else results[0]


def _find(loss: Any, sample: Sample) -> Constants:
    if formula := closed_form(loss):
        return formula(loss, sample)
    if loss._third:
        return WithSpread(*solve_location_and_scale(loss, sample))
    if loss._heads:
        sample = sample.contiguous()
        heads = [solve_location(dataclasses.replace(loss, tau=tau), sample) for tau in loss.tau]
        return np.stack(heads, axis=1)
    if hasattr(loss, "link"):
        loss = dataclasses.replace(loss, link="identity")
    return solve_location(loss, sample)


def _linked(loss: "fl.Loss", found: Constants) -> list[Floats]:
    logarithm = getattr(loss, "link", None) == "log"
    if not isinstance(found, WithSpread):
        return [np.log(np.maximum(found, 0)) if logarithm else found]
    location, spread, exponent = found
    whole = np.ldexp(spread, exponent)
    normal = (whole >= np.finfo(np.float64).tiny) & (whole < np.inf)
    if logarithm:
        return [location, np.where(normal, np.log(whole), np.log(spread) + exponent * np.log(2))]
    if (~normal & (spread > 0) & (spread < np.inf)).any():
        raise ValueError(
            f"the best {loss._third} for {loss!r} is outside float64's range, 2e-308 to 1.8e308: "
            'rescale y_true, or use link="log"'
        )
    return [location, whole]


def _in_shape(found: Floats, defined: NDArray[np.bool_]) -> Floats | float:
    result = np.full(defined.shape + found.shape[1:], np.nan)
    result[defined] = found
    return result if result.ndim else float(result)
