"""Whole linear fits, against the fastest solver of scikit-learn, glum and statsmodels.

Ours runs with its defaults. Each of a peer's solvers gets the loosest of several tolerances at
which its loss is within 1e-6, relatively, of the lowest that anyone reaches, and each peer is shown
at its fastest solver. A dash means that no solver of the peer's reached that loss, or takes such
data, or was tried: a solver is left out of problems whose size makes it many times slower than
another. Times include the checks of the input.
"""

# ruff: noqa: E402

import argparse
import math
import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

# These pin OpenBLAS to kernels that may not suit the processor, and it reads them as it loads.
for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(pinned, None)

import glum
import numpy as np
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model

import fusedloss as fl
from fusedloss.linear import Regressor
from timing import Table, best_seconds, duration, verdict

TAU = 0.8
POWERS = {"Poisson": 1.0, "Tweedie": 1.5, "Gamma": 2.0}
LOSSES: dict[str, fl.Loss] = {
    "least squares": fl.MSE(),
    **{name: fl.Tweedie(power, link="log") for name, power in POWERS.items()},
    "quantile": fl.Pinball(TAU),
}
PEERS = ("scikit-learn", "glum", "statsmodels")
SAME_LOSS = 1e-6
TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-6, 1e-8)
# OpenBLAS's threads spin for 0.1 s after a call, and take a core from the next contestant.
PAUSE = 0.15
# Rows, columns and layout. One-hot data has ten features, which share the columns.
SHAPES = [
    (2_000, 5, "C"),
    (20_000, 20, "F"),
    (200_000, 50, "C"),
    (2_000_000, 5, "F"),
    (30_000, 200, "C"),
    (200_000, 200, "one-hot"),
]
# The peers take minutes over a quantile of the larger ones.
QUANTILE_SHAPES = [*SHAPES[:2], (500_000, 5, "C"), (5_000, 200, "F"), (20_000, 50, "one-hot")]


class Solver(NamedTuple):
    """`fit` takes a tolerance, and gives the coefficients and the intercept."""

    peer: str
    name: str
    fit: Callable[[float], tuple[Any, float]]
    tolerances: tuple[float, ...] = TOLERANCES


def make_data(model: str, rows: int, columns: int, layout: str) -> tuple[Any, Any]:
    """Dense columns are correlated, and differ in centre and in scale by a factor of ten or so."""
    rng = np.random.default_rng(0)
    if layout == "one-hot":
        levels = columns // 10 + 1
        codes = rng.integers(levels, size=(10, rows))
        # The first level of each is dropped, since the peers' best solvers need a full rank.
        X = sparse.hstack([sparse.eye_array(levels, format="csr")[c][:, 1:] for c in codes]).tocsr()
        signal = X @ rng.normal(scale=0.2, size=columns)
    else:
        X = rng.normal(size=(rows, columns)) + rng.normal(scale=0.5, size=(rows, 1))
        signal = X @ rng.normal(scale=0.5 / math.sqrt(columns), size=columns)
        X = (X + rng.normal(size=columns)) * np.geomspace(0.3, 3, columns)
        X = np.asarray(X, order="C" if layout == "C" else "F")
    if model not in POWERS:
        return X, signal + rng.standard_t(5, rows)
    if model == "Gamma":
        return X, rng.gamma(2, np.exp(signal) / 2)
    counts = rng.poisson(np.exp(signal)).astype(float)
    return X, counts if model == "Poisson" else rng.gamma(2 * counts, 0.5)


def fitted(kind: Any, X: Any, y: Any, tolerance: str | None, **options: Any) -> Any:
    def fit(tol: float) -> tuple[Any, float]:
        model = kind(**options, **({tolerance: tol} if tolerance else {})).fit(X, y)
        return model.coef_, model.intercept_

    return fit


def solvers(model: str, X: Any, y: Any) -> Iterator[Solver]:
    rows, columns = X.shape
    is_sparse = sparse.issparse(X)
    yield from scikit_learn_solvers(model, X, y, is_sparse)
    if model != "quantile":
        family = glum.TweedieDistribution(POWERS[model]) if model in POWERS else "normal"
        family = model.lower() if model in ("Poisson", "Gamma") else family
        options = {"family": family, "link": "log" if model in POWERS else "identity", "alpha": 0}
        fit = fitted(glum.GeneralizedLinearRegressor, X, y, "gradient_tol", **options)
        yield Solver("glum", "auto", fit)
    if model != "quantile" and rows * columns > 500_000:
        return
    # It takes only dense data with a column of ones, which we make outside the timing.
    A = sm.add_constant(X.toarray() if is_sparse else X, prepend=False)

    def parts(result: Any) -> tuple[Any, float]:
        return result.params[:-1], result.params[-1]

    if model == "quantile":
        yield Solver(
            "statsmodels", "IRLS", lambda tol: parts(sm.QuantReg(y, A).fit(TAU, p_tol=tol))
        )
    elif model == "least squares":
        for method in "pinv", "qr":
            fit = partial(lambda method, _: parts(sm.OLS(y, A).fit(method)), method)
            yield Solver("statsmodels", method, fit, (0,))
    else:
        glm = sm.families.Tweedie(sm.families.links.Log(), POWERS[model])
        yield Solver("statsmodels", "IRLS", lambda tol: parts(sm.GLM(y, A, glm).fit(tol=tol)))


def scikit_learn_solvers(model: str, X: Any, y: Any, is_sparse: bool) -> Iterator[Solver]:
    own = partial(Solver, "scikit-learn")
    if model == "quantile":
        if X.shape[0] <= 2_000:
            for name in "highs-ds", "highs-ipm":
                options = {"quantile": TAU, "alpha": 0, "solver": name}
                yield own(name, fitted(linear_model.QuantileRegressor, X, y, None, **options), (0,))
    elif model == "least squares":
        for name in "lsqr", "sparse_cg":
            yield own(name, fitted(linear_model.Ridge, X, y, "tol", alpha=0, solver=name))
        if not is_sparse:
            fit = fitted(linear_model.Ridge, X, y, None, alpha=0, solver="cholesky")
            yield own("cholesky", fit, (0,))
            yield own("lstsq", fitted(linear_model.LinearRegression, X, y, None), (0,))
    else:
        kinds = {"Poisson": linear_model.PoissonRegressor, "Gamma": linear_model.GammaRegressor}
        kind = kinds.get(model, partial(linear_model.TweedieRegressor, power=POWERS[model]))
        for name in "newton-cholesky", "lbfgs":
            yield own(name, fitted(kind, X, y, "tol", alpha=0, solver=name, max_iter=1000))


def compare(model: str, X: Any, y: Any) -> tuple[float, dict[str, tuple[float, str]], float]:
    """Our time, each peer's time and solver, and by how much our loss exceeds the lowest."""
    loss = LOSSES[model]
    ours = partial(Regressor(loss).fit, X, y)
    reached = ours()
    lowest = own = loss(y, X @ reached.coef_ + reached.intercept_)
    calls: dict[str, Callable[[], object]] = {"ours": ours}
    once: dict[str, float] = {}
    for solver in solvers(model, X, y):
        name = f"{solver.peer} {solver.name}"
        for tol in solver.tolerances:
            start = time.perf_counter()
            coef, intercept = solver.fit(tol)
            seconds = time.perf_counter() - start
            value = loss(y, X @ coef + intercept)
            lowest = min(lowest, value)
            if value <= lowest * (1 + SAME_LOSS):
                once[name], calls[name] = seconds, partial(solver.fit, tol)
                break
            # A tighter tolerance would only be slower still.
            if seconds > max(0.2, 2 * min(once.values(), default=math.inf)):
                break
    # Only those that might be the fastest are worth timing again.
    quick = max(0.1, 1.5 * min(once.values(), default=0))
    calls = {name: call for name, call in calls.items() if once.get(name, 0) < min(quick, 2)}
    times = once | {
        n: min(t, once.get(n, t)) for n, t in best_seconds(calls, 2, pause=PAUSE).items()
    }
    best: dict[str, tuple[float, str]] = {}
    for name in sorted(once, key=times.__getitem__):
        peer, method = name.split()
        best.setdefault(peer, (times[name], method))
    return times["ours"], best, own / lowest - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(LOSSES), default=list(LOSSES))
    parser.add_argument("--most-rows", type=int, default=2_000_000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers warn at the tolerances that they don't reach.
    table = Table("Fit", "fusedloss", *PEERS, "Speed-up", "Target", "Excess loss")
    ratios = []
    for model in options.models:
        for rows, columns, layout in QUANTILE_SHAPES if model == "quantile" else SHAPES:
            if rows > options.most_rows:
                continue
            ours, best, excess = compare(model, *make_data(model, rows, columns, layout))
            shown = [f"{duration(best[p][0])}, {best[p][1]}" if p in best else "–" for p in PEERS]
            result = ["–", "–"]
            if best:
                ratios.append(ratio := min(best.values())[0] / ours)
                result = [f"{ratio:.1f}×", verdict(ratio, at_least=3)]
            name = f"{model}, {rows:,} × {columns}, {layout}"
            table.row(name, duration(ours), *shown, *result, f"{excess:.0e}")
    mean = statistics.geometric_mean(ratios)
    table.row("Geometric mean", "", "", "", "", f"{mean:.1f}×", verdict(mean, at_least=8), "")


if __name__ == "__main__":
    main()
