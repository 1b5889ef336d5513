"""Kernels that turn the cells' votes into boxes, and boxes into runs of pixels.

Boxes here are top, left, bottom, right, in pixels.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.intrinsics import inner
from coilsight.imaging.labelling import Longs
from coilsight.imaging.learned.grid import LEAST_BOX_PX

Doubles = NDArray[np.float64]

_SAME_CLASS_IOU = 0.55
"""Boxes of one class that overlap more than this show one defect."""
_OTHER_CLASS_IOU = 0.7
VOTING_SHARE = 0.5
"""A cell votes if it has this share of the best one's score."""
OUTLINE_RIM_PX = 3
"""An outline may reach this far beyond its box."""
TOUCH_PX = 4
"""Regions touch across a gap of up to this many rows."""


@inner
def _grown(boxes: Doubles) -> Doubles:
    """The four sides as rows, with each box at least `LEAST_BOX_PX` high and wide."""
    sides = np.empty((4, len(boxes)))
    for i in range(len(boxes)):
        for axis in range(2):
            rim = max(LEAST_BOX_PX - (boxes[i, axis + 2] - boxes[i, axis]), 0) / 2
            sides[axis, i], sides[axis + 2, i] = boxes[i, axis] - rim, boxes[i, axis + 2] + rim
    return sides


@inner
def _ious(box: Doubles, sides: Doubles, start: int, ious: Doubles) -> None:
    """Fill `ious` from `start` on with the overlap of one grown box and many."""
    top, left, bottom, right = box[0], box[1], box[2], box[3]
    tops, lefts, bottoms, rights = sides[0][start:], sides[1][start:], sides[2][start:], sides[3][start:]
    out, area = ious[start:], (bottom - top) * (right - left)
    for i in range(len(out)):
        height = max(min(bottom, bottoms[i]) - max(top, tops[i]), 0.0)
        shared = height * max(min(right, rights[i]) - max(left, lefts[i]), 0.0)
        out[i] = shared / (area + (bottoms[i] - tops[i]) * (rights[i] - lefts[i]) - shared)


@njit(cache=True, nogil=True)
def elect(boxes: Doubles, scores: Doubles, classes: Longs, limit: int) -> tuple[Longs, Doubles]:
    """One cell for each defect, at most `limit`, and its box averaged over the cells that agree with it.

    Cells come best first.
    """
    sides, ious, spent = _grown(boxes), np.empty(len(boxes)), np.zeros(len(boxes), np.bool_)
    leaders, voted = np.empty(limit, np.int64), np.zeros((limit, 4))
    count = 0
    for leader in range(len(boxes)):
        if spent[leader] or count == limit:
            continue
        _ious(sides[:, leader], sides, leader, ious)
        weights = 0.0
        for cell in range(leader, len(boxes)):
            if ious[cell] <= _SAME_CLASS_IOU:
                continue
            alike = classes[cell] == classes[leader]
            spent[cell] |= alike or ious[cell] > _OTHER_CLASS_IOU
            if alike and scores[cell] >= VOTING_SHARE * scores[leader]:
                weights += scores[cell] ** 2
                for side in range(4):
                    voted[count, side] += scores[cell] ** 2 * boxes[cell, side]
        for side in range(4):
            voted[count, side] /= weights
        leaders[count] = leader
        count += 1
    return leaders[:count], voted[:count]


@inner
def _add_runs(
    runs: Longs, count: int, box: Longs, rim: int, mask: NDArray[np.bool_], spans: NDArray[np.int32]
) -> int:
    """Append the strip's pixels in `box`: all of them or, with a `rim`, those in `mask`. Returns the new count.

    Runs past the end of `runs` are only counted.
    """
    for row in range(max(box[0] - rim, 0), min(box[2] + rim, len(spans))):
        col = box[1] - rim
        for strand in range(spans.shape[1]):
            # Strands overlap where the lane between them is in doubt.
            col, end = max(col, spans[row, strand, 0]), min(box[3] + rim, spans[row, strand, 1])
            while col < end:
                while rim and col < end and not mask[row, col]:
                    col += 1
                start = col
                while rim and col < end and mask[row, col]:
                    col += 1
                col = col if rim else end
                if start < col:
                    if count < len(runs):
                        runs[count, 0], runs[count, 1], runs[count, 2] = row, start, col
                    count += 1
    return count


@njit(cache=True, nogil=True)
def box_runs(
    boxes: Longs, outlined: NDArray[np.bool_], mask: NDArray[np.bool_], spans: NDArray[np.int32]
) -> tuple[Longs, Longs]:
    """Runs and offsets: for each box, its part of `mask` if it is `outlined` and has any, or else all of it."""
    offsets = np.zeros(len(boxes) + 1, np.int64)
    runs = np.empty((0, 3), np.int64)
    for _ in range(2):  # Count, then fill.
        runs = np.empty((offsets[-1], 3), np.int64)
        for i in range(len(boxes)):
            count = offsets[i]
            for rim in (OUTLINE_RIM_PX, 0):
                if count == offsets[i] and (outlined[i] or not rim):
                    count = _add_runs(runs, count, boxes[i], rim, mask, spans)
            offsets[i + 1] = count
    return runs, offsets


@inner
def _touch(a: Longs, b: Longs) -> bool:
    """Whether any of the runs `a` comes near one of `b`."""
    first = 0
    for i in range(len(a)):
        while first < len(b) and b[first, 0] < a[i, 0] - TOUCH_PX:
            first += 1
        for j in range(first, len(b)):
            if b[j, 0] > a[i, 0] + TOUCH_PX:
                break
            if a[i, 1] <= b[j, 2] and b[j, 1] <= a[i, 2]:
                return True
    return False


@njit(cache=True, nogil=True)
def neighbours(boxes: Doubles, runs: Longs, offsets: Longs) -> tuple[Longs, Doubles]:
    """The pairs (earlier, later) of regions that touch, and the share of each one's box that they have in common."""
    sides = _grown(boxes)
    tops, lefts, bottoms, rights = sides[0], sides[1], sides[2], sides[3]
    pairs, shares = [], []
    for i in range(len(boxes)):
        for j in range(i + 1, len(boxes)):
            height = min(bottoms[i], bottoms[j]) - max(tops[i], tops[j])
            width = min(rights[i], rights[j]) - max(lefts[i], lefts[j])
            if min(height, width) < -TOUCH_PX - 2 * OUTLINE_RIM_PX:
                continue
            if _touch(runs[offsets[i] : offsets[i + 1]], runs[offsets[j] : offsets[j + 1]]):
                for k in (i, j):
                    pairs.append(k)
                    shares.append(
                        max(height, 0) * max(width, 0) / ((bottoms[k] - tops[k]) * (rights[k] - lefts[k]))
                    )
    return np.array(pairs, np.int64).reshape(-1, 2), np.array(shares).reshape(-1, 2)
