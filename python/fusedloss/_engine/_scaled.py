"""Values that may lie outside float64's range, and the way back into it."""

from typing import Any, NamedTuple

import numpy as np

from fusedloss._inputs import Floats

_SAFE_SUM = 1e308


class Scaled(NamedTuple):
    """mantissas·2^exponents, as (measures, *cells). Ordinary values have no exponents."""

    mantissas: Floats
    exponents: Floats | None

    def beside(self, other: "Scaled") -> "Scaled":
        """The first row of each."""
        if self.exponents is None and other.exponents is None:
            return Scaled(np.array([self.mantissas[0], other.mantissas[0]]), None)
        pairs = zip(self._split(), other._split(), strict=True)
        return Scaled(*(np.array([ours[0], theirs[0]]) for ours, theirs in pairs))

    def floats(self, unit: Any = 0) -> Floats:
        """Rounded to float64, in units of 2^unit if there are exponents."""
        if self.exponents is None:
            return self.mantissas
        with np.errstate(all="ignore"):
            rounded: Floats = np.ldexp(self.mantissas, (self.exponents - unit).astype(np.int32))
        return rounded

    def for_ratio(self) -> Floats:
        """In a unit that suits the second row, or the first where the second is 0."""
        if self.exponents is None:
            return self.mantissas
        return self.floats(np.where(self.mantissas[1] == 0, *self.exponents[:2]))

    def relative(self, row: int) -> Floats:
        """In a unit that suits the largest value of one row."""
        if self.exponents is None:
            return self.mantissas
        largest = self.exponents[row].max(
            where=self.mantissas[row] != 0, initial=self.exponents.min()
        )
        return self.floats(largest)

    def _split(self) -> tuple[Any, Any]:
        return np.frexp(self.mantissas) if self.exponents is None else self


def average(values: Floats) -> Any:
    """The mean along the last axis, even where the sum overflows."""
    count = values.shape[-1]
    if values.ndim == 1 and count and abs(sum(values.tolist())) < _SAFE_SUM:
        return float(np.add.reduce(values)) / count  # Quicker than silencing NumPy.
    with np.errstate(all="ignore"):
        mean = values.sum(axis=-1) / count
        return np.where(np.isinf(mean), (values / count).sum(axis=-1), mean)
