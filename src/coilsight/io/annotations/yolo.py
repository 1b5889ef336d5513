"""YOLO: a text file for each image, with a class number and fractions of the image on each line."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coilsight.io.annotations.class_lists import ClassLists
from coilsight.io.annotations.shapes import Drawing
from coilsight.io.annotations.tree import Tree, read_label_text, reading

NAME = "YOLO"

_MAX_FRACTION = 1.5  # Tools let boxes overhang the image a little; pixel coordinates go far beyond this.


def read(tree: Tree) -> Iterator[Drawing]:
    """A drawing for each text file that is named after an image."""
    class_lists = ClassLists(tree)
    for path in tree.with_suffix(".txt"):
        in_labels = "labels" in map(str.lower, tree.folders(path)) and path not in class_lists.files
        if (tree.has_image(path.stem) or in_labels) and (drawing := tree.drawing(path, path.stem)):
            listing, names = class_lists.beside(path)
            for number, line in enumerate(read_label_text(path).splitlines(), 1):
                if line.strip() and not line.lstrip().startswith("#"):
                    with reading(path, f"{NAME} on line {number}"):
                        _add(drawing, line, names, listing)
            yield drawing


def _class_key(written: str) -> str:
    """A class's name, or its number, which NumPy saves as `1.000e+00`."""
    if not re.fullmatch(r"[-+]?[0-9.]+(e[-+][0-9]+)?", written):
        return written
    if (number := float(written)) < 0 or not number.is_integer():
        raise ValueError(f"'{written}' is no class number, which each line must start with")
    return str(int(number))


def _add(drawing: Drawing, line: str, names: dict[str, str], listing: Path | None) -> None:
    """Add a box (4 numbers, or 5 with a confidence) or a polygon."""
    spaced = len(line.replace(", ", ",").split()) > 1
    kind, *cells = line.replace(",", ".").split() if spaced else line.split(",")
    values = np.array(cells, float)
    key = _class_key(kind)
    if names and key not in names and key not in names.values():
        raise ValueError(f"class {key} is not among the {len(names)} in {listing}")
    if len(values) < 4:
        raise ValueError(f"'{line.strip()}' needs a class, then the centre's x and y, a width and a height")
    if np.abs(values).max() > _MAX_FRACTION:
        raise ValueError(f"{np.abs(values).max():g} is not a fraction of the image's size")
    name, size = names.get(key, key), drawing.shape[::-1]
    if len(values) < 6:
        centre, half = values[:2] * size, values[2:4] * size / 2
        drawing.add_box(name, [centre - half, centre + half])
    else:
        drawing.add_polygons(name, [values[: len(values) // 2 * 2].reshape(-1, 2) * size])
