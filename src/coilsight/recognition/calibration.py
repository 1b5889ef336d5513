"""Blending the members of a model into calibrated probabilities."""

from dataclasses import dataclass

import numpy as np

_OFFSET_PRIOR = 1.0
"""The precision of the prior that holds each class's offset near 0, which matters for rare classes."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """A weighted sum of log-probabilities, plus an offset for each class, through a softmax."""

    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, evidence: np.ndarray, truth: np.ndarray, usable: np.ndarray) -> "Calibration":
        """Maximise the likelihood of the `usable` rows of out-of-fold `evidence` (members, rows, classes).

        Weights cannot be negative, and the class frequencies are one more member, so useless evidence leaves
        just the frequencies.
        """
        from scipy.optimize import minimize

        members, _, classes = evidence.shape
        frequencies = np.bincount(truth, minlength=classes) + 0.5
        frequencies /= frequencies.sum()
        evidence, truth = evidence[:, usable], truth[usable]
        # As in Platt's method, soft targets keep separable data from giving certainty.
        doubt = 1 / (len(truth) + 2)
        targets = np.eye(classes)[truth] * (1 - doubt) + doubt * frequencies
        start = np.concatenate([np.full(members, 1 / members), np.zeros(1 + classes)])
        precision = np.concatenate([np.full(members + 1, 0.5), np.full(classes, _OFFSET_PRIOR)])

        def build(parameters: np.ndarray) -> Calibration:
            return cls(
                parameters[:members], parameters[members] * np.log(frequencies) + parameters[-classes:]
            )

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            probabilities = build(parameters).probabilities(evidence)
            errors = probabilities - targets
            by_class, shift = errors.sum(axis=0), parameters - start
            slope = np.r_[np.einsum("mrc,rc->m", evidence, errors), by_class @ np.log(frequencies), by_class]
            value = -(targets * np.log(probabilities + 1e-300)).sum() + precision @ shift**2 / 2
            return value * doubt, (slope + precision * shift) * doubt

        bounds = [(0, 20)] * members + [(-2, 2)] + [(-10, 10)] * classes
        return build(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)

    def probabilities(self, evidence: np.ndarray) -> np.ndarray:
        """Probabilities (rows, classes) from the members' log-probabilities (members, rows, classes)."""
        scores = (self.weights[:, None, None] * evidence).sum(axis=0) + self.offsets
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
