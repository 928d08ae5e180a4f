"""Random formulas agree with NumPy's own values and with the reference's derivatives."""

import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fusedloss as fl

special = pytest.importorskip("scipy.special")

# Each keeps moderate arguments moderate and inside its domain.
OPERATIONS = [
    lambda a, b, c: a + b,
    lambda a, b, c: a - b,
    lambda a, b, c: a * b,
    lambda a, b, c: a / (abs(b) + 0.25),
    lambda a, b, c: -a,
    lambda a, b, c: np.square(a),
    lambda a, b, c: a**3 / 8,
    lambda a, b, c: (abs(a) + 0.5) ** np.tanh(b),
    lambda a, b, c: abs(a) ** 2.5 / 4,
    lambda a, b, c: np.sqrt(a * a + 0.1),
    lambda a, b, c: np.sign(a) * b,
    lambda a, b, c: np.minimum(a, b),
    lambda a, b, c: np.maximum(a, b),
    lambda a, b, c: np.clip(a, b, c),
    lambda a, b, c: np.where(a < b, b, c),
    lambda a, b, c: np.where((a >= b) | ~(c != a), a, c),
    lambda a, b, c: np.where(a > 0.25, np.log(a), b),
    lambda a, b, c: np.exp(np.clip(a, -9, 3)),
    lambda a, b, c: np.expm1(-abs(a)),
    lambda a, b, c: np.log1p(abs(a)),
    lambda a, b, c: np.logaddexp(a, b),
    lambda a, b, c: special.erf(a),
    lambda a, b, c: special.ndtr(a),
    lambda a, b, c: special.log_ndtr(a),
    lambda a, b, c: special.expit(a),
    lambda a, b, c: special.gammaln(abs(a) + 0.1),
]
# How far back an operand lies, so that most steps count towards the result.
BACK = st.integers(1, 6)
PLANS = st.lists(
    st.tuples(st.sampled_from(OPERATIONS), st.integers(1, 2), BACK, BACK), min_size=1, max_size=9
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(plan=PLANS, constant=st.sampled_from([0.0, 1.0, -2.0, 0.3]), seed=st.integers(0, 99))
def test_random_formulas(plan, constant, seed, dtype, isa):
    def function(y, p, a, b):
        values = [y, b, np.float64(constant), a, y, p]
        for operation, *back in plan:
            values.append(operation(*(values[-k] for k in back)))
        return values[-1] + 0 * y

    arrays = np.random.default_rng(seed).normal(size=(4, 150)).astype(dtype)
    arrays[:, :50] = arrays[:, :50].round()  # Ties and zeros.
    loss = fl.Custom(function)
    report = fl.validate(loss, *arrays, reduction="none")
    assert report.ok, report
    with np.errstate(all="ignore"):
        plain = function(*arrays[:, 50:].astype(float))
    np.testing.assert_allclose(
        loss(*arrays[:, 50:].astype(float), reduction="none"), plain, rtol=1e-8, atol=1e-8
    )
    assert pickle.loads(pickle.dumps(loss)) == loss
