"""Kernels that judge a block's lighting: unusable rows, grey level and noise across the width."""

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from coilsight.imaging.finder import CELL_PX, DARK, SATURATED, SEEN
from coilsight.imaging.intrinsics import helper, row_at
from coilsight.imaging.rows import Pixels

Floats = NDArray[np.float32]

DARK_SHARE = 0.15
"""A row or cell below this share of the strip's grey level is unlit."""

_PROBES = 8
_LEVEL_CELLS = 32
_SMOOTHING_CELLS = 4
_MEAN_TO_SIGMA = float(np.sqrt(np.pi / 2)) / 3
_FALL = 0.93
_NOISE_GROWTH = 1.5
_LEAST_NOISE_SHARE = 0.004


@register_jitable
def saturation_level(full: int) -> int:
    """The least grey level that counts as saturated. 12 bits shifted into 16 stop just short of `full` scale."""
    return full - (full >> 8)


@njit(cache=True, nogil=True)
def judge_rows(addresses: NDArray[np.int64], like: Pixels, dark: int, full: int) -> NDArray[np.uint8]:
    """Mark rows with next to nothing above `dark`, and rows whose lit part is nearly all at `full` scale."""
    width = len(like)
    clipped = saturation_level(full)
    state = np.empty(len(addresses), np.uint8)
    probe = _PROBES // 2
    for r in range(len(addresses)):
        row = row_at(addresses[r], like)
        state[r] = SEEN
        # Two sound pixels settle it. Starting from the probe that last served keeps this to two cache misses.
        sound = 0
        for attempt in range(_PROBES):
            at = (probe + attempt) % _PROBES
            value = row[(2 * at + 1) * width // (2 * _PROBES)]
            if value > dark and not clipped <= value <= full:
                sound += 1
                if sound == 2:
                    probe = (at - 1) % _PROBES
                    break
        if sound == 2:
            continue
        lit = saturated = 0
        for c in range(width):
            lit += row[c] > dark
            saturated += (row[c] >= clipped) & (row[c] <= full)
        if lit * 50 <= width:
            state[r] = DARK
        elif saturated * 10 >= lit * 9:
            state[r] = SATURATED
    return state


@helper
def _median(values: Floats, count: int) -> float:
    """The upper median of the first few values, which it puts in order."""
    for i in range(1, count):
        moving = values[i]
        for j in range(i):  # An insertion without branches.
            values[j], moving = min(values[j], moving), max(values[j], moving)
        values[i] = moving
    return values[count // 2]


@helper
def _sort_rows(values: Floats) -> None:
    """Sort every column of (rows, columns) at once, in vectors."""
    for i in range(1, len(values)):
        for j in range(i):
            low, high = values[j], values[i]
            for c in range(len(low)):
                low[c], high[c] = min(low[c], high[c]), max(low[c], high[c])


@njit(cache=True, nogil=True)
def sample_cells(
    addresses: NDArray[np.int64], like: Pixels, state: NDArray[np.uint8], ceiling: float
) -> tuple[Floats, Floats, float]:
    """Per cell, the median over a few rows of the grey level and of the noise; and the strip's level.

    The level is the median of the cells that are not far darker than the brightest one below `ceiling`.
    """
    width, height = len(like), len(addresses)
    cells = (width + CELL_PX - 1) // CELL_PX
    usable = np.empty(height, np.int64)
    count = 0
    for r in range(height):
        if state[r] == SEEN:
            usable[count] = r
            count += 1
    samples = min(count, max(5, min(15, 16384 // width)))
    sums = np.zeros((max(samples, 1), 3 * cells), np.float32)
    across, down = np.zeros(width, np.int32), np.zeros(width, np.int32)
    for s in range(samples):
        r = usable[(2 * s + 1) * count // (2 * samples)]
        up = row_at(addresses[r - 1 if r > 0 and state[r - 1] == SEEN else r], like)
        row = row_at(addresses[r], like)
        low = row_at(addresses[r + 1 if r + 1 < height and state[r + 1] == SEEN else r], like)
        for c in range(width - 2):
            left = np.int32(up[c]) + np.int32(row[c]) + np.int32(low[c])
            right = np.int32(up[c + 2]) + np.int32(row[c + 2]) + np.int32(low[c + 2])
            above = np.int32(up[c]) + np.int32(up[c + 1]) + np.int32(up[c + 2])
            below = np.int32(low[c]) + np.int32(low[c + 1]) + np.int32(low[c + 2])
            across[c] = abs(np.int32(right - left))
            down[c] = abs(np.int32(below - above))
        size = min(CELL_PX, width)
        for cell in range(cells):
            first = np.uint64(min(cell * CELL_PX, width - size))
            grey = gx = gy = np.int32(0)
            for c in range(size):
                at = first + np.uint64(c)
                grey, gx, gy = np.int32(grey + row[at]), np.int32(gx + across[at]), np.int32(gy + down[at])
            sums[s, cell], sums[s, cells + cell], sums[s, 2 * cells + cell] = grey, gx, gy
    _sort_rows(sums)
    medians, per_px, brightest = sums[samples // 2], 1 / min(CELL_PX, width), 0.0
    grey_levels, noise, lit = sums[0, :cells], sums[0, cells : 2 * cells], sums[0, 2 * cells :]
    for cell in range(cells):
        grey_levels[cell] = medians[cell] * per_px
        noise[cell] = max(medians[cells + cell], medians[2 * cells + cell]) * per_px * _MEAN_TO_SIGMA
        brightest = max(brightest, grey_levels[cell] if grey_levels[cell] < ceiling else 0)
    count = 0
    for cell in range(cells):
        if grey_levels[cell] >= 0.3 * brightest:
            lit[count] = grey_levels[cell]
            count += 1
    step = count // _LEVEL_CELLS + 1
    for i in range(count // step):
        lit[i] = lit[i * step]
    return grey_levels, noise, _median(lit, count // step)


@njit(cache=True, nogil=True)
def smooth_cells(
    grey_levels: Floats, noise: Floats, level: float, strands: NDArray[np.int32], width: int, earlier: Floats
) -> tuple[Floats, Floats, Floats]:
    """Background and noise as running medians over the cells on the strip; and both as shares of `level`.

    Those shares may move only slowly from the `earlier` block's, which are NaN at the head. So a large stain
    does not drag the threshold down, and a burst of noise shows as a flood instead of raising it.
    """
    cells = len(grey_levels)
    on_strip = np.empty(cells, np.int64)
    count = 0
    for cell in range(cells):
        if grey_levels[cell] < DARK_SHARE * level:
            continue
        for strand in range(len(strands)):
            first = max(min(cell * CELL_PX, width - CELL_PX), 0)
            if strands[strand, 0] <= first and min(first + CELL_PX, width) <= strands[strand, 1]:
                on_strip[count] = cell
                count += 1
                break
    if count == 0:
        on_strip[0] = min((strands[0, 0] + strands[0, 1]) // (2 * CELL_PX), cells - 1)
        count = 1
    background, sigma = np.empty(cells, np.float32), np.empty(cells, np.float32)
    shares, level = np.empty((2, cells), np.float32), max(level, 1.0)
    window = np.empty(2 * _SMOOTHING_CELLS + 1, np.float32)
    nearest = 0
    for cell in range(cells):
        while nearest + 1 < count and abs(on_strip[nearest + 1] - cell) <= abs(on_strip[nearest] - cell):
            nearest += 1
        reach = min(2, nearest, count - 1 - nearest)
        for i in range(2 * reach + 1):
            window[i] = grey_levels[on_strip[nearest - reach + i]]
        light = _median(window, 2 * reach + 1) / level
        reach = min(_SMOOTHING_CELLS, max(2, min(nearest, count - 1 - nearest)))
        size = min(2 * reach + 1, count)
        first = max(min(nearest - reach, count - size), 0)
        # Texture grows with the light and sensor noise does not: allow for whichever is worse.
        for i in range(size):
            window[i] = noise[on_strip[first + i]] / max(grey_levels[on_strip[first + i]], 1)
        texture = _median(window, size)
        for i in range(size):
            window[i] = noise[on_strip[first + i]]
        steady = _median(window, size) / level
        if not np.isnan(earlier[0, cell]):
            light = min(max(light, _FALL * earlier[0, cell]), earlier[0, cell] / _FALL)
        rough = max(texture * light, steady)
        if not np.isnan(earlier[1, cell]):
            most = _NOISE_GROWTH * max(earlier[1, cell], _LEAST_NOISE_SHARE)
            rough = min(max(rough, _FALL * earlier[1, cell]), most)
        shares[0, cell], shares[1, cell] = light, rough
        background[cell], sigma[cell] = light * level, rough * level
    return background, sigma, shares


@njit(cache=True, nogil=True)
def apply_gain(frame: Pixels, gain: Floats, full: int) -> Pixels:
    """Multiply each column by its gain. Saturated pixels stay as they are, so that they are still noticed."""
    corrected = np.empty(frame.shape, frame.dtype)
    clipped = saturation_level(full)
    for r in range(len(frame)):
        for c in range(len(gain)):
            value = frame[r, c]
            scaled = np.int32(min(np.float32(value) * gain[c] + np.float32(0.5), np.float32(full)))
            corrected[r, c] = np.int32(value) if value >= clipped else scaled
    return corrected
