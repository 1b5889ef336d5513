"""A simulated line that needs no set-up: three cameras, a specification, and a model trained on the spot."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from coilsight.files import write_text
from coilsight.geometry import PixelSize
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.imaging.findings import Findings
from coilsight.imaging.stream import Stream
from coilsight.io.costs import load_costs
from coilsight.line.settings import LineSettings, read_line
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.matching import Links, fits
from coilsight.recognition.recogniser import Recogniser
from coilsight.schema import NO_DEFECT
from coilsight.simulation.strip import DEFAULT_MIX, SECTION_ROWS, StripSimulator
from coilsight.simulation.strip_marks import ROLL_MARK
from coilsight.threads import thread_count, thread_map
from coilsight.workflows.candidates import BOX
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.simulate_strip import COSTS

PIXEL_SIZE = PixelSize(0.5, 0.5)
FALSE_ALARMS = 0.002
"""The demo model's budget: the share of harmless candidates that may alarm."""

_TRAINING_SEED = 1 << 70
"""Beyond the seed of any coil that the simulator source plays."""
_TRAINING_ROWS = 2 * SECTION_ROWS

_LINE = """\
name = "Demo line"
database = "line.db"
model = "line.model"
spec = "spec.toml"

[alarms]
mill_m = 40

[alarms.actions]
pinch_mark = [{ action = "note" }, { action = "open_stands", confidence = 0.05 }]
hole = "open_stands"
skin_lamination = [{ action = "note" }, { action = "slow_down", length_mm = 60 }]
fold = "slow_down"
roll_mark = "note"
coil_break = "ignore"
spot = "ignore"
shoe_mark = "ignore"
fleck_scale = "ignore"
rinsing_stain = "ignore"
"""

_CAMERA = """
[[cameras]]
name = "{side}"
side = "{side}"
pixel_mm = [0.5, 0.5]

[cameras.source]
kind = "simulator"
width_px = 2048
speed_m_s = 2
frame_rows = 256
coil_m = 24
first_coil = {first_coil}
marks_per_mpx = 0.12
roll_every = 5
"""

_SPEC = """\
name = "Demo panels"
min_coverage = 0.99
other_classes = ["coil_break", "spot", "shoe_mark", "fleck_scale", "rinsing_stain"]

[ignore]
head_m = 0.5
tail_m = 0.5

[[rules]]
name = "No holes or pinch marks"
measure = "count"
where = { class = ["hole", "pinch_mark"] }
max = 0

[[rules]]
name = "Few laminations and folds"
measure = "count"
where = { class = ["skin_lamination", "fold"] }
max = 2

[[rules]]
name = "No run of roll marks"
measure = "count"
where = { class = ["roll_mark"] }
window_m = 10
max = 3
"""


def demo_line(folder: Path, progress: Callable[[str, float], None] | None = None) -> LineSettings:
    """Write the demo's files into an empty `folder`, and return its settings."""
    # So that no coil comes again in a store that outlasts a restart.
    first_coil = int(time.time()) // 10 % 9_000_000 + 1_000_000
    cameras = (_CAMERA.format(side=side, first_coil=first_coil) for side in ("top", "bottom", "backlit"))
    for name, text in {
        "line.toml": _LINE + "".join(cameras),
        "spec.toml": _SPEC,
        "costs.toml": COSTS,
    }.items():
        write_text(folder / name, text)
    model = train_on_simulator(load_costs(folder / "costs.toml"), strips=16, effort=0.25, progress=progress)
    model.save(folder / "line.model")
    return read_line(folder / "line.toml")


def train_on_simulator(
    costs: CostMatrix | None,
    *,
    strips: int,
    effort: float = 1.0,
    false_alarms: float = FALSE_ALARMS,
    progress: Callable[[str, float], None] | None = None,
) -> InspectionModel:
    """A model for simulated strip, from crowded stretches of about 200 marks each that no source ever plays."""
    report = progress or (lambda stage, done: None)
    crowded = StripSimulator(0, 1024, PIXEL_SIZE, 100, mix={**DEFAULT_MIX, ROLL_MARK: 8})

    def labelled(number: int) -> pl.DataFrame:
        report("Simulating strip to train on", number / strips)
        strip, stream = (
            replace(crowded, seed=_TRAINING_SEED + number),
            Stream(pixel_size=PIXEL_SIZE, threads=1),
        )
        found = Findings.join([stream.feed(strip.render("top", 0, _TRAINING_ROWS)), stream.finish()]).defects
        marks = [mark for mark in strip.marks(0, _TRAINING_ROWS, "top") if mark.name != NO_DEFECT]
        boxes = np.array([mark.box for mark in marks]).reshape(-1, 4)
        links = Links.of([fits(found.select(BOX).to_numpy(), boxes, [mark.mask for mark in marks])])
        names = np.array([*(mark.name for mark in marks), NO_DEFECT])[links.labels()]
        return found.with_columns(label=names, strip=number)

    table = pl.concat(thread_map(labelled, range(strips), thread_count()))
    recogniser = Recogniser.fit(
        table,
        table["label"],
        FEATURE_NAMES,
        groups=table["strip"],
        costs=costs,
        false_alarms=false_alarms,
        effort=effort,
        progress=lambda done: report("Training the classifier", done),
    )
    return InspectionModel(EdgeDetector(), recogniser, PIXEL_SIZE)
