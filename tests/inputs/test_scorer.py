"""A loss serves as a scikit-learn scorer."""

import numpy as np
import pytest

import fusedloss as fl

sklearn = pytest.importorskip("sklearn")
metrics = pytest.importorskip("sklearn.metrics")
linear_model = pytest.importorskip("sklearn.linear_model")
model_selection = pytest.importorskip("sklearn.model_selection")

X, Y, W = np.random.default_rng(0).uniform(size=(3, 60))


def scores(metric, **keywords):
    scorer = metrics.make_scorer(metric, greater_is_better=False)
    model = linear_model.Ridge()
    if keywords:
        scorer.set_score_request(sample_weight=True)
        model.set_fit_request(sample_weight=False)
    return model_selection.cross_val_score(model, X[:, None], Y, scoring=scorer, **keywords)


def test_cross_validation():
    np.testing.assert_allclose(scores(fl.MAE()), scores(metrics.mean_absolute_error))
    assert "Huber" in repr(metrics.make_scorer(fl.Huber()))


def test_routed_weights():
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            scores(metric, params={"sample_weight": W})
            for metric in (fl.MAE(), metrics.mean_absolute_error)
        )
    np.testing.assert_allclose(ours, theirs)


def test_a_search_passes_its_weights_on():
    def search(metric):
        grid = model_selection.GridSearchCV(
            linear_model.Ridge(), {"alpha": [1]}, scoring=metrics.make_scorer(metric)
        )
        return grid.fit(X[:, None], Y, sample_weight=W).best_score_

    assert search(fl.MAE()) == pytest.approx(search(metrics.mean_absolute_error))
