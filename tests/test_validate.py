"""`fl.validate` passes right results on hard data, and fails wrong ones."""

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_matches_reference, each, each_dtype
from core.exact import hard_inputs
from table import ELEMENTWISE, EXTREMES

Y, P = np.random.default_rng(0).normal(size=(2, 50, 3))


@pytest.fixture
def damaged(monkeypatch):
    """Validates a loss, with the results of one of its calls passed through `damage`."""

    def validate(method, damage, loss, *arrays, **keywords):
        right = getattr(type(loss), method)

        def wrong(self, *given, **options):
            return damage(right.__get__(self)(*given, **options))

        with monkeypatch.context() as patch:
            patch.setattr(type(loss), method, wrong)
            return fl.validate(loss, *arrays, **keywords)

    return validate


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
def test_one_slightly_wrong_element_fails(method, position, name, dtype, damaged):
    y, p = (Y / 9).astype(dtype), (P / 9).astype(dtype)
    damage = scaled(position, 1 + 24 * np.finfo(dtype).eps)
    report = damaged(method, damage, fl.Huber(), y, p, reduction="none")
    assert not report.ok
    assert not report
    assert [(c.result, c.index) for c in report.comparisons if c.error > 1] == [(name, (7, 2))]
    assert "DIFFERS" in str(report)
    assert "[7, 2]" in str(report)


@pytest.mark.parametrize("factor", [np.nan, np.inf, 0, -1])
def test_a_grossly_wrong_element_fails(factor, damaged):
    assert not damaged("value_and_grad", scaled(1, factor), fl.Huber(), Y, P).ok


@pytest.mark.parametrize(
    "damage", [lambda value: value * (1 + 1e-13), lambda value: np.array([value])]
)
def test_a_wrong_mean_fails(damage, damaged):
    assert not damaged("__call__", damage, fl.Huber(), Y, P).ok


@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize("wrong", [1.0, -np.inf])
def test_a_lost_nan_or_infinity_fails(special, wrong, damaged):
    arrays = [0, 0], [1, special]
    assert not damaged("__call__", lambda _: wrong, fl.Huber(), *arrays, nan_policy="propagate").ok


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize(("dtype", "factor"), [(np.float32, 0.999), (np.float64, 1 - 1e-11)])
def test_a_full_likelihood_that_has_lost_its_digits_fails(link, dtype, factor, damaged):
    loss = fl.Poisson(link, full=True)
    y = np.array([1e7], dtype)
    p = np.log(y) if link == "log" else y
    assert fl.validate(loss, y, p).ok
    assert not damaged("__call__", lambda value: value * factor, loss, y, p).ok


def limit(name, loss, dtype, y, p, allowed, reduction="none"):
    arrays = np.array([y], dtype), np.array([p], dtype)
    return pytest.param(loss, arrays, reduction, allowed, id=f"{name}-{dtype.__name__}")


def digits(dtype, share):
    """The losses that promise digits, each where its value is about 1."""
    losses = {fl.Tweedie(1.5): 2.5, fl.MSLE(): 4.5, fl.Fair(): 3.2}
    rows = [limit(type(k).__name__, k, dtype, 1, p, share * k([1], [p])) for k, p in losses.items()]
    return [*rows, limit("RMSLE", fl.RMSLE(), dtype, 0, np.e - 1, share, "mean")]


EPS32, EPS64 = 2.0**-23, 2.0**-52
REFERENCE = 8 * EPS64  # The reference's own error, which is allowed on top.

# Each tolerance, on data where it is most of what is allowed, and the error that is allowed in all.
# Float32 may also round the residual, which adds 1 ULP.
LIMITS = [
    limit("element", fl.MAE(), np.float32, 0, 1, 9 * EPS32),
    limit("element", fl.MAE(), np.float64, 0, 1, 8 * EPS64 + REFERENCE),
    limit("mean", fl.MAE(), np.float32, 0, 1, 1e-6 + EPS32, "mean"),
    limit("mean", fl.MAE(), np.float64, 0, 1, 1e-14 + REFERENCE, "mean"),
    limit("sum", fl.MAE(), np.float32, 0, 1, 1e-6 + EPS32, "sum"),
    limit("sum", fl.MAE(), np.float64, 0, 1, 1e-14 + REFERENCE, "sum"),
    *digits(np.float32, 1e-5),
    *digits(np.float64, 1e-12),
    limit("underflow", fl.MAE(), np.float32, 0, 0, 8 * 2.0**-149),
    limit("underflow", fl.MAE(), np.float64, 0, 0, 1e-300),
    limit("underflow of a mean", fl.MAE(), np.float32, 0, 0, 1e-300, "mean"),
    # At a perfect fit only the rounding of exp p is left: (y − μ)² for y = μ(1 + 2 ULP).
    limit("rounded mean", fl.Tweedie(0, link="log"), np.float64, 1, 0, (2 * EPS64) ** 2),
]


@pytest.mark.parametrize("share", [-1.25, -0.75, 0.75, 1.25])
@pytest.mark.parametrize(("loss", "arrays", "reduction", "allowed"), LIMITS)
def test_a_value_fails_just_past_its_tolerance(loss, arrays, reduction, allowed, share, damaged):
    exact = fl.reference.value(loss, *arrays, reduction=reduction)
    wrong = exact + share * allowed
    report = damaged("__call__", lambda _: wrong, loss, *arrays, reduction=reduction)
    assert report.ok == (abs(share) < 1), report


@pytest.mark.parametrize("share", [0.75, 1.25])
@pytest.mark.parametrize(
    ("dtype", "allowed"),
    [(np.float32, 8 * EPS32 + 1e-6), (np.float64, 8 * EPS64 + 1e-14 + REFERENCE)],
)
def test_the_gradient_of_a_mean_may_add_the_error_of_its_divisor(dtype, allowed, share, damaged):
    damage = scaled(1, 1 + share * allowed)
    report = damaged("value_and_grad", damage, fl.MAE(), Y.astype(dtype), P.astype(dtype))
    assert report.ok == (share < 1), report


@pytest.mark.parametrize(("value", "ok"), [(2e280, True), (0.5e280, False)])
def test_only_a_huge_value_may_stand_for_an_overflow_of_the_reference(value, ok, damaged):
    assert damaged("__call__", lambda _: value, fl.MSE(), [0], [1e200]).ok == ok


def test_no_finite_value_may_stand_for_the_loss_of_an_infinite_input(damaged):
    assert not damaged("__call__", lambda _: np.finfo(float).max, fl.MSE(), [0], [np.inf]).ok


@pytest.mark.parametrize(("p", "ok"), [(2e19, True), (1.7e19, False)])
def test_infinity_may_stand_only_for_a_value_too_large_for_its_dtype(p, ok, damaged):
    y, p, infinite = np.float32([[0], [p], [np.inf]])
    assert damaged("__call__", lambda _: infinite, fl.MSE(), y, p, reduction="none").ok == ok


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
