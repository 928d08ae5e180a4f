"""What scikit-learn can't vouch for: its accidents, our messages, and running without it."""

import subprocess
import sys

import numpy as np
import pytest

from fusedloss import metrics

from .cases import ALL, MULTIOUTPUT, VARIANT_IDS, VARIANTS, WEIGHTED, positive_pair


def test_runs_without_scikit_learn():
    program = """
import sys, warnings
sys.modules["sklearn"] = sys.modules["scipy"] = None
from fusedloss import metrics
for name in metrics.__all__:
    assert getattr(metrics, name)([1, 2, 4], [1, 2, 4]) == name.endswith("score"), name
with warnings.catch_warnings(record=True, action="always") as caught:
    print(metrics.r2_score([1], [2]), caught[0].category.__name__)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "nan UserWarning\n", done.stderr


@pytest.mark.parametrize("name", ["r2_score", *(name for name in ALL if name.startswith("d2"))])
def test_the_warning_for_one_sample_points_at_the_caller(name):
    with pytest.warns(UserWarning, match=name) as caught:
        assert np.isnan(getattr(metrics, name)([1], [2]))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("name", "y_true", "y_pred", "expected"),
    [
        ("max_error", np.uint8([10]), np.uint8([200]), 190),
        ("max_error", [True, False], [True, True], 1),
        ("median_absolute_error", np.uint8([200]), np.uint8([10]), 190),
        ("median_absolute_error", np.float32([-3e38]), np.float32([3e38]), 6e38),
        ("mean_squared_error", np.float16([300] + [0] * 99), np.zeros(100, np.float16), 900),
        ("root_mean_squared_error", np.float32([0, 0]), np.float32([3e20, 4e20]), 3.535534e20),
        ("mean_absolute_error", [10**9 + 1], np.float32([1e9]), 1),
        ("mean_poisson_deviance", [1e9], [1e9 + 1], 9.9999999933e-10),
        ("mean_squared_log_error", [1e15], [1e15 + 1], 1e-30),
        ("r2_score", [0.1] * 3, [0.2] * 3, 0),
        ("explained_variance_score", [0.1] * 3, [0.1, 0.2, 0.3], 0),
        ("r2_score", 1e9 + np.array([-1, 0, 1]), 1e9 + np.array([-1, 0, 0]), 0.5),
    ],
)
def test_no_overflow_cancellation_or_wrap_around(name, y_true, y_pred, expected):
    assert getattr(metrics, name)(y_true, y_pred) == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_long_float32_column_keeps_its_digits():
    y_pred = np.broadcast_to(np.float32(0.1), (10**7, 2))
    y_true = np.broadcast_to(np.float32(0), y_pred.shape)
    found = metrics.mean_squared_error(y_true, y_pred, multioutput="raw_values")
    np.testing.assert_allclose(found, np.float32([0.01, 0.01]), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("residual", "dtype"),
    [
        (np.float16(300), np.float32),
        (np.float32(3), np.float32),
        (np.float32(1e25), np.float64),
        (np.float32(1e-25), np.float64),
    ],
)
def test_raw_values_are_wide_enough(residual, dtype):
    y_pred = np.full(3, residual)
    found = metrics.mean_squared_error(y_pred * 0, y_pred, multioutput="raw_values")
    np.testing.assert_allclose(found, dtype([float(residual) ** 2]), rtol=1e-6, strict=True)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
def test_d2_tweedie_sees_that_a_target_is_constant(power):
    with pytest.raises(ZeroDivisionError, match="constant"):
        metrics.d2_tweedie_score(
            [0.1, 0.1, 7, 0.1], [1] * 4, sample_weight=[1, 3, 0, 7], power=power
        )


def test_d2_gamma_has_no_scale():
    y_true, y_pred = positive_pair(50)
    expected = pytest.approx(metrics.d2_tweedie_score(y_true, y_pred, power=2), rel=1e-11)
    for scale in (1e-200, 1e200):
        assert metrics.d2_tweedie_score(y_true * scale, y_pred * scale, power=2) == expected


@pytest.mark.parametrize(("name", "keywords"), VARIANTS, ids=VARIANT_IDS)
def test_float32_is_as_accurate_as_float64_on_the_same_values(name, keywords):
    pair = [(each + 100).astype(np.float32) for each in positive_pair(5000)]
    expected = getattr(metrics, name)(*(each.astype(np.float64) for each in pair), **keywords)
    assert getattr(metrics, name)(*pair, **keywords) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", WEIGHTED)
@pytest.mark.parametrize("weights", [[2, -1], [0, -1]])
def test_negative_weights_are_refused(name, weights):
    with pytest.raises(ValueError, match=r"sample_weight\[1\] is -1"):
        getattr(metrics, name)([1, 2], [2, 4], sample_weight=weights)


@pytest.mark.parametrize("name", MULTIOUTPUT)
@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_output_weights_are_refused(name, bad):
    with pytest.raises(ValueError, match=r"multioutput\[1\] is"):
        getattr(metrics, name)(*positive_pair((4, 2)), multioutput=[2, bad])


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("y_true", [np.ma.masked_array([1, 2, 3], mask=[0, 1, 0]), [1, None, 3]])
def test_missing_values_are_refused(name, y_true):
    with pytest.raises(ValueError, match=r"y_true\[1\] is NaN or missing"):
        getattr(metrics, name)(y_true, [1, 2, 4])


@pytest.mark.parametrize("dtype", ["datetime64[s]", "timedelta64[s]"])
def test_times_are_refused(dtype):
    with pytest.raises(TypeError, match="y_true"):
        metrics.mean_absolute_error(np.array([1, 2], dtype), [1, 2])


@pytest.mark.parametrize(
    ("name", "y_true", "y_pred", "message"),
    [
        ("mean_squared_error", [[1, 2], [3, 4]], [[1, 2], [np.inf, 4]], r"y_pred\[1, 0\] is inf"),
        ("mean_squared_log_error", [[1, 2], [3, -1]], np.ones((2, 2)), r"y_true\[1, 1\] is -1, "),
        ("mean_gamma_deviance", [1, 0], [[1], [1]], r"y_true\[1\] is 0, .* needs a target > 0"),
        ("mean_poisson_deviance", [1, 0], [[1], [0]], r"y_pred\[1, 0\] is 0, .* prediction > 0"),
        ("r2_score", [1, 2, 3], [1, 2], r"shape \(3,\) and y_pred has shape \(2,\)"),
    ],
)
def test_errors_name_the_cause(name, y_true, y_pred, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(y_true, y_pred)


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="longdouble is float64")
def test_a_longdouble_beyond_float64_is_infinite():
    with pytest.raises(ValueError, match=r"y_true\[0\] is inf"):
        metrics.max_error(np.longdouble(["1e400"]), np.longdouble(["1e400"]))


@pytest.mark.parametrize("name", ALL)
def test_tensors(name):
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.bfloat16):
        y_true, y_pred = (torch.tensor(each).to(dtype) for each in positive_pair(30))
        expected = getattr(metrics, name)(y_true.tolist(), y_pred.tolist())
        found = getattr(metrics, name)(y_true, y_pred.requires_grad_())
        assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("rows", [50, 100_000])
def test_inputs_are_only_read(name, rows):
    y_true, y_pred = positive_pair(rows)
    expected = getattr(metrics, name)(y_true.copy(), y_pred.copy())
    y_true.flags.writeable = y_pred.flags.writeable = False
    assert getattr(metrics, name)(y_true, y_pred) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("row", [0, 20_000, 40_002])
@pytest.mark.parametrize("name", WEIGHTED)
def test_among_many_rows_one_of_weight_zero_is_still_checked(name, row, dtype):
    metric, rng = getattr(metrics, name), np.random.default_rng(0)
    y, p, w = rng.uniform(1, 2, (3, 40_003)).astype(dtype)
    w[row] = 0
    others = [np.delete(each, row) for each in (y, p, w)]
    expected = metric(*others[:2], sample_weight=others[2])
    assert metric(y, p, sample_weight=w) == pytest.approx(expected, rel=1e-6)
    with pytest.raises(ValueError, match="all zeros"):
        metric(y, p, sample_weight=0 * w)
    p[row] = np.nan
    with pytest.raises(ValueError, match=rf"y_pred\[{row}\]"):
        metric(y, p, sample_weight=w)
