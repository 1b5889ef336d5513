"""LabelMe: a JSON file of shapes for each image, in continuous coordinates."""

import base64
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from coilsight.io.annotations.shapes import Sheet
from coilsight.io.annotations.tree import Tree, reading

NAME = "LabelMe"


def read(tree: Tree) -> Iterator[Sheet]:
    """A sheet for each JSON file that has `shapes`."""
    for path, content in tree.json_files.items():
        if not (isinstance(content, dict) and "shapes" in content):
            continue
        with reading(path, NAME):
            size = content.get("imageHeight"), content.get("imageWidth")
            if sheet := tree.sheet(path, path.stem, content.get("imagePath", ""), size=size):
                for shape in content["shapes"]:
                    _add(sheet, shape)
                yield sheet


def _add(sheet: Sheet, shape: dict[str, Any]) -> None:
    name, points, kind = str(shape["label"]), shape["points"], shape.get("shape_type") or "polygon"
    if kind in ("rectangle", "point", "points"):
        sheet.add_box(name, points)
    elif kind in ("polygon", "rotation", "oriented_rectangle"):
        sheet.add_polygons(name, [points])
    elif kind in ("line", "linestrip"):
        sheet.add_line(name, points)
    elif kind == "circle":
        sheet.add_ellipse(name, points[0], math.dist(*points))
    elif kind == "mask":
        try:
            with Image.open(io.BytesIO(base64.b64decode(shape["mask"]))) as picture:
                mask = np.array(picture.convert("L")) > 0
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"the mask of a '{name}' is damaged") from error
        sheet.add_mask(name, mask, int(points[0][1]), int(points[0][0]))
    else:
        raise ValueError(f"the shape type '{kind}' is unknown")
