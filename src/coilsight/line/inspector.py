"""One camera's inspection thread: it walks the queued rows along the chain of coils."""

import math
import threading
import time

import numpy as np

from coilsight.imaging.finder import MAX_EXACT_ROWS
from coilsight.imaging.findings import Gap
from coilsight.line.health import Meter
from coilsight.line.intake import Piece, PieceQueue
from coilsight.line.picture import Scroll
from coilsight.line.track import Stretch
from coilsight.line.view import Eye, View

_BATCH_BYTES = 16 << 20
"""Frames that have piled up are classified together, which is how a busy camera catches up."""
_IDLE_S = 0.1


class Inspector:
    """Gives each coil's rows and gaps to a `View` of it. Other threads only read."""

    def __init__(self, eye: Eye, stretch: Stretch, scroll: Scroll) -> None:
        self.eye, self.stretch, self.meter = eye, stretch, Meter()
        self.view: View | None = None
        self.reported_m = -math.inf
        """Everything before this line position has had its alarm, long defects included."""
        self._scroll = scroll
        self._at_m = self._given_up_m = -math.inf

    def recent_gaps(self) -> list[Gap]:
        """The gaps that have ended since the last call, and the one that is still open."""
        ended, view = self.eye.ended_gaps, self.view
        gaps = [ended.popleft() for _ in range(len(ended))]
        return [*gaps, gap] if view and (gap := view.open_gap) else gaps

    def run(self, queue: PieceQueue, done: threading.Event) -> None:
        """Inspect until `done` is set and every coil has been handed in."""
        while True:
            finishing, look_at = done.is_set(), self.view.next_look() if self.view else math.inf
            pieces = queue.take(_BATCH_BYTES, 0 if finishing else min(look_at - time.monotonic(), _IDLE_S))
            began = time.monotonic()
            for piece in pieces:
                self._inspect(piece)
            if finishing and not pieces:
                if not self.stretch.next:
                    return
                self._advance(self.stretch.end_m, "no frames")
            if self.view and not pieces and began >= look_at:
                self.view.look_ahead()
            self._advance(self._at_m, "")
            if self.view:
                self.view.report()
            self.reported_m = self._at_m - 2 * MAX_EXACT_ROWS * self.eye.row_m
            self.meter.add(sum(piece.pixels.size for piece in pieces), time.monotonic() - began)

    def _inspect(self, piece: Piece) -> None:
        if piece.unsized:
            self._lose_track(piece.gap)
        self._advance(piece.at_m, piece.gap)
        pixels, at_m, row_m = piece.pixels, piece.at_m, self.eye.row_m
        if not len(pixels):
            self._given_up_m = max(self._given_up_m, at_m)
        elif at_m < self._given_up_m:
            behind = round((self._given_up_m - at_m) / row_m)
            pixels, at_m = pixels[behind:], at_m + behind * row_m
        while len(pixels):
            room = (self.stretch.end_m - at_m) / row_m
            if rows := len(pixels) if room >= len(pixels) else max(round(room), 0):
                self._feed(pixels[:rows], at_m, piece.arrived)
            pixels, at_m = pixels[rows:], at_m + rows * row_m
            self._at_m = max(self._at_m, at_m)
            if len(pixels):
                self._next_stretch()

    def _lose_track(self, reason: str) -> None:
        """Strip of unknown length has passed unseen, and with it perhaps the heads of the coils that are to come."""
        if self.view:
            self.view.lose_track(reason)
        stretch = self.stretch.next
        while stretch:
            if stretch.coil:
                stretch.coil.add_unsized_gap(self.eye.camera.side, None, 0.0, reason)
            stretch = stretch.next

    def _feed(self, pixels: np.ndarray, at_m: float, arrived: float) -> None:
        if self.view and self.stretch.coil:
            self.view.feed(pixels, at_m - self.stretch.coil.start_m, arrived)
        inferred = self.view and self.view.stream.bits
        bits = 8 if pixels.itemsize == 1 else self.eye.camera.bits or inferred or 16
        self._scroll.paint(self.eye.camera, pixels, at_m, bits)

    def _advance(self, to_m: float, reason: str) -> None:
        """Move on to a line position, over any coil ends. With a `reason`, the strip up to there is a gap."""
        while True:
            ends = self.stretch.end_m <= to_m + self.eye.row_m / 2
            if reason:
                stop_m = self.stretch.end_m if ends else to_m
                if self.view:
                    self.view.skip(
                        round((stop_m - max(self._at_m, self.stretch.start_m)) / self.eye.row_m), reason
                    )
                self._at_m = max(self._at_m, stop_m)
            if not ends:
                return
            self._next_stretch()

    def _next_stretch(self) -> None:
        if self.view:
            self.view.finish()
        self.stretch = self.stretch.next or self.stretch
        self.view = View(self.eye, self.stretch.coil) if self.stretch.coil else None
