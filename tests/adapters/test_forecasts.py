"""Intervals and ensembles in PyTorch, and in the models that fit each column apart."""

import importlib

import numpy as np
import pytest

import fusedloss as fl
from core.checks import each
from table import FORECASTS

TRAINABLE = [case for case in FORECASTS if not case.is_score]


@each(TRAINABLE)
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_autograd(case, reduction):
    torch = pytest.importorskip("torch")
    module = importlib.import_module("fusedloss.torch").Loss(case.loss, reduction)
    y, p = (torch.tensor(each, requires_grad=True) for each in case.sample((2, 2)))
    assert torch.autograd.gradcheck(module, (p, y))
    assert torch.autograd.gradgradcheck(module, (p, y))
    assert torch.autograd.gradcheck(module, (p[0, 0, 0].detach().requires_grad_(), y))


@each(TRAINABLE)
def test_large_tensors_are_written_in_place(case):
    torch = pytest.importorskip("torch")
    module = importlib.import_module("fusedloss.torch").Loss(case.loss, "none")
    y, p = case.sample(70_000, np.float32)
    value, grad = case.loss.value_and_grad(y, p, reduction="none")
    np.testing.assert_array_equal(module(torch.tensor(p), y), value, strict=False)
    input = torch.tensor(p, requires_grad=True)
    (module(input, y) * torch.tensor(y)).sum().backward()
    np.testing.assert_array_equal(input.grad, grad * y[:, None])


@each(TRAINABLE)
@pytest.mark.parametrize("library", ["linear", "lightgbm", "xgboost"])
def test_models_of_columns_name_the_loss_to_use(case, library):
    pytest.importorskip("sklearn")
    pytest.importorskip("scipy" if library == "linear" else library)
    module = importlib.import_module(f"fusedloss.{library}")
    X, y = np.ones((9, 1)), np.arange(9.0)
    message = rf"{type(case.loss).__name__}.*use Pinball\("
    with pytest.raises((TypeError, ValueError), match=message):
        module.Regressor(case.loss).fit(X, y)
    with pytest.raises((TypeError, ValueError), match=message):
        module.Objective(case.loss, *([X, y] if library == "linear" else []))


@each(FORECASTS)
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_they_are_metrics_of_a_model_with_heads(case, library):
    pytest.importorskip("sklearn")
    pytest.importorskip(library)
    module = importlib.import_module(f"fusedloss.{library}")
    X, y = np.random.default_rng(0).normal(size=(2, 200))
    X, metric, heads = X[:, None], module.Metric(case.loss, "own"), fl.Pinball([0.1, 0.9])
    if library == "lightgbm":
        model = module.Regressor(heads, n_estimators=3, n_jobs=1, verbose=-1)
        history = model.fit(X, y, eval_set=[(X, y)], eval_metric=metric).evals_result_
    else:
        model = module.Regressor(heads, n_estimators=3, n_jobs=1, eval_metric=metric)
        history = model.fit(X, y, eval_set=[(X, y)], verbose=False).evals_result_
    (scores,) = history.values()
    assert scores["own"][-1] == pytest.approx(case.loss(y, model.predict(X)), 1e-4)
