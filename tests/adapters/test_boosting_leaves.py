"""`train` gives each leaf of a kinked loss its best step, and doesn't let zeros fall for ever."""

import numpy as np
import pytest

import fusedloss as fl

from .boosters import (
    libraries,
    line,
    matrix,
    native_predict,
    regressor,
    smooth,
    train,
)


@libraries
@pytest.mark.parametrize("loss", [fl.MAE(), fl.Pinball(0.95), fl.EpsilonInsensitive(1)], ids=repr)
def test_one_full_step_takes_each_leaf_to_its_best_constant(library, loss):
    rng = np.random.default_rng(0)
    group, w = rng.integers(0, 3, (2, 3000))
    y = rng.lognormal(group, 0.7)
    model = regressor(library, loss, n_estimators=1, learning_rate=1, reg_lambda=0)
    found = model.fit(group[:, None], y, w).predict(np.arange(3)[:, None])
    start = loss.best_constant(y, sample_weight=w)
    best = [loss.best_constant(y[group == i], sample_weight=w[group == i]) for i in range(3)]
    np.testing.assert_allclose(found - start, np.subtract(best, start), rtol=0.03, atol=0.02)


@libraries
def test_the_steepest_rows_of_mape_are_not_moved_by_their_neighbours(library):
    x, y, x_test, y_test = smooth().mapped(lambda y: 1e4 * np.maximum(y - 10, 0))
    loss = fl.MAPE(eps=1)
    found = regressor(library, loss).fit(x, y).predict(x_test)
    assert loss(y_test, found) < 2 * loss(y_test, np.zeros_like(y_test))


@libraries
def test_an_offset_does_not_hide_the_leaves(library):
    x, y, x_test, _ = smooth()
    offset = 1e3 * np.random.default_rng(0).normal(size=len(y))
    plain, moved = (
        native_predict(train(library, fl.Pinball(0.8), rows, 3)[0], x_test)
        for rows in (matrix(library, x, y), matrix(library, x, y + offset, offset))
    )
    assert fl.MAE()(plain, moved) < 0.02 * plain.std()


@libraries
def test_monotone_constraints_hold(library):
    x, y, x_test, y_test = smooth()
    signs = (1, 1, 0) if library == "xgboost" else [1, 1, 0]
    model = regressor(library, fl.Pinball(0.8), monotone_constraints=signs, n_estimators=30)
    model.fit(x, y)
    along = np.c_[np.full(50, 0.5), np.linspace(0, 1, 50), np.full(50, 0.5)]
    assert (np.diff(model.predict(along)) >= 0).all()
    assert np.mean(y_test < model.predict(x_test)) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    ("library", "params"),
    [
        ("xgboost", {"booster": "dart", "rate_drop": 0.05}),
        (
            "xgboost",
            {"booster": "gblinear", "max_depth": None, "learning_rate": 1, "n_estimators": 99},
        ),
        ("xgboost", {"tree_method": "exact"}),
        ("xgboost", {"num_parallel_tree": 2, "subsample": 0.5}),
        ("xgboost", {"multi_strategy": "multi_output_tree"}),
        ("lightgbm", {"boosting_type": "dart", "drop_rate": 0.02}),
        ("lightgbm", {"linear_tree": True}),
        ("lightgbm", {"subsample": 0.5, "subsample_freq": 2}),
        ("lightgbm", {"data_sample_strategy": "goss"}),
    ],
    ids=str,
)
def test_each_kind_of_booster_learns_the_quantiles(library, params):
    x, y, x_test, y_test = line()
    loss = fl.Pinball([0.3, 0.7])
    model = regressor(library, loss, **{"n_estimators": 25, "learning_rate": 0.3} | params)
    # The true quantiles' loss is 0.35, and the best constants' 1.1.
    assert loss(y_test, model.fit(x, y).predict(x_test)) < 0.4


@libraries
def test_each_tree_draws_other_features(library):
    x, y, x_test, y_test = smooth()
    model = regressor(library, fl.MAE(), colsample_bytree=0.34, learning_rate=0.3, n_estimators=40)
    assert model.fit(x, y).score(x_test, y_test) > 0.9


@libraries
@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_tweedie_does_not_rule_out_labels_where_it_saw_only_zeros(library, unit):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(5500, 3))
    y = unit * rng.poisson(0.2 * x[:, 0]) * rng.gamma(2, size=len(x))
    model, _ = train(library, fl.Tweedie(1.5, "log"), matrix(library, x[:500], y[:500]), 100)
    deviance = fl.Tweedie(1.5)
    constant = deviance(y[500:], np.full(5000, y[:500].mean()))
    assert deviance(y[500:], native_predict(model, x[500:]).astype(float)) < 1.5 * constant
