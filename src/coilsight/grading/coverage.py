"""Whether each coil was seen well enough to pass. Unseen is never clean."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from coilsight.grading.sets import Floats, Mask, index_in, numbers_of
from coilsight.grading.spec import Spec
from coilsight.grading.wording import figure

FACES = ("top", "bottom")

_MOST_CAMERAS = 8
"""On one side. A gap leaves at least one camera's share of the width unseen."""


@dataclass(frozen=True)
class Sight:
    """What the coil and gap tables say about the inspection."""

    doubts: dict[int, list[str]]
    """By coil, the reasons why it cannot pass."""
    assumed: Mask
    """The coils that are taken as inspected only because the caller said so."""
    unseen: dict[str, Mask]
    """For each side, the coils on which too much of it may have been missed."""


def _percent(share: float) -> str:
    return f"{figure(100 * share)}%"


def _gap_lengths(coils: pl.DataFrame, gaps: pl.DataFrame, face: str) -> tuple[Floats, Floats, Floats, Mask]:
    """For each coil: the longest gap on this side, its start, all gaps' length, and whether one has no size."""
    if "side" in gaps.columns:
        gaps = gaps.filter(pl.col("side").is_in([face, "both"]) | pl.col("side").is_null())
    owner = index_in(gaps["coil"], {coil: place for place, coil in enumerate(coils["coil"])})
    ends = numbers_of(gaps, "from_m"), numbers_of(gaps, "to_m")
    spans = pl.DataFrame({"owner": owner, "start": np.minimum(*ends), "end": np.maximum(*ends)})
    reached = pl.col("end").cum_max().shift().over("owner")
    merged = (
        spans.filter(pl.col("start").is_not_nan())
        .sort("owner", "start")
        .with_columns(apart=(pl.col("start") > reached + 1e-6).fill_null(True))
        .group_by(pl.col("apart").cum_sum())
        .agg(pl.first("owner"), pl.min("start"), size=pl.max("end") - pl.min("start"))
        .sort("size", "start", descending=[True, False])
        .group_by("owner")
        .agg(pl.first("size", "start"), total=pl.sum("size"))
    )
    longest, start, total = np.zeros((3, coils.height))
    at = merged["owner"].to_numpy()
    longest[at], start[at], total[at] = (merged[name].to_numpy() for name in ("size", "start", "total"))
    return longest, start, total, np.isin(np.arange(coils.height), owner[np.isnan(ends[0] + ends[1])])


def sight(
    coils: pl.DataFrame, gaps: pl.DataFrame | None, spec: Spec, faces: set[str], assume_inspected: bool
) -> Sight:
    """Check coverage, sides and gaps for a specification whose rules concern the sides `faces`."""
    doubts: dict[int, list[str]] = defaultdict(list)
    coverage, length = numbers_of(coils, "coverage"), numbers_of(coils, "length_m")
    sides = coils["sides"] if "sides" in coils.columns else pl.repeat("both", coils.height, eager=True)
    no_coverage, no_sides = np.isnan(coverage), sides.is_null().to_numpy()
    unknown = no_coverage | no_sides
    unseen = ~no_coverage & (coverage < spec.min_coverage - 1e-12)
    for coil in np.flatnonzero(unseen).tolist():
        doubts[coil].append(f"coverage {_percent(coverage[coil])} is below {_percent(spec.min_coverage)}")
    if not assume_inspected:
        unseen |= unknown
        for coil in np.flatnonzero(unknown).tolist():
            doubts[coil].append(
                "coverage is unknown" if no_coverage[coil] else "the inspected sides are unknown"
            )
    if spec.max_gap_m is not None:
        listed = False if gaps is None else coils["coil"].is_in(gaps["coil"].implode()).to_numpy()
        room = np.where((coverage < 1) & np.logical_not(listed), (1 - coverage) * length, 0.0)
        for coil in np.flatnonzero(~(room <= spec.max_gap_m + 1e-9)).tolist():
            doubts[coil].append(f"its gaps are not listed, and one may exceed {figure(spec.max_gap_m)} m")
    by_face = {}
    for face in FACES:
        skipped = ~sides.is_in([face, "both"]).fill_null(True).to_numpy()
        by_face[face] = unseen | skipped
        if face not in faces:
            continue
        for coil in np.flatnonzero(skipped).tolist():
            doubts[coil].append(f"the {face} side was not inspected")
        if gaps is None or gaps.is_empty():
            continue
        longest, start, total, unsized = _gap_lengths(coils, gaps, face)
        share = np.divide(total, length, out=np.full(len(total), np.nan), where=length > 0)
        allowed = 1 - spec.min_coverage + 1e-12
        short = no_coverage & assume_inspected & (unsized | (total > 0) & ~(share <= allowed))
        # A gap may span only one of several cameras, so a stated coverage stands unless the gaps rule it out.
        short |= ~unseen & (share > _MOST_CAMERAS * allowed)
        by_face[face] |= short
        for coil in np.flatnonzero(short).tolist():
            doubts[coil].append(
                f"gaps on the {face} side may leave less than {_percent(spec.min_coverage)} inspected"
            )
        if spec.max_gap_m is not None:
            for coil in np.flatnonzero(longest > spec.max_gap_m + 1e-9).tolist():
                gap = f"a gap of {figure(longest[coil])} m at {figure(start[coil])} m on the {face} side"
                doubts[coil].append(f"{gap} exceeds {figure(spec.max_gap_m)} m")
            for coil in np.flatnonzero(unsized).tolist():
                doubts[coil].append(f"a gap on the {face} side has no known length")
    return Sight(dict(doubts), unknown & assume_inspected, by_face)
