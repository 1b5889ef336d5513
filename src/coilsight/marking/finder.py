"""Finding lines of text in a picture: where they lie, how high they are and along which axis they run."""

import math

import numpy as np
from scipy import ndimage

from coilsight.marking.examples import WINDOW
from coilsight.marking.strips import LineBox, cut_window
from coilsight.runtime import open_network

CELL = 4
UNIT_HEIGHT = 20.0
_SURE_HEIGHTS = (11.0, 50.0)
"""The heights of text, in the pixels of a view, that the network outlines well."""
_MAX_LINES = 8

_ALIGNMENT = 16
_MAX_GAP_HEIGHTS = 1.6


class Finder:
    """The finder network. It sees the picture at a given `step`, in picture pixels for each of its own."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        self._session = open_network(onnx)

    @staticmethod
    def steps(shape: tuple[int, ...]) -> list[float]:
        """The steps worth trying for a picture, the likeliest first."""
        first = max(math.sqrt(shape[0] * shape[1]) / WINDOW, 0.6)
        return [first * factor for factor in (1, 1 / 2, 2, 1 / 4, 1 / 8) if first * factor >= 0.45]

    def find(self, picture: np.ndarray, step: float) -> list[LineBox]:
        """The clearest lines. Each `angle` is an axis only: the line may read from either end."""
        boxes = self._find(picture, step)
        if boxes and not _SURE_HEIGHTS[0] <= boxes[0].height / step <= _SURE_HEIGHTS[1]:
            # Look again, at a scale that suits the text. A closer look costs at most four times as much.
            better = max(boxes[0].height / UNIT_HEIGHT, step / 2)
            boxes = self._find(picture, better) or boxes
        return boxes

    def _find(self, picture: np.ndarray, step: float) -> list[LineBox]:
        rows, cols = (_ALIGNMENT * math.ceil(size / step / _ALIGNMENT) for size in picture.shape)
        centre = LineBox((picture.shape[0] - 1) / 2, (picture.shape[1] - 1) / 2, 0, 0, 0)
        view = cut_window(picture, centre, (rows, cols), (step, step))
        cells = self._session.run(None, {"strip": view[None]})[0][0]
        labels, _ = ndimage.label(cells[0] > -0.5)
        pieces = []
        for label, place in enumerate(ndimage.find_objects(labels), 1):
            row, col = np.nonzero(labels[place] == label)
            row, col = row + place[0].start, col + place[1].start
            logit, log_height, cos, sin, right, down = cells[:, row, col].astype(float)
            if len(row) > 1 and logit.max() > 0.5:
                height = UNIT_HEIGHT * np.exp(log_height) * step
                y = centre.row + ((row + 0.5) * CELL - rows / 2) * step + down * height
                x = centre.col + ((col + 0.5) * CELL - cols / 2) * step + right * height
                pieces.append(np.stack([1 / (1 + np.exp(-logit)) ** 2, y, x, height, cos, sin]))
        pieces.sort(key=lambda piece: -piece[0].sum())
        return _join(pieces[: 3 * _MAX_LINES], CELL * step)[:_MAX_LINES]


def _fit(piece: np.ndarray, cell: float) -> LineBox:
    """The line through a piece: columns of weight, row, col, height, and cosine and sine of twice the angle."""
    weights = piece[0] / piece[0].sum()
    row, col, height, cos, sin = piece[1:] @ weights
    down, right = piece[1] - row, piece[2] - col
    # The spread of the points sets the angle of a long line, and the network's estimate that of a short one.
    trust = height**2 / 2
    angle = (
        math.atan2(2 * (down * right) @ weights + trust * sin, (right**2 - down**2) @ weights + trust * cos)
        / 2
    )
    along = right * math.cos(angle) + down * math.sin(angle)
    first, last = along.min(), along.max()
    return LineBox(row, col, last - first + cell, height, angle).moved((first + last) / 2, 0)


def _join(pieces: list[np.ndarray], cell: float) -> list[LineBox]:
    """Join pieces that continue one another, across spaces and faded characters."""
    lines: list[tuple[np.ndarray, LineBox]] = []
    for piece in pieces:
        lines.append((piece, _fit(piece, cell)))
        latest = len(lines) - 1
        while pairs := [
            i for i in range(len(lines)) if i != latest and _continues(lines[i][1], lines[latest][1])
        ]:
            latest, gone = sorted((pairs[0], latest))
            whole = np.hstack([lines[latest][0], lines.pop(gone)[0]])
            lines[latest] = whole, _fit(whole, cell)
    return [box for _, box in lines]


def _continues(one: LineBox, other: LineBox) -> bool:
    long, short = (one, other) if one.length > other.length else (other, one)
    along, below = long.offset_of(short.row, short.col)
    gap = abs(along) - (long.length + short.length) / 2
    alike = abs(math.log(long.height / short.height)) < 0.45
    return alike and abs(below) < 0.45 * long.height and gap < _MAX_GAP_HEIGHTS * long.height
