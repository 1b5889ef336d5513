"""What a line tells the outside: alarms, finished coils and live pictures."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from coilsight.imaging.crops import Crop

Action = Literal["note", "slow_down", "open_stands"]
ACTIONS: tuple[Action, ...] = get_args(Action)
"""From the mildest to the most drastic."""

Kind = Literal["defect", "blind", "spec", "roll", "store", "coil_id", "plant"]


def _plain(record: Any, leave: str = "") -> dict[str, Any]:
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in vars(record).items()
        if name != leave
    }


@dataclass(frozen=True)
class Alarm:
    """One event, as it stood at some moment. Its `id` stays the same as it grows, is acknowledged and clears."""

    id: str
    kind: Kind
    action: Action
    message: str
    raised_at: datetime
    coil_key: str | None = None
    coil: str | None = None
    side: str | None = None
    camera: str | None = None
    class_name: str | None = None
    confidence: float | None = None
    from_m: float | None = None
    to_m: float | None = None
    cross_mm: float | None = None
    defects: int = 0
    frame_at: datetime | None = None
    """When the frame with the last row of the defect that set the action arrived."""
    to_mill_m: float | None = None
    """From the event's first defect; below 0 once that has passed the mill."""
    to_mill_s: float | None = None
    """At the present speed; None while the strip stands."""
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    cleared_at: datetime | None = None
    """When the cause ended, or the event's last defect passed the mill."""
    revision: int = 1
    """Counts the changes that listeners are told of."""
    crop: Crop | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Alarm":
        """The alarm that the store has as `row`."""
        values = {each.name: row[each.name] for each in fields(cls) if each.name in row}
        values["frame_at"] = row.get("frame_at") and datetime.fromisoformat(row["frame_at"])
        return cls(**values)

    def summary(self) -> dict[str, Any]:
        """The alarm as plain data, without its picture."""
        return _plain(self, "crop")


@dataclass(frozen=True)
class FinishedCoil:
    """A graded coil. `key` is unique for ever, even if the name `coil` comes again."""

    key: str
    coil: str
    started_at: datetime
    finished_at: datetime
    length_m: float | None
    width_mm: float | None
    sides: str
    coverage: float | None
    defects: int
    verdict: str | None
    """None if the line has no specification."""
    risk: float | None
    reason: str | None
    spec: str | None
    model: str | None
    interrupted: bool

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        return _plain(self)


class LivePicture(NamedTuple):
    """The latest stretch of one side, reduced. Strip that was not seen is black."""

    pixels: np.ndarray
    """uint8, with the newest row last."""
    to_m: float
    """The line position at which the picture ends; it runs on from coil to coil."""
    row_m: float
    col_mm: float
