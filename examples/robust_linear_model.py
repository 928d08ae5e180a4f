"""Fit a linear model that ignores corrupt labels. It needs scikit-learn."""

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
from fusedloss.linear import Regressor

TRUE_INTERCEPT, TRUE_COEFFICIENTS = 1.0, np.array([2.0, -3.0])


def main() -> dict[str, NDArray[np.float64]]:
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 2))
    target = TRUE_INTERCEPT + features @ TRUE_COEFFICIENTS + rng.normal(scale=0.5, size=2000)
    target[:200] = 50.0  # A sensor that sticks.

    # MAE needs no scale, so its residuals can set the others'.
    rough = Regressor(fl.MAE()).fit(features, target)
    huber = fl.Huber.from_residuals(target, rough.predict(features))
    # Huber limits an outlier's pull. Tukey's loss, at the same efficiency, removes it.
    tukey = fl.Tukey(c=huber.delta * 4.685 / 1.345)

    fits = {"truth": np.append(TRUE_INTERCEPT, TRUE_COEFFICIENTS)}
    for name, loss in {"MSE": fl.MSE(), "Huber": huber, "Tukey": tukey}.items():
        model = Regressor(loss).fit(features, target)
        fits[name] = np.append(model.intercept_, model.coef_)
    for name, coefficients in fits.items():
        print(f"{name:6}", coefficients.round(2))
    return fits


if __name__ == "__main__":
    main()
