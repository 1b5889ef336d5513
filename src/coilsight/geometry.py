"""How pixels map onto the strip."""

import math
from dataclasses import dataclass

from coilsight.errors import InputError


@dataclass(frozen=True)
class PixelSize:
    """Millimetres of strip that one pixel covers, across the width and along the rolling direction."""

    across_mm: float
    along_mm: float

    def __post_init__(self) -> None:
        if not (0 < self.across_mm < math.inf and 0 < self.along_mm < math.inf):
            raise InputError(f"a pixel size must be above 0 mm, not {self.across_mm},{self.along_mm}")

    def __str__(self) -> str:
        return f"{self.across_mm:g} x {self.along_mm:g} mm"

    @classmethod
    def of(cls, value: "PixelSizeLike | None") -> "PixelSize | None":
        """Accept `(across, along)`, the text `"0.25,1"`, one number for square pixels, or None."""
        if value is None or isinstance(value, PixelSize):
            return value
        parts = value.split(",") if isinstance(value, str) else value
        try:
            sizes = [float(part) for part in ([parts] if isinstance(parts, int | float) else parts)]
        except (TypeError, ValueError, OverflowError):
            sizes = []
        if len(sizes) not in (1, 2):
            raise InputError(f"give the pixel size in mm as ACROSS,ALONG, such as 0.25,0.5, not {value!r}")
        return cls(sizes[0], sizes[-1])


PixelSizeLike = PixelSize | tuple[float, float] | list[float] | float | str
