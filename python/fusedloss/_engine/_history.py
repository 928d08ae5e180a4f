"""The error of the seasonal naive forecast, in each series' history up to given times."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core
from fusedloss._inputs import Floats

# As in csrc/runtime/history.hpp.
_ERRORS = ("MAE", "MSE", "RMSE")
_TIME_TWICE, _MISSING_VALUE = 1, 2


class NaiveErrors(NamedTuple):
    """`errors` has one of each kind for each cutoff. The rest are rows of the history, in order.

    `repeated` are those of each series' first time that occurs twice, and `missing` those of each
    series' first missing value, unless that is omitted or follows its last cutoff.
    """

    errors: dict[str, Floats]
    repeated: NDArray[np.intp]
    missing: NDArray[np.intp]


class History(NamedTuple):
    """Rows in any order, whose series and times are numbered from 0. NaN is a missing value."""

    series: NDArray[Any]
    times: NDArray[Any]
    values: Floats
    series_count: int

    def naive_errors(
        self, series: NDArray[Any], ends: NDArray[Any], season: int, *, omit: bool
    ) -> NaiveErrors:
        """For cutoffs that come by series and then by time. An end is the last time to count."""
        errors, flaws = _core.naive_errors(
            _codes(self.series),
            _codes(self.times),
            np.require(self.values, np.float64, ["C", "A"]),
            self.series_count,
            _codes(series),
            _codes(ends),
            min(season, len(self.values) + 1),
            omit,
        )
        kinds, times = flaws.T
        return NaiveErrors(
            dict(zip(_ERRORS, errors.T, strict=True)),
            self._rows_at(kinds == _TIME_TWICE, times),
            self._rows_at(kinds == _MISSING_VALUE, times),
        )

    def _rows_at(self, flawed: NDArray[np.bool_], times: NDArray[np.int32]) -> NDArray[np.intp]:
        if not flawed.any():
            return np.empty(0, np.intp)
        return np.flatnonzero(np.where(flawed, times, -1)[self.series] == self.times)


def _codes(numbers: NDArray[Any]) -> NDArray[np.int32]:
    return np.require(numbers, np.int32, ["C", "A"])
