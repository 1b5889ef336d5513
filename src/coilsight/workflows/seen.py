"""A record of what a model was trained on, so that an evaluation on the same data can say so."""

import hashlib
import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from coilsight.recognition.recogniser import feature_values

SEEN_ENTRY = "seen.npy"

_LEAST_SHARE = 0.01
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def row_digests(table: pl.DataFrame, features: Sequence[str]) -> np.ndarray:
    """A number for each row's features. Single precision lets it survive a spreadsheet's rounding."""
    with np.errstate(over="ignore"):
        values = np.nan_to_num(feature_values(table, features).astype(np.float32)) + np.float32(0)
    digests = np.zeros(table.height, np.uint64)
    for column in values.view(np.uint32).T:
        digests = (digests ^ (digests >> np.uint64(29)) ^ column) * _MIXER
    return digests


def file_digests(paths: Sequence[Path]) -> np.ndarray:
    """A number for each file's content, whatever its name."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8]))
    return np.array(digests, np.uint64)


def warn_if_seen(digests: np.ndarray, trained_on: np.ndarray, things: str) -> str:
    """Warn if the model was trained on these `things`, and return the warning, or else nothing.

    Coarse features repeat by chance, about as often as they did within the training data.
    """
    count, total = int(np.isin(digests, trained_on).sum()), len(digests)
    chance = 1 - (np.unique(trained_on, return_counts=True)[1] == 1).sum() / len(trained_on)
    if count <= total * max(chance, _LEAST_SHARE) + 3 * math.sqrt(total * chance * (1 - chance)):
        return ""
    caution = (
        f"The model was trained on {count:,} of these {total:,} {things}, so its figures here are too good. "
        "Evaluate it on other coils."
    )
    warnings.warn(caution, stacklevel=3)
    return caution
