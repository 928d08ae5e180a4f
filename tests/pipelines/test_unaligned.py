"""Arrays that come over the network are views of a message, and may start at any byte."""

import pickle

import numpy as np
import pytest

import fusedloss as fl

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
fld = pytest.importorskip("fusedloss.dask")


def received(thing):
    buffers = []
    head = pickle.dumps(thing, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(bytearray(1) + each.raw())[1:] for each in buffers]
    return pickle.loads(head, buffers=shifted)


def over_the_network(graph, keys, **options):
    """A scheduler on which each task's result is sent before it is used."""

    def send(key, result, graph, state, worker):
        state["cache"][key] = received(result)

    with dask.callbacks.Callback(posttask=send):
        return dask.get(graph, keys)


def test_scores_and_gradients():
    y, p = np.random.default_rng(0).normal(size=(2, 100))
    assert not received(y).flags.aligned
    lazy = [da.from_array(each, chunks=30) for each in (y, p)]
    groups = np.arange(100) % 3
    scores, (value, grad) = dask.compute(
        fld.evaluate({"r2": fl.R2()}, *lazy, groups=da.from_array(groups, chunks=30)),
        fld.value_and_grad(fl.RMSE(), *lazy),
        scheduler=over_the_network,
    )
    expected = fl.evaluate({"r2": fl.R2()}, y, p, groups=groups)
    assert scores["r2"] == pytest.approx(expected["r2"], rel=1e-12)
    assert value == pytest.approx(fl.RMSE()(y, p), rel=1e-12)
    np.testing.assert_allclose(grad, fl.RMSE().value_and_grad(y, p)[1], rtol=1e-12)


def test_a_linear_fit():
    pytest.importorskip("sklearn")
    from fusedloss.linear import Regressor

    X = np.random.default_rng(0).normal(size=(100, 2))
    with dask.config.set(scheduler=over_the_network):
        model = Regressor().fit(da.from_array(X, chunks=(30, -1)), X @ [2, 3] + 1)
    assert [*model.coef_, model.intercept_] == pytest.approx([2, 3, 1])
