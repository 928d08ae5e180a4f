"""Numbers the distinct labels of a column. `_core.pyi` describes the extension's calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core

Codes = NDArray[np.int32]

factorise_arrow = _core.factorise_arrow
factorise_objects = _core.factorise_objects
first_rows = _core.first_rows
pair_codes = _core.pair_codes
recode = _core.recode


def factorise_numbers(chunks: Sequence[NDArray[Any]]) -> tuple[Codes, NDArray[Any]]:
    """Each row's place among the sorted distinct numbers or times, and those.

    Numbers come back in 64 bits. NaT is the first time, and NaN the last float.
    """
    dtype = chunks[0].dtype.newbyteorder("=")
    plain = [chunk.astype(dtype, copy=False) for chunk in chunks]
    if dtype.kind in "Mm":
        codes, counts = _core.factorise(*(chunk.view(np.int64) for chunk in plain))
        return codes, counts.view(dtype)
    if dtype.kind == "b" or dtype == np.float16:
        plain = [chunk.astype(np.uint8 if dtype.kind == "b" else np.float32) for chunk in plain]
    codes, distinct = _core.factorise(*plain)
    return codes, distinct.astype(np.bool_) if dtype.kind == "b" else distinct


def factorise_text(values: NDArray[Any]) -> tuple[Codes, NDArray[np.int64]] | None:
    """Each row's place among the sorted distinct texts, and a row for each. None for others."""
    return _core.factorise_text(values.astype(values.dtype.newbyteorder("="), copy=False))


def factorise(values: NDArray[Any]) -> tuple[Codes, NDArray[np.int64]]:
    """Each row's code, and a row for each code. Codes of numbers, times and text are in order."""
    if values.dtype.kind in "OSU":
        return factorise_text(values) or factorise_objects(values)
    codes, distinct = factorise_numbers([values])
    return codes, first_rows(codes, len(distinct))
