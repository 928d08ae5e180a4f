"""Grows trees that are not kept, to learn which rows would share a leaf."""

import re

import lightgbm
import numpy as np

from fusedloss._boosting._workers import Array

_BOOSTING_ALIASES = ("boosting", "boosting_type", "boost")
_LEAF_COUNT = re.compile(r"^num_leaves=(\d+)$", re.MULTILINE)
_LINEAR = re.compile(r"^\[linear_tree: 1\]$", re.MULTILINE)


class Scout:
    """A second booster on the model's rows. With the same seeds, it draws the same features."""

    def __init__(self, model: lightgbm.Booster) -> None:
        params = {
            name: "gbdt" if name in _BOOSTING_ALIASES and value == "dart" else value
            for name, value in model.params.items()
        }
        self._booster = lightgbm.Booster(params, model.train_set)
        keep_objective(self._booster)

    def __call__(self, grad: Array, hess: Array) -> Array:
        """The features may be freed, so each leaf is set to its number and taken off the scores."""
        booster = self._booster
        first = booster.num_trees()
        if booster.update(fobj=lambda *_: (grad, hess)):  # There is no split.
            return np.zeros(grad.shape, np.intp)
        before = self._scores()
        unit = 1 + float(np.abs(before).max()) * 2.0**-30
        counts = _LEAF_COUNT.findall(booster.model_to_string())
        for tree, count in enumerate(counts[first:], first):
            for leaf in range(int(count)):
                booster.set_leaf_output(tree, leaf, leaf * unit)
        booster.rollback_one_iter()
        found: Array = np.rint((before - self._scores()) / unit)
        return found.astype(np.intp)

    def _scores(self) -> Array:
        seen = []

        def keep(scores: Array, _: lightgbm.Dataset) -> list[tuple[str, float, bool]]:
            seen.append(scores.copy())
            return []

        self._booster.eval_train(keep)
        return seen[0]


def has_linear_leaves(model: lightgbm.Booster) -> bool:
    return bool(_LINEAR.search(model.model_to_string(num_iteration=1)))


def keep_objective(model: lightgbm.Booster) -> None:
    """It has no objective already, and removing it again fails where no feature can be split."""
    model._Booster__set_objective_to_none = True  # type: ignore[attr-defined]
