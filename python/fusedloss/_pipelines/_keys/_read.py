"""Reads `groups` as one integer a row."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._labels import Codes, factorise_numbers, recode
from fusedloss._inputs import check_labels, columns_of
from fusedloss._inputs._arrays import library_of
from fusedloss._pipelines._keys._columns import Integers, number_column, read_column
from fusedloss._pipelines._keys._labels import Numbered, Source
from fusedloss._pipelines._keys._table import Keys, number_together


class Coded(NamedTuple):
    """`codes` are equal where all the keys' labels are, and `keys_of` gives those of some codes.

    The codes may have any integer or boolean dtype and any stride, and may be the caller's own
    data. They lie in `known`, if it is given, but `keys_of` takes only codes that occur.
    """

    codes: NDArray[Any]
    keys_of: Callable[[NDArray[Any]], Keys]
    known: range | None = None
    is_dense: bool = False

    @classmethod
    def of(cls, codes: Codes, keys: Keys) -> "Coded":
        return cls(codes, keys.take, range(len(keys)), is_dense=True)

    def dense(self) -> "Coded":
        """With contiguous int32 codes from 0 up that all occur, in the order of their labels."""
        if self.is_dense:
            return self
        codes, used = factorise_numbers([self.codes])
        keys = self.keys_of(used)
        assert keys.ranks is not None
        recode(codes, keys.ranks)
        return Coded.of(codes, keys.take(keys.order()))

    def numbered(self) -> tuple[Codes, Keys]:
        """Each row's place among the sorted distinct rows of labels, and those."""
        dense = self.dense()
        assert dense.known is not None
        return dense.codes, dense.keys_of(np.arange(len(dense.known)))


def read_groups(given: Any, argument: str = "groups") -> Coded:
    """The codes of a column, a frame, a mapping of names to columns, or a MultiIndex.

    A missing label is an `InputError` for `argument`.
    """
    columns = key_columns(given, argument)
    names = tuple(columns)
    if len(names) > 1:
        check_labels(labelled_keys(columns, argument))
        return Coded.of(*number_together(names, _of_one_length(columns, argument)))
    column = read_column(columns[names[0]], Source(argument, names[0]))
    if not isinstance(column, Integers):
        return Coded.of(*number_together(names, [column]))

    def keys_of(codes: NDArray[Any]) -> Keys:
        ranks, labels = column.ranked(codes)
        return Keys(names, (labels.take(ranks),), ranks)

    return Coded(column.values, keys_of, column.known)


def key_columns(given: Any, argument: str = "groups") -> dict[str | None, Any]:
    """Each key's column as the caller holds it, by name. `read_groups` takes this dict too."""
    library = library_of(given.__class__)
    if library == "pandas" and isinstance(given, sys.modules["pandas"].MultiIndex):
        names = [f"level_{i}" if name is None else name for i, name in enumerate(given.names)]
        columns = [_level(given, i) for i in range(given.nlevels)]
    elif isinstance(given, Mapping):
        names, columns = list(given), list(given.values())
    elif library != "xarray" and (listed := columns_of(given)) is not None:
        names = listed
        if library == "pandas":
            columns = [column for _, column in given.items()]
        else:
            columns = given.get_columns() if library == "polars" else given.columns
    else:
        return {None: given}
    if not names:
        raise ValueError(f"{argument} has no keys: it needs a column of labels, or must be None")
    # For want of a name, pandas calls a column 0 and Polars calls it "".
    if len(names) == 1 and not (isinstance(names[0], str) and names[0]):
        return {None: columns[0]}
    for position, name in enumerate(names):
        if not isinstance(name, str):
            raise TypeError(
                f"{argument} has a key called {name!r}, but the keys name the result's columns, "
                "so their names must be strings"
            )
        if name in names[:position]:
            raise ValueError(f"{argument} has two keys called {name!r}: rename or drop one")
    return dict(zip(map(str.__str__, names), columns, strict=True))


def labelled_keys(given: Any, argument: str = "groups") -> dict[str, Any]:
    """The keys as arguments for `check_labels`, which compares their indexes with the data's."""
    columns = key_columns(given, argument)
    if isinstance(given, Mapping):
        return {str(Source(argument, name)): column for name, column in columns.items()}
    return {argument: next(iter(columns.values()))}  # A frame's columns share their index.


def _of_one_length(columns: dict[str | None, Any], argument: str) -> Iterator[Numbered]:
    first, rows = Source(argument, next(iter(columns))), None
    for name, given in columns.items():
        column = number_column(given, Source(argument, name))
        if rows not in (None, len(column.codes)):
            raise ValueError(
                f"{first} has {rows} labels and {Source(argument, name)} has {len(column.codes)}: "
                "each key needs one label a row"
            )
        rows = len(column.codes)
        yield column
        del column  # The next key's codes can then reuse the memory.


def _level(index: Any, number: int) -> Any:
    """A level is a categorical already, unless it holds what no category may be."""
    if index.levels[number].hasnans:
        return index.get_level_values(number)
    categorical = sys.modules["pandas"].Categorical
    return categorical.from_codes(index.codes[number], index.levels[number], validate=False)
