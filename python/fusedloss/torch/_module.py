"""Any loss of the catalogue as an `nn.Module`."""

from typing import Any

import torch
from torch import Tensor

import fusedloss
from fusedloss._keywords import NAN_POLICIES, REDUCTIONS, NanPolicy, Reduction, choice
from fusedloss.torch._autograd import is_transformed, needs_grad, run
from fusedloss.torch._kernels import Job, result_dtype


class Loss(torch.nn.Module):
    """`loss` as a module, called in PyTorch's order: `(input, target)` or `(input, target, third)`.

    Shapes, domains, weights and missing values follow fusedloss's rules, not PyTorch's. The result
    is float32 for an input of float32 or narrower, and otherwise float64.
    """

    def __init__(
        self,
        loss: fusedloss.Loss,
        reduction: Reduction = "mean",
        *,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        super().__init__()
        if not isinstance(loss, fusedloss.Loss):
            raise TypeError(f"loss must be a loss object, such as fusedloss.Huber(), not {loss!r}")
        choice("reduction", reduction, REDUCTIONS)
        choice("nan_policy", nan_policy, NAN_POLICIES)
        self.loss, self.reduction, self.nan_policy = loss, reduction, nan_policy

    def extra_repr(self) -> str:
        return f"{self.loss!r}, reduction={self.reduction!r}, nan_policy={self.nan_policy!r}"

    def forward(
        self, input: Tensor, target: Any, third: Any = None, *, sample_weight: Any = None
    ) -> Tensor:
        """The loss of the prediction `input`. `third` is a two-parameter loss's spread."""
        compute = self._compute
        if torch.compiler.is_compiling():
            compute = torch.compiler.disable(compute)  # type: ignore[no-untyped-call]
        return compute(input, target, third, sample_weight)

    def _compute(self, input: Tensor, target: Any, third: Any, weight: Any) -> Tensor:
        if not isinstance(input, Tensor):
            raise TypeError(f"input must be a tensor, not {type(input).__name__}")
        if is_transformed():
            raise RuntimeError(
                "fusedloss.torch.Loss works with ordinary autograd, not under torch.func, "
                "forward-mode differentiation or tracing"
            )
        named = ("input", input), ("target", target), ("third", third), ("sample_weight", weight)
        for name, each in named:
            if isinstance(each, Tensor) and not each.is_cpu:
                raise TypeError(
                    f"{name} is on the device {each.device}, but fusedloss runs on the CPU: "
                    "move it with .cpu()"
                )
        if needs_grad(target) and not self.loss._of_residual:
            raise ValueError(
                f"target requires grad, but {self.loss!r} is no loss of the residual alone, "
                "and has no gradient by its target: pass target.detach()"
            )
        if needs_grad(weight):
            raise ValueError("sample_weight requires grad, but has no gradient: detach it")
        if self.reduction == "none" and needs_grad(third) and not third.ndim:
            third = third.expand(input.shape)  # Each element has its own incoming gradient.
        if self.reduction == "none" and getattr(self.loss, "crossing_penalty", False):
            _refuse_gradient_of_coupled_heads(input, target)
        job = Job(self.loss, self.reduction, result_dtype(input), nan_policy=self.nan_policy)
        return run(job, input, target, third, weight)


def _refuse_gradient_of_coupled_heads(input: Tensor, target: Any) -> None:
    if needs_grad(input) or needs_grad(target):
        raise ValueError(
            'crossing_penalty ties each head to the next, so reduction="none" has no '
            'elementwise gradient: use "mean" or "sum", with sample_weight if need be'
        )
