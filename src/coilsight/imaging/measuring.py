"""The kernel that reduces each region to the sums from which every feature follows."""

from functools import partial

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.intrinsics import copy_bytes, helper, row_at
from coilsight.imaging.labelling import Longs
from coilsight.imaging.rows import Pixels

Sums = NDArray[np.void]
"""One `SUMS` record for each region."""

LOWEST = ("top", "left", "head_m", "from_left", "from_right", "darkest")
HIGHEST = (
    "bottom",
    "right",
    "tail_m",
    "to_left",
    "to_right",
    "brightest",
    "gradient_max",
    "run_max",
    "feret_min",
)
ADDED = (
    *("runs", "run_squares", "entries_down", "entries_falling", "entries_rising"),
    *("hull_area", "hull_perimeter", "feret_max"),
    *("grey1", "grey2", "grey3", "grey4", "dark", "bright", "black"),
    *("gradient", "gxx", "gxy", "gyy", "steep", "laplacian", "step_across", "step_down"),
)
AVERAGED = ("surround", "p10", "p25", "p50", "p75", "p90", "entropy", "uniformity", "bordered")
SUMS = np.dtype(
    [(name, "f8") for name in (*LOWEST, *HIGHEST, *ADDED, *AVERAGED)]
    + [("shape", "f8", (10,)), ("contrast", "f8", (6,)), ("signed", "f8", (3,))]
)
"""The first four groups say how the pieces of a long defect combine. The last three fields are moments about
the box's corner, in the order 1, r, c, rr, rc, cc, rrr, rrc, rcc, ccc: of the region, of its absolute contrast
and of its signed contrast. Grey values are (pixel / background - 1)."""

_RING_PX = 3
_RING_SAMPLES = 8
_BINS_PER_UNIT = 128
_BINS = 4 * _BINS_PER_UNIT
_COUNT_BITS = np.arange(512) * np.log2(np.arange(512).clip(1))
_CHUNK_PX = 4096
_F = np.float32

_fast_helper = partial(helper, fastmath={"reassoc", "contract", "nsz", "nnan", "ninf"})


@helper(forceinline=True)
def _shared(runs: Longs, above: int, start: int, run: int, shift: int) -> int:
    """Pixels of `run` that have a pixel of `runs[above:start]`, moved by `shift` columns, right above them."""
    total = 0
    for j in range(above, start):
        if runs[j, 1] + shift >= runs[run, 2]:
            break
        total += max(min(runs[run, 2], runs[j, 2] + shift) - max(runs[run, 1], runs[j, 1] + shift), 0)
    return total


@helper
def _measure_outline(out: np.void, runs: Longs, edges: NDArray[np.int32], first: int, width: int) -> None:
    """Box, place on the strip, moments and the intercepts of Crofton's perimeter."""
    top, left, right = runs[0, 0], runs[0, 1], runs[0, 2]
    from_left = from_right = 1 << 40
    to_left = to_right = -from_left
    for i in range(len(runs)):
        left, right = min(left, runs[i, 1]), max(right, runs[i, 2])
        edge_left, edge_right = edges[runs[i, 0] - first, 0], edges[runs[i, 0] - first, 1]
        from_left, to_left = min(from_left, runs[i, 1] - edge_left), max(to_left, runs[i, 2] - edge_left)
        from_right, to_right = (
            min(from_right, edge_right - runs[i, 2]),
            max(to_right, edge_right - runs[i, 1]),
        )
    out["top"], out["bottom"], out["left"], out["right"] = top, runs[-1, 0] + 1, left, right
    out["from_left"], out["to_left"] = from_left, to_left
    out["from_right"], out["to_right"] = from_right, to_right
    nearer_left = from_left < from_right
    out["bordered"] = edges[top - first, 0] > 0 if nearer_left else edges[top - first, 1] < width

    moments = out["shape"]
    above = start = down = falling = rising = squares = longest = 0
    for i in range(len(runs)):
        if runs[i, 0] != runs[start, 0]:
            above, start = (start if runs[i, 0] == runs[start, 0] + 1 else i), i
        while above < start and runs[above, 2] < runs[i, 1]:
            above += 1
        n = runs[i, 2] - runs[i, 1]
        down += n - _shared(runs, above, start, i, 0)
        falling += n - _shared(runs, above, start, i, 1)
        rising += n - _shared(runs, above, start, i, -1)
        squares, longest = squares + n * n, max(longest, n)
        r, c, spread = float(runs[i, 0] - top), runs[i, 1] - left + (n - 1) / 2, (n * n - 1) / 12
        c1, c2, c3 = n * c, n * (c * c + spread), n * c * (c * c + 3 * spread)
        terms = (1.0 * n, n * r, c1, n * r * r, r * c1, c2, n * r * r * r, r * r * c1, r * c2, c3)
        for k in range(10):
            moments[k] += terms[k]
    out["runs"], out["run_squares"], out["run_max"] = len(runs), squares, longest
    out["entries_down"], out["entries_falling"], out["entries_rising"] = down, falling, rising


@helper(forceinline=True)
def _push(ys: Longs, xs: Longs, floor: int, count: int, y: int, x: int) -> int:
    """Add a point to a convex chain that begins at index `floor`."""
    while count - floor >= 2:
        dy, dx = ys[count - 1] - ys[count - 2], xs[count - 1] - xs[count - 2]
        if dy * (x - xs[count - 2]) > dx * (y - ys[count - 2]):
            break
        count -= 1
    ys[count], xs[count] = y, x
    return count + 1


@_fast_helper
def _measure_hull(out: np.void, runs: Longs, aspect: float, points: Longs) -> None:
    """The convex hull of the midpoints of the pixels' sides, in doubled coordinates."""
    ys, xs, centre_ys, centre_xs = points[0], points[1], points[2], points[3]
    top, count, area = runs[0, 0], 0, 0
    for sign in (1, -1):
        # Down the left side, then up the right: first the hull of the pixel centres, then of their sides.
        corners, last_row = 0, -1
        for i in range(len(runs)):
            k = i if sign == 1 else len(runs) - 1 - i
            if runs[k, 0] != last_row:
                last_row, col = runs[k, 0], runs[k, 1] if sign == 1 else runs[k, 2] - 1
                corners = _push(centre_ys, centre_xs, 0, corners, 2 * (last_row - top), 2 * col)
        floor = count
        for i in range(corners):
            y, x = centre_ys[i], centre_xs[i]
            if i == 0 or centre_ys[i - 1] != y - 2 * sign or sign * x < sign * centre_xs[i - 1]:
                count = _push(ys, xs, floor, count, y - sign, x)
            count = _push(ys, xs, floor, count, y, x - sign)
            if i == corners - 1 or centre_ys[i + 1] != y + 2 * sign or sign * x <= sign * centre_xs[i + 1]:
                count = _push(ys, xs, floor, count, y + sign, x)
        for i in range(floor, count - 1):
            y0, y1, x0 = sign * ys[i], sign * ys[i + 1], sign * xs[i]
            slope = (sign * xs[i + 1] - x0) / (y1 - y0)
            for y in range(y0 + (y0 & 1), y1, 2):
                area -= int(np.ceil((x0 + slope * (y - y0)) / 2 - 1e-9))
    out["hull_area"] = area + runs[-1, 0] + 1 - top

    perimeter, longest, narrowest = 0.0, 0.0, 1e300
    for i in range(count):
        following = i + 1 if i + 1 < count else 0
        dy, dx = (ys[following] - ys[i]) * aspect, float(xs[following] - xs[i])
        side, depth = np.sqrt(dy * dy + dx * dx), 0.0
        for j in range(count):
            y, x = (ys[j] - ys[i]) * aspect, float(xs[j] - xs[i])
            longest, depth = max(longest, y * y + x * x), max(depth, dy * x - dx * y)
        perimeter += side
        if side > 0:
            narrowest = min(narrowest, depth / side)
    out["hull_perimeter"], out["feret_max"], out["feret_min"] = (
        perimeter / 2,
        np.sqrt(longest) / 2,
        narrowest / 2,
    )


@helper
def _measure_surround(
    out: np.void, addresses: Longs, like: Pixels, first: int, ring: NDArray[np.int32]
) -> float:
    """The background: the mean of the middle half of some pixels on a frame around the box."""
    top, bottom = int(out["top"]) - first, int(out["bottom"]) - first
    left, right, height, width = int(out["left"]), int(out["right"]), len(addresses), len(like)
    inside = (top >= _RING_PX, bottom + _RING_PX <= height, left >= _RING_PX, right + _RING_PX <= width)
    count = 0
    for side in range(4):
        if inside[side] or not (inside[0] or inside[1] or inside[2] or inside[3]):
            for i in range(_RING_SAMPLES):
                r = top + (2 * i + 1) * (bottom - top) // (2 * _RING_SAMPLES)
                c = left + (2 * i + 1) * (right - left) // (2 * _RING_SAMPLES)
                r = (max(top - _RING_PX, 0), min(bottom + _RING_PX, height) - 1, r, r)[side]
                c = (c, c, max(left - _RING_PX, 0), min(right + _RING_PX, width) - 1)[side]
                ring[count] = np.int32(row_at(addresses[r], like)[c]) * 32 + count  # No two are equal.
                count += 1
    total = deviation = 0.0
    for i in range(count):
        rank = np.int32(0)
        for j in range(count):
            rank = np.int32(rank + (ring[j] < ring[i]))
        total += (ring[i] >> 5) * (count <= 4 * rank < 3 * count)
    background = max(total / (count // 2), 1.0)
    for i in range(count):
        deviation += abs((ring[i] >> 5) - background)
    out["surround"] = deviation / count / background
    return background


@_fast_helper
def _add_grey(out: np.void, lines: Pixels, places: NDArray[np.float32], size: int, background: float) -> None:
    """Add packed pixels to the grey sums. A negative column marks a neighbour that is not in the region."""
    middle, rows, cols = lines[1, 1:], places[0], places[1]
    level, scale = _F(background), _F(1 / background)
    w = wr = wc = wrr = wrc = wcc = xr = xc = _F(0)
    for i in range(size):
        x = (_F(middle[i]) - level) * scale * _F(cols[i] >= 0)
        r, c, a = rows[i], cols[i], abs(x)
        w, wr, wc, xr, xc = w + a, wr + a * r, wc + a * c, xr + x * r, xc + x * c
        wrr, wrc, wcc = wrr + a * r * r, wrc + a * r * c, wcc + a * c * c
    x1 = x2 = x3 = x4 = dark = bright = black = _F(0)
    for i in range(size):
        x = (_F(middle[i]) - level) * scale * _F(cols[i] >= 0)
        x1, x2, x3, x4 = x1 + x, x2 + x * x, x3 + x * x * x, x4 + (x * x) * (x * x)
        dark += _F(1) if x < _F(-0.1) else _F(0)
        bright += _F(1) if x > _F(0.1) else _F(0)
        black += _F(1) if x < _F(-0.75) else _F(0)
    lowest, highest = np.int32(1 << 20), np.int32(0)
    for i in range(size):
        value, outside = np.int32(middle[i]), np.int32(np.int32(cols[i] < 0) << 20)
        lowest, highest = min(lowest, np.int32(value + outside)), max(highest, np.int32(value - outside))
    for k, term in enumerate((w, wr, wc, wrr, wrc, wcc)):
        out["contrast"][k] += term
    for k, term in enumerate((x1, xr, xc)):
        out["signed"][k] += term
    out["grey1"], out["grey2"] = out["grey1"] + x1, out["grey2"] + x2
    out["grey3"], out["grey4"] = out["grey3"] + x3, out["grey4"] + x4
    out["dark"], out["bright"], out["black"] = (
        out["dark"] + dark,
        out["bright"] + bright,
        out["black"] + black,
    )
    out["darkest"] = min(out["darkest"], lowest / background - 1)
    out["brightest"] = max(out["brightest"], highest / background - 1)


@_fast_helper
def _add_texture(
    out: np.void, lines: Pixels, cols: NDArray[np.float32], size: int, background: float, aspect: float
) -> None:
    """Add packed pixels to the gradient and texture sums."""
    up, middle, down = lines[0], lines[1], lines[2]
    per_col, per_row = _F(1 / (3 * background)), _F(1 / (3 * background * aspect))
    total = gxx = gxy = gyy = steep = _F(0)
    strongest = np.int32(0)
    for i in range(size):
        falling, rising = _F(down[i + 2]) - _F(up[i]), _F(up[i + 2]) - _F(down[i])
        inside = _F(1) if cols[i] >= 0 else _F(0)
        gx = (falling + rising + _F(middle[i + 2]) - _F(middle[i])) * per_col * inside
        gy = (falling - rising + _F(down[i + 1]) - _F(up[i + 1])) * per_row * inside
        gradient = np.sqrt(gx * gx + gy * gy)
        total, gxx, gxy, gyy = total + gradient, gxx + gx * gx, gxy + gx * gy, gyy + gy * gy
        steep += _F(1) if gradient > _F(0.15) else _F(0)
        strongest = max(strongest, _F(gradient).view(np.int32))  # Positive floats sort like their bits.
    laplacian = across = along = _F(0)
    for i in range(size):
        inside, value = _F(1) if cols[i] >= 0 else _F(0), _F(middle[i + 1])
        right, below = _F(middle[i + 2]) - value, _F(down[i + 1]) - value
        laplacian += abs(right + below + _F(middle[i]) + _F(up[i + 1]) - value - value) * inside
        across, along = across + right * right * inside, along + below * below * inside
    out["gradient"], out["steep"] = out["gradient"] + total, out["steep"] + steep
    out["gxx"], out["gxy"], out["gyy"] = out["gxx"] + gxx, out["gxy"] + gxy, out["gyy"] + gyy
    out["gradient_max"] = max(out["gradient_max"], np.int32(strongest).view(np.float32))
    out["laplacian"] += laplacian / background
    out["step_across"] += across / (background * background)
    out["step_down"] += along / (background * background)


@helper
def _read_histogram(out: np.void, counts: NDArray[np.int32]) -> None:
    """Percentiles, entropy and uniformity. It leaves the histogram empty for the next region."""
    area, seen, entropy, uniformity = out["shape"][0], 0, 0.0, 0.0
    p10 = p25 = p50 = p75 = p90 = lowest = max(
        min(int((out["darkest"] + 1) * _BINS_PER_UNIT) - 1, _BINS - 1), 0
    )
    for b in range(lowest, min(int((out["brightest"] + 1) * _BINS_PER_UNIT) + 3, _BINS)):
        count = counts[0, b] + counts[1, b]
        counts[0, b] = counts[1, b] = 0
        seen += count
        p10, p25, p50 = p10 + (10 * seen < area), p25 + (4 * seen < area), p50 + (2 * seen < area)
        p75, p90 = p75 + (4 * seen < 3 * area), p90 + (10 * seen < 9 * area)
        uniformity += float(count) * count
        entropy += _COUNT_BITS[count] if count < len(_COUNT_BITS) else count * np.log2(float(count))
    out["p10"], out["p25"], out["p50"] = p10 / _BINS_PER_UNIT, p25 / _BINS_PER_UNIT, p50 / _BINS_PER_UNIT
    out["p75"], out["p90"] = p75 / _BINS_PER_UNIT, p90 / _BINS_PER_UNIT
    out["entropy"], out["uniformity"] = max(np.log2(area) - entropy / area, 0), uniformity / (area * area)
    counts[0, _BINS] = counts[1, _BINS] = 0


@njit(cache=True, nogil=True, error_model="numpy")
def measure_regions(
    sums: Sums,
    runs: Longs,
    offsets: Longs,
    addresses: Longs,
    like: Pixels,
    down_m: NDArray[np.float64],
    edges: NDArray[np.int32],
    first: int,
    aspect: float,
) -> None:
    """Fill the zeroed `sums`, one record for each region; `addresses[0]` is strip row `first`.

    Runs are too short to vectorise one by one. So each region's runs are packed end to end, with the rows
    above and below and a neighbour at either end, and the arithmetic runs over those long lines.
    """
    width, item, height = len(like), like.itemsize, len(addresses)
    capacity = _CHUNK_PX + width + 32
    lines, places = np.zeros((3, capacity), like.dtype), np.empty((2, capacity), np.float32)
    rows, cols, bins, middle = places[0], places[1], np.empty(capacity, np.uint16), lines[1, 1:]
    counts, ring = np.zeros((2, _BINS + 1), np.int32), np.empty(4 * _RING_SAMPLES, np.int32)
    most_runs = 0
    for region in range(len(sums)):
        most_runs = max(most_runs, offsets[region + 1] - offsets[region])
    points = np.empty((4, 6 * most_runs + 2), np.int64)
    base = np.int64(lines.ctypes.data)
    for region in range(len(sums)):
        out, own = sums[region], runs[offsets[region] : offsets[region + 1]]
        _measure_outline(out, own, edges, first, width)
        background = _measure_surround(out, addresses, like, first, ring)
        _measure_hull(out, own, aspect, points)
        out["head_m"], out["tail_m"] = down_m[own[0, 0] - first], down_m[own[-1, 0] - first]
        out["darkest"], out["brightest"] = 1e9, -1.0
        left, size, per_level = int(out["left"]), 0, _F(_BINS_PER_UNIT / background)
        for i in range(len(own)):
            r, start, stop = own[i, 0] - first, own[i, 1], own[i, 2]
            n, before, after = stop - start, int(start > 0), int(stop < width)
            for j in range(3):
                source = addresses[max(min(r + j - 1, height - 1), 0)] + (start - before) * item
                copy_bytes(
                    base + (j * capacity + size + 1 - before) * item, source, (n + before + after) * item
                )
                if not before:
                    lines[j, size] = lines[j, size + 1]
                if not after:
                    lines[j, size + n + 1] = lines[j, size + n]
            row, col = _F(own[i, 0] - own[0, 0]), _F(start - left)
            for c in range(0, n + 2, 16):  # Whole vectors; the next run overwrites the excess.
                at = np.uint64(size + c)
                for k in range(16):
                    rows[at + np.uint64(k)] = row
                for k in range(16):
                    cols[at + np.uint64(k)] = col + _F(c) + _F(k)
            cols[size + n] = cols[size + n + 1] = -1
            size += n + 2
            if size >= _CHUNK_PX or i == len(own) - 1:
                while size % 16:
                    rows[size], cols[size] = 0, -1
                    size += 1
                _add_grey(out, lines, places, size, background)
                _add_texture(out, lines, cols, size, background, aspect)
                for k in range(size):
                    step = min(np.int32(_F(middle[k]) * per_level + _F(0.5)), np.int32(_BINS - 1))
                    bins[k] = max(step, np.int32(np.int32(cols[k] < 0) * _BINS))
                for k in range(size // 2):
                    counts[0, bins[2 * k]] += 1
                    counts[1, bins[2 * k + 1]] += 1
                size = 0
        _read_histogram(out, counts)
