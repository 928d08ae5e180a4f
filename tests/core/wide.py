"""The kernels' wide type as mpmath numbers, since NumPy has nothing like it on every platform."""

import math

import mpmath
import numpy as np

from fusedloss import _core

FIELDS = np.dtype([("digits", "u8"), ("exponent", "i4"), ("negative", "u4")])
LEAST_EXPONENT, GREATEST_EXPONENT, OF_ZERO, OF_SPECIAL = -16445, 16383, -(2**20), 2**20

context = mpmath.mp.clone()
context.prec = 64
SMALLEST = context.ldexp(1, LEAST_EXPONENT)
LARGEST = context.ldexp(2**64 - 1, GREATEST_EXPONENT - 63)


def _fields(x):
    if x != x:
        return 3 << 62, OF_SPECIAL, 0
    if x == 0:
        return 0, OF_ZERO, math.copysign(1, x) < 0
    if abs(x) == math.inf:
        return 1 << 63, OF_SPECIAL, x < 0
    fraction, exponent = context.frexp(+context.convert(x))
    return int(context.ldexp(abs(fraction), 64)), exponent - 1, x < 0


def _number(digits, exponent, negative):
    """mpmath has no −0, so the special values are floats."""
    if exponent == OF_ZERO:
        size = 0.0
    elif exponent == OF_SPECIAL:
        size = math.inf if digits == 1 << 63 else math.nan
    else:
        assert digits >> 63
        size = context.ldexp(digits, exponent - 63)
    return -size if negative else size


def run(name, x, other=0):
    """An operation or a primitive, on numbers that are first rounded to 64 digits."""
    given = np.broadcast_arrays(np.array(x, object), np.array(other, object))
    found = _core.primitive(name, *(np.array(list(map(_fields, each)), FIELDS) for each in given))
    return np.array([_number(*fields) for fields in found.tolist()], object)


def run_on_floats(name, x, other):
    """Quickly, for finite floats: each result as (whole + rest)·2^exponent, with 2⁵² ≤ |whole|."""

    def records(floats):
        fraction, exponent = np.frexp(floats.astype(float))
        columns = np.ldexp(abs(fraction), 64), np.where(floats, exponent - 1, OF_ZERO), floats < 0
        return np.rec.fromarrays(columns, FIELDS)

    found = _core.primitive(name, records(x), records(other))
    sign, digits = np.where(found["negative"], -1.0, 1.0), found["digits"]
    return sign * (digits >> 11), sign * (digits & 2047) / 2048, found["exponent"] - 52
