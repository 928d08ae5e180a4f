"""Each rival at its strongest: compiled beforehand, on its own kind of array, on all the cores."""

import importlib.util
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusedloss._cli._race.programs import Functions, Job, as_loop, on_arrays

Calls = dict[str, Callable[[], Any]]


def _array_functions(module: Any) -> Functions:
    """Of a library that has NumPy's names."""
    return {
        name: getattr(module, name) for name in ("clip", "sign", "exp", "log", "log1p", "sqrt")
    } | {
        "filled": module.full_like,
        "at_least": module.maximum,
        "step": lambda x: (x > 0).astype(x.dtype),
        "total": lambda x: x.sum(),
        "largest": lambda x: x.max(),
        "variance": lambda x: x.var(),
    }


def _special_functions(special: Any, trigamma: Callable[[Any], Any]) -> Functions:
    names = {"erf": "erf", "lgamma": "gammaln", "digamma": "digamma"}
    return {ours: getattr(special, theirs) for ours, theirs in names.items()} | {
        "trigamma": trigamma
    }


def numpy_functions() -> Functions:
    """With SciPy's special functions, if it is installed."""
    if not _is_installed("scipy"):
        return _array_functions(np)
    from scipy import special

    return {**_array_functions(np), **_special_functions(special, partial(special.zeta, 2.0))}


def in_numpy(job: Job) -> Calls:
    formula = on_arrays(job, numpy_functions(), np.asarray)
    return {"NumPy": partial(formula, *job.arrays)} if formula else {}


def _in_torch(job: Job, threads: int) -> Calls:
    import torch

    functions: Functions = {
        **_array_functions(torch),
        **_special_functions(torch.special, lambda x: torch.special.polygamma(1, x)),
        "at_least": torch.clamp_min,
        "step": lambda x: (x > 0).to(x.dtype),
        "variance": lambda x: x.var(correction=0),
    }
    if not (formula := on_arrays(job, functions, torch.from_numpy)):
        return {}
    torch.set_num_threads(threads)
    torch.compiler.reset()
    tensors = list(map(torch.from_numpy, job.arrays))
    return {
        "PyTorch": partial(formula, *tensors),
        "torch.compile": partial(torch.compile(formula, dynamic=False), *tensors),
    }


def _in_jax(job: Job, threads: int) -> Calls:
    """JAX can't be told a number of threads."""
    jax = importlib.import_module("jax")
    special = importlib.import_module("jax.scipy.special")
    jax.config.update("jax_enable_x64", True)
    functions = {
        **_array_functions(jax.numpy),
        **_special_functions(special, partial(special.polygamma, 1)),
    }
    if not (formula := on_arrays(job, functions, jax.numpy.asarray)):
        return {}
    jitted = partial(jax.jit(formula), *map(jax.numpy.asarray, job.arrays))
    return {"jax.jit": lambda: jax.block_until_ready(jitted())}


def _in_numba(job: Job, threads: int) -> Calls:
    numba = importlib.import_module("numba")
    compiler = partial(numba.njit, fastmath=True, error_model="numpy")
    inline, real = compiler(inline="always"), job.arrays[0].dtype.type
    zero, one = real(0), real(1)
    functions = {
        name: getattr(math, name) for name in ("exp", "log", "log1p", "sqrt", "erf", "lgamma")
    }
    functions |= {
        "real": real,
        "indices": numba.prange,
        "at_least": max,
        "filled": inline(lambda x, constant: constant),
        "clip": inline(lambda x, low, high: min(max(x, low), high)),
        "sign": inline(lambda x: one if x > zero else (-one if x < zero else zero)),
        "step": inline(lambda x: one if x > zero else zero),
    }
    if not (loop := as_loop(job, functions)):
        return {}
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    return {
        name: _allocating(compiler(parallel=parallel)(loop), job)
        for name, parallel in (("Numba", False), ("Numba parallel", True))
    }


def _allocating(loop: Callable[..., Any], job: Job) -> Callable[[], Any]:
    """NumPy puts large arrays on huge pages, so it is quicker than Numba to make the results."""
    count = loop.py_func.__code__.co_argcount - len(job.arrays)  # type: ignore[attr-defined]
    on_inputs, like = partial(loop, *job.arrays), [job.arrays[1]] * count

    def call() -> Any:
        results = [*map(np.empty_like, like)]
        return on_inputs(*results), *results

    return call


_PEERS = {"torch": _in_torch, "jax": _in_jax, "numba": _in_numba}


def _is_installed(library: str) -> bool:
    return importlib.util.find_spec(library) is not None


def missing_peers() -> list[str]:
    return [library for library in _PEERS if not _is_installed(library)]


def in_peers(job: Job, threads: int) -> Calls:
    installed = (make for library, make in _PEERS.items() if _is_installed(library))
    return {name: call for make in installed for name, call in make(job, threads).items()}
