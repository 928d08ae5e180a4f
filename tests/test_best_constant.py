"""No nearby constant beats `best_constant`, and `Huber.from_residuals` follows the MAD."""

import numpy as np
import pytest
from scipy import optimize, stats

import fusedloss as fl
from fusedloss._losses.best_constant import _best

NAN, INF = np.nan, np.inf
SCORES = [fl.R2(), fl.ExplainedVariance(), fl.MaxError(), fl.Bias()]
SCORES += [fl.Correlation(), fl.Count(), fl.Coverage()]
TWO_PARAMETER = [
    kind(link=link)
    for kind in (
        fl.GaussianNLL,
        fl.LaplaceNLL,
        fl.StudentTNLL,
        fl.GaussianCRPS,
        fl.GammaNLL,
        fl.NegativeBinomialNLL,
    )
    for link in ("identity", "log")
]
LOSSES = [
    *(fl.MSE(), fl.HalfSquaredError(), fl.RMSE(), fl.MAE(), fl.WAPE(), fl.MSLE(), fl.RMSLE()),
    *(fl.MAPE(), fl.MAPE(eps=2.0), fl.SMAPE(), fl.EpsilonInsensitive(0.3)),
    *(fl.Huber(), fl.Huber(1e-3), fl.Huber(INF), fl.SmoothL1(), fl.SmoothL1(0.0), fl.LogCosh()),
    *(fl.PseudoHuber(), fl.Fair(), fl.Cauchy(), fl.Cauchy(0.02), fl.Tukey(), fl.Tukey(0.3)),
    *(fl.Pinball(0.2), fl.Pinball([0.1, 0.5, 0.9], crossing_penalty=1.0), fl.Pinball([0.3])),
    *(fl.Expectile(0.99), fl.Expectile([0.1, 0.7]), fl.IntervalScore(0.3)),
    *(fl.Poisson(), fl.Poisson(link="log", full=True), fl.Tweedie(), fl.Tweedie(0), fl.Tweedie(-1)),
    *(fl.Tweedie(2, link="log"), fl.Tweedie(3)),
    *TWO_PARAMETER,
    fl.StudentTNLL(df=1.5),
]
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def flat(constant):
    return np.hstack([constant]).astype(float)


def value_at(loss, y, constant, weights=None):
    if len(loss._description.predicted) > 1:
        return loss(y, np.full(y.shape, constant[0]), constant[1], sample_weight=weights)
    shape = y.shape + (loss._description.last_axis or np.shape(getattr(loss, "tau", 0)))
    return loss(y, np.broadcast_to(constant, shape), sample_weight=weights)


def test_the_list_holds_every_loss():
    public = {
        kind for kind in vars(fl).values() if isinstance(kind, type) and issubclass(kind, fl.Loss)
    }
    others = {fl.Loss, fl.Custom, fl.Sum, fl.EnsembleCRPS}
    assert {type(loss) for loss in LOSSES + SCORES} == public - others


@every_loss
@pytest.mark.parametrize("n", [4, 11, 300, 40_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_no_nearby_constant_does_better(loss, n, weighted):
    rng = np.random.default_rng(n)
    y = rng.lognormal(0.5, 1, n)
    weights = rng.uniform(0.5, 1.5, n) if weighted else None
    best = flat(loss.best_constant(y, sample_weight=weights))
    least = value_at(loss, y, best, weights)
    # SMAPE has a local minimum at every target near its lowest.
    steps = [1e-9] if loss == fl.SMAPE() else [1e-9, 1e-6, 1e-3]
    for step in steps:
        for direction in [*np.eye(len(best)), np.ones(len(best))]:
            for nearby in best + step * direction, best - step * direction:
                assert value_at(loss, y, nearby, weights) >= least - 1e-14 * (1 + abs(least))


@every_loss
def test_whole_weights_are_repeats_and_weight_zero_hides_anything(loss):
    rng = np.random.default_rng(1)
    y, repeats = rng.gamma(2, 2, 40), rng.integers(4, size=40)
    expected = loss.best_constant(np.repeat(y, repeats))
    y[repeats == 0] = np.resize([NAN, -INF, 0, -5, INF], (repeats == 0).sum())
    np.testing.assert_allclose(loss.best_constant(y, sample_weight=repeats / 7), expected, 1e-11)


@every_loss
@pytest.mark.parametrize("axis", [0, -1, (0, 2)])
def test_each_slice_gets_its_own_constant(loss, axis):
    rng = np.random.default_rng(2)
    y, weights = rng.gamma(2, 2, (9, 2, 8)), rng.uniform(0.5, 1, 9)
    found = loss.best_constant(y, sample_weight=weights, axis=axis)
    found = np.stack(found, -1) if isinstance(found, tuple) else found
    last = range(-np.size(axis), 0)
    y, weights = (
        np.moveaxis(a, axis, last) for a in np.broadcast_arrays(y, weights[:, None, None])
    )
    for index in np.ndindex(y.shape[: -np.size(axis)]):
        expected = loss.best_constant(y[index], sample_weight=weights[index])
        np.testing.assert_allclose(found[index], expected, rtol=1e-11, atol=1e-13)


@every_loss
def test_missing_values_and_empty_slices(loss):
    y = np.array([[1, NAN, 2], [NAN, NAN, 3], [4, NAN, 7], [6, NAN, 8.5]])

    def columns(**keywords):
        found = loss.best_constant(y, axis=0, **keywords)
        return np.stack(found, -1) if isinstance(found, tuple) else found

    omitted, propagated = columns(nan_policy="omit"), columns(nan_policy="propagate")
    np.testing.assert_allclose(omitted[0], loss.best_constant([1, 4, 6]), 1e-12)
    np.testing.assert_allclose(propagated[2], loss.best_constant(y[:, 2]), 1e-12)
    assert np.isnan(omitted[1]).all()
    assert np.isnan(propagated[:2]).all()
    assert np.isnan(loss.best_constant(y, nan_policy="propagate")).all()
    assert np.isnan(loss.best_constant(np.empty((0, 2)), axis=0)).all()
    with pytest.raises(ValueError, match=r"y_true\[0, 1\]"):
        columns()
    for nothing in {"y_true": []}, {"y_true": [1], "sample_weight": [0]}:
        with pytest.raises(ValueError, match=r"nothing|empty"):
            loss.best_constant(**nothing)


@every_loss
def test_any_input_gives_the_result_of_a_clean_array(loss):
    y = np.array([200, 3, 255, 17, 90, 91])
    expected = loss.best_constant(y.astype(float))
    for held in y.tolist(), y[:, None], *(y.astype(t) for t in ("u1", "f2", "f4", ">f8", "g")):
        np.testing.assert_allclose(loss.best_constant(held), expected, rtol=1e-13)
    masked = np.ma.masked_equal([*y, -9], -9)
    np.testing.assert_allclose(loss.best_constant(masked, nan_policy="omit"), expected, 1e-13)


def test_series_are_paired_with_their_weights_by_label():
    y = pytest.importorskip("pandas").Series([1, 2, None, 9], dtype="Int64")
    assert fl.MSE().best_constant(y, nan_policy="omit") == 4
    with pytest.raises(ValueError, match="index"):
        fl.MSE().best_constant(y.dropna(), sample_weight=y.dropna()[::-1])


@pytest.mark.parametrize(
    ("loss", "y", "expected"),
    [
        (fl.MSE(), [1, 2, 9], 4.0),
        (fl.MSE(), 3, 3.0),
        (fl.MAE(), [True, True, False], 1.0),
        (fl.MAPE(), [1e-320, 5, 6], 1e-320),
        (fl.Poisson(link="log"), [0, 2], 0.0),
        (fl.GaussianNLL(), [1, 5], (3.0, 4.0)),
        (fl.LaplaceNLL(), [1, 2, 7], (2.0, 2.0)),
        # The midpoint of a flat minimum.
        (fl.MAE(), [1, 2, 10, 50], 6.0),
        (fl.Huber(), [1, 2, 10, 50], 6.0),
        (fl.SmoothL1(), [1, 2, 10, 50], 6.0),
        (fl.EpsilonInsensitive(10), [0, 1, 8], 4.0),
        (fl.Pinball(0.1), range(10), 0.5),
        (fl.Pinball(0.7), range(10), 6.5),
        # A kink is hit exactly.
        (fl.SMAPE(), [1, 2, 4], 2.0),
        (fl.SMAPE(), [0, 0, 0, 5, 6], 0.0),
        # The edge of the domain.
        (fl.Poisson(link="log"), [0, 0], -INF),
        (fl.Tweedie(-1), [-3, 1], 0.0),
        (fl.GaussianNLL(), [0.1] * 7, (0.1, 0.0)),
        (fl.StudentTNLL(link="log"), [3, 3], (3.0, -INF)),
        (fl.StudentTNLL(), [3] * 9 + [4], (3.0, 0.0)),
        (fl.GaussianCRPS(), [0] * 9 + [4], (0.0, 0.0)),
        # Infinite and enormous targets.
        (fl.MSE(), [1, INF], INF),
        (fl.Expectile(0.3), [1, 2, -INF], -INF),
        (fl.MAE(), [1, 2, INF], 2.0),
        (fl.Huber(), [0, 0, INF], 0.5),
        (fl.Huber(), [0, 0, 1e300], 0.5),
        (fl.Tukey(), [1, 2, -INF], 1.5),
    ],
    ids=repr,
)
def test_known_values(loss, y, expected):
    found = loss.best_constant(y)
    assert type(found) is type(expected)
    assert found == pytest.approx(expected, rel=1e-15, abs=0)


@pytest.mark.parametrize("loss", [fl.Cauchy(), fl.Tukey()], ids=repr)
def test_a_median_on_a_hilltop_is_not_the_answer(loss):
    assert loss.best_constant([0, 100]) == pytest.approx(0, abs=0.02)


def rises_on_the_way(loss, y, found, weights=None, points=200):
    """The greatest rise in the loss from the median to `found`, looking at every target too."""
    start = fl.MAE().best_constant(y, sample_weight=weights)
    passed = y[(y - start) * (y - found) < 0][:points]
    path = np.sort([*np.linspace(start, found, points), *passed])[:: 1 if start < found else -1]
    targets, path = np.broadcast_arrays(y, path[:, None])
    weights = None if weights is None else np.broadcast_to(weights, path.shape)
    heights = loss(targets, path, sample_weight=weights, axis=1)
    return np.diff(heights).max() / heights[0]


@pytest.mark.parametrize("loss", [fl.Cauchy(0.3), fl.Tukey(1.0), fl.Tukey(), fl.SMAPE()], ids=repr)
@pytest.mark.parametrize("n", [6, 15, 100])
@pytest.mark.parametrize("weighted", [False, True])
def test_among_many_minima_it_is_the_first_downhill_from_the_median(loss, n, weighted):
    rng = np.random.default_rng(3)
    y = rng.lognormal(1, 1.5, (300, n))
    weights = rng.exponential(size=y.shape) if weighted else [None] * len(y)
    found = loss.best_constant(y, sample_weight=weights if weighted else None, axis=1)
    assert max(map(rises_on_the_way, [loss] * len(y), y, found, weights)) < 1e-14


@pytest.mark.parametrize(
    ("loss", "n"), [(fl.Tukey(), 100_000), (fl.Cauchy(0.5), 20_000), (fl.Tukey(20), 900)], ids=repr
)
def test_a_minimum_thousands_of_strides_from_the_median(loss, n):
    y = 10 * np.sqrt(np.arange(n))
    found = loss.best_constant(y)
    assert rises_on_the_way(loss, y, found) < 1e-14
    assert value_at(loss, y, found) < min(value_at(loss, y, found + step) for step in (-1e-3, 1e-3))


def test_a_long_descent_stops_at_a_small_heap_on_the_way():
    y = np.tile(10 * np.sqrt(np.arange(20_000)), (2, 1))
    weights = np.ones(y.shape)
    weights[1, 14_400] = 3
    plain, heaped = fl.Tukey().best_constant(y, sample_weight=weights, axis=1)
    assert plain == pytest.approx(y.max() - 4.685, abs=0.5)
    assert heaped == pytest.approx(1200, abs=1)


@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e-100, 1e-6, 1e6, 1e100, 1e200, 1e306])
@pytest.mark.parametrize("n", [200, 201])
def test_there_is_no_scale_of_its_own(scale, n):
    y = np.random.default_rng(4).gamma(2, 2, n)
    kinds = fl.Huber, fl.SmoothL1, fl.PseudoHuber, fl.Fair, fl.Cauchy, fl.Tukey
    for kind in *kinds, fl.EpsilonInsensitive:
        found = kind(scale).best_constant(scale * y)
        assert found / scale == pytest.approx(kind(1.0).best_constant(y), rel=1e-12), kind
    for loss in (
        *(fl.MSE(), fl.RMSE(), fl.WAPE(), fl.MAPE(), fl.SMAPE(), fl.Poisson(), fl.Tweedie(3)),
        *(fl.LaplaceNLL(), fl.StudentTNLL(), fl.GaussianCRPS(), fl.Expectile([0.2, 0.9])),
    ):
        found = flat(loss.best_constant(scale * y))
        assert found / scale == pytest.approx(flat(loss.best_constant(y)), rel=1e-12), loss


@every_loss
@pytest.mark.parametrize("size", [np.exp(-700), 1e300, 1e308])
def test_the_size_of_the_weights_means_nothing(loss, size):
    rng = np.random.default_rng(8)
    y, weights = rng.gamma(2, 1e-12, (2, 41)), rng.uniform(0.5, 1, (2, 41))
    expected = loss.best_constant(y, sample_weight=weights, axis=1)
    found = loss.best_constant(y, sample_weight=weights * [[size], [1]], axis=1)
    np.testing.assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_variance_outside_float64_is_refused_but_has_a_logarithm(scale):
    y = scale * np.array([1, 5])
    with pytest.raises(ValueError, match="float64's range"):
        fl.GaussianNLL().best_constant(y)
    mean, log_variance = fl.GaussianNLL("log").best_constant(y)
    assert (mean / scale, log_variance) == pytest.approx((3, 2 * np.log(2 * scale)), rel=1e-15)


@pytest.mark.parametrize("size", [1e150, 1e300])
def test_a_parameter_far_from_the_size_of_the_targets(size):
    y = np.array([1, 2, 4, 9])
    for kind in fl.Huber, fl.SmoothL1, fl.PseudoHuber, fl.Fair, fl.Cauchy, fl.Tukey:
        assert kind(size).best_constant(1e-15 * y) == pytest.approx(4e-15, rel=1e-14, abs=0), kind
    assert fl.EpsilonInsensitive(size).best_constant(y) == 5
    assert fl.Huber(1 / size).best_constant(y) == 3
    assert fl.Cauchy(1 / size).best_constant(y) == fl.Tukey(1 / size).best_constant(y) == 2
    assert fl.Cauchy().best_constant(size * y) == fl.Tukey().best_constant(size * y) == 2 * size
    assert fl.StudentTNLL(size).best_constant(y) == pytest.approx((4, y.std()), rel=1e-12)


def test_the_solver_agrees_with_scipy():
    y = np.random.default_rng(5).gumbel(size=500)
    root = optimize.brentq(lambda c: np.tanh(c - y).sum(), -5, 5, xtol=1e-15)
    assert fl.LogCosh().best_constant(y) == pytest.approx(root, rel=1e-13)
    assert fl.Expectile(0.8).best_constant(y) == pytest.approx(stats.expectile(y, 0.8), rel=1e-9)
    assert fl.StudentTNLL(3).best_constant(y) == pytest.approx(stats.t.fit(y, f0=3)[1:], rel=1e-3)


@every_loss
def test_a_loss_without_a_formula_gets_the_same_from_the_solver(loss, monkeypatch):
    as_a_whole = isinstance(loss, fl.RMSE | fl.RMSLE | fl.WAPE | fl.IntervalScore)
    if as_a_whole or getattr(loss, "crossing_penalty", 0):
        loss = fl.Pinball([0.15, 0.65])  # The solver takes plain sums of terms.
    y = np.random.default_rng(6).gamma(2, 2, 101)
    expected = value_at(loss, y, flat(loss.best_constant(y)))
    monkeypatch.setattr(_best, "closed_form", lambda *_: None)
    assert value_at(loss, y, flat(loss.best_constant(y))) == pytest.approx(expected, rel=1e-13)


def test_refusals():
    for score in SCORES:
        with pytest.raises(TypeError, match="score"):
            score.best_constant([1, 2])
    with pytest.raises(ValueError, match=r"y_true\[1\] is -1"):
        fl.Poisson().best_constant([3, -1])
    with pytest.raises(ValueError, match=r"sample_weight\[1\]"):
        fl.MAE().best_constant([1, 2], sample_weight=[2, -1])
    with pytest.raises(ValueError, match="inf"):
        fl.MSE().best_constant([INF, -INF])
    with pytest.raises(np.exceptions.AxisError):
        fl.Pinball([0.1, 0.9]).best_constant([1, 2], axis=1)


def test_huber_from_residuals():
    y, p = np.random.default_rng(7).standard_t(3, (2, 1000))
    expected = 1.345 * 1.4826 * stats.median_abs_deviation(p - y)
    assert fl.Huber.from_residuals(y, p[:, None] + 50).delta == pytest.approx(expected, rel=1e-12)
    omitting = fl.Huber.from_residuals([*y, NAN], [*p, 0], nan_policy="omit")
    assert omitting.delta == pytest.approx(expected, rel=1e-15)
    narrow = fl.Huber.from_residuals(np.uint8([200, 100, 0]), np.uint8([0, 0, 0]))
    assert narrow.delta == pytest.approx(1.345 * 1.4826 * 100)


def test_huber_from_residuals_says_what_to_do():
    with pytest.raises(ValueError, match=r"is 0.*Huber\(delta=.*MAE"):
        fl.Huber.from_residuals([1, 2, 3], [1, 2, 9])
    with pytest.raises(ValueError, match=r"y_pred\[1\]"):
        fl.Huber.from_residuals([1, 2, 3], [1, NAN, 9])
    with pytest.raises(ValueError, match="infinite"):
        fl.Huber.from_residuals([1, 2, 3], [INF, INF, 9])


def test_huber_from_residuals_at_the_ends_of_float64():
    y = np.array([-3.0, -1, 0, 2, 8])
    expected = fl.Huber.from_residuals(y, -y).delta
    for unit in 1e-300, 2e307:
        assert fl.Huber.from_residuals(unit * y, -unit * y).delta / unit == pytest.approx(expected)
    with pytest.raises(ValueError, match="float64's range"):
        fl.Huber.from_residuals([-1e308, 0, 1e308], [0, 0, 0])
