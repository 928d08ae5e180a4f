"""Forward plus backward in float32: `fusedloss.torch` beside `torch.nn.functional`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

import fusedloss.torch
from timing import Table, best_seconds, duration, verdict

# Elements, and the least speed-up wanted.
SIZES = {32: 0.5, 2**20: 2.0, 2**23: 2.0}
CALLS: list[tuple[str, dict[str, Any]]] = [
    ("mse_loss", {}),
    ("l1_loss", {}),
    ("huber_loss", {}),
    ("smooth_l1_loss", {}),
    ("poisson_nll_loss", {}),
    ("gaussian_nll_loss", {}),
    ("mse_loss", {"weight": ...}),
    ("huber_loss", {"weight": ...}),
    ("poisson_nll_loss", {"log_input": False}),
    ("poisson_nll_loss", {"full": True}),
]


def step(function: Callable[..., Any], tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    value = function(*tensors)
    return [value, *torch.autograd.grad(value, leaves)]


def main() -> None:
    torch.manual_seed(0)
    table = Table("float32", "elements", "PyTorch", "fusedloss", "speed-up", "target")
    for size, target in SIZES.items():
        prediction, truth, variance, weight = (torch.rand(size) * 3 + 0.1 for _ in range(4))
        for name, options in CALLS:
            tensors = [prediction.requires_grad_(), truth]
            tensors += [variance.requires_grad_()] if name == "gaussian_nll_loss" else []
            keywords = {key: weight if value is ... else value for key, value in options.items()}
            calls = {
                who: functools.partial(
                    step, functools.partial(getattr(m, name), **keywords), tensors
                )
                for who, m in (("theirs", functional), ("ours", fusedloss.torch))
            }
            for ours, theirs in zip(calls["ours"](), calls["theirs"](), strict=True):
                assert (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max(), name
            seconds = best_seconds(calls)
            ratio = seconds["theirs"] / seconds["ours"]
            label = ", ".join([name, *(k if v is ... else f"{k}={v}" for k, v in options.items())])
            times = map(duration, seconds.values())
            table.row(label, f"{size:,}", *times, f"{ratio:.2f}×", verdict(ratio, at_least=target))


if __name__ == "__main__":
    main()
