"""`backtest` agrees with utilsforecast and scoringrules, once conventions are allowed for."""

import numpy as np
import pytest

import fusedloss as fl
from pipelines.backtests import SCALED, assert_scores, frame, listed, panel, shuffled


def by_model(wide):
    """One of utilsforecast's tables, in the order of our rows."""
    names = [name for name in ("unique_id", "cutoff") if name in wide.columns]
    order = np.lexsort([listed(wide, name) for name in reversed(names)])
    return np.column_stack([listed(wide, model) for model in "AB"])[order].ravel()


@pytest.fixture
def theirs():
    return pytest.importorskip("utilsforecast.losses")


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("with_cutoffs", [True, False])
def test_point_forecasts_agree_with_utilsforecast(theirs, library, with_cutoffs):
    forecasts, history = panel(cutoffs=(25, 30, 35) if with_cutoffs else (35,))
    given, past = frame(library, forecasts), frame(library, history)
    if not with_cutoffs:  # There they count all the history.
        del forecasts["cutoff"]
        given = frame(library, forecasts)
        past = frame(library, {name: each[history["ds"] <= 35] for name, each in history.items()})
    models, scale = ["A", "B"], {"seasonality": 7, "train_df": past}
    quantile = {"models": {"A": "A", "B": "B"}, "q": 0.9}
    losses = {"mae": fl.MAE(), "mse": fl.MSE(), "rmse": fl.RMSE(), "bias": fl.Bias()}
    expected = {name: by_model(getattr(theirs, name)(given, models)) for name in losses}
    expected |= {name: by_model(getattr(theirs, name)(given, models, **scale)) for name in SCALED}
    expected |= {
        "mape": 100 * by_model(theirs.mape(given, models)),
        "smape": 200 * by_model(theirs.smape(given, models)),
        "q90": by_model(theirs.quantile_loss(given, **quantile)),
        "sq90": by_model(theirs.scaled_quantile_loss(given, **quantile, **scale)),
    }
    result = fl.backtest(
        frame(library, shuffled(forecasts)),
        losses | {"mape": fl.MAPE(), "smape": fl.SMAPE(), "q90": fl.Pinball(0.9)},
        scaled=SCALED | {"sq90": fl.Pinball(0.9)},
        models=models,
        history=frame(library, shuffled(history)),
        season=7,
    )
    assert_scores(result, expected, rtol=1e-12)


def with_bounds():
    forecasts, _ = panel()
    bounds = {m: [f"{m}-lo-80", f"{m}-hi-80"] for m in "AB"}
    for model, (lower, upper) in bounds.items():
        forecasts |= {lower: forecasts[model] * 0.8, upper: forecasts[model] * 1.25}
    return forecasts, bounds


def test_intervals_and_quantiles_agree_with_utilsforecast(theirs):
    forecasts, bounds = with_bounds()
    given = frame("polars", forecasts)
    losses = {"coverage": fl.Coverage(), "winkler_score": fl.IntervalScore(0.2)}
    expected = {name: by_model(getattr(theirs, name)(given, ["A", "B"], 80)) for name in losses}
    assert_scores(fl.backtest(given, losses, models=bounds), expected, rtol=1e-12)
    result = fl.backtest(given, {"mq": fl.Pinball([0.1, 0.9])}, models=bounds)
    expected = {"mq": by_model(theirs.mqloss(given, bounds, np.array([0.1, 0.9])))}
    assert_scores(result, expected, rtol=1e-12)


def means_by_group(scores_of):
    return np.column_stack([scores_of(m).reshape(-1, 4).mean(axis=1) for m in "AB"]).ravel()


def test_intervals_agree_with_scoringrules():
    rules = pytest.importorskip("scoringrules")
    forecasts, bounds = with_bounds()
    given = frame("polars", shuffled(forecasts))
    result = fl.backtest(given, {"winkler": fl.IntervalScore(0.2)}, models=bounds)
    expected = means_by_group(
        lambda m: rules.interval_score(
            forecasts["y"], *(forecasts[name] for name in bounds[m]), 0.2, backend="numpy"
        )
    )
    assert_scores(result, {"winkler": expected}, rtol=1e-12)


@pytest.mark.parametrize("sizes", [(9, 9), (3, 20)])
@pytest.mark.parametrize(("fair", "estimator"), [(False, "nrg"), (True, "fair")])
def test_ensembles_agree_with_scoringrules(fair, estimator, sizes):
    rules = pytest.importorskip("scoringrules")
    forecasts, _ = panel()
    rng, y = np.random.default_rng(0), forecasts["y"]
    members = {m: rng.normal(y, 5, (size, len(y))) for m, size in zip("AB", sizes, strict=True)}
    models = {m: [f"{m}{i}" for i in range(len(members[m]))] for m in "AB"}
    for model, names in models.items():
        forecasts |= zip(names, members[model], strict=True)
    given = frame("polars", shuffled(forecasts))
    result = fl.backtest(given, {"crps": fl.EnsembleCRPS(fair=fair)}, models=models)
    expected = means_by_group(
        lambda m: rules.crps_ensemble(y, members[m].T, estimator=estimator, backend="numpy")
    )
    assert_scores(result, {"crps": expected}, rtol=1e-12)
