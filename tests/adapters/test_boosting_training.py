"""The objectives train good models in the real libraries."""

import re

import numpy as np
import pytest

import fusedloss as fl
from table import CASES

from .boosters import (
    ADAPTERS,
    Data,
    constant,
    diabetes,
    fit,
    interfaces,
    libraries,
    line,
    score,
    smooth,
)

POISSON, DEVIANCE = fl.Poisson("log"), fl.Tweedie(1, "log")
BUILT_IN = {
    fl.MSE(): [("reg:squarederror", {}), ("l2", {})],
    fl.MAE(): [("reg:absoluteerror", {}), ("l1", {})],
    POISSON: [("count:poisson", {}), ("poisson", {})],
    **{
        fl.Pinball(tau): [
            ("reg:quantileerror", {"quantile_alpha": tau}),
            ("quantile", {"alpha": tau}),
        ]
        for tau in (0.1, 0.5, 0.9)
    },
}


def trained(library, loss, data, **options):
    objective = ADAPTERS[library].Objective(loss)
    return fit(library, objective, data, loss.best_constant(data.y), **options).margins


def held_out(loss, data, margins):
    """Poisson's deviance is 0 at a perfect fit, which makes ratios meaningful."""
    return score(DEVIANCE if isinstance(loss, fl.Poisson) else loss, data.y_test, margins)


@libraries
@pytest.mark.parametrize("loss", BUILT_IN, ids=repr)
@pytest.mark.parametrize("data", [diabetes(), smooth(4000)], ids=["diabetes", "smooth"])
def test_within_five_percent_of_the_built_in_objective(library, loss, data):
    name, settings = BUILT_IN[loss][library == "lightgbm"]
    built_in = fit(library, name, data, **settings).margins
    assert held_out(loss, data, trained(library, loss, data)) < 1.05 * held_out(
        loss, data, built_in
    )


def must_be_refused(case):
    identity = getattr(case.loss, "link", None) == "identity" and case.loss != fl.Tweedie(0)
    return case.is_score or identity or getattr(case.loss, "crossing_penalty", 0)


@libraries
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_every_loss_is_trained_or_refused_by_name(library, case):
    loss, data = case.loss, smooth()
    if isinstance(loss, fl.NegativeBinomialNLL):  # These vary less than Poisson's counts.
        data = data.mapped(lambda y: 10 * y)
    if must_be_refused(case):
        with pytest.raises(ValueError, match=re.escape(f"can't train {loss!r}")):
            ADAPTERS[library].Objective(loss)
        return
    ours, baseline = (
        held_out(loss, data, margins)
        for margins in (trained(library, loss, data, rounds=60), constant(loss, data))
    )
    assert ours < (baseline - 1 if "NLL" in repr(loss) else baseline / 2)


@libraries
@pytest.mark.parametrize("scale", [1e-4, 1e5])
@pytest.mark.parametrize(
    "loss",
    [
        *(fl.MAE(), fl.Pinball(0.9), fl.Huber(), fl.LogCosh(), fl.SmoothL1(1e7), fl.MAPE()),
        *(fl.SMAPE(), fl.Tweedie(3, "log"), fl.GaussianNLL("log"), fl.GaussianCRPS("log")),
    ],
    ids=repr,
)
def test_the_unit_of_the_targets_does_not_matter(library, loss, scale):
    data = smooth().mapped(lambda y: y * scale)
    margins = trained(library, loss, data, rounds=60)
    if len(loss._description.predicted) > 1:
        margins = margins[:, 0]
    elif hasattr(loss, "link"):
        margins = np.exp(margins)
    assert fl.ExplainedVariance()(data.y_test, margins) > 0.85


@libraries
@pytest.mark.parametrize(
    "loss", [fl.MAE(), fl.Huber(), fl.LogCosh(), fl.Cauchy(), fl.Tukey()], ids=repr
)
def test_robust_losses_ignore_outliers(library, loss):
    data = smooth()
    spoilt = data._replace(y=data.y + 500 * (np.arange(len(data.y)) % 10 == 0))
    clean, despite = (fl.MAE()(data.y_test, trained(library, loss, d)) for d in (data, spoilt))
    assert despite < 1.2 * clean


@libraries
@pytest.mark.parametrize("loss", [fl.MAE(), fl.Pinball(0.5), fl.Huber()], ids=repr)
def test_a_distant_minority_is_learned(library, loss):
    x, y, x_test, y_test = smooth()
    data = Data(x, y + 500 * (x[:, 2] > 0.9), x_test, y_test + 500 * (x_test[:, 2] > 0.9))
    assert fl.MAE()(data.y_test, trained(library, loss, data)) < 5


@libraries
@pytest.mark.parametrize(
    "loss",
    [fl.MSE(), fl.MAE(), fl.Pinball(0.1), fl.Huber(), fl.Cauchy(), fl.Tukey(), fl.MSLE(), POISSON],
    ids=repr,
)
def test_default_start(library, loss):
    objective = ADAPTERS[library].Objective(loss)
    near = smooth().mapped(lambda y: y - 2)
    if loss == POISSON:
        near = smooth().mapped(lambda y: np.random.default_rng(0).poisson(30 * y))
    from_best = held_out(loss, near, trained(library, loss, near))
    assert held_out(loss, near, fit(library, objective, near).margins) < 1.2 * from_best

    far = smooth().mapped(lambda y: y + 1e6)
    with pytest.raises(
        ValueError, match=f"starting score 0.* fusedloss.{library}.Regressor"
    ) as caught:
        fit(library, objective, far)
    advised = float(str(caught.value).split()[-1])
    assert advised == pytest.approx(loss.best_constant(far.y), rel=1e-6)


@libraries
@pytest.mark.parametrize("level", [0.01, 0.99])
def test_a_quantile_must_start_nearer_inside_than_beyond_its_tail(library, level):
    y, loss = diabetes().y, fl.Pinball(level)
    objective, best = ADAPTERS[library].Objective(loss), loss.best_constant(y)
    outwards = np.sign(level - 0.5) * abs(y - best).mean()
    objective(y, np.full(len(y), best + 0.8 * outwards))
    for start in (best - 0.8 * outwards, best + 2 * outwards):
        with pytest.raises(ValueError, match="too far"):
            objective(y, np.full(len(y), start))


@libraries
def test_a_high_quantile_is_refused_the_default_start(library):
    objective = ADAPTERS[library].Objective(fl.Pinball(0.99))
    with pytest.raises(ValueError, match=r"too far.*Regressor"):
        fit(library, objective, diabetes(), interface="sklearn")


@libraries
@pytest.mark.parametrize("loss", [fl.MAE(), fl.Pinball(0.5), fl.Huber()], ids=repr)
def test_tied_labels_do_not_stall_training(library, loss):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 20_000))
    y = np.maximum(0, 100 * (x - 0.5) + 10 * noise)
    data = Data(x[:10_000, None], y[:10_000], x[10_000:, None], y[10_000:])
    name, settings = BUILT_IN[fl.MAE()][library == "lightgbm"]
    built_in = fl.MAE()(data.y_test, fit(library, name, data, **settings).margins)
    assert fl.MAE()(data.y_test, trained(library, loss, data)) < 1.05 * built_in


def test_a_few_untied_rows_set_the_steps_though_none_is_sampled():
    y = np.zeros(100_000)
    y[1:40] = 1e6
    grad, hess = ADAPTERS["lightgbm"].Objective(fl.MAE())(y, np.zeros_like(y))
    assert -grad[1] / hess[1] > 1e4


@pytest.mark.parametrize("unit", [1e-5, 1e-8])
def test_xgboost_splits_tiny_labels(unit):
    data = line().mapped(lambda z: unit * z)
    for loss in (fl.MSE(), fl.Huber(unit), fl.MAE()):
        assert fl.R2()(data.y_test, trained("xgboost", loss, data)) > 0.87


@libraries
@pytest.mark.parametrize("loss", [fl.MAPE(), fl.EpsilonInsensitive(3)], ids=repr)
def test_a_kinked_loss_reaches_its_own_minimiser_and_not_the_median(library, loss):
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 4000)
    y = rng.lognormal(group / 2, 0.7) + 6 * (rng.uniform(size=4000) < 0.35)
    data = Data(group[:, None], y, np.array([[0], [1]]), y[:2])
    for i, found in enumerate(trained(library, loss, data)):
        own = y[group == i]
        best, ours, at_median = (
            loss(own, np.full(len(own), each))
            for each in (loss.best_constant(own), found, np.median(own))
        )
        assert ours - best < 0.2 * (at_median - best)


@libraries
@interfaces
def test_quantile_heads(library, interface):
    data, levels = smooth(4000), [0.1, 0.5, 0.9]
    heads = trained(library, fl.Pinball(levels), data, interface=interface)
    np.testing.assert_allclose((data.y_test[:, None] < heads).mean(axis=0), levels, atol=0.04)


@libraries
@interfaces
def test_mean_and_variance(library, interface):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(4000, 2))
    mean, std = 1000 * x[:, 0], np.where(x[:, 1] > 0.5, 200, 50)
    y = rng.normal(mean, std)
    data = Data(x[:3000], y[:3000], x[3000:], y[3000:])
    margins = trained(library, fl.GaussianNLL("log"), data, interface=interface)
    assert fl.MAE()(mean[3000:], margins[:, 0]) < 25
    assert fl.MAPE()(std[3000:], np.exp(margins[:, 1] / 2)) < 15


@interfaces
@pytest.mark.parametrize("loss", [fl.MAE(), fl.Huber()], ids=repr)
def test_several_outputs_train_as_each_would_alone(interface, loss):
    data = smooth().mapped(lambda y: np.c_[y, -1000 * y])
    objective, weights = ADAPTERS["xgboost"].Objective(loss), smooth().x[:, 2]
    options = {"interface": interface, "weights": weights, "rounds": 20}
    start = loss.best_constant(data.y, axis=0)
    together = fit("xgboost", objective, data, start, **options).margins
    for i in range(2):
        alone = fit("xgboost", objective, data.mapped(lambda y, i=i: y[:, i]), start[i], **options)
        np.testing.assert_allclose(together[:, i], alone.margins, rtol=1e-4)
