"""Reading a folder of annotated images, in whatever formats it holds."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.io.annotations import coco, cvat, label_studio, labelme, masks, run_lengths, voc, yolo
from coilsight.io.annotations.class_names import Aliases, settle_names
from coilsight.io.annotations.dataset import Dataset, LabelledImage
from coilsight.io.annotations.shapes import Sheet
from coilsight.io.annotations.tree import Tree
from coilsight.schema import name_key

GROUPS_FILE = "groups.csv"

_FORMATS = (coco, cvat, label_studio, labelme, voc, yolo, run_lengths, masks)
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-z]+\.\w+$", re.IGNORECASE)


def read_annotations(
    folder: PathLike,
    aliases: Aliases | None = None,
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
    sheets, formats = _read_formats(tree)
    missing = _add_clean(tree, sheets, everything=unlabelled == "clean")
    notes = tree.notes()
    if not sheets:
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
    ordered = [sheets[image] for image in tree.images if image in sheets]
    notes += settle_names(ordered, aliases)
    return replace(_dataset(tree, ordered, group, notes), formats=formats or ("folders",), unlabelled=missing)


def list_images(folder: PathLike, *, group: str | None = None) -> Dataset:
    """Every image under `folder` but the masks, with its size and group. No labels are read."""
    tree = Tree(Path(folder))
    sheets = list(filter(None, (tree.blank_sheet(image, image) for image in tree.images)))
    if not sheets:
        raise InputError("; ".join([f"{folder} holds no images that can be read", *tree.notes()]))
    return _dataset(tree, sheets, group, tree.notes())


def _dataset(tree: Tree, sheets: list[Sheet], group: str | None, notes: list[str]) -> Dataset:
    for note in notes:
        warnings.warn(note, stacklevel=3)
    images = tuple(
        LabelledImage(sheet.image, sheet.shape, tuple(sheet.labels), name, tree.split(sheet.image))
        for sheet, name in zip(sheets, _groups(tree, sheets, group), strict=True)
    )
    files = dict.fromkeys(path for sheet in sheets for path in (sheet.image, sheet.source))
    return Dataset(tree.root, images, pixel_size=tree.pixel_size, notes=tuple(notes), files=tuple(files))


def _read_formats(tree: Tree) -> tuple[dict[Path, Sheet], tuple[str, ...]]:
    """A sheet for each image. The first format to give it labels wins, but masks outline its boxes."""
    sheets: dict[Path, Sheet] = {}
    formats = {}
    for module in _FORMATS:
        for sheet in module.read(tree):
            formats[module.NAME] = True
            if sheet.outside:
                tree.problems["files have shapes outside their image, which were left out"].append(
                    str(sheet.source)
                )
            first = sheets.get(sheet.image)
            if first is None or not first.labels:
                sheets[sheet.image] = sheet
            elif module in (masks, run_lengths):
                _outline(first, sheet)
            elif {label.box for label in sheet.labels} - {label.box for label in first.labels}:
                tree.problems["images are labelled twice, differently"].append(
                    f"{first.source} was used, not {sheet.source}"
                )
    return sheets, tuple(formats)


def _outline(boxes: Sheet, regions: Sheet) -> None:
    """Give each bare box the mask pixels in it: those of its own class, if the masks know that class."""
    for index, label in enumerate(boxes.labels):
        same = [region for region in regions.labels if name_key(region.name) == name_key(label.name)]
        pixels = LabelledImage(boxes.image, boxes.shape, tuple(same or regions.labels)).mask()[label.window]
        if label.mask is None and pixels.any():
            boxes.labels[index] = replace(label, mask=np.array(pixels))


def _add_clean(tree: Tree, sheets: dict[Path, Sheet], *, everything: bool) -> tuple[Path, ...]:
    """Add sheets for the images known to be clean, and return those of which nothing is known."""
    for path in tree.with_suffix(".xml", ".json"):
        empty = path not in tree.xml_files and path not in tree.json_files
        if empty and (sheet := tree.sheet(path, path.stem)):
            sheets.setdefault(sheet.image, sheet)
    missing = []
    for image in tree.images:
        if image in sheets or image in tree.unusable:
            continue
        if not (everything or tree.is_clean(image)):
            missing.append(image)
        elif sheet := tree.blank_sheet(image, image):
            sheets[image] = sheet
    return tuple(missing)


def _groups(tree: Tree, sheets: list[Sheet], column: str | None) -> list[str]:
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
    return [
        listed.get(sheet.image)
        or sheet.group
        or _ROBOFLOW_COPY.sub("", sheet.image.relative_to(tree.root).as_posix())
        for sheet in sheets
    ]
