"""What divides a scaled loss: the error of the seasonal naive forecast in the history."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._history import History
from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._plan import OutOfRange
from fusedloss._inputs import Element, Floats, InputError, as_float64
from fusedloss._pipelines._backtest._frames import Frame
from fusedloss._pipelines._keys import Keys, Labels
from fusedloss._pipelines._keys._times import to_nanoseconds

_SMALLEST = np.finfo(np.float64).smallest_normal


class Columns(NamedTuple):
    """The names that the forecasts and the history share."""

    target: Hashable
    series: Hashable
    time: Hashable


class Past:
    """A history frame, numbered."""

    def __init__(self, frame: Frame, columns: Columns) -> None:
        self._frame, self._columns = frame, columns
        self.target, values = frame.numbers(columns.target, "target")
        series, self._series = frame.numbered(series=columns.series)
        times, keys = frame.numbered(time=columns.time)
        (self._times,) = keys.labels
        self._instants = _instants(frame.label(columns.time), self._times)
        self._history = History(series, times, as_float64(values), len(self._series))

    def find(self, series: Keys, label: str) -> NDArray[np.intp]:
        """The number of each of the forecasts' distinct series."""
        own = self._frame.label(self._columns.series)
        try:
            found = self._series.find(series)
        except TypeError:
            mine, theirs = (_shown(keys.labels[0], 0) for keys in (self._series, series))
            raise TypeError(
                f"{label} has labels like {theirs}, and {own} like {mine}: give them one type"
            ) from None
        if len(lacking := series.take(found < 0)):
            first, more = _shown(lacking.labels[0], 0), len(lacking) - 1
            raise ValueError(
                f"{own} lacks the series {first}{f' and {more:,} more' if more else ''}: "
                "a scaled loss needs the history of every series"
            )
        return found

    def ends(self, times: Labels, label: str, *, inclusive: bool) -> NDArray[np.intp]:
        """For each time, the number of the history's last time up to it or before it, or -1."""
        own, other = self._instants, _instants(label, times)
        if len(own) and len(other) and _kind(times) != _kind(self._times):
            raise TypeError(
                f"{label} holds {_kind(times)}, and {self._frame.label(self._columns.time)} holds "
                f"{_kind(self._times)}: give them one type, so that they can be compared"
            )
        if own.dtype != other.dtype:  # NumPy would compare them as floats.
            own, other = own.astype(object), other.astype(object)
        return np.searchsorted(own, other, "right" if inclusive else "left") - 1

    def errors(
        self, series: NDArray[Any], ends: NDArray[Any], season: int, nan_policy: NanPolicy
    ) -> dict[str, Floats]:
        """The naive forecast's errors, for cutoffs that come by series and then by time."""
        history, omit = self._history, nan_policy in ("omit", "omit_any")
        errors, repeated, missing = history.naive_errors(series, ends, season, omit=omit)
        if len(repeated):
            first, second = repeated[history.series[repeated] == history.series[repeated[0]]][:2]
            raise ValueError(
                f"{self._frame.argument} has the time {_shown(self._times, history.times[first])} "
                f"twice for the series {_shown(self._series.labels[0], history.series[first])}, in "
                f"rows {first} and {second}: drop one, or add them up"
            )
        if len(missing) and nan_policy == "raise":
            label = self._frame.label(self._columns.target)
            raise InputError(
                Element(label, (int(missing[0]),), math.nan, "NaN"),
                'a missing value: nan_policy="omit" leaves it out of the scale, '
                'and nan_policy="propagate" lets NaN through',
            )
        return errors


def divided(name: str, scores: Floats, scales: Floats) -> Floats:
    """Each row of scores over its scale. A scale of 0 gives NaN."""
    if (np.isinf(scales) | ((scales > 0) & (scales < _SMALLEST))).any():
        raise OutOfRange(f"the scale of {name!r} leaves the range of float64: rescale the data")
    with np.errstate(all="ignore"):
        return scores / np.where(scales > 0, scales, np.nan)[:, None]


def _instants(label: str, times: Labels) -> NDArray[Any]:
    """Values that compare as the times do, whatever their unit."""
    values = times.values
    if len(values) and isinstance(values[0], str | bytes):
        raise TypeError(
            f"{label} holds text, such as {values[0]!r}, whose order may not be that of time: "
            "convert it to dates or integers first"
        )
    return to_nanoseconds(values) if values.dtype.kind in "Mm" else values


def _kind(times: Labels) -> str:
    kind, first = times.values.dtype.kind, times.values[0]
    if kind == "M":
        return "dates or times without a zone" if times.zone is None else "times with a zone"
    if kind == "m":
        return "durations"
    return "numbers" if kind != "O" or type(first) is int else f"{type(first).__name__} objects"


def _shown(labels: Labels, row: Any) -> str:
    label = labels.take(np.array([row])).shown()[0]
    return repr(label) if isinstance(label, str | bytes) else str(label)
