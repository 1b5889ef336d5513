"""The line's one writer. It keeps what the store cannot take, within bounds, and tries again."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from coilsight.line.coil import RunningCoil
from coilsight.line.records import Alarm
from coilsight.line.settings import LineSettings
from coilsight.store.database import StoreError
from coilsight.store.pictures import pack_picture
from coilsight.store.store import Store

MAX_WAITING_BYTES = 128 << 20
MAX_WAITING_ALARMS = 20_000

_PICTURED_ALARMS = 1000
_ALARMS_AT_ONCE = 500
_PERIOD_S, _RETRY_S = 0.25, 1.0

_log = logging.getLogger(__name__)


class Recorder:
    """Writes alarms and other jobs in order. No caller ever waits for the store, except in `sync`."""

    def __init__(self, store: Store, settings: LineSettings) -> None:
        self.error = ""
        """Why the latest write failed; empty if it did not."""
        self.waiting_bytes = 0
        self._store, self._line, self._sides = store, settings.name, settings.sides
        self._aspects = settings.pixel_aspects
        self._jobs: deque[tuple[Callable[[], object], int]] = deque()
        self._alarms: dict[str, Alarm] = {}
        self._pictured: dict[str, int] = {}
        self._changed = threading.Condition()
        self._asked = self._answered = 0
        self._closing = False

    @property
    def waiting(self) -> int:
        """The writes that are still to be done."""
        return len(self._jobs) + len(self._alarms)

    @property
    def fullness(self) -> float:
        """The share of the memory for waiting writes that is in use."""
        return self.waiting_bytes / MAX_WAITING_BYTES

    def submit(self, job: Callable[[], object], size: int = 0) -> None:
        """Queue a write that holds `size` bytes and can be repeated."""
        with self._changed:
            self._jobs.append((job, size))
            self.waiting_bytes += size

    def begin(self, coil: RunningCoil) -> None:
        """Queue a coil's first write, ahead of anything that could refer to it."""
        begin = partial(
            self._store.coils.begin, line=self._line, started_at=coil.started_at, sides=self._sides
        )
        self.submit(partial(begin, coil.key, coil.name))

    def save(self, alarm: Alarm) -> None:
        """Queue an alarm's latest state. In a long outage pictures go first, and then the oldest alarms."""
        with self._changed:
            self._alarms[alarm.id] = (
                alarm if len(self._alarms) < _PICTURED_ALARMS else replace(alarm, crop=None)
            )
            if len(self._alarms) > MAX_WAITING_ALARMS:
                del self._alarms[next(iter(self._alarms))]

    def sync(self, timeout_s: float) -> bool:
        """Write now. True if everything that was queued is on disk within the time."""
        with self._changed:
            self._asked = turn = self._asked + 1
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._answered >= turn, timeout_s) and not self.error

    def close(self) -> None:
        """Let `run` return after one more try."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()

    def run(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                pause_s = _RETRY_S if self.error else _PERIOD_S
                self._changed.wait_for(lambda: self._closing or self._asked > self._answered, pause_s)
                turn, closing = self._asked, self._closing
            try:
                self._write_alarms()
                self._write_jobs()
                error = ""
            except Exception as failure:
                error = str(failure)
                if error != self.error:
                    _log.warning("%s", error, exc_info=not isinstance(failure, StoreError))
            with self._changed:
                self.error, self._answered = error, turn
                self._changed.notify_all()

    def _write_alarms(self) -> None:
        with self._changed:
            waiting = list(self._alarms.values())
        for start in range(0, len(waiting), _ALARMS_AT_ONCE):
            alarms = waiting[start : start + _ALARMS_AT_ONCE]
            pictures = {
                alarm.id: pack_picture(alarm.crop, self._aspects.get(alarm.camera or "", 1.0))
                for alarm in alarms
                if alarm.crop and self._pictured.get(alarm.id) != id(alarm.crop)
            }
            self._store.alarms.save([alarm.summary() for alarm in alarms], pictures, line=self._line)
            with self._changed:
                for alarm in alarms:
                    self._pictured[alarm.id] = id(alarm.crop)
                    if alarm.cleared_at:
                        del self._pictured[alarm.id]
                    if self._alarms.get(alarm.id) is alarm:
                        del self._alarms[alarm.id]

    def _write_jobs(self) -> None:
        for _ in range(len(self._jobs)):
            job, size = self._jobs[0]
            try:
                job()
            except StoreError:
                raise
            except Exception:  # Trying again would not help, and would block all that follows.
                self._done(size)
                raise
            self._done(size)

    def _done(self, size: int) -> None:
        with self._changed:
            self._jobs.popleft()
            self.waiting_bytes -= size
