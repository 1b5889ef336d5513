"""Measures along the strip, each over its worst window.

Every kernel takes many sets at once, with rows sorted by `along`. A window is closed at both ends and may start
anywhere; an infinite one holds the whole set. Kernels return a value for each set and mark the rows behind it.
"""

import numpy as np
from numba import njit

from coilsight.grading.sets import Floats, Ints, Mask

_SLACK = 1 + 1e-9
"""Keeps two defects that are exactly one window apart together, whatever the rounding."""


@njit(cache=True, nogil=True, inline="always")
def _slide(along: Floats, first: int, stop: int, end: int, window: float) -> tuple[int, int]:
    """The rows of the next window that differs from `first:stop`. The last one is `end:end`."""
    if window == np.inf:
        return (first, end) if stop < end else (end, end)
    if stop < end and (first == stop or along[stop] - along[first] <= window * _SLACK):
        entering = along[stop]
        stop += 1
        while stop < end and along[stop] == entering:
            stop += 1
    else:
        leaving = along[first]
        first += 1
        while first < stop and along[first] == leaving:
            first += 1
    return first, stop


@njit(cache=True, nogil=True)
def totals(offsets: Ints, along: Floats, values: Floats, window: float, mean: bool) -> tuple[Floats, Mask]:
    """The sum or the mean. An empty set has the sum 0 and no mean."""
    result = np.full(len(offsets) - 1, np.nan if mean else 0.0)
    marked = np.zeros(len(values), np.bool_)
    running = np.empty(len(values) + 1)
    for group in range(len(result)):
        start, end = offsets[group], offsets[group + 1]
        running[start] = 0.0
        for row in range(start, end):
            running[row + 1] = running[row] + values[row]
        best, best_first, best_stop = -np.inf, start, start
        first = stop = start
        while first < end:
            first, stop = _slide(along, first, stop, end, window)
            if stop > first:
                total = (running[stop] - running[first]) / (stop - first if mean else 1)
                if total > best:
                    best, best_first, best_stop = total, first, stop
        if end > start:
            result[group] = best
            marked[best_first:best_stop] = True
    return result, marked


@njit(cache=True, nogil=True)
def largest(offsets: Ints, values: Floats) -> tuple[Floats, Mask]:
    """The maximum, which no window changes. An empty set has none."""
    result = np.full(len(offsets) - 1, np.nan)
    marked = np.zeros(len(values), np.bool_)
    for group in range(len(result)):
        best = offsets[group]
        for row in range(best, offsets[group + 1]):
            if values[row] > values[best]:
                best = row
        if best < offsets[group + 1]:
            result[group], marked[best] = values[best], True
    return result, marked


@njit(cache=True, nogil=True, inline="always")
def _enter(tree: Floats, rank: int, value: float, sign: float) -> None:
    """Add a value to, or take it from, a Fenwick tree of counts and sums."""
    while rank < len(tree):
        tree[rank, 0] += sign
        tree[rank, 1] += sign * value
        rank += rank & -rank


@njit(cache=True, nogil=True)
def top_sums(
    offsets: Ints, along: Floats, values: Floats, by_size: Ints, window: float, k: int
) -> tuple[Floats, Mask]:
    """The sum of the `k` largest values. `by_size` lists all rows, the largest value first."""
    result = np.zeros(len(offsets) - 1)
    marked = np.zeros(len(values), np.bool_)
    owner, ranks, seen = np.empty_like(by_size), np.empty_like(by_size), np.zeros_like(offsets)
    for group in range(len(result)):
        owner[offsets[group] : offsets[group + 1]] = group
    for row in by_size:
        seen[owner[row]] += 1
        ranks[row] = seen[owner[row]]
    for group in range(len(result)):
        start, end = offsets[group], offsets[group + 1]
        tree = np.zeros((end - start + 1, 2))
        highest = 1
        while 2 * highest < len(tree):
            highest *= 2
        best, best_first, best_stop, best_rank = -np.inf, start, start, 0
        first = stop = start
        while first < end:
            left, entered = first, stop
            first, stop = _slide(along, first, stop, end, window)
            for row in range(left, first):
                _enter(tree, ranks[row], values[row], -1.0)
            for row in range(entered, stop):
                _enter(tree, ranks[row], values[row], 1.0)
            rank, taken, total, step = 0, 0.0, 0.0, highest
            while step:
                if rank + step < len(tree) and taken + tree[rank + step, 0] <= k:
                    rank += step
                    taken += tree[rank, 0]
                    total += tree[rank, 1]
                step //= 2
            if stop > first and total > best:
                best, best_first, best_stop, best_rank = total, first, stop, rank
        for row in range(best_first, best_stop):
            if ranks[row] <= best_rank:
                marked[row] = True
                result[group] += values[row]
    return result, marked


@njit(cache=True, nogil=True)
def matchings(offsets: Ints, along: Floats, met: Ints, window: float, conditions: int) -> tuple[Floats, Mask]:
    """How many conditions can each be given a defect of their own. `met` has a bit for each condition.

    By Hall's theorem, this is the number of conditions less the worst shortfall of any group of them.
    """
    result = np.zeros(len(offsets) - 1)
    marked = np.zeros(len(met), np.bool_)
    shortfall = np.zeros(1 << conditions, np.int64)
    for choice in range(1, len(shortfall)):
        shortfall[choice] = shortfall[choice >> 1] + (choice & 1)
    for group in range(len(result)):
        start, end = offsets[group], offsets[group + 1]
        first = stop = best_first = best_stop = start
        while first < end:
            left, entered = first, stop
            first, stop = _slide(along, first, stop, end, window)
            worst = 0
            for choice in range(1, len(shortfall)):
                for row in range(left, first):
                    shortfall[choice] += met[row] & choice != 0
                for row in range(entered, stop):
                    shortfall[choice] -= met[row] & choice != 0
                worst = max(worst, shortfall[choice])
            if conditions - worst > result[group]:
                result[group], best_first, best_stop = conditions - worst, first, stop
        marked[best_first:best_stop] = True
    return result, marked


@njit(cache=True, nogil=True)
def covered(offsets: Ints, begins: Floats, ends: Floats, window: float) -> tuple[Floats, Mask]:
    """The length that the intervals cover, overlaps counted once. Rows are sorted by `begins`."""
    result = np.zeros(len(offsets) - 1)
    marked = np.zeros(len(begins), np.bool_)
    merged = np.empty((len(begins), 2))
    for group in range(len(result)):
        count = 0
        for row in range(offsets[group], offsets[group + 1]):
            if count and begins[row] <= merged[count - 1, 1]:
                merged[count - 1, 1] = max(merged[count - 1, 1], ends[row])
            else:
                merged[count, 0], merged[count, 1] = begins[row], ends[row]
                count += 1
        # Some worst window starts where an interval does.
        stop, total, origin = 0, 0.0, -np.inf
        for first in range(count):
            edge = merged[first, 0] + window
            while stop < count and merged[stop, 0] <= edge:
                total += merged[stop, 1] - merged[stop, 0]
                stop += 1
            inside = total - max(0.0, merged[stop - 1, 1] - edge)
            if inside > result[group]:
                result[group], origin = inside, merged[first, 0]
            total -= merged[first, 1] - merged[first, 0]
        for row in range(offsets[group], offsets[group + 1]):
            marked[row] = origin > -np.inf and origin <= begins[row] <= origin + window
    return result, marked
