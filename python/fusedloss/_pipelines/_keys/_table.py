"""A table of distinct rows of labels."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._labels import factorise
from fusedloss._pipelines._keys._labels import Labels
from fusedloss._pipelines._keys._types import UNNAMED, KeyType, KeyTypes, common_types


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Keys:
    """A row for each group, and `labels` for each key. A bare column's name is None.

    With no keys, all the data is one group. Nothing may write to the arrays.
    """

    names: tuple[str | None, ...]
    labels: tuple[Labels, ...]

    @classmethod
    def from_identities(cls, types: KeyTypes, identities: Sequence[Any]) -> "Keys":
        """The way back from `identities`. `types` are the `common_types` of all their batches."""
        if len(types) == 1:
            columns = [identities]
        else:
            columns = list(zip(*identities, strict=True)) or [()] * len(types)
        return cls(tuple(key.name for key in types), tuple(map(KeyType.labels, types, columns)))

    def __len__(self) -> int:
        return len(self.labels[0].values) if self.labels else 1

    @property
    def shown_names(self) -> tuple[str, ...]:
        """The names of the result's columns."""
        return tuple(UNNAMED if name is None else name for name in self.names)

    def types(self) -> KeyTypes:
        return tuple(map(KeyType.of, self.names, self.labels))

    def take(self, rows: NDArray[Any]) -> "Keys":
        """Some rows, by position or by mask."""
        return Keys(self.names, tuple(labels.take(rows) for labels in self.labels))

    def select(self, names: Sequence[str]) -> tuple["Keys", NDArray[np.int32]]:
        """The distinct rows of some keys, by their shown names, and each row's place among them."""
        shown = self.shown_names
        for position, name in enumerate(names):
            if name not in shown:
                raise ValueError(f"there is no key {name!r}: the keys are {list(shown)}")
            if name in names[:position]:
                raise ValueError(f"the key {name!r} is named twice")
        places = list(map(shown.index, names))
        some = Keys(tuple(self.names[i] for i in places), tuple(self.labels[i] for i in places))
        if not places:
            return some, np.zeros(len(self), np.int32)
        codes, rows = factorise(np.fromiter(some.identities(), object, len(self)))
        return some.take(rows), codes

    def order(self) -> NDArray[np.intp]:
        """The rows, sorted by the first key and then the next."""
        identities = self.identities()
        return np.array(sorted(range(len(self)), key=identities.__getitem__), np.intp)

    def columns(self, rows: NDArray[Any] | None = None) -> dict[str, NDArray[Any]]:
        """The result's columns: new arrays of all the rows, or of `rows`, which may repeat."""
        taken = self.take(np.arange(len(self)) if rows is None else rows)
        return dict(zip(self.shown_names, map(Labels.shown, taken.labels), strict=True))

    def identities(self) -> list[Any]:
        """Something hashable for each row, the same from any library, batch or unit of time.

        They are only comparable between tables that `common_types` accepts.
        """
        columns = [labels.identities() for labels in self.labels]
        if len(columns) == 1:
            return columns[0]
        return list(zip(*columns, strict=True)) if columns else [()]

    def find(self, other: "Keys") -> NDArray[np.intp]:
        """Where each of the other's rows is in this table, or -1. Raises as `common_types` does."""
        common_types(self.types(), other.types())
        places = dict(zip(self.identities(), itertools.count()))
        found = map(places.get, other.identities(), itertools.repeat(-1))
        return np.fromiter(found, np.intp, len(other))
