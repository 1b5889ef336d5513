"""Typefaces for simulated markings: the built-in strokes and matrix, and outline and bitmap font files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from coilsight.errors import InputError
from coilsight.marking.alphabet import CHARACTERS, SEPARATORS
from coilsight.simulation.marking_glyphs import MATRIX, STROKES

FIELD_ROWS = 40
"""Rows of an outline's distance field that a capital spans."""
FIELD_MARGIN = 12
BITMAP_SUFFIXES = (".pcf.gz", ".otb")

_OVERSAMPLING = 2


class Glyph(NamedTuple):
    """One character in units of the capitals' height, x from its left edge and y down from their top."""

    width: float
    segments: np.ndarray
    """Rows of x, y, x, y. They are the ink, or with `distances` only points that sample it."""
    distances: np.ndarray | None = None
    """For an outline: the signed distance from its edge, negative inside."""


class Face(NamedTuple):
    """A typeface as one machine draws it."""

    glyph: Callable[[str], Glyph]
    dot_pitch: float = 0.0
    """The distance between dots, or 0 where the strokes are unbroken."""


@dataclass(frozen=True)
class Fonts:
    """Glyphs taken from font files. With none, markings use the built-in shapes alone."""

    outlines: list[Face] = field(default_factory=list)
    bitmaps: list[Face] = field(default_factory=list)

    @classmethod
    def load(cls, files: Iterable[Path]) -> "Fonts":
        """Load TrueType and OpenType outlines, and PCF and OTB bitmaps, which become dot matrices."""
        fonts = cls()
        for path in files:
            try:
                if path.name.lower().endswith(BITMAP_SUFFIXES):
                    fonts.bitmaps.append(_bitmap_face(path))
                else:
                    fonts.outlines.append(_outline_face(path))
            except (OSError, ValueError) as error:
                raise InputError(f"cannot draw digits and capitals from the font {path}: {error}") from error
        return fonts


def stroke_face(rng: np.random.Generator, *, dotted: bool = False) -> Face:
    """A random single-stroke face: a form for each character, corners, proportions and a waist height."""
    forms = dict(zip(STROKES, rng.integers(1 << 16, size=len(STROKES)), strict=True))
    rounding, bevel = rng.choice([0.4, 0.6, 0.8, 1.0, 1.0, 1.0]), rng.random() < 0.15
    width, waist, lean = rng.triangular(0.28, 0.42, 0.75), rng.normal(0, 0.025), rng.normal(0, 0.02)
    pitch = float(rng.choice([1 / 6, 1 / 8, 1 / 10, 1 / 13])) if dotted else 0.0

    def glyph(character: str) -> Glyph:
        choices = STROKES[character].split("|")
        segments = _stroke_segments(choices[forms[character] % len(choices)], rounding, bevel, pitch).copy()
        x, y = segments[:, 0::2], segments[:, 1::2]
        x += lean * np.sin(np.pi * x) - x.min()
        x *= width * (1.15 if character in "MWOQ" else 1.0)
        y += waist * np.sin(np.pi * y)
        return Glyph(float(x.max()), segments)

    return Face(glyph, pitch)


def scribble(rng: np.random.Generator) -> Glyph:
    """A tangle of the size of a character, which is no character."""
    points = rng.random((rng.integers(7, 12), 2)) * (0.6, 1.0)
    return Glyph(0.6, np.hstack([points[:-1], points[1:]]))


def matrix_face(rng: np.random.Generator) -> Face:
    """A random 5 x 7 face. Some print each dot twice, side by side or one above the other."""
    forms = dict(zip(MATRIX, rng.integers(1 << 16, size=len(MATRIX)), strict=True))
    repeat = [(1, 1), (1, 2), (2, 1), (2, 2)][rng.choice(4, p=[0.85, 0.05, 0.04, 0.06])]

    def glyph(character: str) -> Glyph:
        choices = MATRIX[character].split("|")
        rows = np.array([int(digit, 32) for digit in choices[forms[character] % len(choices)]])
        dots = (rows[:, None] >> np.arange(4, -1, -1) & 1).repeat(repeat[0], 0).repeat(repeat[1], 1)
        return _dot_glyph(dots, 0, 1 / (7 * repeat[0] - 1), 1 / (7 * repeat[1] - 1))

    return Face(glyph, 1 / (7 * min(repeat) - 1))


def dotted_outline(face: Face, rows: int) -> Face:
    """An outline face as a matrix printer with `rows` nozzles would print it."""
    pitch = 1 / (rows - 1)

    def glyph(character: str) -> Glyph:
        width, _, distances = face.glyph(character)
        assert distances is not None
        places = (
            np.arange(0.04, end, 0.92 * pitch) * FIELD_ROWS + FIELD_MARGIN for end in (1.2, width + 0.1)
        )
        sampled = distances[np.ix_(*(np.rint(place).astype(int) for place in places))]
        return _dot_glyph(sampled <= max(0.25 * pitch, sampled.min()), 0, pitch, pitch)

    return Face(glyph, pitch)


@cache
def _stroke_segments(form: str, rounding: float, bevel: bool, dot_pitch: float) -> np.ndarray:
    segments = []
    for stroke in form.split(","):
        path = _rounded_path(stroke.split(), rounding, bevel)
        if dot_pitch:
            travel = np.r_[0, np.cumsum(np.hypot(*(np.diff(path, axis=0) * (0.6, 1)).T))]
            stops = np.linspace(0, travel[-1], round(travel[-1] / dot_pitch) + 1)
            dots = np.column_stack([np.interp(stops, travel, axis) for axis in path.T])
            segments.append(np.hstack([dots, dots]))
        else:
            segments.append(np.hstack([path[:-1], path[1:]]))
    return np.vstack(segments)


def _rounded_path(words: list[str], rounding: float, bevel: bool) -> np.ndarray:
    points = np.array([(int(word[-2]), int(word[-1])) for word in words]) / 8
    share = np.linspace(0, 1, 2 if bevel else 6)[:, None]
    path = []
    for i, corner in enumerate(points):
        if not words[i].startswith("~"):
            path.append(corner[None])
            continue
        ends = []
        for j in (i - 1, i + 1):
            reach = points[j] - corner
            limit = 0.5 if words[j].startswith("~") else 1.0
            # A curve spans at most half the width and a third of the height, however long its sides are.
            limit = min(limit, 1 / np.abs(reach / (0.5, 0.34)).max())
            ends.append(corner + reach * limit * rounding * (0.55 if bevel else 1.0))
        path.append((1 - share) ** 2 * ends[0] + 2 * share * (1 - share) * corner + share**2 * ends[1])
    return np.vstack(path)


def _dot_glyph(dots: np.ndarray, top: int, row_pitch: float, col_pitch: float) -> Glyph:
    rows, cols = np.nonzero(dots)
    x, y = (cols - cols.min()) * col_pitch, (rows - top) * row_pitch
    return Glyph(float(x.max()), np.column_stack([x, y, x, y]))


def _ink(font: ImageFont.FreeTypeFont, character: str) -> np.ndarray:
    size = int(font.size)
    page = Image.new("L", (3 * size, 3 * size))
    ImageDraw.Draw(page).text((size, 2 * size), character, fill=255, font=font, anchor="ls")
    return np.asarray(page) > 127


def _capital_rows(font: ImageFont.FreeTypeFont) -> tuple[int, int]:
    rows = np.flatnonzero(_ink(font, "H").any(axis=1))
    return int(rows.min()), int(rows.max() - rows.min() + 1)


def _bitmap_face(path: Path) -> Face:
    for size in range(7, 25):  # A bitmap font opens only at a size that it holds.
        try:
            font = ImageFont.truetype(path, size)
        except OSError:
            continue
        top, rows = _capital_rows(font)
        pitch = 1 / (rows - 1)
        glyphs = {each: _dot_glyph(_ink(font, each), top, pitch, pitch) for each in CHARACTERS + SEPARATORS}
        return Face(glyphs.__getitem__, pitch)
    raise ValueError("it holds no bitmaps of 7 to 24 rows")


def _outline_face(path: Path) -> Face:
    rows, margin = FIELD_ROWS * _OVERSAMPLING, FIELD_MARGIN * _OVERSAMPLING
    font = ImageFont.truetype(path, round(100 * rows / _capital_rows(ImageFont.truetype(path, 100))[1]))
    top, _ = _capital_rows(font)
    glyphs = {}
    for character in CHARACTERS + SEPARATORS:
        ink = _ink(font, character)
        left, right = (end(np.flatnonzero(ink.any(axis=0))) for end in (np.min, np.max))
        ink = ink[top - margin : top + rows + margin, left - margin : right + margin + 1]
        outside, inside = ndimage.distance_transform_edt(~ink), ndimage.distance_transform_edt(ink)
        distances = np.where(ink, 0.5 - inside, outside - 0.5)[::_OVERSAMPLING, ::_OVERSAMPLING] / rows
        points = (np.argwhere(ink)[:, ::-1] - margin) / rows
        points = points[np.linspace(0, len(points) - 1, 41).astype(int)]
        glyphs[character] = Glyph((right - left) / rows, np.tile(points, 2), distances.astype(np.float32))
    return Face(glyphs.__getitem__)
