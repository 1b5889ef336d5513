"""Gathering the pictures and settings that the inspection report shows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.imaging.detection import stages
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.frames import Optics
from coilsight.io.images import read_image
from coilsight.io.sources import CoilFiles
from coilsight.io.strips import StripFiles
from coilsight.reports.gallery import Picture
from coilsight.reports.inspection import PLACE, Illustrations, Stages, rank_coils
from coilsight.reports.text import number
from coilsight.threads import thread_map
from coilsight.workflows.inspect_coils import Harvest, Settings, View
from coilsight.workflows.shortlist import crop_picture

_SHEET_IMAGES = 24
_SHEET_PIXELS = 1 << 25
"""The images that are shown whole are read again, and have at most this many pixels together."""

_SHEET_MAX_ASPECT = 4
_STAGE_ROWS, _STAGE_COLS = 320, 440


def illustrate(
    harvest: Harvest,
    defects: pl.DataFrame,
    coils: pl.DataFrame,
    files: Sequence[CoilFiles],
    settings: Settings,
) -> Illustrations:
    """The gallery's crops, whole images if every coil is one image, and a piece of strip at each stage."""
    by_name = {coil.coil: coil for coil in files}
    places = harvest.gallery.rows.select(PLACE).rows() if harvest.gallery.crops else []
    pictures = (crop_picture(crop, settings.pixel_size) for crop in harvest.gallery.crops)
    return Illustrations(
        dict(zip(places, pictures, strict=True)),
        _whole_images(rank_coils(defects, coils), by_name, settings),
        _stages(harvest, places, by_name, settings),
    )


def describe_settings(
    settings: Settings, views: Sequence[View], sources: Sequence[Path], model: str
) -> dict[str, str]:
    """What was asked for and what was inferred, in words."""
    detector = settings.detector
    if not isinstance(detector, EdgeDetector):
        finding = "learned"
    elif detector.threshold is not None:
        finding = f"edges; threshold {detector.threshold:g} grey levels"
    else:
        finding = (
            f"edges; threshold {_span([view.threshold for view in views])} grey levels, set from the noise"
        )
    described = {
        "Source": ", ".join(map(str, sources[:3]))
        + (f" and {len(sources) - 3:,} more" if sources[3:] else ""),
        "Detector": finding,
        "Model": model or "none, so defects are not classified",
        "Pixel size": f"{settings.pixel_size}, across by along" if settings.pixel_size else "not given",
        "Bit depth": _span([view.bits for view in views]) + ("" if settings.bits else ", inferred"),
        "Least confidence": "" if settings.min_confidence is None else f"{settings.min_confidence:g}",
        "Calibration": ", ".join(sorted({str(path) for path in settings.calibrations.values()})),
        "Mirrored": ", ".join(settings.mirrored),
        "Back-lit": ", ".join(sorted({view.camera for view in views if view.backlit})),
    }
    return {name: value for name, value in described.items() if value}


def _span(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    ends = dict.fromkeys(number(end(known, default=None)) for end in (min, max))
    return " to ".join(ends)


def _whole_images(
    ranked: pl.DataFrame, files: dict[str, CoilFiles], settings: Settings
) -> dict[str, Picture]:
    ranked = ranked.filter(pl.col("rows") > 0)
    paths = [[frame.path for side in files[coil].sides.values() for frame in side] for coil in ranked["coil"]]
    count = min(_SHEET_IMAGES, len(ranked), _SHEET_PIXELS // max(ranked["rows"] * ranked["cols"], default=1))
    is_strip = (ranked["rows"] > _SHEET_MAX_ASPECT * ranked["cols"]).any()
    if is_strip or any(len(frames) > 1 for frames in paths):
        return {}
    size = settings.pixel_size
    aspect = size.across_mm / size.along_mm if size else 1

    def picture(place: int) -> Picture | None:
        try:
            return Picture.of(
                read_image(paths[place][0]), max_px=1100 if count < 9 else 500, pixel_aspect=aspect
            )
        except InputError:  # The gaps table names it.
            return None

    places = np.linspace(0, len(ranked) - 1, count).round().astype(int).tolist()
    pictures = zip(ranked["coil"][places], thread_map(picture, places, settings.threads), strict=True)
    return {coil: picture for coil, picture in pictures if picture}


def _stages(
    harvest: Harvest, places: list[tuple], files: dict[str, CoilFiles], settings: Settings
) -> Stages | None:
    """The strip around the most prominent defect or, if there is none, in the middle of the first coil."""
    middles = ((view.coil, view.camera, 0, 0, view.rows, view.cols) for view in harvest.views if view.rows)
    coil, camera, row, col, height, width = places[0] if places else next(middles)
    if not (read := StripFiles(files[coil].sides[camera]).read_around(row + height // 2, _STAGE_ROWS)):
        return None
    top, pixels = read
    bits = next(view.bits for view in harvest.views if (view.coil, view.camera) == (coil, camera))
    bits = bits if pixels.dtype == np.uint16 else None
    if blank := settings.calibrations.get(camera):
        pixels = Optics(bits=bits, backlit=False, calibration=read_image(blank)).correct(pixels)
    detector = settings.detector_for(camera)
    edges, regions = stages(pixels, detector, bits=bits, backlit=settings.is_backlit(camera))
    left = max(min(col + (width - _STAGE_COLS) // 2, pixels.shape[1] - _STAGE_COLS), 0)
    window = np.s_[:, left : left + _STAGE_COLS]
    return Stages(
        Picture.of(pixels[window], max_px=_STAGE_COLS),
        edges[window] if isinstance(detector, EdgeDetector) else None,
        regions[window],
        f"{coil}, {camera}, from row {top:,} and column {left:,}",
    )
