"""Alarms and their acknowledgements."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from coilsight.store.database import Database, NotFoundError, Row, rows_of
from coilsight.store.outbox import Outbox
from coilsight.store.tables import alarms

_OWN = (
    "id",
    "line",
    "coil_key",
    "raised_at",
    "kind",
    "action",
    "cleared_at",
    "acknowledged_at",
    "acknowledged_by",
)
_LISTING = sa.select(*alarms.c[_OWN], alarms.c.details, alarms.c.picture.is_not(None).label("picture"))


def _flat(row: Row) -> Row:
    return row.pop("details") | row


class Alarms:
    """`store.alarms`. An alarm is a mapping with an `id` and the time `raised_at`; all its other keys are kept too."""

    def __init__(self, database: Database, outbox: Outbox) -> None:
        self._database, self._outbox = database, outbox
        insert = database.insert(alarms)
        new, old = insert.excluded, alarms.c
        changes = {name: sa.func.coalesce(new[name], old[name]) for name in (*_OWN[1:], "picture")}
        changes |= {
            name: sa.func.coalesce(old[name], new[name]) for name in ("acknowledged_at", "acknowledged_by")
        }
        self._upsert = insert.on_conflict_do_update(
            index_elements=["id"], set_=changes | {"details": new.details}
        )

    def save(
        self,
        raised: Sequence[Mapping[str, Any]],
        pictures: Mapping[str, bytes] | None = None,
        *,
        line: str = "",
    ) -> None:
        """Write new alarms and update known ones, with `pictures` by ID. An acknowledgement is never undone."""
        ids = [alarm["id"] for alarm in raised]
        with self._database.writing() as connection:
            before = self._find(connection, ids) if self._outbox.enabled else {}
            rows = [
                {name: alarm.get(name) for name in _OWN}
                | {"line": line, "picture": (pictures or {}).get(alarm["id"])}
                | {"details": {name: value for name, value in alarm.items() if name not in _OWN}}
                for alarm in raised
            ]
            if rows:
                connection.execute(self._upsert, rows)
            self._announce(connection, ids, before)

    def acknowledge(self, alarm_id: str, person: str, when: float | None = None) -> None:
        """Record who first acknowledged an alarm."""
        change = alarms.update().where(alarms.c.id == alarm_id, alarms.c.acknowledged_at.is_(None))
        with self._database.writing() as connection:
            if not (before := self._find(connection, [alarm_id])):
                raise NotFoundError(f"the store has no alarm with the ID '{alarm_id}'")
            connection.execute(change.values(acknowledged_at=when or time.time(), acknowledged_by=person))
            self._announce(connection, [alarm_id], before)

    def search(
        self,
        *,
        coil_key: str | None = None,
        line: str | None = None,
        unacknowledged: bool = False,
        uncleared: bool = False,
        limit: int | None = 100,
        offset: int = 0,
    ) -> list[Row]:
        """Alarms, newest first. `picture` tells whether each has one."""
        wanted = {"coil_key": coil_key, "line": line}
        query = _LISTING.where(
            *(alarms.c[name] == value for name, value in wanted.items() if value is not None)
        )
        if unacknowledged:
            query = query.where(alarms.c.acknowledged_at.is_(None))
        if uncleared:
            query = query.where(alarms.c.cleared_at.is_(None))
        query = query.order_by(alarms.c.raised_at.desc(), alarms.c.id.desc()).limit(limit).offset(offset)
        with self._database.reading() as connection:
            return [_flat(row) for row in rows_of(connection, query)]

    def picture(self, alarm_id: str) -> bytes:
        """The frozen picture, as `pack_picture` made it."""
        with self._database.reading() as connection:
            data = connection.scalar(sa.select(alarms.c.picture).filter_by(id=alarm_id))
        if data is None:
            raise NotFoundError(f"the store has no picture for the alarm '{alarm_id}'")
        return data

    def _find(self, connection: sa.Connection, ids: Sequence[str]) -> dict[str, Row]:
        return {row["id"]: _flat(row) for row in rows_of(connection, _LISTING.where(alarms.c.id.in_(ids)))}

    def _announce(self, connection: sa.Connection, ids: Sequence[str], before: Mapping[str, Row]) -> None:
        """Tell the plant of alarms that are new, call for another action, or were acknowledged or cleared."""
        if not self._outbox.enabled:
            return
        now = self._find(connection, ids)
        for alarm_id in dict.fromkeys(ids):
            alarm, earlier = now[alarm_id], before.get(alarm_id)
            if earlier is None or any(
                alarm[name] != earlier[name] for name in ("action", "acknowledged_at", "cleared_at")
            ):
                states = [state for state in ("acknowledged", "cleared") if alarm[f"{state}_at"]]
                message_id = "-".join([alarm_id, str(alarm["action"]), *states])
                self._outbox.put(connection, message_id, alarm["line"], "alarm", alarm)
