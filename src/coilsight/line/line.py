"""A live line: cameras in; alarms, graded coils and health figures out."""

import gc
import logging
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from coilsight.errors import InputError
from coilsight.files import read_bytes
from coilsight.io.images import read_image
from coilsight.io.specs import read_standard
from coilsight.line.across import Across
from coilsight.line.alarms import MAX_OPEN, AlarmBoard
from coilsight.line.camera import Camera
from coilsight.line.classifying import ChosenModel, check_pixels
from coilsight.line.clerk import Clerk
from coilsight.line.coil import NamedBy
from coilsight.line.inputs import Input
from coilsight.line.inspector import Inspector
from coilsight.line.intake import Intake
from coilsight.line.judging import ChosenSpec
from coilsight.line.listeners import Listeners
from coilsight.line.picture import Scroll
from coilsight.line.plant.plant import Plant
from coilsight.line.recorder import Recorder
from coilsight.line.records import Alarm, FinishedCoil, LivePicture
from coilsight.line.settings import CameraSettings, LineSettings
from coilsight.line.signals import Signals, checked_name
from coilsight.line.sources.protocol import Source
from coilsight.line.track import Track
from coilsight.line.view import Eye, Shared
from coilsight.line.warming import warm_up
from coilsight.store.store import Store
from coilsight.threads import thread_count
from coilsight.workflows.inspection_model import InspectionModel

_MAX_DOCUMENT_BYTES = 1 << 30
_WATCH_S, _CLERK_S, _MARKING_S = 0.1, 0.4, 0.2
_WAIT_S = 5.0
_LATENCIES = 2000
_SWITCH_S = 0.0005
"""How long Python lets one thread keep the others waiting. A camera's thread waits after every kernel."""

_log = logging.getLogger(__name__)


class Line:
    """Runs a line on threads of its own. Every method is safe on any thread.

    Args:
        settings: From `read_line`.
        store: Where coils and alarms go.
        sources: Sources by camera name, for cameras that have none in the settings, or instead of theirs.

    Example:
        >>> with Store("line.db") as store, Line(read_line("line.toml"), store) as line:
        ...     line.on_alarm(print)
        ...     line.wait()
    """

    def __init__(
        self, settings: LineSettings, store: Store, sources: Mapping[str, Source] | None = None
    ) -> None:
        self.settings, self._store = settings, store
        self._alarm_listeners: Listeners[Alarm] = Listeners()
        self._coil_listeners: Listeners[FinishedCoil] = Listeners()
        self._recorder = Recorder(store, settings)
        speed: Input[float] = Input(settings.stale_s)
        self._track = Track(settings.cameras, speed, self._recorder.begin)
        self._board = AlarmBoard(settings.alarms, self._track, self._alarm_changed)
        self.signals = Signals(settings, speed, self._track, self._board)
        self._shared = Shared(settings, self._board, deque(maxlen=_LATENCIES))

        by_side: dict[str, list[CameraSettings]] = {}
        for camera in settings.cameras:
            by_side.setdefault(camera.side, []).append(camera)
        self._across = {side: Across(cameras) for side, cameras in by_side.items()}
        self._scrolls = {side: Scroll(cameras) for side, cameras in by_side.items()}
        if unknown := sorted(set(sources or ()) - {camera.name for camera in settings.cameras}):
            raise InputError(f"a source is given for '{unknown[0]}', but the line has no camera of that name")
        self._cameras = [
            self._camera(camera, (sources or {}).get(camera.name)) for camera in settings.cameras
        ]

        self._spec = None
        if settings.spec:
            self._spec = ChosenSpec(read_standard(settings.spec), self._keep("spec", settings.spec))
        if settings.model:
            model = InspectionModel.load(settings.model)
            self.use_model(model, settings.model.name, self._keep("model", settings.model))
        self._marking = None
        if settings.marking:
            from coilsight.line.markings import MarkingWatch

            self._marking = MarkingWatch(settings.marking)
        parts = store, self._recorder, self._track, self._board, self._across
        self._clerk = Clerk(settings, self._spec, *parts, self._coil_listeners.tell)
        self._stopping, self._drained, self._ended = (threading.Event() for _ in range(3))
        self._threads: dict[str, list[threading.Thread]] = {}
        self._sources_ended, self._switch_s = False, sys.getswitchinterval()
        self._plant = Plant(self, store)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *details: object) -> None:
        self.stop()

    def start(self) -> None:
        """Finish the coils that an earlier run left running, and start the cameras. A line runs once."""
        if self._threads:
            raise InputError("this line has been started before; make a new one")
        for camera in self._cameras:
            warm_up(camera.inspector.eye, self._shared.model, self._spec)
        self._plant.start()
        self._spawn("recorder", self._recorder.run)
        try:
            self._clerk.recover()
            left_open = self._store.alarms.search(line=self.settings.name, uncleared=True, limit=MAX_OPEN)
        except BaseException:  # The plant would go on being told that the line is ready.
            self.stop()
            raise
        for row in reversed(left_open):
            self._board.restore(Alarm.of(row))
        gc.freeze()  # A full collection of all that was imported would stop every thread for a tenth of a second.
        sys.setswitchinterval(_SWITCH_S)
        for camera in self._cameras:
            self._spawn("inspector", partial(camera.inspector.run, camera.intake.queue, self._drained))
            self._spawn("source", partial(camera.intake.run, self._stopping))
        self._spawn("watch", partial(self._repeat, self._watch, _WATCH_S))
        self._spawn("watch", partial(self._repeat, self._keep_records, _CLERK_S))
        if self._marking:
            self._spawn("watch", partial(self._repeat, self._read_markings, _MARKING_S))

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait until every source has ended and its coils are graded, or the line is stopped. False on timeout."""
        return self._ended.wait(timeout_s)

    def stop(self) -> None:
        """Stop the cameras, inspect what they had delivered, and store the running coil as interrupted."""
        if not self._threads or self._stopping.is_set():
            return
        self._stopping.set()
        self._join("source", _WAIT_S)
        self._join("watch")
        self._track.end(cut_short="inspection was stopped")
        self._drained.set()
        self._join("inspector")
        self._clerk.work()
        self._recorder.close()
        self._join("recorder")
        if self._recorder.waiting:
            _log.error("%d writes were lost, since %s", self._recorder.waiting, self._recorder.error)
        self._alarm_listeners.close(_WAIT_S)
        self._coil_listeners.close(_WAIT_S)
        sys.setswitchinterval(self._switch_s)
        gc.unfreeze()
        self._ended.set()
        self._plant.stop()

    def begin_coil(self, coil: str | None = None, by: NamedBy = "operator") -> None:
        """End the running coil at the line's reference point, and begin the next."""
        self._track.begin(checked_name(coil) if coil else None, by)

    def end_coil(self) -> None:
        """End the running coil. Nothing is inspected until the next begins."""
        self._track.end()

    def name_coil(self, coil: str, by: NamedBy = "operator") -> None:
        """Name the running coil, or else the next. The operator outranks the plant, and that the marking reader."""
        self.signals.name_coil(coil, by)

    def alarms(self, limit: int | None = 100) -> list[Alarm]:
        """The most urgent of the open alarms, in that order, with their countdown."""
        return self._board.alarms(limit)

    def active_alarm(self) -> Alarm | None:
        """For a controller: the most drastic open alarm, acknowledged or not, and of those the nearest."""
        return self._board.active()

    def alarm(self, alarm_id: str) -> Alarm | None:
        """The alarm with this ID, if it is open."""
        return self._board.find(alarm_id)

    def acknowledge(self, alarm_id: str, by: str) -> bool:
        """Acknowledge an alarm. True once that is on disk; if the store is down it counts, and is written later."""
        if not (by := by.strip()):
            raise InputError("an acknowledgement needs the name of who gives it")
        was_open = self._board.acknowledge(alarm_id, by)
        stored = self._recorder.sync(_WAIT_S)
        if not was_open:
            self._store.alarms.acknowledge(alarm_id, by)
        return stored or not was_open

    def on_alarm(self, listener: Callable[[Alarm], object]) -> None:
        """Call `listener` when an alarm is raised (`revision` 1), calls for more, is acknowledged or clears."""
        self._alarm_listeners.add(listener)

    def on_coil(self, listener: Callable[[FinishedCoil], object]) -> None:
        """Call `listener` with each graded coil, once it is stored or the store has failed."""
        self._coil_listeners.add(listener)

    def use_model(
        self, model: InspectionModel | None, name: str | None = None, document: str | None = None
    ) -> None:
        """Switch models without stopping: at once or, if the detector differs, from the next coil on.

        `document` is the model's ID in the store, which verdicts refer to.
        """
        chosen = ChosenModel(model, name or "model", document) if model else None
        if chosen:
            for camera in self._cameras:
                check_pixels(camera.settings, chosen.model)
                warm_up(camera.inspector.eye, chosen, None)
        self._shared.model = chosen

    @property
    def model(self) -> InspectionModel | None:
        return (chosen := self._shared.model) and chosen.model

    @property
    def model_name(self) -> str | None:
        return (chosen := self._shared.model) and chosen.name

    @property
    def model_id(self) -> str | None:
        return (chosen := self._shared.model) and chosen.document

    @property
    def sides(self) -> list[str]:
        """The sides that have cameras; `both` is the back-lit view."""
        return list(self._scrolls)

    def picture(self, side: str) -> LivePicture:
        """The latest stretch of one side, reduced."""
        if side not in self._scrolls:
            raise InputError(f"the line has no camera on the side '{side}', only on {', '.join(self.sides)}")
        return self._scrolls[side].picture()

    def status(self) -> dict[str, Any]:
        """The line's state and health, as plain data."""
        coil, recorder, latencies = self._track.last.coil, self._recorder, list(self._shared.latencies_s)
        typical, worst = (np.percentile(latencies, [50, 99]) * 1000).round(1) if latencies else (None, None)
        return {
            "name": self.settings.name,
            "running": bool(self._threads) and not self._ended.is_set(),
            "coil": coil and coil.summary(self._track.position_m),
            "speed_m_s": round(self._track.speed_m_s, 3),
            "model": self.model_name,
            "spec": self._spec and self._spec.name,
            "inputs": self.signals.summary(),
            "store": {"ok": not recorder.error, "waiting": recorder.waiting, "error": recorder.error or None},
            "plant": self._plant.summary(),
            "latency_ms": {"p50": typical and float(typical), "p99": worst and float(worst)},
            "alarms_raised": self._board.raised,
            "coils_finished": self._clerk.coils_finished,
            "cameras": [camera.summary() for camera in self._cameras],
        }

    def _camera(self, camera: CameraSettings, source: Source | None) -> Camera:
        if source is None and camera.source:
            source = camera.source.open(camera.mounting)
        if source is None:
            raise InputError(f"the camera '{camera.name}' needs a source")
        threads = max(thread_count() // len(self.settings.cameras), 1)
        calibration = read_image(camera.calibration) if camera.calibration else None
        eye = Eye(camera, self._shared, self._across[camera.side], calibration, threads)
        inspector = Inspector(eye, self._track.last, self._scrolls[camera.side])
        return Camera(camera, Intake(camera, source, self._track), inspector)

    def _keep(self, kind: str, path: Path) -> str:
        return self._store.documents.add(kind, path.name, read_bytes(path, max_bytes=_MAX_DOCUMENT_BYTES))

    def _alarm_changed(self, alarm: Alarm, is_news: bool) -> None:
        self._recorder.save(alarm)
        if is_news:
            self._alarm_listeners.tell(alarm)

    def _spawn(self, role: str, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name=f"line {role}", daemon=True)
        self._threads.setdefault(role, []).append(thread)
        thread.start()

    def _join(self, role: str, timeout_s: float | None = None) -> None:
        for thread in self._threads.get(role, ()):
            thread.join(timeout_s)

    def _repeat(self, work: Callable[[], None], period_s: float) -> None:
        while not self._stopping.wait(period_s):
            try:
                work()
            except Exception:  # The next round may well succeed, and the line must go on.
                _log.exception("the line's upkeep failed")

    def _watch(self) -> None:
        self._track.reckon()
        self.signals.watch()
        self._plant.watch(self._board)
        if not self._sources_ended and all(camera.intake.ended for camera in self._cameras):
            if not self._stopping.is_set():
                self._track.end_at_cameras()
            self._sources_ended = True
        for camera in self._cameras:
            camera.watch(self.settings.alarms, self._track, self._board)
        if error := self._recorder.error:
            self._board.hold("store", "store", "note", f"Results are not being stored: {error}")
        else:
            self._board.release("store")
        seeing = [camera for camera in self._cameras if not camera.trouble] or self._cameras
        self._board.sweep(min(camera.inspector.reported_m for camera in seeing))

    def _keep_records(self) -> None:
        ended = self._sources_ended
        self._clerk.work()
        if ended and not self._track.running():
            self._ended.set()

    def _read_markings(self) -> None:
        for code, reason in self._marking.readings() if self._marking else ():
            if code:
                self.name_coil(code, "marking")
            else:
                self.signals.warn("unread", f"The marking was not read: {reason}")
