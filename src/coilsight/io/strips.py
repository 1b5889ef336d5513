"""One side of a coil as a sequence of bands, in which whatever is missing or unfit keeps its place."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from coilsight.errors import InputError
from coilsight.io.bands import Band
from coilsight.io.images import open_bands
from coilsight.io.sources import FrameFile


class StripFiles:
    """The frames of one camera. A lost or unreadable frame is a band that raises its reason when read.

    Such a frame is taken to have the commonest shape. If no frame can be opened, `rows` is 0.
    """

    def __init__(self, frames: Sequence[FrameFile]) -> None:
        self._frames = frames
        self._open = lru_cache(maxsize=1)(open_bands)  # A strip of one file is opened once.
        shapes = [self._shape(frame.path) for frame in frames]
        usual = Counter(filter(None, shapes)).most_common(1)
        self._frame_rows, self.width = usual[0][0] if usual else (0, 0)
        self.rows = sum(
            (shape[0] if shape and shape[1] == self.width else self._frame_rows)
            + frame.lost_before * self._frame_rows
            for frame, shape in zip(frames, shapes, strict=True)
        )

    def bands(self) -> Iterator[Band]:
        """Every row of the strip, in order."""
        for frame in self._frames:
            if lost := frame.lost_before:
                count = "1 frame" if lost == 1 else f"{lost:,} frames"
                yield self._unread(frame.path, lost, f"{count} lost before {frame.path}")
            try:
                bands = self._open(frame.path)
            except InputError as error:
                bands = [self._unread(frame.path, 1, str(error))]
            if bands[0].width != self.width:
                reason = (
                    f"{frame.path} is {bands[0].width:,} px wide, unlike the other frames ({self.width:,} px)"
                )
                bands = [self._unread(frame.path, 1, reason)]
            yield from bands

    def read_around(self, row: int, rows: int) -> tuple[int, np.ndarray] | None:
        """The first row and the pixels of up to `rows` unbroken rows around `row`; None if unreadable."""
        first = max(min(row - rows // 2, self.rows - rows), 0)
        stop, top = first + rows, 0
        parts: list[np.ndarray] = []
        for band in self.bands():
            if top + band.rows > first:
                try:
                    parts.append(band.read()[max(first - top, 0) : stop - top])
                except InputError:
                    if top + band.rows > row:
                        break
                    first, parts = top + band.rows, []
            if (top := top + band.rows) >= stop:
                break
        return (first, np.concatenate(parts)) if parts else None

    def _unread(self, path: Path, frames: int, reason: str) -> Band:
        return Band(path, frames * self._frame_rows, self.width, partial(_refuse, reason))

    def _shape(self, path: Path) -> tuple[int, int] | None:
        try:
            bands = self._open(path)
        except InputError:
            return None
        return sum(band.rows for band in bands), bands[0].width


def _refuse(reason: str) -> np.ndarray:
    raise InputError(reason)
