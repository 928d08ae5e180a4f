"""Reads and edits a LightGBM model through its text."""

import re

import lightgbm

from fusedloss._boosting._workers import Array

_LOG_OBJECTIVE = re.compile(r"^objective=(poisson|gamma|tweedie)\b", re.MULTILINE)
_TREE = re.compile(r"^(?=Tree=\d+$)", re.MULTILINE)
# A linear tree predicts from leaf_const, and from leaf_value where a feature is missing.
_OUTPUTS = re.compile(r"^(leaf_value|leaf_const|internal_value)=(.*)$", re.MULTILINE)
# LightGBM reads the trees one after another if their lengths are not given.
_OUTDATED = re.compile(r"^(tree_sizes|objective)=.*\n", re.MULTILINE)


def is_logarithmic(model: lightgbm.Booster) -> bool:
    return bool(_LOG_OBJECTIVE.search(model.model_to_string(num_iteration=1)))


def store(model: lightgbm.Booster, start: Array, *, logarithmic: bool) -> None:
    """Add the start to the first tree of each column, and name an objective with the link."""
    header, *trees = _TREE.split(model.model_to_string(num_iteration=-1))
    named = f"objective={'poisson' if logarithmic else 'regression'}\n" if len(start) == 1 else ""
    header = _OUTDATED.sub("", header).replace("\nfeature_names=", f"\n{named}feature_names=", 1)
    for column, constant in enumerate(start.tolist()):
        trees[column] = _shifted(trees[column], constant)
    model.model_from_string(header + "".join(trees))


def _shifted(tree: str, constant: float) -> str:
    def line(found: re.Match[str]) -> str:
        return f"{found[1]}=" + " ".join(repr(float(each) + constant) for each in found[2].split())

    return _OUTPUTS.sub(line, tree)
