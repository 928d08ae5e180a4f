"""Numbers that carry a bound on what rounding can have done to them, and functions of those."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusedloss.reference._ranged import floats, ranged
from fusedloss.reference._special import Array, erf, log_factorial, times

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_SERIES_FROM = 20
_FRACTION_FROM, _FRACTION_TERMS = 2, 120


@dataclass(frozen=True)
class Bounded:
    """If each operation is off by a share ε of its result, `value` is off by at most ε·`size`.

    Both are `Ranged` arrays, as are the arguments of the functions below.
    """

    value: Array
    size: Array

    @classmethod
    def exact(cls, value: Any) -> "Bounded":
        return cls(ranged(value), ranged(0))

    @classmethod
    def rounded(cls, value: Array, inherited: Any = 0) -> "Bounded":
        return cls(value, np.abs(value) + inherited)

    def __neg__(self) -> "Bounded":
        return Bounded(-self.value, self.size)

    def __add__(self, other: "Bounded") -> "Bounded":
        return Bounded.rounded(self.value + other.value, self.size + other.size)

    def __sub__(self, other: "Bounded") -> "Bounded":
        return self + -other

    def __mul__(self, other: "Bounded") -> "Bounded":
        """As derivatives multiply: 0 times anything is 0."""
        inherited = times(self.size, np.abs(other.value)) + times(other.size, np.abs(self.value))
        return Bounded.rounded(times(self.value, other.value), inherited)


def through(function: Callable[..., Any], spacing: float, *of: Bounded) -> Bounded:
    """A function's result, which inherits as much error as moving each argument shows."""
    values = [each.value for each in of]
    result, inherited = ranged(function(*values)), ranged(0)
    for k, each in enumerate(of):
        if each.size.any():
            moved = (
                function(*values[:k], each.value + step * each.size, *values[k + 1 :])
                for step in (-spacing, spacing)
            )
            low, high = (np.where(np.isnan(found), 0, np.abs(found - result)) for found in moved)
            inherited = inherited + np.fmax(np.fmax(low, high), 0) / spacing
    return Bounded.rounded(result, inherited)


def expit(x: Array) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def density(x: Array) -> Any:
    # The square of the high part is exact, so the exponential has no rounding to magnify.
    near = np.clip(floats(x), -200, 200)
    high = np.rint(near * 2**16) / 2**16
    rest = np.exp((high - near) * (high + near) / 2)
    return np.exp(ranged(-high * high / 2)) * (rest / math.sqrt(math.tau))


def error_function(x: Array) -> Any:
    return np.where(np.abs(x) < 1e-100, x * (2 / math.sqrt(math.pi)), erf(floats(x)))


def _fraction(z: Array) -> Any:
    """φ(z)/Φ(−z) − z for a large z, by Laplace's continued fraction."""
    near, rest = floats(z), np.zeros(())
    for k in range(_FRACTION_TERMS, 1, -1):
        rest = k / (near + rest)
    return 1 / (z + rest)


def ndtr(x: Array) -> Any:
    z = np.abs(x)
    near = np.vectorize(math.erfc, otypes=[np.float64])(floats(z) / math.sqrt(2)) / 2
    tail = np.where(z > _FRACTION_FROM, density(z) / (z + _fraction(z)), near)
    return np.where(x < 0, tail, 1 - tail)


def log_ndtr(x: Array) -> Any:
    far = -x * x / 2 - np.log((_fraction(-x) - x) * math.sqrt(math.tau))
    tail = ndtr(-np.abs(x))
    return np.where(x < -_FRACTION_FROM, far, np.where(x < 0, np.log(tail), np.log1p(-tail)))


def hazard(x: Array) -> Any:
    """φ(x)/Φ(x)."""
    return np.where(x < -_FRACTION_FROM, _fraction(-x) - x, density(x) / ndtr(x))


def hazard_slope(x: Array) -> Any:
    rate = hazard(x)
    return times(-rate, np.where(x < -_FRACTION_FROM, _fraction(-x), x + rate))


def _reflected(x: Array) -> tuple[Any, Any]:
    """The positive one of x and 1 − x, and πx less whole πs."""
    return np.where(x > 0, x, 1 - x), math.pi * (x - np.rint(x))


def gammaln(x: Array) -> Any:
    z, angle = _reflected(x)
    near = log_factorial(floats(z)) - np.log(z)
    found = np.where(z > 1e100, z * (np.log(z) - 1), near)
    reflected = np.log(math.pi / np.abs(np.sin(angle))) - found
    return np.where(np.isinf(x), np.inf, np.where(x > 0, found, reflected))


def digamma(x: Array) -> Any:
    start, angle = _reflected(x)
    near = floats(start)
    z = near + _SERIES_FROM
    series = sum(b / (2 * k) / z ** (2 * k) for k, b in enumerate(_BERNOULLI, 1))
    steps = sum((1 / (near + k) for k in range(_SERIES_FROM - 1, 0, -1)), 0.5 / z + series)
    found = np.log(start + _SERIES_FROM) - steps - 1 / start
    return np.where(x > 0, found, found - math.pi / np.tan(angle))


def trigamma(x: Array) -> Any:
    start, angle = _reflected(x)
    near = floats(start)
    z = near + _SERIES_FROM
    series = sum(b / z ** (2 * k + 1) for k, b in enumerate(_BERNOULLI, 1))
    steps = sum(((near + k) ** -2 for k in range(_SERIES_FROM - 1, 0, -1)), 0.5 / z**2 + series)
    found = 1 / (start + _SERIES_FROM) + steps + 1 / (start * start)
    return np.where(x > 0, found, np.square(math.pi / np.sin(angle)) - found)
