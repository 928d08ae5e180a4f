"""The reference follows a formula beyond float64, whatever the platform's longdouble is."""

import mpmath as mp
import numpy as np
import pytest

import fusedloss as fl
from fusedloss.reference._ranged import Ranged

FUNCTIONS = {
    "sum": (lambda x: x * x / 3 + x - 1 / x, lambda x: x * x / 3 + x - 1 / x, 5000),
    "sqrt": (np.sqrt, mp.sqrt, 16000),
    "log": (np.log, mp.log, 16000),
    "log1p": (np.log1p, mp.log1p, 16000),
    "exp": (lambda x: np.exp(-x), lambda x: mp.exp(-x), 13),
    "expm1": (np.expm1, mp.expm1, 13),
    "tanh": (np.tanh, mp.tanh, 2000),
    "root": (lambda x: x**-0.3, lambda x: x**-0.3, 16000),
    "cube": (lambda x: (-x) ** 3, lambda x: -(x**3), 5000),
    "growth": (lambda x: 1.3**x, lambda x: 1.3**x, 13),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_keep_their_digits_over_the_whole_range(name):
    function, exact, reach = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    x = Ranged(rng.uniform(0.5, 1, 200), rng.integers(-reach, reach + 1, 200, np.int32))
    with np.errstate(all="ignore"):
        found = function(x)
    with mp.workprec(120):
        given, got = (map(mp.ldexp, a.fraction.tolist(), a.exponent.tolist()) for a in (x, found))
        errors = [abs(g / exact(each) - 1) for each, g in zip(given, got, strict=True)]
    assert all(error < 4 * 2.0**-52 for error in errors), max(errors)


@pytest.mark.parametrize(
    ("formula", "p", "value", "gradient"),
    [
        (lambda y, p: np.log(np.exp(p) + y), 5000.0, 5000, 1),
        (lambda y, p: np.sqrt(p**2 + y), 1e200, 1e200, 1),
        (lambda y, p: (y * p**5) ** 0.25, 2.0**-800, 2.0**-1000, 1.25 * 2.0**-200),
        (lambda y, p: y / p**1e9, 2.0, 0, 0),
    ],
)
def test_intermediates_beyond_float64(formula, p, value, gradient):
    loss = fl.Custom(formula)
    found, (slope,) = fl.reference.value_and_grad(loss, [1.0], [p])
    assert (found, slope) == pytest.approx((value, gradient), rel=1e-15, abs=0)
    assert fl.validate(loss, [1.0], [p]).ok
