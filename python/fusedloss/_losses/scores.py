"""Scores, which have a value and no gradient."""

from typing import Any

from fusedloss._engine._description import (
    Argument,
    Description,
    Pooling,
    Statistic,
)
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import ABSOLUTE, SQUARED

TARGET_VARIANCE = Statistic("target", reducer="variance")
RESIDUAL_VARIANCE = Statistic("residual", reducer="variance")
LARGEST_ERROR = ABSOLUTE._replace(reducer="largest")
RESIDUAL = Statistic("residual")


class _Score(Loss):
    def _score(self, pooling: Pooling, **more: Any) -> Description:
        name = type(self).__name__
        return Description(name=name, pooling=pooling, estimates=None, curvature=None, **more)

    def _share_of_variance(self, unexplained: Statistic, witness: Statistic | None) -> Description:
        pooling = Pooling(
            unexplained,
            TARGET_VARIANCE,
            factor=-1,
            offset=1,
            witness=witness,
            by_column=True,
            undefined="the target is constant",
        )
        return self._score(pooling, target=Argument("y_true", "a finite target"), best="highest")


class R2(_Score):
    """1 − mean r² / the target's variance. With `axis=None`, the mean of the columns' scores."""

    def _describe(self) -> Description:
        return self._share_of_variance(SQUARED, None)


class ExplainedVariance(_Score):
    """1 − the residual's variance / the target's: R² with any constant offset forgiven."""

    def _describe(self) -> Description:
        return self._share_of_variance(RESIDUAL_VARIANCE, SQUARED)


class MaxError(_Score):
    """The largest |r|. Weights act as a mask."""

    def _describe(self) -> Description:
        return self._score(Pooling(LARGEST_ERROR), of_residual=True)


class Bias(_Score):
    """The mean of r: positive when the predictions are too high."""

    def _describe(self) -> Description:
        return self._score(Pooling(RESIDUAL), of_residual=True, best="zero")
