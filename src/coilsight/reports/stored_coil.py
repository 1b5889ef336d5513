"""The report on one stored coil: its verdicts, map, pictures, gaps and alarms."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from coilsight import __version__
from coilsight.reports.coil_map import coil_map
from coilsight.reports.gallery import Card, Picture, gallery
from coilsight.reports.page import PALETTE, class_colours, number, render
from coilsight.schema import NO_DEFECT

MAX_ROWS = 200


def coil_page(
    coil: Mapping[str, Any],
    defects: pl.DataFrame,
    gaps: pl.DataFrame,
    alarms: Sequence[Mapping[str, Any]],
    pictures: Mapping[int, Picture],
) -> str:
    """One HTML file. `defects` has a bool column `offender`, and `pictures` are by `defect` number."""
    defects = defects.filter(pl.col("class").ne_missing(NO_DEFECT))
    colours = class_colours(name for name in coil["classes"] if name)
    in_pixels = defects.height > 0 and defects["down_m"].is_null().all()
    length, width = (None, None) if in_pixels else (coil["length_m"], coil["width_mm"])
    sides = [coil["sides"]] if coil["sides"] in ("top", "bottom") else ["top", "bottom"]
    cards = [
        Card(
            pictures[row["defect"]],
            f"{row['defect']} {row['class'] or ''}",
            f"{row['side']}, {number(row['down_m'])} m\n{number(row['length_mm'])} x {number(row['width_mm'])} mm",
            colours.get(row["class"], PALETTE[0]),
        )
        for row in defects.filter(pl.col("defect").is_in(list(pictures))).iter_rows(named=True)
    ]
    return render(
        "stored_coil.html",
        title=f"Coil {coil['coil']}",
        subtitle=coil["line"],
        made=_time(datetime.now()),
        version=__version__,
        time=_time,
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


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"
