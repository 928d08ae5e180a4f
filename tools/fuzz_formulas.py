"""Fuzz the reader of stored formulas and sums with atheris, which must be installed.

    python tools/fuzz_formulas.py -max_total_time=60 -rss_limit_mb=1024 -timeout=10

The reader may raise only a `ValueError`. What it accepts must run, and be stored again unchanged.
"""

import contextlib
import json
import sys
from typing import Any

import atheris
import numpy as np

with atheris.instrument_imports(include=["fusedloss._losses", "fusedloss._pipelines._stored"]):
    import fusedloss as fl
    from fusedloss._losses.formula._steps import ARITY
    from fusedloss._losses.loss import read_loss

EMPTY = fl.Accumulator({"loss": fl.MSE()}).to_dict()
DATA = np.array([0, 1, -1, 0.3, 90, -800, 1e30, np.inf])
JUNK = (
    None,
    True,
    -1,
    10**400,
    0.5,
    "inf",
    "nan",
    "",
    "exp",
    "axis",
    "Sum",
    [],
    {},
    [[]],
    {"steps": []},
)


class Source(atheris.FuzzedDataProvider):  # type: ignore[misc]
    """Mostly well-formed parts, so that the fuzzer gets past the first checks."""

    def mostly(self, sound: Any) -> Any:
        return self.PickValueInList(list(JUNK)) if self.ConsumeIntInRange(0, 255) == 77 else sound

    def step(self, number: int) -> Any:
        name = self.PickValueInList(["argument", "constant", *(ARITY if number else ())])
        if name == "constant":
            rest = [
                self.ConsumeFloat() if self.ConsumeBool() else self.ConsumeIntInRange(-8, 8) / 2
            ]
        else:
            last = self.ConsumeIntInRange(1, 3) if name == "argument" else number - 1
            rest = [last - self.ConsumeIntInRange(0, last) for _ in range(ARITY.get(name, 1))]
        return self.mostly([self.mostly(each) for each in (name, *rest)])

    def custom(self) -> Any:
        steps = [self.step(k) for k in range(self.ConsumeIntInRange(1, 40))]
        further = [self.mostly(name) for name in "ab"[: self.ConsumeIntInRange(0, 2)]]
        formula = self.mostly({"further": self.mostly(further), "steps": self.mostly(steps)})
        return {
            "class": "Custom",
            "parameters": self.mostly({"formula": formula, "name": self.mostly("f")}),
        }

    def term(self) -> Any:
        built_in = {
            "class": self.mostly(self.PickValueInList(["MAE", "Poisson", "GaussianNLL", "RMSE"])),
            "parameters": self.mostly({}),
        }
        loss = self.custom() if self.ConsumeBool() else built_in
        return self.mostly({"factor": self.mostly(self.ConsumeFloatInRange(0, 9)), **loss})

    def loss(self) -> Any:
        if not (count := self.ConsumeIntInRange(0, 3)):
            return self.custom()
        return {
            "class": "Sum",
            "parameters": {"terms": self.mostly([self.term() for _ in range(count)])},
        }


def check(data: bytes) -> None:
    try:
        read = fl.Accumulator.from_dict(
            EMPTY | {"losses": [{"name": "loss", **Source(data).loss()}]}
        )
    except ValueError:
        return
    stored = json.loads(json.dumps(read.to_dict(), allow_nan=False))
    assert fl.Accumulator.from_dict(stored).to_dict() == stored
    (entry,) = stored["losses"]
    loss = read_loss(entry["class"], entry["parameters"])
    arrays = [np.roll(DATA, k) for k in range(1 + len(loss._description.predicted))]
    for dtype in np.float32, np.float64:
        with contextlib.suppress(fl.InputError):
            loss.value_grad_hess(*(each.astype(dtype) for each in arrays), reduction="none")


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
