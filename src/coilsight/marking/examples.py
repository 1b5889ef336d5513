"""Turning pictures whose lines are known into training examples for the two networks."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from coilsight.marking.alphabet import ILLEGIBLE, SYMBOLS
from coilsight.marking.strips import COLUMNS_PER_HEIGHT, STRIP_ROWS, LineBox, cut_line, cut_window

WINDOW = 128
"""Side of the square that the finder is trained on."""
STRIP_COLUMNS = 320
MAX_LINES = 3
MAX_SYMBOLS = 32

_FALSE_LINE_CHANCE = 0.4


class MarkedPicture(NamedTuple):
    """A picture, and the place and text of each of its lines from the top."""

    pixels: np.ndarray
    boxes: list[LineBox]
    texts: list[str]
    centres: Sequence[np.ndarray] = ()
    """For each line, the (row, col) of each symbol, if that is known."""


class Examples(NamedTuple):
    """Arrays for training. Unused rows of `boxes` have height 0, and `labels` are padded with 0.

    A row of `strips` holds as many lines as fit. `places` is the column of each label, or 0 if that is unknown.
    """

    windows: np.ndarray
    boxes: np.ndarray
    strips: np.ndarray
    labels: np.ndarray
    places: np.ndarray


def make_examples(rng: np.random.Generator, pictures: Sequence[MarkedPicture]) -> Examples:
    """A window of each picture for the finder, and a strip of each line, cut as roughly as a finder might."""
    windows, boxes = zip(*(_window(rng, picture) for picture in pictures), strict=True)
    lines = [
        _rough_strip(rng, picture.pixels, *line) for picture in pictures for line in _lines(rng, picture)
    ]
    lines.sort(key=lambda line: -line[0].shape[1])  # The longest first packs them tightest.
    strips = np.zeros((len(lines), STRIP_ROWS, STRIP_COLUMNS), np.uint8)
    labels, places = np.zeros((2, len(lines), MAX_SYMBOLS), np.int16)
    filled, counts = np.zeros((2, len(lines)), int)
    for strip, text, columns in lines:
        for row in np.flatnonzero(
            (filled + strip.shape[1] <= STRIP_COLUMNS) & (counts + len(text) <= MAX_SYMBOLS)
        )[:1]:
            strips[row, :, filled[row] : filled[row] + strip.shape[1]] = strip
            symbols = np.s_[row, counts[row] : counts[row] + len(text)]
            labels[symbols] = [SYMBOLS.index(symbol) + 1 for symbol in text]
            if columns is not None:
                places[symbols] = filled[row] + columns
            filled[row] += strip.shape[1]
            counts[row] += len(text)
    used = max(np.count_nonzero(filled), 1)
    return Examples(np.stack(windows), np.stack(boxes), strips[:used], labels[:used], places[:used])


def _lines(rng: np.random.Generator, picture: MarkedPicture) -> list[tuple[LineBox, str, np.ndarray | None]]:
    """The true lines, and sometimes a false one: on bare metal, or across the true ones."""
    lines = list(zip_longest(picture.boxes, picture.texts, picture.centres))
    rows, cols = picture.pixels.shape
    height = rng.uniform(0.5, 1.5) * (picture.boxes[0].height if lines else min(rows, cols, 24))
    angle = rng.integers(4) * math.pi / 2 + rng.normal(0, 0.1)
    false = LineBox(rng.uniform(0, rows), rng.uniform(0, cols), height * rng.uniform(0.5, 5), height, angle)
    if not any(_touches(false, box) for box in picture.boxes):
        if not lines or rng.random() < _FALSE_LINE_CHANCE:
            lines.append((false, "", None))
    elif len(lines) > 1 and rng.random() < 0.03:
        lines.append(
            (lines[0][0]._replace(angle=lines[0][0].angle + math.pi / 2, length=3 * height), ILLEGIBLE, None)
        )
    return lines


def _touches(false: LineBox, box: LineBox) -> bool:
    reach = false.length / 2 + 1.5 * false.height
    points = (false.moved(along, 0) for along in np.linspace(-reach, reach, 12))
    offsets = (box.offset_of(point.row, point.col) for point in points)
    clear = 0.4 * false.height
    return any(abs(x) < box.length / 2 + clear and abs(y) < box.height / 2 + clear for x, y in offsets)


def _rough_strip(
    rng: np.random.Generator, pixels: np.ndarray, box: LineBox, text: str, centres: np.ndarray | None
) -> tuple[np.ndarray, str, np.ndarray | None]:
    slack = rng.choice([0.5, 1.0, 1.4])
    rough = box.moved(*(rng.normal(0, (0.12, 0.055 * slack)).clip(-0.2, 0.2) * box.height))._replace(
        height=box.height * math.exp(np.clip(rng.normal(0, 0.08 * slack), -0.22, 0.3)),
        angle=box.angle + rng.normal(0, slack * min(0.1 * box.height / box.length, 0.05)),
    )
    strip = cut_line(pixels, rough, margin=rng.uniform(0.45, 1.4))
    if centres is None:
        return strip, text, None
    along = (
        np.array([rough.offset_of(row, col)[0] for row, col in centres]) * COLUMNS_PER_HEIGHT / rough.height
    )
    return strip, text, (along + strip.shape[1] / 2).clip(1, strip.shape[1] - 1)


def _window(rng: np.random.Generator, picture: MarkedPicture) -> tuple[np.ndarray, np.ndarray]:
    rows, cols = picture.pixels.shape
    step = math.sqrt(rows * cols) / WINDOW * math.exp(rng.normal(0.05, 0.35))
    if picture.boxes:
        step = np.clip(step, picture.boxes[0].height / 60, picture.boxes[0].height / 7.5)
    angle = rng.integers(4) * math.pi / 2 + (rng.uniform(-0.8, 0.8) if rng.random() < 0.15 else 0)
    slack = np.abs(np.array([rows, cols]) - WINDOW * step) / 2
    row, col = np.array([rows, cols]) / 2 + rng.uniform(-1, 1, 2) * slack
    centre = LineBox(row, col, 0, 0, angle)
    boxes = np.zeros((MAX_LINES, len(LineBox._fields)), np.float32)
    for index, box in enumerate(picture.boxes[:MAX_LINES]):
        x, y = np.array(centre.offset_of(box.row, box.col)) / step + (WINDOW - 1) / 2
        boxes[index] = y, x, box.length / step, box.height / step, box.angle - angle
    return cut_window(picture.pixels, centre, (WINDOW, WINDOW), (step, step)), boxes
