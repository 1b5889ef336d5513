"""Turning drawn shapes into labels on the pixel grid.

Coordinates here are continuous: the top left pixel spans 0 to 1 in x (across) and y (down).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from coilsight.io.annotations.dataset import Label


@dataclass
class Drawing:
    """The labels that one file gives to one image, collected shape by shape and clipped to the image."""

    image: Path
    shape: tuple[int, int]
    source: Path
    labels: list[Label] = field(default_factory=list)
    group: str = ""
    outside: int = 0
    """How many shapes lay wholly outside the image."""

    def add_box(self, name: str, corners: Any) -> None:
        """Add the box around some `(x, y)` points."""
        points = _points(corners)
        if (window := self._window(points)) is not None:
            self.labels.append(Label(name, *window))

    def add_polygons(self, name: str, polygons: Sequence[Any]) -> None:
        """Add one label that covers the pixels whose centres lie in any of the polygons."""
        rings = [_points(polygon) for polygon in polygons]
        if (window := self._window(np.concatenate(rings))) is None:
            return
        row, col, height, width = window
        mask = np.logical_or.reduce([_fill(ring - (col, row), height, width) for ring in rings])
        if len(rings) == 1 and len(rings[0]) <= 5 and mask.all():  # Converters write boxes as polygons.
            self.labels.append(Label(name, *window))
        elif mask.any():
            self.add_mask(name, mask, row, col)
        else:
            self.add_line(name, np.concatenate(rings))

    def add_line(self, name: str, vertices: Any) -> None:
        """Add an open line, one pixel wide."""
        from PIL import Image, ImageDraw

        points = np.floor(_points(vertices))
        if (window := self._window(np.concatenate([points, points + 1]))) is not None:
            row, col, height, width = window
            canvas = Image.new("1", (width, height))
            ImageDraw.Draw(canvas).line((np.vstack([points, points[-1]]) - (col, row)).ravel().tolist(), 1)
            self.add_mask(name, np.array(canvas), row, col)

    def add_ellipse(self, name: str, centre: Any, radii: Any, degrees: float = 0) -> None:
        """Add an ellipse, turned clockwise about its centre."""
        angles = np.linspace(0, math.tau, 90, endpoint=False)
        ring = np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre
        self.add_polygons(name, [turned(ring, centre, degrees)])

    def add_mask(self, name: str, mask: np.ndarray, row: int = 0, col: int = 0) -> None:
        """Add one label for the set pixels of `mask`, whose corner lies at `row`, `col`."""
        mask = mask[max(-row, 0) : max(self.shape[0] - row, 0), max(-col, 0) : max(self.shape[1] - col, 0)]
        rows, cols = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if len(rows):
            tight = mask[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1].copy()
            corner = max(row, 0) + int(rows[0]), max(col, 0) + int(cols[0])
            self.labels.append(Label(name, *corner, tight.shape[0], tight.shape[1], tight))

    def add_regions(self, name: str, mask: np.ndarray, row: int = 0, col: int = 0) -> None:
        """Add a label for each 8-connected region of `mask`."""
        from scipy import ndimage

        regions, _ = ndimage.label(mask, np.ones((3, 3)))
        for number, (rows, cols) in enumerate(ndimage.find_objects(regions), 1):
            self.add_mask(name, regions[rows, cols] == number, row + rows.start, col + cols.start)

    def _window(self, points: np.ndarray) -> tuple[int, int, int, int] | None:
        """The box of whole pixels around `points`, of at least one pixel; None if it misses the image."""
        size = np.array(self.shape[::-1])
        low, high = points.min(axis=0), points.max(axis=0)
        if (high < 0).any() or (low > size).any():
            self.outside += 1
            return None
        start, stop = (np.floor(np.clip(edge, 0, size) + 0.5).astype(int) for edge in (low, high))
        middle = np.clip((low + high) / 2, 0, size - 1).astype(int)
        (col, row), (width, height) = np.where(stop > start, start, middle), np.maximum(stop - start, 1)
        return int(row), int(col), int(height), int(width)


def turned(points: Any, pivot: Any, degrees: float) -> np.ndarray:
    """`points` turned clockwise, as the image is seen, about `pivot`."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return (_points(points) - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """The four corners of an upright rectangle."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def decode_runs(
    starts: np.ndarray, lengths: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, int, int]:
    """Runs down the columns, from 0, as a mask of the columns that they touch, and its row and column."""
    height, width = shape
    if not len(starts):
        return np.zeros((0, 0), bool), 0, 0
    stops = starts + lengths
    if starts.min() < 0 or lengths.min() < 0 or stops.max() > height * width:
        raise ValueError(f"run lengths reach outside the image of {width} x {height} pixels")
    first_col, stop_col = int(starts.min() // height), int(-(-stops.max() // height))
    steps = np.zeros((stop_col - first_col) * height + 1, np.int32)
    np.add.at(steps, starts - first_col * height, 1)
    np.add.at(steps, stops - first_col * height, -1)
    return (steps[:-1].cumsum(dtype=np.int32) > 0).reshape(-1, height).T, 0, first_col


def decode_counts(counts: Any, shape: tuple[int, int]) -> tuple[np.ndarray, int, int]:
    """As `decode_runs`, from the lengths of stretches that are by turns clear and set."""
    counts = np.array(counts, np.int64)
    if counts.sum() != math.prod(shape):
        raise ValueError(f"a mask's run lengths cover {counts.sum():,} pixels, not its {math.prod(shape):,}")
    return decode_runs((counts.cumsum() - counts)[1::2], counts[1::2], shape)


def _points(values: Any) -> np.ndarray:
    points = np.asarray(values, float).reshape(-1, 2)
    if not len(points) or not (np.abs(points) < 1e9).all():
        raise ValueError(f"a shape has the coordinates {points.ravel()[:8].tolist()}")
    return points


def _fill(ring: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pixels whose centres are inside the polygon: an edge flips all that lies to its right."""
    flips = np.zeros((height, width + 1), np.uint8)
    start, stop = ring, np.roll(ring, -1, axis=0)
    ends = np.clip(np.ceil(np.column_stack([start[:, 1], stop[:, 1]]) - 0.5), 0, height).astype(int)
    spans = np.ptp(ends, axis=1)
    edge = np.repeat(np.arange(len(ring)), spans)
    rows = ends.min(axis=1)[edge] + np.arange(len(edge)) - (spans.cumsum() - spans)[edge]
    (x0, y0), (x1, y1) = start[edge].T, stop[edge].T
    crossings = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
    np.bitwise_xor.at(flips, (rows, np.clip(np.ceil(crossings - 0.5), 0, width).astype(int)), 1)
    return np.bitwise_xor.accumulate(flips, axis=1)[:, :-1].astype(bool)
