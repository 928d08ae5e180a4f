"""Grows a tree that is not kept, to learn which rows would share a leaf."""

import json
from typing import Any

import numpy as np
import xgboost

from fusedloss._boosting._workers import Array

_OWN_SETTINGS = {
    "booster": "gbtree",
    "num_parallel_tree": 1,
    "multi_strategy": "one_output_per_tree",
    "base_score": 0,
    "objective": "reg:squarederror",
    "verbosity": 0,
    # The model's tree draws its own features, and could not follow a scout that drew others.
    **dict.fromkeys(("colsample_bytree", "colsample_bylevel", "colsample_bynode"), 1),
}


@xgboost.config_context(verbosity=0)  # The model itself gives any warning, and only once.
def leaves(params: dict[str, Any], dtrain: xgboost.DMatrix, grad: Array, hess: Array) -> Array:
    """`pred_leaf` can't read every kind of matrix, so each leaf is made to predict its number."""
    scout = xgboost.Booster(params | _OWN_SETTINGS, [dtrain])
    scout.boost(dtrain, 0, grad=grad, hess=hess)
    offsets = dtrain.get_base_margin().ravel()
    unit = float(np.abs(offsets).max(initial=1))
    saved, settings = json.loads(scout.save_raw("json")), scout.save_config()
    for tree in saved["learner"]["gradient_booster"]["model"]["trees"]:
        for node, child in enumerate(tree["left_children"]):
            if child == -1:
                tree["split_conditions"][node] = node * unit
    scout.load_model(bytearray(json.dumps(saved, ensure_ascii=False), "utf-8"))
    scout.load_config(settings)
    numbers = scout.predict(dtrain, output_margin=True, validate_features=False).ravel()
    found: Array = np.rint((numbers - offsets) / unit if offsets.size else numbers)
    return found.astype(np.intp)
