"""What the line tells a controller: a few plain values, which a PLC can act on as they are."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from coilsight.line.plant.link import plc_inputs
from coilsight.line.records import ACTIONS
from coilsight.store.database import StoreError
from coilsight.store.store import Store

if TYPE_CHECKING:
    from coilsight.line.line import Line

Value = bool | int | float | str

OUTPUTS: dict[str, Value] = {
    "heartbeat": 0,
    "ready": False,
    "store_ok": False,
    "inputs_stale": False,
    "coil": "",
    "coil_length_m": 0.0,
    "alarm_action": 0,
    "alarm_distance_m": 0.0,
    "alarm_distance_known": False,
    "alarm_acknowledged": False,
    "alarm_message": "",
    "alarm_id": "",
    "result_coil": "",
    "result_verdict": 0,
    "result_reason": "",
    "result_id": "",
}
"""Each output with its value at rest. An ID comes after the values that it stands for, and is written after them."""

VERDICTS = {None: 0, "pass": 1, "hold": 2, "fail": 3}
MAX_RESULTS = 20
"""How many results a PLC can catch up on."""

_BEAT_S = 0.5
_BEATS = 1 << 15
"""The heartbeat fits a PLC's 16-bit integer."""

_log = logging.getLogger(__name__)


class Outputs:
    """Reads the outputs off a line. Safe on any thread."""

    def __init__(self, line: "Line", store: Store) -> None:
        self._line, self._store = line, store
        self._lock = threading.Lock()
        self._coils: list[Mapping[str, Any]] = []
        line.on_coil(lambda coil: self._take([vars(coil)]))

    def values(self) -> dict[str, Value]:
        """Every output, as it is now. It never waits for the store."""
        status = self._line.status()
        values = OUTPUTS | {
            "heartbeat": int(time.monotonic() / _BEAT_S) % _BEATS,
            "ready": status["running"] and not any(camera["blind"] for camera in status["cameras"]),
            "store_ok": status["store"]["ok"],
            "inputs_stale": self._inputs_stale(),
        }
        if coil := status["coil"]:
            values |= {"coil": coil["coil"], "coil_length_m": float(coil["length_m"])}
        if alarm := self._line.active_alarm():
            values |= {
                "alarm_action": ACTIONS.index(alarm.action) + 1,
                "alarm_distance_m": float(alarm.to_mill_m or 0),  # What is not known may be very near.
                "alarm_distance_known": alarm.to_mill_m is not None,
                "alarm_acknowledged": alarm.acknowledged_at is not None,
                "alarm_message": alarm.message,
                "alarm_id": alarm.id,
            }
        return values | _result(coils[-1]) if (coils := self._coils) else values

    def result_after(self, known_id: str | None, *, hold: bool) -> dict[str, Value]:
        """The result outputs that follow those with an ID or, to `hold` them, those themselves.

        The ID "" comes before all results. After one that is not known, only the last result is due.
        """
        if not (coils := self._coils):
            return {}
        ids = ["", *(coil["key"] for coil in coils)]
        place = ids.index(known_id) + (not hold) if known_id in ids else len(coils)
        return _result(coils[min(max(place, 1), len(coils)) - 1])

    def read_results(self) -> None:
        """Take the last results from the store, which outlasts a restart and knows of a person's verdict."""
        try:
            rows = self._store.coils.search(line=self._line.settings.name, limit=MAX_RESULTS)
        except StoreError as error:  # The line has an alarm for that.
            _log.debug("%s", error)
        else:
            self._take([row for row in rows if row["state"] != "imported"])

    def _inputs_stale(self) -> bool:
        """An input that the PLC has never sent is stale too."""
        plc = self._line.settings.plc
        return any(
            each.fresh is None
            for name, each in plc_inputs(self._line.signals).items()
            if each.last is not None or (plc and getattr(plc, name))
        )

    def _take(self, coils: Sequence[Mapping[str, Any]]) -> None:
        with self._lock:
            by_key = {coil["key"]: coil for coil in (*self._coils, *coils)}
            self._coils = sorted(by_key.values(), key=lambda coil: coil["started_at"])[-MAX_RESULTS:]


def _result(coil: Mapping[str, Any]) -> dict[str, Value]:
    return {
        "result_coil": coil["coil"],
        "result_verdict": VERDICTS[coil["verdict"]],
        "result_reason": coil["reason"] or "",
        "result_id": coil["key"],
    }
