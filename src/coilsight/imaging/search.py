"""Taking held rows through survey, detector and measurement, block by block."""

import copy
import threading
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from coilsight.imaging.crops import Crops, cut_crops
from coilsight.imaging.finder import DARK, HALO_ROWS, SATURATED, Block, Detector, Regions
from coilsight.imaging.findings import Batch, Findings, Origin, Shapes
from coilsight.imaging.frames import Optics
from coilsight.imaging.joining import Chain, join_pieces
from coilsight.imaging.measuring import SUMS, measure_regions
from coilsight.imaging.rows import Rows
from coilsight.imaging.survey import Surveyor
from coilsight.threads import thread_map

Unseen = tuple[int, int, str]
"""Rows from and to, and the reason."""

_LEAST_PX_TO_SHARE = 1 << 18
"""Smaller blocks take less time than handing them to another thread."""


class _Searched(NamedTuple):
    block: Block
    regions: Regions
    batch: Batch
    unseen: list[Unseen]


class Search:
    """The state that one camera's search carries from block to block."""

    def __init__(
        self,
        detector: Detector,
        surveyor: Surveyor,
        optics: Optics,
        origin: Origin,
        crops: bool,
        threads: int,
    ) -> None:
        self.surveyor = surveyor
        self.open_from = 0
        """Rows above this one belong to no unfinished region."""
        self.latest: Block | None = None
        self._detector, self._optics, self._origin = detector, optics, origin
        self._crops, self._threads = crops, threads
        self._carried: Any = None
        self._chains: tuple[Chain, ...] = ()
        self._next_number = 1

    def fork(self) -> "Search":
        """A search that can run ahead without disturbing this one."""
        twin = copy.copy(self)
        twin.surveyor = copy.copy(self.surveyor)
        return twin

    def run(self, rows: Rows, start: int, stop: int, findings: Findings) -> list[Unseen]:
        """Search rows `start` to `stop`, add the defects to `findings`, and return what could not be seen."""
        size = self._detector.block_rows
        bounds = [start, *range(start - start % size + size, stop, size), stop]
        threads = self._threads if size * len(rows.like) >= _LEAST_PX_TO_SHARE else 1
        spare = max(self._threads // (len(bounds) - 1), 1) if threads > 1 else self._threads
        surveying, gathering = threading.Lock(), threading.Lock()
        spans = pairwise(bounds)
        scans: dict[int, tuple[Block, Any]] = {}
        next_start = start

        def work(_: int) -> list[_Searched]:
            """Survey and scan one block; then gather and measure those whose turn has come."""
            nonlocal next_start
            with surveying:
                block = self.surveyor.survey(rows, *next(spans))
            scans[block.start] = block, self._detector.scan(block, spare)
            gathered = []
            with gathering:
                while next_start in scans:
                    block, scanned = scans.pop(next_start)
                    regions, carried = self._detector.gather(self._carried, scanned, block)
                    self._carried, next_start = None if block.last else carried, block.stop
                    gathered.append(
                        (block, regions, "flood of candidates" if scanned is None else block.trouble)
                    )
            return [
                _Searched(block, regions, self._measure(regions, rows), _unseen(block, trouble))
                for block, regions, trouble in gathered
            ]

        searched = chain.from_iterable(thread_map(work, bounds[1:], threads))
        unseen = []
        for block, regions, batch, stretches in sorted(searched, key=lambda done: done.block.start):
            self.open_from, self.latest = regions.open_from, block
            unseen += stretches
            finished = [batch]
            if self._chains or np.count_nonzero(regions.cut):
                finished, pieces, self._chains = join_pieces(self._chains, batch, regions, block.last)
                findings.provisional += [pieces] if len(pieces) else []
            for part in filter(len, finished):
                findings.finished.append(replace(part, first_number=self._next_number))
                self._next_number += len(part)
        return unseen

    def _measure(self, regions: Regions, rows: Rows) -> Batch:
        runs, offsets = regions.runs, regions.offsets
        sums, shapes = np.zeros(len(offsets) - 1, SUMS), None
        if len(sums):
            place = rows.down_m, rows.edges, rows.first, self._origin.aspect
            measure_regions(sums, runs, offsets, rows.addresses, rows.like, *place)
        if len(sums) and self._crops:
            pixels, masks, layout = cut_crops(runs, offsets, rows.addresses, rows.like, rows.first)
            crops = Crops(self._optics.inverted(pixels), masks, layout)
            shapes = Shapes(runs, np.column_stack([offsets[:-1], offsets[1:]]), crops)
        return Batch(self._origin, sums, regions.values, shapes)


def _unseen(block: Block, trouble: str) -> list[Unseen]:
    state = block.state[HALO_ROWS:-HALO_ROWS]
    if not np.count_nonzero(state):
        return [(block.start, block.stop, trouble)] if trouble else []
    reasons = {DARK: "dark", SATURATED: "saturated"}
    bounds = [0, *(np.flatnonzero(np.diff(state)) + 1).tolist(), len(state)]
    stretches = (
        (block.start + a, block.start + b, reasons.get(int(state[a]), trouble)) for a, b in pairwise(bounds)
    )
    return [stretch for stretch in stretches if stretch[2]]
