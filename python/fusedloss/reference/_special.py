"""The functions that NumPy lacks, and arithmetic that respects limits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Number = Array | float

STIRLING_FROM = 10
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


class Sized(NamedTuple):
    """A result, and the magnitude against which its rounding errors are measured."""

    value: Array
    size: Array

    def each(self, change: Callable[[Array], Any]) -> "Sized":
        """The same linear change to both."""
        return Sized(np.asarray(change(self.value)), np.asarray(np.abs(change(self.size))))


# Value, gradient and Hessian; then the gradient and Hessian for each further predicted argument.
Terms = tuple[Number | Sized, ...]


def add(*terms: Number) -> Sized:
    """A sum that may cancel. List the terms fastest-growing first: the first infinity wins."""
    value = size = np.zeros(())
    for term in reversed(terms):
        value = np.where(np.isinf(term), term, term + value)
        size = np.maximum(size, np.abs(term))
    return Sized(value, np.maximum(size, np.abs(value)))


def times(a: Number, b: Number) -> Array:
    """a·b, where 0·∞ is 0."""
    return np.where((a == 0) | (b == 0), 0.0, np.multiply(a, b))


def times_power(a: Number, base: Array, exponent: float) -> Array:
    """a·base^exponent, also where the power alone would leave the range."""
    half = np.abs(base) ** (exponent / 2)
    product = times(times(a, half), half)
    return np.where((base < 0) & (exponent % 2 == 1), -product, product)


def over(a: Number, b: Number) -> Array:
    """a/b, where 0/0 is 0."""
    return np.where(a == 0, 0.0, np.divide(a, b))


def erf(x: Array) -> Array:
    """The error function."""
    return np.asarray(np.vectorize(math.erf, otypes=[np.float64])(x))


def log1p_square(u: Array, r: Array, log_width: Number) -> Array:
    """log(1 + u²) for u = r/width, also where u overflows."""
    return np.where(np.abs(u) > 1e100, 2 * (np.log(np.abs(r)) - log_width), np.log1p(u * u))


def log_ratio(a: Array, b: Array, a_minus_b: Array) -> Array:
    """log(a/b), to full relative accuracy as a nears b and where a/b leaves the range."""
    excess = np.abs(a_minus_b) / np.minimum(a, b)
    near = np.sign(a_minus_b) * np.log1p(excess)
    return np.where(np.isinf(excess), np.log(a) - np.log(b), near)


def log1p_remainder(x: Array) -> Array:
    """(x − log(1 + x))/x for x ≥ 0."""
    s = x / (2 + x)  # log(1 + x) = 2 atanh s
    series = s - (1 - s) * sum(s ** (2 * k) / (2 * k + 1) for k in range(18, 0, -1))
    return np.where(x < 1, series, 1 - np.where(np.isinf(x), 0, np.log1p(x) / x))


def log_factorial(y: Array) -> Array:
    """log Γ(y + 1) by Stirling's series at y + 10, arranged so that a small y keeps its digits."""
    growth = np.log1p(y / 10)
    total = (y + 9.5) * growth + y * (math.log(10) - 1)
    for k, coefficient in enumerate(STIRLING):
        total = total + coefficient / 10 ** (2 * k + 1) * np.expm1(-(2 * k + 1) * growth)
    total = total - sum(np.log1p(y / k) for k in range(9, 0, -1))
    moderate = (y > 0.25) & (y < 100)  # Here those logarithms cancel most.
    gamma = np.vectorize(math.gamma, otypes=[np.float64])(np.where(moderate, y, 1))
    return np.where(moderate, np.log(y * gamma), np.where(np.isinf(y), y, total))


def stirling_gap(y: Array) -> Array:
    """log Γ(y + 1) − (y·log y − y), for y ≥ STIRLING_FROM."""
    series = sum(coefficient * y ** -(2.0 * k + 1) for k, coefficient in enumerate(STIRLING))
    return np.asarray((np.log(y) + math.log(2 * math.pi)) / 2 + series)


def student_t_constant(df: float) -> float:
    """−log of the standard t density at 0, without subtracting two large log Γ."""
    half, steps = df / 2, []
    while half < 30:
        steps.append(math.log1p(1 / (4 * half * (half + 1))) / 2)
        half += 1
    x = 1 / half
    tail = x / 8 - x**3 / 192 + x**5 / 640 - 17 * x**7 / 14336 + 31 * x**9 / 18432
    return math.fsum([math.log(2 * math.pi) / 2, tail, *steps])


def deviance(power: float, y: Array, mean: Array) -> Array:
    """Tweedie's unit deviance. Its three terms are a divided difference of exp in log(y/mean)."""
    if power == 0:
        return np.asarray((mean - y) ** 2)
    a, b = 2 - power, 1 - power
    terms = np.maximum(y, 0) ** a, times_power(y, mean, b), mean**a
    gap, largest = log_ratio(y, mean, y - mean), np.maximum.reduce(terms)
    regular = largest * (gap**2 * _exp_second_difference(gap, a * gap))
    # Where y ≤ 0, or an argument is 0 or infinite, the textbook's form has nothing to cancel.
    textbook = add(over(terms[1], power - 1), terms[2] / a, over(terms[0], a * b)).value
    value = np.where(np.isfinite(gap), regular, textbook)
    return 2 * np.where(np.isinf(largest), np.inf, value)


def _exp_second_difference(u: Array, v: Array) -> Array:
    """The divided difference exp[0, u, v] over exp(max(0, u, v)); nodes may coincide."""
    low, middle, high = np.sort([np.zeros_like(u), u, v], axis=0)
    low, middle = low - high, middle - high
    apart = (_exp_slope(middle) - np.exp(middle) * _exp_slope(low - middle)) / -low
    close, symmetric = np.zeros_like(u), np.zeros_like(u)
    for k in range(20):
        symmetric = symmetric * low + middle**k
        close = close + symmetric / math.factorial(k + 2)
    return np.where(low > -1, close, apart)


def _exp_slope(x: Array) -> Array:
    return np.where(x == 0, 1.0, np.expm1(x) / x)
