"""`diagnose` names the noise, at the rates that the docs promise."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import fusedloss as fl

N = 20_000


def asymmetric_laplace(rng, n, tau):
    return rng.exponential(size=n) / tau - rng.exponential(size=n) / (1 - tau)


def huber_noise(rng, n, delta=1.0):
    grid = np.linspace(-30, 30, 60_001)
    cdf = np.cumsum(np.exp(-fl.Huber(delta)(0 * grid, grid, reduction="none")))
    return np.interp(rng.random(n), cdf / cdf[-1], grid)


NOISES = {
    "gaussian": ("gaussian", lambda rng, n: rng.normal(size=n)),
    "laplace": ("laplace", lambda rng, n: rng.laplace(size=n)),
    "huber": ("huber", huber_noise),
    "cauchy": ("student_t", lambda rng, n: rng.standard_cauchy(n)),
    "t3": ("student_t", lambda rng, n: rng.standard_t(3, n)),
    "t6": ("student_t", lambda rng, n: rng.standard_t(6, n)),
    "t10": ("student_t", lambda rng, n: rng.standard_t(10, n)),
    "asymmetric laplace": ("asymmetric", lambda rng, n: asymmetric_laplace(rng, n, 0.7)),
    "exponential": ("asymmetric", lambda rng, n: rng.exponential(size=n) - 1),
    "mild gamma": ("asymmetric", lambda rng, n: 16 - rng.gamma(16, size=n)),
    "wild lognormal": ("asymmetric", lambda rng, n: rng.lognormal(0, 2, n)),
}
SPREADS = {
    "proportional": lambda p: p,
    "exponential": lambda p: np.exp(p / 2),
    "step": lambda p: np.where(p > 6.3, 10, 1),
    "valley": lambda p: 0.1 + np.abs(p - 5),
    "waves": lambda p: 1.2 + np.sin(3 * p),
}


def pairs(noise, seed, n=N, spread=np.ones_like):
    rng = np.random.default_rng(seed)
    p = rng.uniform(0, 10, n)
    return p + spread(p) * NOISES[noise][1](rng, n), p


def counts(rate, seed, n=N):
    rng = np.random.default_rng(seed)
    p = rate * rng.lognormal(0, 0.7, n)
    return rng.poisson(p), p


def scales(count):
    return enumerate(np.geomspace(1e-12, 1e12, count))


@pytest.mark.parametrize("noise", NOISES)
def test_names_the_noise_49_times_in_50_at_any_scale(noise):
    found = [fl.diagnose(*scale * np.array(pairs(noise, seed))) for seed, scale in scales(50)]
    assert sum(d.noise == NOISES[noise][0] for d in found) >= 49
    assert noise == "wild lognormal" or all(d.fits for d in found)


@pytest.mark.parametrize("rate", [0.05, 3, 1e6])
def test_names_counts_49_times_in_50_in_any_unit(rate):
    found = [fl.diagnose(*unit * np.array(counts(rate, seed))) for seed, unit in scales(50)]
    assert sum(d.loss == fl.Poisson() and d.heteroscedastic for d in found) >= 49


def test_false_alarms_about_spread_are_under_1_in_100():
    found = [fl.diagnose(*pairs(noise, seed, 5000)) for noise in NOISES for seed in range(40)]
    assert sum(d.heteroscedastic for d in found) < len(found) / 100


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("noise", ["gaussian", "laplace", "t3", "exponential"])
def test_changing_spread_is_found_and_leaves_the_noise_its_name(noise, spread):
    for seed in range(3):
        d = fl.diagnose(*pairs(noise, seed, spread=SPREADS[spread]))
        amounts = (noise, spread) == ("exponential", "proportional")  # These are Gamma targets.
        assert (d.noise, d.heteroscedastic) == ("tweedie" if amounts else NOISES[noise][0], True)
        assert noise == "exponential" or "centre moves" not in str(d)


def test_spread_over_orders_of_magnitude_is_not_heavy_tails():
    rng = np.random.default_rng(0)
    p = rng.lognormal(0, 2, N)
    assert fl.diagnose(rng.normal(p, 0.1 * p), p).noise == "gaussian"


def test_flat_symmetric_noise_is_not_skewed():
    for seed in range(30):
        y = np.random.default_rng(seed).random(N)
        assert fl.diagnose(y, np.zeros(N)).noise == "gaussian"


def test_a_wrong_slope_is_not_changing_spread():
    y, p = pairs("gaussian", 0)
    d = fl.diagnose(y, p / 2)
    assert (d.noise, d.heteroscedastic) == ("gaussian", False)
    assert "centre moves" in str(d)


def test_noise_that_lies_in_the_prediction():
    p, y = pairs("t3", 0)
    for d in fl.diagnose(y, p), fl.diagnose(np.zeros(N), p - y):
        assert (d.noise, d.heteroscedastic) == ("student_t", False)


def test_row_order_under_tied_predictions_is_not_spread():
    y = np.random.default_rng(0).normal(size=N) * np.linspace(1, 3, N)
    assert not fl.diagnose(y, np.zeros(N)).heteroscedastic
    assert not fl.diagnose(y, np.arange(N) % 2).heteroscedastic


@pytest.mark.parametrize("scale", [1e-250, 1.0, 1e250])
def test_the_loss_is_set_up_in_the_units_of_the_target(scale):
    cauchy = fl.diagnose(*scale * np.array(pairs("t3", 0))).loss
    huber = fl.diagnose(*scale * np.array(pairs("huber", 0))).loss
    assert cauchy.c / scale == pytest.approx(3**0.5, rel=0.08)
    assert huber.delta / scale == pytest.approx(1.0, rel=0.1)


def test_the_loss_matches_the_noise():
    assert fl.diagnose(*pairs("gaussian", 0)).loss == fl.MSE()
    assert fl.diagnose(*pairs("laplace", 0)).loss == fl.MAE()
    assert fl.diagnose(*pairs("asymmetric laplace", 0)).loss.tau == pytest.approx(0.7, abs=0.015)


def test_likelihoods_are_the_maxima_that_scipy_finds():
    y, p = pairs("t3", 0, 4000)
    found = fl.diagnose(y, p).log_likelihoods
    for name, family in {
        "gaussian": stats.norm,
        "laplace": stats.laplace,
        "student_t": stats.t,
    }.items():
        assert found[name] == pytest.approx(
            family.logpdf(p - y, *family.fit(p - y)).mean(), abs=1e-4
        )
    y, p = np.random.default_rng(0).poisson(3, N), np.full(N, 3.0)
    assert fl.diagnose(y, p).log_likelihoods["poisson"] == pytest.approx(
        stats.poisson.logpmf(y, p).mean()
    )


def test_counts_with_a_constant_or_an_imperfect_prediction():
    rng = np.random.default_rng(0)
    for rate in 0.1, 2, 500:
        d = fl.diagnose(rng.poisson(rate, N), np.full(N, rate))
        assert (d.noise, d.heteroscedastic) == ("poisson", False)
    y, p = counts(20, 0)
    assert fl.diagnose(y, p * rng.lognormal(0, 0.08, N)).noise == "poisson"


@pytest.mark.parametrize("deviation", [1, 3, 30])
@pytest.mark.parametrize("whole_predictions", [False, True])
def test_rounded_measurements_are_not_counts(deviation, whole_predictions):
    rng = np.random.default_rng(0)
    p = rng.uniform(150, 250, N).round(0 if whole_predictions else 9)
    d = fl.diagnose(rng.normal(p, deviation).round(), p)
    assert (d.noise, d.heteroscedastic) == ("gaussian", False)


def test_overdispersed_counts_get_a_note():
    rng = np.random.default_rng(0)
    p = rng.uniform(5, 30, N)
    d = fl.diagnose(rng.poisson(rng.gamma(p / 3, 3)), p)
    assert d.noise != "poisson"
    assert d.dispersion == pytest.approx(4, rel=0.05)
    assert "Poisson() still estimates their mean" in str(d)


def test_impossible_predictions_are_counted_even_outside_the_sample():
    y, p = counts(3, 0, 500_000)
    p[[7, 123_456]] = -0.1
    for n, impossible in (N, 1), (500_000, 2):
        d = fl.diagnose(y[:n], p[:n])
        assert d.loss == fl.Poisson()
        assert f"refuses {impossible} of the predictions" in str(d)


def claims(rng, mean):
    return rng.gamma(2 * rng.poisson(mean / 200), 100)


# How to draw targets around their means, and the range of the right power.
AMOUNTS = {
    "claims": (claims, 1.01, 1.99),
    "gamma": (lambda rng, mean: mean * rng.gamma(2, 0.5, N), 1.85, 2.15),
    "lognormal": (lambda rng, mean: mean * rng.lognormal(-0.5, 1, N), 1.6, 2.4),
    "overdispersed": (lambda rng, mean: rng.poisson(mean * rng.gamma(2, 0.5, N)), 1.5, 2.1),
    "zero-inflated": (lambda rng, mean: rng.poisson(mean / 0.7) * (rng.random(N) < 0.7), 1, 1.99),
}


def amounts(kind, seed):
    rng = np.random.default_rng(seed)
    mean = rng.uniform(10, 100, N)
    return AMOUNTS[kind][0](rng, mean), mean


@pytest.mark.parametrize("kind", AMOUNTS)
def test_amounts_get_their_power_at_any_scale(kind):
    for seed, scale in enumerate([1e-200, 1e-3, 1, 1e7, 1e200]):
        y, p = scale * np.array(amounts(kind, seed))
        d = fl.diagnose(y, p)
        assert (d.noise, d.fits, d.statistic) == ("tweedie", True, "the mean")
        assert AMOUNTS[kind][1] <= d.loss.power <= AMOUNTS[kind][2]
        assert d.loss.best_constant(y) == pytest.approx(y.mean(), rel=1e-12, abs=0)


@pytest.mark.parametrize("kind", AMOUNTS)
def test_amounts_keep_their_mean_under_poor_predictions(kind):
    y, p = amounts(kind, 0)
    noisy = p * np.random.default_rng(1).lognormal(0, 0.5, N)
    for poor in np.full(N, 55), noisy, p / 2, p - 15, p[::-1]:
        assert fl.diagnose(y, poor).statistic == "the mean"
    refunded = np.where(np.arange(N) < 20, -50, y)
    assert fl.diagnose(refunded, p).loss == fl.MSE()


@pytest.mark.parametrize("size", [np.exp(-700), 1, 1e300])
def test_rates_with_exposure_weights(size):
    rng = np.random.default_rng(0)
    p, exposure = rng.uniform(0.5, 5, N), rng.uniform(0.05, 2, N)
    for noise, y in {
        "poisson": rng.poisson(p * exposure) / exposure,
        "tweedie": claims(rng, 20 * p * exposure) / 20 / exposure,
        "gaussian": rng.normal(p, 3 / np.sqrt(exposure)),
    }.items():
        d = fl.diagnose(y, p, sample_weight=size * exposure)
        assert d.noise == noise
        assert d.bias == pytest.approx(np.average(p - y, weights=exposure))


def test_rows_count_by_their_weights():
    y, p = pairs("gaussian", 0)
    weights = np.resize([0, 1e-9, 1, 2], N)
    y[::4], y[1::4] = np.nan, 1000
    d = fl.diagnose(y, p, sample_weight=weights)
    assert (d.noise, d.count) == ("gaussian", 15_000)


def test_two_humps_fit_nothing():
    rng = np.random.default_rng(0)
    p = rng.uniform(10, 100, N)
    d = fl.diagnose(rng.normal(p + rng.choice([-5, 5], N)), p)
    assert not d.fits
    assert "no candidate" in str(d)
    assert "bell" not in str(d)


def test_bias_and_outliers():
    y, p = pairs("gaussian", 0, 200_000)
    assert fl.diagnose(y, p).outlier_share == pytest.approx(0.0027, abs=0.001)
    y[:10_000] += np.resize([40, -40], 10_000)
    d = fl.diagnose(y, p + 2)
    assert d.bias == pytest.approx(np.mean(p + 2 - y), rel=1e-12)
    assert d.outlier_share == pytest.approx(0.051, abs=0.005)
    assert (d.noise, d.count) == ("student_t", 200_000)


@pytest.mark.parametrize("exact_share", [0.4, 0.6, 0.97])
def test_many_exact_predictions(exact_share):
    y, p = pairs("gaussian", 0)
    y[: int(exact_share * N)] = p[: int(exact_share * N)]
    assert fl.diagnose(y, p).loss == fl.MAE()


@pytest.mark.parametrize(
    ("noise", "statistic"),
    [("gaussian", "the mean"), ("laplace", "the median"), ("exponential", "quantile")],
)
def test_report(noise, statistic):
    d = fl.diagnose(*pairs(noise, 0))
    report = str(pickle.loads(pickle.dumps(d)))
    assert isinstance(d, fl.Diagnosis)
    assert len(report.splitlines()) < 10
    for part in d.noise, repr(d.loss), statistic, "bias", "outliers", "spread":
        assert part in report


def test_too_few_points():
    with pytest.raises(ValueError, match=r"at least 30 .* 29"):
        fl.diagnose(*pairs("gaussian", 0, 29))
    with pytest.raises(ValueError, match="at least 30"):
        fl.diagnose([], [])
    assert fl.diagnose(*pairs("gaussian", 0, 30)).count == 30


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 0.1])
def test_equal_residuals(dtype, offset):
    y = np.linspace(0, 100, 500, dtype=dtype)
    with pytest.raises(ValueError, match="all equal"):
        fl.diagnose(y, y + offset)


def test_residuals_that_the_prediction_fixes():
    p = np.sqrt(np.arange(999) % 3)
    with pytest.raises(ValueError, match="no noise"):
        fl.diagnose(2 * p, p)


def test_bad_values_are_named_even_outside_the_sample():
    y, p = pairs("gaussian", 0, 500_000)
    y[77] = np.nan
    with pytest.raises(ValueError, match=r"y_true\[77\]"):
        fl.diagnose(y, p)
    p[99] = np.inf
    with pytest.raises(ValueError, match=r"y_pred\[99\] is inf"):
        fl.diagnose(y, p, nan_policy="omit")
    with pytest.raises(ValueError, match="propagate"):
        fl.diagnose(y, p, nan_policy="propagate")
    with pytest.raises(ValueError, match="shape"):
        fl.diagnose(y, p[1:])


def test_takes_what_the_losses_take():
    y, p = pairs("t3", 0, 1000)
    expected = str(fl.diagnose(y, p))
    assert str(fl.diagnose(y.tolist(), p[:, None].astype(">f8"))) == expected
    assert str(fl.diagnose(y.reshape(-1, 4), np.asfortranarray(p.reshape(-1, 4)))) == expected
    masked = np.ma.array(np.append(y, 1e9), mask=np.arange(1001) == 1000)
    assert str(fl.diagnose(masked, np.append(p, 0), nan_policy="omit")) == expected
    y, p = counts(3, 0)
    assert fl.diagnose(y.astype(np.uint8), p.astype(np.float16)).noise == "poisson"


def test_takes_frames_and_checks_their_labels():
    pd = pytest.importorskip("pandas")
    y, p = counts(3, 0)
    target = pd.Series(y, dtype="Int64").mask(np.arange(N) < 5)
    d = fl.diagnose(target, pd.Series(p), nan_policy="omit")
    assert (d.noise, d.count) == ("poisson", N - 5)
    with pytest.raises(ValueError, match="index"):
        fl.diagnose(pd.Series(y), pd.Series(p)[::-1])


def test_needs_only_numpy():
    program = (
        "import sys, numpy as np, fusedloss as fl\n"
        "str(fl.diagnose(np.sin(np.arange(99)), np.zeros(99)))\n"
        "assert not {'scipy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "data",
    [
        pairs("t3", 0),
        pairs("exponential", 0),
        counts(3, 0),
        amounts("gamma", 0),
        amounts("claims", 0),
    ],
)
def test_plot_puts_the_chosen_model_on_the_diagonal(data):
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    d = fl.diagnose(*data)
    figure = d.plot()
    figure.canvas.draw()
    pyplot.close(figure)
    densities, quantiles, _ = figure.axes
    assert {line.get_label() for line in densities.lines} == {d.noise, *d.log_likelihoods}
    (chosen,) = (line for line in quantiles.lines if line.get_label() == d.noise)
    assert np.median(np.abs(chosen.get_xdata() - chosen.get_ydata())) < 0.15
