"""The two libraries and their two interfaces behind one `fit`, and data to train on."""

import functools
import inspect
from typing import NamedTuple

import numpy as np
import pytest

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")
datasets = pytest.importorskip("sklearn.datasets")
ADAPTERS = {name: pytest.importorskip(f"fusedloss.{name}") for name in ("xgboost", "lightgbm")}

libraries = pytest.mark.parametrize("library", ADAPTERS)
interfaces = pytest.mark.parametrize("interface", ["native", "sklearn"])


class Data(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray

    def mapped(self, function):
        return self._replace(y=function(self.y), y_test=function(self.y_test))


@functools.cache
def diabetes():
    x, y = datasets.load_diabetes(return_X_y=True)
    return Data(x[:300], y[:300], x[300:], y[300:])


@functools.cache
def smooth(rows=2000):
    """Positive targets near 10, most of whose spread can be learned."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(rows + 2000, 3))
    y = 6 + 8 * x[:, 0] + 2 * np.sin(6 * x[:, 1]) + rng.normal(0, 0.6, len(x))
    return Data(x[:rows], y[:rows], x[rows:], y[rows:])


class Fit(NamedTuple):
    margins: np.ndarray
    log: dict
    best_round: int
    model: object


def fit(library, objective, data, start=None, *, interface="native", rounds=100, **options):
    """`options` are weights, a metric with test_weights and patience, and the library's own."""
    train = _xgboost if library == "xgboost" else _lightgbm
    return train(objective, data, start, interface == "native", rounds, **options)


def _xgboost(
    objective, data, start, native, rounds,
    weights=None, metric=None, test_weights=None, patience=None, **settings,
):  # fmt: skip
    settings |= {"learning_rate": 0.1, "max_depth": 3, "n_jobs": 1, "objective": objective}
    if np.ndim(start) and xgboost.__version__ < "3.1":
        pytest.skip("base_score is one number before XGBoost 3.1")
    if start is not None:
        settings["base_score"] = np.asarray(start).tolist()
    if np.ndim(start) and data.y.ndim == 1:
        settings |= {"num_target": len(start), "disable_default_eval_metric": True}
    if native:
        log = {}
        test = xgboost.DMatrix(data.x_test, data.y_test, weight=test_weights)
        custom = settings.pop("objective") if callable(objective) else None
        model = xgboost.train(
            settings, xgboost.DMatrix(data.x, data.y, weight=weights), rounds, obj=custom,
            evals=[(test, "validation_0")] if metric else [], custom_metric=metric,
            early_stopping_rounds=patience, evals_result=log, verbose_eval=False,
        )  # fmt: skip
        trees = (0, model.best_iteration + 1 if patience else 0)
        margins = model.predict(test, output_margin=True, iteration_range=trees)
    else:
        model = xgboost.XGBRegressor(
            n_estimators=rounds, eval_metric=metric, early_stopping_rounds=patience, **settings
        ).fit(
            data.x, data.y, sample_weight=weights, verbose=False,
            eval_set=[(data.x_test, data.y_test)] if metric else None,
            sample_weight_eval_set=None if test_weights is None else [test_weights],
        )  # fmt: skip
        margins = model.predict(data.x_test, output_margin=True)
        log = model.evals_result() if metric else {}
    return Fit(margins, log.get("validation_0"), model.best_iteration if patience else -1, model)


def _lightgbm(
    objective, data, start, native, rounds,
    weights=None, metric=None, test_weights=None, patience=None, **settings,
):  # fmt: skip
    settings |= {"learning_rate": 0.1, "num_leaves": 8, "n_jobs": 1, "verbose": -1}
    settings |= {"objective": objective, "num_class": np.size(start), "metric": "None"}
    scores, test_scores = (
        None if start is None else np.full((len(y), *np.shape(start)), start)
        for y in (data.y, data.y_test)
    )
    log = {}
    callbacks = [lightgbm.record_evaluation(log)]
    if patience:
        callbacks.append(lightgbm.early_stopping(patience, verbose=False))
    if native:
        train = lightgbm.Dataset(data.x, data.y, weight=weights, init_score=scores)
        test = train.create_valid(data.x_test, data.y_test, test_weights, init_score=test_scores)
        model = booster = lightgbm.train(
            settings, train, rounds, [test] if metric else None, feval=metric, callbacks=callbacks
        )
    else:
        sets = {"eval_X": data.x_test, "eval_y": data.y_test}
        if "eval_X" not in inspect.signature(lightgbm.LGBMRegressor.fit).parameters:
            sets = {"eval_set": [(data.x_test, data.y_test)]}
        validation = {
            **sets, "eval_metric": metric,
            "eval_sample_weight": [test_weights], "eval_init_score": [test_scores],
        }  # fmt: skip
        model = lightgbm.LGBMRegressor(n_estimators=rounds, **settings).fit(
            data.x, data.y, weights, scores, callbacks=callbacks, **(validation if metric else {})
        )
        booster = model.booster_
    margins = booster.predict(data.x_test, raw_score=True) + (0 if start is None else test_scores)
    return Fit(margins, log.get("valid_0"), booster.best_iteration - 1 if patience else -1, model)


def score(loss, y, margins, weights=None):
    return loss(
        y,
        *(margins.T if len(loss._description.predicted) > 1 else [margins]),
        sample_weight=weights,
    )


def constant(loss, data):
    start = loss.best_constant(data.y)
    return np.full((len(data.y_test), *np.shape(start)), start)


def regressor(library, loss, **params):
    """Small trees on one thread, unless `params` say otherwise."""
    own = {"max_depth": 3} if library == "xgboost" else {"num_leaves": 8, "verbose": -1}
    usual = {"n_estimators": 60, "learning_rate": 0.1, "n_jobs": 1, **own}
    return ADAPTERS[library].Regressor(loss, **usual | params)


def quietly(library):
    """Keywords of `fit` that keep validation scores off the screen."""
    return {"verbose": False} if library == "xgboost" else {}


def booster_of(model):
    return model.get_booster() if isinstance(model, xgboost.XGBModel) else model.booster_


def log_of(model):
    """The scores of the last validation set."""
    return list(model.evals_result_.values())[-1]


def best_round(model):
    is_xgboost = isinstance(model, xgboost.XGBModel)
    return model.best_iteration if is_xgboost else model.best_iteration_ - 1


def matrix(library, x, y, offset=None):
    if library == "xgboost":
        return xgboost.DMatrix(x, y, base_margin=offset, nthread=1)
    return lightgbm.Dataset(x, y, init_score=offset, free_raw_data=False)


def train(library, loss, rows, rounds=60, *, valid=None, earlier=None, patience=None, **params):
    """The booster from our `train`, and the log of `valid`."""
    log, adapter = {}, ADAPTERS[library]
    params = {"learning_rate": 0.1, "nthread": 1, **params}
    if library == "xgboost":
        model = adapter.train(
            loss, {"max_depth": 3, **params}, rows, rounds, evals=valid and [(valid, "valid_0")],
            early_stopping_rounds=patience, xgb_model=earlier, evals_result=log, verbose_eval=False,
        )  # fmt: skip
    else:
        params = {"num_leaves": 8, "verbose": -1, "early_stopping_round": patience, **params}
        record = [lightgbm.record_evaluation(log)]
        model = adapter.train(
            loss, params, rows, rounds, valid, init_model=earlier, callbacks=record
        )
    return model, log.get("valid_0")


def native_predict(booster, x):
    return booster.predict(xgboost.DMatrix(x) if isinstance(booster, xgboost.Booster) else x)


@functools.cache
def line(rows=2000):
    """z = 10x + N(0, 1), whose best R² is 0.89."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(2 * rows, 1))
    z = 10 * x[:, 0] + rng.normal(size=2 * rows)
    return Data(x[:rows], z[:rows], x[rows:], z[rows:])


@functools.cache
def counts():
    return smooth().mapped(lambda y: np.random.default_rng(0).poisson(y.clip(0)).astype(float))
