"""The stored form of an accumulator, for both `to_dict` and pickle. Later releases must read it.

Version 2 names only public things:

    format, version    "fusedloss.Accumulator" and 2
    axis, nan_policy   the constructor's
    losses             a list of {name, class, parameters}. A Custom's are its name and its formula,
                       as _losses/formula/_stored.py has it. A Sum's are its terms, a list of
                       {factor, class, parameters}
    data               null before the first batch, and then:
      rows             how many there were
      unit             null, or the target's as text
      columns          the cells that are scored apart, and what the batches called them:
        shape
        dimensions     the names of their axes, as far as they are known
        names          a list of {argument, axis, coordinate, labels}, with the labels as text
      keys             a list of {name, type, labels}, empty without groups. Group i has each key's
                       label i. Bytes are written as Latin-1 text
      models           a list of {name, weight, sums}:
        weight         the total weight, as a "total"
        sums           for each loss's name, its statistics in the order of `Pooling.statistics`

Today there is at most one key and one model, and their names are null. The format grows by more
entries in those lists, new types of label (with entries of their own, such as a zone), and new
classes of loss, whose parameters may be any JSON. A reader refuses whatever it doesn't know.

A statistic is {kind: fields}, and a field lists its value in each cell, group by group. The fields
of a "total" are a sum and its rounding error. "largest" has one field. "spread" has a weight, a
mean and a sum of squared deviations, each with its rounding error. Numbers that JSON lacks are the
strings "inf", "-inf" and "nan".

Version 1 had the shape alone as `columns`, null or {type, labels} as `groups`, and `weight` and
`sums` directly in `data`.
"""

import math
import reprlib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from fusedloss._engine._description import Statistic
from fusedloss._engine._keywords import NAN_POLICIES, NanPolicy, choice
from fusedloss._engine._plan import Plan
from fusedloss._inputs import Floats
from fusedloss._losses.loss import Loss, read_loss, write_loss
from fusedloss._pipelines._evaluate import plan_for
from fusedloss._pipelines._group_labels import Labels, label_array
from fusedloss._pipelines._groups import Summary, sorting_order
from fusedloss._pipelines._layout import Layout, Place
from fusedloss._pipelines._possible import check_possible
from fusedloss._pipelines._tally import Seen

FORMAT = "fusedloss.Accumulator"
VERSION = 2

_KINDS = {"total": "total", "largest": "largest", "variance": "spread"}  # By reducer.
_NON_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}
_LABEL_TYPES = {"int": int, "str": str, "bool": bool, "bytes": str, "float": float}
# Categories such as dates, which only a pickle can hold.
_OBJECTS = "object"


class Contents(NamedTuple):
    losses: Mapping[str, Loss]
    axis: Literal[0] | None
    nan_policy: NanPolicy
    seen: Seen | None


def write(contents: Contents) -> dict[str, Any]:
    losses, axis, nan_policy, seen = contents
    return {
        "format": FORMAT,
        "version": VERSION,
        "axis": axis,
        "nan_policy": nan_policy,
        "losses": [{"name": name} | write_loss(loss) for name, loss in losses.items()],
        "data": None if seen is None else _write_data(plan_for(losses), seen),
    }


def read(state: Any) -> Contents:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise ValueError(f"this is not an accumulator's state: its 'format' must be {FORMAT!r}")
    version = state.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"the state has format version {version}, which is newer than this release's "
            f"{VERSION}: upgrade fusedloss"
        )
    try:
        return _read_version_2(_from_version_1(state) if _count("version", version) == 1 else state)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"the accumulator's state is damaged: {error}") from None


def require_json(state: Mapping[str, Any], error: type[Exception]) -> None:
    """Refuse a state with labels that JSON can't hold."""
    data = (_from_version_1(state) if state["version"] == 1 else state)["data"]
    for key in data["keys"] if data else ():
        if key["type"] == _OBJECTS:
            raise error(
                f"JSON can't hold group labels such as {reprlib.repr(key['labels'][:1])}: "
                "use strings as the categories, or pickle the accumulator"
            )


def _write_data(plan: Plan, seen: Seen) -> dict[str, Any]:
    rows, layout, (labels, states) = seen
    keys = []
    if labels is not None:
        order = sorting_order(labels)
        keys, states = [{"name": None, **_write_labels(labels[order].tolist())}], states[:, order]
    cells = states.reshape(len(states), states[0].size)
    weight = {"total": _write_fields(cells[plan.fields[None]])}
    sums = {
        name: [
            {_KINDS[s.reducer]: _write_fields(cells[plan.fields[s]])} for s in m.pooling.statistics
        ]
        for name, m in plan.measures.items()
    }
    return {
        "rows": rows,
        "unit": layout.unit,
        "columns": {
            "shape": list(layout.columns),
            "dimensions": list(layout.dimensions),
            "names": [at._asdict() | {"labels": list(own)} for at, own in layout.names.items()],
        },
        "keys": keys,
        "models": [{"name": None, "weight": weight, "sums": sums}],
    }


def _write_labels(labels: list[Any]) -> dict[str, Any]:
    kind = type(labels[0]).__name__ if labels else "int"
    if kind == "bytes":
        labels = [label.decode("latin-1") for label in labels]
    if kind == "float":
        labels = list(map(_write_scalar, labels))
    return {"type": kind if kind in _LABEL_TYPES else _OBJECTS, "labels": labels}


def _write_fields(fields: Floats) -> list[list[Any]]:
    return [
        field.tolist() if np.isfinite(field).all() else list(map(_write_scalar, field.tolist()))
        for field in fields
    ]


def _write_scalar(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _from_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """The same state as version 2. It has no names or unit, so the next batch sets them."""
    if state.get("data") is None:
        return {**state, "version": 2}
    entries = ("rows", "columns", "groups", "weight", "sums")
    rows, shape, groups, weight, sums = _entries("data", state["data"], entries)
    keys = []
    if groups is not None:
        kind, labels = _entries("groups", groups, ("type", "labels"))
        keys = [{"name": None, "type": kind, "labels": labels}]
    data = {
        "rows": rows,
        "unit": None,
        "columns": {"shape": shape, "dimensions": [], "names": []},
        "keys": keys,
        "models": [{"name": None, "weight": weight, "sums": sums}],
    }
    return {**state, "version": 2, "data": data}


def _read_version_2(state: Mapping[str, Any]) -> Contents:
    keys = ("format", "version", "axis", "nan_policy", "losses", "data")
    _, version, axis, nan_policy, listed, data = _entries("the state", state, keys)
    _expect(version == 2, "version", version)
    _expect(axis is None or _count("axis", axis) == 0, "axis", axis)
    choice("nan_policy", nan_policy, NAN_POLICIES)
    losses = dict(map(_read_loss, _list("losses", listed)))
    _expect(len(losses) == len(listed), "losses", listed)
    plan = plan_for(losses)
    return Contents(
        losses, axis, nan_policy, None if data is None else _read_data(plan, axis, data)
    )


def _read_data(plan: Plan, axis: Literal[0] | None, data: Any) -> Seen:
    entries = ("rows", "unit", "columns", "keys", "models")
    rows, unit, columns, keys, models = _entries("data", data, entries)
    _expect(unit is None or type(unit) is str, "unit", unit)
    shape, dimensions, names = _entries("columns", columns, ("shape", "dimensions", "names"))
    shape = [_count("columns", length) for length in _list("columns", shape)]
    _expect(not shape or axis == 0 or plan.by_column, "columns", shape)
    _expect(not shape or plan.signature.heads in (None, shape[-1]), "columns", shape)
    _expect(len(_texts("dimensions", dimensions)) <= len(shape), "dimensions", dimensions)
    named = dict(_read_names(plan, shape, entry) for entry in _list("names", names))
    _expect(len(named) == len(names), "names", names)

    labels = _read_labels(*_list("keys", keys, 1)) if _list("keys", keys) else None
    if labels is not None and "group" in plan.measures:
        raise ValueError('it has both groups and a loss called "group"')
    (model,) = _list("models", models, 1)
    name, weight, sums = _entries("a model", model, ("name", "weight", "sums"))
    _expect(name is None, "a model's name", name)
    cells = (1 if labels is None else len(labels), *shape)
    states = _read_states(plan, weight, sums, math.prod(cells))
    # Every group has a row, and every row a group.
    fewest = int(states[0].any()) if labels is None else len(labels)
    _expect(_count("rows", rows) >= fewest and (cells[0] > 0 or rows == 0), "rows", rows)
    summary = Summary(labels, states.reshape(len(states), *cells))
    layout = Layout.of(summary)._replace(unit=unit, dimensions=tuple(dimensions), names=named)
    return Seen(rows, layout, summary)


def _read_names(plan: Plan, shape: list[int], entry: Any) -> tuple[Place, tuple[str, ...]]:
    argument, axis, coordinate, labels = _entries("names", entry, (*Place._fields, "labels"))
    _expect(argument in plan.signature.names, "a named argument", argument)
    _expect(coordinate is None or type(coordinate) is str, "a coordinate", coordinate)
    _expect(
        _count("a named axis", axis) > 0 and (not shape or axis <= len(shape)), "a named axis", axis
    )
    length = shape[axis - 1] if shape else plan.signature.heads
    _expect(len(_texts("names", labels)) == length, "names", labels)
    return Place(argument, axis, coordinate), tuple(labels)


def _read_loss(entry: Any) -> tuple[str, Loss]:
    name, class_name, parameters = _entries("a loss", entry, ("name", "class", "parameters"))
    return name, read_loss(class_name, parameters)


def _read_labels(key: Any) -> Labels:
    name, kind, labels = _entries("a key", key, ("name", "type", "labels"))
    _expect(name is None, "a key's name", name)
    labels = _list("labels", labels)
    if kind == "float":
        labels = _read_numbers("labels", labels, len(labels)).tolist()
        _expect(not any(map(math.isnan, labels)), "labels", labels)
    if kind != _OBJECTS:
        _expect(kind in _LABEL_TYPES, "the labels' type", kind)
        _expect(set(map(type, labels)) <= {_LABEL_TYPES[kind]}, "labels", labels)
    if len(set(labels)) < len(labels):
        raise ValueError("labels has a label twice")
    return label_array([label.encode("latin-1") for label in labels] if kind == "bytes" else labels)


def _read_states(plan: Plan, weight: Any, sums: Any, cells: int) -> Floats:
    def fields(where: str, stored: Any, kind: str, place: slice) -> Floats:
        (listed,) = _entries(where, stored, (kind,))
        listed = _list(where, listed, place.stop - place.start)
        return np.array([_read_numbers(where, field, cells) for field in listed])

    weights = fields("weight", weight, "total", plan.fields[None])
    found: dict[Statistic, Floats] = {}
    places: dict[Statistic, str] = {}
    for name, stored in zip(
        plan.measures, _entries("sums", sums, tuple(plan.measures)), strict=True
    ):
        where, needed = f"sums[{name!r}]", plan.measures[name].pooling.statistics
        for statistic, own in zip(needed, _list(where, stored, len(needed)), strict=True):
            values = fields(where, own, _KINDS[statistic.reducer], plan.fields[statistic])
            if not np.array_equal(found.setdefault(statistic, values), values, equal_nan=True):
                raise ValueError(f"{where} differs from the same sum under another loss")
            places.setdefault(statistic, where)
    states = np.concatenate([weights, *(found[statistic] for statistic in plan.statistics)])
    check_possible(plan, states, places)
    return states


def _read_numbers(where: str, values: Any, length: int) -> Floats:
    values = _list(where, values, length)
    # Other programs write the float 2.0 as 2.
    if not set(map(type, values)) <= {float, int}:
        values = list(map(_read_scalar, values))
        for value in values:
            _expect(type(value) in (float, int), f"a number in {where}", value)
    return np.array(values, np.float64)


def _read_scalar(value: Any) -> Any:
    return _NON_FINITE.get(value, value) if isinstance(value, str) else value


def _entries(where: str, given: Any, keys: tuple[str, ...]) -> list[Any]:
    _expect(isinstance(given, Mapping), where, given)
    for key in (*keys, *given):
        if key not in given:
            raise ValueError(f"{where} lacks {key!r}")
        if key not in keys:
            raise ValueError(f"{where} has the unknown key {key!r}")
    return [given[key] for key in keys]


def _list(where: str, given: Any, length: int | None = None) -> list[Any]:
    _expect(isinstance(given, list), where, given)
    if length not in (None, len(given)):
        raise ValueError(f"{where} has a list of {len(given)} where it needs {length}")
    return list(given)


def _texts(where: str, given: Any) -> list[str]:
    _expect(set(map(type, _list(where, given))) <= {str}, where, given)
    return list(given)


def _count(where: str, given: Any) -> int:
    _expect(type(given) is int and given >= 0, where, given)
    return int(given)


def _expect(holds: bool, where: str, found: Any) -> None:
    if not holds:
        raise ValueError(f"{where} can't be {reprlib.repr(found)}")
