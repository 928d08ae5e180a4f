"""Reads and edits an XGBoost model through its JSON."""

import json
from typing import Any

import numpy as np
import xgboost

from fusedloss._boosting._workers import Array

# Only its exponential is used. count:poisson would also turn on max_delta_step.
LOG_OBJECTIVE = "reg:tweedie"
_LOG_OBJECTIVES = {LOG_OBJECTIVE, "reg:gamma", "count:poisson"}
_PENALTIES = ("lambda", "reg_lambda", "alpha", "reg_alpha", "gamma", "min_split_loss")


def _settings(model: xgboost.Booster) -> Any:
    return json.loads(model.save_config())["learner"]


def is_logarithmic(model: xgboost.Booster) -> bool:
    return _settings(model)["objective"]["name"] in _LOG_OBJECTIVES


def drops_trees(model: xgboost.Booster) -> bool:
    return "dart_train_param" in _settings(model)["gradient_booster"]


def grows_trees(model: xgboost.Booster) -> bool:
    """A linear model doesn't, nor one that is only updating the trees that it has."""
    booster = _settings(model)["gradient_booster"]
    trees = booster.get("gbtree", booster).get("gbtree_train_param")
    return bool(trees and trees["process_type"] == "default")


def seed(model: xgboost.Booster) -> int:
    return int(_settings(model)["generic_param"]["seed"])


def penalties(model: xgboost.Booster) -> dict[str, float]:
    """The settings that are compared with sums of gradients or curvatures."""
    booster = _settings(model)["gradient_booster"]
    trees = booster.get("gbtree", booster).get("tree_train_param")
    return {name: float(trees[name]) for name in (*_PENALTIES, "min_child_weight") if trees}


def add_start(model: xgboost.Booster, start: Array) -> None:
    """To the first tree of each column. A `base_margin` would replace it in `base_score`."""
    saved, settings = json.loads(model.save_raw("json")), model.save_config()
    booster = saved["learner"]["gradient_booster"]
    inner = booster.get("gbtree", booster)["model"]
    if "trees" not in inner:  # A linear model, whose last weights are its biases.
        _shift(inner["weights"], start, range(-len(start), 0))
    elif int(inner["trees"][0]["tree_param"]["size_leaf_vector"]) > 1:
        tree = inner["trees"][0]
        for values in (tree["base_weights"], tree.get("leaf_weights", [])):
            _shift(values, start / booster.get("weight_drop", [1])[0], range(len(values)))
    else:
        for column, constant in enumerate(start):
            first = inner["tree_info"].index(column)
            tree = inner["trees"][first]
            weight = booster["weight_drop"][first] if "weight_drop" in booster else 1
            leaves = [node for node, child in enumerate(tree["left_children"]) if child == -1]
            _shift(tree["split_conditions"], constant / weight, leaves)
    # XGBoost would read an escaped letter as the escape itself.
    model.load_model(bytearray(json.dumps(saved, ensure_ascii=False), "utf-8"))
    model.load_config(settings)


def _shift(values: list[float], constants: Any, places: Any) -> None:
    """The constants repeat, as the columns of vector leaves do."""
    for place, constant in zip(places, np.resize(constants, len(places)), strict=True):
        values[place] += float(constant)
