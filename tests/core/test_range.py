"""Sums, weights and parameters at the ends of float64's range."""

import math

import numpy as np
import pytest
from mpmath import mp

import fusedloss as fl
from core.checks import assert_matches_reference, assert_same_bits, each
from table import CASES, flatten

pytestmark = pytest.mark.usefixtures("isa")

Y, P = np.array([1.0, 2.0, 4.0]), np.array([1.5, 2.0, 3.0])
# By how many powers of the data's scale each value grows.
DEGREES = {fl.RMSE(): 1, fl.MAE(): 1, fl.Bias(): 1, fl.R2(): 0, fl.ExplainedVariance(): 0}
DEGREES |= {fl.WAPE(): 0, fl.MaxError(): 1, fl.SMAPE(): 0, fl.MAPE(): 0}
SCALES = [2.0**-1070, 2.0**-700, 2.0**-530, 2.0**512, 2.0**700, 2.0**1021]


def close(expected, rel=1e-14):
    return pytest.approx(expected, rel=rel, abs=1e-322)


def right_or_refused(compute, expected):
    try:
        got = compute()
    except ValueError as error:
        if "range of float64" not in str(error):
            raise
    else:
        assert got == close(expected)


def streamed(loss, y, p, weights=None):
    """One row a batch."""
    total = fl.Accumulator({"loss": loss})
    for row in np.arange(len(y))[:, None]:
        total.update(y[row], p[row], sample_weight=None if weights is None else weights[row])
    return total.result()["loss"]


def grouped(loss, y, p, weights=None):
    """The data twice over, in two groups that take turns."""
    y, p, weights = (None if each is None else np.repeat(each, 2) for each in (y, p, weights))
    groups = np.arange(len(y)) % 2
    return fl.evaluate({"loss": loss}, y, p, sample_weight=weights, groups=groups)["loss"][1]


@pytest.mark.parametrize("loss", DEGREES, ids=repr)
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("copies", [1, 7000])
def test_the_scale_of_the_data(loss, scale, copies):
    y, p = np.tile(Y, copies), np.tile(P, copies)
    plain = loss(Y, P)
    expected = plain * scale ** DEGREES[loss]
    assert loss(y * scale, p * scale) == close(expected)
    if scale > SCALES[0]:
        assert_matches_reference(loss, Y * scale, P * scale)
    assert fl.evaluate({"a": loss, "b": fl.R2()}, y * scale, p * scale)["a"] == close(expected)
    rows = np.stack([y * scale, y]), np.stack([p * scale, p])
    assert loss(*rows, axis=1) == close([expected, plain])
    assert loss(*(each.T.copy() for each in rows), axis=0) == close([expected, plain])
    right_or_refused(lambda: grouped(loss, y * scale, p * scale), expected)
    right_or_refused(lambda: streamed(loss, Y * scale, P * scale), expected)


@pytest.mark.parametrize("loss", [fl.RMSE(), fl.WAPE(), fl.MAE()], ids=repr)
@pytest.mark.parametrize("scale", SCALES[1:])
@pytest.mark.parametrize("axis", [None, 0])
def test_derivatives_at_any_scale(loss, scale, axis):
    y, p = np.tile(Y, 9)[:, None], np.tile(P, 9)[:, None]
    got = loss.value_grad_hess(y * scale, p * scale, axis=axis)
    for order, plain in enumerate(loss.value_grad_hess(y, p, axis=axis)):
        power = (DEGREES[loss] - order) * int(math.log2(scale))
        assert got[order] == close(np.ldexp(plain, power))


def test_roots_whose_squares_leave_the_range():
    for scale in (1e-200, 1e200):
        p = np.array([1.0, 7.0]) * scale
        value, grad = fl.RMSE().value_and_grad(np.zeros(2), p, out=p)
        assert (value, *grad) == close((5 * scale, 0.1, 0.7))
    value, grad = fl.RMSLE().value_and_grad([0, 0], [1e-200, 7e-200])
    assert (value, *grad) == close((5e-200, 0.1, 0.7))


def test_an_infinite_element_swamps_a_huge_one():
    value, grad = fl.RMSE().value_and_grad([0, 0], [1e200, np.inf])
    assert (value, *grad) == close((np.inf, 0, 0.5**0.5))


@each(CASES)
@pytest.mark.parametrize("size", [2.0**-1072, 2.0**-1010, 2.0**1022])
@pytest.mark.parametrize("axis", [None, 0])
def test_a_mean_ignores_the_unit_of_the_weights(case, size, axis):
    arrays, weights = case.sample((6, 2)), np.array([1.0, 2.0, 0.0, 3.0, 1.0, 2.0])
    expected = case.results(*arrays, sample_weight=weights, axis=axis)
    got = case.results(*arrays, sample_weight=weights * size, axis=axis)
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-12, atol=1e-14)


def test_tiny_weights_on_tiny_residuals():
    y, p, weights = np.zeros(4), np.full(4, 1e-12), np.full(4, math.exp(-700))
    value, grad = fl.MSE().value_and_grad(y, p, sample_weight=weights)
    assert (value, *grad) == close((1e-24, *p / 2))
    for route in (grouped, streamed):
        with pytest.raises(ValueError, match="MSE needs a sum that is below the range of float64"):
            route(fl.MSE(), y, p, weights)


@pytest.mark.parametrize(("r", "weight"), [(1e-200, 1e300), (1e200, 1e-300)])
@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_a_weight_brings_a_term_back_into_range(r, weight, reduction):
    assert fl.MSE()([0], [r], sample_weight=[weight], reduction=reduction) == close(r * weight * r)


def test_a_mean_whose_terms_or_sum_overflow():
    assert fl.MSE()(np.zeros(4), np.array([2e154, 0, 0, 0])) == close(1e308)
    assert fl.MAE()(np.zeros(40_000), np.full(40_000, 1e304)) == close(1e304)
    assert fl.Bias()([0] * 3, [1.5e308, 1.5e308, -1.5e308]) == close(5e307)
    assert fl.Bias()([-1e308, 1e308, 0], [1e308, -1e308, 3]) == pytest.approx(1)


def test_derivatives_by_a_scalar_whose_terms_overflow():
    loss = fl.LaplaceNLL()
    _, (_, by_scale), (_, bend) = loss.value_grad_hess([0, 0], [0, 1], 1e-200)
    assert (by_scale, bend) == (-np.inf, np.inf)
    scale = 2.0**-1040
    assert loss.value_and_grad([0, 0], [0, 2 * scale], scale)[1][1] == 0


def test_a_value_beyond_float64_rounds_to_its_ends():
    for r, expected in ((1e200, np.inf), (1e-200, 0)):
        y, p = np.zeros(3), np.full(3, r)
        assert fl.MSE()(y, p) == grouped(fl.MSE(), y, p) == streamed(fl.MSE(), y, p) == expected
        assert fl.MSE().value_and_grad(y, p, reduction="sum", out=p)[0] == expected


def test_sums_that_overflow_on_merging_are_refused():
    with pytest.raises(ValueError, match="range of float64"):
        streamed(fl.MAE(), np.zeros(2), np.full(2, 1e308))
    with pytest.raises(ValueError, match="sample_weight overflows"):
        streamed(fl.MAE(), np.zeros(2), np.full(2, 0.1), np.full(2, 1e308))


def test_an_overwritten_input_cannot_be_read_again():
    p = np.full(2, 1e308)
    with pytest.raises(ValueError, match="range of float64, and out has overwritten"):
        fl.MAE().value_and_grad(np.zeros(2), p, out=p)
    p, weights = np.full(2, 1e-12), np.full(2, 1e-290)
    with pytest.raises(ValueError, match="range of float64, and out has overwritten"):
        fl.MSE().value_and_grad(np.zeros(2), p, sample_weight=weights, out=p)
    p, weights = np.array([0.1, 3.0]), np.array([1e-320, 1.0])
    assert fl.MSE().value_and_grad(np.zeros(2), p, sample_weight=weights, out=p)[0] == 9


@pytest.mark.parametrize("loss", [*DEGREES, fl.MSE()], ids=repr)
def test_harmless_extremes_are_not_refused(loss):
    y, p = np.array([1e-200, 2e-200, 1, 2, 4]), np.array([2e-200, 5e-200, 1.5, 2, 3])
    nearly = np.array([3e-200, *y[1:]])
    decay = np.array([1e-320, 1e-310, 1, 1, 1])
    for prediction, weights in ((p, None), (y, None), (p, decay), (nearly, None)):
        if prediction is nearly and loss == fl.RMSE():
            continue  # Its whole sum is out of range.
        expected = fl.reference.value(loss, y, prediction, sample_weight=weights)
        assert loss(y, prediction, sample_weight=weights) == close(expected)
        assert grouped(loss, y, prediction, weights) == close(expected)
        assert streamed(loss, y, prediction, weights) == close(expected)


@pytest.mark.parametrize("loss", [fl.RMSE(), fl.MSE(), fl.WAPE()], ids=repr)
def test_the_same_bits_for_any_number_of_threads(loss, set_threads):
    y, p, weights = np.random.default_rng(0).uniform(1, 2, (3, 3, 30_000))
    p[0], y[1], p[1] = y[0], y[1] * 1e-170, p[1] * 1e-170
    weights[2, -900:] = 1e-310
    results = []
    for threads in (1, 2):
        set_threads(threads)
        results.append(flatten(loss.value_grad_hess(y, p, sample_weight=weights, axis=1)))
    assert_same_bits(*results)


WIDTHS = [fl.Cauchy, fl.Tukey, fl.Fair, fl.PseudoHuber, fl.Huber]


@pytest.mark.parametrize("make", WIDTHS)
@pytest.mark.parametrize(("width", "r"), [(1e150, 1e-15), (1e10, 1e-150), (1e300, 1e-100)])
def test_a_width_far_above_the_residual(make, width, r):
    for reduction in ("mean", "none"):
        got = make(width).value_grad_hess([0.0], [r], reduction=reduction)
        assert np.hstack(got) == close([r * r / 2, r, 1])
    assert_matches_reference(make(width), [0.0], [r])


def test_other_underflows_that_a_later_factor_magnifies():
    assert fl.SmoothL1(1e-200)([0], [1e-210]) == close(5e-221)
    assert fl.Tweedie(2).value_grad_hess([1e300], [1e200])[2] == close([4e-300], rel=1e-12)
    _, _, (_, by_scale) = fl.StudentTNLL(1e300, "log").value_grad_hess([0], [1e-15], [0.0])
    assert by_scale == close([2e-30])


@pytest.mark.parametrize("df", [1e-300, 199.0, 201.0, 1e6, 1e15, 1e300])
def test_the_constant_of_students_t(df):
    with mp.workprec(1200):
        nu = mp.mpf(df)
        exact = mp.loggamma(nu / 2) - mp.loggamma((nu + 1) / 2) + mp.log(nu * mp.pi) / 2
        exact += (nu + 1) / 2 * mp.log1p(1 / nu)
    loss = fl.StudentTNLL(df)
    assert loss([0], [1], 1) == close(float(exact))
    assert fl.reference.value(loss, [0], [1], 1) == close(float(exact))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_infinite_terms_of_both_signs_along_an_axis(reduction):
    y, p = np.array([[np.inf, np.inf], [1, 1]]), np.array([[0.5, 2], [1, 1]])
    loss = fl.Poisson()
    for call in (loss, loss.value_and_grad, lambda *a, **k: fl.reference.value(loss, *a, **k)):
        with pytest.raises(ValueError, match="Poisson has no limit here"):
            call(y, p, axis=1, reduction=reduction)
    with pytest.raises(ValueError, match="Poisson has no limit here"):
        loss.value_and_grad(y, q := p.copy(), axis=1, reduction=reduction, out=q)
    assert np.isnan(loss(y, p, axis=1, reduction=reduction, nan_policy="propagate")[0])
    assert loss(y, p, axis=0, reduction=reduction).tolist() == [np.inf, -np.inf]


def test_infinite_terms_of_both_signs_in_a_group():
    y, p = np.zeros(3), np.array([np.inf, -np.inf, 1])
    with pytest.raises(ValueError, match="Bias has no limit here"):
        fl.evaluate({"mae": fl.MAE(), "bias": fl.Bias()}, y, p, groups=[0, 0, 1])
    with pytest.raises(ValueError, match="Bias has no limit here"):
        fl.evaluate({"mae": fl.MAE(), "bias": fl.Bias()}, y[:, None], p[:, None], axis=0)


@pytest.mark.parametrize("loss", [fl.R2(), fl.ExplainedVariance()], ids=repr)
@pytest.mark.parametrize("scale", [1, 1e200])
def test_a_score_names_the_column_that_has_no_value(loss, scale):
    y = np.stack([Y, Y * np.nan], axis=1) * scale
    with pytest.raises(ValueError, match="every element of column 1 has weight 0 or is omitted"):
        loss(y, np.ones_like(y), nan_policy="omit")
    y[:, 1] = 3
    with pytest.raises(ValueError, match="the target is constant in column 1"):
        loss(y, np.ones_like(y))


def test_an_empty_column_does_not_hide_that_every_target_is_zero():
    y = np.array([[0, np.nan], [0, np.nan]])
    with pytest.raises(ValueError, match="every target is 0"):
        fl.evaluate({"wape": fl.WAPE(), "r2": fl.R2()}, y, np.ones((2, 2)), nan_policy="omit")
