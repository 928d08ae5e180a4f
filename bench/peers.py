"""Time value and gradient beside NumPy, PyTorch, JAX, scikit-learn and hand-written Numba loops.

This is the race of `fusedloss bench --peers`, with `torch.nn.functional` and scikit-learn's loss
module added. The libraries are those two, NumPy, eager PyTorch, `torch.compile` and `jax.jit`.
"Anything" adds serial and parallel Numba loops with `fastmath`. The memory limit is a loop that
only moves the same bytes into buffers that it reuses. A run takes several minutes.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from sklearn._loss import loss as sklearn_loss
from torch.nn import functional

import fusedloss as fl
from fusedloss import _core
from fusedloss._cli._losses import Record, parse
from fusedloss._cli._race.programs import Job
from fusedloss._cli._race.report import libraries, over, plot
from fusedloss._cli._race.rivals import Calls
from fusedloss._cli._race.timing import job_for, own_call, race
from timing import Table, best_seconds, duration, verdict

CORE = [
    *(fl.MSE(), fl.MAE(), fl.Huber(), fl.Pinball(0.9), fl.MAPE(), fl.LogCosh()),
    *(fl.Poisson("log"), fl.GaussianNLL()),
]
CATALOGUE = [
    *(fl.SmoothL1(), fl.PseudoHuber(), fl.Expectile(0.9), fl.EpsilonInsensitive(), fl.Fair()),
    *(fl.Cauchy(), fl.Tukey(), fl.MSLE(), fl.SMAPE(), fl.Tweedie(), fl.StudentTNLL()),
    *(fl.GaussianCRPS(), fl.RMSLE(), fl.WAPE(), fl.R2(), fl.ExplainedVariance(), fl.MaxError()),
    fl.Bias(),
]
SKLEARN = {
    fl.MSE(): sklearn_loss.HalfSquaredError(),
    fl.MAE(): sklearn_loss.AbsoluteError(),
    fl.Huber(): sklearn_loss.HuberLoss(delta=1.0),
    fl.Pinball(0.9): sklearn_loss.PinballLoss(quantile=0.9),
    fl.Poisson("log"): sklearn_loss.HalfPoissonLoss(),
    fl.Tweedie(): sklearn_loss.HalfTweedieLossIdentity(power=1.5),
}
TORCH_NN: dict[fl.Loss, Callable[..., Any]] = {
    fl.MSE(): functional.mse_loss,
    fl.MAE(): functional.l1_loss,
    fl.Huber(): functional.huber_loss,
    fl.SmoothL1(): functional.smooth_l1_loss,
    fl.Poisson("log"): functional.poisson_nll_loss,
}
PAST_EVERY_CACHE = 2**24


def built_in(job: Job) -> Calls:
    """The libraries' own losses, which differ from ours by constant factors and terms."""
    calls: Calls = {}
    y, p = job.arrays[:2]
    if job.loss in SKLEARN:
        threads = fl.get_num_threads() if y.size > 10_000 else 1
        both = partial(SKLEARN[job.loss].loss_gradient, y, p, n_threads=threads)
        calls["scikit-learn"] = lambda: both()[0].mean()
    if criterion := TORCH_NN.get(job.loss):
        target, leaf = torch.from_numpy(y), torch.tensor(p, requires_grad=True)
        calls["torch.nn"] = lambda: torch.autograd.grad(criterion(leaf, target), leaf)
    return calls


def on_avx2(job: Job) -> float | None:
    """Our time on the set that most laptops have, if this machine is using a wider one."""
    if fl.info()["isa"] != "avx512":
        return None
    _core.use_isa("avx2")
    seconds = best_seconds({"": own_call(job)}, rounds=2)[""]
    _core.use_isa("avx512")
    return seconds


def measured(job: Job) -> Record:
    cell = race(job, budget=0.04, peers=True, others=built_in(job))
    if cell["wrong_rivals"]:
        raise SystemExit(f"{cell['wrong_rivals']} compute something else than {cell['loss']}")
    return cell | {
        "avx2_seconds": on_avx2(job),
        "over_library": over(cell, libraries(cell)),
        "over_any": over(cell, cell["rival_seconds"]),
        "of_limit": cell["bytes_per_second"] / cell["limit_bytes_per_second"],
    }


def summarise(cells: list[Record], *, core: bool) -> None:
    table = Table("Against", "Geometric mean", "Target", "Worst cell", "Target")
    large = [cell for cell in cells if cell["size"] >= PAST_EVERY_CACHE]
    cheap, costly = (
        [cell["of_limit"] for cell in large if (cell["loss"] == "LogCosh") == is_costly]
        for is_costly in (False, True)
    )
    narrow = [
        c["over_library"] * c["seconds"] / c["avx2_seconds"] for c in cells if c["avx2_seconds"]
    ]
    for against, ratios, mean_target, worst_target in (
        ("the fastest library", [cell["over_library"] for cell in cells], 7 if core else None, 2),
        (
            "the fastest of anything",
            [cell["over_any"] for cell in cells],
            *((2.4, 0.95) if core else (None, None)),
        ),
        ("the memory limit", cheap, 0.95, 0.85),
        ("the memory limit, log-cosh", costly, None, 0.5),
        ("the fastest library, with us held to AVX2", narrow, None, 1 if core else None),
    ):
        if ratios:
            mean, worst = statistics.geometric_mean(ratios), min(ratios)
            table.row(
                against,
                f"{mean:.2f}×",
                verdict(mean, at_least=mean_target),
                f"{worst:.2f}×",
                verdict(worst, at_least=worst_target),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--losses", nargs="+", type=parse, default=CORE)
    parser.add_argument("--catalogue", action="store_true", help="race the wider catalogue")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[2**10, 2**16, 2**20, 2**25])
    parser.add_argument("--plot", type=Path, help="also draw the ratios into this file")
    options = parser.parse_args()
    losses = CATALOGUE if options.catalogue else options.losses

    table = Table(
        "Loss",
        "Elements",
        "Time",
        "On AVX2",
        "Fastest library",
        "Over it",
        "Over any",
        "Of the limit",
    )
    cells = []
    for loss in losses:
        for dtype in options.dtypes:
            for size in options.sizes:
                cells.append(cell := measured(job_for(loss, size, dtype)))
                table.row(
                    f"{cell['loss']} {dtype}",
                    f"{size:,}",
                    duration(cell["seconds"]),
                    duration(cell["avx2_seconds"]) if cell["avx2_seconds"] else "",
                    min(libraries(cell), key=cell["rival_seconds"].get),
                    f"{cell['over_library']:.2f}×",
                    f"{cell['over_any']:.2f}×",
                    f"{cell['of_limit']:.0%}",
                )
    summarise(cells, core=set(losses) <= set(CORE))
    if options.plot:
        plot(cells, options.plot)


if __name__ == "__main__":
    main()
