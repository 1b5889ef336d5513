"""Plain strip with square spots, as arrays and files, and a model that tells dark spots from bright ones."""

from functools import cache

import numpy as np
import polars as pl
from PIL import Image

import coilsight
from coilsight.geometry import PixelSize
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.recognition.recogniser import Recogniser
from coilsight.workflows.inspection_model import InspectionModel

PIT, SCALE, HARMLESS = -60, 60, -20


def strip(rows=200, cols=256, spots=(), seed=0):
    """Grey 120 with noise. A spot is `(row, col)` or `(row, col, contrast)`, and 8 px square."""
    pixels = np.random.default_rng(seed).normal(120, 1.5, (rows, cols))
    for row, col, *contrast in spots:
        pixels[row : row + 8, col : col + 8] += contrast or [PIT]
    return pixels.round().astype(np.uint8)


def spotted(rows=640, cols=512, seed=0):
    """A strip with a pit, a patch of scale and a harmless mark in turn, every 64 px."""
    places = [(row, col) for row in range(24, rows - 32, 64) for col in range(24, cols - 32, 64)]
    return strip(rows, cols, [(*at, (PIT, SCALE, HARMLESS)[n % 3]) for n, at in enumerate(places)], seed)


def true_class(pixels, row, col):
    level = pixels[row + 4, col + 4]
    return "pit" if level < 80 else "scale" if level > 150 else "none"


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path


def save_frames(folder, pixels, rows=100, first=1):
    for number, top in enumerate(range(0, len(pixels), rows), first):
        save(folder / f"{number}.png", pixels[top : top + rows])
    return folder


@cache
def _recogniser():
    pixels = spotted(1280, seed=1)
    table = coilsight.detect(pixels)
    labels = pl.Series([true_class(pixels, *at) for at in table.select("row", "col").rows()])
    return Recogniser.fit(table, labels, ["contrast_mean", "contrast_polarity"], effort=0.2, threads=1)


def spot_model(pixel_size=None):
    return InspectionModel(EdgeDetector(), _recogniser(), PixelSize.of(pixel_size))
