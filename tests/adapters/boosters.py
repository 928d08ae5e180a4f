"""The two libraries and their two interfaces behind one `fit`, and data to train on."""

import functools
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
        validation = {
            "eval_X": data.x_test, "eval_y": data.y_test, "eval_metric": metric,
            "eval_sample_weight": [test_weights], "eval_init_score": [test_scores],
        }  # fmt: skip
        model = lightgbm.LGBMRegressor(n_estimators=rounds, **settings).fit(
            data.x, data.y, weights, scores, callbacks=callbacks, **(validation if metric else {})
        )
        booster = model.booster_
    margins = booster.predict(data.x_test, raw_score=True) + (0 if start is None else test_scores)
    return Fit(margins, log.get("valid_0"), booster.best_iteration - 1 if patience else -1, model)


def score(loss, y, margins, weights=None):
    return loss(y, *(margins.T if loss._third else [margins]), sample_weight=weights)


def constant(loss, data):
    start = loss.best_constant(data.y)
    return np.full((len(data.y_test), *np.shape(start)), start)
