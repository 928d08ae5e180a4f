"""A formula: a list of NumPy's operations, each of which reads earlier ones."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from fusedloss._engine._description import MOST_PREDICTED

MOST_OPERATIONS = 1000

# ("argument", its position), ("constant", its `repr`), or an operation and the steps that it reads.
Step: TypeAlias = tuple[Any, ...]

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
LOGIC = ("bitwise_and", "bitwise_or", "invert")
CONDITIONS = frozenset(COMPARISONS + LOGIC)
NUMPY_FUNCTIONS = (
    "where", "minimum", "maximum", "clip", "sign", "square", "sqrt", "exp", "expm1", "log", "log1p",
    "logaddexp", "tanh",
)  # fmt: skip
SCIPY_FUNCTIONS = ("erf", "ndtr", "log_ndtr", "expit", "gammaln")
_BINARY = ("add", "subtract", "multiply", "divide", "power", "minimum", "maximum", "logaddexp")
ARITY = (
    dict.fromkeys((*NUMPY_FUNCTIONS, *SCIPY_FUNCTIONS, "negative", "absolute", "invert"), 1)
    | dict.fromkeys((*_BINARY, *COMPARISONS, "bitwise_and", "bitwise_or"), 2)
    | {"where": 3, "clip": 3}
)

# The calls have these keywords already.
_TAKEN = (
    "self", "loss", "losses", "y_true", "y_pred", "input", "target", "third", "sample_weight",
    "reduction", "axis", "nan_policy", "out", "groups",
)  # fmt: skip


class Formula(NamedTuple):
    """`further` names the predicted arguments after the first. The last step is the result."""

    further: tuple[str, ...]
    steps: tuple[Step, ...]


def operands(step: Step) -> Step:
    return step[1:] if step[0] in ARITY else ()


def check_names(further: Sequence[str]) -> None:
    if len(further) >= MOST_PREDICTED:
        raise TypeError(
            f"a formula takes the target and 1 to {MOST_PREDICTED} predicted arguments, "
            f"not {len(further) + 1}"
        )
    for k, name in enumerate(further):
        if not name.isidentifier() or name in _TAKEN or name in further[:k]:
            raise ValueError(f"a predicted argument can't be called {name[:40]!r}: rename it")


def too_long() -> ValueError:
    return ValueError(f"the formula has too many operations: the most is {MOST_OPERATIONS:,}")


class Steps:
    """A growing list, in which equal steps are one."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.steps: list[Step] = []
        self._numbers: dict[Step, int] = {}
        for step in steps:
            self.add(*step)

    def add(self, *step: Any) -> int:
        number = self._numbers.setdefault(step, len(self.steps))
        if number == len(self.steps):
            self.steps.append(step)
        return number

    def constant(self, value: float) -> int:
        return self.add("constant", repr(float(value)))

    def leading_to(self, result: int) -> tuple[Step, ...]:
        """The steps that `result` needs, in an order that depends on the expression alone."""
        kept, renumbered, pending = Steps(), dict[int, int](), [result]
        while pending:
            step = self.steps[pending[-1]]
            if unseen := [each for each in operands(step) if each not in renumbered]:
                pending.append(unseen[0])
            else:
                own = [renumbered[each] for each in operands(step)] or step[1:]
                renumbered[pending.pop()] = kept.add(step[0], *own)
        return tuple(kept.steps)


def infinite_outside_domain(formula: Formula) -> Formula:
    """The same, with infinity in place of NaN, for a search that may stray."""
    steps, result = Steps(formula.steps), len(formula.steps) - 1
    defined = steps.add("equal", result, result)
    extended = steps.add("where", defined, result, steps.constant(float("inf")))
    return formula._replace(steps=steps.leading_to(extended))
