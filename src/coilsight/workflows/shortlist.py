"""Keeping the crops of a bounded choice of candidates, however long the strip is."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from coilsight.geometry import PixelSize
from coilsight.imaging.crops import Crop
from coilsight.reports.gallery import Picture
from coilsight.reports.inspection import PLACE


@dataclass
class Shortlist:
    """The `size` candidates with the highest `score` in each `group`, whatever the order they come in."""

    size: int
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Best first."""
    crops: list[Crop] = field(default_factory=list)

    def offer(self, candidates: pl.DataFrame, crop: Callable[[int], Crop]) -> None:
        """Consider rows that have `PLACE`, `group`, `score`, and the `index` for which `crop` gives each."""
        if candidates.is_empty():
            return
        new = candidates.with_columns(is_new=True)
        held = [self.rows.with_columns(index=pl.int_range(pl.len()), is_new=False)] if self.crops else []
        ranked = pl.concat([*held, new], how="vertical_relaxed").sort("score", *PLACE, descending=True)
        best = ranked.filter(pl.int_range(pl.len()).over("group") < self.size)
        chosen = zip(best["index"], best["is_new"], strict=True)
        self.crops = [crop(index) if is_new else self.crops[index] for index, is_new in chosen]
        self.rows = best.drop("is_new")

    def merge(self, other: "Shortlist") -> None:
        """Consider all that another list holds."""
        if other.crops:
            self.offer(other.rows.with_columns(index=pl.int_range(pl.len())), other.crops.__getitem__)


def crop_picture(crop: Crop, pixel_size: PixelSize | None) -> Picture:
    """A crop in the proportions that it has on the strip."""
    aspect = pixel_size.across_mm / pixel_size.along_mm if pixel_size else 1
    return Picture.of(crop.pixels, crop.mask, pixel_aspect=aspect * crop.col_step / crop.row_step)
