"""A user's frame: its columns by name, and a new frame of its kind."""

import reprlib
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._labels import Codes
from fusedloss._inputs import Floats, Input, as_input, columns_of
from fusedloss._inputs._arrays import is_lazy, library_of
from fusedloss._pipelines._keys import Keys, read_groups
from fusedloss._pipelines._summary import MODEL

_listing = reprlib.Repr()
_listing.maxlist, _listing.maxstring = 200, 200


class Frame:
    """A pandas, Polars or Arrow frame. Errors call it `argument`."""

    def __init__(self, argument: str, given: Any) -> None:
        self.argument, self._given = argument, given
        self._library = library_of(given.__class__)
        if is_lazy(given) or (self._library == "polars" and hasattr(given, "collect")):
            method = "collect" if self._library == "polars" else "compute"
            raise TypeError(f"{argument} is a lazy frame: call .{method}() first")
        names = columns_of(given) if self._library in ("pandas", "polars", "pyarrow") else None
        if names is None:
            raise TypeError(
                f"{argument} must be a pandas, Polars or Arrow frame, not a {type(given).__name__}"
            )
        self.names = list(names)

    def label(self, name: Hashable) -> str:
        """What errors call a column."""
        return f"{self.argument}[{name!r}]"

    def column(self, name: Hashable, role: str) -> Any:
        """The one column of that name, which the argument `role` asks for."""
        count = self.names.count(name)
        if count > 1:
            raise ValueError(
                f"{self.argument} has {count} columns called {name!r}: drop all but one"
            )
        if not count:
            indexed = self._library == "pandas" and name in self._given.index.names
            raise ValueError(
                f"{self.argument} has no column {name!r} for {role}: its columns are "
                f"{_listing.repr(self.names)}"
                + (". That one is in the index, so call .reset_index() first" if indexed else "")
            )
        return self._given[name]

    def numbers(self, name: Hashable, role: str) -> tuple[Any, Input]:
        """A column with one number a row, as it is and as the kernels read it."""
        column = self.column(name, role)
        values = as_input(self.label(name), column)
        if len(values.shape) != 1:
            raise ValueError(f"{self.label(name)} must hold one number a row, not lists")
        return column, values

    def numbered(self, **names: Hashable) -> tuple[Codes, Keys]:
        """Each row's place among the sorted distinct rows of some columns, and those."""
        columns = {str(name): self.column(name, role) for role, name in names.items()}
        return read_groups(columns, self.argument).numbered()

    def table(
        self,
        keys: Sequence[str],
        rows: NDArray[Any],
        models: Sequence[str],
        scores: Mapping[str, Floats],
    ) -> Any:
        """The keys of each of `rows` once for each model, and then the models and the scores.

        Each of `scores` is (rows, models).
        """
        scores = {name: values.ravel() for name, values in scores.items()}
        turns = np.tile(np.arange(len(models), dtype=np.uint32), len(rows))
        rows = np.repeat(rows, len(models))
        library = sys.modules[str(self._library)]
        if self._library == "pandas":
            taken = {key: self._given[key].take(rows).reset_index(drop=True) for key in keys}
            names = library.Series(models).take(turns).reset_index(drop=True)
            return library.DataFrame({**taken, MODEL: names, **scores}, copy=False)
        if self._library == "polars":
            taken = {key: self._given[key].gather(rows) for key in keys}
            return library.DataFrame(
                {**taken, MODEL: library.Series(models).gather(turns), **scores}
            )
        taken = {key: _arrow_rows(self._given[key], rows, library) for key in keys}
        columns = {**taken, MODEL: library.array(models).take(turns), **scores}
        return type(self._given).from_pydict(columns)


def _arrow_rows(column: Any, rows: NDArray[Any], pa: Any) -> Any:
    if not (pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type)):
        return column.take(rows)
    # Arrow can't take from these, in which Polars hands over its text.
    distinct, places = np.unique(rows, return_inverse=True)
    labels = np.array([column[row].as_py() for row in distinct.tolist()], object)
    return pa.array(labels[places], column.type)
