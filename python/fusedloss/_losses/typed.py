"""Decorators that change nothing. To a type checker they are the signatures in typed.pyi."""

from collections.abc import Callable
from typing import Any


def _unchanged(method: Callable[..., Any]) -> Callable[..., Any]:
    return method


Value = Gradient = Hessian = Constant = _unchanged
ValueOf = GradientOf = HessianOf = Multioutput = _unchanged
