"""`fusedloss.linear.Objective` for a Poisson model, on a matrix that is far larger than the cache.

Its value and gradient run beside `X @ coef` alone, and beside the two BLAS products `X @ coef` and
`X.T @ grad` around our own kernel, with every output allocated beforehand. Its Hessian runs beside
those and BLAS's symmetric update of the weighted X. The sparse rows have one of 20 levels in each
of 10 factors, and run beside SciPy's products.
"""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

# These pin OpenBLAS to kernels that may not suit the processor, and it reads them as it loads.
for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(pinned, None)

import numpy as np  # noqa: E402
import scipy.sparse  # noqa: E402

import fusedloss as fl  # noqa: E402
from fusedloss.linear import Objective  # noqa: E402
from timing import Table, best_seconds, duration, verdict  # noqa: E402

LOSS = fl.Poisson(link="log")


def contestants(x: Any) -> dict[str, Callable[[], Any]]:
    rng = np.random.default_rng(0)
    rows, columns = x.shape
    y = rng.poisson(1.0, rows).astype(x.dtype)
    coef = (rng.normal(size=columns) / columns).astype(x.dtype)
    objective = Objective(LOSS, x, y)
    prediction, grad, hess = np.empty((3, rows), x.dtype)
    dense = isinstance(x, np.ndarray)
    scaled = np.empty_like(x) if dense else None

    def product() -> Any:
        return np.matmul(x, coef, out=prediction) if dense else x @ coef

    def two_products() -> Any:
        value, _ = LOSS.value_and_grad(y, product(), out=grad)
        return value, x.T @ grad

    def three_products() -> Any:
        value, _, _ = LOSS.value_grad_hess(y, product(), out=(grad, hess))
        if not dense:
            return value, x.T @ grad, (x.T @ x.multiply(hess[:, None])).toarray()
        np.multiply(x, np.sqrt(hess, out=hess)[:, None], out=scaled)
        return value, x.T @ grad, scaled.T @ scaled

    for ours, theirs in zip(objective.value_grad_hess(coef), three_products(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e4 * np.finfo(x.dtype).eps)
    return {
        "product": product,
        "two": two_products,
        "three": three_products,
        "grad": lambda: objective.value_and_grad(coef),
        "hess": lambda: objective.value_grad_hess(coef),
    }


def measure(table: Table, name: str, x: Any) -> tuple[float, float, float]:
    # OpenBLAS's threads spin for a tenth of a second after a call, so ours take their turns first.
    calls = contestants(x)
    time.sleep(0.2)
    seconds = best_seconds({each: calls.pop(each) for each in ("grad", "hess")}, rounds=2)
    seconds |= best_seconds(calls, rounds=2)
    grad, hess = seconds["grad"], seconds["hess"]
    ratios = seconds["two"] / grad, grad / seconds["product"], seconds["three"] / hess
    faster, cost, hess_faster = (f"{ratio:.2f}×" for ratio in ratios)
    table.row(name, duration(grad), faster, cost, duration(hess), hess_faster)
    return ratios


def one_hot(rows: int, factors: int = 10, levels: int = 20) -> Any:
    codes = np.random.default_rng(0).integers(levels, size=(rows, factors), dtype=np.int32)
    indices = (codes + levels * np.arange(factors, dtype=np.int32)).ravel()
    starts = np.arange(0, indices.size + 1, factors, dtype=np.int32)
    return scipy.sparse.csr_array((np.ones(indices.size), indices, starts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, nargs="+", default=[5, 10, 20, 50, 100, 250])
    parser.add_argument("--megabytes", type=int, default=256, help="the size of each dense matrix")
    parser.add_argument("--dtypes", nargs="+", default=["float64", "float32"])
    options = parser.parse_args()
    table = Table(
        "X", "Value and gradient", "Faster than two products", "Cost in `X @ coef`",
        "With the Hessian", "Faster than three", first_width=36,
    )  # fmt: skip
    for dtype in map(np.dtype, options.dtypes):
        numbers = np.random.default_rng(0).random(
            (options.megabytes << 20) // dtype.itemsize, dtype
        )
        ratios = []
        for order, columns in itertools.product("CF", options.columns):
            rows = numbers.size // columns
            x = numbers[: rows * columns].reshape(rows, columns, order=order)
            ratios.append(measure(table, f"{rows:,} × {columns}, {dtype}, {order}", x))
        faster, cost, hess_faster = map(statistics.geometric_mean, zip(*ratios, strict=True))
        table.row(
            f"Geometric mean, {dtype}",
            "",
            f"{faster:.2f}× ({verdict(faster, at_least=2)})",
            f"{cost:.2f}× ({verdict(cost, at_most=1.5)})",
            "",
            f"{hess_faster:.2f}×",
        )
    measure(table, "1,000,000 × 200, one-hot CSR", one_hot(1_000_000))


if __name__ == "__main__":
    main()
