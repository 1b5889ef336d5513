"""Camera frames, and bringing them into the form that the kernels read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from coilsight.errors import InputError
from coilsight.imaging.light import apply_gain
from coilsight.imaging.rows import Pixels
from coilsight.imaging.survey import bits_needed
from coilsight.limits import MAX_WIDTH_PX


@dataclass(frozen=True)
class Frame:
    """Some rows from a camera.

    Attributes:
        pixels: (rows, columns), uint8 or uint16.
        first_row: The strip row of the first one; by default it follows the frame before. A jump is a gap.
        valid_rows: How many rows of the buffer were filled; by default all. The rest are never read.
        position_m: The encoder's reading at the first row, in metres from the head of the coil.
    """

    pixels: Pixels
    first_row: int | None = None
    valid_rows: int | None = None
    position_m: float | None = None


def grey_rows(image: ArrayLike) -> Pixels:
    """`image` as uint8 or uint16 with contiguous rows, copied only if it has to be."""
    pixels = np.asarray(image)
    if pixels.ndim != 2 or not 0 < pixels.shape[1] <= MAX_WIDTH_PX:
        raise InputError(
            f"a frame must be a grey image (rows, columns), 1 to {MAX_WIDTH_PX:,} px wide, not of shape {pixels.shape}"
        )
    if pixels.dtype != np.uint8 and pixels.dtype != np.uint16:
        if (
            pixels.dtype.kind not in "iuf"
            or not ((pixels >= 0) & (pixels < 1 << 16) & (pixels % 1 == 0)).all()
        ):
            raise InputError(
                f"a frame must hold whole grey levels from 0 to 65535; convert this {pixels.dtype} one"
            )
        pixels = pixels.astype(np.uint16)
    return pixels if pixels.strides[1] == pixels.itemsize and pixels.flags.aligned else pixels.copy(order="C")


class Optics:
    """Corrects frames for a camera's own pixels, and turns a back-lit view into a front-lit one."""

    def __init__(self, *, bits: int | None, backlit: bool, calibration: ArrayLike | None) -> None:
        if bits is not None and not 8 <= bits <= 16:
            raise InputError(f"bits must be from 8 to 16, not {bits}")
        self.bits, self.backlit, self._gain = bits, backlit, None
        if calibration is not None:
            blank = grey_rows(calibration)
            profile = blank.mean(axis=0)
            lit = profile > 0.2 * np.percentile(profile, 90)
            if not lit.any():
                raise InputError("the calibration image is black; it should show clean, evenly lit strip")
            self._gain = np.where(lit, np.median(profile[lit]) / np.maximum(profile, 1), 1).astype(np.float32)
            self.bits = bits or bits_needed(blank)

    def correct(self, pixels: Pixels) -> Pixels:
        """The frame as detectors should see it: `pixels` itself if there is nothing to do."""
        if self._gain is not None:
            if pixels.shape[1] != len(self._gain):
                raise InputError(
                    f"the calibration image is {len(self._gain)} px wide, the frames {pixels.shape[1]}"
                )
            pixels = apply_gain(pixels, self._gain, self._full_scale(pixels))
        return self.inverted(pixels)

    def inverted(self, pixels: Pixels) -> Pixels:
        """The negative, for a back-lit camera: holes and the space beside the strip turn black."""
        if not self.backlit:
            return pixels
        full = self._full_scale(pixels)
        return full - (pixels if full == np.iinfo(pixels.dtype).max else np.minimum(pixels, full))

    def _full_scale(self, pixels: Pixels) -> int:
        if pixels.dtype == np.uint8:
            return 255
        if self.bits is None:
            raise InputError("a back-lit camera shows too little light to infer its bit depth; give bits")
        return (1 << self.bits) - 1
