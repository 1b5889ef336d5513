"""Cutting upright, evenly lit strips out of a picture, for the networks and the character splitter.

A strip is uint8. Its grey levels are standardised around `MEAN_GREY`, and 0 marks what lies outside the
picture, so a reader can tell a character that the border cuts from a whole one.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

MEAN_GREY = 128
GREYS_PER_DEVIATION = 24

STRIP_ROWS = 32
TEXT_ROWS = 21
"""Rows of a strip that the capitals span."""
COLUMNS_PER_HEIGHT = 24
"""Columns of a strip for each text height along the line: a little stretch parts narrow characters."""
END_COLUMNS = 8
"""Columns marked as outside at each end of a line's strip."""

_MAX_TAPS = 8
_OTHER_SURFACE = 0.3
"""A step in grey of this share of the text's contrast is another surface."""


class LineBox(NamedTuple):
    """A line of text: its centre and size in pixels, and the direction of reading.

    Pixel centres lie at whole numbers. `angle` is in radians, clockwise from rightwards as a picture is shown.
    """

    row: float
    col: float
    length: float
    height: float
    angle: float

    def turned(self) -> "LineBox":
        """The same line, read from its other end."""
        return self._replace(angle=self.angle + math.pi)

    def offset_of(self, row: float, col: float) -> tuple[float, float]:
        """Where a point lies from the centre: along the line, and below it."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        down, right = row - self.row, col - self.col
        return right * cos + down * sin, down * cos - right * sin

    def moved(self, along: float, below: float) -> "LineBox":
        """The line shifted in its own axes."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return self._replace(
            row=self.row + along * sin + below * cos, col=self.col + along * cos - below * sin
        )


def cut_line(
    picture: np.ndarray, box: LineBox, *, margin: float = 1.0, zoom: int = 1, stretch: float = 1.0
) -> np.ndarray:
    """The strip of a line, with `margin` text heights beyond each end.

    `zoom` multiplies its resolution, and `stretch` that along the line only.
    """
    col_step = box.height / COLUMNS_PER_HEIGHT / stretch
    columns = 4 * math.ceil((box.length + 2 * margin * box.height) / col_step / 4)
    strip = np.zeros((STRIP_ROWS * zoom, (columns + 2 * END_COLUMNS) * zoom), np.uint8)
    strip[:, END_COLUMNS * zoom : -END_COLUMNS * zoom] = cut_window(
        picture, box, (STRIP_ROWS * zoom, columns * zoom), (box.height / TEXT_ROWS / zoom, col_step / zoom)
    )
    return strip


def ends_in_the_open(picture: np.ndarray, box: LineBox) -> bool:
    """Whether the same metal goes on beyond both ends of a line. Anything else there could hide more characters."""
    return _ends_alike(cut_line(picture, box, margin=0.75))


@njit(cache=True, nogil=True)
def _ends_alike(strip: np.ndarray) -> bool:
    reach, inner = COLUMNS_PER_HEIGHT // 2, strip[:, END_COLUMNS:-END_COLUMNS]
    for half in (inner[:, ::1], inner[:, ::-1]):
        beyond, within = _greys_at(half[3:-3, :reach]), _greys_at(half[3:-3, 2 * reach : 6 * reach])
        # Under uneven light, only the metal right above and below the last character is like that beyond it.
        last = half[:, 2 * reach : 3 * reach]
        grounds = np.array([within[1], _greys_at(np.vstack((last[:3], last[-3:])))[1]])
        step = np.abs(grounds - beyond[1]).min()
        if beyond[1] and within[1] and step > _OTHER_SURFACE * (within[2] - within[0]):
            return False
    return True


@njit(cache=True, nogil=True)
def _greys_at(part: np.ndarray) -> np.ndarray:
    """The dark, middle and light grey of what lies inside the picture; 0 if nothing does."""
    counts = np.zeros(256, np.int64)
    for grey in part.flat:
        counts[grey] += grey > 0
    return np.searchsorted(counts.cumsum(), counts.sum() * np.array([0.03, 0.5, 0.97]))


def cut_window(
    picture: np.ndarray, centre: LineBox, shape: tuple[int, int], step: tuple[float, float]
) -> np.ndarray:
    """A strip of `shape` around `centre` and turned with it, whose rows and columns lie `step` pixels apart."""
    values = np.empty(shape, np.float32)
    _resample(
        picture,
        float(centre.row),
        float(centre.col),
        float(centre.angle),
        float(step[0]),
        float(step[1]),
        values,
    )
    return _standardise(values)


@njit(cache=True, nogil=True, fastmath=True)
def _resample(
    picture: np.ndarray,
    row: float,
    col: float,
    angle: float,
    row_step: float,
    col_step: float,
    out: np.ndarray,
) -> None:
    """Average bilinear taps over each output pixel's footprint; -1 where it is outside the picture."""
    last_row, last_col = picture.shape[0] - 1, picture.shape[1] - 1
    cos, sin = math.cos(angle), math.sin(angle)
    taps = min(max(int(max(row_step, col_step) + 0.6), 1), _MAX_TAPS)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total, inside = 0.0, 0
            for tap_row in range(taps):
                below = (i + (tap_row + 0.5) / taps - out.shape[0] / 2) * row_step
                for tap_col in range(taps):
                    along = (j + (tap_col + 0.5) / taps - out.shape[1] / 2) * col_step
                    y, x = row + along * sin + below * cos, col + along * cos - below * sin
                    if -0.5 <= y <= last_row + 0.5 and -0.5 <= x <= last_col + 0.5:
                        y, x = max(y, 0.0), max(x, 0.0)
                        top, left = int(y), int(x)
                        bottom, right = min(top + 1, last_row), min(left + 1, last_col)
                        fy, fx = y - top, x - left
                        upper = picture[top, left] * (1 - fx) + picture[top, right] * fx
                        lower = picture[bottom, left] * (1 - fx) + picture[bottom, right] * fx
                        total += upper + (lower - upper) * fy
                        inside += 1
            out[i, j] = total / inside if inside else -1.0


@njit(cache=True, nogil=True)
def _standardise(values: np.ndarray) -> np.ndarray:
    count, total, squares = 0, 0.0, 0.0
    for value in values.flat:
        if value >= 0:
            count += 1
            total += value
            squares += np.float64(value) * np.float64(value)
    mean = total / max(count, 1)
    gain = GREYS_PER_DEVIATION / math.sqrt(max(squares / max(count, 1) - mean * mean, 1.0))
    strip = np.zeros(values.shape, np.uint8)
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            if values[i, j] >= 0:
                strip[i, j] = min(max(MEAN_GREY + 0.5 + (values[i, j] - mean) * gain, 1), 255)
    return strip
