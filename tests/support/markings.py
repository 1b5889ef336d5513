"""Markings that need no installed font: Pillow's own typeface, which the shipped reader never saw."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from coilsight.marking.characters import character_tile


def printed(text, size=36, *, ink=30, ground=190, spacing=0, margin=24):
    """A clean photo of `text`, whose spaces are new lines."""
    font, lines = ImageFont.load_default(size), text.split()
    width = max(font.getlength(line) + spacing * len(line) for line in lines)
    page = Image.new("L", (round(width) + 2 * margin, round(1.15 * size * len(lines)) + 2 * margin), ground)
    for number, line in enumerate(lines):
        for place, character in enumerate(line):
            left = margin + font.getlength(line[:place]) + spacing * place
            ImageDraw.Draw(page).text((left, margin + 1.15 * size * number), character, ink, font)
    return np.array(page)


def digit_tiles(sizes):
    labels = list("0123456789") * len(sizes)
    tiles = [character_tile(printed(digit, size, margin=4)) for size in sizes for digit in "0123456789"]
    return np.stack(tiles), np.array(labels)


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
