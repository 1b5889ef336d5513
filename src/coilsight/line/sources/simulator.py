"""A source that renders simulated coils, one after another."""

import itertools
import threading
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import Field, model_validator

from coilsight.geometry import PixelSize
from coilsight.line.sources.pacing import Pace
from coilsight.line.sources.protocol import CameraFrame, CoilStart, Mounting, Section, Source

if TYPE_CHECKING:
    from coilsight.simulation.strip import StripSimulator


class SimulatorSettings(Section):
    """Cameras with the same settings see the same strip. A speed of 0 plays it as fast as it is inspected."""

    kind: Literal["simulator"] = "simulator"
    seed: int = Field(default=0, ge=0)
    speed_m_s: float = Field(default=2, ge=0)
    width_px: int = 1024
    columns: tuple[int, int] | None = None
    frame_rows: int = Field(default=512, ge=1, le=16_384)
    coil_m: float = Field(default=100, gt=0)
    coils: int | None = Field(default=None, ge=1)
    first_coil: int = Field(default=1001, ge=0)
    marks_per_mpx: float = 6
    harmless_share: float = 0.8
    roll_every: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _within_image(self) -> "SimulatorSettings":
        if self.columns and not 0 <= self.columns[0] < self.columns[1] <= self.width_px:
            raise ValueError(
                f"columns must be [from, to] within 0 to {self.width_px}, not {list(self.columns)}"
            )
        return self

    def strip(self, number: int, pixel_size: PixelSize) -> "StripSimulator":
        """The coil `C<number>`, with its ground truth."""
        from coilsight.simulation.strip import DamagedRoll, StripSimulator

        marked = self.roll_every and number % self.roll_every == 0
        rolls = (DamagedRoll(from_m=self.coil_m / 3),) if marked else ()
        seed = self.seed << 32 | number
        return StripSimulator(
            seed, self.width_px, pixel_size, self.marks_per_mpx, self.harmless_share, rolls=rolls
        )

    def open(self, camera: Mounting) -> Source:
        """The source for one camera."""
        self.strip(self.first_coil, camera.pixel_size).render("top", 0, 1)  # Refuses bad settings now.
        return partial(self._frames, camera)

    def _frames(self, camera: Mounting, stop: threading.Event) -> Iterator[CameraFrame | CoilStart]:
        view = "backlit" if camera.side == "both" else camera.side
        rows = max(round(self.coil_m * 1000 / camera.pixel_size.along_mm), 1)
        columns = slice(*(self.columns or (0, None)))
        pace, row = Pace(camera, self.speed_m_s or None, stop), 0
        for number in itertools.islice(itertools.count(self.first_coil), self.coils):
            yield CoilStart(f"C{number}", pace.position_m(row))
            for pixels in self.strip(number, camera.pixel_size).frames(view, rows, self.frame_rows):
                yield pace.deliver(CameraFrame(pixels[:, columns]), row)
                row += len(pixels)
