"""A loss's description, in the terms in which a booster trains it."""

import functools
import math
from typing import Literal, NamedTuple

from fusedloss._engine._description import Curvature
from fusedloss._losses.loss import Loss

# How far inside the edge of its domain a prediction is held.
_INSIDE = 1e-6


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


@functools.lru_cache(maxsize=256)
def traits_of(loss: Loss) -> Traits:
    stand_in = loss._stand_in()
    described = stand_in._description
    location, *spreads = described.predicted
    heads = stand_in._each_head()
    estimates = heads[0]._description.estimates
    first = Argument(
        described.curvature,
        location.link,
        level=estimates.parameters[0] if estimates and estimates.statistic == "quantile" else 0.5,
        lowest=location.lowest + _INSIDE if location.lowest < 0 else -math.inf,
        weight=0.5 if described.is_deviance else 1,
    )
    further = (Argument("logarithm", each.link, each.name) for each in spreads)

    refusal = None
    if not described.differentiable:
        refusal = "a score with no gradient: it is a Metric"
    elif described.ties_heads:
        refusal = (
            "as it grows each head's tree apart: drop crossing_penalty, "
            "and sort the predictions with fusedloss.quantiles.uncross"
        )
    elif any(each.lowest >= 0 and each.link != "log" for each in described.predicted):
        refusal = 'as a sum of trees can\'t be kept positive: use link="log"'
    return Traits((first, *further), heads, described.of_residual, described.best, refusal)
