"""The six functions, against torch.nn.functional."""

import inspect
import itertools
import math
import warnings

import pytest

torch = pytest.importorskip("torch")
ft = pytest.importorskip("fusedloss.torch")
F = torch.nn.functional

VARIANTS = [
    ("mse_loss", {}),
    ("l1_loss", {}),
    ("huber_loss", {"delta": 0.4}),
    ("smooth_l1_loss", {"beta": 0.4}),
    ("smooth_l1_loss", {"beta": 0.0}),
    *[
        ("poisson_nll_loss", {"log_input": log_input, "full": full, "eps": 0.01})
        for log_input, full in itertools.product((True, False), repeat=2)
    ],
    ("gaussian_nll_loss", {}),
    ("gaussian_nll_loss", {"full": True, "eps": 1.0}),
]
NAMES = sorted({name for name, _ in VARIANTS})
WEIGHTED = ["mse_loss", "l1_loss", "huber_loss"]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
variants = pytest.mark.parametrize(("name", "keywords"), VARIANTS, ids=str)
names = pytest.mark.parametrize("name", NAMES)
reductions = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
# PyTorch's compilers and tracers use parts of PyTorch that it has deprecated.
compiling = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def draw(shape=(7, 3), dtype=torch.float64, seed=0):
    values = torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    return (values * 3 + 0.1).to(dtype)


def operands(name, shape=(7, 3), dtype=torch.float64):
    return [draw(shape, dtype, seed) for seed in range(3 if name == "gaussian_nll_loss" else 2)]


def outcome(module, name, tensors, keywords, wanted=(0, 2)):
    """The value, and gradients for an incoming gradient that is not 1."""
    tensors = [x.detach() if torch.is_tensor(x) else x for x in tensors]
    leaves = [x.requires_grad_() for i, x in enumerate(tensors) if i in wanted]
    value = getattr(module, name)(*tensors, **keywords)
    return value, *torch.autograd.grad(value, leaves, draw(value.shape, value.dtype, 9))


def assert_match(name, tensors, keywords, wanted=(0, 2)):
    ours, theirs = (outcome(module, name, tensors, keywords, wanted) for module in (ft, F))
    tight = {"rtol": 1e-11, "atol": 1e-13} if ours[1].dtype is torch.float64 else {}
    torch.testing.assert_close(ours, theirs, equal_nan=True, **tight)
    return ours[0]


def is_fused(value):
    return "Fused" in value.grad_fn.name()


@names
def test_signature(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (ft, F))
    assert [(p.name, p.kind, p.default) for p in ours.values()] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]


@variants
@reductions
@pytest.mark.parametrize("shape", [(), (1,), (7, 3), (9000,), (400, 330)], ids=str)
def test_values_and_gradients(name, keywords, reduction, shape):
    keywords = {**keywords, "reduction": reduction}
    assert is_fused(assert_match(name, operands(name, shape), keywords))
    assert is_fused(assert_match(name, operands(name, shape, torch.float32), keywords))
    for wanted in [(0, 1, 2), (1,)]:
        assert_match(name, operands(name, shape), keywords, wanted)


@variants
@reductions
def test_gradcheck(name, keywords, reduction):
    keywords = {**keywords, "reduction": reduction, "eps": 1e-3} if "eps" in keywords else keywords
    tensors = [x.requires_grad_() for x in operands(name, (2, 2))]
    tensors[1].requires_grad_(name != "poisson_nll_loss")

    def function(*tensors):
        return getattr(ft, name)(*tensors, **{"reduction": reduction, **keywords})

    assert torch.autograd.gradcheck(function, tensors, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, tensors)


def test_create_graph_with_a_target_computed_from_the_input():
    def second_derivative(module):
        x = draw().requires_grad_()
        (first,) = torch.autograd.grad(module.mse_loss(x, x.sin()), x, create_graph=True)
        return first, torch.autograd.grad(first.square().sum(), x)

    torch.testing.assert_close(second_derivative(ft), second_derivative(F))


@variants
@reductions
@pytest.mark.parametrize("shape", [(0,), (3, 0)], ids=str)
def test_empty(name, keywords, reduction, shape):
    assert_match(name, operands(name, shape), {**keywords, "reduction": reduction})


@names
def test_strided_tensors(name):
    tensors = operands(name, (6, 4, 5))
    assert is_fused(assert_match(name, [x.permute(2, 0, 1)[::2] for x in tensors], {}))
    assert is_fused(assert_match(name, [tensors[0][0].expand(6, 4, 5), *tensors[1:]], {}))


@pytest.mark.parametrize("name", WEIGHTED)
@reductions
@pytest.mark.parametrize("weight", [draw(seed=5), draw(seed=5) > 1, draw(seed=5).int()])
def test_weights(name, reduction, weight):
    keywords = {"reduction": reduction, "weight": weight}
    assert is_fused(assert_match(name, operands(name), keywords, (0, 1)))


@pytest.mark.parametrize("name", WEIGHTED)
@reductions
def test_unusual_weights(name, reduction):
    x, y = operands(name)
    weight = draw(seed=5).requires_grad_()
    ours, theirs = (
        torch.autograd.grad(
            getattr(m, name)(x, y, reduction=reduction, weight=weight).sum(), weight
        )
        for m in (ft, F)
    )
    torch.testing.assert_close(ours, theirs)
    assert_match(name, [x, y], {"reduction": reduction, "weight": torch.zeros_like(x)})
    for bad_weight, bad_target in [(0, math.nan), (0, math.inf), (math.nan, 1), (math.inf, 1)]:
        weight = draw(seed=5)
        weight[0, 0], y[0, 0] = bad_weight, bad_target
        assert_match(name, [x, y], {"reduction": reduction, "weight": weight})


@pytest.mark.parametrize("name", WEIGHTED)
def test_refused_weights(name):
    x, y = operands(name, (3,))
    with pytest.raises(ValueError, match="negative"):
        getattr(ft, name)(x, y, weight=torch.tensor([math.nan, 2, -1]))
    with pytest.raises(ValueError, match="same size"):
        getattr(ft, name)(x, y, weight=torch.ones(1))
    with pytest.raises(RuntimeError, match="negative"):
        torch.vmap(lambda w: getattr(ft, name)(x, y, weight=w))(-torch.ones(2, 3))


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss", "smooth_l1_loss", "poisson_nll_loss"])
@pytest.mark.parametrize(("size_average", "reduce"), [(False, None), (None, False), (True, True)])
def test_legacy_reductions(name, size_average, reduce):
    with pytest.warns(UserWarning, match="size_average and reduce") as caught:
        assert_match(name, operands(name), {"size_average": size_average, "reduce": reduce})
    assert len(caught) == 2


@variants
@reductions
@pytest.mark.parametrize("shapes", [((7, 3), (3,)), ((7, 1), (7, 3)), ((1, 3), (3,)), ((7, 3), ())])
def test_broadcasting(name, keywords, reduction, shapes):
    tensors = operands(name, shapes[0])
    tensors[1] = draw(shapes[1], seed=1)
    extras = [{}, {"weight": draw(shapes[0], seed=5)}] if name in WEIGHTED else [{}]
    for extra, wanted in itertools.product(extras, [(0, 2), (0, 1, 2)]):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert_match(name, tensors, {**keywords, **extra, "reduction": reduction}, wanted)
        assert len(caught) == (0 if "nll" in name else 2)


@names
def test_a_column_against_a_vector_is_refused(name):
    tensors = operands(name, (4, 1))
    tensors[1] = draw((4,))
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(4,\)"):
        getattr(ft, name)(*tensors)


@names
@reductions
@pytest.mark.parametrize("autocast", [False, True])
def test_dtypes(name, reduction, autocast):
    for first, second in itertools.product(FLOATS, [*FLOATS, torch.int64]):
        tensors = operands(name, dtype=first)
        tensors[1] = tensors[1].to(second)
        keywords = {"reduction": reduction}
        with torch.autocast("cpu", enabled=autocast):
            dtype = getattr(F, name)(*tensors, **keywords).dtype
            value, *gradients = outcome(ft, name, tensors, keywords)
        leaves = [x.detach().double().requires_grad_() for x in tensors]
        exact = getattr(F, name)(*leaves, **keywords)
        exact.backward(draw(value.shape, dtype, 9).double())
        torch.testing.assert_close(value, exact.to(dtype))
        torch.testing.assert_close(gradients, [x.grad.to(first) for x in leaves[::2]])


@variants
@reductions
@pytest.mark.parametrize(
    "point", [(math.nan, 1), (1, math.nan), (math.inf, math.inf), (1, -1), (-1, 2), (-1, 0), (0, 0)]
)
def test_values_outside_the_domain_pass_through(name, keywords, reduction, point):
    tensors = operands(name, (5,))
    tensors[0][2], tensors[1][2] = point
    keywords = {**keywords, "reduction": reduction}
    is_absolute = name == "l1_loss" or keywords.get("beta") == 0
    if is_absolute and any(map(math.isnan, point)):
        ours, theirs = (outcome(module, name, tensors, keywords) for module in (ft, F))
        theirs[1][2] = math.nan  # PyTorch's sign(NaN) is 0, which hides it.
        torch.testing.assert_close(ours, theirs, equal_nan=True)
    else:
        assert_match(name, tensors, keywords)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        *[(name, {"reduction": "median"}) for name in NAMES],
        ("huber_loss", {"delta": 0.0}),
        ("smooth_l1_loss", {"beta": -1.0}),
    ],
)
def test_bad_arguments_raise_what_pytorch_raises(name, keywords):
    errors = []
    for module in (ft, F):
        with pytest.raises((ValueError, RuntimeError)) as caught:
            getattr(module, name)(*operands(name), **keywords)
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


@reductions
@pytest.mark.parametrize("var", [0.7, 0.0, draw((4, 3)), draw((4, 1, 2)), torch.zeros(4, 3, 2)])
def test_forms_of_the_variance(reduction, var):
    tensors = [draw((4, 3, 2)), draw((4, 3, 2), seed=1), var]
    wanted = (0, 1)
    if torch.is_tensor(var):
        tensors[2], wanted = var.double(), (0, 1, 2)
    assert is_fused(assert_match("gaussian_nll_loss", tensors, {"reduction": reduction}, wanted))


@pytest.mark.parametrize(
    "var", [-1.0, torch.tensor([[math.nan, -1]] * 3), torch.ones(2), torch.ones(1, 1)]
)
def test_refused_variances(var):
    for module in (ft, F):
        with pytest.raises(ValueError, match=r"var (has negative|is of incorrect size)"):
            module.gaussian_nll_loss(torch.ones(3, 2), torch.ones(3, 2), var)


def test_accidents_stay_fixed():
    residuals = torch.zeros(100, dtype=torch.float16)
    residuals[0] = 300
    assert ft.mse_loss(residuals, torch.zeros_like(residuals)) == 900
    small, large = torch.tensor([[10], [200]], dtype=torch.uint8)
    assert ft.l1_loss(small, large, reduction="sum") == 190
    counts = torch.tensor([1e7])
    value = ft.poisson_nll_loss(counts, counts, log_input=False, full=True)
    assert value.item() == pytest.approx(math.log(2e7 * math.pi) / 2, rel=1e-6)
    assert ft.poisson_nll_loss(torch.zeros(3), torch.zeros(3), log_input=False) == 0


@reductions
def test_a_good_gaussian_fit_keeps_its_digits(reduction):
    value = ft.gaussian_nll_loss(torch.tensor([1e-4]), torch.zeros(1), 1.0, reduction=reduction)
    assert value.item() == pytest.approx(5e-9, rel=1e-6, abs=0)


@names
@reductions
def test_retain_graph(name, reduction):
    def gradients(module):
        tensors = operands(name)
        x = tensors[0].requires_grad_()
        value = getattr(module, name)(*tensors, reduction=reduction).sum()
        value.backward(retain_graph=True)
        x.grad.mul_(5)
        (value * 3).backward(retain_graph=True)
        value.backward()
        with pytest.raises(RuntimeError, match="second time"):
            value.backward()
        return x.grad

    torch.testing.assert_close(gradients(ft), gradients(F))


@reductions
def test_edits_after_forward(reduction):
    x, y = operands("mse_loss")
    expected = torch.autograd.grad(F.mse_loss(x.requires_grad_(), y, reduction=reduction).sum(), x)
    value = ft.mse_loss(x, y, reduction=reduction)
    value *= 2
    y += 1
    torch.testing.assert_close(torch.autograd.grad(value.sum() / 2, x, retain_graph=True), expected)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        value.sum().backward()


@names
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_gradient_is_computed_without_grad_mode(name, mode, monkeypatch):
    tensors = [x.requires_grad_() for x in operands(name)]
    monkeypatch.delattr("fusedloss.Loss.value_and_grad")
    with mode():
        value = getattr(ft, name)(*tensors)
        torch.testing.assert_close(value, getattr(F, name)(*tensors))
    assert not value.requires_grad


def test_a_target_made_in_inference_mode():
    with torch.inference_mode():
        y = draw(seed=1)
    x = draw().requires_grad_()
    ours, theirs = (torch.autograd.grad(module.l1_loss(x, y), x) for module in (ft, F))
    torch.testing.assert_close(ours, theirs)


@names
@compiling
def test_transforms(name):
    from torch.fx.experimental.proxy_tensor import make_fx

    x, *rest = operands(name, (4,))

    def results(module):
        def function(x):
            return getattr(module, name)(x, *rest)

        with torch.autograd.forward_ad.dual_level():
            dual = function(torch.autograd.forward_ad.make_dual(x, torch.ones_like(x)))
            tangent = torch.autograd.forward_ad.unpack_dual(dual).tangent
        with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):
            traced = torch.jit.trace(function, x)
        return (
            torch.func.grad(function)(x),
            torch.vmap(function)(torch.stack([x, 2 * x])),
            torch.autograd.functional.hessian(function, x, vectorize=True),
            make_fx(function, _error_on_data_dependent_ops=False)(x)(2 * x),
            traced(2 * x),
            tangent,
        )

    torch.testing.assert_close(results(ft), results(F))


@compiling
@pytest.mark.parametrize("name", [name for name in NAMES if name != "gaussian_nll_loss"])
def test_compile_makes_one_graph(name):
    x, y = operands(name)
    keywords = {"weight": draw(seed=5)} if name in WEIGHTED else {}
    compiled = torch.compile(getattr(ft, name), backend="aot_eager", fullgraph=True)
    ours, theirs = (f(x.requires_grad_(), y, **keywords) for f in (compiled, getattr(F, name)))
    torch.testing.assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(theirs, x))


def test_other_tensors_go_to_pytorch():
    class Tagged(torch.Tensor):
        pass

    x, y = operands("mse_loss")
    assert ft.mse_loss(x.to("meta"), y.to("meta"), weight=x.to("meta")).is_meta
    assert type(ft.mse_loss(x.as_subclass(Tagged), y)) is Tagged
    torch.testing.assert_close(ft.l1_loss(x * 1j, y * 1j), F.l1_loss(x, y))


@variants
def test_another_default_device(name, keywords):
    tensors = operands(name)
    with torch.device("meta"):
        value = getattr(ft, name)(*tensors, **keywords)
    torch.testing.assert_close(value, getattr(F, name)(*tensors, **keywords))
