"""Arrays with float64's digits and a longer exponent, which NumPy lacks on many platforms.

Like the kernels' last resort, they hold a formula's intermediates beyond float64. They stand in for
arrays in the NumPy functions that are listed here. The caller silences NumPy's warnings.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusedloss.reference._special import Array

# The kernels' own range, so that both overflow at the same place.
_LEAST, _GREATEST = -16444, 16384
_OF_ZERO = -(2**20)
# The high part is short enough for its products to be exact.
_LOG_2_HIGH, _LOG_2_LOW = float.fromhex("0x1.62e42feep-1"), 1.9082149292705877e-10


class Ranged(NDArrayOperatorsMixin):
    """fraction·2^exponent"""

    def __init__(self, number: Any, power: Any = 0) -> None:
        fraction, exponent = np.frexp(np.asarray(number, np.float64))
        finite = np.isfinite(fraction)
        exponent = np.where(finite, exponent + power, 0)
        zero = (fraction == 0) | (exponent < _LEAST)
        self.fraction: Array = np.where(zero, fraction * 0, fraction)
        self.exponent: Array = np.where(zero, _OF_ZERO, exponent)
        if (beyond := self.exponent > _GREATEST).any():
            self.fraction = np.where(beyond, fraction * np.inf, self.fraction)
            self.exponent[beyond] = 0

    def floats(self) -> Array:
        return np.asarray(np.ldexp(self.fraction, self.exponent))

    def any(self) -> bool:
        return bool(self.fraction.any())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **keywords: Any) -> Any:
        if method != "__call__" or keywords or ufunc not in _UFUNCS:
            return NotImplemented
        return _UFUNCS[ufunc](*map(ranged, given))

    def __array_function__(self, function: Any, types: Any, given: Any, keywords: Any) -> Any:
        return _where(*given) if function is np.where else NotImplemented


def ranged(x: Any) -> Any:
    return x if isinstance(x, Ranged) else Ranged(x)


def floats(x: Any) -> Array:
    """Rounded to float64."""
    return x.floats() if isinstance(x, Ranged) else np.asarray(x, np.float64)


def _where(condition: Any, yes: Any, no: Any) -> Ranged:
    chosen = condition.fraction if isinstance(condition, Ranged) else condition
    a, b = ranged(yes), ranged(no)
    return Ranged(
        np.where(chosen, a.fraction, b.fraction), np.where(chosen, a.exponent, b.exponent)
    )


def _aligned(a: Ranged, b: Ranged) -> tuple[Array, Array, Array]:
    """Both as multiples of one power of 2. The smaller keeps its sign, however small it is."""
    power = np.maximum(a.exponent, b.exponent)
    left, right = (np.ldexp(x.fraction, np.maximum(x.exponent - power, -100)) for x in (a, b))
    return left, right, power


def _add(a: Ranged, b: Ranged) -> Ranged:
    left, right, power = _aligned(a, b)
    return Ranged(left + right, power)


def _comparison(holds: np.ufunc) -> Callable[[Ranged, Ranged], Any]:
    return lambda a, b: holds(*_aligned(a, b)[:2])


def _of_fractions(function: np.ufunc) -> Callable[..., Any]:
    return lambda *given: function(*(each.fraction for each in given))


def _like_x_near_zero(function: Callable[[Array], Any]) -> Callable[[Ranged], Ranged]:
    return lambda x: _where(x.exponent < -100, x, function(x.floats()))


def _exp(x: Ranged) -> Ranged:
    near = np.clip(x.floats(), -12000, 12000)
    n = np.where(np.abs(near) > 700, np.rint(near / math.log(2)), 0)
    return Ranged(np.exp(near - n * _LOG_2_HIGH - n * _LOG_2_LOW), n.astype(np.int32))


def _log(x: Ranged) -> Ranged:
    n = np.where(np.abs(x.exponent) > 1000, x.exponent, 0)
    return Ranged(np.log(np.ldexp(x.fraction, x.exponent - n)) + n * _LOG_2_LOW + n * _LOG_2_HIGH)


def _logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(-np.where(a == b, 0, np.abs(a - b))))


def _power(x: Ranged, power: Ranged) -> Ranged:
    base, n = (np.ldexp(a.fraction, np.clip(a.exponent, -1000, 1000)) for a in (x, power))
    plain = np.power(base, n)
    fits = (np.abs(x.exponent) < 1000) & (np.abs(np.log2(np.abs(plain))) < 1000)
    usual = fits | (base == 0) | ~np.isfinite(base) | ~np.isfinite(n)
    if usual.all():
        return Ranged(plain)
    # With x = near·2^e and near about 1, neither factor's power is far beyond the result.
    e = x.exponent - (np.abs(x.fraction) < math.sqrt(0.5))
    near = np.ldexp(np.abs(x.fraction), x.exponent - e)
    size = np.where(usual, 0, n * (np.log2(near) + e))
    outside = np.abs(size) > 2 * _GREATEST
    whole_power, n = n, np.where(usual | outside, 0, n)
    pieces = np.ldexp(1.0, np.maximum(np.frexp(n * np.log2(near) / 1000)[1], 0))
    piece, piece_exponent = np.frexp(near ** (n / pieces))
    short = n.astype(np.float32).astype(np.float64)
    shift = np.rint(short * e)
    digits = piece**pieces * np.exp2(short * e - shift + (n - short) * e)
    shift = np.where(outside, np.sign(size) * 2 * _GREATEST, shift + piece_exponent * pieces)
    sign = np.power(np.sign(base), whole_power)
    return _where(usual, plain, Ranged(sign * digits, np.nan_to_num(shift).astype(np.int32)))


_COMPARISONS = np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal
_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    **{each: _comparison(each) for each in _COMPARISONS},
    **{each: _of_fractions(each) for each in (np.isnan, np.isinf)},
    np.add: _add,
    np.subtract: lambda a, b: a + -b,
    np.multiply: lambda a, b: Ranged(a.fraction * b.fraction, a.exponent + b.exponent),
    np.divide: lambda a, b: Ranged(a.fraction / b.fraction, a.exponent - b.exponent),
    np.negative: lambda x: Ranged(-x.fraction, x.exponent),
    np.absolute: lambda x: Ranged(np.abs(x.fraction), x.exponent),
    np.sign: lambda x: Ranged(np.sign(x.fraction)),
    np.square: lambda x: x * x,
    np.sqrt: lambda x: Ranged(np.sqrt(np.ldexp(x.fraction, x.exponent % 2)), x.exponent // 2),
    np.maximum: lambda a, b: _where((a > b) | np.isnan(a), a, b),
    np.fmax: lambda a, b: _where((a > b) | np.isnan(b), a, b),
    np.rint: lambda x: _where(x.exponent > 100, x, np.rint(x.floats())),
    np.exp: _exp,
    np.expm1: lambda x: _where(x > 700, _exp(x), _like_x_near_zero(np.expm1)(x)),
    np.cosh: lambda x: (_exp(x) + _exp(-x)) / 2,
    np.log: _log,
    np.log1p: lambda x: _where(x.exponent > 100, _log(x), _like_x_near_zero(np.log1p)(x)),
    np.logaddexp: _logaddexp,
    np.power: _power,
    **{each: _like_x_near_zero(each) for each in (np.tanh, np.sin, np.tan)},
}
