"""Checks the `out` keyword."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core
from fusedloss._engine._call import Call
from fusedloss._inputs import Masked

Outs = tuple[NDArray[Any] | None, ...]

# Deciding whether strided views overlap can take exponential time. Past this, they count as such.
_OVERLAP_EFFORT = 100_000


def unnest(out: Any, order: int, reduction: str, call: Call) -> Outs:
    """`out` as the value, each gradient and each Hessian. Each is checked, or None."""
    if order == 0:
        if reduction != "none":
            raise ValueError('in a plain call, out takes the array of reduction="none"')
        return (_checked(out, "out", call.shape),)
    count = len(call.predicted)
    outs: list[NDArray[Any] | None] = [None]
    for name, part in _parts(out, "out", ("grad", "hess")) if order == 2 else [("out", out)]:
        # An array alone will do where only the first derivative is one.
        alone = call.scalars | 1 == (1 << count) - 1 and isinstance(part, np.ndarray)
        if count == 1 or part is None or alone:
            members = [(name, part), *[(name, None)] * (count - 1)]
        else:
            members = _parts(part, name, [f"d_{each}" for each in call.names[1:-1]])
        for k, (label, array) in enumerate(members):
            if call.scalars >> k & 1 and array is not None:
                raise ValueError(f"{label} must be None: a scalar's derivative is a float")
            outs.append(_checked(array, label, call.predicted_shape))
    return tuple(outs)


def new_output(fresh: NDArray[Any]) -> NDArray[Any]:
    """Makes a dense array over another library's new memory writable, and quick to fill."""
    _core.prepare_output(fresh)
    return fresh


def overwrites_inputs(outs: Outs, call: Call) -> bool:
    """Whether an output is one of the inputs itself. Any other overlap is refused."""
    inputs = [each for each in (call.target, *call.predicted, call.weight) if each is not None]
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


def _parts(given: Any, name: str, form: Sequence[str]) -> list[tuple[str, Any]]:
    if not isinstance(given, tuple | list) or len(given) != len(form):
        kind = "a pair" if len(form) == 2 else "a triple"
        raise ValueError(f"{name} must be {kind}, ({', '.join(form)}), as the results are returned")
    return [(f"{name}[{i}]", part) for i, part in enumerate(given)]


def _checked(out: Any, name: str, shape: tuple[int, ...]) -> NDArray[Any] | None:
    if out is None:
        return None
    if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
        raise TypeError(f"{name} must be a plain NumPy array, not {type(out).__name__}")
    if out.dtype not in (np.float32, np.float64):
        raise TypeError(f"{name} must be float32 or float64 in native byte order, not {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"{name} has shape {out.shape}, but must have the result's, {shape}")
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
