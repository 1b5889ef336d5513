"""From feature values to calibrated class probabilities, by any of the three methods."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from coilsight.container import Entries
from coilsight.errors import InputError
from coilsight.recognition.calibration import Calibration
from coilsight.recognition.ensemble import Ensemble
from coilsight.recognition.neighbours import Neighbours, Prototypes
from coilsight.recognition.splits import make_folds
from coilsight.threads import thread_count, thread_map

Learner = Ensemble | Neighbours | Prototypes
METHODS: dict[str, type[Learner]] = {"boosted": Ensemble, "knn": Neighbours, "rce": Prototypes}
MAX_FEATURES = 10_000

_MANY_ROWS = 4000
"""From this size on, three folds predict nearly as well as five, and the ensemble is lighter."""
_ROWS_A_THREAD = 2048


def fill_values(values: np.ndarray) -> np.ndarray:
    """Each feature's median, to stand in for its missing values."""
    known = (column[np.isfinite(column)] for column in values.T)
    return np.array([np.median(column) if len(column) else 0.0 for column in known])


def filled(values: np.ndarray, fill: np.ndarray) -> np.ndarray:
    """`values` as a C-ordered float64 array, with `fill` where they are not finite."""
    return np.ascontiguousarray(np.where(np.isfinite(values), values, fill), np.float64)


def _single_threaded_algebra() -> AbstractContextManager[Any]:
    """The folds have a thread each, and BLAS threads on top of those would only spin against them."""
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be limited.)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


@dataclass(frozen=True, eq=False)
class ProbabilityModel:
    """A learner trained on all rows, calibrated on its out-of-fold predictions."""

    method: str
    fill: np.ndarray
    learner: Learner
    calibration: Calibration

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        truth: np.ndarray,
        *,
        groups: Any = None,
        method: str = "boosted",
        neighbours: int = 5,
        effort: float = 1.0,
        seed: int = 0,
        threads: int | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> tuple["ProbabilityModel", np.ndarray]:
        """Train on `values` (rows, features) and class indices; also return out-of-fold probabilities."""
        if method not in METHODS:
            raise InputError(f"the method must be one of {', '.join(METHODS)}, not '{method}'")
        if neighbours < 1 or not 0 < effort <= 100:
            raise InputError(
                f"neighbours must be at least 1 and effort in (0, 100], not {neighbours}, {effort}"
            )
        if not 0 < values.shape[1] <= MAX_FEATURES:
            raise InputError(f"there are {values.shape[1]:,} features; training takes 1 to {MAX_FEATURES:,}")
        classes = int(truth.max()) + 1
        fill = fill_values(values)
        values = filled(values, fill)
        large = len(truth) >= _MANY_ROWS
        splits = make_folds(truth, groups, folds=3 if large else 5, seed=seed)
        everything = (np.arange(len(truth)), np.arange(0))
        finished: list[None] = []

        def train(split: tuple[np.ndarray, np.ndarray]) -> tuple[Learner, np.ndarray]:
            known, labels = values[split[0]], truth[split[0]]
            learner: Learner
            if method == "boosted":
                learner = Ensemble.fit(known, labels, classes, large=large, seed=seed, effort=effort)
            elif method == "knn":
                learner = Neighbours.fit(known, labels, k=neighbours)
            else:
                learner = Prototypes.fit(known, labels)
            finished.append(None)
            if progress:
                progress(len(finished) / (len(splits) + 1))
            return learner, learner.evidence(values[split[1]], classes)

        with _single_threaded_algebra():
            (learner, _), *folds = thread_map(train, [everything, *splits], thread_count(threads))
        evidence = np.empty((len(folds[0][1]), len(truth), classes))
        learnable = np.empty(len(truth), bool)
        for (known, held_out), (_, predicted) in zip(splits, folds, strict=True):
            evidence[:, held_out] = predicted
            learnable[held_out] = np.isin(truth[held_out], truth[known])
        # A row whose class was missing from its fold's training rows says nothing about the final learner.
        calibration = Calibration.fit(evidence, truth, learnable)
        return cls(method, fill, learner, calibration), calibration.probabilities(evidence)

    def probabilities(self, values: np.ndarray, threads: int | None = None) -> np.ndarray:
        """Probabilities (rows, classes). A row gets the same ones in a batch of any size."""
        classes = len(self.calibration.offsets)

        def predict(start: int) -> np.ndarray:
            block = filled(values[start : start + _ROWS_A_THREAD], self.fill)
            return self.calibration.probabilities(self.learner.evidence(block, classes))

        if len(values) <= _ROWS_A_THREAD:
            return predict(0)
        return np.concatenate(
            thread_map(predict, range(0, len(values), _ROWS_A_THREAD), thread_count(threads))
        )

    def entries(self) -> Entries:
        """The model file's arrays."""
        arrays = {"fill": self.fill, **vars(self.learner), **vars(self.calibration)}
        return {f"recogniser/{name}.npy": array for name, array in arrays.items()}

    @classmethod
    def from_entries(cls, entries: Entries, method: str) -> "ProbabilityModel":
        """The model that `entries` saved."""

        def restore(kind: Any) -> Any:
            return kind(*(entries[f"recogniser/{field.name}.npy"] for field in fields(kind)))

        model = cls(method, entries["recogniser/fill.npy"], restore(METHODS[method]), restore(Calibration))
        model.learner.check(len(model.fill), len(model.calibration.offsets))
        return model
