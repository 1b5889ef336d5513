"""LabelMe: a JSON file of shapes for each image, in continuous coordinates."""

import base64
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from coilsight.io.annotations.masks import open_mask
from coilsight.io.annotations.shapes import Drawing
from coilsight.io.annotations.tree import Tree, class_name, listed, reading

NAME = "LabelMe"


def read(tree: Tree) -> Iterator[Drawing]:
    """A drawing for each JSON file that has `shapes`."""
    for path, content in tree.json_files.items():
        if not (isinstance(content, dict) and "shapes" in content):
            continue
        with reading(path, NAME):
            size = content.get("imageHeight"), content.get("imageWidth")
            if drawing := tree.drawing(path, path.stem, content.get("imagePath", ""), size=size):
                for shape in listed(content, "shapes"):
                    _add(drawing, shape)
                yield drawing


def _add(drawing: Drawing, shape: dict[str, Any]) -> None:
    name, points, kind = class_name(shape["label"]), shape["points"], shape.get("shape_type") or "polygon"
    if kind in ("rectangle", "point", "points"):
        drawing.add_box(name, points)
    elif kind in ("polygon", "rotation", "oriented_rectangle"):
        drawing.add_polygons(name, [points])
    elif kind in ("line", "linestrip"):
        drawing.add_line(name, points)
    elif kind == "circle":
        drawing.add_ellipse(name, points[0], math.dist(*points))
    elif kind == "mask":
        with open_mask(drawing.source, io.BytesIO(base64.b64decode(shape["mask"]))) as picture:
            mask = np.array(picture.convert("L")) > 0
        drawing.add_mask(name, mask, int(points[0][1]), int(points[0][0]))
    else:
        raise ValueError(f"the shape type '{kind}' is unknown")
