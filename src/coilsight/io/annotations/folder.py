"""Reading a folder of annotated images, in whatever formats it holds."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.io.aliases import Aliases
from coilsight.io.annotations import coco, cvat, label_studio, labelme, masks, run_lengths, voc, yolo
from coilsight.io.annotations.class_names import settle_names
from coilsight.io.annotations.dataset import Dataset, LabelledImage
from coilsight.io.annotations.shapes import Drawing
from coilsight.io.annotations.tree import Tree
from coilsight.schema import name_key

GROUPS_FILE = "groups.csv"

_FORMATS = (coco, cvat, label_studio, labelme, voc, yolo, run_lengths, masks)
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-z]+\.\w+$", re.IGNORECASE)


def read_annotations(
    folder: PathLike,
    aliases: Aliases = None,
    *,
    unlabelled: str = "skip",
    group: str | None = None,
) -> Dataset:
    """Read every annotated image under `folder`; the formats are recognised from the files.

    An image is clean if its label file is empty or it lies in a folder such as `good`. One with no label
    file is left out and reported, unless `unlabelled` is "clean" or "error". `aliases` renames classes.
    `group` is the column of `groups.csv` that says which images belong together. Anything doubtful is warned
    of, and is kept in the result's `notes`.

    >>> read_annotations("neu-det/test").images[0].labels[0].name  # doctest: +SKIP
    'crazing'
    """
    if unlabelled not in ("skip", "clean", "error"):
        raise InputError(f"unlabelled must be skip, clean or error, not {unlabelled!r}")
    tree = Tree(Path(folder))
    drawings, formats = _read_formats(tree)
    missing = _add_clean(tree, drawings, everything=unlabelled == "clean")
    notes = tree.notes()
    if not drawings:
        known = ", ".join(module.NAME for module in _FORMATS)
        cause = notes[0] if notes else f"it has {len(tree.images):,} images and no labels in any of {known}"
        raise InputError(f"no annotated images in {folder}: {cause}; give the folder that holds both")
    if missing and unlabelled == "error":
        raise InputError(
            f"{len(missing):,} images have no label file (first: {missing[0]}); label or remove them"
        )
    if missing:
        notes.append(
            f"{len(missing):,} images have no label file, and were left out (first: {missing[0]}); "
            "if they are free of defects, give --unlabelled clean"
        )
    ordered = [drawings[image] for image in tree.images if image in drawings]
    notes += settle_names(ordered, aliases)
    return replace(_dataset(tree, ordered, group, notes), formats=formats or ("folders",), unlabelled=missing)


def list_images(folder: PathLike, *, group: str | None = None) -> Dataset:
    """Every image under `folder` but the masks, with its size and group. No labels are read."""
    tree = Tree(Path(folder))
    drawings = list(filter(None, (tree.blank_drawing(image, image) for image in tree.images)))
    if not drawings:
        raise InputError("; ".join([f"{folder} holds no images that can be read", *tree.notes()]))
    return _dataset(tree, drawings, group, tree.notes())


def _dataset(tree: Tree, drawings: list[Drawing], group: str | None, notes: list[str]) -> Dataset:
    groups = _groups(tree, drawings, group, notes)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    images = tuple(
        LabelledImage(drawing.image, drawing.shape, tuple(drawing.labels), name, tree.split(drawing.image))
        for drawing, name in zip(drawings, groups, strict=True)
    )
    files = dict.fromkeys(path for drawing in drawings for path in (drawing.image, drawing.source))
    return Dataset(tree.root, images, pixel_size=tree.pixel_size, notes=tuple(notes), files=tuple(files))


def _read_formats(tree: Tree) -> tuple[dict[Path, Drawing], tuple[str, ...]]:
    """A drawing for each image. The first format to give it labels wins, but masks outline its boxes."""
    drawings: dict[Path, Drawing] = {}
    formats = {}
    for module in _FORMATS:
        for drawing in module.read(tree):
            formats[module.NAME] = True
            if drawing.outside:
                tree.problems["files have shapes outside their image, which were left out"].append(
                    str(drawing.source)
                )
            first = drawings.get(drawing.image)
            if first is None or not first.labels:
                drawings[drawing.image] = drawing
            elif module in (masks, run_lengths):
                _outline(first, drawing)
            elif {label.box for label in drawing.labels} - {label.box for label in first.labels}:
                tree.problems["images are labelled twice, differently"].append(
                    f"{first.source} was used, not {drawing.source}"
                )
    return drawings, tuple(formats)


def _outline(boxes: Drawing, regions: Drawing) -> None:
    """Give each bare box the mask pixels in it: those of its own class, if the masks know that class."""
    for index, label in enumerate(boxes.labels):
        same = [region for region in regions.labels if name_key(region.name) == name_key(label.name)]
        pixels = LabelledImage(boxes.image, boxes.shape, tuple(same or regions.labels)).mask()[label.window]
        if label.mask is None and pixels.any():
            boxes.labels[index] = replace(label, mask=np.array(pixels))


def _add_clean(tree: Tree, drawings: dict[Path, Drawing], *, everything: bool) -> tuple[Path, ...]:
    """Add drawings for the images known to be clean, and return those of which nothing is known."""
    for path in tree.with_suffix(".xml", ".json"):
        empty = path not in tree.xml_files and path not in tree.json_files
        if empty and (drawing := tree.drawing(path, path.stem)):
            drawings.setdefault(drawing.image, drawing)
    missing = []
    for image in tree.images:
        if image in drawings or image in tree.unusable:
            continue
        if not (everything or tree.is_clean(image)):
            missing.append(image)
        elif drawing := tree.blank_drawing(image, image):
            drawings[image] = drawing
    return tuple(missing)


def _groups(tree: Tree, drawings: list[Drawing], column: str | None, notes: list[str]) -> list[str]:
    """Each image's group: from `groups.csv`, from its label file, or else itself and its augmented copies."""
    listed = {}
    tables = [path for path in tree.files if path.name.lower() == GROUPS_FILE]
    if column and not tables:
        raise InputError(f"to group by '{column}', add {GROUPS_FILE} with the columns image and {column}")
    for path in tables:
        from coilsight.io.tables import read_table

        names = ["image", column or "group"]
        for image, name in read_table(path, required=names, text=names).select(names).drop_nulls().rows():
            listed[tree.find_image(path, image)] = name
    if tables and (unlisted := [drawing.image for drawing in drawings if drawing.image not in listed]):
        notes.append(
            f"{len(unlisted):,} images have no group in {tables[0]}, so validation may part them from their coil "
            f"(first: {unlisted[0]})"
        )
    return [
        listed.get(drawing.image)
        or drawing.group
        or _ROBOFLOW_COPY.sub("", drawing.image.relative_to(tree.root).as_posix())
        for drawing in drawings
    ]
