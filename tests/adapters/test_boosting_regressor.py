"""`Regressor` as a scikit-learn estimator, with offsets, heads and two-parameter losses."""

import pickle

import numpy as np
import pytest

import fusedloss as fl

from .boosters import (
    Data,
    booster_of,
    counts,
    libraries,
    line,
    log_of,
    native_predict,
    quietly,
    regressor,
    smooth,
)

sklearn = pytest.importorskip("sklearn")
selection = pytest.importorskip("sklearn.model_selection")

POISSON = fl.Poisson("log")


@libraries
@pytest.mark.parametrize(
    "loss", [fl.Huber(), fl.Tweedie(1.5, "log"), fl.LaplaceNLL("log")], ids=repr
)
def test_cross_validation_scores_in_the_targets_units(library, loss):
    x, y, _, _ = line().mapped(lambda z: z + 500)
    assert (
        selection.cross_val_score(regressor(library, loss, n_estimators=80), x, y, cv=2).min()
        > 0.87
    )


@libraries
def test_a_grid_search_over_a_pipeline_picks_the_best(library):
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    data = line(500).mapped(lambda z: z + 500)
    steps = Pipeline([("scale", StandardScaler()), ("model", regressor(library, fl.MAE()))])
    grid = {"model__n_estimators": [2, 40], "model__loss": [fl.Expectile(0.99), fl.Huber()]}
    search = selection.GridSearchCV(steps, grid, cv=2, error_score="raise")
    search.fit(data.x, data.y, model__sample_weight=np.ones(500))
    assert search.best_params_ == {"model__n_estimators": 40, "model__loss": fl.Huber()}
    assert search.score(data.x_test, data.y_test) > 0.85


@libraries
def test_clones_and_pickles_keep_every_parameter(library):
    data = counts()
    model = regressor(library, POISSON, n_estimators=5, max_bin=31, reg_lambda=3)
    params = model.get_params()
    assert (params["loss"], params["max_bin"], params["reg_lambda"]) == (POISSON, 31, 3)
    model.fit(data.x, data.y, eval_set=[(data.x_test, data.y_test)], **quietly(library))
    expected = model.predict(data.x)
    copies = [pickle.loads(pickle.dumps(model)), sklearn.clone(model).fit(data.x, data.y)]
    for other in (*copies, model.set_params(n_jobs=1)):
        np.testing.assert_equal(other.get_params(), params)
        np.testing.assert_array_equal(other.predict(data.x), expected)
        np.testing.assert_allclose(native_predict(booster_of(other), data.x), expected, rtol=1e-6)


@libraries
def test_predicting_before_fitting(library):
    with pytest.raises(sklearn.exceptions.NotFittedError):
        regressor(library, POISSON).predict(smooth().x)


@libraries
def test_categorical_frames(library, tmp_path):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    kinds = rng.integers(0, 4, 1000)
    frame = pd.DataFrame({"kind": pd.Categorical.from_codes(kinds, list("abcd")), "x": kinds * 0})
    means = np.array([50.0, 90, 70, 120])[kinds]
    y = pd.Series(rng.poisson(means))
    params = {"enable_categorical": True} if library == "xgboost" else {}
    model = regressor(library, POISSON, learning_rate=0.5, n_estimators=30, **params)
    model.fit(frame, y, eval_set=[(frame[:99], y[:99])], **quietly(library))
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(each.predict(frame), means, rtol=0.06)
    with pytest.raises(ValueError, match="index"):
        model.fit(frame, y, sample_weight=y[::-1])


@libraries
def test_rows_of_weight_zero_have_no_say(library):
    x, y, x_test, y_test = line()
    spoilt = np.arange(len(y)) % 3 > 0
    model = regressor(library, fl.MAE()).fit(x, y + 1000 * spoilt, sample_weight=~spoilt)
    assert model.score(x_test, y_test) > 0.87


@libraries
def test_heads(library):
    data, levels = smooth(4000), [0.1, 0.5, 0.9]
    model = regressor(library, fl.Pinball(levels), n_estimators=100).fit(data.x, data.y)
    heads = model.predict(data.x_test)
    np.testing.assert_allclose((data.y_test[:, None] < heads).mean(axis=0), levels, atol=0.04)
    constants = np.broadcast_to(np.quantile(data.y_test, levels), heads.shape)
    explained = 1 - model.loss(data.y_test, heads) / model.loss(data.y_test, constants)
    assert model.score(data.x_test, data.y_test) == pytest.approx(explained, rel=1e-3)
    with pytest.raises(ValueError, match="no spread"):
        model.predict_spread(data.x_test)


@libraries
@pytest.mark.parametrize(
    ("loss", "of_std"),
    [
        (fl.GaussianNLL("log"), np.square),
        (fl.GaussianCRPS("log"), lambda std: std),
        (fl.StudentTNLL(100, "log"), lambda std: std),
        (fl.LaplaceNLL("log"), lambda std: std * np.sqrt(2 / np.pi)),
    ],
    ids=lambda each: repr(each) if isinstance(each, fl.Loss) else "",
)
def test_the_spread_has_its_link_undone(library, loss, of_std):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(4000, 2))
    mean, std = 5000 + 1000 * x[:, 0], np.where(x[:, 1] > 0.5, 200, 50)
    model = regressor(library, loss, n_estimators=100)
    model.fit(x[:3000], rng.normal(mean, std)[:3000])
    assert fl.MAE()(mean[3000:], model.predict(x[3000:])) < 25
    spread = model.predict_spread(x[3000:])
    assert np.mean((of_std(0.8 * std[3000:]) < spread) & (spread < of_std(1.2 * std[3000:]))) > 0.8


def test_several_outputs():
    data = smooth().mapped(lambda y: np.c_[y, -1000 * y])
    model = regressor("xgboost", fl.MAE()).fit(data.x, data.y)
    assert model.predict(data.x_test).shape == (2000, 2)
    assert model.score(data.x_test, data.y_test) > 0.9


def exposed():
    """Counts, and the logarithm of the exposure of each row."""
    x, _, x_test, _ = smooth()
    rng = np.random.default_rng(0)
    offsets = rng.uniform(2, 7, size=(2, len(x)))
    y, y_test = rng.poisson(np.exp(offsets) * [0.02 + 0.1 * each[:, 0] for each in (x, x_test)])
    return Data(x, y, x_test, y_test), *offsets


@libraries
@pytest.mark.parametrize("loss", [POISSON, fl.Tweedie(1.5, "log")], ids=repr)
def test_an_offset_is_added_before_the_link_is_undone(library, loss):
    data, offset, test_offset = exposed()
    model = regressor(library, loss).fit(
        data.x, data.y, offset=offset, eval_set=[(data.x_test, data.y_test)],
        eval_offset=[test_offset], **quietly(library),
    )  # fmt: skip
    predictions = model.predict(data.x_test, offset=test_offset)
    rates = native_predict(booster_of(model), data.x_test)
    np.testing.assert_allclose(predictions, rates * np.exp(test_offset), rtol=1e-5)
    assert fl.MAPE()(0.02 + 0.1 * data.x_test[:, 0], rates) < 8
    (scores,) = log_of(model).values()
    assert scores[-1] == pytest.approx(loss(data.y_test, np.log(predictions)), rel=1e-5)
    assert model.score(data.x_test, data.y_test, offset=test_offset) > 0.9


@libraries
@pytest.mark.parametrize(
    "loss",
    [POISSON, fl.Tweedie(1.5, "log"), fl.MAPE(1), fl.MSLE(), fl.Huber(), fl.GaussianNLL("log")],
    ids=repr,
)
def test_the_start_is_the_best_constant_given_the_offset(library, loss):
    data, offset, _ = exposed()
    weights = data.x[:, 1]
    model = regressor(library, loss, n_estimators=1, learning_rate=1e-9)
    model.fit(data.x, data.y, sample_weight=weights, offset=offset)
    raw = {"output_margin": True} if library == "xgboost" else {"raw_score": True}
    first, *others = np.atleast_2d(model.predict(data.x, offset=offset, **raw).T).astype(float)
    low, best, high = (
        loss(data.y, first + step, *others, sample_weight=weights) for step in (-0.02, 0, 0.02)
    )
    assert best < min(low, high)


@libraries
def test_offsets_reach_scoring_through_metadata_routing(library):
    data, offset, _ = exposed()
    with sklearn.config_context(enable_metadata_routing=True):
        model = regressor(library, POISSON, n_estimators=30)
        model.set_fit_request(offset=True).set_score_request(offset=True)
        scores = selection.cross_val_score(model, data.x, data.y, cv=2, params={"offset": offset})
    assert scores.min() > 0.9


@libraries
def test_a_model_fitted_with_an_offset_always_needs_one(library):
    data, offset, _ = exposed()
    model = regressor(library, POISSON, n_estimators=2).fit(data.x, data.y, offset=offset)
    earlier = {"xgb_model" if library == "xgboost" else "init_model": model}
    for call in (
        lambda: model.predict(data.x),
        lambda: pickle.loads(pickle.dumps(model)).score(data.x, data.y),
        lambda: model.fit(data.x, data.y, offset=offset, eval_set=[(data.x, data.y)]),
        lambda: regressor(library, POISSON).fit(data.x, data.y, **earlier),
    ):
        with pytest.raises(ValueError, match="fitted with an offset"):
            call()
    with pytest.raises(ValueError, match=r"offset has shape \(5,\)"):
        model.predict(data.x, offset=offset[:5])
    assert model.fit(data.x, data.y).predict(data.x).shape == (2000,)


@libraries
@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_missing_numbers_are_errors(library, name):
    data = counts()
    for bad in (np.where(np.arange(2000) == 7, np.nan, 1), np.ma.masked_equal(np.arange(2000), 7)):
        with pytest.raises(ValueError, match=rf"{name}\[7\] is NaN or missing"):
            regressor(library, POISSON).fit(data.x, **{"y": data.y, name: bad})
