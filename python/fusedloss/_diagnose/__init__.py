"""Which noise is in a model's residuals, and which loss matches it."""

from typing import Any, Literal

import numpy as np

import fusedloss as fl
from fusedloss._diagnose._compare import Contest, compare
from fusedloss._diagnose._diagnosis import Diagnosis
from fusedloss._diagnose._lattice import count_unit
from fusedloss._diagnose._pairs import Pairs, read_pairs
from fusedloss._order import MAD_TO_SIGMA, median, quantiles
from fusedloss._runtime import guarded

__all__ = ["Diagnosis", "diagnose"]

_OUTLIER_SIGMAS = 3
# Counts' spread is the root of the prediction: this much change in that is 10% in the spread.
_CHANGING_RATE = 1.21


@guarded
def diagnose(
    y_true: Any, y_pred: Any, *, nan_policy: Literal["raise", "omit"] = "raise"
) -> Diagnosis:
    """Fit noise models to the residuals, and suggest the loss that matches the likeliest.

    The simpler model wins a near tie. If the centre or the spread of the residuals changes with
    the prediction, that is taken out first, so that it doesn't pass for heavy tails. Several
    columns are pooled. Every row is checked and enters the bias; past 32,768 residuals the rest
    comes from a fixed random sample of that size. Held-out predictions give the truest picture.

    Raises:
        ValueError: If there are fewer than 30 residuals, they are all equal, or one is not finite.
    """
    pairs = read_pairs(y_true, y_pred, nan_policy)
    unit = count_unit(pairs.target)
    if unit is not None and not _poisson_accepts(y_true, y_pred, nan_policy):
        unit = None
    contest = compare(pairs.target, pairs.prediction, unit, pairs.rounding)
    loss, statistic = contest.suggestion()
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
    )


def _poisson_accepts(y_true: Any, y_pred: Any, nan_policy: Literal["raise", "omit"]) -> bool:
    """The suggested loss must be callable on every row, not only on the sample."""
    try:
        fl.Poisson()(y_true, y_pred, nan_policy=nan_policy)
    except ValueError:
        return False
    return True


def _outlier_share(contest: Contest) -> float:
    size = np.abs(contest.standard - median(contest.standard))
    outliers = np.count_nonzero(size > _OUTLIER_SIGMAS * MAD_TO_SIGMA * median(size))
    return int(outliers) / len(size)


def _dispersion(pairs: Pairs, unit: float | None) -> float | None:
    if unit is None:
        return None
    target, prediction = pairs.target / unit, pairs.prediction / unit
    return float(fl.MSE()(target, prediction)) / float(prediction.mean())
