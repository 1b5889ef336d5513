"""The reduced picture of one side that scrolls on the operator's screen."""

import math
import threading

import numpy as np

from coilsight.line.records import LivePicture
from coilsight.line.settings import CameraSettings

ROWS, MAX_COLS = 1024, 512
_SQUEEZE = 3
"""A row of the picture covers this many times as much strip as a column."""


class Scroll:
    """A ring of rows, indexed by line position, into which the cameras of one side paint. Safe on any thread."""

    def __init__(self, cameras: list[CameraSettings]) -> None:
        self._left_mm = min(camera.cross_mm for camera in cameras)
        self._least_mm = max(camera.pixel_mm.across_mm for camera in cameras)
        self._span_mm, self._step_mm = 0.0, self._least_mm
        self._ring = np.zeros((ROWS, 1), np.uint8)
        self._stop: int | None = None
        self._lock = threading.Lock()

    def paint(self, camera: CameraSettings, pixels: np.ndarray, at_m: float, bits: int) -> None:
        """Add a camera's rows, of which the first lies at a line position."""
        size, left_mm = camera.pixel_mm, camera.cross_mm - self._left_mm
        right_mm = left_mm + pixels.shape[1] * size.across_mm
        with self._lock:
            if right_mm > self._span_mm:
                self._widen(right_mm)
            step = self._step_mm
            line_mm = _SQUEEZE * step
            start = math.floor(at_m * 1000 / line_mm)
            stop = math.ceil((at_m * 1000 + len(pixels) * size.along_mm) / line_mm)
            if self._stop is None or stop > self._stop:
                self._ring[
                    np.arange(max(stop if self._stop is None else self._stop, stop - ROWS), stop) % ROWS
                ] = 0
                self._stop = stop
            lines = np.arange(max(start, self._stop - ROWS), stop)
            rows = np.clip((lines * line_mm - at_m * 1000) / size.along_mm, 0, len(pixels) - 1).astype(
                np.intp
            )
            first = math.ceil(left_mm / step)
            places = np.arange(first, min(math.ceil(right_mm / step), self._ring.shape[1]))
            cols = np.clip((places * step - left_mm) / size.across_mm, 0, pixels.shape[1] - 1).astype(np.intp)
            picked = pixels[rows].take(-1 - cols if camera.mirrored else cols, axis=1)
            self._ring[lines % ROWS, first : first + len(cols)] = (
                np.minimum(picked >> bits - 8, 255) if bits > 8 else picked
            )

    def picture(self) -> LivePicture:
        """A copy of the latest rows."""
        with self._lock:
            stop, row_m = self._stop or 0, _SQUEEZE * self._step_mm / 1000
            return LivePicture(
                np.roll(self._ring, -(stop % ROWS), axis=0), stop * row_m, row_m, self._step_mm
            )

    def _widen(self, span_mm: float) -> None:
        self._span_mm, self._step_mm = span_mm, max(span_mm / MAX_COLS, self._least_mm)
        self._ring = np.zeros((ROWS, min(math.ceil(span_mm / self._step_mm), MAX_COLS)), np.uint8)
        self._stop = None
