"""YOLO: a text file for each image, with a class number and fractions of the image on each line."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coilsight.io.annotations.class_lists import ClassLists
from coilsight.io.annotations.shapes import Sheet
from coilsight.io.annotations.tree import Tree, read_label_text, reading

NAME = "YOLO"

_MAX_FRACTION = 1.5  # Tools let boxes overhang the image a little; pixel coordinates go far beyond this.


def read(tree: Tree) -> Iterator[Sheet]:
    """A sheet for each text file that is named after an image."""
    class_lists = ClassLists(tree)
    for path in tree.with_suffix(".txt"):
        in_labels = "labels" in map(str.lower, tree.folders(path)) and path not in class_lists.files
        if (tree.has_image(path.stem) or in_labels) and (sheet := tree.sheet(path, path.stem)):
            listing, names = class_lists.beside(path)
            for number, line in enumerate(read_label_text(path).splitlines(), 1):
                if line.strip() and not line.lstrip().startswith("#"):
                    with reading(path, f"{NAME} on line {number}"):
                        _add(sheet, line, names, listing)
            yield sheet


def _add(sheet: Sheet, line: str, names: dict[str, str], listing: Path | None) -> None:
    """Add a box (4 numbers, or 5 with a confidence) or a polygon."""
    spaced = len(line.replace(", ", ",").split()) > 1
    kind, *cells = line.replace(",", ".").split() if spaced else line.split(",")
    values = np.array(cells, float)
    key = str(int(float(kind))) if kind.replace(".", "").isdigit() else kind
    if names and key not in names and key not in names.values():
        raise ValueError(f"class {key} is not among the {len(names)} in {listing}")
    if len(values) < 4:
        raise ValueError(f"'{line.strip()}' needs a class, then the centre's x and y, a width and a height")
    if np.abs(values).max() > _MAX_FRACTION:
        raise ValueError(f"{np.abs(values).max():g} is not a fraction of the image's size")
    name, size = names.get(key, key), sheet.shape[::-1]
    if len(values) < 6:
        centre, half = values[:2] * size, values[2:4] * size / 2
        sheet.add_box(name, [centre - half, centre + half])
    else:
        sheet.add_polygons(name, [values[: len(values) // 2 * 2].reshape(-1, 2) * size])
