"""Which losses the command runs, and on what data."""

import argparse
import ast
import inspect
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl


def _classes() -> dict[str, type[fl.Loss]]:
    exported = (getattr(fl, name) for name in fl.__all__)
    kinds = (kind for kind in exported if isinstance(kind, type) and issubclass(kind, fl.Loss))
    return {kind.__name__.lower(): kind for kind in kinds if kind is not fl.Loss}


def catalogue() -> list[fl.Loss]:
    """Every loss with its defaults, and the variants that run another kernel."""
    variants: list[dict[str, Any]] = [
        {},
        {"link": "log"},
        {"full": True},
        {"tau": (0.1, 0.5, 0.9)},
        {"tau": (0.1, 0.5, 0.9), "crossing_penalty": 1.0},
    ]
    return [
        kind(**variant)
        for _, kind in sorted(_classes().items())
        for variant in variants
        if variant.keys() <= inspect.signature(kind).parameters.keys()
    ]


def parse(text: str) -> fl.Loss:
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


def label(loss: fl.Loss) -> str:
    """The loss's name, with the parameters that differ from the defaults."""
    changed = [
        f"{name}={getattr(loss, name)!r}"
        for name, parameter in inspect.signature(type(loss)).parameters.items()
        if getattr(loss, name) != parameter.default
    ]
    return type(loss).__name__ + (f"({', '.join(changed)})" if changed else "")


def sample(loss: fl.Loss, size: int, dtype: str) -> list[NDArray[Any]]:
    """About `size` predictions, from near misses to wide ones, inside every loss's domain."""
    rng = np.random.default_rng(0)
    heads = np.shape(getattr(loss, "tau", 0.5))
    y = rng.uniform(0.1, 10, max(1, size // max(heads, default=1)))
    shape = y.shape + heads
    arrays = [y, (y * rng.uniform(0.25, 2, shape).T).T]
    if loss._third is not None:
        arrays.append(rng.uniform(0.25, 4, shape))
    if getattr(loss, "link", None) == "log":
        arrays[-1] = np.log(arrays[-1])
    return [array.astype(dtype) for array in arrays]
