"""Validation scores are in the target's units at full precision, and stop training rightly."""

import numpy as np
import pytest

import fusedloss as fl

from .boosters import (
    ADAPTERS,
    Data,
    best_round,
    counts,
    fit,
    interfaces,
    libraries,
    lightgbm,
    line,
    log_of,
    matrix,
    native_predict,
    quietly,
    regressor,
    train,
    xgboost,
)

POISSON = fl.Poisson("log")


def validated(library, loss, data, metric=None, weights=None, **params):
    """The libraries take a metric and validation weights in different places."""
    keywords = {"eval_set": [(data.x_test, data.y_test)], **quietly(library)}
    if library == "xgboost":
        params["eval_metric"], keywords["sample_weight_eval_set"] = metric, [weights]
    else:
        keywords |= {"eval_metric": metric, "eval_sample_weight": [weights]}
    return regressor(library, loss, **params).fit(data.x, data.y, **keywords)


@libraries
@pytest.mark.parametrize(("shift", "unit"), [(500, 1), (0, 1e-4), (0, 1e-8), (0, 1e8)])
def test_early_stopping_in_any_unit(library, shift, unit):
    data, weights = line().mapped(lambda z: shift + unit * z), line().x_test[:, 0]
    model = validated(
        library, fl.MSE(), data, weights=weights, n_estimators=500, early_stopping_rounds=5
    )
    scores = log_of(model)["fusedloss_mse"]
    assert 20 < best_round(model) == np.argmin(scores) == len(scores) - 6
    expected = fl.MSE()(data.y_test, model.predict(data.x_test), sample_weight=weights)
    assert min(scores) == pytest.approx(expected, rel=1e-4, abs=0)
    assert model.score(data.x_test, data.y_test) > 0.88


@libraries
def test_train_stops_early_on_tiny_labels(library):
    data = line().mapped(lambda z: 1e-4 * z)
    rows, valid = matrix(library, data.x, data.y), matrix(library, data.x_test, data.y_test)
    model, log = train(library, fl.MSE(), rows, 500, valid=valid, patience=5)
    assert 20 < len(log["fusedloss_mse"]) < 100
    assert fl.R2()(data.y_test, native_predict(model, data.x_test)) > 0.88


def mean_error(y_true, y_pred):
    return abs(y_true - y_pred).mean()


@libraries
@pytest.mark.parametrize("loss", [POISSON, fl.Huber(), fl.GaussianNLL("log")], ids=repr)
def test_every_metric_sees_the_targets_units(library, loss):
    data, Metric = counts(), ADAPTERS[library].Metric
    own = mean_error if library == "xgboost" else lambda y, p: ("own", mean_error(y, p), False)
    metrics = [Metric(fl.MAE())]
    if loss != fl.GaussianNLL("log"):
        metrics += ["mae", own]
    for metric in metrics:
        model = validated(library, loss, data, metric, n_estimators=5)
        log = dict(log_of(model))
        del log[Metric(loss).__name__]
        (scores,) = log.values()
        assert scores[-1] == pytest.approx(
            mean_error(data.y_test, model.predict(data.x_test)), 1e-5
        )
        assert scores[-1] < scores[0] < 4


@libraries
def test_a_metric_gets_its_own_link(library):
    data, Metric = counts(), ADAPTERS[library].Metric
    for loss in (POISSON, fl.MSE()):
        for judge in (fl.Tweedie(1), fl.Tweedie(1, "log")):
            model = validated(library, loss, data, Metric(judge, "judge"), n_estimators=3)
            expected = fl.Tweedie(1)(data.y_test, model.predict(data.x_test))
            assert log_of(model)["judge"][-1] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match="needs a std"):
        validated(library, fl.GaussianNLL("log"), data, Metric(fl.GaussianCRPS("log")))


@libraries
def test_a_score_is_maximised_under_any_name(library):
    data, metric = line(), ADAPTERS[library].Metric(fl.R2(), "fit")
    ways = [{"early_stopping_rounds": 5}]
    if library == "xgboost":
        ways.append({"callbacks": [xgboost.callback.EarlyStopping(rounds=5, save_best=True)]})
    for way in ways:
        model = validated(library, fl.MSE(), data, metric, n_estimators=500, **way)
        assert 20 < best_round(model) == np.argmax(log_of(model)["fit"])
        assert model.score(data.x_test, data.y_test) > 0.88


@libraries
def test_the_training_set_may_be_scored_too(library):
    data = counts()
    sets = [(data.x, data.y), (data.x_test, data.y_test)]
    model = regressor(library, POISSON, n_estimators=3)
    model.fit(data.x, data.y, eval_set=sets, **quietly(library))
    for (x, y), log in zip(sets, model.evals_result_.values(), strict=True):
        (scores,) = log.values()
        assert scores[-1] == pytest.approx(fl.Poisson()(y, model.predict(x)), rel=1e-5)


def test_xgboost_parameters_may_be_pairs_that_name_several_metrics():
    rows, log = matrix("xgboost", *line()[:2]), {}
    params = [("nthread", 1), ("eval_metric", "mae"), ("eval_metric", "rmse")]
    ADAPTERS["xgboost"].train(fl.Huber(), params, rows, 1, evals=[(rows, "own")], evals_result=log)
    assert list(log["own"]) == ["fusedloss_huber", "mae", "rmse"]


def test_continued_training_forgets_the_earlier_best_round():
    data = line()
    early = validated("xgboost", fl.MSE(), data, n_estimators=2, early_stopping_rounds=5)
    model = regressor("xgboost", fl.MSE()).fit(data.x, data.y, xgb_model=early)
    assert model.score(data.x_test, data.y_test) > 0.88


@pytest.mark.parametrize("seed", range(3))
def test_predictions_that_leave_the_domain_count_as_at_its_edge(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(2000, 5))
    y = rng.poisson(rng.lognormal(5 * x[:, 0] - 2, 1.5))
    data, loss, adapter = (
        Data(x[:1000], y[:1000], x[1000:], y[1000:]),
        fl.MSLE(),
        ADAPTERS["xgboost"],
    )
    bare = xgboost.XGBRegressor(
        objective=adapter.Objective(loss), eval_metric=adapter.Metric(loss), n_jobs=1
    )
    for model in (bare, adapter.Regressor(loss, n_jobs=1)):
        model.fit(data.x, data.y, eval_set=[(data.x_test, data.y_test)], verbose=False)
        assert np.isfinite(log_of(model)["fusedloss_msle"]).all()
    assert loss(data.y_test, model.predict(data.x_test)) < loss(data.y_test, y[1000:] * 0 + 3)
    at_edge = adapter.Metric(loss)([1.0], [-1 + 1e-6])
    assert adapter.Metric(loss)([1.0], [-5.0]) == at_edge
    grad, hess = adapter.Objective(loss)([1.0, 0.0], [-5.0, 0.0])
    assert -grad[0] / hess[0] > 0.1


def test_xgboost_refuses_a_name_that_it_would_maximise():
    with pytest.raises(ValueError, match=r"would maximise MAE.*Regressor"):
        ADAPTERS["xgboost"].Metric(fl.MAE(), "pred_error")
    assert ADAPTERS["xgboost"].Metric(fl.MAPE(), "mape").__name__ == "mape"


@interfaces
def test_xgboost_refuses_a_metric_that_it_would_round_away(interface):
    adapter, data = ADAPTERS["xgboost"], line().mapped(lambda z: 1e-4 * z)
    objective, metric = adapter.Objective(fl.MSE()), adapter.Metric(fl.MSE())
    with pytest.raises(ValueError, match=r"six decimals.*Regressor"):
        fit("xgboost", objective, data, data.y.mean(), interface=interface, metric=metric)
    assert metric(line().y, line().y + 1e-4) == pytest.approx(1e-8)


def test_bias_is_best_at_zero():
    y = np.arange(4.0)
    for error in (-2, 2):
        assert ADAPTERS["xgboost"].Metric(fl.Bias())(y, y + error) == 2
        assert ADAPTERS["lightgbm"].Metric(fl.Bias())(y, y + error)[1:] == (2, False)


def test_lightgbm_scores_built_in_metrics_with_their_settings():
    data = counts()
    rows, valid = (lightgbm.Dataset(x, y) for x, y in (data[:2], data[2:]))
    model, log = train("lightgbm", POISSON, rows, 3, valid=valid, metric="quantile,l2", alpha=0.2)
    predictions = model.predict(data.x_test)
    assert log["quantile"][-1] == pytest.approx(fl.Pinball(0.2)(data.y_test, predictions))
    assert log["l2"][-1] == pytest.approx(fl.MSE()(data.y_test, predictions))
