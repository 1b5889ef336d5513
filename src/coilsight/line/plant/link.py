"""What the links to the plant share: their timing, the line's inputs, and the state of a connection."""

import logging
import time
from typing import TYPE_CHECKING, Any

from coilsight.line.inputs import Input

if TYPE_CHECKING:
    from coilsight.line.signals import Signals

RETRY_S = 1.0
TIMEOUT_S = 5.0
"""For each request, and for the last words when the line stops."""

_log = logging.getLogger(__name__)


def plc_inputs(signals: "Signals") -> dict[str, Input[Any]]:
    """The line's inputs, by their keys in `[plc]`."""
    return {"coil_id": signals.coil_id, "speed": signals.speed_m_s, "weld": signals.weld}


class Health:
    """Whether a link works, and if not, why and since when. One thread sets it; any may read."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.error = "not connected yet"
        self.well_at = time.monotonic()

    def set(self, error: str = "") -> None:
        """Note what is wrong now, if anything. A fault is logged once, however often it is met."""
        if error and error != self.error:
            _log.warning("%s: %s", self.name, error)
        if not (error and self.error):
            self.well_at = time.monotonic()
        self.error = error

    def summary(self) -> dict[str, Any]:
        return {"ok": not self.error, "error": self.error or None}
