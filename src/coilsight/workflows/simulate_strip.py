"""Writing simulated coils: an archive to inspect, annotated images to train on, and the truth."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from imagecodecs import PNG, png_encode

from coilsight.errors import InputError
from coilsight.files import PathLike, write_text
from coilsight.geometry import PixelSize, PixelSizeLike
from coilsight.io.annotations.coco import write_coco
from coilsight.io.annotations.dataset import Label, LabelledImage
from coilsight.io.tables import write_table
from coilsight.schema import NO_DEFECT
from coilsight.simulation.strip import DEFAULT_MIX, SECTION_ROWS, VIEWS, DamagedRoll, StripSimulator
from coilsight.simulation.strip_marks import CLASSES, ROLL_MARK
from coilsight.threads import thread_count, thread_map
from coilsight.workflows.arguments import check_output_folder

MAX_PIXELS = 10**11

COSTS = """\
# The ranking of Dupont's pickling line, with holes and roll marks added.
alpha = 0.5
test_size = 1600
groups = [[1, 2, 3], [4, 5, 6], [7, 8]]

# Most severe first.
[families]
damaging = ["pinch_mark", "hole"]
risky = ["skin_lamination", "fold", "roll_mark"]
harmless = ["coil_break", "spot", "shoe_mark", "fleck_scale", "rinsing_stain"]

# true family = { decided family = rank }; rank 1 is the worst mistake.
[order]
damaging = { damaging = 7, risky = 3, harmless = 1 }
risky = { damaging = 4, risky = 7, harmless = 2 }
harmless = { damaging = 5, risky = 6, harmless = 8 }
"""

_SETTINGS_FILE = "simulation.json"
_WRITTEN = ("archive", "training", "truth.csv", "costs.toml", _SETTINGS_FILE)
_FRAME_ROWS = 1024
_TRAINING_MARKS_PER_MPX = 60  # People label the frames that show something, so these are crowded.
_IMAGES_PER_COIL = 4


@dataclass(frozen=True)
class SimulatedStrip:
    """Where `simulate_strip` wrote, and what it put on the archive's coils."""

    archive: Path
    training: Path
    costs: Path
    truth: pl.DataFrame
    coils: list[str]
    pixel_size: PixelSize
    training_labels: int

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        return {
            "archive": str(self.archive),
            "training": str(self.training),
            "costs": str(self.costs),
            "coils": self.coils,
            "pixel_mm": [self.pixel_size.across_mm, self.pixel_size.along_mm],
            "marks": dict(self.truth["class"].value_counts().sort("class").rows()),
            "training_labels": self.training_labels,
        }

    def lines(self) -> list[str]:
        """The result for a terminal."""
        harmless = (self.truth["class"] == NO_DEFECT).sum()
        return [
            f"{self.archive}: {len(self.coils)} coils at {self.pixel_size} a pixel, with "
            f"{len(self.truth) - harmless:,} defects and {harmless:,} harmless marks, listed in truth.csv",
            f"{self.training}: other coils, with {self.training_labels:,} labelled defects",
            f"{self.costs}: costs for the simulated classes",
        ]


def simulate_strip(
    output: PathLike,
    *,
    coils: int = 3,
    length_m: float = 10,
    width_px: int = 1024,
    pixel_size: PixelSizeLike = (0.5, 0.5),
    marks_per_mpx: float = 6,
    harmless_share: float = 0.8,
    roll_mm: float = 420,
    training_images: int = 80,
    backlit: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> SimulatedStrip:
    """Write `archive/<coil>/<side>/`, `truth.csv`, `training/` and `costs.toml` into `output`.

    Every third coil, from the second on, is marked by a damaged roll of `roll_mm` diameter (0 for none).
    With `backlit`, the back-lit view is written too, as the side `both`.
    """
    folder, size = Path(output), PixelSize.of(pixel_size)
    if size is None or not 0 < length_m < np.inf or min(coils, training_images) < 0:
        raise InputError("give a pixel size, a length above 0 m, and counts of 0 or more")
    rows = max(round(length_m * 1000 / size.along_mm), 1)
    sides = dict(zip(VIEWS if backlit else VIEWS[:2], ("top", "bottom", "both"), strict=False))
    if (pixels := (coils * len(sides) * rows + training_images * SECTION_ROWS) * width_px) > MAX_PIXELS:
        raise InputError(f"this would write {pixels:,} pixels; the limit is {MAX_PIXELS:,}")
    plain = StripSimulator(seed, width_px, size, marks_per_mpx, harmless_share)
    rolls = (DamagedRoll(roll_mm, from_m=length_m / 10),) if roll_mm else ()
    strips = {
        f"C{1001 + number}": replace(
            plain, seed=_seed(seed, 0, number), rolls=rolls if number % 3 == 1 else ()
        )
        for number in range(coils)
    }
    _check_folder(folder, overwrite)
    tell, workers = progress or (lambda stage, done: None), thread_count(threads)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as name:
        scratch = Path(name)
        (scratch / "archive").mkdir()
        truths = [plain.truth(0)]
        for number, (coil, strip) in enumerate(strips.items()):
            tell("Simulating coils", number / coils)
            _write_coil(scratch / "archive" / coil, strip, rows, sides, workers)
            truths.append(strip.truth(rows, coil))
        tell("Simulating training images", 0)
        labels = _write_training(scratch / "training", plain, training_images, workers)
        truth = pl.concat(truths)
        result = SimulatedStrip(
            folder / "archive", folder / "training", folder / "costs.toml", truth, list(strips), size, labels
        )
        write_table(truth, scratch / "truth.csv")
        write_text(scratch / "costs.toml", COSTS)
        write_text(scratch / _SETTINGS_FILE, json.dumps({"seed": seed} | result.summary(), indent=1))
        for entry in reversed(_WRITTEN):
            if (folder / entry).exists():
                shutil.move(folder / entry, scratch / f"old {entry}")
            shutil.move(scratch / entry, folder / entry)
    return result


def _check_folder(folder: Path, overwrite: bool) -> None:
    check_output_folder(folder)
    taken = [name for name in _WRITTEN if (folder / name).exists()]
    if taken and _SETTINGS_FILE not in taken:
        raise InputError(f"{folder / taken[0]} exists and was not simulated; choose another folder")
    if taken and not overwrite:
        raise InputError(f"{folder} holds an earlier simulation; give --overwrite, or choose another folder")


def _seed(*purpose: int) -> int:
    return int(np.random.SeedSequence(purpose).generate_state(1, np.uint64)[0])


def _save(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Sensor noise has no repeats to find, so plain Huffman coding is quickest, and no larger.
    path.write_bytes(png_encode(pixels, level=1, strategy=PNG.STRATEGY.HUFFMAN_ONLY, filter=PNG.FILTER.SUB))


def _write_coil(folder: Path, strip: StripSimulator, rows: int, sides: dict[str, str], threads: int) -> None:
    def write(start: int) -> None:
        for view, side in sides.items():
            frame = strip.render(view, start, min(_FRAME_ROWS, rows - start))
            _save(folder / side / f"{start // _FRAME_ROWS + 1:05}.png", frame)

    thread_map(write, range(0, rows, _FRAME_ROWS), threads)


def _write_training(folder: Path, plain: StripSimulator, count: int, threads: int) -> int:
    """Write images from coils of their own, a few to a coil, as COCO. Returns the number of labels."""
    crowded = replace(plain, marks_per_mpx=_TRAINING_MARKS_PER_MPX, mix={**DEFAULT_MIX, ROLL_MARK: 8})

    def write(number: int) -> LabelledImage:
        coil, place = divmod(number, _IMAGES_PER_COIL)
        strip = replace(crowded, seed=_seed(plain.seed, 1, coil))
        view, top = VIEWS[place % 2], place * 17 * SECTION_ROWS
        marks = [mark for mark in strip.marks(top, top + SECTION_ROWS, view) if mark.name != NO_DEFECT]
        labels = tuple(Label(mark.name, mark.row - top, mark.col, *mark.box[2:], mark.mask) for mark in marks)
        path = folder / "images" / f"T{coil + 1:03}_{place + 1}.png"
        _save(path, strip.render(view, top, SECTION_ROWS))
        return LabelledImage(path, (SECTION_ROWS, strip.width_px), labels, f"T{coil + 1:03}")

    images = thread_map(write, range(count), threads)
    named = {f"images/{image.path.name}": image for image in images}
    write_coco(folder / "annotations.json", named, CLASSES, plain.pixel_size)
    return sum(len(image.labels) for image in images)
