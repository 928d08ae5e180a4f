"""Times one job: here, in each rival, and in a loop that only moves its bytes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._cli._losses import Record, if_it_takes_the_sample, label, sample
from fusedloss._cli._race import rivals
from fusedloss._cli._race.programs import Job
from fusedloss._cli._race.rivals import Calls
from fusedloss._cli._race.stopwatch import best_seconds
from fusedloss._engine._runtime import byte_mover, get_num_threads
from fusedloss._losses.loss import Loss

CALLS = ("value", "grad", "hess")
_METHODS = {1: "value_and_grad", 2: "value_grad_hess"}
_CACHE_LINE = 64


def job_for(loss: Loss, size: int, dtype: str, call: str = "grad", weighted: bool = False) -> Job:
    """A score has only a value, whatever `call` is."""
    arrays = sample(loss, size, dtype)
    if weighted:
        arrays.append(np.random.default_rng(1).uniform(0.5, 2, len(arrays[0])).astype(dtype))
    order = CALLS.index(call) if loss._description.differentiable else 0
    return Job(loss, list(map(_aligned, arrays)), order, weighted)


def _aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line, so that no rival is unlucky."""
    room = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    first = -room.ctypes.data % _CACHE_LINE
    copy = room[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def own_call(job: Job) -> Callable[[], Any]:
    method: Any = getattr(job.loss, _METHODS[job.order]) if job.order else job.loss
    if job.weighted:
        return partial(method, *job.arrays[:-1], sample_weight=job.arrays[-1])
    return partial(method, *job.arrays)


def race(job: Job, budget: float, *, peers: bool = False, others: Calls | None = None) -> Record:
    """`others` are further rivals, whose results need not be ours."""
    # Until glibc has seen a large block freed, it hands NumPy's temporaries back to the system
    # after every call. A process at work is past that, so NumPy is timed past it too.
    np.empty(30 << 20, np.uint8)
    ours, threads = own_call(job), get_num_threads()
    with if_it_takes_the_sample(job.loss):
        results = flattened(ours())
        calls = rivals.in_numpy(job) | (rivals.in_peers(job, threads) if peers else {})
        # A quick formula may lose every digit at extreme parameters, and then it wins no race.
        wrong = [name for name, call in calls.items() if not agree(results, call())]
        calls = {name: call for name, call in calls.items() if name not in wrong}
        outputs = list(map(_aligned, results[1:]))
        movers = {str(stream): byte_mover(job.arrays, outputs, stream) for stream in (False, True)}
        times = best_seconds({"": ours} | calls | (others or {}) | movers, 2, budget)
    seconds, limit = times.pop(""), min(map(times.pop, movers))
    size = sum(array.nbytes for array in (*job.arrays, *outputs))
    return {
        "loss": label(job.loss),
        "call": CALLS[job.order],
        "weighted": job.weighted,
        "dtype": job.arrays[0].dtype.name,
        "size": job.arrays[1].size,
        "threads": threads,
        "seconds": seconds,
        "numpy_seconds": times.get("NumPy"),
        "speedup": times["NumPy"] / seconds if "NumPy" in times else None,
        "rival_seconds": times,
        "wrong_rivals": wrong,
        "bytes_per_second": size / seconds,
        "limit_bytes_per_second": size / limit,
    }


def flattened(results: Any) -> list[Any]:
    """The value, each gradient and each Hessian."""
    if not isinstance(results, tuple):
        return [results]
    return [each for result in results for each in flattened(result)]


def agree(ours: list[Any], theirs: Any) -> bool:
    """Roughly. Only the derivatives are compared if there are any, as a long float32 sum drifts."""
    pairs = list(zip(ours, map(np.asarray, theirs), strict=True))
    tolerance = 1e-2 if len(pairs) > 1 else 0.2
    return all(
        np.abs(found - right).mean() <= tolerance * np.abs(right).mean()
        for right, found in pairs[len(pairs) > 1 :]
    )
