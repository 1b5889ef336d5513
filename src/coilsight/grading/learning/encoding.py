"""Sets of defects as tensors of (coils, defects, channels), for the linear learner and the networks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coilsight.grading.learning.examples import Columns, Examples
from coilsight.grading.sets import DefectSets, Ints

Tensor = NDArray[np.float32]

MOST_SLOTS = 64
NEIGHBOURS = 4
LINK_CHANNELS = 5
"""For each neighbour: whether there is one, the log of its distance, and its direction."""
_BATCH_CELLS = 1 << 15


@dataclass(frozen=True)
class Encoding:
    """A defect's channels are 1 (for "there is one"), its standardised numbers, and its texts one-hot.

    With `slots`, a coil's defects fill that many places in a canonical order, as in Gyimesi's paper; any more are
    added onto the last place, so that none is lost. Without, there is a place for each, and each is followed by
    its links to its nearest neighbours on its side, and by their channels.
    """

    columns: Columns
    centres: list[float]
    scales: list[float]
    slots: int | None
    reach: float = 1.0
    """The typical distance to a neighbour."""

    @classmethod
    def fit(cls, examples: Examples, padded: bool) -> "Encoding":
        sets, columns = examples.sets, examples.columns
        values = [sets.numbers(name) if len(sets.rows) else np.zeros(1) for name in columns.numbers]
        centres, scales = (
            [float(each.mean()) for each in values],
            [float(each.std()) or 1.0 for each in values],
        )
        if padded:
            return cls(columns, centres, scales, int(np.clip(np.diff(sets.offsets).max(), 1, MOST_SLOTS)))
        distances = _nearest(sets, np.arange(len(sets.rows)))[0]
        usable = distances[np.isfinite(distances) & (distances > 0)]
        return cls(columns, centres, scales, None, float(np.median(usable)) if len(usable) else 1.0)

    @property
    def channels(self) -> int:
        return 1 + len(self.columns.numbers) + sum(map(len, self.columns.texts.values()))


def _nearest(sets: DefectSets, order: Ints) -> tuple[NDArray[np.float64], Ints]:
    """Each row's nearest neighbours on its coil and side, as distances (infinite if none) and places in `order`."""
    if not sets.position or not len(order):
        return np.zeros((len(order), 0)), np.zeros((len(order), 0), np.int64)
    from scipy.spatial import KDTree

    points = sets.points[order]
    extent = 2 * float(np.ptp(points, axis=0).sum()) + 1
    apart = np.column_stack([points, 2 * extent * (2 * sets.owner + (sets.faces[order] == 2))])
    distances, places = KDTree(apart).query(apart, NEIGHBOURS + 1, distance_upper_bound=extent)
    return distances[:, 1:], places[:, 1:]


class Encoded:
    """Sets that are ready to be cut into batches."""

    def __init__(self, encoding: Encoding, sets: DefectSets) -> None:
        self.slots, self.offsets, self.sizes = encoding.slots, sets.offsets, np.diff(sets.offsets)
        numbers = zip(encoding.columns.numbers, encoding.centres, encoding.scales, strict=True)
        channels = [
            np.ones(len(sets.rows)),
            *((sets.numbers(name) - centre) / scale for name, centre, scale in numbers),
        ]
        for name, values in encoding.columns.texts.items():
            codes, names = sets.labels(name)
            channels += [np.array([*(each == value for each in names), False])[codes] for value in values]
        own = np.nan_to_num(np.array(channels, np.float32))
        order = np.lexsort((*own[:0:-1], sets.owner))
        self.own = np.vstack([own.T[order], np.zeros((1, len(own)), np.float32)])  # The last row is padding.
        if self.slots is None:
            distances, places = _nearest(sets, order)
            linked = np.isfinite(distances)
            points = np.vstack([sets.points[order], np.zeros((1, 3))])
            lengths = np.where(linked, distances, 0) / encoding.reach + 1e-3
            direction = (points[places] - points[:-1, None]) / encoding.reach / lengths[..., None]
            links = np.dstack([linked, 2 * np.log(lengths), direction]) * linked[..., None]
            self.links = np.pad(links.astype(np.float32), ((0, 1), (0, 0), (0, 0)))
            self.places = np.pad(places, ((0, 1), (0, 0)), constant_values=len(order))

    def take(self, coils: Ints) -> Tensor:
        """The tensor for these coils."""
        sizes = self.sizes[coils]
        steps = np.arange(self.slots or max(sizes.max(), 1))
        rows = np.where(steps < sizes[:, None], self.offsets[coils, None] + steps, -1)
        batch = self.own[rows]
        if self.slots is None:
            around = np.concatenate([self.links[rows], self.own[self.places[rows]]], axis=3)
            return np.concatenate([batch, around.reshape(*rows.shape, -1)], axis=2)
        for place in np.flatnonzero(sizes > self.slots):
            batch[place, -1] = self.own[rows[place, -1] : self.offsets[coils[place] + 1]].sum(axis=0)
        return batch

    def batches(self) -> Iterator[Ints]:
        """All coils, in groups of about equal length and of bounded size."""
        order = np.argsort(self.sizes, kind="stable")
        cells = np.cumsum(np.full(len(order), self.slots) if self.slots else self.sizes[order] + 1)
        lengths = np.log2(self.sizes[order] + 1).astype(int) * (self.slots is None)
        cuts = np.flatnonzero(np.diff(cells // _BATCH_CELLS) | np.diff(lengths)) + 1
        return (part for part in np.split(order, cuts) if len(part))
