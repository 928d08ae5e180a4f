"""A loss's description, in the terms in which a booster trains it."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from fusedloss._engine._description import Curvature
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._models import INSIDE

# The sizes of residual at which a formula's shape is read.
_SIZES = np.exp2(np.arange(-120, 120, 1 / 16))


class Argument(NamedTuple):
    """One predicted argument of a loss. A score's has no curvature."""

    curvature: Curvature | None
    link: Literal["identity", "log"] = "identity"
    name: str = "y_pred"
    # Of the quantile that a kinked loss estimates.
    level: float = 0.5
    # The least prediction that the loss takes.
    lowest: float = -math.inf
    # What turns the loss of a logarithm into a log-likelihood: a deviance is twice one.
    weight: float = 1
    # Whether the loss levels off as it falls, as it does when a dispersion vanishes.
    fades: bool = False


class Traits(NamedTuple):
    arguments: tuple[Argument, ...]
    # What each head is trained on: an elementwise loss with the same minimiser.
    heads: tuple[Loss, ...]
    # Moving the target and the first argument alike leaves the loss as it is.
    shifts: bool
    best: Literal["lowest", "highest", "zero"]
    # Why a booster can't train it.
    refusal: str | None

    @property
    def columns(self) -> int:
        """Predictions for each label."""
        return len(self.arguments) * len(self.heads)

    @property
    def logarithmic(self) -> bool:
        """Whether a saved model takes the exponential. One of several arguments never does."""
        return [argument.link for argument in self.arguments] == ["log"]


def traits_of(loss: Loss) -> Traits:
    # Equal formulas may have different names, which the heads' errors give.
    return _remembered_traits(loss, loss._description.name)


@functools.lru_cache(maxsize=256)
def _remembered_traits(loss: Loss, name: str) -> Traits:
    stand_in = loss._stand_in()
    described = stand_in._description
    location, *spreads = described.predicted
    heads = stand_in._each_head()
    estimates = heads[0]._description.estimates
    curvature, jumps = described.curvature, False
    if curvature == "measured" and described.of_residual and not (spreads or described.last_axis):
        curvature, jumps = _shape_of(stand_in)
    first = Argument(
        curvature,
        location.link,
        level=estimates.parameters[0] if estimates and estimates.statistic == "quantile" else 0.5,
        lowest=location.lowest + INSIDE if location.lowest < 0 else -math.inf,
        weight=0.5 if described.is_deviance else 1,
    )
    of_spread: Curvature = "measured" if curvature == "measured" else "logarithm"
    further = (Argument(of_spread, each.link, each.name, fades=each.power == 0) for each in spreads)

    refusal = None
    if not described.differentiable:
        refusal = "a score with no gradient: it is a Metric"
    elif described.members:
        refusal = f"as it grows each column's tree apart: use {described.instead}"
    elif described.ties_heads:
        refusal = (
            "as it grows each head's tree apart: drop crossing_penalty, "
            "and sort the predictions with fusedloss.quantiles.uncross"
        )
    elif jumps:
        refusal = "as it jumps, and its gradient can't show a tree the jump: make that a steep ramp"
    elif any(each.lowest >= 0 and each.link != "log" for each in described.predicted):
        refusal = 'as a sum of trees can\'t be kept positive: use link="log"'
    return Traits((first, *further), heads, described.of_residual, described.best, refusal)


@np.errstate(all="ignore")
def _shape_of(loss: Loss) -> tuple[Curvature, bool]:
    """From a loss of the residual's own values: whether it is robust, and whether it jumps.

    A robust loss is widened while most rows are outliers, which is fair only to a symmetric one,
    and needed only by one whose slope fades.
    """
    r = np.concatenate([-_SIZES[::-1], [0], _SIZES])
    values, slopes, bends = loss._everywhere().value_grad_hess(
        np.zeros_like(r), r, reduction="none"
    )
    steepest = np.maximum(np.abs(slopes[:-1]), np.abs(slopes[1:]))
    # Rounding in a formula's terms is taken to be far below its values at moderate residuals.
    noise = 1e-9 * np.abs(values[np.isfinite(values) & (np.abs(r) <= 16)]).max(initial=0)
    rises = np.abs(np.diff(values))
    jumps = (rises > 4 * steepest * np.diff(r) + noise + 1e-2 * np.abs(values[1:])) & (
        rises < np.inf
    )

    right, peak = slopes[r > 0], bends[len(_SIZES)]
    is_symmetric = np.allclose(slopes, -slopes[::-1], rtol=1e-9, atol=0)
    has_core = 0 < peak < np.inf and ((right >= 0) & (right <= 1.001 * peak * _SIZES)).all()
    is_robust = is_symmetric and has_core and right[-1] < right.max() / 2
    return "robust" if is_robust else "measured", bool(jumps.any())
