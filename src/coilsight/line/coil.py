"""A coil while it runs: what its cameras have found, until the clerk collects it."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, get_args

import polars as pl

from coilsight.imaging.crops import Crop
from coilsight.imaging.findings import Gap
from coilsight.line.classifying import ChosenModel
from coilsight.store.database import new_id

NamedBy = Literal["operator", "plant", "marking"]
"""From the most trusted to the least."""


@dataclass
class Found:
    """Candidates, with a crop for each row, and gaps."""

    tables: list[pl.DataFrame] = field(default_factory=list)
    crops: list[Crop] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


class RunningCoil:
    """One coil, from the line position `start_m` on. Safe on any thread."""

    def __init__(self, start_m: float, cameras: Collection[str], names: dict[NamedBy, str]) -> None:
        self.key, self.started_at, self.start_m = new_id(), datetime.now(UTC), start_m
        self.names = names
        self.length_m: float | None = None
        """Known once the coil's end has been signalled."""
        self.model: ChosenModel | None = None
        """The last to classify it."""
        self.defects = 0
        self.interrupted = False
        self.widths_mm: dict[str, float] = {}
        """The width of strip that each camera sees."""
        self._inspected_m = dict.fromkeys(cameras, 0.0)
        self._watching = set(cameras)
        self._waiting, self._lock = Found(), threading.Lock()

    @property
    def name(self) -> str:
        """The most trusted of its names."""
        given = (self.names[by] for by in get_args(NamedBy) if by in self.names)
        return next(given, f"unnamed-{self.started_at:%Y%m%d-%H%M%S}-{self.key[-4:]}")

    @property
    def inspected_m(self) -> float:
        """How far every camera has got."""
        return min(self._inspected_m.values())

    @property
    def reached_m(self) -> float:
        """How far the foremost camera has got."""
        return max(self._inspected_m.values())

    @property
    def has_passed(self) -> bool:
        """Whether every camera has handed in the last of it."""
        return not self._watching

    def summary(self, position_m: float) -> dict[str, Any]:
        """The coil as plain data, when the strip has got to a line position."""
        length_m = round(max(position_m - self.start_m, 0.0), 2)
        return {"key": self.key, "coil": self.name, "length_m": length_m, "defects": self.defects}

    def add(self, camera: str, inspected_m: float, found: Found) -> None:
        """Take what a camera has found up to `inspected_m`."""
        with self._lock:
            self._waiting.tables += found.tables
            self._waiting.crops += found.crops
            self._waiting.gaps += found.gaps
            self._inspected_m[camera] = inspected_m

    def add_unsized_gap(self, side: str, from_m: float | None, to_m: float | None, reason: str) -> None:
        """Note that strip of unknown length passed unseen, which leaves the coverage unknown."""
        with self._lock:
            self._waiting.gaps.append(rowless_gap(side, from_m, to_m, reason))

    def leave(self, camera: str) -> None:
        """The camera has no more to add."""
        self._watching.discard(camera)

    def collect(self) -> Found:
        """All that was added since the last call."""
        with self._lock:
            waiting, self._waiting = self._waiting, Found()
        return waiting


def rowless_gap(side: str, from_m: float | None, to_m: float | None, reason: str) -> Gap:
    """A gap that is known by its metres alone, and perhaps by only one end."""
    return Gap("", side, None, None, from_m, to_m, reason)  # type: ignore[arg-type]
