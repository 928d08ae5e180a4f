"""The fused kernels under PyTorch's autograd: six drop-in functions, and a module for any loss.

The functions have the signatures of `torch.nn.functional`, and share these arguments:

- `input`, `target`: The prediction, and then the target. One of them may be broadcast.
- `reduction`: "mean", "sum" or "none".
- `weight`: A weight ≥ 0 for each element, shaped like `input`.
- `size_average`, `reduce`: PyTorch's deprecated way to choose the reduction.
"""

try:
    import torch as _  # noqa: F401
except ImportError as error:
    raise ImportError('fusedloss.torch needs PyTorch: pip install ".[torch]"') from error

from fusedloss._engine._public import publish
from fusedloss.torch._likelihood import gaussian_nll_loss, poisson_nll_loss
from fusedloss.torch._module import Loss
from fusedloss.torch._residual import huber_loss, l1_loss, mse_loss, smooth_l1_loss

__all__ = [
    "Loss",
    "gaussian_nll_loss",
    "huber_loss",
    "l1_loss",
    "mse_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
]

publish(globals())
