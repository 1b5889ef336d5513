"""A source that plays recorded frames: an archive of coils, or the frames of one strip."""

import itertools
import threading
from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

from pydantic import Field

from coilsight.errors import InputError
from coilsight.io.bands import read_ahead
from coilsight.io.images import image_files
from coilsight.io.sources import find_coils
from coilsight.io.strips import StripFiles
from coilsight.line.sources.pacing import Pace
from coilsight.line.sources.protocol import (
    CameraFrame,
    CoilStart,
    FilePath,
    Mounting,
    Section,
    Source,
    missing_rows,
)


class _Recorded(NamedTuple):
    coil: str
    strip: StripFiles
    rows: int
    """Of the longest side, so that all cameras agree on where the next coil begins."""


class ReplaySettings(Section):
    """`path` is laid out as `<coil>/<side>/`, or is a file or folder with this camera's view of one coil."""

    kind: Literal["replay"] = "replay"
    path: FilePath
    coil: str | None = None
    speed_m_s: float = Field(default=0, ge=0)
    frame_rows: int = Field(default=1024, ge=1)
    loop: bool = False

    def open(self, camera: Mounting) -> Source:
        """The source for one camera."""
        archive = self.path.is_dir() and not image_files(self.path)
        if archive:
            coils = find_coils([self.path], archive=True, coil=self.coil).coils
        else:
            coils = find_coils([self.path], coil=self.coil or "replay", side=camera.side).coils
        recording = []
        for coil in coils:
            strips = {side: StripFiles(frames) for side, frames in coil.sides.items()}
            rows = max(strip.rows for strip in strips.values())
            recording.append(_Recorded(coil.coil, strips.get(camera.side, StripFiles([])), rows))
        if not any(recorded.strip.rows for recorded in recording):
            raise InputError(f"{self.path} holds no readable frames of the side '{camera.side}'")
        return partial(self._frames, camera, recording)

    def _frames(
        self, camera: Mounting, recording: list[_Recorded], stop: threading.Event
    ) -> Iterator[CameraFrame | CoilStart]:
        pace, head = Pace(camera, self.speed_m_s or None, stop), 0
        for turn in itertools.count(1) if self.loop else [1]:
            for coil, strip, rows in recording:
                yield CoilStart(coil if turn == 1 else f"{coil}-{turn}", pace.position_m(head))
                row = head
                for frame in self._coil_frames(strip, rows):
                    yield pace.deliver(frame, row)
                    row += len(frame.pixels)
                head += rows

    def _coil_frames(self, strip: StripFiles, rows: int) -> Iterator[CameraFrame]:
        for band, read in read_ahead(strip.bands(), 1):
            try:
                pixels = read()
            except InputError as error:
                yield missing_rows(band.rows, str(error))
            else:
                for start in range(0, len(pixels), self.frame_rows):
                    yield CameraFrame(pixels[start : start + self.frame_rows])
        if rows > strip.rows:
            yield missing_rows(rows - strip.rows, "not recorded")
