"""Taking frames from a source: giving each its place on the strip, and queueing it in bounded memory."""

import logging
import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from coilsight.errors import InputError
from coilsight.imaging.frames import grey_rows
from coilsight.line.settings import CameraSettings
from coilsight.line.sources.protocol import CameraFrame, CoilStart, Delivery, LateFrame, Source
from coilsight.line.track import Track

BEHIND = "inspection fell behind"

_RETRY_S = 1.0
_SLIP = 0.05
"""An encoder may differ from the count of rows by this share of a frame, and two rows, without a gap."""
_WRAP_REACH = 4096
_NO_ROWS = np.empty((0, 0), np.uint8)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Piece:
    """Rows at a line position. With no rows, it only says that the strip has got that far."""

    at_m: float
    pixels: np.ndarray = field(default_factory=lambda: _NO_ROWS)
    arrived: float = 0.0
    gap: str = ""
    """Why the strip between the piece before and this one was not seen."""
    unsized: bool = False
    """Nothing tells how long that gap is."""


def frames_lost(before: int, now: int) -> int | None:
    """The frames between two readings of a counter; None if it was reset. GigE counters skip 0 as they wrap."""
    if now > before:
        return now - before - 1
    for size in (1 << 16, 1 << 32):
        if size - _WRAP_REACH <= before < size and now < _WRAP_REACH:
            return size - 1 - before + max(now - 1, 0)
    return None


class PieceQueue:
    """Holds up to `max_bytes` of pixels. When it is full the oldest go, since a late alarm helps nobody."""

    def __init__(self, max_bytes: float) -> None:
        self.max_bytes, self.bytes, self.skipped = max_bytes, 0, 0
        self._pieces: deque[Piece] = deque()
        self._changed = threading.Condition()

    def put(self, piece: Piece, wait_unless: threading.Event | None = None) -> None:
        with self._changed:
            while wait_unless and not wait_unless.is_set() and self._is_full(piece):
                self._changed.wait(0.1)
            self._pieces.append(piece)
            self.bytes += _size(piece)
            while self.bytes > self.max_bytes and len(self._pieces) > 1:
                dropped = self._pieces.popleft()
                self.bytes -= _size(dropped)
                self.skipped += bool(len(dropped.pixels))
                oldest = self._pieces[0]
                self._pieces[0] = replace(oldest, gap=BEHIND, unsized=oldest.unsized or dropped.unsized)
            self._changed.notify_all()

    def take(self, max_bytes: int, timeout_s: float) -> list[Piece]:
        """The oldest pieces: at least one, unless none comes in time."""
        taken: list[Piece] = []
        with self._changed:
            self._changed.wait_for(lambda: self._pieces, timeout_s)
            while self._pieces and (not taken or _size(self._pieces[0]) <= max_bytes):
                taken.append(self._pieces.popleft())
                max_bytes -= _size(taken[-1])
                self.bytes -= _size(taken[-1])
            self._changed.notify_all()
        return taken

    def _is_full(self, piece: Piece) -> bool:
        return bool(self._pieces) and self.bytes + _size(piece) > self.max_bytes


def _size(piece: Piece) -> int:
    return piece.pixels.nbytes + 256


class Intake:
    """Runs one camera's source. Positions here are the encoder's; pieces get line positions."""

    def __init__(self, camera: CameraSettings, source: Source, track: Track) -> None:
        self.queue = PieceQueue(camera.buffer_mb * 1e6)
        self.frames = self.lost_frames = 0
        self.frame_m = 0.0
        self.heard_at, self.heard_m = time.monotonic(), 0.0
        """When the last rows came, and how far the strip had travelled then."""
        self.failure = ""
        self.ended = False
        self._camera, self._source, self._track = camera, source, track
        self._row_m = camera.pixel_mm.along_mm / 1000
        self._lock = threading.Lock()
        self._frame_id: int | None = None
        self._began_m = self._announced_m = -math.inf
        self._valid_to_m: float | None = None
        self._buffer_to_m = 0.0
        self._rebased_m = 0.0
        self._cause, self._interrupted = "", False

    def run(self, stop: threading.Event) -> None:
        """Take frames until the source ends or `stop` is set. A source that fails is started again."""
        while not stop.is_set():
            try:
                for item in self._source(stop):
                    if stop.is_set():
                        break
                    self._take(item, stop)
            except Exception as error:  # A source is the user's code, or a vendor's.
                if (failure := str(error) or type(error).__name__) != self.failure:
                    _log.warning("camera %s failed: %s", self._camera.name, failure)
                self.failure = failure
                self.interrupt("camera failed", self.heard_at)
                stop.wait(_RETRY_S)
            else:
                break
        self.ended = True

    def interrupt(self, cause: str, since: float) -> None:
        """Unless the camera was heard after `since`, its next frame need not follow on from its last."""
        with self._lock:
            if self.heard_at <= since:
                if not self._interrupted:
                    self._track.lose_camera(cause)
                self._cause, self._interrupted = self._cause or cause, True

    def give_up_to(self, at_m: float) -> None:
        """Stop waiting for rows before a line position, so that a coil can be finished without them."""
        self.queue.put(Piece(at_m, gap=self._cause or "no frames"))

    def _take(self, item: Delivery, stop: threading.Event) -> None:
        if isinstance(item, CameraFrame):
            self._queue_frame(item, stop)
        elif isinstance(item, CoilStart):
            self._announce(item)
        elif isinstance(item, LateFrame):
            self._track.note_late(item.coil, self._camera.side)
        else:
            self._queue_frame(CameraFrame(np.asarray(item)), stop)

    def _queue_frame(self, frame: CameraFrame, stop: threading.Event) -> None:
        arrived, rows = frame.arrived or time.monotonic(), len(frame.pixels)
        valid = rows if frame.valid_rows is None else frame.valid_rows
        if not 0 <= valid <= rows:
            raise InputError(f"valid_rows must be from 0 to {rows}, not {valid}")
        if frame.position_m is not None and not math.isfinite(frame.position_m):
            raise InputError(f"a frame's position must be a number of metres, not {frame.position_m}")
        pixels = grey_rows(frame.pixels[:valid]) if valid else _NO_ROWS
        with self._lock:
            from_m, gap, unsized = self._place(frame)
            self._began_m, self._valid_to_m = from_m, from_m + valid * self._row_m
            self._buffer_to_m = from_m + rows * self._row_m
            self._cause, self._interrupted = frame.trouble if valid < rows else "", not rows
        at_m = from_m - self._camera.offset_m
        self._track.note_frame(
            from_m, self._valid_to_m if valid else self._buffer_to_m, self._camera.offset_m
        )
        wait_unless = stop if frame.can_wait else None
        self.queue.put(
            Piece(at_m, pixels if frame.keep else pixels.copy(), arrived, gap, unsized), wait_unless
        )
        if valid:
            self.frames, self.frame_m, self.failure = self.frames + 1, rows * self._row_m, ""
            self._hear()
        else:
            self.lost_frames += 1
            self.queue.put(Piece(at_m + rows * self._row_m, gap=frame.trouble), wait_unless)

    def _place(self, frame: CameraFrame) -> tuple[float, str, bool]:
        """The encoder's reading at a frame's first row, the reason for a gap before it, and whether it is unsized."""
        length_m = len(frame.pixels) * self._row_m
        lost: int | None = 0
        if frame.frame_id is not None and self._frame_id is not None:
            lost = frames_lost(self._frame_id, frame.frame_id)
        self._frame_id = frame.frame_id
        broken = self._interrupted or lost is None
        cause = self._cause or "lost frames"
        if frame.position_m is None:
            self.lost_frames += lost or 0
            from_m = self._buffer_to_m + (lost or 0) * max(self.frame_m, length_m)
            if (broken and not lost and not frame.can_wait) or (frame.live and self._valid_to_m is None):
                from_m = max(from_m, self._track.position_m - length_m)
            known = self._valid_to_m is None or not broken or bool(lost)
            skipped = from_m - (self._valid_to_m or 0.0) > self._row_m / 2
            return from_m, cause if skipped or not known or self._valid_to_m is None else "", not known
        from_m = frame.position_m + self._rebased_m
        if self._valid_to_m is None:
            return from_m, "no frames", False
        if from_m < self._began_m:
            self._rebased_m = self._valid_to_m - frame.position_m
            return self._valid_to_m, "the encoder ran backwards or was reset", True
        slip_m = self._row_m / 2 if self._cause or lost else 2 * self._row_m + _SLIP * self.frame_m
        if (jump_m := from_m - self._valid_to_m) <= slip_m:
            return from_m, "", False
        beyond_m = jump_m - (self._buffer_to_m - self._valid_to_m)
        self.lost_frames += lost or max(round(beyond_m / max(self.frame_m, length_m, self._row_m)), 0)
        return from_m, cause, False

    def _hear(self) -> None:
        self.heard_at, self.heard_m = time.monotonic(), self._track.travelled_m

    def _announce(self, start: CoilStart) -> None:
        offset_m, counted = self._camera.offset_m, start.position_m is None
        with self._lock:
            at_m = self._buffer_to_m if start.position_m is None else start.position_m + self._rebased_m
            doubt = self._cause if counted and self._interrupted else ""
            self._announced_m = self._track.announce(
                start.coil, at_m - offset_m, self._announced_m, doubt, whole=start.whole
            )
            if counted:  # This camera may have counted fewer rows than the one that announced first, or none.
                counted_m = -math.inf if self._valid_to_m is None else self._buffer_to_m
                self._buffer_to_m = max(counted_m, self._announced_m + offset_m)
                self._interrupted = False
            self._hear()
