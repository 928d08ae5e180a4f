"""`XGBRegressor` on a loss."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import xgboost

from fusedloss._boosting import _estimator
from fusedloss._boosting._workers import Array
from fusedloss._engine._public import Public
from fusedloss._losses.loss import Loss
from fusedloss.xgboost._callables import Metric
from fusedloss.xgboost._train import NEEDS_OFFSET, train


class Regressor(xgboost.XGBRegressor, metaclass=Public):
    """An `XGBRegressor` that minimises `loss`, and predicts in the target's units.

    The start and the link are stored in the model, so `save_model` gives one that XGBoost alone can
    use.

    Args:
        loss: The loss to minimise.
        **params: `XGBRegressor`'s parameters, apart from `objective`.

    Examples:
        >>> from fusedloss.xgboost import Regressor
        >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
        >>> model = Regressor(fl.Huber(), n_jobs=1)
        >>> model.fit(X, 10 + 10 * X[:, 0]).predict(X[[0, -1]]).round().tolist()
        [10.0, 20.0]
    """

    def __init__(self, loss: Loss, **params: Any) -> None:
        super().__init__(**{"objective": None, **params})
        self.loss = loss

    def get_xgb_params(self) -> dict[str, Any]:
        """`set_params` hands these to a fitted model, whose start and link must stay."""
        params = super().get_xgb_params()
        return {key: params[key] for key in params if key not in ("objective", "base_score")}

    def load_model(self, fname: Any) -> None:
        """Load a model that was saved by a `Regressor` of the same loss.

        Args:
            fname: The file's path, or the model's bytes.

        Examples:
            >>> from fusedloss.xgboost import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> model = Regressor(fl.MSE(), n_jobs=1)
            >>> model.fit(X, 10 + 10 * X[:, 0]).save_model("model.json")
            >>> loaded = Regressor(fl.MSE())
            >>> loaded.load_model("model.json")
            >>> loaded.predict(X[:1]).round().tolist()
            [10.0]
        """
        own = self.objective, self.base_score
        super().load_model(fname)
        self.objective, self.base_score = own

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        eval_set: Any = None,
        eval_offset: Sequence[Any] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        **options: Any,
    ) -> Self:
        """Fit the model. The other arguments are those of `XGBRegressor.fit`.

        Args:
            offset: What is added to the output before the link is undone, such as a log exposure.
            eval_offset: With an offset, another for each validation set.

        Returns:
            This estimator.

        Examples:
            >>> from fusedloss.xgboost import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> years = np.tile([1.0, 2.0], 50)
            >>> model = Regressor(fl.Poisson(link="log"), n_jobs=1)
            >>> model = model.fit(X, 3 * years, offset=np.log(years))
            >>> model.predict(X[:1], offset=np.log([10.0])).round().tolist()
            [30.0]
        """
        _estimator.refuse_objective(self.objective)
        offset = _estimator.either("offset", offset, "base_margin", options)
        eval_offset = _estimator.either("eval_offset", eval_offset, "base_margin_eval_set", options)
        parts = _estimator.read_parts(
            self.loss, (X, y, sample_weight, offset), eval_set, sample_weight_eval_set, eval_offset
        )
        if isinstance(xgb_model, xgboost.XGBModel):
            xgb_model = xgb_model.get_booster()
        built_in, custom_metric = _split(self.eval_metric)
        params = self.get_xgb_params() | {"base_score": self.base_score, "eval_metric": built_in}
        log: dict[str, Any] = {}
        with xgboost.config_context(verbosity=self.verbosity):
            dtrain, *others = _Reader.matrices(self, parts, xgb_model=xgb_model, **options)
            self._Booster = train(
                self.loss,
                params,
                dtrain,
                self.get_num_boosting_rounds(),
                evals=[(matrix, f"validation_{i}") for i, matrix in enumerate(others)],
                early_stopping_rounds=self.early_stopping_rounds,
                xgb_model=xgb_model,
                callbacks=self.callbacks,
                custom_metric=custom_metric,
                evals_result=log,
                verbose_eval=verbose,
            )
        self._set_evaluation_result(log)
        return self

    def _margins(self, X: Any, offset: Any, options: dict[str, Any]) -> Array:
        offset = _estimator.either("offset", offset, "base_margin", options)
        margins = super().predict(X, output_margin=True, **options)
        needed = bool(self.get_booster().attr(NEEDS_OFFSET))
        return _estimator.with_offset(self.loss, margins, offset, needed=needed)

    def predict(
        self, X: Any, *, offset: Any = None, output_margin: bool = False, **options: Any
    ) -> Array:
        """The prediction in the target's units.

        Args:
            X: The features.
            offset: As in `fit`. A model that was fitted with one needs one.
            output_margin: Whether to leave the link as it is.
            **options: Those of `XGBRegressor.predict`.

        Returns:
            One prediction a row, or shape `(n, q)` for q heads. A likelihood gives its centre.

        Examples:
            >>> from fusedloss.xgboost import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> model = Regressor(fl.Pinball([0.1, 0.9]), n_jobs=1)
            >>> model.fit(X, np.arange(100.0)).predict(X).shape
            (100, 2)
        """
        margins = self._margins(X, offset, options)
        return margins if output_margin else _estimator.prediction(self.loss, margins)

    def predict_spread(self, X: Any, *, offset: Any = None, **options: Any) -> Array:
        """A two-parameter loss's spread, such as its variance or dispersion, with the link undone.

        Args:
            X: The features.
            offset: As in `fit`. A model that was fitted with one needs one.
            **options: Those of `XGBRegressor.predict`.

        Returns:
            One spread a row.

        Examples:
            >>> from fusedloss.xgboost import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> model = Regressor(fl.GaussianNLL(link="log"), n_jobs=1)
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
            >>> from fusedloss.xgboost import Regressor
            >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
            >>> y = 10 + 10 * X[:, 0]
            >>> model = Regressor(fl.MSE(), n_jobs=1)
            >>> round(model.fit(X, y).score(X, y), 2)
            1.0
        """
        return _estimator.score(self.loss, y, self.predict(X, offset=offset), sample_weight)


class _Reader(xgboost.XGBRegressor):
    """Fits no rounds, and keeps the matrices that XGBoost's estimator makes of its inputs."""

    @classmethod
    def matrices(
        cls, like: Regressor, parts: list[_estimator.Part], **options: Any
    ) -> list[xgboost.DMatrix]:
        """One for each part."""
        params = like.get_params(deep=False)
        for name in ("loss", "objective", "base_score", "eval_metric", "callbacks"):
            del params[name]
        reader = cls(**params | {"n_estimators": 0, "early_stopping_rounds": None, "verbosity": 0})
        reader._made = []
        first, *others = parts
        others = [part for part in others if part is not first]
        if others:
            options["eval_set"] = [(part.X, part.y.view()) for part in others]
            options["sample_weight_eval_set"] = [part.w for part in others]
            options["base_margin_eval_set"] = [part.offset for part in others]
        reader.fit(first.X, first.y, sample_weight=first.w, base_margin=first.offset, **options)
        made = dict(zip(map(id, [first, *others]), reader._made, strict=True))
        return [made[id(part)] for part in parts]

    _made: list[xgboost.DMatrix]

    def _create_dmatrix(self, ref: Any, **kwargs: Any) -> xgboost.DMatrix:
        self._made.append(super()._create_dmatrix(ref, **kwargs))
        return self._made[-1]


def _split(eval_metric: Any) -> tuple[list[str] | None, Metric | Callable[..., Any] | None]:
    """The built-in metrics, and any custom one in the form that `train` takes."""
    metrics = eval_metric if isinstance(eval_metric, list | tuple) else [eval_metric]
    names = [each for each in metrics if each is not None and not callable(each)] or None
    custom, *others = [each for each in metrics if callable(each)] or [None]
    if others:
        raise ValueError("XGBoost takes only one custom eval_metric")
    if custom is None or isinstance(custom, Metric):
        return names, custom

    def of_matrix(predictions: Array, matrix: xgboost.DMatrix) -> tuple[str, float]:
        weights = matrix.get_weight()
        keywords = {"sample_weight": weights} if weights.size else {}
        return custom.__name__, custom(matrix.get_label(), predictions, **keywords)

    return names, of_matrix
