"""Label Studio's own JSON export: a list of tasks, with coordinates in percent of the image."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from coilsight.io.annotations.shapes import Sheet, rectangle, turned
from coilsight.io.annotations.tree import Tree, reading

NAME = "Label Studio"

_UPLOAD_PREFIX = re.compile(r"^.*/[0-9a-f]{8}-")


def read(tree: Tree) -> Iterator[Sheet]:
    """A sheet for each task that somebody finished, from its latest annotation."""
    for path, tasks in tree.json_files.items():
        if not (isinstance(tasks, list) and all(isinstance(t, dict) and "annotations" in t for t in tasks)):
            continue
        with reading(path, f"{NAME} JSON"):
            for task in tasks:
                finished = [item for item in task["annotations"] if not item.get("was_cancelled")]
                address = task["data"].get("image") or next(iter(task["data"].values()), "")
                name = address.split("?d=")[-1].split("?")[0]
                if finished and (sheet := tree.sheet(path, name, _UPLOAD_PREFIX.sub("", name))):
                    for region in finished[-1]["result"]:
                        _add(sheet, region.get("value", {}))
                    yield sheet


def _add(sheet: Sheet, value: dict[str, Any]) -> None:
    scale = np.array(sheet.shape[::-1]) / 100
    degrees = value.get("rotation", 0)
    for name in value.get("rectanglelabels", []):
        corners = rectangle(value["x"], value["y"], value["x"] + value["width"], value["y"] + value["height"])
        sheet.add_polygons(name, [turned(corners * scale, corners[0] * scale, degrees)])
    for name in value.get("polygonlabels", []):
        sheet.add_polygons(name, [value["points"] * scale])
    for name in value.get("ellipselabels", []):
        centre, radii = scale * (value["x"], value["y"]), scale * (value["radiusX"], value["radiusY"])
        sheet.add_ellipse(name, centre, radii, degrees)
    for name in value.get("keypointlabels", []):
        sheet.add_box(name, scale * (value["x"], value["y"]))
    if value.get("brushlabels") or value.get("labels"):
        raise ValueError("brush strokes and separate <Labels> are not read, so export the project as COCO")
