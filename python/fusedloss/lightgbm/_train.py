"""`lightgbm.train`, with the start, the link and the validation scores seen to."""

from collections.abc import Callable, Sequence
from typing import Any

import lightgbm

from fusedloss._boosting._batch import as_array
from fusedloss._boosting._estimator import require_offset
from fusedloss._boosting._workers import Array
from fusedloss._losses.loss import Loss
from fusedloss.lightgbm._training import Score, Training


def train(
    loss: Loss,
    params: dict[str, Any],
    train_set: lightgbm.Dataset,
    num_boost_round: int = 100,
    valid_sets: Sequence[lightgbm.Dataset] | lightgbm.Dataset | None = None,
    valid_names: list[str] | None = None,
    feval: Any = None,
    init_model: Any = None,
    *,
    callbacks: Sequence[Callable[..., Any]] | None = None,
    **options: Any,
) -> lightgbm.Booster:
    """As `lightgbm.train`, for a model of `loss` that predicts in the target's units.

    An `init_score` is an offset. Each of `valid_sets` is scored by any `metric` and `feval`, and
    then by the loss.

    The other arguments are those of `lightgbm.train`.

    Args:
        loss: The loss to minimise.
        params: The booster's parameters, apart from `objective`.

    Returns:
        An ordinary `lightgbm.Booster`, which holds the start and the link.

    Examples:
        >>> import lightgbm
        >>> from fusedloss.lightgbm import train
        >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
        >>> data = lightgbm.Dataset(X, 10 + 10 * X[:, 0])
        >>> model = train(fl.Huber(), {"num_threads": 1, "verbose": -1}, data, 100)
        >>> model.predict(X[[0, -1]]).round().tolist()
        [10.0, 20.0]
    """
    valid = [valid_sets] if isinstance(valid_sets, lightgbm.Dataset) else list(valid_sets or ())
    datasets = [train_set, *(each for each in valid if each is not train_set)]
    offsets = [_offset(dataset) for dataset in datasets]
    for offset in offsets:
        require_offset(offsets[0] is not None, offset, "an init_score for each validation set")
    training = Training(loss, init_model, offsets)
    metrics = [feval] if callable(feval) else list(feval or ())

    def scores(raw: Array, dataset: lightgbm.Dataset) -> list[Score]:
        y, w = dataset.get_label(), dataset.get_weight()
        return training.scores(y, raw, w, metrics, lambda metric, p: metric(p, dataset))

    try:
        model = lightgbm.train(
            training.params(params),
            train_set,
            num_boost_round,
            valid or None,
            valid_names,
            feval=scores,
            init_model=init_model,
            callbacks=[training, *(callbacks or ())],
            **options,
        )
    finally:
        if init_model is not None:
            for dataset, offset in zip(datasets, offsets, strict=True):
                _restore(dataset, offset)
    training.finish(model)
    return model


def _offset(dataset: lightgbm.Dataset) -> Array | None:
    """A data set that has continued a model holds that model's predictions instead."""
    if not isinstance(dataset, lightgbm.Dataset):
        raise TypeError(f"train takes a lightgbm.Dataset, not a {type(dataset).__name__}")
    if dataset.init_score is None or dataset._predictor is not None:
        return None
    return as_array("init_score", dataset.init_score)


def _restore(dataset: lightgbm.Dataset, offset: Array | None) -> None:
    """Take out the predictions of `init_model`, so that the data set can be used again."""
    if dataset._predictor is not None and dataset._handle is not None:
        dataset.set_field("init_score", offset)
    dataset._predictor, dataset.init_score = None, offset
