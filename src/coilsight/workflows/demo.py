"""The whole pipeline on simulated coils: simulate, train, inspect, grade and allocate."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.imaging.detection import detect
from coilsight.io.images import image_files, read_image
from coilsight.io.specs import write_spec
from coilsight.io.tables import write_table
from coilsight.workflows.allocate import Allocation, allocate
from coilsight.workflows.grade import Grading, grade
from coilsight.workflows.inspect import Inspection, inspect
from coilsight.workflows.simulate_strip import simulate_strip
from coilsight.workflows.train_images import Training, train_on_images

_SIMULATED = "simulated"
_COILS, _LENGTH_M, _TRAINING_IMAGES = 5, 8, 80
_WEIGHT_T = 20.0
"""Each simulated coil is a short sample that stands for a whole one of this weight."""


def _at_most(most: int, name: str, *classes: str) -> dict[str, Any]:
    return {"name": name, "measure": "count", "where": {"class": list(classes)}, "max": most}


_SPECS = {
    "exposed.toml": {
        "name": "Exposed panels",
        "min_coverage": 0.99,
        "rules": [
            _at_most(2, "Holes", "hole"),
            _at_most(2, "Roll marks", "roll_mark"),
            _at_most(20, "Laminations and folds", "skin_lamination", "fold"),
        ],
    },
    "structural.toml": {
        "name": "Structural parts",
        "min_coverage": 0.99,
        "rules": [_at_most(4, "Holes", "hole")],
    },
}
_ORDERS = pl.DataFrame(
    [("Shelving", "structural.toml", 40, 620), ("Car doors", "exposed.toml", 40, 900)],
    ["order", "spec", "tonnes", "price_per_t"],
    orient="row",
)


@dataclass(frozen=True)
class Demo:
    """The result of each stage, and the folder that holds all their files."""

    folder: Path
    training: Training
    inspection: Inspection
    grading: Grading
    allocation: Allocation
    seconds: float

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        stages = ("training", "inspection", "grading", "allocation")
        results = {stage: getattr(self, stage).summary() for stage in stages}
        return {"folder": str(self.folder), "seconds": round(self.seconds, 1), **results}

    def lines(self) -> list[str]:
        """The result for a terminal."""
        placed = self.allocation.table.drop_nulls("order").select("coil", "order").rows()
        stages = {
            f"Trained a model on simulated images: {self.folder / 'line.model'}": [
                f"Classes: {', '.join(self.training.model.classes)}"
            ],
            "Inspected other simulated coils, one with a lost frame": self.inspection.lines()[:2],
            "Graded them": self.grading.lines(),
            "Allocated them to orders": [
                *(f"{coil} goes to {order}" for coil, order in placed),
                *self.allocation.lines(),
            ],
            f"Done in {self.seconds:.0f} s. Open these in a browser": [
                str(self.folder / page) for page in ("report.html", "grades.html")
            ],
        }
        return [
            line for title, lines in stages.items() for line in (title, *(f"  {text}" for text in lines), "")
        ][:-1]


def demo(
    output: PathLike = "coilsight-demo",
    *,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Demo:
    """Run every stage on simulated coils, in a folder that is new, empty or an earlier demo's.

    Every input is left there as an example: images, labels, costs, specifications and orders.
    """
    started, folder = time.perf_counter(), Path(output)
    if folder.exists() and not (folder / _SIMULATED).is_dir() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something other than an earlier demo; give a new folder with -o")
    shared: dict[str, Any] = {"threads": threads, "progress": progress}
    strip = simulate_strip(
        folder / _SIMULATED,
        coils=_COILS,
        length_m=_LENGTH_M,
        training_images=_TRAINING_IMAGES,
        overwrite=True,
        **shared,
    )
    frames = image_files(strip.archive / strip.coils[2] / "bottom")
    frames[len(frames) // 2].unlink()

    if progress:
        progress("Compiling the detector, on the first run only", 0)
    detect(read_image(frames[0]))

    model = folder / "line.model"
    training = train_on_images(strip.training, model, detector="edges", costs=strip.costs, **shared)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*frame lost")  # On purpose, and the result says so.
        inspection = inspect(strip.archive, folder, archive=True, model=model, overwrite=True, **shared)

    coils, orders = folder / "coil-records.csv", folder / "orders.csv"
    write_table(inspection.coils.with_columns(weight_t=_WEIGHT_T), coils)
    write_table(_ORDERS, orders)
    for name, spec in _SPECS.items():
        write_spec(folder / name, spec)
    grading = grade(
        folder,
        folder / "exposed.toml",
        folder / "verdicts.csv",
        coils=coils,
        report=folder / "grades.html",
        **shared,
    )
    allocation = allocate(folder, orders, folder / "allocation.csv", coils=coils, model=model, **shared)
    return Demo(folder, training, inspection, grading, allocation, time.perf_counter() - started)
