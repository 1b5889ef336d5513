"""What is shown of one stored coil."""

from collections.abc import Sequence

import polars as pl

from coilsight.reports.gallery import Picture
from coilsight.reports.stored_coil import MAX_ROWS, coil_page
from coilsight.schema import NO_DEFECT
from coilsight.store.database import Row
from coilsight.store.pictures import unpack_picture
from coilsight.store.store import Store

_GALLERY = 32


def describe_coil(store: Store, key: str) -> Row:
    """A coil with its `gaps`, its `verdicts`, and the `findings` of the latest grading."""
    coil = store.coils.get(key)
    names = {document["id"]: document["name"] for document in store.documents.search()}
    coil["findings"] = []
    for verdict in coil["verdicts"]:
        findings = verdict.pop("findings")
        verdict |= {"spec_name": names.get(verdict["spec"]), "model_name": names.get(verdict["model"])}
        if verdict["person"] is None:
            coil["findings"] = findings
    return coil | {"gaps": store.coils.gaps(key).drop("coil").to_dicts()}


def offenders(coil: Row) -> pl.Expr:
    """True for the defects that break a rule on a coil from `describe_coil`."""
    broken = (finding for finding in coil["findings"] if finding.get("status") == "broken")
    return pl.col("defect").is_in([number for finding in broken for number in finding.get("defects", [])])


def shown_picture(packed: bytes, max_px: int = 200) -> Picture:
    """A stored picture with its contrast stretched."""
    pixels, mask, aspect = unpack_picture(packed)
    return Picture.of(pixels, mask, max_px=max_px, pixel_aspect=aspect)


def coil_report(store: Store, key: str, known_classes: Sequence[str] = ()) -> str:
    """The report on a stored coil, as one HTML file that works offline. `known_classes` share the colours."""
    coil = describe_coil(store, key)
    defects = store.defects.table(key, full=False).with_columns(offender=offenders(coil))
    pictured = defects.filter(
        pl.col("defect").is_in(store.defects.pictured(key)), pl.col("class").ne_missing(NO_DEFECT)
    )
    chosen = pictured.top_k(_GALLERY, by=["offender", pl.col("height_px") * pl.col("width_px")])["defect"]
    pictures = {number: shown_picture(store.defects.picture(key, number)) for number in chosen}
    alarms = store.alarms.search(coil_key=key, limit=MAX_ROWS)
    return coil_page(coil, defects, store.coils.gaps(key), alarms, pictures, known_classes)
