"""One run of LightGBM on a loss, which `train` and `Regressor` both drive."""

from collections.abc import Callable, Sequence
from typing import Any

import lightgbm
import numpy as np

from fusedloss._boosting import _leaves
from fusedloss._boosting._batch import Batch
from fusedloss._boosting._callables import trainable
from fusedloss._boosting._estimator import refuse_objective
from fusedloss._boosting._workers import Array
from fusedloss._losses.loss import Loss
from fusedloss.lightgbm import _model, _scout
from fusedloss.lightgbm._callables import LIGHTGBM, Metric, is_distributed

Score = tuple[str, float, bool]

_OBJECTIVE_ALIASES = ("objective", "objective_type", "app", "application", "loss")
METRIC_ALIASES = ("metric", "metrics", "metric_types")
_NO_METRIC = {"", "None", "none", "na", "null", "custom"}
_VERBOSITY_ALIASES = ("verbosity", "verbose")
# What a built-in metric reads. The number of threads is global, so it must stay as it is.
_METRIC_SETTINGS = {
    *("alpha", "fair_c", "tweedie_variance_power"),
    *("num_threads", "num_thread", "nthread", "nthreads", "n_jobs"),
}


class Training:
    """LightGBM's scores lack the start until the end, so all that reads them goes through here.

    `offsets` are those of the training set and of each other set. They are already in the scores,
    unless a model is continued: its predictions then replace them.
    """

    # As a callback, it is shown the data sets before the first round.
    before_iteration = True

    def __init__(self, loss: Loss, init_model: Any, offsets: Sequence[Array | None]) -> None:
        self._loss, self._traits = loss, trainable(loss)
        self._start: Array | None = None
        self._offsets: Sequence[Array | None] = ()
        self._offset_by_labels: dict[int, Array | None] = {}
        self._scout: _scout.Scout | None = None
        self._built_in: list[str] = []
        self._scored: dict[int, lightgbm.Dataset] = {}
        if init_model is not None:
            if not isinstance(init_model, lightgbm.Booster):
                init_model = lightgbm.Booster(model_file=init_model)
            if _model.is_logarithmic(init_model) != self._traits.logarithmic:
                raise ValueError(
                    f"init_model doesn't have the link of {loss!r}, so it can't be continued"
                )
            self._start, self._offsets = np.zeros(self._traits.columns), offsets

    def params(self, given: dict[str, Any], metrics: Sequence[str] = ()) -> dict[str, Any]:
        """What LightGBM is to train with. `metrics` are built-in ones beyond those in `given`."""
        if is_distributed(given):
            raise ValueError(
                "the start depends on all the rows, and distributed LightGBM shows each machine "
                "only its own: train on one machine, or with XGBoost"
            )
        params, names = dict(given), list(metrics)
        for alias in _OBJECTIVE_ALIASES:
            refuse_objective(params.pop(alias, None))
        for alias in METRIC_ALIASES:
            named = params.pop(alias, None) or ()
            names += named.split(",") if isinstance(named, str) else named
        self._built_in = [name for name in names if name not in _NO_METRIC]
        if self._built_in and len(self._traits.heads) > 1:
            raise ValueError(f"LightGBM's {self._built_in[0]} can't score several heads")
        self._settings = {key: params[key] for key in params.keys() & _METRIC_SETTINGS}
        self._verbosity = next((params[key] for key in _VERBOSITY_ALIASES if key in params), 1)

        # LightGBM copies its parameters, and would copy a method's object with them.
        def objective(scores: Array, dataset: lightgbm.Dataset) -> tuple[Array, Array]:
            return self._objective(dataset.get_label(), scores, dataset.get_weight())

        params |= {"objective": objective, "metric": "None"}
        return params | ({"num_class": self._traits.columns} if self._traits.columns > 1 else {})

    def __call__(self, env: Any) -> None:
        _scout.keep_objective(env.model)
        first = env.iteration == env.begin_iteration
        if first and _leaves.need_steps(self._loss) and not _scout.has_linear_leaves(env.model):
            self._scout = _scout.Scout(env.model)
        # The estimator's metrics know a data set only by its array of labels.
        datasets = [env.model.train_set, *env.model.valid_sets]
        self._offset_by_labels = {
            id(dataset.get_label()): offset
            for dataset, offset in zip(datasets, self._offsets, strict=False)
        }

    def _margins(self, y: Array, scores: Array) -> Array:
        offset = self._offset_by_labels.get(id(y))
        margins: Array = scores + self._start
        return margins if offset is None else margins + offset.reshape(scores.shape, order="F")

    def _objective(self, y: Any, scores: Array, w: Any) -> tuple[Array, Array]:
        if self._start is None:
            self._start = Batch(LIGHTGBM, self._loss, y, scores, w).best_start()
        batch = Batch(LIGHTGBM, self._loss, y, self._margins(y, scores), w)
        grad, hess = batch.derivatives()[:2]
        if self._scout:
            _leaves.aim_at_best_steps(batch, grad, hess, self._scout)
        return grad, hess

    def scores(
        self,
        y: Any,
        scores: Array,
        w: Any,
        metrics: Sequence[Any],
        call: Callable[[Any, Array], Score | list[Score]],
    ) -> list[Score]:
        """The built-in metrics, then `metrics`, then the loss.

        `call` gives the model's predictions to a metric that is not a `Metric`.
        """
        margins = self._margins(y, scores)
        predictions = np.exp(margins) if self._traits.logarithmic else margins
        found = self._built_in_scores(y, predictions, w) if self._built_in else []
        own = Metric(self._loss)
        for metric in [*metrics, *([] if own in metrics else [own])]:
            if isinstance(metric, Metric):
                value = metric._of_model(self._loss, y, margins, w)
                found.append((metric.__name__, value, metric._higher_is_better))
            else:
                result = call(metric, predictions)
                found += result if isinstance(result, list) else [result]
        return found

    def _built_in_scores(self, y: Array, predictions: Array, w: Array | None) -> list[Score]:
        """From a booster with no trees, whose initial scores are the predictions."""
        settings = self._settings | {
            "objective": "none",
            "metric": self._built_in,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "min_data_in_bin": 1,
            "verbosity": -1,
        }
        if id(y) not in self._scored:
            feature = np.arange(len(y))[:, None] % 2.0
            self._scored[id(y)] = lightgbm.Dataset(feature, y, weight=w, params=settings)
        dataset = self._scored[id(y)]
        dataset.set_init_score(predictions if predictions.ndim == 1 else predictions[:, 0])
        scorer = lightgbm.Booster(settings, dataset)
        if len(y) > 1:  # The verbosity is global too, and resetting it takes a feature that varies.
            scorer.reset_parameter({"verbosity": self._verbosity})
        return [(result[1], result[2], result[3]) for result in scorer.eval_train()]

    def finish(self, model: lightgbm.Booster) -> None:
        assert self._start is not None
        self._scout = None
        _model.store(model, self._start, logarithmic=self._traits.logarithmic)
