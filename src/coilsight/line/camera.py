"""One camera of a running line, and the watch on whether it still sees."""

import math
import time
from typing import Any

from coilsight.line.alarms import AlarmBoard
from coilsight.line.inspector import Inspector
from coilsight.line.intake import BEHIND, Intake
from coilsight.line.settings import AlarmSettings, CameraSettings
from coilsight.line.track import Track

_SILENT_FRAMES = 2
"""A camera owes a frame only once this many frames' length of strip has passed."""


class Camera:
    """A source's intake and its inspection."""

    def __init__(self, settings: CameraSettings, intake: Intake, inspector: Inspector) -> None:
        self.settings, self.intake, self.inspector = settings, intake, inspector
        self.trouble = ""
        self._levels: dict[str, float | None] = {"light_level": None, "threshold": None}
        self._troubled_at = self._given_up_m = -math.inf
        self._progress = 0, 0
        """The pixels inspected, and the frames that had been skipped when that number last grew."""

    def watch(self, alarms: AlarmSettings, track: Track, board: AlarmBoard) -> None:
        """Raise or clear the blind alarm, and let a coil end without the rows that a silent camera owes."""
        intake, view, now = self.intake, self.inspector.view, time.monotonic()
        silent = now - intake.heard_at > alarms.blind_s and not intake.queue.bytes
        owed_m = track.travelled_m - intake.heard_m - self.settings.offset_m * (not intake.frames)
        trouble = intake.failure or (view.failure if view else "")
        if silent and owed_m > max(alarms.blind_m, _SILENT_FRAMES * intake.frame_m):
            intake.interrupt("camera silent", now - alarms.blind_s)
            trouble = trouble or "no frames come while the strip moves"
        if self._stalled_m() >= alarms.blind_m:
            trouble = trouble or BEHIND
        for gap in self.inspector.recent_gaps():
            if (gap.to_m or 0) - (gap.from_m or 0) >= alarms.blind_m:
                trouble = trouble or gap.reason

        cause = "blind", self.settings.name
        if trouble:
            self.trouble, self._troubled_at = trouble, now
            place = {"side": self.settings.side, "camera": self.settings.name}
            message = f"Camera {self.settings.name} is blind: {trouble}"
            board.hold(cause, "blind", alarms.blind, message, self.inspector.stretch.coil, **place)
        elif intake.heard_at > self._troubled_at + alarms.blind_s:  # A flickering fault is one event.
            self.trouble = ""
            board.release(cause)

        end_m = self.inspector.stretch.end_m
        passed = silent and end_m <= track.position_m - self.settings.offset_m
        if (passed or intake.ended) and self._given_up_m < end_m < math.inf:
            self._given_up_m = end_m
            intake.give_up_to(end_m)

    def summary(self) -> dict[str, Any]:
        """The camera's health figures."""
        queue, view = self.intake.queue, self.inspector.view
        if view and (stream := view.stream).level is not None:  # A new coil's stream knows none at first.
            self._levels = {"light_level": stream.level, "threshold": stream.threshold}
        return {
            "name": self.settings.name,
            "side": self.settings.side,
            "frames": self.intake.frames,
            "lost_frames": self.intake.lost_frames,
            "skipped_frames": queue.skipped,
            **self.inspector.meter.summary(),
            "buffer_share": round(queue.bytes / queue.max_bytes, 3),
            **self._levels,
            "blind": bool(self.trouble),
            "trouble": self.trouble or None,
        }

    def _stalled_m(self) -> float:
        """The strip that was skipped since inspection last got on. One that is stuck cannot report the gap itself."""
        pixels, skipped = self.inspector.meter.pixels, self.intake.queue.skipped
        if pixels != self._progress[0]:
            self._progress = pixels, skipped
        return (skipped - self._progress[1]) * self.intake.frame_m
