"""Kernels that follow the edges of the strip, or of several strands, through one block."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.finder import SEEN
from coilsight.imaging.intrinsics import inner, row_at
from coilsight.imaging.rows import Pixels

Ints = NDArray[np.int32]

SMOOTHING_ROWS = 64
"""An edge is the running median of this many rows on either side; shorter notches are cracks."""

WANDER_PX_PER_ROW = 0.25
"""An edge that moves inward no faster than this is followed, however briefly."""

MAX_STRANDS = 64
_MIN_STRAND_PX = 24
_MIN_LANE_PX = 6
_LANE_DRIFT_PX = 48
_PROFILE_PX = 20
_LEAST_MARGIN_PX = 4
_BESIDE_SHARE = 0.33
"""What lies beside the strip is darker than this share of its level."""
_BACKLIT_CUT_SHARE = 0.75
"""In the negative of a back-lit view the strip is even, and the light beside it may be dim and vignetted."""


@inner
def _darkest(row: Pixels) -> float:
    """The mean of the darkest two neighbours."""
    darkest = np.int32(1 << 30)
    for c in range(len(row) - 1):
        darkest = min(darkest, np.int32(np.int32(row[c]) + np.int32(row[c + 1])))
    return darkest / 2


@inner
def _beside(addresses: NDArray[np.int64], like: Pixels, darkest: float, level: float) -> float:
    """The grey level beside the strip, or 0. The `darkest` of one row may be a hole, so the end rows have a say."""
    if darkest >= _BESIDE_SHARE * level:
        return 0.0
    ends = min(_darkest(row_at(addresses[0], like)), _darkest(row_at(addresses[len(addresses) - 1], like)))
    return max(darkest, ends) if ends < _BESIDE_SHARE * level else darkest


@inner
def _seed_strands(row: Pixels, darkest: float, cut: int, lanes: Ints, first_block: bool) -> tuple[Ints, int]:
    """The strands of pixels above `cut` in one row, and their number.

    A dark lane inside the strip counts only if it has been there from the head.
    """
    width = len(row)
    strands = np.empty((MAX_STRANDS, 2), np.int32)
    count = c = 0
    while c < width and darkest <= cut:
        while c < width and row[c] <= cut:
            c += 1
        start = c
        while c < width and row[c] > cut:
            c += 1
        if c - start < _MIN_STRAND_PX:
            continue
        parted = count == 0
        if 0 < count < MAX_STRANDS and start - strands[count - 1, 1] >= _MIN_LANE_PX:
            parted = first_block
            for lane in range(len(lanes)):
                parted |= abs(lanes[lane] - (start + strands[count - 1, 1]) // 2) <= _LANE_DRIFT_PX
        if parted:
            strands[count, 0] = start
            count += 1
        strands[count - 1, 1] = c
    if count == 0:
        strands[0, 0], strands[0, 1], count = 0, width, 1
    return strands, count


@inner
def _trace(
    addresses: NDArray[np.int64],
    like: Pixels,
    state: NDArray[np.uint8],
    seed: tuple[int, int],
    bounds: tuple[int, int, int],
    cut: int,
) -> Ints:
    """Each row's first pixel of metal, walking up and down from `seed` (row, depth).

    `bounds` is (origin, direction, limit): depth d is column `origin + direction * d`, for d below `limit`.
    """
    origin, direction, limit = bounds
    depths = np.empty(len(addresses), np.int32)
    for step in (1, -1):
        anchor = seed[1]
        for r in range(seed[0], len(addresses) if step == 1 else -1, step):
            depth = anchor
            if state[r] == SEEN:
                row = row_at(addresses[r], like)
                while depth > 0 and row[origin + direction * (depth - 1)] > cut:
                    depth -= 1
                while depth < limit - 1 and (
                    row[origin + direction * depth] <= cut or row[origin + direction * (depth + 1)] <= cut
                ):
                    depth += 1
                # The anchor lags behind a crack, so that the true edge is found again after it.
                anchor = min(depth, anchor + 1)
            depths[r] = depth
    return depths


@inner
def _smooth(depths: Ints, limit: int) -> Ints:
    """The edge without its cracks: the running median, or further in where the edge gets there gently."""
    height = len(depths)
    edge = np.empty(height, np.int32)
    counts = np.zeros(limit + 1, np.int16)
    start = stop = below = 0
    median = depths[0]
    for r in range(height):
        reach = max(min(SMOOTHING_ROWS, r, height - 1 - r), 4)
        while stop < min(r + reach + 1, height):
            counts[depths[stop]] += 1
            below += depths[stop] < median
            stop += 1
        while start < r - reach:
            counts[depths[start]] -= 1
            below -= depths[start] < median
            start += 1
        while below > (stop - start) // 2:
            median -= 1
            below -= counts[median]
        while below + counts[median] <= (stop - start) // 2:
            below += counts[median]
            median += 1
        edge[r] = median
    gentle = np.empty(height, np.float32)
    reached = float(edge[0])
    for r in range(height):
        reached = gentle[r] = min(reached + WANDER_PX_PER_ROW, float(depths[r]))
    for r in range(height - 1, -1, -1):
        reached = min(reached + WANDER_PX_PER_ROW, float(gentle[r]))
        edge[r] = max(edge[r], int(reached))
    return edge


@inner
def _judge_border(
    addresses: NDArray[np.int64],
    like: Pixels,
    state: NDArray[np.uint8],
    depths: Ints,
    edge: Ints,
    bounds: tuple[int, int, int],
    black: bool,
    least_step: float,
) -> tuple[int, int]:
    """The margin after which the brightness has settled, and where it is half way; no margin if the border
    is no step up by the factor `least_step`. Unless what lies beside is black, it must also be there throughout,
    and be straight."""
    origin, direction, limit = bounds
    profile = np.zeros(_PROFILE_PX, np.float64)
    outside = 0.0
    used = present = ragged = 0
    for r in range(len(depths)):
        present += depths[r] > 0
        ragged += min(abs(depths[r] - edge[r]), 8)
        if r % 4 == 0 and state[r] == SEEN and edge[r] > 0 and abs(depths[r] - edge[r]) <= 2:
            row = row_at(addresses[r], like)
            used += 1
            outside += row[origin + direction * max(depths[r] - 4, 0)]
            for i in range(_PROFILE_PX):
                profile[i] += row[origin + direction * min(depths[r] + i, limit)]
    if used == 0 or profile[8] < least_step * outside:
        return 0, 0
    if not black and (present < 0.95 * len(depths) or ragged > len(depths)):
        return 0, 0
    settled = half = 0
    while settled < _PROFILE_PX - 3 and profile[settled + 2] > 1.03 * profile[settled]:
        settled += 1
    while half < settled and 2 * profile[half] < profile[min(settled, 6)] + outside:
        half += 1
    return max(settled + 3, _LEAST_MARGIN_PX), half


@njit(cache=True, nogil=True)
def follow_edges(
    addresses: NDArray[np.int64],
    like: Pixels,
    state: NDArray[np.uint8],
    level: float,
    lanes: Ints,
    first_block: bool,
    backlit: bool,
) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """Follow every strand through these rows, of which at least one must be seen.

    `lanes` holds the middle columns of the gaps between strands in the block before. Returns, per row and
    strand, the columns to inspect and those of the metal; per row, the outer edges; per strand, the columns
    inspected in every row; and the lanes now.
    """
    height, width = len(addresses), len(like)
    middle = height // 2
    while state[middle] != SEEN:
        middle = (middle + 1) % height
    row = row_at(addresses[middle], like)
    darkest = _darkest(row)
    if backlit:
        cut, black, least_step = int(_BACKLIT_CUT_SHARE * level), True, 1 / _BACKLIT_CUT_SHARE
    else:
        beside = _beside(addresses, like, darkest, level)
        cut, black, least_step = int(beside + 0.17 * level), beside < 0.12 * level, 2.0
    seeds, count = _seed_strands(row, darkest, cut, lanes, first_block)
    spans, metal = np.empty((height, count, 2), np.int32), np.empty((height, count, 2), np.int32)
    outer, common = np.empty((height, 2), np.int32), np.empty((count, 2), np.int32)
    lanes_now = np.empty(count, np.int32)
    lane_count = 0
    for strand in range(count):
        centre = (seeds[strand, 0] + seeds[strand, 1]) // 2
        for side in range(2):
            # Depths run inward from the image's side, or from the middle of the neighbouring strand.
            direction = 1 - 2 * side
            neighbour = strand - direction
            outermost = not 0 <= neighbour < count
            origin = side * (width - 1) if outermost else (seeds[neighbour, 0] + seeds[neighbour, 1]) // 2
            limit = max(min((centre - origin) * direction, width - 1), 0)
            bounds = (origin, direction, limit)
            seed = min((seeds[strand, side] - side - origin) * direction, limit)
            depths = _trace(addresses, like, state, (middle, seed), bounds, cut)
            edge = _smooth(depths, limit)
            margin, half = _judge_border(
                addresses, like, state, depths, edge, bounds, black and outermost, least_step
            )
            if margin and not outermost and side == 0:
                lanes_now[lane_count] = (seeds[strand, 0] + seeds[neighbour, 1]) // 2
                lane_count += 1
            deepest = 0
            for r in range(height):
                depth = min(edge[r] + margin, limit + 1) if margin else 0
                deepest = max(deepest, depth)
                spans[r, strand, side] = origin + side + direction * depth
                metal[r, strand, side] = origin + side + direction * (depths[r] if margin else 0)
                if outermost:
                    outer[r, side] = origin + side + direction * (edge[r] + half if margin and edge[r] else 0)
            common[strand, side] = origin + side + direction * deepest
    return spans, metal, outer, common, lanes_now[:lane_count]
