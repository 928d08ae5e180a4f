"""The library's own model holds the start and the link, through saving and more training."""

import subprocess
import sys

import numpy as np
import pytest

import fusedloss as fl

from .boosters import (
    ADAPTERS,
    booster_of,
    counts,
    libraries,
    lightgbm,
    line,
    matrix,
    native_predict,
    regressor,
    smooth,
    train,
    xgboost,
)

POISSON, HEADS, GAUSSIAN = fl.Poisson("log"), fl.Pinball([0.1, 0.5, 0.9]), fl.GaussianNLL("log")
KINDS = [fl.Huber(), POISSON, HEADS, GAUSSIAN]
CONTINUE = {"xgboost": "xgb_model", "lightgbm": "init_model"}

WITHOUT_FUSEDLOSS = """
import sys, numpy as np, {library} as library
x = np.load("x.npy")
for path in sys.argv[1:]:
    rows = library.DMatrix(x) if hasattr(library, "DMatrix") else x
    np.save(path, library.Booster(model_file=path).predict(rows))
assert "fusedloss" not in sys.modules
"""


@libraries
def test_a_saved_model_predicts_without_fusedloss(library, tmp_path):
    data, expected = counts().mapped(lambda y: y + 500), {}
    np.save(tmp_path / "x.npy", data.x_test)
    for i, loss in enumerate(KINDS):
        model = regressor(library, loss).fit(data.x, data.y)
        booster_of(model).save_model(tmp_path / f"{i}.json")
        expected[f"{i}.json"] = predictions = model.predict(data.x_test)
        assert np.median(predictions) == pytest.approx(510, abs=1)
        if loss == GAUSSIAN:
            expected[f"{i}.json"] = np.c_[predictions, np.log(model.predict_spread(data.x_test))]
    program = WITHOUT_FUSEDLOSS.format(library=library)
    subprocess.run([sys.executable, "-c", program, *expected], cwd=tmp_path, check=True)
    for name, predictions in expected.items():
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), predictions, rtol=1e-6)


WITHOUT_SKLEARN = """
import sys
sys.modules["sklearn"] = None
import numpy as np, lightgbm, xgboost, fusedloss as fl, fusedloss.lightgbm, fusedloss.xgboost
x = np.arange(100.0)[:, None]
rows = xgboost.DMatrix(x, x + 500)
print(fusedloss.xgboost.train(fl.MSE(), {}, rows).predict(rows).mean())
rows = lightgbm.Dataset(x, x[:, 0] + 500)
print(fusedloss.lightgbm.train(fl.MSE(), {"verbose": -1}, rows, 10).predict(x).mean())
"""


def test_train_needs_no_scikit_learn():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_SKLEARN], text=True)
    assert [float(each) for each in printed.splitlines() if "[" not in each] == pytest.approx(
        [549.5, 549.5], abs=0.5
    )


@libraries
@pytest.mark.parametrize("loss", KINDS, ids=repr)
def test_train_and_the_regressor_agree(library, loss):
    data = counts()
    booster, _ = train(library, loss, matrix(library, data.x, data.y), 20)
    model = regressor(library, loss, n_estimators=20).fit(data.x, data.y)
    np.testing.assert_allclose(
        native_predict(booster, data.x_test), native_predict(booster_of(model), data.x_test)
    )


@libraries
def test_squared_error_gives_the_built_in_model(library):
    data, weights = smooth().mapped(lambda y: y + 500), smooth().x[:, 2]
    ours = regressor(library, fl.MSE(), reg_lambda=30, min_child_weight=20)
    params = {k: v for k, v in ours.get_params().items() if k not in ("loss", "objective")}
    if library == "xgboost":
        built_in = xgboost.XGBRegressor(**params | {"base_score": np.average(data.y, 0, weights)})
    else:
        built_in = lightgbm.LGBMRegressor(**params)
    for model in (ours, built_in):
        model.fit(data.x, data.y, sample_weight=weights)
    np.testing.assert_allclose(ours.predict(data.x), built_in.predict(data.x), rtol=1e-6)


@libraries
@pytest.mark.parametrize("loss", KINDS, ids=repr)
@pytest.mark.parametrize("with_offset", [False, True])
def test_continued_training_is_uninterrupted_training(library, loss, with_offset, tmp_path):
    data = counts().mapped(lambda y: y + 500)
    offset = {"offset": data.x[:, 2] / 100} if with_offset else {}
    whole = regressor(library, loss, n_estimators=12).fit(data.x, data.y, **offset)
    half = regressor(library, loss, n_estimators=6).fit(data.x, data.y, **offset)
    before = half.predict(data.x, **offset)
    booster_of(half).save_model(tmp_path / "half.json")
    for earlier in (half, booster_of(half), str(tmp_path / "half.json")):
        rest = regressor(library, loss, n_estimators=6)
        rest.fit(data.x, data.y, **offset, **{CONTINUE[library]: earlier})
        gap = rest.predict(data.x, **offset) - whole.predict(data.x, **offset)
        assert abs(gap).mean() < 0.02 * abs(before - whole.predict(data.x, **offset)).mean()
    np.testing.assert_array_equal(half.predict(data.x, **offset), before)


@libraries
def test_train_leaves_its_data_sets_as_they_were(library):
    data = counts()
    offsets = [np.log(0.5 + x[:, 2]) for x in (data.x, data.x_test)]
    rows = matrix(library, data.x, data.y, offsets[0])
    valid = matrix(library, data.x_test, data.y_test, offsets[1])
    whole, log = train(library, POISSON, rows, 9, valid=valid)
    model = None
    for _ in range(3):
        model, last = train(library, POISSON, rows, 3, valid=valid, earlier=model)
    again, _ = train(library, POISSON, rows, 9, valid=valid)
    for other in (model, again):
        np.testing.assert_allclose(*(native_predict(m, data.x) for m in (whole, other)), rtol=1e-5)
    (whole_scores,), (last_scores,) = log.values(), last.values()
    np.testing.assert_allclose(last_scores, whole_scores[6:], rtol=1e-5)


@libraries
def test_a_model_is_continued_only_with_its_own_link(library):
    data = counts()
    rows = matrix(library, data.x, data.y)
    for first, second in [(POISSON, fl.MSE()), (fl.MSE(), POISSON)]:
        with pytest.raises(ValueError, match="doesn't have the link"):
            train(library, second, rows, earlier=train(library, first, rows, 1)[0])


@libraries
def test_names_and_categories_keep_their_text(library):
    pd = pytest.importorskip("pandas")
    kinds = np.arange(300) % 3
    frame = pd.DataFrame({"größe": pd.Categorical.from_codes(kinds, ["é", "東京", 'a"\\b'])})
    params = {"enable_categorical": True} if library == "xgboost" else {}
    model = regressor(library, fl.MSE(), **params).fit(frame, 500.0 + kinds)
    booster = booster_of(model)
    assert (booster.feature_names if params else booster.feature_name()) == ["größe"]
    np.testing.assert_allclose(model.predict(frame), 500 + kinds, atol=0.01)


def test_penalties_keep_their_meaning_on_tiny_labels():
    data, unit, params = smooth(), 2.0**-30, {"reg_lambda": 50, "min_child_weight": 100}
    usual, tiny = (
        regressor("xgboost", fl.MSE(), **params).fit(data.x, data.y * each) for each in (1, unit)
    )
    np.testing.assert_allclose(tiny.predict(data.x) / unit, usual.predict(data.x), rtol=1e-6)
    assert '"min_child_weight":"100"' in tiny.get_booster().save_config()


def test_a_base_margin_keeps_the_start():
    data = counts()
    booster, _ = train("xgboost", POISSON, matrix("xgboost", data.x, data.y))
    doubled = xgboost.DMatrix(data.x, base_margin=np.full(len(data.x), np.log(2)))
    np.testing.assert_allclose(booster.predict(doubled), 2 * native_predict(booster, data.x), 1e-5)


def test_a_checkpoint_holds_the_start(tmp_path):
    data = line().mapped(lambda z: z + 500)
    saving = xgboost.callback.TrainingCheckPoint(tmp_path, interval=2)
    regressor("xgboost", HEADS, n_estimators=3, callbacks=[saving]).fit(data.x, data.y)
    saved = xgboost.Booster(model_file=max(tmp_path.iterdir()))
    assert native_predict(saved, data.x).mean() == pytest.approx(505, abs=1)


def test_the_regressor_loads_what_it_saved(tmp_path):
    data, offset = counts(), {"offset": counts().x[:, 2]}
    model = regressor("xgboost", POISSON).fit(data.x, data.y, **offset)
    model.save_model(tmp_path / "model.ubj")
    loaded = regressor("xgboost", POISSON)
    loaded.load_model(tmp_path / "model.ubj")
    expected = model.predict(data.x, **offset)
    np.testing.assert_array_equal(loaded.set_params(n_jobs=1).predict(data.x, **offset), expected)
    with pytest.raises(ValueError, match="needs offset"):
        loaded.predict(data.x)
    refitted = loaded.fit(data.x, data.y, **offset)
    np.testing.assert_array_equal(refitted.predict(data.x, **offset), expected)


@pytest.mark.parametrize(
    ("library", "params"),
    [
        ("xgboost", {"booster": "dart", "rate_drop": 0.05}),
        ("xgboost", {"booster": "gblinear", "max_depth": None, "learning_rate": 0.5}),
        ("xgboost", {"num_parallel_tree": 2, "subsample": 0.7}),
        ("xgboost", {"tree_method": "exact"}),
        ("xgboost", {"multi_strategy": "multi_output_tree"}),
        ("xgboost", {"base_score": 504}),
        ("lightgbm", {"boosting_type": "dart", "drop_rate": 0.02}),
        ("lightgbm", {"linear_tree": True}),
        ("lightgbm", {"data_sample_strategy": "goss"}),
        ("lightgbm", {"monotone_constraints": [1]}),
    ],
    ids=str,
)
@pytest.mark.parametrize("loss", [fl.MSE(), fl.Expectile([0.4, 0.6])], ids=repr)
def test_every_kind_of_model_holds_the_start(library, params, loss):
    data = line(500).mapped(lambda z: z + 500)
    model = regressor(library, loss, n_estimators=40, **params).fit(data.x, data.y)
    assert model.score(data.x_test, data.y_test) > 0.8


@libraries
@pytest.mark.parametrize("loss", [fl.MAE(), POISSON, GAUSSIAN], ids=repr)
@pytest.mark.parametrize("label", [0, 7])
def test_equal_labels_are_predicted(library, loss, label):
    x = smooth().x[:100]
    model = regressor(library, loss, n_estimators=5).fit(x, np.full(100, label))
    np.testing.assert_allclose(model.predict(x), label, rtol=1e-5, atol=1e-9)


@libraries
@pytest.mark.parametrize("rows", [2, 10, 100])
def test_with_nothing_to_split_the_model_is_its_start(library, rows):
    x, y = np.zeros((rows, 2)), 500.0 + np.arange(rows)
    valid = matrix(library, x[: rows // 2], y[: rows // 2])
    metric = {"eval_metric" if library == "xgboost" else "metric": "mae"}
    model, log = train(library, POISSON, matrix(library, x, y), 3, valid=valid, **metric)
    np.testing.assert_allclose(native_predict(model, x), y.mean(), rtol=1e-5)
    built_in = log["mae" if library == "xgboost" else "l1"]
    assert built_in[-1] == pytest.approx(abs(y[: rows // 2] - y.mean()).mean(), rel=1e-2)


@libraries
def test_the_loss_is_the_only_objective(library):
    data = line(500)
    with pytest.raises(ValueError, match="leave out objective='huber'"):
        regressor(library, fl.MSE(), objective="huber").fit(data.x, data.y)
    with pytest.raises(ValueError, match="leave out objective='huber'"):
        train(library, fl.MSE(), matrix(library, data.x, data.y), objective="huber")
    with pytest.raises(ValueError, match="can't train R2"):
        ADAPTERS[library].Regressor(fl.R2()).fit(data.x, data.y)
