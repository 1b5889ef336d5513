"""Coils with their gaps and verdicts. A running coil is written as it goes, and every write can be repeated."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cache
from typing import Any

import polars as pl
import sqlalchemy as sa

from coilsight import schema
from coilsight.errors import InputError
from coilsight.store.database import Database, NotFoundError, Row, new_id, rows_of
from coilsight.store.defects import block_rows, class_counts, compact
from coilsight.store.outbox import Outbox
from coilsight.store.tables import blocks, coils, gaps, pictures, verdicts

FACTS = ("coil", "length_m", "width_mm", "sides", "coverage", "thickness_mm", "weight_t", "grade")
"""The columns of coils.csv."""

When = datetime | float | None
"""A time; None is now."""

_OWN = (*FACTS, "key", "line", "state", "started_at", "ended_at", "defects", "classes")
_GAP_COLUMNS = schema.GAPS.names()[1:]

# A line writes several times a second, and building a statement takes longer than running it.
_THIS_COIL = coils.c.key == sa.bindparam("this_coil")
_LOCK = sa.select(coils.c.state, coils.c.classes).where(_THIS_COIL).with_for_update()
_UPDATE = coils.update().where(_THIS_COIL)


@dataclass(frozen=True)
class Verdict:
    """A judgement on a coil, with the IDs of the `spec` and `model` behind it (see `store.documents`)."""

    verdict: str
    reason: str
    risk: float | None = None
    findings: Sequence[Mapping[str, Any]] = ()
    """As in `Grading.summary()`: `rule`, `status`, `reason`, `from_m`, `to_m`, and the offenders' `defects`."""
    spec: str | None = None
    model: str | None = None
    person: str | None = None


@dataclass(frozen=True)
class WholeCoil:
    """A coil that was inspected elsewhere. `facts` holds any of `FACTS`."""

    facts: Mapping[str, Any]
    defects: pl.DataFrame
    gaps: pl.DataFrame | None = None
    verdict: Verdict | None = None
    rolls: Sequence[Mapping[str, Any]] = ()
    pictures: Mapping[int, bytes] = field(default_factory=dict)
    fingerprint: str | None = None


@cache
def _listing() -> sa.Select:
    """Coils with the verdict that stands."""
    other = verdicts.alias()
    latest = sa.select(sa.func.max(other.c.id)).where(other.c.coil_key == coils.c.key).scalar_subquery()
    columns = (*coils.c[_OWN], *verdicts.c["verdict", "risk", "reason", "person"])
    return sa.select(*columns).select_from(coils.outerjoin(verdicts, verdicts.c.id == latest))


def _name_holds(text: str) -> sa.ColumnElement[bool]:
    """In any case. SQLite knows the cases of ASCII letters only, and so may PostgreSQL, by its locale."""
    if text.isascii():
        return coils.c.coil.icontains(text, autoescape=True)
    return coils.c.coil.regexp_match(
        "".join(
            f"(?:{'|'.join(map(re.escape, sorted({letter, letter.lower(), letter.upper()})))})"
            for letter in text
        )
    )


class Coils:
    """`store.coils`. A coil's `key` names one passage through the line; its name is `coil`."""

    def __init__(self, database: Database, outbox: Outbox) -> None:
        self._database, self._outbox = database, outbox
        self._insert_new = {
            table: database.insert(table).on_conflict_do_nothing()
            for table in (coils, blocks, pictures, gaps)
        }
        self._insert_new_blocks = self._insert_new[blocks].returning(blocks.c.first)

    def begin(
        self, coil_key: str, coil: str, *, line: str = "", started_at: When = None, **facts: Any
    ) -> None:
        """Open a running coil under a key of the caller's own. `facts` are any of `FACTS`."""
        with self._database.writing() as connection:
            self._open(
                connection, coil_key, {"coil": coil, "line": line, "length_m": 0.0, **facts}, started_at
            )

    def record(
        self,
        coil_key: str,
        *,
        defects: pl.DataFrame | None = None,
        pictures: Mapping[int, bytes] | None = None,
        gaps: pl.DataFrame | None = None,
        **facts: Any,
    ) -> None:
        """Add to a running coil, and update any of its `FACTS`: above all `length_m`, how far all is stored.

        `defect` numbers must be unique in the coil. `pictures` maps them to what `pack_picture` made.
        """
        parts = [] if defects is None else block_rows(coil_key, defects)
        with self._database.writing() as connection:
            coil = self._locked(connection, coil_key)
            if coil.state != "running":
                return
            if self._add(connection, coil_key, parts, pictures or {}, gaps) and defects is not None:
                counts = Counter(coil.classes) + Counter(class_counts(defects))
                facts |= {"classes": dict(counts.most_common()), "defects": counts.total()}
            if facts:
                connection.execute(_UPDATE, {"this_coil": coil_key, **facts})

    def finish(
        self,
        coil_key: str,
        verdict: Verdict | None = None,
        *,
        rolls: Sequence[Mapping[str, Any]] = (),
        ended_at: When = None,
        interrupted: bool = False,
        **facts: Any,
    ) -> None:
        """Close a running coil with its verdict, its roll marks and its final `FACTS`, all or nothing."""
        state = "interrupted" if interrupted else "finished"
        values = {"state": state, "rolls": rolls, "ended_at": ended_at or time.time(), **facts}
        with self._database.writing() as connection:
            if self._locked(connection, coil_key).state == "running":
                connection.execute(_UPDATE, {"this_coil": coil_key, **values})
                self._announce(
                    connection,
                    coil_key,
                    None if verdict is None else self._judge(connection, coil_key, verdict),
                )
        compact(self._database, coil_key)

    def add(self, whole: Sequence[WholeCoil], *, line: str = "") -> list[str]:
        """Store finished coils, all or none, and return their keys. No message is sent about them."""
        prepared = [(coil_key := new_id(), coil, block_rows(coil_key, coil.defects)) for coil in whole]
        with self._database.writing() as connection:
            for coil_key, coil, parts in prepared:
                counts = class_counts(coil.defects)
                values = {
                    "line": line,
                    "state": "imported",
                    "ended_at": time.time(),
                    "fingerprint": coil.fingerprint,
                }
                values |= {"classes": counts, "defects": sum(counts.values()), "rolls": coil.rolls}
                self._open(connection, coil_key, {**coil.facts, **values}, None)
                self._add(connection, coil_key, parts, coil.pictures, coil.gaps)
                if coil.verdict:
                    self._judge(connection, coil_key, coil.verdict)
        return [coil_key for coil_key, *_ in prepared]

    def regrade(self, coil_key: str, verdict: Verdict) -> bool:
        """Add a verdict to a finished coil, unless it is the same again or a person has had the last word."""
        with self._database.writing() as connection:
            last = self._standing(connection, coil_key)
            same = last and (last.verdict, last.reason, last.spec) == (
                verdict.verdict,
                verdict.reason,
                verdict.spec,
            )
            if same or (last and last.person):
                return False
            self._judge(connection, coil_key, verdict)
            return True

    def doubt(self, coil_key: str, unseen: pl.DataFrame) -> None:
        """Add gaps of unknown length to a finished coil. If it had passed it is held, unless a person released it."""
        with self._database.writing() as connection:
            last = self._standing(connection, coil_key)
            self._add(connection, coil_key, [], {}, unseen)
            connection.execute(_UPDATE, {"this_coil": coil_key, "coverage": None})
            if last and last.verdict == "pass" and not last.person:
                held = Verdict("hold", "; ".join(unseen["reason"]), spec=last.spec, model=last.model)
                self._announce(connection, coil_key, self._judge(connection, coil_key, held))

    def override(self, coil_key: str, verdict: str, person: str, reason: str) -> None:
        """Record a person's verdict. Earlier verdicts stay as the coil's history."""
        if verdict not in ("pass", "fail", "hold") or not person.strip() or not reason.strip():
            raise InputError("an override needs a verdict (pass, fail or hold), a name and a reason")
        with self._database.writing() as connection:
            if self._locked(connection, coil_key).state == "running":
                raise InputError("the coil is still running; release or reject it once it has ended")
            self._announce(
                connection,
                coil_key,
                self._judge(connection, coil_key, Verdict(verdict, reason, person=person)),
            )

    def search(
        self,
        text: str = "",
        *,
        verdict: str | None = None,
        line: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        running: bool = False,
        held_first: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Row]:
        """Finished coils (or else the `running` ones) whose name holds `text`, newest first."""
        if odd := [moment for moment in (since, until) if moment and not 1970 <= moment.year < 9999]:
            raise InputError(f"the time {odd[0]} is out of range; give one from 1970 on")
        query = _listing().where(coils.c.state == "running" if running else coils.c.state != "running")
        if text:
            query = query.where(_name_holds(text))
        if verdict is not None:
            query = query.where(coils.c.status == verdict)
        if line is not None:
            query = query.where(coils.c.line == line)
        if since is not None:
            query = query.where(coils.c.started_at >= since)
        if until is not None:
            query = query.where(coils.c.started_at < until)
        if held_first:
            query = query.order_by(sa.case((coils.c.status == "hold", 0), else_=1))
        query = query.order_by(coils.c.started_at.desc(), coils.c.key.desc()).limit(limit).offset(offset)
        with self._database.reading() as connection:
            return rows_of(connection, query)

    def totals(self) -> dict[str | None, int]:
        """Finished coils by their standing verdict; None for those without one."""
        query = (
            sa.select(coils.c.status, sa.func.count())
            .where(coils.c.state != "running")
            .group_by(coils.c.status)
        )
        with self._database.reading() as connection:
            return {row[0]: row[1] for row in connection.execute(query)}

    def get(self, coil_key: str) -> Row:
        """A coil as `search` gives it, with its `rolls` and its `verdicts`, oldest first."""
        history = sa.select(verdicts).filter_by(coil_key=coil_key).order_by(verdicts.c.id)
        with self._database.reading() as connection:
            found = rows_of(connection, _listing().add_columns(coils.c.rolls).where(coils.c.key == coil_key))
            if not found:
                raise NotFoundError(f"the store has no coil with the key '{coil_key}'")
            return found[0] | {"verdicts": rows_of(connection, history)}

    def gaps(self, coil_key: str) -> pl.DataFrame:
        """A coil's gap table. The gap of an interruption has no end."""
        query = (
            sa.select(coils.c.coil, *gaps.c[*_GAP_COLUMNS])
            .join_from(gaps, coils)
            .where(coils.c.key == coil_key)
        )
        with self._database.reading() as connection:
            found = [tuple(row) for row in connection.execute(query)]
        return pl.DataFrame(found, schema.GAPS, orient="row").sort("from_m", "from_row", "side")

    def fingerprints(self) -> dict[str, str]:
        """The keys of imported coils, by their fingerprints."""
        query = sa.select(coils.c.fingerprint, coils.c.key).where(coils.c.fingerprint.is_not(None))
        with self._database.reading() as connection:
            return {row.fingerprint: row.key for row in connection.execute(query)}

    def _open(self, connection: sa.Connection, coil_key: str, values: Row, started_at: When) -> None:
        row: Row = {
            "key": coil_key,
            "state": "running",
            "started_at": started_at or time.time(),
            "defects": 0,
        }
        row |= {"classes": {}, "rolls": []} | values
        connection.execute(self._insert_new[coils], row)

    def _locked(self, connection: sa.Connection, coil_key: str) -> sa.Row:
        if (coil := connection.execute(_LOCK, {"this_coil": coil_key}).first()) is None:
            raise NotFoundError(f"the store has no coil with the key '{coil_key}'")
        return coil

    def _standing(self, connection: sa.Connection, coil_key: str) -> sa.Row | None:
        """Lock a coil, and give its latest verdict."""
        self._locked(connection, coil_key)
        query = sa.select(verdicts).filter_by(coil_key=coil_key).order_by(verdicts.c.id.desc())
        return connection.execute(query).first()

    def _add(
        self,
        connection: sa.Connection,
        coil_key: str,
        parts: list[Row],
        crops: Mapping[int, bytes],
        unseen: pl.DataFrame | None,
    ) -> bool:
        """Write what is not there yet. True if the defects were new."""
        new = bool(parts and connection.execute(self._insert_new_blocks, parts).all())
        crop_rows = [
            {"coil_key": coil_key, "defect": int(number), "picture": data} for number, data in crops.items()
        ]
        gap_rows = []
        for gap in [] if unseen is None else unseen.iter_rows(named=True):
            row = {name: gap.get(name) for name in _GAP_COLUMNS}
            gap_rows.append(
                row | {"coil_key": coil_key, "digest": hashlib.sha256(repr(row).encode()).hexdigest()[:16]}
            )
        for table, rows in ((pictures, crop_rows), (gaps, gap_rows)):
            if rows:
                connection.execute(self._insert_new[table], rows)
        return new

    def _judge(self, connection: sa.Connection, coil_key: str, verdict: Verdict) -> int:
        row = asdict(verdict) | {"coil_key": coil_key, "time": time.time()}
        number = connection.execute(verdicts.insert().returning(verdicts.c.id), row).scalar_one()
        connection.execute(_UPDATE, {"this_coil": coil_key, "status": verdict.verdict})
        return number

    def _announce(self, connection: sa.Connection, coil_key: str, verdict_number: int | None) -> None:
        if self._outbox.enabled:
            coil = rows_of(connection, _listing().where(coils.c.key == coil_key))[0]
            self._outbox.put(connection, f"{coil_key}-{verdict_number or 0}", coil["line"], "coil", coil)
