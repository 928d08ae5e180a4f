"""`xgboost.train`, with the start, the link and the validation scores seen to."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xgboost
from xgboost.callback import EarlyStopping, EvaluationMonitor, TrainingCallback

from fusedloss._boosting import _leaves
from fusedloss._boosting._batch import Batch
from fusedloss._boosting._callables import trainable
from fusedloss._boosting._estimator import refuse_objective, require_offset
from fusedloss._boosting._workers import Array
from fusedloss._losses.loss import Loss
from fusedloss.xgboost import _model, _scout
from fusedloss.xgboost._callables import XGBOOST, Metric

# The model's attribute that says it was fitted with an offset.
NEEDS_OFFSET = "fusedloss_needs_offset"
# Of a row in the first round. It leaves room to fall before XGBoost's least gain of 1e-6.
_LEAST_GAIN = 0.1


def train(
    loss: Loss,
    params: Mapping[str, Any] | Sequence[tuple[str, Any]],
    dtrain: xgboost.DMatrix,
    num_boost_round: int = 10,
    *,
    evals: Sequence[tuple[xgboost.DMatrix, str]] | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Metric | Callable[..., Any] | None = None,
    **options: Any,
) -> xgboost.Booster:
    """As `xgboost.train`, for a model of `loss` that predicts in the target's units.

    A `base_margin` is an offset. Each of `evals` is scored by the loss, and then by any
    `eval_metric` and `custom_metric`. The last of these decides when to stop early.

    The other arguments are those of `xgboost.train`.

    Args:
        loss: The loss to minimise.
        params: The booster's parameters, apart from `objective`.

    Returns:
        An ordinary `xgboost.Booster`, which holds the start and the link.

    Examples:
        >>> import xgboost
        >>> from fusedloss.xgboost import train
        >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
        >>> data = xgboost.DMatrix(X, 10 + 10 * X[:, 0])
        >>> model = train(fl.Huber(), {"nthread": 1}, data, 100)
        >>> model.inplace_predict(X[[0, -1]]).round().tolist()
        [10.0, 20.0]
    """
    traits, params, evals = trainable(loss), _as_dict(params), list(evals or ())
    refuse_objective(params.get("objective") or options.get("obj"))
    if num_boost_round < 1:
        raise ValueError(f"the number of rounds must be at least 1, not {num_boost_round}")
    if xgb_model is not None and not isinstance(xgb_model, xgboost.Booster):
        xgb_model = xgboost.Booster(model_file=xgb_model)
    if xgb_model is not None and _model.is_logarithmic(xgb_model) != traits.logarithmic:
        raise ValueError(f"xgb_model doesn't have the link of {loss!r}, so it can't be continued")

    callbacks = list(dict.fromkeys(callbacks or ()))
    if verbose_eval:
        callbacks.append(EvaluationMonitor(period=int(verbose_eval)))
    if early_stopping_rounds:
        callbacks.append(EarlyStopping(rounds=early_stopping_rounds, maximize=maximize))
    for callback in callbacks:
        _set_direction(callback, custom_metric)

    training = _Training(loss, params, dtrain, evals, custom_metric, callbacks)
    training.check_offsets(xgb_model)
    base_score = params.pop("base_score", None)
    params["objective"] = _model.LOG_OBJECTIVE if traits.logarithmic else "reg:squarederror"
    params["disable_default_eval_metric"] = True
    if traits.columns > 1:
        params["num_target"] = traits.columns
    try:
        if xgb_model is None:
            params["base_score"] = float(traits.logarithmic)  # A margin of 0.
            training.begin(base_score)
        return xgboost.train(
            params,
            dtrain,
            num_boost_round,
            evals=evals,
            xgb_model=xgb_model,
            verbose_eval=False,
            callbacks=[training],
            **options | {"obj": training.objective},
        )
    finally:
        training.restore_offsets()


def _as_dict(params: Mapping[str, Any] | Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Pairs may name several metrics."""
    if isinstance(params, Mapping):
        return dict(params)
    metrics = [value for name, value in params if name == "eval_metric"]
    return dict(params) | ({"eval_metric": metrics} if len(metrics) > 1 else {})


def _set_direction(callback: TrainingCallback, metric: Any) -> None:
    """XGBoost would take the direction of a `Metric` from its name."""
    if (
        isinstance(callback, EarlyStopping)
        and isinstance(metric, Metric)
        and callback.maximize is None
        and callback.metric_name in (None, metric.__name__)
    ):
        callback.maximize = metric._higher_is_better


class _Training(TrainingCallback):
    """The start is in each matrix's `base_margin` until there is a tree to hold it.

    It runs the other callbacks itself: they must come after it, and XGBoost 2 keeps them in a set.
    """

    def __init__(
        self,
        loss: Loss,
        params: dict[str, Any],
        dtrain: xgboost.DMatrix,
        evals: list[tuple[xgboost.DMatrix, str]],
        custom_metric: Any,
        callbacks: list[TrainingCallback],
    ) -> None:
        super().__init__()
        self._loss, self._dtrain, self._evals, self._callbacks = loss, dtrain, evals, callbacks
        self._params = params
        self._own_metric, self._custom_metric = Metric(loss), custom_metric
        matrices = [dtrain, *(matrix for matrix, _ in evals)]
        self._offsets = {matrix: matrix.get_base_margin() for matrix in matrices}
        self._start: Array | None = None
        self._magnification: float | None = None
        self._penalties: dict[str, float] = {}

    def check_offsets(self, earlier: xgboost.Booster | None) -> None:
        workers = XGBOOST.workers()
        self._needs_offset = any(workers.gather(self._offsets[self._dtrain].size > 0))
        needed = self._needs_offset or bool(earlier is not None and earlier.attr(NEEDS_OFFSET))
        with workers.together():
            for matrix, offset in self._offsets.items():
                if matrix.num_row() and not offset.size:
                    require_offset(needed, None, "one for each set to train or validate on")

    def begin(self, base_score: Any) -> None:
        traits, dtrain = trainable(self._loss), self._dtrain
        outputs = max(XGBOOST.workers().gather(dtrain.get_label().size // (dtrain.num_row() or 1)))
        columns = traits.columns if traits.columns > 1 else outputs or 1
        offsets = {
            matrix: _table(offset, matrix.num_row(), columns)
            for matrix, offset in self._offsets.items()
        }
        if base_score is None:
            margins = offsets[dtrain] if columns > 1 else offsets[dtrain][:, 0]
            self._start = self._batch(margins, dtrain).best_start()
        else:
            given = np.broadcast_to(np.asarray(base_score, float), columns)
            self._start = np.log(given) if traits.logarithmic else given
        for matrix, offset in offsets.items():
            if len(offset):
                matrix.set_base_margin(offset + self._start)

    def restore_offsets(self) -> None:
        if self._start is not None:
            for matrix, offset in self._offsets.items():
                rows = matrix.num_row()
                matrix.set_base_margin(offset.reshape(rows, -1) if offset.size else offset)
        self._start = None

    def _store_start(self, model: xgboost.Booster) -> None:
        if self._start is not None and model.num_boosted_rounds():
            _model.add_start(model, self._start)
            self.restore_offsets()

    def _batch(self, margins: Array, matrix: xgboost.DMatrix) -> Batch:
        return Batch(XGBOOST, self._loss, matrix.get_label(), margins, matrix.get_weight())

    def objective(self, margins: Array, matrix: xgboost.DMatrix) -> tuple[Array, Array]:
        """Tiny gains are magnified, and the penalties with them, so that the trees are the same."""
        first = self._magnification is None
        batch = self._batch(margins, matrix)
        grad, hess, factors, _ = batch.derivatives(_LEAST_GAIN * first)
        if self._magnification is None:
            self._penalties = _model.penalties(self._booster) if max(factors) > 1 else {}
            self._magnification = max(factors) if self._penalties else 1
            self._booster.set_param(self._magnified_penalties())
        if self._needs_steps:
            _leaves.aim_at_best_steps(batch, grad, hess, self._scout)
        return self._magnified(grad, hess)

    def _magnified_penalties(self) -> dict[str, float]:
        return {name: value * (self._magnification or 1) for name, value in self._penalties.items()}

    def _magnified(self, grad: Array, hess: Array) -> tuple[Array, Array]:
        factor = self._magnification or 1
        return (grad * factor, hess * factor) if factor > 1 else (grad, hess)

    def _scout(self, grad: Array, hess: Array) -> Array:
        # A new booster reseeds the generator that all share, so one seed would repeat every draw.
        seed = int(self._seeds.integers(2**31))
        params = self._params | self._magnified_penalties() | {"seed": seed, "random_state": seed}
        return _scout.leaves(params, self._dtrain, *self._magnified(grad, hess))

    def before_training(self, model: Any) -> Any:
        self._booster = model
        self._needs_steps = _leaves.need_steps(self._loss) and _model.grows_trees(model)
        self._seeds = np.random.default_rng(
            [_model.seed(model) % 2**64, model.num_boosted_rounds()]
        )
        # An earlier run's best round would hide the new trees from `Regressor.predict`.
        model.set_attr(best_iteration=None, best_score=None)
        model.set_attr(**{NEEDS_OFFSET: "1" if self._needs_offset else None})
        for callback in self._callbacks:
            model = callback.before_training(model)
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return any(each.before_iteration(model, epoch, evals_log) for each in self._callbacks)

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        """Write to the log directly: what XGBoost takes from a custom metric, it rounds."""
        if epoch == 0 and not _model.drops_trees(model):
            self._store_start(model)
        for matrix, name in self._evals:
            log = evals_log.setdefault(name, OrderedDict())
            for key, value in self._scores(model, matrix).items():
                log.setdefault(key, []).append(value)
            if self._custom_metric != self._own_metric:
                log.move_to_end(self._own_metric.__name__, last=False)
        return any(each.after_iteration(model, epoch, evals_log) for each in self._callbacks)

    def _scores(self, model: xgboost.Booster, matrix: xgboost.DMatrix) -> dict[str, float]:
        margins = model.predict(matrix, output_margin=True)
        arrays = matrix.get_label(), margins, matrix.get_weight()
        scores = {
            metric.__name__: metric._of_model(self._loss, *arrays)
            for metric in (self._own_metric, self._custom_metric)
            if isinstance(metric, Metric)
        }
        if not isinstance(self._custom_metric, Metric | None):
            found = self._custom_metric(model.predict(matrix), matrix)
            for key, value in found if isinstance(found, list) else [found]:
                scores[key] = float(np.mean(XGBOOST.workers().gather(value)))
        return scores

    def after_training(self, model: Any) -> Any:
        self._store_start(model)
        model.set_param(self._penalties)
        for callback in self._callbacks:
            model = callback.after_training(model)
        return model


def _table(offset: Array, rows: int, columns: int) -> Array:
    if offset.size not in (0, rows * columns):
        raise ValueError(f"base_margin must have shape {(rows, columns)}, the model's output's")
    return offset.reshape(rows, columns) if offset.size else np.zeros((rows, columns))
