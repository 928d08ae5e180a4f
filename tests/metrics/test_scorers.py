"""The metrics inside scikit-learn's model selection."""

import pickle

import numpy as np
import pytest

from fusedloss import metrics

from .cases import ALL, WEIGHTED

sklearn = pytest.importorskip("sklearn")
sklearn_metrics = pytest.importorskip("sklearn.metrics")
linear_model = pytest.importorskip("sklearn.linear_model")
model_selection = pytest.importorskip("sklearn.model_selection")


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(120, 3))
    return features, rng.poisson(np.exp(1 + features @ [0.3, -0.2, 0.1])) + 1.0


def scorers(names):
    return {
        f"{module.__name__}.{name}": sklearn_metrics.make_scorer(getattr(module, name))
        for module in (metrics, sklearn_metrics)
        for name in names
    }


def assert_scores_agree(results, names):
    for name in names:
        theirs = results[f"test_sklearn.metrics.{name}"]
        np.testing.assert_allclose(results[f"test_fusedloss.metrics.{name}"], theirs, rtol=1e-11)


def test_cross_validate_in_worker_processes(counts):
    model = linear_model.PoissonRegressor()
    results = model_selection.cross_validate(
        model, *counts, scoring=scorers(ALL), n_jobs=2, cv=3, error_score="raise"
    )
    assert_scores_agree(results, ALL)


def test_weights_are_routed_to_the_scorers(counts):
    weights = {"sample_weight": np.random.default_rng(1).random(120)}
    with sklearn.config_context(enable_metadata_routing=True):
        model = linear_model.PoissonRegressor().set_fit_request(sample_weight=False)
        scoring = {
            name: scorer.set_score_request(sample_weight=True)
            for name, scorer in scorers(WEIGHTED).items()
        }
        results = model_selection.cross_validate(
            model, *counts, scoring=scoring, params=weights, cv=3, error_score="raise"
        )
    assert_scores_agree(results, WEIGHTED)


def test_a_pickled_scorer_names_the_public_module():
    pickled = pickle.dumps(sklearn_metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9))
    assert b"fusedloss.metrics._" not in pickled
    assert repr(pickle.loads(pickled)).startswith("make_scorer(mean_pinball_loss")
