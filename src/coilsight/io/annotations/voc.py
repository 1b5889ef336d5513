"""Pascal VOC: an XML file for each image. Pixels count from 1, and a box includes its last pixel."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from coilsight.io.annotations.shapes import Drawing
from coilsight.io.annotations.tree import Tree, reading

NAME = "Pascal VOC"


def read(tree: Tree) -> Iterator[Drawing]:
    """A drawing for each `<annotation>` file."""
    for path, root in tree.xml_files.items():
        if root.tag != "annotation":
            continue
        with reading(path, NAME):
            size = root.findtext("size/height", "").strip(), root.findtext("size/width", "").strip()
            # The file's own name comes first: <filename> goes stale when images are renamed.
            if drawing := tree.drawing(path, path.stem, root.findtext("filename", ""), size=size):
                for item in root.iter("object"):
                    left, right = sorted(_number(item, tag) for tag in ("xmin", "xmax"))
                    top, bottom = sorted(_number(item, tag) for tag in ("ymin", "ymax"))
                    drawing.add_box(_text(item, "name"), [left - 1, top - 1, right, bottom])
                yield drawing


def _number(item: Element, tag: str) -> float:
    return float(_text(item, f"bndbox/{tag}").replace(",", "."))


def _text(item: Element, tag: str) -> str:
    if not (text := item.findtext(tag, "").strip()):
        raise ValueError(f"an <object> has no {tag}")
    return text
