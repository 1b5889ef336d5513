"""Inspecting coils from their files. `inspect_coils` is a pure function whose arguments and result pickle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.geometry import PixelSize
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.finder import Detector
from coilsight.imaging.findings import Findings
from coilsight.imaging.stream import Stream
from coilsight.io.bands import read_ahead
from coilsight.io.images import read_image
from coilsight.io.sources import CoilFiles, as_text
from coilsight.io.strips import StripFiles
from coilsight.reports.inspection import PLACE
from coilsight.schema import GAPS, NO_DEFECT
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.shortlist import Shortlist

BACKLIT = "both"
"""The side of a back-lit view, which looks through the strip."""

_LEAST_PIXELS_TO_READ_AHEAD = 1 << 22
_BATCH_CANDIDATES = 4096
_BATCH_CROP_BYTES = 4 << 20


@dataclass(frozen=True)
class Settings:
    """How to inspect. Crops are kept of `gallery` defects of each class, and of `sample` candidates."""

    detector: Detector
    model: InspectionModel | None = None
    pixel_size: PixelSize | None = None
    min_confidence: float | None = None
    bits: int | None = None
    backlit: bool = False
    calibrations: Mapping[str, Path] = field(default_factory=dict)
    mirrored: tuple[str, ...] = ()
    gallery: int = 0
    sample: int = 0
    threads: int = 1

    def is_backlit(self, camera: str) -> bool:
        return self.backlit or camera == BACKLIT

    def detector_for(self, camera: str) -> Detector:
        """A network knows only the front-lit strip that it was trained on."""
        learned = not isinstance(self.detector, EdgeDetector)
        return EdgeDetector() if learned and self.is_backlit(camera) else self.detector

    @property
    def stretch(self) -> float:
        """A model with no pixel size knows square pixels. It is given those, and lengths get this factor."""
        if self.model and self.pixel_size and self.model.pixel_size is None:
            return self.pixel_size.along_mm / self.pixel_size.across_mm
        return 1.0


class View(NamedTuple):
    """What one camera saw of one coil."""

    coil: str
    camera: str
    backlit: bool
    rows: int
    cols: int
    width_mm: float | None
    coverage: float
    bits: int | None
    threshold: float | None


@dataclass
class Harvest:
    """All that is kept from some coils. Only `defects` grows with the length of the strip."""

    gallery: Shortlist
    sample: Shortlist
    defects: list[pl.DataFrame] = field(default_factory=list)
    gaps: list[pl.DataFrame] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    unread: list[tuple[str, str]] = field(default_factory=list)
    """For each file, or part of one, that could not be inspected: its coil and the cause."""
    rows_read: int = 0
    is_final: bool = True
    """False after a failure that may pass, such as a network drive that did not answer."""

    @classmethod
    def empty(cls, settings: Settings) -> "Harvest":
        return cls(Shortlist(settings.gallery), Shortlist(settings.sample))

    def add_unseen(self, coil: str, camera: str, backlit: bool, reason: str) -> None:
        """Add a view of which not even the length is known, so that its gap has no end."""
        gap = coil, BACKLIT if backlit else camera, 0, None, None, None, reason
        self.gaps.append(pl.DataFrame([gap], GAPS, orient="row"))
        self.views.append(View(coil, camera, backlit, 0, 0, None, 0.0, None, None))

    def merge(self, other: "Harvest") -> None:
        self.gallery.merge(other.gallery)
        self.sample.merge(other.sample)
        self.defects += other.defects
        self.gaps += other.gaps
        self.views += other.views
        self.unread += other.unread
        self.rows_read += other.rows_read
        self.is_final &= other.is_final


def inspect_coils(
    coils: Sequence[CoilFiles], settings: Settings, advance: Callable[[float], None] | None = None
) -> Harvest:
    """Inspect every side of some coils. `advance` is told of each file, or share of one, that is done."""
    inspector = _Inspector(settings, advance or (lambda files: None))
    for coil in coils:
        strips = {camera: StripFiles(frames) for camera, frames in coil.sides.items()}
        length = max(strip.rows for strip in strips.values())
        for camera, strip in strips.items():
            inspector.inspect_view(coil.coil, camera, strip, length, len(coil.sides[camera]))
    inspector.classify_waiting()
    return inspector.harvest


def failed_coil(coil: CoilFiles, settings: Settings, cause: str) -> Harvest:
    """The result for a coil whose inspection broke down: all of it is a gap."""
    harvest = Harvest.empty(settings)
    harvest.is_final = False
    harvest.unread.append((coil.coil, f"coil {coil.coil} failed: {cause}"))
    for camera in coil.sides:
        harvest.add_unseen(coil.coil, camera, settings.is_backlit(camera), f"failed: {cause}")
    return harvest


class _Inspector:
    """Runs streams one after another. Candidates wait in batches, so that small images share one table."""

    def __init__(self, settings: Settings, advance: Callable[[float], None]) -> None:
        self.harvest = Harvest.empty(settings)
        self._settings, self._advance = settings, advance
        self._calibrations = {camera: read_image(path) for camera, path in settings.calibrations.items()}
        self._waiting: list[Findings] = []
        self._candidates = self._crop_bytes = 0

    def inspect_view(self, coil: str, camera: str, strip: StripFiles, length: int, files: int) -> None:
        settings, size = self._settings, self._settings.pixel_size
        backlit = settings.is_backlit(camera)
        side = BACKLIT if backlit else camera
        stream = Stream(
            settings.detector_for(camera),
            pixel_size=size and PixelSize(size.across_mm, size.along_mm / settings.stretch),
            bits=settings.bits,
            backlit=backlit,
            calibration=self._calibrations.get(camera),
            mirrored=camera in settings.mirrored,
            coil=coil,
            side=side,
            camera=camera,
            crops=bool(settings.gallery or settings.sample),
            threads=settings.threads,
        )
        reason = self._feed_files(stream, strip, coil, files)
        self._collect(stream.skip(length - stream.rows, reason))
        self._collect(stream.finish())
        if not length:
            self.harvest.add_unseen(coil, camera, backlit, reason)
            return
        seen = stream.width_mm, stream.coverage, stream.bits, stream.threshold
        self.harvest.views.append(View(coil, camera, backlit, length, strip.width, *seen))

    def _feed_files(self, stream: Stream, strip: StripFiles, coil: str, files: int) -> str:
        """Feed or skip each band, and return the reason why the strip ends where it does."""
        dtype, reason = None, "no frames"
        decoders = self._settings.threads if strip.rows * strip.width > _LEAST_PIXELS_TO_READ_AHEAD else 1
        for band, read in read_ahead(strip.bands(), decoders):
            self._advance(files * band.rows / max(strip.rows, 1))
            try:
                pixels = read()
                dtype = dtype or pixels.dtype
                if pixels.dtype != dtype:
                    raise InputError(f"{band.path} is {pixels.dtype}, unlike the frames before it ({dtype})")
            except InputError as error:
                self.harvest.is_final &= getattr(error.__cause__, "errno", None) is None
                reason = self._note_unread(coil, band.path, str(error))
                self._collect(stream.skip(band.rows, reason))
                continue
            try:
                findings = stream.feed(pixels, keep=True)
            except (
                InputError
            ) as error:  # The settings do not fit this camera, so later frames would fail too.
                self.harvest.is_final = False
                return self._note_unread(coil, band.path, f"{band.path}: {error}")
            self._collect(findings)
            self.harvest.rows_read += band.rows
        return "ends before the other side" if strip.rows else reason

    def _note_unread(self, coil: str, path: Path, cause: str) -> str:
        """Keep the cause for the user, and return it without the folder, which tables should not depend on."""
        self.harvest.unread.append((coil, as_text(cause)))
        return as_text(cause.replace(str(path), path.name))

    def _collect(self, findings: Findings) -> None:
        """Queue findings. The queue is never left empty, so a clean coil still gives a table's columns."""
        if self._waiting and _is_backlit(self._waiting[0]) != _is_backlit(findings):
            self.classify_waiting()
        if findings.finished or findings.gap_list or not self._waiting:
            self._waiting.append(Findings(findings.origin, findings.finished, [], findings.gap_list))
            self._candidates += len(findings)
            self._crop_bytes += sum(
                batch.shapes.crops.pixels.nbytes for batch in findings.finished if batch.shapes
            )
        if self._candidates >= _BATCH_CANDIDATES or self._crop_bytes >= _BATCH_CROP_BYTES:
            self.classify_waiting()

    def classify_waiting(self) -> None:
        """Turn the queue into rows of the tables, keep the few crops that are wanted, and free the rest."""
        if not self._waiting:
            return
        findings, settings, model = Findings.join(self._waiting), self._settings, self._settings.model
        self._waiting, self._candidates, self._crop_bytes = [], 0, 0
        table = findings.defects.with_columns(index=np.arange(len(findings)))
        if settings.sample:
            self.harvest.sample.offer(table.with_columns(group=0, score=_sampling_key(table)), findings.crop)
        if model and _is_backlit(findings):
            table = model.as_holes(table)
        elif model:
            table = model.classify(table, settings.min_confidence, settings.threads)
        if settings.gallery:
            prominence = (
                pl.col("area_px").sqrt() * pl.col("contrast_mean") * (pl.col("confidence") if model else 1)
            )
            offered = table.select(*PLACE, "index", group="class" if model else pl.lit(""), score=prominence)
            self.harvest.gallery.offer(offered.filter(pl.col("group") != NO_DEFECT), findings.crop)
        self.harvest.defects.append(table.drop("index"))
        self.harvest.gaps += [findings.gaps] if findings.gap_list else []


def _is_backlit(findings: Findings) -> bool:
    return findings.origin.side == BACKLIT


def _sampling_key(table: pl.DataFrame) -> pl.Series:
    """The highest keys are a repeatable random sample that favours large candidates, which are rare."""
    uniform = (table.select(PLACE).hash_rows() / 2.0**64).clip(1e-12)
    return uniform.log() / table["area_px"].sqrt()
