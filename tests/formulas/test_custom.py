"""What a formula may say, and what it then computes."""

import copy
import math
import pickle

import numpy as np
import pytest

import fusedloss as fl
from formulas.recipes import NAMES, recipe

RNG = np.random.default_rng(0)
Y, P, S, W = RNG.uniform(0.1, 3, (4, 2500))
LINEX = fl.Custom(lambda y, p: np.expm1(p - y) - (p - y), name="linex")


def terms(function, y, p):
    return np.array(fl.Custom(function).value_grad_hess(y, p, reduction="none")).tolist()


def arguments(loss, dtype=float):
    y = np.floor(Y) / (2 if loss.name == "logistic" else 1)
    return [each.astype(dtype) for each in (y, P, S)[: 2 + len(loss.formula.further)]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES)
def test_recipes_agree_with_the_reference(name, dtype, isa):
    loss = recipe(name)
    arrays = [each[:1100] for each in arguments(loss, dtype)]
    assert fl.validate(loss, *arrays, reduction="none").ok
    assert fl.validate(loss, *arrays, sample_weight=np.floor(W[:1100]).astype(dtype)).ok


def test_likelihood_recipes_agree_with_scipy():
    stats, special = pytest.importorskip("scipy.stats"), pytest.importorskip("scipy.special")
    y, zero = np.floor(Y), special.expit(S)
    binomial = stats.binom.logpmf(y, 2, special.expit(P)) - np.log(special.comb(2, y))
    wanted = {
        "logistic": -binomial / 2,
        "zero_inflated_poisson": -np.log(
            zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, np.exp(P))
        ),
        "tobit": -np.where(
            y > 0, stats.norm.logpdf(y, P, np.exp(S)), stats.norm.logcdf(0, P, np.exp(S))
        ),
    }
    for name, values in wanted.items():
        np.testing.assert_allclose(
            recipe(name)(*arguments(recipe(name)), reduction="none"), values, rtol=1e-12
        )


def test_validate_notices_a_wrong_formula():
    from fusedloss.reference._problem import read
    from fusedloss.reference._validate import judge

    close = fl.Custom(lambda y, p: (np.expm1(p - y) - (p - y)) * (1 + 1e-12))
    problem = read(LINEX, LINEX._plan.call(Y, P, (), {}, None), "none", None, "raise")
    report = judge(problem, [close.value_grad_hess(Y, P, reduction="none")])
    assert [each.error > 1 for each in report.comparisons] == [True] * 3


def test_three_named_arguments_and_scalars():
    loss = fl.Custom(lambda y, p, a, b, k=2: k * a * (p - y) ** 2 + b**3)
    value, grads, hessians = loss.value_grad_hess(
        [1.0, 2], [2.0, 4], b=2.0, a=[1.0, 3], reduction="sum"
    )
    assert value == 42
    np.testing.assert_equal(grads, ([4, 24], [2, 8], 24))
    np.testing.assert_equal(hessians, ([4, 12], [0, 0], 24))
    with pytest.raises(TypeError, match="b is missing"):
        loss(Y, P, S)


def test_corners_and_ties():
    assert terms(lambda y, p: abs(p - y), [1], [1]) == [[0], [0], [0]]
    assert terms(lambda y, p: np.maximum(p * p, 4 * y), [1], [2]) == [[4], [2], [1]]
    assert terms(lambda y, p: np.minimum(3 * p, y + p), [2], [1]) == [[3], [2], [0]]
    assert terms(lambda y, p: np.clip(p, 0, y), [2, 2, 2], [0, 1, 2])[1] == [0.5, 1, 0.5]
    assert terms(lambda y, p: np.sqrt(abs(p - y)) + abs(p - y) ** 1.3, [1], [1]) == [[0], [0], [0]]


def test_the_other_branch_has_no_effect(isa):
    found = terms(lambda y, p: np.where(p > 0, np.log(p) + np.sqrt(p), -p), [0, 0, 0], [-1, 0, 1])
    assert found == [[1, 0, 1], [-1, -1, 1.5], [0, 0, -1.25]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_intermediates_may_leave_the_range(dtype, isa):
    p = np.array([-2000, -100, 1, 100, 2000], dtype)
    np.testing.assert_allclose(
        fl.Custom(lambda y, p: np.log(np.exp(p)))(p, p, reduction="none"), p, rtol=1e-6
    )
    steps = fl.Custom(lambda y, p: np.where(np.exp(p) > 5, 1, 2))
    assert steps(p, p, reduction="none").tolist() == [2, 2, 2, 1, 1]


def test_a_comparison_does_not_depend_on_the_precision():
    y = np.float32([0.1, 0.7])
    loss = fl.Custom(lambda y, p: 1.0 * (y > 0.1) + 2 * (y >= 0.7) + 4 * (y == 0.1) + 8 * (y < 0.7))
    assert (
        loss(y, y, reduction="none").tolist()
        == loss(y, [0, 0], reduction="none").tolist()
        == [9, 9]
    )


def test_nan_is_outside_the_domain():
    loss = fl.Custom(lambda y, p: p - y * np.log(p), name="counts")
    for policy in "raise", "propagate":
        with pytest.raises(
            fl.InputError, match=r"y_pred\[1\] is -2.0 and y_true\[1\].*counts.*domain"
        ):
            loss([1, 1], [1.0, -2], nan_policy=policy)
    assert loss([1, 1], [1.0, -2], sample_weight=[1, 0]) == 1


def test_a_missing_value_counts_where_the_formula_ignores_it():
    loss = fl.Custom(lambda y, p, s: np.where(y > 0, 1, p))
    for k, name in enumerate(["y_true", "y_pred", "s"]):
        arrays = np.ones((3, 4))
        arrays[k, 2] = np.nan
        with pytest.raises(fl.InputError, match=rf"{name}\[2\] is NaN, a missing"):
            loss(*arrays)
        assert math.isnan(loss(*arrays, nan_policy="propagate"))


def test_padding_and_weights_of_0_keep_the_precision():
    y, p, w = np.float32([Y + 3, P, np.floor(W)])
    risky = fl.Custom(lambda y, p: np.log(y - 2) * p)
    safe = fl.Custom(lambda y, p: np.log(abs(y - 2)) * p)
    np.testing.assert_equal(*(each.value_and_grad(y, p, sample_weight=w) for each in (risky, safe)))


def test_an_infinite_further_argument_is_no_scale():
    assert fl.Custom(lambda y, p, cap: np.minimum(cap, 1 / p))([1], [np.inf], [np.inf]) == 0


@pytest.mark.parametrize("loss", [LINEX, LINEX + 2 * fl.Huber()], ids=repr)
def test_bits_depend_on_no_thread_count_order_or_layout(loss, set_threads):
    y, p = RNG.normal(size=(2, 200_001)).astype(np.float32)
    set_threads(1)
    value, grad, _ = loss.value_grad_hess(y, p)
    set_threads(2)
    np.testing.assert_equal(loss.value_and_grad(y, p), (value, grad))
    np.testing.assert_equal(loss.value_and_grad(np.repeat(y, 2)[::2], p), (value, grad))
    assert loss(y, p) == value
    assert loss.value_and_grad(y, p, out=p)[0] == value
    np.testing.assert_equal(p, grad)


def test_it_means_what_it_means_to_numpy():
    def function(y, p):
        total = kept = p - y
        total += np.float32(2) * ((y > 1) + (p > 1)) - np.clip(p, None, 2) / 3
        return kept * np.where(np.sign(y - 1) + 1, +p, ~((y < 2) & (p != y)) | False) + 2**-y

    np.testing.assert_allclose(
        fl.Custom(function)(Y, P, reduction="none"), function(Y, P), atol=1e-14
    )


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, p: np.sin(p), "can't use sin"),
        (lambda y, p: np.mean(p), "can't use mean"),
        (lambda y, p: p % 2, "can't use remainder"),
        (lambda y, p: p.sum(), r"\.sum"),
        (lambda y, p: np.add.reduce(p), r"add\.reduce"),
        (lambda y, p: np.exp(p, dtype=float), "exp with dtype="),
        (lambda y, p: math.exp(p), r"math\.exp\(p\)"),
        (lambda y, p: p[0], r"p\[0\]"),
        (lambda y, p: np.asarray(p), r"np\.asarray"),
        (lambda y, p: p if p > y else y, r"np\.where"),
        (lambda y, p: max(p, y), r"np\.maximum"),
        (lambda y, p: p & y, "comparisons"),
        (lambda y, p: p * np.ones(3), "ndarray"),
        (lambda y, p: p * 1j, "complex"),
        (lambda y, p: (y, p), "not a tuple"),
        (lambda y: y, "the target and the prediction"),
        (lambda y, a, b, c, d: y, "1 to 3 predicted"),
        ("p - y", "must be a function"),
    ],
)
def test_anything_else_is_named(function, cause):
    with pytest.raises(TypeError, match=cause):
        fl.Custom(function)


def test_an_argument_can_not_shadow_a_keyword():
    with pytest.raises(ValueError, match="'axis'"):
        fl.Custom(lambda y, p, axis: p)


def test_the_longest_formula():
    def chain(length):
        return fl.Custom(lambda y, p: sum((k + 2.0 for k in range(length)), p))

    assert chain(1000)([0], [1]) == 1 + sum(range(2, 1002))
    with pytest.raises(ValueError, match="too many operations"):
        chain(1001)


def test_it_is_its_formula():
    calls = []

    def again(target, guess):
        calls.append(np.tanh(guess))
        r = guess - target
        return np.expm1(r) - r

    other = fl.Custom(again)
    assert (other, hash(other), other.__name__) == (LINEX, hash(LINEX), "again")
    assert other(Y, P) == LINEX(Y, P)
    assert len(calls) == 1
    assert fl.Custom(lambda y, p: np.expm1(y - p) - (y - p)) != LINEX
    odd = fl.Custom(lambda y, p: np.where(p > 0, np.minimum(p, np.inf), np.nan), name="odd")
    for restored in pickle.loads(pickle.dumps(odd)), copy.deepcopy(odd):
        assert (restored, restored.name) == (odd, "odd")
    with pytest.raises(AttributeError):
        odd.name = "even"
