import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support.feature_tables import FEATURES, RANKED, defects

from coilsight.recognition.classifiers import (
    BoostedClassifier,
    KNNClassifier,
    LeastCostClassifier,
    RCEClassifier,
)
from coilsight.recognition.costs import cost_scorer

TRAIN, TEST = defects(), defects({"hole": 400, "sliver": 600, "stain": 1000, "dust": 1000}, seed=1)
X, y, NEW = TRAIN[FEATURES].to_numpy(), TRAIN["truth"].to_numpy(), TEST[FEATURES].to_numpy()
QUICK = BoostedClassifier(effort=0.03, threads=1)


@pytest.mark.parametrize(
    "estimator",
    [
        KNNClassifier(),
        RCEClassifier(),
        QUICK,
        LeastCostClassifier(QUICK),
        LeastCostClassifier(KNNClassifier()),
    ],
    ids=repr,
)
def test_estimator_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("k", [1, 2, 7])
def test_knn_agrees_with_scikit_learn(k):
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(k)).fit(X, y)
    np.testing.assert_allclose(KNNClassifier(k).fit(X, y).predict_proba(NEW), peer.predict_proba(NEW))


def test_another_training_pass_would_not_change_the_rce_network():
    model = RCEClassifier(standardise=False).fit(X, y)
    radii_away = np.linalg.norm(X[:, None] - model.prototypes_, axis=2) / model.radii_
    own = y[:, None] == model.prototype_classes_
    assert (np.where(own, radii_away, np.inf).min(axis=1) < 1).all(), "a sample would become a prototype"
    np.testing.assert_allclose(np.where(own, np.inf, radii_away).min(axis=0), 1)
    assert len(model.radii_) < 0.8 * len(X)
    assert (model.predict(X) == y).all()


def test_rce_takes_equal_rows_of_different_classes():
    model = RCEClassifier().fit([[0], [0], [5]], ["a", "b", "c"])
    assert np.isfinite(model.predict_proba([[0], [2]])).all()
    assert model.predict([[4]]) == ["c"]


def test_the_default_is_calibrated():
    model = BoostedClassifier(effort=0.5).fit(X, y)
    probabilities = model.predict_proba(NEW).ravel()
    happened = (TEST["truth"].to_numpy()[:, None] == model.classes_).ravel()
    bins = np.digitize(probabilities, [0.05, 0.2, 0.5, 0.8])
    assert np.abs(np.bincount(bins, probabilities - happened)).sum() / len(probabilities) < 0.025


def test_the_budget_holds_on_new_rows_and_changes_without_training():
    model = LeastCostClassifier(LogisticRegression(), RANKED, false_alarms=0.1).fit(X, y, TRAIN["coil"])
    trained, strict = model.estimator_, model.predict(NEW)
    loose = pickle.loads(pickle.dumps(model.retune(false_alarms=0.3))).predict(NEW)
    assert model.estimator_ is trained
    assert RANKED.false_alarm_rate(TEST["truth"], strict) == pytest.approx(0.1, abs=0.05)
    assert RANKED.false_alarm_rate(TEST["truth"], loose) == pytest.approx(0.3, abs=0.08)
    assert RANKED.total(TEST["truth"], loose) < RANKED.total(TEST["truth"], strict)


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_grid_search_by_cost_in_a_pipeline(library):
    table = TRAIN if library == "polars" else pd.DataFrame(TRAIN.to_dict(as_series=False))
    decider = LeastCostClassifier(KNNClassifier(), RANKED, false_alarms=0.3)
    pipeline = make_pipeline(StandardScaler().set_output(transform=library), decider)
    grid = {"leastcostclassifier__estimator__n_neighbors": [1, 25]}
    search = GridSearchCV(pipeline, grid, scoring=cost_scorer(RANKED), cv=3, error_score="raise")
    search.fit(table[FEATURES], table["truth"])
    assert list(search.best_params_.values()) == [25]
    total = RANKED.total(y, search.predict(table[FEATURES]))
    assert search.score(table[FEATURES], table["truth"]) == pytest.approx(-total / len(y))


def test_the_public_cost_names_import_no_imaging():
    code = (
        "import sys; from coilsight import CostMatrix, LeastCostClassifier, cost_scorer, read_costs;"
        "print([m for m in sys.modules if m.startswith(('coilsight.imaging', 'PIL', 'onnx', 'fastapi'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
