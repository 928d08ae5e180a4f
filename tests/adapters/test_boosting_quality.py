"""A quick part of the sweep in bench/boosting_quality.py."""

import runpy
from pathlib import Path

import pytest

import fusedloss as fl

from .boosters import libraries

BENCH = Path(__file__).parents[2] / "bench"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCH)
    SWEEP = runpy.run_path(str(BENCH / "boosting_quality.py"))


@libraries
@pytest.mark.parametrize(
    ("loss", "labels", "unit"),
    [
        (fl.MAE(), "80% at the bottom", 1e-8),
        (fl.MAE(), "heavy-tailed", 1e8),
        (fl.Pinball(0.01), "smooth", 1e8),
        (fl.Pinball(0.05), "50% at the bottom", 1.0),
        (fl.Pinball(0.25), "counts", 1e-4),
        (fl.Pinball(0.5), "95% at the top", 1e4),
        (fl.Pinball(0.95), "skewed", 1e-8),
        (fl.Pinball(0.99), "delays", 1.0),
        (fl.MSE(), "skewed", 1e-8),
        (fl.Poisson("log"), "rare counts", 1.0),
        (fl.Tweedie(1.5, "log"), "80% at the bottom", 1.0),
        (fl.Tweedie(2, "log"), "skewed", 1e4),
    ],
    ids=str,
)
def test_within_five_percent_of_the_built_in_objective(library, loss, labels, unit):
    setting = SWEEP["Setting"](library, loss, labels, unit, 2000, "small")
    assert SWEEP["ratio"](setting) <= 1.05
