"""Giving a stream's candidates their class."""

from typing import NamedTuple

import polars as pl

from coilsight.errors import InputError
from coilsight.line.settings import CameraSettings
from coilsight.workflows.inspection_model import HOLE, InspectionModel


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
