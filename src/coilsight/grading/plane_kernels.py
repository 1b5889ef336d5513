"""Measures of how defects lie relative to each other: spacing, clusters and chains.

Every kernel takes many sets at once, as (rows, 3) points sorted by their first axis, and returns for each set the
lowest and highest value that the measure can have, and the rows behind it. The two differ only where a search
stopped early: at `cap`, or after work in proportion to the set's size. So no input takes quadratic time.
"""

import numpy as np
from numba import njit

from coilsight.grading.sets import Floats, Ints, Mask

STEPS_PER_DEFECT = 600
STEPS_PER_SET = 20_000_000
_SLACK = 1 + 1e-9
_MAX_STRIP = 1024
"""The most defects between the ends of one chain that are looked at."""


@njit(cache=True, nogil=True)
def _sort_by(order: Ints, keys: Floats, start: int, stop: int) -> None:
    """Shell-sort `order[start:stop]` by `keys`, then by index. It is quick on short and on sorted runs."""
    gap = 1
    while 9 * gap < stop - start:
        gap = 3 * gap + 1
    while gap:
        for at in range(start + gap, stop):
            item, key = order[at], keys[order[at]]
            while at - gap >= start and (keys[order[at - gap]], order[at - gap]) > (key, item):
                order[at] = order[at - gap]
                at -= gap
            order[at] = item
        gap //= 3


@njit(cache=True, nogil=True, inline="always")
def _squared(points: Floats, a: int, b: int) -> float:
    x, y, z = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]
    return x * x + y * y + z * z


@njit(cache=True, nogil=True)
def _index(points: Floats, reach: float) -> tuple[Ints, Ints]:
    """Cut the set into bands `reach` long, each sorted across.

    Returns that order and, for each point, three ranges of it that hold all its neighbours within `reach`.
    """
    size = len(points)
    order, ranges = np.arange(size), np.zeros((size, 3, 2), np.int64)
    across = points[:, 1].copy()
    starts, bands = np.zeros(size + 3, np.int64), 1  # The first and the last band stay empty.
    for at in range(1, size + 1):
        if at == size or points[at, 0] - points[starts[bands], 0] > reach:
            _sort_by(order, across, starts[bands], at)
            bands += 1
            starts[bands] = at
    starts[bands + 1] = size
    for band in range(1, bands):
        for near in range(3):
            low = high = starts[band + near - 1]
            end = starts[band + near]
            for at in range(starts[band], starts[band + 1]):
                point = order[at]
                while low < end and across[order[low]] < across[point] - reach:
                    low += 1
                while high < end and across[order[high]] <= across[point] + reach:
                    high += 1
                ranges[point, near, 0], ranges[point, near, 1] = low, high
    return order, ranges


@njit(cache=True, nogil=True, inline="always")
def _neighbours(
    points: Floats, order: Ints, ranges: Ints, point: int, reach: float, enough: int
) -> tuple[int, int]:
    """Count the points within `reach`, itself included, up to `enough`. Also returns the steps taken."""
    count = steps = 0
    for near in range(3):
        for at in range(ranges[point, near, 0], ranges[point, near, 1]):
            steps += 1
            count += _squared(points, point, order[at]) <= reach * reach
            if count >= enough:
                return count, steps
    return count, steps


@njit(cache=True, nogil=True)
def _components(points: Floats, order: Ints, ranges: Ints, reach: float) -> tuple[Ints, Ints]:
    """Join points within `reach`. Returns the points group by group, and where each group starts.

    A point leaves the index once it is reached, so a dense pile is swallowed in one pass. If the work runs out
    there are no groups.
    """
    size = len(points)
    members, starts, groups, filled = np.empty(size, np.int64), np.zeros(size + 1, np.int64), 0, 0
    waiting = np.arange(size + 1)  # Leads from a place in `order` to the next one not yet reached.
    work = STEPS_PER_SET + STEPS_PER_DEFECT * size
    for seed in range(size):
        if waiting[seed] != seed:
            continue
        waiting[seed], members[filled] = seed + 1, order[seed]
        head, filled = filled, filled + 1
        while head < filled:
            point = members[head]
            head += 1
            for near in range(3):
                at = ranges[point, near, 0]
                while at < ranges[point, near, 1]:
                    if waiting[at] != at:
                        waiting[at] = waiting[waiting[at]]
                        at = waiting[at]
                        continue
                    work -= 1
                    if _squared(points, point, order[at]) <= reach * reach:
                        waiting[at], members[filled] = at + 1, order[at]
                        filled += 1
                    at += 1
            if work < 0:
                return members, starts[:1]
        groups += 1
        starts[groups] = filled
    return members, starts[: groups + 1]


@njit(cache=True, nogil=True)
def spacings(offsets: Ints, all_points: Floats) -> tuple[Floats, Floats, Mask]:
    """The smallest distance between two points. A set of fewer than two has none."""
    low, high = np.full(len(offsets) - 1, np.nan), np.full(len(offsets) - 1, np.nan)
    marked = np.zeros(len(all_points), np.bool_)
    for group in range(len(low)):
        points = all_points[offsets[group] : offsets[group + 1]]
        if len(points) < 2:
            continue
        best, one, other = np.inf, 0, 1
        for point in range(1, len(points)):
            if _squared(points, point - 1, point) < best:
                best, one, other = _squared(points, point - 1, point), point - 1, point
        # Whenever the best distance halves, a finer index keeps the ranges short.
        work, point, indexed = STEPS_PER_SET + STEPS_PER_DEFECT * len(points), 0, np.inf
        order, ranges = _index(points[:0], 0.0)
        while point < len(points) and best > 0 and work > 0:
            if best < indexed / 4:
                order, ranges = _index(points, np.sqrt(best))
                indexed = best
            for near in range(3):
                for at in range(ranges[point, near, 0], ranges[point, near, 1]):
                    work -= 1
                    if order[at] != point and _squared(points, point, order[at]) < best:
                        best, one, other = _squared(points, point, order[at]), point, order[at]
            point += 1
        high[group] = np.sqrt(best)
        low[group] = high[group] if point == len(points) else 0.0
        marked[offsets[group] + one] = marked[offsets[group] + other] = True
    return low, high, marked


@njit(cache=True, nogil=True)
def largest_clusters(
    offsets: Ints, all_points: Floats, radius: float, cap: int
) -> tuple[Floats, Floats, Mask]:
    """The most points within `radius` of one of them."""
    low, high = np.zeros(len(offsets) - 1), np.zeros(len(offsets) - 1)
    marked = np.zeros(len(all_points), np.bool_)
    reach = radius * _SLACK
    for group in range(len(low)):
        points = all_points[offsets[group] : offsets[group + 1]]
        order, ranges = _index(points, reach)
        best, centre, unsearched = 0, 0, 0
        work = STEPS_PER_SET + STEPS_PER_DEFECT * len(points)
        for point in range(len(points)):
            at_most = 0
            for near in range(3):
                at_most += ranges[point, near, 1] - ranges[point, near, 0]
            if best >= cap or work < 0:
                unsearched = max(unsearched, at_most)
            elif at_most > best:
                count, steps = _neighbours(points, order, ranges, point, reach, len(points))
                work -= steps
                if count > best:
                    best, centre = count, point
        low[group], high[group] = best, max(best, unsearched)
        for point in range(len(points)):
            marked[offsets[group] + point] = _squared(points, centre, point) <= reach * reach
    return low, high, marked


@njit(cache=True, nogil=True)
def cluster_heads(offsets: Ints, all_points: Floats, radius: float, size: int) -> tuple[Ints, Mask]:
    """Find the groups, linked within `radius`, in which some point has `size` points within `radius`.

    Returns for each row the first row of its cluster (-1 outside any), and the sets that were searched in full.
    """
    heads, complete = np.full(len(all_points), -1), np.ones(len(offsets) - 1, np.bool_)
    reach = radius * _SLACK
    for group in range(len(complete)):
        start = offsets[group]
        points = all_points[start : offsets[group + 1]]
        order, ranges = _index(points, reach)
        members, starts = _components(points, order, ranges, reach)
        work = STEPS_PER_SET + STEPS_PER_DEFECT * len(points)
        for part in range(len(starts) - 1):
            if starts[part + 1] - starts[part] < size:
                continue
            linked = members[starts[part] : starts[part + 1]]
            for point in linked:
                if work < 0:
                    break
                count, steps = _neighbours(points, order, ranges, point, reach, size)
                work -= steps
                if count >= size:
                    head = start + linked.min()
                    for member in linked:
                        heads[start + member] = head
                    break
        complete[group] = work >= 0 and starts[-1] == len(points)
    return heads, complete


@njit(cache=True, nogil=True, inline="always")
def _strip(points: Floats, a: int, b: int, tolerance: float, strip: Ints, depth: Floats) -> tuple[int, int]:
    """Gather the points that lie between `a` and `b`, near their line. Returns their number and the steps."""
    x, y, z = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
    span = x * x + y * y + z * z
    first, count = a, 0
    while first > 0 and points[first - 1, 0] > points[a, 0] - tolerance:
        first -= 1
    point = first
    while point < len(points) and points[point, 0] < points[b, 0] + tolerance and count < _MAX_STRIP:
        u, v, w = (
            points[point, 0] - points[a, 0],
            points[point, 1] - points[a, 1],
            points[point, 2] - points[a, 2],
        )
        ahead = u * x + v * y + w * z
        near = (u * u + v * v + w * w - tolerance * tolerance) * span < ahead * ahead
        strip[count], depth[point] = point, ahead
        count += near & (ahead > 0) & (ahead < span) & (point != b)
        point += 1
    return count, point - first + 1


@njit(cache=True, nogil=True)
def _longest_path(points: Floats, a: int, strip: Ints, step: float, lengths: Ints, before: Ints) -> int:
    """The most points on a path from `a` through `strip`, in order, to its last point; 0 if there is none."""
    for at in range(len(strip)):
        lengths[at], before[at] = (2 if _squared(points, a, strip[at]) < step * step else 0), -1
        for earlier in range(at - 1, -1, -1):
            if earlier + 3 <= lengths[at]:
                break
            longer = lengths[earlier] > 0 and lengths[earlier] >= lengths[at]
            if longer and _squared(points, strip[earlier], strip[at]) < step * step:
                lengths[at], before[at] = lengths[earlier] + 1, earlier
    return lengths[len(strip) - 1]


@njit(cache=True, nogil=True)
def _chain_in(
    points: Floats, shape: tuple[float, float, float], best: int, cap: int, work: int, scratch: Ints
) -> tuple[int, int, bool]:
    """Search one linked group for a chain of more than `best`, whose points go to `scratch[3]`.

    Ends that are close in the sorted order are tried first, so that a long lane reaches `cap` at once.
    Returns the best length, the work left, and whether every pair of ends was tried.
    """
    tolerance, step, window = shape
    strip, lengths, before, chain = scratch[0], scratch[1], scratch[2], scratch[3]
    depth = np.empty(len(points))
    complete, nearest, farthest = True, 1, 2 * cap
    while nearest < len(points):
        for a in range(len(points)):
            for b in range(min(a + farthest, len(points) - 1), a + nearest - 1, -1):
                if best >= len(points):
                    return best, work, True
                if best >= cap or work < 0:
                    return best, work, False
                work -= 1
                if points[b, 0] - points[a, 0] > window * _SLACK:
                    continue
                count, steps = _strip(points, a, b, tolerance, strip, depth)
                work -= steps
                complete &= count < _MAX_STRIP
                if count + 2 <= best or _squared(points, a, b) >= ((count + 1) * step) ** 2:
                    continue
                _sort_by(strip, depth, 0, count)
                strip[count] = b
                work -= count * count // 2
                if _longest_path(points, a, strip[: count + 1], step, lengths, before) > best:
                    best, chain[0], at = lengths[count], a, count
                    while at >= 0:
                        chain[lengths[at] - 1], at = strip[at], before[at]
        nearest, farthest = farthest + 1, 4 * farthest
    return best, work, complete


@njit(cache=True, nogil=True)
def longest_chains(
    offsets: Ints, all_points: Floats, shape: tuple[float, float, float], cap: int
) -> tuple[Floats, Floats, Mask]:
    """The most points in a straight chain. `shape` is the tolerance, the step and the window.

    The inner points lie between the two ends and less than the tolerance from their line, and each is less than a
    step from the next.
    """
    low, high = np.zeros(len(offsets) - 1), np.zeros(len(offsets) - 1)
    marked = np.zeros(len(all_points), np.bool_)
    scratch, chain = np.empty((4, _MAX_STRIP + 2), np.int64), np.zeros(_MAX_STRIP + 2, np.int64)
    for group in range(len(low)):
        points = all_points[offsets[group] : offsets[group + 1]]
        order, ranges = _index(points, shape[1])
        members, starts = _components(points, order, ranges, shape[1])
        along = points[:, 0].copy()
        best, unsearched, chain[0] = min(1, len(points)), len(points) - starts[-1], 0
        work = STEPS_PER_SET + STEPS_PER_DEFECT * len(points)
        for part in range(len(starts) - 1):
            first, size = starts[part], starts[part + 1] - starts[part]
            if size <= best:
                continue
            _sort_by(members, along, first, first + size)
            linked = np.empty((size, 3))
            for at in range(size):
                for axis in range(3):
                    linked[at, axis] = points[members[first + at], axis]
            found, work, complete = _chain_in(linked, shape, best, cap, work, scratch)
            if found > best:
                best = found
                for at in range(best):
                    chain[at] = members[first + scratch[3, at]]
            if not complete:
                unsearched = max(unsearched, size)
        low[group], high[group] = best, max(best, unsearched)
        for at in range(best):
            marked[offsets[group] + chain[at]] = True
    return low, high, marked
