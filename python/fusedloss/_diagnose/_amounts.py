"""Counts, claims and amounts: recognising them, and the power of the mean in their variance.

Their noise is skewed by the floor at 0. The likeliest density of the residuals would then estimate
the mode, which can be 0 whatever the total, so that contest does not decide their loss.
"""

import math
from dataclasses import dataclass

import numpy as np

from fusedloss._diagnose._compare import Contest, skew_side
from fusedloss._diagnose._pairs import Pairs
from fusedloss._diagnose._spread import block_edges
from fusedloss._inputs import Floats
from fusedloss._losses.likelihood import Poisson, Tweedie
from fusedloss._losses.loss import Loss
from fusedloss._numerics._order import median, quantiles

_FEW = 0.01  # A share of the targets: of zeros that matter, or of refunds that don't.
_GROWTH = 1.1  # Of the spread, from the lowest third of the predictions to the highest.
_VAGUE_POWER = 0.25  # A standard error.
_HIGHEST_POWER, _HIGHEST_WITH_ZEROS, _LOWEST_ABOVE_POISSON = 3.0, 1.95, 1.05


@dataclass(frozen=True)
class Amounts:
    """In multiples of `unit`, a row's variance is `dispersion` · mean^`power` / its exposure."""

    power: float
    dispersion: float
    unit: float
    exposure: Floats

    def loss(self) -> Loss:
        return Poisson() if self.power == 1 else Tweedie(self.power)

    def simulate(self, prediction: Floats, rng: "np.random.Generator") -> Floats:
        """Targets with this variance: a Poisson number of Gamma claims, or one from power 2 on."""
        mean = np.maximum(prediction / self.unit, 1e-9)
        shape = self.exposure * mean ** (2 - self.power) / self.dispersion
        if self.power >= 2:
            return self.unit * rng.gamma(shape, mean / shape)
        power = max(self.power, 1.001)
        claims, each = shape / (2 - power), (2 - power) / (power - 1)
        return self.unit * rng.gamma(each * rng.poisson(claims), mean / (claims * each))


def are_amounts(pairs: Pairs, contest: Contest, counts: bool) -> bool:
    """Whether the targets have a floor at 0 that shapes their noise."""
    if (pairs.target < 0).mean() > _FEW:
        return False
    spread, third = contest.spread, len(pairs.target) // 3
    grows = spread.changes and spread.scale[-third:].mean() > _GROWTH * spread.scale[:third].mean()
    side = skew_side(contest.standard)
    if counts or (pairs.target == 0).mean() > _FEW:
        if grows:
            return True
        if contest.winner != "gaussian" and pairs.target.min() <= 4 * spread.scale.max():
            return True
    if grows:
        return side < 0 or contest.winner == "asymmetric"
    # Predictions that move the target far and leave its noise as it was show noise that is added.
    low, high = quantiles(pairs.prediction, [0.05, 0.95])
    added = not counts and not spread.drifts and high - low > max(low, median(spread.scale))
    return side < 0 and not added and contest.winner != "gaussian"


def fit_amounts(pairs: Pairs, counts: bool) -> Amounts:
    """The slope of log variance on log mean, over blocks of like predictions."""
    unit = float(pairs.target.mean())
    target, exposure = pairs.target / unit, pairs.exposure
    edges = block_edges(pairs.prediction)

    def means(values: Floats) -> Floats:
        sums = np.add.reduceat(exposure * values, edges[:-1])
        return sums / np.add.reduceat(exposure, edges[:-1])

    def variances(values: Floats) -> Floats:
        squares = exposure * (values - np.repeat(means(values), np.diff(edges))) ** 2
        return np.add.reduceat(squares, edges[:-1]) / np.diff(edges)

    # The targets' own means, and the lesser variance, owe nothing to a poor prediction.
    with np.errstate(over="ignore", invalid="ignore"):
        variance = np.fmin(variances(target), variances(target - pairs.prediction / unit))
    mean = means(target)
    usable = (mean > 0) & (variance > 0)
    mean, variance = (mean[usable], variance[usable]) if usable.any() else np.ones((2, 1))
    power = _slope(np.log(mean), np.log(variance))
    if power is None:
        # The chance of no claim is exp(−mean² / ((2 − power) · variance)).
        zeros = float((target == 0).mean())
        power = 2 + float(np.mean(mean**2 / variance)) / math.log(zeros) if zeros else 2.0
    if power < _LOWEST_ABOVE_POISSON:
        power = 1.0 if counts else _LOWEST_ABOVE_POISSON  # At 1, only counts have a likelihood.
    power = round(min(power, _HIGHEST_POWER), 2)
    if pairs.least_target <= 0:
        power = min(power, _HIGHEST_WITH_ZEROS)
    return Amounts(power, float(np.mean(variance / mean**power)), unit, exposure)


def _slope(x: Floats, y: Floats) -> float | None:
    """None where x varies too little to tell."""
    x, y = x - x.mean(), y - y.mean()
    if len(x) < 4 or x.std() < 0.15:
        return None
    slope = float(x @ y / (x @ x))
    error = math.sqrt(np.square(y - slope * x).sum() / (len(x) - 2) / (x @ x))
    return slope if error < _VAGUE_POWER else None
