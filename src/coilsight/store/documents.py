"""The specifications and models that verdicts refer to, and which model each line has run."""

import hashlib
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from coilsight.store.database import Database, NotFoundError, Row, rows_of
from coilsight.store.tables import documents, switches

_LISTING = sa.select(*documents.c["id", "kind", "name", "time", "about"])


def document_id(content: bytes) -> str:
    """The ID that a file has in any store."""
    return hashlib.sha256(content).hexdigest()[:12]


class Documents:
    """`store.documents`: whole files, named by a digest of their content."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, kind: str, name: str, content: bytes, about: Mapping[str, Any] | None = None) -> str:
        """Keep a `spec` or a `model`, unless it is there already, and return its ID."""
        key = document_id(content)
        row = {
            "id": key,
            "kind": kind,
            "name": name,
            "time": time.time(),
            "about": about or {},
            "content": content,
        }
        with self._database.writing() as connection:
            connection.execute(self._database.insert(documents).on_conflict_do_nothing(), row)
        return key

    def search(self, kind: str | None = None) -> list[Row]:
        """Documents without their content, newest first."""
        query = _LISTING if kind is None else _LISTING.filter_by(kind=kind)
        with self._database.reading() as connection:
            return rows_of(connection, query.order_by(documents.c.time.desc()))

    def get(self, key: str) -> Row:
        """A document with its `content`."""
        with self._database.reading() as connection:
            found = rows_of(connection, sa.select(documents).filter_by(id=key))
        if not found:
            raise NotFoundError(f"the store has no specification or model with the ID '{key}'")
        return found[0]

    def switch(self, line: str, model: str | None, person: str | None, reason: str) -> None:
        """Record that a line runs a model from now on. `person` is None where the line's file chose it."""
        row = {"line": line, "time": time.time(), "model": model, "person": person, "reason": reason}
        with self._database.writing() as connection:
            connection.execute(switches.insert(), row)

    def switches(self, line: str | None = None) -> list[Row]:
        """The changes of model of one line, or of all, newest first."""
        query = sa.select(switches) if line is None else sa.select(switches).filter_by(line=line)
        with self._database.reading() as connection:
            return rows_of(connection, query.order_by(switches.c.id.desc()))
