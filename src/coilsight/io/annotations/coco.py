"""COCO: one JSON file for many images, with boxes, polygons or run lengths. Also what we export."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from coilsight.files import PathLike, write_text
from coilsight.geometry import PixelSize
from coilsight.io.annotations.dataset import Label, LabelledImage
from coilsight.io.annotations.shapes import Drawing, decode_counts
from coilsight.io.annotations.tree import Tree, class_name, listed, reading

NAME = "COCO"


def read(tree: Tree) -> Iterator[Drawing]:
    """A drawing for each image that a COCO file lists; one without annotations is clean."""
    for path, content in tree.json_files.items():
        if not (isinstance(content, dict) and "images" in content and "annotations" in content):
            continue
        with reading(path, NAME):
            names: dict[str, str] = {}
            for item in content["categories"]:
                if names.setdefault(str(item["id"]), name := class_name(item["name"])) != name:
                    raise ValueError(f"two categories have the id {item['id']}")
            drawings = {}
            for image in content["images"]:
                if str(image["id"]) in drawings:
                    raise ValueError(f"two images have the id {image['id']}")
                drawing = tree.drawing(
                    path, image["file_name"], size=(image.get("height"), image.get("width"))
                )
                drawings[str(image["id"])] = drawing
                if drawing:
                    drawing.group = str(image.get("group") or "")
            for item in listed(content, "annotations"):
                for key, known in (("image_id", drawings), ("category_id", names)):
                    if str(item[key]) not in known:
                        raise ValueError(f"annotation {item.get('id')} has the unlisted {key} {item[key]}")
                if drawing := drawings[str(item["image_id"])]:
                    _add(drawing, names[str(item["category_id"])], item)
            if isinstance(info := content.get("info"), dict) and info.get("pixel_mm"):
                tree.pixel_size = PixelSize.of(info["pixel_mm"])
        yield from filter(None, drawings.values())


def write_coco(
    path: PathLike,
    images: Mapping[str, LabelledImage],
    classes: Sequence[str],
    pixel_size: PixelSize | None = None,
) -> None:
    """Write `images`, keyed by their file names as seen from the COCO file, with masks as run lengths."""
    numbers = {name: number for number, name in enumerate(classes, 1)}
    entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (name, image) in enumerate(images.items(), 1):
        height, width = image.shape
        entries.append(
            {"id": number, "file_name": name, "height": height, "width": width, "group": image.group}
        )
        for label in image.labels:
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": numbers[label.name]}
            annotations.append(ids | _annotation(label, image.shape))
    info: dict[str, Any] = {"description": "Written by coilsight"}
    if pixel_size:
        info["pixel_mm"] = [pixel_size.across_mm, pixel_size.along_mm]
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in numbers.items()]
    content = {"info": info, "licenses": [], "categories": categories}
    write_text(path, json.dumps(content | {"images": entries, "annotations": annotations}))


def _add(drawing: Drawing, name: str, item: dict[str, Any]) -> None:
    outline, before = item.get("segmentation"), len(drawing.labels) + drawing.outside
    if isinstance(outline, dict):
        if tuple(outline["size"]) != drawing.shape:
            raise ValueError(
                f"annotation {item.get('id')} has a mask of another size than {drawing.image.name}"
            )
        counts = outline["counts"]
        drawing.add_mask(
            name, *decode_counts(_unpack(counts) if isinstance(counts, str) else counts, drawing.shape)
        )
    elif outline:
        rings = outline if isinstance(outline[0], list) else [outline]
        if polygons := [ring for ring in rings if np.size(ring) >= 6]:
            drawing.add_polygons(name, polygons)
    if len(drawing.labels) + drawing.outside == before:
        left, top, width, height = map(float, listed(item, "bbox"))
        if 0 < width < 1 and 0 < height < 1 and max(left, top) < 1:
            raise ValueError(f"the bbox {item['bbox']} is in fractions of the image, and must be in pixels")
        drawing.add_box(name, [left, top, left + width, top + height])


def _annotation(label: Label, shape: tuple[int, int]) -> dict[str, Any]:
    item: dict[str, Any] = {
        "bbox": [label.col, label.row, label.width, label.height],
        "area": label.height * label.width,
        "iscrowd": 0,
        "segmentation": [],
    }
    if label.mask is not None:
        cols, rows = np.nonzero(np.diff(label.mask.T, axis=1, prepend=False, append=False))
        changes, repeats = np.unique((cols + label.col) * shape[0] + rows + label.row, return_counts=True)
        # A run that ends at the foot of one column and starts again at the head of the next is one run.
        counts = np.trim_zeros(np.diff(changes[repeats == 1], prepend=0, append=shape[0] * shape[1]), "b")
        item["segmentation"] = {"size": list(shape), "counts": _pack(counts.tolist())}
        item["area"] = int(label.mask.sum())
    if label.score is not None:
        item["score"] = label.score
    return item


def _unpack(text: str) -> list[int]:
    """COCO's compact counts: signed groups of five bits, from the fourth on relative to the last but one."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        value |= (bits & 31) << shift
        shift += 5
        if shift > 60:
            raise ValueError("a mask's run lengths are damaged")
        if not bits & 32:
            value -= (1 << shift) if bits & 16 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _pack(counts: list[int]) -> str:
    """The inverse of `_unpack`."""
    groups = []
    for index, count in enumerate(counts):
        value = count - (counts[index - 2] if index > 2 else 0)
        while not -16 <= value < 16:
            groups.append(value & 31 | 32)
            value >>= 5
        groups.append(value & 31)
    return "".join(chr(bits + ord("0")) for bits in groups)
