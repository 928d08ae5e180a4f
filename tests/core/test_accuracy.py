"""The accuracy contract, against mpmath."""

import math

import numpy as np
import pytest
from mpmath import mp

import fusedloss as fl
from core.checks import assert_matches_reference, each, each_dtype
from core.exact import exact_results
from table import CASES, ELEMENTWISE, EXTREMES, flatten

SINGLE_HEADED = [case for case in ELEMENTWISE + EXTREMES if not case.heads]
POOLED = [case for case in CASES if case.row.whole]
# All of float32's range. In float64, a fourth power of any input stays in range.
DECADES = {np.float32: 37, np.float64: 70}
DIGITS = {np.float32: 1e-5, np.float64: 1e-12}
REDUCED = {np.float32: 1e-6, np.float64: 1e-14}


def exact_and_slack(case, dtype, **sampling):
    """The inputs, the exact results, and the error that rounding the mean exp p may add."""
    arrays, exact = exact_results(case, dtype, **{"decades": DECADES[dtype], **sampling})
    slack = [0.0] * len(exact)
    if isinstance(case.loss, fl.Tweedie) and case.log_link:
        rounding = 2.0**-52
        slack[1] = exact[2].size * rounding
        slack[0] = (abs(exact[1].head) + slack[1]) * rounding
    if getattr(case.loss, "full", False) and case.log_link:
        slack[0] = abs(exact[1].head) * 2.0**-52
    if case.logarithms == [1, 2]:
        moved = (abs(exact[1].head) + abs(exact[3].head) * 2.0**-52) * 2.0**-52
        slack[::2] = [moved] * 3
    return arrays, exact, slack


def assert_elementwise(case, dtype, results, **sampling):
    arrays, exact, slack = exact_and_slack(case, dtype, **sampling)
    for position, got in enumerate(flatten(results(*arrays, reduction="none"))):
        expected = exact[position]
        allowed = 8 * expected.ulp(dtype) + slack[position]
        if case.row.digits:
            allowed = np.maximum(allowed, DIGITS[dtype] * expected.size + slack[position])
        with np.errstate(all="ignore"):
            share = np.nan_to_num(expected.error(got) / allowed, nan=np.inf, posinf=np.inf)
        worst = share.argmax()
        assert share[worst] <= 1, (
            f"result {position} at {[array[worst].item() for array in arrays]} is {got[worst]},"
            f" not {expected.head[worst]}: {share[worst]:.3g} times the allowed error"
            f" ({np.sum(share > 1)} of {share.size} fail)"
        )


def one_by_one(case, dtype, call):
    """An extreme element sends its whole tile down a slower path, which would hide the fast one."""

    def results(*arrays, **keywords):
        pairs = np.array(np.broadcast_arrays(arrays, case.sample(1, dtype))).transpose(2, 1, 0)
        found = [flatten(call(*pair, **keywords)) for pair in pairs.copy()]
        return tuple(np.array(found)[..., 0].T)

    return results


@each_dtype
@each(SINGLE_HEADED)
def test_elementwise_results(case, dtype, isa):
    for call in (case.loss, case.loss.value_and_grad, case.loss.value_grad_hess):
        assert_elementwise(case, dtype, call)
        assert_elementwise(case, dtype, one_by_one(case, dtype, call))


@each(SINGLE_HEADED)
def test_elementwise_results_of_the_reference(case):
    def reference(*arrays, **keywords):
        return fl.reference.value_grad_hess(case.loss, *arrays, **keywords)

    assert_elementwise(case, np.float64, reference)


@each_dtype
@each([case for case in SINGLE_HEADED if case.row.digits and not case.row.third])
def test_never_negative(case, dtype, isa):
    y, _ = case.sample(500, dtype)
    y = np.repeat(np.abs(y), 9)
    p = y * (1 + np.tile(np.arange(-4, 5), 500) * np.finfo(dtype).eps).astype(dtype)
    assert case.loss(y, np.log(p) if case.log_link else p, reduction="none").min() >= 0


@each_dtype
@each(SINGLE_HEADED)
def test_reduced_values_have_the_range_of_float64(case, dtype, isa):
    """Each hard input alone, so that no larger term hides its error."""
    arrays, (exact, *_), (slack, *_) = exact_and_slack(case, dtype)
    tolerance = (DIGITS if case.row.digits else REDUCED)[dtype]
    allowed = tolerance * exact.size + slack + 1e-320
    for got in (
        np.array([case.loss(*(a[i : i + 1] for a in arrays)) for i in range(len(arrays[0]))]),
        case.loss(*(np.stack([a, a]) for a in arrays), axis=0),
        case.loss(*(np.stack([a, a], axis=1) for a in arrays), axis=1),
    ):
        wrong = np.flatnonzero(~(exact.error(got) <= allowed))
        assert not wrong.size, [
            ([a[i].item() for a in arrays], got[i], exact.head[i]) for i in wrong[:3]
        ]


@each_dtype
@each(ELEMENTWISE)
def test_long_sums_do_not_drift(case, dtype, isa):
    """Equal terms, whose rounding errors all lean one way."""
    short = case.sample(1, dtype)
    terms = case.loss(*short, reduction="none").astype(np.float64)
    count = 150_001
    long = [np.repeat(array, count, axis=0) for array in short]
    weights = np.full(count, 0.1, dtype)
    expected = pytest.approx(terms.mean(), rel=REDUCED[dtype], abs=0)
    assert case.loss(*long) == expected
    assert case.loss(*long, sample_weight=weights) == expected


@each_dtype
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((400_000, 3), 0),
        ((3, 400_000), 1),
        ((30_000, 70), 0),
        ((1000, 2100), 0),
        ((700, 2, 700), (0, 2)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_long_sums_along_any_axis(shape, axis, order, dtype, isa):
    y, p = np.zeros(shape, dtype, order), np.full(shape, 0.1, dtype, order)
    for weights in (None, p):
        got = fl.MSE()(y, p, axis=axis, sample_weight=weights)
        np.testing.assert_allclose(got, float(dtype(0.1)) ** 2, rtol=REDUCED[dtype])


@each_dtype
@each(POOLED)
@pytest.mark.parametrize("decade", [-1, -0.6, 0, 0.6, 1])
def test_pooled_losses(case, dtype, decade, isa):
    y, p, w = np.random.default_rng(1).uniform(0.1, 1, (3, 9))
    size = 10 ** (decade * (36 if dtype == np.float32 else 140))
    y, p, w = (y * size).astype(dtype), (p * size).astype(dtype), w.astype(dtype)
    value, *derivatives = case.results(y, p, sample_weight=w)
    tolerance = (DIGITS if case.row.digits else REDUCED)[dtype]
    with mp.workprec(1200):
        ys, rs, ws = ([mp.mpf(x) for x in array.tolist()] for array in (y, p - y, w))
        exact = case.row.whole(ys, rs, ws)
        sizes = {fl.R2: 1, fl.ExplainedVariance: 1, fl.Correlation: 1, fl.Bias: size}
        terms = sizes.get(type(case.loss), 0)
        assert abs(value - exact) <= tolerance * max(abs(exact), terms)
        if case.is_score:
            return
        for i, r in enumerate(rs):
            step = mp.ldexp(abs(r), -80)
            low, high = (
                case.row.whole(ys, [*rs[:i], r + h, *rs[i + 1 :]], ws) for h in (-step, step)
            )
            grad, hess = (high - low) / (2 * step), (high - 2 * exact + low) / step**2
            bound = tolerance if case.row.digits else 8 * float(np.finfo(dtype).eps)
            floor = 8 * float(np.finfo(dtype).smallest_subnormal)
            assert abs(float(derivatives[0][i]) - grad) <= bound * abs(grad) + floor
            assert (
                abs(float(derivatives[1][i]) - hess)
                <= bound * max(abs(hess), abs(grad / r)) + floor
            )


@pytest.mark.parametrize("r", [1e160, -1e300])
@pytest.mark.parametrize(
    ("loss", "value", "slope"),
    [
        (fl.Huber(), abs, lambda r: 1),
        (fl.SmoothL1(), abs, lambda r: 1),
        (fl.PseudoHuber(), abs, lambda r: 1),
        (fl.LogCosh(), abs, lambda r: 1),
        (fl.Fair(), abs, lambda r: 1),
        (fl.Cauchy(), lambda r: math.log(abs(r)), lambda r: 1 / abs(r)),
        (fl.Tukey(6.0), lambda r: 6, lambda r: 0),
    ],
)
def test_robust_losses_take_residuals_whose_square_overflows(loss, value, slope, r, isa):
    for call in (loss.value_and_grad, lambda *arrays: fl.reference.value_and_grad(loss, *arrays)):
        got, grad = call([0.0], [r])
        assert got == pytest.approx(value(r), rel=1e-14)
        assert grad[0] == pytest.approx(math.copysign(slope(r), r), rel=1e-14, abs=0)


@pytest.mark.parametrize(
    ("loss", "point"),
    [
        (fl.Tweedie(3), (1.4625689239078767e-273, 1.4625689095880245e-273)),
        (fl.Tweedie(5), (5.0830104422575823e-160, 5.083010442267212e-160)),
        (fl.Tweedie(-0.1), (4.04170735928144e238, 4.0417073592814144e238)),
        (fl.Tweedie(2), (7.671815497746653e-146, 1.5585353428095854e176)),
        (fl.PseudoHuber(1e-200), (0.0, 3.0)),
        (fl.Fair(1e-200), (0.0, 3.0)),
        (fl.StudentTNLL(), (-3.45638860944304e206, -3.7929003280680235e206, 2.7146065504085543e75)),
    ],
    ids=repr,
)
def test_near_the_ends_of_float64(loss, point, isa):
    assert_matches_reference(loss, *([x] for x in point))


@pytest.mark.parametrize("size", [1e-44, 1e-30, 1e30, 3e38])
@pytest.mark.parametrize("r", [1e-15, 1.0, 1e15])
def test_float32_weights_of_any_size(size, r, isa):
    y, p, w = (np.full(300, x, np.float32) for x in (0, r, size))
    value, grad = fl.MSE().value_and_grad(y, p, sample_weight=w)
    assert value == pytest.approx(r * r, rel=1e-6, abs=0)
    np.testing.assert_allclose(grad, 2 * r / 300, rtol=1e-6)
    total = fl.MSE()(y, p, sample_weight=w, reduction="sum")
    assert total == pytest.approx(300 * r * r * float(w[0]), rel=1e-6, abs=0)


@pytest.mark.parametrize("size", [1e-310, 1e308])
def test_float64_weights_near_the_ends_of_the_range(size, isa):
    value, grad = fl.MSE().value_and_grad([0.0, 0.0], [1.0, 3.0], sample_weight=[size, size])
    np.testing.assert_allclose([value, *grad], [5, 1, 3], rtol=1e-14)


def test_float32_residuals_may_overflow(isa):
    y, p = np.full(40, -3e38, np.float32), np.full(40, 3e38, np.float32)
    for loss in (fl.MAE(), fl.RMSE(), fl.Bias(), fl.MaxError()):
        assert loss(y, p) == pytest.approx(6e38, rel=1e-6)
    assert fl.SMAPE()(y, p) == pytest.approx(200)
    assert fl.SMAPE()(p / 2, p) == pytest.approx(200 / 3)


@each_dtype
@pytest.mark.parametrize("power", [1.0, 2.0])
def test_tweedie_is_continuous_in_power(power, dtype, isa):
    y, p = np.random.default_rng(0).uniform(0.1, 9, (2, 200)).astype(dtype)
    expected = fl.Tweedie(power).value_grad_hess(y, p, reduction="none")
    for nearby in {np.nextafter(power, 3), max(np.nextafter(power, 0), 1)}:
        got = fl.Tweedie(float(nearby)).value_grad_hess(y, p, reduction="none")
        np.testing.assert_allclose(got[:2], expected[:2], rtol=2 * DIGITS[dtype])


@each_dtype
@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("count", [7.9, 8, 30, 1e3, 1e5, 1e7, 1e12])
def test_full_poisson_keeps_its_digits_at_any_count(count, link, dtype, isa):
    """From a perfect fit, through the noise of a good one, to either side of a poor one."""
    loss, noise = fl.Poisson(link, full=True), np.linspace(-2.5, 2.5, 11) / math.sqrt(count)
    means = count * np.concatenate([1 + noise, np.geomspace(0.3, 3, 31)])
    y = np.array([count], dtype)
    for p in (np.log(means) if link == "log" else means).astype(dtype)[:, None]:
        with mp.workprec(200):
            k, mean = mp.mpf(y.item()), mp.exp(p.item()) if link == "log" else mp.mpf(p.item())
            exact = float(mean - k * mp.log(mean) + mp.loggamma(k + 1))
        allowed = 64 * np.spacing(dtype(exact))
        if link == "log":
            allowed += 2.0**-52 * abs(float(mean - k))
        assert abs(loss(y, p) - exact) <= allowed
        assert loss(y, p) == pytest.approx(exact, rel=DIGITS[dtype])
        assert_matches_reference(loss, y, p, reduction="none")


@pytest.mark.parametrize("p", [-800.0, -2e4, -1e300])
def test_full_poisson_where_the_mean_underflows(p, isa):
    assert fl.Poisson("log", full=True)([20], [p]) == pytest.approx(math.lgamma(21) - 20 * p, 1e-14)
