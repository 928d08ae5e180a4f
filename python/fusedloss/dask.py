"""Losses of Dask arrays and series: an accumulator for each block of rows, merged in a tree.

The arguments may be chunked differently, and some may be in memory. Each task uses one thread.
"""

import functools
import math
import operator
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from fusedloss import _gradient_in_parts as in_parts
from fusedloss._accumulator import Accumulator
from fusedloss._inputs import Masked, as_input
from fusedloss._keywords import NanPolicy
from fusedloss._loss import Loss

try:
    from dask.array import Array
    from dask.delayed import Delayed
    from dask.task_spec import TaskRef

    from fusedloss._dask_blocks import Blocks, first_rows
except ImportError as error:
    raise ImportError('fusedloss.dask needs Dask: pip install "fusedloss[dask]"') from error

__all__ = ["evaluate", "value_and_grad"]

_FAN_IN = 8


def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    axis: Literal[0] | None = None,
    nan_policy: NanPolicy = "raise",
) -> Delayed:
    """A lazy `fusedloss.evaluate`: call `.compute()` for its dictionary. `axis` is None or 0."""
    empty = Accumulator(losses, axis=axis, nan_policy=nan_policy)
    blocks = _blocks(y_true, y_pred, third, sample_weight=sample_weight, groups=groups)
    return blocks.delayed("evaluate", Accumulator.result, _accumulate(blocks, empty))


def value_and_grad(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    nan_policy: NanPolicy = "raise",
) -> tuple[Array, Any]:
    """The mean over all the data and its gradient, as Dask arrays. The mean has no axes.

    For a two-parameter loss the gradient is a pair. Compute them all together, with
    `dask.compute`, to read the data once.
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a loss, such as MAE(), not {loss!r}")
    if not loss._differentiable:
        raise TypeError(f"{type(loss).__name__} is a score: it has a value, and no gradient")
    empty = Accumulator({"value": loss}, nan_policy=nan_policy)
    blocks = _blocks(y_true, y_pred, third, sample_weight=sample_weight)
    total = _accumulate(blocks, empty)
    value = blocks.number("value", _value, total)

    sample = as_input("y_pred", first_rows(y_pred))
    given = (sample.values if isinstance(sample, Masked) else sample).dtype
    dtype = np.dtype(np.float32 if given.kind in "fV" and given.itemsize <= 4 else np.float64)
    columns = (y_pred if isinstance(y_pred, Array) else sample).shape[1:]
    rows = blocks.blocks[-1].rows
    size = 0 if rows is None else rows.stop * math.prod(columns)

    divisor: in_parts.Divisor | TaskRef
    if size and sample_weight is None and nan_policy != "omit" and not loss._mean_only:
        # The divisor is known, so a block needn't be kept until all the others have been read.
        divisor = in_parts.Divisor(size)
    else:
        unbounded = functools.partial(in_parts.unbounded_weight, loss, nan_policy)
        weights = blocks.map("unbounded", unbounded, total) if loss._rooted else []
        (divisor,) = blocks.add("divisor", [(in_parts.divisor_of, loss, total, *weights)])
    differentiate = functools.partial(in_parts.gradients, loss, nan_policy, dtype)
    parts = blocks.map("differentiate", differentiate, divisor)

    def gradient(which: int) -> Any:
        array = blocks.array([(operator.getitem, part, which) for part in parts], columns, dtype)
        sized = isinstance(y_pred, Array) and not math.isnan(y_pred.size)
        return array.rechunk(y_pred.chunks) if sized else array

    if not loss._third:
        return value, gradient(0)
    if "third" not in blocks.scalars:
        return value, (gradient(0), gradient(1))
    terms = blocks.add("term", [(operator.getitem, part, 1) for part in parts])
    return value, (gradient(0), blocks.number("sum", in_parts.add_up, *terms))


def _blocks(y_true: Any, y_pred: Any, third: Any, **keywords: Any) -> Blocks:
    return Blocks({"y_true": y_true, "y_pred": y_pred, "third": third, **keywords})


def _accumulate(blocks: Blocks, empty: Accumulator) -> TaskRef:
    parts = blocks.map("update", functools.partial(_updated, empty))
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = blocks.add("merge", [(_merged, *parts[i : i + _FAN_IN]) for i in starts])
    return parts[0]


# A task may run again after a worker is lost, so these leave their inputs as they are.


def _updated(empty: Accumulator, **arguments: Any) -> Accumulator:
    return empty._blank().update(**arguments)


def _merged(*parts: Accumulator) -> Accumulator:
    return functools.reduce(Accumulator.merge, parts, parts[0]._blank())


def _value(total: Accumulator) -> float:
    return float(total.result()["value"])
