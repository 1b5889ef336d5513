import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.feature_tables import FEATURES, RANKED, defects

from coilsight.errors import InputError
from coilsight.recognition.classifiers import KNNClassifier, RCEClassifier
from coilsight.recognition.costs import CostMatrix, cost_scorer
from coilsight.workflows.select import select_features

X, y = make_classification(151, 6, n_informative=4, n_classes=3, random_state=0)
COSTS = CostMatrix([0, 1, 2], np.random.default_rng(0).uniform(1, 9, (3, 3)) * (1 - np.eye(3)))


def test_51_features_with_3_imposed_give_1176_trials():
    wide, labels = make_classification(1525, 51, n_informative=9, random_state=0)
    split = PredefinedSplit([-1] * 607 + [0] * 918)
    result = select_features(wide, labels, cv=split, imposed=[7, 0, 3])
    assert len(result.trials) == 1176
    assert result.order[:3] == [7, 0, 3]
    assert sorted(result.order) == list(range(51))
    image = result.cost_image()
    assert np.isfinite(image).sum(axis=0).tolist() == list(range(48, 0, -1))
    assert not (np.diff(image, axis=0) < 0).any()
    assert result.best_cost == np.nanmin(image)


@pytest.mark.parametrize(
    ("options", "estimator"),
    [({}, KNNClassifier(1)), ({"neighbours": 4}, KNNClassifier(4)), ({"method": "rce"}, RCEClassifier())],
)
def test_the_kernels_agree_with_training_every_trial(options, estimator):
    shared = {"imposed": [1, 2], "cv": 2}
    fast = select_features(X, y, COSTS, threads=3, **shared, **options)
    slow = select_features(X, y, COSTS, method=estimator, **shared)
    assert fast.trials.equals(slow.trials)
    assert fast.resampled.equals(slow.resampled)


def test_the_choices_are_those_of_scikit_learn():
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    selector = SequentialFeatureSelector(peer, n_features_to_select=3, scoring=cost_scorer(COSTS), cv=3)
    chosen = selector.fit(X[:150], y[:150]).get_support(indices=True).tolist()
    assert sorted(select_features(X[:150], y[:150], COSTS, cv=3, max_features=3).order) == chosen


def test_the_plateau_starts_at_the_features_that_matter():
    table = defects(apart=3.5)
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(300, 3)))
    result = select_features(table[FEATURES].hstack(noise), table["truth"], RANKED, groups=table["coil"])
    assert sorted(result.smallest) == ["area", "contrast"]
    assert result.best[:2] == result.smallest


def test_cost_and_accuracy_choose_differently():
    labels = np.repeat(["hole", "stain", "dust"], [20, 140, 140])
    values = np.column_stack([labels == "stain", labels == "hole"]) * 9 + np.random.default_rng(0).normal(
        size=(300, 2)
    )
    assert select_features(values, labels, RANKED).order[0] == 1
    assert select_features(values, labels, RANKED, by="accuracy").order[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"imposed": ["size"]}, "'size' is not one of"),
        ({"imposed": range(6)}, "nothing to select"),
        ({"method": "forest"}, "'knn', 'rce'"),
        ({"cv": 1}, "at least 2 folds"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        select_features(X, y, **options)
