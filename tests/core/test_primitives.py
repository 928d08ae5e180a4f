"""Each math primitive keeps the error bound that is written beside it in csrc/simd/math.hpp.

To measure the bounds afresh: `PRIMITIVE_POINTS=1000000 pytest -s tests/core/test_primitives.py`.
"""

import itertools
import os
import re
from pathlib import Path
from types import SimpleNamespace

import mpmath as mp
import numpy as np
import pytest

import fusedloss as fl
from core import wide
from fusedloss import _core

Wide = np.object_
TYPES = [np.float32, np.float64, Wide]
POINTS = int(os.environ.get("PRIMITIVE_POINTS", "1000"))  # Between each two knots.
HEADER = Path(__file__).parents[2] / "csrc" / "simd" / "math.hpp"
BOUNDS = {
    name: dict(zip(TYPES, map(float, bounds), strict=True))
    for name, *bounds in re.findall(
        r"// Error of (\w+): (\S+) / (\S+) / (\S+) ULP\.", HEADER.read_text(encoding="utf-8")
    )
}
ROOT_2 = 2**0.5


@pytest.fixture(params=TYPES, ids=["float32", "float64", "wide"])
def dtype(request, isa):
    """Each type on each instruction set. The wide type has one form for them all."""
    return request.param


def run(name, x, other=0):
    if x.dtype == Wide:
        return wide.run(name, x, other)
    return _core.primitive(name, x, np.full_like(x, other))


def bell(x):
    near = np.clip(x, -9, 9)
    if x.dtype == np.float32:
        return np.exp(-(near.astype(float) ** 2))
    return np.array([wide.context.exp(-(wide.context.mpf(each) ** 2)) for each in near], x.dtype)


def evaluate(name, x):
    return run(name, x, bell(x) if name == "erf" else 0)


def limits(dtype):
    if dtype != Wide:
        return np.finfo(dtype)
    least = wide.SMALLEST
    return SimpleNamespace(max=wide.LARGEST, smallest_normal=least, smallest_subnormal=least)


def array(numbers, dtype):
    return np.array(list(map(wide.context.mpf, numbers)) if dtype == Wide else numbers, dtype)


def step(x, towards, dtype):
    """The next number of this type."""
    if dtype != Wide:
        return np.nextafter(*np.array([x, towards], dtype))
    side = wide.context.sign(towards - x)
    gap = max(wide.context.ldexp(abs(x), -70), wide.SMALLEST)
    return wide.context.fadd(x, side * gap, rounding="c" if side > 0 else "f")


def is_finite(x):
    return np.array([*map(mp.isfinite, x)], bool) if x.dtype == Wide else np.isfinite(x)


def exp_range(dtype):
    return {np.float32: 87, np.float64: 708, Wide: 11_000}[dtype]


def largest(dtype):
    """The end of a logarithm's range."""
    return limits(dtype).max / 2


def exp_knots(dtype):
    steps = [0, 0.5 * np.log(2) / 16, 0.5 * np.log(2), 1.5 * np.log(2), 20, exp_range(dtype)]
    return [-step for step in steps[:0:-1]] + steps


def log_knots(dtype):
    return [limits(dtype).smallest_normal, 0.25, 1 / ROOT_2, 1, ROOT_2, 4, largest(dtype)]


def log1p_knots(dtype):
    lowest = step(-1, 0, dtype)
    return [lowest, -0.5, 1 / ROOT_2 - 1, 0, ROOT_2 - 1, 0.5, 1, 3, largest(dtype)]


def factorial_knots(dtype):
    return [*range(8), step(8, 0, dtype)]


def shortfall(x):
    return x - mp.log1p(x) if abs(x) > 1e-20 else x * x * (0.5 - x / 3)


def stirling_remainder(inverse):
    if inverse < 1e-8:
        return inverse / 12 - inverse**3 / 360
    y = 1 / inverse
    return mp.loggamma(y + 1) - (y * mp.log(y) - y + mp.log(2 * mp.pi * y) / 2)


def stirling_derivative(order):
    """Of the remainder, by 1/y."""

    def derivative(inverse):
        if inverse < 1e-3:
            terms = ((2 * n - 1, mp.bernoulli(2 * n) / (2 * n)) for n in range(1, 12))
            return mp.fsum(
                b / n * mp.ff(n, order) * inverse ** (n - order) for n, b in terms if n >= order
            )
        return mp.diff(stirling_remainder, inverse, order)

    return derivative


def fall_knots(dtype):
    return [0, 1 / 64, 1 / 4 if dtype == np.float32 else 1 / 8]


def atanh_tail(s):
    return 2 * mp.hyp2f1(1, 1.5, 2.5, s * s) / 3


def log_factorial(y):
    return mp.loggamma(y + 1) if y > 1e-25 else -mp.euler * y


# The exact function, and its knots: the ends of its range, and where its method changes.
PRIMITIVES = {
    "exp_in_range": (mp.exp, exp_knots),
    "expm1_in_range": (mp.expm1, exp_knots),
    "exp": (mp.exp, exp_knots),
    "exp_or_zero": (mp.exp, exp_knots),
    "log": (mp.log, log_knots),
    "log1p": (mp.log1p, log1p_knots),
    "shortfall": (shortfall, log1p_knots),
    "erf": (
        lambda x: mp.erf(max(-30, min(x, 30))),
        lambda dtype: [-largest(dtype), -6, -1, 0, 0.5, 1, 2, 6, largest(dtype)],
    ),
    "stirling_remainder": (stirling_remainder, lambda dtype: [0, 1 / 64, 1 / 8]),
    "stirling_value": (stirling_remainder, fall_knots),
    "stirling_slope": (stirling_derivative(1), fall_knots),
    "stirling_bend": (stirling_derivative(2), fall_knots),
    "value_chord": (stirling_derivative(1), fall_knots),
    "slope_chord": (stirling_derivative(2), fall_knots),
    "bend_chord": (stirling_derivative(3), fall_knots),
    "atanh_tail": (atanh_tail, lambda dtype: [-1 / 3, 0, 1 / 3]),
    "product": (lambda y: mp.fprod(y - i for i in range(int(y))), factorial_knots),
    "logarithm": (log_factorial, factorial_knots),
}


def around(knots):
    """Each knot and its nearest neighbours, within the range."""
    rows = [knots]
    for end in knots[0], knots[-1]:
        near = [step(knot, end, knots.dtype) for knot in knots]
        rows += [near, [step(each, end, knots.dtype) for each in near]]
    return np.unique(np.array(rows, knots.dtype))


def between(knots, count=None):
    """Points spread evenly between the knots, by value and by exponent."""
    rng, parts, is_wide = np.random.default_rng(0), [], knots.dtype == Wide
    count = count or (int(POINTS**0.5) if is_wide else POINTS)
    log, exp = (wide.context.log, np.vectorize(wide.context.exp)) if is_wide else (np.log, np.exp)
    # Thirds fill the bits that a float64 leaves empty.
    third = wide.context.mpf(1) / 3 if is_wide else 1 / 3
    least = limits(knots.dtype).smallest_subnormal
    for low, high in itertools.pairwise(knots if is_wide else knots.astype(float)):
        shares = rng.uniform(0, 3, count // 2) * third
        near, far = (log(max(size, least)) for size in sorted([abs(low), abs(high)]))
        sizes = exp(shares * (far - near) + near)
        parts += [shares * (high - low) + low, -sizes if low < 0 else sizes]
    return np.concatenate(parts).clip(knots[0], knots[-1]).astype(knots.dtype)


def to_mp(x):
    return mp.mpf(float(x) if isinstance(x, np.floating) else x)


def ulp(size, dtype):
    """The wide type's are those of a float64 with a longer exponent."""
    unit = mp.ldexp(bool(size), mp.frexp(size)[1] - (24 if dtype == np.float32 else 53))
    return max(unit, to_mp(limits(dtype).smallest_subnormal))


def errors(function, x, got):
    """In ULP, against mpmath."""
    assert is_finite(got).all(), x[~is_finite(got)]
    with mp.workdps(60):
        pairs = zip(map(to_mp, got), (function(to_mp(each)) for each in x), strict=True)
        return np.array([float(abs(g - exact) / ulp(exact, x.dtype)) for g, exact in pairs])


def suspects(name, x):
    """mpmath is slow, so it judges a spread of points, and those farthest from the wide type."""
    if x.dtype == Wide:
        return x
    other = bell(x) if name == "erf" else np.zeros_like(x)
    got = run(name, x, other)
    assert np.isfinite(got).all(), x[~np.isfinite(got)]
    whole, rest, exponent = wide.run_on_floats(name, x, other)
    info = np.finfo(x.dtype)
    unit = np.maximum(exponent + 52 - info.nmant, info.minexp - info.nmant)
    scaled = np.ldexp(got.astype(float), -unit)
    gap = scaled - np.ldexp(whole, exponent - unit) - np.ldexp(rest, exponent - unit)
    return np.concatenate([x[np.argsort(abs(gap))[-20:]], x[:: int(len(x) / POINTS**0.5 / 2)]])


def test_every_stated_bound_has_a_test():
    assert BOUNDS.keys() == PRIMITIVES.keys()


@pytest.mark.parametrize("name", PRIMITIVES)
def test_the_stated_bound_holds_over_the_whole_range(name, dtype):
    function, knots_of = PRIMITIVES[name]
    knots = array(knots_of(dtype), dtype)
    x = np.concatenate([around(knots), suspects(name, between(knots))])
    found = errors(function, x, evaluate(name, x))
    worst = f"{name} on {fl.info()['isa']}: {found.max():.3f} ULP at {x[found.argmax()]!r}"
    print(worst)
    assert found.max() <= BOUNDS[name][dtype], worst


@pytest.mark.parametrize(
    ("order", "name"), [(0, "value_chord"), (1, "slope_chord"), (2, "bend_chord")]
)
def test_a_chord_between_two_points_keeps_its_bound(order, name, dtype):
    function, gap = stirling_derivative(order), 1 / 32
    a = np.linspace(gap, fall_knots(dtype)[-1], 7).astype(np.float16).astype(float).astype(dtype)
    found = errors(lambda x: (function(x) - function(x - gap)) / gap, a, run(name, a, gap))
    assert found.max() <= BOUNDS[name][dtype]


def beyond_exp_range(dtype):
    edge = step(exp_range(dtype), np.inf, dtype)
    sizes = between(array([edge, edge * 1.25, 1e9, limits(dtype).max], dtype))
    return np.concatenate([sizes, [edge, np.inf]], dtype=dtype)


def test_exp_is_nan_outside_its_range_on_vectors_alone(dtype):
    if dtype is Wide:
        x = np.array([-np.inf, -1e5, 1e5, np.inf], dtype)
        np.testing.assert_array_equal(run("exp", x), [0, 0, np.inf, np.inf])
    else:
        x = beyond_exp_range(dtype)
        assert np.isnan(run("exp", np.concatenate([x, -x]))).all()


@pytest.mark.parametrize("side", [-1, 1])
def test_exp_or_zero_is_right_or_not_finite_outside_its_range(side, dtype):
    x = side * beyond_exp_range(dtype)
    got = run("exp_or_zero", x)
    finite = is_finite(got)
    x, got = x[finite], got[finite]
    assert (x < 2 * exp_range(dtype)).all()
    found = errors(lambda each: mp.exp(max(each, -1e5)), x, got)
    assert (found <= BOUNDS["exp_or_zero"][dtype]).all()


@pytest.mark.parametrize(
    "name", [name for name in PRIMITIVES if name not in ("erf", "product", "logarithm")]
)
def test_nan_stays_nan(name, dtype):
    assert np.isnan(run(name, np.array([np.nan, -np.nan], dtype)).astype(float)).all()


@pytest.mark.parametrize(("name", "pole"), [("log", 0), ("log1p", -1)])
def test_a_logarithm_at_its_pole_and_at_infinity(name, pole, dtype):
    expected = [-np.inf, np.inf] if dtype is Wide else [np.nan, np.nan]
    np.testing.assert_array_equal(run(name, np.array([pole, np.inf], dtype)), expected)


def test_shortfall_is_not_finite_at_its_pole_or_at_infinity(dtype):
    assert not is_finite(run("shortfall", np.array([-1, np.inf], dtype))).any()


def test_log_is_right_or_not_finite_at_the_ends_of_the_type(dtype):
    info = limits(dtype)
    ends = [[info.smallest_subnormal, info.smallest_normal], [largest(dtype), info.max]]
    x = np.concatenate([*ends, *(between(array(end, dtype), 20) for end in ends)])
    got = run("log", x)
    finite = is_finite(got)
    assert errors(mp.log, x[finite], got[finite]).max() <= BOUNDS["log"][dtype]


def test_a_logarithm_splits_its_argument_exactly(dtype):
    knots = array(log_knots(dtype), dtype)
    x = np.concatenate([around(knots), between(knots)])
    mantissa = run("near", x) + 1
    scale = np.frompyfunc(wide.context.ldexp, 2, 1) if dtype is Wide else np.ldexp
    np.testing.assert_array_equal(scale(mantissa, run("exponent", x).astype(int)), x)
    assert (abs(np.log2(mantissa.astype(float))) < 0.500001).all()


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("exp", [0], [1]),
        ("expm1_in_range", [0], [0]),
        ("log", [1], [0]),
        ("log1p", [0], [0]),
        ("shortfall", [0], [0]),
        ("erf", [-np.inf, 0, np.inf], [-1, 0, 1]),
        ("logarithm", [0, 1], [0, 0]),
        ("product", [0, 1, 2, 7, 8, 1e30, np.inf], [1, 1, 2, 5040, 40320, 40320, 40320]),
        ("sign", [-np.inf, -3, -0.0, 0, 2.0**-149, np.inf], [-1, -1, 0, 0, 1, 1]),
        ("polynomial", [-2, 0, 0.5, 3], [-31, 7, 9, 49]),  # 2x³ − 3x² + 5x + 7
    ],
)
def test_exact_values(name, x, expected, dtype):
    np.testing.assert_array_equal(evaluate(name, np.array(x, dtype)), expected)


def test_clamp(dtype):
    x = np.array([-np.inf, -2.5, -2, 0.1, 2, 2.5, np.inf], dtype)
    np.testing.assert_array_equal(run("clamp", x, 2), x.clip(-2, 2))


def test_nan_where(dtype):
    x = np.arange(70, dtype=dtype)
    got = run("nan_where", x, x % 3).astype(float)
    np.testing.assert_array_equal(got, np.where(x % 3, np.nan, x).astype(float))


def test_the_wide_logarithm_reaches_the_largest_number():
    x = np.array([wide.LARGEST])
    assert errors(mp.log, x, run("log", x)).max() <= BOUNDS["log"][Wide]
