import lightgbm
import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier

from coilsight.recognition.ensemble import Ensemble, from_lightgbm
from coilsight.recognition.trees import Trees

X, y = make_classification(1200, 12, n_informative=6, n_classes=3, random_state=0)


def test_flattened_trees_predict_as_lightgbm_does():
    settings = {"objective": "multiclass", "num_class": 4, "verbose": -1, "num_threads": 1}
    bins = np.clip(X * 30 + 128, 0, 255).astype(np.uint8, order="C")
    booster = lightgbm.train(settings, lightgbm.Dataset(bins * 1.0, y), 10)
    sums = Trees.join(from_lightgbm(booster.model_to_string(), 4)).sums(bins, 8)
    np.testing.assert_allclose(sums[:, 4:], booster.predict(bins * 1.0, raw_score=True), atol=1e-5)


def test_randomised_trees_fit_their_rows_and_predict_as_well_as_scikit_learns():
    votes = (
        np.exp(Ensemble.fit(X[:600], y[:600], 3, large=True, seed=0, effort=0.45).evidence(X, 3)[0]) - 1 / 90
    )
    np.testing.assert_allclose(votes[:600], np.eye(3)[y[:600]], atol=1e-5)
    peer = ExtraTreesClassifier(90, criterion="entropy", max_features=0.8, random_state=0).fit(
        X[:600], y[:600]
    )
    assert np.abs(votes[600:] - peer.predict_proba(X[600:])).mean() < 0.06
    assert (votes[600:].argmax(axis=1) == y[600:]).mean() > peer.score(X[600:], y[600:]) - 0.03
