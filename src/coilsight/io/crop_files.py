"""Crop files: PNG pictures that carry their own measurements, so they can be renamed, moved and merged."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin
from pydantic import BaseModel, ValidationError

from coilsight.errors import InputError
from coilsight.io.bands import decoding

_KEY = "coilsight-crop"


class CropRecord(BaseModel):
    """Where a candidate was, the settings that found it, and its features."""

    coil: str
    camera: str
    box: tuple[int, int, int, int]
    detector: dict[str, bool | int | float | None]
    pixel_mm: tuple[float, float] | None
    features: dict[str, float]


def write_crop(path: Path, picture: np.ndarray, record: CropRecord) -> None:
    """Save a uint8 grey or RGB picture with its record."""
    info = PngImagePlugin.PngInfo()
    info.add_text(_KEY, json.dumps(record.model_dump()))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path, "PNG", pnginfo=info, compress_level=1)


def read_crop(path: Path) -> CropRecord | None:
    """The record in a crop file; None for any other file."""
    with decoding(path), path.open("rb") as file:
        if file.read(4) != b"\x89PNG":
            return None
        file.seek(0)
        text = PngImagePlugin.PngImageFile(file).info.get(_KEY)
    try:
        return None if text is None else CropRecord.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"the measurements in {path} are damaged; delete that crop") from error
