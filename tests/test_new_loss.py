"""The documented steps are all that a new loss needs: no consumer keeps a table of losses."""

import importlib
import json
import pickle

import numpy as np
import pytest

import fusedloss as fl
from fusedloss import _cli
from fusedloss._engine._description import (
    Description,
    Estimate,
    Measure,
    Pooling,
    Statistic,
    magnitude,
)
from fusedloss._engine._plan import Plan
from fusedloss._losses.loss import CATALOGUE
from fusedloss.reference._formulas import formula

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(4000, 1))
Y = 500 + 10 * X[:, 0] + RNG.normal(size=4000)
P = 500 + 10 * X[:, 0]


@pytest.fixture
def loss(monkeypatch):
    """A kinked loss, with no parameter or base class in common with those that there are."""

    class Shortfall(fl.Loss):
        __module__, __qualname__ = "fusedloss", "Shortfall"
        odds: float = 4.0

        def _describe(self):
            level = self.odds / (1 + self.odds)
            return Description(
                name="Shortfall",
                pooling=Pooling(magnitude("pinball", level)),
                estimates=Estimate("quantile", (level,)),
                curvature="kinked",
                of_residual=True,
            )

    @formula.register
    def _shortfall(loss: Shortfall, x):
        slope = np.where(x.r < 0, -loss.odds, 1) / (1 + loss.odds) * (x.r != 0)
        return slope * x.r, slope, 0.0

    monkeypatch.setattr(fl, "Shortfall", Shortfall, raising=False)
    yield Shortfall()
    del CATALOGUE["Shortfall"]


def expected(y=Y, p=P):
    return pytest.approx(np.mean(np.maximum(0.8 * (y - p), 0.2 * (p - y))))


def test_calls_and_the_reference(loss):
    assert loss(Y, P) == expected()
    assert fl.validate(loss, Y, P, sample_weight=X[:, 0]).ok
    assert pickle.loads(pickle.dumps(loss)) == loss


def test_best_constant(loss):
    assert np.mean(loss.best_constant(Y) > Y) == pytest.approx(0.8, abs=1e-3)


def test_pipelines_and_stored_state(loss):
    scores = fl.Accumulator({"new": loss, "mae": fl.MAE()}).update(Y, P, groups=Y > 505)
    restored = fl.Accumulator.from_dict(json.loads(json.dumps(scores.to_dict())))
    assert restored.result()["new"][1] == expected(Y[Y > 505], P[Y > 505])


def test_dask(loss):
    y = pytest.importorskip("dask.array").from_array(Y, 1500)
    value, grad = importlib.import_module("fusedloss.dask").value_and_grad(loss, y, P)
    assert value.compute() == expected()
    np.testing.assert_allclose(grad.compute(), loss.value_and_grad(Y, P)[1])


def test_pytorch(loss):
    torch = pytest.importorskip("torch")
    p, y = (torch.tensor(each, requires_grad=True) for each in (P, Y))
    importlib.import_module("fusedloss.torch").Loss(loss)(p, y).backward()
    np.testing.assert_array_equal([p.grad, -y.grad], [loss.value_and_grad(Y, P)[1]] * 2)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_train_it_to_its_own_statistic(loss, library):
    pytest.importorskip(library)
    pytest.importorskip("sklearn")
    quiet = {"verbose": -1} if library == "lightgbm" else {}
    regressor = importlib.import_module(f"fusedloss.{library}").Regressor
    predicted = regressor(loss, n_jobs=1, max_depth=3, **quiet).fit(X, Y).predict(X)
    assert np.mean(predicted > Y) == pytest.approx(0.8, abs=0.03)
    assert np.std(predicted - P) < 0.4


def test_the_command(loss, capsys):
    for command in "check", "bench":
        assert _cli.main([command, "--losses", "Shortfall(9)", "--sizes", "99", "--json"]) == 0
        assert "Shortfall(odds=9)" in capsys.readouterr().out


def test_a_description_has_no_default_curvature():
    with pytest.raises(TypeError, match="curvature"):
        Description(
            name="New", pooling=Pooling(magnitude("absolute")), estimates=Estimate("median")
        )


@pytest.mark.parametrize(
    ("statistic", "cause"),
    [
        (Statistic("huber"), "takes 2 parameters, not 0"),
        (Statistic("absolute", (1.0,)), "takes 0 parameters, not 1"),
        (Statistic("pinball_heads"), "needs levels"),
        (Statistic("absolute", levels=(0.5,)), "takes no levels"),
        (Statistic("absent"), "no kernel absent"),
    ],
)
def test_a_kernel_checks_what_it_is_given(statistic, cause):
    with pytest.raises(ValueError, match=cause):
        Plan.of(Measure(name="New", pooling=Pooling(statistic)))


@pytest.mark.parametrize("base", [fl.Loss, fl.Huber, fl.GaussianNLL, fl.R2])
def test_users_can_not_subclass(base):
    with pytest.raises(TypeError, match=r"Mine can't subclass a loss.*fusedloss\.Custom"):
        type("Mine", (base,), {})
