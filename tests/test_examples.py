"""The examples run, and show what they claim to."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / name))["main"]()


@pytest.fixture(scope="module")
def network():
    return run("neural_network.py")


def test_mse_learns_the_mean_and_mae_the_median(network):
    distance = network["skewed_noise"]  # The two statistics are 3.07 apart.
    assert distance["MSE from the mean"] < 0.6
    assert distance["MAE from the median"] < 0.6
    assert distance["MSE from the median"] > 2.5
    assert distance["MAE from the mean"] > 2.5


def test_robust_losses_beat_mse_on_corrupt_labels(network):
    error = network["corrupt_labels"]
    assert error["Huber"] < error["MSE"] / 10
    assert error["LogCosh"] < error["MSE"] / 2


def test_gaussian_nll_learns_a_changing_variance(network):
    assert network["changing_variance"]["error of the standard deviation, %"] < 4


def test_two_heads_cover_nine_tenths(network):
    assert 0.88 <= network["interval"]["coverage"] <= 0.92


def test_each_cure_cuts_or_removes_crossings(network):
    rate = network["crossings"]
    assert rate["no cure"] > 0.05
    assert rate["penalty"] < rate["no cure"] / 3
    assert rate["sorted"] == rate["monotone"] == 0


def test_robust_linear_model_ignores_a_stuck_sensor():
    pytest.importorskip("sklearn")
    fits = run("robust_linear_model.py")
    np.testing.assert_allclose(fits["Huber"], fits["truth"], atol=0.15)
    np.testing.assert_allclose(fits["Tukey"], fits["truth"], atol=0.04)
    assert np.abs(fits["MSE"] - fits["truth"]).max() > 3
