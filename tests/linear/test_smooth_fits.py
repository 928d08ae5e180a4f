"""`Regressor` on smooth losses, against scikit-learn, statsmodels and exact arithmetic."""

import mpmath
import numpy as np
import pytest

import fusedloss as fl

pytest.importorskip("sklearn")

from scipy import optimize, sparse
from sklearn import linear_model

from fusedloss.linear import Regressor, _problem

from .fits import assert_local_minimum, features, margins, objective, one_hot, polished, unscaled

POISSON, GAMMA = fl.Poisson(link="log"), fl.Tweedie(2, link="log")


def amounts(rng, signal, power):
    if power == 1:
        return rng.poisson(np.exp(signal)).astype(float)
    return rng.gamma(2, np.exp(signal) / 2) * (power >= 2 or rng.random(len(signal)) < 0.4)


def assert_same_model(ours, theirs, rtol=1e-6):
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=rtol, atol=1e-9)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=rtol, atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_least_squares_is_ridge(alpha, intercept):
    X, signal, rng = features()
    y, w = signal + rng.normal(size=400), rng.random(400)
    theirs = linear_model.Ridge(alpha * w.sum() / 2, fit_intercept=intercept).fit(X + 3, y, w)
    assert_same_model(Regressor(fl.MSE(), alpha, intercept).fit(X + 3, y, w), theirs, 1e-10)


@pytest.mark.parametrize("shape", [(400, 4), (30_000, 3), (12_000, 40)])
@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_deviances_match_scikit_learn(power, alpha, shape):
    X, signal, rng = features(*shape)
    y, w = amounts(rng, signal, power), rng.random(len(X))
    theirs = linear_model.TweedieRegressor(
        power=power, alpha=alpha / 2, link="log", solver="newton-cholesky", tol=1e-12
    )
    ours = Regressor(fl.Tweedie(power, link="log"), alpha).fit(X, y, w)
    assert_same_model(ours, theirs.fit(X, y, w))
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)


def test_an_offset_matches_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    X, signal, rng = features()
    offset = np.log(rng.uniform(0.1, 1000, 400))
    y = amounts(rng, signal + offset, 1)
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=offset).fit(tol=1e-12)
    ours = Regressor(POISSON).fit(X, y, offset=offset)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], theirs.params, rtol=1e-7)
    np.testing.assert_allclose(ours.predict(X, offset=offset), theirs.fittedvalues, rtol=1e-7)


def test_a_negative_binomial_matches_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    X, signal, rng = features(1000)
    y = rng.poisson(rng.gamma(2, np.exp(signal) / 2))
    theirs = sm.NegativeBinomial(y, sm.add_constant(X)).fit(disp=0)
    theirs = theirs.model.fit(theirs.params, method="newton", tol=1e-12, disp=0)
    ours = Regressor(fl.NegativeBinomialNLL(link="log")).fit(X, y)
    found = [ours.intercept_, *ours.coef_, ours.spread_]
    np.testing.assert_allclose(found, theirs.params, rtol=1e-6)


SMOOTH = [
    fl.MSE(),
    fl.Expectile(0.95),
    fl.Huber(0.3),
    fl.Huber(1e-5),
    fl.LogCosh(),
    fl.PseudoHuber(0.01),
    fl.Fair(0.1),
    fl.Cauchy(),
    fl.Tukey(),
    fl.MSLE(),
    fl.RMSE(),
    fl.RMSLE(),
    POISSON,
    fl.Poisson(link="log", full=True),
    GAMMA,
    fl.Tweedie(3, link="log"),
    fl.Tweedie(0, link="log"),
]


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("loss", SMOOTH, ids=repr)
def test_no_search_improves_on_the_fit(loss, alpha):
    X, signal, rng = features(300, 2)
    y, w = amounts(rng, signal / 2 + 1, 2), rng.integers(4, size=300)
    assert_local_minimum(Regressor(loss, alpha).fit(X, y, w), X, y, sample_weight=w)


@pytest.mark.parametrize("loss", SMOOTH, ids=repr)
def test_units_and_repeated_or_constant_columns_change_nothing(loss):
    X, signal, rng = features()
    y = amounts(rng, signal / 2 + 1, 2)
    wild = unscaled(X)
    wild = np.column_stack([wild, wild[:, 1], np.full(400, 0.1), np.zeros(400), 3 * wild[:, 3] + 7])
    model, plain = Regressor(loss).fit(wild, y), Regressor(loss).fit(X, y)
    assert objective(model, wild, y) == pytest.approx(objective(plain, X, y), rel=1e-9)
    np.testing.assert_allclose(model.predict(wild), plain.predict(X), rtol=1e-6, atol=1e-6)
    assert model.coef_[1] == pytest.approx(model.coef_[4])
    assert np.abs(model.coef_[5:7]).max() < 1e-9


@pytest.mark.parametrize("shape", [(400, 4), (10, 30)])
@pytest.mark.parametrize("alpha", [0, 1e-12, 0.1])
def test_of_equal_fits_it_takes_the_smallest(alpha, shape):
    X, signal, rng = features(*shape)
    X, y = np.column_stack([X, 2 * X[:, 0], X[:, 1] - X[:, 2]]), signal + rng.normal(size=len(X))
    theirs = linear_model.Ridge(alpha * len(X) / 2, solver="svd")
    theirs = theirs if alpha > 1e-6 else linear_model.LinearRegression()
    assert_same_model(Regressor(alpha=alpha).fit(X, y), theirs.fit(X, y))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("start", "degree"), [(0, 6), (0, 10), (1, 6), (20, 3)])
def test_ill_conditioned_least_squares_keeps_seven_digits(start, degree, kind):
    t = np.linspace(start, start + 1, 60)
    A = t[:, None] ** np.arange(degree + 1)
    y = np.sin(5 * t) + np.random.default_rng(0).normal(size=60) / 100
    with mpmath.workdps(80):
        exact = mpmath.lu_solve(mpmath.matrix(A.tolist()), mpmath.matrix(y.tolist()))
    model = Regressor().fit(kind(A[:, 1:]), y)
    np.testing.assert_allclose([model.intercept_, *model.coef_], list(map(float, exact)), rtol=1e-7)


def test_a_small_difference_between_columns_is_used():
    X, signal, rng = features()
    y = amounts(rng, signal, 1)
    close = np.column_stack([X[:, 0], X[:, 0] + 1e-8 * X[:, 1], X[:, 2:], X[:, 0]])
    expected = Regressor(POISSON).fit(X, y).predict(X)
    np.testing.assert_allclose(Regressor(POISSON).fit(close, y).predict(close), expected, rtol=1e-5)


@pytest.mark.parametrize("loss", [fl.MSE(), fl.MAE()], ids=repr)
@pytest.mark.parametrize("seed", range(5))
def test_more_columns_than_rows_that_all_but_repeat_each_other(seed, loss):
    X, signal, rng = features(12, 25, seed)
    X = (rng.normal(size=(12, 1)) + 1e-4 * X) * 10 ** rng.uniform(-4, 4, 25)
    np.testing.assert_allclose(Regressor(loss).fit(X, signal).predict(X), signal, atol=1e-8)


def test_a_column_that_varies_only_by_rounding_is_constant():
    X, signal, rng = features()
    X[:, 3] = rng.choice([0.3, 0.1 + 0.2], 400)
    expected = Regressor().fit(X[:, :3], signal).predict(X[:, :3])
    np.testing.assert_allclose(Regressor().fit(X, signal).predict(X), expected, atol=1e-12)


def test_a_row_unlike_those_in_the_sample_does_not_derail_the_start():
    X, signal, rng = features(30_000, 3)
    y = amounts(rng, signal, 1)
    X[1:3] = [[1e4] * 3, [-1e4] * 3]
    grad = POISSON.value_and_grad(y, margins(Regressor(POISSON).fit(X, y), X))[1]
    np.testing.assert_allclose(grad @ X, 0, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_columns_whose_squares_are_out_of_range(unit):
    X, signal, rng = features()
    y, units = signal + rng.normal(size=400), np.array([1, unit, 1, 1])
    found = Regressor().fit(X * units, y).coef_ * units
    np.testing.assert_allclose(found, Regressor().fit(X, y).coef_, rtol=1e-9)


@pytest.mark.parametrize("loss", [fl.MSE(), POISSON, fl.Huber(), fl.MAE()], ids=repr)
def test_every_layout_gives_the_same_model(loss):
    rng = np.random.default_rng(0)
    X = one_hot(rng, 600, 3, 7)
    y = rng.gamma(3, np.exp(X @ rng.normal(size=10) / 3))
    dense = X.toarray()
    expected = objective(Regressor(loss).fit(dense, y), dense, y)
    for each in X, X.tocsc(), np.asfortranarray(dense, np.float32), dense > 0, dense.tolist():
        assert objective(Regressor(loss).fit(each, y), X, y) == pytest.approx(expected, rel=1e-8)


def test_a_level_without_counts_is_predicted_none():
    rng = np.random.default_rng(0)
    X = one_hot(rng, 20_000, 5)
    level = X.indices
    y = rng.poisson(level * 2.0)
    means = np.bincount(level, y) / np.bincount(level)
    found = Regressor(POISSON).fit(X, y).predict(np.eye(5))
    np.testing.assert_allclose(found, means, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("loss", [fl.MSE(), POISSON, fl.Huber(), fl.Tukey(), fl.MAE()], ids=repr)
@pytest.mark.parametrize("target", [0.0, 7.0])
def test_a_constant_target_is_predicted(loss, target):
    X, _, _ = features()
    found = Regressor(loss).fit(X, np.full(400, target)).predict(X)
    np.testing.assert_allclose(found, target, atol=1e-7)


@pytest.mark.parametrize("loss", [POISSON, GAMMA], ids=repr)
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_far_start_is_recovered_from(loss, unit):
    X, signal, rng = features()
    y = amounts(rng, signal, 2)
    model = Regressor(loss, fit_intercept=False).fit(np.column_stack([X, np.ones(400)]), y * unit)
    np.testing.assert_allclose(model.coef_[:-1], Regressor(loss).fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("wrong", [1e3, 1e30])
@pytest.mark.parametrize(
    "loss", [fl.Tukey(1), fl.Cauchy(0.2), fl.StudentTNLL(2), fl.Huber(0.1), fl.MAE()], ids=repr
)
def test_robust_losses_ignore_outliers(loss, wrong):
    X, _, rng = features(1000, 3)
    y = X @ [100, -200, 300] + 50 + rng.normal(size=1000) / 10
    y[:200] = wrong
    np.testing.assert_allclose(Regressor(loss).fit(X, y).coef_, [100, -200, 300], atol=0.03)


def test_a_column_whose_rows_are_all_outliers_is_no_obstacle():
    X, signal, rng = features()
    X[:, 3], y = np.arange(400) < 2, signal - X[:, 3] + rng.normal(size=400)
    y[:2] = [-1e3, 1e3]
    assert_local_minimum(Regressor(fl.Tukey()).fit(X, y), X, y)


@pytest.mark.parametrize("alpha", [0, 0.2])
@pytest.mark.parametrize(
    "name",
    ["GaussianNLL", "LaplaceNLL", "StudentTNLL", "GaussianCRPS", "GammaNLL", "NegativeBinomialNLL"],
)
def test_the_spread_is_fitted_with_the_coefficients(name, alpha):
    X, signal, rng = features(300, 2)
    y = np.ceil(amounts(rng, signal / 2 + 2, 2))
    loss = getattr(fl, name)(link="log")
    model = Regressor(loss, alpha).fit(X, y)

    def function(each):
        return loss(y, X @ each[:2] + each[2], each[3]) + alpha / 2 * each[:2] @ each[:2]

    ours = np.array([*model.coef_, model.intercept_, np.log(model.spread_)])
    assert function(ours) <= polished(function, ours) + 1e-8


def test_the_spread_is_the_same_under_either_link():
    X, signal, rng = features()
    y = 1e5 * (signal + rng.normal(size=400))
    for link in "identity", "log":
        model = Regressor(fl.GaussianNLL(link)).fit(X, y)
        assert model.spread_ == pytest.approx(fl.MSE()(y, model.predict(X)), rel=1e-10)
    assert not hasattr(model.set_params(loss=fl.MSE()).fit(X, y), "spread_")


def test_a_spread_may_be_zero():
    X, signal, rng = features()
    assert Regressor(fl.GaussianNLL()).fit(X, np.full(400, 2.0)).spread_ < 1e-25
    y = rng.binomial(10, 1 / (1 + np.exp(-signal / 4)))  # Less scattered than Poisson's counts.
    model = Regressor(fl.NegativeBinomialNLL(link="log")).fit(X, y)
    assert model.spread_ == 0
    assert_same_model(model, Regressor(POISSON).fit(X, y))


def test_each_expectile_is_a_head():
    X, signal, rng = features()
    y = signal + rng.normal(size=400)
    model = Regressor(fl.Expectile([0.1, 0.8]), alpha=0.1).fit(X, y)
    grad = model.loss.value_and_grad(y, model.predict(X))[1]
    np.testing.assert_allclose(grad.T @ X + 0.1 * model.coef_, np.zeros((2, 4)), atol=1e-10)
    np.testing.assert_allclose(grad.sum(axis=0), 0, atol=1e-10)


def test_a_formula_fits_as_the_loss_that_it_spells():
    X, signal, rng = features()
    y = amounts(rng, signal + 8, 1)
    spelled = Regressor(fl.Custom(lambda y, p: np.exp(p) - y * p)).fit(unscaled(X), y)
    assert_same_model(spelled, Regressor(POISSON).fit(unscaled(X), y))
    np.testing.assert_allclose(spelled.predict(unscaled(X)), margins(spelled, unscaled(X)))


def test_a_formula_with_a_domain_stays_inside_it():
    X, _, rng = features(300, 2)
    y = rng.poisson(np.abs(X) @ [3, 5] + 2)
    model = Regressor(fl.Custom(lambda y, p: p - y * np.log(p))).fit(np.abs(X), y)
    assert np.abs((1 - y / model.predict(np.abs(X))) @ np.abs(X)).max() < 1e-7


def test_linex_matches_a_general_optimiser():
    X, signal, rng = features()
    y = 5 * (signal + rng.normal(size=400))
    linex = fl.Custom(lambda y, p: np.expm1(0.5 * (p - y)) - 0.5 * (p - y))
    theirs = optimize.minimize(lambda each: linex(y, X @ each[:4] + each[4]), np.zeros(5))
    assert objective(Regressor(linex).fit(X, y), X, y) <= theirs.fun * (1 + 1e-12)


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize(
    "loss", [fl.MSE(), POISSON, fl.Huber(0.2), fl.Cauchy(), fl.Pinball(0.7)], ids=repr
)
def test_the_route_without_a_hessian_finds_the_same_minimum(loss, alpha, monkeypatch):
    X, signal, rng = features(300, 12)
    X, y = unscaled(np.column_stack([X, X[:, 0]])), amounts(rng, signal / 2, 2)
    expected = objective(Regressor(loss, alpha).fit(X, y), X, y)
    monkeypatch.setattr(_problem, "WIDEST", 5)
    assert objective(Regressor(loss, alpha).fit(X, y), X, y) == pytest.approx(expected, rel=1e-7)


def test_a_hundred_thousand_columns_fit():
    rng = np.random.default_rng(0)
    X = one_hot(rng, 20_000, 100_000, 50)
    y = rng.poisson(np.exp(X @ rng.normal(size=X.shape[1]) / 2))
    model = Regressor(POISSON, alpha=1e-4).fit(X, y)
    grad = POISSON.value_and_grad(y, margins(model, X))[1]
    np.testing.assert_allclose(X.T @ grad, -1e-4 * model.coef_, atol=1e-11)
