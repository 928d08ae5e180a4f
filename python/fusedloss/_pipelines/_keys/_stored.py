"""Keys in an accumulator's stored form: a list of {name, type, labels}, one for each key.

    type             labels
    bool, int, str   as they are
    float            numbers, or "inf" and "-inf"
    bytes            Latin-1 text
    datetime         ISO 8601 text. The key also has a `unit` (D, ms, us or ns) and a `zone`, which
                     is null, an IANA name or an offset. With a zone, the text is in UTC
    timedelta        counts of the key's `unit` (ms, us or ns)
    object           other categories, as they are. Only a pickle can hold them

The name is null for a bare column, which is then the only key.
"""

import contextlib
import math
import re
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fusedloss._pipelines._keys import _times
from fusedloss._pipelines._keys._labels import (
    Labels,
    Source,
    from_objects,
    from_values,
    label_array,
)
from fusedloss._pipelines._keys._table import Keys

_OBJECTS = "object"
# What JSON holds for each type.
_WRITTEN: dict[str, set[type]] = {
    "bool": {bool},
    "int": {int},
    "str": {str},
    "bytes": {str},
    "float": {float, int, str},
    "datetime": {str},
    "timedelta": {int},
}
_MORE_ENTRIES = {"datetime": {"unit", "zone"}, "timedelta": {"unit"}}
_ISO = re.compile(r"-?[0-9]{3,17}-[0-9]{2}-[0-9]{2}(T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3,9})?")
_SOURCE = Source("labels")


def write_keys(keys: Keys) -> list[dict[str, Any]]:
    """The rows in their present order."""
    return [
        {"name": name, **_write_labels(labels)}
        for name, labels in zip(keys.names, keys.labels, strict=True)
    ]


def read_keys(stored: Any) -> Keys:
    """The way back from `write_keys`, or a ValueError that says what is wrong."""
    _expect(isinstance(stored, list), "keys", stored)
    labels = tuple(map(_read_labels, stored))
    names = tuple(key["name"] for key in stored)
    for name in names:
        named = type(name) is str and names.count(name) == 1
        _expect(named or names == (None,), "a key's name", name)
    if len({len(each.values) for each in labels}) > 1:
        raise ValueError("the keys have different numbers of labels")
    keys = Keys(names, labels)
    if len(keys.select(keys.shown_names)[0]) < len(keys):
        raise ValueError("labels has a label twice")
    return keys


def require_json_labels(stored: list[dict[str, Any]], error: type[Exception]) -> None:
    """Refuse written keys that only a pickle can hold."""
    for key in stored:
        if key["type"] == _OBJECTS:
            raise error(
                f"JSON can't hold group labels such as {reprlib.repr(key['labels'][:1])}: "
                "use strings as the categories, or pickle the accumulator"
            )


def _write_labels(labels: Labels) -> dict[str, Any]:
    values = labels.values
    if values.dtype.kind == "M":
        text = np.datetime_as_string(values).tolist()
        return {
            "type": "datetime",
            "unit": _times.unit_of(values),
            "zone": labels.zone,
            "labels": text,
        }
    if values.dtype.kind == "m":
        counts = values.view(np.int64).tolist()
        return {"type": "timedelta", "unit": _times.unit_of(values), "labels": counts}
    listed = values.tolist()
    kind = type(listed[0]) if listed else int
    if kind is bytes:
        listed = [label.decode("latin-1") for label in listed]
    if kind is float:
        listed = [label if math.isfinite(label) else str(label) for label in listed]
    plain = kind in (bool, int, str, bytes, float)
    return {"type": kind.__name__ if plain else _OBJECTS, "labels": listed}


def _read_labels(key: Any) -> Labels:
    _expect(isinstance(key, Mapping), "a key", key)
    entries = {"name", "type", "labels"} | _MORE_ENTRIES.get(str(key.get("type")), set())
    for entry in sorted(
        entries.symmetric_difference(key), key=lambda each: (each in key, str(each))
    ):
        raise ValueError(f"a key {'has the unknown key' if entry in key else 'lacks'} {entry!r}")
    kind, listed = key["type"], key["labels"]
    _expect(type(kind) is str and kind in (*_WRITTEN, _OBJECTS), "the labels' type", kind)
    _expect(isinstance(listed, list), "labels", listed)
    if kind == _OBJECTS:
        # Release 0.1.0 pickled dates this way too.
        return from_objects(np.fromiter(listed, object, len(listed)), _SOURCE.of_categories())
    _expect(set(map(type, listed)) <= _WRITTEN[kind], "labels", listed)
    if kind in _MORE_ENTRIES:
        return _read_times("M" if kind == "datetime" else "m", key["unit"], key.get("zone"), listed)
    with _refusing(listed):
        if kind == "float":
            floats = np.array(list(map(float, listed)), np.float64)
            words = (label in ("inf", "-inf") for label in listed if type(label) is str)
            _expect(all(words) and not np.isnan(floats).any(), "labels", listed)
            return Labels(floats + 0.0)
        return Labels(
            label_array([each.encode("latin-1") for each in listed] if kind == "bytes" else listed)
        )


def _read_times(kind: str, unit: Any, zone: Any, listed: list[Any]) -> Labels:
    _expect(type(unit) is str and unit in _times.UNITS[kind], "the labels' unit", unit)
    _expect(zone is None or (type(zone) is str and unit != "D"), "the labels' zone", zone)
    # NumPy would also read "now", and would wrap a date that the unit can't reach.
    _expect(kind == "m" or all(map(_ISO.fullmatch, listed)), "labels", listed)
    with _refusing(listed):
        times = np.array(listed, f"{kind}8[{unit}]")
    _expect(
        not np.isnat(times).any() and _write_labels(Labels(times))["labels"] == listed,
        "labels",
        listed,
    )
    return from_values(times, _SOURCE, None if zone is None else _times.zone_name(zone))


@contextlib.contextmanager
def _refusing(listed: list[Any]) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError):
        _expect(False, "labels", listed)


def _expect(holds: bool, where: str, found: Any) -> None:
    if not holds:
        raise ValueError(f"{where} can't be {reprlib.repr(found)}")
