"""Our losses keep no more of a graph than PyTorch's do, and leave every tensor resizable."""

import functools
import gc
import math

import pytest

import fusedloss as fl

torch = pytest.importorskip("torch")
ft = pytest.importorskip("fusedloss.torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint


def module(loss):
    return lambda *tensors, reduction, **keywords: ft.Loss(loss, reduction)(*tensors, **keywords)


# Each takes the input, the target and one more positive tensor.
CRITERIA = {
    "mse": lambda x, y, _, **k: ft.mse_loss(x, y, **k),
    "l1": lambda x, y, w, **k: ft.l1_loss(x, y, weight=w.detach(), **k),
    "huber": lambda x, y, w, **k: ft.huber_loss(x, y, weight=w.detach(), **k),
    "smooth_l1": lambda x, y, _, **k: ft.smooth_l1_loss(x, y, **k),
    "poisson": lambda x, y, _, **k: ft.poisson_nll_loss(x, y, **k),
    "full_poisson": lambda x, y, _, **k: ft.poisson_nll_loss(x, y, False, True, **k),
    "gaussian": ft.gaussian_nll_loss,
    "module": lambda x, y, w, **k: module(fl.LogCosh())(x, y, sample_weight=w.detach(), **k),
    "two_parameters": module(fl.LaplaceNLL()),
    "scalar_third": lambda x, y, s, **k: module(fl.LaplaceNLL())(x, y, s.mean(), **k),
}
criteria = pytest.mark.parametrize("name", CRITERIA)
reductions = pytest.mark.parametrize("reduction", ["mean", "none"])
# Results are copied into small tensors, and written straight into large ones.
SMALL, LARGE = 7, 140_003


def leaves(size, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    x, y, third = ((torch.rand(size, generator=generator) * 3 + 0.1).to(dtype) for _ in range(3))
    return x.requires_grad_(), y, third.requires_grad_()


def live_tensors(size):
    return sum(type(each) is torch.Tensor and each.shape == (size,) for each in gc.get_objects())


@criteria
@reductions
def test_a_checkpoint_holds_nothing_of_the_inputs_size(name, reduction):
    def chunk(*tensors):
        return CRITERIA[name](*(each * 1 for each in tensors), reduction=reduction).sum()

    tensors = leaves(LARGE)
    gc.collect(1)
    before = live_tensors(LARGE)
    value = checkpoint(chunk, *tensors, use_reentrant=False)
    assert live_tensors(LARGE) <= before
    assert torch.equal(*(torch.autograd.grad(v, tensors[0])[0] for v in (value, chunk(*tensors))))


@criteria
@reductions
@pytest.mark.parametrize("how", ["checkpoint", "offload"])
def test_hooks_change_no_derivative(name, reduction, how):
    def chunk(x, y, third):
        return CRITERIA[name](x.exp().log(), y, third, reduction=reduction).square().sum()

    def hooked(*tensors):
        if how == "checkpoint":
            return checkpoint(chunk, *tensors, use_reentrant=False)
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.tolist, from_list):
            return chunk(*tensors)

    def derivatives(function):
        x, y, third = leaves(SMALL)
        value = function(x, y, third)
        by = functools.partial(torch.autograd.grad, value, [x, third], materialize_grads=True)
        found = [value, by(retain_graph=True), by(retain_graph=True), by(create_graph=True)]
        if name not in ("two_parameters", "scalar_third"):
            found += torch.autograd.grad(found[-1][0].square().sum(), x)
        return found

    from_list = functools.partial(torch.tensor, dtype=torch.float64)
    torch.testing.assert_close(derivatives(hooked), derivatives(chunk), rtol=1e-13, atol=0)


@pytest.mark.parametrize("name", list(CRITERIA)[:7])
@pytest.mark.parametrize(
    "point",
    [
        (math.nan, 1),
        (math.inf, math.inf),
        (math.inf, 1),
        (-math.inf, 0),
        (1, -1),
        (0, 0),
        (1e308, 1),
    ],
)
def test_a_checkpoint_lets_the_same_odd_values_through(name, point):
    x, y, third = leaves(SMALL)
    x.detach()[0], y[0] = point
    plain = functools.partial(CRITERIA[name], reduction="mean")
    values = plain(x, y, third), checkpoint(plain, x, y, third, use_reentrant=False)
    found = [(value, torch.autograd.grad(value, x)) for value in values]
    torch.testing.assert_close(*found, equal_nan=True)


def test_a_score_is_refused_under_hooks_too():
    with pytest.raises(TypeError, match="no gradient"):
        checkpoint(ft.Loss(fl.MaxError()), *leaves(SMALL)[:2], use_reentrant=False)


@criteria
@reductions
@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_every_tensor_can_be_resized(name, reduction, size, dtype):
    x, y, third = leaves(size, dtype)
    with torch.no_grad():
        plain = CRITERIA[name](x, y, third, reduction=reduction)
    value = CRITERIA[name](x, y, third, reduction=reduction)
    value.sum().backward()
    torch.testing.assert_close(plain, value)
    for tensor in x, y, third, plain, value, x.grad, third.grad:
        if tensor is not None:
            tensor.detach().resize_(2 * size)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.T,
        lambda x: x[::2],
        lambda x: x[0].expand(x.shape),
        lambda x: x.half(),
        lambda x: x._neg_view(),
    ],
)
def test_large_results_of_any_layout(make):
    x = make(leaves((900, 300), torch.float32)[0].detach()).requires_grad_()
    y, scale = torch.zeros(x.shape), torch.full((*x.shape, 1), 2.0, requires_grad=True)
    array = x.detach().resolve_neg().clone().numpy()
    expected = fl.LaplaceNLL().value_and_grad(y, array, scale, reduction="none")
    criterion = ft.Loss(fl.LaplaceNLL(), "none")
    by_x, by_scale = torch.autograd.grad(criterion(x, y, scale).sum(), [x, scale])
    with torch.no_grad():
        assert (criterion(x, y, scale).numpy() == expected[0]).all()
    assert (by_x.numpy() == expected[1][0]).all()
    assert (by_scale[..., 0].numpy() == expected[1][1]).all()
