"""Predicted arguments by name and as scalars, and errors as data, through every interface."""

import importlib
import math
import pickle
from functools import partial

import numpy as np
import pytest

import fusedloss as fl
from table import CASES, DIFFERENTIABLE, flatten

Y, P, S = np.random.default_rng(0).uniform(0.5, 2, (3, 40, 3))
NAMED = [(fl.GaussianNLL(), "variance"), (fl.LaplaceNLL(), "scale"), (fl.GaussianCRPS(), "std")]


def through_dask(loss, y, *arrays, **keywords):
    y = pytest.importorskip("dask.array").from_array(np.asarray(y), 7)
    adapter = importlib.import_module("fusedloss.dask")
    return adapter.evaluate({"it": loss}, y, *arrays, **keywords).compute(scheduler="sync")["it"]


def through_torch(loss, y, p, *further, **keywords):
    torch = pytest.importorskip("torch")
    module = importlib.import_module("fusedloss.torch").Loss(loss)
    return module(torch.tensor(p, dtype=torch.float64), y, *further, **keywords).item()


ROUTES = {
    "call": lambda loss, *a, **k: loss(*a, **k),
    "lists": lambda loss, y, *a, **k: loss(np.asarray(y).tolist(), *a, **k),
    "reference": fl.reference.value,
    "evaluate": lambda loss, *a, **k: fl.evaluate({"it": loss}, *a, **k)["it"],
    "groups": lambda loss, *a, **k: fl.evaluate({"it": loss}, *a, groups=[0] * 40, **k)["it"][0],
    "stream": lambda loss, *a, **k: fl.Accumulator({"it": loss}).update(*a, **k).result()["it"],
    "dask": through_dask,
    "torch": through_torch,
}
each_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


@each_route
@pytest.mark.parametrize(("loss", "name"), NAMED)
def test_by_name(route, loss, name):
    expected = pytest.approx(loss(Y, P, S), rel=1e-14)
    assert route(loss, Y, P, **{name: S}) == expected
    assert route(loss, Y, P, third=S) == expected
    assert route(loss, Y, P, None, **{name: 2}) == pytest.approx(loss(Y, P, 2), rel=1e-14)


@each_route
@pytest.mark.parametrize(
    ("loss", "further", "named", "cause"),
    [
        (fl.GaussianNLL(), (), {}, "variance is missing"),
        (fl.GaussianNLL(), (), {"scale": S}, "unexpected keyword argument 'scale'"),
        (fl.GaussianNLL(), (S,), {"variance": S}, "variance was given twice"),
        (fl.GaussianNLL(), (S, S), {}, "pass weights as sample_weight"),
        (fl.MAE(), (S,), {}, "pass weights as sample_weight"),
        (fl.MAE(), (), {"weights": S}, "unexpected keyword argument 'weights'"),
    ],
)
def test_the_wrong_arguments(route, loss, further, named, cause):
    with pytest.raises(TypeError, match=cause):
        route(loss, Y, P, *further, **named)


def test_losses_that_name_one_argument_differently_share_it():
    losses = {"nll": fl.LaplaceNLL(), "crps": fl.GaussianCRPS(), "mae": fl.MAE()}
    expected = fl.evaluate(losses, Y, P, S)
    assert fl.evaluate(losses, Y, P, std=S) == fl.evaluate(losses, Y, P, scale=S) == expected


@each_route
@pytest.mark.parametrize("loss", [fl.Huber(0.3), fl.RMSE(), fl.Pinball([0.1, 0.9])], ids=repr)
def test_a_constant(route, loss):
    whole = np.full(Y.shape + np.shape(getattr(loss, "tau", 0)), 1.1)
    assert route(loss, Y, 1.1) == pytest.approx(loss(Y, whole), rel=1e-14)


@pytest.mark.parametrize("case", [c for c in CASES if c.loss != fl.Correlation()], ids=repr)
@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_agrees_with_the_reference(case, axis, dtype):
    y, _, *further = case.sample((300, 7), dtype)
    weights = np.linspace(0, 2, 300, dtype=dtype)
    report = fl.validate(case.loss, y, 0.75, *further, sample_weight=weights, axis=axis)
    assert report.ok, report


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=repr)
@pytest.mark.parametrize("axis", [None, 0])
def test_derivatives_by_a_constant_are_those_of_its_value(case, axis):
    y, _, *further = case.sample((30, 4))
    step = 1e-6

    def results(constant):
        return flatten(case.loss.value_grad_hess(y, constant, *further, axis=axis))

    here, above, below = results(0.75), results(0.75 + step), results(0.75 - step)
    grad, hess = here[1], here[2 + len(further)]
    assert type(grad) is type(hess) is float
    assert grad == pytest.approx(np.sum(above[0] - below[0]) / (2 * step), rel=1e-6, abs=1e-7)
    assert hess == pytest.approx((above[1] - below[1]) / (2 * step), rel=1e-6, abs=1e-7)


def test_a_constant_takes_the_precision_of_the_target():
    elements = partial(fl.MAE(), reduction="none")
    assert elements(np.float32([1, 2]), 2.5).dtype == np.float32
    assert elements([1, 2], 2.5).tolist() == [1.5, 0.5]
    assert elements(np.float32([0]), 0.1).tolist() == [0.1]
    with pytest.raises(ValueError, match="a scalar's derivative is a float"):
        fl.MAE().value_and_grad([1, 2], 2.5, out=np.empty(2))


def test_the_gradient_by_a_constant_in_dask_and_pytorch():
    loss = fl.RMSE()
    expected = pytest.approx(loss.value_and_grad(Y, 1.1)[1], rel=1e-12)
    y = pytest.importorskip("dask.array").from_array(Y, (7, 2))
    adapter = importlib.import_module("fusedloss.dask")
    assert adapter.value_and_grad(loss, y, 1.1)[1].compute() == expected
    torch = pytest.importorskip("torch")
    constant = torch.tensor(1.1, dtype=torch.float64, requires_grad=True)
    importlib.import_module("fusedloss.torch").Loss(loss)(constant, Y).backward()
    assert constant.grad.item() == expected


@each_route
@pytest.mark.parametrize(
    ("argument", "position", "value"),
    [
        ("y_true", 0, math.nan),
        ("y_pred", 1, math.nan),
        ("variance", 2, -2.0),
        ("sample_weight", 3, -1.0),
    ],
)
def test_an_error_is_data(route, argument, position, value):
    arrays = np.array([Y, P, S, S])
    arrays[position, 31, 2] = value
    with pytest.raises(fl.InputError, match=rf"^{argument}\[31, 2\] is") as caught:
        route(fl.GaussianNLL(), *arrays[:3], sample_weight=arrays[3])
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.argument, error.index, str(error)) == (argument, (31, 2), str(caught.value))
        np.testing.assert_equal(error.value, value)


@pytest.mark.parametrize(
    ("call", "argument", "index"),
    [
        (lambda: fl.GaussianNLL()([1, 2], [1, 2], -1), "variance", ()),
        (lambda: fl.Poisson()([1, 2], -1), "y_pred", ()),
        (lambda: fl.MSE()([1, math.inf], [1, math.inf]), "y_pred", (1,)),
        (lambda: fl.Poisson().best_constant([3, -1]), "y_true", (1,)),
        (
            lambda: fl.evaluate({"mae": fl.MAE()}, [1, 2], [1, 2], groups=["a", None]),
            "groups",
            (1,),
        ),
        (lambda: fl.quantiles.coverage([1, 2], [0, 0], [3, None]), "upper", (1,)),
        (lambda: fl.quantiles.interval_score([1, 2], [None, 0], [3, 3], 0.1), "lower", (0,)),
        (lambda: fl.quantiles.uncross([[1, 2], [None, 3]]), "heads", (1, 0)),
        (lambda: fl.metrics.mean_gamma_deviance([1, 0], [1, 1]), "y_true", (1,)),
        (lambda: fl.metrics.r2_score([1, 2], [1, math.inf]), "y_pred", (1,)),
    ],
)
def test_every_interface_raises_it(call, argument, index):
    importlib.import_module("fusedloss.metrics")
    with pytest.raises(fl.InputError) as caught:
        call()
    assert (caught.value.argument, caught.value.index) == (argument, index)


def test_a_column_name_stays_as_the_user_wrote_it():
    pd = pytest.importorskip("pandas")
    lower = pd.DataFrame({"y_pred_lo": ["1", "2"]})
    with pytest.raises(TypeError, match=r"^lower\['y_pred_lo'\]"):
        fl.quantiles.coverage([1, 2], lower, [3, 3])

    frame = pd.DataFrame({0: [1.0] * 8, 1: pd.Series([1.0] * 7 + ["x"], dtype=object)})
    with pytest.raises(TypeError, match=r"^y_pred\[1\]\[0\].*\n.*starts at row 7"):
        through_dask(fl.MAE(), np.ones((8, 2)), frame)


def test_dask_counts_in_a_transposed_array_own_order():
    xr = pytest.importorskip("xarray")
    pytest.importorskip("dask.array")
    y, p = (xr.DataArray(each.copy(), dims=("time", "site")) for each in (Y, P))
    y[31, 2] = np.nan
    lazy = importlib.import_module("fusedloss.dask").evaluate({"mae": fl.MAE()}, y.T.chunk(2), p)
    with pytest.raises(fl.InputError, match=r"^y_true\[2, 31\]"):
        lazy.compute(scheduler="sync")
