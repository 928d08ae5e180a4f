"""Checking one loss."""

import numpy as np

from fusedloss._cli._losses import Record, if_it_takes_the_sample, label, sample
from fusedloss._losses.loss import Loss
from fusedloss.reference._validate import validate


def check(loss: Loss, size: int, dtype: str) -> Record:
    """The kernels against the reference: a plain mean, and one with weights and missing targets."""
    y, *rest = sample(loss, size, dtype)
    position = np.arange(len(y))
    with if_it_takes_the_sample(loss):
        reports = [
            validate(loss, y, *rest),
            validate(
                loss,
                np.where(position % 11 == 10, np.nan, y),
                *rest,
                sample_weight=((position + 1) % 7 / 3).astype(dtype),
                nan_policy="omit",
            ),
        ]
    worst = max(reports, key=lambda report: report.error)
    return {
        "loss": label(loss),
        "dtype": dtype,
        "size": size,
        "ok": worst.ok,
        "error": worst.error if np.isfinite(worst.error) else None,
        "report": None if worst.ok else str(worst),
    }
