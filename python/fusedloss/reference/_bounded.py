"""Numbers that carry a bound on what rounding can have done to them, and functions of those."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusedloss.reference._special import Array, erf, times

# Like the kernels' last resort, this holds intermediates beyond float64 where the platform can.
EXTENDED = np.longdouble

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_SERIES_FROM = 20
_FRACTION_FROM, _FRACTION_TERMS = 2, 120


@dataclass(frozen=True)
class Bounded:
    """If each operation is off by a share ε of its result, `value` is off by at most ε·`size`."""

    value: Array
    size: Array

    @classmethod
    def exact(cls, value: Any) -> "Bounded":
        return cls(np.asarray(value, EXTENDED), np.zeros((), EXTENDED))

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
    result, inherited = np.asarray(function(*values), EXTENDED), np.zeros((), EXTENDED)
    for k, each in enumerate(of):
        if each.size.any():
            moved = (
                function(*values[:k], each.value + step * each.size, *values[k + 1 :])
                for step in (-spacing, spacing)
            )
            low, high = (np.where(np.isnan(found), 0, np.abs(found - result)) for found in moved)
            inherited = inherited + np.fmax(np.fmax(low, high), 0) / spacing
    return Bounded.rounded(result, inherited)


def _elementwise(function: Callable[[float], float], x: Array) -> Array:
    return np.asarray(np.vectorize(function, otypes=[EXTENDED])(x.astype(np.float64)))


def expit(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def density(x: Array) -> Array:
    return np.asarray(np.exp(-x * x / 2) / math.sqrt(math.tau))


def error_function(x: Array) -> Array:
    return np.where(np.abs(x) < 1e-100, x * (2 / math.sqrt(math.pi)), erf(x.astype(np.float64)))


def _fraction(z: Array) -> Array:
    """φ(z)/Φ(−z) − z for a large z, by Laplace's continued fraction."""
    rest = np.zeros_like(z)
    for k in range(_FRACTION_TERMS, 0, -1):
        rest = k / (z + rest)
    return rest


def ndtr(x: Array) -> Array:
    z = np.abs(x)
    near = _elementwise(math.erfc, z / np.sqrt(EXTENDED(2))) / 2
    tail = np.where(z > _FRACTION_FROM, density(z) / (z + _fraction(z)), near)
    return np.where(x < 0, tail, 1 - tail)


def log_ndtr(x: Array) -> Array:
    far = -x * x / 2 - np.log((_fraction(-x) - x) * math.sqrt(math.tau))
    return np.asarray(
        np.select([x < -_FRACTION_FROM, x < 0], [far, np.log(ndtr(x))], np.log1p(-ndtr(-x)))
    )


def hazard(x: Array) -> Array:
    """φ(x)/Φ(x)."""
    return np.where(x < -_FRACTION_FROM, _fraction(-x) - x, density(x) / ndtr(x))


def hazard_slope(x: Array) -> Array:
    rate = hazard(x)
    return times(-rate, np.where(x < -_FRACTION_FROM, _fraction(-x), x + rate))


def _shifted(x: Array) -> tuple[Array, list[Array], Array]:
    """Where the gamma functions' series are taken, the steps up to there, and πx less whole πs."""
    start = np.where(x > 0, x, 1 - x)
    angle = np.arccos(EXTENDED(-1)) * (x - np.round(x))
    return start + _SERIES_FROM, [start + k for k in range(_SERIES_FROM)], angle


def gammaln(x: Array) -> Array:
    z, steps, angle = _shifted(x)
    series = sum(b / (2 * k * (2 * k - 1)) / z ** (2 * k - 1) for k, b in enumerate(_BERNOULLI, 1))
    found = (z - 0.5) * np.log(z) - z + math.log(math.tau) / 2 + series - sum(map(np.log, steps))
    reflected = np.log(math.pi / np.abs(np.sin(angle))) - found
    return np.select([np.isinf(x), x > 0], [np.inf, found], reflected)


def digamma(x: Array) -> Array:
    z, steps, angle = _shifted(x)
    series = sum(b / (2 * k) / z ** (2 * k) for k, b in enumerate(_BERNOULLI, 1))
    found = np.log(z) - 0.5 / z - series - sum(1 / step for step in steps)
    return np.where(x > 0, found, found - math.pi / np.tan(angle))


def trigamma(x: Array) -> Array:
    z, steps, angle = _shifted(x)
    series = sum(b / z ** (2 * k + 1) for k, b in enumerate(_BERNOULLI, 1))
    found = 1 / z + 0.5 / z**2 + series + sum(step**-2 for step in steps)
    return np.asarray(np.where(x > 0, found, (math.pi / np.sin(angle)) ** 2 - found))
