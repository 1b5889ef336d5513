"""The coil map: each side of a coil unrolled from head to tail, with its defects and gaps, as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup
from PIL import ImageColor

from coilsight.reports.page import NEUTRAL, PALETTE, picture_uri, render
from coilsight.reports.text import exact
from coilsight.schema import NO_DEFECT

MAX_MARKS = 1200
"""A side with more defects than this shows their density, and marks for only the most important."""

_MARKS_OVER_DENSITY = 60
_WIDTH, _HEIGHT = 1080, 120  # Of one side, in SVG units
_CELL = 4
_PROFILE_BINS = 135
_MAX_GAP_MARKS = 300


@dataclass(frozen=True)
class _Axis:
    """Maps positions from `low` to `high` onto `extent` SVG units."""

    low: float
    high: float
    extent: int

    @classmethod
    def around(cls, positions: pl.Series, size: float | None, extent: int) -> "_Axis":
        """From 0 to the coil's `size`, widened so that no position is left off."""
        ends = np.append(positions.drop_nulls().to_numpy(), [0, size or 0])
        return cls(ends.min(), ends.max() if ends.max() > ends.min() else 1, extent)

    @property
    def scale(self) -> float:
        return self.extent / (self.high - self.low)

    def place(self, position: Any) -> Any:
        return (position - self.low) * self.scale

    def ticks(self, most: int) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / most
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        values = (step * k for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [(round(self.place(value), 1), f"{value:,.12g}") for value in values]


def coil_map(
    defects: pl.DataFrame,
    gaps: pl.DataFrame | None = None,
    *,
    length: float | None = None,
    width: float | None = None,
    sides: Sequence[str] = ("top", "bottom"),
    colours: Mapping[str, str] | None = None,
    in_pixels: bool = False,
    stretch: tuple[float, float] | None = None,
) -> Markup:
    """Draw one coil. The size of the result is bounded, however many defects there are.

    `defects` needs `down_m` and `cross_mm`, and `length` and `width` are in m and mm; with `in_pixels`, the
    box columns and pixels serve instead. `side`, `class`, `defect`, `length_mm` and `width_mm` are used where
    present, as are two columns for the caller to add: `offender` (true: ringed, and the rest fade) and
    `anchor` (the mark links to `#anchor`). A defect or gap of no known side shows on every side. With `stretch`,
    only that part of the length is drawn, and the defects and gaps given must reach into it.
    """
    marks = _positions(defects, in_pixels)
    spans = _gap_spans(gaps, in_pixels)
    along = _Axis.around(pl.concat([marks["down"], spans["end"]]), length, _WIDTH)
    if stretch:
        along = _Axis(*stretch, _WIDTH)
        spans = spans.with_columns(pl.col("start", "end").clip(*stretch))
    across = _Axis.around(marks["cross"], width, _HEIGHT)
    marks = _place_marks(marks, along, across, colours or {})
    spans = spans.with_columns(
        x=along.place(pl.col("start")).round(1).clip(0, _WIDTH - 2),
        w=((pl.col("end") - pl.col("start")) * along.scale).round(1).clip(2),
    )
    lanes = []
    for side in sides:
        here = (pl.col("side") == side) | ~pl.col("side").is_in(["top", "bottom"]) | (side == "both")
        lanes.append({"side": side, **_draw_side(marks.filter(here)), "gaps": _gap_marks(spans.filter(here))})
    return render(
        "coil_map.html",
        lanes=lanes,
        width=_WIDTH,
        height=_HEIGHT,
        along=along.ticks(12),
        across=across.ticks(4),
        units=("px", "px") if in_pixels else ("m", "mm"),
    )


def sides_to_draw(inspected: str | None, defects: pl.DataFrame) -> list[str]:
    """The `sides` of a coil's map. An empty map of a side that nobody inspected would pass for a clean one."""
    both = ["top", "bottom"]
    marked = set(defects["side"].unique()) if "side" in defects.columns else set()
    return [side for side in both if inspected not in both or side == inspected or side in marked]


def _positions(defects: pl.DataFrame, in_pixels: bool) -> pl.DataFrame:
    """Centres and sizes in the units of the axes, and the optional columns, filled in where absent."""

    def column(name: str, default: Any, dtype: Any = pl.Float64) -> pl.Expr:
        return (pl.col(name) if name in defects.columns else pl.lit(None)).cast(dtype).fill_null(default)

    unknown = float("nan")
    if in_pixels:
        long, wide = column("height_px", 0), column("width_px", 0)
        down, cross = column("row", unknown) + long / 2, column("col", unknown) + wide / 2
    else:
        long, wide = column("length_mm", 0) / 1000, column("width_mm", 0)
        down, cross = column("down_m", unknown), column("cross_mm", unknown)
    columns = {
        "down": down,
        "cross": cross.fill_nan(None),
        "long": long.fill_nan(0),
        "wide": wide.fill_nan(0),
        "offender": column("offender", False, pl.Boolean),
        **{name: column(name, "", pl.String) for name in ("side", "class", "defect", "anchor")},
    }
    marks = defects.with_columns(**columns).select(list(columns))
    return marks.filter(pl.col("down").is_finite() & pl.col("cross").is_finite().fill_null(True))


def _gap_spans(gaps: pl.DataFrame | None, in_pixels: bool) -> pl.DataFrame:
    schema = pl.Schema({"side": pl.String, "start": pl.Float64, "end": pl.Float64, "reason": pl.String})
    start, end = ("from_row", "to_row") if in_pixels else ("from_m", "to_m")
    if gaps is None or not {start, end} <= set(gaps.columns):
        return pl.DataFrame(schema=schema)
    texts = {name: pl.col(name).fill_null("") if name in gaps else pl.lit("") for name in ("side", "reason")}
    return gaps.with_columns(start=start, end=end, **texts).select(list(schema)).cast(schema).drop_nulls()


def _place_marks(
    marks: pl.DataFrame, along: _Axis, across: _Axis, colours: Mapping[str, str]
) -> pl.DataFrame:
    faint = (pl.col("class") == NO_DEFECT) | pl.col("offender").any()
    least = pl.when("offender").then(9).when(faint).then(4).otherwise(6.5)
    return marks.with_columns(
        x=along.place(pl.col("down")),
        y=across.place(pl.col("cross")).fill_null(_HEIGHT / 2),
        w=(pl.col("long") * along.scale).clip(least, _WIDTH),
        h=(pl.col("wide") * across.scale).clip(least, _HEIGHT),
        style=pl.when("offender").then(pl.lit("offender")).when(faint).then(pl.lit("faint")),
        colour=pl.col("class").replace_strict({"": PALETTE[0], **colours}, default=NEUTRAL),
    )


def _draw_side(marks: pl.DataFrame) -> dict[str, Any]:
    real = marks.filter(pl.col("class") != NO_DEFECT)
    dense = len(real) > MAX_MARKS
    importance = [
        "offender",
        pl.col("anchor") != "",
        pl.col("class") != NO_DEFECT,
        pl.col("long") * pl.col("wide"),
    ]
    most = max(_MARKS_OVER_DENSITY, min(int(marks["offender"].sum()), MAX_MARKS)) if dense else MAX_MARKS
    # Large marks go underneath small ones, and offenders on top of all.
    shown = marks.top_k(most, by=importance).sort(
        "offender", pl.col("style").is_null(), -pl.col("w") * pl.col("h"), "x", "y"
    )
    counts = np.histogram(real["x"].to_numpy().clip(0, _WIDTH), _PROFILE_BINS, (0, _WIDTH))[0]
    return {
        "count": len(real),
        "marks": _mark_rows(shown),
        "density": _density(real) if dense else "",
        "profile": (counts / counts.max()).round(2).tolist() if dense else [],
    }


def _mark_rows(marks: pl.DataFrame) -> list[tuple[Any, ...]]:
    """Each mark's attributes, anchor, name, number and position. Templates are slow to format so many."""
    x, y, w, h = map(pl.col, "xywh")
    box = (side.round(1) for side in (x - w / 2, y - h / 2, w, h))
    style = pl.format(' class="{}"', "style").fill_null("")
    shapes = pl.format('x="{}" y="{}" width="{}" height="{}" rx="4" fill="{}"{}', *box, "colour", style)
    rows = marks.select(shapes.alias("shape"), "anchor", "class", "defect", "down", "cross").iter_rows()
    return [(Markup(shape), *rest) for shape, *rest in rows]


def _density(marks: pl.DataFrame) -> str:
    """A picture in which each cell has the colour of its commonest class, and more defects are stronger."""
    rows, cols = _HEIGHT // _CELL, _WIDTH // _CELL
    row, col = ((marks[axis] // _CELL).cast(pl.Int64).to_numpy() for axis in ("y", "x"))
    colours = marks["colour"].unique().sort().to_list()
    counts = np.zeros((rows, cols, len(colours)))
    shade = marks["colour"].cast(pl.Enum(colours)).to_physical().to_numpy()
    np.add.at(counts, (row.clip(0, rows - 1), col.clip(0, cols - 1), shade), 1)
    total = counts.sum(axis=2)
    strength = np.where(total > 0, 40 + 215 * (total / np.percentile(total[total > 0], 99.9)).clip(0, 1), 0)
    palette = np.array([ImageColor.getrgb(colour) for colour in colours])
    return picture_uri(np.dstack([palette[counts.argmax(axis=2)], strength]).astype(np.uint8), lossless=True)


def _gap_marks(spans: pl.DataFrame) -> list[tuple[float, float, str]]:
    """`(x, width, tooltip)` for each gap, or for each stretch of the map that gaps touch if they are many."""
    if len(spans) <= _MAX_GAP_MARKS:
        return [
            (gap["x"], gap["w"], f"{exact(gap['start'])} to {exact(gap['end'])}: {gap['reason']}")
            for gap in spans.iter_rows(named=True)
        ]
    end = pl.col("x") + pl.col("w")
    stretch = (pl.col("x") > end.cum_max().shift()).fill_null(False).cum_sum().alias("stretch")
    merged = (
        spans.sort("x").group_by(stretch, maintain_order=True).agg(pl.min("x"), end=end.max(), n=pl.len())
    )
    return [(x, round(last - x, 1), f"{count:,} gaps") for _, x, last, count in merged.iter_rows()]
