"""The wide type is the same on every platform, and keeps what csrc/simd/extended.hpp says of it."""

import itertools
import math
import operator
import random
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import fusedloss as fl
from core.wide import LARGEST, SMALLEST, context, run

COUNT = 3000
SPECIAL = [sign * x for x in (0.0, 0.5, 1.0, 2.0, 3.0, math.inf, math.nan) for sign in (1, -1)]
EXACT = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
}


def numbers(seed, exponents, count=COUNT):
    """Of either sign, and rich in the runs of 0 and 1 that make ties and carries."""
    rng = random.Random(seed)

    def digits():
        some = rng.getrandbits(63) >> rng.randrange(64) << rng.randrange(64)
        sparse = 1 << rng.randrange(63) | rng.randrange(2)
        return rng.choice([rng.getrandbits(63), some, ~some, sparse, ~sparse]) % 2**63 + 2**63

    return [
        context.ldexp(rng.choice([1, -1]) * digits(), rng.choice(exponents) - 63)
        for _ in range(count)
    ]


@pytest.mark.parametrize("reach", [1, 40, 8000])
@pytest.mark.parametrize("name", EXACT)
def test_arithmetic_is_correctly_rounded(name, reach):
    a, b = (numbers(seed, range(-reach, reach)) for seed in (0, 1))
    assert list(run(name, a, b)) == list(map(EXACT[name], a, b))


def test_a_last_digit_far_below_breaks_a_tie():
    a, b = [1, 1 + context.eps, 2 - context.eps] * 1000, numbers(0, range(-68, -61))
    assert list(run("add", a, b)) == list(map(operator.add, a, b))


def test_the_square_root_is_correctly_rounded():
    x = [abs(each) for each in numbers(0, range(-16000, 16000))]
    x += [each * each for each in numbers(1, range(2))]
    assert list(run("sqrt", x)) == list(map(context.sqrt, x))


def test_rounding_to_a_whole_number():
    x = numbers(0, range(-3, 66))
    with mp.workprec(200):
        expected = [mp.sign(each) * mp.floor(mp.mpf(0.5) + abs(each)) for each in x]
    assert list(run("round", x)) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_narrowing_is_correctly_rounded_at_both_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    least = info.minexp - info.nmant
    x = numbers(
        0, [*range(least - 3, info.minexp + 2), 0, *range(info.maxexp - 2, info.maxexp + 1)]
    )

    def narrowed(each):
        unit = Fraction(2) ** max(context.frexp(each)[1] - 1 - info.nmant, least)
        size = round(int(each.man) * Fraction(2) ** each.exp / unit) * unit
        return (math.inf if abs(size) > float(info.max) else float(abs(size))) * context.sign(each)

    assert list(run(dtype.__name__, x)) == list(map(narrowed, x))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *((name, getattr(np, name)) for name in EXACT),
        ("power", np.float_power),
        ("sqrt", lambda a, _: np.sqrt(a)),
        ("exp", lambda a, _: np.exp(a)),
        ("expm1_in_range", lambda a, _: np.expm1(a)),
        ("natural_log", lambda a, _: np.log(a)),
        ("float64", lambda a, _: a),
        ("float32", lambda a, _: a),
    ],
)
def test_special_values_follow_ieee_754(name, function):
    a, b = np.array(list(itertools.product(SPECIAL, repeat=2))).T
    with np.errstate(all="ignore"):
        expected = function(a, b).astype(float)
    got = run(name, a, b).astype(float)
    np.testing.assert_allclose(got, expected, rtol=1e-15)
    signed = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[signed]), np.signbit(expected[signed]))


def test_the_ends_of_the_range():
    ends = [LARGEST, -LARGEST, SMALLEST, -SMALLEST]
    assert list(run("multiply", ends, 1)) == ends
    for name, by in ("multiply", [2, 2, 0.5, 0.5]), ("divide", [0.5, 0.5, 2, 2]), ("power", 3):
        assert list(map(str, run(name, ends, by))) == ["inf", "-inf", "0.0", "-0.0"]
    assert run("add", [LARGEST], context.ldexp(1, 16383 - 64))[0] == math.inf


def assert_within_bound(got, function, *arguments):
    with mp.workprec(200):
        exact = [function(*map(mp.mpf, each)) for each in zip(*arguments, strict=True)]
        errors = [
            mp.ldexp(abs(e - g), 64 - mp.frexp(e)[1]) for g, e in zip(got, exact, strict=True)
        ]
    assert all(error <= 0.51 for error in errors), max(errors)


def positive():
    return [*map(abs, numbers(0, range(-16445, 16384), 500) + numbers(1, range(-1, 1), 1500))]


@pytest.mark.parametrize(
    ("name", "function", "x"),
    [
        ("exp", mp.exp, lambda: [*numbers(0, range(-70, 13)), 11356, -11398]),
        ("expm1_in_range", mp.expm1, lambda: [*numbers(0, range(-70, 13)), SMALLEST, -LARGEST]),
        ("natural_log", mp.log, lambda: [*positive(), SMALLEST, LARGEST]),
        ("sin", mp.sin, lambda: [*numbers(0, range(-40, 1)), SMALLEST]),
    ],
)
def test_a_function_keeps_its_bound(name, function, x):
    given = x()
    assert_within_bound(run(name, given), function, given)


def test_the_power_keeps_its_bound_however_large_its_logarithm():
    bases = [each for each in positive() if each != 1]
    logarithms = numbers(2, range(8, 13), len(bases))
    powers = [log / context.log(base) for log, base in zip(logarithms, bases, strict=True)]
    assert_within_bound(run("power", bases, powers), mp.power, bases, powers)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(
    ("loss", "y", "p", "expected"),
    [
        (fl.PseudoHuber(), 0, 1e200, (1e200, 1, 0)),
        (fl.Cauchy(), 0, 1e200, (200 * math.log(10), 1e-200, 0)),
        (fl.Tweedie(2, "log"), 1, 800, (1598, 2, 0)),
    ],
    ids=repr,
)
def test_intermediates_beyond_float64(loss, y, p, expected):
    value, grad, hess = loss.value_grad_hess([float(y)], [float(p)])
    assert (value, *grad, *hess) == approx(expected, rel=1e-15, abs=0)


@pytest.mark.usefixtures("isa")
def test_the_limit_of_a_root_is_taken_beyond_float64():
    _, grad = fl.RMSE().value_and_grad([0.0, 0.0], [1.0, math.inf])
    assert grad == approx([0, 0.5**0.5], rel=1e-15, abs=0)
