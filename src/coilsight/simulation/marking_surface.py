"""The metal under a simulated marking, the kernels that draw on it, and the camera that sees it.

Pictures are float32, with 0 for black and 1 for white. `size` is the text's height in pixels, which sets the
scale of everything else, and `wear` runs from 0 (clean) to 1 (barely legible).
"""

import io
import math
from functools import cache

import numpy as np
from numba import njit
from PIL import Image
from scipy import ndimage

Shape = tuple[int, int]

FAR = 6.0
"""Pixels from the ink beyond which a distance map stays flat."""

_TILE = 256


def noise(
    rng: np.random.Generator, shape: Shape, scale: float, *, stretch: float = 1.0, angle: float = 0.0
) -> np.ndarray:
    """Noise of unit variance with features of about `scale` pixels, `stretch` times longer along `angle`."""
    cos, sin = math.cos(angle) * 4 / scale, math.sin(angle) * 4 / scale
    tiles = _tiles()
    axes = np.array([[cos / stretch, sin / stretch], [-sin, cos]])
    return _lay_tile(tiles[rng.integers(len(tiles))], axes, rng.random(2) * _TILE + _TILE * 4096, *shape)


def cover(distances: np.ndarray, radius: float | np.ndarray, softness: float = 1.0) -> np.ndarray:
    """The share of each pixel that lies within `radius` of what a distance map describes."""
    return np.clip(0.5 + (radius - distances) / np.float32(softness), 0, 1)


def half_plane(shape: Shape, row: float, col: float, angle: float) -> np.ndarray:
    """Each pixel's distance beyond a straight edge through a point, in the direction `angle`."""
    rows, cols = (np.arange(count, dtype=np.float32) for count in shape)
    return (rows[:, None] - float(row)) * math.sin(angle) + (cols - float(col)) * math.cos(angle)


def blend(picture: np.ndarray, grey: float | np.ndarray, share: np.ndarray) -> None:
    """Move `picture` towards `grey` by `share`."""
    picture += (grey - picture) * share


def metal(rng: np.random.Generator, shape: Shape, size: float, grey: float, roughness: float) -> np.ndarray:
    """A surface with mottle, saw or rolling marks, and flakes of scale, each up to about `roughness` deep."""
    picture = grey + noise(rng, shape, size * rng.uniform(0.1, 2)) * (roughness * rng.uniform(0, 0.4))
    grain = rng.choice([0, math.pi / 2, math.pi / 2, rng.uniform(0, math.pi)]) + rng.normal(0, 0.1)
    if rng.random() < 0.65:
        marks = noise(
            rng, shape, max(size * rng.uniform(0.04, 0.2), 1), stretch=rng.uniform(5, 50), angle=grain
        )
        if rng.random() < 0.6:
            marks *= np.clip(noise(rng, shape, 2 * size, stretch=3, angle=grain) + 0.4, 0, 1.5)
        picture += marks * (roughness * rng.uniform(0.1, 0.55))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        flakes = noise(rng, shape, size * rng.uniform(0.15, 1.5), stretch=rng.uniform(1, 3), angle=grain)
        flakes += noise(rng, shape, max(size * 0.12, 1.5), stretch=2, angle=grain) * rng.uniform(0, 0.5)
        picture += cover(-flakes, -rng.uniform(0.5, 2.2), 0.2) * (roughness * rng.uniform(-1.3, 1.3))
    return picture


def scratches(rng: np.random.Generator, shape: Shape, size: float, count: int) -> np.ndarray:
    """The cover of `count` scratches, runs and spatters."""
    starts = rng.random((count, 2)) * shape[::-1]
    angles = np.where(rng.random(count) < 0.4, rng.normal(math.pi / 2, 0.1, count), rng.uniform(0, 7, count))
    lengths = size * rng.exponential(0.8, count) * (rng.random(count) < 0.7)
    ends = starts + lengths[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    distances = np.full(shape, FAR, np.float32)
    draw_segments(distances, np.hstack([starts, ends]), 3.0)
    patchiness = np.clip(0.7 + 0.35 * noise(rng, shape, size * 0.4), 0, 1)
    return cover(distances, min(size * rng.uniform(0.01, 0.05), 2)) * patchiness


def photograph(
    rng: np.random.Generator, picture: np.ndarray, size: float, wear: float, contrast: float
) -> np.ndarray:
    """Light the scene unevenly, then blur, sharpen and compress it as cameras do. Returns uint8."""
    shape = picture.shape
    if rng.random() < 0.7:
        picture = picture * np.exp(
            noise(rng, shape, size * rng.uniform(3, 12)) * rng.uniform(0, 0.1 + 0.2 * wear)
        )
    if rng.random() < 0.2 * wear:
        edge = half_plane(shape, rng.uniform(0, shape[0]), rng.uniform(0, shape[1]), rng.uniform(0, 7))
        picture = picture * (1 - cover(edge, 0, size * rng.uniform(0.1, 1)) * rng.uniform(0.1, 0.55))
    if rng.random() < 0.8:
        blur = size * rng.uniform(0.01, 0.022 + 0.035 * wear) * rng.uniform(0.7, 1.3, 2)
        picture = ndimage.gaussian_filter(picture, blur, truncate=2.5)
    if rng.random() < 0.85:
        grain = contrast * rng.uniform(0, 0.05 + 0.2 * wear) * rng.random() * min(size / 20, 1.5)
        picture = picture + rng.standard_normal(shape, np.float32) * grain
    if rng.random() < 0.06 * wear:
        picture = np.where(rng.random(shape) < rng.uniform(0, 0.04), rng.integers(2, size=shape), picture)
    if rng.random() < 0.35:
        soft = ndimage.uniform_filter(picture, rng.choice([3, 5]))
        picture = picture + (picture - soft) * rng.uniform(0.3, 1.8)
    pixels = (np.clip(picture, 0, 1) * 255 + 0.5).astype(np.uint8)
    if rng.random() < 0.5:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=int(rng.uniform(85 - 55 * wear, 95)))
        pixels = np.array(Image.open(file))
    return pixels


@cache
def _tiles() -> list[np.ndarray]:
    """Seamless noise, from smooth to gritty."""
    rng = np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(_TILE)[:, None], np.fft.rfftfreq(_TILE))
    tiles = []
    for slope in np.linspace(0.8, 3, 8):
        spectrum = np.fft.rfft2(rng.normal(size=(_TILE, _TILE))) / (1 + (frequency * 14) ** 2) ** slope
        tile = np.fft.irfft2(spectrum)
        tiles.append((tile / tile.std()).astype(np.float32))
    return tiles


@njit(cache=True, nogil=True)
def _between(grid: np.ndarray, top: int, left: int, bottom: int, right: int, fy: float, fx: float) -> float:
    upper = grid[top, left] * (1 - fx) + grid[top, right] * fx
    return upper + (grid[bottom, left] * (1 - fx) + grid[bottom, right] * fx - upper) * fy


@njit(cache=True, nogil=True)
def _lay_tile(tile: np.ndarray, axes: np.ndarray, origin: np.ndarray, rows: int, cols: int) -> np.ndarray:
    out = np.empty((rows, cols), np.float32)
    last = _TILE - 1
    for i in range(rows):
        for j in range(cols):
            x = origin[0] + axes[0, 0] * j + axes[0, 1] * i
            y = origin[1] + axes[1, 0] * j + axes[1, 1] * i
            top, left = int(y), int(x)
            out[i, j] = _between(
                tile, top & last, left & last, (top + 1) & last, (left + 1) & last, y - top, x - left
            )
    return out


@njit(cache=True, nogil=True)
def draw_segments(distances: np.ndarray, segments: np.ndarray, reach: float) -> None:
    """Lower a distance map to the distance from each segment (x, y, x, y), up to `reach` pixels around it."""
    rows, cols = distances.shape
    for x0, y0, x1, y1 in segments:
        dx, dy = x1 - x0, y1 - y0
        inverse = 1 / (dx * dx + dy * dy + 1e-9)
        for i in range(max(int(min(y0, y1) - reach), 0), min(int(max(y0, y1) + reach) + 2, rows)):
            for j in range(max(int(min(x0, x1) - reach), 0), min(int(max(x0, x1) + reach) + 2, cols)):
                share = min(max(((j - x0) * dx + (i - y0) * dy) * inverse, 0.0), 1.0)
                distance = math.sqrt((j - x0 - share * dx) ** 2 + (i - y0 - share * dy) ** 2)
                distances[i, j] = min(distances[i, j], distance)


@njit(cache=True, nogil=True)
def draw_field(
    distances: np.ndarray, field: np.ndarray, axes: np.ndarray, origin: np.ndarray, gain: float
) -> None:
    """Lower a distance map to `gain * field`, whose point (x, y) lands at `origin + axes @ (x, y)`."""
    rows, cols = field.shape
    (a, b), (c, d) = axes[0], axes[1]
    determinant = a * d - b * c
    left, right = (
        origin[0] + min(a * cols, 0) + min(b * rows, 0),
        origin[0] + max(a * cols, 0) + max(b * rows, 0),
    )
    top, bottom = (
        origin[1] + min(c * cols, 0) + min(d * rows, 0),
        origin[1] + max(c * cols, 0) + max(d * rows, 0),
    )
    for i in range(max(int(top), 0), min(int(bottom) + 1, distances.shape[0])):
        for j in range(max(int(left), 0), min(int(right) + 1, distances.shape[1])):
            x = (d * (j - origin[0]) - b * (i - origin[1])) / determinant
            y = (a * (i - origin[1]) - c * (j - origin[0])) / determinant
            if 0 <= y < rows - 1 and 0 <= x < cols - 1:
                row, col = int(y), int(x)
                value = gain * _between(field, row, col, row + 1, col + 1, y - row, x - col)
                distances[i, j] = min(distances[i, j], value)
