"""`Regressor` on losses with kinks, against the exact linear program."""

import numpy as np
import pytest

import fusedloss as fl

pytest.importorskip("sklearn")

from scipy import sparse
from sklearn.linear_model import QuantileRegressor

from fusedloss.linear import Regressor, _problem

from .fits import (
    assert_local_minimum,
    features,
    least_hinges,
    least_norm_within,
    least_pinball,
    objective,
    one_hot,
    unscaled,
    with_ones,
)


def exactly(value):
    return pytest.approx(value, rel=1e-7, abs=0)


def targets(kind, signal, rng):
    noise = rng.normal(size=len(signal))
    return {
        "normal": signal + noise,
        "heavy": 1e6 * (signal + rng.standard_cauchy(len(signal))),
        "whole": np.round(signal + noise),
        "mostly zero": np.where(rng.random(len(signal)) < 0.7, 0, np.exp(signal + noise)),
        "uneven": signal + noise * np.exp(2 * signal),
    }[kind]


KINDS = ["normal", "heavy", "whole", "mostly zero", "uneven"]


@pytest.mark.parametrize("rows", [300, 6000])
@pytest.mark.parametrize("tau", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("kind", KINDS)
def test_pinball_reaches_the_linear_programs_loss(kind, tau, rows):
    X, signal, rng = features(rows, 3)
    y = targets(kind, signal, rng)
    wild = np.column_stack([unscaled(X), X[:, 1], np.ones(rows)])
    model = Regressor(fl.Pinball(tau)).fit(wild, y)
    assert objective(model, wild, y) == exactly(least_pinball(X, y, tau))


@pytest.mark.parametrize("unit", [1e9, 1e13, 1e100])
@pytest.mark.parametrize("loss", [fl.Huber(), fl.LogCosh()], ids=repr)
def test_a_robust_loss_of_huge_targets_is_fitted_as_the_mae_that_it_is(loss, unit):
    X, signal, rng = features()
    y = targets("normal", signal, rng)
    model = Regressor(loss).fit(X, y * unit)
    assert objective(model, X, y * unit) == exactly(2 * unit * least_pinball(X, y, 0.5))


def test_many_ties_on_the_fit_cost_few_iterations():
    rng = np.random.default_rng(0)
    X = one_hot(rng, 20_000, 25)
    y = rng.poisson(0.6, 20_000)
    model = Regressor(fl.MAE(), max_iter=60).fit(X, y)
    least = sum(
        np.abs(own - np.median(own)).sum() for own in (y[X.indices == k] for k in range(25))
    )
    assert objective(model, X, y) == exactly(least / 20_000)


def test_quantile_coefficients_match_the_peers():
    sm = pytest.importorskip("statsmodels.api")
    X, signal, rng = features()
    y = targets("normal", signal, rng)
    ours = Regressor(fl.Pinball(0.8)).fit(X, y)
    theirs = QuantileRegressor(quantile=0.8, alpha=0).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    fitted = sm.QuantReg(y, sm.add_constant(X)).fit(0.8).fittedvalues
    assert objective(ours, X, y) <= ours.loss(y, fitted) * (1 + 1e-9)


@pytest.mark.parametrize("rows", [500, 12_000])
def test_weights_offsets_and_rare_levels(rows):
    rng = np.random.default_rng(1)
    X = sparse.hstack([one_hot(rng, rows, 4), sparse.eye_array(rows, 2, k=-7)], format="csr")
    offset, w = rng.normal(size=rows), rng.integers(3, size=rows) * rng.lognormal(size=rows)
    y = X @ (10 * rng.normal(size=6)) + offset + rng.normal(size=rows)
    model = Regressor(fl.MAE()).fit(X, y, w, offset=offset)
    found = objective(model, X, y, sample_weight=w, offset=offset)
    assert found == exactly(2 * least_pinball(X, y - offset, 0.5, w))


@pytest.mark.parametrize("rows", [300, 5000])
def test_the_other_straight_losses(rows):
    X, signal, rng = features(rows, 2)
    y = np.exp(targets("normal", signal, rng))
    median = 2 * least_pinball(X, y, 0.5)
    edges = np.concatenate([y - 0.5, y + 0.5])
    for loss, least in {
        fl.SmoothL1(0): median,
        fl.WAPE(): 100 * median / y.mean(),
        fl.MAPE(): 200 * least_pinball(X, y, 0.5, 1 / y) * np.mean(1 / y),
        fl.EpsilonInsensitive(0.5): 2 * least_pinball(np.vstack([X, X]), edges, 0.5) - 0.5,
    }.items():
        assert objective(Regressor(loss).fit(X, y), X, y) == exactly(least), loss


@pytest.mark.parametrize("penalty", [0, 0.3, 50])
def test_heads_with_and_without_a_crossing_penalty(penalty):
    X, signal, rng = features(80, 4)
    y, levels = targets("uneven", signal, rng), [0.4, 0.5, 0.6]
    model = Regressor(fl.Pinball(levels, crossing_penalty=penalty)).fit(X + 5, y)
    assert model.coef_.shape == (3, 4)
    assert model.predict(X).shape == (80, 3)
    A = sparse.kron([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, -1, 0], [0, 1, -1]], with_ones(X))
    below = np.repeat([-0.4, -0.5, -0.6, 0, 0], 80)
    above = np.repeat([0.6, 0.5, 0.4, penalty, penalty], 80)
    least = least_hinges(A, np.concatenate([y, y, y, np.zeros(160)]), below, above) / 240
    assert objective(model, X + 5, y) == exactly(least)


def test_a_multiple_of_tied_heads_is_the_same_as_less_penalty():
    X, signal, rng = features(80, 4)
    y, loss = targets("uneven", signal, rng), fl.Pinball([0.4, 0.5], crossing_penalty=0.2)
    expected = 4 * objective(Regressor(loss, alpha=0.01).fit(X, y), X, y)
    assert objective(Regressor(4 * loss, alpha=0.04).fit(X, y), X, y) == exactly(expected)


@pytest.mark.parametrize("rows", [200, 5000])
@pytest.mark.parametrize(
    "loss", [fl.MAE(), fl.Pinball(0.9), fl.WAPE(), fl.EpsilonInsensitive(1), fl.SMAPE()], ids=repr
)
def test_no_search_improves_on_a_penalised_fit(loss, rows):
    X, signal, rng = features(rows, 2)
    y = 10 + targets("normal", signal, rng)
    assert_local_minimum(Regressor(loss, alpha=0.3).fit(X, y), X, y)


TUBE = fl.EpsilonInsensitive(0.5)
TUBES = {
    "built in": TUBE,
    "sum": TUBE + fl.EpsilonInsensitive(0.6),
    "formula": fl.Custom(lambda y, p: np.maximum(abs(p - y) - 0.5, 0)),
    "squared": fl.Custom(lambda y, p: np.maximum(abs(p - y) - 0.5, 0) ** 2),
}


def assert_least_penalty_in_the_tube(loss, alpha, shape):
    X, signal, rng = features(*shape)
    y = 3 * signal + rng.uniform(-0.3, 0.3, len(X))
    found = objective(Regressor(loss, alpha).fit(X, y), X, y)
    assert found == pytest.approx(alpha * least_norm_within(X, y, 0.5), rel=1e-6, abs=0)


@pytest.mark.parametrize("shape", [(200, 3), (10, 30)])
@pytest.mark.parametrize("alpha", [1e-10, 1e-13, 1e-18])
@pytest.mark.parametrize("name", TUBES)
def test_a_minimum_that_is_only_a_faint_penalty_is_reached(name, alpha, shape):
    assert_least_penalty_in_the_tube(TUBES[name], alpha, shape)


def test_a_faint_penalty_on_many_rows_or_without_a_hessian(monkeypatch):
    assert_least_penalty_in_the_tube(TUBE, 1e-13, (5000, 2))
    monkeypatch.setattr(_problem, "WIDEST", 5)
    assert_least_penalty_in_the_tube(TUBE, 1e-13, (10, 30))


@pytest.mark.parametrize("rows", [100, 5000])
@pytest.mark.parametrize("alpha", [0, 1e-12, 1])
def test_targets_that_a_constant_keeps_in_the_tube_cost_nothing(alpha, rows):
    X, _, rng = features(rows)
    y = 7 + 0.99 * rng.random(rows) ** 8  # The median is too low to be that constant.
    assert objective(Regressor(TUBE, alpha).fit(X, y), X, y) == 0


@pytest.mark.parametrize("shape", [(50, 3), (5, 20), (1, 1)])
@pytest.mark.parametrize(
    "loss", [fl.MAE(), fl.Pinball(1e-4), fl.EpsilonInsensitive(), fl.SMAPE()], ids=repr
)
def test_a_perfect_fit_is_found(loss, shape):
    X, signal, _ = features(*shape)
    assert objective(Regressor(loss).fit(X, signal + 9), X, signal + 9) < 1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_formulas_reach_the_linear_programs_loss(kind):
    X, signal, rng = features(500, 6)
    y = targets(kind, signal, rng)
    pinball = fl.Custom(lambda y, p: np.where(p > y, 0.2 * (p - y), 0.8 * (y - p)))
    # This one's kink is not at the target.
    shifted = fl.Custom(lambda y, p: abs(p - 2 * y - 1))
    for loss, least in {
        pinball: least_pinball(X, y, 0.8),
        shifted: 2 * least_pinball(X, 2 * y + 1, 0.5),
        fl.MAE() + 2 * fl.Pinball(0.9): 4 * least_pinball(X, y, 0.7),
    }.items():
        model = Regressor(loss).fit(unscaled(X), y)
        assert objective(model, unscaled(X), y) == exactly(least), loss


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("kind", KINDS)
def test_a_sum_of_a_smooth_and_a_kinked_loss(kind, alpha):
    X, signal, rng = features(300, 2)
    y = targets(kind, signal, rng)
    for loss in 0.7 * fl.MSE() + 0.3 * fl.MAE(), 0.01 * fl.Huber() + fl.EpsilonInsensitive(0.5):
        assert_local_minimum(Regressor(loss, alpha).fit(X, y), X, y)
