"""Messages for the plant. Each is written in the transaction that it tells of, and stays until it is delivered."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from coilsight.store.database import Database, Row, rows_of
from coilsight.store.tables import outbox


class Outbox:
    """`store.outbox`. Whatever delivers the messages sets `enabled`; until then none is kept."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.enabled = False

    def put(
        self, connection: sa.Connection, message_id: str, line: str, topic: str, payload: Mapping[str, Any]
    ) -> None:
        """Add a message within the caller's transaction."""
        if self.enabled:
            row = {"id": message_id, "line": line, "topic": topic, "payload": payload}
            connection.execute(self._database.insert(outbox).on_conflict_do_nothing(), row)

    def pending(self, line: str = "", limit: int = 100) -> list[Row]:
        """A line's oldest messages: `number`, a stable `id`, `topic` (`alarm` or `coil`) and `payload`."""
        query = sa.select(outbox).filter_by(line=line).order_by(outbox.c.number).limit(limit)
        with self._database.reading() as connection:
            return rows_of(connection, query)

    def delivered(self, numbers: Sequence[int]) -> None:
        """Forget messages that have arrived."""
        with self._database.writing() as connection:
            connection.execute(outbox.delete().where(outbox.c.number.in_(numbers)))
