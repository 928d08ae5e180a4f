"""What the pipeline tests share."""

import numpy as np

import fusedloss as fl

# One for each kind of state, and some that share theirs.
LOSSES = {
    "mae": fl.MAE(),
    "mse": fl.MSE(),
    "rmse": fl.RMSE(),
    "r2": fl.R2(),
    "q90": fl.Pinball(0.9),
    "wape": fl.WAPE(),
    "max": fl.MaxError(),
    "explained": fl.ExplainedVariance(),
    "bias": fl.Bias(),
}
MAE = {"mae": fl.MAE()}


def sample(shape, seed=0):
    """A target and a prediction."""
    rng = np.random.default_rng(seed)
    y = rng.normal(3, 1, shape)
    return y, y + rng.normal(0.5, 1, shape)


def assert_same(got, expected, rtol=1e-12):
    assert list(got) == list(expected)
    for name, value in expected.items():
        assert type(got[name]) is type(value)
        if np.asarray(value).dtype.kind != "f" or rtol == 0:
            np.testing.assert_array_equal(got[name], value, strict=True)
        else:
            np.testing.assert_allclose(got[name], value, rtol=rtol, atol=rtol, strict=True)


def group_by_group(losses, groups, *arrays, sample_weight=None, **keywords):
    """What `evaluate` should give, from the reference on each group's rows."""
    labels = np.unique(groups)

    def value(loss, rows):
        weight = None if sample_weight is None else sample_weight[rows]
        parts = (array[rows] for array in arrays)
        return fl.reference.value(loss, *parts, sample_weight=weight, **keywords)

    return {"group": labels} | {
        name: np.array([value(loss, groups == label) for label in labels])
        for name, loss in losses.items()
    }
