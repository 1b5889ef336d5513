"""The edge detector's one pass over the pixels: Prewitt and threshold, into a bit mask."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy.typing import NDArray

from coilsight.imaging.finder import HALO_ROWS, SEEN
from coilsight.imaging.intrinsics import copy_bytes, helper
from coilsight.imaging.rows import Pixels

Words = NDArray[np.uint64]

REACH_ROWS = 5
"""Rows of edges needed on either side: one for isolated points, two for dilation, two for erosion."""

_WORD = ir.IntType(64)
_NONE, _ALL = np.uint64(0), np.uint64(2**64 - 1)


class _Vectors:
    """Builds vector instructions on the 3 x 3 neighbourhoods of the pixels at three row addresses.

    They are written as LLVM vectors because no compiler turns a loop of comparisons into a bit mask.
    """

    def __init__(self, builder: Any, rows: Any, depth: int, lane_bits: int) -> None:
        self.builder, self.rows, self.depth, self.lanes = builder, rows, depth, 256 // depth
        self.type = ir.VectorType(ir.IntType(lane_bits), self.lanes)

    def opposites(self, col: int) -> list[tuple[Any, Any]]:
        """The four pairs of opposite neighbours: two diagonals, left and right, above and below."""
        pairs = ((2, 1), (0, 1), (1, 1), (2, 0))
        return [(self._load(row, col + step), self._load(2 - row, col - step)) for row, step in pairs]

    def _load(self, row: int, col: int) -> Any:
        b, stored = self.builder, ir.VectorType(ir.IntType(self.depth), self.lanes)
        address = b.add(self.rows[row], _WORD(col * self.depth // 8))
        return b.zext(b.load(b.inttoptr(address, stored.as_pointer()), align=1), self.type)

    def call(self, name: str, x: Any, y: Any) -> Any:
        """One of LLVM's lane-wise functions."""
        full_name = f"llvm.{name}.v{self.lanes}{self.type.element}"
        signature = ir.FunctionType(self.type, [self.type] * 2)
        return self.builder.call(get_or_insert_function(self.builder.module, signature, full_name), [x, y])

    def spread(self, number: Any) -> Any:
        """The number in every lane."""
        b = self.builder
        lone = b.insert_element(self.type(ir.Undefined), b.trunc(number, self.type.element), _WORD(0))
        return b.shuffle_vector(lone, lone, ir.VectorType(ir.IntType(32), self.lanes)(0))

    def bits(self, flags: Any) -> Any:
        """One bit for each lane."""
        return self.builder.zext(self.builder.bitcast(flags, ir.IntType(self.lanes)), _WORD)


@intrinsic
def _may_hold_edge(typing_context: Any, up: Any, middle: Any, down: Any, bounds: Any, like: Any) -> Any:
    """False if none of 64 pixels can be an edge. It needs no widening, so it is three times as fast as the test.

    With the absolute differences A and B on the diagonals, X across and Y down, neither |gx| nor |gy| exceeds
    A + B + max(X, Y), and their sum does not exceed 2 max(A, B) + X + Y. `bounds` holds the limits for those.
    """
    depth = like.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        v = _Vectors(builder, arguments, depth, depth)
        add, larger = partial(v.call, "uadd.sat"), partial(v.call, "umax")
        straight = slanted = v.type(0)
        for col in range(0, 64, v.lanes):
            a, b, x, y = (builder.sub(larger(*pair), v.call("umin", *pair)) for pair in v.opposites(col))
            straight = larger(straight, add(add(a, b), larger(x, y)))
            slanted = larger(slanted, add(add(larger(a, b), larger(a, b)), add(x, y)))
        limits = (v.spread(builder.extract_value(arguments[3], i)) for i in range(2))
        excess = builder.or_(*map(partial(v.call, "usub.sat"), (straight, slanted), limits))
        return builder.icmp_unsigned("!=", builder.bitcast(excess, ir.IntType(256)), ir.IntType(256)(0))

    return types.boolean(types.int64, types.int64, types.int64, bounds, like), emit


@intrinsic
def _edge_word(typing_context: Any, up: Any, middle: Any, down: Any, limit: Any, like: Any) -> Any:
    """One bit for each of 64 pixels, set where 12 times the strongest Prewitt response exceeds `limit`.

    The addresses are those of the first pixel in three rows; one pixel more is read at either end.
    """
    depth = like.dtype.bitwidth

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        v, word = _Vectors(b, arguments, depth, 2 * depth), _WORD(0)
        for col in range(0, 64, v.lanes):
            falling, rising, across, along = (b.sub(*pair) for pair in v.opposites(col))
            sums = b.add(b.add(falling, rising), across), b.add(b.sub(falling, rising), along)
            gx, gy = (v.call("smax", g, b.sub(v.type(0), g)) for g in sums)
            response = v.call(
                "smax", b.mul(v.call("smax", gx, gy), v.type(4)), b.mul(b.add(gx, gy), v.type(3))
            )
            word = b.or_(
                word, b.shl(v.bits(b.icmp_signed(">", response, v.spread(arguments[3]))), _WORD(col))
            )
        return word

    return types.uint64(types.int64, types.int64, types.int64, types.int64, like), emit


@helper
def _paint(words: Words, start: int, stop: int, value: np.uint64) -> None:
    """Set bits `start` to `stop` like those of `value`."""
    while start < stop:
        end = min(stop, (start | 63) + 1)
        mask = (_ALL >> np.uint64(64 - (end - start))) << np.uint64(start & 63)
        words[start >> 6] = words[start >> 6] & ~mask | value & mask
        start = end


@helper
def _edge_row(
    words: Words, rows: tuple[int, int, int], limits: NDArray[np.int32], like: Pixels, padded: Pixels
) -> None:
    """Mark one row's edges. Each row of `limits` holds a word's exact limit and the two bounds."""
    up, middle, down = rows
    width, item, count = len(like), like.itemsize, len(words)
    for w in range(1, count - 1):
        step, k = w * 64 * item, np.uint64(w)
        if _may_hold_edge(up + step, middle + step, down + step, (limits[k, 1], limits[k, 2]), like):
            words[k] = _edge_word(up + step, middle + step, down + step, limits[k, 0], like)
    # The first and last words are read from a copy whose border pixel is repeated.
    pad = np.int64(padded.ctypes.data)
    for w in range(0, count, max(count - 1, 1)):
        start, stop = max(w * 64 - 1, 0), min(w * 64 + 65, width)
        for j in range(3):
            copy_bytes(pad + (66 * j + (w == 0)) * item, rows[j] + start * item, (stop - start) * item)
            if w == 0:
                padded[j, 0] = padded[j, 1]
            if w == count - 1:
                padded[j, width - w * 64 + 1] = padded[j, width - w * 64]
        words[w] = _edge_word(pad + item, pad + 67 * item, pad + 133 * item, limits[w, 0], like)


@helper
def _keep_to_strip(words: Words, spans: NDArray[np.int32], metal: NDArray[np.int32]) -> None:
    """Clear what lies beside the strip, and mark missing metal within it."""
    done = np.int64(0)
    for strand in range(len(spans)):
        start, stop = np.int64(spans[strand, 0]), np.int64(spans[strand, 1])
        _paint(words, done, start, _NONE)
        _paint(words, start, min(np.int64(metal[strand, 0]), stop), _ALL)
        _paint(words, max(np.int64(metal[strand, 1]), start), stop, _ALL)
        done = stop
    _paint(words, done, 64 * len(words), _NONE)


@njit(cache=True, nogil=True)
def find_edges(
    addresses: NDArray[np.int64],
    like: Pixels,
    first: int,
    thresholds: NDArray[np.float64],
    state: NDArray[np.uint8],
    spans: NDArray[np.int32],
    metal: NDArray[np.int32],
) -> Words:
    """The edge mask of a block that begins at `addresses[first]`, with `REACH_ROWS` more on either side."""
    top = (1 << 8 * like.itemsize) - 1
    limits = np.empty((len(thresholds), 3), np.int32)
    for w in range(len(thresholds)):
        # The largest whole response that is no edge, safe against the rounding of thirds.
        limit = int(12 * min(thresholds[w], 2.0 * top) + 0.5)
        limit -= limit / 12 > thresholds[w]
        limits[w, 0], limits[w, 1], limits[w, 2] = limit, min(limit // 4, top - 1), min(limit // 3, top - 1)
    skip = HALO_ROWS - REACH_ROWS
    edges, padded = np.zeros((len(state) - 2 * skip, len(limits)), np.uint64), np.zeros((3, 66), like.dtype)
    for i in range(skip, len(state) - skip):
        if state[i] == SEEN:
            at = first + i - HALO_ROWS
            rows = (
                addresses[at - (state[i - 1] == SEEN)],
                addresses[at],
                addresses[at + (state[i + 1] == SEEN)],
            )
            _edge_row(edges[i - skip], rows, limits, like, padded)
            _keep_to_strip(edges[i - skip], spans[i], metal[i])
    return edges
