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
