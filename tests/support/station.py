"""A station on a real line whose strip moves only when a test says so."""

import queue
import time
from contextlib import contextmanager
from functools import cache

import numpy as np

from coilsight.line.demo import PIXEL_SIZE, train_on_simulator
from coilsight.line.sources.protocol import CameraFrame, CoilStart
from coilsight.simulation.strip import DamagedRoll, StripSimulator
from coilsight.station.server import serve

PATIENCE_S = 180
COIL_ROWS, FRAME_ROWS = 4096, 512
SIDES = ("top", "bottom")

_FEEDS = {side: queue.Queue() for side in SIDES}
_LINE = """
name = "Test <line>"
model = "line.model"
spec = "spec.toml"
stale_s = 3600

[alarms]
mill_m = 9000
blind_m = 20
unlisted = "note"
actions = { hole = "open_stands" }
"""
_CAMERA = """
[[cameras]]
name = "{0}"
side = "{0}"
pixel_mm = 0.5
source = {{ kind = "python", file = "source.py", options = {{ side = "{0}" }} }}
"""
_SPEC = """
name = "No holes"
min_coverage = 0.99

[[rules]]
name = "No holes"
measure = "count"
where = { class = ["hole"] }
max = 0
"""


def frames(stop, side):
    while not stop.is_set():
        try:
            yield _FEEDS[side].get(timeout=0.05)
        except queue.Empty:
            continue


def until(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


@cache
def _model():
    return train_on_simulator(None, strips=4, effort=0.1, false_alarms=0.05)


class Strip:
    """Plays simulated coils past both cameras."""

    def __init__(self):
        self._row = 0

    def play(self, coil, *, marks_per_mpx=0, mix=None, harmless_share=0.5, roll=False, lose_frame=None):
        settings = {"mix": mix} if mix else {}
        rolls = (DamagedRoll(80),) if roll else ()
        strip = StripSimulator(
            self._row, 512, PIXEL_SIZE, marks_per_mpx, harmless_share, rolls=rolls, **settings
        )
        for side, feed in _FEEDS.items():
            feed.put(CoilStart(coil, self._row / 2000))
            for number, pixels in enumerate(strip.frames(side, COIL_ROWS, FRAME_ROWS)):
                if number != lose_frame:
                    position_m = (self._row + number * FRAME_ROWS) / 2000
                    feed.put(CameraFrame(np.array(pixels), position_m, can_wait=True))
        self._row += COIL_ROWS


@contextmanager
def running_station(folder):
    """Start the station of `folder`, which a second call finds as the first left it."""
    _model().save(folder / "line.model")
    (folder / "spec.toml").write_text(_SPEC)
    (folder / "source.py").write_text("from support.station import frames")
    (folder / "line.toml").write_text(_LINE + "".join(map(_CAMERA.format, SIDES)))
    _FEEDS.update({side: queue.Queue() for side in SIDES})
    with serve(folder / "line.toml", port=0) as station:
        yield station
