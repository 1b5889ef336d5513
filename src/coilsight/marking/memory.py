"""A self-organising memory of character shapes: match, test against the vigilance, learn or start anew.

The presets follow the outline in Omidvar and Wilson's Table 2. They are in the style of ART-1, ART-2, CORT-X and
FAUST, not those systems themselves.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from coilsight.container import Entries
from coilsight.marking.alphabet import ILLEGIBLE
from coilsight.marking.backprop import softmax
from coilsight.marking.characters import SIDE, normalise
from coilsight.marking.gabor import gabor_basis

_SHARPNESS = 90.0
"""The logit that a whole unit of match is worth."""
_CHUNK = 512


def _binary(pixels: np.ndarray) -> np.ndarray:
    return (pixels > 1.5 * pixels.mean(axis=1, keepdims=True)).astype(np.float32)


def _gabor(pixels: np.ndarray) -> np.ndarray:
    return gabor_basis((SIDE, SIDE)).binary(pixels).astype(np.float32)


def _contrast(pixels: np.ndarray) -> np.ndarray:
    """Quench what is weaker than the mean, and compress the rest."""
    return np.sqrt(np.maximum(pixels - pixels.mean(axis=1, keepdims=True), 0))


def _boundaries(pixels: np.ndarray) -> np.ndarray:
    """Contrast in eight directions, pooled by overlapping receptive fields on a 6 x 6 grid."""
    pictures = _contrast(pixels).reshape(-1, SIDE, SIDE)
    down, right = (np.asarray(np.gradient(pictures, axis=axis)) for axis in (1, 2))
    slopes = np.stack([down, right, (down + right) * 0.7071, (down - right) * 0.7071], axis=1)
    fields = np.exp(-(((np.arange(SIDE) - np.linspace(3, SIDE - 4, 6)[:, None]) / 3.5) ** 2)).astype(
        np.float32
    )
    energy = slopes * np.abs(slopes)
    pooled = [fields @ np.maximum(sign * energy, 0) @ fields.T for sign in (1, -1)]
    return np.sqrt(np.stack(pooled, axis=1)).reshape(len(pixels), -1)


_FILTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "binary": _binary,
    "gabor": _gabor,
    "contrast": _contrast,
    "boundaries": _boundaries,
}


@dataclass(frozen=True)
class MemorySettings:
    """How a memory sees, compares and learns."""

    filter: Literal["binary", "gabor", "contrast", "boundaries"] = "boundaries"
    match: Literal["correlation", "relevance"] = "correlation"
    """`relevance` discounts the pixels in which a stored pattern's examples have disagreed."""
    learn: Literal["replace", "average"] = "average"
    vigilance: float = 0.95
    """The match that an example needs to join a stored pattern. Otherwise it starts a new one."""
    familiar: float = 0.84
    """The match below which a character is more likely unknown than known."""


PRESETS = {
    "ART-1": MemorySettings("binary", "correlation", "replace", 0.8),
    "ART-2": MemorySettings("contrast", "correlation", "average", 0.85),
    "CORT-X": MemorySettings("boundaries", "correlation", "average", 0.95),
    "FAUST": MemorySettings("binary", "relevance", "average", 0.9),
    "FAUST, Gabor-filtered": MemorySettings("gabor", "relevance", "average", 0.95),
}


class Memory:
    """Stored patterns, each with the label of the examples that formed it. Learning can go on at any time."""

    def __init__(self, settings: MemorySettings | None = None) -> None:
        self.settings = settings or MemorySettings()
        self.labels: list[str] = []
        self._patterns: list[np.ndarray] = []
        self._counts: list[int] = []
        self._bank: np.ndarray | None = None

    @property
    def classes(self) -> list[str]:
        """The labels learned, and last the illegible mark, which stands for anything unfamiliar."""
        return [*sorted(set(self.labels)), ILLEGIBLE]

    def learn(self, pictures: np.ndarray, labels: Sequence[str] | np.ndarray) -> "Memory":
        """Take in (n, rows, cols) uint8 characters one by one. An example only joins a pattern of its own label."""
        for seen, label in zip(self._see(pictures), labels, strict=True):
            own = [i for i, known in enumerate(self.labels) if known == label]
            matches = (
                self._match(seen[None], np.array([self._patterns[i] for i in own]))[0] if own else np.zeros(1)
            )
            if own and matches.max() >= self.settings.vigilance:
                winner = own[matches.argmax()]
                self._counts[winner] += 1
                share = 1 if self.settings.learn == "replace" else 1 / self._counts[winner]
                self._patterns[winner] += share * (seen - self._patterns[winner])
            else:
                self.labels.append(str(label))
                self._patterns.append(seen.copy())
                self._counts.append(1)
        self._bank = np.array(self._patterns)
        return self

    def probabilities(self, pictures: np.ndarray) -> np.ndarray:
        """(n, classes) shares, from each label's best match. They rank readings, but are not calibrated."""
        best = np.full((len(pictures), len(self.classes)), self.settings.familiar, np.float32)
        if self._bank is not None:
            owners = np.array(self.labels)
            for start in range(0, len(pictures), _CHUNK):
                matches = self._match(self._see(pictures[start : start + _CHUNK]), self._bank)
                for column, label in enumerate(self.classes[:-1]):
                    best[start : start + _CHUNK, column] = matches[:, owners == label].max(axis=1)
        return softmax(best * _SHARPNESS)

    def entries(self) -> Entries:
        state = {"settings": asdict(self.settings), "labels": self.labels, "counts": self._counts}
        return {"memory.json": state, "patterns.npy": self._bank}

    @classmethod
    def from_entries(cls, entries: Entries) -> "Memory":
        state = entries["memory.json"]
        memory = cls(MemorySettings(**state["settings"]))
        memory.labels, memory._counts = state["labels"], state["counts"]
        memory._bank, memory._patterns = entries["patterns.npy"], list(entries["patterns.npy"])
        return memory

    def _see(self, pictures: np.ndarray) -> np.ndarray:
        return _FILTERS[self.settings.filter](normalise(pictures))

    def _match(self, seen: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """(examples, patterns) matches of at most 1."""
        if self.settings.match == "relevance":
            votes = 2 * patterns - 1
            return ((2 * seen - 1) @ votes.T / np.abs(votes).sum(axis=1) + 1) / 2
        seen, patterns = (each - each.mean(axis=1, keepdims=True) for each in (seen, patterns))
        lengths = [np.sqrt(np.einsum("ij,ij->i", each, each)) + 1e-9 for each in (seen, patterns)]
        return seen @ patterns.T / np.outer(*lengths)
