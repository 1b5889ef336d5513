"""Pictures for a claim: from the store, or cut from the frames that were inspected."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.io.sources import find_coils
from coilsight.io.strips import StripFiles
from coilsight.reports.claim import Claim, Panel
from coilsight.reports.gallery import Picture

MAX_PICTURES = 48
MAX_PANELS = 6
"""Pieces of strip shown for each camera, of `PANEL_ROWS` each."""
PANEL_ROWS = 2048

_MARGIN_PX = 24

_Window = tuple[range, slice]
"""Rows and columns of a strip."""


def stored_pictures(claim: Claim, database: PathLike) -> dict[int, Picture]:
    """The store's pictures of the candidates nearest the claimed metre, by `defect` number."""
    from coilsight.store.store import Store
    from coilsight.workflows.stored_coil import shown_picture

    key = claim.coil["key"]
    with Store(database, create=False) as store:
        pictured = claim.candidates.filter(pl.col("defect").is_in(store.defects.pictured(key)))
        numbers = _nearest(pictured, claim.at_m)["defect"]
        return {number: shown_picture(store.defects.picture(key, number)) for number in numbers}


def frame_pictures(
    claim: Claim, defects: pl.DataFrame, frames: PathLike
) -> tuple[dict[int, Picture], dict[str, list[Panel]]]:
    """Pictures of the nearest candidates by `defect` number, and each camera's strip around the claimed metre.

    `frames` is an archive, or else the frames of this coil's one side. `defects` are those of the whole coil.
    """
    name, length = claim.coil["coil"], claim.coil["length_m"]
    archive = Path(frames, name).is_dir()
    if not archive and claim.coil["sides"] not in ("top", "bottom"):
        raise InputError(f"{frames} has no folder {name}; give the archive that inspect read")
    found = find_coils([frames], coil=name, side=None if archive else claim.coil["sides"], archive=archive)
    strips = {camera: StripFiles(files) for camera, files in found.coils[0].sides.items()}
    rows = max(strip.rows for strip in strips.values())
    along_mm, across_mm = (
        _pixel_mm(defects, *sizes) for sizes in (("length_mm", "height_px"), ("width_mm", "width_px"))
    )
    if not (length and rows) or (along_mm and not math.isclose(along_mm * rows, 1000 * length, rel_tol=1e-3)):
        raise InputError(
            f"the {rows:,} rows in {frames} do not make coil {name}; give the frames that inspect read"
        )
    row_m, aspect = length / rows, across_mm / along_mm if across_mm and along_mm else 1
    shown = _nearest(claim.candidates.drop_nulls(["row", "col", "height_px", "width_px"]), claim.at_m)
    pictures, panels = {}, {}
    for camera, strip in strips.items():
        own = shown.filter(camera=camera)
        windows = [
            _around(box, strip.rows) for box in own.select("row", "col", "height_px", "width_px").rows()
        ]
        spans = _panel_rows(claim, row_m, strip.rows)
        cut = _cut(strip, [*windows, *((span, slice(None)) for span in spans)])
        for number, pixels in zip(own["defect"], cut, strict=False):
            pictures[number] = Picture.of(pixels, pixel_aspect=aspect)
        panels[camera] = [
            Panel(Picture.of(pixels.T, max_px=1100, pixel_aspect=1 / aspect), span, row_m)
            for span, pixels in zip(spans, cut[len(windows) :], strict=True)
        ]
    return pictures, panels


def _nearest(candidates: pl.DataFrame, at_m: float) -> pl.DataFrame:
    return candidates.bottom_k(MAX_PICTURES, by=(pl.col("down_m") - at_m).abs())


def _pixel_mm(defects: pl.DataFrame, size_mm: str, size_px: str) -> float | None:
    return defects.select((pl.col(size_mm) / pl.col(size_px)).median()).item()


def _around(box: Sequence[int], rows: int) -> _Window:
    """A candidate with a margin; of a very long one, its middle."""
    row, col, height, width = box
    reach = min(height, PANEL_ROWS) // 2 + _MARGIN_PX
    middle = min(row + height // 2, rows)
    return range(max(middle - reach, 0), min(middle + reach, rows)), slice(
        max(col - _MARGIN_PX, 0), col + width + _MARGIN_PX
    )


def _panel_rows(claim: Claim, row_m: float, rows: int) -> list[range]:
    reach = MAX_PANELS * PANEL_ROWS // 2
    middle = round(claim.at_m / row_m)
    first = max(round(claim.from_m / row_m), middle - reach)
    stop = min(round(claim.to_m / row_m), middle + reach, rows)
    return [range(start, min(start + PANEL_ROWS, stop)) for start in range(first, stop, PANEL_ROWS)]


def _cut(strip: StripFiles, windows: Sequence[_Window]) -> list[np.ndarray]:
    """The pixels of each window, in one pass that decodes only the frames needed. Unreadable rows are black."""
    cut = [np.zeros((len(rows), len(range(strip.width)[cols])), np.uint16) for rows, cols in windows]
    top = 0
    for band in strip.bands():
        bottom = top + band.rows
        if inside := [i for i, (rows, _) in enumerate(windows) if rows.start < bottom and rows.stop > top]:
            with suppress(InputError):
                pixels = band.read()
                for i in inside:
                    rows, cols = windows[i]
                    first, stop = max(rows.start, top), min(rows.stop, bottom)
                    cut[i][first - rows.start : stop - rows.start] = pixels[first - top : stop - top, cols]
        top = bottom
    return cut
