"""One camera's view of one coil: rows in; alarms at once, and defects and gaps a few times a second."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.finder import Detector
from coilsight.imaging.findings import Findings, Gap
from coilsight.imaging.frames import Frame
from coilsight.imaging.stream import Stream
from coilsight.imaging.survey import CONTEXT_ROWS
from coilsight.line.across import Across
from coilsight.line.actions import may_alarm, suspects
from coilsight.line.alarms import AlarmBoard, Sighting
from coilsight.line.classifying import ChosenModel, classes_of, classify
from coilsight.line.coil import Found, RunningCoil
from coilsight.line.settings import CameraSettings, LineSettings
from coilsight.store.defects import DISCARDED

DISCARDED_SAMPLE = 100
"""Of the candidates that are surely harmless, about this many for each camera and coil are kept for review."""

_HAND_IN_S = 0.3
"""A table costs as much for one candidate as for a hundred, so they wait this long. Alarms never do."""
_PAUSE_S = 0.035
"""A stream searches whole blocks. Rows that have waited this long for their block to fill are looked at now."""
_STANDING_S = 1.0
"""After this long without a frame, a defect that the last frame may have cut short is judged as it is."""
_SURELY_LONG_ROWS = 512
_NEIGHBOUR_LAG_M = 2.0

_log = logging.getLogger(__name__)


@dataclass
class Shared:
    """What all cameras of a line have in common."""

    settings: LineSettings
    board: AlarmBoard
    latencies_s: deque[float]
    model: ChosenModel | None = None


@dataclass(frozen=True, eq=False)
class Eye:
    """What stays the same for one camera from coil to coil."""

    camera: CameraSettings
    shared: Shared
    across: Across
    calibration: np.ndarray | None
    threads: int
    ended_gaps: deque[Gap] = field(default_factory=lambda: deque(maxlen=64))

    @property
    def backlit(self) -> bool:
        return self.camera.side == "both"

    @property
    def row_m(self) -> float:
        return self.camera.pixel_mm.along_mm / 1000

    def detector(self, model: ChosenModel | None) -> Detector:
        """A network knows only the front-lit strip that it was trained on."""
        detector = model.model.detector if model else EdgeDetector(self.shared.settings.threshold)
        return EdgeDetector() if self.backlit and not isinstance(detector, EdgeDetector) else detector

    def new_stream(self, model: ChosenModel | None) -> Stream:
        return Stream(
            self.detector(model),
            pixel_size=self.camera.pixel_mm,
            bits=self.camera.bits,
            backlit=self.backlit,
            calibration=self.calibration,
            mirrored=self.camera.mirrored,
            side=self.camera.side,
            camera=self.camera.name,
            crops=True,
            threads=self.threads,
        )


class View:
    """Used by one thread. Whatever goes wrong in it, the line goes on, and the coil cannot pass."""

    def __init__(self, eye: Eye, coil: RunningCoil) -> None:
        self._eye, self._coil, self._model = eye, coil, eye.shared.model
        self.stream = eye.new_stream(self._model)
        self.failure = ""
        self._new: list[Findings] = []
        self._alarmed: list[Findings] = []
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=4096)
        self._looked_rows, self._rested_at, self._cut_short = 0, 0.0, False
        self._handed_in_at, self._handed_in_m = time.monotonic(), 0.0
        self._unlit_m = {False: 0.0, True: 0.0}
        """Dark strip, by whether the neighbours saw the strip end short of this camera."""
        self._discarded, self._random = 0, np.random.default_rng(0)

    @property
    def open_gap(self) -> Gap | None:
        """What the camera is failing to see now, if anything."""
        gap = self.stream.open_gap
        return gap if gap and not self._is_beside_strip(gap) else None

    def feed(self, pixels: np.ndarray, down_m: float, arrived: float) -> None:
        """Take rows that begin `down_m` from the coil's head."""
        with self._guarded():
            eye, stream = self._eye, self.stream
            self._follow_model()
            try:
                self._new.append(stream.feed(Frame(pixels, position_m=down_m), keep=True))
            except InputError as error:
                self._new.append(stream.skip(len(pixels), str(error)))
                return
            self._arrivals.append((stream.rows, arrived))
            if len(eye.across.cameras) > 1:
                eye.across.note(eye.camera, pixels.shape[1], stream.edges_px)
                if stream.edges_px is None:
                    self._unlit_m[eye.across.is_beside_strip(eye.camera)] += len(pixels) * eye.row_m

    def skip(self, rows: int, reason: str) -> None:
        """Note rows that passed unseen."""
        with self._guarded():
            self._new.append(self.stream.skip(rows, reason))

    def lose_track(self, reason: str) -> None:
        """Note that strip of unknown length passed unseen here."""
        self._coil.add_unsized_gap(self._eye.camera.side, self.stream.length_m, None, reason)

    def report(self) -> None:
        """Raise the alarms for all rows so far and, if it is time, hand their defects to the coil."""
        with self._guarded():
            self._alarm_new()
            if time.monotonic() - self._handed_in_at >= _HAND_IN_S:
                self._hand_in()

    def finish(self) -> None:
        """Hand in the rest, and leave the coil."""
        with self._guarded():
            self._new.append(self.stream.finish())
            self._alarm_new()
            self._hand_in()
        self._coil.leave(self._eye.camera.name)

    def next_look(self) -> float:
        """When to look at the rows that the stream still holds back. Looking takes at most half of the time."""
        detector = self.stream.detector
        ready = self.stream.rows - max(detector.context_rows, CONTEXT_ROWS)
        due = self._arrival(max(ready - ready % detector.block_rows, self._looked_rows)) + _PAUSE_S
        if due == math.inf and self._cut_short:
            due = self._arrivals[-1][1] + _STANDING_S
        return max(due, self._rested_at)

    def look_ahead(self) -> None:
        """Raise the alarms for the rows that the stream holds back."""
        began, standing = time.monotonic(), self._looked_rows == self.stream.rows
        self._looked_rows, self._cut_short = self.stream.rows, False
        with self._guarded():
            self._alarm(
                self.stream.flush().passing, final=False, cut_at=None if standing else self.stream.rows
            )
        self._rested_at = 2 * time.monotonic() - began

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason, rows = f"inspection failed: {error}", self.stream.rows
            if not self.failure:
                _log.exception("camera %s: %s", self._eye.camera.name, reason)
                self._coil.add_unsized_gap(self._eye.camera.side, self._handed_in_m, None, reason)
            self.failure, self.stream = reason, self._eye.new_stream(self._model)
            self.stream.skip(rows, reason)  # Only to count on from the same row.
            self.stream.open_gap, self._new, self._alarmed = None, [], []

    def _follow_model(self) -> None:
        """A new model takes over at once if it has the same detector, and otherwise with the next coil."""
        new = self._eye.shared.model
        if new is not self._model and self._eye.detector(new) == self.stream.detector:
            self._alarm_new()
            self._hand_in()
            self._model = new

    def _arrival(self, row: int) -> float:
        """When the frame that holds a row of the stream arrived; infinite if it has not."""
        arrived = math.inf
        for rows, at in reversed(self._arrivals):
            if rows <= row:
                break
            arrived = at
        return arrived

    def _alarm_new(self) -> None:
        if self._new:
            findings, self._new = Findings.join(self._new), []
            self._alarm(findings.passing, final=False)
            self._alarm(findings, final=True)
            self._alarmed.append(Findings(findings.origin, findings.finished, [], findings.gap_list))

    def _alarm(self, findings: Findings, *, final: bool, cut_at: int | None = None) -> None:
        if not len(findings):
            return
        eye, settings = self._eye, self._eye.shared.settings.alarms
        classes = classes_of(findings, self._model, backlit=eye.backlit)
        if not any(may_alarm(name, settings) for name, _ in classes):
            return
        table, places = self._own(findings.defects)
        for index, suspect, action in suspects(table, [classes[place] for place in places], settings):
            stop = suspect.row + suspect.height_px
            if stop == cut_at and suspect.height_px < _SURELY_LONG_ROWS:
                self._cut_short = True
                continue
            sighting = Sighting(self._coil, eye.camera, suspect, action, final, self._arrival(stop - 1))
            if eye.shared.board.report(sighting, partial(findings.crop, int(places[index]))):
                eye.shared.latencies_s.append(time.monotonic() - sighting.arrived)

    def _hand_in(self) -> None:
        self._handed_in_at = time.monotonic()
        if not self._alarmed:
            return
        eye, coil, stream, found = self._eye, self._coil, self.stream, Found()
        findings, self._alarmed = Findings.join(self._alarmed), []
        if len(findings):
            table, places = self._own(findings.defects)
            table, kept = self._thinned(classify(table, self._model, backlit=eye.backlit))
            found.tables, found.crops = [table], [findings.crop(place) for place in places[kept].tolist()]
        found.gaps = [gap for gap in findings.gap_list if not self._is_beside_strip(gap)]
        eye.ended_gaps.extend(found.gaps)
        coil.model = self._model
        coil.widths_mm[eye.camera.name] = (stream.coverage and stream.width_mm) or 0.0
        self._handed_in_m = round(
            max((stream.length_m or 0) - 2 * stream.detector.block_rows * eye.row_m, 0), 6
        )
        coil.add(eye.camera.name, self._handed_in_m, found)

    def _own(self, table: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
        """The rows that no neighbouring camera reports, measured from the strip's edge, and their places."""
        across, camera = self._eye.across, self._eye.camera
        if len(across.cameras) == 1:
            return table, np.arange(table.height)
        place_mm = across.place_mm(camera, table["col"].to_numpy() + table["width_px"].to_numpy() / 2)
        low, high = across.share_mm(camera)
        own = np.flatnonzero((low <= place_mm) & (place_mm < high))
        return table[own].with_columns(pl.col("cross_mm") + across.shift_mm(camera)), own

    def _thinned(self, table: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
        """Drop the surely harmless candidates, but for a sample that thins out along the coil."""
        kept = np.ones(table.height, bool)
        if self._model:
            kept = table.select(self._model.model.is_kept()).to_series().to_numpy()
        seen = self._discarded + np.cumsum(~kept)
        self._discarded += int((~kept).sum())
        chance = (DISCARDED_SAMPLE / 2 / np.maximum(seen, 1)) ** 2
        rows = np.flatnonzero(kept | (self._random.random(len(kept)) < chance))
        return table[rows].hstack([pl.Series(DISCARDED, ~kept[rows])]), rows

    def _is_beside_strip(self, gap: Gap) -> bool:
        """Darkness is no gap where the neighbours have shown, all along this coil, that it is too narrow to be here."""
        return gap.reason == "dark" and self._unlit_m[True] > 0 and self._unlit_m[False] <= _NEIGHBOUR_LAG_M
