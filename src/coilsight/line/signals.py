"""Coil boundaries and names, from the plant's signals, the marking reader and the operator."""

import math
import threading
from typing import Any

from coilsight.errors import InputError
from coilsight.line.alarms import AlarmBoard
from coilsight.line.coil import NamedBy
from coilsight.line.inputs import Input
from coilsight.line.settings import LineSettings
from coilsight.line.track import Track

MAX_NAME = 200


def checked_name(name: str) -> str:
    """A coil's ID without surrounding spaces, or the NULs that a PLC pads with."""
    if not 0 < len(clean := name.strip().strip("\0").strip()) <= MAX_NAME:
        raise InputError(f"a coil ID needs 1 to {MAX_NAME} characters, not {len(clean)}")
    return clean


class Signals:
    """`line.signals`: what a plant tells the line. Safe on any thread.

    Send each value again at least every `stale_s`, even if it has not changed; otherwise it goes stale.
    A rising weld signal begins a coil, whose ID may come a little before or after. Where the plant sends no weld
    signal, a new ID begins the coil.
    """

    def __init__(self, settings: LineSettings, speed: Input[float], track: Track, board: AlarmBoard) -> None:
        self.speed_m_s = speed
        self.coil_id: Input[str] = Input(settings.stale_s)
        self.weld: Input[bool] = Input(settings.stale_s)
        self._settings, self._track, self._board = settings, track, board
        self._lock = threading.Lock()
        self._early: tuple[str, float] | None = None
        """An ID that waits for its weld, and how far the strip had travelled when it came."""

    def set_speed(self, speed_m_s: float) -> None:
        """The strip's speed. One that is no number makes the input stale."""
        if math.isfinite(speed_m_s):
            self.speed_m_s.set(float(speed_m_s))
        else:
            self.speed_m_s.expire()

    def set_weld(self, present: bool) -> None:
        """Whether a weld is at the line's reference point."""
        with self._lock:
            rising = present and self.weld.last is False
            self.weld.set(bool(present))
            if rising:
                name, self._early = self._early[0] if self._early else None, None
                self._track.begin(name, "plant")

    def set_coil_id(self, name: str) -> None:
        """The ID of the coil at the reference point. An empty one only shows that the signal is live."""
        if not name.strip("\0 \t\r\n"):
            name = self.coil_id.fresh or ""
        if not name:
            return
        with self._lock:
            name, before, was_stale = checked_name(name), self.coil_id.last, self.coil_id.fresh is None
            self.coil_id.set(name)
            if name == before:
                return
            coil = self._track.last.coil
            just_welded = (
                coil
                and self.weld.last is not None
                and self._track.position_m - coil.start_m <= self._settings.weld_within_m
            )
            if before is None or (coil and just_welded and "plant" not in coil.names):
                self._name(name, "plant")
            elif coil and was_stale:
                self._begin_late(name, "the coil changed while the plant's signals were stale")
            elif self.weld.last is None:
                self._track.begin(name, "plant")
            else:
                self._early = name, self._track.travelled_m

    def expire(self) -> None:
        """Mark every input stale now, as when the connection to the plant is lost."""
        for each in (self.speed_m_s, self.coil_id, self.weld):
            each.expire()

    def name_coil(self, name: str, by: NamedBy) -> None:
        """As `Line.name_coil`."""
        with self._lock:
            self._name(checked_name(name), by)

    def watch(self) -> None:
        """Notice an ID whose weld never came, and strip that runs on after its coil was ended."""
        if self._track.uninspected_m > self._settings.weld_within_m:
            message = "The strip moves, but nothing is inspected: no coil has begun"
            self._board.hold("no coil", "coil_id", self._settings.alarms.blind, message)
        else:
            self._board.release("no coil")
        with self._lock:
            if self._early and self._track.travelled_m - self._early[1] > self._settings.weld_within_m:
                self._begin_late(self._early[0], "the coil ID changed, but no weld was signalled")

    def warn(self, cause: str, message: str) -> None:
        """Raise one alarm for each cause of doubt about the running coil's identity, until the coil is graded."""
        if coil := self._track.last.coil:
            self._board.hold((coil.key, "coil_id", cause), "coil_id", "note", message, coil)

    def summary(self) -> dict[str, Any]:
        """The inputs that have ever been set."""
        inputs: dict[str, Input[Any]] = {
            "coil_id": self.coil_id,
            "speed_m_s": self.speed_m_s,
            "weld": self.weld,
        }
        return {name: each.summary() for name, each in inputs.items() if each.last is not None}

    def _name(self, name: str, by: NamedBy) -> None:
        coil = self._track.rename(name, by)
        if coil and len({coil.names.get("plant"), coil.names.get("marking")} - {None}) > 1:
            message = f"The plant says {coil.names['plant']}, but the marking reads {coil.names['marking']}"
            self.warn(message, message)

    def _begin_late(self, name: str, reason: str) -> None:
        """Nothing tells where the weld was, so neither coil can pass."""
        self._early = None
        self._track.split(reason)
        self._name(name, "plant")
        self.warn(reason, f"Coil {name} began at an unknown place: {reason}")
