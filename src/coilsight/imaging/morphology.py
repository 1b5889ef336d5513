"""Cleaning and closing a bit mask of edges, 64 pixels at a time, and reading off its runs."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from coilsight.imaging.edge_pass import Words
from coilsight.imaging.intrinsics import bit_count, helper, inner
from coilsight.imaging.labelling import Longs

_1, _2, _62, _63 = (np.uint64(n) for n in (1, 2, 62, 63))


@inner
def _busy_columns(edges: Words) -> tuple[Words, Longs]:
    """The columns of words that hold any edge, and the first pixel of each.

    An empty column stands before each group and at the end, so nothing spreads between groups or rows.
    """
    height, count = edges.shape
    busy = np.zeros(count, np.uint64)
    for r in range(height):
        for w in range(count):
            busy[w] |= edges[r, w]
    places, origins = np.empty((count, 2), np.uint64), np.zeros(2 * count + 2, np.int64)
    kept = stride = 0
    for w in range(count):
        if busy[w]:
            stride += w == 0 or busy[w - 1] == 0
            places[kept, 0], places[kept, 1] = w, stride
            origins[stride], origins[stride + 1] = 64 * w, 64 * w + 64
            kept, stride = kept + 1, stride + 1
    packed = np.zeros((height, stride + 1), np.uint64)
    for r in range(height):
        for k in range(kept):
            packed[r, places[k, 1]] = edges[r, places[k, 0]]
    return packed, origins


@helper
def _spread(before: np.uint64, word: np.uint64, after: np.uint64) -> np.uint64:
    """The bits within two columns of a set one."""
    near = word | word << _1 | word << _2 | word >> _1 | word >> _2
    return near | before >> _63 | before >> _62 | after << _63 | after << _62


@inner
def _close(edges: Words) -> Words:
    """Drop isolated points and close by a 5 x 5 square. The result lacks the extra rows; `edges` is spoilt.

    Each step is one flat loop over shifted views, which the compiler vectorises.
    """
    height, stride = edges.shape
    a, b = edges.reshape(-1), np.zeros(height * stride + 2, np.uint64)

    up, middle, down, out = a, a[stride:], a[2 * stride :], b[1:]
    size = (height - 2) * stride
    for i in range(size - 2):
        before = up[i] | middle[i] | down[i]
        after = up[i + 2] | middle[i + 2] | down[i + 2]
        vertical = up[i + 1] | down[i + 1]
        column = vertical | middle[i + 1]
        out[i + 1] = middle[i + 1] & (vertical | column << _1 | column >> _1 | before >> _63 | after << _63)

    size = (height - 6) * stride
    r0, r1, r2, r3, r4 = b[1:], b[1 + stride :], b[1 + 2 * stride :], b[1 + 3 * stride :], b[1 + 4 * stride :]
    out = a[1:]
    for i in range(size):
        out[i] = r0[i] | r1[i] | r2[i] | r3[i] | r4[i]
    a[0] = a[size + 1] = a[size + 2] = 0
    out = b[1:]
    for i in range(size + 1):
        out[i] = _spread(a[i], a[i + 1], a[i + 2])
    for i in range(size):
        a[i] = ~_spread(~b[i], ~b[i + 1], ~b[i + 2])

    size = (height - 10) * stride
    r1, r2, r3, r4 = a[stride:], a[2 * stride :], a[3 * stride :], a[4 * stride :]
    for i in range(size):
        b[i] = a[i] & r1[i] & r2[i] & r3[i] & r4[i]
    return b[:size].reshape(height - 10, stride)


@njit(cache=True, nogil=True)
def closed_runs(edges: Words, first_row: int) -> tuple[Longs, int, int]:
    """The runs of the closed edges; their area; and how many touch nothing above, which bounds the regions."""
    packed, origins = _busy_columns(edges)
    mask = _close(packed)
    words, changes = mask.reshape(-1), 0
    for i in range(1, len(words)):
        changes += bit_count(words[i] ^ (words[i] << _1 | words[i - 1] >> _63))
    runs = np.empty((changes // 2, 3), np.int64)
    count = area = fresh = above = 0
    for r in range(len(mask)):
        row_start, inside = count, np.uint64(0)
        for w in range(mask.shape[1]):
            steps = mask[r, w] ^ (mask[r, w] << _1 | inside)
            while steps:
                col = origins[w] + np.int64(trailing_zeros(steps))
                steps &= steps - _1
                if inside:
                    runs[count - 1, 2] = col
                else:
                    runs[count, 0], runs[count, 1] = first_row + r, col
                    count += 1
                inside ^= _1
        for i in range(row_start, count):
            area += runs[i, 2] - runs[i, 1]
            while above < row_start and runs[above, 2] < runs[i, 1]:
                above += 1
            fresh += above == row_start or runs[above, 1] > runs[i, 2]
        above = row_start
    return runs, area, fresh
