"""Whole codes: the shipped reader beside Tesseract on simulated styles it was not trained on, and on real billets.

Needs Debian's tesseract-ocr, and the font packages in `coilsight.simulation.marking_fonts.HELD_OUT`.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu

import coilsight
from coilsight.io.markings import read_photo_labels
from coilsight.marking.alphabet import CHARACTERS
from coilsight.marking.patterns import parse_pattern, random_code
from coilsight.marking.reader import Reader
from coilsight.simulation.marking_faces import Fonts
from coilsight.simulation.marking_fonts import HELD_OUT, font_files
from coilsight.simulation.markings import draw_marking

PATTERNS = ("99999999", "AA999999", "X9X99XX", "99999 XXXX")
BILLET_PATTERNS = ("99999 XXXX", "99999 XXXXX")


def processor_seconds():
    """Used so far by this process and its finished children."""
    return sum(os.times()[:4])


def simulate(rng, fonts, style, count, wear, fault=None):
    """Markings in held-out fonts, 20 to 44 pixels high and a few degrees from level, with their patterns."""
    faces = fonts.bitmaps if style == "dots" else fonts.outlines
    for number in range(count):
        pattern = PATTERNS[number % len(PATTERNS)]
        lines, face = random_code(rng, parse_pattern(pattern)), faces[rng.integers(len(faces))]
        size, tilt = rng.uniform(20, 44), rng.normal(0, 0.05)
        marking = draw_marking(
            rng, lines, style=style, face=face, wear=wear, size=size, tilt=tilt, fault=fault
        )
        yield marking, " ".join(lines), pattern


def for_tesseract(marking, style):
    """Help the peer with the truth: crop to the code, level it, scale it, join its dots and make it black on white."""
    first, last = marking.boxes[0], marking.boxes[-1]
    row, col, step = (first.row + last.row) / 2, (first.col + last.col) / 2, first.height / 32
    reach = np.abs(first.offset_of(last.row, last.col))
    length = max(box.length for box in marking.boxes) + reach[0]
    shape = np.array([(reach[1] + first.height) / step + 10, length / step + 16]).astype(int)
    cos, sin = np.cos(first.angle), np.sin(first.angle)
    matrix = np.array([[cos, sin], [-sin, cos]]) * step
    offset = (row, col) - matrix @ (shape / 2)
    grey = ndimage.affine_transform(
        marking.pixels.astype(float), matrix, offset, tuple(shape), order=1, mode="nearest"
    )
    rim = np.r_[grey[0], grey[-1], grey[:, 0], grey[:, -1]]
    grey *= np.sign(grey.mean() - rim.mean())
    if style == "dots":
        grey = ndimage.gaussian_filter(ndimage.grey_closing(grey, 3), 1.2)
    ink = ndimage.white_tophat(grey, 21)
    return np.pad(np.where(ink > threshold_otsu(ink), 0, 255).astype(np.uint8), 10, constant_values=255)


def tesseract(files, folder, segmentation):
    """Its texts and the processor seconds that one single-threaded process takes for all the files."""
    listing = folder / "list.txt"
    listing.write_text("\n".join(map(str, files)))
    command = [
        "tesseract",
        listing,
        "-",
        "--psm",
        segmentation,
        "-c",
        f"tessedit_char_whitelist={CHARACTERS}",
    ]
    command += ["-c", "tessedit_do_invert=0", "-c", "load_system_dawg=0", "-c", "load_freq_dawg=0"]
    start = processor_seconds()
    done = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | {"OMP_THREAD_LIMIT": "1"}
    )
    return ["".join(page.split()) for page in done.stdout.split("\f")][
        : len(files)
    ], processor_seconds() - start


def save(pictures, folder, prefix):
    files = [folder / f"{prefix}{number}.png" for number in range(len(pictures))]
    for picture, file in zip(pictures, files, strict=True):
        Image.fromarray(picture).save(file, compress_level=1)
    return files


def score(texts, codes):
    right = sum(text == code for text, code in zip(texts, codes, strict=True))
    return f"{right / len(codes):.1%} | {sum(map(bool, texts)) - right}"


def styles(reader, fonts, options):
    print(
        "| Style | Exact | Wrong | Turned, with pattern: exact | Wrong | ms | Tesseract: exact | Wrong | ms |"
    )
    for number, style in enumerate(("print", "dots", "stamp")):
        rng = np.random.default_rng([options.seed, number])
        markings, codes, patterns = zip(
            *simulate(rng, fonts, style, options.count, options.wear), strict=True
        )
        turned = [
            reader.read(np.rot90(marking.pixels, rng.integers(4)), [parse_pattern(pattern)]).text
            for marking, pattern in zip(markings, patterns, strict=True)
        ]
        with tempfile.TemporaryDirectory() as name:
            files = save([marking.pixels for marking in markings], Path(name), "photo")
            start = processor_seconds()
            texts = coilsight.read(files, model=reader, threads=1)["text"].to_list()
            seconds = processor_seconds() - start
            files = save([for_tesseract(marking, style) for marking in markings], Path(name), "clean")
            theirs, their_seconds = tesseract(files, Path(name), "6")
        bare = [code.replace(" ", "") for code in codes]
        theirs = [text if len(text) == len(code) else "" for text, code in zip(theirs, bare, strict=True)]
        print(
            f"| {style} | {score(texts, codes)} | {score(turned, codes)} | {seconds / options.count * 1e3:.1f} "
            f"| {score(theirs, bare)} | {their_seconds / options.count * 1e3:.1f} |"
        )


def refusals(reader, fonts, options):
    print("| Picture | Right | Wrong | With pattern: right | Wrong |")
    for number, fault in enumerate(("blank", "smeared", "covered", "cut")):
        rng = np.random.default_rng([options.seed, 10 + number])
        count = options.count // 3
        cases = [
            case
            for style in ("print", "dots", "stamp")
            for case in simulate(rng, fonts, style, count, options.wear, fault)
        ]
        codes = [code for _, code, _ in cases]
        free = [reader.read(marking.pixels).text for marking, _, _ in cases]
        bound = [reader.read(marking.pixels, [parse_pattern(pattern)]).text for marking, _, pattern in cases]
        print(f"| {fault} ({len(cases)}) | {score(free, codes)} | {score(bound, codes)} |")


def billets(reader, fonts, options):
    files, codes = zip(
        *read_photo_labels(Path(os.environ["COILSIGHT_DATA"], "billet-codes", "labels.csv")), strict=True
    )
    print("| Billet photos | Right | Wrong |")
    for name, patterns in (("with patterns", BILLET_PATTERNS), ("without", ())):
        print(
            f"| {name} | {score(coilsight.read(files, model=reader, patterns=patterns)['text'].to_list(), codes)} |"
        )


def main():
    parts = {part.__name__: part for part in (styles, refusals, billets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--count", type=int, default=1000, help="pictures of each kind")
    parser.add_argument("--wear", type=float, default=0.3)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--model")
    options = parser.parse_args()
    reader, fonts = Reader.load(options.model), Fonts.load(font_files(HELD_OUT))
    for name in options.only or parts:
        parts[name](reader, fonts, options)


if __name__ == "__main__":
    main()
