"""Exporting labels, or a model's detections, as a COCO folder that annotation tools and `train` read."""

import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coilsight.errors import InputError
from coilsight.files import PathLike, atomic_path
from coilsight.geometry import PixelSize, PixelSizeLike
from coilsight.io.aliases import Aliases
from coilsight.io.annotations.coco import write_coco
from coilsight.io.annotations.dataset import Dataset
from coilsight.io.annotations.folder import list_images, read_annotations
from coilsight.schema import NO_DEFECT
from coilsight.workflows.candidates import pixel_size_of, search_images
from coilsight.workflows.inspection_model import InspectionModel

COCO_FILE = "annotations.json"


@dataclass(frozen=True)
class Export:
    """The COCO file that was written, and what it holds."""

    path: Path
    dataset: Dataset

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        return {"output": str(self.path), **self.dataset.summary()}

    def lines(self) -> list[str]:
        """The result for a terminal."""
        return [self.dataset.describe(), f"Wrote {self.path}, with copies of the images beside it."]


def export(
    source: PathLike,
    output: PathLike,
    *,
    model: InspectionModel | PathLike | None = None,
    min_confidence: float | None = None,
    pixel_size: PixelSizeLike | None = None,
    aliases: Aliases = None,
    unlabelled: str = "skip",
    group: str | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Export:
    """Write `output/annotations.json` and copy the images to `output/images/`.

    The annotations are the labels in the folder `source` or, with a `model`, what it finds in the images
    there, each with its `score`. See `read_annotations` for `aliases`, `unlabelled` and `group`.

    >>> export("new_frames/", "to_correct/", model="line.model", min_confidence=0.2)
    """
    folder, size = Path(output), PixelSize.of(pixel_size)
    tell = progress or (lambda stage, done: None)
    _check_output(Path(source), folder, overwrite)
    if model is None:
        if min_confidence is not None:
            raise InputError("--min-confidence is for a model's detections; give --model, or leave it out")
        dataset = read_annotations(source, aliases, unlabelled=unlabelled, group=group)
        classes, size = dataset.classes, pixel_size_of(dataset.pixel_size, size, dataset.folder)
    else:
        if aliases:
            raise InputError(
                "--alias renames labels, which an export with --model does not read; leave it out"
            )
        model = InspectionModel.load(model)
        classes, size = [name for name in model.classes if name != NO_DEFECT], model.pixel_size_for(size)
        dataset = _detect(list_images(source, group=group), model, min_confidence, threads, tell)
    named, root = {}, dataset.folder
    if all(image.path.is_relative_to(root / "images") for image in dataset.images):
        root /= "images"
    for number, image in enumerate(dataset.images):
        tell("Copying images", number / len(dataset.images))
        name = Path("images", image.path.relative_to(root)).as_posix()
        with atomic_path(folder / name) as scratch:
            shutil.copyfile(image.path, scratch)
        named[name] = image
    write_coco(folder / COCO_FILE, named, classes, size)
    return Export(folder / COCO_FILE, dataset)


def _check_output(source: Path, folder: Path, overwrite: bool) -> None:
    if folder.is_file() or folder.suffix.lower() == ".json":
        raise InputError(f"{folder} names a file; give a folder, which gets {COCO_FILE} and the images")
    ours, theirs = folder.resolve(), source.resolve()
    if ours.is_relative_to(theirs) or theirs.is_relative_to(ours / "images"):
        raise InputError(f"{folder} would mix the copies with the images in {source}; choose another folder")
    if not overwrite and ((folder / COCO_FILE).exists() or (folder / "images").exists()):
        raise InputError(
            f"{folder} already holds images or labels; give --overwrite, or choose another folder"
        )


def _detect(
    dataset: Dataset,
    model: InspectionModel,
    min_confidence: float | None,
    threads: int | None,
    progress: Callable[[str, float], None],
) -> Dataset:
    images, unseen = [], []
    detector = model.detector_for(min_confidence)
    for lot in search_images(dataset.images, detector, model.pixel_size, outlines=True, threads=threads):
        decided, confidence = lot.decide(model, min_confidence, threads)
        for image, span, coverage in zip(lot.images, lot.spans, lot.coverage, strict=True):
            found = (index for index in span if decided[index] != NO_DEFECT)
            labels = (lot.as_label(index, str(decided[index]), float(confidence[index])) for index in found)
            images.append(replace(image, labels=tuple(labels)))
            unseen += [image.path] if coverage < 1 else []
        progress("Inspecting", len(images) / len(dataset.images))
    notes = dataset.notes
    if unseen:
        notes += (
            f"{len(unseen):,} images have gaps, where defects must be added by hand (first: {unseen[0]})",
        )
        warnings.warn(notes[-1], stacklevel=3)
    return replace(dataset, images=tuple(images), formats=("the model found them",), notes=notes)
