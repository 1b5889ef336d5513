"""Placing defects on their coils: positions that cannot be right, and strip that is cropped."""

from dataclasses import dataclass, replace

import numpy as np

from coilsight.grading.holes import join_sightings
from coilsight.grading.sets import DefectSets, Floats, Ints, Mask
from coilsight.grading.spec import Ignore
from coilsight.grading.wording import figure
from coilsight.schema import NO_DEFECT

_AXES = (("down_m", "length_mm", 1000.0), ("cross_mm", "width_mm", 1.0))
"""Each position column, the size along it, and how many of the size's units make one of its own."""
_LEAST_SYSTEMATIC = 4


@dataclass(frozen=True)
class Placed:
    """The candidates that are left after cropping, those of the class `none` among them."""

    sets: DefectSets
    ignored: Ints
    """How many real defects each coil lost to cropping."""
    doubts: dict[int, list[str]]
    warnings: list[str]


def is_real(sets: DefectSets) -> Mask:
    """The rows that are not of the class `none`."""
    codes, names = sets.labels("class")
    return codes != names.index(NO_DEFECT) if NO_DEFECT in names else np.ones(len(codes), bool)


def _half_size(sets: DefectSets, column: str, per_unit: float) -> Floats:
    if column not in sets.table.columns:
        return np.zeros(len(sets.rows))
    return sets.numbers(column) / (2 * per_unit)


def _looks_like_metres(cross_mm: Floats, width_mm: Floats) -> bool:
    """Whether many different positions all lie in the first thousandth of the width, where they would be cropped."""
    return not (cross_mm > width_mm / 1000).any() and (
        len(np.unique(cross_mm[(cross_mm > 0) & (width_mm > 0)])) >= _LEAST_SYSTEMATIC
    )


def place(sets: DefectSets, ignore: Ignore, running: bool = False) -> Placed:
    """Forget positions that lie outside their coil, and drop the defects that lie wholly in cropped strip.

    A defect that may or may not be cropped stays, marked as doubtful. On a coil that is still `running`, so do
    those near its present end. Of what is left, a hole that several cameras saw becomes one row.
    """
    doubts: dict[int, list[str]] = {}
    warnings = []
    dropped, doubtful = np.zeros((2, len(sets.rows)), bool)
    margins = (ignore.head_m, ignore.tail_m), (ignore.edge_mm, ignore.edge_mm)
    for (axis, size, per_unit), extents, (near, far) in zip(
        _AXES, (sets.length_m, sets.width_mm), margins, strict=True
    ):
        if axis not in sets.table.columns and not (near or far):
            continue
        centre, half = sets.numbers(axis), _half_size(sets, size, per_unit)
        extent = np.repeat(extents, np.diff(sets.offsets))
        outside = (centre < 0) | (centre > extent)
        if outside.any():
            slack = np.nan_to_num(half) + 1e-6
            outside = (centre < -slack) | (centre > extent + slack)
            stray = np.flatnonzero(outside)
            coils, first = np.unique(sets.owner[stray], return_index=True)
            for coil, row in zip(coils.tolist(), stray[first], strict=True):
                span = f"0 to {figure(extents[coil])}" if extents[coil] > 0 else "from 0"
                doubts.setdefault(coil, []).append(
                    f"{axis} {figure(centre[row])} lies outside the coil ({span})"
                )
            if len(coils) >= max(_LEAST_SYSTEMATIC, np.count_nonzero(np.diff(sets.offsets)) / 2):
                outside[:] = True
                warnings.append(
                    f"{axis} lies outside {len(coils):,} coils, so it is trusted on none; "
                    "check its unit and origin (--columns, --profile)"
                )
            centre = np.where(outside, np.nan, centre)
            sets = sets.replacing(**{axis: centre})
        if axis == "cross_mm" and _looks_like_metres(centre, extent):
            warnings.append(
                f"cross_mm never exceeds {figure(np.nanmax(centre))}, as if it were in metres, so it is trusted "
                "on no coil; check its unit (--columns, --profile)"
            )
            centre = np.full(len(centre), np.nan)
            sets = sets.replacing(cross_mm=centre)
        growing = running and axis == "down_m"
        for margin, distance, settled in ((near, centre, True), (far, extent - centre, not growing)):
            if margin:
                inside = distance + half <= margin + 1e-9
                if settled:
                    dropped |= inside
                    inside = np.isnan(distance + half)
                doubtful |= (inside | np.isnan(distance + half)) & ~(distance > margin + 1e-9)
    doubtful &= ~dropped
    sets = replace(sets.doubting(doubtful), cropped=(ignore.head_m, ignore.tail_m, ignore.edge_mm))
    ignored = np.zeros(len(sets), np.int64)
    if dropped.any():
        sets, ignored = sets.keep(~dropped), sets.count(dropped & is_real(sets))
    return Placed(join_sightings(sets), ignored, doubts, warnings)
