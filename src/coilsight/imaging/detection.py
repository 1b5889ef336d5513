"""Finding defects in arrays, in one call."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from coilsight.errors import CoverageWarning, InputError
from coilsight.geometry import PixelSizeLike
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.edge_pass import REACH_ROWS
from coilsight.imaging.finder import Detector
from coilsight.imaging.findings import Findings
from coilsight.imaging.frames import Frame, Optics, grey_rows
from coilsight.imaging.rows import Pixels, Rows
from coilsight.imaging.stream import Stream
from coilsight.imaging.survey import Surveyor


def detect(
    frames: Pixels | Iterable[Pixels | Frame],
    *,
    threshold: float | None = None,
    flat_field: bool = True,
    pixel_size: PixelSizeLike | None = None,
    bits: int | None = None,
    backlit: bool = False,
    calibration: ArrayLike | None = None,
    threads: int | None = None,
) -> pl.DataFrame:
    """Find and measure the defects on one strip with the edge detector.

    Args:
        frames: One grey image (rows, columns) of uint8 or uint16, or the strip's frames in order.
        threshold: The least edge strength in grey levels. By default it follows the strip's own noise.
        flat_field: Follow light, strip edges and gaps. If false, every pixel is searched as it is.
        pixel_size, bits, backlit, calibration, threads: As for `Stream`.

    Returns:
        The defect table, by row and then column. A `CoverageWarning` says if any strip was skipped.

    Example:
        >>> strip = np.full((500, 800), 120, np.uint8)
        >>> strip[100:110, 300:320] = 60
        >>> detect(strip).select("row", "col", "height_px", "width_px").row(0)
        (99, 299, 12, 22)
    """
    stream = Stream(
        EdgeDetector(threshold, flat_field=flat_field),
        pixel_size=pixel_size,
        bits=bits,
        backlit=backlit,
        calibration=calibration,
        threads=threads,
    )
    if isinstance(frames, np.ndarray) and (frames.ndim != 3 or frames.shape[2] <= 4):
        frames = [frames]
    if isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
        raise InputError(f"detect takes arrays, not {type(frames).__name__}; use inspect for files")
    # An iterator may refill one buffer; a sequence's frames stay as they are.
    parts = (
        [stream.feed_all(frames)] if isinstance(frames, Sequence | np.ndarray) else map(stream.feed, frames)
    )
    findings = Findings.join([*(part for part in parts if part.finished or part.gap_list), stream.finish()])
    if gaps := findings.gap_list:
        reasons = ", ".join(dict.fromkeys(gap.reason for gap in gaps))
        warnings.warn(
            f"{1 - stream.coverage:.1%} of the strip was not inspected, first at row {gaps[0].from_row} ({reasons})",
            CoverageWarning,
            stacklevel=2,
        )
    return findings.in_strip_order().defects


def stages(
    image: ArrayLike, detector: Detector | None = None, *, bits: int | None = None, backlit: bool = False
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Masks of an image's edges and of its regions, to tune by. Only the edge detector has edges."""
    pixels, detector = grey_rows(image), detector or EdgeDetector()
    stream = Stream(detector, bits=bits, backlit=backlit, crops=True)
    findings = Findings.join([stream.feed(pixels), stream.finish()])
    edges, regions = np.zeros((2, *pixels.shape), np.bool_)
    for index in range(len(findings)):
        for row, start, stop in findings.runs(index).tolist():
            regions[row, start:stop] = True

    if isinstance(detector, EdgeDetector):
        height, width = pixels.shape
        corrected = Optics(bits=bits, backlit=backlit, calibration=None).correct(pixels)
        rows = Rows.empty(0, np.zeros(width, pixels.dtype)).extended([corrected], [np.zeros(height)])
        surveyor = Surveyor(rows.like, bits=bits, flat_field=detector.flat_field, backlit=backlit)
        for start in range(0, height, detector.block_rows):
            block = surveyor.survey(rows, start, min(start + detector.block_rows, height))
            words = np.ascontiguousarray(detector.edges(block)[REACH_ROWS:-REACH_ROWS], "<u8")
            edges[start : block.stop] = np.unpackbits(words.view(np.uint8), 1, width, "little")
    return edges, regions
