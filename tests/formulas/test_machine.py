"""Long formulas keep many results waiting, in registers and in slots, and lose none of them."""

import itertools

import numpy as np
import pytest

import fusedloss as fl

# Each is rounded as NumPy rounds it, and keeps moderate arguments moderate.
EXACT = [
    lambda a, b, c: a + b,
    lambda a, b, c: a - b,
    lambda a, b, c: np.clip(a * b, -4, 4),
    lambda a, b, c: np.minimum(abs(a + b * c), 3),
    lambda a, b, c: np.maximum(-abs(a - b * c), -3),
    lambda a, b, c: a / (abs(b) + 0.75),
    lambda a, b, c: np.sqrt(abs(a) + 0.5),
    lambda a, b, c: np.sign(a) - b,
    lambda a, b, c: np.minimum(a, b),
    lambda a, b, c: np.maximum(a, b),
    lambda a, b, c: np.where(a < b, c, b),
    lambda a, b, c: np.where(a <= b, a, c),
    lambda a, b, c: np.where(a > b, 0.5 * (a - b), b - a),
    lambda a, b, c: np.where(a >= b, 0.25 * c, -1.5 * c),
]
# A function overwrites the spare registers.
FUNCTIONS = [lambda a, b, c: np.tanh(a), lambda a, b, c: np.exp(-abs(a))]


def random_formula(seed, operations, length):
    rng = np.random.default_rng(seed)
    plan = [(rng.choice(operations), rng.integers(1, 5, 3)) for _ in range(length)]

    def function(y, p, s):
        values = [np.float64(1.5), s, y, p]
        for operation, back in plan:
            values.append(operation(*(values[-k] for k in back)))
        return values[-1] + values[-2] * values[-3]

    return function


def arrays(dtype, size=150):
    return np.random.default_rng(0).normal(size=(3, size)).astype(dtype)


def test_arithmetic_has_numpys_bits_whichever_derivatives_come_with_it(isa):
    given = arrays(np.float64)
    for seed in range(60):
        function = random_formula(seed, EXACT, 25)
        loss, wanted = fl.Custom(function), function(*given)
        np.testing.assert_array_equal(loss(*given, reduction="none"), wanted, str(seed))
        for call in loss.value_and_grad, loss.value_grad_hess:
            np.testing.assert_array_equal(call(*given, reduction="none")[0], wanted, str(seed))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_derivatives_agree_with_the_reference(dtype, isa):
    for seed in range(20):
        loss = fl.Custom(random_formula(seed, EXACT + FUNCTIONS, 14))
        assert (report := fl.validate(loss, *arrays(dtype), reduction="none")).ok, (seed, report)


def test_no_formula_hides_a_missing_value():
    for seed, k in itertools.product(range(150), range(3)):
        given = arrays(np.float64, 128)
        given[k, 70] = np.nan
        with pytest.raises(fl.InputError, match=r"\[70\] is NaN, a missing"):
            fl.Custom(random_formula(seed, EXACT, 3))(*given)


def test_a_derivative_that_vectors_cannot_give_reworks_its_own_element(isa):
    loss = fl.Custom(lambda y, p: np.sqrt(p) * np.sqrt(y))
    y, p = abs(arrays(np.float64)[:2])
    clean = loss.value_and_grad(y, p, reduction="none")
    y[70] = p[70] = clean[0][70] = clean[1][70] = 0  # Its slope is 0 times infinity.
    np.testing.assert_equal(loss.value_and_grad(y, p, reduction="none"), clean)


def test_a_comparison_of_infinities_is_not_that_of_their_difference():
    loss = fl.Custom(lambda y, p: np.where(p < y, y - p, 1) + np.where(p <= y, 2, p - y))
    assert loss([np.inf], [np.inf]) == 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_slope_of_expm1_less_its_argument_does_not_cancel(dtype):
    p = np.array([1e-12, -1e-6, 1, -30], dtype)
    loss = fl.Custom(lambda y, p: np.expm1(0.5 * (p - y)) - 0.5 * (p - y))
    grad = loss.value_and_grad(0 * p, p, reduction="sum")[1]
    np.testing.assert_allclose(grad, np.expm1(p / 2) / 2, rtol=4 * np.finfo(dtype).eps)
