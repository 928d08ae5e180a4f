"""Each operation of a formula, and its derivatives, against mpmath on every instruction set."""

import functools

import mpmath as mp
import numpy as np
import pytest

import fusedloss as fl

special = pytest.importorskip("scipy.special")

DTYPES = [np.float32, np.float64]


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def powered(n):
    return lambda x: x**n, lambda x: x ** mp.mpf(n), [(-3, 3) if n % 1 == 0 else (0, 3), (0, 60)]


# The function, its exact twin, and the ranges of its argument. Some are beyond the vectors' reach.
UNARY = {
    "sqrt": (np.sqrt, mp.sqrt, [(0, 4), (0, 1e30)]),
    "exp": (np.exp, mp.exp, [(-1, 1), (-80, 80), (-740, 709.7)]),
    "expm1": (np.expm1, mp.expm1, [(-1e-4, 1e-4), (-2, 2), (-80, 80), (-800, 709.7)]),
    "log": (np.log, mp.log, [(0.5, 2), (0, 1e-30), (0, 1e30)]),
    "log1p": (np.log1p, mp.log1p, [(-1e-7, 1e-7), (-1, 1), (0, 1e30)]),
    "tanh": (np.tanh, mp.tanh, [(-1e-4, 1e-4), (-1, 1), (-25, 25), (-1e3, 1e3)]),
    "expit": (special.expit, lambda x: 1 / (1 + mp.exp(-x)), [(-3, 3), (-50, 50), (-740, 740)]),
    "erf": (special.erf, mp.erf, [(-1e-4, 1e-4), (-2, 2), (-7, 7), (-40, 40)]),
    "ndtr": (special.ndtr, mp.ncdf, [(-1, 1), (-4, 4), (-12, 12), (-39, 39)]),
    "log_ndtr": (
        special.log_ndtr,
        log_ndtr,
        [(0, 0.6), (-1, 1), (-4, 4), (-12, 12), (-1e4, 0), (0, 39)],
    ),
    "gammaln": (
        special.gammaln,
        lambda x: mp.loggamma(x).real,
        [(0, 1e-3), (0, 4), (4, 20), (0, 1e6), (-9, 0)],
    ),
    "softplus": (
        lambda x: np.logaddexp(0, x),
        lambda x: mp.log1p(mp.exp(x)),
        [(-3, 3), (-60, 60), (-740, 740)],
    ),
    "2**x": (lambda x: 2**x, lambda x: 2**x, [(-3, 3), (-1000, 1000)]),
    **{f"x**{n}": powered(n) for n in (3, 4, 7, -3, -4, 0.3, 1.5, 2.5, -1.5, 11.3)},
}
BINARY = {
    "power": (
        np.power,
        mp.power,
        [(0, 3, -3, 3), (0.5, 2, -100, 100), (0, 1e4, -9, 9), (0.99, 1.01, -5e3, 5e3)],
    ),
    "logaddexp": (
        np.logaddexp,
        lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
        [(-3, 3, -3, 3), (-900, 900, -900, 900)],
    ),
}
NEAR_ONE = ("gammaln", "logaddexp")


@functools.cache
def exact_points(name, dtype, count=256):
    """For each range: the arguments, and the exact result in two parts."""
    _, exact, ranges = (UNARY | BINARY)[name]
    rng, found = np.random.default_rng(0), []
    for ends in ranges:
        points = [
            rng.uniform(*pair, count).astype(dtype)
            for pair in zip(ends[::2], ends[1::2], strict=True)
        ]
        with mp.workdps(40):
            results = [exact(*map(mp.mpf, point)) for point in np.transpose(points).tolist()]
            high = np.array(results, float)
            found.append(
                (points, high, np.array([r - h for r, h in zip(results, high, strict=True)], float))
            )
    return found


def worst_ulps(name, dtype, count=256):
    function = (UNARY | BINARY)[name][0]
    loss = fl.Custom(lambda y, p: function(p) if name in UNARY else function(y, p))
    worst = []
    for points, high, low in exact_points(name, dtype, count):
        got = loss(points[0], points[-1], reduction="none")
        with np.errstate(all="ignore"):
            size = np.maximum(abs(high), name in NEAR_ONE).astype(dtype)
            errors = np.where(
                np.isinf(size), got != high.astype(dtype), abs(got - high - low) / np.spacing(size)
            )
        worst.append(errors.max())
    return worst


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNARY | BINARY)
def test_each_operation_is_within_4_ulp(name, dtype, isa):
    assert np.max(worst_ulps(name, dtype)) <= 4


@pytest.mark.parametrize("name", UNARY)
def test_derivatives_are_exact(name):
    function, exact, ranges = UNARY[name]
    loss, rng = fl.Custom(lambda y, p: function(p)), np.random.default_rng(1)
    x = np.concatenate([rng.uniform(*ends, 6) for ends in ranges if 1e-9 < np.ptp(ends) < 1e5])
    x = x[(x < 12) & (x > (-1e4 if name == "log_ndtr" else -12))]
    with mp.workdps(120):
        wanted = [[float(mp.diff(exact, each, order)) for each in x.tolist()] for order in (1, 2)]
    for calls in loss.value_grad_hess, functools.partial(fl.reference.value_grad_hess, loss):
        np.testing.assert_allclose(
            calls(x, x, reduction="none")[1:], wanted, rtol=1e-13, atol=1e-14 * (name == "gammaln")
        )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNARY)
def test_edges_are_numpys(name, dtype, isa):
    function = UNARY[name][0]
    loss = fl.Custom(lambda y, p: function(p))
    for x in 0.0, 1.0, -1.0, -2.0, 1e-30, -1e-30, 3e38, -3e38, np.inf, -np.inf:
        point = np.array([x], dtype)
        with np.errstate(all="ignore"):
            wanted = function(point.astype(float)).astype(dtype)
        if x == -np.inf and name.startswith(("x**", "gammaln")):
            continue  # C's own conventions, which are no limits.
        if np.isnan(wanted[0]):
            with pytest.raises(fl.InputError, match="outside its domain"):
                loss(point, point)
        else:
            np.testing.assert_allclose(
                loss(point, point, reduction="none"),
                wanted,
                rtol=1e-6,
                atol=1e-15 * (name == "gammaln"),
                err_msg=str(x),
            )
