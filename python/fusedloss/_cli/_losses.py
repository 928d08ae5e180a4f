"""Which losses the command runs, and on what data."""

import argparse
import ast
import contextlib
import inspect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._losses.loss import CATALOGUE, Loss

Record = dict[str, Any]
_MEMBERS = 50


def _classes() -> dict[str, type[Loss]]:
    return {name.lower(): kind for name, kind in CATALOGUE.items() if not kind._is_composed}


def catalogue() -> list[Loss]:
    """Every loss with its defaults, and the variants that run another kernel."""
    kinds = (kind for _, kind in sorted(_classes().items()))
    return [kind(**variant) for kind in kinds for variant in ({}, *kind._variants)]


def parse(text: str) -> Loss:
    """A loss from `huber` or `Huber(delta=2)`."""
    name = text.partition("(")[0]
    kind = _classes().get(name.strip().lower().replace("_", "").replace("-", ""))
    if kind is None:
        raise argparse.ArgumentTypeError(
            f"no loss {name!r}; choose from {', '.join(sorted(_classes()))}"
        )
    try:
        call = ast.parse("loss" + (text.removeprefix(name) or "()"), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError("write it like Huber(delta=2)")
        keywords = {keyword.arg or "**": _literal(keyword.value) for keyword in call.keywords}
        if len(keywords) < len(call.keywords):
            raise ValueError("a parameter is given twice")
        return kind(*map(_literal, call.args), **keywords)
    except (
        ArithmeticError,
        MemoryError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        reason = str(error) or "it is nested too deeply"
        raise argparse.ArgumentTypeError(f"{text}: {reason}") from None


def _literal(node: ast.expr) -> Any:
    """Infinity has no literal: `repr` spells it in one of these ways, and `label` in the other."""
    if ast.unparse(node) in ("float('inf')", "inf"):
        return math.inf
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is not a plain number, string or list") from None


def label(loss: Loss) -> str:
    """The loss's name, with the parameters that differ from the defaults."""
    changed = [
        f"{name}={getattr(loss, name)!r}"
        for name, parameter in inspect.signature(type(loss)).parameters.items()
        if getattr(loss, name) != parameter.default
    ]
    return type(loss).__name__ + (f"({', '.join(changed)})" if changed else "")


def sample(loss: Loss, size: int, dtype: str) -> list[NDArray[Any]]:
    """About `size` predictions, from near misses to wide ones, inside every loss's domain."""
    rng = np.random.default_rng(0)
    described = loss._description
    is_ensemble = described.members is not None and described.members.kind == "ensemble"
    last_axis = (_MEMBERS,) if is_ensemble else described.last_axis
    y = rng.uniform(0.1, 10, max(1, size // math.prod(last_axis)))
    shape = y.shape + last_axis
    predicted = [(y * rng.uniform(0.25, 2, shape).T).T]
    predicted += [rng.uniform(0.25, 4, shape) for _ in described.predicted[1:]]
    pairs = zip(described.predicted, predicted, strict=True)
    linked = (np.log(values) if argument.link == "log" else values for argument, values in pairs)
    return [array.astype(dtype) for array in (y, *linked)]


@contextlib.contextmanager
def if_it_takes_the_sample(loss: Loss) -> Iterator[None]:
    """Extreme parameters can put the sample out of a loss's range. That is a bad argument."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ArithmeticError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{label(loss)} fails on the sample: {error}") from error
