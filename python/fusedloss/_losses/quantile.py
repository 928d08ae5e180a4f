"""Losses with a level: a prediction that is too low weighs tau, and one too high 1 − tau."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from fusedloss._engine._description import (
    Description,
    Estimate,
    Statistic,
    magnitude,
)
from fusedloss._inputs._tensors import without_tensors
from fusedloss._losses.loss import Loss
from fusedloss._losses.parameters import as_number, set_non_negative
from fusedloss._losses.residual import CENTRE, _OfResidual

_SOME_LEVELS = (0.1, 0.5, 0.9)


class _Levelled(_OfResidual):
    tau: float | Sequence[float] = 0.5
    _takes: ClassVar[Literal["heads"]]  # type: ignore[assignment]
    _variants: ClassVar[tuple[Mapping[str, Any], ...]] = ({"tau": _SOME_LEVELS},)

    def _check_parameters(self) -> None:
        given = np.asarray(without_tensors("tau", self.tau), dtype=object)
        if given.ndim > 1 or given.size == 0:
            raise ValueError(f"tau must be a level or a sequence of levels, not {self.tau!r}")
        rule = "a number strictly between 0 and 1"
        levels = tuple(as_number("tau", each, rule, lambda x: 0 < x < 1) for each in given.flat)
        object.__setattr__(self, "tau", levels if given.ndim else levels[0])

    @property
    def _levels(self) -> tuple[float, ...]:
        return tuple(self.tau) if isinstance(self.tau, Sequence) else (self.tau,)

    def _statistic(self, kernel: str) -> Statistic:
        # A last axis of length 1 is ignored, so a single head needs no special care.
        if len(self._levels) == 1:
            return magnitude(kernel, *self._levels)
        return magnitude(f"{kernel}_heads", levels=self._levels)

    def _each_head(self) -> tuple[Loss, ...]:
        return tuple(map(type(self), self._levels))


class Pinball(_Levelled):
    """max(−tau·r, (1 − tau)·r). It estimates the quantile at level `tau`.

    With a sequence of levels, `y_pred` has a last axis with one head for each. Head j then also
    pays crossing_penalty·max(p[j] − p[j + 1], 0).

    Args:
        tau: A level strictly between 0 and 1, or a sequence of them.
        crossing_penalty: The price of heads that are out of order, ≥ 0. It needs rising levels.

    Examples:
        >>> fl.Pinball(0.75)([4, 4], [0, 4])
        1.5
        >>> fl.Pinball([0.25, 0.75])([4, 4], [[2, 5], [4, 5]], axis=0)
        array([0.25, 0.25])
    """

    crossing_penalty: float = 0.0
    _variants: ClassVar[tuple[Mapping[str, Any], ...]] = (
        *_Levelled._variants,
        {"tau": _SOME_LEVELS, "crossing_penalty": 1.0},
    )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        set_non_negative(self, "crossing_penalty")
        rising = all(low < high for low, high in itertools.pairwise(self._levels))
        if self.crossing_penalty and not (rising and isinstance(self.tau, Sequence)):
            raise ValueError(f"crossing_penalty needs a sequence of rising levels, not {self.tau}")

    def _describe(self) -> Description:
        tied = bool(self.crossing_penalty) and len(self._levels) > 1
        statistic = self._statistic("pinball")
        if tied:
            statistic = magnitude(
                "pinball_ordered_heads", self.crossing_penalty, levels=self._levels
            )
        # Quantiles don't cross, so a crossing penalty adds nothing at their minimum.
        estimates = Estimate("quantile", self._levels)
        return self._of(statistic, estimates, "kinked", ties_heads=tied, scaled_by="MAE")


class Expectile(_Levelled):
    """tau·r² where r < 0, else (1 − tau)·r². It takes a sequence of levels as `Pinball` does.

    Args:
        tau: A level strictly between 0 and 1, or a sequence of them.

    Examples:
        >>> fl.Expectile(0.75)([4, 4], [2, 6])
        2.0
    """

    def _describe(self) -> Description:
        return self._of(self._statistic("expectile"), CENTRE, "quadratic")
