"""The inspection report: headline figures, coil maps, counts by class, a gallery, and detector stages."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from coilsight.files import PathLike
from coilsight.reports.coil_map import coil_map
from coilsight.reports.gallery import Box, Card, Picture, defect_card, gallery
from coilsight.reports.histogram import histogram
from coilsight.reports.page import PALETTE, class_colours, picture_uri, write_page
from coilsight.reports.text import number, percent
from coilsight.schema import NO_DEFECT

MAX_MAPS = 12
MAX_TABLE_ROWS = 1000
MAX_BOXES = 60
UNCLASSIFIED = "unclassified"

UNSURE = pl.col("confidence").cast(pl.Float64) < 0.5
"""True where a defect is probably not of the class that it was given."""

PLACE = ("coil", "camera", "row", "col", "height_px", "width_px")
"""The columns that tell where in the images a defect is."""


@dataclass(frozen=True)
class Stages:
    """A piece of strip with the edge detector's masks of it."""

    picture: Picture
    edges: np.ndarray | None
    regions: np.ndarray
    caption: str


@dataclass
class Illustrations:
    """Pictures of chosen defects (by `PLACE`) and of whole images (by coil), and the detector's stages."""

    defects: dict[tuple[Any, ...], Picture] = field(default_factory=dict)
    images: dict[str, Picture] = field(default_factory=dict)
    stages: Stages | None = None


def rank_coils(defects: pl.DataFrame, coils: pl.DataFrame) -> pl.DataFrame:
    """The coils with their number of `defects`, those that most need a look first."""
    counts = _real(defects).group_by("coil").agg(defects=pl.len())
    counted = coils.join(counts, on="coil", how="left", maintain_order="left")
    counted = counted.with_columns(pl.col("defects").fill_null(0))
    return counted.sort(pl.col("coverage") == 1, -pl.col("defects").cast(pl.Int64), maintain_order=True)


def write_inspection_report(
    path: PathLike,
    defects: pl.DataFrame,
    coils: pl.DataFrame,
    gaps: pl.DataFrame,
    *,
    classes: Sequence[str],
    illustrations: Illustrations,
    settings: Mapping[str, str],
    notes: Sequence[str],
) -> None:
    """Write the report. Besides its usual columns, `coils` has each coil's size in `rows` and `cols`."""
    metric = coils["length_m"].is_not_null().any()
    colours = class_colours(classes) if classes else {UNCLASSIFIED: PALETTE[0]}
    defects = _describe(defects, illustrations, metric)
    real = _real(defects)
    end_to_end = _end_to_end(defects, coils, gaps, colours, metric) if len(illustrations.images) > 1 else None
    coils = rank_coils(defects, coils)
    present = set(defects["class"].unique())
    mapped = coils.filter(pl.col("rows") > 0).head(MAX_MAPS)
    maps = [_map(coil, defects, gaps, colours, metric) for coil in mapped.to_dicts() if not end_to_end]
    write_page(
        path,
        "inspection.html",
        title=f"Inspection of coil {coils['coil'][0]}"
        if len(coils) == 1
        else f"Inspection of {len(coils):,} coils",
        subtitle=settings["Source"],
        metric=metric,
        area_unit="mm²" if metric else "px",
        totals=_totals(real, defects, coils, gaps),
        colours={name: colour for name, colour in colours.items() if name in present},
        maps=maps,
        end_to_end=end_to_end,
        images=_contact_sheet(real, coils, illustrations.images, colours),
        image_count=len(illustrations.images),
        counts=_counts(real, [name for name in colours if name != NO_DEFECT]),
        all_colours=colours,
        sizes=_size_histogram(real, colours),
        lanes=_lane_histogram(real, coils, colours, metric),
        galleries=_galleries(real, illustrations, colours, several=len(coils) > 1),
        coils=_coil_rows(coils.head(MAX_TABLE_ROWS), real),
        gaps=gaps.head(MAX_TABLE_ROWS).to_dicts(),
        stages=_stage_pictures(illustrations.stages),
        settings=settings,
        notes=notes,
    )


def _real(defects: pl.DataFrame) -> pl.DataFrame:
    return defects.filter(pl.col("class") != NO_DEFECT) if "class" in defects else defects


def _describe(defects: pl.DataFrame, illustrations: Illustrations, metric: bool) -> pl.DataFrame:
    """The columns that the report needs, with `size`, and an `anchor` where there is a picture."""
    if "class" not in defects:
        defects = defects.with_columns(pl.lit(UNCLASSIFIED).alias("class"), confidence=None)
    pictured = pl.DataFrame(list(illustrations.defects), defects.select(PLACE).schema, orient="row")
    pictured = pictured.with_columns(anchor=pl.format("defect-{}", pl.int_range(pl.len())))
    kept = (*PLACE, "side", "defect", "class", "confidence", "down_m", "cross_mm", "length_mm", "width_mm")
    sized = defects.select(*kept, size=pl.col("area_mm2" if metric else "area_px").cast(pl.Float64))
    return sized.join(pictured, on=PLACE, how="left", nulls_equal=True, maintain_order="left")


def _totals(
    real: pl.DataFrame, defects: pl.DataFrame, coils: pl.DataFrame, gaps: pl.DataFrame
) -> dict[str, Any]:
    faces = pl.when(pl.col("sides") == "both").then(2).otherwise(1)
    seen_m2 = pl.col("length_m") * pl.col("width_mm") / 1000 * pl.col("coverage") * faces
    return {
        "defects": len(real),
        "doubtful": len(defects) - len(real),
        "largest": real.top_k(1, by="size").to_dicts(),
        "gaps": len(gaps),
        **coils.select(
            coils=pl.len(),
            marked=(pl.col("defects") > 0).sum(),
            incomplete=(pl.col("coverage") < 1).sum(),
            coverage=pl.min("coverage"),
            length_m=pl.sum("length_m"),
            width_mm=pl.max("width_mm"),
            rows=pl.sum("rows"),
            cols=pl.max("cols"),
            seen_m2=seen_m2.sum(),
        ).row(0, named=True),
    }


def _map(
    coil: dict[str, Any], defects: pl.DataFrame, gaps: pl.DataFrame, colours: Mapping[str, str], metric: bool
) -> dict[str, Any]:
    own = pl.col("coil") == coil["coil"]
    svg = coil_map(
        defects.filter(own),
        gaps.filter(own),
        length=coil["length_m" if metric else "rows"],
        width=coil["width_mm" if metric else "cols"],
        sides=coil["cameras"],
        colours=colours,
        in_pixels=not metric,
    )
    return {**coil, "svg": svg}


def _end_to_end(
    defects: pl.DataFrame, coils: pl.DataFrame, gaps: pl.DataFrame, colours: Mapping[str, str], metric: bool
) -> Markup:
    """One map of many single images, laid one after another."""
    length = pl.col("length_m" if metric else "rows").fill_null(0)
    starts = coils.select("coil", start=length.cum_sum() - length)
    shifted = pl.col("down_m" if metric else "row") + pl.col("start")
    return coil_map(
        defects.join(starts, on="coil").with_columns(shifted, defect=pl.format("{} of {}", "defect", "coil")),
        gaps.join(starts, on="coil").with_columns(
            pl.col("from_row", "to_row", "from_m", "to_m") + pl.col("start")
        ),
        length=coils.select(length.sum()).item(),
        width=coils.select(pl.max("width_mm" if metric else "cols")).item(),
        sides=coils["cameras"].explode().unique(maintain_order=True).to_list(),
        colours=colours,
        in_pixels=not metric,
    )


def _contact_sheet(
    real: pl.DataFrame, coils: pl.DataFrame, images: Mapping[str, Picture], colours: Mapping[str, str]
) -> Markup:
    shown = real.filter(pl.col("coil").is_in(list(images))).partition_by("coil", as_dict=True)
    coverage = dict(coils.select("coil", "coverage").rows())
    cards = []
    for coil, picture in images.items():
        own = shown.get((coil,), real.clear())
        boxes = [
            Box(row, col, height, width, colours[name], f"{name} #{defect}")
            for row, col, height, width, name, defect in own.top_k(MAX_BOXES, by="size")
            .select(*PLACE[2:], "class", "defect")
            .iter_rows()
        ]
        counts = own["class"].value_counts().sort("count", "class", descending=[True, False])
        unseen = [f"{percent(1 - coverage[coil])} not inspected"] if coverage[coil] < 1 else []
        caption = (
            ", ".join(unseen + [f"{count:,} {name}" for name, count in counts.rows()]) or "nothing found"
        )
        cards.append(Card(picture, coil, caption, boxes=boxes))
    aspect = min(max(float(np.median([picture.aspect for picture in images.values()] or [1])), 0.5), 8)
    card_px = round(380 * aspect if len(cards) == 1 else min(180 * aspect**0.75, 520))
    return gallery(cards, card_px=card_px, aspect=round(aspect, 2))


def _counts(real: pl.DataFrame, classes: Sequence[str]) -> list[dict[str, Any]]:
    counts = real.group_by("class").agg(
        count=pl.len(),
        top=(pl.col("side") != "bottom").sum(),
        bottom=(pl.col("side") != "top").sum(),
        unsure=UNSURE.sum(),
        area=pl.sum("size"),
        largest=pl.max("size"),
    )
    every = pl.DataFrame({"class": classes}).join(counts, on="class", how="left")
    every = every.with_columns(pl.col("count", "top", "bottom", "unsure").fill_null(0))
    return every.sort("count", "class", descending=[True, False]).to_dicts()


def _size_histogram(real: pl.DataFrame, colours: Mapping[str, str]) -> Markup:
    powers = real["size"].clip(1e-3).log10()
    known = powers.to_numpy() if len(powers) else np.zeros(1)
    low, high = math.floor(known.min()), math.floor(known.max()) + 1
    ticks = [((power - low) / (high - low), number(10.0**power)) for power in range(low, high + 1)]
    return histogram((powers - low) / (high - low), real["class"], colours, ticks)


def _lane_histogram(
    real: pl.DataFrame, coils: pl.DataFrame, colours: Mapping[str, str], metric: bool
) -> Markup:
    widths = coils.select("coil", full=pl.col("width_mm" if metric else "cols"))
    centre = pl.col("cross_mm") if metric else pl.col("col") + pl.col("width_px") / 2
    placed = real.join(widths, on="coil").select("class", share=(centre / pl.col("full")).fill_nan(None))
    ticks = [(0, "0"), (0.25, "¼"), (0.5, "centre"), (0.75, "¾"), (1.0, "width")]
    return histogram(placed["share"], placed["class"], colours, ticks)


def _galleries(
    real: pl.DataFrame, illustrations: Illustrations, colours: Mapping[str, str], *, several: bool
) -> Markup:
    # Classes that fill their rows come first, so that each starts a row.
    shown = real.drop_nulls("anchor").sort(
        pl.len().over("class"), "class", "size", descending=[True, False, True], maintain_order=True
    )
    pictures = (illustrations.defects[place] for place in shown.select(PLACE).rows())
    cards = [
        defect_card(defect, picture, colours, with_coil=several)
        for defect, picture in zip(shown.to_dicts(), pictures, strict=True)
    ]
    return gallery(cards) if cards else Markup()


def _coil_rows(coils: pl.DataFrame, real: pl.DataFrame) -> list[dict[str, Any]]:
    """Each coil with its defects by class, commonest first."""
    counts = real.group_by("coil", "class").len().sort("len", "class", descending=[True, False])
    by_coil = counts.group_by("coil").agg(classes=pl.struct("class", "len"))
    return coils.join(by_coil, on="coil", how="left", maintain_order="left").to_dicts()


def _stage_pictures(stages: Stages | None) -> dict[str, Any] | None:
    if stages is None:
        return None
    pictures = {
        "Original": picture_uri(stages.picture.grey),
        **({} if stages.edges is None else {"Edges": picture_uri(stages.edges, lossless=True)}),
        "Regions": picture_uri(stages.regions, lossless=True),
    }
    return {"pictures": pictures, "caption": stages.caption}
