"""`fusedloss.dask` on worker processes, which these tests start on loopback."""

import logging
import os

import numpy as np
import pytest

import fusedloss as fl
from pipelines.common import LOSSES, assert_same, sample

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
fld = pytest.importorskip("fusedloss.dask")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path_factory.mktemp("workers"),
        silence_logs=logging.CRITICAL,
    )
    with cluster, distributed.Client(cluster) as connected:
        yield connected


def test_results_and_gradients(client):
    y, p = sample(20_000)
    groups = (np.arange(len(y)) % 50).astype(str)
    arrays = da.from_array(y, 1500), da.from_array(p, 2100)
    scores = fld.evaluate(LOSSES, *arrays, groups=da.from_array(groups, 5000))
    got, (value, grad) = dask.compute(scores, fld.value_and_grad(fl.RMSE(), *arrays))
    assert_same(got, fl.evaluate(LOSSES, y, p, groups=groups))
    right_value, right_grad = fl.RMSE().value_and_grad(y, p)
    assert value == pytest.approx(right_value, rel=1e-14)
    np.testing.assert_allclose(grad, right_grad, rtol=1e-14)


def test_a_table_over_a_grid(client):
    y, p = sample((60, 4, 6))
    keys = {"day": np.arange(60).astype("M8[D]")[np.arange(60) % 3], "id": np.arange(60) % 2}
    lazy = {"a": da.from_array(p, (25, 2, 4)), "b": da.from_array(2 * p, 30)}
    for axis in (None, (0, 1)):
        got = fld.evaluate(LOSSES, y, lazy, groups=keys, axis=axis).compute()
        assert_same(got, fl.evaluate(LOSSES, y, {"a": p, "b": 2 * p}, groups=keys, axis=axis))


def persisted(frame):
    # On Python 3.11 Dask can deadlock if we look at a frame while the scheduler's thread does.
    frame = frame.persist()
    distributed.wait(frame)
    return frame


def test_rows_that_the_workers_shuffle(client):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    y, p = sample(200)
    left, right = (dd.from_pandas(pd.DataFrame({"id": range(200), "x": x}), 3) for x in (y, p))
    merged, expected = left.merge(right, on="id"), fl.evaluate(LOSSES, y, p)
    for frame in (merged, persisted(merged).shuffle("id")):
        assert_same(fld.evaluate(LOSSES, frame.x_x, frame.x_y).compute(), expected)
        with pytest.raises(ValueError, match="merge, sort or shuffle"):
            fld.evaluate(LOSSES, frame.x_x.to_dask_array(), frame.x_y.compute())
        kept = persisted(frame)
        got = fld.evaluate(LOSSES, kept.x_x, kept.x_y.to_dask_array(lengths=True)).compute()
        assert_same(got, expected)


def test_a_worker_is_lost_in_mid_run(client, tmp_path):
    marker = tmp_path / "lost"

    def exit_once(chunk):
        # By now this worker holds results that no other has.
        worker = distributed.get_worker()
        if not marker.exists() and any("fusedloss-update" in str(key) for key in worker.data):
            marker.write_text(str(os.getpid()))
            os._exit(1)
        return chunk

    y, p = sample(20_000)
    groups = np.arange(len(y)) % 50
    fragile = da.from_array(p, 500).map_blocks(exit_once, meta=p[:0])
    got = fld.evaluate(LOSSES, da.from_array(y, 500), fragile, groups=groups).compute()
    assert int(marker.read_text()) not in client.run(os.getpid, on_error="ignore").values()
    assert_same(got, fl.evaluate(LOSSES, y, p, groups=groups))
