"""Random training batches: windows of the examples, mirrored, turned, stretched and relit."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.learned.examples import CONTRAST_UNIT, Defect, Example
from coilsight.imaging.learned.grafts import Graft, plain_examples
from coilsight.imaging.learned.grid import PATCH_PX

Floats = NDArray[np.float32]

CLEAN, DEFECT, UNKNOWN = range(3)
"""What a pixel of a batch's masks is. The box of a defect that was not outlined is unknown."""

_FOCUS_CHANCE = 0.25
"""So many windows are put on a defect, however few its pixels."""
_GRAFT_CHANCE, _KEPT_GRAFTS = 0.45, 2000
"""So many show a defect set into a clean image, if there are any. The rest fall anywhere."""
_STAIN_CHANCE, _STAIN_STRENGTH, _STAIN_INSET_PX = 0.5, (0.2, 0.8), 16
"""So many pictures also get the texture of a clean image, so that no background is seen twice."""
_TURN_CHANCE = 0.25
_ODD_TURN_CHANCE = 0.2
"""So many grafts may be turned even if their class has a direction: a wrong name is better than a miss."""
_ELONGATED, _CROSSING_SHARE = 1.5, 0.03
"""A class has a direction if most of its boxes are elongated, and fewer than this share run the other way."""
_PLAIN_CHANCE = 0.03
"""Without clean images, so many pictures and so many panes show made-up plain strip."""
_SPLIT_CHANCE = 1 / 3
_NATIVE_CHANCE = 0.25
"""So many windows are not stretched, since resampling softens the texture."""
_LOG_SCALE, _LOG_ASPECT, _LOG_GAIN, _LOG_CONTRAST = 0.4, 0.2, 0.25, 0.4
_MAX_NOISE = 0.02
_OVERHANG_PX = 24
_VISIBLE_SHARE, _VISIBLE_PX = 0.3, 28
"""A defect that a window cuts down to less than both is neither asked for nor held against the network."""


class Batch(NamedTuple):
    """Square pictures and what is in them."""

    contrast: Floats
    masks: NDArray[np.uint8]
    boxes: Floats
    """(defects, 6): picture, class or -1 for one to ignore, top, left, bottom, right."""


class _Axis(NamedTuple):
    """Pixel i of a pane of `size` shows the image at `origin + (i + 0.5) * step`."""

    size: int
    origin: float
    step: float

    def sources(self) -> NDArray[np.float64]:
        return self.origin + (np.arange(self.size) + 0.5) * self.step

    def shown(self, start: int, stop: int) -> tuple[float, float, float]:
        """Where a stretch of the image begins and ends in the pane, and its length had it not been cut."""
        low, high = sorted(((start - self.origin) / self.step, (stop - self.origin) / self.step))
        return max(low, 0), min(high, self.size), high - low


class Sampler:
    """Draws batches from examples. A batch depends only on the generator that it is given."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._clean = [example for example in examples if not example.defects]
        self._plain = [] if self._clean else plain_examples()
        self._examples = [*examples, *self._plain]
        self._defects = [(example, defect) for example in examples for defect in example.defects]
        sizes = [example.contrast.size for example in examples]
        self._image_odds = np.cumsum(
            sizes + [_PLAIN_CHANCE * sum(sizes) / len(self._plain) for _ in self._plain]
        )
        # Each image counts once, however many its defects, and rare classes come up more often.
        odds = np.array([1 / len(example.defects) for example, _ in self._defects])
        kinds = [defect.kind for _, defect in self._defects]
        self._defect_odds = np.cumsum(odds / np.sqrt(np.bincount(kinds, odds)[kinds]))
        self._directed = _directed_kinds([defect for _, defect in self._defects])
        self._graft = lru_cache(_KEPT_GRAFTS)(lambda index: Graft.cut(*self._defects[index]))
        self._noise = np.random.default_rng(0).standard_normal(1 << 16, np.float32)
        self._typical_shape = np.median([example.contrast.shape for example in examples], axis=0)
        self.has_patches = bool(self._typical_shape.min() < PATCH_PX)
        """Whether the images are small cuttings, whose borders mean nothing."""

    def batch(self, random: np.random.Generator, count: int, side: int) -> Batch:
        """`count` pictures of `side` pixels."""
        contrast, masks = np.zeros((count, side, side), np.float32), np.zeros((count, side, side), np.uint8)
        boxes = []
        for picture in range(count):
            if self._plain and random.random() < _PLAIN_CHANCE:
                plain = self._plain[random.integers(len(self._plain))]
                self._paint(random, plain, None, contrast[picture], masks[picture])
                continue
            for rows, cols in product(*(self._panes(random, side, size) for size in self._typical_shape)):
                example, defect = self._some_example(random)
                may_turn = not any(other.kind in self._directed for other in example.defects)
                paint = self._paint_turned if may_turn and random.random() < _TURN_CHANCE else self._paint
                shown = paint(
                    random, example, defect, contrast[picture, rows, cols], masks[picture, rows, cols]
                )
                boxes += [
                    (
                        picture,
                        kind,
                        rows.start + top,
                        cols.start + left,
                        rows.start + bottom,
                        cols.start + right,
                    )
                    for kind, top, left, bottom, right in shown
                ]
            if self._clean and random.random() < _STAIN_CHANCE:
                self._stain(random, contrast[picture])
        return Batch(contrast, masks, np.array(boxes, np.float32).reshape(-1, 6))

    def _stain(self, random: np.random.Generator, picture: Floats) -> None:
        """Shade the strip in a picture by the inside of a clean image."""
        clean = self._clean[random.integers(len(self._clean))].contrast
        inset = min(_STAIN_INSET_PX, min(clean.shape) // 4)
        inside = Example(clean[inset : clean.shape[0] - inset, inset : clean.shape[1] - inset], [])
        stain = np.zeros_like(picture)
        self._paint(random, inside, None, stain, np.empty((0, 0), np.uint8))
        picture += stain.clip(-0.6, 1) * (picture + 1) * (picture != 0) * random.uniform(*_STAIN_STRENGTH)

    def _panes(self, random: np.random.Generator, side: int, image_size: float) -> list[slice]:
        """One side of a picture, whole or in two. Large images are never cut: that hides their real borders."""
        if side > 1.5 * image_size:
            cut = side // 2
        elif self.has_patches and random.random() < _SPLIT_CHANCE:
            cut = int(side * random.uniform(0.25, 0.75))
        else:
            return [slice(0, side)]
        return [slice(0, cut), slice(cut, side)]

    def _paint(
        self,
        random: np.random.Generator,
        example: Example,
        target: Defect | None,
        pane: Floats,
        mask: NDArray[np.uint8],
    ) -> list[tuple[float, ...]]:
        """Fill a pane from an example, around `target` if given, and return each defect's class and box."""
        top, left, bottom, right = target[1:5] if target else (0, 0, *example.contrast.shape)
        targets = (top, bottom), (left, right)
        scale, aspect, gain, slope_down, slope_across, strength, noise = random.uniform(-1, 1, 7).tolist()
        stretched = random.random() > _NATIVE_CHANCE
        steps = (math.exp(stretched * (scale * _LOG_SCALE + sign * aspect * _LOG_ASPECT)) for sign in (1, -1))
        down, across = (
            _place(random, *axis)
            for axis in zip(pane.shape, example.contrast.shape, targets, steps, strict=True)
        )
        light = math.exp(gain * _LOG_GAIN), slope_down * _LOG_GAIN, slope_across * _LOG_GAIN
        texture = math.exp(strength * _LOG_CONTRAST) / CONTRAST_UNIT, max(noise, 0) * _MAX_NOISE
        rows, cols = down.sources(), across.sources()
        _resample(
            pane, example.contrast, rows, cols, light, texture, self._noise, int(random.integers(1 << 16))
        )
        shown = (_show(defect, down, across, rows, cols, mask) for defect in example.defects)
        return [box for box in shown if box]

    def _paint_turned(
        self,
        random: np.random.Generator,
        example: Example,
        target: Defect | None,
        pane: Floats,
        mask: NDArray[np.uint8],
    ) -> list[tuple[float, ...]]:
        """As `_paint`, with rows and columns exchanged."""
        upright, upright_mask = pane.T.copy(), mask.T.copy()
        shown = self._paint(random, example, target, upright, upright_mask)
        pane[:], mask[:] = upright.T, upright_mask.T
        return [(kind, left, top, right, bottom) for kind, top, left, bottom, right in shown]

    def _some_example(self, random: np.random.Generator) -> tuple[Example, Defect | None]:
        """Any image, or a defect in its own image or grafted into a clean one."""
        luck, index = random.random(), _draw(random, self._defect_odds)
        if luck < _FOCUS_CHANCE:
            return self._defects[index]
        if self._clean and luck < _FOCUS_CHANCE + _GRAFT_CHANCE and (graft := self._graft(index)):
            may_turn = graft.kind not in self._directed or random.random() < _ODD_TURN_CHANCE
            graft = graft.varied(random, may_turn=may_turn)
            if example := graft.onto(self._clean[random.integers(len(self._clean))], random):
                return example, example.defects[0]
        return self._examples[_draw(random, self._image_odds)], None


def _directed_kinds(defects: Sequence[Defect]) -> set[int]:
    """The classes that always run one way. Turning them could make them another class, or no defect."""
    kinds, top, left, bottom, right = np.array([defect[:5] for defect in defects]).T
    aspects = (bottom - top) / (right - left)
    tall, wide = (np.bincount(kinds, runs) for runs in (aspects > _ELONGATED, aspects < 1 / _ELONGATED))
    counts = np.bincount(kinds)
    directed = (np.maximum(tall, wide) > counts / 2) & (np.minimum(tall, wide) < _CROSSING_SHARE * counts)
    return set(np.flatnonzero(directed).tolist())


def _draw(random: np.random.Generator, cumulative: NDArray[np.float64]) -> int:
    return int(cumulative.searchsorted(random.random() * cumulative[-1]))


def _place(
    random: np.random.Generator, size: int, image_size: int, target: tuple[int, int], step: float
) -> _Axis:
    """A window that holds some point of `target`, and leaves the image only a little."""
    point, position, overhangs, mirrored = random.random(4).tolist()
    span, slack = size * step, image_size - size * step
    overhang = _OVERHANG_PX * (overhangs < 0.5)
    if slack < 0:
        origin = slack - overhang + position * (2 * overhang - slack)
    else:
        origin = target[0] + point * (target[1] - target[0]) - span * (0.1 + 0.8 * position)
        origin = min(max(origin, -overhang), slack + overhang)
    origin = math.floor(origin)
    return _Axis(size, origin + span, -step) if mirrored < 0.5 else _Axis(size, origin, step)


def _show(
    defect: Defect,
    down: _Axis,
    across: _Axis,
    rows: NDArray[np.float64],
    cols: NDArray[np.float64],
    mask: NDArray[np.uint8],
) -> tuple[float, ...] | None:
    """Draw a defect into a pane's mask, and return its class and box there, if it is in the pane."""
    top, bottom, height = down.shown(defect.top, defect.bottom)
    if bottom <= top:
        return None
    left, right, width = across.shown(defect.left, defect.right)
    if right <= left:
        return None
    if defect.mask is None:
        box = mask[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
        box[box == CLEAN] = UNKNOWN
    else:
        top, left, bottom, right = _stamp(mask, defect.mask, rows - defect.top, cols - defect.left)
        if bottom <= top:
            return None
    seen = bottom - top, right - left
    is_visible = seen[0] * seen[1] > _VISIBLE_SHARE * height * width or (
        seen[0] > min(0.6 * height, _VISIBLE_PX) and seen[1] > min(0.6 * width, _VISIBLE_PX)
    )
    return defect.kind if is_visible else -1, top, left, bottom, right


@njit(cache=True, nogil=True)
def _stamp(
    mask: NDArray[np.uint8], outline: NDArray[np.bool_], rows: NDArray[np.float64], cols: NDArray[np.float64]
) -> tuple[int, int, int, int]:
    """Mark the pixels whose source lies in `outline`, and return their box."""
    top, left, bottom, right = len(rows), len(cols), 0, 0
    for r in range(len(rows)):
        if 0 <= rows[r] < outline.shape[0]:
            for c in range(len(cols)):
                if 0 <= cols[c] < outline.shape[1] and outline[int(rows[r]), int(cols[c])]:
                    mask[r, c] = DEFECT
                    top, left, bottom, right = min(top, r), min(left, c), r + 1, max(right, c + 1)
    return top, left, bottom, right


@njit(cache=True, nogil=True, fastmath=True)
def _resample(
    pane: Floats,
    image: NDArray[np.int16],
    rows: NDArray[np.float64],
    cols: NDArray[np.float64],
    light: tuple[float, float, float],
    texture: tuple[float, float],
    noise: Floats,
    seed: int,
) -> None:
    """Interpolate `image` at `rows` and `cols`, leaving the pane alone where they lie outside it.

    `light` is a gain and its slopes down and across; `texture` is the contrast's factor and the noise to add.
    """
    height, width = image.shape
    inside = np.flatnonzero((cols >= 0) & (cols < width))
    if not len(inside):
        return
    places = np.minimum(np.maximum(cols[inside] - 0.5, 0), width - 1)
    first, last = int(places.min()), min(int(places.max()) + 2, width)
    taps, shares = (places - first).astype(np.uint32), (places % 1).astype(np.float32)
    gains = (light[0] * (1 + light[2] * (inside / len(cols) - 0.5))).astype(np.float32)
    strength, grain = np.float32(texture[0]), np.float32(texture[1])
    line, out = np.zeros(last - first + 1, np.float32), np.empty(len(inside), np.float32)
    for r in range(len(rows)):
        if not 0 <= rows[r] < height:
            continue
        place = min(max(rows[r] - 0.5, 0), height - 1)
        upper, lower = image[int(place), first:last], image[min(int(place) + 1, height - 1), first:last]
        share, gain = np.float32(place % 1), np.float32(1 + light[1] * (r / len(rows) - 0.5))
        for c in range(last - first):
            line[c] = np.float32(upper[c]) + share * (np.float32(lower[c]) - np.float32(upper[c]))
        for c in range(len(out)):
            out[c] = line[taps[c]] + shares[c] * (line[taps[c] + np.uint32(1)] - line[taps[c]])
        speckle, target = noise[(seed + r * 7919) % (len(noise) - len(out)) :], pane[r, inside[0] :]
        for c in range(len(out)):
            target[c] = (
                (out[c] * strength + np.float32(1)) * gains[c] * gain - np.float32(1) + grain * speckle[c]
            )
