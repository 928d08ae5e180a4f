"""The peers, each at its strongest: compiled beforehand, on its own arrays, on all cores."""

import ctypes
import math
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
import scipy.special
import torch
from sklearn._loss import loss as sklearn_loss
from torch.nn import functional

from formulas import POOLED, WITH_SCALE, elementwise, whole_array

jax.config.update("jax_enable_x64", True)

Calls = dict[str, Callable[[], Any]]

_SKLEARN = {
    "mse": sklearn_loss.HalfSquaredError,
    "mae": sklearn_loss.AbsoluteError,
    "huber": partial(sklearn_loss.HuberLoss, delta=1.0),
    "pinball": partial(sklearn_loss.PinballLoss, quantile=0.9),
    "poisson": sklearn_loss.HalfPoissonLoss,
    "tweedie": partial(sklearn_loss.HalfTweedieLossIdentity, power=1.5),
}
_TORCH_NN = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
    "smooth_l1": functional.smooth_l1_loss,
    "poisson": functional.poisson_nll_loss,
}


def _functions(module: Any, **overrides: Any) -> SimpleNamespace:
    names = ("clip", "sign", "exp", "log", "log1p", "sqrt")
    return SimpleNamespace(**{name: getattr(module, name) for name in names} | overrides)


def same_result(name: str, arrays: list[Any]) -> Calls:
    """Peers that return the value and then the gradients."""
    tensors, on_device = map(torch.from_numpy, arrays), map(jnp.asarray, arrays)
    eager = partial(whole_array(name, torch), *tensors)
    torch.compiler.reset()
    jitted = partial(jax.jit(whole_array(name, _functions(jnp, erf=jax.lax.erf))), *on_device)
    calls: Calls = {
        "NumPy": partial(whole_array(name, _functions(np, erf=scipy.special.erf)), *arrays),
        "PyTorch": eager,
        "torch.compile": partial(torch.compile(eager.func, dynamic=False), *eager.args),
        "jax.jit": lambda: jax.block_until_ready(jitted()),
    }
    if name not in POOLED:
        for label, parallel in (("Numba", False), ("Numba parallel", True)):
            calls[label] = partial(_numba_loop(name, arrays[0].dtype.type, parallel), *arrays)
    return calls


def built_in(name: str, arrays: list[Any]) -> Calls:
    """The libraries' own losses, which differ from ours by constant factors and terms."""
    calls: Calls = {}
    if name in _SKLEARN:
        loss = _SKLEARN[name]()
        threads = torch.get_num_threads() if arrays[0].size > 10_000 else 1
        calls["scikit-learn"] = lambda: loss.loss_gradient(*arrays, n_threads=threads)[0].mean()
    if name in _TORCH_NN:
        target, leaf = torch.from_numpy(arrays[0]), torch.tensor(arrays[1], requires_grad=True)
        calls["torch.nn"] = lambda: torch.autograd.grad(_TORCH_NN[name](leaf, target), leaf)
    return calls


def aligned(values: Any, dtype: Any) -> Any:
    """A copy that starts on a cache line, so that no contestant is unlucky."""
    room = np.empty(len(values) + 64, dtype)
    first = -room.ctypes.data % 64 // room.itemsize
    copy = room[first : first + len(values)]
    copy[:] = values
    return copy


def memory_limit(arrays: list[Any]) -> Callable[[], Any]:
    """A loop that only moves the same bytes, into buffers that it reuses."""
    outputs = [aligned(array, array.dtype) for array in arrays[1:]]

    def addresses(of: list[Any]) -> Any:
        return (ctypes.c_void_p * len(of))(*(array.ctypes.data for array in of))

    size = ctypes.c_size_t(arrays[0].nbytes)
    return lambda: _move_bytes()(addresses(arrays), addresses(outputs), len(arrays), size)


@cache
def _move_bytes() -> Any:
    source = Path(__file__).with_name("memory_limit.cpp")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "memory_limit.so")
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(library).move_bytes


def _numba_loop(name: str, real: Any, parallel: bool) -> Callable[..., Any]:
    inline = numba.njit(inline="always", fastmath=True, error_model="numpy")
    compile_loop = numba.njit(parallel=parallel, fastmath=True, error_model="numpy")
    zero, one = real(0), real(1)
    scalars = _functions(
        np,
        clip=inline(lambda x, low, high: min(max(x, low), high)),
        sign=inline(lambda x: one if x > zero else (-one if x < zero else zero)),
        erf=math.erf,
    )
    point = inline(elementwise(scalars, real)[name])

    @compile_loop
    def of_pair(y: Any, p: Any, grad: Any) -> Any:
        total, share = zero, real(1 / len(y))
        for i in numba.prange(len(y)):
            value, slope = point(y[i], p[i])
            grad[i] = slope * share
            total += value
        return total * share

    @compile_loop
    def with_scale(y: Any, p: Any, scale: Any, grad: Any, by_scale: Any) -> Any:
        total, share = zero, real(1 / len(y))
        for i in numba.prange(len(y)):
            value, slope, second_slope = point(y[i], p[i], scale[i])
            grad[i], by_scale[i] = slope * share, second_slope * share
            total += value
        return total * share

    # NumPy allocates large arrays on huge pages, so it is the faster one to make the gradients.
    def call_of_pair(y: Any, p: Any) -> Any:
        grad = np.empty_like(p)
        return of_pair(y, p, grad), grad

    def call_with_scale(y: Any, p: Any, scale: Any) -> Any:
        grad, by_scale = np.empty_like(p), np.empty_like(p)
        return with_scale(y, p, scale, grad, by_scale), grad, by_scale

    return call_with_scale if name in WITH_SCALE else call_of_pair
