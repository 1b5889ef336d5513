"""CVAT for images: one XML file for all images, in continuous coordinates."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from coilsight.io.annotations.shapes import Drawing, decode_counts, rectangle, turned
from coilsight.io.annotations.tree import Tree, reading

NAME = "CVAT"


def read(tree: Tree) -> Iterator[Drawing]:
    """A drawing for each `<image>` of each `<annotations>` file."""
    for path, root in tree.xml_files.items():
        if root.tag != "annotations":
            continue
        with reading(path, NAME):
            for image in root.iterfind("image"):
                if drawing := tree.drawing(
                    path, image.attrib["name"], size=(image.get("height"), image.get("width"))
                ):
                    for shape in image:
                        _add(drawing, shape)
                    yield drawing


def _add(drawing: Drawing, shape: Element) -> None:
    def numbers(*keys: str) -> list[float]:
        return [float(part) for key in keys for part in shape.attrib[key].replace(";", ",").split(",")]

    name, degrees = shape.attrib["label"], float(shape.get("rotation", 0))
    if shape.tag == "box":
        corners = rectangle(*numbers("xtl", "ytl", "xbr", "ybr"))
        drawing.add_polygons(name, [turned(corners, corners.mean(axis=0), degrees)])
    elif shape.tag == "polygon":
        drawing.add_polygons(name, [numbers("points")])
    elif shape.tag == "polyline":
        drawing.add_line(name, numbers("points"))
    elif shape.tag == "points":
        for point in np.reshape(numbers("points"), (-1, 2)):
            drawing.add_box(name, point)
    elif shape.tag == "ellipse":
        drawing.add_ellipse(name, numbers("cx", "cy"), numbers("rx", "ry"), degrees)
    elif shape.tag == "mask":
        top, left, height, width = map(int, numbers("top", "left", "height", "width"))
        if height > drawing.shape[0] + 1 or width > drawing.shape[1] + 1:
            raise ValueError(f"a mask of {width} x {height} pixels is larger than {drawing.image.name}")
        # These runs go along the rows of the box, so they decode as its transpose.
        mask, _, skipped = decode_counts(numbers("rle"), (width, height))
        drawing.add_mask(name, mask.T, top + skipped, left)
    elif shape.tag != "tag":  # A tag describes the whole image.
        raise ValueError(f"the shape <{shape.tag}> is not read")
