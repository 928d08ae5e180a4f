"""The contest between the noise models."""

import math
from dataclasses import dataclass

import numpy as np

from fusedloss._diagnose._lattice import count_unit, dither, lattice_step
from fusedloss._diagnose._models import Model, fit_models
from fusedloss._diagnose._pairs import Pairs, possible
from fusedloss._diagnose._spread import Spread, measure_spread
from fusedloss._inputs import Floats
from fusedloss._losses.likelihood import Poisson
from fusedloss._losses.loss import Loss
from fusedloss._losses.quantile import Pinball
from fusedloss._losses.residual import MAE, MSE, Cauchy, Huber
from fusedloss._numerics._order import median

# The log-likelihood a point that a parameter must earn however much data there is. Gaussian noise
# then stays Gaussian until it is as far off as a t with 20 degrees of freedom.
_NEAR_TIE = 0.002
# A fitted model's own error adds to the variance of counts. This forgives about 30%.
_COUNTS_NEAR_TIE = 0.02
# Huber's density can pass for a t with mild tails. It is the rarer noise, so it must win clearly.
_HUBER_HANDICAP = 0.00012
_LEAST_SKEW = 0.02  # In L-skewness, where exponential noise has 1/3.
_MOST_IMPOSSIBLE = 0.05  # The share of predictions that Poisson's likelihood may leave out.
_MISFIT = 0.04  # Between distribution functions. Uniform noise is 0.057 from the Gaussian.


@dataclass(frozen=True)
class Contest:
    """The best model of each kind of noise, its mean log-likelihood, and the winner."""

    spread: Spread
    standard: Floats  # The residuals in local units, sorted.
    models: dict[str, Model]
    log_likelihoods: dict[str, float]
    winner: str
    count_unit: float | None = None  # Set when the winner is "poisson".

    def fits(self) -> bool:
        """Whether some density is near the residuals, by Kolmogorov's distance."""
        count = len(self.standard)
        levels = (np.arange(count) + 0.5) / count
        return any(
            np.abs(np.interp(self.standard, *model.distribution()) - levels).max()
            < _MISFIT + count**-0.5
            for model in sorted(self.models.values(), key=lambda m: m.noise != self.winner)
        )

    def suggestion(self) -> tuple[Loss, str]:
        """The winner's loss in the target's units, and the statistic that it estimates."""
        if self.winner == "poisson":
            return Poisson(), "the mean"
        if self.winner == "gaussian":
            return MSE(), "the mean"
        if self.winner == "laplace":
            return MAE(), "the median"
        model = self.models[self.winner]
        if self.winner == "asymmetric":
            # A positive residual is a target below its prediction.
            tau = round(model.above, 2)
            return Pinball(tau), f"the {tau} quantile, near the mode"
        scale = model.scale * float(median(self.spread.scale[self.spread.scale > 0]))
        if self.winner == "huber":
            return Huber(_readable(model.shape * scale)), "a centre between mean and median"
        c = _readable(math.sqrt(model.shape) * scale)
        return Cauchy(c), "the centre of the bulk (for symmetric noise, the median)"


def compare(pairs: Pairs) -> tuple[Contest, float | None]:
    """The contest, and what one event adds to target · exposure, if the targets are counts."""
    target, prediction, rounding = pairs.target, pairs.prediction, pairs.rounding
    events, expected = target * pairs.exposure, prediction * pairs.exposure
    noise = 0 if (pairs.exposure == 1).all() else 1e-6 * events.max()
    unit = count_unit(events, noise) if pairs.least_target >= 0 else None
    if (
        unit is not None
        and (prediction > 0).any()
        and possible(target, prediction).mean() > 1 - _MOST_IMPOSSIBLE
    ):
        order = np.argsort(expected, kind="stable")
        events, expected = events[order], expected[order]
        contest = _hold(events, expected, dither(expected - events, unit), unit)
        if contest.winner == "poisson":
            return contest, unit
    residual = (prediction - target) * np.sqrt(pairs.exposure)
    if (step := lattice_step(residual, rounding)) and _mostly_distinct(residual, step):
        residual = dither(residual, step)
    return _hold(target, prediction, residual, None), unit


def _hold(target: Floats, prediction: Floats, residual: Floats, unit: float | None) -> Contest:
    spread = measure_spread(prediction, residual, target)
    standard = np.sort(spread.standardise(residual))
    mean_log_scale = float(np.log(spread.scale[spread.known]).mean())
    count = len(standard)
    # The Bayesian information criterion, and room for the errors of the local scales.
    price = max(_NEAR_TIE, math.log(count) / (2 * count)) + (spread.pieces - 1) / count

    models: dict[str, Model] = {}
    log_likelihoods: dict[str, float] = {}
    merits: dict[str, float] = {}
    handicaps = {"huber": _HUBER_HANDICAP, "asymmetric": 0 if skew_side(standard) else math.inf}
    for model in fit_models(standard):
        log_likelihood = -model.cost(standard) - mean_log_scale
        merit = log_likelihood - price * model.parameters - handicaps.get(model.noise, 0)
        if model.noise not in merits or merit > merits[model.noise]:
            models[model.noise], merits[model.noise] = model, merit
            log_likelihoods[model.noise] = log_likelihood
    if unit is not None:
        scored = spread.known & possible(target, prediction)
        cost = Poisson(full=True)(target / unit, prediction / unit, sample_weight=scored)
        log_likelihoods["poisson"] = -cost - math.log(unit)
        merits["poisson"] = log_likelihoods["poisson"] + _COUNTS_NEAR_TIE * spread.changes
    winner = max(merits, key=merits.__getitem__)
    unit = unit if winner == "poisson" else None
    return Contest(spread, standard, models, log_likelihoods, winner, unit)


def skew_side(ordered: Floats) -> int:
    """The sign of the long tail, or 0: a lopsided model can also fit flat noise best, by chance."""
    trimmed = len(ordered) // 100
    bulk = ordered[trimmed : len(ordered) - trimmed] - ordered[len(ordered) // 2]
    position = (2 * np.arange(len(bulk)) + 1) / len(bulk) - 1
    width, skew = (bulk * position).sum(), (bulk * (1.5 * position**2 - 0.5)).sum()
    return int(np.sign(skew)) if abs(skew) > width * max(_LEAST_SKEW, len(bulk) ** -0.5) else 0


def _mostly_distinct(residual: Floats, step: float) -> bool:
    """Otherwise the dither would be most of what the models see."""
    return bool(median(np.abs(residual - median(residual))) > step / 4)


def _readable(parameter: float) -> float:
    return float(f"{parameter:.3g}")
