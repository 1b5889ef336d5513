"""Kernels that turn the cells' votes into boxes, and boxes into runs of pixels.

Boxes here are top, left, bottom, right, in pixels.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.labelling import Longs
from coilsight.imaging.learned.grid import LEAST_BOX_PX

Doubles = NDArray[np.float64]

_SAME_CLASS_IOU = 0.55
"""Boxes of one class that overlap more than this show one defect."""
_OTHER_CLASS_IOU = 0.7
OUTLINE_RIM_PX = 3
"""An outline may reach this far beyond its box."""
TOUCH_PX = 4
"""Regions touch across a gap of up to this many rows."""


@njit
def _overlap(a: Doubles, b: Doubles) -> tuple[float, float, float]:
    """The area that two boxes share, and the area of each."""
    shared = first = second = 1.0
    for axis in range(2):
        a_rim = max(LEAST_BOX_PX - (a[axis + 2] - a[axis]), 0) / 2
        b_rim = max(LEAST_BOX_PX - (b[axis + 2] - b[axis]), 0) / 2
        start, stop = max(a[axis] - a_rim, b[axis] - b_rim), min(a[axis + 2] + a_rim, b[axis + 2] + b_rim)
        shared *= max(stop - start, 0)
        first *= a[axis + 2] - a[axis] + 2 * a_rim
        second *= b[axis + 2] - b[axis] + 2 * b_rim
    return shared, first, second


@njit
def _iou(a: Doubles, b: Doubles) -> float:
    shared, first, second = _overlap(a, b)
    return shared / (first + second - shared)


@njit(cache=True, nogil=True)
def elect(boxes: Doubles, scores: Doubles, classes: Longs, limit: int) -> tuple[Longs, Doubles]:
    """One cell for each defect, at most `limit`, and its box averaged over the cells that agree with it.

    Cells come best first.
    """
    spent = np.zeros(len(boxes), np.bool_)
    leaders, voted = np.empty(limit, np.int64), np.zeros((limit, 4))
    count = 0
    for leader in range(len(boxes)):
        if spent[leader] or count == limit:
            continue
        box, weights = voted[count], 0.0
        for cell in range(leader, len(boxes)):
            if classes[cell] == classes[leader] and _iou(boxes[leader], boxes[cell]) > _SAME_CLASS_IOU:
                spent[cell] = True
                weights += scores[cell] ** 2
                for side in range(4):
                    box[side] += scores[cell] ** 2 * boxes[cell, side]
        for side in range(4):
            box[side] /= weights
        for cell in range(leader + 1, len(boxes)):
            most = _SAME_CLASS_IOU if classes[cell] == classes[leader] else _OTHER_CLASS_IOU
            spent[cell] = spent[cell] or _iou(box, boxes[cell]) > most
        leaders[count] = leader
        count += 1
    return leaders[:count], voted[:count]


@njit
def _add_runs(
    runs: Longs, count: int, box: Longs, rim: int, mask: NDArray[np.bool_], spans: NDArray[np.int32]
) -> int:
    """Append the strip's pixels in `box`: all of them or, with a `rim`, those in `mask`. Returns the new count.

    Runs past the end of `runs` are only counted.
    """
    for row in range(max(box[0] - rim, 0), min(box[2] + rim, len(spans))):
        for strand in range(spans.shape[1]):
            col, end = max(box[1] - rim, spans[row, strand, 0]), min(box[3] + rim, spans[row, strand, 1])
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


@njit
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
    pairs, shares = [], []
    for i in range(len(boxes)):
        for j in range(i + 1, len(boxes)):
            a, b = boxes[i], boxes[j]
            if max(a[0] - b[2], b[0] - a[2], a[1] - b[3], b[1] - a[3]) > TOUCH_PX + 2 * OUTLINE_RIM_PX:
                continue
            if _touch(runs[offsets[i] : offsets[i + 1]], runs[offsets[j] : offsets[j + 1]]):
                shared, first, second = _overlap(a, b)
                pairs.extend((i, j))
                shares.extend((shared / first, shared / second))
    return np.array(pairs, np.int64).reshape(-1, 2), np.array(shares).reshape(-1, 2)
