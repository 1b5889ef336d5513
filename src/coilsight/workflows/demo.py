"""The whole pipeline on simulated coils: simulate, train, inspect, grade and allocate."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, write_text
from coilsight.imaging.detection import detect
from coilsight.io.costs import write_costs
from coilsight.io.images import image_files, read_image
from coilsight.io.specs import write_spec
from coilsight.io.tables import write_table
from coilsight.recognition.costs import CostMatrix
from coilsight.schema import NO_DEFECT
from coilsight.simulation.strip_marks import CLASSES
from coilsight.workflows.allocate import Allocation, allocate
from coilsight.workflows.grade import Grading, grade
from coilsight.workflows.inspect import Inspection, inspect
from coilsight.workflows.simulate_strip import SimulatedStrip, simulate_strip
from coilsight.workflows.train_images import Training, train_on_images

_README = "README.txt"
_CONTENTS = """\
Written by coilsight demo, which replaces these files each time it runs. Everything here is simulated.

report.html        Coil maps and pictures of the defects
grades.html        Each coil's verdict, with the defects that fail it

simulated/         The frames, labelled images of other coils, and the true defects (truth.csv)
costs.csv          What each mistake in classifying costs
line.model         The model, trained on the labelled images under those costs
defects.csv        What inspection found, with coils.csv and gaps.csv
coil-records.csv   The coils with their weights
exposed.toml       A customer's specification, and structural.toml a more lenient one
verdicts.csv       The verdicts under exposed.toml
orders.csv         Two orders, and allocation.csv the coils that they get
"""
_MISS_COSTS = {"hole": 20, "pinch_mark": 20, "skin_lamination": 5, "fold": 5, "roll_mark": 5}
"""What it costs to take one of these for anything else. Every other mistake costs 1."""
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
            _at_most(30, "Laminations and folds", "skin_lamination", "fold"),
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
    simulation: SimulatedStrip
    training: Training
    inspection: Inspection
    grading: Grading
    allocation: Allocation
    seconds: float

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        stages = ("simulation", "training", "inspection", "grading", "allocation")
        results = {stage: getattr(self, stage).summary() for stage in stages}
        return {"folder": str(self.folder), "seconds": round(self.seconds, 1), **results}

    def lines(self) -> list[str]:
        """The result for a terminal."""
        truth, found = self.simulation.truth["class"], self.inspection.summary()
        verdicts = self.grading.verdicts.select("coil", "verdict", "reason").rows()
        plan = self.allocation.table.select("coil", "order", "reason").rows()
        stages = {
            f"1. Simulated {len(self.simulation.coils)} short coils, and lost one camera frame on purpose": [
                f"They have {(truth != NO_DEFECT).sum():,} defects among {(truth == NO_DEFECT).sum():,} harmless marks"
            ],
            "2. Trained a model on labelled images of other coils": [
                f"It learned {len(self.training.model.classes) - 1} classes "
                f"from {self.simulation.training_labels:,} defects"
            ],
            "3. Inspected the coils": [
                f"{found['defects']:,} defects: "
                + ", ".join(f"{n:,} {name}" for name, n in found["classes"].items())
            ],
            f"4. Graded them for '{self.grading.name}'": ["  ".join(row) for row in verdicts],
            f"5. Allocated them to orders, for an expected {self.allocation.value:,.0f}": [
                f"{coil}  goes to {order}" if order else f"{coil}  {reason}" for coil, order, reason in plan
            ],
            f"Done in {self.seconds:.0f} s. Open the pages in a browser; {_README} explains the other files": [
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
    _take_folder(folder)
    shared: dict[str, Any] = {"threads": threads, "progress": progress}
    strip = simulate_strip(
        folder / "simulated",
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

    model, costs, classes = folder / "line.model", folder / "costs.csv", [*CLASSES, NO_DEFECT]
    misses = np.array([[_MISS_COSTS.get(name, 1)] for name in classes])
    write_costs(CostMatrix(classes, misses * CostMatrix.uniform(classes).values), costs)
    training = train_on_images(strip.training, model, detector="edges", costs=costs, **shared)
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
    return Demo(folder, strip, training, inspection, grading, allocation, time.perf_counter() - started)


def _take_folder(folder: Path) -> None:
    """Mark the folder as the demo's before anything else is written, so that even a broken run can be repeated."""
    readme = folder / _README
    ours = readme.is_file() and readme.read_bytes().startswith(b"Written by coilsight demo")
    if not ours and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something other than an earlier demo; give a new folder with -o")
    write_text(readme, _CONTENTS)
