"""Data to fit, and minima found without the regressor."""

import numpy as np
from scipy import optimize, sparse


def features(rows=400, columns=4, seed=0):
    """X, a linear signal of about unit size, and the generator."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) / np.sqrt(columns) + 0.5, rng


def unscaled(X):
    """The same column space, in units from 1e-6 to 1e6 and far from 0."""
    units = np.geomspace(1e-6, 1e6, X.shape[1])
    return (X + 1000) * units


def one_hot(rng, rows, *levels):
    """With every level kept, so each group of columns adds up to the intercept."""
    groups = [sparse.eye_array(n, format="csr")[rng.integers(n, size=rows)] for n in levels]
    return sparse.hstack(groups, format="csr")


def margins(model, X):
    return X @ model.coef_.T + model.intercept_


def objective(model, X, y, *further, sample_weight=None, offset=0):
    value = model.loss(y, margins(model, X) + offset, *further, sample_weight=sample_weight)
    return value + model.alpha / 2 * np.sum(model.coef_**2)


def with_ones(X):
    return sparse.hstack([sparse.csr_array(X), np.ones((X.shape[0], 1))], format="csr")


def least_hinges(A, knots, below, above):
    """The least Σ max(below·r, above·r) for r = A @ coef − knots, from the dual linear program."""
    bounds = np.column_stack(np.broadcast_arrays(below, above, knots)[:2])
    found = optimize.linprog(knots, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=bounds)
    assert found.success
    return -found.fun


def least_pinball(X, y, tau, w=None):
    w = np.full(len(y), 1 / len(y)) if w is None else w / w.sum()
    return least_hinges(with_ones(X), y, -tau * w, (1 - tau) * w)


def least_norm_within(X, y, distance):
    """The least ‖coef‖²/2 that keeps every prediction within `distance` of its target."""
    A = with_ones(X).toarray()
    found = optimize.minimize(
        lambda coef: (coef[:-1] @ coef[:-1] / 2, np.append(coef[:-1], 0)),
        np.linalg.lstsq(A, y)[0],
        jac=True,
        method="SLSQP",
        constraints=optimize.LinearConstraint(A, y - distance, y + distance),
        options={"ftol": 1e-13},
    )
    assert np.abs(A @ found.x - y).max() < distance + 1e-10
    return found.fun


def polished(function, start):
    """The lowest value that searches without derivatives find from `start`."""
    options = {"xatol": 1e-10, "fatol": 1e-14, "maxfev": 1500}
    return optimize.minimize(function, start, method="Nelder-Mead", options=options).fun


def assert_local_minimum(model, X, y, **keywords):
    def function(coef):
        value = model.loss(y, X @ coef[:-1] + coef[-1], **keywords)
        return value + model.alpha / 2 * coef[:-1] @ coef[:-1]

    ours = np.append(model.coef_, model.intercept_)
    assert function(ours) <= polished(function, ours) + 1e-7 * abs(function(ours))
