"""Small lines whose cameras a test feeds by hand. A pixel is 1 mm, so a row's number is its place in mm."""

import queue
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from coilsight.line.line import Line
from coilsight.line.settings import LineSettings
from coilsight.line.sources.protocol import CameraFrame
from coilsight.store.store import Store

WIDTH, ROWS = 192, 1024
NO_SPOTS = 'name = "No spots"\nsides = ["top"]\n[[rules]]\nname = "Spots"\nmeasure = "count"\nmax = 0\n'


def strip(rows, spots=(), width=WIDTH, size=16, seed=0):
    """Grey strip with dark squares, whose top left corners are `spots`."""
    pixels = np.random.default_rng(seed).integers(126, 131, (rows, width), np.uint8)
    for row, col in spots:
        pixels[row : row + size, col : col + size] = 60
    return pixels


def frames(pixels, origin_m=0.0, rows=ROWS):
    return [
        CameraFrame(pixels[start : start + rows], origin_m + start / 1000, start // rows + 1, can_wait=True)
        for start in range(0, len(pixels), rows)
    ]


def until(condition, seconds=90):
    """What `condition` returns, once that is true. The limit is for a busy machine."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Feed:
    """A source that yields what it is sent, and raises what is an exception."""

    def __init__(self):
        self._items = queue.Queue()

    def __call__(self, stop):
        while not stop.is_set():
            try:
                item = self._items.get(timeout=0.02)
            except queue.Empty:
                continue
            try:
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
            finally:
                self._items.task_done()

    def send(self, *items):
        """Returns once the line has taken the items. None ends the source."""
        for item in items:
            self._items.put(item)
        until(lambda: not self._items.unfinished_tasks)


@contextmanager
def running(folder, cameras=({},), spec=NO_SPOTS, alarms=None, database=None, **settings):
    """A started line. Cameras without a source get a `Feed`."""
    cameras = [{"name": each.get("side", "top"), "side": "top", "pixel_mm": 1, **each} for each in cameras]
    if spec:
        (folder / "spec.toml").write_text(spec)
        settings["spec"] = folder / "spec.toml"
    settings = LineSettings.model_validate(
        {"cameras": cameras, "alarms": {"blind_s": 600, **(alarms or {})}, **settings}
    )
    feeds = {camera.name: Feed() for camera in settings.cameras if camera.source is None}
    with Store(database or folder / "line.db") as store:
        line = Line(settings, store, feeds)
        rig = Rig(line=line, store=store, feeds=feeds, heard=[], coils=[])
        line.on_alarm(rig.heard.append)
        line.on_coil(rig.coils.append)
        with line:
            yield rig


class Rig(SimpleNamespace):
    def send(self, *items, camera="top"):
        self.feeds[camera].send(*items)

    def alarms(self, kind="defect"):
        """The open alarms of one kind that have not cleared."""
        return [alarm for alarm in self.line.alarms() if alarm.kind == kind and not alarm.cleared_at]

    def finish(self):
        """End the sources, and return the stored coils, oldest first, each with its tables."""
        for feed in self.feeds.values():
            feed.send(None)
        assert self.line.wait(90)
        self.line.stop()
        return self.stored()

    def stored(self):
        return [
            SimpleNamespace(
                **row, table=self.store.defects.table(row["key"]), gaps=self.store.coils.gaps(row["key"])
            )
            for row in reversed(self.store.coils.search())
        ]


def spans(coil):
    return coil.gaps.select("from_m", "to_m", "reason").rows()
