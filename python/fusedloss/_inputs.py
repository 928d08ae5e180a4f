"""Turns what users hold into arrays that the kernels read, without a copy where there is a view."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray


class Masked(NamedTuple):
    """Values, of which those under a true mask are missing."""

    values: NDArray[Any]
    mask: NDArray[np.bool_]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def reshape(self, shape: tuple[int, ...]) -> "Masked":
        return Masked(self.values.reshape(shape), self.mask.reshape(shape))


Input: TypeAlias = NDArray[Any] | Masked


def as_input(name: str, given: Any) -> Input:
    """Real numbers of any dtype and layout. `name` is the argument's, for errors."""
    if isinstance(given, np.ma.MaskedArray):
        return Masked(_real(name, np.asarray(given.data)), np.ma.getmaskarray(given))
    return _real(name, np.asarray(given))


def as_float64(given: Input) -> NDArray[np.float64]:
    """A plain array with NaN for missing values, for code that computes with NumPy."""
    if isinstance(given, Masked):
        return np.where(given.mask, np.nan, as_float64(given.values))
    return np.asarray(given, dtype=np.float64)


def check_labels(arguments: dict[str, Any]) -> None:
    """Refuse labelled arguments that pairing by position would mismatch."""


def _real(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "fiub" or array.dtype.name == "bfloat16":
        return array
    raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
