"""What comes out of a stream: defects, their crops, and gaps."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, chain, groupby
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coilsight import schema
from coilsight.errors import InputError
from coilsight.geometry import PixelSize
from coilsight.imaging.crops import Crop, Crops
from coilsight.imaging.features import FEATURE_NAMES, feature_matrix
from coilsight.imaging.labelling import Longs
from coilsight.imaging.measuring import SUMS, Sums


@dataclass(frozen=True)
class Origin:
    """Which camera saw something, and how its pixels map onto the strip."""

    coil: str
    side: str
    camera: str
    pixel_size: PixelSize | None
    mirrored: bool
    columns: tuple[str, ...]

    @property
    def aspect(self) -> float:
        """A pixel's length over its width."""
        return self.pixel_size.along_mm / self.pixel_size.across_mm if self.pixel_size else 1.0


class Shapes(NamedTuple):
    """The runs and pictures of some regions."""

    runs: Longs
    bounds: Longs
    """Per region: its first run, and the one after its last."""
    crops: Crops


@dataclass(frozen=True, slots=True)
class Batch:
    """Measured regions from one block."""

    origin: Origin
    sums: Sums
    values: NDArray[np.float64]
    shapes: Shapes | None
    first_number: int = 0
    """The `defect` number of the first region; 0 while they are provisional."""

    def __len__(self) -> int:
        return len(self.sums)

    def take(self, chosen: NDArray[np.bool_] | list[int]) -> "Batch":
        """Some of the regions."""
        shapes = self.shapes
        if shapes is not None:
            crops = shapes.crops._replace(layout=shapes.crops.layout[chosen])
            shapes = Shapes(shapes.runs, shapes.bounds[chosen], crops)
        return replace(self, sums=self.sums[chosen], values=self.values[chosen], shapes=shapes)


class Gap(NamedTuple):
    """One row of the gaps table."""

    coil: str
    side: str
    from_row: int
    to_row: int
    from_m: float | None
    to_m: float | None
    reason: str


@dataclass
class Findings:
    """What one call to a stream brought. Tables are built when first asked for, so empty calls cost nothing.

    `len(findings)` is the number of finished defects.
    """

    origin: Origin
    finished: list[Batch] = field(default_factory=list)
    provisional: list[Batch] = field(default_factory=list)
    gap_list: list[Gap] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, self.finished))

    @classmethod
    def join(cls, parts: Iterable["Findings"]) -> "Findings":
        """One or more findings as one, in order. They may come from several streams with the same detector."""
        parts = list(parts)
        return cls(
            parts[0].origin,
            [batch for part in parts for batch in part.finished],
            [batch for part in parts for batch in part.provisional],
            [gap for part in parts for gap in part.gap_list],
        )

    def in_strip_order(self) -> "Findings":
        """One stream's defects by row and then column, numbered afresh, without their pictures."""
        if not self.finished:
            return self
        sums = _joined_sums(self.finished)
        values = np.concatenate([batch.values for batch in self.finished])
        order = np.lexsort((sums["left"], sums["top"]))
        return Findings(
            self.origin, [Batch(self.origin, sums.take(order), values[order], None, 1)], [], self.gap_list
        )

    @cached_property
    def defects(self) -> pl.DataFrame:
        """The finished defects, each reported once, in the order in which they ended."""
        by_scale = groupby(self.finished, lambda batch: (batch.origin.pixel_size, batch.origin.mirrored))
        tables = [_table(list(batches)) for _, batches in by_scale]
        if not tables:
            return _empty_table(self.origin.columns).clone()
        return tables[0] if len(tables) == 1 else pl.concat(tables)

    @cached_property
    def passing(self) -> "Findings":
        """Provisional sightings, for alarms: pieces of a long defect, and what `flush` saw.

        Each comes again later as part of a finished defect. Their `defect` number is 0.
        """
        return Findings(self.origin, self.provisional)

    @cached_property
    def gaps(self) -> pl.DataFrame:
        """The gaps that have ended."""
        return pl.DataFrame(self.gap_list, schema.GAPS, orient="row")

    def crop(self, index: int) -> Crop:
        """The picture for row `index` of `defects`."""
        shapes, index = self._shapes(index)
        return shapes.crops.crop(index)

    def runs(self, index: int) -> Longs:
        """The pixels of row `index` of `defects`, as (runs, 3): row, first column, column after the last."""
        shapes, index = self._shapes(index)
        return shapes.runs[slice(*shapes.bounds[index])]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.finished))]

    def _shapes(self, index: int) -> tuple[Shapes, int]:
        at = bisect_right(self._starts, index) - 1
        if (shapes := self.finished[at].shapes) is None:
            raise InputError("pictures and runs are kept only by a Stream made with crops=True")
        return shapes, index - self._starts[at]


def _joined_sums(batches: Sequence[Batch]) -> Sums:
    """NumPy joins plain numbers far faster than records."""
    if len(batches) == 1:
        return batches[0].sums
    return np.concatenate([batch.sums.view(np.float64) for batch in batches]).view(SUMS)


@cache
def _empty_table(columns: tuple[str, ...]) -> pl.DataFrame:
    added = dict.fromkeys(columns, pl.Float64) | dict.fromkeys(FEATURE_NAMES, pl.Float32)
    return pl.DataFrame(schema={**schema.DEFECTS, **added})


def _table(batches: Sequence[Batch]) -> pl.DataFrame:
    """The defect table of batches that share a pixel size and direction."""
    origin, sums, names = batches[0].origin, _joined_sums(batches), schema.DEFECTS.names()
    texts = (
        list(chain.from_iterable([getattr(batch.origin, name)] * len(batch) for batch in batches))
        for name in names[:3]
    )
    numbers = np.concatenate([(b.first_number + np.arange(len(b))) * (b.first_number > 0) for b in batches])
    height, width = sums["bottom"] - sums["top"], sums["right"] - sums["left"]
    size = origin.pixel_size
    across, along = (size.across_mm, size.along_mm) if size else (np.nan, np.nan)
    side = "right" if origin.mirrored else "left"
    metric = [
        (sums["head_m"] + sums["tail_m"] + (along / 1000 if size else 0)) / 2,
        (sums[f"from_{side}"] + sums[f"to_{side}"]) * (across / 2),
        height * along,
        width * across,
        sums["shape"][:, 0] * (across * along),
    ]
    columns = [
        *(pl.Series(name, text, pl.String) for name, text in zip(names, texts, strict=False)),
        *map(pl.Series, names[3:], np.array([numbers, sums["top"], sums["left"], height, width], np.int64)),
        *map(_with_nulls, names[8:], np.round(metric, 6)),
        *map(pl.Series, origin.columns, np.concatenate([batch.values for batch in batches]).T),
    ]
    features = pl.Series(feature_matrix(sums, origin.aspect).T).arr.to_struct(FEATURE_NAMES).struct.unnest()
    return pl.DataFrame(columns).hstack(features)


def _with_nulls(name: str, values: NDArray[np.float64]) -> pl.Series:
    """Polars' own `nan_to_null` takes longer than searching a small image."""
    if np.isnan(values).any():
        return pl.Series(
            name, [None if math.isnan(value) else value for value in values.tolist()], pl.Float64
        )
    return pl.Series(name, values)
