"""`LGBMRegressor` on a loss."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

import lightgbm
import numpy as np

from fusedloss._boosting import _estimator
from fusedloss._boosting._workers import Array
from fusedloss._engine._public import Public
from fusedloss._losses.loss import Loss
from fusedloss.lightgbm._training import METRIC_ALIASES, Score, Training

# Where LightGBM has these, it warns of eval_set.
_TAKES_EVAL_X = "eval_X" in inspect.signature(lightgbm.LGBMRegressor.fit).parameters


class Regressor(lightgbm.LGBMRegressor, metaclass=Public):
    """An `LGBMRegressor` that minimises `loss`, and predicts in the target's units.

    The start and the link are stored in the model, so `booster_.save_model` gives one that LightGBM
    alone can use.

    Args:
        loss: The loss to minimise.
        **params: `LGBMRegressor`'s parameters, apart from `objective`.

    Examples:
        >>> from fusedloss.lightgbm import Regressor
        >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
        >>> model = Regressor(fl.Huber(), n_jobs=1, verbose=-1)
        >>> model.fit(X, 10 + 10 * X[:, 0]).predict(X[[0, -1]]).round().tolist()
        [10.0, 20.0]
    """

    _prepare: Callable[[dict[str, Any]], dict[str, Any]]

    def __init__(self, loss: Loss, **params: Any) -> None:
        super().__init__(**params)
        self.loss = loss

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """Older releases of LightGBM report only what a subclass's own constructor names."""
        return sorted({*super()._get_param_names(), *lightgbm.LGBMRegressor._get_param_names()})

    def _process_params(self, stage: str) -> dict[str, Any]:
        """To LightGBM, `loss` is another name for `objective`."""
        params = self.get_params(deep=False)
        del params["loss"]
        processed = lightgbm.LGBMRegressor(**params)._process_params(stage)
        if stage != "fit":
            return processed
        # The estimator's defaults for these two would pass for the user's choice.
        if processed["objective"] == "regression":
            del processed["objective"]
        if not params.keys() & METRIC_ALIASES:
            del processed["metric"]
        return self._prepare(processed)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        eval_set: Any = None,
        eval_offset: Sequence[Any] | None = None,
        eval_sample_weight: Sequence[Any] | None = None,
        eval_metric: Any = None,
        callbacks: Sequence[Any] | None = None,
        init_model: Any = None,
        **options: Any,
    ) -> Self:
        """Fit the model. The other arguments are those of `LGBMRegressor.fit`.

        Args:
            offset: What is added to the output before the link is undone, such as a log exposure.
            eval_offset: With an offset, another for each validation set.

        Returns:
            This estimator.

        Examples:
            >>> from fusedloss.lightgbm import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> years = np.tile([1.0, 2.0], 50)
            >>> model = Regressor(fl.Poisson(link="log"), n_jobs=1, verbose=-1)
            >>> model = model.fit(X, 3 * years, offset=np.log(years))
            >>> model.predict(X[:1], offset=np.log([10.0])).round().tolist()
            [30.0]
        """
        _estimator.refuse_objective(self.objective)
        offset = _estimator.either("offset", offset, "init_score", options)
        eval_offset = _estimator.either("eval_offset", eval_offset, "eval_init_score", options)
        eval_set = _estimator.either("eval_set", eval_set, "eval_X", _as_eval_set(options))
        parts = _estimator.read_parts(
            self.loss, (X, y, sample_weight, offset), eval_set, eval_sample_weight, eval_offset
        )
        if isinstance(init_model, lightgbm.LGBMModel):
            _estimator.require_offset(getattr(init_model, "_needs_offset", False), offset)
            init_model = init_model.booster_
        first, *others = parts
        distinct = [first, *(part for part in others if part is not first)]
        training = Training(self.loss, init_model, [part.offset for part in distinct])
        metrics = eval_metric if isinstance(eval_metric, list | tuple) else [eval_metric]
        names = [each for each in metrics if isinstance(each, str)]
        custom = [each for each in metrics if callable(each)]

        def scores(y: Any, raw: Array, w: Array | None, group: Any) -> list[Score]:
            def call(metric: Any, predictions: Array) -> Any:
                return metric(
                    *(y, predictions, w, group)[: len(inspect.signature(metric).parameters)]
                )

            return training.scores(y, raw, w, custom, call)

        self._prepare = lambda params: training.params(params, names)
        try:
            super().fit(
                first.X,
                first.y,
                sample_weight=first.w,
                init_score=first.offset,
                eval_metric=scores,
                callbacks=[training, *(callbacks or ())],
                init_model=init_model,
                **_validation(first, others),
                **options,
            )
        finally:
            del self._prepare
        training.finish(self.booster_)
        self._needs_offset = offset is not None
        return self

    def _margins(self, X: Any, offset: Any, options: dict[str, Any]) -> Array:
        margins = np.asarray(super().predict(X, raw_score=True, **options))
        return _estimator.with_offset(self.loss, margins, offset, needed=self._needs_offset)

    def predict(  # type: ignore[override]
        self, X: Any, raw_score: bool = False, *, offset: Any = None, **options: Any
    ) -> Any:
        """The prediction in the target's units.

        Args:
            X: The features.
            offset: As in `fit`. A model that was fitted with one needs one.
            raw_score: Whether to leave the link as it is.
            **options: Those of `LGBMRegressor.predict`.

        Returns:
            One prediction a row, or shape `(n, q)` for q heads. A likelihood gives its centre.

        Examples:
            >>> from fusedloss.lightgbm import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> model = Regressor(fl.Pinball([0.1, 0.9]), n_jobs=1, verbose=-1)
            >>> model.fit(X, np.arange(100.0)).predict(X).shape
            (100, 2)
        """
        if options.get("pred_leaf") or options.get("pred_contrib"):
            return super().predict(X, raw_score, **options)
        margins = self._margins(X, offset, options)
        return margins if raw_score else _estimator.prediction(self.loss, margins)

    def predict_spread(self, X: Any, *, offset: Any = None, **options: Any) -> Array:
        """A two-parameter loss's spread, such as its variance or dispersion, with the link undone.

        Args:
            X: The features.
            offset: As in `fit`. A model that was fitted with one needs one.
            **options: Those of `LGBMRegressor.predict`.

        Returns:
            One spread a row.

        Examples:
            >>> from fusedloss.lightgbm import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> model = Regressor(fl.GaussianNLL(link="log"), n_jobs=1, verbose=-1)
            >>> model.fit(X, np.tile([-2.0, 2.0], 50)).predict_spread(X[:1]).round().tolist()
            [4.0]
        """
        return _estimator.spread(self.loss, self._margins(X, offset, options))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R², or for several heads the share of the best constants' loss that is removed.

        Args:
            X: The features.
            y: The targets.
            sample_weight: One weight a row.
            offset: As in `fit`. A model that was fitted with one needs one.

        Returns:
            The score, which is 1 for a perfect fit.

        Examples:
            >>> from fusedloss.lightgbm import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> y = 10 + 10 * X[:, 0]
            >>> model = Regressor(fl.MSE(), n_jobs=1, verbose=-1)
            >>> round(model.fit(X, y).score(X, y), 2)
            1.0
        """
        return _estimator.score(self.loss, y, self.predict(X, offset=offset), sample_weight)


def _as_eval_set(options: dict[str, Any]) -> dict[str, Any]:
    """Takes `eval_X` and `eval_y` out of `options`, and pairs them."""
    X, y = options.pop("eval_X", None), options.pop("eval_y", None)
    if X is None and y is None:
        return {}
    return {"eval_X": list(zip(X, y, strict=True)) if isinstance(X, tuple) else [(X, y)]}


def _validation(first: _estimator.Part, parts: list[_estimator.Part]) -> dict[str, Any]:
    if not parts:
        return {}
    # LightGBM takes a set for the training set if its features and labels are the same objects.
    pairs = [(part.X, part.y if part is first else part.y.view()) for part in parts]
    X, y = zip(*pairs, strict=True)
    return {
        **({"eval_X": X, "eval_y": y} if _TAKES_EVAL_X else {"eval_set": pairs}),
        "eval_sample_weight": [part.w for part in parts],
        "eval_init_score": [part.offset for part in parts],
    }
