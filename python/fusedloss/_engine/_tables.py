"""Merges a batch's groups into a larger table of states, in place."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core
from fusedloss._engine._plan import Plan, packed
from fusedloss._inputs import Floats


def merging_step(
    plan: Plan, table: Floats, slots: NDArray[np.intp], states: Floats
) -> Callable[[], object]:
    """A built-in call that merges group i of `states` into `table` at the distinct `slots[i]`.

    Whatever can fail does so here. The step itself can't, if the table hasn't changed meanwhile.
    """
    merge = partial(_core.merge_at, plan.handle, table, slots, packed(states))
    if merge(False):
        return partial(merge, True)
    # A sum has left float64's range, so the cells need mending or refusing.
    merged = plan.merged(table.take(slots, axis=1), states)
    return partial(operator.setitem, table, np.s_[:, slots], merged)
