"""Filling holes and labelling regions, on runs instead of pixels."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.intrinsics import helper, inner

Longs = NDArray[np.int64]


@helper(forceinline=True)
def _root(parents: Longs, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@helper(forceinline=True)
def _unite(parents: Longs, one: int, other: int) -> None:
    """The lower number becomes the root."""
    one, other = _root(parents, one), _root(parents, other)
    parents[max(one, other)] = min(one, other)


@inner
def _connect(runs: Longs, stop: int, closed: bool) -> tuple[Longs, NDArray[np.bool_]]:
    """Each run's region, named by its first run, and whether the space after the run is a hole.

    Space i + 1 lies between runs i and i + 1 of one row; space 0 is the outside. Unless the strip is `closed`
    at row `stop`, a space that is open only toward that row counts as a hole for now.
    """
    count = len(runs)
    regions, spaces = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    spaces[0] = 0
    for i in range(count):
        regions[i], spaces[i + 1] = i, i + 1
    above = start = 0
    while start < count:
        row, end = runs[start, 0], start + 1
        while end < count and runs[end, 0] == row:
            end += 1
        _unite(spaces, end, 0)
        adjacent = start > 0 and runs[start - 1, 0] == row - 1
        for i in range(start, end - 1):
            if not adjacent or runs[i, 2] < runs[above, 1] or runs[i + 1, 1] > runs[start - 1, 2]:
                _unite(spaces, i + 1, 0)
        for i in range(above, start - 1):
            if not adjacent or runs[i, 2] < runs[start, 1] or runs[i + 1, 1] > runs[end - 1, 2]:
                _unite(spaces, i + 1, 0)
        if adjacent:
            i, j = above, start
            while i < start and j < end:
                if runs[i, 1] <= runs[j, 2] and runs[j, 1] <= runs[i, 2]:
                    _unite(regions, i, j)
                if runs[i, 2] < runs[j, 2]:
                    i += 1
                else:
                    j += 1
            i, j = above, start
            while i < start - 1 and j < end - 1:
                if runs[i, 2] < runs[j + 1, 1] and runs[j, 2] < runs[i + 1, 1]:
                    _unite(spaces, i + 1, j + 1)
                if runs[i + 1, 1] < runs[j + 1, 1]:
                    i += 1
                else:
                    j += 1
        above, start = start, end
    if count and (closed or runs[count - 1, 0] < stop - 1):
        for i in range(above, count):
            _unite(spaces, i + 1, 0)
    holes = np.empty(count, np.bool_)
    for i in range(count):
        holes[i] = _root(spaces, i + 1) != 0
        if holes[i]:
            _unite(regions, i, i + 1)
    for i in range(count):
        regions[i] = regions[regions[i]]
    return regions, holes


@njit(cache=True, nogil=True)
def label_runs(runs: Longs, stop: int, closed: bool, min_area: int) -> tuple[Longs, Longs, Longs, Longs]:
    """Sort the runs above row `stop` into finished regions, with their holes filled, and unfinished ones.

    Returns the finished regions' runs and offsets; then the other runs, as they were, and for each of those
    the top row of its region.
    """
    regions, holes = _connect(runs, stop, closed)
    count = len(runs)
    area, size, unfinished = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.bool_)
    for i in range(count):
        area[regions[i]] += (runs[i + 1, 1] if holes[i] else runs[i, 2]) - runs[i, 1]
        size[regions[i]] += not holes[i]
        unfinished[regions[i]] = not closed and runs[i, 0] == stop - 1
    offsets, cursor = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
    found = waiting = 0
    for i in range(count):
        cursor[i] = -1
        waiting += unfinished[regions[i]]
        if regions[i] == i and not unfinished[i] and area[i] >= min_area:
            cursor[i] = offsets[found]
            offsets[found + 1] = offsets[found] + size[i]
            found += 1
    filled = np.empty((offsets[found], 3), np.int64)
    rest, tops = np.empty((waiting, 3), np.int64), np.empty(waiting, np.int64)
    waiting = 0
    for i in range(count):
        region = regions[i]
        if unfinished[region]:
            rest[waiting, 0], rest[waiting, 1], rest[waiting, 2] = runs[i, 0], runs[i, 1], runs[i, 2]
            tops[waiting] = runs[region, 0]
            waiting += 1
        elif cursor[region] >= 0:
            at = cursor[region]
            if i == 0 or not holes[i - 1]:
                filled[at, 0], filled[at, 1] = runs[i, 0], runs[i, 1]
            filled[at, 2] = runs[i, 2]
            cursor[region] += not holes[i]
    return filled, offsets[: found + 1], rest, tops
