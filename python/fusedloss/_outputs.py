"""Checks the `out` keyword."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._call import Arrays, Call
from fusedloss._inputs import Masked

Outs = tuple[NDArray[Any] | None, ...]

# Deciding whether strided views overlap can take exponential time. Past this, they count as such.
_OVERLAP_EFFORT = 100_000


def unnest(out: Any, order: int, call: Call) -> Outs:
    """`out` as value, grad, grad by third, hess and hess by third. Each is checked, or None."""
    if order == 0:
        return (_checked(out, "out", call),)
    third = call.arrays.third
    parts = _pair(out, "out", "(grad, hess)") if order == 2 else [("out", out)]
    outs: list[NDArray[Any] | None] = [None]
    for name, part in parts:
        if third is None or part is None or (not third.shape and isinstance(part, np.ndarray)):
            outs += [_checked(part, name, call), None]
        else:
            first, second = _pair(part, name, "(d_location, d_third)")
            if not third.shape and second[1] is not None:
                raise ValueError(f"{second[0]} must be None: a scalar's derivative is a float")
            outs += [_checked(array, label, call) for label, array in (first, second)]
    return tuple(outs)


def overwrites_inputs(outs: Outs, arrays: Arrays) -> bool:
    """Whether an output is one of the inputs itself. Any other overlap is refused."""
    inputs = [each for each in arrays if each is not None]
    sources = [part for each in inputs for part in (each if isinstance(each, Masked) else [each])]
    targets = [out for out in outs if out is not None]
    overwrites = False
    for position, out in enumerate(targets):
        if any(_overlap(out, other) for other in targets[:position]):
            raise ValueError("the arrays in out overlap each other: give each its own memory")
        for source in sources:
            if _same_elements(out, source):
                overwrites = True
            elif _overlap(out, source):
                raise ValueError(
                    "out overlaps an input without being that very array: "
                    "pass y_pred itself, or an array with its own memory"
                )
    return overwrites


def _pair(given: Any, name: str, form: str) -> list[tuple[str, Any]]:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ValueError(f"{name} must be a pair, {form}, as the results are returned")
    return [(f"{name}[{i}]", part) for i, part in enumerate(given)]


def _checked(out: Any, name: str, call: Call) -> NDArray[Any] | None:
    if out is None:
        return None
    if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
        raise TypeError(f"{name} must be a plain NumPy array, not {type(out).__name__}")
    if out.dtype not in (np.float32, np.float64):
        raise TypeError(f"{name} must be float32 or float64 in native byte order, not {out.dtype}")
    if out.shape != call.shape:
        raise ValueError(f"{name} has shape {out.shape}, but must have y_pred's, {call.shape}")
    if not out.flags.forc and _may_overlap_itself(out):
        raise ValueError(f"elements of {name} may share memory: pass an ordinary array or slice")
    if not out.flags.writeable:
        raise ValueError(f"{name} is read-only: pass a writable array")
    return out


def _may_overlap_itself(array: NDArray[Any]) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def _same_elements(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return a is b or (
        (a.shape, a.itemsize) == (b.shape, b.itemsize)
        and np.may_share_memory(a, b)
        and a.ctypes.data == b.ctypes.data
        and all(n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides, strict=True))
    )


def _overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return bool(np.may_share_memory(a, b, _OVERLAP_EFFORT))  # type: ignore[arg-type]
