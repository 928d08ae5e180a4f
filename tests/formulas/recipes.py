"""The recipes of docs/custom.md, taken from the page itself."""

import functools
from pathlib import Path

import pytest

import fusedloss as fl
from test_docs import BLOCK

NAMES = [
    "linex",
    "shortage",
    "minkowski",
    "huber_quantile",
    "logistic",
    "zero_inflated_poisson",
    "tobit",
]


@functools.cache
def _page():
    pytest.importorskip("scipy")
    namespace = {}
    for block in BLOCK.finditer((Path(__file__).parents[2] / "docs/custom.md").read_text("utf-8")):
        exec(block[2], namespace)
    return namespace


def recipe(name):
    found = _page()[name]
    return found if isinstance(found, fl.Loss) else fl.Custom(found)
