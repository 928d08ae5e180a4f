"""Dates, times and durations, exactly, whatever their unit or zone."""

import datetime as dt
import functools
import importlib.util
import re
import zoneinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NANOSECONDS = {
    "W": 7 * 86_400 * 10**9,
    "D": 86_400 * 10**9,
    "h": 3_600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_PARTS_OF_A_NANOSECOND = {"ps": 10**3, "fs": 10**6, "as": 10**9}
# The units of a result, from coarse to fine: those that both pandas and Polars take.
UNITS = {"M": ("D", "ms", "us", "ns"), "m": ("ms", "us", "ns")}
_LARGEST = 2**63 - 1
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_OFFSET = re.compile(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?(?::([0-5]\d))?")


def unit_of(times: NDArray[Any]) -> str:
    return np.datetime_data(times.dtype)[0]


def finest(*units: str) -> str:
    return min(units, key=_NANOSECONDS.__getitem__)


def reach_of(times: NDArray[Any]) -> int:
    """The largest distance from 0, in nanoseconds."""
    return _farthest(times.view(np.int64)) * _NANOSECONDS[unit_of(times)]


def needed_unit(times: NDArray[Any]) -> str:
    """The coarsest unit that loses nothing."""
    own, counts = unit_of(times), times.view(np.int64)
    return next(
        unit
        for unit in UNITS[times.dtype.kind]
        if unit == own or not (counts % (_NANOSECONDS[unit] // _NANOSECONDS[own])).any()
    )


def fitting_unit(kind: str, wanted: str, needed: str, reach: int) -> str:
    """The `wanted` unit, or a coarser one if that would overflow and this loses nothing."""
    for unit in reversed(UNITS[kind]):
        size = _NANOSECONDS[unit]
        if _NANOSECONDS[wanted] <= size <= _NANOSECONDS[needed] and reach <= _LARGEST * size:
            return unit
    raise ValueError(
        f"some labels need the unit {needed!r}, and some lie {reach // _NANOSECONDS['D'] // 365} "
        f"years from {'1970' if kind == 'M' else 'zero'}, which 64 bits can't count in that unit"
    )


def in_result_unit(times: NDArray[Any]) -> NDArray[Any]:
    """The same times, none of which is NaT, in one of `UNITS`."""
    kind, (unit, step) = times.dtype.kind, np.datetime_data(times.dtype)
    times = times.astype(times.dtype.newbyteorder("="), copy=False)
    if step == 1 and unit in UNITS[kind]:
        return times
    if not len(times):
        return np.empty(0, f"{kind}8[{UNITS[kind][0]}]")
    counts = times.view(np.int64)
    if unit in ("Y", "M") and kind == "M" and _farthest(counts) * step < _LARGEST // 400:
        return times.astype("M8[D]")
    if unit in _PARTS_OF_A_NANOSECOND:
        exact, parts = counts.astype(object) * step, _PARTS_OF_A_NANOSECOND[unit]
        if (exact % parts).any():
            raise ValueError(f"labels of {times.dtype} must be whole nanoseconds")
        return from_nanoseconds(exact // parts, kind, "ns")
    if unit not in _NANOSECONDS:
        raise ValueError(f"labels of {times.dtype} can't be counted in days or seconds")
    size = step * _NANOSECONDS[unit]
    unit = _unit_for(kind, size)
    fitting_unit(kind, unit, unit, max(_farthest(counts), 1) * size)
    return (counts * (size // _NANOSECONDS[unit])).view(f"{kind}8[{unit}]")


def in_unit(times: NDArray[Any], unit: str) -> NDArray[Any]:
    """In a unit that holds them. NumPy's own cast overflows near the ends of the range."""
    old, new = _NANOSECONDS[unit_of(times)], _NANOSECONDS[unit]
    counts = times.view(np.int64)
    counts = counts * (old // new) if old >= new else counts // (new // old)
    return counts.view(f"{times.dtype.kind}8[{unit}]")


def to_nanoseconds(times: NDArray[Any]) -> NDArray[Any]:
    """As int64 if they fit, and otherwise as Python's integers."""
    counts = times.view(np.int64)
    exact = counts if reach_of(times) <= _LARGEST else counts.astype(object)
    return exact * _NANOSECONDS[unit_of(times)]


def from_nanoseconds(nanoseconds: NDArray[Any], kind: str, wanted: str) -> NDArray[Any]:
    """Times in the `wanted` unit, or the nearest to it that holds them."""
    reach = _farthest(nanoseconds)
    if reach > _LARGEST * _NANOSECONDS[wanted]:
        needed = next(unit for unit in UNITS[kind] if not (nanoseconds % _NANOSECONDS[unit]).any())
        wanted = fitting_unit(kind, wanted, needed, reach)
    return np.asarray(nanoseconds // _NANOSECONDS[wanted], np.int64).view(f"{kind}8[{wanted}]")


def from_time_objects(values: list[Any], kind: str) -> tuple[NDArray[Any], str | None]:
    """The times and their zone, which is UTC if they have several. All or none must have one."""
    counts, units = zip(*map(_counted, values), strict=True)
    zones = {id(zone): zone for value in values if (zone := zone_in(value)) is not None}
    names = set(map(zone_name, zones.values()))
    times = from_nanoseconds(np.array(counts, object), kind, finest(*set(units)))
    return times, "UTC" if len(names) > 1 else next(iter(names), None)


def zone_in(value: Any) -> dt.tzinfo | None:
    aware = isinstance(value, dt.datetime) and value.utcoffset() is not None
    return value.tzinfo if aware else None


def zone_name(zone: dt.tzinfo | str) -> str:
    """A name in the IANA database, or an offset such as "+01:00". UTC for a zone with neither."""
    if isinstance(zone, str):
        zone = zone_called(zone.removeprefix("dateutil/").rpartition("zoneinfo/")[2])
    if (offset := zone.utcoffset(None)) is not None:
        text = dt.time(tzinfo=dt.timezone(offset)).isoformat().removeprefix("00:00:00")
        return text if offset and _OFFSET.fullmatch(text) else "UTC"
    # Where zoneinfo, pytz and dateutil keep it.
    for attribute in ("key", "zone", "_filename"):
        if isinstance(name := getattr(zone, attribute, None), str):
            name = name.rpartition("zoneinfo/")[2]
            if _is_known(name):
                return name
    return "UTC"


def zone_called(name: str) -> dt.tzinfo:
    if name in ("UTC", "utc", "Z"):
        return dt.UTC
    if found := _OFFSET.fullmatch(name):
        sign, hours, minutes, seconds = found.groups("0")
        offset = dt.timedelta(hours=int(hours), minutes=int(minutes), seconds=int(seconds))
        return dt.timezone(-offset if sign == "-" else offset)
    if not _is_known(name):
        raise ValueError(f"the time zone {name!r} is not in this system's database or in tzdata")
    return zoneinfo.ZoneInfo(name)


def check_zoned(times: NDArray[Any]) -> None:
    """Refuse times that `aware` couldn't give back."""
    if not len(times):
        return
    ends = to_nanoseconds(np.array([times.min(), times.max()])).astype(object) // _NANOSECONDS["D"]
    # A day's margin leaves room for any zone's offset.
    if not all(1 < day + _EPOCH.toordinal() < dt.date.max.toordinal() for day in ends):
        raise ValueError("times with a zone must lie between 0001-01-02 and 9999-12-30")
    if needed_unit(times) == "ns" and importlib.util.find_spec("pandas") is None:
        raise ValueError(
            "times with a zone come back as datetime objects, which lack nanoseconds: round them "
            "to microseconds, drop the zone, or install pandas, whose Timestamp has them"
        )


def aware(times: NDArray[Any], zone: str) -> NDArray[np.object_]:
    """Times in UTC as `datetime` objects, which are pandas' if they need nanoseconds."""
    local = zone_called(zone)
    if needed_unit(times) == "ns":
        index = importlib.import_module("pandas").DatetimeIndex(times, tz="UTC")
        return np.asarray(index.tz_convert(local).astype(object))
    since = in_unit(times, "us").view("m8[us]").tolist()
    clocks = map(_EPOCH.replace(tzinfo=local).__add__, since)
    return np.fromiter(map(local.fromutc, clocks), object, len(since))


def _counted(value: Any) -> tuple[int, str]:
    """A time's nanoseconds since 1970 or a duration's, and its unit."""
    # pandas' own types subclass Python's, and have a unit.
    plain = getattr(value, "asm8", value)
    if isinstance(plain, np.datetime64 | np.timedelta64):
        unit, step = np.datetime_data(plain.dtype)
        if unit in _NANOSECONDS:
            size = step * _NANOSECONDS[unit]
            return int(plain.astype(np.int64)) * size, _unit_for(plain.dtype.kind, size)
        times = in_result_unit(np.array([plain]))
        return int(to_nanoseconds(times)[0]), unit_of(times)
    if isinstance(value, dt.datetime):
        clock = dt.datetime.combine(value.date(), value.time(), dt.UTC)
        value = clock - _EPOCH - (value.utcoffset() or dt.timedelta())
    if isinstance(value, dt.timedelta):
        return dt.timedelta.__floordiv__(value, _MICROSECOND) * 1000, "us"
    return (value.toordinal() - _EPOCH.toordinal()) * _NANOSECONDS["D"], "D"


@functools.cache
def _unit_for(kind: str, tick: int) -> str:
    """The coarsest of a result's units that counts ticks of so many nanoseconds."""
    return next(unit for unit in UNITS[kind] if tick % _NANOSECONDS[unit] == 0)


def _farthest(counts: NDArray[Any]) -> int:
    return max(-int(counts.min(initial=0)), int(counts.max(initial=0)))


def _is_known(name: str) -> bool:
    try:
        zoneinfo.ZoneInfo(name)
    except (LookupError, OSError, ValueError):
        return False
    return True
