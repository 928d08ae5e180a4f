"""Scores, which have a value and no gradient."""

from typing import Any, ClassVar, Literal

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
    _takes: ClassVar[Literal["score"]]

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
    """1 − mean r² / the target's variance. With `axis=None`, the mean of the columns' scores.

    Examples:
        >>> fl.R2()([1, 3, 5, 7], [2, 4, 6, 10])
        0.4
    """

    def _describe(self) -> Description:
        return self._share_of_variance(SQUARED, None)


class ExplainedVariance(_Score):
    """1 − the residual's variance / the target's: R² with any constant offset forgiven.

    Examples:
        >>> fl.ExplainedVariance()([1, 3, 5, 7], [2, 4, 6, 10])
        0.85
    """

    def _describe(self) -> Description:
        return self._share_of_variance(RESIDUAL_VARIANCE, SQUARED)


class MaxError(_Score):
    """The largest |r|. Weights act as a mask.

    Examples:
        >>> fl.MaxError()([1, 3, 5, 7], [2, 4, 6, 10])
        3.0
    """

    def _describe(self) -> Description:
        return self._score(Pooling(LARGEST_ERROR), of_residual=True, scaled_by="MAE")


class Bias(_Score):
    """The mean of r: positive when the predictions are too high.

    Examples:
        >>> fl.Bias()([1, 3, 5, 7], [2, 4, 6, 10])
        1.5
    """

    def _describe(self) -> Description:
        return self._score(Pooling(RESIDUAL), of_residual=True, best="zero", scaled_by="MAE")
