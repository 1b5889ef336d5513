"""Pictures of single characters: bringing them to one place, size and slant, and varying them for training.

A batch is (n, rows, cols) uint8 with light ink on 0.
"""

import math

import numpy as np
from numba import njit
from PIL import Image

SIDE = 32
"""Rows and columns of a tile, and of a normalised character."""

_TILE_INK = 22
_SPREAD = 7.0
"""Standard deviation of a normalised character's ink down its rows, in pixels."""
_MEAN_INK = 0.2


def normalise(batch: np.ndarray) -> np.ndarray:
    """Centre, straighten and scale characters by their moments. Returns (n, SIDE * SIDE) float32."""
    out = np.empty((len(batch), SIDE, SIDE), np.float32)
    _normalise(np.ascontiguousarray(batch, np.uint8), out)
    return out.reshape(len(batch), SIDE * SIDE)


def distort(batch: np.ndarray, rng: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """Turn, stretch and bend each character at random, and change the weight of its strokes."""
    bends = rng.normal(0, strength, (len(batch), 2, 7)) * (0.07, 0.07, 0.09, 0.11, 0.09, 0.07, 0.07)
    turns = rng.normal(0, 0.1 * strength, len(batch))
    bends[:, 0, 1] += turns
    bends[:, 1, 0] -= turns
    out = np.zeros(batch.shape, np.uint8)
    _distort(
        np.ascontiguousarray(batch, np.uint8),
        bends.astype(np.float32),
        rng.uniform(-0.9, 0.9, len(batch)),
        out,
    )
    return out


def tile(ink: np.ndarray) -> np.ndarray:
    """Fit ink of any size, from 0 to 1, into the middle of a SIDE x SIDE uint8 tile."""
    out = np.zeros((SIDE, SIDE), np.uint8)
    rows, cols = (np.flatnonzero(ink.max(axis=axis) > 0.2) for axis in (1, 0))
    if len(rows):
        crop = Image.fromarray((ink[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1] * 255).astype(np.uint8))
        width, height = (max(round(size * _TILE_INK / max(crop.size)), 1) for size in crop.size)
        top, left = (SIDE - height) // 2, (SIDE - width) // 2
        out[top : top + height, left : left + width] = np.asarray(
            crop.resize((width, height), Image.Resampling.BILINEAR)
        )
    return out


def character_tile(picture: np.ndarray) -> np.ndarray:
    """The tile of a picture that shows one character, dark or light, on a plain ground."""
    grey = picture.astype(np.float32)
    ink = grey - np.median(np.r_[grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    ink *= np.sign((ink**3).sum())
    return tile(np.clip(ink / max(np.percentile(ink, 99), 1) * 1.5 - 0.3, 0, 1))


@njit(cache=True, nogil=True, fastmath=True)
def _moments(picture: np.ndarray, sums: np.ndarray) -> tuple[float, float, float, float, float, float]:
    """Ink, its centre (row, col), its shear, and its spread down and, once straightened, across."""
    sums[:] = 0
    plain, once, twice = sums[0], sums[1], sums[2]
    for i in range(picture.shape[0]):
        line, y = picture[i], np.float32(i)
        for j in range(len(line)):
            value = np.float32(line[j])
            plain[j] += value
            once[j] += value * y
            twice[j] += value * y * y
    ink, row, col, rows, cols, both = 1e-6, 0.0, 0.0, 0.0, 0.0, 0.0
    for j in range(picture.shape[1]):
        ink += plain[j]
        row += once[j]
        rows += twice[j]
        col += plain[j] * j
        cols += plain[j] * j * j
        both += once[j] * j
    row, col = row / ink, col / ink
    rows, cols, both = max(rows / ink - row * row, 0.25), cols / ink - col * col, both / ink - row * col
    shear = min(max(both / rows, -1.0), 1.0)
    across = max(cols - 2 * shear * both + shear * shear * rows, 0.25)
    return ink, row, col, shear, math.sqrt(rows), math.sqrt(across)


@njit(cache=True, nogil=True, fastmath=True)
def _normalise(batch: np.ndarray, out: np.ndarray) -> None:
    rows, cols = batch.shape[1:]
    sums = np.empty((3, cols), np.float32)
    blended = np.zeros(cols + 3, np.float32)  # A source row, with no ink beyond its ends.
    inner = blended[1 : cols + 1]
    lefts, shares = np.empty(SIDE, np.uint32), np.empty(SIDE, np.float32)
    for n in range(len(batch)):
        ink, row, col, shear, down, across = _moments(batch[n], sums)
        # Narrow characters are widened only part of the way, or a 1 would become a block.
        row_step, col_step = down / _SPREAD, math.sqrt(across * down * 0.7) / _SPREAD
        gain = _MEAN_INK * SIDE * SIDE * row_step * col_step / ink
        for i in range(SIDE):
            y = row + (i - (SIDE - 1) / 2) * row_step
            target = out[n, i]
            if not -1 < y < rows:
                target[:] = 0
                continue
            top = int(y + 1) - 1
            upper, lower = batch[n, max(top, 0)], batch[n, min(top + 1, rows - 1)]
            upper_gain = np.float32(gain * (top + 1 - y) * (top >= 0))
            lower_gain = np.float32(gain * (y - top) * (top + 1 < rows))
            for j in range(cols):
                inner[j] = np.float32(upper[j]) * upper_gain + np.float32(lower[j]) * lower_gain
            start, step = (
                np.float32(1 + col + shear * (y - row) - (SIDE - 1) / 2 * col_step),
                np.float32(col_step),
            )
            for j in range(len(lefts)):
                x = min(max(start + np.float32(np.int32(j)) * step, np.float32(0)), np.float32(cols + 1))
                lefts[j] = np.int32(x)
                shares[j] = x - np.floor(x)
            for j in range(SIDE):
                left = blended[lefts[j]]
                target[j] = left + (blended[lefts[j] + np.uint32(1)] - left) * shares[j]


@njit(cache=True, nogil=True, fastmath=True)
def _distort(batch: np.ndarray, bends: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Move each pixel by a cubic in its place; `bends` holds the terms for columns, then for rows."""
    rows, cols = batch.shape[1:]
    for n in range(len(batch)):
        a, b, picture = bends[n, 0], bends[n, 1], batch[n]
        for i in range(rows):
            v = (2 * i + 1) / rows - 1
            a0, a1 = v * (a[1] + v * (a[4] + v * a[6])), a[0] + v * a[3]
            b0, b1 = v * (b[1] + v * (b[4] + v * b[6])), b[0] + v * b[3]
            for j in range(cols):
                u = (2 * j + 1) / cols - 1
                x = j + cols / 2 * (a0 + u * (a1 + u * (a[2] + u * a[5])))
                y = i + rows / 2 * (b0 + u * (b1 + u * (b[2] + u * b[5])))
                if 0 <= x < cols - 1 and 0 <= y < rows - 1:
                    top, left = int(y), int(x)
                    fy, fx = y - top, x - left
                    upper = picture[top, left] * (1 - fx) + picture[top, left + 1] * fx
                    lower = picture[top + 1, left] * (1 - fx) + picture[top + 1, left + 1] * fx
                    value = upper + (lower - upper) * fy
                    out[n, i, j] = value + weights[n] * value * (1 - value / 255)
