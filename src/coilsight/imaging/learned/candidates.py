"""Candidates from many tiles, and how they become whole defects: none twice, and long ones joined."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coilsight.imaging.finder import MAX_EXACT_ROWS
from coilsight.imaging.labelling import Longs
from coilsight.imaging.learned.boxes import Doubles, neighbours

FIRM_LOGIT = -1.4
"""Only candidates that score at least this are joined, or doubtful ones would bridge everything."""

LONG_PX = 224
"""Touching candidates of one class are one defect if together they exceed this, as one box seldom can."""

_DOUBLE_SHARE = 0.6
_SAME_OUTLINE_SHARE = 0.8
"""Two boxes of one tile that overlap too little to be merged can still lead to one outline."""
_JOINED = -1


class Candidates(NamedTuple):
    """Regions with the network's opinion of each. Rows and columns are the strip's."""

    boxes: Doubles
    """Top, left, bottom, right."""
    logits: Doubles
    """(candidates, classes)."""
    tiles: Longs
    """A number for the tile that found each."""
    runs: Longs
    offsets: Longs

    @classmethod
    def of(cls, runs: Longs, offsets: Longs, logits: Doubles, tile: int) -> "Candidates":
        """Regions of one or more sorted runs each, with the boxes around them."""
        starts = offsets[:-1]
        left, right = np.minimum.reduceat(runs[:, 1], starts), np.maximum.reduceat(runs[:, 2], starts)
        boxes = np.column_stack([runs[starts, 0], left, runs[offsets[1:] - 1, 0] + 1, right])
        return cls(boxes.astype(np.float64), logits, np.full(len(starts), tile), runs, offsets)

    @classmethod
    def empty(cls, classes: int) -> "Candidates":
        """No candidates."""
        tiles, runs = np.empty(0, np.int64), np.empty((0, 3), np.int64)
        return cls(np.empty((0, 4)), np.empty((0, classes)), tiles, runs, np.zeros(1, np.int64))

    @classmethod
    def stack(cls, parts: list["Candidates"]) -> "Candidates":
        """One or more sets as one."""
        if len(parts) == 1:
            return parts[0]
        boxes, logits, tiles, runs, _ = map(np.concatenate, zip(*parts, strict=True))
        sizes = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return cls(boxes, logits, tiles, runs, sizes.cumsum())

    def take(self, chosen: NDArray[np.bool_] | Longs) -> "Candidates":
        """Some of the candidates, in the order chosen."""
        starts, sizes = self.offsets[:-1][chosen], np.diff(self.offsets)[chosen]
        offsets = np.concatenate([[0], sizes.cumsum()])
        runs = self.runs[np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])]
        return Candidates(self.boxes[chosen], self.logits[chosen], self.tiles[chosen], runs, offsets)

    def united(self) -> "Candidates":
        """All as one, with the opinion of the first."""
        return _single(_merged(self.runs), self.logits[0])


def settle(found: Candidates, open_from: float) -> tuple[Candidates, NDArray[np.bool_], Candidates]:
    """Sort candidates into finished regions, a flag on those that are cut pieces, and ones that must wait.

    No later candidate will touch anything above the row `open_from`.
    """
    found = found.take(np.argsort(-found.logits.max(axis=1), kind="stable"))
    groups, clusters, dropped = _relate(found)
    is_open = found.runs[found.offsets[1:] - 1, 0] >= open_from
    is_open = np.isin(clusters, clusters[is_open])
    alone = np.bincount(groups)[groups] == 1
    done, waiting = ([found.take(alone & ~dropped & (is_open == state))] for state in (False, True))
    for group in np.unique(groups[~alone]):
        (waiting if is_open[group] else done).append(found.take(groups == group).united())

    still_open = Candidates.stack(waiting)
    overlong = still_open.boxes[:, 0] < open_from - MAX_EXACT_ROWS
    waiting, pieces = [still_open.take(~overlong)], []
    for index in np.flatnonzero(overlong):
        piece, rest = _cut(still_open.take(np.array([index])), open_from - 2 * LONG_PX)
        pieces.append(piece)
        waiting.append(rest)
    finished = Candidates.stack(done + pieces)
    cut = np.arange(len(finished.boxes)) >= len(finished.boxes) - len(pieces)
    return finished, cut, Candidates.stack(waiting)


def _relate(found: Candidates) -> tuple[Longs, Longs, NDArray[np.bool_]]:
    """For candidates that come best first: which to unite, which may yet be united, and which are doubles."""
    count = len(found.boxes)
    pairs, shares = neighbours(found.boxes, found.runs, found.offsets)
    better, worse = pairs.T
    classes, firm = found.logits.argmax(axis=1), found.logits.max(axis=1) >= FIRM_LOGIT
    alike, across = classes[better] == classes[worse], found.tiles[better] != found.tiles[worse]
    linked = alike & firm[worse]

    clusters = _components(count, pairs[linked])
    low, high = np.full((count, 2), np.inf), np.full((count, 2), -np.inf)
    np.minimum.at(low, clusters, found.boxes[:, :2])
    np.maximum.at(high, clusters, found.boxes[:, 2:])
    is_long = ((high - low).max(axis=1) > LONG_PX)[clusters]
    doubles = across & (np.where(alike, shares.max(axis=1), shares.min(axis=1)) > _DOUBLE_SHARE)
    doubles |= alike & (shares.min(axis=1) > _SAME_OUTLINE_SHARE)
    groups = _components(count, pairs[linked & (is_long[better] | doubles)])

    in_long = np.bincount(worse, shares[:, 1] * (alike & is_long[better] & firm[better]), minlength=count)
    dropped = in_long > _DOUBLE_SHARE
    dropped[worse[doubles]] = True
    return groups, clusters, dropped


def _components(count: int, pairs: Longs) -> Longs:
    """For each item, the lowest index that it is linked to by a chain of pairs."""
    labels = np.arange(count)
    while (labels[pairs[:, 0]] != labels[pairs[:, 1]]).any():
        np.minimum.at(labels, pairs, labels[pairs].min(axis=1, keepdims=True))
        labels = labels[labels]
    return labels


def _cut(long: Candidates, row: float) -> tuple[Candidates, Candidates]:
    """Part a region at `row`, into a piece and a rest that touch, so that the stream joins them again."""
    at = np.searchsorted(long.runs[:, 0], max(row, long.runs[0, 0] + 1))
    piece, rest = long.runs[:at], long.runs[at:]
    last_row, col = piece[-1, :2]
    above, below = piece[piece[:, 0] == last_row, None], rest[rest[:, 0] == last_row + 1]
    if not ((above[..., 1] <= below[:, 2]) & (below[:, 1] <= above[..., 2])).any():
        rest = _merged(np.vstack([[last_row + 1, col, col + 1], rest]))
    return _single(piece, long.logits[0]), _single(rest, long.logits[0])


def _merged(runs: Longs) -> Longs:
    """The same pixels as sorted runs that do not touch."""
    runs = runs[np.lexsort((runs[:, 1], runs[:, 0]))]
    row_starts = runs[:, 0] * (runs[:, 2].max() + 1)
    reached = np.maximum.accumulate(row_starts + runs[:, 2])
    begins = np.flatnonzero(np.concatenate([[True], (row_starts + runs[:, 1])[1:] > reached[:-1]]))
    return np.column_stack([runs[begins, :2], np.maximum.reduceat(runs[:, 2], begins)])


def _single(runs: Longs, logits: Doubles) -> Candidates:
    return Candidates.of(runs, np.array([0, len(runs)]), logits[None], _JOINED)
