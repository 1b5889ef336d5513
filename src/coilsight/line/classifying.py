"""Giving a stream's candidates their class."""

from typing import NamedTuple

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.imaging.features import FEATURE_NAMES, feature_matrix
from coilsight.imaging.findings import Findings
from coilsight.imaging.measuring import SUMS
from coilsight.line.settings import CameraSettings
from coilsight.recognition.recogniser import Recogniser
from coilsight.schema import HOLE
from coilsight.workflows.inspection_model import InspectionModel

_FEATURE_PLACES = {name: place for place, name in enumerate(FEATURE_NAMES)}


class ChosenModel(NamedTuple):
    """The model that a line runs, with its name and its ID among the store's documents."""

    model: InspectionModel
    name: str
    document: str | None


def check_pixels(camera: CameraSettings, model: InspectionModel) -> None:
    """Refuse a model that was trained on other pixels. A back-lit view is not classified."""
    size = camera.pixel_mm
    if camera.side == "both":
        return
    try:
        model.pixel_size_for(size)
    except InputError as error:
        raise InputError(f"camera '{camera.name}': {error}") from error
    if model.pixel_size is None and size.across_mm != size.along_mm:
        raise InputError(f"camera '{camera.name}' has pixels of {size}; train the model with that pixel size")


def classify(candidates: pl.DataFrame, chosen: ChosenModel | None, *, backlit: bool) -> pl.DataFrame:
    """Every candidate with `class` and `confidence`, which stay empty for a front-lit view without a model."""
    if chosen:
        return chosen.model.as_holes(candidates) if backlit else chosen.model.decide(candidates, threads=1)
    name, confidence = (HOLE, 1.0) if backlit else (None, None)
    return candidates.with_columns(
        pl.lit(name, pl.String).alias("class"), confidence=pl.lit(confidence, pl.Float64)
    )


def classes_of(
    findings: Findings, chosen: ChosenModel | None, *, backlit: bool
) -> list[tuple[str | None, float | None]]:
    """The class and confidence that `classify` gives each candidate.

    It runs for every frame, so it builds no table where it can do without: that would take four times as long.
    """
    recogniser = chosen.model.classifier if chosen and not backlit else None
    if not (
        isinstance(recogniser, Recogniser) and all(name in _FEATURE_PLACES for name in recogniser.features)
    ):
        return classify(findings.defects, chosen, backlit=backlit).select("class", "confidence").rows()
    sums = np.concatenate([batch.sums for batch in findings.finished], dtype=SUMS)
    matrix = feature_matrix(sums, findings.origin.aspect)
    values = np.ascontiguousarray(
        matrix[[_FEATURE_PLACES[name] for name in recogniser.features]].T, np.float64
    )
    chances = recogniser.decision.adjust(recogniser.model.probabilities(values, 1))
    decided = recogniser.decision.decide(chances).tolist()
    return [(recogniser.classes[code], float(chances[row, code])) for row, code in enumerate(decided)]
