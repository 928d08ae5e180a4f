"""A table of distinct rows of labels."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._labels import Codes, factorise_numbers, first_rows, pair_codes
from fusedloss._pipelines._keys._labels import Labels, Numbered
from fusedloss._pipelines._keys._types import UNNAMED, KeyType, KeyTypes, common_types

Names = tuple[str | None, ...]


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Keys:
    """A row for each group, and `labels` for each key. A bare column's name is None.

    With no keys, all the data is one group. Nothing may write to the arrays. `ranks`, if they are
    known, sort as the rows do.
    """

    names: Names
    labels: tuple[Labels, ...]
    ranks: Codes | None = None

    @classmethod
    def from_identities(cls, types: KeyTypes, identities: Sequence[Any]) -> "Keys":
        """The way back from `identities`. `types` are the `common_types` of all their batches."""
        if len(types) == 1:
            columns = [identities]
        else:
            columns = list(zip(*identities, strict=True)) or [()] * len(types)
        return cls(tuple(key.name for key in types), tuple(map(KeyType.labels, types, columns)))

    @classmethod
    def concatenated(cls, types: KeyTypes, tables: Sequence["Keys"]) -> "Keys":
        """The rows of one or more tables in their `common_types`. Any repeats stay."""
        parts = zip(*(table.labels for table in tables), strict=True)
        return cls(tuple(key.name for key in types), tuple(map(KeyType.concatenated, types, parts)))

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
        if len(rows) == len(self) and rows.dtype != np.bool_ and _counts_up(rows):
            return self
        ranks = None if self.ranks is None else self.ranks[rows]
        return Keys(self.names, tuple(labels.take(rows) for labels in self.labels), ranks)

    def select(self, names: Sequence[str]) -> tuple["Keys", Codes]:
        """The distinct rows of some keys, by their shown names, and each row's place among them."""
        shown = self.shown_names
        for position, name in enumerate(names):
            if name not in shown:
                raise ValueError(f"there is no key {name!r}: the keys are {list(shown)}")
            if name in names[:position]:
                raise ValueError(f"the key {name!r} is named twice")
        places = list(map(shown.index, names))
        if not places:
            return Keys((), ()), np.zeros(len(self), np.int32)
        columns = (self.labels[i].numbered() for i in places)
        codes, keys = number_together(tuple(self.names[i] for i in places), columns)
        return keys, codes

    def order(self) -> NDArray[np.intp]:
        """The rows, sorted by the first key and then the next."""
        ranks = self._codes() if self.ranks is None else self.ranks
        if _counts_up(ranks):
            return np.arange(len(self))
        return first_rows(factorise_numbers([ranks])[0], len(self))

    def columns(self, repeats: int = 1) -> dict[str, NDArray[Any]]:
        """The result's columns: new arrays, with each row so many times."""
        shown = (labels.shown().repeat(repeats) for labels in self.labels)
        return dict(zip(self.shown_names, shown, strict=True))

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
        if not self.labels and not other.labels:
            return np.zeros(1, np.intp)
        codes = Keys.concatenated(common_types(self.types(), other.types()), [self, other])._codes()
        return first_rows(codes[: len(self)], len(codes))[codes[len(self) :]]

    def _codes(self) -> Codes:
        if not self.labels:
            return np.zeros(1, np.int32)
        return _paired(map(Labels.numbered, self.labels))[0]


def number_together(names: Names, columns: Iterable[Numbered]) -> tuple[Codes, Keys]:
    """Each row's place among the sorted distinct rows of one or more keys, and those.

    It overwrites the first column's codes, and holds one other column's at a time.
    """
    codes, steps = _paired(columns)
    labels: list[Labels] = []
    rows = None
    for own, pairs in reversed(steps):
        if pairs is None:
            labels.append(own if rows is None else own.take(rows))
        else:
            rows, places = np.divmod(pairs if rows is None else pairs[rows], len(own.values))
            labels.append(own.take(places))
    return codes, Keys(names, tuple(labels[::-1]), np.arange(len(labels[0].values), dtype=np.int32))


def _paired(columns: Iterable[Numbered]) -> tuple[Codes, list[tuple[Labels, NDArray[Any] | None]]]:
    """Also gives each key's labels, and the pairs that it forms with the keys before it."""
    later = iter(columns)
    codes, labels = next(later)
    steps: list[tuple[Labels, NDArray[Any] | None]] = [(labels, None)]
    count = len(labels.values)
    for more, labels in later:
        pairs = pair_codes(codes, count, more, len(labels.values))
        steps.append((labels, pairs))
        count = len(pairs)
        del more  # The next key's codes can then reuse the memory.
    return codes, steps


def _counts_up(integers: NDArray[Any]) -> bool:
    return bool((integers == np.arange(len(integers), dtype=np.int32)).all())
