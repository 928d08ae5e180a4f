"""What 0.1.0 pickled, besides losses and accumulators, still opens. Never rewrite those files."""

import importlib
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import fusedloss as fl
from fusedloss import metrics


def opened(name):
    return pickle.loads((Path(__file__).parent / "saved" / f"0.1.0-{name}.pickle").read_bytes())


def test_a_diagnosis():
    diagnosis = opened("diagnosis")
    assert (diagnosis.noise, diagnosis.loss, diagnosis.count) == ("gaussian", fl.MSE(), 40)
    assert diagnosis.fits
    assert "a bell with light tails" in str(diagnosis)
    pytest.importorskip("matplotlib").use("agg")
    figure = diagnosis.plot()
    assert len(figure.axes) == 3
    importlib.import_module("matplotlib.pyplot").close(figure)


def test_a_report():
    report = opened("report")
    assert report.ok
    assert "MAE() agrees with the reference" in str(report)


def test_functions():
    *scorers, evaluate, validate, diagnose, coverage, value, method = opened("functions")
    assert scorers == [getattr(metrics, name) for name in metrics.__all__]
    assert (evaluate, validate, diagnose) == (fl.evaluate, fl.validate, fl.diagnose)
    assert (coverage, value) == (fl.quantiles.coverage, fl.reference.value)
    assert method([1], [3])[0] == 4


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_objectives_and_metrics(library):
    pytest.importorskip(library)
    adapter = importlib.import_module(f"fusedloss.{library}")
    *objectives, metric = opened(library)
    assert objectives == [adapter.Objective(each.loss) for each in objectives]
    assert metric == adapter.Metric(metric.loss, metric.__name__)


def test_pytorch():
    torch = pytest.importorskip("torch")
    module, mse_loss, _ = opened("torch")
    assert module(torch.tensor([1.0, 3.0]), torch.zeros(2)) == 4.5
    assert mse_loss(torch.tensor([3.0]), torch.zeros(1)) == 9


def test_new_pickles_name_no_private_module():
    accumulator = fl.Accumulator({"mae": fl.MAE()}).update(np.ones(2), np.ones(2))
    things = [fl.Huber(2), fl.Huber, accumulator, fl.evaluate, fl.validate, metrics.r2_score]
    stored = pickle.dumps(things)
    texts = [text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)]
    assert not [text for text in texts if text.startswith("fusedloss._")]
    assert pickle.loads(stored)[:2] == things[:2]
