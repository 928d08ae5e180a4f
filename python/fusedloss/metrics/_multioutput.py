"""Turns one value an output into a metric's result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._scaled import average
from fusedloss._inputs import Floats, require_weights
from fusedloss.metrics._arguments import InvalidArgumentError, as_array
from fusedloss.metrics._sample import Sample

Multioutput = str | Floats

_SAFE_TO_ADD = 2.0**900
_AVERAGES = ("raw_values", "uniform_average")
VARIANCE_AVERAGES = (*_AVERAGES, "variance_weighted")


def read_multioutput(
    given: Any, sample: Sample, known: tuple[str, ...] = _AVERAGES, *, fewest_weights: int = 2
) -> Multioutput:
    """One of the known names, or the outputs' shares, which sum to 1."""
    if isinstance(given, str) and given in known:
        return given
    if given is None or isinstance(given, str):
        raise InvalidArgumentError(
            f"multioutput must be {', '.join(map(repr, known))} or an array of weights, "
            f"not {given!r}"
        )
    weights = as_array("multioutput", given).astype(np.float64)
    if sample.outputs < fewest_weights:
        raise ValueError("multioutput holds weights, but there is only one output to weigh")
    if weights.shape != (sample.outputs,):
        raise InvalidArgumentError(
            f"multioutput has shape {weights.shape}, but needs one weight an output: "
            f"shape {(sample.outputs,)}"
        )
    require_weights("multioutput", weights)
    if not weights.any():
        raise ZeroDivisionError("multioutput is all zeros: at least one weight must be positive")
    return shares_of(weights)


def shares_of(weights: Floats) -> Floats:
    """Finite weights that are not all 0, over their sum."""
    if weights.max() > _SAFE_TO_ADD:
        weights = weights / _SAFE_TO_ADD
    shares: Floats = weights / weights.sum()
    return shares


def combine(values: Floats, how: Multioutput, sample: Sample) -> Any:
    """The values' average as a float, or the values in the dtype that scikit-learn gives them."""
    if not isinstance(how, str):
        return float(values @ how)
    if how == "raw_values":
        return narrowed(values) if sample.is_single_precision() else values
    return values.item() if len(values) == 1 else float(average(values))


def narrowed(values: Floats) -> NDArray[Any]:
    """The values as float32, unless one of them is beyond its range."""
    try:
        with np.errstate(over="raise", under="raise"):
            return values.astype(np.float32)
    except FloatingPointError:
        return values


def share_explained(unexplained: Floats, total: Floats) -> Floats:
    """1 − unexplained/total. With nothing to explain, a perfect fit scores 1 and any other 0."""
    if np.count_nonzero(total) == len(total):
        return 1 - unexplained / total
    return 1 - np.divide(unexplained, total, out=np.sign(unexplained), where=total != 0)
