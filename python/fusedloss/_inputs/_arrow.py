"""Reads Arrow arrays and tables."""

import sys
from typing import Any

import numpy as np

from fusedloss._inputs._arrays import (
    Input,
    Masked,
    all_missing,
    as_columns,
    concatenated,
    not_real,
    ragged,
    with_mask,
)


def from_arrow(name: str, given: Any) -> Input:
    """Nulls are missing. A column of lists, all of one length, is a matrix."""
    pa = sys.modules["pyarrow"]
    if isinstance(given, pa.Array):
        return _from_array(name, given, pa)
    if isinstance(given, pa.ChunkedArray):
        if not given.num_chunks or pa.types.is_nested(given.type):
            return _from_array(name, given.combine_chunks(), pa)
        return concatenated([_from_array(name, chunk, pa) for chunk in given.chunks])
    if isinstance(given, pa.Table | pa.RecordBatch):
        labelled = zip(given.column_names, given.columns, strict=True)
        columns = [from_arrow(f"{name}[{label!r}]", column) for label, column in labelled]
        return as_columns(name, columns, given.num_rows)
    if isinstance(given, pa.Scalar):
        row = _from_array(name, pa.repeat(given, 1), pa)
        return row.reshape(row.shape[1:])
    return np.asarray(given)


def _from_array(name: str, array: Any, pa: Any) -> Input:
    kind, types = array.type, pa.types
    if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
        if not array.null_count:
            return np.asarray(array.to_numpy(zero_copy_only=False))
        # The same memory without its validity bitmap, which Arrow will hand over as a view.
        values = pa.Array.from_buffers(
            kind, len(array), [None, array.buffers()[1]], 0, array.offset
        )
        return Masked(values.to_numpy(zero_copy_only=False), _nulls(array))
    if types.is_decimal(kind):
        # The direct cast is not correctly rounded.
        return _from_array(name, array.cast(pa.large_string()).cast(pa.float64()), pa)
    if types.is_dictionary(kind):
        return _from_array(name, array.dictionary_decode(), pa)
    if types.is_null(kind):
        return all_missing((len(array),))
    if types.is_list(kind) or types.is_large_list(kind):
        widths = array.value_lengths().drop_null().unique().to_pylist() or [1]
        if len(widths) > 1:
            raise ragged(name, (widths[0],), (widths[1],))
        return _from_array(name, array.cast(pa.list_(kind.value_type, widths[0])), pa)
    if types.is_fixed_size_list(kind):
        width = kind.list_size
        items = _from_array(name, array.values.slice(array.offset * width, len(array) * width), pa)
        rows = items.reshape((len(array), width, *items.shape[1:]))
        return with_mask(rows, _nulls(array)) if array.null_count else rows
    raise not_real(name, f"Arrow's {kind}")


def _nulls(array: Any) -> Any:
    bitmap = np.frombuffer(array.buffers()[0], np.uint8)
    first_byte, first_bit = divmod(array.offset, 8)
    bits = ~bitmap[first_byte : (array.offset + len(array) + 7) // 8]
    return np.unpackbits(bits, bitorder="little")[first_bit:][: len(array)].view(np.bool_)
