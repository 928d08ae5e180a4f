"""Repeated passes over the rows of Dask collections, for a solver."""

# Dask's constructors have no annotations.
# mypy: allow-untyped-calls

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fusedloss.dask import _sources as sources
from fusedloss.dask._blocks import Blocks


class Passes:
    """The blocks of rows that some arguments share. The target must be named "y_true"."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._blocks = Blocks(arguments, {}, heads=False)

    def reduce(self, work: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
        """Compute `work` on each block's arguments, and merge the results in a fixed tree."""
        blocks = copy.copy(self._blocks)
        blocks._layers = {}  # Earlier passes are no part of this graph.
        fold = functools.partial(_fold, merge)
        total = blocks.merged(fold, blocks.map("pass", work))
        return blocks.delayed("total", fold, total).compute()


def _fold(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return functools.reduce(merge, parts)


def map_rows(work: Callable[[Any, Any], Any], X: Any, beside: Any, columns: tuple[int, ...]) -> Any:
    """The lazy float64 array of work(X, beside) for each block of X's rows."""
    X = X if sources.is_lazy_array(X) else X.to_dask_array(lengths=True)
    # The blocks follow the argument named as the target, which has one column.
    blocks = Blocks({"y_true": X[:, 0], "X": X, "beside": beside}, {}, heads=False)
    parts = blocks.map("rows", functools.partial(_on_rows, work))
    return blocks.array([(np.asarray, part) for part in parts], columns, np.float64)


def _on_rows(work: Callable[[Any, Any], Any], y_true: Any, X: Any, beside: Any) -> Any:
    return work(X, beside)
