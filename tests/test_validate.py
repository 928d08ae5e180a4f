"""`fl.validate` passes right results on hard data, and fails wrong ones."""

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_matches_reference, each, each_dtype
from core.exact import hard_inputs
from table import ELEMENTWISE, EXTREMES

Y, P = np.random.default_rng(0).normal(size=(2, 50, 3))


def faulty(method, damage):
    """A Huber loss with one call's results damaged."""

    def call(self, *arrays, **keywords):
        return damage(getattr(fl.Huber(), method)(*arrays, **keywords))

    return type("Faulty", (fl.Huber,), {method: call})()


def scaled(position, factor):
    def damage(results):
        results[position][7, 2] *= factor
        return results

    return damage


@each_dtype
@each([case for case in ELEMENTWISE + EXTREMES if not case.heads])
def test_no_false_alarm_on_hard_data(case, dtype):
    arrays = hard_inputs(case, dtype, 37 if dtype == np.float32 else 70, count=200, seed=1)
    for reduction in ("none", "mean"):
        assert_matches_reference(case.loss, *arrays, reduction=reduction)


@pytest.mark.parametrize("kind", [fl.Huber, fl.SmoothL1, fl.EpsilonInsensitive, fl.Tukey])
def test_no_false_alarm_where_float32_rounds_across_an_edge(kind):
    y = np.random.default_rng(0).uniform(-0.1, 0.1, 5000).astype(np.float32)
    assert_matches_reference(kind(0.1), y, y + np.float32(0.1))


@each_dtype
@pytest.mark.parametrize(
    ("method", "position", "name"),
    [
        ("value_and_grad", 1, "gradient"),
        ("value_grad_hess", 0, "value"),
        ("value_grad_hess", 2, "Hessian"),
    ],
)
def test_one_slightly_wrong_element_fails(method, position, name, dtype):
    y, p = (Y / 9).astype(dtype), (P / 9).astype(dtype)
    loss = faulty(method, scaled(position, 1 + 24 * np.finfo(dtype).eps))
    report = fl.validate(loss, y, p, reduction="none")
    assert not report.ok
    assert not report
    assert [(c.result, c.index) for c in report.comparisons if c.error > 1] == [(name, (7, 2))]
    assert "DIFFERS" in str(report)
    assert "[7, 2]" in str(report)


@pytest.mark.parametrize("factor", [np.nan, np.inf, 0, -1])
def test_a_grossly_wrong_element_fails(factor):
    assert not fl.validate(faulty("value_and_grad", scaled(1, factor)), Y, P).ok


@pytest.mark.parametrize(
    "damage", [lambda value: value * (1 + 1e-13), lambda value: np.array([value])]
)
def test_a_wrong_mean_fails(damage):
    assert not fl.validate(faulty("__call__", damage), Y, P).ok


@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize("wrong", [1.0, -np.inf])
def test_a_lost_nan_or_infinity_fails(special, wrong):
    loss = faulty("__call__", lambda value: wrong)
    assert not fl.validate(loss, [0, 0], [1, special], nan_policy="propagate").ok


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize(("dtype", "factor"), [(np.float32, 0.999), (np.float64, 1 - 1e-11)])
def test_a_full_likelihood_that_has_lost_its_digits_fails(link, dtype, factor):
    right = fl.Poisson(link, full=True)
    lossy = {"__call__": lambda self, *arrays, **keywords: right(*arrays, **keywords) * factor}
    y = np.array([1e7], dtype)
    p = np.log(y) if link == "log" else y
    assert fl.validate(right, y, p).ok
    assert not fl.validate(type("Lossy", (fl.Poisson,), lossy)(link, full=True), y, p).ok


def test_the_report_lists_every_result():
    report = fl.validate(fl.GaussianNLL(), Y, P, 2.0)
    assert report.ok is True
    heading, _, *rows = str(report).splitlines()
    assert heading == "GaussianNLL(link='identity') agrees with the reference"
    assert len(rows) == 5
    assert [c.result for c in fl.validate(fl.R2(), Y, P).comparisons] == ["value"]


def test_bad_input_raises():
    with pytest.raises(ValueError, match="y_true"):
        fl.validate(fl.Poisson(), [-1], [1])


def test_the_reference_takes_the_keywords_of_a_loss():
    out = np.empty_like(P), np.empty(P.shape, np.float32)
    value, grad, hess = fl.reference.value_grad_hess(
        fl.MSE(), Y, P, axis=0, reduction="sum", out=out
    )
    assert grad is out[0]
    assert hess is out[1]
    np.testing.assert_allclose(value, ((P - Y) ** 2).sum(0))
    np.testing.assert_array_equal(grad, 2 * (P - Y))
    assert (hess == 2).all()
    assert fl.reference.value(fl.MAE(), Y, P, reduction="none", out=grad) is grad
    value, grad = fl.reference.value_and_grad(fl.MSE(), Y.astype("f4"), P.astype("f4"))
    assert type(value) is float
    assert grad.dtype == np.float64
    with pytest.raises(ValueError, match="out"):
        fl.reference.value_and_grad(fl.MSE(), Y, P, out=np.empty((2, *P.shape)))
