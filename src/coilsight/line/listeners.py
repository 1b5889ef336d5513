"""Telling others of alarms and coils, so that a slow or broken listener holds up nothing."""

import logging
import queue
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

MAX_WAITING = 10_000

_Item = TypeVar("_Item")
_log = logging.getLogger(__name__)


class Listeners(Generic[_Item]):
    """Each listener is called in order, on a thread of its own. One that is `MAX_WAITING` behind misses news."""

    def __init__(self) -> None:
        self._served: list[tuple[queue.SimpleQueue[_Item | None], threading.Thread]] = []

    def add(self, listener: Callable[[_Item], object]) -> None:
        inbox: queue.SimpleQueue[_Item | None] = queue.SimpleQueue()
        thread = threading.Thread(target=_serve, args=(inbox, listener), name="line listener", daemon=True)
        self._served.append((inbox, thread))
        thread.start()

    def tell(self, item: _Item) -> None:
        for inbox, _ in self._served:
            if inbox.qsize() < MAX_WAITING:
                inbox.put(item)

    def close(self, timeout_s: float) -> None:
        """Let the listeners hear what is waiting, and end their threads."""
        served, self._served = self._served, []
        for inbox, thread in served:
            inbox.put(None)
            thread.join(timeout_s)


def _serve(inbox: "queue.SimpleQueue[_Item | None]", listener: Callable[[_Item], object]) -> None:
    while (item := inbox.get()) is not None:
        try:
            listener(item)
        except Exception:  # A listener is the user's code.
            _log.exception("a listener of the line failed")
