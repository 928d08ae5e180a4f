"""Held-out loss of `train` over that of the library's built-in objective, across a grid.

Both sides get the same data and settings, and one thread. The target is a ratio of at most 1.05.
The whole grid takes hours, so `--sample N` runs N settings of it, drawn with `--seed`.
"""

import argparse
import itertools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import xgboost
from numpy.typing import NDArray

import fusedloss as fl
import fusedloss.lightgbm
import fusedloss.xgboost
from timing import Table

Array = NDArray[Any]
Draw = Callable[[Array, np.random.Generator], Array]

TARGET = 1.05
HELD_OUT_ROWS = 20_000
ROUNDS = 100
LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
UNITS = (1e-8, 1e-4, 1.0, 1e4, 1e8)
ROWS = (500, 2_000, 10_000, 100_000)
TREES: dict[str, dict[str, dict[str, Any]]] = {
    "default": {"xgboost": {}, "lightgbm": {}},
    "small": {"xgboost": {"max_depth": 3, "eta": 0.1}, "lightgbm": {"num_leaves": 8}},
}


def noisy(signal: Array, rng: np.random.Generator) -> Array:
    return signal + 0.4 * rng.normal(size=len(signal))


def tied(share: float, sign: int) -> Draw:
    """Labels of which `share` are at the bottom, or with a negative `sign` at the top."""

    def draw(signal: Array, rng: np.random.Generator) -> Array:
        latent = noisy(signal, rng)
        excess = np.maximum(latent - np.quantile(latent, share), 0)
        return excess if sign > 0 else 10 - excess

    return draw


def delays(signal: Array, rng: np.random.Generator) -> Array:
    """Whole minutes: most are a little early, and a few are hours late."""
    late = rng.uniform(size=len(signal)) < 1 / (1 + np.exp(1.2 - signal))
    lateness = late * rng.lognormal(3.3 + 0.3 * signal, 1)
    return np.round(rng.normal(-3, 4, len(signal)) + lateness)


LABELS: dict[str, Draw] = {
    "smooth": lambda signal, rng: 10 + noisy(signal, rng),
    "skewed": lambda signal, rng: rng.lognormal(signal, 0.8),
    "heavy-tailed": lambda signal, rng: signal + 0.4 * rng.standard_t(2, len(signal)),
    "delays": delays,
    **{f"{share:.0%} at the bottom": tied(share, 1) for share in (0.5, 0.8, 0.95)},
    **{f"{share:.0%} at the top": tied(share, -1) for share in (0.5, 0.8, 0.95)},
    "counts": lambda signal, rng: rng.poisson(3 * np.exp(signal)),
    "rare counts": lambda signal, rng: rng.poisson(0.05 * np.exp(signal)),
}
SIGNED = {"heavy-tailed", "delays"}
WITH_ZEROS = {name for name in LABELS if "bottom" in name or "counts" in name}


class Setting(NamedTuple):
    library: str
    loss: fl.Loss
    labels: str
    unit: float
    rows: int
    trees: str


class BuiltIn(NamedTuple):
    """Each library's parameters for a loss, and the labels outside its domain."""

    xgboost: dict[str, Any] | None
    lightgbm: dict[str, Any] | None
    excluded: set[str]


def built_in(unit: float) -> dict[fl.Loss, BuiltIn]:
    def named(
        in_xgboost: str | None, in_lightgbm: str | None, *excluded: set[str], **shared: float
    ) -> BuiltIn:
        both = (name and {"objective": name, **shared} for name in (in_xgboost, in_lightgbm))
        return BuiltIn(*both, set().union(*excluded))

    return {
        fl.MSE(): named("reg:squarederror", "l2"),
        fl.MAE(): named("reg:absoluteerror", "l1"),
        fl.Huber(unit): named(None, "huber", alpha=unit),
        fl.Fair(unit): named(None, "fair", fair_c=unit),
        fl.PseudoHuber(unit): named("reg:pseudohubererror", None, huber_slope=unit),
        fl.MAPE(eps=1): named(None, "mape"),
        fl.MSLE(): named("reg:squaredlogerror", None, SIGNED),
        fl.Poisson("log"): named("count:poisson", "poisson", SIGNED),
        fl.Tweedie(1.5, "log"): named("reg:tweedie", "tweedie", SIGNED),
        fl.Tweedie(2, "log"): named("reg:gamma", "gamma", SIGNED, WITH_ZEROS),
        **{
            fl.Pinball(level): BuiltIn(
                {"objective": "reg:quantileerror", "quantile_alpha": level},
                {"objective": "quantile", "alpha": level},
                set(),
            )
            for level in LEVELS
        },
    }


def grid() -> list[Setting]:
    return [
        Setting(library, loss, labels, unit, rows, trees)
        for library, unit in itertools.product(("xgboost", "lightgbm"), UNITS)
        for loss, theirs in built_in(unit).items()
        for labels, rows, trees in itertools.product(LABELS, ROWS, TREES)
        if getattr(theirs, library) and labels not in theirs.excluded
    ]


def data(setting: Setting) -> tuple[Array, Array, Array, Array]:
    """Features and labels to train on, and to hold out. Two of five features are noise."""
    rng = np.random.default_rng(zlib.crc32(repr(setting[2:5]).encode()))
    x = rng.uniform(size=(setting.rows + HELD_OUT_ROWS, 5)).astype(np.float32)
    signal = 2.4 * (x[:, 0] - 0.5) + 0.7 * np.sin(6 * x[:, 1]) + 2 * (x[:, 0] - 0.5) * x[:, 2]
    y = (LABELS[setting.labels](signal, rng) * setting.unit).astype(np.float32)
    return x[: setting.rows], y[: setting.rows], x[setting.rows :], y[setting.rows :]


def held_out_loss(setting: Setting, *, ours: bool) -> float:
    library, loss = setting.library, setting.loss
    x, y, x_test, y_test = data(setting)
    params = {"nthread": 1, **TREES[setting.trees][library]}
    theirs = getattr(built_in(setting.unit)[loss], library)
    if library == "xgboost":
        module, adapter, rows = xgboost, fusedloss.xgboost, xgboost.DMatrix(x, y, nthread=1)
        predict = "inplace_predict"
    else:
        module, adapter, rows = lightgbm, fusedloss.lightgbm, lightgbm.Dataset(x, y)
        predict, params = "predict", params | {"verbose": -1}
    if ours:
        model = adapter.train(loss, params, rows, ROUNDS)
    else:
        model = module.train(params | theirs, rows, ROUNDS)
    return judged(loss, y_test, getattr(model, predict)(x_test))


def judged(loss: fl.Loss, y: Array, predictions: Array) -> float:
    """A likelihood is judged by its deviance, whose 0 at a perfect fit gives a ratio meaning."""
    y, predictions = y.astype(float), predictions.astype(float)
    if not np.isfinite(predictions).all():
        return np.inf
    if isinstance(loss, fl.Poisson | fl.Tweedie):
        return fl.Tweedie(getattr(loss, "power", 1))(y, np.maximum(predictions, 1e-300))
    return loss(y, np.maximum(predictions, -1 + 1e-6) if loss == fl.MSLE() else predictions)


def ratio(setting: Setting) -> float:
    ours, theirs = (held_out_loss(setting, ours=each) for each in (True, False))
    return 1.0 if ours == theirs else ours / theirs if theirs else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="how many settings to run; by default, all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--most-rows", type=int, default=max(ROWS))
    options = parser.parse_args()
    fl.set_num_threads(1)
    settings = [each for each in grid() if each.rows <= options.most_rows]
    order = np.random.default_rng(options.seed).permutation(len(settings))[: options.sample]
    print(f"{len(order):,} of {len(settings):,} settings. Those above {TARGET}:")
    missed = Table("loss", "library", "labels", "unit", "rows", "trees", "ratio")
    ratios: dict[tuple[str, str], list[float]] = {}
    for setting in (settings[i] for i in order):
        library, loss, labels, unit, rows, trees = setting
        found = ratio(setting)
        ratios.setdefault((type(loss).__name__, library), []).append(found)
        if found > TARGET:
            missed.row(loss, library, labels, f"{unit:g}", f"{rows:,}", trees, f"{found:.3f}")

    summary = Table("loss", "library", "settings", "misses", "median", "worst", first_width=12)
    everything = [found for each in ratios.values() for found in each]
    for names, each in [*sorted(ratios.items()), (("All", "both"), everything)]:
        misses = sum(found > TARGET for found in each)
        summary.row(*names, len(each), misses, f"{np.median(each):.3f}", f"{max(each):.3f}")


if __name__ == "__main__":
    main()
