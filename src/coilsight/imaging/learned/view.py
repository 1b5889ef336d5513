"""What the network sees: each pixel's contrast to the strip's own grey level, and 0 where there is no strip."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.finder import CELL_PX, HALO_ROWS, SEEN, Block
from coilsight.imaging.intrinsics import row_at
from coilsight.imaging.learned.grid import ALIGN_PX, PATCH_PX
from coilsight.imaging.light import DARK_SHARE, judge_rows
from coilsight.imaging.rows import Pixels
from coilsight.imaging.strip_edges import WANDER_PX_PER_ROW

MAX_CONTRAST = 7.0


class View(NamedTuple):
    """A block with the rows around it. Index i of a per-row array is strip row `top + i`."""

    top: int
    addresses: NDArray[np.int64]
    like: Pixels
    spans: NDArray[np.int32]
    """(rows, strands, 2): the columns to inspect; none in a row that was not seen."""
    gains: NDArray[np.float32]
    """Per column: one over the strip's grey level."""

    @classmethod
    def of(cls, block: Block, context_rows: int) -> "View":
        """The view of a surveyed block and up to `context_rows` on either side."""
        rows, width = block.rows, len(block.rows.like)
        top, bottom = max(block.start - context_rows, rows.first), min(block.stop + context_rows, rows.stop)
        addresses = rows.addresses[top - rows.first : bottom - rows.first]
        wanted = np.arange(top, bottom) - (block.start - HALO_ROWS)
        surveyed = wanted.clip(0, len(block.state) - 1)
        spans, state = block.spans[surveyed], block.state[surveyed]
        if (beyond := wanted != surveyed).any():
            # These rows were not surveyed, so stay clear of wherever the edges may have wandered.
            drift = np.ceil(np.abs(wanted - surveyed) * WANDER_PX_PER_ROW).astype(np.int32)[:, None]
            spans[..., 0] += drift * (spans[..., 0] > 0)
            spans[..., 1] -= drift * (spans[..., 1] < width)
            dark, full = int(DARK_SHARE * block.level), (1 << block.bits) - 1
            state[beyond] = judge_rows(addresses[beyond], rows.like, dark, full)
        if block.start == 0 and max(width, block.stop) < PATCH_PX:  # A black patch on its border is a defect.
            spans = np.tile(np.array([0, width], np.int32), (len(spans), 1, 1))
        spans[state != SEEN] = 0
        centres = (np.arange(len(block.background)) + 0.5) * CELL_PX
        levels = np.interp(np.arange(width), centres, block.background)
        return cls(top, addresses, rows.like, spans, (1 / np.maximum(levels, 1)).astype(np.float32))

    def contrast(self, left: int, right: int) -> NDArray[np.float32]:
        """Columns `left` to `right`, padded below and to the right as the network needs."""
        shape = [size + -size % ALIGN_PX for size in (len(self.addresses), right - left)]
        window = np.empty(shape, np.float32)
        _fill(window, self.addresses, self.like, self.spans, self.gains, left, right)
        return window


@njit(cache=True, nogil=True)
def _fill(
    window: NDArray[np.float32],
    addresses: NDArray[np.int64],
    like: Pixels,
    spans: NDArray[np.int32],
    gains: NDArray[np.float32],
    left: int,
    right: int,
) -> None:
    window[len(addresses) :] = 0
    for r in range(len(addresses)):
        filled = left
        for strand in range(spans.shape[1]):
            start, stop = max(spans[r, strand, 0], filled), min(spans[r, strand, 1], right)
            if start >= stop:
                continue
            window[r, filled - left : start - left] = 0
            pixels, gain = row_at(addresses[r], like)[start:stop], gains[start:stop]
            contrast = window[r, start - left : stop - left]
            for c in range(len(contrast)):
                contrast[c] = min(np.float32(pixels[c]) * gain[c] - np.float32(1), np.float32(MAX_CONTRAST))
            filled = stop
        window[r, filled - left :] = 0
