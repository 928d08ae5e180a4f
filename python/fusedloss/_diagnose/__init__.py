"""Which noise is in a model's residuals, and which loss matches it."""

import dataclasses
from typing import Any, Literal

import numpy as np

from fusedloss._diagnose._amounts import are_amounts, fit_amounts
from fusedloss._diagnose._compare import Contest, compare
from fusedloss._diagnose._diagnosis import Diagnosis
from fusedloss._diagnose._pairs import Pairs, read_pairs
from fusedloss._engine._runtime import guarded
from fusedloss._losses.residual import MSE
from fusedloss._numerics._order import MAD_TO_SIGMA, median, quantiles

__all__ = ["Diagnosis", "diagnose"]

_OUTLIER_SIGMAS = 3
# Counts' spread is the root of the prediction: this much change in that is 10% in the spread.
_CHANGING_RATE = 1.21


@guarded
def diagnose(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    nan_policy: Literal["raise", "omit", "omit_any"] = "raise",
) -> Diagnosis:
    """Fit noise models to the residuals, and suggest the loss that matches the likeliest.

    The simpler model wins a near tie. If the centre or the spread of the residuals changes with
    the prediction, that is taken out first, so that it doesn't pass for heavy tails. Several
    columns are pooled. Every row is checked and enters the bias; past 32,768 residuals the rest
    comes from a fixed random sample of that size. Held-out predictions give the truest picture.

    Counts, claims and amounts always get a loss that estimates their mean. Rows count in proportion
    to `sample_weight`, which is also read as an exposure if heavier rows vary less.

    Args:
        y_true: The targets.
        y_pred: A model's predictions of them.
        sample_weight: One weight a row or an element.
        nan_policy: "raise", "omit" to leave out missing targets, or "omit_any" for predictions too.

    Returns:
        A `Diagnosis`. Print it for a report, or train on its `loss`.

    Raises:
        ValueError: If there are fewer than 30 residuals, they are all equal, or one is not finite.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> y_pred = rng.uniform(-5, 5, 2000)
        >>> found = fl.diagnose(y_pred + rng.normal(size=2000), y_pred)
        >>> found.noise, found.loss
        ('gaussian', MSE())
    """
    pairs = read_pairs(y_true, y_pred, sample_weight, nan_policy)
    contest, unit = compare(pairs)
    loss, statistic = contest.suggestion()
    amounts, counts = None, unit is not None
    if contest.winner != "poisson" and are_amounts(pairs, contest, counts):
        loss, statistic = MSE(), "the mean"
        if pairs.least_target >= 0 and pairs.target.any():
            amounts, contest = (
                fit_amounts(pairs, counts),
                dataclasses.replace(contest, winner="tweedie"),
            )
            loss = amounts.loss()
    low, high = quantiles(pairs.prediction, [0.05, 0.95])
    changing_rate = contest.winner == "poisson" and bool(high > _CHANGING_RATE * low)
    return Diagnosis(
        noise=contest.winner,
        loss=loss,
        statistic=statistic,
        heteroscedastic=contest.spread.changes or changing_rate,
        bias=pairs.bias,
        outlier_share=_outlier_share(contest),
        log_likelihoods=contest.log_likelihoods,
        count=pairs.total,
        dispersion=_dispersion(pairs, contest.count_unit or (1.0 if unit == 1 else None)),
        _contest=contest,
        _amounts=amounts,
        _impossible=pairs.impossible,
    )


def _outlier_share(contest: Contest) -> float:
    size = np.abs(contest.standard - median(contest.standard))
    outliers = np.count_nonzero(size > _OUTLIER_SIGMAS * MAD_TO_SIGMA * median(size))
    return int(outliers) / len(size)


def _dispersion(pairs: Pairs, unit: float | None) -> float | None:
    if unit is None or pairs.prediction.mean() <= 0:
        return None
    target, prediction = pairs.target / unit, pairs.prediction / unit
    with np.errstate(over="ignore"):
        return float(np.mean(pairs.exposure * (target - prediction) ** 2 / prediction.mean()))
