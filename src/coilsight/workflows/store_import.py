"""Bringing the results of `inspect`, or another system's tables, into the store."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from coilsight import schema
from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.grading.joins import match_ids, some
from coilsight.grading.verdicts import Standard, spec_of
from coilsight.io.aliases import Aliases
from coilsight.io.coil_tables import CoilTables, load_verdicts
from coilsight.io.headers import ColumnMap
from coilsight.io.profiles import Profile, load_profile
from coilsight.io.sheets import TableSource
from coilsight.io.specs import read_standard
from coilsight.store.coils import FACTS, Verdict, WholeCoil
from coilsight.store.database import DEFAULT_DATABASE
from coilsight.store.defects import CORE
from coilsight.store.store import Store
from coilsight.workflows.grade import grade, tables_for
from coilsight.workflows.rolls import trains_by_coil


@dataclass(frozen=True)
class Imported:
    """The result of `import_tables`."""

    database: str
    coils: int
    defects: int
    already_there: int
    """Coils that were imported before, with the same defects and gaps."""
    regraded: int
    """Those of them that got a new verdict."""

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        lines = [f"Imported {self.coils:,} coils with {self.defects:,} defects into {self.database}"]
        if self.already_there:
            lines.append(
                f"{self.already_there:,} coils were there already; {self.regraded:,} got a new verdict"
            )
        return lines


def import_tables(
    defects: TableSource,
    database: PathLike = DEFAULT_DATABASE,
    *,
    coils: TableSource | None = None,
    gaps: TableSource | None = None,
    spec: PathLike | None = None,
    verdicts: TableSource | None = None,
    assume_inspected: bool = False,
    rolls: bool = True,
    profile: Profile | PathLike | None = None,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Imported:
    """Store coils from tables, all or none. Importing the same tables again adds nothing.

    Args:
        defects: A table, a folder that `inspect` wrote, or the result of `inspect`; the options are as for `grade`.
        spec: Grades the coils, and is stored with their verdicts.
        verdicts: Instead of `spec`, a table of `coil` and `verdict`.
        rolls: Whether to look for roll marks.

    >>> import_tables("inspected/", "line.db", spec="examples/exposed-panels.toml").coils
    """
    tell = progress or (lambda stage, done: None)
    if spec is not None and verdicts is not None:
        raise InputError("give either a specification or a table of verdicts, not both")
    tell("Reading", 0.0)
    standards = [] if spec is None else [read_standard(spec)]
    settings = load_profile(profile, columns=columns, aliases=aliases, encoding=encoding, decimal=decimal)
    tables = tables_for(standards, defects, coils, gaps, settings)
    tables = replace(
        tables,
        defects=_numbered(_typed(tables.defects, CORE)),
        gaps=None if tables.gaps is None else _typed(tables.gaps, schema.GAPS),
    )
    tell("Grading", 0.3)
    judged = (
        _graded(tables, standards[0], assume_inspected) if standards else _listed(verdicts, tables, settings)
    )
    tell("Looking for roll marks", 0.5)
    trains = trains_by_coil(tables.defects) if rolls else {}
    tell("Storing", 0.7)
    with Store(database) as store:
        if spec is not None:
            document = store.documents.add("spec", spec_of(standards[0]).name, Path(spec).read_bytes())
            judged = {coil: replace(verdict, spec=document) for coil, verdict in judged.items()}
        whole, known = _whole_coils(tables, judged, trains), store.coils.fingerprints()
        new = [coil for coil in whole if coil.fingerprint not in known]
        store.coils.add(new)
        again = [(known[coil.fingerprint], coil.verdict) for coil in whole if coil.fingerprint in known]
        regraded = sum(store.coils.regrade(key, verdict) for key, verdict in again if verdict)
        return Imported(
            store.database.name, len(new), sum(len(coil.defects) for coil in new), len(again), regraded
        )


def _typed(table: pl.DataFrame, types: pl.Schema) -> pl.DataFrame:
    """Give our columns our types. One that only shares our name is kept as `<name>_original`."""
    for name in (name for name in types if name in table.columns):
        column = table[name]
        ours = column.cast(types[name], strict=False) if types[name] != pl.Boolean else None
        if ours is not None and ours.null_count() == column.null_count():
            table = table.with_columns(ours)
        else:
            table = table.with_columns(column.alias(f"{name}_original")).drop(name)
    return table


def _numbered(defects: pl.DataFrame) -> pl.DataFrame:
    """Number each coil's defects, unless they already have numbers of their own."""
    if "defect" in defects.columns:
        usable = defects["defect"].is_between(0, 2**32 - 1).fill_null(False).all()
        if usable and not defects.select("coil", "defect").is_duplicated().any():
            return defects
        defects = defects.with_columns(defect_original="defect")
    return defects.with_columns(defect=pl.int_range(1, pl.len() + 1).over("coil"))


def _graded(tables: CoilTables, standard: Standard, assume_inspected: bool) -> dict[str, Verdict]:
    graded = grade(
        tables.defects, standard, coils=tables.coils, gaps=tables.gaps, assume_inspected=assume_inspected
    )
    summary, findings = graded.summary(), defaultdict(list)
    for finding in summary["findings"]:
        findings[finding.pop("coil")].append(finding)
    return {
        row["coil"]: Verdict(row["verdict"], row["reason"], row["risk"], findings[row["coil"]])
        for row in summary["verdicts"]
    }


def _listed(source: TableSource | None, tables: CoilTables, profile: Profile) -> dict[str, Verdict]:
    if source is None:
        return {}
    listed = load_verdicts(source, profile).drop_nulls()
    if strangers := match_ids(listed["coil"], tables.coils["coil"], ("the verdicts", "the coils")).only_first:
        raise InputError(
            f"the verdicts name {some(strangers)}, which the tables lack; list clean coils with --coils"
        )
    return {coil: Verdict(verdict, "imported verdict") for coil, verdict in listed.iter_rows()}


def _whole_coils(
    tables: CoilTables, verdicts: dict[str, Verdict], trains: dict[str, list[dict[str, Any]]]
) -> list[WholeCoil]:
    defects = tables.defects.partition_by("coil", as_dict=True)
    gaps = {} if tables.gaps is None else tables.gaps.partition_by("coil", as_dict=True)
    whole = []
    for facts in tables.coils.select(name for name in FACTS if name in tables.coils.columns).iter_rows(
        named=True
    ):
        name = facts["coil"]
        own, unseen = defects.get((name,), tables.defects.clear()), gaps.get((name,))
        core = own.select(column for column in CORE if column in own.columns)
        text = repr(facts) + core.write_csv() + ("" if unseen is None else unseen.write_ndjson())
        fingerprint = hashlib.sha256(text.encode()).hexdigest()
        whole.append(WholeCoil(facts, own, unseen, verdicts.get(name), trains.get(name, []), {}, fingerprint))
    return whole
