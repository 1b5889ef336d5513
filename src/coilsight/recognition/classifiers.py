"""The classifiers and the least-cost wrapper as scikit-learn estimators."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_random_state, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter, validate_data

from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix, costs_for
from coilsight.recognition.decision import Decision, check_budget
from coilsight.recognition.neighbours import Neighbours, Prototypes
from coilsight.recognition.probability_model import ProbabilityModel
from coilsight.recognition.splits import make_folds


class _Classifier(ClassifierMixin, BaseEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _training_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        values, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite=finite)
        self.classes_, truth = _encode(y)
        return values, truth

    def _values(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        return validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite=finite)


class KNNClassifier(_Classifier):
    """k nearest neighbours on standardised features. Probabilities are shares of the votes.

    >>> KNNClassifier(n_neighbors=1).fit(X, y).predict(X_new)
    """

    def __init__(self, n_neighbors: int = 5, *, standardise: bool = True) -> None:
        self.n_neighbors = n_neighbors
        self.standardise = standardise

    def fit(self, X: Any, y: Any) -> Self:
        """Store the rows of `X` (rows, features) with their classes `y`."""
        if not isinstance(self.n_neighbors, Integral) or self.n_neighbors < 1:
            raise InputError(f"n_neighbors must be a whole number of at least 1, not {self.n_neighbors!r}")
        values, truth = self._training_data(X, y)
        self.model_: Neighbours = Neighbours.fit(
            values, truth, k=int(self.n_neighbors), standardise=self.standardise
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Vote shares (rows, classes), in the order of `classes_`."""
        values = self._values(X)
        return self.model_.shares(values, len(self.classes_))


class RCEClassifier(_Classifier):
    """The network of Reilly, Cooper and Elbaum: prototypes whose radii shrink until the network is stable.

    A row gets the class of the prototype that is fewest radii away. After `fit`, the network is in
    `prototypes_` (in the units of `X`), `prototype_classes_` and `radii_` (in standardised units).

    >>> RCEClassifier().fit(X, y).predict(X_new)
    """

    def __init__(self, *, standardise: bool = True) -> None:
        self.standardise = standardise

    def fit(self, X: Any, y: Any) -> Self:
        """Commit prototypes for the rows of `X` (rows, features), in their order."""
        model = self.model_ = Prototypes.fit(*self._training_data(X, y), standardise=self.standardise)
        self.prototypes_ = model.points.T * model.spread + model.centre
        self.prototype_classes_ = self.classes_[model.labels]
        self.radii_ = np.sqrt(model.fields)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Uncalibrated scores (rows, classes) that sum to 1, in the order of `classes_`."""
        values = self._values(X)
        return self.model_.shares(values, len(self.classes_))


class BoostedClassifier(_Classifier):
    """The default: boosted trees, randomised trees and a Gaussian process, blended and calibrated out of fold.

    Missing values count as the feature's median. `effort` scales the training work. After `fit`,
    `out_of_fold_` holds the training rows' held-out probabilities.

    >>> BoostedClassifier().fit(X, y, groups=coils).predict_proba(X_new)
    """

    def __init__(self, *, effort: float = 1.0, random_state: Any = 0, threads: int | None = None) -> None:
        self.effort = effort
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on `X` (rows, features). No value of `groups` is on both sides of a calibration fold."""
        self.model_, self.out_of_fold_ = ProbabilityModel.fit(
            *self._training_data(X, y),
            groups=groups,
            effort=self.effort,
            seed=_seed(self.random_state),
            threads=self.threads,
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities (rows, classes), in the order of `classes_`."""
        values = self._values(X)
        return self.model_.probabilities(values, self.threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class LeastCostClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Decides by least expected cost, under a false-alarm budget that is met on out-of-fold predictions.

    Args:
        estimator: Any classifier with `predict_proba`; a `BoostedClassifier` by default.
        costs: What mistakes cost; by default, 1 each.
        false_alarms: The share of mild candidates that may raise an alarm. For ranked costs, the default is
            twice the rate of the most probable class, adding from 1 to 20 points. 1 lifts the limit.
        frequencies: The line's share of each class, where it differs from the training data's.
        cv: Folds, a splitter, or pairs of index arrays. By default five folds that keep groups whole.

    `decision_` holds the rule; `decision_.trade_off()` compares budgets, and `retune` changes it.

    >>> model = LeastCostClassifier(costs=read_costs("costs.toml"), false_alarms=0.1).fit(X, y, groups=coils)
    """

    def __init__(
        self,
        estimator: Any = None,
        costs: CostMatrix | None = None,
        *,
        false_alarms: float | None = None,
        frequencies: Mapping[Any, float] | None = None,
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.false_alarms = false_alarms
        self.frequencies = frequencies
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train the estimator on all rows, and set the rule on its out-of-fold probabilities."""
        if not hasattr(self._estimator(), "predict_proba"):
            raise InputError(f"the estimator needs predict_proba, which {self.estimator!r} lacks")
        self.estimator_ = _fit(self._estimator(), X, y, groups)
        y = column_or_1d(y)
        self.classes_, truth = _encode(y)
        check_budget(self.false_alarms, costs_for(self.costs, list(self.classes_)))
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        if self.cv is None and isinstance(self.estimator_, BoostedClassifier):
            return self._set_rule(self.estimator_.out_of_fold_, truth)
        return self._set_rule(*self._out_of_fold(X, y, truth, groups))

    def retune(self, **settings: Any) -> Self:
        """Change `costs`, `false_alarms` or `frequencies` on the trained model."""
        check_is_fitted(self)
        if others := settings.keys() - {"costs", "false_alarms", "frequencies"}:
            raise InputError(f"retune takes costs, false_alarms and frequencies, not {', '.join(others)}")
        return self.set_params(**settings)._set_rule(self.decision_.out_of_fold, self.decision_.truth)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The estimator's probabilities (rows, classes), adjusted to `frequencies`."""
        check_is_fitted(self)
        return self.decision_.adjust(self._aligned(self.estimator_, X))

    def predict(self, X: Any) -> np.ndarray:
        """The class to decide for each row."""
        probabilities = self.predict_proba(X)
        return self.classes_[self.decision_.decide(probabilities)]

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._estimator()).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags

    def _estimator(self) -> Any:
        return BoostedClassifier(random_state=self.random_state) if self.estimator is None else self.estimator

    def _set_rule(self, out_of_fold: np.ndarray, truth: np.ndarray) -> Self:
        settings = self.get_params(deep=False)
        rule = {name: settings[name] for name in ("costs", "false_alarms", "frequencies")}
        self.decision_ = Decision.fit(list(self.classes_), out_of_fold, truth, **rule)
        return self

    def _aligned(self, estimator: Any, X: Any) -> np.ndarray:
        """Probabilities for all our classes, from an estimator that may have seen only some."""
        known = estimator.predict_proba(X)
        probabilities = np.zeros((len(known), len(self.classes_)))
        probabilities[:, np.searchsorted(self.classes_, estimator.classes_)] = known
        return probabilities

    def _out_of_fold(self, X: Any, y: np.ndarray, truth: np.ndarray, groups: Any) -> tuple[np.ndarray, ...]:
        X, groups = indexable(X, groups)
        if self.cv is None or isinstance(self.cv, int):
            splits = make_folds(truth, groups, folds=self.cv or 5, seed=_seed(self.random_state))
        else:
            splits = list(check_cv(self.cv).split(X, y, groups))
        probabilities = []
        for known, held_out in splits:
            if len(np.unique(truth[known])) == 1:
                probabilities.append(np.eye(len(self.classes_))[np.full(len(held_out), truth[known[0]])])
                continue
            known_groups = None if groups is None else _safe_indexing(groups, known)
            estimator = _fit(self._estimator(), _safe_indexing(X, known), y[known], known_groups)
            probabilities.append(self._aligned(estimator, _safe_indexing(X, held_out)))
        return np.concatenate(probabilities), np.concatenate([truth[held_out] for _, held_out in splits])


def _fit(estimator: Any, X: Any, y: Any, groups: Any) -> Any:
    takes_groups = groups is not None and has_fit_parameter(estimator, "groups")
    return clone(estimator).fit(X, y, **({"groups": groups} if takes_groups else {}))


def _encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    check_classification_targets(y)
    classes, truth = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"training needs at least two classes, and y has one class: {classes[0]}")
    return classes, truth


def _seed(random_state: Any) -> int:
    return (
        random_state
        if isinstance(random_state, int)
        else int(check_random_state(random_state).randint(2**31))
    )
