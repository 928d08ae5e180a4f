"""One key's labels, in one form whichever library they came from."""

import datetime as dt
import math
import numbers
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._labels import (
    Codes,
    factorise_numbers,
    factorise_objects,
    factorise_text,
    recode,
)
from fusedloss._inputs import Element, InputError
from fusedloss._pipelines._keys import _times

EXACT_IN_FLOAT64 = 2**53
# Each holds the ones before it, as in a single column that mixes them.
NUMBERS = (bool, int, float)
RULE = "labels must be strings, numbers, dates, timestamps, durations or a categorical"


class Labels(NamedTuple):
    """`values` are bool, 64-bit numbers, times in one of `_times.UNITS`, or objects of one type.

    Times with a `zone` are held in UTC.
    """

    values: NDArray[Any]
    zone: str | None = None

    def take(self, rows: NDArray[Any]) -> "Labels":
        return Labels(self.values[rows], self.zone)

    def numbered(self) -> "Numbered":
        values = self.values
        if values.dtype != object:
            if (values[:-1] < values[1:]).all():
                return Numbered(np.arange(len(values), dtype=np.int32), self)
            codes, distinct = factorise_numbers([values])
            return Numbered(codes, Labels(distinct, self.zone))
        if (text := factorise_text(values)) is not None:
            return Numbered(text[0], self.take(text[1]))
        codes, rows = factorise_objects(values)
        order = sorted(range(len(rows)), key=values[rows].tolist().__getitem__)
        return Numbered(np.argsort(order).astype(np.int32), self.take(rows[order])).of(codes)

    def shown(self) -> NDArray[Any]:
        """As a result has them."""
        if self.zone is None:
            return self.values
        codes, distinct = factorise_numbers([self.values])
        return _times.aware(distinct, self.zone)[codes]

    def identities(self) -> list[Any]:
        timed = self.values.dtype.kind in "Mm"
        return list((_times.to_nanoseconds(self.values) if timed else self.values).tolist())


class Numbered(NamedTuple):
    """Each row's place among the sorted distinct `labels`."""

    codes: Codes
    labels: Labels

    def of(self, rows: Codes) -> "Numbered":
        """The column that has these of our rows. It takes their array over."""
        recode(rows, self.codes)
        return Numbered(rows, self.labels)


class Source(NamedTuple):
    """Where labels came from, for errors. `row_of` gives the caller's row for a position."""

    argument: str
    name: str | None = None
    row_of: Callable[[int], int] = int
    categories: bool = False  # These may also be intervals, fractions and so on.

    def __str__(self) -> str:
        return self.argument if self.name is None else f"{self.argument}[{self.name!r}]"

    def through(self, position_of: Callable[[int], int]) -> "Source":
        """For labels that were picked from these."""
        return self._replace(row_of=lambda picked: self.row_of(position_of(picked)))

    def of_categories(self) -> "Source":
        return self._replace(categories=True)

    def refuse_missing(self, missing: NDArray[np.bool_]) -> None:
        if missing.any():
            row = self.row_of(int(np.argmax(missing)))
            key = "" if self.name is None else f" for {self.name!r}"
            raise InputError(
                Element(self.argument, (row,), math.nan, "missing"),
                f"but every row needs a label{key}: fill it in or drop the row",
            )


def label_array(labels: Sequence[Any]) -> NDArray[Any]:
    """Labels of one Python type, in an array that holds them exactly."""
    kind = type(labels[0]) if labels else int
    if kind is int:
        low, high = min(labels, default=0), max(labels, default=0)
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return np.array(labels, dtype)
    return np.fromiter(labels, kind if kind in (bool, float) else object, len(labels))


def from_values(values: NDArray[Any], source: Source, zone: str | None = None) -> Labels:
    """From booleans, integers, float64 or times, of which none is missing."""
    kind = values.dtype.kind
    if kind in "iu":
        unsigned = kind == "u" and int(values.max(initial=0)) >= 2**63
        return Labels(values.astype(np.uint64 if unsigned else np.int64, copy=False))
    if kind == "f":
        whole = (np.abs(values) <= EXACT_IN_FLOAT64) & (np.trunc(values) == values)
        return Labels(values.astype(np.int64) if whole.all() else values)
    if kind in "Mm":
        try:
            values = _times.in_result_unit(values)
            if zone is not None:
                _times.check_zoned(values)
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from None
        return Labels(values, zone)
    return Labels(values)


def from_objects(values: NDArray[np.object_], source: Source) -> Labels:
    listed = values.tolist()
    kinds = set(map(type, listed))
    if kinds in ({str}, {bytes}):
        return Labels(values)
    if kinds in ({int}, {bool}, set()):
        return Labels(label_array(listed))
    source.refuse_missing(np.fromiter(map(_is_missing, listed), np.bool_, len(listed)))
    plain = list(map(_plain, listed))
    families = list(map(_family, plain))

    def described(position: int) -> str:
        return f"{source}[{source.row_of(position)}] is {reprlib.repr(plain[position])}"

    for position, family in enumerate(families):
        if not (source.categories or isinstance(family, str)):
            raise TypeError(f"{described(position)}, but {RULE}")
        if family != families[0]:
            raise TypeError(f"{described(0)} and {described(position)}: labels must be of one type")
    if families[0] in ("M", "M with a zone", "m"):
        try:
            times, zone = _times.from_time_objects(plain, families[0][0])
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from None
        return from_values(times, source, zone)
    if families[0] != "number":
        return Labels(label_array(plain))
    widest = max(set(map(type, plain)), key=NUMBERS.index)
    for position, label in enumerate(plain if widest is float else ()):
        if type(label) is int and abs(label) > EXACT_IN_FLOAT64:
            raise TypeError(
                f"{described(position)}, beside floats, which can't keep such large integers apart"
            )
    return Labels(label_array(list(map(widest, plain))))


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)  # The text itself, also for a member of an enumeration.
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, float | np.floating) and float(value) == value:
        whole = float(value).is_integer() and abs(float(value)) <= EXACT_IN_FLOAT64
        return int(value) if whole else float(value)
    # NumPy's durations count as integers.
    integer = isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64)
    return int(value) if integer else value


def _family(label: Any) -> str | type:
    """The same for labels that one column can hold: a type, if only a categorical can."""
    if type(label) in NUMBERS:
        return "number"
    if isinstance(label, dt.timedelta | np.timedelta64):
        return "m"
    if isinstance(label, dt.date | np.datetime64):
        return "M" if _times.zone_in(label) is None else "M with a zone"
    return type(label).__name__ if type(label) in (str, bytes) else type(label)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")
