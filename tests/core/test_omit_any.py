"""`nan_policy="omit_any"` is a weight of 0 where a target or a prediction for it is missing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusedloss as fl

ANY = {"nan_policy": "omit_any"}


def holed(shape, seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < 0.1, np.nan, rng.uniform(1, 2, shape)).astype(dtype)


def assert_same(found, expected):
    if isinstance(found, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("loss", [fl.MSE(), fl.RMSE(), fl.WAPE(), fl.GaussianNLL()], ids=repr)
def test_it_equals_a_weight_of_zero(loss, axis, dtype):
    arrays = [holed((700, 5), k, dtype) for k in range(1 + len(loss._description.predicted))]
    present = ~np.isnan(arrays).any(axis=0)
    found = loss.value_grad_hess(*arrays, axis=axis, **ANY)
    assert_same(found, loss.value_grad_hess(*arrays, axis=axis, sample_weight=present))
    assert fl.validate(loss, *arrays, axis=axis, **ANY).ok


@pytest.mark.parametrize("loss", [fl.R2(), fl.MaxError(), fl.Bias(), fl.MAE()], ids=repr)
def test_it_equals_dropping_the_rows(loss):
    y, p, w = holed(3000, 0), holed(3000, 1), np.linspace(1, 2, 3000)
    rows = ~np.isnan(y + p)
    expected = loss(y[rows], p[rows], sample_weight=w[rows])
    assert_allclose(loss(y, p, sample_weight=w, **ANY), expected, rtol=1e-12)
    masked = np.ma.masked_array(np.nan_to_num(p), np.isnan(p))
    assert_allclose(loss(y, masked, sample_weight=w, **ANY), expected, rtol=1e-12)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("penalty", [0.0, 2.0])
def test_one_missing_head_leaves_out_the_whole_target(penalty, order):
    loss = fl.Pinball([0.1, 0.5, 0.9], crossing_penalty=penalty)
    y, p = holed(1500, 0), np.asarray(holed((1500, 3), 1), order=order)
    present = ~np.isnan(y + p.sum(axis=1))
    assert_same(loss.value_and_grad(y, p, **ANY), loss.value_and_grad(y, p, sample_weight=present))
    assert fl.evaluate({"it": loss}, y, p, **ANY)["it"] == loss(y, p, sample_weight=present)
    assert fl.validate(loss, y, p, **ANY).ok


def test_the_gradient_may_overwrite_the_prediction():
    y, p = holed(3000, 0), holed(3000, 1)
    assert_same(fl.RMSE().value_and_grad(y, p, **ANY), fl.RMSE().value_and_grad(y, p, out=p, **ANY))


@pytest.mark.parametrize("overwrite", [False, True])
def test_nothing_left_is_a_mean_of_nothing(overwrite):
    p = np.array([np.nan, 1.0])
    with pytest.raises(ValueError, match="mean of nothing"):
        fl.MSE().value_and_grad([1.0, np.nan], p, out=p if overwrite else None, **ANY)


def test_a_missing_scalar_leaves_out_everything():
    assert fl.GaussianNLL()([1, 2], [1, 2], np.nan, reduction="sum", **ANY) == 0


def test_domains_and_weights_are_still_checked():
    assert fl.Poisson()([-1, 1], [np.nan, 1], **ANY) == fl.Poisson()([1], [1])
    with pytest.raises(fl.InputError, match=r"y_true\[1\] is -1"):
        fl.Poisson()([1, -1], [np.nan, 1], **ANY)
    with pytest.raises(fl.InputError, match=r"sample_weight\[0\]"):
        fl.MSE()([1, 1], [np.nan, 1], sample_weight=[-1, 1], **ANY)


@pytest.mark.parametrize("groups", [None, np.arange(1500) // 9])
@pytest.mark.parametrize("order", ["C", "F"])
def test_all_the_models_keep_the_same_rows(order, groups):
    y, a, b, s, t = (holed((1500, 2), k) for k in range(5))
    losses = {"nll": fl.GaussianNLL(), "mae": fl.MAE()}
    arrays = y, {"a": a, "b": b.astype(np.float32, order=order)}, {"a": s, "b": t}
    found = fl.evaluate(losses, *arrays, groups=groups, **ANY)
    present = ~np.isnan(y + a + b + s + t)
    expected = fl.evaluate(losses, *arrays, groups=groups, sample_weight=present)
    for name in losses:
        assert_array_equal(found[name], expected[name])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("loss", [fl.Coverage(), fl.EnsembleCRPS()], ids=repr)
def test_one_models_missing_member_leaves_the_target_out_for_all(loss, order):
    y, a, b = holed(1500, 0), *(np.sort(holed((1500, 2), k)) for k in (1, 2))
    found = fl.evaluate({"it": loss}, y, {"a": a, "b": np.asarray(b, order=order)}, **ANY)
    rows = ~np.isnan(y + (a + b).sum(axis=1))
    assert_allclose(found["it"], [loss(y[rows], p[rows]) for p in (a, b)], rtol=1e-12)


def test_models_that_share_no_row_are_a_mean_of_nothing():
    with pytest.raises(ValueError, match="mean of nothing"):
        fl.evaluate({"mae": fl.MAE()}, [1, 2], {"a": [1, None], "b": [None, 2]}, **ANY)


def test_the_other_functions_take_it():
    y, p = holed(400, 0), holed(400, 1)
    rows = ~np.isnan(y + p)
    assert fl.MAE().best_constant(y, **ANY) == np.nanmedian(y)
    assert fl.Huber.from_residuals(y, p, **ANY) == fl.Huber.from_residuals(y[rows], p[rows])
    assert str(fl.diagnose(y, p, **ANY)) == str(fl.diagnose(y[rows], p[rows]))
    assert fl.quantiles.crossing_rate([[1, 2], [2, 1], [np.nan, 0]], **ANY) == 0.5
    interval = [1, 7, 1, 1], [0, 0, np.nan, 0], [5, 5, 5, np.nan]
    assert fl.quantiles.coverage(*interval, **ANY) == 0.5
    assert fl.quantiles.interval_score(*interval, alpha=0.5, **ANY) == pytest.approx(9)


def test_pytorch_passes_no_gradient_to_what_is_left_out():
    torch = pytest.importorskip("torch")
    from fusedloss.torch import Loss

    p = torch.tensor([np.nan, 3.0], requires_grad=True)
    value = Loss(fl.MSE(), **ANY)(p, torch.ones(2))
    value.backward()
    assert (value.item(), p.grad.tolist()) == (4, [0, 4])


def test_dask_divides_by_what_is_left():
    da = pytest.importorskip("dask.array")
    import fusedloss.dask

    y, p = np.ones(400), holed(400, 1)
    lazy = fusedloss.dask.value_and_grad(
        fl.MSE(), da.from_array(y, 100), da.from_array(p, 100), **ANY
    )
    for found, expected in zip(lazy, fl.MSE().value_and_grad(y, p, **ANY), strict=True):
        assert_allclose(found.compute(), expected, rtol=1e-13)
