"""Intervals, ensembles, counts and correlations in tables, streams and Dask."""

import importlib
import json
import pickle

import numpy as np
import pytest

import fusedloss as fl

RNG = np.random.default_rng(0)
Y, WEIGHTS, GROUPS = RNG.normal(size=3000), RNG.integers(3, size=3000), RNG.integers(4, size=3000)
FAMILIES = {
    "points": ({"r": fl.Correlation(), "n": fl.Count(), "mae": fl.MAE()}, ()),
    "interval": ({"in": fl.Coverage(), "n": fl.Count(), "score": fl.IntervalScore(0.2)}, (2,)),
    "ensemble": ({"n": fl.Count(), "crps": fl.EnsembleCRPS(), "fair": fl.EnsembleCRPS(True)}, (9,)),
}


@pytest.fixture(params=FAMILIES.values(), ids=FAMILIES)
def family(request):
    losses, last_axis = request.param
    return losses, np.random.default_rng(1).normal(size=(3000, *last_axis))


def by_group(losses, y, p, weights):
    return {
        name: [
            fl.reference.value(loss, y, p, sample_weight=weights * (g == GROUPS)) for g in range(4)
        ]
        for name, loss in losses.items()
    }


def assert_has(found, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, 1e-13, 1e-15)


def test_groups_in_one_call_and_in_batches(family):
    losses, p = family
    expected = by_group(losses, Y, p, WEIGHTS)
    assert_has(fl.evaluate(losses, Y, p, sample_weight=WEIGHTS, groups=GROUPS), expected)
    total = fl.Accumulator(losses)
    for rows in np.split(np.argsort(GROUPS), [5, 1900]):
        total.update(Y[rows], p[rows], sample_weight=WEIGHTS[rows], groups=GROUPS[rows])
        total = fl.Accumulator.from_dict(json.loads(json.dumps(total.to_dict())))
    assert_has(pickle.loads(pickle.dumps(total)).result(), expected)


def test_dask_joins_chunks_of_members(family):
    da = pytest.importorskip("dask.array")
    lazy = importlib.import_module("fusedloss.dask")
    losses, p = family
    y, chunked = da.from_array(Y, 1300), da.from_array(p, (1000, 1)[: p.ndim])
    found = lazy.evaluate(losses, y, chunked, sample_weight=WEIGHTS, groups=GROUPS).compute()
    assert_has(found, by_group(losses, Y, p, WEIGHTS))
    assert lazy.evaluate({"n": fl.Count()}, y, chunked).compute() == {"n": 3000}
    loss = list(losses.values())[-1]
    for weights in None, WEIGHTS:
        value, grad = da.compute(*lazy.value_and_grad(loss, y, chunked, sample_weight=weights))
        expected = loss.value_and_grad(Y, p, sample_weight=weights)
        assert value == pytest.approx(expected[0], 1e-14)
        np.testing.assert_allclose(grad, expected[1], 1e-14)
    found = da.compute(*lazy.value_and_grad(loss, y, 0.5))
    np.testing.assert_allclose(found, loss.value_and_grad(Y, 0.5), 1e-12)


def test_dask_keeps_an_axis_of_the_target(family):
    da = pytest.importorskip("dask.array")
    losses, p = family
    y, p = Y.reshape(500, 6), p.reshape(500, 6, *p.shape[1:])
    chunked = da.from_array(y, (200, 4)), da.from_array(p, (200, 4, 1)[: p.ndim])
    for axis in None, 0, -1:
        found = importlib.import_module("fusedloss.dask").evaluate(losses, *chunked, axis=axis)
        assert_has(found.compute(), fl.evaluate(losses, y, p, axis=axis))


@pytest.mark.parametrize("other", [fl.MAE(), fl.Pinball([0.1, 0.9]), fl.EnsembleCRPS()], ids=repr)
def test_losses_must_read_the_last_axis_alike(other):
    with pytest.raises(ValueError, match=r"as an interval, but .* separate calls"):
        fl.evaluate({"in": fl.Coverage(), "other": other}, Y, np.zeros((3000, 2)))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("groups", [None, GROUPS])
def test_models_keep_the_same_rows_under_omit_any(family, groups, order):
    losses, p = family
    models = {"A": p.copy(), "B": np.asarray(2 * p[::-1], np.float32, order=order)}
    for each in models.values():
        each.flat[RNG.integers(p.size, size=200)] = np.nan
    kept = ~np.isnan(np.column_stack(list(models.values()))).any(axis=1)
    found = fl.evaluate(losses, Y, models, groups=groups, nan_policy="omit_any")
    for i, own in enumerate(models.values()):
        expected = fl.evaluate(losses, Y, own, sample_weight=kept, groups=groups)
        assert_has({n: found[n][i::2] for n in losses}, {n: expected[n] for n in losses})
    with pytest.raises(fl.InputError, match=r"y_pred\['B'\]\[") as error:
        fl.evaluate(losses, Y, models | {"A": p}, groups=groups)
    assert error.value.index == tuple(np.argwhere(np.isnan(models["B"]))[0])


@pytest.mark.parametrize("order", "CF")
def test_ensembles_may_differ_in_size_and_in_memory(order):
    y, losses = Y.reshape(60, 50), FAMILIES["ensemble"][0]
    models = {"few": RNG.normal(size=(60, 50, 3)), "many": RNG.normal(size=(60, 50, 40))}
    models["many"] = np.asarray(models["many"], order=order)
    models["many"][7, 8, 33] = np.nan
    found = fl.evaluate(losses, y, models, nan_policy="omit_any")
    kept = ~np.isnan(models["many"]).any(axis=-1)
    expected = [fl.evaluate(losses, y, p, sample_weight=kept) for p in models.values()]
    assert_has(found, {name: [each[name] for each in expected] for name in losses})


def test_an_undefined_score_spares_the_others(family):
    losses, p = family
    y = Y.copy()
    row = np.argmax(GROUPS == 2)
    y[row] = p[row] = np.inf
    found = fl.evaluate(losses, y, {"A": p}, groups=GROUPS, undefined="nan")
    expected = by_group(losses, Y, np.nan_to_num(p, posinf=Y[row]), 1)
    for name in losses.keys() - {"n", "in"}:
        expected[name][2] = np.nan
    assert_has(found, expected)
    constant = fl.evaluate({"r": fl.Correlation()}, Y, np.ones(3000), undefined="nan")
    assert np.isnan(constant["r"])
