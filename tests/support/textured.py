"""Textured strip with dark pits and bright scratches, and one tiny learned model that all tests share."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from coilsight.io.annotations.dataset import Dataset, Label, LabelledImage


def texture(rows, cols, seed=0):
    """Grey level 120, with grain and blotches."""
    rng = np.random.default_rng(seed)
    blotches = rng.standard_normal((rows // 4 + 1, cols // 4 + 1), np.float32).repeat(4, 0).repeat(4, 1)
    return 120 + 4 * blotches[:rows, :cols] + 3 * rng.standard_normal((rows, cols), np.float32)


def mark(pixels, name, row, col, height, width):
    pixels[row : row + height, col : col + width] *= 0.3 if name == "pit" else 1.7
    return Label(name, row, col, height, width, np.ones((height, width), bool))


def grey(pixels):
    return pixels.round().clip(0, 255).astype(np.uint8)


def textured_dataset(folder, images=32):
    """Every fourth image is clean; the others have three pits of a few pixels and a scratch."""
    rng, made = np.random.default_rng(0), []
    for number in range(images):
        pixels, labels = texture(400, 256, number), []
        if number % 4:
            for row in rng.integers(0, 100, 3) + np.arange(3) * 140:
                labels.append(mark(pixels, "pit", row, rng.integers(0, 110), *rng.integers(4, 9, 2)))
            row = max(rng.integers(-100, 100), 0)
            height = min(rng.integers(100, 600), 400 - row)
            labels.append(mark(pixels, "scratch", row, rng.integers(140, 250), height, rng.integers(3, 6)))
        path = Path(folder) / f"{number}.png"
        Image.fromarray(grey(pixels)).save(path, compress_level=0)
        made.append(LabelledImage(path, pixels.shape, tuple(labels), group=str(number)))
    return Dataset(Path(folder), tuple(made))


@cache
def tiny_training():
    """The result of `train_learned`, the PyTorch networks behind it, and the progress that it reported."""
    from unittest import mock

    from coilsight.imaging.learned import training
    from coilsight.workflows.train_learned import train_learned

    real, trained, reports = training.train_networks, [], []

    def train_and_keep(*arguments, **options):
        trained.append(real(*arguments, **options))
        return trained[0]

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(training, "train_networks", train_and_keep),
        mock.patch.object(training, "_BATCHES", ((8, 128), (8, 128), (2, 320))),
    ):
        dataset = textured_dataset(folder)
        result = train_learned(dataset, steps=400, threads=1, progress=lambda *report: reports.append(report))
    return result, trained[0].networks, reports
