"""Answering a claim: what was found at one metre of a coil, and whether that strip was seen at all."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, refuse_overwrite
from coilsight.grading.joins import some
from coilsight.grading.verdicts import Standard, spec_of
from coilsight.io.aliases import Aliases
from coilsight.io.headers import ColumnMap
from coilsight.io.profiles import Profile, load_profile
from coilsight.io.sheets import TableSource
from coilsight.io.specs import read_standard
from coilsight.reports.claim import DEFECT_COLUMNS, INSPECTED, Claim, Panel, write_claim
from coilsight.schema import DEFECTS, GAPS, NO_DEFECT, name_key
from coilsight.workflows.arguments import check_report_output, refuse_options
from coilsight.workflows.claim_pictures import frame_pictures, stored_pictures
from coilsight.workflows.grade import grade, tables_for
from coilsight.workflows.rolls import trains_by_coil

_COVERAGE_SLACK = 1e-4
"""Tables round their coverage, so gaps explain it if they come this close."""


@dataclass(frozen=True)
class _Record:
    """All that is known of one coil."""

    coil: dict[str, Any]
    defects: pl.DataFrame
    gaps: pl.DataFrame | None
    trains: list[dict[str, Any]]
    verdict: dict[str, Any] | None
    notes: list[str]


def claim(
    defects: TableSource | None = None,
    *,
    coil: str,
    at_m: float,
    within_m: float = 10.0,
    from_tail: bool = False,
    database: PathLike | None = None,
    coils: TableSource | None = None,
    gaps: TableSource | None = None,
    spec: Standard | PathLike | None = None,
    frames: PathLike | None = None,
    report: PathLike | None = None,
    profile: Profile | PathLike | None = None,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Claim:
    """Gather the defects, gaps and roll marks `within_m` either way of one metre of a coil.

    Args:
        defects: As for `grade`, like `coils`, `gaps` and the options for reading them.
        at_m: The claimed metre, from the head or, with `from_tail`, from the tail.
        database: A store to look in instead. It holds the coil's verdict and pictures too.
        spec: Grade the coil by this.
        frames: What `inspect` read: the archive, or this coil's frames. The report then shows the strip.
        report: An HTML file to write.

    >>> claim("inspected/", coil="C1001", at_m=340).finding
    """
    tell = progress or (lambda stage, done: None)
    if not (math.isfinite(at_m) and 0 < within_m < math.inf):
        raise InputError(f"give a metre, and a distance above 0 around it, not {at_m:g} and {within_m:g}")
    if (defects is None) == (database is None):
        raise InputError("give either DEFECTS (a table, or a folder that inspect wrote) or --database")
    check_report_output(report)
    if report is None:
        refuse_options({"frames": frames}, "puts pictures into a --report, and there is none")
    tell("Reading", 0.0)
    if database is None:
        settings = load_profile(profile, columns=columns, aliases=aliases, encoding=encoding, decimal=decimal)
        record = _from_tables(coil, defects, coils, gaps, spec, settings, report)
    else:
        options = {"coils": coils, "gaps": gaps, "spec": spec, "frames": frames, "profile": profile}
        refuse_options(
            {**options, "columns": columns, "aliases": aliases}, "is for tables, not for --database"
        )
        record = _from_store(coil, database)
    result = _look(record, _from_head(record.coil, at_m, within_m, from_tail), within_m)
    if report is not None:
        tell("Writing the report", 0.5)
        pictures = {} if database is None else stored_pictures(result, database)
        strip: dict[str, list[Panel]] = {}
        if frames is not None:
            pictures, strip = frame_pictures(result, record.defects, frames)
        write_claim(report, result, record.defects, record.gaps, pictures, strip)
    return result


def _from_tables(
    name: str,
    defects: TableSource,
    coils: TableSource | None,
    gaps: TableSource | None,
    spec: Standard | PathLike | None,
    profile: Profile,
    report: PathLike | None,
) -> _Record:
    standards = [] if spec is None else [read_standard(spec)]
    tables = tables_for(standards, defects, coils, gaps, profile)
    refuse_overwrite(report, *tables.files)
    if name not in (names := tables.coils["coil"].to_list()):
        alike = [other for other in names if name_key(name).lstrip("0") in name_key(other)]
        raise InputError(f"the tables have no coil '{name}'; they have {some(alike or names) or 'none'}")
    verdict = None
    for standard in standards:  # With all the coils, since some mistakes in a table show only across them.
        graded = grade(tables.defects, standard, coils=tables.coils, gaps=tables.gaps, risk=False)
        verdict = graded.verdicts.select("verdict", "reason").row(names.index(name), named=True)
        verdict["by"] = spec_of(standard).name
    own = tables.defects.filter(coil=name)
    if "defect" not in own.columns:
        own = own.with_columns(defect=pl.int_range(1, pl.len() + 1))
    facts = {"sides": "both"} | tables.coils.row(names.index(name), named=True)
    unseen = None if tables.gaps is None else _completed(tables.gaps.filter(coil=name), GAPS)
    own = _completed(own, DEFECTS | DEFECT_COLUMNS)
    own = own.with_columns(pl.col("confidence").cast(pl.Float64, strict=False).fill_nan(None))
    notes = [] if own.height else ["The defect table has no row for this coil; check that it covers it."]
    return _Record(facts, own, unseen, trains_by_coil(own).get(name, []), verdict, notes)


def _from_store(name: str, database: PathLike) -> _Record:
    from coilsight.store.store import Store
    from coilsight.workflows.stored_coil import describe_coil

    with Store(database, create=False) as store:
        alike = store.coils.search(name)
        if not (passages := [row for row in alike if row["coil"] == name]):
            hint = f"; it has {some([row['coil'] for row in alike])}" if alike else ""
            raise InputError(f"the store has no finished coil '{name}'{hint}")
        key = passages[0]["key"]
        coil, defects = describe_coil(store, key), store.defects.table(key, full=False, discarded=True)
        gaps = store.coils.gaps(key)
    verdict = None
    for last in coil["verdicts"][-1:]:
        verdict = {
            "verdict": last["verdict"],
            "reason": last["reason"],
            "by": last["person"] or last["spec_name"],
        }
    notes = (
        [f"The store has {len(passages)} passages of this coil, and this is the latest."]
        if passages[1:]
        else []
    )
    return _Record(coil, defects, gaps, coil["rolls"], verdict, notes)


def _completed(table: pl.DataFrame, schema: Any) -> pl.DataFrame:
    """The table with empty cells for the columns that it lacks."""
    return table.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in schema.items() if name not in table
    )


def _from_head(coil: dict[str, Any], at_m: float, within_m: float, from_tail: bool) -> float:
    length = coil.get("length_m")
    if from_tail and length is None:
        raise InputError(f"--from-tail needs the length of coil {coil['coil']}; give it with --coils")
    if at_m < 0 or (length is not None and at_m - within_m >= length):
        extent = "" if length is None else f", which is {length:g} m long"
        raise InputError(f"metre {at_m:g} is not on coil {coil['coil']}{extent}")
    return round(length - at_m, 6) if from_tail and length is not None else at_m


def _reaching(start: float, end: float) -> pl.Expr:
    """True for the defects of which any part lies in this stretch."""
    half = pl.col("length_mm").fill_null(0).abs() / 2000
    return (pl.col("down_m") + half >= start) & (pl.col("down_m") - half <= end)


def _look(record: _Record, at_m: float, within_m: float) -> Claim:
    length, notes = record.coil.get("length_m"), [*record.notes]
    if record.defects.height and record.defects["down_m"].is_null().all():
        raise InputError(
            f"no defect of coil {record.coil['coil']} has a position in down_m; inspect with --pixel-mm"
        )
    start, end = max(at_m - within_m, 0), min(at_m + within_m, length or math.inf)
    classes = pl.col("class").str.strip_chars().str.to_lowercase()
    real = record.defects.filter(classes.ne_missing(NO_DEFECT))
    here = record.defects.filter(_reaching(start, end)).sort("down_m", "side")
    here = here.with_columns(pl.when(classes == NO_DEFECT).then(classes).otherwise("class").alias("class"))
    distance = (pl.col("down_m") - at_m).abs()
    nearest = (
        real.filter(~_reaching(start, end)).bottom_k(1, by=distance).select(list(DEFECT_COLUMNS)).to_dicts()
    )
    gaps = pl.DataFrame(schema=GAPS) if record.gaps is None else _in_order(record.gaps)
    touching = gaps.filter((pl.col("from_m") < end).fill_null(True), (pl.col("to_m") > start).fill_null(True))
    sides = {side: _sight(record.coil, side, gaps, touching, start, end) for side in ("top", "bottom")}
    if length is None:
        notes.append("The coil's length is unknown, so this metre may lie beyond its end.")
    if unplaced := real.filter(~_reaching(0, length or math.inf).fill_null(False)).height:
        notes.append(f"{unplaced:,} of the coil's defects have no position on it, and could be anywhere.")
    other_end = None
    if length is not None and abs(length - 2 * at_m) > within_m:
        mirrored = round(length - at_m, 6)
        other_end = mirrored, real.filter(_reaching(mirrored - within_m, mirrored + within_m)).height
    return Claim(
        coil={
            name: record.coil.get(name)
            for name in ("coil", "length_m", "width_mm", "sides", "coverage", "key")
        },
        at_m=at_m,
        from_m=start,
        to_m=end,
        sides=sides,
        complete=set(sides.values()) == {INSPECTED} and not unplaced and length is not None,
        candidates=here,
        gaps=touching,
        trains=[train for train in record.trains if train["from_m"] <= end and train["to_m"] >= start],
        nearest=nearest[0] if nearest else None,
        other_end=other_end,
        verdict=record.verdict,
        notes=notes,
    )


def _in_order(gaps: pl.DataFrame) -> pl.DataFrame:
    """The gaps along the coil, each from its lower end. A table that counts from the tail has them backwards."""
    backwards = pl.col("from_m") > pl.col("to_m")
    return gaps.with_columns(
        from_m=pl.when(backwards).then("to_m").otherwise("from_m"),
        to_m=pl.when(backwards).then("from_m").otherwise("to_m"),
    ).sort("from_m")


def _on(gaps: pl.DataFrame, side: str) -> pl.DataFrame:
    return gaps.filter(pl.col("side").is_in([side, "both"]).fill_null(True))


def _unseen_m(gaps: pl.DataFrame, start: float, end: float) -> float:
    """How much of a stretch these gaps cover, overlaps counted once. A gap without an end goes on for ever."""
    spans = gaps.drop_nulls("from_m").select(pl.col("from_m"), pl.col("to_m").fill_null(end))
    low, high = pl.col("from_m").clip(start, end), pl.col("to_m").clip(start, end)
    return float(spans.select((high - pl.max_horizontal(low, high.cum_max().shift())).clip(0).sum()).item())


def _sight(
    coil: dict[str, Any], side: str, gaps: pl.DataFrame, touching: pl.DataFrame, start: float, end: float
) -> str:
    """Whether one side of the stretch was inspected, in words. Unseen is never clean, and nor is unknown."""
    coverage, length = coil.get("coverage"), coil.get("length_m")
    if coil["sides"] not in (side, "both", None):
        return "not inspected"
    if unseen := _unseen_m(_on(touching, side), start, end):
        return "not inspected" if unseen >= end - start - 1e-6 else f"{unseen:.3g} m not inspected"
    if _on(touching, side)["from_m"].has_nulls():
        return "unknown, as a gap has no position"
    if coverage is None or coil["sides"] is None:
        return "unknown, as no coil table gives the coverage and sides"
    listed = (
        max(_unseen_m(_on(gaps, face), 0, length) for face in ("top", "bottom")) / length if length else 0
    )
    if 1 - coverage > listed + _COVERAGE_SLACK:
        return f"unknown, as {1 - coverage:.2%} of the coil was not inspected and the gaps do not say where"
    return INSPECTED
