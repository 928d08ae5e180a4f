"""`Regressor` as a scikit-learn estimator: its arguments, refusals and warnings."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import fusedloss as fl

pytest.importorskip("sklearn")

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

from fusedloss.linear import Regressor, _fitting

from .fits import features

POISSON = fl.Poisson(link="log")


@pytest.mark.parametrize("loss", [fl.MSE(), fl.Huber(), POISSON, fl.MAE()], ids=repr)
def test_scikit_learns_checks(loss):
    # Without a penalty, zero counts and kinks leave the checks' tiny data no single best fit.
    check_estimator(Regressor(loss, alpha=0 if loss == fl.MSE() else 0.01), on_skip=None)


@pytest.fixture
def data():
    X, signal, rng = features()
    return X, rng.poisson(np.exp(signal)).astype(float)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_feature_names_are_kept_and_checked(library, data):
    X, y = data
    frame = pytest.importorskip(library).DataFrame(dict(zip("abcd", X.T, strict=True)))
    model = Regressor().fit(frame, y)
    assert model.feature_names_in_.tolist() == list("abcd")
    np.testing.assert_allclose(model.predict(frame), Regressor().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("dcba")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_rows_with_different_indexes_are_refused(data):
    pd = pytest.importorskip("pandas")
    X, y = pd.DataFrame(data[0]), pd.Series(data[1])
    model = Regressor().fit(X, y, offset=y / 2)
    for call in (
        lambda: Regressor().fit(X, y[::-1]),
        lambda: model.predict(X, offset=y[::-1]),
        lambda: model.score(X, y[::-1], offset=0),
        lambda: model.score(X, y, y[::-1], offset=0),
    ):
        with pytest.raises(ValueError, match="different indexes"):
            call()


def test_a_new_loss_changes_nothing_until_the_next_fit(data):
    model = Regressor(POISSON).fit(*data)
    expected = model.predict(data[0])
    np.testing.assert_array_equal(model.set_params(loss=fl.MSE()).predict(data[0]), expected)


def test_a_model_fitted_with_an_offset_needs_one(data):
    X, y = data
    model = Regressor(POISSON).fit(X, y, offset=np.log(2))
    plain = Regressor(POISSON).fit(X, y)
    np.testing.assert_allclose(model.predict(X, offset=np.log(4)), 2 * plain.predict(X))
    assert model.score(X, y, offset=np.log(2)) == pytest.approx(plain.score(X, y))
    for call in lambda: model.predict(X), lambda: model.score(X, y):
        with pytest.raises(ValueError, match="fitted with an offset, so it needs offset"):
            call()


@pytest.mark.parametrize("penalty", [0, 1])
def test_an_offset_moves_every_head_or_each(penalty, data):
    X, y = data
    y, loss = y + np.sin(np.arange(400)), fl.Pinball([0.21, 0.79], crossing_penalty=penalty)
    expected = loss(y, Regressor(loss).fit(X, y).predict(X))
    # The columns can't explain the first offset, and can explain how the second differs from it.
    shift = 5 * np.cos(np.arange(400))
    for offset in shift, shift[:, None] + X[:, :2]:
        model = Regressor(loss).fit(X, y + shift, offset=offset)
        found = loss(y + shift, model.predict(X, offset=offset))
        assert found == pytest.approx(expected, rel=1e-7)
        assert 0 < model.score(X, y + shift, offset=offset) < 1


@pytest.mark.parametrize(
    ("loss", "cure"),
    [
        (fl.Poisson(), 'use link="log"'),
        (fl.Tweedie(1.5), 'use link="log"'),
        (fl.R2(), "fit a loss, such as MSE"),
    ],
)
def test_a_loss_that_cannot_be_fitted_is_refused_with_the_cure(loss, cure, data):
    with pytest.raises(ValueError, match=cure):
        Regressor(loss).fit(*data)


def test_a_formula_of_several_predictions_is_refused(data):
    loss = fl.Custom(lambda y, mean, log_std: (y - mean) ** 2 * np.exp(-log_std) + log_std)
    with pytest.raises(ValueError, match="several predicted arguments"):
        Regressor(loss).fit(*data)


@pytest.mark.parametrize(
    "bad",
    [{"alpha": -1}, {"alpha": np.nan}, {"tol": 0}, {"max_iter": 0}, {"fit_intercept": "no"}],
    ids=str,
)
def test_bad_parameters_are_named(bad, data):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must be"):
        Regressor(**bad).fit(*data)
    with pytest.raises(TypeError, match="loss must be a loss object"):
        Regressor("huber").fit(*data)


@pytest.mark.parametrize("loss", [fl.MSE(), POISSON, fl.MAE(), fl.Tukey()], ids=repr)
@pytest.mark.parametrize("rows", [slice(777, 778), slice(777, None)])
@pytest.mark.parametrize("name", ["X", "y", "sample_weight", "offset"])
def test_a_bad_element_is_named_by_its_place(name, rows, loss):
    X, signal, _ = features(30_000, 3)
    given = {"X": X, "y": np.exp(signal), "sample_weight": np.ones(30_000), "offset": signal}
    given[name][(rows, 2) if name == "X" else rows] = np.nan
    with pytest.raises(fl.InputError) as caught:
        Regressor(loss).fit(**given)
    assert (caught.value.argument, caught.value.index) == (name, (777, 2)[: 1 + (name == "X")])


@pytest.mark.parametrize(
    ("loss", "bad"),
    [(POISSON, -1), (fl.MAPE(), 0), (fl.MSLE(), -1), (fl.MSLE() + fl.MAPE(), 0)],
)
def test_a_target_outside_the_domain_is_named(loss, bad):
    X, signal, _ = features(30_000, 3)
    y = np.exp(signal)
    y[777] = bad
    with pytest.raises(fl.InputError, match=r"\[777\] is .* needs a target"):
        Regressor(loss).fit(X, y)


@pytest.mark.parametrize("loss", [fl.MSE(), POISSON, fl.MAE(), fl.Cauchy()], ids=repr)
def test_rows_of_weight_zero_are_left_out(loss):
    X, signal, rng = features(30_000, 3)
    y, w = np.exp(signal + rng.normal(size=30_000)), np.arange(30_000) % 300 == 7
    X[~w], y[~w] = 1e9, 1e9
    expected = Regressor(loss).fit(X[w], y[w]).coef_
    np.testing.assert_allclose(Regressor(loss).fit(X, y, w).coef_, expected, rtol=1e-5)


@pytest.mark.parametrize("loss", [POISSON, fl.MAE(), fl.Tukey(), fl.StudentTNLL()], ids=repr)
def test_stopping_early_is_a_warning(loss, data):
    with pytest.warns(ConvergenceWarning, match="after 2 iterations: raise max_iter"):
        assert Regressor(loss, max_iter=2).fit(*data).n_iter_ == 2


def test_targets_whose_loss_overflows_are_refused(data):
    with pytest.raises(ValueError, match="rescale y"):
        Regressor().fit(data[0], data[1] * 1e200)


def test_a_loss_without_a_minimum_is_a_warning(data):
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        Regressor(fl.Custom(lambda y, p: p - y)).fit(*data)


@pytest.mark.parametrize("loss", [POISSON, fl.MAE()], ids=repr)
def test_progress_is_shown_when_asked(loss, data, capsys):
    Regressor(loss).fit(*data)
    assert not capsys.readouterr().out
    model = Regressor(loss, verbose=True).fit(*data)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == model.n_iter_
    shown = float(lines[-1].split("objective")[1].split()[0])
    assert shown == pytest.approx(loss(data[1], data[0] @ model.coef_ + model.intercept_))


def test_a_pickle_names_the_public_class(data):
    model = Regressor(POISSON).fit(*data)
    stored = pickle.dumps(model)
    assert b"_regressor" not in stored
    np.testing.assert_array_equal(pickle.loads(stored).predict(data[0]), model.predict(data[0]))


def test_blas_is_held_to_one_thread_only_during_a_fit(monkeypatch):
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    X, signal, _ = features(5000)
    during, fit = [], _fitting.fit
    monkeypatch.setattr(_fitting, "fit", lambda *given: during.append(threads()) or fit(*given))
    with threadpool_limits(2, "blas"):
        before = threads()
        if 2 not in before:
            pytest.skip("this BLAS has no threads to hold")
        Regressor().fit(X, signal)
        assert (during, threads()) == ([{1}], before)


def test_scikit_learn_is_imported_only_for_the_regressor():
    program = """
import sys
sys.modules["sklearn"] = None
import fusedloss.linear
print("imported")
fusedloss.linear.Regressor
"""
    found = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert found.stdout == "imported\n"
    assert "Regressor needs scikit-learn" in found.stderr
