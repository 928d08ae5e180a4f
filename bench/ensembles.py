"""Time the mean CRPS of ensembles beside properscoring and scoringrules, both with Numba.

Each array holds 4 million numbers, with the members side by side. The libraries sort with NumPy and
then run a compiled loop on one thread, so the speed-up is that of our one thread over the faster of
them. The last two columns are ours alone.
"""

import argparse
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import properscoring
import scoringrules

import fusedloss as fl
from timing import Table, best_seconds, duration, verdict

TARGET = 5.0
NUMBERS = 4_000_000


def contestants(y: Any, members: Any) -> dict[str, Callable[[], Any]]:
    loss = fl.EnsembleCRPS()

    def ours(call: Callable[..., Any], threads: int | None) -> Any:
        fl.set_num_threads(threads)
        return call(y, members)

    return {
        "properscoring": lambda: properscoring.crps_ensemble(y, members).mean(),
        # Its quickest estimator of this score, as it works on the sorted members.
        "scoringrules": lambda: scoringrules.crps_ensemble(
            y, members, estimator="qd", backend="numba"
        ).mean(),
        "fusedloss": lambda: ours(loss, 1),
        "all threads": lambda: ours(loss, None),
        "with the gradient": lambda: ours(loss.value_and_grad, 1)[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, nargs="+", default=[10, 17, 33, 51, 100, 129, 200])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    options = parser.parse_args()
    libraries, ours = ("properscoring", "scoringrules"), ("all threads", "with the gradient")
    table = Table("members", *libraries, "fusedloss", "speed-up", "target", *ours, first_width=14)
    rng = np.random.default_rng(0)
    for dtype, count in itertools.product(options.dtypes, options.members):
        y = rng.standard_normal(NUMBERS // count, dtype)
        calls = contestants(y, rng.standard_normal((len(y), count), dtype))
        values = [call() for call in calls.values()]
        np.testing.assert_allclose(values, values[0], rtol=1e-5)
        seconds = best_seconds(calls, rounds=2)
        ratio = min(seconds[name] for name in libraries) / seconds["fusedloss"]
        table.row(
            f"{count}, {dtype}",
            *(duration(seconds[name]) for name in (*libraries, "fusedloss")),
            f"{ratio:.1f}×",
            verdict(ratio, at_least=TARGET),
            *(duration(seconds[name]) for name in ours),
        )


if __name__ == "__main__":
    main()
