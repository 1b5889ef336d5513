"""Made-up examples: outlined defects set into clean images, and plain strip."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from coilsight.imaging.learned.examples import CONTRAST_UNIT, Defect, Example

_MAX_DEFECT_PX = 768
_MAX_GRAFT_PX = 288
"""Of a longer defect, only a part is grafted."""
_RIM_PX = 8
_BORDER_PX = 12
_HOST_PX = 512
_LOG_SCALE, _LOG_ASPECT = 0.45, 0.3
_LOG_STRENGTH = -0.6, 0.25
_BEND = 0.15
"""A side may move by about this share of its length."""
_WAVES = np.array([1, 2, 4])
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
    """A defect with a rim of its surroundings. The three layers have one shape."""

    kind: int
    light: NDArray[np.float32]
    """As a share of the surroundings' mean."""
    opacity: NDArray[np.float32]
    outline: NDArray[np.bool_]
    borders: tuple[int, int]
    """Down and across: -1 or 1 if the defect lay on the first or last border of its image, where it must stay."""

    @classmethod
    def cut(cls, example: Example, defect: Defect) -> "Graft | None":
        """None if the defect has no outline, is too large, or has no surroundings to compare it with."""
        if defect.mask is None or max(defect.mask.shape) > _MAX_DEFECT_PX:
            return None
        height, width = example.contrast.shape
        top, left = max(defect.top - _RIM_PX, 0), max(defect.left - _RIM_PX, 0)
        light = (
            example.contrast[top : defect.bottom + _RIM_PX, left : defect.right + _RIM_PX] / CONTRAST_UNIT + 1
        )
        outline = np.zeros(light.shape, np.bool_)
        outline[defect.top - top : defect.bottom - top, defect.left - left : defect.right - left] = (
            defect.mask
        )
        core = ndimage.maximum_filter(outline, 5)
        if core.all() or (level := light[~core].mean()) <= 0:
            return None
        down, across = (
            -1 if start < _BORDER_PX else int(size - stop < _BORDER_PX)
            for start, stop, size in ((defect.top, defect.bottom, height), (defect.left, defect.right, width))
        )
        opacity = ndimage.uniform_filter(core.astype(np.float32), 5)
        return cls(defect.kind, (light / level).astype(np.float32), opacity, outline, (down, across))

    def varied(self, random: np.random.Generator, *, may_turn: bool) -> "Graft":
        """Another defect of its kind: bent, stretched, mirrored, fainter or stronger, and turned unless on a border."""
        part = self._part(self._place(np.minimum(self.light.shape, _MAX_GRAFT_PX), self.light, random))
        scale, aspect, tilt, *mirrored = random.uniform(-1, 1, 5).tolist()
        stretch = np.exp(scale * _LOG_SCALE + np.array([1, -1]) * aspect * _LOG_ASPECT) * np.sign(mirrored)
        angle = 0 if any(self.borders) else tilt * (math.pi if may_turn else _DIRECTED_TILT)
        onto = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * stretch
        if may_turn and random.random() < 0.5:
            onto = onto[::-1]
        sources = part._sources(onto, random)
        light, opacity, share = (
            ndimage.map_coordinates(layer, sources, order=1, mode="nearest")
            for layer in (part.light, part.opacity, part.outline.astype(np.float32))
        )
        if not (outline := share >= 0.5).any():
            return self
        down, across = np.sign(onto @ self.borders).astype(int).tolist()
        strength = math.exp(random.uniform(*_LOG_STRENGTH))
        rimmed = (slice(max(side.start - _RIM_PX, 0), side.stop + _RIM_PX) for side in _box(outline))
        return Graft(self.kind, np.maximum(light, 0) ** strength, opacity, outline, (down, across))._part(
            tuple(rimmed)
        )

    def onto(self, host: Example, random: np.random.Generator) -> Example | None:
        """Part of a clean image with this defect in it; None if none of the defect fits."""
        shape = np.minimum(host.contrast.shape, _HOST_PX)
        part = self._part(self._place(np.minimum(self.light.shape, shape), self.light, random))
        if not part.outline.any():
            return None
        contrast = host.contrast[self._place(shape, host.contrast, random)].copy()
        rows, cols = self._place(np.array(part.light.shape), contrast, random)
        light = contrast[rows, cols] / np.float32(CONTRAST_UNIT) + 1
        light += part.opacity * (part.light * np.average(light, weights=1 - part.opacity + 1e-6) - light)
        contrast[rows, cols] = np.minimum((light - 1) * CONTRAST_UNIT, np.iinfo(np.int16).max)
        down, across = _box(part.outline)
        box = (
            rows.start + down.start,
            cols.start + across.start,
            rows.start + down.stop,
            cols.start + across.stop,
        )
        return Example(contrast, [Defect(self.kind, *box, part.outline[down, across].copy())])

    def _sources(self, onto: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.float64]:
        """(2, rows, cols): where each pixel comes from when the graft is bent and then mapped by `onto`."""
        size = np.array(self.light.shape)
        reach = _BEND * size[::-1] * np.equal(self.borders, 0) * random.random()
        shape = np.maximum(np.abs(onto) @ (size + 2 * reach), 1).astype(int)
        grid = np.indices(tuple(shape)) - (shape[:, None, None] - 1) / 2
        sources = np.tensordot(np.linalg.inv(onto), grid, 1) + (size[:, None, None] - 1) / 2
        for axis, other in ((0, 1), (1, 0)):
            along = np.arange(size[other])
            phases = np.pi * np.outer(along / size[other], _WAVES) + random.uniform(0, 2 * np.pi, len(_WAVES))
            wave = (np.sin(phases) @ random.normal(0, 0.7 / _WAVES)).clip(-1, 1)
            sources[axis] += reach[axis] * np.interp(sources[other], along, wave)
        return sources

    def _part(self, window: tuple[slice, ...]) -> "Graft":
        return self._replace(
            light=self.light[window], opacity=self.opacity[window], outline=self.outline[window]
        )

    def _place(
        self, shape: NDArray[np.int64], within: np.ndarray, random: np.random.Generator
    ) -> tuple[slice, ...]:
        """A window of this shape: on the defect's borders, and otherwise anywhere."""
        slack = within.shape - shape
        starts = np.where(self.borders, slack * np.greater(self.borders, 0), random.integers(slack + 1))
        return tuple(map(slice, starts.tolist(), (starts + shape).tolist()))


def _box(outline: NDArray[np.bool_]) -> tuple[slice, slice]:
    return ndimage.find_objects(outline.view(np.uint8))[0]
