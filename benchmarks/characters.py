"""Single characters: MNIST, machine print in fonts not trained on, and Omidvar and Wilson's Table 2 measured again.

Needs the font packages in `coilsight.simulation.marking_fonts`. Everything runs on one thread.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from threadpoolctl import threadpool_limits

from coilsight.io.idx import read_idx_characters
from coilsight.marking.alphabet import DIGITS
from coilsight.marking.backprop import Backprop
from coilsight.marking.characters import character_tile
from coilsight.marking.memory import PRESETS, Memory
from coilsight.simulation.marking_fonts import HELD_OUT, TRAINING, font_files


def printed_digits(packages, sizes, count, seed):
    """Poorly printed digits: tilted, blurred and noisy."""
    rng = np.random.default_rng(seed)
    files = [file for file in font_files(packages) if file.suffix in (".ttf", ".otf")]
    fonts = [ImageFont.truetype(file, size) for file in files for size in sizes]
    labels, tiles = rng.choice(list(DIGITS), count), []
    for label in labels:
        font = fonts[rng.integers(len(fonts))]
        side = round(1.3 * font.size)
        page = Image.new("L", (side, side))
        ImageDraw.Draw(page).text((side / 2, 0.78 * side), label, 170, font, "ms")
        page = page.rotate(rng.normal(0, 3), Image.Resampling.BILINEAR)
        page = page.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.025) * font.size))
        tiles.append(character_tile(215 - np.asarray(page) + rng.normal(0, 8, (side, side))))
    return np.stack(tiles), labels


def mnist(part):
    pictures, labels = read_idx_characters(
        Path(os.environ["COILSIGHT_DATA"], "mnist", f"{part}-images-idx3-ubyte.gz")
    )
    return pictures, labels.astype(str)


def timed(work, repeats=1):
    """The result, and the least processor time over the repeats."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def measure(name, fit, train, test):
    fit(train[0][:300], train[1][:300])  # Loads the kernels.
    model, training = timed(lambda: fit(*train))
    pictures, labels = test
    probabilities, batch = timed(lambda: model.probabilities(pictures), 3)
    _, single = timed(lambda: [model.probabilities(picture[None]) for picture in pictures[:200]], 2)
    known = np.isin(model.classes, labels)
    right = np.array(model.classes)[known][probabilities[:, known].argmax(axis=1)] == labels
    confidence = probabilities[:, known].max(axis=1)
    kept = np.argsort(confidence)[len(labels) // 20 :]
    print(
        f"| {name} | {right.mean():.2%} | {1 - right[kept].mean():.2%} | {confidence.mean():.2%} | {training:.1f} "
        f"| {batch / len(labels) * 1e6:.1f} | {single / 200 * 1e6:.0f} |",
        flush=True,
    )


def hand_print():
    train, test = mnist("train"), mnist("t10k")
    measure("Gabor, 32-256-128", Backprop().fit, train, test)
    measure("Gabor, 16-16", Backprop((16,), 16, epochs=10, distortion=0.3, rate=0.01).fit, train, test)


def machine_print():
    train, test = (
        printed_digits(TRAINING, (20, 28, 40), 6000, 0),
        printed_digits(HELD_OUT, (17, 24, 34, 56), 10_000, 1),
    )
    for name, settings in PRESETS.items():
        measure(
            name,
            lambda pictures, labels, settings=settings: Memory(settings).learn(pictures, labels),
            train,
            test,
        )
    small = partial(Backprop, (16,), 16, distortion=0.3)
    measure("Gabor, 16-16, one at a time", small(epochs=10, batch=1, rate=0.002).fit, train, test)
    measure("Gabor, 16-16, batched", small(epochs=10, batch=64, rate=0.02).fit, train, test)
    measure("Gabor, 32-256-128", Backprop().fit, train, test)
    measure("Pixels, 1024-256", Backprop((256,), None, epochs=30, rate=0.002).fit, train, test)


def main():
    parts = {part.__name__: part for part in (hand_print, machine_print)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    with threadpool_limits(1):
        for name in parser.parse_args().only or parts:
            print(
                f"| {name} | Accuracy | Error, 5% rejected | Confidence | Training, s | µs in batch | µs alone |"
            )
            parts[name]()


if __name__ == "__main__":
    main()
