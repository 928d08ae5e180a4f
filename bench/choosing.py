"""Best constants, the noise diagnosis and the interval tools, beside the plain NumPy way."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
from timing import Table, best_seconds, duration, verdict

Array = NDArray[np.float64]
Call = Callable[[], object]

SIZE = 1_000_000
DIAGNOSIS_SIZE = 10_000_000


def reweighted_mean(y: Array, weight_of: Callable[[Array], Array]) -> float:
    """Iteratively reweighted least squares, the textbook way to a robust location."""
    centre, previous = float(np.median(y)), np.inf
    while abs(centre - previous) > 1e-12:
        centre, previous = float(np.average(y, weights=weight_of(y - centre))), centre
    return centre


def student_t_fit(y: Array, df: float) -> tuple[float, float]:
    """Expectation maximisation."""
    centre, variance, previous = float(np.median(y)), float(y.var()), np.inf
    while abs(variance - previous) > 1e-12:
        squares = (y - centre) ** 2
        weights = (df + 1) / (df + squares / variance)
        centre = float(np.average(y, weights=weights))
        variance, previous = float(np.average(squares, weights=weights)), variance
    return centre, variance**0.5


def huber_delta(y: Array, p: Array) -> float:
    residual = p - y
    return float(1.345 * 1.4826 * np.median(np.abs(residual - np.median(residual))))


def winkler(y: Array, lower: Array, upper: Array, alpha: float) -> float:
    outside = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.mean(upper - lower + 2 / alpha * outside))


def statistics(rng: np.random.Generator) -> dict[str, tuple[Call, Call]]:
    y, p, w = rng.gumbel(size=SIZE), rng.normal(size=SIZE), rng.random(SIZE)
    columns, levels = y.reshape(-1, 10), [0.05, 0.5, 0.95]
    heads = rng.normal([-3, 0, 3], size=(SIZE, 3))
    lower, upper = p - 2, p + 2
    return {
        "best_constant: MSE": (lambda: fl.MSE().best_constant(y), y.mean),
        "best_constant: MAE": (lambda: fl.MAE().best_constant(y), lambda: np.median(y)),
        "best_constant: MAE, weighted": (
            lambda: fl.MAE().best_constant(y, sample_weight=w),
            lambda: np.quantile(y, 0.5, weights=w, method="inverted_cdf"),
        ),
        "best_constant: MAE, 10 columns": (
            lambda: fl.MAE().best_constant(columns, axis=0),
            lambda: np.median(columns, axis=0),
        ),
        "best_constant: Pinball, 3 heads": (
            lambda: fl.Pinball(levels).best_constant(y),
            lambda: np.quantile(y, levels, method="averaged_inverted_cdf"),
        ),
        "best_constant: Huber": (
            lambda: fl.Huber().best_constant(y),
            lambda: reweighted_mean(y, lambda r: 1 / np.maximum(np.abs(r), 1)),
        ),
        "best_constant: Cauchy": (
            lambda: fl.Cauchy().best_constant(y),
            lambda: reweighted_mean(y, lambda r: 1 / (1 + r * r)),
        ),
        "best_constant: StudentTNLL": (
            lambda: fl.StudentTNLL(4).best_constant(y),
            lambda: student_t_fit(y, 4),
        ),
        "Huber.from_residuals": (lambda: fl.Huber.from_residuals(y, p), lambda: huber_delta(y, p)),
        "coverage": (
            lambda: fl.quantiles.coverage(y, lower, upper),
            lambda: np.mean((lower <= y) & (y <= upper)),
        ),
        "interval_score": (
            lambda: fl.quantiles.interval_score(y, lower, upper, 0.1),
            lambda: winkler(y, lower, upper, 0.1),
        ),
        "crossing_rate": (
            lambda: fl.quantiles.crossing_rate(heads),
            lambda: np.mean((heads[:, 1:] < heads[:, :-1]).any(axis=1)),
        ),
        "uncross": (lambda: fl.quantiles.uncross(heads), lambda: np.sort(heads)),
    }


def gradients(rng: np.random.Generator) -> dict[str, tuple[Call, Call]]:
    y, p, scale = rng.normal(size=SIZE), rng.normal(size=SIZE), rng.uniform(1, 2, SIZE)
    heads, levels = rng.normal([-1, 0, 1], size=(SIZE, 3)), np.array([0.05, 0.5, 0.95])
    penalised = fl.Pinball(levels.tolist(), crossing_penalty=1.0)

    def cauchy() -> object:
        r = p - y
        return np.log1p(r * r).mean() / 2, r / (1 + r * r) / SIZE

    def student_t() -> object:
        z = (p - y) / scale
        pull = 5 * z / (4 + z * z)
        value = np.mean(2.5 * np.log1p(z * z / 4) + np.log(scale)) + np.log(8 / 3)
        return value, pull / scale / SIZE, (1 - pull * z) / scale / SIZE

    def crossing_penalty() -> object:
        r, excess = heads - y[:, None], heads[:, :-1] - heads[:, 1:]
        grad = (r > 0) - levels
        value = (grad * r).sum() + np.maximum(excess, 0).sum()
        grad[:, :-1] += excess > 0
        grad[:, 1:] -= excess > 0
        return value / heads.size, grad / heads.size

    return {
        "value and gradient: Cauchy": (lambda: fl.Cauchy().value_and_grad(y, p), cauchy),
        "value and gradient: StudentTNLL": (
            lambda: fl.StudentTNLL(4).value_and_grad(y, p, scale),
            student_t,
        ),
        "value and gradient: crossing penalty": (
            lambda: penalised.value_and_grad(y, heads),
            crossing_penalty,
        ),
    }


def time_diagnosis(
    table: Table, name: str, y: NDArray[np.floating], p: NDArray[np.floating]
) -> None:
    residual = p - y
    seconds = best_seconds({"ours": lambda: fl.diagnose(y, p), "sort": lambda: np.sort(residual)})
    ratio = seconds["ours"] / seconds["sort"]
    table.row(name, *map(duration, seconds.values()), f"{ratio:.2f}×", verdict(ratio, at_most=1))


def main() -> None:
    rng = np.random.default_rng(0)
    table = Table(f"{SIZE:,} rows, float64", "fusedloss", "NumPy", "speed-up")
    for name, (ours, numpy) in (statistics(rng) | gradients(rng)).items():
        seconds = best_seconds({"ours": ours, "numpy": numpy}, rounds=2)
        table.row(
            name, *map(duration, seconds.values()), f"{seconds['numpy'] / seconds['ours']:.1f}×"
        )

    table = Table(
        f"diagnose, {DIAGNOSIS_SIZE:,} rows", "fusedloss", "np.sort", "time ratio", "target"
    )
    p = rng.uniform(1, 10, DIAGNOSIS_SIZE)
    y = rng.normal(p)
    time_diagnosis(table, "Gaussian", y, p)
    time_diagnosis(table, "Gaussian, float32", y.astype(np.float32), p.astype(np.float32))
    time_diagnosis(table, "changing spread", p + p * (y - p), p)
    time_diagnosis(table, "counts", rng.poisson(p).astype(np.float64), p)
    time_diagnosis(table, "amounts", rng.gamma(2, p / 2), p)


if __name__ == "__main__":
    main()
