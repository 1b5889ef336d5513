"""What the stream asks of a detector, and what it hands to one.

The stream cuts the strip into blocks at fixed rows, surveys each, has the detector `scan` them on several
threads and `gather` the results in order. It then measures the regions, joins long ones and keeps the gaps.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from coilsight.imaging.rows import Rows

CELL_PX = 64
"""Light and noise are estimated in cells of this width."""

HALO_ROWS = 8
"""A block's per-row arrays reach this far beyond it on either side."""

MAX_EXACT_ROWS = 4096
"""A region that has grown longer than this is handed on in pieces."""

SEEN, DARK, SATURATED, ABSENT = range(4)
"""The state of a row. `ABSENT` rows lie beyond the head, the tail or a lost frame."""


@dataclass(frozen=True, slots=True)
class Block:
    """Strip rows `start` to `stop`, surveyed. Index i of a per-row array is row `start - HALO_ROWS + i`."""

    rows: Rows
    """Holds the detector's `context_rows` on either side, unless the strip ends there. It may hold more,
    depending on the frame height, so a detector must never look further."""
    start: int
    stop: int
    state: NDArray[np.uint8]
    """Per row: SEEN, DARK, SATURATED or ABSENT."""
    spans: NDArray[np.int32]
    """(rows, strands, 2): the columns to inspect, from and to, clear of the strip's edges."""
    metal: NDArray[np.int32]
    """Like `spans`: where each row's metal really begins and ends. It lies inside `spans` at an edge crack."""
    background: NDArray[np.float32]
    """Per cell: the strip's grey level. Cells beside the strip repeat the nearest one on it."""
    noise: NDArray[np.float32]
    """Per cell: the standard deviation of one normalised Prewitt response, in grey levels."""
    level: float
    """The typical grey level of the strip in this block."""
    bits: int
    trouble: str = ""
    """Why the whole block counts as a gap, although it is still searched."""

    @property
    def last(self) -> bool:
        """Whether the strip ends, or breaks off, at `stop`."""
        return self.stop == self.rows.stop


class Regions(NamedTuple):
    """Regions as runs of pixels. They may overlap one another, and begin in earlier blocks."""

    runs: NDArray[np.int64]
    """(runs, 3): strip row, first column, column after the last. Sorted within a region, and not touching."""
    offsets: NDArray[np.int64]
    """Region i is `runs[offsets[i] : offsets[i + 1]]`, and is never empty."""
    values: NDArray[np.float64]
    """(regions, detector's columns)."""
    cut: NDArray[np.bool_]
    """True for a piece that may go on below. A later region that has a run in the next row, touching the
    piece's last row, and whose largest value is in the same column, is joined to it."""
    open_from: int
    """No later region will begin above this strip row."""


class Detector(Protocol):
    """A way of finding regions. It keeps no state, so one detector can serve many cameras at once."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Names of the values that it adds to the table. Pieces are averaged by area."""

    @property
    def block_rows(self) -> int:
        """The height of a block."""

    @property
    def context_rows(self) -> int:
        """Rows that `scan` reads on either side of a block."""

    @property
    def flat_field(self) -> bool:
        """Whether light, strip edges and gaps are followed. If not, every pixel is searched as it is."""

    def scan(self, block: Block, threads: int) -> Any | None:
        """Search one block, on any thread and in any order. None means a flood of candidates: a gap."""

    def gather(self, carried: Any | None, scanned: Any | None, block: Block) -> tuple[Regions, Any]:
        """Return the regions that are complete, and what to carry to the next block.

        Blocks come in order; `carried` is None at first and after the `last` block. It must not be changed
        in place, because `flush` gathers the same block again later.
        """
