import warnings

import numpy as np
import pytest

import fusedloss as fl
from inputs.checks import MSE, address, reads_as, refused

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64"]
)
def test_tensors_of_any_layout_are_views(dtype):
    clean = (np.arange(12) % 5).reshape(3, 4).astype("float32" if dtype == "bfloat16" else dtype)
    tensor = torch.tensor(clean).to(getattr(torch, dtype))
    for given, expected in [
        (tensor, clean),
        (tensor.T[1::2], clean.T[1::2]),
        (tensor[1].expand(2, 4), clean[[1, 1]]),
        (tensor[1, 2], clean[1, 2]),
    ]:
        reads_as(given, expected)
        assert address(given) == given.data_ptr()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn])
def test_a_tensor_that_requires_grad_is_read_as_if_detached(dtype):
    leaf = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
    tensor = (leaf * 2).to(dtype)
    reads_as(tensor, np.float32([2, 4]))
    reads_as([tensor, tensor], np.float32([[2, 4], [2, 4]]))
    reads_as(list(tensor), np.float32([2, 4]))
    reads_as(leaf, np.float32([1, 2]))
    assert leaf.grad is None


@pytest.mark.parametrize("dtype", ["int64", "float16", "bfloat16", "float32", "float8_e4m3fn"])
def test_a_tensor_can_be_resized_after_a_call(dtype):
    for call in [
        lambda y: MSE(y, y, sample_weight=y),
        lambda y: MSE(list(y), y[:]),
        lambda y: fl.evaluate({"r2": fl.R2()}, y, y),
        lambda y: fl.MAE().best_constant(y),
        lambda y: fl.quantiles.uncross(y),
    ]:
        tensor = torch.tensor([1, 2, 4]).to(getattr(torch, dtype))
        call(tensor)
        assert tensor.resize_(2000)[:3].tolist() == [1, 2, 4]


def test_labels_and_parameters_can_be_resized_too():
    groups, levels, delta = torch.tensor([7, 3, 7]), torch.tensor([0.25, 0.5]), torch.tensor(2.0)
    for given in groups, list(groups):
        found = fl.evaluate({"mse": MSE}, [0, 0, 0], [1, 2, 3], groups=given)
        assert found["mse"].tolist() == [4, 5]
    assert fl.Pinball(levels) == fl.Pinball(list(levels)) == fl.Pinball([0.25, 0.5])
    assert fl.Huber(delta) == fl.Huber(2)
    for tensor in groups, levels, delta:
        tensor.resize_(2000)


def test_a_tensor_with_no_memory():
    reads_as(torch._efficientzerotensor(2), np.float32([0, 0]))
    empty = torch.ones(0)
    assert MSE(empty, empty, reduction="sum") == 0
    empty.resize_(20)


def test_a_pending_negation_is_applied():
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    assert negated.is_neg()
    reads_as(negated, np.float32([-2, -4]))
    reads_as(torch.ones(2, dtype=torch.bfloat16)._neg_view(), np.float32([-1, -1]))


def test_an_error_shows_the_value_of_a_bfloat16():
    with pytest.raises(ValueError, match=r"y_pred\[1\] is -1\.5, but Poisson"):
        fl.Poisson()([1, 1], torch.tensor([1, -1.5], dtype=torch.bfloat16))


def test_every_entry_point_reads_bfloat16():
    y, p = np.float32([1, 2, 3, 5, 8]), np.float32([2, 2, 1, 7, 7.5])
    for call in [
        lambda y, p: fl.reference.value_grad_hess(MSE, y, p)[0],
        lambda y, p: fl.evaluate({"r2": fl.R2()}, y, p)["r2"],
        lambda y, p: fl.MAE().best_constant(y, sample_weight=p),
        lambda y, p: fl.Huber.from_residuals(y, p).delta,
        lambda y, p: fl.quantiles.coverage(y, y, p),
        lambda y, p: fl.quantiles.uncross(p).tolist(),
    ]:
        assert call(torch.tensor(y).bfloat16(), torch.tensor(p).bfloat16()) == call(y, p)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.ones(2, device="meta"), "meta device, not the CPU"),
        (lambda: torch.ones(2).to_sparse(), r"to_dense\(\)"),
        (lambda: torch.ones(2, dtype=torch.complex64).conj(), "complex"),
        (lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "nested"),
        (lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8), "dequantize"),
        (lambda: torch.masked.masked_tensor(torch.ones(2), torch.ones(2) > 0), "subclass"),
    ],
)
def test_tensors_that_cannot_be_read(make, cause):
    with warnings.catch_warnings(action="ignore"):  # Some are prototypes, or on their way out.
        tensor = make()
    refused(tensor, cause)


def test_a_tensor_on_a_gpu():
    # PyTorch's tracing tensors claim a device without needing one.
    with torch._subclasses.FakeTensorMode():
        tensor = torch.empty(2, device="cuda")
    refused(tensor, r"cuda.*\.cpu\(\)")
