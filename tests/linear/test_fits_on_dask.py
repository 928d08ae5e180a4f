"""`Regressor` on Dask collections gives the model that it gives in memory."""

import logging

import numpy as np
import pytest

import fusedloss as fl

pytest.importorskip("sklearn")
pytest.importorskip("distributed")

import dask.array as da
import distributed

from fusedloss.linear import Regressor, _rows

from .fits import features, least_pinball, objective, unscaled

POISSON = fl.Poisson(link="log")


@pytest.fixture(scope="module")
def data():
    X, signal, rng = features(6000, 3)
    X = unscaled(X)
    return np.column_stack([X, X[:, 0]]), rng.gamma(3, np.exp(signal / 2)), rng.random(6000)


def assert_same_fit(loss, data, alpha=0.0):
    X, y, w = data
    offset = w / 10
    lazy = Regressor(loss, alpha).fit(
        da.from_array(X, chunks=(2500, 2)), da.from_array(y, chunks=4000), w, offset=offset
    )
    local = Regressor(loss, alpha).fit(X, y, w, offset=offset)
    predictions = lazy.predict(da.from_array(X, chunks=(2500, 2)), offset=offset)
    assert isinstance(predictions, da.Array)
    np.testing.assert_allclose(predictions.compute(), local.predict(X, offset=offset), atol=1e-4)
    assert getattr(lazy, "spread_", 0) == pytest.approx(getattr(local, "spread_", 0))


@pytest.mark.parametrize(
    "loss",
    [fl.MSE(), fl.RMSE(), POISSON, fl.Tukey(), fl.Pinball([0.2, 0.7]), fl.GaussianNLL()],
    ids=repr,
)
def test_chunks_need_not_match(loss, data):
    assert_same_fit(loss, data, 1e-14)


def test_a_cluster_of_processes(data, tmp_path):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
        silence_logs=logging.CRITICAL,
    )
    with cluster, distributed.Client(cluster):
        assert_same_fit(POISSON, data)
        assert_same_fit(fl.MAE(), data)


def test_a_quantile_is_exact_without_room_to_gather_rows(monkeypatch):
    X, signal, rng = features(600, 2)
    y = signal + rng.normal(size=600)
    monkeypatch.setattr(_rows.OnWorkers, "room", 10)
    model = Regressor(fl.Pinball(0.8)).fit(da.from_array(X, chunks=300), y)
    assert objective(model, X, y) == pytest.approx(least_pinball(X, y, 0.8), rel=1e-7)


@pytest.mark.parametrize("loss", [POISSON, fl.MAE()], ids=repr)
def test_chunks_may_be_empty_or_of_unknown_size(loss, data):
    X, y, _ = data
    kept = np.arange(6000) >= 2500
    lazy_X, lazy_y, mask = (da.from_array(each, chunks=2000) for each in (X, y, kept))
    model = Regressor(loss).fit(lazy_X[mask], lazy_y[mask])
    expected = Regressor(loss).fit(X[kept], y[kept]).score(X[kept], y[kept])
    assert model.score(lazy_X[mask], lazy_y[mask]) == pytest.approx(expected)


def test_a_frame_keeps_its_names(data):
    dd, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    X, y, _ = data
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")).assign(y=y), npartitions=3)
    model = Regressor().fit(frame[list("abcd")], frame["y"])
    assert model.feature_names_in_.tolist() == list("abcd")
    expected = Regressor().fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(frame[list("abcd")]).compute(), expected, atol=1e-8)


def test_a_bad_feature_is_named_by_its_place_in_the_whole(data):
    X, y = data[0].copy(), data[1]
    X[4321, 2] = np.inf
    with pytest.raises(fl.InputError, match=r"X\[4321, 2\] is inf"):
        Regressor().fit(da.from_array(X, chunks=1000), y)
