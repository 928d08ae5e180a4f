"""Reads single arguments by scikit-learn's rules."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._inputs import Masked, as_float64, as_input


class InvalidArgumentError(ValueError, TypeError):
    """Caught as either of its bases, like scikit-learn's error for a bad argument."""


def as_array(name: str, given: Any) -> NDArray[Any]:
    """An array of real numbers with one axis or two. Missing values become NaN."""
    if isinstance(given, np.matrix):
        raise InvalidArgumentError(f"{name} is an np.matrix: convert it with np.asarray")
    try:
        array = as_input(name, given)
    except TypeError as refusal:
        array = _parsed(given, refusal)
    if isinstance(array, Masked):
        array = as_float64(array) if array.mask.any() else array.values
    if array.dtype.kind == "V":  # bfloat16, which NumPy can neither order nor test.
        array = as_float64(array).astype(np.float32)
    elif array.itemsize > 8:  # A long double may be finite, and yet infinite to the kernels.
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    if not 1 <= array.ndim <= 2:
        raise InvalidArgumentError(f"{name} has shape {array.shape}, but needs one axis or two")
    return array


def as_number(name: str, given: Any, rule: str, holds: Callable[[float], bool]) -> float:
    """A parameter as a float. `rule` says in words what `holds` tests."""
    if isinstance(given, float | int | numbers.Real) and holds(float(given)):
        return float(given)
    raise InvalidArgumentError(f"{name} must be {rule}, not {given!r}")


def _parsed(given: Any, refusal: TypeError) -> NDArray[np.float64]:
    """scikit-learn also takes what NumPy can turn into floats: numerals, objects, lazy arrays."""
    try:
        array = np.asarray(given)
        if array.ndim and array.dtype.kind in "fiubOUST":
            return array.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise InvalidArgumentError(*refusal.args) from None
