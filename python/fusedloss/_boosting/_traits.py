"""All that the boosters know of each loss, as plain data."""

import functools
import math
from typing import Any, Literal, NamedTuple, TypeAlias

from fusedloss._loss import Loss
from fusedloss._losses import likelihood, quantile, relative, residual, scores

Curvature: TypeAlias = Literal["quadratic", "smooth", "robust", "kinked", "logarithm"]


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


_PLAINER: dict[Loss, Loss] = {
    residual.MSE(): residual.HalfSquaredError(),
    residual.RMSE(): residual.HalfSquaredError(),
    residual.Huber(math.inf): residual.HalfSquaredError(),
    residual.SmoothL1(0): residual.MAE(),
    relative.RMSLE(): relative.MSLE(),
    relative.WAPE(): residual.MAE(),
    likelihood.Tweedie(0): residual.HalfSquaredError(),
    likelihood.Poisson("log", full=True): likelihood.Poisson("log"),
}
_CURVATURES: dict[type, Curvature] = {
    residual.HalfSquaredError: "quadratic",
    quantile.Expectile: "quadratic",
    relative.MSLE: "smooth",
    likelihood.GaussianNLL: "smooth",
    likelihood.StudentTNLL: "smooth",
    likelihood.GaussianCRPS: "smooth",
    residual.Huber: "robust",
    residual.SmoothL1: "robust",
    residual.LogCosh: "robust",
    residual.PseudoHuber: "robust",
    residual.Fair: "robust",
    residual.Cauchy: "robust",
    residual.Tukey: "robust",
    residual.MAE: "kinked",
    residual.EpsilonInsensitive: "kinked",
    quantile.Pinball: "kinked",
    relative.MAPE: "kinked",
    relative.SMAPE: "kinked",
    likelihood.LaplaceNLL: "kinked",
    likelihood.Poisson: "logarithm",
    likelihood.Tweedie: "logarithm",
}
_BEST: dict[type, Literal["highest", "zero"]] = {
    scores.R2: "highest",
    scores.ExplainedVariance: "highest",
    scores.Bias: "zero",
}


@functools.lru_cache(maxsize=256)
def traits_of(loss: Loss) -> Traits:
    plain: Any = _PLAINER.get(loss, loss)
    kind, link = type(plain), getattr(plain, "link", None)
    heads = [kind(tau) for tau in plain.tau] if plain._heads else [plain]
    first = Argument(
        _CURVATURES.get(kind),
        "log" if link == "log" and not plain._third else "identity",
        level=plain._levels[0] if kind is quantile.Pinball else 0.5,
        lowest=-1 + 1e-6 if kind is relative.MSLE else -math.inf,
        weight=0.5 if kind is likelihood.Tweedie else 1,
    )
    spread = [Argument("logarithm", plain.link, plain._third)] if plain._third else []

    refusal = None
    if not plain._differentiable:
        refusal = "a score with no gradient: it is a Metric"
    elif getattr(plain, "crossing_penalty", 0):
        refusal = (
            "as it grows each head's tree apart: drop crossing_penalty, "
            "and sort the predictions with fusedloss.quantiles.uncross"
        )
    elif link == "identity":
        refusal = 'as a sum of trees can\'t be kept positive: use link="log"'
    elif first.curvature is None:
        refusal = "as no curvature is known for it"
    shifts = bool(plain._of_residual or plain._third)
    return Traits((first, *spread), tuple(heads), shifts, _BEST.get(kind, "lowest"), refusal)
