"""Draws losses.png for choosing.md: `python docs/draw_losses.py`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fusedloss as fl

LOSSES = [
    (fl.HalfSquaredError(), "-"),
    (fl.MAE(), "-"),
    (fl.Huber(1.0), "--"),
    (fl.LogCosh(), "-"),
    (fl.Cauchy(1.0), "-"),
    (fl.Tukey(3.0), "-"),
    (fl.Pinball(0.8), ":"),
]


def main() -> None:
    residual = np.linspace(-4, 4, 800)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    values, gradients = figure.subplots(1, 2)
    for loss, style in LOSSES:
        value, grad = loss.value_and_grad(np.zeros_like(residual), residual, reduction="none")
        values.plot(residual, value, style, label=repr(loss).replace(", crossing_penalty=0.0", ""))
        gradients.plot(residual, grad, style)
    values.set(title="Loss", ylim=(0, 4))
    gradients.set(title="Gradient: how hard one point pulls", ylim=(-2, 2))
    for axes in values, gradients:
        axes.set(xlabel="y_pred − y_true", xlim=(-4, 4))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(Path(__file__).with_name("losses.png"), dpi=110)


if __name__ == "__main__":
    main()
