"""Inputs as plain arrays, for the statistics that NumPy helps to compute."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusedloss._call import Call
from fusedloss._inputs import Input, as_float64


def plain(given: Input) -> NDArray[Any]:
    """The array itself if NumPy can compute with it, else float64 with NaN for missing values."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "fiub":
        return given
    return as_float64(given)


def plain_pair(y_true: Any, y_pred: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Target and prediction in one shape, paired up as a loss pairs them."""
    arrays = Call(y_true, y_pred).arrays
    return plain(arrays.target), plain(arrays.prediction)


def constant(value: float, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """One value in any shape, in no memory. In float64 it makes a kernel compute in float64."""
    return np.broadcast_to(np.array(value, dtype), shape)
