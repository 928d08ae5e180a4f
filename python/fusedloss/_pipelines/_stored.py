"""The stored form of an accumulator, for both `to_dict` and pickle. Later releases must read it.

Version 2 names only public things:

    format, version    "fusedloss.Accumulator" and 2
    axis, nan_policy   the constructor's
    undefined          the same
    losses             a list of {name, class, parameters}. A Custom's are its name and its formula,
                       as _losses/formula/_stored.py has it. A Sum's are its terms, a list of
                       {factor, class, parameters}
    data               null before the first batch, and then:
      rows             how many there were
      unit             null, or the target's as text
      columns          the cells that are scored apart, and what the batches called them:
        shape
        dimensions     the names of their axes, as far as they are known
        names          a list of {argument, axis, coordinate, model, labels}, the labels as text
      keys             empty without groups, or as _keys/_stored.py has them. Group i has each key's
                       label i
      models           a list of {name, weight, sums}. A plain prediction is one, whose name is null
        weight         the total weight, as a "total"
        sums           for each loss's name, its statistics in the order of `Pooling.statistics`

The format grows by new types of label, and by new classes of loss, whose parameters may be any
JSON. A reader refuses whatever it doesn't know.

A statistic is {kind: fields}, and a field lists its value in each cell, group by group. The fields
of a "total" are a sum and its rounding error. "largest" has one field. "spread" has a weight, a
mean and a sum of squared deviations, each with its rounding error. A "joint spread" has the
prediction's mean and a sum of products in their place, and then the target's mean. A "count" has
the number of the last head that counted, or 1 without heads, and that head's count. Numbers that
JSON lacks are the strings "inf", "-inf" and "nan".

Version 1 had the shape alone as `columns`, null or {type, labels} as `groups`, and `weight` and
`sums` directly in `data`. It had no `undefined`.
"""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from fusedloss._engine._description import Statistic
from fusedloss._engine._plan import Plan
from fusedloss._inputs import Floats
from fusedloss._losses.loss import Loss, read_loss, write_loss
from fusedloss._pipelines._keys import read_keys, require_json_labels, write_keys
from fusedloss._pipelines._layout import Layout, Place
from fusedloss._pipelines._possible import check_possible, check_weights
from fusedloss._pipelines._scoring import Scoring
from fusedloss._pipelines._summary import Summary, check_names
from fusedloss._pipelines._tally import Seen

FORMAT = "fusedloss.Accumulator"
VERSION = 2

_KINDS = {"total": "total", "largest": "largest", "variance": "spread"}  # By reducer.
_KINDS |= {"covariance": "joint spread", "count": "count"}
_NON_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def write(scoring: Scoring, seen: Seen | None) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "axis": scoring.axis,
        "nan_policy": scoring.nan_policy,
        "undefined": scoring.undefined,
        "losses": [{"name": name} | write_loss(loss) for name, loss in scoring.losses.items()],
        "data": None if seen is None else _write_data(scoring.plan, seen),
    }


def read(state: Any) -> tuple[Scoring, Seen | None]:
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
    require_json_labels(data["keys"] if data else [], error)


def _write_data(plan: Plan, seen: Seen) -> dict[str, Any]:
    rows, layout, (keys, models, states) = seen
    if keys is not None:
        order = keys.order()
        keys, states = keys.take(order), states.take(order, axis=1)
    own = (
        {None: states}
        if models is None
        else dict(zip(models, np.moveaxis(states, 2, 0), strict=True))
    )
    return {
        "rows": rows,
        "unit": layout.unit,
        "columns": {
            "shape": list(layout.columns),
            "dimensions": list(layout.dimensions),
            "names": [at._asdict() | {"labels": list(own)} for at, own in layout.names.items()],
        },
        "keys": [] if keys is None else write_keys(keys),
        "models": [{"name": name} | _write_states(plan, each) for name, each in own.items()],
    }


def _write_states(plan: Plan, states: Floats) -> dict[str, Any]:
    cells = states.reshape(len(states), states[0].size)
    sums = {
        name: [
            {_KINDS[s.reducer]: _write_fields(cells[plan.fields[s]])} for s in m.pooling.statistics
        ]
        for name, m in plan.measures.items()
    }
    return {"weight": {"total": _write_fields(cells[plan.fields[None]])}, "sums": sums}


def _write_fields(fields: Floats) -> list[list[Any]]:
    return [
        field.tolist() if np.isfinite(field).all() else list(map(_write_scalar, field.tolist()))
        for field in fields
    ]


def _write_scalar(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _from_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """The same state as version 2. It has no names or unit, so the next batch sets them."""
    _expect("undefined" not in state, "version 1's undefined", state.get("undefined"))
    state = {**state, "version": 2, "undefined": "raise"}
    if state.get("data") is None:
        return state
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
    return state | {"data": data}


def _read_version_2(state: Mapping[str, Any]) -> tuple[Scoring, Seen | None]:
    keys = ("format", "version", "axis", "nan_policy", "undefined", "losses", "data")
    _, version, axis, nan_policy, undefined, listed, data = _entries("the state", state, keys)
    _expect(version == 2, "version", version)
    _expect(axis is None or _count("axis", axis) == 0, "axis", axis)
    losses = dict(map(_read_loss, _list("losses", listed)))
    _expect(len(losses) == len(listed), "losses", listed)
    scoring = Scoring(losses, axis, nan_policy, undefined)
    return scoring, None if data is None else _read_data(scoring, data)


def _read_data(scoring: Scoring, data: Any) -> Seen:
    entries = ("rows", "unit", "columns", "keys", "models")
    rows, unit, columns, stored_keys, stored_models = _entries("data", data, entries)
    _expect(unit is None or type(unit) is str, "unit", unit)
    sums = _read_models(stored_models)
    models = None if None in sums else tuple(sums)
    plan = scoring.plan_of(models)
    keys = read_keys(stored_keys) if _list("keys", stored_keys) else None
    check_names(plan, () if keys is None else keys.names)

    shape, dimensions, names = _entries("columns", columns, ("shape", "dimensions", "names"))
    shape = [_count("columns", length) for length in _list("columns", shape)]
    _expect(not shape or scoring.axis == 0 or plan.by_column, "columns", shape)
    _expect(not shape or plan.signature.heads in (None, shape[-1]), "columns", shape)
    _expect(len(_texts("dimensions", dimensions)) <= len(shape), "dimensions", dimensions)
    named = dict(_read_names(plan, shape, entry) for entry in _list("names", names))
    _expect(len(named) == len(names), "names", names)

    cells = (1 if keys is None else len(keys), *shape)
    states = [_read_states(plan, name, *own, math.prod(cells)) for name, own in sums.items()]
    check_weights(plan, dict(zip(sums, states, strict=True)))
    # Every group has a row, and every row a group.
    fewest = int(states[0][0].any()) if keys is None else len(keys)
    _expect(_count("rows", rows) >= fewest and (cells[0] > 0 or rows == 0), "rows", rows)
    states = [own.reshape(len(own), *cells) for own in states]
    summary = Summary(keys, models, states[0] if models is None else np.stack(states, axis=2))
    layout = Layout.of(summary)._replace(unit=unit, dimensions=tuple(dimensions), names=named)
    return Seen(rows, layout, summary)


def _read_models(stored: Any) -> dict[Any, tuple[Any, Any]]:
    """Each model's weight and sums as they are stored, by its name."""
    _expect(bool(_list("models", stored)), "models", stored)
    models: dict[Any, tuple[Any, Any]] = {}
    for model in stored:
        name, weight, sums = _entries("a model", model, ("name", "weight", "sums"))
        plain = name is None and len(stored) == 1
        _expect(plain or (type(name) is str and name not in models), "a model's name", name)
        models[name] = weight, sums
    return models


def _read_names(plan: Plan, shape: list[int], entry: Any) -> tuple[Place, tuple[str, ...]]:
    *place, labels = _entries("names", entry, (*Place._fields, "labels"))
    argument, axis, coordinate, model = place
    _expect(argument in plan.signature.names, "a named argument", argument)
    owners = plan.models if argument in plan.signature.names[1:-1] else None
    _expect(model in (owners or (None,)), "a named argument's model", model)
    _expect(coordinate is None or type(coordinate) is str, "a coordinate", coordinate)
    _expect(
        _count("a named axis", axis) > 0 and (not shape or axis <= len(shape)), "a named axis", axis
    )
    length = shape[axis - 1] if shape else plan.signature.heads
    _expect(len(_texts("names", labels)) == length, "names", labels)
    return Place(*place), tuple(labels)


def _read_loss(entry: Any) -> tuple[str, Loss]:
    name, class_name, parameters = _entries("a loss", entry, ("name", "class", "parameters"))
    return name, read_loss(class_name, parameters)


def _read_states(plan: Plan, model: str | None, weight: Any, sums: Any, cells: int) -> Floats:
    try:
        return _states_of(plan, weight, sums, cells)
    except ValueError as error:
        if model is None:
            raise
        raise ValueError(f"in the model {model!r}, {error}") from None


def _states_of(plan: Plan, weight: Any, sums: Any, cells: int) -> Floats:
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
