"""OPC UA on one thread: the line's own server, and the link to the PLC."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

from coilsight.line.plant.link import TIMEOUT_S
from coilsight.line.plant.opcua_server import OutputServer
from coilsight.line.plant.outputs import OUTPUTS, Outputs
from coilsight.line.plant.plc import PlcLink

if TYPE_CHECKING:
    from coilsight.line.line import Line

_PERIOD_S = 0.1
_REST = 9
"""In a flood of alarms, updating takes a tenth of the time at most."""
_LINGER_S = 0.3
"""For subscribers to hear that the line is no longer ready."""

_log = logging.getLogger(__name__)
# Where nobody has set logging up, asyncua would print a traceback for each try at a PLC that is off.
logging.getLogger("asyncua").addHandler(logging.NullHandler())


class OpcUa:
    """Keeps the outputs fresh for both: at once when an alarm or a result comes, and otherwise ten times a second."""

    def __init__(self, line: "Line", outputs: Outputs) -> None:
        settings = line.settings
        self.plc = settings.plc and PlcLink(settings.plc, line.signals, outputs, settings.stale_s)
        self._server = settings.opcua and OutputServer(settings.opcua, settings.name)
        self._outputs, self._values = outputs, OUTPUTS
        self._stop, self._news = asyncio.Event(), asyncio.Event()
        self._started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run()), name="line OPC UA", daemon=True
        )
        line.on_alarm(lambda alarm: self._set(self._news))
        line.on_coil(lambda coil: self._set(self._news))

    def start(self) -> None:
        """Returns once the server listens. The PLC need not be there."""
        self._thread.start()
        self._started.result()

    def stop(self) -> None:
        self._set(self._stop)
        self._thread.join(2 * TIMEOUT_S)

    def _set(self, event: asyncio.Event) -> None:
        if self._thread.is_alive():
            with suppress(RuntimeError):  # The loop has just ended.
                self._started.result().call_soon_threadsafe(event.set)

    async def _run(self) -> None:
        try:
            if self._server:
                await self._server.start()
        except Exception as error:
            self._started.set_exception(error)
            return
        self._started.set_result(asyncio.get_running_loop())
        await self._update()
        updated = asyncio.Event()
        link = self.plc and asyncio.create_task(self.plc.run(lambda: self._values, updated))
        while not self._stop.is_set():
            began = time.thread_time()
            await self._update()
            await asyncio.sleep(min(_REST * (time.thread_time() - began), _PERIOD_S))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _PERIOD_S)
            self._news.clear()
        await self._update()
        updated.set()
        if link:
            with suppress(TimeoutError):
                await asyncio.wait_for(link, TIMEOUT_S)
        if self._server:
            await asyncio.sleep(_LINGER_S)
            await self._server.stop()

    async def _update(self) -> None:
        try:
            self._values = self._outputs.values()
            if self._server:
                await self._server.show(self._values)
        except Exception:  # The heartbeat stands still, which is how the PLC learns of it.
            _log.exception("the outputs could not be updated")
