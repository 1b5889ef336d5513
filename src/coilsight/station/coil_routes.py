"""The API for stored coils."""

import json
import struct
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import polars as pl
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import Field

from coilsight.io.tables import write_table
from coilsight.reports.page import class_colours
from coilsight.schema import NO_DEFECT
from coilsight.station.models import Models
from coilsight.station.replies import (
    DefectNumber,
    Limit,
    Offset,
    Outline,
    Signed,
    as_download,
    as_json,
    as_picture,
)
from coilsight.store.store import Store
from coilsight.workflows.stored_coil import coil_report, describe_coil

_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"

VerdictWord = Literal["pass", "fail", "hold"]


class Override(Signed):
    verdict: VerdictWord = Field(description="`pass` releases the coil and `fail` rejects it.")
    reason: str = Field(min_length=1, max_length=2000)


def coil_routes(store: Store, models: Models) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["Coils"])

    def known_classes() -> Sequence[str]:
        """With all of the model's classes in the palette, each keeps its colour from coil to coil."""
        return decision.classes if (decision := models.decision()) else ()

    @routes.get("/coils")
    def coils(
        q: Annotated[str, Query(max_length=200, description="Part of the name, in any case.")] = "",
        verdict: VerdictWord | None = None,
        since: Annotated[datetime | None, Query(description="The earliest start.")] = None,
        until: datetime | None = None,
        held_first: bool = False,
        limit: Annotated[int | None, Query(ge=1, le=2**31, description="Without it, all coils.")] = None,
        offset: Offset = 0,
    ) -> Response:
        """Finished coils, newest first: the columns of coils.csv, a `key`, counts by class and the verdict."""
        found = store.coils.search(
            q, verdict=verdict, since=since, until=until, held_first=held_first, limit=limit, offset=offset
        )
        return as_json(found)

    @routes.get("/totals")
    def totals() -> Response:
        """How many finished coils have each verdict."""
        counts = store.coils.totals()
        return as_json({name or "ungraded": counts.get(name, 0) for name in ("pass", "fail", "hold", None)})

    @routes.get("/coils/{key}")
    def coil(key: str) -> Response:
        """One coil, finished or running, with its `verdicts`, `findings`, `gaps` and `rolls`."""
        return as_json(describe_coil(store, key))

    @routes.post("/coils/{key}/verdict")
    def override(key: str, body: Override, request: Request) -> Response:
        """Release, reject or hold a coil. Earlier verdicts are kept."""
        store.coils.override(key, body.verdict, body.signer(request), body.reason)
        return coil(key)

    @routes.get("/coils/{key}/defects")
    def defects(
        key: str,
        features: Annotated[bool, Query(description="Add probabilities and features.")] = False,
        limit: Limit = 1000,
        offset: Offset = 0,
    ) -> Response:
        """A coil's defects by number, with the columns of defects.csv."""
        numbers = store.defects.table(key, full=False)["defect"].slice(offset, limit).to_list()
        table = store.defects.table(key, full=features, numbers=numbers)
        return Response(table.write_json(), media_type="application/json")

    @routes.get("/coils/{key}/table.{suffix}")
    def table(key: str, suffix: Literal["csv", "parquet"]) -> Response:
        """A coil's whole defect table, as a `csv` or `parquet` file."""
        with tempfile.TemporaryDirectory() as folder:
            write_table(store.defects.table(key), path := Path(folder, f"defects.{suffix}"))
            return as_download(path.read_bytes(), f"defects-{store.coils.get(key)['coil']}.{suffix}")

    @routes.get("/coils/{key}/map")
    def coil_map(key: str) -> Response:
        """Every defect's place, size and class, packed for drawing.

        A little-endian uint32 gives the length of a JSON header, whose `columns` then follow as `count` float32 each.
        """
        packed = _packed_map(store.defects.table(key, full=False), known_classes())
        return Response(packed, media_type="application/octet-stream")

    @routes.get("/coils/{key}/report")
    def report(key: str) -> Response:
        """The coil's report, as one HTML file that works offline."""
        return HTMLResponse(
            coil_report(store, key, known_classes()), headers={"Content-Security-Policy": _REPORT_POLICY}
        )

    @routes.get("/coils/{key}/defects/{defect}")
    def defect(key: str, defect: DefectNumber) -> Response:
        """One defect with all its columns, its `labels`, and whether it has a `picture`."""
        return as_json(store.defects.one(key, defect))

    @routes.get("/coils/{key}/defects/{defect}/picture")
    def picture(key: str, defect: DefectNumber, outline: Outline = True) -> Response:
        """A defect's picture, as JPEG."""
        return as_picture(store.defects.picture(key, defect), outline)

    return routes


def _packed_map(defects: pl.DataFrame, known: Sequence[str]) -> bytes:
    """Without a pixel size the map is in pixels. A `defect` number is split in two, as float32 holds only 24 bits."""
    real = defects.filter(pl.col("class").ne_missing(NO_DEFECT)).with_columns(pl.col("class").fill_null(""))
    classes = real["class"].value_counts().sort("count", "class", descending=[True, False])["class"].to_list()
    in_pixels = real["down_m"].is_null().all() and real["row"].is_not_null().any()
    height, width = pl.col("height_px"), pl.col("width_px")
    if in_pixels:
        place = {
            "down": pl.col("row") + height / 2,
            "cross": pl.col("col") + width / 2,
            "long": height,
            "wide": width,
        }
    else:
        place = {
            "down": pl.col("down_m"),
            "cross": pl.col("cross_mm"),
            "long": pl.col("length_mm") / 1000,
            "wide": pl.col("width_mm"),
        }
    columns = real.select(
        **place,
        side=pl.col("side").replace_strict({"top": 0, "bottom": 1}, default=2, return_dtype=pl.Int8),
        kind=pl.col("class").cast(pl.Enum(classes)).to_physical(),
        number_high=pl.col("defect") // 2**16,
        number_low=pl.col("defect") % 2**16,
    ).cast(pl.Float32)
    about = {
        "count": real.height,
        "columns": columns.columns,
        "classes": classes,
        "in_pixels": bool(in_pixels),
    }
    header = json.dumps(about | {"colours": class_colours([*known, *classes])}).encode()
    header += b" " * (-len(header) % 4)
    return b"".join(
        [struct.pack("<I", len(header)), header, *(column.to_numpy().tobytes() for column in columns)]
    )
