"""Names a kernel, and says how its elements combine."""

import functools
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core

_REDUCERS = ("total", "largest", "spread")


class Statistic(NamedTuple):
    """Losses that need the same sum have equal statistics, and so share it."""

    kernel: str
    parameters: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    reducer: Literal["total", "largest", "spread"] = "total"


@functools.lru_cache(maxsize=256)
def compiled(
    statistic: Statistic, root: bool = False, divisor: Statistic | None = None
) -> "_core._Kernel":
    """The extension's handle.

    A single call gives the mean, its `root`, or the mean as a percentage of the `divisor`'s.
    For states, `root` says that a root or a ratio may bring a mean back into float64's range.
    """
    kernel, parameters, levels, reducer = statistic
    below = None if divisor is None else compiled(divisor)
    return _core.statistic(kernel, parameters, levels, _REDUCERS.index(reducer), root, below)


def first_column(where: NDArray[np.bool_]) -> str:
    """Names the first column that is marked."""
    index = np.argwhere(where)[0].tolist()
    return f"column {index[0] if len(index) == 1 else index}"


def ratio(above: Any, below: Any) -> Any:
    """The quotient of two finished statistics, floats or arrays. NaN where `below` is 0."""
    if type(below) is float:
        return float(above) / below if below else math.nan
    with np.errstate(all="ignore"):
        return np.where(below == 0, np.nan, above / below)
