"""Reads `groups` as one integer a row."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._labels import factorise
from fusedloss._inputs import check_labels, columns_of
from fusedloss._inputs._arrays import library_of
from fusedloss._pipelines._keys._columns import read_column
from fusedloss._pipelines._keys._labels import Source
from fusedloss._pipelines._keys._table import Keys


class Coded(NamedTuple):
    """`codes` are equal where all the keys' labels are, and `keys_of` gives those of some codes.

    The codes may have any integer or boolean dtype and any stride, and may be the caller's own
    data. They lie in `known`, if it is given, but `keys_of` takes only codes that occur.
    """

    codes: NDArray[Any]
    keys_of: Callable[[NDArray[Any]], Keys]
    known: range | None = None
    is_dense: bool = False

    def dense(self) -> "Coded":
        """With contiguous int32 codes from 0 up, in any order, that all occur."""
        if self.is_dense:
            return self
        codes, rows = factorise(self.codes)
        return Coded(codes, self.keys_of(self.codes[rows]).take, range(len(rows)), is_dense=True)

    def numbered(self) -> tuple[NDArray[np.int32], Keys]:
        """The distinct rows of labels in any order, after each row's place among them."""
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
    read = [read_column(column, Source(argument, name)) for name, column in columns.items()]
    if len(read) == 1:
        (only,) = read
        return Coded(only.codes, lambda codes: Keys(names, (only.labels_of(codes),)), only.known)
    for name, column in zip(names, read, strict=True):
        if len(column.codes) != len(read[0].codes):
            raise ValueError(
                f"{Source(argument, names[0])} has {len(read[0].codes)} labels and "
                f"{Source(argument, name)} has {len(column.codes)}: each key needs one label a row"
            )
    codes = np.zeros(len(read[0].codes), np.int32)
    for column in read:
        own, rows = factorise(column.codes)
        codes, rows = factorise(codes.astype(np.int64) * len(rows) + own)
    keys = Keys(names, tuple(column.labels_of(column.codes[rows]) for column in read))
    return Coded(codes, keys.take, range(len(keys)), is_dense=True)


def key_columns(given: Any, argument: str = "groups") -> dict[str | None, Any]:
    """Each key's column as the caller holds it, by name. `read_groups` takes this dict too."""
    library = library_of(given.__class__)
    if library == "pandas" and isinstance(given, sys.modules["pandas"].MultiIndex):
        categorical = sys.modules["pandas"].Categorical.from_codes
        names = [f"level_{i}" if name is None else name for i, name in enumerate(given.names)]
        columns = list(map(categorical, given.codes, given.levels))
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
    if len(names) == 1 and not isinstance(names[0], str):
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
