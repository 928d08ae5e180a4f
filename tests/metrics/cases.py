"""The metrics by what they accept, and data inside every metric's domain."""

import inspect

import numpy as np

from fusedloss import metrics


def taking(parameter):
    return [
        name
        for name in metrics.__all__
        if parameter in inspect.signature(getattr(metrics, name)).parameters
    ]


ALL = metrics.__all__
WEIGHTED = taking("sample_weight")
MULTIOUTPUT = taking("multioutput")

# Each metric at its defaults, and at each kind of value of its own parameter.
VARIANTS = [
    *((name, {}) for name in ALL),
    *((name, {"alpha": alpha}) for name in taking("alpha") for alpha in (0, 0.1, 0.75, 1)),
    *((name, {"power": power}) for name in taking("power") for power in (-1.5, 1, 1.3, 2, 3)),
    *((name, {"force_finite": False}) for name in taking("force_finite")),
]
VARIANT_IDS = ["-".join([name, *map(str, keywords.values())]) for name, keywords in VARIANTS]


def positive_pair(shape, seed=0):
    rng = np.random.default_rng(seed)
    y_true = rng.gamma(3.0, size=shape) + 0.1
    return y_true, y_true * rng.lognormal(sigma=0.4, size=shape)
