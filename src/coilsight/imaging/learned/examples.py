"""Training images as the network sees them, kept in a scratch file so that memory stays bounded."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coilsight.imaging.learned.detector import LearnedDetector
from coilsight.imaging.learned.view import View
from coilsight.imaging.rows import Pixels, Rows
from coilsight.imaging.survey import Surveyor

CONTRAST_UNIT = 4096
"""A contrast of 1 is stored as this."""


class Defect(NamedTuple):
    """A labelled defect: the index of its class, its box and, if it was outlined, a box-sized mask."""

    kind: int
    top: int
    left: int
    bottom: int
    right: int
    mask: NDArray[np.bool_] | None = None


class Example(NamedTuple):
    """One training image. Without defects it is clean."""

    contrast: NDArray[np.int16]
    defects: Sequence[Defect]


def store_examples(images: Iterable[tuple[Pixels, Sequence[Defect]]]) -> list[Example]:
    """Examples from one or more grey images and their defects."""
    layout = []
    with tempfile.TemporaryFile() as scratch:
        for pixels, defects in images:
            layout.append((scratch.tell(), pixels.shape, defects))
            for block in _contrast_blocks(np.ascontiguousarray(pixels)):
                scratch.write(np.rint(block * CONTRAST_UNIT).astype(np.int16).tobytes())
        scratch.flush()
        stored = np.memmap(scratch, mode="r")
    return [
        Example(np.ndarray(shape, np.int16, stored, offset), defects) for offset, shape, defects in layout
    ]


def _contrast_blocks(pixels: Pixels) -> Iterable[NDArray[np.float32]]:
    """The image through the same survey of light and strip edges as in a stream."""
    (height, width), size = pixels.shape, LearnedDetector.block_rows
    rows = Rows.empty(0, np.zeros(width, pixels.dtype)).extended([pixels], [np.zeros(height)])
    surveyor = Surveyor(rows.like, bits=None, flat_field=True, backlit=False)
    for start in range(0, height, size):
        view = View.of(surveyor.survey(rows, start, min(start + size, height)), 0)
        yield view.contrast(0, width)[: len(view.addresses), :width]
