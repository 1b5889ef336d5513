"""Playing stored or simulated rows as a camera on a moving strip would deliver them."""

import threading
import time
from dataclasses import replace

from coilsight.line.sources.protocol import CameraFrame, Mounting


class Pace:
    """Gives frames their encoder position, and holds each back until the strip has carried it past.

    Without a speed, frames go as fast as the line takes them.
    """

    def __init__(self, camera: Mounting, speed_m_s: float | None, stop: threading.Event) -> None:
        self._camera, self._speed, self._stop = camera, speed_m_s, stop
        self._began = time.monotonic()

    def position_m(self, row: int) -> float:
        """The encoder's reading when this camera takes a row of the played strip."""
        return self._camera.offset_m + row * self._camera.pixel_size.along_mm / 1000

    def deliver(self, frame: CameraFrame, row: int) -> CameraFrame:
        """The frame that starts at `row`, once it is due."""
        frame = replace(frame, position_m=self.position_m(row), keep=True)
        if self._speed is None:
            return replace(frame, can_wait=True)
        due = self._began + self.position_m(row + len(frame.pixels)) / self._speed
        self._stop.wait(due - time.monotonic())
        return replace(frame, arrived=min(due, time.monotonic()))
