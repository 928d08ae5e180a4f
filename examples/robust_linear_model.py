"""Fit a linear model that ignores corrupt labels, with SciPy's optimiser on our gradients."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

import fusedloss as fl

Array = NDArray[np.float64]
TRUE_COEFFICIENTS = np.array([1.0, 2.0, -3.0])


def fit(loss: fl.Loss, features: Array, target: Array, start: Array) -> Array:
    """The coefficients that minimise `loss`."""

    def objective(coefficients: Array) -> tuple[float, Array]:
        value, grad = loss.value_and_grad(target, features @ coefficients)
        return value, features.T @ grad

    coefficients: Array = minimize(objective, start, jac=True).x
    return coefficients


def main() -> dict[str, Array]:
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(2000), rng.normal(size=(2000, 2))])
    target = features @ TRUE_COEFFICIENTS + rng.normal(scale=0.5, size=2000)
    target[:200] = 50.0  # A sensor that sticks.

    # MAE needs no scale, so its residuals can set Huber's.
    rough = fit(fl.MAE(), features, target, np.zeros(3))
    huber = fl.Huber.from_residuals(target, features @ rough)
    fits = {
        "truth": TRUE_COEFFICIENTS,
        "MSE": fit(fl.MSE(), features, target, rough),
        "Huber": fit(huber, features, target, rough),
    }
    for name, coefficients in fits.items():
        print(f"{name:6}", coefficients.round(2))
    return fits


if __name__ == "__main__":
    main()
