"""An endless simulated strip with ground truth, as three line-scan cameras see it."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.geometry import PixelSize
from coilsight.schema import DEFECTS, HOLE, NO_DEFECT
from coilsight.simulation.strip_marks import CLASSES, OPEN, ROLL_MARK, outline, paint
from coilsight.simulation.strip_surface import Camera, Edges

VIEWS = ("top", "bottom", "backlit")
MIN_WIDTH_PX, MAX_WIDTH_PX = 64, 32_768
MAX_MARKS_PER_MPX = 200

SECTION_ROWS = 1000
"""Marks are drawn section by section, each from its own seed, so any row can be rendered first."""

DEFAULT_MIX = {
    "pinch_mark": 9,
    "skin_lamination": 21,
    "fold": 15,
    "coil_break": 9,
    "spot": 13,
    "shoe_mark": 9,
    "fleck_scale": 11,
    "rinsing_stain": 9,
    HOLE: 4,
}

_BAND_PIXELS = 1 << 17  # Rendered at a time, so that the passes over them stay in the cache.
_CLEARANCE_PX = 12
_PLACING_TRIES = 20


@dataclass(frozen=True)
class DamagedRoll:
    """A roll that prints the same dent once a turn, from `from_m` on."""

    diameter_mm: float = 420
    side: str = "top"
    across: float = 0.35
    """Where the dent lies, as a share of the strip's width."""
    from_m: float = 0
    to_m: float = math.inf

    def __post_init__(self) -> None:
        if not (10 <= self.diameter_mm < math.inf and self.side in VIEWS[:2] and 0 <= self.across <= 1):
            raise InputError(f"{self} needs 10 mm or more, the side top or bottom, and across from 0 to 1")


@dataclass(frozen=True, eq=False)
class Mark:
    """One mark on the strip. Harmless ones have the class `none`, and holes the side `both`."""

    name: str
    side: str
    row: int
    col: int
    change: np.ndarray
    """The relative change in brightness over the mark's box."""

    @property
    def box(self) -> tuple[int, int, int, int]:
        """`(row, col, height, width)`."""
        return self.row, self.col, self.change.shape[0], self.change.shape[1]

    @cached_property
    def mask(self) -> np.ndarray:
        """The mark's pixels within its box."""
        return outline(self.change)


@dataclass(frozen=True, eq=False)
class StripSimulator:
    """One coil. A pixel depends only on the settings and its place, never on how frames are cut.

    >>> strip = StripSimulator(seed=7, width_px=2048)
    >>> strip.render("top", first_row=5000, rows=256).shape
    (256, 2048)
    """

    seed: int = 0
    width_px: int = 1024
    """The width of the image. The strip fills about nine tenths of it."""
    pixel_size: PixelSize = field(default_factory=lambda: PixelSize(0.5, 0.5))
    marks_per_mpx: float = 6
    """Marks on each side, harmless ones included, in a million pixels."""
    harmless_share: float = 0.8
    """The share of marks that are no defect: drops, dust, oil and fibres."""
    mix: Mapping[str, float] = field(default_factory=DEFAULT_MIX.copy)
    """How common each class is among the other marks."""
    rolls: tuple[DamagedRoll, ...] = ()

    def __post_init__(self) -> None:
        for name, low, high in (
            ("seed", 0, math.inf),
            ("width_px", MIN_WIDTH_PX, MAX_WIDTH_PX),
            ("marks_per_mpx", 0, MAX_MARKS_PER_MPX),
            ("harmless_share", 0, 1),
        ):
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high:,}, not {getattr(self, name)}")
        if (
            set(self.mix) - set(CLASSES)
            or min(self.mix.values(), default=-1) < 0
            or not any(self.mix.values())
        ):
            raise InputError(f"mix must weigh some of {', '.join(CLASSES)}, not {dict(self.mix)}")

    @property
    def strip_width_mm(self) -> float:
        """The width of the steel."""
        return self._edges.width_px * self.pixel_size.across_mm

    def render(self, view: str, first_row: int, rows: int) -> np.ndarray:
        """`(rows, width_px)` uint8 pixels of the view `top`, `bottom` or `backlit`. Safe on any thread."""
        if view not in VIEWS or first_row < 0 or rows < 0:
            raise InputError(f"cannot render {rows} rows of '{view}' from row {first_row}; views are {VIEWS}")
        frame = np.empty((rows, self.width_px), np.uint8)
        camera = self._cameras[view]
        marks = self.marks(first_row, first_row + rows, view)
        step = _BAND_PIXELS // self.width_px
        for start in range(0, rows, step):
            top, bottom = first_row + start, first_row + min(start + step, rows)
            scene = camera.surface(top, bottom)
            for mark in marks:
                if mark.row < bottom and mark.row + len(mark.change) > top:
                    _stamp(scene, top, mark, backlit=camera.backlit)
            camera.expose(scene, top, out=frame[start : start + step])
        return frame

    def frames(
        self, view: str = "top", rows: int | None = None, frame_rows: int = 1024
    ) -> Iterator[np.ndarray]:
        """The first `rows` rows of a view, or an endless stream, in frames of `frame_rows`."""
        if frame_rows < 1:
            raise InputError(f"frame_rows must be at least 1, not {frame_rows}")
        for start in itertools.count(0, frame_rows) if rows is None else range(0, rows, frame_rows):
            yield self.render(view, start, frame_rows if rows is None else min(frame_rows, rows - start))

    def marks(self, from_row: int, to_row: int, view: str | None = None) -> list[Mark]:
        """The marks that reach into these rows, in one view or in any, from the head on."""
        sections = range(from_row // SECTION_ROWS, -(-to_row // SECTION_ROWS))
        scattered = (mark for section in sections for mark in self._section(section))
        return sorted(
            (
                mark
                for mark in itertools.chain(scattered, self._roll_marks(from_row, to_row))
                if mark.row < to_row
                and mark.row + len(mark.change) > from_row
                and (view is None or mark.side in (view, "both"))
            ),
            key=lambda mark: (mark.row, mark.col, mark.side),
        )

    def truth(self, rows: int, coil: str = "") -> pl.DataFrame:
        """Every mark in the first `rows` rows, with the leading columns of the defect table and `class`."""
        across, along = self.pixel_size.across_mm, self.pixel_size.along_mm
        records: list[tuple[object, ...]] = []
        for start in range(0, rows, SECTION_ROWS):
            for mark in self.marks(start, min(start + SECTION_ROWS, rows)):
                if mark.row < start:
                    continue
                mask = mark.mask[: rows - mark.row]
                height, width = mask.shape
                down, right = height / 2, width / 2
                left = float(self._edges.left(np.array(mark.row + down)))
                names = coil, mark.side, "", len(records) + 1
                centre = (mark.row + down) * along / 1000, (mark.col + right - left) * across
                size = height * along, width * across, int(mask.sum()) * across * along
                records.append((*names, mark.row, mark.col, height, width, *centre, *size, mark.name))
        return pl.DataFrame(records, schema={**DEFECTS, "class": pl.String}, orient="row")

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(purpose), *purpose])

    @cached_property
    def _edges(self) -> Edges:
        return Edges(self._random(0), self.width_px)

    @cached_property
    def _cameras(self) -> dict[str, Camera]:
        return {
            view: Camera(self._random(1, number), self._edges, backlit=view == "backlit")
            for number, view in enumerate(VIEWS)
        }

    @cached_property
    def _dents(self) -> list[np.ndarray]:
        return [self._paint(ROLL_MARK, self._random(2, number)) for number in range(len(self.rolls))]

    @cached_property
    def _section(self) -> Callable[[int], list[Mark]]:
        return lru_cache(16)(self._draw_section)

    def _paint(self, name: str, rng: np.random.Generator) -> np.ndarray:
        return paint(name, rng, self.pixel_size.along_mm / self.pixel_size.across_mm)

    def _roll_marks(self, from_row: int, to_row: int) -> Iterator[Mark]:
        rows_per_m = 1000 / self.pixel_size.along_mm
        for roll, dent in zip(self.rolls, self._dents, strict=True):
            period, first = math.pi * roll.diameter_mm / 1000 * rows_per_m, roll.from_m * rows_per_m
            turn = max(0, math.floor((from_row - len(dent) - first) / period))
            while (row := round(first + turn * period)) < min(to_row, roll.to_m * rows_per_m):
                col = self._edges.left(np.array(row)) + roll.across * (self._edges.width_px - dent.shape[1])
                yield Mark(ROLL_MARK, roll.side, row, int(col), dent)
                turn += 1

    def _draw_section(self, section: int) -> list[Mark]:
        """Scatter marks over both sides, clear of the edges and, so that truth is plain, of each other."""
        rng, top = self._random(3, section), section * SECTION_ROWS
        weights = np.array(list(self.mix.values())) * (1 - self.harmless_share) / sum(self.mix.values())
        count = rng.poisson(2 * self.marks_per_mpx * SECTION_ROWS * self.width_px / 1e6)
        names = rng.choice([*self.mix, NO_DEFECT], count, p=[*weights, self.harmless_share])
        lefts = self._edges.left(np.arange(top, top + SECTION_ROWS))
        first_col = math.ceil(lefts.max()) + _CLEARANCE_PX
        room = int(lefts.min() + self._edges.width_px) - _CLEARANCE_PX - first_col
        placed = list(self._roll_marks(top, top + SECTION_ROWS))
        printed = len(placed)
        for name in names.tolist():
            change = self._paint(name, rng)
            if change.shape[1] >= room:
                continue
            side = "both" if name == HOLE else VIEWS[rng.integers(2)]
            for _ in range(_PLACING_TRIES):
                row, col = rng.integers(0, (SECTION_ROWS - len(change), room - change.shape[1])).tolist()
                mark = Mark(name, side, top + row, first_col + col, change)
                if not any(_crowds(mark, other) for other in placed):
                    placed.append(mark)
                    break
        return placed[printed:]


def _crowds(a: Mark, b: Mark) -> bool:
    return (
        -a.change.shape[1] - _CLEARANCE_PX < a.col - b.col < b.change.shape[1] + _CLEARANCE_PX
        and -len(a.change) - _CLEARANCE_PX < a.row - b.row < len(b.change) + _CLEARANCE_PX
        and (a.side == b.side or "both" in (a.side, b.side))
    )


def _stamp(scene: np.ndarray, top: int, mark: Mark, *, backlit: bool) -> None:
    """Apply the part of a mark that falls in a band of the scene, whose first row is `top`."""
    change = mark.change[max(top - mark.row, 0) : top + len(scene) - mark.row]
    patch = scene[max(mark.row - top, 0) :][: len(change), mark.col : mark.col + change.shape[1]]
    if backlit:
        patch[change == OPEN] = 1
    else:
        patch *= 1 + change
