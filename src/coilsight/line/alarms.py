"""The alarm board: one alarm for each event, from when it is raised until it clears and is acknowledged."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from coilsight.imaging.crops import Crop
from coilsight.line.actions import Suspect
from coilsight.line.coil import RunningCoil
from coilsight.line.records import ACTIONS, Action, Alarm, Kind
from coilsight.line.settings import AlarmSettings, CameraSettings
from coilsight.line.track import Track
from coilsight.schema import HOLE, name_key
from coilsight.store.database import new_id

MAX_OPEN = 2000
"""Beyond this many, the mildest defect alarms are left to the store, the oldest first."""
LINGER = timedelta(seconds=60)
"""How long an alarm that nobody acknowledged is still shown after it has cleared."""

_TOUCHING_M = 0.02
_ROLL_TURNS = 3.5
"""A roll's event lives through two missed marks."""


class Sighting(NamedTuple):
    """A defect that calls for an action. One that is not `final` will be seen again."""

    coil: RunningCoil
    camera: CameraSettings
    suspect: Suspect
    action: Action
    final: bool
    arrived: float
    """When the frame with its last row came, by `time.monotonic`."""


@dataclass(eq=False)
class _Event:
    alarm: Alarm
    head_m: float = math.nan
    """The line position of its first defect, if it has one."""
    tail_m: float = math.nan
    lane_mm: tuple[float, float] = (0.0, 0.0)
    """Where its latest defect lies across the strip."""
    seen: dict[str, int] = field(default_factory=dict)
    """Its defects, by camera."""
    reach_m: float = 0.0
    passed_m: float = 0.0
    """Without a place: how far the strip must travel before it has surely passed the mill."""


class AlarmBoard:
    """Raises, joins, acknowledges and clears alarms. Safe on any thread.

    `changed(alarm, is_news)` is called under the board's lock and must be quick. An event that only grows is no news.
    """

    def __init__(self, settings: AlarmSettings, track: Track, changed: Callable[[Alarm, bool], None]) -> None:
        self.raised = 0
        self._settings, self._track, self._changed = settings, track, changed
        self._lock = threading.Lock()
        self._open: dict[str, _Event] = {}
        self._lingering: dict[str, _Event] = {}
        """Cleared but not acknowledged, the oldest first. A flood leaves many, so nothing goes through them all."""
        self._conditions: dict[Hashable, _Event] = {}
        self._joinable: list[_Event] = []

    def alarms(self, limit: int | None) -> list[Alarm]:
        """The open alarms with their countdown: notes last, and otherwise new ones first, by action and nearness."""
        position_m, speed = self._track.position_m, self._track.speed_m_s
        with self._lock:
            events = list(self._open.values())
            if limit is None or len(events) < limit:
                events += islice(reversed(self._lingering.values()), limit)
        return [
            self._counted_down(event, position_m, speed) for event in sorted(events, key=_urgency)[:limit]
        ]

    def active(self) -> Alarm | None:
        """The most drastic alarm, and of those the nearest. One that is acknowledged counts: the defect is there."""
        with self._lock:
            event = min(self._open.values(), key=_severity, default=None)
        return self._counted_down(event, self._track.position_m, self._track.speed_m_s) if event else None

    def find(self, alarm_id: str) -> Alarm | None:
        """An open alarm, without its countdown."""
        with self._lock:
            event = self._open.get(alarm_id) or self._lingering.get(alarm_id)
        return event.alarm if event else None

    def report(self, sighting: Sighting, crop: Callable[[], Crop]) -> bool:
        """Raise an alarm, or add to the one for the same event. True if the operator has something new to do."""
        coil, camera, suspect, action, final, _ = sighting
        from_m, to_m = (suspect.down_m + sign * suspect.length_mm / 2000 for sign in (-1, 1))
        lane = suspect.cross_mm - suspect.width_mm / 2, suspect.cross_mm + suspect.width_mm / 2
        with self._lock:
            event = next(
                (each for each in self._joinable if self._joins(each, sighting, from_m, to_m, lane)), None
            )
            is_news = event is None or ACTIONS.index(action) > ACTIONS.index(event.alarm.action)
            if event is None:
                event = self._raise("defect", action, "", coil, from_m=from_m, to_m=to_m)
                event.reach_m = self._settings.join_m
                self._joinable.append(event)
            from_m, to_m = min(from_m, event.alarm.from_m or 0), max(to_m, event.alarm.to_m or 0)
            event.head_m, event.tail_m, event.lane_mm = coil.start_m + from_m, coil.start_m + to_m, lane
            event.seen[camera.name] = event.seen.get(camera.name, 0) + final
            changes: dict[str, Any] = {"from_m": round(from_m, 4), "to_m": round(to_m, 4)}
            changes["defects"] = max(1, *event.seen.values())
            if is_news:
                changes |= _described(sighting) | {"crop": crop()}
                if (
                    event.alarm.acknowledged_at or event.alarm.cleared_at
                ):  # Nobody has agreed to this action yet.
                    self._clear(event)
                    self._lingering.pop(event.alarm.id, None)
                    event.alarm = self._raise("defect", action, "", coil).alarm
                    self._open[event.alarm.id] = event
            self._change(event, is_news, **changes)
        return is_news

    def follow_roll(self, coil: RunningCoil, side: str, cross_mm: float, period_mm: float) -> None:
        """Let the marks of one roll join one event, however far apart they are."""
        with self._lock:
            for event in self._joinable:
                if event.alarm.cleared_at and self._settings.mill_m:
                    continue
                near = abs(sum(event.lane_mm) / 2 - cross_mm) <= self._settings.join_mm
                if near and (event.alarm.coil_key, event.alarm.side) == (coil.key, side):
                    event.reach_m = max(event.reach_m, _ROLL_TURNS * period_mm / 1000)

    def hold(
        self,
        cause: Hashable,
        kind: Kind,
        action: Action,
        message: str,
        coil: RunningCoil | None = None,
        **about: Any,
    ) -> None:
        """Raise an alarm that stays until `release(cause)`, unless it is up already."""
        with self._lock:
            if cause not in self._conditions:
                self._conditions[cause] = event = self._raise(kind, action, message, coil, **about)
                if coil and event.alarm.from_m is not None:
                    event.head_m = coil.start_m + event.alarm.from_m
                self._change(event, True)

    def release(self, cause: Hashable) -> None:
        """Clear the alarm for a cause that has ended."""
        with self._lock:
            if event := self._conditions.pop(cause, None):
                self._clear(event)

    def release_coil(self, coil: RunningCoil) -> None:
        """Clear the warnings about a coil that has been graded."""
        with self._lock:
            for cause, event in list(self._conditions.items()):
                if event.alarm.coil_key == coil.key and event.alarm.kind != "blind":
                    self._clear(self._conditions.pop(cause))

    def restore(self, alarm: Alarm) -> None:
        """Take over an alarm that an earlier run left open. Its place is lost, so it waits for acknowledgement.

        One that has that already stays until the strip has moved as far as it had left to the mill.
        """
        with self._lock:
            self._open[alarm.id] = event = _Event(replace(alarm, to_mill_m=None, to_mill_s=None))
            if alarm.acknowledged_at and alarm.to_mill_m is not None:
                event.passed_m = alarm.to_mill_m + (alarm.to_m or 0) - (alarm.from_m or 0)
            if alarm.kind != "defect" or alarm.action == "note":
                self._clear(event)

    def acknowledge(self, alarm_id: str, by: str) -> bool:
        """False if the alarm is not open."""
        with self._lock:
            event = self._open.get(alarm_id) or self._lingering.pop(alarm_id, None)
            if event and not event.alarm.acknowledged_at:
                self._change(event, True, acknowledged_by=by, acknowledged_at=datetime.now(UTC))
        return event is not None

    def sweep(self, reported_m: float) -> None:
        """Clear what has passed the mill, and forget what is over. No defect before `reported_m` is to come."""
        now, mill_m = datetime.now(UTC), self._settings.mill_m
        at_mill_m, travelled_m = self._track.position_m - (mill_m or math.nan), self._track.travelled_m
        with self._lock:
            self._joinable = [each for each in self._joinable if each.tail_m + each.reach_m >= reported_m]
            defects = [event for event in self._open.values() if event.alarm.kind == "defect"]
            if (spare := len(self._open) - MAX_OPEN) > 0:
                defects.sort(key=lambda event: ACTIONS.index(event.alarm.action))
            for place, event in enumerate(defects):
                if math.isnan(at_mill_m - event.tail_m):
                    alarm = event.alarm
                    over = (alarm.acknowledged_at is not None and travelled_m >= event.passed_m) or (
                        alarm.action == "note" and now - alarm.raised_at > LINGER
                    )
                else:
                    over = event.tail_m < at_mill_m
                if over or place < spare:
                    if mill_m:  # A later defect that joined it would reach the mill without an alarm.
                        event.reach_m = 0.0
                    self._clear(event)
            while oldest := next(iter(self._lingering.values()), None):
                crowded = len(self._open) + len(self._lingering) > MAX_OPEN
                if not crowded and now - (oldest.alarm.cleared_at or now) <= LINGER:
                    break
                del self._lingering[oldest.alarm.id]

    def _joins(
        self, event: _Event, sighting: Sighting, from_m: float, to_m: float, lane: tuple[float, float]
    ) -> bool:
        if max(lane[0] - event.lane_mm[1], event.lane_mm[0] - lane[1]) > self._settings.join_mm:
            return False
        alarm, name, start_m = event.alarm, sighting.suspect.class_name, sighting.coil.start_m
        apart_m = max(start_m + from_m - event.tail_m, event.head_m - start_m - to_m)
        if alarm.coil_key != sighting.coil.key or apart_m > max(event.reach_m, _TOUCHING_M):
            return False
        same_side, same_class = alarm.side == sighting.camera.side, alarm.class_name == name
        if apart_m <= _TOUCHING_M and (
            same_side or HOLE in (name_key(name or ""), name_key(alarm.class_name or ""))
        ):
            return True
        return same_side and same_class

    def _raise(
        self, kind: Kind, action: Action, message: str, coil: RunningCoil | None, **about: Any
    ) -> _Event:
        about |= {"coil_key": coil.key, "coil": coil.name} if coil else {}
        event = _Event(Alarm(new_id(), kind, action, message, datetime.now(UTC), **about, revision=0))
        self._open[event.alarm.id] = event
        self.raised += 1
        return event

    def _clear(self, event: _Event) -> None:
        if not event.alarm.cleared_at:
            self._change(event, True, cleared_at=datetime.now(UTC))
            del self._open[event.alarm.id]
            if not _is_settled(event.alarm):
                self._lingering[event.alarm.id] = event

    def _change(self, event: _Event, is_news: bool, **changes: Any) -> None:
        event.alarm = replace(event.alarm, revision=event.alarm.revision + is_news, **changes)
        self._changed(self._counted_down(event, self._track.position_m, self._track.speed_m_s), is_news)

    def _counted_down(self, event: _Event, position_m: float, speed: float) -> Alarm:
        left_m = (self._settings.mill_m or math.nan) - (position_m - event.head_m)
        if not math.isfinite(left_m):
            return event.alarm
        seconds = round(left_m / speed, 2) if speed > 0 else None
        return replace(event.alarm, to_mill_m=round(left_m, 2), to_mill_s=seconds)


def _described(sighting: Sighting) -> dict[str, Any]:
    coil, camera, suspect, action, _, arrived = sighting
    where = "through the strip" if camera.side == "both" else f"on the {camera.side}"
    name = (suspect.class_name or "defect").replace("_", " ")
    size = f"{suspect.length_mm:.0f} x {suspect.width_mm:.0f} mm"
    return {
        "action": action,
        "message": f"{name[:1].upper()}{name[1:]} of {size} {where} at {suspect.down_m:.1f} m",
        "frame_at": datetime.now(UTC) - timedelta(seconds=max(time.monotonic() - arrived, 0)),
        "coil": coil.name,
        "side": camera.side,
        "camera": camera.name,
        "class_name": suspect.class_name,
        "confidence": suspect.confidence,
        "cross_mm": round(suspect.cross_mm, 1),
    }


def _is_settled(alarm: Alarm) -> bool:
    return alarm.acknowledged_at is not None or (alarm.kind == "defect" and alarm.action == "note")


def _severity(event: _Event) -> tuple[int, float]:
    return -ACTIONS.index(event.alarm.action), -math.inf if math.isnan(event.head_m) else event.head_m


def _urgency(event: _Event) -> tuple[bool, bool, bool, tuple[int, float]]:
    alarm = event.alarm
    return (
        alarm.cleared_at is not None,
        alarm.action == "note",
        alarm.acknowledged_at is not None,
        _severity(event),
    )
