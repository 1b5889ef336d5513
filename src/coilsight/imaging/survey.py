"""Following light, noise and strip edges from block to block."""

import numpy as np
from numpy.typing import NDArray

from coilsight.imaging.finder import ABSENT, CELL_PX, DARK, HALO_ROWS, SEEN, Block
from coilsight.imaging.light import (
    DARK_SHARE,
    Floats,
    judge_rows,
    sample_cells,
    saturation_level,
    smooth_cells,
)
from coilsight.imaging.rows import Pixels, Rows
from coilsight.imaging.strip_edges import SMOOTHING_ROWS, Ints, follow_edges

CONTEXT_ROWS = SMOOTHING_ROWS
"""Rows that the survey reads on either side of a block."""

_SMALL_IMAGE_PX = 240
_NOISE_SHARE = 0.33
"""Noise of this share of the grey level hides even a black hole. Rough steel stays below it."""
_LIT_SHARE, _BRIGHT_SHARE = 0.33, 0.6
"""Of the strip's grey level. A cell below the first may pass for no strip; one above the second is strip."""
_NARROWED, _WIDENING = 0.8, 1.02
"""The least and the most that the lit width is expected to be, as shares of that in the block before."""
_NEW_SCENE = 1.5
"""A rise in grey level by this factor means that the strip has only now come into view."""
_GLARE_CELLS = 4
_CLEAR_BORDER_PX = 16


def bits_needed(pixels: Pixels) -> int:
    """The smallest usual bit depth that holds these pixels."""
    if pixels.dtype == np.uint8:
        return 8
    needed = int(pixels.max()).bit_length()
    return max(needed + needed % 2, 10)


class Surveyor:
    """Surveys blocks in order. It replaces its arrays rather than changing them, so a shallow copy is safe."""

    def __init__(
        self,
        like: Pixels,
        *,
        bits: int | None,
        flat_field: bool,
        backlit: bool,
        threshold: float | None = None,
    ) -> None:
        self.bits = bits or (8 if like.dtype == np.uint8 else 0)
        self._inferring = not self.bits
        self._flat_field = flat_field
        self._backlit = backlit
        self._threshold = threshold
        self._level = 0.0
        self._shares = np.full((2, -(-len(like) // CELL_PX)), np.nan, np.float32)
        self._lanes = np.empty(0, np.int32)
        self._had_border = False
        self._lit_cells = 0.0

    def survey(self, rows: Rows, start: int, stop: int) -> Block:
        """Survey the next block, and note its strip edges in `rows`."""
        first, last = max(start - CONTEXT_ROWS, rows.first), min(stop + CONTEXT_ROWS, rows.stop)
        addresses, like = rows.addresses[first - rows.first : last - rows.first], rows.like
        if self._inferring and not self._level:
            self.bits = max(self.bits, bits_needed(rows.pixels(start, stop)))
        state, grey_levels, noise, level = self._light(addresses, like)
        if self._inferring and level > self._full:
            self.bits = bits_needed(grey_levels)
            state, grey_levels, noise, level = self._light(addresses, like)
        trouble = ""
        if self._flat_field and level:
            spans, metal, outer, inner, lanes = follow_edges(
                addresses, like, state, level, self._lanes, not self._level, self._backlit
            )
            if start == 0 and max(len(like), stop) < _SMALL_IMAGE_PX:
                _drop_broken_borders(spans, outer, len(like))
            outer = outer[start - first : stop - first]
            rows.edges[start - rows.first : stop - rows.first] = outer
            if self._backlit:
                trouble = self._check_back_light(outer, len(like))
            else:
                narrowed = self._check_width(grey_levels, level)
                trouble = _glare(grey_levels, self._full) or narrowed or _noise(noise, level)
            trouble = trouble or _out_of_reach(self._threshold, level, self._full)
            self._lanes = lanes if len(lanes) else self._lanes
        else:
            inner = np.array([[0, len(like)]], np.int32)
            spans = metal = np.tile(inner, (len(state), 1, 1))
        background, noise, shares = smooth_cells(grey_levels, noise, level, inner, len(like), self._shares)
        if level:
            self._level, self._shares = level, shares

        before, after = start - HALO_ROWS - first, stop + HALO_ROWS - first
        if before >= 0 and after <= len(state):
            state, spans, metal = state[before:after], spans[before:after], metal[before:after]
        else:
            wanted = np.arange(before, after)
            held = np.minimum(np.maximum(wanted, 0), len(state) - 1)
            state, spans, metal = state[held], spans[held], metal[held]
            state[held != wanted] = ABSENT
        return Block(rows, start, stop, state, spans, metal, background, noise, level, self.bits, trouble)

    @property
    def _full(self) -> int:
        return (1 << self.bits) - 1

    def _light(
        self, addresses: NDArray[np.int64], like: Pixels
    ) -> tuple[NDArray[np.uint8], Floats, Floats, float]:
        """Each row's state, each cell's grey level and noise, and the strip's grey level."""
        state = self._judge(addresses, like, self._full)
        # A bright band must not pass for the strip, and so turn the real strip into what lies beside it.
        ceiling = np.inf if self._backlit else 2 * self._level or 0.99 * self._full
        return state, *sample_cells(addresses, like, state, ceiling)

    def _judge(self, addresses: NDArray[np.int64], like: Pixels, full: int) -> NDArray[np.uint8]:
        if not self._flat_field:
            return np.full(len(addresses), SEEN, np.uint8)
        dark = int(max(min(full // 32, 127), DARK_SHARE * self._level))
        if self._backlit:
            # The frames arrive inverted: black strip reads as full scale, and no strip at all as dark.
            return judge_rows(addresses, like, max(dark, full // 2), 0)
        state = judge_rows(addresses, like, dark, full)
        if not self._level and (level := sample_cells(addresses, like, state, 0.99 * full)[2]):
            state[judge_rows(addresses, like, int(DARK_SHARE * level), full) == DARK] = DARK
        return state

    def _check_width(self, grey_levels: Floats, level: float) -> str:
        """Where part of a lamp fails or the view is blocked, the unlit strip passes for what lies beside it."""
        lit, bright = (
            int(np.count_nonzero(grey_levels > share * level)) for share in (_LIT_SHARE, _BRIGHT_SHARE)
        )
        if level > _NEW_SCENE * self._level:
            self._lit_cells = bright
        if lit < min(_NARROWED * self._lit_cells, self._lit_cells - 2):
            return "part of the width dark"
        # It rises slowly, or a flash beside the strip would make all that follows look narrowed.
        self._lit_cells = min(lit, max(self._lit_cells, min(bright, _WIDENING * self._lit_cells)))
        return ""

    def _check_back_light(self, outer: Ints, width: int) -> str:
        """A dead lamp looks like perfect strip, except that the light beside the strip goes out at once."""
        beside = width - (outer[:, 1] - outer[:, 0])
        lit = np.flatnonzero(beside)
        if len(lit):
            self._had_border = bool(beside[lit[-1]] > _CLEAR_BORDER_PX)
        # A border that narrowed before it vanished has merely wandered out of view.
        return "back light off" if self._had_border and len(lit) < len(beside) else ""


def _drop_broken_borders(spans: Ints, outer: Ints, width: int) -> None:
    """In a small image, black that does not run the whole length of a side is a defect and no strip edge."""
    for side, strand, border in ((0, 0, 0), (1, -1, width)):
        if (outer[:, side] == border).any():
            spans[:, strand, side] = outer[:, side] = border


def _noise(noise: Floats, level: float) -> str:
    """The threshold follows the noise, so a picture of nothing but noise would look like perfect strip."""
    return "noise" if 2 * np.count_nonzero(noise > _NOISE_SHARE * level) > len(noise) else ""


def _out_of_reach(threshold: float | None, level: float, full: int) -> str:
    """A threshold that was set on deeper images finds neither black nor white here, as on perfect strip."""
    return "threshold too high" if (threshold or 0) >= max(level, full - level) else ""


def _glare(grey_levels: Floats, full: int) -> str:
    glaring = np.count_nonzero(grey_levels >= saturation_level(full))
    return "glare" if glaring >= _GLARE_CELLS and grey_levels.max() <= full else ""
