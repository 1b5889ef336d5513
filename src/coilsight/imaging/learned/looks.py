"""Running the networks over a tile: a glance at all of it, a look where it may hold a defect, and more looks
in mirrors where it does, paid for by the time that the skipped parts saved."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from coilsight.imaging.learned.candidates import FIRM_LOGIT
from coilsight.imaging.learned.grid import ALIGN_PX, CONTEXT_PX, STRIDE_PX

if TYPE_CHECKING:
    from coilsight.runtime import Session

Floats = NDArray[np.float32]
Window = tuple[slice, slice]

_SUSPECT_LOGIT, _PLAIN_LOGIT = -2.0, -3.5
"""A look needs a cell with a 12% chance of lying in a defect, and takes in the cells around it down to 3%."""
_SKIPPED_LOGIT = -20.0
_MIRRORED_FROM_LOGIT = -2.5
_MIRRORS = (((0,), [2, 1, 0, 3]), ((1,), [0, 3, 2, 1]), ((0, 1), [2, 3, 0, 1]))
"""The axes to reverse, and the order of a box's sides after that."""
_SMALL_TILE_PX = 1 << 19
"""A tile up to this size can always afford the mirrors."""
_SPENT_SHARE = 0.1
"""In a larger tile, the mirrored pixels add up to no more than this share of the skipped ones."""
_SQUARE = ALIGN_PX // STRIDE_PX


class Cells(NamedTuple):
    """What the network says of each cell."""

    logits: Floats
    """(rows, cols, classes)."""
    reaches: Floats
    """(rows, cols, 4): the distances up, left, down and right to the cell's box."""
    features: Floats
    """(1, features, rows, cols), for the outliner."""


@lru_cache(maxsize=12)
def session(onnx: bytes) -> "Session":
    """The network, loaded once."""
    from coilsight.runtime import open_network

    return open_network(onnx)


def look(glance: bytes, network: bytes, contrast: Floats, *, skips: bool) -> Cells | None:
    """The cells of a tile, or None if all of it is plainly clean."""
    texture, suspicion = session(glance).run(None, {"contrast": contrast[None, None]})
    windows = _windows(_suspect(suspicion[0]) if skips else np.ones(suspicion.shape[1:], np.bool_))
    if not windows:
        return None
    parts = [_cells(network, texture[:, :, *seen]) for _, seen in windows]

    skipped_px = contrast.size - sum(map(_pixels, parts))
    allowance = np.inf if contrast.size <= _SMALL_TILE_PX else _SPENT_SHARE * skipped_px
    # The most doubtful candidates gain the most by another look.
    for index in np.argsort([abs(part.logits.max() - FIRM_LOGIT) for part in parts], kind="stable"):
        part, cost = parts[index], len(_MIRRORS) * _pixels(parts[index])
        if part.logits.max() > _MIRRORED_FROM_LOGIT and cost <= allowance:
            pixels = tuple(slice(side.start * STRIDE_PX, side.stop * STRIDE_PX) for side in windows[index][1])
            parts[index] = _with_mirrors(glance, network, contrast[pixels], part)
            allowance -= cost
    return parts[0] if not skipped_px else _assembled(parts, windows, suspicion.shape[1:])


def _cells(network: bytes, texture: Floats) -> Cells:
    logits, reaches, features = session(network).run(None, {"texture": texture})
    return Cells(logits[0], reaches[0], features)


def _pixels(cells: Cells) -> int:
    return cells.logits[..., 0].size * STRIDE_PX**2


def _suspect(suspicion: Floats) -> NDArray[np.bool_]:
    patches, count = ndimage.label(suspicion > _PLAIN_LOGIT)
    return (np.bincount(patches[suspicion > _SUSPECT_LOGIT], minlength=count + 1) > 0)[patches]


def _windows(suspect: NDArray[np.bool_]) -> list[tuple[Window, Window]]:
    """Windows of cells that hold every suspect one, each with the larger window to look at for it."""
    rows, cols = suspect.shape
    squares = np.zeros((rows // _SQUARE, cols // _SQUARE), np.bool_)
    squares[tuple(place // _SQUARE for place in np.nonzero(suspect))] = True
    # A defect's best cell may lie beside the one that gave it away.
    near, _ = ndimage.label(ndimage.maximum_filter(squares, 3))

    def cells(window: Window, margin: int) -> Window:
        down, across = (
            slice(max(side.start * _SQUARE - margin, 0), min(side.stop * _SQUARE + margin, size))
            for side, size in zip(window, suspect.shape, strict=True)
        )
        return down, across

    margin = CONTEXT_PX // STRIDE_PX - _SQUARE
    windows = [(cells(window, 0), cells(window, margin)) for window in ndimage.find_objects(near)]
    if sum(suspect[seen].size for _, seen in windows) < suspect.size / 2:
        return windows
    whole = slice(0, rows), slice(0, cols)
    return [(whole, whole)]


def _with_mirrors(glance: bytes, network: bytes, contrast: Floats, first: Cells) -> Cells:
    """The mean of the first look and those in each mirror."""
    logits, reaches = [first.logits], [first.reaches]
    for axes, sides in _MIRRORS:
        texture, _ = session(glance).run(None, {"contrast": np.flip(contrast, axes)[None, None]})
        mirrored = _cells(network, texture)
        logits.append(np.flip(mirrored.logits, axes))
        reaches.append(np.flip(mirrored.reaches, axes)[..., sides])
    return Cells(np.mean(logits, axis=0), np.mean(reaches, axis=0), first.features)


def _assembled(parts: list[Cells], windows: list[tuple[Window, Window]], shape: tuple[int, int]) -> Cells:
    whole = Cells(
        np.full((*shape, parts[0].logits.shape[-1]), _SKIPPED_LOGIT, np.float32),
        np.zeros((*shape, 4), np.float32),
        np.zeros((*parts[0].features.shape[:2], *shape), np.float32),
    )
    for part, (_, seen) in zip(parts, windows, strict=True):
        whole.features[:, :, *seen] = part.features
    # Where windows overlap, the larger one has seen more, and has the last word.
    for part, (own, seen) in sorted(zip(parts, windows, strict=True), key=lambda pair: _pixels(pair[0])):
        inner = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(own, seen, strict=True))
        whole.logits[own], whole.reaches[own] = part.logits[inner], part.reaches[inner]
        whole.features[:, :, *own] = part.features[:, :, *inner]
    return whole
