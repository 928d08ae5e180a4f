"""What must hold of data in any container."""

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._inputs import Masked, as_float64, as_input

MSE = fl.MSE()


def reads_as(given, clean):
    """`given` serves as every argument just as the array `clean` does, which may be masked."""
    clean = np.asanyarray(clean)
    values = np.ma.filled(clean.astype(float), np.nan)
    np.testing.assert_array_equal(as_float64(as_input("x", given)), values, strict=True)
    other = np.linspace(1, 2, clean.size, dtype=np.float32).reshape(clean.shape)
    keywords = {"reduction": "none", "nan_policy": "propagate"}
    calls = [
        lambda x: MSE.value_and_grad(x, other, nan_policy="omit", reduction="sum"),
        lambda x: MSE.value_and_grad(other, x, **keywords),
        lambda x: fl.GaussianNLL("log").value_and_grad(other, other, x, **keywords)[1],
    ]
    missing = np.argwhere(np.isnan(values))
    if len(missing):
        index = ", ".join(map(str, missing[0]))
        for name in "y_true", "y_pred", "sample_weight":
            with pytest.raises(ValueError, match=rf"^{name}\[{index}\] is (masked or null|NaN)"):
                MSE(**{"y_true": other, "y_pred": other, name: given})
    elif (values >= 0).all():
        calls.append(lambda x: MSE.value_and_grad(other, -other, sample_weight=x, reduction="sum"))
    for call in calls:
        for found, expected in zip(call(given), call(clean), strict=True):
            assert np.asarray(found).dtype == np.asarray(expected).dtype
            # Beside a mask, or in another layout, terms may be added in another order.
            np.testing.assert_allclose(found, expected, rtol=1e-6 if np.ndim(found) == 0 else 0)


def address(given):
    """Where the kernels would start reading."""
    read = as_input("x", given)
    return (read.values if isinstance(read, Masked) else read).ctypes.data


def refused(given, match, error=TypeError):
    """As any argument, `given` gets an error that names the argument and the cause."""
    plain = np.ones(2)
    for name in "y_true", "y_pred", "variance", "sample_weight":
        arguments = {"y_true": plain, "y_pred": plain, "variance": plain, name: given}
        weight = arguments.pop("sample_weight", None)
        with pytest.raises(error, match=rf"^{name}\b.*{match}"):
            fl.GaussianNLL()(*arguments.values(), sample_weight=weight)
