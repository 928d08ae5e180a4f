"""Each math primitive keeps the error bound that is written beside it in csrc/simd/math.hpp.

To measure the bounds afresh: `PRIMITIVE_POINTS=1000000 pytest -s tests/core/test_primitives.py`.
"""

import itertools
import os
import re
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest

import fusedloss as fl
from fusedloss import _core

Wide = np.longdouble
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
    return _core.primitive(name, x, np.full_like(x, other))


def evaluate(name, x):
    return run(name, x, np.exp(-(np.clip(x, -9, 9).astype(Wide) ** 2)) if name == "erf" else 0)


def exp_range(dtype):
    return {np.float32: 87, np.float64: 708, Wide: 11_000}[dtype]


def largest(dtype):
    """The end of a logarithm's range."""
    return np.finfo(dtype).max / 2


def exp_knots(dtype):
    steps = [0, 0.5 * np.log(2) / 16, 0.5 * np.log(2), 1.5 * np.log(2), 20, exp_range(dtype)]
    return [-step for step in steps[:0:-1]] + steps


def log_knots(dtype):
    return [np.finfo(dtype).smallest_normal, 0.25, 1 / ROOT_2, 1, ROOT_2, 4, largest(dtype)]


def log1p_knots(dtype):
    lowest = np.nextafter(dtype(-1), dtype(0))
    return [lowest, -0.5, 1 / ROOT_2 - 1, 0, ROOT_2 - 1, 0.5, 1, 3, largest(dtype)]


def factorial_knots(dtype):
    return [*range(8), np.nextafter(dtype(8), dtype(0))]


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
        rows += itertools.accumulate([end] * 2, np.nextafter, initial=knots)
    return np.unique(rows)


def between(knots):
    """Points spread evenly between the knots, by value and by exponent."""
    rng, parts = np.random.default_rng(0), []
    for low, high in itertools.pairwise(knots.astype(Wide)):
        # Thirds fill the bits that a float64 leaves empty.
        shares = rng.uniform(0, 3, POINTS // 2).astype(Wide) / 3
        near, far = np.log(np.maximum(sorted(abs(np.array([low, high]))), smallest(knots.dtype)))
        sizes = np.exp(near + shares * (far - near))
        parts += [low + shares * (high - low), np.copysign(sizes, low)]
    return np.concatenate(parts).clip(knots[0], knots[-1]).astype(knots.dtype)


def smallest(dtype):
    return np.finfo(dtype).smallest_subnormal


def ulp(size, dtype):
    """The wide type's are those of a float64 with a longer exponent."""
    digits = 24 if dtype == np.float32 else 53
    unit = np.ldexp(Wide(1), np.frexp(size)[1] - digits)
    return np.maximum(np.where(size == 0, 0, unit), smallest(dtype))


def to_mp(x):
    fraction, exponent = np.frexp(x)
    return mp.ldexp(mp.fdiv(*fraction.as_integer_ratio()), int(exponent))


def errors(function, x, got):
    """In ULP, against mpmath."""
    assert np.isfinite(got).all(), x[~np.isfinite(got)]
    with mp.workdps(60):
        exact = [function(to_mp(each)) for each in x]
        sizes = [np.ldexp(Wide(0.5 * bool(each)), mp.frexp(each)[1]) for each in exact]
        units = ulp(np.array(sizes), x.dtype)
        rows = zip(got, exact, units, strict=True)
        return np.array([float(abs(to_mp(g) - e) / to_mp(unit)) for g, e, unit in rows])


def suspects(name, x):
    """mpmath is slow, so it judges a spread of points, and those farthest from the wide type."""
    got, wide = evaluate(name, x), evaluate(name, x.astype(Wide))
    assert np.isfinite(got).all(), x[~np.isfinite(got)]
    farthest = np.argsort(abs(got - wide) / ulp(wide, x.dtype))[-20:]
    return np.concatenate([x[farthest], x[:: int(len(x) / POINTS**0.5 / 2)]])


def test_every_stated_bound_has_a_test():
    assert BOUNDS.keys() == PRIMITIVES.keys()


@pytest.mark.parametrize("name", PRIMITIVES)
def test_the_stated_bound_holds_over_the_whole_range(name, dtype):
    function, knots_of = PRIMITIVES[name]
    knots = np.array(knots_of(dtype), dtype)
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
    a = np.linspace(gap, fall_knots(dtype)[-1], 7).astype(np.float16).astype(dtype)
    found = errors(lambda x: (function(x) - function(x - gap)) / gap, a, run(name, a, gap))
    assert found.max() <= BOUNDS[name][dtype]


def beyond_exp_range(dtype):
    edge = np.nextafter(dtype(exp_range(dtype)), dtype(np.inf))
    sizes = between(np.array([edge, edge * 1.25, 1e9, np.finfo(dtype).max], dtype))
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
    finite = np.isfinite(got)
    with np.errstate(over="ignore"):
        expected = np.exp(x[finite].astype(Wide))
    allowed = BOUNDS["exp_or_zero"][dtype] * ulp(expected, dtype)
    assert np.isfinite(expected).all()
    assert (abs(got[finite] - expected) <= allowed).all()


@pytest.mark.parametrize(
    "name", [name for name in PRIMITIVES if name not in ("erf", "product", "logarithm")]
)
def test_nan_stays_nan(name, dtype):
    assert np.isnan(run(name, np.array([np.nan, -np.nan], dtype))).all()


@pytest.mark.parametrize(("name", "pole"), [("log", 0), ("log1p", -1)])
def test_a_logarithm_at_its_pole_and_at_infinity(name, pole, dtype):
    expected = [-np.inf, np.inf] if dtype is Wide else [np.nan, np.nan]
    np.testing.assert_array_equal(run(name, np.array([pole, np.inf], dtype)), expected)


def test_shortfall_is_not_finite_at_its_pole_or_at_infinity(dtype):
    assert not np.isfinite(run("shortfall", np.array([-1, np.inf], dtype))).any()


def test_log_is_right_or_not_finite_at_the_ends_of_the_type(dtype):
    info = np.finfo(dtype)
    ends = [[info.smallest_subnormal, info.smallest_normal], [largest(dtype), info.max]]
    x = np.concatenate([*ends, *(between(np.array(end))[:: POINTS // 20] for end in ends)])
    got = run("log", x)
    finite = np.isfinite(got)
    assert errors(mp.log, x[finite], got[finite]).max() <= BOUNDS["log"][dtype]


def test_a_logarithm_splits_its_argument_exactly(dtype):
    knots = np.array(log_knots(dtype), dtype)
    x = np.concatenate([around(knots), between(knots)])
    mantissa = run("near", x) + 1
    np.testing.assert_array_equal(np.ldexp(mantissa, run("exponent", x).astype(int)), x)
    assert (abs(np.log2(mantissa)) < 0.500001).all()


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
    np.testing.assert_array_equal(run("nan_where", x, x % 3), np.where(x % 3, np.nan, x))


def test_the_wide_logarithm_reaches_the_largest_number():
    x = np.array([np.finfo(np.longdouble).max])
    assert errors(mp.log, x, run("log", x)).max() <= BOUNDS["log"][np.longdouble]
