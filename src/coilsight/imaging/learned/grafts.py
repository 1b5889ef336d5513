"""Made-up examples: outlined defects set into clean images, and plain strip."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from coilsight.imaging.learned.examples import CONTRAST_UNIT, Defect, Example

MAX_GRAFT_PX = 384

_RIM_PX = 8
_BORDER_PX = 12
_HOST_PX = 512
_LOG_SCALE, _LOG_ASPECT = 0.45, 0.3
_LOG_STRENGTH = -0.6, 0.25
_DIRECTED_TILT = 0.15
"""Radians by which a defect may be turned whose class always runs one way."""

_PLAIN_LAYERS = (((0, 0), 0.06), ((8, 0.7), 0.02), ((200, 1), 0.01), ((25, 25), 0.015))
"""Sensor noise, rolling grain, column gain and blotches: the blur down and across, and the greatest contrast."""


def plain_examples() -> list[Example]:
    """Strip without defects, for a network that would otherwise only ever see images that have some."""
    random, examples = np.random.default_rng(0), []
    spectrum = np.fft.rfft2(random.standard_normal((_HOST_PX, _HOST_PX)))
    layers = [
        np.fft.irfft2(ndimage.fourier_gaussian(spectrum, blur, n=_HOST_PX)) for blur, _ in _PLAIN_LAYERS
    ]
    for _ in range(32):
        contrast = np.zeros((_HOST_PX, _HOST_PX))
        for layer, (_, most) in zip(layers, _PLAIN_LAYERS, strict=True):
            shift = random.integers(_HOST_PX, size=2)
            contrast += np.roll(layer, shift, (0, 1)) * (most * random.random() ** 2 / layer.std())
        examples.append(Example(np.rint(contrast * CONTRAST_UNIT).astype(np.int16), []))
    return examples


class Graft(NamedTuple):
    """A defect with a rim of its surroundings."""

    defect: Defect
    """Its box is counted from the corner of the patch."""
    light: NDArray[np.float32]
    """As a share of the surroundings' mean."""
    opacity: NDArray[np.float32]
    borders: tuple[int, int]
    """Down and across: -1 or 1 if the defect lay on the first or last border of its image, where it must stay."""

    @classmethod
    def cut(cls, example: Example, defect: Defect) -> "Graft | None":
        """None if the defect has no outline, is too large, or has no surroundings to compare it with."""
        if defect.mask is None or max(defect.mask.shape) > MAX_GRAFT_PX:
            return None
        height, width = example.contrast.shape
        top, left = max(defect.top - _RIM_PX, 0), max(defect.left - _RIM_PX, 0)
        light = (
            example.contrast[top : defect.bottom + _RIM_PX, left : defect.right + _RIM_PX] / CONTRAST_UNIT + 1
        )
        box = defect.top - top, defect.left - left, defect.bottom - top, defect.right - left
        core = np.zeros(light.shape, np.float32)
        core[box[0] : box[2], box[1] : box[3]] = defect.mask
        core = ndimage.maximum_filter(core, 5)
        if core.all() or (level := light[core == 0].mean()) <= 0:
            return None
        down, across = (
            -1 if start < _BORDER_PX else int(size - stop < _BORDER_PX)
            for start, stop, size in ((defect.top, defect.bottom, height), (defect.left, defect.right, width))
        )
        moved, opacity = Defect(defect.kind, *box, defect.mask), ndimage.uniform_filter(core, 5)
        return cls(moved, (light / level).astype(np.float32), opacity, (down, across))

    def varied(self, random: np.random.Generator, *, may_turn: bool) -> "Graft":
        """Another defect of its kind: stretched, mirrored, fainter or stronger, and turned unless on a border."""
        scale, aspect, tilt, *mirrored = random.uniform(-1, 1, 5).tolist()
        stretch = np.exp(scale * _LOG_SCALE + np.array([1, -1]) * aspect * _LOG_ASPECT) * np.sign(mirrored)
        angle = 0 if any(self.borders) else tilt * (math.pi if may_turn else _DIRECTED_TILT)
        onto = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * stretch
        if may_turn and random.random() < 0.5:
            onto = onto[::-1]
        shape = np.maximum(np.abs(onto) @ self.light.shape, 1).astype(int)
        back = np.linalg.inv(onto)
        offset = (np.array(self.light.shape) - 1) / 2 - back @ (shape - 1) / 2
        kind, top, left, bottom, right, outline = self.defect
        whole = np.zeros(self.light.shape, np.float32)
        whole[top:bottom, left:right] = outline
        light, opacity, share = (
            ndimage.affine_transform(
                layer,
                back,
                offset,
                tuple(shape),
                order=1,
                mode="nearest" if any(self.borders) else "constant",
                cval=beyond,
            )
            for layer, beyond in ((self.light, 1), (self.opacity, 0), (whole, 0))
        )
        mask = share >= 0.5
        if not mask.any():
            return self
        rows, cols = ndimage.find_objects(mask.view(np.uint8))[0]
        defect = Defect(kind, rows.start, cols.start, rows.stop, cols.stop, mask[rows, cols].copy())
        down, across = np.sign(onto @ self.borders).astype(int).tolist()
        strength = math.exp(random.uniform(*_LOG_STRENGTH))
        return Graft(defect, np.maximum(light, 0) ** strength, opacity, (down, across))

    def onto(self, host: Example, random: np.random.Generator) -> Example | None:
        """Part of a clean image with this defect in it; None if the image is too small."""
        shape = np.minimum(host.contrast.shape, _HOST_PX)
        if np.greater(self.light.shape, shape).any():
            return None
        contrast = host.contrast[self._place(shape, host.contrast, random)].copy()
        rows, cols = self._place(np.array(self.light.shape), contrast, random)
        light = contrast[rows, cols] / np.float32(CONTRAST_UNIT) + 1
        light += self.opacity * (self.light * np.average(light, weights=1 - self.opacity + 1e-6) - light)
        contrast[rows, cols] = np.minimum((light - 1) * CONTRAST_UNIT, np.iinfo(np.int16).max)
        kind, top, left, bottom, right, mask = self.defect
        box = top + rows.start, left + cols.start, bottom + rows.start, right + cols.start
        return Example(contrast, [Defect(kind, *box, mask)])

    def _place(
        self, shape: NDArray[np.int64], within: NDArray[np.int16], random: np.random.Generator
    ) -> tuple[slice, ...]:
        """A window of this shape: on the defect's borders, and otherwise anywhere."""
        slack = within.shape - shape
        starts = np.where(self.borders, slack * np.greater(self.borders, 0), random.integers(slack + 1))
        return tuple(map(slice, starts.tolist(), (starts + shape).tolist()))
