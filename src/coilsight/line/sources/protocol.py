"""What a camera source is: a function that yields frames until it is told to stop.

>>> def frames(stop):
...     while not stop.is_set():
...         yield CameraFrame(camera.grab(), position_m=encoder.metres())
"""

import os
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from coilsight.geometry import PixelSize
from coilsight.io.toml import BACKSLASH_HINT

Side = Literal["top", "bottom", "both"]


@dataclass(frozen=True)
class CameraFrame:
    """Rows from a line-scan camera. Only `pixels` is needed, and a bare array will do.

    Attributes:
        pixels: (rows, columns), uint8 or uint16.
        position_m: The encoder's reading when the first row was taken, from any origin that the cameras share.
        frame_id: The camera's frame counter, by which lost frames are noticed. It may wrap at 16 or 32 bits.
        valid_rows: How many rows of the buffer were filled. The rest are never read.
        trouble: Why the other rows are missing, for the gap.
        arrived: When the frame was complete, by `time.monotonic`; by default, when it is yielded.
        keep: The source never writes to this buffer again, which saves a copy.
        can_wait: The source loses nothing by waiting, so a busy line makes it wait instead of skipping strip.
        live: The rows were taken just now. Without a position, a camera that starts late joins where the others are.
    """

    pixels: np.ndarray
    position_m: float | None = None
    frame_id: int | None = None
    valid_rows: int | None = None
    trouble: str = "incomplete frame"
    arrived: float | None = None
    keep: bool = False
    can_wait: bool = False
    live: bool = False


def missing_rows(rows: int, reason: str) -> CameraFrame:
    """A frame that stands for rows which were not seen."""
    return CameraFrame(np.empty((rows, 0), np.uint8), valid_rows=0, trouble=reason)


class CoilStart(NamedTuple):
    """A coil begins with the source's next row, or with the row taken at `position_m`.

    Every camera may announce the same coil; it begins once. One that is not `whole` began earlier, and cannot pass.
    """

    coil: str | None = None
    position_m: float | None = None
    whole: bool = True


class LateFrame(NamedTuple):
    """A frame has turned up for a coil that the source had already left, which therefore cannot pass."""

    coil: str


Delivery = CameraFrame | CoilStart | LateFrame | np.ndarray

Source = Callable[[threading.Event], Iterable[Delivery]]
"""Runs on a thread of its own, and is called again if it raises. If it returns, the camera has ended."""


class Mounting(NamedTuple):
    """What a source may need to know of its camera."""

    name: str
    side: Side
    pixel_size: PixelSize
    offset_m: float


class Section(BaseModel):
    """A table of the line's TOML file."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _no_switch_for_number(cls, keys: Any) -> Any:
        """pydantic would take `threshold = true` for a threshold of 1."""
        for key, value in keys.items() if isinstance(keys, dict) else ():
            field = cls.model_fields.get(key)
            if (
                isinstance(value, bool)
                and field
                and bool not in (field.annotation, *get_args(field.annotation))
            ):
                raise ValueError(f"'{key}' cannot be true or false; give its value, or leave it out")
        return keys


FOLDER: ContextVar[Path | None] = ContextVar("folder", default=None)
"""That of the TOML file which is being read."""


def beside_file(path: Path) -> Path:
    """Where a path in the TOML file points."""
    if min(str(path)) < " ":
        raise ValueError(f"{str(path)!r} holds a control code; {BACKSLASH_HINT}")
    return (FOLDER.get() or Path()) / os.path.expanduser(path)  # noqa: PTH111 (Path raises on a name such as ~old)


FilePath = Annotated[Path, AfterValidator(beside_file)]
"""A path that is relative to the TOML file's folder."""
