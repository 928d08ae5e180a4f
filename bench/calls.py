"""Time each way of calling a loss as a multiple of the plain call on contiguous arrays.

The plain call is Huber's, and the large arrays have 24,000,000 elements by default.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import torch

import fusedloss as fl
from timing import Table, best_seconds, duration, verdict

# A call and the most that it may take, if there is a target.
Variants = dict[str, tuple[Callable[[], object], float | None]]

CONTAINERS = {"pandas Series": pd.Series, "Polars Series": pl.Series, "tensors": torch.tensor}


def report(title: str, plain: Callable[[], object], variants: Variants) -> None:
    times = best_seconds({title: plain} | {name: call for name, (call, _) in variants.items()})
    table = Table(title, duration(times[title]), "Multiple", "Target")
    for name, (_, most) in variants.items():
        ratio = times[name] / times[title]
        table.row(name, duration(times[name]), f"{ratio:.2f}×", verdict(ratio, at_most=most))


def large(dtype: str, size: int) -> None:
    rng = np.random.default_rng(0)
    y, p, w = (rng.uniform(0.5, 4, size).astype(dtype) for _ in range(3))
    gappy = np.where(rng.random(size) < 0.05, np.nan, y)
    loss = fl.Huber()
    grad = loss.value_and_grad

    def columns(count: int) -> list[np.ndarray]:
        return [each[: size - size % count].reshape(-1, count) for each in (y, p)]

    def heads(count: int, penalty: float = 0) -> Callable[[], object]:
        pinball = fl.Pinball(list(np.linspace(0.05, 0.95, count)), penalty)
        return partial(pinball.value_and_grad, y[: size // count], columns(count)[1])

    in_place, tiny = p.copy(), np.finfo(dtype).smallest_normal / 16
    report(
        f"Value and gradient, {size:,} {dtype}",
        partial(grad, y, p),
        {
            "weighted": (partial(grad, y, p, sample_weight=w), 2),
            'nan_policy="omit"': (partial(grad, gappy, p, nan_policy="omit"), 2),
            "RMSE": (partial(fl.RMSE().value_and_grad, y, p), 2),
            "with the Hessian": (partial(loss.value_grad_hess, y, p), 2),
            "3 quantile heads": (heads(3), 1.5),
            "9 quantile heads": (heads(9), 1.5),
            "3 heads with a crossing penalty": (heads(3, 1), None),
            "row weights on 3 columns": (
                partial(grad, *columns(3), sample_weight=w[: size // 3]),
                None,
            ),
            "RMSE with the Hessian": (partial(fl.RMSE().value_grad_hess, y, p), None),
            "Fortran order": (partial(grad, *(each.T for each in columns(1000))), None),
            "in place": (partial(grad, y, in_place, reduction="sum", out=in_place), None),
            'nan_policy="propagate", 5% NaN': (
                partial(grad, gappy, p, nan_policy="propagate"),
                2,
            ),
            "subnormal residuals": (partial(grad, y * tiny, p * tiny), None),
        },
    )
    by_rows, by_columns = columns(4)
    report(
        f"Value, {size:,} {dtype}",
        partial(loss, y, p),
        {
            **{
                repr(other): (partial(other, y, p), 1.2)
                for other in (fl.R2(), fl.MaxError(), fl.WAPE())
            },
            "axis=0 on 3 columns": (partial(loss, *columns(3), axis=0), 2),
            "axis=0 on 10 columns": (partial(loss, *columns(10), axis=0), 2),
            "float16 predictions": (partial(loss, y, p.astype(np.float16)), 2),
            "axis=1 on rows of 3": (partial(loss, *columns(3), axis=1), 3),
            "axis=1 on rows of 10": (partial(loss, *columns(10), axis=1), 3),
            "int32 targets": (partial(loss, y.astype(np.int32), p), 3),
            "a strided input": (partial(loss, np.repeat(y, 2)[::2], p), 3),
            "axis=0 on 5,000 columns": (partial(loss, *columns(5000), axis=0), None),
            "axis=1 on rows of 300": (partial(loss, *columns(300), axis=1), None),
            "C order beside Fortran order": (
                partial(loss, np.asfortranarray(by_rows), by_columns),
                None,
            ),
            "reversed": (partial(loss, y[::-1], p[::-1]), None),
            'reduction="none"': (partial(loss, y, p, reduction="none"), None),
        },
    )


def small() -> None:
    y, p, w = np.random.default_rng(0).uniform(0.5, 4, (3, 50))
    loss = fl.Huber()
    report(
        "np.subtract on 50 elements",
        lambda: np.subtract(y, p),
        {
            "value and gradient": (lambda: loss.value_and_grad(y, p), 2),
            "value": (lambda: loss(y, p), None),
            "weighted gradient": (lambda: loss.value_and_grad(y, p, sample_weight=w), None),
            "value with axis=0": (lambda: loss(y, p, axis=0), 6),
            "axis=0 on 5 columns": (partial(loss, y.reshape(-1, 5), p.reshape(-1, 5), axis=0), 6),
            **{
                f"value of {name}": (partial(loss, wrap(y), wrap(p)), 15)
                for name, wrap in CONTAINERS.items()
            },
        },
    )


def ragged_end(dtype: str) -> None:
    y, p = np.random.default_rng(0).uniform(0.5, 4, (2, 1024)).astype(dtype)
    grad = fl.Huber().value_and_grad
    report(
        f"Value and gradient, 1,024 {dtype}",
        partial(grad, y, p),
        {f"{n} elements": (partial(grad, y[:n], p[:n]), 1) for n in (777, 901)},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=24_000_000)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    options = parser.parse_args()
    for dtype in options.dtypes:
        large(dtype, options.size)
        ragged_end(dtype)
    small()


if __name__ == "__main__":
    main()
