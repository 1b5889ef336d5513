"""Building the shipped reader from nothing but open fonts and simulated markings."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from coilsight.errors import require_extra
from coilsight.files import PathLike
from coilsight.marking.examples import Examples, make_examples
from coilsight.marking.finder import Finder
from coilsight.marking.line_network import LineNetwork
from coilsight.marking.reader import Reader
from coilsight.simulation.marking_faces import Fonts
from coilsight.simulation.marking_fonts import SYSTEM_FONTS, TRAINING, font_files
from coilsight.simulation.markings import training_marking
from coilsight.threads import thread_count

PICTURES = 280_000
_PICTURES_PER_ROUND = 64


def build_reader(
    output: PathLike,
    *,
    fonts: PathLike | None = SYSTEM_FONTS,
    pictures: int = PICTURES,
    minutes: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Reader:
    """Train both networks on `pictures` simulated photos and save the reader. It uses a GPU if there is one.

    `fonts` is the folder that holds the training fonts, or None for the built-in shapes alone. With
    `minutes`, training is paced to end by then, on fewer pictures if need be.
    """
    require_extra("torch", "train", "building a reader")
    from coilsight.marking.fitting import fit_networks

    faces = Fonts() if fonts is None else Fonts.load(font_files(TRAINING, Path(fonts)))
    draw = partial(_simulate, faces, min(pictures, _PICTURES_PER_ROUND), seed)
    draw(0)  # Compiles the kernels once, before the workers start.
    finder, lines = fit_networks(
        draw,
        max(pictures // _PICTURES_PER_ROUND, 1),
        seconds=60 * (minutes or math.inf),
        workers=thread_count(threads) - 1,
        seed=seed,
        progress=progress or (lambda stage, done: None),
    )
    reader = Reader(Finder(finder), LineNetwork(lines))
    reader.save(output)
    return reader


def _simulate(fonts: Fonts, count: int, seed: int, turn: int) -> Examples:
    rng = np.random.default_rng([seed, turn])
    return make_examples(rng, [training_marking(rng, fonts) for _ in range(count)])
