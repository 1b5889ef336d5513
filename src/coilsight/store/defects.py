"""Defects, their pictures and their labels.

Defects lie in blocks of Arrow columns, not a row each: a coil is read without a Python object per defect, so that
opening a large one does not hold up the line's threads, and any columns can be kept.
"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl
import sqlalchemy as sa

from coilsight import schema
from coilsight.errors import InputError
from coilsight.store.arrow_streams import from_streams, to_stream
from coilsight.store.database import Database, NotFoundError, Row, rows_of
from coilsight.store.tables import alarms, blocks, coils, labels, pictures

DISCARDED = "discarded"
"""A bool column that marks harmless candidates which are kept only for review and training."""

CORE = pl.Schema(
    {name: kind for name, kind in schema.DEFECTS.items() if name != "coil"}
    | {"class": pl.String(), "confidence": pl.Float64(), DISCARDED: pl.Boolean()}
)
LABELS = pl.Schema({"coil_key": pl.String, "defect": pl.Int64, "label": pl.String, "person": pl.String})


_BLOCK_ROWS = 8192
_MANY_BLOCKS = 32
_NOT_IN_REST = {"coil", *CORE} - {"defect"}


def _by_number(table: pl.DataFrame) -> pl.DataFrame:
    return table if table["defect"].is_sorted() else table.sort("defect")


def block_rows(coil_key: str, defects: pl.DataFrame) -> list[Row]:
    """Rows of `defect_blocks` for a table whose `defect` numbers are unique."""
    if defects.is_empty():
        return []
    numbers, names = defects["defect"], defects.columns
    if numbers.n_unique() < defects.height or numbers.has_nulls():
        raise InputError("each defect of a coil needs its own number in the column 'defect'")
    found = []
    for part in _by_number(defects).iter_slices(_BLOCK_ROWS):
        core = pl.DataFrame([part[name].cast(CORE[name]) for name in names if name in CORE])
        rest = part.clone()
        for name in _NOT_IN_REST.intersection(names):  # Unlike `drop`, this plans no query.
            rest.drop_in_place(name)
        span = {"first": part["defect"][0], "last": part["defect"][-1]}
        found.append({"coil_key": coil_key, **span, "core": to_stream(core), "rest": to_stream(rest)})
    return found


def read_blocks(
    connection: sa.Connection, coil_key: str, *chosen: sa.ColumnElement[bool], full: bool
) -> pl.DataFrame:
    """The candidates of a coil's `chosen` blocks by number, with every `CORE` column and, if `full`, all others."""
    query = sa.select(blocks.c.core, *[blocks.c.rest] * full).where(blocks.c.coil_key == coil_key, *chosen)
    found = connection.execute(query.order_by(blocks.c.first)).all()
    table = pl.DataFrame(schema=CORE)
    if found:
        table = pl.concat([table, from_streams(row[0] for row in found)], how="diagonal")
    if found and full:
        table = table.hstack(from_streams(row[1] for row in found).drop("defect"))
    table = table.with_columns(pl.col(DISCARDED).fill_null(False))
    return _by_number(table)


def compact(database: Database, coil_key: str) -> None:
    """Merge a live coil's many small blocks, a stretch at a time, so that other writers get their turn."""
    query = sa.select(blocks.c.first, blocks.c.last).filter_by(coil_key=coil_key).order_by(blocks.c.first)
    with database.reading() as connection:
        spans = connection.execute(query).all()
    groups: list[list[int]] = []
    for first, last in spans:
        if not groups or last - groups[-1][0] >= _BLOCK_ROWS:
            groups.append([])
        groups[-1].append(first)
    for firsts in (group for group in groups if len(group) > _MANY_BLOCKS):
        chosen = blocks.c.first.between(firsts[0], firsts[-1])
        with database.writing() as connection:
            merged = block_rows(coil_key, read_blocks(connection, coil_key, chosen, full=True))
            connection.execute(blocks.delete().filter_by(coil_key=coil_key).where(chosen))
            connection.execute(blocks.insert(), merged)


def class_counts(defects: pl.DataFrame) -> dict[str, int]:
    """Real defects by class, the most frequent first. Those without a class count under the empty name."""
    names = defects.get_column("class", default=None)
    names = pl.Series([None] * defects.height) if names is None else names
    if (discarded := defects.get_column(DISCARDED, default=None)) is not None:
        names = names.filter(discarded.ne_missing(True))
    counts = Counter(name or "" for name in names.cast(pl.String).to_list() if name != schema.NO_DEFECT)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _latest_labels() -> sa.Select:
    newest = sa.select(sa.func.max(labels.c.id)).group_by(labels.c.coil_key, labels.c.defect)
    return sa.select(*labels.c[*LABELS]).where(labels.c.id.in_(newest), labels.c.label.is_not(None))


class Defects:
    """`store.defects`. They are written through `store.coils`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def table(
        self,
        coil_key: str,
        *,
        full: bool = True,
        discarded: bool = False,
        numbers: Sequence[int] | None = None,
    ) -> pl.DataFrame:
        """A coil's defect table. Without `full` it has no probabilities or features, and is read much faster.

        With `discarded`, the harmless candidates that were kept for review are in it too, marked in that column.
        """
        with self._database.reading() as connection:
            name = connection.scalar(sa.select(coils.c.coil).where(coils.c.key == coil_key))
            if name is None:
                raise NotFoundError(f"the store has no coil with the key '{coil_key}'")
            near = (blocks.c.first <= max(numbers), blocks.c.last >= min(numbers)) if numbers else ()
            table = read_blocks(connection, coil_key, *near, full=full)
        if numbers is not None:
            table = table.filter(pl.col("defect").is_in(list(numbers)))
        table = table.with_columns(coil=pl.lit(name)).select("coil", pl.exclude("coil"))
        return table if discarded else table.filter(~pl.col(DISCARDED)).drop(DISCARDED)

    def one(self, coil_key: str, defect: int) -> Row:
        """One candidate with all its columns, whether it has a `picture`, and its `labels`, oldest first."""
        found = self.table(coil_key, discarded=True, numbers=[defect])
        if found.is_empty():
            raise NotFoundError(f"that coil has no defect {defect}")
        history = sa.select(*labels.c["time", "label", "person", "reason"]).filter_by(
            coil_key=coil_key, defect=defect
        )
        with self._database.reading() as connection:
            given = rows_of(connection, history.order_by(labels.c.id))
            shown = connection.scalar(
                sa.select(pictures.c.defect).filter_by(coil_key=coil_key, defect=defect)
            )
        return found.row(0, named=True) | {"picture": shown is not None, "labels": given}

    def picture(self, coil_key: str, defect: int) -> bytes:
        """A picture, as `pack_picture` made it."""
        with self._database.reading() as connection:
            data = connection.scalar(
                sa.select(pictures.c.picture).filter_by(coil_key=coil_key, defect=defect)
            )
        if data is None:
            raise NotFoundError(f"the store has no picture of defect {defect}")
        return data

    def pictured(self, coil_key: str) -> list[int]:
        """The numbers of a coil's candidates that have a picture."""
        with self._database.reading() as connection:
            return list(connection.scalars(sa.select(pictures.c.defect).filter_by(coil_key=coil_key)))

    def label(self, coil_key: str, defect: int, label: str | None, person: str, reason: str = "") -> None:
        """Record a person's class for a candidate; None takes it back. Earlier labels stay as its history."""
        if self.table(coil_key, full=False, discarded=True, numbers=[defect]).is_empty():
            raise NotFoundError(f"that coil has no defect {defect}")
        row = {"coil_key": coil_key, "defect": defect, "label": label, "person": person, "reason": reason}
        with self._database.writing() as connection:
            connection.execute(labels.insert(), row | {"time": time.time()})

    def labels(self, coil_key: str | None = None) -> pl.DataFrame:
        """The labels that stand, as `LABELS`."""
        query = _latest_labels() if coil_key is None else _latest_labels().filter_by(coil_key=coil_key)
        with self._database.reading() as connection:
            found = [tuple(row) for row in connection.execute(query.order_by(labels.c.id))]
        return pl.DataFrame(found, LABELS, orient="row")

    def prune_pictures(self, before: float, *, dry_run: bool = False) -> Mapping[str, int]:
        """Delete the pictures of coils that ended, and of alarms raised, before a time; return how many and `bytes`.

        Labelled pictures and those of held coils stay. Each coil is one transaction, so a line can write meanwhile.
        """
        old = coils.c.ended_at < before, coils.c.status.is_distinct_from("hold")
        pictured = sa.exists().where(pictures.c.coil_key == coils.c.key)
        labelled = sa.exists().where(
            labels.c.coil_key == pictures.c.coil_key, labels.c.defect == pictures.c.defect
        )
        with self._database.reading() as connection:
            chosen = list(connection.scalars(sa.select(coils.c.key).where(*old, pictured)))
        held = sa.exists().where(coils.c.key == alarms.c.coil_key, coils.c.status == "hold")
        jobs = [(pictures, (pictures.c.coil_key == coil_key) & ~labelled) for coil_key in chosen]
        jobs.append((alarms, (alarms.c.raised_at < before) & alarms.c.picture.is_not(None) & ~held))
        total = {"pictures": 0, "bytes": 0}
        for table, condition in jobs:
            with self._database.writing() as connection:
                sizes = sa.select(sa.func.count(), sa.func.sum(sa.func.length(table.c.picture))).where(
                    condition
                )
                count, size = connection.execute(sizes).one()
                total = {"pictures": total["pictures"] + count, "bytes": total["bytes"] + (size or 0)}
                if not dry_run:
                    change = table.delete() if table is pictures else table.update().values(picture=None)
                    connection.execute(change.where(condition))
        if not dry_run:
            self._database.release_space()
        return total
