"""Scores of intervals and ensembles: `y_pred` has a last axis, and each target has one value."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from fusedloss._engine._description import Description, Estimate, Members, Pooling, magnitude
from fusedloss._losses.loss import Loss
from fusedloss._losses.parameters import set_number
from fusedloss._losses.scores import _Score


class Coverage(_Score):
    """The share of targets with lower ≤ y ≤ upper. A crossed interval holds none.

    `y_pred` has a last axis for the two ends. `axis` and the weights count the axes of `y_true`.

    Examples:
        >>> fl.Coverage()([1, 5, 3, 9], [[0, 5], [0, 5], [2, 4], [2, 4]])
        0.75
    """

    def _describe(self) -> Description:
        pooling = Pooling(magnitude("covered", most=1))
        return self._score(pooling, members=Members("interval", 2), best="highest")


class IntervalScore(Loss):
    """Winkler's score: the width, plus 2/alpha times the distance by which y lies outside.

    `y_pred` has a last axis for the lower and the upper end. `axis` and the weights count the axes
    of `y_true`. It estimates the quantiles at alpha/2 and 1 − alpha/2.

    Args:
        alpha: The share that the interval should miss: 0.1 for a 90% interval.

    Examples:
        >>> fl.IntervalScore(0.5)([1, 7], [[0, 5], [0, 5]])
        9.0
    """

    alpha: float = 0.1
    _takes: ClassVar[Literal["heads"]]

    def _check_parameters(self) -> None:
        rule = "between 0 and 1 (0.1 for a 90% interval)"
        set_number(self, "alpha", rule, lambda x: 0 < x < 1)

    def _describe(self) -> Description:
        levels = (self.alpha / 2, 1 - self.alpha / 2)
        return Description(
            name="IntervalScore",
            pooling=Pooling(magnitude("winkler", self.alpha)),
            members=Members("interval", 2),
            estimates=Estimate("quantile", levels),
            curvature="kinked",
            of_residual=True,
            scaled_by="MAE",
            instead=f"Pinball([{levels[0]:.15g}, {levels[1]:.15g}]), which has the same minimiser",
        )


class EnsembleCRPS(Loss):
    """The CRPS of m members x: mean |x − y| − ΣΣ|xᵢ − xⱼ|/2m².

    `y_pred` has a last axis for the members, in any order. `axis` and the weights count the axes of
    `y_true`. Tied members have the same gradient.

    Args:
        fair: Divide by 2m(m − 1) instead. That is unbiased for the CRPS of the distribution that
            the members are drawn from, whatever their number, which must be at least 2.

    Examples:
        >>> fl.EnsembleCRPS()([2.0], [[1, 4]])
        0.75
        >>> fl.EnsembleCRPS(fair=True)([5.0], [[1, 4]])
        1.0
    """

    fair: bool = False
    _takes: ClassVar[Literal["heads"]]
    _variants: ClassVar[tuple[Mapping[str, Any], ...]] = ({"fair": True},)

    def _check_parameters(self) -> None:
        if not isinstance(self.fair, bool | np.bool_):
            raise ValueError(f"fair must be True or False, not {self.fair!r}")
        object.__setattr__(self, "fair", bool(self.fair))

    def _describe(self) -> Description:
        return Description(
            name="EnsembleCRPS",
            pooling=Pooling(magnitude("ensemble_crps", float(self.fair))),
            members=Members("ensemble", 2 if self.fair else 1),
            estimates=Estimate("distribution"),
            curvature="kinked",
            of_residual=True,
            scaled_by="MAE",
            instead="Pinball((np.arange(m) + 0.5) / m), whose m quantiles are the best m members",
        )
