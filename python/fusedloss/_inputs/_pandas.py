"""Reads pandas columns, indexes and frames."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fusedloss._inputs._arrays import REAL_TYPES, Input, Masked, all_missing, as_columns, not_real
from fusedloss._inputs._arrow import from_arrow

Reader = Callable[[str, Any], Input]


def from_pandas(name: str, given: Any, read: Reader) -> Input:
    """What pandas counts as null is missing. `read` converts the parts of a frame."""
    pd = sys.modules["pandas"]
    if isinstance(given, pd.DataFrame):
        return _from_frame(name, given, read)
    if isinstance(given, pd.Series | pd.Index):
        if _is_real(given.dtype):
            return np.asarray(given.values)
        if isinstance(given, pd.MultiIndex):
            raise not_real(name, "the tuples of a MultiIndex")
        given = given.to_numpy() if isinstance(given.dtype, np.dtype) else given.array
    elif not isinstance(given, pd.api.extensions.ExtensionArray):
        return np.asarray(given)

    if isinstance(given, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        # Every public way to these two copies them.
        return Masked(given._data, given._mask) if given._mask.any() else np.asarray(given._data)
    if isinstance(given.dtype, pd.StringDtype):
        raise not_real(name, f"text ({given.dtype})")
    if isinstance(given, pd.arrays.ArrowExtensionArray):
        return from_arrow(name, given.__arrow_array__())
    if isinstance(given, pd.Categorical):
        return _from_categorical(name, given, read)
    if isinstance(given, pd.arrays.SparseArray):
        return _from_sparse(given)
    if hasattr(given.dtype, "units"):  # pint's extension.
        return read(name, given.numpy_data)
    if given.dtype.kind in "mM":
        raise not_real(name, f"dates or durations ({given.dtype})")
    values = np.asarray(given)
    return Masked(values, pd.isna(values)) if values.dtype.kind == "O" else values


def _is_real(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.num in REAL_TYPES


def _from_frame(name: str, frame: Any, read: Reader) -> Input:
    dtypes = set(frame.dtypes.to_numpy())
    if dtypes and all(map(_is_real, dtypes)):
        return np.asarray(frame.to_numpy(np.result_type(*dtypes)))
    columns = [read(f"{name}[{label!r}]", column) for label, column in frame.items()]
    return as_columns(name, columns, len(frame))


def _from_categorical(name: str, column: Any, read: Reader) -> Input:
    if not len(column.categories):
        return all_missing(column.shape)
    categories = read(f"{name}.categories", column.categories)
    # No category is null, so a mask on them hides nothing.
    values = (categories.values if isinstance(categories, Masked) else categories)[column.codes]
    missing = column.codes < 0
    return Masked(values, missing) if missing.any() else values


def _from_sparse(column: Any) -> Input:
    # NumPy's conversion would widen float32, and turn integers beside a null into objects.
    missing = np.asarray(column.isna())
    values = np.zeros(column.shape, column.dtype.subtype)
    values[~missing] = np.asarray(column[~missing])
    return Masked(values, missing) if missing.any() else values
