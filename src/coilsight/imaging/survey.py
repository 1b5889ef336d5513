"""Following light, noise and strip edges from block to block."""

import numpy as np
from numpy.typing import NDArray

from coilsight.imaging.finder import ABSENT, CELL_PX, DARK, HALO_ROWS, SEEN, Block
from coilsight.imaging.light import judge_rows, sample_cells, smooth_cells
from coilsight.imaging.rows import Pixels, Rows
from coilsight.imaging.strip_edges import SMOOTHING_ROWS, follow_edges

CONTEXT_ROWS = SMOOTHING_ROWS
"""Rows that the survey reads on either side of a block."""

_DARK_SHARE = 0.15
"""A row this much darker than the strip before it is unlit."""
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

    def __init__(self, like: Pixels, *, bits: int | None, flat_field: bool, backlit: bool) -> None:
        self.bits = bits or (8 if like.dtype == np.uint8 else 0)
        self._inferring = not self.bits
        self._flat_field = flat_field
        self._backlit = backlit
        self._level = 0.0
        self._shares = np.full((2, -(-len(like) // CELL_PX)), np.nan, np.float32)
        self._lanes = np.empty(0, np.int32)
        self._had_border = False

    def survey(self, rows: Rows, start: int, stop: int) -> Block:
        """Survey the next block, and note its strip edges in `rows`."""
        first, last = max(start - CONTEXT_ROWS, rows.first), min(stop + CONTEXT_ROWS, rows.stop)
        addresses, like = rows.addresses[first - rows.first : last - rows.first], rows.like
        if self._inferring and not self._level:
            self.bits = max(self.bits, bits_needed(rows.pixels(start, stop)))
        full = (1 << self.bits) - 1

        state = self._judge(addresses, like, full)
        # A bright band must not pass for the strip, and so turn the real strip into what lies beside it.
        ceiling = np.inf if self._backlit else 2 * self._level or 0.99 * full
        grey_levels, noise, level = sample_cells(addresses, like, state, ceiling)
        if self._inferring and level > full:
            self.bits = bits_needed(grey_levels)
        trouble = ""
        if self._flat_field and level:
            spans, metal, outer, inner, lanes = follow_edges(
                addresses, like, state, level, self._lanes, not self._level
            )
            outer = outer[start - first : stop - first]
            rows.edges[start - rows.first : stop - rows.first] = outer
            trouble = self._check_back_light(outer, len(like)) if self._backlit else _glare(grey_levels, full)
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

    def _judge(self, addresses: NDArray[np.int64], like: Pixels, full: int) -> NDArray[np.uint8]:
        if not self._flat_field:
            return np.full(len(addresses), SEEN, np.uint8)
        dark = int(max(min(full // 32, 127), _DARK_SHARE * self._level))
        if self._backlit:
            # The frames arrive inverted: black strip reads as full scale, and no strip at all as dark.
            return judge_rows(addresses, like, max(dark, full // 2), 0)
        state = judge_rows(addresses, like, dark, full)
        if not self._level and (level := sample_cells(addresses, like, state, 0.99 * full)[2]):
            state[judge_rows(addresses, like, int(_DARK_SHARE * level), full) == DARK] = DARK
        return state

    def _check_back_light(self, outer: NDArray[np.int32], width: int) -> str:
        """A dead lamp looks like perfect strip, except that the light beside the strip goes out at once."""
        beside = width - (outer[:, 1] - outer[:, 0])
        lit = np.flatnonzero(beside)
        if len(lit):
            self._had_border = bool(beside[lit[-1]] > _CLEAR_BORDER_PX)
        # A border that narrowed before it vanished has merely wandered out of view.
        return "back light off" if self._had_border and len(lit) < len(beside) else ""


def _glare(grey_levels: NDArray[np.float32], full: int) -> str:
    glaring = np.count_nonzero(grey_levels >= full - (full >> 8))
    return "glare" if glaring >= _GLARE_CELLS and grey_levels.max() <= full else ""
