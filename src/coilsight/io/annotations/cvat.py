"""CVAT for images: one XML file for all images, in continuous coordinates."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from coilsight.io.annotations.shapes import Sheet, decode_runs, rectangle, turned
from coilsight.io.annotations.tree import Tree, reading

NAME = "CVAT"


def read(tree: Tree) -> Iterator[Sheet]:
    """A sheet for each `<image>` of each `<annotations>` file."""
    for path, root in tree.xml_files.items():
        if root.tag != "annotations":
            continue
        with reading(path, NAME):
            for image in root.iterfind("image"):
                if sheet := tree.sheet(
                    path, image.attrib["name"], size=(image.get("height"), image.get("width"))
                ):
                    for shape in image:
                        _add(sheet, shape)
                    yield sheet


def _add(sheet: Sheet, shape: Element) -> None:
    def numbers(*keys: str) -> list[float]:
        return [float(part) for key in keys for part in shape.attrib[key].replace(";", ",").split(",")]

    name, degrees = shape.attrib["label"], float(shape.get("rotation", 0))
    if shape.tag == "box":
        corners = rectangle(*numbers("xtl", "ytl", "xbr", "ybr"))
        sheet.add_polygons(name, [turned(corners, corners.mean(axis=0), degrees)])
    elif shape.tag == "polygon":
        sheet.add_polygons(name, [numbers("points")])
    elif shape.tag == "polyline":
        sheet.add_line(name, numbers("points"))
    elif shape.tag == "points":
        for point in np.reshape(numbers("points"), (-1, 2)):
            sheet.add_box(name, point)
    elif shape.tag == "ellipse":
        sheet.add_ellipse(name, numbers("cx", "cy"), numbers("rx", "ry"), degrees)
    elif shape.tag == "mask":
        top, left, height, width = map(int, numbers("top", "left", "height", "width"))
        if height > sheet.shape[0] + 1 or width > sheet.shape[1] + 1:
            raise ValueError(f"a mask of {width} x {height} pixels is larger than {sheet.image.name}")
        counts = np.array(numbers("rle"), np.int64)
        # These runs go along the rows of the box, so they decode as its transpose.
        mask, _, skipped = decode_runs((counts.cumsum() - counts)[1::2], counts[1::2], (width, height))
        sheet.add_mask(name, mask.T, top + skipped, left)
