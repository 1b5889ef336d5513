"""Gaussian-process regression on class indicators, with a learned relevance for each feature.

The similarity of two rows is `exp(-sum(relevance * |difference in bins|))`. Unlike a tree, it weighs all features
at once, and so finds the few training rows that match a defect in everything that matters.
"""

import numba
import numpy as np

_ROWS_FOR_RELEVANCE = 800
_MAX_SAMPLES = 2000
_STEP = 0.375
_ROWS_AT_ONCE = 64


def fit_process(
    bins: np.ndarray, truth: np.ndarray, classes: int, steps: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's relevance, the kept samples' bins (features, samples), and coefficients (classes, samples)."""
    from scipy.linalg import solve

    kept = np.random.default_rng(seed).permutation(len(truth))[:_MAX_SAMPLES]
    bins, targets = bins[kept], np.eye(classes)[truth[kept]]
    relevance, noise = _learn_relevance(bins[:_ROWS_FOR_RELEVANCE], targets[:_ROWS_FOR_RELEVANCE], steps)
    samples = np.ascontiguousarray(bins.T)
    covariance = _similarities(bins, samples, relevance) + noise * np.eye(len(bins))
    # The constant lets the process learn the class frequencies.
    coefficients = solve(covariance + 1, targets, assume_a="pos")
    return relevance, samples, np.ascontiguousarray(coefficients.T, np.float32)


def class_shares(
    bins: np.ndarray, relevance: np.ndarray, samples: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """The estimated share of each class, (rows, classes), at `bins` (rows, features)."""
    shares = np.empty((len(bins), len(coefficients)))
    for start in range(0, len(bins), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        _weigh(_similarities(bins[rows], samples, relevance), coefficients, shares[rows])
    return np.clip(shares + coefficients.sum(axis=1), 0, 1)


def _learn_relevance(bins: np.ndarray, targets: np.ndarray, steps: int) -> tuple[np.ndarray, float]:
    """Climb the marginal likelihood with Adam. Stopping after a few steps keeps it from overfitting."""
    from scipy.linalg import inv

    samples, centred = np.ascontiguousarray(bins.T), targets - targets.mean(axis=0)
    logs = np.append(np.full(len(samples), np.log(0.01 / len(samples))), -2.0)
    mean, square = np.zeros_like(logs), np.zeros_like(logs)
    for step in range(1, steps + 1):
        relevance, noise = np.exp(logs[:-1]).astype(np.float32), np.exp(logs[-1])
        similarities = _similarities(bins, samples, relevance)
        inverse = inv(similarities + noise * np.eye(len(bins)), assume_a="pos", check_finite=False)
        solved = inverse @ centred
        by_entry = inverse - solved @ solved.T * (len(bins) / ((centred * solved).sum() + 1e-12))
        by_feature = _weighted_differences(samples, (by_entry * similarities).astype(np.float32))
        slope = np.append(-relevance * by_feature, noise * by_entry.trace())
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        logs -= _STEP * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return np.exp(logs[:-1]).astype(np.float32), float(np.exp(logs[-1]))


def _similarities(bins: np.ndarray, samples: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    exponents = _exponents(bins, samples, relevance)
    return np.exp(exponents, out=exponents)


@numba.njit(cache=True, nogil=True)
def _exponents(bins: np.ndarray, samples: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    exponents = np.zeros((len(bins), samples.shape[1]), np.float32)
    for row in range(len(bins)):
        for f in range(len(samples)):
            value, weight = np.float32(bins[row, f]), relevance[f]
            for i in range(samples.shape[1]):
                exponents[row, i] -= weight * abs(np.float32(samples[f, i]) - value)
    return exponents


@numba.njit(cache=True, nogil=True, fastmath=True)
def _weighted_differences(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each feature, the sum over all pairs of samples of symmetric `weights` times their difference."""
    sums = np.zeros(len(samples))
    for row in range(samples.shape[1]):
        for f in range(len(samples)):
            value, total = np.float32(samples[f, row]), np.float32(0)
            for i in range(row):
                total += weights[row, i] * abs(np.float32(samples[f, i]) - value)
            sums[f] += 2 * total
    return sums


@numba.njit(cache=True, nogil=True, fastmath=True)
def _weigh(similarities: np.ndarray, coefficients: np.ndarray, sums: np.ndarray) -> None:
    """A matrix product that, unlike BLAS, gives a row the same sums in a batch of any size."""
    for row in range(len(similarities)):
        for label in range(len(coefficients)):
            total = np.float32(0)
            for i in range(similarities.shape[1]):
                total += similarities[row, i] * coefficients[label, i]
            sums[row, label] = total
