"""The defects of many coils as plain arrays, in an order that does not depend on the table's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coilsight.schema import name_key

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

STRIP_POSITION = ("down_m", "cross_mm")
SIZE_COLUMNS = ("length_mm", "width_mm", "area_mm2", "height_px", "width_px")
"""Never negative, so a negative cell is some system's mark for "not measured"."""


class Labels(NamedTuple):
    """A text column: each row's index into `names`, or -1 where the cell is empty."""

    codes: NDArray[np.int32]
    names: tuple[str, ...]


def _gather(values: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """`values[rows]`, twice as fast for leaving out the check of bounds."""
    return values.take(rows, mode="wrap")


def numbers_of(table: pl.DataFrame, name: str) -> Floats:
    """A column as floats, with NaN for whatever is absent, empty or no finite number."""
    if name not in table.columns:
        return np.full(table.height, np.nan)
    values = table[name].cast(pl.Float64, strict=False).to_numpy()
    usable = np.isfinite(values) & (values >= 0) if name in SIZE_COLUMNS else np.isfinite(values)
    return values if usable.all() else np.where(usable, values, np.nan)


def labels_of(table: pl.DataFrame, name: str) -> Labels:
    """A column as codes, compared without regard to case or surrounding spaces."""
    if name not in table.columns:
        return Labels(np.full(table.height, -1, np.int32), ())
    categories = pl.Categories.random()
    column = table[name].cast(pl.String).cast(pl.Categorical(categories))
    keys = [name_key(text or "") for text in categories.to_series()]
    names = tuple(sorted(set(keys) - {""}))
    places = {key: place for place, key in enumerate(names)}
    codes = np.array([places.get(key, -1) for key in keys] + [-1], np.int32)
    return Labels(_gather(codes, column.to_physical().fill_null(len(keys)).to_numpy()), names)


def index_in(column: pl.Series, places: dict[str, int]) -> NDArray[np.int32]:
    """Look each text up in `places`; -1 where it is not there."""
    found = column.cast(pl.Enum(list(places)), strict=False).to_physical().cast(pl.Int32).fill_null(-1)
    return _gather(np.array([*places.values(), -1], np.int32), found.to_numpy())


def offsets_of(sizes: NDArray[Any]) -> Ints:
    """Where each of several groups of the given sizes starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def unit_mm(column: str) -> float:
    """What turns a position column into the unit of distances: millimetres, or the column's own."""
    return 1000.0 if column.endswith("_m") else 1.0


def _canonical_order(owner: NDArray[np.int32], along: Floats, content: pl.DataFrame) -> Ints:
    """Rows by coil, then along it with unplaced ones last, then by a hash of their content.

    Coil, rounded position and row share one integer, which sorts several times as fast as two keys with their
    indices. The few rows that the rounding cannot part are then sorted exactly.
    """
    row_bits = len(owner).bit_length()
    place_bits = min(63 - row_bits - int(owner.max(initial=0)).bit_length(), 52)
    last_place = 2.0**place_bits - 1
    low, high = np.fmin.reduce(along, initial=0) / 2, np.fmax.reduce(along, initial=1) / 2
    keys = np.fmin((along / 2 - low) * (last_place / (high - low)), last_place).astype(np.int64)
    keys |= owner.astype(np.int64) << place_bits
    keys <<= row_bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << row_bits) - 1)
    keys >>= row_bits
    follows = np.append(False, keys[1:] == keys[:-1])[: len(order)]
    if follows.any():
        tied = np.flatnonzero(follows | np.roll(follows, -1))
        rows = order[tied]
        hashes = content[rows].hash_rows().to_numpy() if content.width else rows
        order[tied] = rows[np.lexsort((hashes, along[rows], keys[tied]))]
    return order


@dataclass(frozen=True, eq=False)
class DefectSets:
    """One set of defects for each coil. Set `i` holds the rows `offsets[i]:offsets[i + 1]`.

    Rows are sorted along the first position column, and ties by their content. Columns are fetched on first
    use, so taking a subset costs only what is then read from it.
    """

    source: "pl.DataFrame | DefectSets"
    rows: Ints
    """Each row's place in `source`."""
    offsets: Ints
    length_m: Floats
    width_mm: Floats
    position: tuple[str, ...] = STRIP_POSITION
    cropped: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The head (m), tail (m) and edges (mm) that are not part of the graded strip."""
    known: dict[tuple[str, str], Any] = field(default_factory=dict)
    """Columns by kind and name: those read so far, and any that replace the source's."""

    @classmethod
    def of(
        cls,
        defects: pl.DataFrame,
        coils: pl.DataFrame,
        position: Sequence[str] = STRIP_POSITION,
        columns: Iterable[str] | None = None,
    ) -> "DefectSets":
        """Group `defects` by the rows of `coils`. `columns` are those that will be read (default: all)."""
        owner = index_in(defects["coil"], {coil: place for place, coil in enumerate(coils["coil"])})
        used = set(defects.columns) & {*(defects.columns if columns is None else columns), *position}
        along = numbers_of(defects, position[0]) if position else np.zeros(defects.height)
        order = _canonical_order(owner + 1, along, defects.select(sorted(used - {"coil"})))
        sizes = np.bincount(owner + 1, minlength=coils.height + 1)
        length, width = (numbers_of(coils, name) for name in ("length_m", "width_mm"))
        length, width = (np.where(size > 0, size, np.nan) for size in (length, width))
        return cls(defects, order[sizes[0] :], offsets_of(sizes[1:]), length, width, tuple(position))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def table(self) -> pl.DataFrame:
        """The table that the defects come from."""
        return self.source.table if isinstance(self.source, DefectSets) else self.source

    def in_table(self, rows: Ints) -> Ints:
        """The places of these rows in `table`."""
        return (
            self.source.in_table(self.rows[rows]) if isinstance(self.source, DefectSets) else self.rows[rows]
        )

    @cached_property
    def owner(self) -> Ints:
        """The set that each row belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def numbers(self, name: str) -> Floats:
        """A column of numbers, or `from_edge_mm` or `from_tail_m`; NaN where it is unknown."""
        if ("numbers", name) not in self.known:
            if name == "from_edge_mm":
                cross = self.numbers("cross_mm")
                values = np.minimum(cross, self.width_mm[self.owner] - cross)
            elif name == "from_tail_m":
                values = self.length_m[self.owner] - self.numbers("down_m")
            elif isinstance(self.source, DefectSets):
                values = _gather(self.source.numbers(name), self.rows)
            else:
                values = _gather(numbers_of(self.source, name), self.rows)
            self.known["numbers", name] = values
        return self.known["numbers", name]

    def labels(self, name: str) -> Labels:
        """A column of text."""
        if ("labels", name) not in self.known:
            source = self.source
            codes, names = source.labels(name) if isinstance(source, DefectSets) else labels_of(source, name)
            self.known["labels", name] = Labels(_gather(codes, self.rows), names)
        return self.known["labels", name]

    @property
    def doubtful(self) -> Mask | None:
        """The rows that may lie in cropped strip, if there are any."""
        if ("mask", "doubtful") not in self.known:
            inherited = self.source.doubtful if isinstance(self.source, DefectSets) else None
            self.known["mask", "doubtful"] = None if inherited is None else inherited[self.rows]
        return self.known["mask", "doubtful"]

    @cached_property
    def points(self) -> Floats:
        """Positions as (rows, 3), in one unit."""
        points = np.zeros((len(self.rows), 3))
        for axis, name in enumerate(self.position):
            points[:, axis] = self.numbers(name) * unit_mm(name)
        return points

    @cached_property
    def faces(self) -> NDArray[np.int8]:
        """1 for the top, 2 for the bottom, 3 for both, 0 if unknown. A table without sides is all top."""
        if "side" not in self.table.columns:
            return np.ones(len(self.rows), np.int8)
        codes, names = self.labels("side")
        bits = [{"top": 1, "bottom": 2, "both": 3}.get(name, 0) for name in names]
        return np.array([*bits, 0], np.int8)[codes]

    def count(self, mask: Mask) -> Ints:
        """How many of the masked rows each set has."""
        return np.diff(np.searchsorted(np.flatnonzero(mask), self.offsets))

    def take(self, rows: Ints, offsets: Ints, coils: Ints | slice = slice(None)) -> "DefectSets":
        """New sets made of `rows`, on the strips of the sets `coils`."""
        length, width = self.length_m[coils], self.width_mm[coils]
        return DefectSets(self, rows, offsets, length, width, self.position, self.cropped)

    def keep(self, mask: Mask) -> "DefectSets":
        """The same coils with only the masked rows."""
        rows = np.flatnonzero(mask)
        return self.take(rows, np.searchsorted(rows, self.offsets))

    def subset(self, coils: Ints) -> "DefectSets":
        """Only the given sets."""
        sizes = np.diff(self.offsets)[coils]
        offsets = offsets_of(sizes)
        rows = np.repeat(self.offsets[coils] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return self.take(rows, offsets, coils)

    def replacing(self, **columns: Floats | Labels) -> "DefectSets":
        """The same sets with some columns added or replaced."""
        given = {
            ("labels" if isinstance(column, Labels) else "numbers", name): column
            for name, column in columns.items()
        }
        return replace(self, known={**self.known, **given})

    def doubting(self, doubtful: Mask) -> "DefectSets":
        """The same sets, in which the `doubtful` rows may or may not count."""
        return replace(self, known={**self.known, ("mask", "doubtful"): doubtful if doubtful.any() else None})
