"""Brings a matrix of features into a form that the extension reads, and finds its bad elements."""

import copy
import math
import sys
from typing import Any

import numpy as np

from fusedloss._inputs import Element, InputError, Masked, as_float64, as_input

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))
# So many elements are searched at a time.
_CHUNK = 1 << 16


def as_matrix(given: Any) -> Any:
    """float32 or float64: an array whose rows or columns are contiguous, or SciPy's CSR."""
    sparse = sys.modules.get("scipy.sparse")
    is_sparse = sparse is not None and sparse.issparse(given)
    matrix = given if is_sparse else as_input("X", given)
    if len(matrix.shape) != 2:
        raise ValueError(
            f"X has shape {matrix.shape}, but it needs two axes: a row for each target, and a "
            "column for each feature"
        )
    return _as_csr(matrix) if is_sparse else _as_dense(matrix)


def check_structure(matrix: Any) -> None:
    """Refuse a sparse matrix whose indices SciPy's own loops would follow out of bounds."""
    rows, columns = matrix.shape
    if matrix.format == "coo":
        sound = all(
            len(each) == len(matrix.data) and _within(each, length)
            for each, length in ((matrix.row, rows), (matrix.col, columns))
        )
    elif matrix.format in ("csr", "csc", "bsr"):
        if matrix.format == "bsr":
            rows, columns = rows // matrix.blocksize[0], columns // matrix.blocksize[1]
        lines, length = (columns, rows) if matrix.format == "csc" else (rows, columns)
        starts = matrix.indptr
        sound = (
            starts.shape == (lines + 1,)
            and starts[0] == 0
            and starts[-1] <= len(matrix.indices) == len(matrix.data)
            and (starts[:-1] <= starts[1:]).all()
            and _within(matrix.indices[: starts[-1]], length)
        )
    elif matrix.format == "lil":
        sound = len(matrix.rows) == len(matrix.data) == rows and all(
            len(places) == len(values)
            for places, values in zip(matrix.rows, matrix.data, strict=True)
        )
    else:
        sound = matrix.format != "dia" or len(matrix.offsets) == len(matrix.data)
    if not sound:
        raise ValueError("X is a malformed sparse matrix: its indices don't fit its shape and data")


def refuse_bad_feature(matrix: Any) -> None:
    """Raise for the first element that is missing or infinite, if there is one."""
    if isinstance(matrix, np.ndarray):
        step = _CHUNK // max(matrix.shape[1], 1) + 1
        for first in range(0, len(matrix), step):
            if not (finite := np.isfinite(matrix[first : first + step])).all():
                row, column = divmod(int(finite.argmin()), matrix.shape[1])
                raise _bad_feature(first + row, column, matrix[first + row, column])
        return
    stored = matrix.data[: matrix.indptr[-1]]
    for first in range(0, len(stored), _CHUNK):
        if not (finite := np.isfinite(stored[first : first + _CHUNK])).all():
            entry = first + int(finite.argmin())
            row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
            raise _bad_feature(row, int(matrix.indices[entry]), stored[entry])


def _bad_feature(row: int, column: int, value: Any) -> InputError:
    cure = "fill in missing values" if math.isnan(value) else "replace infinite values"
    found = Element.holding("X", (row, column), value)
    return InputError(found, f"but features must be finite: {cure}, or drop their rows")


def _as_dense(given: Any) -> Any:
    if isinstance(given, Masked) or given.dtype not in _FLOATS:
        given = as_float64(given)
    if given.flags.aligned and (given.flags.forc or given.itemsize in given.strides):
        return given
    return np.array(given, order="C")


def _as_csr(given: Any) -> Any:
    if given.format == "csr" and _is_readable(given):
        return given
    check_structure(given)
    matrix = copy.copy(given.tocsr() if given.format in ("lil", "dok") else given)
    # Floats first, so that repeated entries of a narrow type don't overflow when they are summed.
    if matrix.data.dtype not in _FLOATS:
        matrix.data = as_float64(as_input("X", matrix.data))
    matrix = matrix.tocsr()
    if not _is_readable(matrix):
        matrix.data = np.array(matrix.data)
        matrix.indices, matrix.indptr = (
            a.astype(np.int64) for a in (matrix.indices, matrix.indptr)
        )
    return matrix


def _is_readable(csr: Any) -> bool:
    return bool(
        csr.data.dtype in _FLOATS
        and csr.indices.dtype in _INDICES
        and csr.indices.dtype == csr.indptr.dtype
        and all(
            a.flags.c_contiguous and a.flags.aligned for a in (csr.data, csr.indices, csr.indptr)
        )
    )


def _within(indices: Any, length: int) -> bool:
    return not len(indices) or bool(indices.min() >= 0 and indices.max() < length)
