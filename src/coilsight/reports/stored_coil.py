"""The report on one stored coil: its verdicts, map, pictures, gaps and alarms."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from coilsight.reports.coil_map import coil_map, sides_to_draw
from coilsight.reports.gallery import Picture, defect_card, gallery
from coilsight.reports.page import class_colours, page
from coilsight.schema import NO_DEFECT

MAX_ROWS = 200


def coil_page(
    coil: Mapping[str, Any],
    defects: pl.DataFrame,
    gaps: pl.DataFrame,
    alarms: Sequence[Mapping[str, Any]],
    pictures: Mapping[int, Picture],
    known_classes: Sequence[str],
) -> str:
    """One HTML file. `defects` has a bool column `offender`, and `pictures` are by `defect` number."""
    defects = defects.filter(pl.col("class").ne_missing(NO_DEFECT))
    colours = class_colours(filter(None, [*known_classes, *coil["classes"]]))
    in_pixels = defects.height > 0 and defects["down_m"].is_null().all()
    length, width = (None, None) if in_pixels else (coil["length_m"], coil["width_mm"])
    sides = sides_to_draw(coil["sides"], defects)
    pictured = defects.filter(pl.col("defect").is_in(list(pictures)))
    cards = [defect_card(row, pictures[row["defect"]], colours) for row in pictured.iter_rows(named=True)]
    return page(
        "stored_coil.html",
        title=f"Coil {coil['coil']}",
        subtitle=coil["line"],
        coil=coil,
        map=coil_map(
            defects, gaps, length=length, width=width, sides=sides, colours=colours, in_pixels=in_pixels
        ),
        colours={name: colours[name] for name in coil["classes"] if name},
        gallery=gallery(cards) if cards else "",
        gaps=gaps,
        alarms=alarms,
        most=MAX_ROWS,
    )
