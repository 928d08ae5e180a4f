"""Weights, metrics, early stopping, pickling and errors, through both interfaces."""

import pickle

import numpy as np
import pytest

import fusedloss as fl
from table import DIFFERENTIABLE

from .boosters import ADAPTERS, diabetes, fit, interfaces, libraries, score, smooth
from .test_boosting_training import must_be_refused

Objective = ADAPTERS["xgboost"].Objective
TRAINABLE = [case for case in DIFFERENTIABLE if not must_be_refused(case)]


def labels_and_margins(case):
    y, *predictions = case.sample(41)
    return y, np.column_stack(predictions) if len(
        case.loss._description.predicted
    ) > 1 else predictions[0]


@libraries
@interfaces
def test_weights_give_the_built_in_model(library, interface):
    data = smooth()
    weights = np.random.default_rng(1).integers(0, 4, len(data.y)).astype(float)
    start = fl.MSE().best_constant(data.y, sample_weight=weights)
    name = "reg:squarederror" if library == "xgboost" else "l2"
    ours, built_in = (
        fit(library, objective, data, start, interface=interface, weights=weights, rounds=20)
        for objective in (ADAPTERS[library].Objective(fl.MSE()), name)
    )
    np.testing.assert_allclose(ours.margins, built_in.margins, rtol=1e-5)


@pytest.mark.parametrize("case", TRAINABLE, ids=repr)
def test_weights_multiply_and_zero_weights_leave_out(case):
    y, p = labels_and_margins(case)
    objective = Objective(case.loss)
    kept = np.arange(len(y)) % 3 > 0
    for masked, alone in zip(objective(y, p, 4.0 * kept), objective(y[kept], p[kept]), strict=True):
        np.testing.assert_allclose(masked[kept], 4 * alone, rtol=1e-5)
        assert not masked[~kept].any()


@pytest.mark.parametrize("case", TRAINABLE, ids=repr)
def test_steps_go_downhill_in_any_layout(case):
    y, p = labels_and_margins(case)
    objective = Objective(case.loss)
    grad, hess = objective(y, p)
    assert grad.shape == hess.shape == p.shape
    assert (hess >= 0).all()
    step = np.divide(grad, hess, out=np.zeros_like(p), where=hess > 0)
    assert score(case.loss, y, p - 0.01 * step) < score(case.loss, y, p)
    np.testing.assert_array_equal(objective(y, np.asfortranarray(p)), (grad, hess))


@pytest.mark.parametrize("case", [case for case in TRAINABLE if not case.log_link], ids=repr)
def test_a_perfect_fit_stays(case):
    y, p = labels_and_margins(case)
    grad, hess = Objective(case.loss)(y, np.broadcast_to(y, p.T.shape).T)
    assert not grad.any()
    assert (hess > 0).all()


def test_documented_curvatures():
    y, r = np.array([1.0, 2, 3, 400]), np.array([-0.5, 0, 2, 9])
    size = abs(r).mean()
    width = size * 0.05 ** (1 / 3) / 4
    for loss, p, grad, hess in [
        (fl.MSE(), y + r, r, np.ones(4)),
        (fl.MAE(), y + r, np.sign(r) * size / 2, size / 2 / (abs(r) + width)),
        (fl.Huber(), y + r, [-0.5, 0, 1, 1], [1, 1, 1 / 2, 1 / 9]),
        (
            fl.Poisson("log"),
            r / 4,
            np.exp(r / 4) - y,
            [*np.exp(r[:3] / 4 + 0.7), 400 / 2],
        ),
    ]:
        np.testing.assert_allclose(Objective(loss)(y, p), (grad, hess), rtol=1e-6)


@libraries
@interfaces
@pytest.mark.parametrize(
    ("loss", "judge"),
    [
        (fl.Huber(30), fl.Huber(30)),
        (fl.MSE(), fl.RMSE()),
        (fl.MSE(), fl.MAPE(eps=1)),
        (fl.MSE(), fl.R2()),
        (fl.Poisson("log"), fl.Tweedie(1, "log")),
        (fl.Pinball([0.2, 0.8]), fl.Pinball([0.2, 0.8])),
        (fl.GaussianNLL("log"), fl.GaussianNLL("log")),
    ],
    ids=repr,
)
def test_early_stopping_on_a_weighted_metric(library, interface, loss, judge):
    data, adapter = diabetes(), ADAPTERS[library]
    weights = np.random.default_rng(2).uniform(size=len(data.y_test))
    metric = adapter.Metric(judge)
    found = fit(
        library, adapter.Objective(loss), data, loss.best_constant(data.y), interface=interface,
        rounds=500, metric=metric, test_weights=weights, patience=5,
    )  # fmt: skip
    log = np.array(found.log[metric.__name__])
    assert 3 < found.best_round == len(log) - 6
    assert found.best_round == (log.argmax() if judge == fl.R2() else log.argmin())
    expected = score(judge, data.y_test, found.margins, weights)
    assert log[found.best_round] == pytest.approx(expected, rel=1e-5)


@libraries
def test_pickled_and_cloned_estimators_train_again(library):
    from sklearn.base import clone

    data, adapter = smooth(), ADAPTERS[library]
    objective, metric = adapter.Objective(fl.Huber(2)), adapter.Metric(fl.MAE(), name="error")
    assert pickle.loads(pickle.dumps((objective, metric))) == (objective, metric)
    assert repr([objective, metric]) == "[Objective(Huber(delta=2.0)), Metric(MAE(), name='error')]"
    model = fit(library, objective, data, interface="sklearn", rounds=5, metric=metric).model
    for other in (pickle.loads(pickle.dumps(model)), clone(model)):
        assert other.get_params()["objective"] == objective
        np.testing.assert_array_equal(
            other.fit(data.x, data.y).predict(data.x), model.predict(data.x)
        )


def test_metric_names_are_distinct():
    losses = [fl.Pinball(0.1), fl.Pinball([0.1, 0.9]), fl.RMSE(), fl.R2()]
    assert [ADAPTERS["lightgbm"].Metric(loss).__name__ for loss in losses] == [
        "fusedloss_pinball_tau=0.1",
        "fusedloss_pinball_tau=0.1,0.9",
        "fusedloss_rmse",
        "prediction_r2",
    ]


def test_labels_may_be_repeated_for_each_head():
    y, p = np.arange(4.0), np.arange(8.0).reshape(4, 2)
    objective = Objective(fl.Expectile([0.2, 0.8]))
    np.testing.assert_array_equal(objective(np.c_[y, y], p), objective(y.tolist(), p))
    with pytest.raises(ValueError, match=r"labels have shape \(4, 2\)"):
        objective(np.c_[y, -y], p)


@libraries
def test_errors_in_training(library):
    data, adapter = smooth(), ADAPTERS[library]
    with pytest.raises(ValueError, match=r"needs 2 predictions a row.*num_(target|class)=2"):
        fit(library, adapter.Objective(fl.Pinball([0.1, 0.9])), data)
    with pytest.raises(ValueError, match="Poisson needs a target ≥ 0"):
        fit(library, adapter.Objective(fl.Poisson("log")), data.mapped(np.negative))
    with pytest.raises(ValueError, match=r"not finite.*Regressor"):
        fit(library, adapter.Objective(fl.Poisson("log")), data, 300.0)
    with pytest.raises(TypeError, match="loss object"):
        adapter.Objective("huber")


@pytest.mark.parametrize("case", TRAINABLE, ids=repr)
def test_bad_numbers_are_errors(case):
    y, p = labels_and_margins(case)
    objective, bad = Objective(case.loss), np.arange(len(y)) == 7
    with pytest.raises(ValueError, match=r"y_true\[7\] is NaN"):
        objective(np.where(bad, np.nan, y), p)
    with pytest.raises(ValueError, match=r"y_pred\[7.* is NaN"):
        objective(y, np.where(bad, np.nan, p.T).T)
    with pytest.raises(ValueError, match=r"sample_weight\[7\] is -1"):
        objective(y, p, np.where(bad, -1, 1))
