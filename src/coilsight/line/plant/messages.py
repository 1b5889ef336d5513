"""The JSON that goes out over MQTT. See docs/mqtt.md."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from coilsight.line.plant.outputs import Value
from coilsight.store.database import Row, plain

VERSION = 1
"""Changes when a field goes or changes its meaning. New fields may come without that."""

FIELDS = {
    "alarm": (
        *(
            "id",
            "kind",
            "action",
            "message",
            "coil",
            "coil_key",
            "side",
            "camera",
            "class_name",
            "confidence",
        ),
        *("from_m", "to_m", "cross_mm", "defects", "to_mill_m", "to_mill_s"),
        *("raised_at", "acknowledged_at", "acknowledged_by", "cleared_at"),
    ),
    "coil": (
        *("key", "coil", "state", "verdict", "risk", "reason", "person"),
        *("length_m", "width_mm", "sides", "coverage", "defects", "classes", "started_at", "ended_at"),
    ),
}
"""Listed, so that a change in the store never changes a message unawares."""

_STATUS = ("ready", "store_ok", "inputs_stale", "coil", "alarm_id", "alarm_action", "alarm_message")


def outbox_message(row: Row) -> bytes:
    """A row of the outbox. The same row always gives the same bytes."""
    fields = {name: row["payload"].get(name) for name in FIELDS[row["topic"]]}
    return _encoded(row["topic"], row["line"], {"message_id": row["id"], **fields})


def status_fields(outputs: Mapping[str, Value]) -> dict[str, Value]:
    """The outputs whose change is worth a message."""
    return {name: outputs[name] for name in _STATUS}


def status_message(line: str, fields: Mapping[str, Value] | None) -> bytes:
    """The line's state; without `fields`, that it is offline."""
    if fields is None:
        return _encoded("status", line, {"online": False, "ready": False})
    return _encoded("status", line, {"online": True, **fields, "time": datetime.now(UTC)})


def _encoded(kind: str, line: str, fields: Mapping[str, Any]) -> bytes:
    return json.dumps(plain({"version": VERSION, "type": kind, "line": line, **fields})).encode()
