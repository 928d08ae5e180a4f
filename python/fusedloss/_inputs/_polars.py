"""Reads Polars columns and frames."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fusedloss._inputs._arrays import Input, Masked, all_missing, as_columns, not_real, ragged

Reader = Callable[[str, Any], Input]


def from_polars(name: str, given: Any, read: Reader) -> Input:
    """Nulls are missing. `read` converts the parts of a frame."""
    pl = sys.modules["polars"]
    if isinstance(given, pl.Series):
        return _from_series(name, given, read, pl)
    if isinstance(given, pl.DataFrame):
        kinds = set(given.dtypes)
        if len(kinds) == 1 and kinds.pop().is_float():
            return np.asarray(given.to_numpy())  # A view, if the columns lie end to end.
        columns = [read(f"{name}[{column.name!r}]", column) for column in given.get_columns()]
        return as_columns(name, columns, given.height)
    if isinstance(given, pl.LazyFrame):
        raise TypeError(f"{name} is a lazy Polars frame: call .collect() first")
    raise TypeError(f"{name} must be a Polars Series or DataFrame, not {type(given).__name__}")


def _from_series(name: str, series: Any, read: Reader, pl: Any) -> Input:
    kind = series.dtype
    if kind.is_float():
        # Polars fills nulls much faster than it converts them.
        return np.asarray((series.fill_null(np.nan) if series.null_count() else series).to_numpy())
    if kind.is_decimal():  # Not every release rounds the direct cast correctly.
        return read(name, series.cast(pl.String).cast(pl.Float64))
    if str(kind) in ("Int128", "UInt128"):
        return read(name, series.cast(pl.Float64))
    if kind.is_integer() or kind == pl.Boolean:
        if not series.null_count():
            return np.asarray(series.to_numpy())
        # Left to itself, Polars would change the dtype to make room for NaN.
        return Masked(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    if kind == pl.Null:
        return all_missing((len(series),))
    if kind == pl.Object:
        return Masked(series.to_numpy(), series.is_null().to_numpy())
    if kind == pl.List:
        widths = series.list.len().drop_nulls().unique(maintain_order=True).to_list() or [1]
        if len(widths) > 1:
            raise ragged(name, (widths[0],), (widths[1],))
        return read(name, series.list.to_array(widths[0]))
    if kind == pl.Array:
        if series.null_count() or not len(series) * kind.size:
            columns = [read(name, series.arr.get(i)) for i in range(kind.size)]
            return as_columns(name, columns, len(series))
        items = read(name, series.arr.explode())
        return items.reshape((len(series), kind.size, *items.shape[1:]))
    raise not_real(name, f"Polars' {kind}")
