"""Small pictures of defects, packed into one buffer for each block."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.intrinsics import row_at
from coilsight.imaging.labelling import Longs
from coilsight.imaging.rows import Pixels

MARGIN_PX = 16
MAX_SIDE_PX = 384


class Crop(NamedTuple):
    """A defect with some strip around it. A long defect shows its first piece."""

    pixels: Pixels
    """In the input's grey levels."""
    mask: NDArray[np.bool_]
    """The region, in the same shape."""
    row: int
    """The strip row and column of the first pixel."""
    col: int
    row_step: int
    """Above 1 where only every so many rows are kept, to fit `MAX_SIDE_PX`."""
    col_step: int


class Crops(NamedTuple):
    """Many crops, end to end."""

    pixels: Pixels
    masks: NDArray[np.bool_]
    layout: Longs
    """Per crop: offset, height, width, then the last four fields of `Crop`."""

    def crop(self, index: int) -> Crop:
        """A copy of one crop, which does not keep the others in memory."""
        offset, height, width, *place = self.layout[index].tolist()
        part = slice(offset, offset + height * width)
        return Crop(
            self.pixels[part].reshape(height, width).copy(),
            self.masks[part].reshape(height, width).copy(),
            *place,
        )


@njit(cache=True, nogil=True)
def cut_crops(
    runs: Longs, offsets: Longs, addresses: Longs, like: Pixels, first: int
) -> tuple[Pixels, NDArray[np.bool_], Longs]:
    """The fields of `Crops` for these regions; `addresses[0]` is strip row `first`."""
    layout = np.empty((len(offsets) - 1, 7), np.int64)
    total = 0
    for region in range(len(layout)):
        left, right = len(like), 0
        for i in range(offsets[region], offsets[region + 1]):
            left, right = min(left, runs[i, 1]), max(right, runs[i, 2])
        left, right = max(left - MARGIN_PX, 0), min(right + MARGIN_PX, len(like))
        top = max(runs[offsets[region], 0] - MARGIN_PX, first)
        bottom = min(runs[offsets[region + 1] - 1, 0] + 1 + MARGIN_PX, first + len(addresses))
        row_step, col_step = (bottom - top - 1) // MAX_SIDE_PX + 1, (right - left - 1) // MAX_SIDE_PX + 1
        height, width = (bottom - top - 1) // row_step + 1, (right - left - 1) // col_step + 1
        for k, value in enumerate((total, height, width, top, left, row_step, col_step)):
            layout[region, k] = value
        total += height * width
    pixels, masks = np.empty(total, like.dtype), np.zeros(total, np.bool_)
    for region in range(len(layout)):
        offset, height, width, top, left, row_step, col_step = layout[region]
        for r in range(height):
            row, out = (
                row_at(addresses[top - first + r * row_step], like)[left:],
                pixels[offset + r * width :],
            )
            for c in range(width):
                out[c] = row[np.uint64(c * col_step)]
        for i in range(offsets[region], offsets[region + 1]):
            mask = masks[offset + (runs[i, 0] - top) // row_step * width :]
            for c in range((runs[i, 1] - left) // col_step, (runs[i, 2] - 1 - left) // col_step + 1):
                mask[c] = True
    return pixels, masks, layout
