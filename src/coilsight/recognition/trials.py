"""Trying many feature subsets at once: each trial is the chosen features plus one candidate.

The kernels sum the chosen features' share of a distance once, and add one term for each candidate. They keep no
matrix of distances, so memory grows with the rows and not with their square. A distance's lowest bits are
replaced by the class of its training sample, so one integer minimum finds both. Exact ties go to the commonest
class.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numba
import numpy as np

from coilsight.recognition.neighbours import SMALLEST_FIELD, standardisation
from coilsight.recognition.splits import Split
from coilsight.threads import thread_map

_QUERIES_AT_ONCE = 512
_SAMPLES_AT_ONCE = 4
_FARTHEST = np.int32(0x7F7FFFFF)
"""The bits of the largest float32. Non-negative floats sort as their bits do."""


class Trials(Protocol):
    def confusions(
        self, chosen: Sequence[int], candidates: Sequence[int], nested: bool = False
    ) -> np.ndarray:
        """Confusion matrices (splits, candidates, classes, classes) for `chosen` plus each candidate.

        If `nested`, each candidate also keeps those before it.
        """


class DistanceTrials:
    """Trials of `k` nearest neighbours, or of the RCE network if `k` is None."""

    def __init__(
        self,
        values: np.ndarray,
        truth: np.ndarray,
        splits: Sequence[Split],
        *,
        k: int | None,
        standardise: bool,
        threads: int,
    ) -> None:
        self._k, self._threads, self._truth, self._splits = k, threads, truth, splits
        self._by_frequency = np.argsort(-np.bincount(truth), kind="stable")
        self._labels = np.argsort(self._by_frequency).astype(np.int32)[truth]
        self._label_bits = np.int32(2 ** int(truth.max()).bit_length() - 1)
        self._values = []
        for known, held_out in splits:
            centre, spread = standardisation(values[known])
            scaled = (values[np.concatenate([known, held_out])] - centre) / (spread if standardise else 1)
            self._values.append(np.ascontiguousarray(np.clip(scaled, -1e12, 1e12).T, np.float32))

    def confusions(
        self, chosen: Sequence[int], candidates: Sequence[int], nested: bool = False
    ) -> np.ndarray:
        kept, tried = np.array(chosen, np.int64), np.array(candidates, np.int64)
        classes = len(self._by_frequency)
        shares = -(-self._threads // len(self._splits))

        def run(job: tuple[int, slice, slice]) -> np.ndarray:
            split, some, rows = job
            known, held_out = self._splits[split]
            given = (self._values[split], self._labels[known], self._label_bits, kept, tried[some], nested)
            if self._k is None:
                keys = _deepest_prototypes(*given)
            else:
                keys = _nearest_samples(*given, rows.start, rows.stop, min(self._k, len(known)))
            return _tally(keys, self._label_bits, self._by_frequency, self._truth[held_out[rows]])

        jobs = []
        for split, (_, held_out) in enumerate(self._splits):
            if self._k is None:
                jobs += [(split, some, slice(None)) for some in _slices(len(tried), 1 if nested else shares)]
            else:
                blocks = max(-(-len(held_out) // _QUERIES_AT_ONCE), shares)
                jobs += [(split, slice(None), rows) for rows in _slices(len(held_out), blocks, multiple=32)]
        counts = np.zeros((len(self._splits), len(tried), classes, classes), np.int64)
        for (split, some, _), tally in zip(jobs, thread_map(run, jobs, self._threads), strict=True):
            counts[split, some] += tally
        return counts


class EstimatorTrials:
    """Trials of any scikit-learn classifier, which is trained anew for each."""

    def __init__(
        self,
        estimator: Any,
        values: np.ndarray,
        labels: np.ndarray,
        truth: np.ndarray,
        splits: Sequence[Split],
    ) -> None:
        self._estimator, self._values, self._labels = estimator, values, labels
        self._truth, self._splits = truth, splits

    def confusions(
        self, chosen: Sequence[int], candidates: Sequence[int], nested: bool = False
    ) -> np.ndarray:
        from sklearn.base import clone

        names, first = np.unique(self._labels, return_index=True)
        classes = int(self._truth.max()) + 1
        counts = np.zeros((len(self._splits), len(candidates), classes, classes), np.int64)
        for place in range(len(candidates)):
            values = self._values[:, sorted([*chosen, *candidates[0 if nested else place : place + 1]])]
            for split, (known, held_out) in enumerate(self._splits):
                answers = (
                    clone(self._estimator).fit(values[known], self._labels[known]).predict(values[held_out])
                )
                decided = self._truth[first[np.searchsorted(names, answers)]]
                np.add.at(counts[split, place], (self._truth[held_out], decided), 1)
        return counts


def _slices(length: int, parts: int, multiple: int = 1) -> list[slice]:
    step = -(-length // (parts * multiple)) * multiple
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


@numba.njit(cache=True, nogil=True, inline="always")
def _square(step: np.float32) -> np.float32:
    return step * step


@numba.njit(cache=True, nogil=True, inline="always")
def _key(distance: np.float32, label: np.int32, label_bits: np.int32) -> np.int32:
    return np.int32((np.float32(distance).view(np.int32) & ~label_bits) | label)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _nearest_samples(
    values: np.ndarray,
    labels: np.ndarray,
    label_bits: np.int32,
    chosen: np.ndarray,
    candidates: np.ndarray,
    nested: bool,
    start: int,
    stop: int,
    k: int,
) -> np.ndarray:
    """Keys (candidates, k, queries) of the nearest training samples, for test rows `start` to `stop`.

    `values` is (features, training rows then test rows).
    """
    known, width = len(labels), -((start - stop) // 32) * 32
    queries = np.zeros((len(values), width), np.float32)
    queries[:, : stop - start] = values[:, known + start : known + stop]
    best = np.full((len(candidates), k, width), _FARTHEST, np.int32)
    base, carry = np.empty((_SAMPLES_AT_ONCE, width), np.float32), np.empty(width, np.int32)
    for first in range(0, known, _SAMPLES_AT_ONCE):
        # Past the last sample come copies of it, too far away to count.
        samples = (first, min(first + 1, known - 1), min(first + 2, known - 1), min(first + 3, known - 1))
        own = (labels[samples[0]], labels[samples[1]], labels[samples[2]], labels[samples[3]])
        for s in range(_SAMPLES_AT_ONCE):
            base[s] = 0 if first + s < known else np.inf
        for f in chosen:
            _add_feature(base, queries, f, _four(values, f, samples))
        for c, f in enumerate(candidates):
            at = _four(values, f, samples)
            if k == 1:
                for q in range(width):
                    key, query = best[c, 0, q], queries[f, q]
                    for s in range(_SAMPLES_AT_ONCE):
                        key = min(key, _key(base[s, q] + _square(query - at[s]), own[s], label_bits))
                    best[c, 0, q] = key
            else:
                for s in range(_SAMPLES_AT_ONCE):
                    for q in range(width):
                        carry[q] = _key(base[s, q] + _square(queries[f, q] - at[s]), own[s], label_bits)
                    for place in range(k):
                        for q in range(width):
                            key, held = carry[q], best[c, place, q]
                            best[c, place, q], carry[q] = min(key, held), max(key, held)
            if nested:
                _add_feature(base, queries, f, at)
    return best


@numba.njit(cache=True, nogil=True, inline="always")
def _four(values: np.ndarray, f: int, samples: tuple[int, ...]) -> tuple[np.float32, ...]:
    """One feature of four samples, as a tuple, which the compiler keeps in registers."""
    return values[f, samples[0]], values[f, samples[1]], values[f, samples[2]], values[f, samples[3]]


@numba.njit(cache=True, nogil=True, fastmath={"contract"}, inline="always")
def _add_feature(base: np.ndarray, queries: np.ndarray, f: int, at: tuple[np.float32, ...]) -> None:
    """Add to each row of `base` the squared distances in feature `f` from one of the samples `at`."""
    for q in range(base.shape[1]):
        query = queries[f, q]
        for s in range(len(at)):
            base[s, q] += _square(query - at[s])


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _deepest_prototypes(
    values: np.ndarray,
    labels: np.ndarray,
    label_bits: np.int32,
    chosen: np.ndarray,
    candidates: np.ndarray,
    nested: bool,
) -> np.ndarray:
    """Train one RCE network for each candidate; keys (candidates, 1, test rows) of the winning prototypes."""
    known, rows = len(labels), values.shape[1]
    best = np.full((len(candidates), 1, rows - known), _FARTHEST, np.int32)
    covered = np.zeros((len(candidates), known), np.uint8)
    base, distances = np.empty((1, rows), np.float32), np.empty(rows, np.float32)
    bits, test_distances = distances.view(np.int32), distances[known:]
    for sample in range(known):
        label = labels[sample]
        base[:] = 0
        for f in chosen:
            _add_feature(base, values, f, (values[f, sample],))
        for c, f in enumerate(candidates):
            if not covered[c, sample]:
                value = values[f, sample]
                for i in range(rows):
                    distances[i] = base[0, i] + _square(values[f, i] - value)
                field = _FARTHEST
                for i in range(known):
                    field = min(field, np.int32(bits[i] | (_FARTHEST if labels[i] == label else 0)))
                for i in range(known):
                    covered[c, i] |= np.uint8(bits[i] < field)
                scale = np.float32(1 / np.maximum(np.int32(field).view(np.float32), SMALLEST_FIELD))
                for q in range(rows - known):
                    best[c, 0, q] = min(best[c, 0, q], _key(test_distances[q] * scale, label, label_bits))
            if nested:
                _add_feature(base, values, f, (values[f, sample],))
    return best


@numba.njit(cache=True, nogil=True)
def _tally(keys: np.ndarray, label_bits: np.int32, classes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Confusion matrices (candidates, classes, classes) of the votes in `keys`; a tie goes to the first class."""
    counts = np.zeros((len(keys), len(classes), len(classes)), np.int64)
    votes = np.zeros(len(classes), np.int64)
    for c in range(len(keys)):
        for q in range(len(truth)):
            winner = 0
            for place in range(keys.shape[1]):
                label = classes[min(keys[c, place, q] & label_bits, len(classes) - 1)]
                votes[label] += 1
                if votes[label] > votes[winner] or (votes[label] == votes[winner] and label < winner):
                    winner = label
            counts[c, truth[q], winner] += 1
            for label in range(len(votes)):
                votes[label] = 0
    return counts
