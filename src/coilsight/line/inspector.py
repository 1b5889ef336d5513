"""One camera's inspection: queued rows go through a stream for each coil, and come out as alarms and defects."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.finder import MAX_EXACT_ROWS, Detector
from coilsight.imaging.findings import Findings, Gap
from coilsight.imaging.frames import Frame
from coilsight.imaging.stream import Stream
from coilsight.imaging.survey import CONTEXT_ROWS
from coilsight.io.images import read_image
from coilsight.line.across import Across
from coilsight.line.actions import suspects
from coilsight.line.alarms import AlarmBoard, Sighting
from coilsight.line.classifying import ChosenModel, classify
from coilsight.line.coil import Found, RunningCoil
from coilsight.line.health import Meter
from coilsight.line.intake import Piece, PieceQueue
from coilsight.line.picture import Scroll
from coilsight.line.settings import CameraSettings, LineSettings
from coilsight.line.track import Stretch
from coilsight.store.defects import DISCARDED

DISCARDED_SAMPLE = 100
"""Of the candidates that are surely harmless, about this many for each camera and coil are kept for review."""

_BATCH_BYTES = 16 << 20
"""Frames that have piled up are classified together, which is how a busy camera catches up."""
_PAUSE_S = 0.035
"""A stream searches whole blocks. Rows that have waited this long for their block to fill are looked at now."""
_IDLE_S = 0.1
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


class Inspector:
    """Works through one camera's queue, on a thread of its own."""

    def __init__(
        self,
        camera: CameraSettings,
        shared: Shared,
        stretch: Stretch,
        across: Across,
        scroll: Scroll,
        threads: int,
    ) -> None:
        self.meter = Meter()
        self.at_m = -math.inf
        """The line position that has been taken from the queue."""
        self.reported_m = -math.inf
        """Everything before this line position has been classified, long defects included."""
        self.stretch = stretch
        self.stream: Stream | None = None
        self.failure = ""
        self._camera, self._shared, self._across, self._scroll = camera, shared, across, scroll
        self._threads, self._row_m = threads, camera.pixel_mm.along_mm / 1000
        self.calibration = None if camera.calibration is None else read_image(camera.calibration)
        self._model: ChosenModel | None = None
        self._found: list[Findings] = []
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=4096)
        self._looked_rows, self._rested_at, self._cut_short = 0, 0.0, False
        self._ended_gaps: deque[Gap] = deque(maxlen=64)
        self._unlit_m = {False: 0.0, True: 0.0}
        """Strip that this coil has shown dark, by whether the neighbours saw it end short of this camera."""
        self._given_up_m = -math.inf
        self._discarded = 0
        self._random = np.random.default_rng(0)

    def recent_gaps(self) -> list[Gap]:
        """The gaps that have ended since the last call, and the one that is still open."""
        gaps, stream = [self._ended_gaps.popleft() for _ in range(len(self._ended_gaps))], self.stream
        gap = stream.open_gap if stream else None
        return [*gaps, gap] if gap and not self._is_beside_strip(gap) else gaps

    def new_stream(self, model: ChosenModel | None) -> Stream:
        """A stream for this camera."""
        camera = self._camera
        return Stream(
            self._detector(model),
            pixel_size=camera.pixel_mm,
            bits=camera.bits,
            backlit=camera.side == "both",
            calibration=self.calibration,
            mirrored=camera.mirrored,
            side=camera.side,
            camera=camera.name,
            crops=True,
            threads=self._threads,
        )

    def run(self, queue: PieceQueue, done: threading.Event) -> None:
        """Inspect until `done` is set and every coil has been handed in."""
        while True:
            finishing, look_at = done.is_set(), self._next_look()
            pieces = queue.take(_BATCH_BYTES, 0 if finishing else min(look_at - time.monotonic(), _IDLE_S))
            began = time.monotonic()
            if pieces:
                self._guarded(partial(self._inspect, pieces))
            elif finishing and self.stretch.next:
                self._guarded(partial(self._inspect, [Piece(self.stretch.end_m, gap="no frames")]))
            elif finishing:
                return
            elif began >= look_at:
                self._guarded(self._look_ahead)
            self._guarded(partial(self._advance, self.at_m, ""))
            self.meter.add(sum(piece.pixels.size for piece in pieces), time.monotonic() - began)

    def _guarded(self, work: Callable[[], None]) -> None:
        """Whatever goes wrong, the line goes on, and the coil cannot pass."""
        try:
            work()
        except Exception as error:
            if (failure := f"inspection failed: {error}") != self.failure:
                _log.exception("camera %s: %s", self._camera.name, failure)
                self._note_unsized(failure)
            self.failure, self.stream, self._found = failure, None, []

    def _inspect(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            if piece.unsized:
                self._note_unsized(piece.gap)
            self._advance(piece.at_m, piece.gap)
            pixels, at_m = piece.pixels, piece.at_m
            if not len(pixels):
                self._given_up_m = max(self._given_up_m, at_m)
            elif at_m < self._given_up_m:
                behind = round((self._given_up_m - at_m) / self._row_m)
                pixels, at_m = pixels[behind:], at_m + behind * self._row_m
            while len(pixels):
                room = (self.stretch.end_m - at_m) / self._row_m
                rows = len(pixels) if room >= len(pixels) else max(round(room), 0)
                self._feed(pixels[:rows], at_m, piece.arrived)
                pixels, at_m = pixels[rows:], at_m + rows * self._row_m
                self.at_m = max(self.at_m, at_m)
                if len(pixels):
                    self._next_stretch()
        self._hand_in()
        self.reported_m = self.at_m - 2 * MAX_EXACT_ROWS * self._row_m

    def _advance(self, to_m: float, reason: str) -> None:
        """Move on to a line position, over any coil ends. With a `reason`, the strip up to there is a gap."""
        while True:
            ends = self.stretch.end_m <= to_m + self._row_m / 2
            stop_m = self.stretch.end_m if ends else to_m
            if reason and (coil := self.stretch.coil):
                rows = round((stop_m - max(self.at_m, coil.start_m)) / self._row_m)
                self._found += [self._stream().skip(rows, reason)] if rows > 0 else []
            if reason:
                self.at_m = max(self.at_m, stop_m)
            if not ends:
                return
            self._next_stretch()

    def _next_stretch(self) -> None:
        try:
            if self.stretch.coil and self.stream:
                self._found.append(self.stream.finish())
                self._hand_in()
        finally:
            if self.stretch.coil:
                self.stretch.coil.leave(self._camera.name)
            self.stretch, self.stream, self.failure = self.stretch.next or self.stretch, None, ""
            self._arrivals.clear()
            self._unlit_m = {False: 0.0, True: 0.0}
            self._discarded, self._looked_rows, self._cut_short = 0, 0, False

    def _detector(self, model: ChosenModel | None) -> Detector:
        """A network knows only the front-lit strip that it was trained on."""
        detector = model.model.detector if model else EdgeDetector(self._shared.settings.threshold)
        return (
            EdgeDetector()
            if self._camera.side == "both" and not isinstance(detector, EdgeDetector)
            else detector
        )

    def _stream(self) -> Stream:
        if self.stream is None:
            self._model = self._shared.model
            self.stream = self.new_stream(self._model)
            if self.failure and (coil := self.stretch.coil):
                self.stream.skip(round(max(self.at_m - coil.start_m, 0) / self._row_m), self.failure)
        return self.stream

    def _feed(self, pixels: np.ndarray, at_m: float, arrived: float) -> None:
        if not len(pixels):
            return
        bits = self._camera.bits or (8 if pixels.itemsize == 1 else self.stream and self.stream.bits) or 16
        self._scroll.paint(self._camera, pixels, at_m, bits)
        if not (coil := self.stretch.coil):
            return
        stream = self._stream()
        try:
            self._found.append(stream.feed(Frame(pixels, position_m=at_m - coil.start_m), keep=True))
        except InputError as error:
            self._found.append(stream.skip(len(pixels), str(error)))
        else:
            self._arrivals.append((stream.rows, arrived))
            if len(self._across.cameras) > 1:
                self._across.note(self._camera, pixels.shape[1], stream.edges_px)
                if stream.edges_px is None:
                    self._unlit_m[self._across.is_beside_strip(self._camera)] += len(pixels) * self._row_m

    def _hand_in(self) -> None:
        """Classify what the stream has found, raise its alarms, and pass it to the coil."""
        coil, stream, found = self.stretch.coil, self.stream, Found()
        if not (coil and stream and self._found):
            return
        findings, self._found = Findings.join(self._found), []
        self._follow_model()
        if findings.provisional:
            self._alarm(coil, findings.passing, final=False)
        if len(findings):
            table, places = self._alarm(coil, findings, final=True)
            table, kept = self._thinned(table)
            found.tables, found.crops = [table], [findings.crop(place) for place in places[kept].tolist()]
        found.gaps = [gap for gap in findings.gap_list if not self._is_beside_strip(gap)]
        self._ended_gaps += found.gaps
        coil.model, coil.widths_mm[self._camera.name] = (
            self._model,
            (stream.coverage and stream.width_mm) or 0.0,
        )
        waiting_m = 2 * stream.detector.block_rows * self._row_m
        coil.add(self._camera.name, max(self.at_m - coil.start_m - waiting_m, 0.0), found)

    def _follow_model(self) -> None:
        """A new model takes over at once if it has the same detector, and otherwise with the next coil."""
        new, old = self._shared.model, self._model
        if new is not old and self.stream and self._detector(new) == self.stream.detector:
            self._model = new

    def _arrival(self, row: int) -> float:
        """When the frame that holds a row of the stream arrived; infinite if it has not."""
        arrived = math.inf
        for rows, at in reversed(self._arrivals):
            if rows <= row:
                break
            arrived = at
        return arrived

    def _next_look(self) -> float:
        """When to look at the rows that the stream still holds back. Looking takes at most half of the time."""
        if not (stream := self.stream):
            return math.inf
        size = stream.detector.block_rows
        searched = (stream.rows - max(stream.detector.context_rows, CONTEXT_ROWS)) // size * size
        due = self._arrival(max(searched, self._looked_rows)) + _PAUSE_S
        if due == math.inf and self._cut_short:
            due = self._arrivals[-1][1] + _STANDING_S
        return max(due, self._rested_at)

    def _look_ahead(self) -> None:
        if not (self.stretch.coil and self.stream):
            return
        began, standing = time.monotonic(), self._looked_rows == self.stream.rows
        self._looked_rows, self._cut_short = self.stream.rows, False
        if (ahead := self.stream.flush()).provisional:
            self._alarm(
                self.stretch.coil, ahead.passing, final=False, cut_at=None if standing else self.stream.rows
            )
        self._rested_at = 2 * time.monotonic() - began

    def _alarm(
        self, coil: RunningCoil, findings: Findings, *, final: bool, cut_at: int | None = None
    ) -> tuple[pl.DataFrame, np.ndarray]:
        """Raise alarms. Returns this camera's own candidates, classified, and their places in `findings`."""
        table, places = self._own(findings.defects)
        table = classify(table, self._model, backlit=self._camera.side == "both")
        for index, suspect, action in suspects(table, self._shared.settings.alarms):
            stop = suspect.row + suspect.height_px
            if stop == cut_at and suspect.height_px < _SURELY_LONG_ROWS:
                self._cut_short = True
                continue
            sighting = Sighting(coil, self._camera, suspect, action, final, self._arrival(stop - 1))
            if self._shared.board.report(sighting, partial(findings.crop, int(places[index]))):
                self._shared.latencies_s.append(time.monotonic() - sighting.arrived)
        return table, places

    def _own(self, table: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
        """Leave out what a neighbouring camera reports, and measure across from the strip's edge."""
        across, camera = self._across, self._camera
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
        half = DISCARDED_SAMPLE / 2
        rows = np.flatnonzero(kept | (self._random.random(len(kept)) < (half / np.maximum(seen, 1)) ** 2))
        return table[rows].hstack([pl.Series(DISCARDED, ~kept[rows])]), rows

    def _is_beside_strip(self, gap: Gap) -> bool:
        """Darkness is no gap where the neighbours have shown, all along this coil, that it is too narrow to be here."""
        return gap.reason == "dark" and self._unlit_m[True] > 0 and self._unlit_m[False] <= _NEIGHBOUR_LAG_M

    def _note_unsized(self, reason: str) -> None:
        if coil := self.stretch.coil:
            from_m = round(max(self.at_m - coil.start_m, 0.0), 6)
            coil.add_unsized_gap(self._camera.side, from_m, None, reason)
