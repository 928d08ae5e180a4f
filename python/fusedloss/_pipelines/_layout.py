"""What must stay the same from one batch to the next, for their sums to belong together."""

import itertools
import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fusedloss._engine._call import Call, Shape
from fusedloss._engine._plan import Plan
from fusedloss._inputs import columns_of, dimensions_of
from fusedloss._pipelines._keys import Keys, KeyTypes, common_types
from fusedloss._pipelines._summary import Models, Summary

_BY_POSITION = "or pass plain arrays to pair them by position"


class Place(NamedTuple):
    """Where names were found. `coordinate` is None for a frame's columns or an axis's index."""

    argument: str
    axis: int
    coordinate: str | None = None
    model: str | None = None

    @property
    def title(self) -> str:
        return self.argument if self.model is None else f"{self.argument}[{self.model!r}]"


class Layout(NamedTuple):
    """Whatever a batch doesn't show is None or absent, and suits any other batch."""

    columns: Shape  # Of the cells that are scored apart.
    keys: KeyTypes  # Empty without groups.
    models: Models
    unit: str | None
    dimensions: tuple[str, ...]  # The names of the columns' axes.
    names: Mapping[Place, tuple[str, ...]]

    @classmethod
    def of(cls, summary: Summary) -> "Layout":
        """All that the states and labels show."""
        keys, models, _ = summary
        return cls(summary.columns, () if keys is None else keys.types(), models, None, (), {})

    def named(self, plan: Plan, call: Call) -> "Layout":
        """With the unit and the names that a call's arguments carry."""
        if not (call.labelled or call.models):
            return self
        # The order of the heads matters even when they are pooled.
        first = 1 if self.columns else max(1, len(call.shape) - bool(plan.signature.heads))
        axes = range(first, len(call.shape))
        if not axes and call.unit is None:
            return self
        predicted = call.names[1:-1]
        names = {
            place._replace(model=each.model if argument in predicted else None): tuple(
                map(_as_text, found)
            )
            for each in call.models or [call]
            for argument, given in each.labelled.items()
            for place, found in _names_in(argument, given, call, axes)
        }
        dimensions = tuple(map(str, (call.dims or ())[1 : 1 + len(self.columns)]))
        return self._replace(unit=call.unit, dimensions=dimensions, names=names)

    def arranged(self, new: "Layout", summary: Summary) -> tuple["Layout", Summary]:
        """Another batch, with its keys and its models in our order if they have our names."""
        keys, models, states = summary
        if keys is not None and (places := _places([key.name for key in self.keys], keys.names)):
            keys = Keys(tuple(keys.names[i] for i in places), tuple(keys.labels[i] for i in places))
            new = new._replace(keys=tuple(new.keys[i] for i in places))
        if places := _places(self.models or (), models or ()):
            models, states = self.models, states.take(places, axis=2)
            new = new._replace(models=models)
        return new, Summary(keys, models, states)

    def joined(self, new: "Layout") -> "Layout":
        """The layout of both together, or an error that says how they differ."""
        # The labels 1 and True are equal, but their types aren't.
        if self == new and (not self.keys or _kinds(self.keys) == _kinds(new.keys)):
            return self
        if bool(self.keys) != bool(new.keys):
            had, has = ("groups", "none") if self.keys else ("no groups", "groups")
            raise ValueError(f"the rows so far have {had}, and the new ones have {has}")
        if self.models != new.models:
            had, has = (
                "one plain y_pred" if models is None else f"the models {list(models)}"
                for models in (self.models, new.models)
            )
            raise ValueError(
                f"the rows so far have {had}, and the new ones have {has}: "
                "every batch needs the same models"
            )
        if None not in (self.unit, new.unit) and self.unit != new.unit:
            raise ValueError(
                f"the rows so far are in {self.unit or 'dimensionless'}, and the new ones are in "
                f"{new.unit or 'dimensionless'}: nothing is converted, so bring them to one unit"
            )
        if any(map(str.__ne__, self.dimensions, new.dimensions)):
            raise ValueError(
                f"each row had the dimensions {self.dimensions} so far, and the new ones have "
                f"{new.dimensions}: transpose or rename them, {_BY_POSITION}"
            )
        columns = _common_columns(self.columns, new.columns)
        for old_names, new_names in itertools.product(self.names.items(), new.names.items()):
            _check_names(*old_names, *new_names)
        return Layout(
            columns,
            common_types(self.keys, new.keys),
            self.models,
            new.unit if self.unit is None else self.unit,
            max(self.dimensions, new.dimensions, key=len),
            {**self.names, **new.names},
        )


def _kinds(keys: KeyTypes) -> list[type]:
    return [type(key.like) for key in keys]


def _places(ours: Sequence[Any], theirs: Sequence[Any]) -> list[int]:
    """Where each of our names is among theirs, if they are the same in another order."""
    if tuple(ours) == tuple(theirs) or set(ours) != set(theirs):
        return []
    return list(map(theirs.index, ours))


def _names_in(argument: str, given: Any, call: Call, axes: range) -> Iterator[tuple[Place, Any]]:
    if dimensions_of(given) is None:
        columns = columns_of(given) if 1 in axes else None
        # A frame of one column counts as that column, and a column's name is never compared.
        if columns is not None and len(columns) == call.shape[1] > 1:
            yield Place(argument, 1), columns
        return
    assert call.dims is not None
    wanted = {each: axis for axis, each in enumerate(call.dims) if axis in axes}
    for name, coordinate in getattr(given, "coords", {}).items():
        if not wanted.keys() >= set(coordinate.dims):
            continue
        for each in coordinate.dims:
            if name == each:
                yield Place(argument, wanted[each]), coordinate.to_index().tolist()
            elif each not in given.coords and coordinate.size:
                # One line of a curved grid shows whether it has been flipped or moved.
                line = coordinate.variable.isel({d: 0 for d in coordinate.dims if d != each})
                yield Place(argument, wanted[each], str(name)), line.to_index().tolist()


def _as_text(name: Any) -> str:
    """Text can be stored whatever the name's type, and is the same for 850 and 850.0."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def _check_names(had: Place, old: tuple[str, ...], has: Place, new: tuple[str, ...]) -> None:
    if had.axis != has.axis or had.coordinate != has.coordinate or old == new:
        return
    reordered = Counter(old) == Counter(new)
    # Two arguments may name a column differently, as in "price" and "price_hat".
    if reordered or had == has:
        what = f"{has.coordinate!r} coordinates" if has.coordinate else "columns"
        same = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
        raise ValueError(
            f"the new {has.title} has {'its' if reordered else 'other'} {what}"
            f"{' in a different order' if reordered else ''}: from position {same} of axis "
            f"{has.axis} they are {reprlib.repr(list(new[same:]))}, and {had.title}'s were "
            f"{reprlib.repr(list(old[same:]))} so far. Select them as before, {_BY_POSITION}"
        )


def _common_columns(old: Shape, new: Shape) -> Shape:
    shorter, longer = sorted((old, new), key=len)
    if longer not in (shorter, (*shorter, 1)):
        raise ValueError(
            f"each row of y_pred had shape {old} so far, and the new ones have shape {new}: "
            "the columns are scored apart, so they must stay the same"
        )
    return longer
