"""The answer to a claim about one stretch of a coil, for a terminal and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from markupsafe import Markup

from coilsight.files import PathLike
from coilsight.grading.classes import probability_columns
from coilsight.reports.coil_map import coil_map, sides_to_draw
from coilsight.reports.gallery import Box, Card, Picture, defect_card, gallery
from coilsight.reports.page import PALETTE, class_colours, write_page
from coilsight.reports.text import (
    Table,
    counted,
    exact,
    first_lines,
    number,
    percent,
    table_lines,
    train_words,
)
from coilsight.schema import DEFECTS, NO_DEFECT

INSPECTED = "inspected"
MAX_ROWS = 1000

DEFECT_COLUMNS = pl.Schema(
    {name: DEFECTS[name] for name in ("defect", "side", "down_m", "cross_mm", "length_mm", "width_mm")}
    | {"class": pl.String(), "confidence": pl.Float64()}
)
"""What a claim tells of each candidate."""

_LINES = 20


@dataclass(frozen=True)
class Panel:
    """Some `rows` of one camera's strip, each `row_m` long, turned so that the head is on the left."""

    picture: Picture
    rows: range
    row_m: float


@dataclass(frozen=True)
class Claim:
    """What is known of a coil between `from_m` and `to_m`. All metres are from the head."""

    coil: dict[str, Any]
    at_m: float
    from_m: float
    to_m: float
    sides: dict[str, str]
    """For `top` and `bottom`: `inspected`, or in words why not."""
    complete: bool
    """Whether all of the stretch is known to have been seen, and every defect of the coil has a position."""
    candidates: pl.DataFrame
    """The defects that reach into the stretch, and the candidates there that were decided as `none`."""
    gaps: pl.DataFrame
    trains: list[dict[str, Any]]
    """Trains of roll marks that run through it."""
    nearest: dict[str, Any] | None
    """The nearest defect outside it."""
    other_end: tuple[float, int] | None
    """Where the claimed metre lies if it was counted from the other end, and the number of defects there."""
    verdict: dict[str, Any] | None
    notes: list[str]

    @property
    def defects(self) -> pl.DataFrame:
        return self.candidates.filter(pl.col("class").ne_missing(NO_DEFECT))

    @property
    def finding(self) -> str:
        """The answer in a sentence."""
        if self.defects.is_empty():
            known = (
                "and both sides were inspected"
                if self.complete
                else "but this strip is not known to be clean"
            )
            return f"No defect was recorded, {known}."
        counts = (
            self.defects["class"].drop_nulls().value_counts().sort("count", "class", descending=[True, False])
        )
        classes = ", ".join(f"{count:,} {name}" for name, count in counts.rows())
        more = "" if self.complete else " There may be more."
        return f"{counted(self.defects.height, 'defect')} recorded{': ' * bool(classes)}{classes}.{more}"

    @property
    def stretch(self) -> str:
        """The stretch in words."""
        of = "" if self.coil["length_m"] is None else f", of {exact(self.coil['length_m'])} m"
        return f"{exact(self.from_m)} to {exact(self.to_m)} m from the head{of}"

    def remarks(self) -> list[str]:
        """Whatever else bears on the claim, in sentences."""
        remarks = [f"Roll marks run through it: {train_words(train)}." for train in self.trains]
        if harmless := self.candidates.height - self.defects.height:
            remarks.append(f"{counted(harmless, 'candidate')} here counted as no defect (class none).")
        if near := self.nearest:
            what = ", ".join(filter(None, (near["class"], near["side"]))) or "no class"
            remarks.append(f"The nearest defect outside it is at {exact(near['down_m'])} m ({what}).")
        if self.other_end:
            metre, count = self.other_end
            remarks.append(
                f"Counted from the other end, the claim would lie {exact(metre)} m from the head, "
                f"with {counted(count, 'defect')} around it."
            )
        if verdict := self.verdict:
            by = f" ({verdict['by']})" if verdict["by"] else ""
            remarks.append(f"The coil's verdict is {verdict['verdict']}{by}: {verdict['reason']}")
        return remarks + self.notes

    def table(self, most: int) -> Table:
        """The `most` candidates nearest the claimed metre, in order along the strip."""
        shown = self.candidates.bottom_k(most, by=(pl.col("down_m") - self.at_m).abs()).sort("down_m", "side")
        rows = [
            [
                *(str(row[name] or "–") for name in ("defect", "class", "side")),
                f"{row['down_m']:,.2f}",
                row["cross_mm"],
                f"{number(row['length_mm'])} x {number(row['width_mm'])}",
                percent(row["confidence"]),
            ]
            for row in shown.to_dicts()
        ]
        return ["defect", "class", "side", "at (m)", "across (mm)", "size (mm)", "confidence"], rows

    def summary(self) -> dict[str, Any]:
        """Everything as plain data."""
        return {
            "coil": self.coil["coil"],
            "length_m": self.coil["length_m"],
            **{
                name: getattr(self, name)
                for name in ("at_m", "from_m", "to_m", "finding", "complete", "sides")
            },
            "defects": self.defects.height,
            "candidates": self.candidates.select(DEFECT_COLUMNS.names()).to_dicts(),
            "gaps": self.gaps.select("side", "from_m", "to_m", "reason").to_dicts(),
            "other_end": self.other_end and dict(zip(("at_m", "defects"), self.other_end, strict=True)),
            **{name: getattr(self, name) for name in ("trains", "nearest", "verdict", "notes")},
        }

    def lines(self) -> list[str]:
        """The result for a terminal."""
        lines = [f"Coil {self.coil['coil']}, {self.stretch}", self.finding, ""]
        lines += [f"  {side + ':':<8}{sight}" for side, sight in self.sides.items()]
        gaps = [
            f"  gap on {side or 'an unknown side'}, {exact(start)} to {exact(end)} m: {reason or 'no reason given'}"
            for side, start, end, reason in self.gaps.select("side", "from_m", "to_m", "reason")
            .head(_LINES)
            .rows()
        ]
        lines += first_lines(gaps, self.gaps.height)
        if self.candidates.height:
            header, *rows = table_lines(*self.table(_LINES), left=3)
            lines += ["", header, *first_lines(rows, self.candidates.height)]
        return [*lines, "", *remarks] if (remarks := self.remarks()) else lines


def write_claim(
    path: PathLike,
    claim: Claim,
    defects: pl.DataFrame,
    gaps: pl.DataFrame | None,
    pictures: Mapping[int, Picture],
    strip: Mapping[str, Sequence[Panel]],
) -> None:
    """Write the page. `defects` and `gaps` are the whole coil's, and `pictures` are by `defect` number."""
    coil = claim.coil
    colours = class_colours([*defects["class"].drop_nulls().unique(), *probability_columns(defects.columns)])
    drawing: dict[str, Any] = {
        "length": coil["length_m"],
        "width": coil["width_mm"],
        "sides": sides_to_draw(coil["sides"], defects),
        "colours": colours,
    }
    ringed = defects.with_columns(offender=pl.col("defect").is_in(claim.defects["defect"].implode()))
    pictured = claim.candidates.filter(pl.col("defect").is_in(list(pictures))) if pictures else pl.DataFrame()
    cards = [defect_card(row, pictures[row["defect"]], colours) for row in pictured.to_dicts()]
    write_page(
        path,
        "claim.html",
        title=f"Coil {coil['coil']} at {exact(claim.at_m)} m",
        subtitle=claim.stretch,
        claim=claim,
        table=claim.table(MAX_ROWS),
        gaps=claim.gaps.head(MAX_ROWS).to_dicts(),
        colours=colours if defects["class"].is_not_null().any() else {},
        near=coil_map(claim.candidates, claim.gaps, stretch=(claim.from_m, claim.to_m), **drawing),
        whole=coil_map(ringed, gaps, **drawing),
        gallery=gallery(cards) if cards else "",
        strip={
            camera: _panels(panels, claim.candidates.filter(camera=camera), colours)
            for camera, panels in strip.items()
            if panels
        },
    )


def _panels(panels: Sequence[Panel], candidates: pl.DataFrame, colours: Mapping[str, str]) -> Markup:
    cards = []
    for panel in panels:
        first, stop = panel.rows.start, panel.rows.stop
        inside = candidates.filter(pl.col("row") < stop, pl.col("row") + pl.col("height_px") > first).head(
            MAX_ROWS
        )
        boxes = [
            Box(
                col,
                row - first,
                width,
                height,
                colours.get(name, PALETTE[0]),
                f"{name or 'defect'} #{defect}",
            )
            for row, col, height, width, name, defect in inside.select(
                "row", "col", "height_px", "width_px", "class", "defect"
            ).rows()
        ]
        cards.append(
            Card(panel.picture, f"{first * panel.row_m:,.2f} to {stop * panel.row_m:,.2f} m", boxes=boxes)
        )
    return gallery(cards, card_px=480, aspect=round(panels[0].picture.aspect, 2))
