"""The back-propagation network for single characters: batched NumPy, with calibrated confidence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from coilsight.container import Entries
from coilsight.marking.characters import SIDE, distort, normalise
from coilsight.marking.gabor import gabor_basis, whitening

_CHUNK = 256
"""Characters classified at once: few enough to stay in the cache from normalisation to the last layer."""
_MAX_CALIBRATION = 3000


@dataclass(frozen=True)
class Backprop:
    """The settings of a network. The paper's small one is `Backprop(hidden=(16,), coefficients=16)`."""

    hidden: tuple[int, ...] = (256, 128)
    coefficients: int | None = 32
    """Gabor coefficients of level 2, eight for each direction; None for the 1,024 normalised pixels."""
    epochs: int = 60
    distortion: float = 1.0
    batch: int = 256
    rate: float = 4e-3

    def fit(
        self,
        pictures: np.ndarray,
        labels: Sequence[str] | np.ndarray,
        *,
        seed: int = 0,
        progress: Callable[[float], None] | None = None,
    ) -> "CharacterNetwork":
        """Train on (n, rows, cols) uint8 characters, distorted afresh in each epoch.

        Confidence is calibrated on a twentieth of them, held out; small sets lend distorted copies instead.
        """
        rng = np.random.default_rng(seed)
        classes, truth = np.unique(labels, return_inverse=True)
        order = rng.permutation(len(pictures))
        if np.bincount(truth).min() >= 200:
            held, order = np.split(order, [min(len(order) // 20, _MAX_CALIBRATION)])
            calibration = pictures[held]
        else:
            held = rng.choice(order, _MAX_CALIBRATION)
            calibration = distort(pictures[held], rng, 2.0)

        sample = distort(pictures[np.resize(order, 4000)], rng, self.distortion)
        inputs = _inputs(sample, self.coefficients)
        # Gabor functions overlap so much that their coefficients train badly until they are whitened.
        mean, scale = whitening(inputs) if self.coefficients else (inputs.mean(axis=0), np.eye(SIDE * SIDE))
        sizes = [len(mean), *self.hidden, len(classes)]
        layers = [
            np.vstack([rng.normal(0, math.sqrt(1 / fan_in), (fan_in, fan_out)), np.zeros(fan_out)]).astype(
                np.float32
            )
            for fan_in, fan_out in pairwise(sizes)
        ]
        adam = _Adam(layers, self.rate, self.epochs * math.ceil(len(order) / self.batch))
        centre, whiten = mean.astype(np.float32), scale.astype(np.float32)
        for epoch in range(self.epochs):
            rng.shuffle(order)
            strength = self.distortion * min(1.0, 0.4 + 2 * (1 - epoch / self.epochs))
            for start in range(0, len(order), self.batch):
                chosen = order[start : start + self.batch]
                inputs = _inputs(distort(pictures[chosen], rng, strength), self.coefficients) - centre
                adam.step(gradients(layers, inputs @ whiten if self.coefficients else inputs, truth[chosen]))
            if progress:
                progress((epoch + 1) / self.epochs)

        weights = scale @ layers[0][:-1]
        layers[0] = np.vstack([weights, layers[0][-1] - mean @ weights]).astype(np.float32)
        logits = activations(layers, _inputs(calibration, self.coefficients))[-1]
        layers[-1] /= _temperature(logits, truth[held])
        return CharacterNetwork(classes.tolist(), layers, self.coefficients)


@dataclass(frozen=True)
class CharacterNetwork:
    """A trained network. Each of `layers` holds its weights, then its biases in the last row."""

    classes: list[str]
    layers: list[np.ndarray]
    coefficients: int | None

    def probabilities(self, pictures: np.ndarray) -> np.ndarray:
        """(n, rows, cols) uint8 characters, light on 0, to (n, classes) calibrated probabilities."""
        logits = np.empty((len(pictures), len(self.classes)), np.float32)
        for start in range(0, len(pictures), _CHUNK):
            inputs = _inputs(pictures[start : start + _CHUNK], self.coefficients)
            logits[start : start + _CHUNK] = activations(self.layers, inputs)[-1]
        return softmax(logits)

    def classify(self, pictures: np.ndarray, min_confidence: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Each character's class, empty where it is rejected, and the confidence in it."""
        probabilities = self.probabilities(pictures)
        confidence = probabilities.max(axis=1)
        return np.where(
            confidence >= min_confidence, np.take(self.classes, probabilities.argmax(axis=1)), ""
        ), confidence

    def entries(self) -> Entries:
        settings = {"classes": self.classes, "coefficients": self.coefficients, "layers": len(self.layers)}
        return {"backprop.json": settings} | {f"layer{i}.npy": layer for i, layer in enumerate(self.layers)}

    @classmethod
    def from_entries(cls, entries: Entries) -> "CharacterNetwork":
        settings = entries["backprop.json"]
        layers = [entries[f"layer{i}.npy"] for i in range(settings["layers"])]
        return cls(settings["classes"], layers, settings["coefficients"])


def softmax(logits: np.ndarray) -> np.ndarray:
    # The floor keeps subnormal numbers, which are very slow, out of the gradients.
    odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return odds / odds.sum(axis=1, keepdims=True)


def activations(layers: Sequence[np.ndarray], inputs: np.ndarray) -> list[np.ndarray]:
    """The inputs, each hidden layer's rectified outputs, and the logits."""
    values = [inputs]
    for layer in layers:
        sums = values[-1] @ layer[:-1]
        sums += layer[-1]
        values.append(sums if layer is layers[-1] else np.maximum(sums, 0, out=sums))
    return values


def gradients(layers: Sequence[np.ndarray], inputs: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """The gradient of the batch's mean cross-entropy for every weight at once."""
    values = activations(layers, inputs)
    error = softmax(values.pop())
    error[np.arange(len(truth)), truth] -= 1
    error /= len(truth)
    slopes = []
    for layer, value in zip(reversed(layers), reversed(values), strict=True):
        slopes.append(np.vstack([value.T @ error, error.sum(axis=0)]))
        if value is not inputs:
            error = error @ layer[:-1].T * (value > 0)
    return slopes[::-1]


def _inputs(pictures: np.ndarray, coefficients: int | None) -> np.ndarray:
    pixels = normalise(pictures)
    return gabor_basis((SIDE, SIDE), 2, coefficients // 8).coefficients(pixels) if coefficients else pixels


def _temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """The divisor of the logits that gives the least cross-entropy."""
    trials = np.geomspace(0.5, 4, 43)
    losses = [-np.log(softmax(logits / trial)[np.arange(len(truth)), truth]).mean() for trial in trials]
    return float(trials[np.argmin(losses)])


class _Adam:
    """Adam with weight decay, at a rate that warms up and then falls to nothing over `steps`."""

    def __init__(self, layers: list[np.ndarray], rate: float, steps: int) -> None:
        self._layers, self._rate, self._steps, self._done = layers, rate, steps, 0
        self._moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]

    def step(self, slopes: Sequence[np.ndarray]) -> None:
        rate = self._rate * min((self._done + 1) / (0.03 * self._steps + 1), 1 - self._done / self._steps)
        self._done += 1
        unbiased = rate * math.sqrt(1 - 0.99**self._done) / (1 - 0.9**self._done)
        for layer, slope, (mean, square) in zip(self._layers, slopes, self._moments, strict=True):
            slope += 1e-12  # Keeps the moments of idle units from fading into subnormal numbers.
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            layer *= 1 - 0.05 * rate
            layer -= unbiased * mean / (np.sqrt(square) + 1e-8)
