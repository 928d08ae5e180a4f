"""The graph of `evaluate`. A *strip* is the blocks that differ only along the reduced axes.

Each strip is merged and finished on its own, so the states of all the cells never exist at once.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from fusedloss._engine._runtime import guarded
from fusedloss._pipelines._evaluate import evaluate
from fusedloss._pipelines._scoring import Scoring
from fusedloss._pipelines._tally import Seen
from fusedloss.dask._arguments import Arguments
from fusedloss.dask._blocks import Blocks


def lazy_scores(scoring: Scoring, arguments: Arguments) -> Delayed:
    """`scoring.axis` is None, or a tuple of some of the axes, counted from the first."""
    blocks, axis = arguments.blocks(), scoring.axis
    if axis is None and not (scoring.plan.by_column and blocks.across):
        return blocks.delayed("evaluate", _results, scoring, total(scoring, arguments, blocks))

    sizes = [blocks.down, *(blocks.across.get(i, (0,)) for i in range(1, arguments.ndim))]
    reduced = axis if isinstance(axis, tuple) else (0,)
    kept = [i for i in range(len(sizes)) if i not in reduced]
    grid = [len(sizes[i]) for i in kept]
    if axis is not None and math.prod(grid) == len(blocks.blocks):
        direct = functools.partial(evaluate, **scoring.settings())
        tables = blocks.map("scores", functools.partial(arguments.nesting.call, direct))
        return blocks.delayed("evaluate", _side_by_side, scoring, grid, *tables)

    parts = _parts(scoring, arguments, blocks)
    numbers = np.arange(len(parts)).reshape(list(map(len, sizes))).transpose(*kept, *reduced)
    strips = [
        blocks.merged(functools.partial(_merged, scoring), [parts[i] for i in own])
        for own in numbers.reshape(math.prod(grid), -1).tolist()
    ]
    if axis is not None:
        tables = blocks.add("scores", [(_results, scoring, strip) for strip in strips])
        return blocks.delayed("evaluate", _side_by_side, scoring, grid, *tables)

    pool = _Pool(scoring)
    origins = itertools.product(*([0, *itertools.accumulate(sizes[i][:-1])] for i in kept))
    pooled = blocks.add("pool", [(pool.of, *each) for each in zip(strips, origins, strict=True)])
    return blocks.delayed("evaluate", pool.results, blocks.merged(pool.merged, pooled))


def total(scoring: Scoring, arguments: Arguments, blocks: Blocks) -> TaskRef:
    """The `Seen` of all the blocks, which must have the same cells."""
    return blocks.merged(functools.partial(_merged, scoring), _parts(scoring, arguments, blocks))


def _parts(scoring: Scoring, arguments: Arguments, blocks: Blocks) -> list[TaskRef]:
    see = functools.partial(_seen, scoring)
    return blocks.map("update", functools.partial(arguments.nesting.call, see))


def _seen(
    scoring: Scoring,
    /,
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    groups: Any = None,
    **named: Any,
) -> Seen:
    return scoring.see(y_true, y_pred, (), named, sample_weight, groups)


# A task may run again after a worker is lost, so all of these leave their inputs as they are.


@guarded
def _merged(scoring: Scoring, *parts: Seen) -> Seen:
    return scoring.merged(*parts)


@guarded
def _results(scoring: Scoring, seen: Seen) -> dict[str, Any]:
    return scoring.results(seen.summary)


def _side_by_side(scoring: Scoring, grid: Sequence[int], *tables: dict[str, Any]) -> dict[str, Any]:
    """Every strip has all the groups, so the first one's labels serve for them all."""

    def joined(name: str) -> Any:
        arrays = np.fromiter((table[name] for table in tables), object, len(tables))
        return np.block(arrays.reshape(grid).tolist())

    return tables[0] | {name: joined(name) for name in scoring.losses if len(tables) > 1}


class _Pooled(NamedTuple):
    """What is left of some columns: the other losses' states, and the mean of their scores."""

    columns: int
    together: Seen | None
    apart: dict[str, Any]


class _Pool:
    """Pools strips of columns for `axis=None`, where some scores need each column first."""

    def __init__(self, scoring: Scoring) -> None:
        def part(by_column: bool) -> Scoring | None:
            measures = scoring.plan.measures
            losses = {
                name: loss
                for name, loss in scoring.losses.items()
                if measures[name].pooling.by_column == by_column
            }
            return Scoring(losses, None, scoring.nan_policy, scoring.undefined) if losses else None

        apart = part(True)
        assert apart is not None
        self._all, self._apart, self._together = scoring, apart, part(False)

    @guarded
    def of(self, strip: Seen, origin: tuple[int, ...]) -> _Pooled:
        scores = self._apart.results(self._apart.taken_from(self._all, strip).summary, origin)
        together = None
        if self._together is not None:
            together = self._together.folded(self._together.taken_from(self._all, strip))
        return _Pooled(math.prod(strip.layout.columns), together, scores)

    @guarded
    @np.errstate(all="ignore")
    def merged(self, *parts: _Pooled) -> _Pooled:
        counts, states, tables = zip(*parts, strict=True)
        # Scaled exactly, and so that no sum overflows.
        shares = np.ldexp(np.array(counts, np.float64), -sum(counts).bit_length())
        means: dict[str, Any] = {
            name: np.average([table[name] for table in tables], axis=0, weights=shares)
            for name in self._apart.losses
        }
        means = {name: mean if mean.ndim else float(mean) for name, mean in means.items()}
        together = None if self._together is None else self._together.merged(*states)
        return _Pooled(sum(counts), together, tables[0] | means)

    @guarded
    def results(self, pooled: _Pooled) -> dict[str, Any]:
        found = dict(pooled.apart)
        if self._together is not None and pooled.together is not None:
            found |= self._together.results(pooled.together.summary)
        losses = {name: found.pop(name) for name in self._all.losses}
        return found | losses
