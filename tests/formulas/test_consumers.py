"""Formulas and sums in all that takes a loss."""

import importlib

import numpy as np
import pytest

import fusedloss as fl
from formulas.recipes import recipe

RNG = np.random.default_rng(0)
SIDE = RNG.integers(0, 2, 6000)
X = SIDE[:, None].astype(float)
Y = 50 + 6 * SIDE + RNG.gamma(2, 1, 6000)
P = Y + RNG.normal(size=6000)
COUNTS = RNG.poisson(2 + 4 * SIDE) * (RNG.uniform(size=6000) < 0.8 - 0.3 * SIDE)
RATES = RNG.binomial(3, 0.02 + 0.7 * SIDE) / 3
CENSORED = np.maximum(RNG.normal(0.5 + 2 * SIDE, 1 + SIDE), 0)
MIXED = 0.7 * fl.MSE() + 0.3 * fl.MAE()
LEVELS = (0.1, 0.8)

CASES = {
    "linex": Y,
    "shortage": Y,
    "minkowski": Y,
    "huber_quantile": Y,
    "logistic": RATES,
    "zero_inflated_poisson": COUNTS,
    "tobit": CENSORED,
    "mixed": Y,
    "kinks": Y,
    "tube": Y * 1000,
    "welsch": Y,
    "lopsided": Y,
    "counts": COUNTS,
    "heads": Y,
    "spread": Y,
}
OTHERS = {
    "mixed": MIXED,
    "kinks": fl.MAE() + 4 * fl.Pinball(0.9),
    "tube": fl.Custom(lambda y, p: 1e-6 * (np.maximum(y - p - 300, 0) * 9 + np.maximum(p - y, 0))),
    "welsch": fl.Custom(lambda y, p: -np.expm1(-((p - y) ** 2) / 8)),
    "lopsided": fl.Custom(lambda y, p: np.where(p < y, 3, 1) * np.log1p((p - y) ** 2)),
    "counts": fl.Poisson("log") + fl.Custom(lambda y, p: p**2),
    "heads": fl.Pinball(LEVELS) + fl.Expectile(LEVELS),
    "spread": fl.GaussianNLL("log") + fl.MAE(),
}


def case(name):
    return OTHERS.get(name) or recipe(name), CASES[name]


def mean_loss(loss, y, constants):
    if loss._description.heads:
        return loss(y, np.broadcast_to(constants, (len(y), len(constants))))
    return loss(y, *map(float, np.ravel(constants)))


@pytest.mark.parametrize("name", CASES)
def test_best_constants_are_minima(name):
    optimize = pytest.importorskip("scipy.optimize")
    loss, y = case(name)
    y = y[:1001]
    best = np.ravel(loss.best_constant(y))
    found = optimize.minimize(lambda x: mean_loss(loss, y, x), best + 0.1, method="Nelder-Mead")
    assert mean_loss(loss, y, best) <= found.fun + 1e-12 * abs(found.fun)


def test_best_constants_that_have_a_formula():
    assert recipe("shortage").best_constant(Y[:1001]) == np.quantile(
        Y[:1001], 5 / 6, method="inverted_cdf"
    )
    assert recipe("linex").best_constant(Y) == pytest.approx(-2 * np.log(np.mean(np.exp(-Y / 2))))
    assert (fl.Poisson("log") + fl.Tweedie(1.5, "log")).best_constant(Y) == pytest.approx(
        np.log(Y.mean())
    )
    shares = fl.Custom(lambda y, p: -y * np.log(p) - (1 - y) * np.log1p(-p))
    rates = RATES.reshape(-1, 3)
    np.testing.assert_allclose(shares.best_constant(rates, axis=0), rates.mean(axis=0))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("name", CASES)
def test_boosters_reach_the_loss_s_own_minimum(name, library):
    pytest.importorskip(library)
    pytest.importorskip("sklearn")
    loss, y = case(name)
    own = {"verbose": -1} if library == "lightgbm" else {}
    model = importlib.import_module(f"fusedloss.{library}").Regressor(
        loss, n_jobs=1, n_estimators=100, learning_rate=0.1, **own
    )
    model.fit(X, y)
    found = (
        model.booster_.predict(X, raw_score=True)
        if library == "lightgbm"
        else model.get_booster().inplace_predict(X, predict_type="margin")
    )
    excess = gain = 0
    for side in 0, 1:
        labels = y[side == SIDE]
        least = mean_loss(loss, labels, loss.best_constant(labels))
        excess += mean_loss(loss, labels, found[side == SIDE][0]) - least
        gain += mean_loss(loss, labels, loss.best_constant(y)) - least
    assert excess < 1e-3 * gain


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, p: np.where(p < y, 10 + y - p, p - y), "jumps"),
        (lambda y, p: np.minimum(abs(p - y), 0.1), "flat at"),
    ],
)
def test_boosters_refuse_what_has_no_slope_to_follow(function, cause):
    pytest.importorskip("lightgbm")
    pytest.importorskip("sklearn")
    regressor = importlib.import_module("fusedloss.lightgbm").Regressor
    with pytest.raises(ValueError, match=f"can't train.*odd.*{cause}"):
        regressor(fl.Custom(function, name="odd"), n_jobs=1, verbose=-1).fit(X, Y)


def test_metrics_have_their_own_names():
    pytest.importorskip("xgboost")
    metric = importlib.import_module("fusedloss.xgboost").Metric
    names = [metric(loss).__name__ for loss in (recipe("linex"), *OTHERS.values())]
    assert names[0] == "fusedloss_linex"
    assert len(set(names)) == len(names)


def test_evaluate_beside_a_loss_with_a_link():
    written = fl.Custom(lambda y, p: np.exp(p) - y * p)
    found = fl.evaluate({"a": fl.Poisson("log"), "b": written}, COUNTS, P / 50, groups=SIDE)
    np.testing.assert_allclose(found["a"], found["b"], rtol=1e-13)


@pytest.mark.parametrize("name", ["mixed", "linex"])
def test_dask(name):
    y = pytest.importorskip("dask.array").from_array(Y, 2500)
    loss, _ = case(name)
    value, grad = importlib.import_module("fusedloss.dask").value_and_grad(loss, y, P)
    assert value.compute() == pytest.approx(loss(Y, P))
    np.testing.assert_allclose(grad.compute(), loss.value_and_grad(Y, P)[1])


def test_pytorch():
    torch = pytest.importorskip("torch")
    module = importlib.import_module("fusedloss.torch").Loss
    y, p, a, b = (torch.tensor(each, requires_grad=True) for each in RNG.normal(size=(4, 5)))
    three = fl.Custom(lambda y, p, a, b: np.tanh(a * (p - y)) + b**2 * a)
    assert torch.autograd.gradcheck(module(three + MIXED), (p, y, a, b))
    assert torch.autograd.gradgradcheck(module(recipe("linex")), (p, y))
    with pytest.raises(ValueError, match="no loss of the residual"):
        module(recipe("logistic"))(p, y)


@pytest.mark.parametrize(
    "name", ["linex", "shortage", "huber_quantile", "logistic", "mixed", "kinks", "counts", "heads"]
)
def test_linear_models(name):
    pytest.importorskip("sklearn")
    loss, y = case(name)
    model = importlib.import_module("fusedloss.linear").Regressor(loss).fit(X, y)
    for side in 0, 1:
        labels, found = y[side == SIDE], model.intercept_ + side * model.coef_[..., 0]
        least = mean_loss(loss, labels, loss.best_constant(labels))
        assert mean_loss(loss, labels, found) == pytest.approx(least, rel=1e-6)


def train(library):
    def fit(loss, y):
        pytest.importorskip(library)
        pytest.importorskip("sklearn")
        own = {"verbose": -1} if library == "lightgbm" else {}
        importlib.import_module(f"fusedloss.{library}").Regressor(loss, n_jobs=1, **own).fit(X, y)

    return fit


def fit_linear(loss, y):
    pytest.importorskip("sklearn")
    importlib.import_module("fusedloss.linear").Regressor(loss).fit(X, y)


def undefined(y, p):
    return np.sqrt(y) + (p - y) ** 2


@pytest.mark.parametrize("factor", [None, 2])
@pytest.mark.parametrize(
    ("use", "function"),
    [
        (lambda loss, y: loss(y, P), undefined),
        (lambda loss, y: loss.best_constant(y), undefined),
        (lambda loss, y: fl.evaluate({"a": loss}, y, P), undefined),
        (lambda loss, y: fl.Accumulator({"a": loss}).update(y, P), undefined),
        (fit_linear, undefined),
        (train("xgboost"), undefined),
        (train("lightgbm"), lambda y, p: np.minimum(abs(p - y), 0.1)),
    ],
)
def test_equal_formulas_keep_their_own_names_in_errors(use, function, factor):
    for name in "former", "latter":
        loss = fl.Custom(function, name=name)
        with pytest.raises(ValueError, match=name):
            use(loss if factor is None else factor * loss, -Y)
