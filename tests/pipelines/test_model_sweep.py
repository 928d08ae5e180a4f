"""Several models share one sweep, and each gets the bits that it gets alone."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusedloss as fl

LOSSES = {
    "mae": fl.MAE(),
    "rmse": fl.RMSE(),
    "bias": fl.Bias(),
    "wape": fl.WAPE(),
    "worst": fl.MaxError(),
    "r2": fl.R2(),
}


def models_for(y, rng):
    """In different dtypes, layouts and containers."""
    near = lambda: y + rng.normal(size=y.shape)  # noqa: E731
    return {
        "double": near(),
        "single": near().astype(np.float32),
        "fortran": np.asfortranarray(near()),
        "strided": np.repeat(near(), 2, axis=0)[::2],
        "whole": near().astype(np.int16),
        "masked": np.ma.masked_array(near(), np.zeros(y.shape, bool)),
        "constant": 2.5,
    }


def assert_as_alone(losses, y, models, **keywords):
    together = fl.evaluate(losses, y, models, **keywords)
    for place, prediction in enumerate(models.values()):
        alone = fl.evaluate(losses, y, prediction, **keywords)
        for name in losses:
            own = together[name][place :: len(models)]
            assert_array_equal(own.reshape(np.shape(alone[name])), alone[name])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5,), None), ((40_000,), None), ((9000, 3), None), ((9000, 3), 0), ((900, 7), 1)],
)
def test_each_model_gets_its_own_bits(shape, axis, dtype, weighted):
    rng = np.random.default_rng(0)
    y = rng.uniform(1, 9, shape).astype(dtype)
    w = rng.uniform(0, 2, shape).astype(dtype) if weighted else None
    models = models_for(y, rng)
    assert_as_alone(LOSSES, y, models, axis=axis, sample_weight=w)
    del models["fortran"]
    assert_as_alone(LOSSES, y, models, axis=axis, sample_weight=w)
    assert_as_alone({"mse": fl.MSE()}, y, models, axis=axis, sample_weight=w)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("count", [3, 60, 2500])
@pytest.mark.parametrize("shape", [(30_000,), (10_000, 2)])
def test_each_model_gets_its_own_bits_in_each_group(shape, count, shuffled, weighted):
    rng = np.random.default_rng(1)
    y = rng.uniform(1, 9, shape).astype(np.float32)
    w = rng.uniform(0, 2, shape).astype(np.float32) if weighted else None
    groups = np.arange(len(y)) * count // len(y)
    groups = rng.permutation(groups) if shuffled else groups
    models = models_for(y, rng)
    assert_as_alone(LOSSES, y, models, groups=groups, sample_weight=w)
    del models["fortran"]
    assert_as_alone(LOSSES, y, models, groups=groups, sample_weight=w, axis=0)


@pytest.mark.parametrize("groups", [None, [0, 0, 1, 1]])
def test_a_model_at_the_end_of_the_range_leaves_the_others_alone(groups):
    y = np.zeros(4)
    models = {"plain": np.arange(4.0), "tiny": np.arange(1, 5) * 1e-150, "infinite": y + np.inf}
    assert_as_alone({"rmse": fl.RMSE(), "mae": fl.MAE()}, y, models, groups=groups)


def test_a_root_brings_back_one_models_overflow():
    models = {"plain": [3.0, 3.0], "huge": [1e200, 1e200], "other": [1.0, 1.0]}
    assert fl.evaluate({"rmse": fl.RMSE()}, [0, 0], models)["rmse"].tolist() == [3, 1e200, 1]


def test_further_arguments_pair_by_name():
    y, loss = np.arange(5.0), fl.GaussianNLL()
    means, variances = {"a": y + 1, "b": y - 2}, {"b": y + 3, "a": 2.0}
    found = fl.evaluate({"nll": loss}, y, means, variance=variances)["nll"]
    assert found.tolist() == [loss(y, means[m], variances[m]) for m in "ab"]
    with pytest.raises(TypeError, match="variance must map each of the models"):
        fl.evaluate({"nll": loss}, y, means, y + 1)
    with pytest.raises(ValueError, match=r"variance has the models \['a'\]"):
        fl.evaluate({"nll": loss}, y, means, {"a": 1.0})


def test_heads_are_scored_for_each_model():
    rng = np.random.default_rng(2)
    y, models = rng.normal(size=3000), {m: rng.normal(size=(3000, 3)) for m in "abc"}
    levels = [0.1, 0.5, 0.9]
    losses = {"plain": fl.Pinball(levels), "tied": fl.Pinball(levels, crossing_penalty=2.0)}
    assert_as_alone(losses, y, models)
    assert_as_alone(losses, y, models, groups=np.arange(3000) // 7)


@pytest.mark.parametrize("groups", [None, np.arange(3000) % 5])
def test_an_error_names_the_model_of_the_first_bad_element(groups):
    y = np.ones(3000)
    models = {m: y.copy() for m in "abc"}
    models["a"][2900] = models["b"][2100] = models["c"][2100] = -1
    with pytest.raises(fl.InputError, match=r"y_pred\['b'\]\[2100\] is -1.0") as caught:
        fl.evaluate({"poisson": fl.Poisson()}, y, models, groups=groups)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.argument, error.model, error.index) == ("y_pred", "b", (2100,))


def test_a_bad_target_belongs_to_no_model():
    with pytest.raises(fl.InputError, match=r"y_true\[1\]") as caught:
        fl.evaluate({"mape": fl.MAPE()}, [1, 0], {"a": [1, 1], "b": [2, 2]})
    assert caught.value.model is None


def test_other_errors_name_the_model_too():
    losses = {"bias": fl.Bias()}
    with pytest.raises(ValueError, match=r"y_pred\['b'\] has shape \(3,\)"):
        fl.evaluate(losses, [1, 2], {"a": [1, 2], "b": [1, 2, 3]})
    with pytest.raises(ValueError, match="Bias of the model 'b' has no limit"):
        fl.evaluate(losses, [1, 2], {"a": [1, 2], "b": [np.inf, -np.inf]})


def test_labelled_models_must_agree_with_each_other():
    pd = pytest.importorskip("pandas")
    a = pd.Series([1.0, 2.0])
    with pytest.raises(ValueError, match="different indexes"):
        fl.evaluate({"mae": fl.MAE()}, [1, 2], {"a": a, "b": a[::-1]})


def test_each_models_dimensions_pair_by_name():
    xr = pytest.importorskip("xarray")
    y = xr.DataArray(np.arange(9.0).reshape(3, 3), dims=("time", "site"))
    found = fl.evaluate({"mae": fl.MAE()}, y, {"a": 2 * y, "b": 2 * y.T}, axis="time")
    assert found["mae"].tolist() == [[3, 4, 5]] * 2
