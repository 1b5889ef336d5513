"""Writing the store's coils out as tables, and pruning its old pictures."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from coilsight import schema
from coilsight.errors import InputError
from coilsight.files import PathLike, atomic_files
from coilsight.grading.joins import some
from coilsight.io.tables import write_table
from coilsight.store.coils import FACTS
from coilsight.store.database import DEFAULT_DATABASE, Row, plain
from coilsight.store.store import Store
from coilsight.workflows.arguments import check_output_folder

TABLES = ("defects", "gaps", "verdicts", "labels", "alarms", "coils")
"""The coils are last: without them, nothing passes for inspected."""

_COIL_COLUMNS = (*FACTS, "key", "line", "state", "started_at", "ended_at")
_VERDICT_COLUMNS = ("coil", "verdict", "risk", "reason", "person", "time", "spec", "model")
_ALARM_COLUMNS = ("coil", "id", "raised_at", "kind", "action", "acknowledged_at", "acknowledged_by")


@dataclass(frozen=True)
class Exported:
    """The result of `export_tables`."""

    folder: str
    rows: dict[str, int]
    """By file."""
    earlier_passages: int
    """Left out, because a later coil has the same name."""

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        lines = [
            f"Wrote to {self.folder}:",
            *(f"  {name}: {count:,} rows" for name, count in self.rows.items()),
        ]
        if self.earlier_passages:
            lines.append(
                f"Left out {self.earlier_passages:,} earlier passages of these coils; --until reaches them"
            )
        return lines


@dataclass(frozen=True)
class Pruned:
    """The result of `prune_pictures`."""

    pictures: int
    bytes: int
    dry_run: bool

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        done = "Would delete" if self.dry_run else "Deleted"
        return [f"{done} {self.pictures:,} pictures ({self.bytes / 1e6:,.1f} MB)"]


def export_tables(
    output: PathLike,
    database: PathLike = DEFAULT_DATABASE,
    *,
    coils: Sequence[str] = (),
    since: datetime | None = None,
    until: datetime | None = None,
    parquet: bool = False,
    overwrite: bool = False,
    progress: Callable[[str, float], None] | None = None,
) -> Exported:
    """Write finished coils into the folder `output`, as tables that `grade` and `import_tables` read.

    Of coils that share a name, the latest is written. `since` and `until` go by the start of a coil.

    >>> export_tables("march/", "line.db", since=datetime(2026, 3, 1), parquet=True).rows
    """
    check_output_folder(output)
    paths = {name: Path(output, f"{name}.{'parquet' if parquet else 'csv'}") for name in TABLES}
    earlier = [Path(output, name + suffix) for name in TABLES for suffix in (".csv", ".parquet")]
    if taken := [path for path in earlier if path.exists() and not (overwrite and path in paths.values())]:
        remedy = " or give --overwrite" if taken[0] in paths.values() else ""
        raise InputError(f"{taken[0]} exists; choose another folder{remedy}")
    with Store(database, create=False) as store:
        passages = [
            row for row in store.coils.search(since=since, until=until) if not coils or row["coil"] in coils
        ]
        latest = {row["coil"]: row for row in reversed(passages)}
        if missing := [name for name in coils if name not in latest]:
            raise InputError(f"the store has no finished coil named {some(missing)}")
        tables = _gather(store, list(latest.values()), progress or (lambda stage, done: None))
    names = [path.name for path in paths.values()]
    with atomic_files(Path(output), names, earlier=names) as scratch:
        for name, table in tables.items():
            write_table(table, scratch / paths[name].name)
    rows = {paths[name].name: table.height for name, table in tables.items()}
    return Exported(str(output), rows, len(passages) - len(latest))


def prune_pictures(days: float, database: PathLike = DEFAULT_DATABASE, *, dry_run: bool = False) -> Pruned:
    """Delete pictures that are older than so many days. Labelled ones, those of held coils, and all else stay."""
    if not 0 <= days <= 36_500:
        raise InputError(f"the age must be from 0 to 36,500 days, not {days:g}")
    with Store(database, create=False) as store:
        pruned = store.defects.prune_pictures(time.time() - days * 86_400, dry_run=dry_run)
    return Pruned(pruned["pictures"], pruned["bytes"], dry_run)


def _frame(rows: Sequence[Row], columns: Sequence[str]) -> pl.DataFrame:
    table = pl.DataFrame({name: [plain(row.get(name)) for row in rows] for name in columns}, strict=False)
    return table.cast({pl.Null: pl.String})


def _gather(store: Store, coils: list[Row], tell: Callable[[str, float], None]) -> dict[str, pl.DataFrame]:
    defects, gaps = [pl.DataFrame(schema=schema.DEFECTS)], [pl.DataFrame(schema=schema.GAPS)]
    verdicts, alarms = [], []
    for done, coil in enumerate(coils):
        tell("Reading", done / len(coils))
        defects.append(store.defects.table(coil["key"]))
        gaps.append(store.coils.gaps(coil["key"]))
        name = {"coil": coil["coil"]}
        verdicts += [verdict | name for verdict in store.coils.get(coil["key"])["verdicts"][-1:]]
        alarms += [alarm | name for alarm in reversed(store.alarms.search(coil_key=coil["key"], limit=None))]
    listed = _frame(coils, _COIL_COLUMNS)
    labels = listed.select("coil", coil_key="key").join(
        store.defects.labels(), "coil_key", maintain_order="right"
    )
    found = pl.concat(defects, how="diagonal_relaxed")
    details = dict.fromkeys(
        [*_ALARM_COLUMNS, *(name for alarm in alarms for name in alarm if name != "picture")]
    )
    return {
        "defects": found.drop(
            name for name in ("class", "confidence") if name in found and found[name].is_null().all()
        ),
        "coils": listed,
        "gaps": pl.concat(gaps),
        "verdicts": _frame(verdicts, _VERDICT_COLUMNS),
        "labels": labels.drop("coil_key"),
        "alarms": _frame(alarms, list(details)),
    }
