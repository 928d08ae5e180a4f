"""Reads CPU tensors of PyTorch and JAX."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._inputs._arrays import BFLOAT16, library_of, not_real


class _Exported:
    """A DLPack capsule, as NumPy takes it. A tensor's own `__dlpack__` is four times as slow."""

    __slots__ = ("capsule",)
    capsule: Any

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule


def shared(torch: Any, tensor: Any) -> NDArray[Any]:
    """The tensor as an array, which must not be kept beyond the call: `resize_` moves the memory.

    `Tensor.numpy` would prevent that, by forbidding `resize_` for ever.
    """
    if tensor.is_neg() or not tensor.data_ptr():  # Its memory, if any, doesn't hold its values.
        return np.asarray(tensor.detach().clone().numpy(force=True))
    exported = _Exported()
    exported.capsule = torch.utils.dlpack.to_dlpack(tensor)
    return np.from_dlpack(exported)


def from_torch(name: str, tensor: Any) -> NDArray[Any]:
    """The tensor's own memory, as if detached."""
    torch = sys.modules["torch"]
    if not isinstance(tensor, torch.Tensor):
        return np.asarray(tensor)
    if not tensor.is_cpu:
        cure = "it holds no data" if tensor.is_meta else f"pass {name}.cpu()"
        raise TypeError(f"{name} is on the {tensor.device} device, not the CPU: {cure}")
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor: pad it, and give the padding a weight of 0")
    if tensor.layout is not torch.strided:
        raise TypeError(f"{name} is not dense but {tensor.layout}: pass {name}.to_dense()")
    if tensor.is_quantized:
        raise TypeError(f"{name} is quantized: pass {name}.dequantize()")
    dtype = tensor.dtype
    if dtype.is_complex:
        raise not_real(name, f"complex numbers ({dtype})")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(
            f"{name} is a {type(tensor).__name__}, a subclass of Tensor that keeps its values "
            "in its own way: pass a plain tensor"
        )
    try:
        if dtype is torch.bfloat16:
            return shared(torch, tensor.detach().resolve_neg().view(torch.int16)).view(BFLOAT16)
        if dtype.is_floating_point and dtype.itemsize == 1:
            tensor = tensor.detach().float()
        return shared(torch, tensor)
    except (BufferError, RuntimeError, TypeError) as error:
        raise TypeError(f"{name} is a tensor that PyTorch can't show to NumPy: {error}") from error


def without_tensors(name: str, given: Any) -> Any:
    """For what NumPy will convert, which would leave tensors unresizable: arrays in their place."""
    if isinstance(given, list | tuple) and "torch" in map(library_of, set(map(type, given))):
        return [without_tensors(name, each) for each in given]
    return from_torch(name, given)[()] if library_of(given.__class__) == "torch" else given


def from_jax(name: str, array: Any) -> NDArray[Any]:
    """The array's own memory, once it has been computed."""
    jax = sys.modules["jax"]
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"{name} is being traced by JAX and has no values yet: "
            "call the loss outside jit, grad and vmap, or through jax.pure_callback"
        )
    if not isinstance(array, jax.Array):
        return np.asarray(array)
    if not isinstance(array.dtype, np.dtype):  # Random keys.
        raise not_real(name, array.dtype)
    for device in array.devices():
        if device.platform != "cpu":
            raise TypeError(
                f"{name} is on the {device} device, not the CPU: pass jax.device_get({name})"
            )
    return np.asarray(array)
