"""What each cell of a batch should say."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.imaging.labelling import Longs
from coilsight.imaging.learned.grid import REACH_PX, STRIDE_PX
from coilsight.imaging.learned.samples import DEFECT, Batch

REACHES, KIND, HEAT, WEIGHT, COUNTS = slice(0, 4), 4, 5, 6, 7
"""A cell's targets: the distances up, left, down and right to its defect's box; that defect's class; how near
the middle it lies, from 0 to 1; one over the root of all that defect's heat; and 0 for a cell to ignore."""

_SPREAD = 0.2
"""The heat is a Gaussian whose deviation is this share of the box."""
_LEAST_HEAT = 0.05

WINDOW_CELLS = 5


def outline_windows(batch: Batch, count: int, random: np.random.Generator) -> Longs:
    """(count, 3): the picture, and the top and left cell, of windows on outlined defects; anywhere if none is.

    Outlines are only ever drawn around detections, so that is where they are learned.
    """
    pictures, side, _ = batch.masks.shape
    cells = side // STRIDE_PX
    rows = (batch.masks == DEFECT).reshape(pictures, cells, STRIDE_PX, side).any(axis=2)
    is_marked = rows.reshape(pictures, cells, cells, STRIDE_PX).any(axis=3)
    # Pictures count by the root of their marked area, or small defects would hardly ever be drawn.
    odds = is_marked / np.sqrt(is_marked.sum(axis=(1, 2), keepdims=True) + 1) + 1e-3
    chosen = random.choice(odds.size, count, p=odds.ravel() / odds.sum())
    windows = np.column_stack(np.unravel_index(chosen, odds.shape))
    windows[:, 1:] = (windows[:, 1:] - random.integers(1, WINDOW_CELLS - 1, (count, 2))).clip(
        0, cells - WINDOW_CELLS
    )
    return windows


@njit
def _offset(start: float, stop: float, cell: int) -> tuple[float, float, float]:
    """Along one axis: a cell's distances to the ends of a box, and its squared offset from the middle.

    The box is cut to the cell's reach first, so every cell along an endless scratch is in its middle. The
    cell nearest to the middle has offset 0, however small the box.
    """
    centre = (cell + 0.5) * STRIDE_PX
    before, after = min(centre - start, REACH_PX), min(stop - centre, REACH_PX)
    offset = abs(after - before) / 2
    nearest = abs((offset + STRIDE_PX / 2) % STRIDE_PX - STRIDE_PX / 2)
    return before, after, (offset**2 - nearest**2) / max((before + after) * _SPREAD, 0.3 * STRIDE_PX) ** 2


@njit(cache=True, nogil=True)
def cell_targets(boxes: NDArray[np.float32], pictures: int, side: int) -> NDArray[np.float32]:
    """The targets (pictures, rows, cols, 8) for a batch's boxes. A cell serves the defect that heats it most."""
    cells = side // STRIDE_PX
    targets = np.zeros((pictures, cells, cells, 8), np.float32)
    targets[..., COUNTS] = 1
    owners = np.full(targets.shape[:3], -1)
    for index in range(len(boxes)):
        picture, kind, top, left, bottom, right = boxes[index]
        for r in range(int(top / STRIDE_PX), min(math.ceil(bottom / STRIDE_PX), cells)):
            up, down, along = _offset(top, bottom, r)
            for c in range(int(left / STRIDE_PX), min(math.ceil(right / STRIDE_PX), cells)):
                leftward, rightward, across = _offset(left, right, c)
                cell, heat = targets[int(picture), r, c], math.exp(-(along + across) / 2)
                if kind < 0:
                    cell[COUNTS] = 0
                elif heat > max(_LEAST_HEAT, cell[HEAT]):
                    cell[0], cell[1], cell[2], cell[3] = up, leftward, down, rightward
                    cell[KIND], cell[HEAT], owners[int(picture), r, c] = kind, heat, index
    flat, flat_owners, totals = targets.reshape(-1, 8), owners.ravel(), np.zeros(len(boxes))
    for at in np.flatnonzero(flat_owners >= 0):
        totals[flat_owners[at]] += flat[at, HEAT]
    for at in np.flatnonzero(flat_owners >= 0):
        flat[at, WEIGHT], flat[at, COUNTS] = max(totals[flat_owners[at]], 1) ** -0.5, 1
    return targets
