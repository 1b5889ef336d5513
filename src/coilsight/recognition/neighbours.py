"""The paper's two classifiers, on plain arrays: k nearest neighbours and the RCE network."""

from dataclasses import dataclass

import numba
import numpy as np

SMALLEST_FIELD = 1e-12
"""The least squared radius, for a prototype that coincides with a sample of another class."""


def standardisation(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and standard deviation; 1 for a feature that does not vary."""
    centre, spread = values.mean(axis=0), values.std(axis=0)
    return centre, np.where(spread > 1e-14 * np.abs(centre), spread, 1.0)


@dataclass(frozen=True, eq=False)
class _Points:
    centre: np.ndarray
    spread: np.ndarray
    points: np.ndarray
    """Standardised, (features, points)."""
    labels: np.ndarray

    def check(self, features: int, classes: int) -> None:
        """Refuse arrays from a damaged file, on which a kernel would read out of bounds."""
        shape = (features, len(self.labels))
        if self.points.shape != shape or not 0 <= self.labels.min() <= self.labels.max() < classes:
            raise ValueError("its stored samples are inconsistent")

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((values - self.centre) / self.spread)


def _scaled(values: np.ndarray, standardise: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    width = values.shape[1]
    centre, spread = standardisation(values) if standardise else (np.zeros(width), np.ones(width))
    return centre, spread, np.ascontiguousarray(((values - centre) / spread).T)


@dataclass(frozen=True, eq=False)
class Neighbours(_Points):
    """Every training sample, of which the `k` nearest vote."""

    k: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, truth: np.ndarray, *, k: int, standardise: bool = True) -> "Neighbours":
        return cls(*_scaled(values, standardise), truth.astype(np.int64), np.array(min(k, len(truth))))

    def shares(self, values: np.ndarray, classes: int) -> np.ndarray:
        """Each class's share of the votes, (rows, classes)."""
        k = min(max(int(self.k), 1), len(self.labels))
        return _votes(self.points, self.labels, self._standardised(values), k, classes) / k

    def evidence(self, values: np.ndarray, classes: int) -> np.ndarray:
        return np.log(self.shares(values, classes) + 0.2 / self.k)[None]


@dataclass(frozen=True, eq=False)
class Prototypes(_Points):
    """The network of Reilly, Cooper and Elbaum: prototypes, each with a spherical field of its class.

    A training sample outside all fields of its class becomes a prototype, and a field shrinks until it holds
    no sample of another class. Here a new field is shrunk against all samples at once, so the first pass ends
    in a stable network: another would add and shrink nothing.
    """

    fields: np.ndarray
    """Squared radii."""

    @classmethod
    def fit(cls, values: np.ndarray, truth: np.ndarray, *, standardise: bool = True) -> "Prototypes":
        centre, spread, points = _scaled(values, standardise)
        fields = _commit(points, truth.astype(np.int64))
        kept = fields > 0
        return cls(
            centre, spread, np.ascontiguousarray(points[:, kept]), truth[kept].astype(np.int64), fields[kept]
        )

    def check(self, features: int, classes: int) -> None:
        super().check(features, classes)
        if self.fields.shape != self.labels.shape:
            raise ValueError("its prototypes are inconsistent")

    def shares(self, values: np.ndarray, classes: int) -> np.ndarray:
        """Scores (rows, classes) that sum to 1, and fall with the distance in radii to a class's prototypes.

        So a field that holds the row wins; where several or none do, the one that is fewest radii away.
        """
        depths = _depths(self.points, self.labels, self.fields, self._standardised(values), classes)
        depths = np.clip(depths, 1e-100, 1e100)
        closeness = (depths.min(axis=1, keepdims=True) / depths) ** 2
        return closeness / closeness.sum(axis=1, keepdims=True)

    def evidence(self, values: np.ndarray, classes: int) -> np.ndarray:
        return np.log(self.shares(values, classes) + 1e-3)[None]


@numba.njit(cache=True, nogil=True)
def _squared_distances(points: np.ndarray, query: np.ndarray, distances: np.ndarray) -> None:
    distances[:] = 0
    for f in range(len(points)):
        column, value = points[f], query[f]
        for i in range(len(distances)):
            distances[i] += (column[i] - value) ** 2


@numba.njit(cache=True, nogil=True)
def _votes(points: np.ndarray, labels: np.ndarray, queries: np.ndarray, k: int, classes: int) -> np.ndarray:
    votes = np.zeros((len(queries), classes))
    distances, nearest = np.empty(len(labels)), np.empty(k, np.int64)
    for row in range(len(queries)):
        _squared_distances(points, queries[row], distances)
        for i in range(len(labels)):
            if i < k or distances[i] < distances[nearest[k - 1]]:
                place = min(i, k - 1)
                while place and distances[nearest[place - 1]] > distances[i]:
                    nearest[place] = nearest[place - 1]
                    place -= 1
                nearest[place] = i
        for neighbour in nearest:
            votes[row, labels[neighbour]] += 1
    return votes


@numba.njit(cache=True, nogil=True)
def _commit(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each sample's squared radius as a prototype, or 0 if a field already held it."""
    fields, covered, distances = np.zeros(len(labels)), np.zeros(len(labels), np.bool_), np.empty(len(labels))
    for sample in range(len(labels)):
        if not covered[sample]:
            _squared_distances(points, points[:, sample].copy(), distances)
            field = np.inf
            for i in range(len(labels)):
                if labels[i] != labels[sample]:
                    field = min(field, distances[i])
            fields[sample] = max(field, SMALLEST_FIELD)
            for i in range(len(labels)):
                covered[i] |= distances[i] < field
    return fields


@numba.njit(cache=True, nogil=True)
def _depths(
    points: np.ndarray, labels: np.ndarray, fields: np.ndarray, queries: np.ndarray, classes: int
) -> np.ndarray:
    """For each class, the least squared distance in radii to one of its prototypes."""
    depths, distances = np.full((len(queries), classes), np.inf), np.empty(len(labels))
    for row in range(len(queries)):
        _squared_distances(points, queries[row], distances)
        for i in range(len(labels)):
            depths[row, labels[i]] = min(depths[row, labels[i]], distances[i] / fields[i])
    return depths
