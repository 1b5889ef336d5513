"""Label Studio's own JSON export: a list of tasks, with coordinates in percent of the image."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from coilsight.io.annotations.shapes import Drawing, rectangle, turned
from coilsight.io.annotations.tree import Tree, class_name, listed, reading

NAME = "Label Studio"

_SHAPES = {"rectanglelabels", "polygonlabels", "ellipselabels", "keypointlabels"}
_UPLOAD_PREFIX = re.compile(r"^.*/[0-9a-f]{8}-")


def read(tree: Tree) -> Iterator[Drawing]:
    """A drawing for each task that somebody finished, from its latest annotation."""
    for path, tasks in tree.json_files.items():
        if not (isinstance(tasks, list) and all(isinstance(t, dict) and "annotations" in t for t in tasks)):
            continue
        with reading(path, f"{NAME} JSON"):
            for task in tasks:
                finished = [item for item in task["annotations"] if not item.get("was_cancelled")]
                address = task["data"].get("image") or next(iter(task["data"].values()), "")
                name = address.split("?d=")[-1].split("?")[0]
                if finished and (drawing := tree.drawing(path, name, _UPLOAD_PREFIX.sub("", name))):
                    for region in listed(finished[-1], "result"):
                        if region.get("type") != "relation":
                            _add(drawing, region["value"])
                    yield drawing


def _add(drawing: Drawing, value: dict[str, Any]) -> None:
    def names(kind: str) -> Iterator[str]:
        return map(class_name, listed(value, kind) if kind in value else [])

    if any(key.endswith("labels") and key not in _SHAPES for key in value) or (
        value.keys() & {"x", "points"} and not value.keys() & _SHAPES
    ):
        raise ValueError(
            "brush strokes and shapes without their own labels are not read, so export the project as COCO"
        )
    scale = np.array(drawing.shape[::-1]) / 100
    degrees = value.get("rotation", 0)
    for name in names("rectanglelabels"):
        corners = rectangle(value["x"], value["y"], value["x"] + value["width"], value["y"] + value["height"])
        drawing.add_polygons(name, [turned(corners * scale, corners[0] * scale, degrees)])
    for name in names("polygonlabels"):
        drawing.add_polygons(name, [value["points"] * scale])
    for name in names("ellipselabels"):
        centre, radii = scale * (value["x"], value["y"]), scale * (value["radiusX"], value["radiusY"])
        drawing.add_ellipse(name, centre, radii, degrees)
    for name in names("keypointlabels"):
        drawing.add_box(name, scale * (value["x"], value["y"]))
