"""Finished statistics that may lie outside float64's range, and the way back into it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_SAFE_SUM = 1e308


class Scaled(NamedTuple):
    """mantissas·2^exponents, as (statistics, *cells)."""

    mantissas: Floats
    exponents: NDArray[Any]

    @classmethod
    def quotient(cls, above: Floats, below: Floats) -> "Scaled":
        (top, rise), (bottom, fall) = np.frexp(above), np.frexp(below)
        with np.errstate(all="ignore"):
            return cls(top / bottom, rise - fall)

    def take(self, rows: list[int]) -> "Scaled":
        return Scaled(self.mantissas[rows], self.exponents[rows])

    def floats(self, unit: Any = 0) -> Floats:
        """Rounded to float64, in units of 2^unit."""
        with np.errstate(all="ignore"):
            rounded: Floats = np.ldexp(self.mantissas, (self.exponents - unit).astype(np.int32))
        return rounded

    def roots(self) -> Floats:
        halves = self.exponents // 2
        return Scaled(np.sqrt(self.floats(2 * halves)), halves).floats()

    def for_ratio(self) -> Floats:
        """In a unit that suits the second statistic, or the first where the second is 0."""
        return self.floats(np.where(self.mantissas[1] == 0, *self.exponents[:2]))


def average(values: Floats) -> Any:
    """The mean along the last axis, even where the sum overflows."""
    count = values.shape[-1]
    if values.ndim == 1 and abs(sum(values.tolist())) < _SAFE_SUM:
        return float(np.add.reduce(values)) / count  # Quicker than silencing NumPy.
    with np.errstate(all="ignore"):
        mean = values.sum(axis=-1) / count
        return np.where(np.isinf(mean), (values / count).sum(axis=-1), mean)
