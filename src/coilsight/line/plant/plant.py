"""A line's links to the plant, started and stopped as one."""

import threading
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Protocol

from coilsight.errors import require_extra
from coilsight.line.alarms import AlarmBoard
from coilsight.line.plant.link import RETRY_S, TIMEOUT_S, Health
from coilsight.line.plant.outputs import Outputs
from coilsight.store.store import Store

if TYPE_CHECKING:
    from coilsight.line.line import Line


class _Link(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


class Plant:
    """The links that a line's settings name, if any. Each has its own thread, so none can hold up inspection."""

    def __init__(self, line: "Line", store: Store) -> None:
        self._settings = settings = line.settings
        self._links: list[_Link] = []
        self._health: dict[str, Health] = {}
        self._running = ExitStack()
        self._outputs = None
        if settings.plc or settings.opcua:
            require_extra("asyncua", "opcua", "A line with [plc] or [opcua]")
            from coilsight.line.plant.opcua import OpcUa

            self._outputs = Outputs(line, store)
            self._links.append(opcua := OpcUa(line, self._outputs))
            if opcua.plc:
                self._health["plc"] = opcua.plc.health
        if settings.mqtt:
            require_extra("paho", "mqtt", "A line with [mqtt]")
            from coilsight.line.plant.mqtt import MqttLink

            outputs = self._outputs or Outputs(line, store)
            self._links.append(mqtt := MqttLink(settings.mqtt, settings.name, store.outbox, outputs))
            self._health["mqtt"] = mqtt.health

    def start(self) -> None:
        """Only a port that is taken is an error. A PLC or broker that is down is tried until it answers."""
        with ExitStack() as started:
            if outputs := self._outputs:
                outputs.read_results()
                stop = threading.Event()
                reader = threading.Thread(
                    target=_follow, args=(outputs, stop), name="line result", daemon=True
                )
                reader.start()
                started.callback(reader.join, TIMEOUT_S)
                started.callback(stop.set)
            for link in self._links:
                link.start()
                started.callback(link.stop)
            self._running = started.pop_all()
        for health in self._health.values():
            health.well_at = time.monotonic()

    def stop(self) -> None:
        self._running.close()

    def watch(self, board: AlarmBoard) -> None:
        """Keep an alarm up for each link that has been down for longer than `stale_s`."""
        for name, health in self._health.items():
            if not (error := health.error):
                board.release(("plant", name))
            elif time.monotonic() - health.well_at > self._settings.stale_s:
                board.hold(("plant", name), "plant", "note", f"Trouble with {health.name}: {error}")

    def summary(self) -> dict[str, Any]:
        """Whether each link works, and if not, why."""
        return {name: health.summary() for name, health in self._health.items()}


def _follow(outputs: Outputs, stop: threading.Event) -> None:
    while not stop.wait(RETRY_S):
        outputs.read_results()
