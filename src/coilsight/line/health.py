"""How hard a camera's inspection is working."""

import time
from collections import deque

WINDOW_S = 5.0


class Meter:
    """Pixels and busy time over the last few seconds. One thread adds; any may read."""

    def __init__(self) -> None:
        self.pixels = 0
        self._busy_s = 0.0
        self._marks = deque([(time.monotonic(), 0, 0.0)], maxlen=round(WINDOW_S) + 1)

    def add(self, pixels: int, busy_s: float) -> None:
        self.pixels += pixels
        self._busy_s += busy_s
        if (now := time.monotonic()) - self._marks[-1][0] >= 1:
            self._marks.append((now, self.pixels, self._busy_s))

    def summary(self) -> dict[str, float]:
        """Throughput, and the share of the time in which there was nothing to do."""
        then, pixels, busy_s = self._marks[0]
        seconds = max(time.monotonic() - then, 1e-3)
        return {
            "mpx_per_s": round((self.pixels - pixels) / seconds / 1e6, 2),
            "headroom": round(max(1 - (self._busy_s - busy_s) / seconds, 0.0), 3),
        }
