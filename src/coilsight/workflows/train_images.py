"""Training a model on a folder of images, with whichever detector is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from coilsight.errors import InputError, require_extra
from coilsight.files import PathLike, refuse_overwrite
from coilsight.geometry import PixelSize, PixelSizeLike
from coilsight.io.aliases import Aliases
from coilsight.io.annotations.dataset import Dataset
from coilsight.io.annotations.folder import read_annotations
from coilsight.io.costs import load_costs
from coilsight.io.images import read_frames
from coilsight.recognition.costs import CostMatrix, costs_for
from coilsight.recognition.repeats import fingerprint, repeat_groups
from coilsight.schema import NO_DEFECT
from coilsight.threads import thread_count, thread_map
from coilsight.workflows.arguments import refuse_options
from coilsight.workflows.candidates import pixel_size_of
from coilsight.workflows.crops import is_crops_folder, train_on_crops
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.seen import file_digests
from coilsight.workflows.train_edges import train_edges

DETECTORS = ("learned", "edges")


class Training(Protocol):
    """What every way of training on images returns."""

    @property
    def model(self) -> InspectionModel: ...

    def summary(self) -> dict[str, Any]: ...

    def lines(self) -> list[str]: ...


@dataclass(frozen=True)
class ImageTraining:
    """A detector's training, the images that it used, and where its model was saved."""

    training: Training
    dataset: Dataset
    model: InspectionModel
    output: PathLike | None

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        saved = self.output and str(self.output)
        return {**self.training.summary(), "model": saved, "data": self.dataset.summary()}

    def lines(self) -> list[str]:
        """The result for a terminal."""
        return [self.dataset.describe(), "", *self.training.lines()]


def train_on_images(
    source: PathLike,
    output: PathLike | None = None,
    *,
    detector: str | None = None,
    costs: CostMatrix | PathLike | None = None,
    false_alarms: float | None = None,
    pixel_size: PixelSizeLike | None = None,
    aliases: Aliases = None,
    unlabelled: str = "skip",
    group: str | None = None,
    method: str = "boosted",
    features: Sequence[str] | None = None,
    threshold: float | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Training:
    """Train on annotated images, or on sorted crops, and save the model if `output` is given.

    Args:
        detector: `learned` (the default for annotated images) or `edges`.
        aliases, unlabelled, group: See `read_annotations`.
        method, features, threshold: For the edge detector; without a threshold, one is chosen by cost.
        minutes, steps: How long the learned detector trains.
    """
    if detector not in (None, *DETECTORS):
        raise InputError(f"the detector must be {' or '.join(DETECTORS)}, not '{detector}'")
    matrix, size = load_costs(costs), PixelSize.of(pixel_size)
    shared: dict[str, Any] = {"costs": matrix, "false_alarms": false_alarms, "seed": seed, "threads": threads}
    edge_options = {"features": features, "threshold": threshold}
    length: dict[str, Any] = {
        name: value for name, value in (("minutes", minutes), ("steps", steps)) if value is not None
    }
    if is_crops_folder(source):
        fixed = {
            "pixel_size": size,
            "aliases": aliases,
            "group": group,
            "detector learned": detector == "learned" or None,
        }
        refuse_options(edge_options | length | fixed, "has no meaning for a folder of crops")
        return train_on_crops(source, output, method=method, progress=progress, **shared)
    if detector == "edges":
        refuse_options(length, "has no meaning for --detector edges")
    else:
        classifier = {"method": None if method == "boosted" else method}
        refuse_options(edge_options | classifier, "is for --detector edges, not for the learned detector")
        require_extra("torch", "train", "training the learned detector", "give --detector edges")
    whole = read_annotations(source, aliases, unlabelled=unlabelled, group=group)
    refuse_overwrite(output, *whole.files)
    dataset = whole.for_training()
    if not dataset.classes:
        raise InputError(
            f"the {len(dataset.images):,} images in {source} are all clean; training needs defects"
        )
    costs_for(matrix, [*dataset.classes, NO_DEFECT])  # A class without costs should stop us before the work.
    shared |= {"pixel_size": pixel_size_of(dataset.pixel_size, size, dataset.folder), "progress": progress}
    dataset = _with_repeats_grouped(dataset, threads)
    seen = file_digests([image.path for image in dataset.images])
    training: Training
    if detector == "edges":
        training = train_edges(dataset, method=method, features=features, threshold=threshold, **shared)
    else:
        from coilsight.workflows.train_learned import train_learned

        training = train_learned(dataset, **shared, **length)
    model = replace(training.model, seen=seen)
    if output is not None:
        model.save(output)
    return ImageTraining(training, dataset, model, output)


def _with_repeats_grouped(dataset: Dataset, threads: int | None) -> Dataset:
    """Where the folder names no groups, keep repeated shots of one piece together.

    A stray pair changes nothing, and one huge group means that the images look alike for another reason.
    """
    images = dataset.images
    if len({image.group for image in images}) < len(images):
        return dataset
    prints = thread_map(
        lambda image: fingerprint(next(read_frames(image.path, threads=1))), images, thread_count(threads)
    )
    numbers = repeat_groups(np.array(prints))
    sizes = np.bincount(numbers)
    if len(sizes) > 0.95 * len(images) or sizes.max() > len(images) / 3:
        return dataset
    grouped = tuple(replace(image, group=str(number)) for image, number in zip(images, numbers, strict=True))
    remark = (
        f"They seem to show {len(sizes):,} different pieces; validation keeps the shots of each together."
    )
    return replace(dataset, images=grouped, remarks=(*dataset.remarks, remark))
