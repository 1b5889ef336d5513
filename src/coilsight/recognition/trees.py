"""Decision trees as flat arrays, which predict without the library that grew them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

_ROWS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees whose leaves each add one amount to one output. Arrays are by node; a leaf is its own child."""

    roots: np.ndarray
    children: np.ndarray
    """(nodes, 2): where to go when the feature is at most, and when it is above, the threshold."""
    feature: np.ndarray
    threshold: np.ndarray
    output: np.ndarray
    amount: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        """All the trees of `parts` in one set of arrays."""
        starts = np.cumsum([0, *(len(part.feature) for part in parts[:-1])])
        return cls(
            np.concatenate([part.roots + at for part, at in zip(parts, starts, strict=True)]).astype(
                np.uint32
            ),
            np.concatenate([p.children + at for p, at in zip(parts, starts, strict=True)]).astype(np.uint32),
            np.concatenate([part.feature for part in parts]).astype(np.uint16),
            np.concatenate([part.threshold for part in parts]).astype(np.float64),
            np.concatenate([part.output for part in parts]).astype(np.uint16),
            np.concatenate([part.amount for part in parts]).astype(np.float32),
        )

    def check(self, features: int, outputs: int) -> None:
        """Refuse arrays from a damaged file, on which the kernel would read out of bounds or never end."""
        nodes = len(self.feature)
        own = np.arange(nodes)[:, None]
        if not (
            self.children.shape == (nodes, 2)
            and self.threshold.shape == self.output.shape == self.amount.shape == (nodes,)
            and all(a.dtype.kind == "u" for a in (self.roots, self.children, self.feature, self.output))
            and ((self.children >= own) & (self.children < nodes)).all()
            and self.roots.max() < nodes
            and self.feature.max() < features
            and self.output.max() < outputs
        ):
            raise ValueError("its trees are inconsistent")

    def sums(self, values: np.ndarray, outputs: int) -> np.ndarray:
        """What the trees add up to, (rows, outputs), for float64 `values` (rows, features)."""
        sums = np.zeros((len(values), outputs))
        _walk(values, self.roots, self.children, self.feature, self.threshold, self.output, self.amount, sums)
        return sums


@numba.njit(cache=True, nogil=True)
def _walk(
    values: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    output: np.ndarray,
    amount: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Step several rows down a tree together, without branches, so that their memory reads overlap."""
    at = np.empty(_ROWS_AT_ONCE, np.uint32)
    for batch in range(0, len(values), 16 * _ROWS_AT_ONCE):
        for root in roots:
            for start in range(batch, min(batch + 16 * _ROWS_AT_ONCE, len(values)), _ROWS_AT_ONCE):
                rows = min(_ROWS_AT_ONCE, len(values) - start)
                for i in range(rows):
                    at[i] = root
                moved = True
                while moved:
                    moved = False
                    for i in range(rows):
                        node = at[i]
                        above = values[np.uint64(start + i), feature[node]] > threshold[node]
                        at[i] = children[node, np.uint8(above)]
                        moved |= at[i] != node
                for i in range(rows):
                    sums[np.uint64(start + i), output[at[i]]] += amount[at[i]]
