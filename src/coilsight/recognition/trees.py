"""Decision trees on binned features as flat arrays, which predict without the library that grew them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

_ROWS_AT_ONCE = 256
_WALKS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees whose leaves each add one amount to one output. All arrays but `roots` are by node."""

    roots: np.ndarray
    child: np.ndarray
    """Where to go if the feature's bin is at most `cut`; if it is above, to the node after. A leaf is its own
    child, with a cut of 255."""
    feature: np.ndarray
    cut: np.ndarray
    output: np.ndarray
    amount: np.ndarray

    @staticmethod
    def join(parts: Sequence["Trees"]) -> "Trees":
        """All the trees of `parts` in one set of arrays."""
        placed = list(zip(parts, np.cumsum([0, *(len(part.child) for part in parts[:-1])]), strict=True))
        return Trees(
            np.concatenate([part.roots + start for part, start in placed]).astype(np.uint32),
            np.concatenate([part.child + start for part, start in placed]).astype(np.uint32),
            np.concatenate([part.feature for part in parts]).astype(np.uint16),
            np.concatenate([part.cut for part in parts]).astype(np.uint8),
            np.concatenate([part.output for part in parts]).astype(np.uint16),
            np.concatenate([part.amount for part in parts]).astype(np.float32),
        )

    def check(self, features: int, outputs: int) -> None:
        """Refuse arrays from a damaged file, on which the kernel would read out of bounds or never end."""
        arrays = (self.roots, self.child, self.feature, self.cut, self.output, self.amount)
        nodes = len(self.child)
        own = np.arange(nodes)
        if not (
            [array.dtype.str[1:] for array in arrays] == ["u4", "u4", "u2", "u1", "u2", "f4"]
            and all(array.shape == (nodes,) for array in arrays[1:])
            and np.where(
                self.child == own, self.cut == 255, (self.child > own) & (self.child < nodes - 1)
            ).all()
            and self.roots.max() < nodes
            and self.feature.max() < features
            and self.output.max() < outputs
        ):
            raise ValueError("its trees are inconsistent")

    def sums(self, bins: np.ndarray, outputs: int) -> np.ndarray:
        """What the trees add up to, (rows, outputs), for uint8 `bins` (rows, features)."""
        sums = np.zeros((len(bins), outputs))
        for start in range(0, len(bins), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            _walk(bins[rows], self.roots, self._nodes, self.output, self.amount, sums[rows])
        return sums

    @cached_property
    def _nodes(self) -> np.ndarray:
        """Child, cut and feature in one word, so that a step reads one cache line."""
        return self.child.astype(np.uint64) << 32 | self.cut.astype(np.uint64) << 16 | self.feature


@numba.njit(cache=True, nogil=True)
def _walk(
    bins: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    output: np.ndarray,
    amount: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Advance many (tree, row) walks in turn, without branches, so that their memory reads overlap."""
    rows, one = len(bins), np.uint64(1)
    at, row_of = np.empty(_WALKS_AT_ONCE, np.uint32), np.empty(_WALKS_AT_ONCE, np.uint32)
    active = np.empty(_WALKS_AT_ONCE, np.uint32)
    for walk in range(_WALKS_AT_ONCE):
        row_of[walk] = walk % rows
    for first in range(0, len(roots), _WALKS_AT_ONCE // rows):
        walks = np.uint64(0)
        for root in roots[first : first + _WALKS_AT_ONCE // rows]:
            for _ in range(rows):
                at[walks], active[walks] = root, walks
                walks += one
        remaining = walks
        while remaining:
            kept = np.uint64(0)
            for turn in range(remaining):
                lane = active[turn]
                node = nodes[at[lane]]
                above = bins[row_of[lane], np.uint16(node)] > np.uint8(node >> np.uint64(16))
                following = np.uint32((node >> np.uint64(32)) + np.uint64(above))
                active[kept] = lane
                kept += np.uint64(following != at[lane])
                at[lane] = following
            remaining = kept
        for done in range(walks):
            sums[row_of[done], output[at[done]]] += amount[at[done]]
