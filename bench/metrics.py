"""`fusedloss.metrics` beside `sklearn.metrics`: how many times as fast each metric is."""

import argparse
import functools
import statistics
from typing import Any

import numpy as np
import sklearn.metrics

import fusedloss.metrics
from timing import Table, best_seconds, verdict

TARGET = 10
SIZES = {"300 rows": 300, "2 million rows": 2_000_000}
# The number of outputs, and whether there are weights.
CASES = {"plain": (1, False), "weighted": (1, True), "3 outputs": (3, False), "both": (3, True)}

SUMS: list[tuple[str, dict[str, float]]] = [
    ("mean_absolute_error", {}),
    ("mean_squared_error", {}),
    ("root_mean_squared_error", {}),
    ("mean_absolute_percentage_error", {}),
    ("mean_squared_log_error", {}),
    ("root_mean_squared_log_error", {}),
    ("mean_pinball_loss", {"alpha": 0.9}),
    ("max_error", {}),
    ("r2_score", {}),
    ("explained_variance_score", {}),
    ("mean_poisson_deviance", {}),
    ("mean_gamma_deviance", {}),
    ("mean_tweedie_deviance", {"power": 1.5}),
    ("d2_tweedie_score", {"power": 1.5}),
]
QUANTILES: list[tuple[str, dict[str, float]]] = [
    ("median_absolute_error", {}),
    ("d2_absolute_error_score", {}),
    ("d2_pinball_score", {"alpha": 0.9}),
]


@functools.cache
def data(rows: int, outputs: int, dtype: str) -> tuple[Any, Any, Any]:
    """Positive targets, predictions within about 30% of them, and weights."""
    rng = np.random.default_rng(0)
    shape = (rows,) if outputs == 1 else (rows, outputs)
    y_true = rng.gamma(3.0, size=shape)
    y_pred = y_true * rng.lognormal(sigma=0.3, size=shape)
    return y_true.astype(dtype), y_pred.astype(dtype), rng.uniform(0.5, 2, rows).astype(dtype)


def speed_up(
    name: str, keywords: dict[str, Any], rows: int, outputs: int, weighted: bool, dtype: str
) -> float | None:
    """scikit-learn's time over ours, or None if the metric doesn't take such a case."""
    one_output = name == "max_error" or "deviance" in name or "tweedie" in name
    if (outputs > 1 and one_output) or (weighted and name == "max_error"):
        return None
    y_true, y_pred, weights = data(rows, outputs, dtype)
    if weighted:
        keywords = {**keywords, "sample_weight": weights}
    calls = {
        module.__name__: functools.partial(getattr(module, name), y_true, y_pred, **keywords)
        for module in (sklearn.metrics, fusedloss.metrics)
    }
    seconds = best_seconds(calls, rounds=1, budget=0.01)
    return seconds["sklearn.metrics"] / seconds["fusedloss.metrics"]


def report(
    title: str,
    metrics: list[tuple[str, dict[str, float]]],
    rows: int,
    dtype: str,
    target: float | None,
) -> None:
    """One table. A row meets the target only if its slowest case does."""
    table = Table(f"{title}, {dtype}", *CASES, "target")
    measured: list[float] = []
    for name, keywords in metrics:
        ratios = [speed_up(name, keywords, rows, *case, dtype) for case in CASES.values()]
        own = [ratio for ratio in ratios if ratio is not None]
        measured += own
        label = name + "".join(f", {key}={value}" for key, value in keywords.items())
        cells = ("" if ratio is None else f"{ratio:.1f}×" for ratio in ratios)
        table.row(label, *cells, verdict(min(own), at_least=target))
    print(
        f"\nGeometric mean {statistics.geometric_mean(measured):.1f}×, least {min(measured):.1f}×"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of a metric's name")
    parser.add_argument("--dtype", default="float64", choices=["float32", "float64"])
    options = parser.parse_args()
    for kind, metrics, target in (("Sums", SUMS, TARGET), ("Quantiles", QUANTILES, None)):
        if chosen := [metric for metric in metrics if options.only in metric[0]]:
            for size, rows in SIZES.items():
                report(f"{kind}, {size}", chosen, rows, options.dtype, target)


if __name__ == "__main__":
    main()
