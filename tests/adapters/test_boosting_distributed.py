"""XGBoost's workers on loopback train the model of one process. LightGBM's are refused."""

import multiprocessing

import numpy as np
import pytest

import fusedloss as fl

from .boosters import ADAPTERS, lightgbm, line, regressor, xgboost

ADAPTER = ADAPTERS["xgboost"]
LOSSES = [
    *(fl.Pinball(0.5), fl.Huber(0.01), fl.Poisson("log"), fl.MSLE()),
    *(fl.Pinball([0.2, 0.8]), fl.GaussianNLL("log"), fl.Tweedie(1.5, "log")),
]
ROWS = 5000
# Unlike labels on the first and last worker, and none on the second.
EDGES = [0, 1999, 1999, ROWS]


def everything():
    """The features have few values, so that every way of sharing them gives the same bins."""
    rng = np.random.default_rng(0)
    x = np.c_[np.arange(ROWS) >= EDGES[1], rng.integers(0, 8, ROWS)].astype(float)
    y = rng.poisson(np.where(x[:, 0], 100, 2) * (1 + x[:, 1] / 8))
    return x, y, rng.integers(0, 3, ROWS), rng.uniform(size=ROWS)


def results(share):
    """What training on a share of the rows gives, by name."""
    x, y, w, offset = everything()
    params, found = {"max_depth": 2, "nthread": 1}, {}

    def rows(**more):
        return xgboost.DMatrix(x[share], y[share], weight=w[share], nthread=1, **more)

    def run(name, train, *arguments, **options):
        log = {}
        evals = [(arguments[-1], "own")]
        model = train(*arguments, 8, evals=evals, evals_result=log, verbose_eval=False, **options)
        found[name] = model.inplace_predict(x), list(log["own"].values())[-1]

    for loss in LOSSES:
        run(repr(loss), ADAPTER.train, loss, params, rows())
    run("offset", ADAPTER.train, LOSSES[2], params, rows(base_margin=offset[share]))
    for loss in LOSSES[:3]:
        start = {"base_score": loss.best_constant(y, sample_weight=w)}
        bare = {"obj": ADAPTER.Objective(loss), "custom_metric": ADAPTER.Metric(fl.R2())}
        run(f"bare {loss!r}", xgboost.train, params | start, rows(), **bare)

    spoilt = xgboost.DMatrix(x[share], np.where(np.arange(ROWS) == 7, -1, y)[share])
    try:
        xgboost.train(params, spoilt, 1, obj=ADAPTER.Objective(LOSSES[2]))
    except ValueError as error:
        found["error"] = str(error)
    return found


def work(settings):
    with xgboost.collective.CommunicatorContext(**settings), xgboost.config_context(verbosity=0):
        rank = xgboost.collective.get_rank()
        return results(slice(EDGES[rank], EDGES[rank + 1]))


@pytest.fixture(scope="module")
def from_workers():
    from xgboost.tracker import RabitTracker

    count = len(EDGES) - 1
    tracker = RabitTracker(n_workers=count, host_ip="127.0.0.1")
    tracker.start()
    with multiprocessing.get_context("spawn").Pool(count) as pool:
        found = pool.map_async(work, [tracker.worker_args()] * count, 1).get(timeout=300)
    tracker.wait_for()
    return found


def test_workers_train_and_score_as_one_process_does(from_workers):
    alone = results(slice(None))
    del alone["error"]
    for found in from_workers:
        for name, (predictions, scores) in alone.items():
            np.testing.assert_allclose(found[name][0], predictions, rtol=1e-4, err_msg=name)
            np.testing.assert_allclose(found[name][1], scores, rtol=1e-4, atol=2e-6, err_msg=name)


def test_an_error_in_one_worker_reaches_all(from_workers):
    for found in from_workers:
        assert "Poisson needs a target ≥ 0" in found["error"]


def test_distributed_lightgbm_is_refused_where_it_would_be_wrong():
    adapter, (x, y, _, _) = ADAPTERS["lightgbm"], line()
    with pytest.raises(ValueError, match="distributed LightGBM"):
        adapter.train(fl.MSE(), {"num_machines": 2}, lightgbm.Dataset(x, y))
    with pytest.raises(ValueError, match="distributed LightGBM"):
        regressor("lightgbm", fl.MSE(), num_machines=2).fit(x, y)

    # No network is opened: the objective goes by the data set's parameters.
    rows = lightgbm.Dataset(x, y, params={"verbose": -1}).construct()
    rows.params["num_machines"] = 2
    for wrap in (lambda objective: objective, lightgbm.sklearn._ObjectiveFunctionWrapper):
        with pytest.raises(ValueError, match="distributed LightGBM"):
            wrap(adapter.Objective(fl.MAE()))(np.zeros(len(y)), rows)
        grad, _ = wrap(adapter.Objective(fl.MSE()))(np.full(len(y), 1e4), rows)
        np.testing.assert_allclose(grad, 1e4 - y, rtol=1e-6)
