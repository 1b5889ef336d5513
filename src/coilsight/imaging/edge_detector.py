"""Dupont's edge detector: Prewitt in four directions, a threshold, closing, filling and labelling."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from coilsight.errors import InputError
from coilsight.imaging.edge_pass import find_edges
from coilsight.imaging.finder import HALO_ROWS, MAX_EXACT_ROWS, Block, Regions
from coilsight.imaging.labelling import Longs, label_runs
from coilsight.imaging.morphology import closed_runs

_LEAST_CONTRAST = 0.02
"""However quiet the strip, the automatic threshold is at least this share of its grey level."""
_FLOOD_AREA_SHARE = 0.6
_FLOOD_CANDIDATES_PER_PX = 0.002
_FLOOD_LEAST_CANDIDATES = 150
_NO_RUNS = np.empty((0, 3), np.int64)


@dataclass(frozen=True)
class EdgeDetector:
    """The settings of the edge detector, for a `Stream`.

    Attributes:
        threshold: The least edge strength, in the input's grey levels; a step of n levels has strength n.
        noise_factor: Without a `threshold`, an edge must exceed this many times the strip's own noise.
        flat_field: Follow light, strip edges and gaps. If false, every pixel is searched as it is, and
            regions of any size are kept.
        min_area_px: Smaller regions are dropped. A one-pixel pit makes a region of 9.
    """

    threshold: float | None = None
    noise_factor: float = 5.5
    flat_field: bool = True
    min_area_px: int = 6

    columns: ClassVar[tuple[str, ...]] = ()
    block_rows: ClassVar[int] = 256
    context_rows: ClassVar[int] = HALO_ROWS

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold < math.inf:
            raise InputError(f"threshold must be 0 or more grey levels, not {self.threshold}")
        if not 0 < self.noise_factor < math.inf:
            raise InputError(f"noise_factor must be above 0, not {self.noise_factor}")

    def thresholds(self, block: Block) -> NDArray[np.float64]:
        """The threshold in each cell of a block, in grey levels.

        The flat field scales the threshold rather than the pixels. That is the same for smooth light, costs
        nothing per pixel, and cannot take a long scratch for background.
        """
        if self.threshold is None:
            noise = np.maximum(block.noise * self.noise_factor, block.background * _LEAST_CONTRAST)
            return np.maximum(noise, 1, dtype=np.float64)
        if self.flat_field and block.level:
            return np.clip(block.background.astype(np.float64) / block.level, 0.25, 2) * self.threshold
        return np.full(len(block.background), float(self.threshold))

    def edges(self, block: Block) -> NDArray[np.uint64]:
        """The block's edges, 64 to a word, with `REACH_ROWS` more rows on either side."""
        rows, limits = block.rows, self.thresholds(block)
        first = block.start - rows.first
        return find_edges(rows.addresses, rows.like, first, limits, block.state, block.spans, block.metal)

    def scan(self, block: Block, threads: int) -> Longs | None:
        """The runs of the closed edges, or None for a flood."""
        runs, area, candidates = closed_runs(self.edges(block), block.start)
        if self.flat_field and (candidates > _FLOOD_LEAST_CANDIDATES or area > 64 * 64):
            spans = block.spans[HALO_ROWS].tolist()
            inspected = (block.stop - block.start) * sum(stop - start for start, stop in spans)
            too_many = max(_FLOOD_LEAST_CANDIDATES, _FLOOD_CANDIDATES_PER_PX * inspected)
            if candidates > too_many or area > _FLOOD_AREA_SHARE * inspected:
                return None
        return runs

    def gather(self, carried: Longs | None, scanned: Longs | None, block: Block) -> tuple[Regions, Longs]:
        """Label the new runs together with those of the regions that were still open."""
        stop, min_area = block.stop, self.min_area_px if self.flat_field else 1
        runs = np.concatenate([_NO_RUNS if part is None else part for part in (carried, scanned)])
        filled, offsets, rest, tops = label_runs(runs, stop, block.last, min_area)
        cut = np.zeros(len(offsets) - 1, np.bool_)
        if len(rest) and rest[0, 0] < stop - MAX_EXACT_ROWS:
            overlong = tops < stop - MAX_EXACT_ROWS
            pieces, bounds, _, _ = label_runs(rest[overlong], stop, True, min_area)
            cut = np.concatenate([cut, pieces[bounds[1:] - 1, 0] == stop - 1])
            offsets = np.concatenate([offsets, bounds[1:] + len(filled)])
            filled, rest = np.concatenate([filled, pieces]), rest[~overlong]
        open_from = int(rest[0, 0]) if len(rest) else stop
        return Regions(filled, offsets, np.empty((len(cut), 0)), cut, open_from), rest
