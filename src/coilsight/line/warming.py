"""Running every kernel once before the first frame, since loading or compiling one holds up all threads."""

import numpy as np
import polars as pl

from coilsight.imaging.findings import Findings
from coilsight.imaging.survey import bits_needed
from coilsight.line.classifying import ChosenModel, classify
from coilsight.line.judging import ChosenSpec, for_grading, roll_marks, verdict_for
from coilsight.line.view import Eye

_ROWS, _PERIOD_ROWS = 1024, 120


def warm_up(eye: Eye, model: ChosenModel | None, spec: ChosenSpec | None) -> None:
    """Inspect and grade a made-up strip with a row of spots."""
    camera, stream, blank = eye.camera, eye.new_stream(model), eye.calibration
    bits = camera.bits or (8 if blank is None else bits_needed(blank))
    width_px = 256 if blank is None else blank.shape[1]
    pixels = np.random.default_rng(0).integers(126, 130, (_ROWS, width_px), np.uint16)
    for row in range(40, _ROWS - 40, _PERIOD_ROWS):
        pixels[row : row + 8, width_px // 2 : width_px // 2 + 8] = 20
    if eye.backlit:
        pixels = np.where(pixels < 100, 250, 5).astype(np.uint16)
    pixels = pixels.astype(np.uint8) if bits == 8 else pixels << bits - 8
    found = Findings.join([stream.feed(pixels), stream.flush(), stream.finish()])
    defects = for_grading(classify(found.defects, model, backlit=eye.backlit), spec)
    defects = defects.with_columns(down_m=pl.int_range(pl.len()) + 0.5, cross_mm=pl.lit(100.0))
    roll_marks(defects.with_columns(pl.lit("mark").alias("class")))
    if spec:
        facts = {"length_m": 1000.0, "width_mm": 1000.0, "sides": "both", "coverage": 1.0}
        verdict_for(defects.with_columns(pl.col("down_m") + 500), facts, [], spec)
