"""Losses of Dask arrays and series: the sums of each block, merged in a tree.

The arguments may be chunked differently, and some may be in memory. Each task uses one thread.
"""

import functools
import itertools
import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from fusedloss._engine._keywords import ALL_AXES, Axis, NanPolicy, Undefined, reduced_axes
from fusedloss._engine._models import models_of
from fusedloss._engine._public import publish
from fusedloss._engine._single import Whole, check_request
from fusedloss._inputs import as_input, is_single
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._evaluate import plan_for
from fusedloss._pipelines._groups import require_rows
from fusedloss._pipelines._scoring import Scoring
from fusedloss.dask import _gradient as in_parts

try:
    from dask.array import Array
    from dask.delayed import Delayed
    from dask.task_spec import TaskRef

    from fusedloss.dask._arguments import Arguments
    from fusedloss.dask._scores import lazy_scores, total
    from fusedloss.dask._sources import first_rows, is_lazy_array
except ImportError as error:
    raise ImportError(
        'fusedloss.dask needs Dask: in fusedloss\'s folder, pip install ".[dask]"'
    ) from error

__all__ = ["evaluate", "value_and_grad"]


def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    groups: Any = None,
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    undefined: Undefined = "raise",
    **named: Any,
) -> Delayed:
    """A lazy `fusedloss.evaluate`, whose other arguments it shares.

    Args:
        y_pred: An array, or a mapping of models' names to arrays.
        groups: As there, or a Dask column, frame or mapping of columns.
        axis: Any axes. Only the result need fit in memory.

    Returns:
        A delayed dictionary: call its `compute()`.

    Examples:
        >>> import dask.array as da
        >>> import fusedloss.dask
        >>> y_true, y_pred = da.zeros(4, chunks=2), da.arange(4.0, chunks=2)
        >>> fusedloss.dask.evaluate({"mae": fl.MAE()}, y_true, y_pred).compute()
        {'mae': 1.5}
    """
    signature = plan_for(losses, models_of(y_pred), undefined).signature
    predicted = signature.gather(y_pred, further, named)
    arguments = Arguments(signature, y_true, predicted, sample_weight, groups=groups)
    if axis is not None:
        arguments.count_hidden_axes()
    bits = reduced_axes(axis, arguments.ndim, arguments.dims)
    if groups is not None:
        require_rows(bits, axis)
    axes = None if bits == ALL_AXES else tuple(i for i in range(arguments.ndim) if bits >> i & 1)
    return lazy_scores(Scoring(losses, axes, nan_policy, undefined), arguments)


def value_and_grad(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    nan_policy: NanPolicy = "raise",
    **named: Any,
) -> tuple[Array, Any]:
    """The mean over all the data and its gradient, lazily.

    The other arguments are those of `fusedloss.Loss.__call__`. Compute the results together, with
    `dask.compute`, to read the data once.

    Args:
        loss: Any loss that has a gradient.

    Returns:
        `(value, grad)` as Dask arrays. The value has no axes. With several predicted arguments,
        `grad` is a tuple.

    Examples:
        >>> import dask.array as da
        >>> import fusedloss.dask
        >>> y_true, y_pred = da.zeros(4, chunks=2), da.arange(4.0, chunks=2)
        >>> value, grad = da.compute(*fusedloss.dask.value_and_grad(fl.MSE(), y_true, y_pred))
        >>> float(value), grad.tolist()
        (3.5, [0.0, 0.5, 1.0, 1.5])
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a loss, such as MAE(), not {loss!r}")
    described, signature = loss._description, loss._plan.signature
    check_request(described, 1, "mean", nan_policy)
    scoring = Scoring({"value": loss}, None, nan_policy)
    arguments = Arguments(
        signature, y_true, signature.gather(y_pred, further, named), sample_weight
    )
    if arguments.nesting.entries:
        raise TypeError("a gradient is that of one model: pass an array, not a mapping")
    blocks = arguments.blocks()
    seen = total(scoring, arguments, blocks)
    value = blocks.number("value", in_parts.value_of, scoring, seen)

    leader = arguments.flat["y_true" if "y_pred" in blocks.scalars else "y_pred"]
    sample = as_input("y_pred", first_rows(leader))
    dtype = np.dtype(np.float32 if is_single(sample) else np.float64)
    columns = (leader if is_lazy_array(leader) else sample).shape[1:]
    if "y_pred" in blocks.scalars and described.heads:
        columns += (described.heads,)
    size = sum(blocks.down) * math.prod(columns[: arguments.ndim - 1])  # NaN if unknown.

    whole: Whole | TaskRef
    keeps_all = sample_weight is None and nan_policy in ("raise", "propagate")
    if size > 0 and keeps_all and not described.mean_only:
        # The divisor is known, so a block needn't be kept until all the others have been read.
        whole = Whole.of_size(loss._plan, size)
    else:
        unbounded = functools.partial(in_parts.unbounded, scoring)
        weights = blocks.map("unbounded", unbounded, seen) if described.pooling.root else []
        (whole,) = blocks.add("whole", [(in_parts.whole_of, scoring, seen, *weights)])
    differentiate = functools.partial(in_parts.gradients, loss, nan_policy, dtype)
    parts = blocks.map("differentiate", differentiate, whole)

    def gradient(which: int, name: str) -> Any:
        calls = [(operator.getitem, part, which) for part in parts]
        if name in blocks.scalars:
            return blocks.number("sum", in_parts.add_up, *blocks.add("term", calls))
        array = blocks.array(calls, columns, dtype)
        sized = is_lazy_array(leader) and not math.isnan(leader.size)
        return array.rechunk(leader.chunks) if sized else array

    gradients = tuple(itertools.starmap(gradient, enumerate(signature.names[1:-1])))
    return value, gradients if len(gradients) > 1 else gradients[0]


publish(globals())
