"""Where the strip is, how fast it moves, and which coil lies where.

A line position is the encoder's reading at the moment when a point of the strip passes the line's reference point,
where the weld is signalled. A camera that stands `offset_m` further on sees that point `offset_m` later.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from coilsight.imaging.findings import Gap
from coilsight.line.coil import NamedBy, RunningCoil, rowless_gap
from coilsight.line.inputs import Input
from coilsight.line.settings import CameraSettings

_SAME_WELD_M = 0.05
"""Signals that are closer together than this mean the same weld."""
_SPEED_WINDOW_S = 1.0
_HEAD_UNSEEN = "inspection began within the coil"


@dataclass(eq=False)
class Stretch:
    """A coil, or the space between two. Each camera walks along the chain at its own pace."""

    start_m: float
    coil: RunningCoil | None
    next: "Stretch | None" = None

    @property
    def end_m(self) -> float:
        return self.next.start_m if self.next else math.inf


class Track:
    """The strip's motion and the chain of coils. Safe on any thread.

    No boundary is ever put where a camera has already been.
    """

    def __init__(
        self, cameras: Sequence[CameraSettings], speed: Input[float], opened: Callable[[RunningCoil], None]
    ) -> None:
        self._opened = opened
        self.last = Stretch(-math.inf, None)
        self._cameras, self._speed = [camera.name for camera in cameras], speed
        self._nearest_m = min(camera.offset_m for camera in cameras)
        self._lock = threading.RLock()
        self._running: list[RunningCoil] = []
        self._announced: deque[tuple[str | None, RunningCoil]] = deque(maxlen=256)
        self._late: list[tuple[RunningCoil, Gap]] = []
        self._next_names: dict[NamedBy, str] = {}
        self._first_is_whole, self._first_is_awaited = False, False
        self._origin_m: float | None = None
        self._encoder_m = self._seen_m = -math.inf
        self._reckoned_m, self._supposed_m, self._reckoned_at = 0.0, 0.0, time.monotonic()
        self._samples: deque[tuple[float, float]] = deque(maxlen=256)
        self._lost, self._lost_m, self._unreckoned_m = "", math.nan, math.nan
        """Why a camera was last lost; the encoder's reading then, and when the plant last gave no speed."""

    @property
    def position_m(self) -> float:
        """The encoder's reading now: the latest frame's, carried on at the plant's speed. -inf before any frame."""
        return self._encoder_m + self._reckoned_m

    @property
    def travelled_m(self) -> float:
        """How far the strip may have moved since the line started. Here a stale speed still counts."""
        return self._supposed_m + (0.0 if self._origin_m is None else self._encoder_m - self._origin_m)

    @property
    def speed_m_s(self) -> float:
        """The plant's speed while that is fresh, or else the frames'."""
        if (given := self._speed.fresh) is not None:
            return given
        with self._lock:
            if len(self._samples) < 2:
                return 0.0
            (first_at, first_m), (last_at, last_m) = self._samples[0], self._samples[-1]
            interval = (last_at - first_at) / (len(self._samples) - 1)
        standing = time.monotonic() - last_at > max(2.5 * interval, 0.3)
        return 0.0 if standing or not interval else (last_m - first_m) / (last_at - first_at)

    @property
    def uninspected_m(self) -> float:
        """How far the strip has moved since the last coil ended, if no other has begun."""
        with self._lock:
            if self.last.coil or self._origin_m is None:
                return 0.0
            return self.position_m - max(self.last.start_m, self._origin_m)

    def running(self) -> list[RunningCoil]:
        """The coils that are not yet graded, oldest first."""
        with self._lock:
            return list(self._running)

    def retire(self, coil: RunningCoil) -> None:
        """Forget a coil that has been graded."""
        with self._lock:
            self._running.remove(coil)

    def reckon(self) -> None:
        """Carry the position on between frames."""
        with self._lock:
            now = time.monotonic()
            self._reckoned_m += max(self._speed.fresh or 0.0, 0.0) * (now - self._reckoned_at)
            self._supposed_m += max(self._speed.last or 0.0, 0.0) * (now - self._reckoned_at)
            self._reckoned_at = now
            if self._speed.fresh is None:
                self._unreckoned_m = self._encoder_m

    def lose_camera(self, cause: str) -> None:
        """A camera has stopped delivering, so that the lack of frames no longer shows that the strip stands."""
        with self._lock:
            self._lost, self._lost_m = cause, self._encoder_m

    def note_frame(self, from_m: float, to_m: float, offset_m: float) -> None:
        """A camera has taken rows between these readings of the encoder."""
        with self._lock:
            if self._origin_m is None:
                self._origin_m = from_m
                if not (self.last.coil or self._first_is_awaited):
                    coil = self._open(from_m - self._nearest_m, {})
                    if self._lost or not self._first_is_whole:
                        coil.add_unsized_gap("both", None, 0.0, self._lost or _HEAD_UNSEEN)
            self._seen_m = max(self._seen_m, to_m - offset_m)
            if to_m > self._encoder_m:
                now = time.monotonic()
                self._encoder_m, self._reckoned_m, self._supposed_m, self._reckoned_at = to_m, 0.0, 0.0, now
                self._samples.append((now, to_m))
                while len(self._samples) > 2 and self._samples[1][0] < now - _SPEED_WINDOW_S:
                    self._samples.popleft()

    def begin(self, name: str | None, by: NamedBy) -> None:
        """Start a coil at the reference point now, or else with the first frame."""
        with self._lock:
            names = {by: name} if name else {}
            if self._origin_m is None and not self.last.coil:
                self._next_names |= names
                self._first_is_whole, self._first_is_awaited = True, False
            elif doubt := self._adrift():
                self.end()
                self._open(self.position_m, names).add_unsized_gap("both", None, 0.0, doubt)
            else:
                self._open(self.position_m, names)

    def rename(self, name: str, by: NamedBy) -> RunningCoil | None:
        """Name the running coil or, if there is none, the next."""
        with self._lock:
            (self.last.coil.names if self.last.coil else self._next_names)[by] = name
            return self.last.coil

    def announce(self, name: str | None, at_m: float, after_m: float, doubt: str, *, whole: bool) -> float:
        """Begin a coil that a camera announces, unless another has done so beyond `after_m`. Returns its start.

        `doubt` says why the coil before may have gone on unseen beyond `at_m`.
        """
        with self._lock:
            coil = next(
                (each for known, each in self._announced if each.start_m > after_m and known == name), None
            )
            if coil is None:
                if doubt and (before := self.last.coil):
                    before.add_unsized_gap("both", round(max(at_m - before.start_m, 0), 6), None, doubt)
                coil = self._open(at_m, {"plant": name} if name else {})
                self._announced.append((name, coil))
            if not whole:
                coil.add_unsized_gap("both", None, 0.0, _HEAD_UNSEEN)
            return coil.start_m

    def note_late(self, name: str, side: str) -> None:
        """A camera's frame belongs to an announced coil that has ended without it."""
        with self._lock:
            if coil := dict(self._announced).get(name):
                gap = rowless_gap(side, coil.length_m, None, "a frame came after the coil had ended")
                self._late.append((coil, gap))

    def late_gaps(self) -> list[tuple[RunningCoil, Gap]]:
        """What `note_late` was told since the last call. The coils may have been graded."""
        with self._lock:
            late, self._late = self._late, []
        return late

    def end(self, *, cut_short: str = "") -> None:
        """End the running coil at the reference point or, if it is `cut_short` for some reason, at the cameras."""
        with self._lock:
            self._first_is_awaited = True
            if coil := self.last.coil:
                doubt, coil.interrupted = cut_short or self._adrift(), bool(cut_short)
                at_m = max(self._seen_m if cut_short else self.position_m, self.last.start_m)
                if doubt:
                    coil.add_unsized_gap("both", round(at_m - coil.start_m, 6), None, doubt)
                self._cut(at_m, None)

    def end_at_cameras(self) -> None:
        """End the running coil with the last row that was taken."""
        with self._lock:
            if self.last.coil:
                self._cut(max(self._seen_m, self.last.start_m), None)

    def split(self, reason: str) -> None:
        """Carry on under a new record, for a reason that leaves the ends of both coils unknown."""
        with self._lock:
            self.end(cut_short=reason)
            if self._origin_m is None:
                self._next_names, self._first_is_whole, self._first_is_awaited = {}, False, False
            else:
                self._open(self.last.start_m, {}).add_unsized_gap("both", None, 0.0, reason)

    def _adrift(self) -> str:
        """Why nothing tells how far the strip has moved since the last frame; empty if something does."""
        self.reckon()
        return self._lost if self._lost_m == self._encoder_m == self._unreckoned_m else ""

    def _open(self, at_m: float, names: dict[NamedBy, str]) -> RunningCoil:
        at_m = max(at_m, self._seen_m, self.last.start_m)
        names, self._next_names = self._next_names | names, {}
        if (coil := self.last.coil) and at_m - self.last.start_m < _SAME_WELD_M:
            coil.names |= names
        else:
            self._opened(coil := RunningCoil(at_m, self._cameras, names))
            self._running.append(coil)
            self._cut(at_m, coil)
        return coil

    def _cut(self, at_m: float, coil: RunningCoil | None) -> None:
        if self.last.coil:
            self.last.coil.length_m = round(at_m - self.last.start_m, 6)
        self.last.next = Stretch(at_m, coil)
        self.last = self.last.next
