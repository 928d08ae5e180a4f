"""Matrices of features in every form that is read in place."""

import numpy as np
import pytest


def features(rows, columns, seed=0):
    """Numbers that float32 holds, of which a third are 0."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)).astype(np.float32).astype(np.float64)
    return np.where(rng.random(x.shape) < 1 / 3, 0, x)


def with_ones(x, intercept):
    return np.column_stack([x, np.ones(len(x))]) if intercept else x


def csr(x, dtype=np.float64, index=np.int32):
    matrix = pytest.importorskip("scipy.sparse").csr_array(x.astype(dtype))
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    return matrix


def untidy_csr(x):
    """Each row lists half of each entry, and then the other halves in reverse."""
    matrix = csr(x)
    rows = map(np.arange, matrix.indptr[:-1], matrix.indptr[1:])
    order = np.array([i for row in rows for i in (*row, *row[::-1])], int)
    parts = (matrix.data[order] / 2, matrix.indices[order], 2 * matrix.indptr)
    return type(matrix)(parts, shape=x.shape)


def window(x, order):
    """Part of an array of NaN, whose rows or columns run backwards."""
    whole = np.full((len(x) + 2, x.shape[1] + 2), np.nan, order=order)
    view = whole[1:-1, 1:-1][::-1] if order == "C" else whole[1:-1, 1:-1][:, ::-1]
    view[...] = x
    return view


DENSE_FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C32": lambda x: np.ascontiguousarray(x, np.float32),
    "F32": lambda x: np.asfortranarray(x, np.float32),
    "C-window": lambda x: window(x, "C"),
    "F-window": lambda x: window(x, "F"),
}
FORMS = DENSE_FORMS | {
    "csr": csr,
    "csr32": lambda x: csr(x, np.float32),
    "csr-wide": lambda x: csr(x, index=np.int64),
    "csr32-wide": lambda x: csr(x, np.float32, np.int64),
    "csr-untidy": untidy_csr,
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
