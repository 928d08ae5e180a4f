"""Any loss of the catalogue as an `nn.Module`."""

from typing import Any

import torch
from torch import Tensor

from fusedloss._engine._keywords import NAN_POLICIES, REDUCTIONS, NanPolicy, Reduction, choice
from fusedloss._engine._public import Public
from fusedloss._inputs import as_input
from fusedloss._losses import loss as losses
from fusedloss.torch._autograd import is_transformed, needs_grad, run
from fusedloss.torch._kernels import Recipe, result_dtype


class Loss(torch.nn.Module, metaclass=Public):
    """`loss` as a module, called in PyTorch's order: `(input, target)`, and then any spread.

    Shapes, domains, weights and missing values follow fusedloss's rules, not PyTorch's. The result
    is float32 for an input of float32 or narrower, and otherwise float64.

    Args:
        loss: Any loss of fusedloss.
        reduction: "mean", "sum" or "none".
        nan_policy: As in `fusedloss.Loss.__call__`.

    Examples:
        >>> import torch
        >>> import fusedloss.torch as F
        >>> input = torch.tensor([2.0, 5.0], requires_grad=True)
        >>> F.Loss(fl.Huber(delta=2))(input, torch.tensor([1.0, 2.0])).backward()
        >>> input.grad
        tensor([0.5000, 1.0000])
    """

    def __init__(
        self,
        loss: losses.Loss,
        reduction: Reduction = "mean",
        *,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        super().__init__()
        if not isinstance(loss, losses.Loss):
            raise TypeError(f"loss must be a loss object, such as fusedloss.Huber(), not {loss!r}")
        choice("reduction", reduction, REDUCTIONS)
        choice("nan_policy", nan_policy, NAN_POLICIES)
        self.loss, self.reduction, self.nan_policy = loss, reduction, nan_policy

    def extra_repr(self) -> str:
        return f"{self.loss!r}, reduction={self.reduction!r}, nan_policy={self.nan_policy!r}"

    def forward(
        self, input: Tensor, target: Any, *further: Any, sample_weight: Any = None, **named: Any
    ) -> Tensor:
        """The loss of the prediction `input`, and of any further predicted arguments.

        The other arguments are those of `fusedloss.Loss.__call__`.

        Args:
            input: The prediction, as a tensor on the CPU.
            target: The target, as a tensor or any other array.

        Returns:
            A tensor with no axes, or one value an element if `reduction` is "none".

        Examples:
            >>> import torch
            >>> import fusedloss.torch as F
            >>> input, target = torch.tensor([2.0, 5.0]), torch.tensor([1.0, 2.0])
            >>> F.Loss(fl.MSE())(input, target, sample_weight=[3, 1])
            tensor(3.)
        """
        compute = self._compute
        if torch.compiler.is_compiling():
            compute = torch.compiler.disable(compute)  # type: ignore[no-untyped-call]
        return compute(input, target, further, named, sample_weight)

    def _compute(
        self,
        input: Tensor,
        target: Any,
        further: tuple[Any, ...],
        named: dict[str, Any],
        weight: Any,
    ) -> Tensor:
        if not isinstance(input, Tensor):
            raise TypeError(f"input must be a tensor, not {type(input).__name__}")
        if is_transformed():
            raise RuntimeError(
                "fusedloss.torch.Loss works with ordinary autograd, not under torch.func, "
                "forward-mode differentiation or tracing"
            )
        described, signature = self.loss._description, self.loss._plan.signature
        further = signature.gather(input, further, named)[1:]
        names = ("input", "target", *signature.names[2:])
        for name, each in zip(names, (input, target, *further, weight), strict=True):
            if isinstance(each, Tensor) and not each.is_cpu:
                raise TypeError(
                    f"{name} is on the device {each.device}, but fusedloss runs on the CPU: "
                    "move it with .cpu()"
                )
        if needs_grad(target) and not described.of_residual:
            raise ValueError(
                f"target requires grad, but {self.loss!r} is no loss of the residual alone, "
                "and has no gradient by its target: pass target.detach()"
            )
        if needs_grad(weight):
            raise ValueError("sample_weight requires grad, but has no gradient: detach it")
        # Where elements have their own incoming gradients, autograd must see the broadcasting.
        if not input.ndim:
            input = input.expand(as_input("target", target).shape + described.last_axis)
        if self.reduction == "none":
            further = tuple(
                each.expand(input.shape) if needs_grad(each) and not each.ndim else each
                for each in further
            )
            if described.ties_heads:
                _refuse_gradient_of_coupled_heads(input, target)
        recipe = Recipe(self.loss, self.reduction, result_dtype(input), nan_policy=self.nan_policy)
        return run(recipe, input, target, *further, weight=weight)


def _refuse_gradient_of_coupled_heads(input: Tensor, target: Any) -> None:
    if needs_grad(input) or needs_grad(target):
        raise ValueError(
            'crossing_penalty ties each head to the next, so reduction="none" has no '
            'elementwise gradient: use "mean" or "sum", with sample_weight if need be'
        )
