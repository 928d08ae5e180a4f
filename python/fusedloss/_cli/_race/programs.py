"""A job's formula as a function of whole arrays, and as a loop over their elements."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._cli._race import formulas
from fusedloss._cli._race.formulas import Results, Weights, total, up_to
from fusedloss._cli._race.terms import Program, Term, written
from fusedloss._losses.loss import Loss

Functions = Mapping[str, Callable[..., Any]]


class Job(NamedTuple):
    """The mean of a loss, and its derivatives up to `order`."""

    loss: Loss
    arrays: list[NDArray[Any]]  # The target, the predicted arguments, and any weights.
    order: int
    weighted: bool = False

    @property
    def names(self) -> list[str]:
        return [f"x{i}" for i in range(len(self.arrays) - self.weighted)] + ["w"] * self.weighted

    @property
    def has_heads(self) -> bool:
        return bool(self.loss._description.heads)


def on_arrays(
    job: Job, functions: Functions, as_array: Callable[[Any], Any], *, reduced: bool = True
) -> Callable[..., Any] | None:
    """Returns the value, the gradients and the Hessians. None if it needs what `functions` lack."""
    if (name := formulas.name_of(job.loss)) is None:
        return None
    inputs = [Term(each) for each in job.names]
    weights = _weights(job, inputs.pop() if job.weighted else None)
    if job.has_heads:
        inputs[0] = inputs[0]["..., None"]
    if name in formulas.POOLED:
        results = up_to(job.order, formulas.POOLED[name](job.loss, weights, *inputs))
    else:
        results = up_to(job.order, formulas.ELEMENTWISE[name](job.loss, *inputs))
        if reduced:
            results = (weights.mean(results[0]), *map(weights.shared, results[1:]))
    program = written(results)
    lines = [*program.assignments, f"return {', '.join(program.results)},"]

    def constant(value: Any) -> Any:
        return as_array(value.astype(job.arrays[0].dtype)) if np.ndim(value) else float(value)

    return _defined(job.names, lines, program, functions, constant)


def as_loop(job: Job, functions: Functions) -> Callable[..., Any] | None:
    """Takes the arrays and then one for each derivative to fill, and returns the value."""
    if (name := formulas.name_of(job.loss)) not in formulas.ELEMENTWISE or job.has_heads:
        return None
    inputs = [Term(each)["i"] for each in job.names]
    weights = Weights(inputs.pop() if job.weighted else None, Term("share"))
    results: Results = up_to(job.order, formulas.ELEMENTWISE[name](job.loss, *inputs))
    term = results[0] * (weights.given or 1)
    program = written([term, *map(weights.shared, results[1:])])
    outputs = [f"d{i}" for i in range(len(results) - 1)]
    body = [*program.assignments, f"value += {program.results[0]}"]
    body += map("{}[i] = {}".format, outputs, program.results[1:])
    lines = [
        f"value, share = real(0), real(1 / {'w.sum()' if job.weighted else 'len(x0)'})",
        "for i in indices(len(x0)):",
        *(f"    {line}" for line in body),
        "return value * share",
    ]
    return _defined([*job.names, *outputs], lines, program, functions, functions["real"])


def _weights(job: Job, given: Term | None) -> Weights:
    # An interval or an ensemble has one value a target, and heads have one each.
    heads = job.loss._description.heads
    if given is None:
        return Weights(None, 1 / (job.arrays[0].size * (heads or 1)))
    return Weights(given["..., None"] if heads else given, 1 / (heads or 1) / total(given))


def _defined(
    parameters: list[str],
    lines: list[str],
    program: Program,
    functions: Functions,
    constant: Callable[[Any], Any],
) -> Callable[..., Any] | None:
    """The text holds only our own names: a loss's parameters come in as constants."""
    body = "".join(f"    {line}\n" for line in lines)
    if not set(re.findall(r"(?<![.\w])(\w+)\(", body)) <= {"abs", "len", *functions}:
        return None
    scope = {**functions, **{name: constant(each) for name, each in program.constants.items()}}
    exec(f"def formula({', '.join(parameters)}):\n{body}", scope)
    formula: Callable[..., Any] = scope["formula"]
    return formula
