"""The edge detector's pass over the pixels: Prewitt to a bit mask, morphology on words, then runs."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from coilsight.imaging.finder import HALO_ROWS, SEEN
from coilsight.imaging.intrinsics import copy_bytes
from coilsight.imaging.rows import Pixels

Words = NDArray[np.uint64]

REACH_ROWS = 5
"""Rows of edges needed on either side: one for isolated points, two for dilation, two for erosion."""

_1, _2, _62, _63, _ALL = (np.uint64(n) for n in (1, 2, 62, 63, 2**64 - 1))


@intrinsic
def _edge_word(typing_context: Any, up: Any, middle: Any, down: Any, limit: Any, like: Any) -> Any:
    """One bit for each of 64 pixels, set where 12 times the strongest Prewitt response exceeds `limit`.

    The addresses are those of the first pixel in three rows; one pixel more is read at either end. This is
    written as LLVM vectors because no compiler turns a loop of comparisons into a bit mask.
    """
    depth = like.dtype.bitwidth
    lanes = 256 // depth
    narrow, wide = ir.VectorType(ir.IntType(depth), lanes), ir.VectorType(ir.IntType(2 * depth), lanes)
    word = ir.IntType(64)

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        def larger(x: Any, y: Any) -> Any:
            return b.select(b.icmp_signed(">", x, y), x, y)

        def size(x: Any) -> Any:
            return larger(x, b.sub(wide(0), x))

        def load(row: int, col: int) -> Any:
            address = b.add(arguments[row], word(col * depth // 8))
            return b.zext(b.load(b.inttoptr(address, narrow.as_pointer()), align=1), wide)

        lone = b.insert_element(wide(ir.Undefined), b.trunc(arguments[3], wide.element), word(0))
        limits = b.shuffle_vector(lone, lone, ir.VectorType(ir.IntType(32), lanes)(0))
        bits = word(0)
        for c in range(0, 64, lanes):
            falling, rising = b.sub(load(2, c + 1), load(0, c - 1)), b.sub(load(0, c + 1), load(2, c - 1))
            gx = size(b.add(b.add(falling, rising), b.sub(load(1, c + 1), load(1, c - 1))))
            gy = size(b.add(b.sub(falling, rising), b.sub(load(2, c), load(0, c))))
            response = larger(b.shl(larger(gx, gy), wide(2)), b.mul(b.add(gx, gy), wide(3)))
            found = b.bitcast(b.icmp_signed(">", response, limits), ir.IntType(lanes))
            bits = b.or_(bits, b.shl(b.zext(found, word), word(c)))
        return bits

    return types.uint64(types.int64, types.int64, types.int64, types.int64, like), emit


@njit(inline="always")
def _paint(words: Words, start: int, stop: int, value: bool) -> None:
    """Set or clear bits `start` to `stop`."""
    while start < stop:
        end = min(stop, (start | 63) + 1)
        mask = (_ALL >> np.uint64(64 - (end - start))) << np.uint64(start & 63)
        words[start >> 6] = words[start >> 6] | mask if value else words[start >> 6] & ~mask
        start = end


@njit(cache=True, nogil=True)
def find_edges(
    addresses: NDArray[np.int64],
    like: Pixels,
    first: int,
    limits: NDArray[np.int64],
    state: NDArray[np.uint8],
    spans: NDArray[np.int32],
    metal: NDArray[np.int32],
) -> Words:
    """The edge mask of a block that begins at `addresses[first]`, with `REACH_ROWS` more on either side.

    Each row of the result begins with an empty word, so that nothing spreads from one row to the next.
    """
    width, item, count = len(like), like.itemsize, len(limits)
    skip = HALO_ROWS - REACH_ROWS
    edges = np.zeros((len(state) - 2 * skip, count + 1), np.uint64)
    padded = np.zeros((3, 66), like.dtype)
    pad = np.int64(padded.ctypes.data)
    inner_stop = max((width - 1) // 64, 1)
    for r in range(len(edges)):
        i = r + skip
        if state[i] != SEEN:
            continue
        at = first + i - HALO_ROWS
        up, middle = addresses[at - (state[i - 1] == SEEN)], addresses[at]
        down = addresses[at + (state[i + 1] == SEEN)]
        words = edges[r, 1:]
        for w in range(max(spans[i, 0, 0] >> 6, 1), min((spans[i, -1, 1] + 63) >> 6, inner_stop)):
            step, k = w * 64 * item, np.uint64(w)
            words[k] = _edge_word(up + step, middle + step, down + step, limits[k], like)
        # The first and last words are read from a copy whose border pixel is repeated.
        for w in range(0, count, max(count - 1, 1)):
            start, stop = max(w * 64 - 1, 0), min(w * 64 + 65, width)
            for j, address in enumerate((up, middle, down)):
                copy_bytes(pad + (66 * j + (w == 0)) * item, address + start * item, (stop - start) * item)
                if w == 0:
                    padded[j, 0] = padded[j, 1]
                if w == count - 1:
                    padded[j, width - w * 64 + 1] = padded[j, width - w * 64]
            words[w] = _edge_word(pad + item, pad + 67 * item, pad + 133 * item, limits[w], like)
        done = 0
        for strand in range(spans.shape[1]):
            start, stop = spans[i, strand, 0], spans[i, strand, 1]
            _paint(words, done, start, False)
            _paint(words, start, min(metal[i, strand, 0], stop), True)
            _paint(words, max(metal[i, strand, 1], start), stop, True)
            done = stop
        _paint(words, done, count * 64, False)
    return edges


@njit(inline="always")
def _spread(before: np.uint64, word: np.uint64, after: np.uint64) -> np.uint64:
    """The bits within two columns of a set one."""
    near = word | word << _1 | word << _2 | word >> _1 | word >> _2
    return near | before >> _63 | before >> _62 | after << _63 | after << _62


@njit(cache=True, nogil=True)
def close_edges(edges: Words) -> Words:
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
    i = size - 1  # The last word is followed by nothing.
    before, vertical = up[i - 1] | middle[i - 1] | down[i - 1], up[i] | down[i]
    column = vertical | middle[i]
    out[i] = middle[i] & (vertical | column << _1 | column >> _1 | before >> _63)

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
def mask_runs(mask: Words, first_row: int) -> tuple[NDArray[np.int64], int, int]:
    """The runs of a bit mask; their area; and how many touch nothing above, which bounds the regions."""
    runs = np.empty((1024, 3), np.int64)
    count = area = fresh = above = 0
    for r in range(len(mask)):
        words = mask[r, 1:]
        if count + 32 * len(words) > len(runs):
            larger = np.empty((2 * count + 32 * len(words), 3), np.int64)
            copy_bytes(np.int64(larger.ctypes.data), np.int64(runs.ctypes.data), count * 24)
            runs = larger
        row_start = count
        count = _row_runs(words, first_row + r, runs, count)
        for i in range(row_start, count):
            area += runs[i, 2] - runs[i, 1]
            while above < row_start and runs[above, 2] < runs[i, 1]:
                above += 1
            fresh += above == row_start or runs[above, 1] > runs[i, 2]
        above = row_start
    return runs[:count], area, fresh


@njit(inline="always")
def _row_runs(words: Words, row: int, runs: NDArray[np.int64], count: int) -> int:
    inside = np.uint64(0)
    for w in range(len(words)):
        word = words[w]
        if word | inside:
            changes = word ^ (word << _1 | inside)
            while changes:
                col = w * 64 + np.int64(trailing_zeros(changes))
                changes &= changes - _1
                if inside:
                    runs[count - 1, 2] = col
                else:
                    runs[count, 0], runs[count, 1], runs[count, 2] = row, col, len(words) * 64
                    count += 1
                inside ^= _1
    return count
