"""`fusedloss.torch.Loss`, for every loss of the table."""

import copy
import functools
import pickle

import numpy as np
import pytest

import fusedloss as fl
from table import CASES, DIFFERENTIABLE

torch = pytest.importorskip("torch")
ft = pytest.importorskip("fusedloss.torch")


def tensors_for(case, shape=(3, 2)):
    y, p, *third = map(torch.from_numpy, case.sample(shape))
    return [p, y, *third]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_value(case):
    arrays, weight = case.sample((5, 2)), np.arange(5.0)
    for reduction in case.reductions:
        module = ft.Loss(case.loss, reduction)
        value = module(*tensors_for(case, (5, 2)), sample_weight=torch.from_numpy(weight))
        expected = case.loss(*arrays, reduction=reduction, sample_weight=weight)
        np.testing.assert_array_equal(value, expected)


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=repr)
def test_gradcheck(case):
    tensors = [x.requires_grad_() for x in tensors_for(case)]
    tensors[1].requires_grad_(case.loss._description.of_residual)
    for reduction in case.reductions:

        def function(*tensors, reduction=reduction):
            return ft.Loss(case.loss, reduction)(*tensors, sample_weight=[1.0, 0.0, 2.5])

        if reduction == "none" and getattr(case.loss, "crossing_penalty", 0):
            with pytest.raises(ValueError, match="crossing_penalty"):
                function(*tensors)
            continue
        assert torch.autograd.gradcheck(function, tensors)
        if len(case.loss._description.predicted) > 1 or case.loss._description.pooling.root:
            first = torch.autograd.grad(function(*tensors).sum(), tensors[0], create_graph=True)
            torch.testing.assert_close(
                first, torch.autograd.grad(function(*tensors).sum(), tensors[0])
            )
            with pytest.raises(RuntimeError, match="no second backward pass"):
                (first[0].sum() + tensors[0].sum()).backward()
        else:
            assert torch.autograd.gradgradcheck(function, tensors)


def test_a_third_derivative_is_an_error():
    x = torch.tensor([0.5, 1.0], requires_grad=True)
    derivative = ft.Loss(fl.LogCosh())(x, torch.zeros(2))
    for _ in range(2):
        (derivative,) = torch.autograd.grad(derivative.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="third derivative"):
        (derivative + x).sum().backward()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_columns_and_scalars_get_gradients_of_their_own_shape(reduction):
    def leaf(*shape):
        values = torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
        return (values + len(shape) + 0.5).requires_grad_()

    huber, gaussian = ft.Loss(fl.Huber(), reduction), ft.Loss(fl.GaussianNLL(), reduction)
    assert torch.autograd.gradcheck(huber, [leaf(4, 1), leaf(4)])
    assert torch.autograd.gradcheck(huber, [leaf(4), leaf(4, 1)])
    for third in (leaf(), leaf(4, 1), 2.0):
        assert torch.autograd.gradcheck(gaussian, [leaf(4), leaf(4, 1).detach(), third])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("shape", [(1, 1, 2), (4, 3, 1), (1, 3, 1)], ids=str)
@pytest.mark.parametrize("loss", [fl.LogCosh(), fl.Expectile([0.2, 0.7])], ids=repr)
def test_weights_may_have_length_one_on_any_axis(loss, shape, reduction):
    torch.manual_seed(0)
    x = torch.rand(4, 3, 2, dtype=torch.float64, requires_grad=True)
    y = torch.rand(
        x.shape[:2] if loss._description.heads else x.shape, dtype=x.dtype, requires_grad=True
    )
    weight = torch.rand(shape)
    criterion = functools.partial(ft.Loss(loss, reduction), sample_weight=weight)
    terms = ft.Loss(loss, "none")(x, y) * weight
    totals = {"none": terms, "sum": terms.sum()}
    totals["mean"] = terms.sum() / weight.double().expand(x.shape).sum()
    torch.testing.assert_close(criterion(x, y), totals[reduction])
    assert torch.autograd.gradcheck(criterion, [x, y])
    assert torch.autograd.gradgradcheck(criterion, [x, y])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_narrow_inputs(dtype):
    x = torch.tensor([320.0, 0], dtype=dtype, requires_grad=True)
    value = ft.Loss(fl.MSE(), "sum")(x, np.zeros(2))
    value.backward()
    torch.testing.assert_close(value, torch.tensor(102400.0))
    torch.testing.assert_close(x.grad, 2 * x.detach())


def test_missing_targets():
    x, y = torch.tensor([3.0, 5.0], requires_grad=True), torch.tensor([1.0, torch.nan])
    with pytest.raises(ValueError, match=r"y_true\[1\] is NaN"):
        ft.Loss(fl.MSE())(x, y)
    ft.Loss(fl.MSE(), nan_policy="omit")(x, y).backward()
    assert x.grad.tolist() == [4, 0]


def test_refusals():
    x, y = torch.ones(3, requires_grad=True), torch.ones(3)
    for loss in (fl.Poisson(), fl.MAPE(), fl.SMAPE(), fl.MSLE(), fl.WAPE()):
        with pytest.raises(ValueError, match="target requires grad"):
            ft.Loss(loss)(y, x)
        with torch.no_grad():
            assert ft.Loss(loss)(y, x) == loss(y, y)
    module = ft.Loss(fl.MSE())
    with pytest.raises(ValueError, match="sample_weight requires grad"):
        module(y, y, sample_weight=x)
    with pytest.raises(TypeError, match="target is on the device meta"):
        module(x, y.to("meta"))
    with pytest.raises(TypeError, match="no gradient"):
        ft.Loss(fl.MaxError())(x, y)
    with pytest.raises(RuntimeError, match=r"torch\.func"):
        torch.func.grad(module)(x, y)
    with pytest.raises(TypeError, match="loss object"):
        ft.Loss(fl.MSE)
    with pytest.raises(ValueError, match="reduction"):
        ft.Loss(fl.MSE(), "median")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The .grad attribute")
def test_compile_runs_the_kernel_between_graphs():
    module = ft.Loss(fl.LogCosh())

    def step(x, y):
        return 3 * module(x.sin(), y)

    compiled = torch.compile(step, backend="aot_eager")
    for start in (0.0, 1.0):
        x, y = torch.linspace(start, 2, 5, requires_grad=True), torch.ones(5)
        ours, eager = (torch.autograd.grad(f(x, y), x) for f in (compiled, step))
        torch.testing.assert_close(ours, eager)


def test_copies():
    module = ft.Loss(fl.Huber(2.0), "sum")
    for other in (pickle.loads(pickle.dumps(module)), copy.deepcopy(module)):
        assert repr(other) == "Loss(Huber(delta=2.0), reduction='sum', nan_policy='raise')"


def train(criterion, outputs):
    torch.manual_seed(0)
    x = torch.rand(2000, 1) * 4 - 2
    y = x[:, 0].sin() + 0.3 * torch.randn(2000)
    model = torch.nn.Sequential(
        torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, outputs)
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(200):
        optimiser.zero_grad()
        criterion(model(x[:1000]), y[:1000]).backward()
        optimiser.step()
    return model(x[1000:]).detach(), y[1000:]


def test_a_network_learns_quantiles():
    heads, y = train(ft.Loss(fl.Pinball([0.1, 0.9])), 2)
    assert ((heads[:, 0] < y) & (y < heads[:, 1])).float().mean() == pytest.approx(0.8, abs=0.04)
    assert (heads[:, 1] - heads[:, 0]).mean() == pytest.approx(2 * 1.2816 * 0.3, rel=0.1)


def test_a_network_trains_as_it_does_with_pytorch():
    ours, theirs = (
        train(lambda out, y, m=m: m.gaussian_nll_loss(out[:, 0], y, out[:, 1].exp()), 2)[0]
        for m in (ft, torch.nn.functional)
    )
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)
    assert ours[:, 1].exp().sqrt().mean() == pytest.approx(0.3, rel=0.1)
