"""What is asked of some data, in a form that can be sent to wherever a part of the data is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fusedloss._engine._keywords import NAN_POLICIES, NanPolicy, Undefined, choice
from fusedloss._engine._models import models_of
from fusedloss._engine._plan import Plan
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._evaluate import plan_for
from fusedloss._pipelines._groups import summarise
from fusedloss._pipelines._layout import Layout
from fusedloss._pipelines._summary import Models, Summary
from fusedloss._pipelines._tally import Seen, Tally


class Scoring:
    """Checked losses and settings. `plan` has no models. No method changes its arguments."""

    def __init__(
        self,
        losses: Mapping[str, Loss],
        axis: int | tuple[int, ...] | None,
        nan_policy: NanPolicy,
        undefined: Undefined = "raise",
    ) -> None:
        choice("nan_policy", nan_policy, NAN_POLICIES)
        self.plan = plan_for(losses, None, undefined)
        self.losses = dict(losses)
        self.axis = axis
        self.nan_policy = nan_policy
        self.undefined = undefined

    def __reduce__(self) -> tuple[Any, ...]:
        return Scoring, tuple(self.settings().values())

    def settings(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("losses", "axis", "nan_policy", "undefined")}

    def plan_of(self, models: Models) -> Plan:
        return self.plan if models is None else plan_for(self.losses, models, self.undefined)

    def see(
        self,
        y_true: Any,
        y_pred: Any,
        further: tuple[Any, ...],
        named: Mapping[str, Any],
        sample_weight: Any,
        groups: Any,
    ) -> Seen:
        """Read some rows, from the arguments as a user passes them."""
        plan = self.plan if type(y_pred) is np.ndarray else self.plan_of(models_of(y_pred))
        call = plan.call(y_true, y_pred, further, named, sample_weight)
        summary = summarise(plan, call, groups, self.axis, self.nan_policy)
        layout = Layout.of(summary).named(plan, call)
        return Seen(call.shape[0] if call.shape else 1, layout, summary)

    def merged(self, *parts: Seen) -> Seen:
        """The same cells over the elements of all the parts."""
        tally = Tally(self.plan)
        for part in parts:
            tally.add(part if tally.rows else self.taken_from(self, part))
        seen = tally.seen()
        assert seen is not None
        return seen

    def taken_from(self, other: "Scoring", seen: Seen) -> Seen:
        """A copy of our part of what `other` saw, whose losses may be more or in another order."""
        states = seen.summary.states
        parts = [states[other.plan.fields[part]] for part in self.plan.fields]
        return seen._replace(summary=seen.summary._replace(states=np.concatenate(parts)))

    def folded(self, seen: Seen) -> Seen:
        """With all the columns as one cell."""
        kept = seen.summary.states.ndim - 1 - len(seen.summary.columns)
        summary = seen.summary._replace(states=self.plan.folded(seen.summary.states, kept))
        return Seen(seen.rows, Layout.of(summary)._replace(unit=seen.layout.unit), summary)

    def results(self, summary: Summary, origin: tuple[int, ...] = ()) -> dict[str, Any]:
        """What `evaluate` returns. If the columns are a part of more, they start at `origin`."""
        columns = 0 if self.axis is None else len(summary.columns)
        return summary.results(self.plan_of(summary.models), columns, self.nan_policy, origin)
