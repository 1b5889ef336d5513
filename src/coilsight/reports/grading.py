"""The grading report: totals, the rules that stop coils, and each stopped coil's offenders on its map."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from coilsight.files import PathLike
from coilsight.io.coil_tables import CoilTables
from coilsight.reports.coil_map import coil_map, sides_to_draw
from coilsight.reports.page import class_colours, write_page
from coilsight.schema import name_key

MAX_MAPS = 30
MAX_ROWS = 2000

Comparison = tuple[str, pl.DataFrame, Sequence[Mapping[str, Any]]]
"""The other specification's name, the coils that move, and their totals."""


def _maps(
    stopped: pl.DataFrame, findings: pl.DataFrame, tables: CoilTables
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """A card for each coil, and the colours of the classes on their maps."""
    shown = pl.col("coil").is_in(stopped["coil"].implode())
    offender = np.zeros(tables.defects.height, bool)
    offender[findings.filter(shown, status="broken")["rows"].explode().drop_nulls().to_numpy()] = True
    defects = tables.defects.with_columns(offender=offender).filter(shown)
    colours = {}
    if "class" in defects.columns:
        keys = {name: name_key(name) for name in tables.defects["class"].drop_nulls().unique()}
        defects, colours = defects.with_columns(pl.col("class").replace(keys)), class_colours(keys.values())
    cards = []
    for coil in stopped.join(tables.coils, on="coil", suffix="_listed", maintain_order="left").iter_rows(
        named=True
    ):
        own = defects.filter(coil=coil["coil"])
        gaps = None if tables.gaps is None else tables.gaps.filter(coil=coil["coil"])
        in_pixels = "row" in own.columns and ("down_m" not in own.columns or own["down_m"].is_null().all())
        size = (None, None) if in_pixels else (coil.get("length_m"), coil.get("width_mm"))
        sides = sides_to_draw(coil.get("sides"), own)
        drawn = coil_map(
            own, gaps, length=size[0], width=size[1], sides=sides, colours=colours, in_pixels=in_pixels
        )
        cards.append(
            {**coil, "map": drawn, "findings": findings.filter(coil=coil["coil"]).drop("rows").to_dicts()}
        )
    return cards, colours


def write_grading_report(
    path: PathLike,
    name: str,
    verdicts: pl.DataFrame,
    findings: pl.DataFrame,
    tables: CoilTables,
    totals: Mapping[str, Mapping[str, Any]],
    rules: Sequence[Mapping[str, Any]],
    risky: Sequence[str],
    comparison: Comparison | None = None,
) -> None:
    """Write the page. `verdicts` has a column `weight_t`. Failed and held coils share the `MAX_MAPS` maps."""
    ranked = verdicts.sort(
        pl.col("verdict").replace_strict({"fail": 0, "hold": 1, "pass": 2}), maintain_order=True
    )
    stopped = ranked.with_row_index("rank").filter(pl.col("verdict") != "pass")
    stopped = stopped.sort(pl.int_range(pl.len()).over("verdict"), "rank").head(MAX_MAPS).sort("rank")
    cards, colours = _maps(stopped, findings, tables)
    write_page(
        path,
        "grading.html",
        title="Grading",
        subtitle=name,
        totals=totals,
        count=verdicts.height,
        rules=rules,
        risky=risky,
        rows=ranked.head(MAX_ROWS).to_dicts(),
        cards=cards,
        anchors={card["coil"]: place for place, card in enumerate(cards)},
        colours=colours,
        unlisted=tables.unlisted,
        other=comparison and comparison[0],
        moves=comparison and comparison[1].head(MAX_ROWS).to_dicts(),
        move_totals=comparison and comparison[2],
    )
