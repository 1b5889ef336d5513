"""Severstal-style tables: pairs of start and length, counted from 1 down the columns."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coilsight.io.annotations.masks import UNNAMED
from coilsight.io.annotations.shapes import Drawing, decode_runs
from coilsight.io.annotations.tree import Tree, read_label_text, reading

NAME = "run lengths"

_COLUMNS = ("ImageId", "ClassId", "ImageId_ClassId", "EncodedPixels")
_HEADER = re.compile("encoded[ _-]?pixels", re.IGNORECASE)


def read(tree: Tree) -> Iterator[Drawing]:
    """A drawing for each listed image and, since these tables list only defects, for the others beside it."""
    for path in tree.with_suffix(".csv", ".tsv"):
        if "submission" in path.stem.lower() or not _HEADER.search(read_label_text(path), 0, 4096):
            continue
        drawings: dict[str, Drawing | None] = {}
        for image, name, runs in _rows(path):
            if image not in drawings:
                drawings[image] = tree.drawing(path, image)
            if (drawing := drawings[image]) and runs not in ("", "-1"):
                with reading(path, f"{NAME} for {image}"):
                    numbers = np.array(runs.split(), np.int64)
                    if len(numbers) % 2:
                        raise ValueError("a start has no length")
                    drawing.add_regions(name, *decode_runs(numbers[::2] - 1, numbers[1::2], drawing.shape))
        yield from filter(None, drawings.values())
        listed = {Path(image).stem.casefold() for image in drawings}
        folders = {drawing.image.parent for drawing in drawings.values() if drawing}
        for other in tree.images:
            if other.parent in folders and other.stem.casefold() not in listed:
                yield from filter(None, [tree.blank_drawing(path, other)])


def _rows(path: Path) -> Iterator[tuple[str, str, str]]:
    """Image, class and runs, from either layout of the table."""
    from coilsight.io.tables import read_table

    table = read_table(path, required=["EncodedPixels"], text=_COLUMNS)
    with reading(path, NAME):
        for row in table.iter_rows(named=True):
            if "ImageId_ClassId" in row:
                image, _, name = row["ImageId_ClassId"].rpartition("_")
            else:
                image, name = row["ImageId"], row.get("ClassId") or UNNAMED
            yield image.strip(), name, (row["EncodedPixels"] or "").strip()
