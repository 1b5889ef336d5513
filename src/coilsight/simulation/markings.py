"""Simulated photos of painted, printed, dotted and stamped codes on metal, with their ground truth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from coilsight.errors import InputError
from coilsight.marking.alphabet import DIGITS, ILLEGIBLE, LETTERS, SEPARATORS
from coilsight.marking.examples import MarkedPicture
from coilsight.marking.strips import LineBox
from coilsight.simulation import marking_faces as faces
from coilsight.simulation import marking_surface as surface
from coilsight.simulation.marking_faces import Face, Fonts, Glyph

STYLES = ("paint", "print", "dots", "stamp")

# Mills avoid the letters that look like digits, so a doubtful shape is more likely the digit.
_LETTER_WEIGHTS = np.array([{"O": 0.25, "I": 0.25, "Q": 0.7}.get(letter, 1.0) for letter in LETTERS])
_HIDDEN_SHARE = (0.15, 0.3)
"""A character is illegible once a share of its ink somewhere in this range is hidden."""


class _Placed(NamedTuple):
    """A glyph whose point (x, y) lands at `origin + axes @ (x, y)`, in pixels from the marking's centre."""

    character: str
    line: int
    glyph: Glyph
    axes: np.ndarray
    origin: np.ndarray

    def segments(self, centre: np.ndarray) -> np.ndarray:
        return (self.glyph.segments.reshape(-1, 2) @ self.axes.T + self.origin + centre).reshape(-1, 4)


@dataclass
class _Layout:
    """A marking set in type: its glyphs and lines, and half its extent in its own axes, all in pixels."""

    glyphs: list[_Placed]
    boxes: list[LineBox]
    half: np.ndarray
    size: float
    tilt: float
    radius: float


def random_lines(rng: np.random.Generator) -> list[str]:
    """One to three lines of the kinds that mills use: numbers, prefixed numbers and mixed codes."""
    lines = []
    for _ in range(count := rng.choice([1, 1, 1, 2, 2, 2, 3])):
        length = rng.integers(1, 3) if rng.random() < 0.03 else rng.integers(3, 12 if count == 1 else 9)
        lettered = rng.random(length) < rng.choice([0, 0, 0.2, 0.3, 0.72, 0.72])
        if rng.random() < 0.2:
            lettered[: rng.integers(1, 4)] = True
        digits = rng.choice(list("06891" if rng.random() < 0.04 else DIGITS), length)
        letters = rng.choice(list(LETTERS), length, p=_LETTER_WEIGHTS / _LETTER_WEIGHTS.sum())
        line = list(np.where(lettered, letters, digits))
        if length > 2 and rng.random() < 0.12:
            start = rng.integers(length - 1)
            line[start : start + 2] = [line[start]] * rng.integers(2, 4)
        if length > 3 and rng.random() < 0.1:
            line.insert(rng.integers(1, length), rng.choice(list("--.  ")))
        lines.append("".join(line))
    return lines


def training_marking(rng: np.random.Generator, fonts: Fonts) -> MarkedPicture:
    """A marking of any style and wear. Some are blank, scribbled, smeared, partly covered or cut off."""
    lines = random_lines(rng)
    if rng.random() < 0.03:
        share = rng.choice([0.15, 1.0])
        lines = ["".join(ILLEGIBLE if rng.random() < share else each for each in line) for line in lines]
    faults = [None, "blank", "covered", "cut", "smeared"]
    return draw_marking(
        rng,
        lines,
        style=STYLES[rng.choice(4, p=[0.36, 0.24, 0.23, 0.17])],
        fonts=fonts,
        wear=float(np.clip(1.25 * rng.random() ** 0.8 - 0.1, 0, 1)),
        size=math.exp(rng.uniform(math.log(12), math.log(36))),
        tilt=rng.normal(0, rng.choice([0.02, 0.08, 0.2])),
        fault=faults[rng.choice(5, p=[0.8, 0.07, 0.075, 0.04, 0.015])],
    )


def draw_marking(
    rng: np.random.Generator,
    lines: Sequence[str],
    *,
    style: str = "paint",
    fonts: Fonts | None = None,
    face: Face | None = None,
    wear: float = 0.3,
    size: float = 28.0,
    tilt: float = 0.0,
    fault: str | None = None,
) -> MarkedPicture:
    """Photograph `lines` marked on metal, `size` pixels high and turned clockwise by `tilt` radians.

    The typeface is `face`, or else one that suits the style, from `fonts` or built in. `wear` runs from 0 to 1.
    `fault` is `blank`, `covered`, `cut` or `smeared`; the truth then has `?` for what cannot be read.

    >>> draw_marking(np.random.default_rng(0), ["00470", "B12"], style="dots").texts
    ['00470', 'B12']
    """
    if style not in STYLES:
        raise InputError(f"style must be one of {', '.join(STYLES)}, not {style!r}")
    face = face or _choose_face(rng, style, fonts or Fonts())
    if face.dot_pitch:
        size = max(size, 2.2 / face.dot_pitch)
    layout = _set_type(rng, lines, face, style, size, tilt, wear)
    shape, centre = _frame(rng, layout, cut=fault == "cut")

    grey = rng.uniform(0.15, 0.85)
    ink = (
        rng.uniform(grey + 0.3 - 0.15 * wear, 1.15)
        if grey < rng.uniform(0.4, 0.65)
        else rng.uniform(-0.1, grey - 0.3 + 0.15 * wear)
    )
    contrast = abs(ink - grey)
    picture = surface.metal(rng, shape, size, grey, contrast * (0.45 * wear) * rng.uniform(0.3, 1))
    if wear > 0.5 and rng.random() < 0.15:
        old = _set_type(rng, random_lines(rng), face, style, size, tilt + rng.normal(0, 0.05), wear)
        remains = _ink_cover(
            rng, old, _distances(rng, old, shape, centre + rng.normal(0, size / 2, 2), 0), wear
        )
        remains *= surface.cover(surface.noise(rng, shape, size * 0.6), -rng.uniform(0.3, 1), 0.5)
        surface.blend(picture, ink, remains * rng.uniform(0.2, 0.65))
    if fault != "blank":
        distances = _distances(rng, layout, shape, centre, wear)
        if style == "stamp":
            picture += _relief(rng, layout, distances, wear) * contrast * 0.7
        else:
            if not face.dot_pitch and rng.random() < 0.05:
                _leave_bridges(rng, layout, distances, centre)
            surface.blend(picture, ink, _ink_cover(rng, layout, distances, wear))
    _add_clutter(rng, picture, layout, centre, ink, wear)
    hidden = _add_cover(rng, picture, layout, centre, grey) if fault == "covered" else np.zeros(shape, bool)
    if fault == "smeared":
        picture = ndimage.gaussian_filter(picture, size * rng.uniform(0.2, 0.4), truncate=2.5)
        hidden[:] = True

    pixels = surface.photograph(rng, picture, size, wear, contrast)
    if fault == "blank":
        return MarkedPicture(pixels, [], [])
    boxes = [box._replace(row=box.row + centre[1], col=box.col + centre[0]) for box in layout.boxes]
    return MarkedPicture(pixels, boxes, *_legible_texts(rng, layout, centre, hidden))


def _choose_face(rng: np.random.Generator, style: str, fonts: Fonts) -> Face:
    luck = rng.random()
    if style == "dots":
        if fonts.bitmaps and luck < 0.3:
            return fonts.bitmaps[rng.integers(len(fonts.bitmaps))]
        if fonts.outlines and luck < 0.45:
            return faces.dotted_outline(
                fonts.outlines[rng.integers(len(fonts.outlines))], int(rng.integers(9, 15))
            )
        return faces.stroke_face(rng, dotted=True) if luck > 0.85 else faces.matrix_face(rng)
    if fonts.outlines and luck < {"paint": 0.2, "print": 0.95, "stamp": 0.6}[style]:
        return fonts.outlines[rng.integers(len(fonts.outlines))]
    if style == "stamp" and luck > 0.88:
        return faces.matrix_face(rng)
    return faces.stroke_face(rng)


def _rotation(angle: float) -> np.ndarray:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _set_type(
    rng: np.random.Generator,
    lines: Sequence[str],
    face: Face,
    style: str,
    size: float,
    tilt: float,
    wear: float,
) -> _Layout:
    sample = face.glyph("8")
    if sample.distances is not None:
        radius, stretch = rng.uniform(-0.008, 0.025), rng.uniform(0.72, 1.2)
    elif face.dot_pitch:
        radius, stretch = face.dot_pitch * rng.uniform(0.18, 0.62), rng.uniform(0.7, 1.25)
    else:
        radius, stretch = rng.uniform(0.022, 0.03 + 0.1 * sample.width), 1.0
    gap = (2 * radius + face.dot_pitch / 2) / stretch + rng.uniform(
        0.06 - 0.09 * wear, rng.choice([0.16, 0.25, 0.5])
    )
    cell = sample.width * rng.uniform(0.9, 1.1) if rng.random() < 0.65 else 0.0
    leading, centred = 1 + 2 * radius + rng.uniform(0.12, rng.choice([0.5, 1.0])), rng.random() < 0.4
    slant = rng.normal(0, 0.03 + 0.07 * wear)
    unsteady = wear * rng.random() * (0.03 if style in ("paint", "stamp") else 0.01)
    bow, taper = rng.normal(0, 0.004 * wear), rng.normal(0, 0.015 * wear)

    rows = [[_glyph_of(rng, face, character) for character in line] for line in lines]
    advances = [np.array([max(glyph.width, cell) + gap for glyph in row]) * stretch for row in rows]
    longest = max(row.sum() for row in advances)
    turn, placed, boxes = _rotation(tilt) * size, [], []
    for index, (line, row, advance) in enumerate(zip(lines, rows, advances, strict=True)):
        left = -(advance.sum() if centred else longest) / 2
        middles, level = left + advance.cumsum() - advance / 2, (index - (len(lines) - 1) / 2) * leading
        for character, glyph, x, shake in zip(
            line, row, middles, rng.normal(0, unsteady, (len(row), 6)), strict=True
        ):
            scale = 1 + np.clip(taper * x, -0.12, 0.12)
            axes = turn @ (np.array([[stretch, -slant], [0, scale]]) + shake[:4].reshape(2, 2))
            y = level * scale + np.clip(bow * x * x, -0.15, 0.15)
            origin = turn @ (shake[4:] + np.array([x, y])) - axes @ (glyph.width / 2, 0.5)
            if character != " ":
                placed.append(_Placed(character, index, glyph, axes, origin))
        col, row_px = turn @ (left + advance.sum() / 2, level)
        boxes.append(
            LineBox(
                row_px,
                col,
                (advance.sum() - gap * stretch + 2 * radius) * size,
                (1 + 2 * radius) * size,
                tilt,
            )
        )
    half = np.array([longest / 2, (len(lines) - 1) * leading / 2 + 0.5 + radius]) * size
    return _Layout(placed, boxes, half, size, tilt, radius * size)


def _glyph_of(rng: np.random.Generator, face: Face, character: str) -> Glyph:
    return faces.scribble(rng) if character in (ILLEGIBLE, " ") else face.glyph(character)


def _frame(rng: np.random.Generator, layout: _Layout, *, cut: bool) -> tuple[surface.Shape, np.ndarray]:
    """The picture's shape, and the marking's centre in it as (x, y)."""
    reach = np.abs(_rotation(layout.tilt)) @ layout.half
    margins = layout.size * (0.07 + rng.random((2, 2)) * rng.choice([0.4, 1.2, 2.0, 3.5]))
    if cut:
        axis = int(rng.random() < 0.3)
        margins[rng.integers(2), axis] = -min(layout.size * rng.uniform(0.1, (1.5, 0.6)[axis]), reach[axis])
    cols, rows = np.maximum(2 * reach + margins.sum(axis=0), 8).astype(int)
    return (int(rows), int(cols)), reach + margins[0]


def _distances(
    rng: np.random.Generator, layout: _Layout, shape: surface.Shape, centre: np.ndarray, wear: float
) -> np.ndarray:
    """Each pixel's distance from the centre line of the strokes, or from the edge of an outline."""
    distances = np.full(shape, surface.FAR + layout.radius, np.float32)
    dropout, scatter = 0.07 * wear * rng.random() ** 2, 0.018 * wear * rng.random() * layout.size
    for placed in layout.glyphs:
        if (field := placed.glyph.distances) is not None:
            axes = placed.axes / faces.FIELD_ROWS
            origin = placed.origin + centre - axes.sum(axis=1) * faces.FIELD_MARGIN
            surface.draw_field(distances, field, axes, origin, layout.size)
            continue
        segments = placed.segments(centre)
        if (segments[:, :2] == segments[:, 2:]).all():
            segments = segments[rng.random(len(segments)) >= dropout]
            segments += np.tile(rng.normal(0, scatter, (len(segments), 2)), 2)
        surface.draw_segments(distances, segments, layout.radius + 3)
    return distances


def _leave_bridges(
    rng: np.random.Generator, layout: _Layout, distances: np.ndarray, centre: np.ndarray
) -> None:
    """Take out the thin bridges that hold the inner parts of a stencil."""
    bridges = np.full(distances.shape, surface.FAR, np.float32)
    for placed in layout.glyphs:
        if placed.character in "0235689ABCDGOPQRS":
            middle = placed.glyph.width / 2
            bridge = placed._replace(glyph=Glyph(0, np.array([[middle, -0.1, middle, 1.1]])))
            surface.draw_segments(bridges, bridge.segments(centre), 4.0)
    np.maximum(distances, layout.radius + layout.size * rng.uniform(0.02, 0.05) - bridges, out=distances)


def _ink_cover(rng: np.random.Generator, layout: _Layout, distances: np.ndarray, wear: float) -> np.ndarray:
    """Ink of uneven width that has faded here and flaked off there."""
    shape, size = distances.shape, layout.size
    swell = surface.noise(rng, shape, size * rng.uniform(0.1, 0.6)) * (size * 0.014 * wear * rng.random())
    ink = surface.cover(distances, float(layout.radius) + swell, max(1, size * rng.uniform(0, 0.07)))
    if rng.random() < wear:
        fading = surface.noise(rng, shape, size * rng.uniform(0.15, 1.5))
        ink *= np.clip(0.85 + fading * rng.uniform(0.05, 0.25) * wear, 0.25, 1)
    if rng.random() < 0.5 * wear:
        ink *= surface.cover(
            surface.noise(rng, shape, max(size * rng.uniform(0.04, 0.14), 1)), rng.uniform(1, 2), 0.5
        )
    return ink


def _relief(rng: np.random.Generator, layout: _Layout, distances: np.ndarray, wear: float) -> np.ndarray:
    """The shading of grooves lit from one side, with dirt or bare metal at their bottom."""
    groove = _ink_cover(rng, layout, distances, wear / 2)
    down, right = np.gradient(ndimage.gaussian_filter(groove, layout.size * rng.uniform(0.015, 0.045)))
    light = rng.uniform(0, 7)
    shading = down * math.sin(light) + right * math.cos(light)
    shading *= rng.uniform(0.5, 1.3) / (np.abs(shading).max() + 1e-6)
    if rng.random() < 0.35:
        return shading * 1.3
    return shading + groove * (rng.uniform(0.3 - 0.3 * wear, 0.8) * float(rng.choice([-1, -1, 1])))


def _add_clutter(
    rng: np.random.Generator,
    picture: np.ndarray,
    layout: _Layout,
    centre: np.ndarray,
    ink: float,
    wear: float,
) -> None:
    """What a camera sees besides the code: bars and frames, scratches, and the edges of the piece."""
    shape, size, turn = picture.shape, layout.size, _rotation(layout.tilt)
    if rng.random() < 0.3:
        x, y = layout.half + size * rng.uniform((0.3, 0.13), (0.9, 0.6))
        start, end = -layout.half[0], layout.half[0] * rng.uniform(-0.3, 1)
        above, below = [start, -y, end, -y], [start, y, end, y]
        box = [[-x, -y, x, -y], [x, -y, x, y], [x, y, -x, y], [-x, y, -x, -y]]
        bars = np.array([[above], [above], [below], [above, below], box][rng.integers(5)])
        distances = np.full(shape, surface.FAR, np.float32)
        surface.draw_segments(distances, (bars.reshape(-1, 2) @ turn.T + centre).reshape(-1, 4), 4.0)
        surface.blend(picture, ink, surface.cover(distances, size * rng.uniform(0.02, 0.06)))
    for grey in (ink, 1 - ink):
        if rng.random() < 0.6 * wear:
            count = 1 + rng.poisson(picture.size / size**2 * wear * rng.uniform(0, 0.7))
            surface.blend(
                picture, grey, surface.scratches(rng, shape, size, count) * rng.uniform(0.2, 0.4 + 0.6 * wear)
            )
    if rng.random() < wear - 0.5:  # Drips and strings of paint among the characters.
        starts = rng.uniform(-1.2, 1.2, (rng.integers(1, 8), 2)) * layout.half @ turn.T + centre
        ends = starts + rng.normal(0, size * rng.uniform(0.03, 0.3), starts.shape)
        distances = np.full(shape, surface.FAR, np.float32)
        surface.draw_segments(distances, np.hstack([starts, ends]), 4.0)
        surface.blend(
            picture, ink, surface.cover(distances, size * rng.uniform(0.015, 0.04)) * rng.uniform(0.4, 0.9)
        )
    if rng.random() < 0.15 + 0.35 * wear:
        ragged = surface.noise(rng, shape, size * 0.5) * (size * rng.uniform(0, 0.08))
        beyond = surface.metal(rng, shape, size, 0.0, rng.uniform(0, 0.35))
        for side in rng.permutation(4)[: rng.integers(1, 5)]:
            angle = layout.tilt + side * math.pi / 2 + rng.normal(0, 0.03)
            reach = layout.half[side % 2] + size * rng.uniform(0.35, 2)
            edge = surface.half_plane(shape, centre[1], centre[0], angle) - float(reach) + ragged
            surface.blend(picture, beyond + rng.random(), surface.cover(-edge, 0))
            if rng.random() < 0.5:
                surface.blend(
                    picture, rng.random(), surface.cover(np.abs(edge), size * rng.uniform(0.02, 0.1))
                )


def _add_cover(
    rng: np.random.Generator, picture: np.ndarray, layout: _Layout, centre: np.ndarray, grey: float
) -> np.ndarray:
    """Lay a strap, a blot or another piece over part of the code, and return where it lies."""
    shape, size = picture.shape, layout.size
    target = layout.glyphs[rng.integers(len(layout.glyphs))]
    col, row = (
        target.origin
        + centre
        + target.axes @ (target.glyph.width * rng.uniform(-0.2, 1.2), rng.uniform(0.2, 0.8))
    )
    angle = (
        layout.tilt
        + rng.choice([0, 0, 0, 2, 2, 2, 1, 3]) * math.pi / 2
        + rng.normal(0, rng.choice([0.001, 0.2]))
    )
    along = surface.half_plane(shape, row, col, angle)
    across = surface.half_plane(shape, row, col, angle + math.pi / 2)
    depth, breadth = size * rng.choice([0.2, 0.4, 0.7, 1.5, 20]), size * rng.choice([0.6, 0.9, 2, 20, 20])
    if rng.random() < 0.2:
        outside = (
            np.hypot(along, across)
            - size * rng.uniform(0.3, 0.9)
            + surface.noise(rng, shape, size / 2) * size / 10
        )
    else:
        outside = np.maximum(np.abs(along - depth) - depth, np.abs(across) - breadth)
    shade = grey + rng.normal(0, 0.04) if rng.random() < 0.25 else rng.random()
    surface.blend(
        picture, surface.metal(rng, shape, size, shade, rng.choice([0, 0.1])), surface.cover(outside, 0)
    )
    return outside < 0


def _legible_texts(
    rng: np.random.Generator, layout: _Layout, centre: np.ndarray, hidden: np.ndarray
) -> tuple[list[str], list[np.ndarray]]:
    """What can be read of each line, with one mark for each run that cannot, and where those symbols lie."""
    hidden = np.pad(hidden, 1, constant_values=True)
    texts = [""] * len(layout.boxes)
    centres: list[list[np.ndarray]] = [[] for _ in texts]
    for placed in layout.glyphs:
        if placed.character in SEPARATORS:
            continue
        points = np.rint(placed.segments(centre).reshape(-1, 2)[:, ::-1]).astype(int) + 1
        share = hidden[tuple(points.clip(0, np.subtract(hidden.shape, 1)).T)].mean()
        symbol = ILLEGIBLE if share > rng.uniform(*_HIDDEN_SHARE) else placed.character
        if not (symbol == ILLEGIBLE and texts[placed.line].endswith(ILLEGIBLE)):
            texts[placed.line] += symbol
            centres[placed.line].append(
                (placed.origin + centre + placed.axes @ (placed.glyph.width / 2, 0.5))[::-1]
            )
    return texts, [np.array(line) for line in centres]
