"""Clean simulated steel, and the lamp, lens and sensor through which it is seen."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coilsight.simulation.strip_marks import smooth_noise

_DARK_LEVEL = 6
_NOISE_LEVELS = 1.6
_NOISE_STARTS = 1 << 18
_TILE_COLS = 1536


class _Drift:
    """A slow swing between -1 and 1 along the strip, which does not repeat."""

    def __init__(self, rng: np.random.Generator, period_rows: float) -> None:
        self._rates = math.tau / (period_rows * rng.uniform(0.8, 1.2, 3) * [1, 0.43, 0.17])
        self._phases = rng.uniform(0, math.tau, 3)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (np.sin(rows[..., None] * self._rates + self._phases) * [0.6, 0.3, 0.1]).sum(axis=-1)


class Edges:
    """Where the strip lies in the image. It keeps its width and wanders from side to side."""

    def __init__(self, rng: np.random.Generator, image_px: int) -> None:
        self.image_px = image_px
        self.width_px = round(image_px * rng.uniform(0.88, 0.92))
        self._wander = _Drift(rng, 20_000)

    def left(self, rows: np.ndarray) -> np.ndarray:
        """The column of the left edge on each row."""
        margin = (self.image_px - self.width_px) / 2
        return margin + min(0.5 * margin, 40) * self._wander(rows)


class Camera:
    """One view of the strip. Brightness in a scene is relative: 1 is plain steel, or the open back light."""

    def __init__(self, rng: np.random.Generator, edges: Edges, *, backlit: bool) -> None:
        self.backlit = backlit
        self._edges = edges
        width = edges.image_px
        field = np.linspace(-1, 1, width) - rng.uniform(-0.1, 0.1)
        level = 225 if backlit else rng.uniform(125, 155)
        profile = level * (1 - rng.uniform(0.15, 0.3) * field**2) * (1 + 0.003 * rng.standard_normal(width))
        self._profile = profile.astype(np.float32)
        self._light = _Drift(rng, 60_000)
        self._shifts = rng.integers(0, _TILE_COLS, 4).tolist()
        self._key = rng.integers(1 << 62, dtype=np.uint64)

    def surface(self, top: int, bottom: int) -> np.ndarray:
        """Rows of unmarked strip, from one side of the image to the other."""
        width = self._edges.image_px
        if self.backlit:
            return np.zeros((bottom - top, width), np.float32)
        rows = np.arange(top, bottom)
        (grain, mottle), (row_a, col_a, row_b, col_b) = _textures(width), self._shifts
        scene = grain[(rows + row_a) % len(grain), col_a : col_a + width]
        scene += mottle[(rows + row_b) % len(mottle), col_b : col_b + width]
        return scene

    def expose(self, scene: np.ndarray, top: int, *, out: np.ndarray) -> None:
        """Cut the strip's edges into `scene`, light it, and write the sensor's grey levels to `out`."""
        rows = np.arange(top, top + len(scene))
        left = self._edges.left(rows)[:, None]
        right = left + self._edges.width_px
        near, far = math.ceil(left.max()), int(right.min())
        for margin, steel in (
            (scene[:, :near], np.arange(1, near + 1, dtype=np.float32) - left.astype(np.float32)),
            (scene[:, far:], right.astype(np.float32) - np.arange(far, scene.shape[1], dtype=np.float32)),
        ):
            steel.clip(0, 1, out=steel)
            margin *= steel
            if self.backlit:
                margin += 1 - steel
        scene *= self._profile
        scene *= (1 + (0.04 if self.backlit else 0.15) * self._light(rows)).astype(np.float32)[:, None]
        scene += _sensor_noise(scene.shape[1])[_scrambled(rows.astype(np.uint64) + self._key) % _NOISE_STARTS]
        np.clip(scene, 0, 255, out=scene)
        out[:] = scene


@cache
def _textures(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Rolling grain and cloudy mottle. Their heights differ, so that their sum seldom repeats."""
    grain = 0.010 * smooth_noise(625, _TILE_COLS, 14, 0.7) + 0.007 * smooth_noise(625, _TILE_COLS, 1.2, 0.7)
    mottle = 0.014 * smooth_noise(768, _TILE_COLS, 120, 7) + 0.012 * smooth_noise(768, _TILE_COLS, 24, 14)
    spare = (0, 0), (0, width)
    return np.pad(grain, spare, "wrap"), np.pad(1 + mottle, spare, "wrap")


@cache
def _sensor_noise(width: int) -> np.ndarray:
    """Rows of dark level plus noise, as overlapping windows on one long draw."""
    draw = np.random.default_rng(0).normal(_DARK_LEVEL + 0.5, _NOISE_LEVELS, _NOISE_STARTS + width)
    return sliding_window_view(draw.astype(np.float32), width)


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """A hash under which neighbouring rows are unrelated."""
    for _ in range(2):
        numbers = numbers * np.uint64(0x9E3779B97F4A7C15)
        numbers ^= numbers >> np.uint64(31)
    return numbers
