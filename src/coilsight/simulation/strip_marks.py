"""What simulated marks look like.

A mark is a patch of relative change in brightness. Each kind draws its size, slant and contrast from ranges
that overlap those of its look-alikes, and every kind of harmless mark resembles some class of defect.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import ndimage

from coilsight.schema import HOLE, NO_DEFECT

ROLL_MARK = "roll_mark"
OPEN = -1.0
"""The change in brightness where there is no strip."""

_VISIBLE = 0.04
_FIELD_PX = 1024


@cache
def smooth_noise(rows: int, cols: int, along_px: float, across_px: float) -> np.ndarray:
    """Blurred noise of unit deviation that tiles without seams."""
    white = np.random.default_rng([rows, cols, int(10 * along_px)]).standard_normal((rows, cols), np.float32)
    spectrum = ndimage.fourier_gaussian(np.fft.rfft2(white), (along_px, across_px), n=cols)
    field = np.fft.irfft2(spectrum, (rows, cols)).astype(np.float32)
    return field / field.std()


class _Brush:
    """Random draws, and the coordinates of the patch being painted, in pixel widths."""

    def __init__(self, rng: np.random.Generator, row_spacing: float) -> None:
        self.rng = rng
        self._row_spacing = row_spacing
        self.along = self.across = np.zeros((0, 0), np.float32)
        self._half_length = self._half_width = 1.0

    def between(self, low: float, high: float) -> float:
        """A size or contrast: small values are the more common."""
        return low * (high / low) ** self.rng.random()

    def sign(self, chance: float = 0.5) -> int:
        return 1 if self.rng.random() < chance else -1

    def place(self, length: float, width: float, slant_degrees: float, wobble: float = 0) -> None:
        """Start a patch for a mark of this size, turned from the rolling direction, bent by `wobble` px."""
        self._half_length, self._half_width = length / 2, width / 2
        cos, sin = math.cos(math.radians(slant_degrees)), math.sin(math.radians(slant_degrees))
        reach, spread = 0.65 * length + 3, 0.7 * width + 2.5 * wobble + 4
        rows = math.ceil((reach * abs(cos) + spread * abs(sin)) / self._row_spacing)
        cols = math.ceil(reach * abs(sin) + spread * abs(cos))
        down = np.arange(-rows, rows + 1, dtype=np.float32)[:, None] * self._row_spacing
        right = np.arange(-cols, cols + 1, dtype=np.float32)
        self.along, self.across = down * cos + right * sin, right * cos - down * sin
        self.across += wobble * self.noise(14, 14)

    def noise(self, along_px: float, across_px: float) -> np.ndarray:
        """A random piece of smooth noise, as large as the patch."""
        rows, cols = self.along.shape
        top, left = self.rng.integers(0, (_FIELD_PX - rows, _FIELD_PX // 2 - cols))
        return smooth_noise(_FIELD_PX, _FIELD_PX // 2, along_px, across_px)[
            top : top + rows, left : left + cols
        ]

    def depth(self, ragged: float) -> np.ndarray:
        """About how many pixels each point lies inside an ellipse with a ragged outline; negative outside."""
        radius = np.sqrt((self.along / self._half_length) ** 2 + (self.across / self._half_width) ** 2)
        rough = ragged * np.clip(self.noise(5, 3), -1.5, 1.5)
        return (1 + rough - radius) * min(self._half_length, self._half_width)

    def taper(self) -> np.ndarray:
        """1 along the mark, falling to 0 at its ends."""
        return np.clip(5 - 5 * np.abs(self.along) / self._half_length, 0, 1)


def _inside(depth: np.ndarray, softness: float = 1.5) -> np.ndarray:
    return np.clip(0.5 + depth / softness, 0, 1)


def _line(distance: np.ndarray, width: float) -> np.ndarray:
    return np.square(np.clip(1 - np.square(distance / width), 0, 1))


def _crease(distance: np.ndarray, width: float, shine: float) -> np.ndarray:
    """A ridge under slanting light: a shadow beside a highlight."""
    return shine * _line(distance - width / 2, width) - _line(distance + width / 2, width)


def _pinch_mark(brush: _Brush) -> np.ndarray:
    """Buckled strip rolled flat: a feather of slanting creases."""
    brush.place(brush.between(45, 200), brush.between(12, 60), brush.rng.normal(0, 10), 1.5)
    vee = np.abs(brush.across) if brush.sign() > 0 else brush.sign() * brush.across
    phase = (brush.along + brush.between(0.8, 3) * vee) / brush.between(2, 5) + 1.3 * brush.noise(5, 3)
    ripple = np.sin(phase)
    creases = (ripple * np.abs(ripple) + 0.35 * np.sin(2 * phase)) * (0.9 + 0.25 * brush.noise(5, 3))
    flattened = creases - 0.3 + 0.15 * brush.noise(2.5, 1)
    return brush.between(0.3, 0.55) * flattened * _inside(brush.depth(0.2), 3)


def _skin_lamination(brush: _Brush) -> np.ndarray:
    """A sliver: a long tongue of loose metal with a dark seam, stronger on one side."""
    brush.place(brush.between(45, 280), brush.between(6, 26), brush.rng.normal(0, 2), 0.7)
    depth = brush.depth(0.16)
    seam = _line(depth, 2) * (0.9 + 0.3 * brush.sign() * np.sign(brush.across))
    flake = (brush.rng.normal(0, 0.4) + 0.3 * brush.noise(6, 0.8)) * _inside(depth)
    return brush.between(0.22, 0.55) * (flake - seam)


def _fold(brush: _Brush) -> np.ndarray:
    """One sharp crease, roughly along the strip."""
    width = brush.between(2, 5)
    brush.place(brush.between(45, 240), 2 * width, brush.rng.normal(0, 14), brush.between(0.4, 2))
    crease = _crease(brush.sign(0.85) * brush.across, width, brush.between(0.3, 1.1))
    return brush.between(0.24, 0.6) * crease * brush.taper() * (1 + 0.15 * brush.noise(5, 3))


def _coil_break(brush: _Brush) -> np.ndarray:
    """A wavy kink across the strip."""
    width = brush.between(2, 4.5)
    brush.place(brush.between(40, 200), 2 * width, brush.rng.normal(90, 9), brush.between(0.8, 2.5))
    crease = _crease(brush.sign() * brush.across, width, brush.between(0.2, 1))
    return brush.between(0.17, 0.38) * crease * brush.taper()


def _spot(brush: _Brush) -> np.ndarray:
    """A roundish patch of rust or oxide."""
    size = brush.between(7, 32)
    brush.place(size * brush.between(1, 1.8), size, brush.rng.normal(0, 25))
    return -brush.between(0.17, 0.5) * _inside(brush.depth(0.12)) * (1 + 0.2 * brush.noise(1, 1))


def _shoe_mark(brush: _Brush) -> np.ndarray:
    """A scuff from a guide shoe: a bright patch of fine lengthwise scores."""
    brush.place(brush.between(35, 130), brush.between(12, 48), brush.rng.normal(0, 5))
    scores = 0.8 + 0.5 * brush.noise(6, 0.8)
    return brush.sign(0.8) * brush.between(0.16, 0.34) * scores * _inside(brush.depth(0.1), 2)


def _fleck_scale(brush: _Brush) -> np.ndarray:
    """Scale that pickling left: dark flecks, drawn out by rolling."""
    brush.place(brush.between(25, 120), brush.between(8, 36), brush.rng.normal(0, 3))
    flecks = 0.25 + _inside(brush.noise(2.5, 1) + 0.1, 0.6)
    return -brush.between(0.18, 0.45) * flecks * _inside(brush.depth(0.22), 2)


def _rinsing_stain(brush: _Brush) -> np.ndarray:
    """Dried rinse water: a faint patch with a tide line."""
    width = brush.between(16, 64)
    brush.place(width * brush.between(1.2, 3.5), width, brush.rng.normal(0, 8), 2)
    depth = brush.depth(0.07)
    return -brush.between(0.15, 0.32) * (_line(depth, 2.6) + brush.between(0.25, 0.7) * _inside(depth, 3))


def _hole(brush: _Brush) -> np.ndarray:
    """A ragged opening with a bright lip."""
    width = brush.between(6, 30)
    brush.place(width * brush.between(1, 3), width, brush.rng.normal(0, 8))
    depth = brush.depth(0.15)
    return np.where(depth > 0, OPEN, brush.rng.uniform(0, 0.3) * _line(depth + 1, 2))


def _roll_mark(brush: _Brush) -> np.ndarray:
    """A shallow dent, lit on one side."""
    width = brush.between(9, 22)
    brush.place(width * brush.between(1, 1.8), width, brush.rng.normal(0, 12))
    slope = np.clip(-4 * brush.along / width, -1, 0.8) + 0.15 * brush.noise(1, 1)
    return brush.between(0.24, 0.45) * slope * _inside(brush.depth(0.1))


def _water_drop(brush: _Brush) -> np.ndarray:
    """Like a spot or a dent, but smooth, and often with a glint."""
    width = brush.between(5, 22)
    brush.place(width * brush.between(1, 1.6), width, brush.rng.normal(0, 10))
    glint = _line(np.hypot(brush.along + width / 6, brush.across), width / 3.5) * brush.rng.uniform(0, 2.2)
    return brush.between(0.17, 0.45) * (glint - 1) * _inside(brush.depth(0.03))


def _dust(brush: _Brush) -> np.ndarray:
    """A speck, like the smallest spots."""
    width = brush.between(3.5, 9)
    brush.place(width * brush.between(1, 2), width, brush.rng.uniform(0, 180))
    return brush.sign(0.25) * brush.between(0.22, 0.55) * _inside(brush.depth(0.2))


def _oil_streak(brush: _Brush) -> np.ndarray:
    """A smear along the strip, like a lamination or a stain."""
    brush.place(brush.between(25, 200), brush.between(5, 26), brush.rng.normal(0, 3), 0.8)
    depth = brush.depth(0.08)
    film = _inside(depth) * (1 + 0.12 * brush.noise(6, 0.8)) + brush.rng.uniform(0, 0.6) * _line(depth, 2)
    return -brush.between(0.16, 0.34) * film


def _fibre(brush: _Brush) -> np.ndarray:
    """A thread from a wringer roll or a light scuff, like a fold or a coil break."""
    width = brush.between(1.5, 3)
    slant = brush.rng.normal(0, 15) if brush.sign() > 0 else brush.rng.uniform(0, 180)
    brush.place(brush.between(18, 120), 2 * width, slant, brush.between(0.6, 4))
    line = _crease(brush.across, width, brush.rng.uniform(0, 0.45))
    return brush.sign(0.7) * brush.between(0.22, 0.45) * line * brush.taper()


_Painter = Callable[[_Brush], np.ndarray]
_PAINTERS: dict[str, list[_Painter]] = {
    "pinch_mark": [_pinch_mark],
    "skin_lamination": [_skin_lamination],
    "fold": [_fold],
    "coil_break": [_coil_break],
    "spot": [_spot],
    "shoe_mark": [_shoe_mark],
    "fleck_scale": [_fleck_scale],
    "rinsing_stain": [_rinsing_stain],
    HOLE: [_hole],
    ROLL_MARK: [_roll_mark],
    NO_DEFECT: [_water_drop, _water_drop, _dust, _dust, _oil_streak, _fibre],
}
CLASSES = tuple(name for name in _PAINTERS if name != NO_DEFECT)


def paint(name: str, rng: np.random.Generator, row_spacing: float = 1) -> np.ndarray:
    """A new mark of a class, or of `none`, cut to its box. Rows are `row_spacing` pixel widths apart."""
    painters = _PAINTERS[name]
    while True:
        change = painters[rng.integers(len(painters))](_Brush(rng, min(max(row_spacing, 0.5), 4)))
        visible = np.abs(change) > _VISIBLE
        rows, cols = np.flatnonzero(visible.any(axis=1)), np.flatnonzero(visible.any(axis=0))
        if len(rows):  # A speck can fall between two widely spaced rows.
            change = change[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
            return np.maximum(change, OPEN if name == HOLE else -0.8).astype(np.float32)


def outline(change: np.ndarray) -> np.ndarray:
    """The pixels that a careful person would mark: what is visible, and what that encloses."""
    closed = ndimage.binary_closing(np.pad(np.abs(change) > _VISIBLE, 1), np.ones((3, 3)))
    return ndimage.binary_fill_holes(closed)[1:-1, 1:-1]
