"""Values, types, warnings and errors are those of the installed scikit-learn."""

import decimal
import inspect
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fusedloss import metrics

from .cases import ALL, MULTIOUTPUT, VARIANT_IDS, VARIANTS, WEIGHTED, positive_pair, taking

pytest.importorskip("sklearn", minversion="1.9")  # The release that the metrics follow.
sklearn_metrics = pytest.importorskip("sklearn.metrics")

every_variant = pytest.mark.parametrize(("name", "keywords"), VARIANTS, ids=VARIANT_IDS)


def outcome(module, name, arguments, keywords):
    """The result or the error, and the classes of the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = getattr(module, name)(*arguments, **keywords)
        except (ValueError, TypeError, ZeroDivisionError) as error:
            result = error
    return result, {warning.category for warning in caught}


def assert_same(name, *arguments, tolerance=1e-11, **keywords):
    """Returns our outcome, so that a test can say which kind it is about."""
    theirs, their_warnings = outcome(sklearn_metrics, name, arguments, keywords)
    ours, our_warnings = outcome(metrics, name, arguments, keywords)
    if isinstance(theirs, Exception):
        for kind in (ValueError, TypeError, ZeroDivisionError):
            assert isinstance(ours, kind) or not isinstance(theirs, kind), (ours, theirs)
        return ours
    assert type(ours) is type(theirs), (ours, theirs)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)
    assert our_warnings == their_warnings
    return ours


def assert_both_refuse(name, *arguments, **keywords):
    assert isinstance(assert_same(name, *arguments, **keywords), Exception)


def assert_both_accept(name, *arguments, **keywords):
    assert not isinstance(assert_same(name, *arguments, **keywords), Exception)


def test_every_regression_metric_is_there():
    theirs = {
        name
        for name in sklearn_metrics.__all__
        if getattr(getattr(sklearn_metrics, name), "__module__", "").endswith("._regression")
    }
    assert set(ALL) == theirs


@pytest.mark.parametrize("name", ALL)
def test_signature(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    assert parameters(metrics) == parameters(sklearn_metrics)


@every_variant
@pytest.mark.parametrize("rows", [2, 301, 20_000])
def test_values(name, keywords, rows):
    rng = np.random.default_rng(rows)
    weights = rng.random(rows) * (np.arange(rows) % 5 != 2)
    for shape in [(rows,), (rows, 3)][: 1 + (name in MULTIOUTPUT)]:
        y_true, y_pred = positive_pair(shape)
        raw = {"multioutput": "raw_values"} if name in MULTIOUTPUT else {}
        assert_both_accept(name, y_true, y_pred, **keywords)
        if name in WEIGHTED:
            assert_both_accept(name, y_true, y_pred, sample_weight=weights, **raw, **keywords)


@st.composite
def small_calls(draw, name):
    """Few rows of few values: ties, constant columns, perfect fits and the domains' edges."""
    rows = draw(st.sampled_from([1, 2, 3, 4, 6, 9]))
    shape = draw(st.sampled_from([(rows,), (rows, 1), (rows, 2 if name in MULTIOUTPUT else 1)]))
    lowest = draw(st.sampled_from([-4, 0, 1, 1]))
    values = arrays(np.float64, shape, elements=st.integers(lowest, 6).map(lambda k: k / 2))
    keywords = {}
    if name in WEIGHTED:
        keywords["sample_weight"] = draw(st.none() | arrays(int, rows, elements=st.integers(0, 3)))
    if name in MULTIOUTPUT:
        known = ["raw_values", "uniform_average"]
        known += [[1, 3], [0, 2]] if shape[1:] == (2,) else []
        known += ["variance_weighted"] if name in taking("force_finite") else []
        keywords["multioutput"] = draw(st.sampled_from(known))
    return draw(values), draw(values), keywords


@every_variant
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_generated_edge_cases(name, keywords, data):
    y_true, y_pred, drawn = data.draw(small_calls(name))
    if name == "d2_tweedie_score" and keywords.get("power", 0) not in (0, 1, 2):
        # For a constant target scikit-learn divides by its own rounding error.
        y_true = y_true + np.arange(len(y_true)).reshape(y_true.shape) * 8
        if drawn["sample_weight"] is not None:
            drawn["sample_weight"] = drawn["sample_weight"] + 1
    assert_same(name, y_true, y_pred, **drawn, **keywords)


@pytest.mark.parametrize("name", MULTIOUTPUT)
@pytest.mark.parametrize("shape", [(40,), (40, 1), (40, 3), (1, 3), (2, 700)])
def test_multioutput(name, shape):
    y_true, y_pred = positive_pair(shape)
    outputs = y_true.size // len(y_true)
    shares = np.arange(1, outputs + 1)
    for multioutput in ("raw_values", "variance_weighted", None, shares, tuple(shares / 7)):
        assert_same(name, y_true, y_pred, multioutput=multioutput)
        assert_same(name, np.asfortranarray(y_true), y_pred, multioutput=multioutput)


@pytest.mark.parametrize("name", MULTIOUTPUT)
def test_dtype_of_raw_values(name):
    y_true, y_pred = (np.ceil(10 * each) for each in positive_pair((30, 2)))
    kinds = [np.float32, np.float64, np.int64, np.int16]
    for true_type in kinds:
        for pred_type in kinds:
            for weights in (None, [2] * 30, np.full(30, 2.0), np.full(30, 2, np.float32)):
                arguments = y_true.astype(true_type), y_pred.astype(pred_type)
                keywords = {"sample_weight": weights, "multioutput": "raw_values"}
                assert_both_accept(name, *arguments, tolerance=1e-5, **keywords)


@pytest.mark.parametrize("name", ALL)
def test_containers_pair_by_position(name):
    pd, pl, pa = (pytest.importorskip(each) for each in ("pandas", "polars", "pyarrow"))
    y_true, y_pred = positive_pair(20)
    rng = np.random.default_rng(0)
    containers = [
        list,
        tuple,
        lambda x: x[:, None],
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: [decimal.Decimal(each) for each in x],
        lambda x: np.ma.masked_array(x, mask=False),
        lambda x: pd.Series(x, index=rng.permutation(len(x))),
        lambda x: pd.Series(x, dtype="Float64"),
        lambda x: pd.Series(x, dtype="category"),
        lambda x: pd.DataFrame({"y": x}, index=rng.permutation(len(x))),
        pl.Series,
        lambda x: pl.DataFrame({"y": x}),
        pa.array,
    ]
    expected = pytest.approx(getattr(sklearn_metrics, name)(y_true, y_pred), rel=1e-12)
    for container in containers:
        assert getattr(metrics, name)(container(y_true), container(y_pred)) == expected
        assert getattr(metrics, name)(container(y_true), y_pred) == expected


@pytest.mark.parametrize("name", MULTIOUTPUT)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frames_pair_columns_by_position(name, dtype):
    pd = pytest.importorskip("pandas")
    y_true, y_pred = (each.astype(dtype) for each in positive_pair((20, 2)))
    frames = pd.DataFrame(y_true, columns=["a", "b"]), pd.DataFrame(y_pred, columns=["b", "a"])
    weights = pd.Series(np.arange(20), index=range(20, 0, -1))
    keywords = {"sample_weight": weights, "multioutput": "raw_values"}
    assert_both_accept(name, *frames, tolerance=1e-5, **keywords)


def test_numerals_are_numbers():
    assert assert_same("mean_squared_error", ["1", "2.5"], np.array(["3", "2.5"])) == 2


@every_variant
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_values_must_be_finite_whatever_their_weight(name, keywords, bad):
    for spoiled in ([0], [1], [0, 1]):
        pair = positive_pair(5)
        for argument in spoiled:
            pair[argument][3] = bad
        assert_both_refuse(name, *pair, **keywords)
        assert_both_refuse(name, *(each[3:4] for each in pair), **keywords)
        if name in WEIGHTED:
            assert_both_refuse(name, *pair, sample_weight=[1, 1, 1, 0, 1], **keywords)


@pytest.mark.parametrize("name", ALL)
def test_bad_arrays(name):
    sparse = pytest.importorskip("scipy.sparse")
    good = [1.0, 2.0]
    with pytest.warns(PendingDeprecationWarning):
        matrix = np.matrix([[1.0], [2.0]])
    unpaired = [[1.0], [1.0, 2.0, 3.0], [[1.0, 2.0]], [[1.0, 2.0], [3.0, 4.0]]]
    unreadable = [
        *(None, 1.0, np.float64(1), np.array(1.0), "12", {1.0, 2.0}, iter(good)),
        *([], np.empty((0, 1)), np.empty((2, 0)), np.ones((2, 1, 1)), [[1.0], [2.0, 3.0]]),
        *(["a", "b"], np.array([1j, 2]), matrix, sparse.csr_array([[1.0], [2.0]])),
    ]
    for bad in unpaired + unreadable:
        assert_both_refuse(name, good, bad)
        assert_both_refuse(name, bad, good)
    for bad in unreadable:
        assert_both_refuse(name, bad, bad)


@pytest.mark.parametrize("name", sorted(set(ALL) - set(MULTIOUTPUT)))
def test_several_outputs_are_refused(name):
    assert_both_refuse(name, *positive_pair((5, 2)))


@pytest.mark.parametrize("name", WEIGHTED)
def test_bad_weights(name):
    wrong_shape = [2.0, "12", [1], [1, 1, 1], [[1], [1]], np.ones((2, 2))]
    for bad in (*wrong_shape, [0, 0], [1, np.nan], [0, np.inf], np.array([1j, 1])):
        assert_both_refuse(name, [1.0, 2.0], [2.0, 4.0], sample_weight=bad)
    for bad in ([0], [np.nan], [np.inf]):
        assert_both_refuse(name, [1.0], [2.0], sample_weight=bad)


@pytest.mark.parametrize("name", MULTIOUTPUT)
def test_bad_multioutput(name):
    for bad in ("mean", 1.0, [], [1], [1, 2, 3], [0, 0], [[1], [2]]):
        assert_both_refuse(name, *positive_pair((5, 2)), multioutput=bad)


@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        ("alpha", [-0.1, 1.1, np.nan, "0.5", None, [0.5]]),
        ("power", [0.5, np.nan, np.inf, -np.inf, "1", None]),
        ("force_finite", [1, "yes", None]),
    ],
)
def test_bad_parameters(parameter, values):
    for name in taking(parameter):
        for bad in values:
            assert_both_refuse(name, *positive_pair(5), **{parameter: bad})


def test_numpy_scalars_as_parameters():
    assert_both_accept("mean_pinball_loss", *positive_pair(5), alpha=np.float32(0.25))
    assert_both_accept("mean_tweedie_deviance", *positive_pair(5), power=np.int64(3))
    assert_both_accept("r2_score", *positive_pair(5), force_finite=np.False_)


def test_d2_tweedie_at_a_mean_of_zero():
    assert np.isfinite(assert_same("d2_tweedie_score", [-1, 1], [1, 2], power=-1))
    assert np.isnan(assert_same("d2_tweedie_score", [0, 0], [1, 2], power=1.5))
    assert np.isnan(assert_same("d2_tweedie_score", [-3, 1], [1, 2], power=-1.5))
