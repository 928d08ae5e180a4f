"""Intervals and ensembles: one value a target, from a last axis of the prediction."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_matches_reference, assert_same_bits, each, each_dtype
from table import FORECASTS, flatten

NAN, INF = np.nan, np.inf
TRAINABLE = [case for case in FORECASTS if not case.is_score]
PLAIN, FAIR, WINKLER = fl.EnsembleCRPS(), fl.EnsembleCRPS(fair=True), fl.IntervalScore(0.2)


def exact_crps(y, members, fair):
    x, m = list(map(Fraction, members)), len(members)
    spread = sum(abs(a - b) for a, b in itertools.combinations(x, 2)) / (m * (m - fair))
    return float(sum(abs(each - Fraction(y)) for each in x) / m - spread)


@each_dtype
@pytest.mark.parametrize("count", [*range(1, 36), 63, 64, 65, 129, 255, 257, 513, 4100])
def test_any_number_of_members(count, dtype, isa):
    rng = np.random.default_rng(count)
    y, members = rng.normal(size=37).astype(dtype), rng.normal(size=(37, count)).astype(dtype)
    members[::3], y[::6] = members[::3].round(1), 0  # Ties, among the members and with the target.
    for loss in [PLAIN, FAIR][: min(count, 2)]:
        assert_matches_reference(loss, y, members, reduction="none")


@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 1e6), ("f8", 0), ("f8", -1e15)])
def test_crps_is_its_definition_however_far_from_zero(dtype, offset, fair, isa):
    rng = np.random.default_rng(0)
    y, *members = (offset + 5 * rng.normal(size=(24, 9))).astype(dtype)
    members = np.transpose(members)
    expected = [exact_crps(*row, fair) for row in zip(y.tolist(), members.tolist(), strict=True)]
    found = fl.EnsembleCRPS(fair)(y, members, reduction="none")
    np.testing.assert_allclose(found, expected, 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("count", [2, 11, 50])
def test_against_scoringrules(count):
    rules = pytest.importorskip("scoringrules")
    rng = np.random.default_rng(count)
    y, members = rng.normal(size=200), rng.normal(size=(200, count))
    for loss, estimator in (PLAIN, "nrg"), (FAIR, "fair"):
        expected = rules.crps_ensemble(y, members, estimator=estimator, backend="numpy")
        np.testing.assert_allclose(loss(y, members, reduction="none"), expected, 1e-12, 1e-14)
    ends = np.sort(members[:, :2])
    expected = rules.interval_score(y, *ends.T, 0.2, backend="numpy")
    np.testing.assert_allclose(WINKLER(y, ends, reduction="none"), expected, 1e-14)


@each(TRAINABLE)
def test_the_gradient_is_the_slope_of_the_value(case):
    y, p = case.sample(6)
    weights = np.arange(6.0)
    _, grad, hess = case.loss.value_grad_hess(y, p, sample_weight=weights)
    for index in np.ndindex(p.shape):
        step = np.zeros(p.shape)
        step[index] = 1e-6
        low, high = (case.loss(y, p + s, sample_weight=weights) for s in (-step, step))
        assert grad[index] == pytest.approx((high - low) / 2e-6, abs=1e-8)
    np.testing.assert_array_equal(hess, np.zeros(p.shape), strict=True)


def test_tied_members_share_their_gradient(isa):
    grad = PLAIN.value_and_grad([0.0, 1], [[2, -1, 2, 2], [1, 1, 1, 1]], reduction="sum")[1]
    np.testing.assert_array_equal(16 * grad, [[3, -1, 3, 3], [0, 0, 0, 0]])


def test_one_member_is_the_absolute_error():
    y, p = np.random.default_rng(0).normal(size=(2, 50))
    value, grad = PLAIN.value_and_grad(y, p[:, None], reduction="none")
    np.testing.assert_array_equal([value, grad[:, 0]], [abs(p - y), np.sign(p - y)])


@each_dtype
@each(FORECASTS)
@pytest.mark.parametrize("shape", [(), (2100,), (70, 3), (3, 5, 80)])
def test_axes_and_weights_are_those_of_the_target(case, shape, dtype, isa):
    y, p = case.sample(shape, dtype)
    rng = np.random.default_rng(1)
    weights = [None, *((rng.random(s) + 0.1).astype(dtype) for s in (shape[:1], (*shape, 1)))]
    for axis, w, reduction in itertools.product([None, -1, 0], weights, case.reductions):
        if axis is None or (shape and reduction != "none"):
            assert_matches_reference(
                case.loss, y, p, axis=axis, sample_weight=w, reduction=reduction
            )
    with pytest.raises(np.exceptions.AxisError):
        case.loss(y, p, axis=len(shape))


def unaligned(array):
    room = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    return room


HELD = {
    "fortran": np.asfortranarray,
    "members first": lambda p: np.moveaxis(np.moveaxis(p, -1, 0).copy(), 0, -1),
    "members between": lambda p: p.swapaxes(1, 2).copy().swapaxes(1, 2),
    "reversed": lambda p: p[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "sliced": lambda p: np.tile(p, (1, 2, 2))[:, : p.shape[1], : p.shape[2]],
    "every other": lambda p: p.repeat(2, axis=-1)[..., ::2],
    "swapped": lambda p: p.astype(">f8"),
    "integers": lambda p: p.astype(np.int16),
    "float32": lambda p: p.astype(np.float32),
    "masked": lambda p: np.ma.array(p, mask=np.zeros(p.shape, bool)),
    "unaligned": unaligned,
}


@each(FORECASTS)
@pytest.mark.parametrize("held", HELD.values(), ids=HELD)
@pytest.mark.parametrize("shape", [(2, 1100), (400, 3)])
def test_any_memory_gives_the_same_results(case, held, shape, isa):
    y, p = (each.round() for each in case.sample(shape))
    for found, expected in zip(case.results(y, held(p)), case.results(y, p), strict=True):
        np.testing.assert_allclose(found, expected, 1e-6 if held(p).itemsize == 4 else 1e-14)
    if not case.is_score and (out := held(p)).dtype == np.float64 and type(out) is np.ndarray:
        grad = case.loss.value_and_grad(y, p)[1]
        assert case.loss.value_and_grad(y, out, out=out)[1] is out
        np.testing.assert_array_equal(out, grad)


@each(FORECASTS)
def test_one_forecast_for_all_the_targets(case):
    y, p = case.sample(1500)
    assert_matches_reference(case.loss, y, np.broadcast_to(p[0], p.shape))
    assert_matches_reference(case.loss, y, np.broadcast_to(p[:, :1], p.shape))


@each_dtype
@each(FORECASTS)
def test_a_scalar_stands_for_every_member(case, dtype):
    y, p = case.sample((300, 2), dtype)
    found, expected = case.results(y, 0.5), case.results(y, np.full_like(p, 0.5))
    assert found == pytest.approx([each.sum() for each in map(np.float64, expected)], 1e-5)
    assert_matches_reference(case.loss, y, 0.5, axis=0, sample_weight=abs(y))
    with pytest.raises(fl.InputError, match="y_pred is NaN"):
        case.loss(y, NAN)


@each(FORECASTS)
def test_missing_values(case, isa):
    y, p = case.sample(1200)
    for member in range(p.shape[1]):
        lacking = p.copy()
        lacking[1100, member] = NAN
        for given in lacking, np.ma.array(p, mask=np.isnan(lacking)):
            with pytest.raises(fl.InputError, match="missing") as error:
                case.results(y, given, nan_policy="omit")
            assert (error.value.argument, error.value.index) == ("y_pred", (1100, member))
    assert_matches_reference(case.loss, y, lacking, nan_policy="propagate")
    assert_matches_reference(case.loss, y, lacking, sample_weight=np.arange(1200) != 1100)
    assert_matches_reference(case.loss, y, lacking, nan_policy="omit_any")
    if not case.is_score:
        out = lacking.copy()
        found = case.loss.value_and_grad(y, out, nan_policy="omit_any", out=out)
        assert_same_bits(found, case.loss.value_and_grad(y, lacking, nan_policy="omit_any"))
    y[1100] = y[3] = NAN
    assert_matches_reference(case.loss, y, lacking, nan_policy="omit")
    with pytest.raises(fl.InputError, match=r"y_true\[3\]"):
        case.loss(y, lacking)


@each_dtype
def test_infinite_inputs_give_the_limit(dtype, isa):
    y = np.array([0, 0, 0, INF], dtype)
    members = np.array([[1, INF, 2], [INF, INF, 1], [-INF, 1, INF], [1, 2, 3]], dtype)
    np.testing.assert_array_equal(PLAIN(y, members, reduction="none"), [INF] * 4)
    np.testing.assert_allclose(FAIR(y, members, reduction="none"), [4 / 3, INF, 1 / 3, INF], 1e-6)
    ends = np.array([[-INF, INF], [INF, INF], [0, INF], [1, 2]], dtype)
    np.testing.assert_array_equal(WINKLER(y, ends, reduction="none"), [INF] * 4)
    assert fl.Coverage()(y, ends) == 0.5
    for loss, p in (PLAIN, members), (FAIR, members), (WINKLER, ends):
        assert_matches_reference(loss, y, p, reduction="none")
        p = p.copy()
        p[3, 1] = INF
        with pytest.raises(fl.InputError, match=r"y_pred\[3, 1\].*no limit"):
            loss(y, p)


@each(TRAINABLE)
@pytest.mark.parametrize(
    ("dtype", "unit", "weight"),
    [("f4", 2.0**126, 1), ("f4", 2.0**-149, 1), ("f8", 2.0**1022, 1e-9), ("f8", 2.0**-1074, 1e200)],
)
def test_the_ends_of_the_range(case, dtype, unit, weight, isa):
    y, p = (each.round() for each in case.sample(40))
    keywords = {"sample_weight": np.full(40, weight, dtype), "reduction": "sum"}
    expected, slopes = case.loss.value_and_grad(y, p, **keywords)
    found, grad = case.loss.value_and_grad(*((unit * a).astype(dtype) for a in (y, p)), **keywords)
    assert found / unit == pytest.approx(expected, 1e-6 if dtype == "f4" else 1e-14)
    np.testing.assert_allclose(grad, slopes, 1e-6, 1e-6 * weight)


@each_dtype
@pytest.mark.parametrize("alpha", [1e-9, 1e-17, 1e-100, 1e-320])
def test_a_tiny_alpha_costs_no_digits(alpha, dtype, isa):
    y, ends = np.array([1, 2], dtype), np.array([[0, 3], [1, 5]], dtype)
    assert fl.IntervalScore(alpha)(y, ends) == fl.quantiles.interval_score(y, *ends.T, alpha) == 3.5
    miss = float(Fraction(2.0**-100) * (2 / Fraction(alpha) - 1))
    found = fl.IntervalScore(alpha)(np.zeros(1, dtype), np.array([[2.0**-100, 0]], dtype))
    assert found == pytest.approx(miss, 1e-7 if dtype == np.float32 else 1e-15)


@each(FORECASTS)
def test_the_same_bits_on_any_number_of_threads(case, set_threads):
    arrays, results = case.sample(150_000, np.float32), []
    for threads in 1, 3:
        set_threads(threads)
        results.append(case.results(*arrays))
    assert_same_bits(*results)


def test_sums_of_them_are_losses():
    y, members = FORECASTS[-1].sample(100)
    for (first, second), p in ((FAIR, PLAIN), members), ((WINKLER, WINKLER), members[:, :2]):
        mixed = 0.95 * first + 0.05 * second
        parts = (flatten(each.value_and_grad(y, p)) for each in (first, second, mixed))
        for a, b, found in zip(*parts, strict=True):
            np.testing.assert_allclose(found, 0.95 * a + 0.05 * b, 1e-13)
        assert_matches_reference(mixed, y, p, reduction="none")
    with pytest.raises(ValueError, match=r"an ensemble, but .* one head"):
        PLAIN + fl.MAE()


@pytest.mark.parametrize(
    ("loss", "shape", "message"),
    [
        (WINKLER, (4,), r"needs shape \(4, 2\)"),
        (fl.Coverage(), (4, 3), r"needs shape \(4, 2\)"),
        (PLAIN, (4,), r"needs shape \(4, m\)"),
        (PLAIN, (7, 4), r"needs shape \(4, m\)"),
        (PLAIN, (4, 0), "at least 1"),
        (FAIR, (4, 1), "at least 2"),
    ],
)
def test_a_wrong_shape_names_the_right_one(loss, shape, message):
    with pytest.raises(ValueError, match=message):
        loss(np.zeros(4), np.zeros(shape))


@each(FORECASTS)
def test_weights_for_each_member_and_empty_inputs_are_refused(case):
    y, p = case.sample(4)
    with pytest.raises(ValueError, match="sample_weight has shape"):
        case.loss(y, p, sample_weight=np.ones(p.shape))
    with pytest.raises(ValueError, match="mean of nothing"):
        case.results(y[:0], p[:0])


@pytest.mark.parametrize(
    ("kind", "given"), [(fl.IntervalScore, 0), (fl.IntervalScore, 90), (fl.EnsembleCRPS, "no")]
)
def test_bad_parameters(kind, given):
    with pytest.raises(ValueError, match=r"(alpha|fair) must be"):
        kind(given)


@pytest.mark.parametrize("alpha", [0.2, 1e-20])
def test_the_best_interval_lies_between_two_quantiles(alpha):
    y = np.random.default_rng(0).normal(size=(101, 3))
    expected = np.quantile(y, [alpha / 2, 1 - alpha / 2], 0, method="inverted_cdf").T
    for loss in fl.IntervalScore(alpha), 2 * fl.IntervalScore(alpha):
        for w in None, np.full(101, 0.3):
            np.testing.assert_array_equal(loss.best_constant(y, axis=0, sample_weight=w), expected)
    with pytest.raises(fl.InputError, match=r"y_true\[1\]"):
        loss.best_constant([1, NAN])
    assert np.isnan(loss.best_constant(y[:0], axis=0)).all()
    with pytest.raises(TypeError, match=r"no one best constant.*Pinball"):
        PLAIN.best_constant(y)


def test_xarray_names_the_axes_and_the_bad_member():
    xarray = pytest.importorskip("xarray")
    y, p = FORECASTS[-1].sample((4, 5))
    weights = xarray.DataArray(np.arange(5.0), dims="x")
    target = xarray.DataArray(y.T, dims=("x", "t"))
    members = xarray.DataArray(p, dims=("t", "x", "member"))
    expected = PLAIN(y, p, axis=1, sample_weight=np.arange(5.0)[None])
    np.testing.assert_allclose(PLAIN(target, members, axis="x", sample_weight=weights), expected)
    with pytest.raises(ValueError, match="axis names 'member'"):
        PLAIN(target, members, axis="member")
    p[1, 2, 3] = NAN
    with pytest.raises(fl.InputError, match=r"y_pred\[1, 2, 3\]"):
        PLAIN(target, members)
