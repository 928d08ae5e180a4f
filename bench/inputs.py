"""Each kind of input beside the call on two contiguous arrays of the same numbers.

The prediction is always a contiguous float32 array, except in the rows that say "both".
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from numpy.typing import NDArray

import fusedloss as fl
from timing import Table, best_seconds, duration, verdict

SMALL, LARGE = 100, 4_000_000
# A view of contiguous float32 costs the same at any length, so a large call must not feel it.
VIEW = 1.2

Floats = NDArray[np.float32]
Case = tuple[str, Any, Any, float | None]


def numpy_cases(y: Floats, p: Floats, folder: Path) -> Iterator[Case]:
    np.save(folder / f"{len(y)}.npy", y)
    yield "memory map", np.load(folder / f"{len(y)}.npy", mmap_mode="r"), p, VIEW
    for dtype in "bool", "uint8", "int64", "float16", "float64":
        yield dtype, y.astype(dtype), p, None
    yield "big-endian", y.astype(">f4"), p, None
    yield "unaligned", np.frombuffer(b"\0" + y.tobytes(), np.float32, offset=1), p, None
    yield "every other element", np.repeat(y, 2)[::2], p, None
    yield "reversed", y[::-1], p, None
    yield "broadcast", np.broadcast_to(y[0], y.shape), p, None
    columns = y.reshape(4, -1).T, p.reshape(4, -1).T
    yield "Fortran order, both", *columns, VIEW
    yield "Fortran beside C order", columns[0], p.reshape(-1, 4), None
    yield "list", y.tolist(), p, None


def library_cases(y: Floats, p: Floats) -> Iterator[Case]:
    yield "pandas Series, both", pd.Series(y), pd.Series(p), VIEW
    yield "pandas Float32", pd.Series(y, dtype="Float32"), p, None
    yield "pandas float32[pyarrow]", pd.Series(y, dtype="float32[pyarrow]"), p, VIEW
    yield "pandas frame, both", pd.DataFrame(y.reshape(-1, 4)), pd.DataFrame(p.reshape(-1, 4)), VIEW
    mixed = pd.DataFrame(y.reshape(-1, 4)).astype({0: "int16"})
    yield "pandas frame of mixed dtypes", mixed, p.reshape(4, -1).T, None
    yield "Polars Series, both", pl.Series(y), pl.Series(p), VIEW
    yield "Polars frame", pl.DataFrame(y.reshape(-1, 4)), p.reshape(4, -1).T, None
    yield "Arrow array, both", pa.array(y), pa.array(p), VIEW
    yield "Arrow, 10 chunks", pa.chunked_array(np.array_split(y, 10)), p, None
    yield "PyTorch, both", torch.tensor(y), torch.tensor(p, requires_grad=True), VIEW
    yield "PyTorch bfloat16", torch.tensor(y).bfloat16(), p, None
    yield "JAX, both", jnp.asarray(y), jnp.asarray(p), VIEW


def missing_cases(y: Floats, p: Floats) -> Iterator[Case]:
    missing = np.arange(len(y)) % 20 == 7
    arrow = pa.array(y, mask=missing)
    yield "NaN", np.where(missing, np.nan, y), p, None
    yield "masked array", np.ma.array(y, mask=missing), p, None
    yield "pandas Float32", pd.Series(pd.arrays.FloatingArray(y, missing)), p, None
    yield "Polars", pl.from_arrow(arrow), p, None
    yield "Arrow", arrow, p, None


def main() -> None:
    loss = fl.Huber()
    random = np.random.default_rng(0)
    small, large = (random.uniform(0, 9, (2, size)).astype(np.float32) for size in (SMALL, LARGE))
    headers = f"{SMALL} elements", f"{LARGE:,} elements", "× contiguous", "target"
    with tempfile.TemporaryDirectory() as folder:
        for title, cases, call in [
            ("NumPy and Python", partial(numpy_cases, folder=Path(folder)), loss),
            ("Other libraries", library_cases, loss),
            ("5% of targets omitted", missing_cases, partial(loss, nan_policy="omit")),
        ]:
            table = Table(f"{title}: Huber's value", *headers)
            contiguous = {"small": partial(loss, *small), "large": partial(loss, *large)}
            table.row("contiguous", *map(duration, best_seconds(contiguous).values()), "", "")
            for few, (name, y, p, target) in zip(cases(*small), cases(*large), strict=True):
                calls = {
                    "small": partial(call, *few[1:3]),
                    "large": partial(call, y, p),
                    "contiguous": contiguous["large"],
                }
                seconds = best_seconds(calls, budget=0.02)
                ratio = seconds["large"] / seconds["contiguous"]
                times = duration(seconds["small"]), duration(seconds["large"])
                table.row(name, *times, f"{ratio:.2f}×", verdict(ratio, at_most=target))


if __name__ == "__main__":
    main()
