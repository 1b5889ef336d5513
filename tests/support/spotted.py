"""A small annotated folder of noisy grey images with dark pits, bright streaks and unlabelled specks."""

import numpy as np
from support.annotations import put, voc

SIZE = 160


def write_spotted(folder, *, images=12, seed=0, contrast=60, streaks=True, specks=True, clean=2):
    """Each image with defects has two pits and a streak; each image has two specks."""
    rng = np.random.default_rng(seed)
    for number in range(images):
        pixels, objects = rng.normal(120, 3, (SIZE, SIZE)), []
        shapes = [("pit", 10, 10, 9, 9, -contrast), ("pit", 90, 10, 8, 10, -contrast)]
        shapes += [("streak", 20, 60, 50, 4, contrast)] * streaks
        shapes = shapes if number >= clean else []
        for name, row, col, height, width, change in (
            shapes + [("", 20, 115, 2, 2, -70), ("", 100, 115, 3, 2, -70)] * specks
        ):
            row, col = row + rng.integers(20), col + rng.integers(20)
            pixels[row : row + height, col : col + width] += change
            objects += [(name, col + 1, row + 1, col + width, row + height)] * bool(name)
        put(folder / f"images/{number}.png", pixels.round().astype(np.uint8))
        put(folder / f"annotations/{number}.xml", voc(*objects, size=(SIZE, SIZE)))
    return folder
