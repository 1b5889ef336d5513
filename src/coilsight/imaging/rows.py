"""The stretch of strip that a stream still holds, without joining its frames into one array."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""A 2-D array of uint8 or uint16."""


@dataclass(frozen=True)
class Rows:
    """Consecutive strip rows from `first` on. Kernels reach them through `addresses`, at no copy."""

    first: int
    frames: tuple[Pixels, ...]
    """Keeps alive the memory that `addresses` points to."""
    like: Pixels
    """One blank row, which tells kernels the width and pixel type."""
    addresses: NDArray[np.int64]
    down_m: NDArray[np.float64]
    """Where each row begins along the strip; NaN if unknown."""
    edges: NDArray[np.int32]
    """(rows, 2): the strip's first column and the one after its last, filled in by the survey."""

    @classmethod
    def empty(cls, first: int, like: Pixels) -> "Rows":
        """No rows yet; the first to be added is strip row `first`."""
        return cls(first, (), like, np.empty(0, np.int64), np.empty(0), np.empty((0, 2), np.int32))

    @property
    def stop(self) -> int:
        """The strip row after the last one held."""
        return self.first + len(self.addresses)

    def extended(self, frames: list[Pixels], down_m: list[NDArray[np.float64]]) -> "Rows":
        """These rows followed by `frames`."""
        addresses = np.concatenate([self.addresses, *map(_addresses, frames)])
        edges = np.empty((len(addresses), 2), np.int32)
        edges[: len(self.edges)] = self.edges
        edges[len(self.edges) :] = 0, len(self.like)
        positions = np.concatenate([self.down_m, *down_m])
        return Rows(self.first, (*self.frames, *frames), self.like, addresses, positions, edges)

    def since(self, row: int) -> "Rows":
        """Drop the rows before strip row `row`."""
        dropped = skip = max(row - self.first, 0)
        frames = []
        for frame in self.frames:
            if skip < len(frame):
                frames.append(frame[skip:])
            skip = max(skip - len(frame), 0)
        per_row = self.addresses[dropped:], self.down_m[dropped:], self.edges[dropped:]
        return Rows(self.first + dropped, tuple(frames), self.like, *per_row)

    def owning_last_frame(self) -> "Rows":
        """Copy what is left of the last frame, so that its owner may reuse the buffer."""
        frame = self.frames[-1].copy()
        addresses = np.concatenate([self.addresses[: -len(frame)], _addresses(frame)])
        return replace(self, frames=(*self.frames[:-1], frame), addresses=addresses)

    def pixels(self, start: int, stop: int) -> Pixels:
        """Strip rows `start` to `stop` as one array, cut to the rows held. It may be a view: do not write."""
        parts, at = [], self.first
        for frame in self.frames:
            if at < stop and start < at + len(frame):
                parts.append(frame[max(start - at, 0) : stop - at])
            at += len(frame)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _addresses(frame: Pixels) -> NDArray[np.int64]:
    return frame.ctypes.data + np.arange(len(frame)) * frame.strides[0]
