"""A start without labels: candidates sorted into folders of look-alikes, and a model from those folders."""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image, ImageColor, ImageFilter

from coilsight.errors import InputError
from coilsight.files import PathLike, write_text
from coilsight.geometry import PixelSize
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.io.costs import load_costs
from coilsight.io.crop_files import CropRecord, read_crop, write_crop
from coilsight.io.images import image_files
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.recogniser import Recogniser
from coilsight.reports.costs_text import decision_lines, decision_summary
from coilsight.reports.gallery import Picture
from coilsight.reports.inspection import PLACE
from coilsight.reports.page import PALETTE
from coilsight.schema import NO_DEFECT, name_key
from coilsight.threads import thread_map
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.shortlist import Shortlist, crop_picture

_README = "README.txt"
_MOST_FOLDERS = 40
_PICTURE_PX = 160
_LEAST_COILS_TO_SPLIT = 3
_UNNAMED = re.compile(r"group-\d+", re.IGNORECASE)
_COPY_NUMBER = re.compile(r" \(\d+\)$")

_INSTRUCTIONS = """\
Each folder holds candidates that look alike, the most typical first.

1. Rename each folder after its class, or move it into a folder of that name.
   Harmless marks go under "none". Folders "scratch" and "scratch (2)" are one class.
2. Move misfits to the right folder, or delete them. Do not edit the pictures: each holds its measurements.
3. Run: coilsight train THIS_FOLDER -o line.model

Folders that are still named group-NN are left out.
"""


@dataclass(frozen=True)
class CropTraining:
    """A model trained on sorted crops, with the crops of each class and the number that were left out."""

    model: InspectionModel
    output: Path | None
    counts: dict[str, int]
    left_out: int
    coils_kept_whole: bool

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        return {
            "model": self.output and str(self.output),
            "detector": "edges",
            "crops": self.counts,
            "left_out": self.left_out,
            "coils_kept_whole": self.coils_kept_whole,
            **decision_summary(self.model.decision),
        }

    def lines(self) -> list[str]:
        """The result for a terminal."""
        classes = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        lines = [f"Trained on {sum(self.counts.values()):,} crops: {classes}"]
        if not self.coils_kept_whole:
            lines.append(
                "They come from too few coils to test on unseen ones, so these figures are optimistic."
            )
        return [*lines, *decision_lines(self.model.decision)]


def write_crops(
    folder: Path, sample: Shortlist, detector: EdgeDetector, pixel_size: PixelSize | None, threads: int
) -> None:
    """Write a sample of candidates into `folder/group-NN/`, with instructions."""
    features = sample.rows.select(FEATURE_NAMES)
    groups, ranks = look_alikes(features.to_numpy())
    places = sample.rows.select(PLACE).rows()

    def write(index: int) -> None:
        coil, camera, *box = places[index]
        record = CropRecord(
            coil=coil,
            camera=camera,
            box=tuple(box),
            detector=asdict(detector),
            pixel_mm=astuple(pixel_size) if pixel_size else None,
            features=features.row(index, named=True),
        )
        # The rank is unique in the whole sample, so moving a crop never replaces another.
        name = re.sub(r"[^\w-]", "_", f"{ranks[index] + 1:04}_{coil[:40]}_{camera}_row{box[0]}")
        picture = _outlined(crop_picture(sample.crops[index], pixel_size))
        write_crop(folder / f"group-{groups[index] + 1:02}" / f"{name}.png", picture, record)

    thread_map(write, range(len(places)), threads)
    write_text(folder / _README, _INSTRUCTIONS)


def look_alikes(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, the largest first, and its rank by group and then by how typical it is of it.

    There are more groups than classes: two folders are quick to merge, but a mixed one is slow to sort.
    """
    from scipy.stats import rankdata
    from sklearn.cluster import KMeans

    # Ranks put every feature on one scale, whatever its unit and outliers.
    points = rankdata(features, axis=0) / len(features)
    count = min(round(np.sqrt(len(points))), _MOST_FOLDERS, len(np.unique(points, axis=0)))
    distances = KMeans(count, n_init=3, random_state=0).fit_transform(points)
    nearest = distances.argmin(axis=1)
    groups = np.argsort(np.argsort(-np.bincount(nearest), kind="stable"))[nearest]
    return groups, np.argsort(np.lexsort((distances.min(axis=1), groups)))


def is_crops_folder(source: PathLike) -> bool:
    """Whether a folder holds crops that `inspect --crops` wrote, by the first files of each subfolder."""
    for folder in _subfolders(Path(source)):
        for path in image_files(folder, recursive=True)[:3]:
            with suppress(InputError):
                if read_crop(path):
                    return True
    return False


def train_on_crops(
    source: PathLike,
    output: PathLike | None = None,
    *,
    costs: CostMatrix | PathLike | None = None,
    false_alarms: float | None = None,
    method: str = "boosted",
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> CropTraining:
    """Train an edge-detector model on crops, each of the class that its folder in `source` is named after."""
    tell, root = progress or (lambda stage, done: None), Path(source)
    if (root / "crops" / _README).exists():  # The whole output of `inspect` was given.
        root /= "crops"
    matrix = load_costs(costs)
    records, labels, left_out = _read_sorted(root)
    first = records[0]
    if any((record.detector, record.pixel_mm) != (first.detector, first.pixel_mm) for record in records):
        raise InputError(
            f"the crops in {root} were made with different thresholds or pixel sizes; keep one kind"
        )
    if any(not record.features.keys() >= set(FEATURE_NAMES) for record in records):
        raise InputError(f"crops in {root} were measured by another version; run inspect --crops again")
    if NO_DEFECT not in labels:
        warnings.warn(f"{root} has no folder 'none', so every candidate will count as a defect", stacklevel=2)
    coils = [record.coil for record in records]
    by_coil = len(set(coils)) >= _LEAST_COILS_TO_SPLIT
    recogniser = Recogniser.fit(
        pl.DataFrame([record.features for record in records]),
        labels,
        FEATURE_NAMES,
        groups=coils if by_coil else None,
        costs=matrix,
        false_alarms=false_alarms,
        method=method,
        seed=seed,
        threads=threads,
        progress=lambda done: tell("Training", done),
    )
    detector = EdgeDetector(**first.detector)  # type: ignore[arg-type]
    model = InspectionModel(detector, recogniser, PixelSize.of(first.pixel_mm))
    if output is not None:
        model.save(output)
    return CropTraining(
        model,
        None if output is None else Path(output),
        dict(Counter(labels).most_common()),
        left_out,
        by_coil,
    )


def _subfolders(root: Path) -> list[Path]:
    return sorted(path for path in root.glob("[!.]*") if path.is_dir())


def _read_sorted(root: Path) -> tuple[list[CropRecord], list[str], int]:
    """Each candidate in a named folder once, its class, and how many pictures were left out."""
    spellings = {NO_DEFECT: NO_DEFECT}
    found: dict[tuple[Any, ...], tuple[CropRecord, str, Path]] = {}
    unnamed, foreign = len(image_files(root)), []
    for folder in _subfolders(root):
        paths = image_files(folder, recursive=True)
        if _UNNAMED.fullmatch(name := _COPY_NUMBER.sub("", folder.name).strip()):
            unnamed += len(paths)
            continue
        label = spellings.setdefault(name_key(name), name)
        for path in paths:
            if (record := read_crop(path)) is None:
                foreign.append(path)
                continue
            key = (record.coil, record.camera, record.box, *record.features.values())
            _, earlier, twin = found.setdefault(key, (record, label, path))
            if earlier != label:
                raise InputError(f"{twin} and {path} are the same candidate in two classes; delete one")
    if len(classes := {label for _, label, _ in found.values()}) < 2:
        raise InputError(
            f"{root} has crops of {len(classes)} named classes, and training needs 2; "
            "rename the group-NN folders after their classes, with 'none' for harmless marks"
        )
    if unnamed:
        warnings.warn(
            f"{unnamed:,} crops are in no folder that is named after a class, and were left out", stacklevel=3
        )
    if foreign:
        warnings.warn(
            f"{len(foreign):,} pictures such as {foreign[0]} hold no measurements, and were left out",
            stacklevel=3,
        )
    return (
        [entry[0] for entry in found.values()],
        [entry[1] for entry in found.values()],
        unnamed + len(foreign),
    )


def _outlined(picture: Picture) -> np.ndarray:
    """An RGB picture, enlarged for a file manager's thumbnails, with a thin line around the candidate."""
    size = round(_PICTURE_PX * min(picture.aspect, 1)), round(_PICTURE_PX / max(picture.aspect, 1))
    shown = np.array(Image.fromarray(picture.grey).resize(size, Image.Resampling.BILINEAR).convert("RGB"))
    if picture.mask is not None:
        mask = Image.fromarray(picture.mask * np.uint8(255)).resize(size, Image.Resampling.BOX)
        grown = np.asarray(mask.filter(ImageFilter.MaxFilter(3))) > 0
        shown[grown & (np.asarray(mask) == 0)] = ImageColor.getrgb(PALETTE[0])
    return shown
