"""The reason behind a verdict: the rule, the value, the limit, the place and the defects."""

import numpy as np
import polars as pl

from coilsight.grading.checks import Check, beyond
from coilsight.grading.filters import OneOf, select
from coilsight.grading.joins import some
from coilsight.grading.measures import KINDS, Measure
from coilsight.grading.sets import STRIP_POSITION, DefectSets, Ints, Mask, offsets_of
from coilsight.grading.wording import describe, figure

FINDINGS = pl.Schema(
    {
        "coil": pl.Int64(),
        "rule": pl.String(),
        "status": pl.String(),
        "measure": pl.String(),
        "value": pl.Float64(),
        "limit": pl.Float64(),
        "from_m": pl.Float64(),
        "to_m": pl.Float64(),
        "rows": pl.List(pl.Int64()),
        "reason": pl.String(),
    }
)
"""`status` is `broken` or `open`; `rows` are the offenders' places in the defect table, from 0."""


def unknowns(measure: Measure, sets: DefectSets, rows: Mask) -> dict[str, Mask]:
    """For each thing that the measure needs of `rows` or of their coil, the coils on which it is unknown."""
    texts = {part.column for part in measure.all_conditions if isinstance(part, OneOf) and part.is_text}
    empty = {
        name: sets.labels(name).codes < 0 if name in texts else np.isnan(sets.numbers(name))
        for name in measure.columns(sets.position)
    }
    if KINDS[measure.kind].spatial:
        empty["side"] = sets.faces == 0
    lacking = {name: sets.count(rows & cells) > 0 for name, cells in empty.items()}
    sized = measure.kind in ("density", "affected")
    no_length, no_width = np.isnan(sets.length_m), np.isnan(sets.width_mm)
    if sized:
        lacking["the coil's length"] = no_length
        lacking["the coil's width"] = no_width & (measure.kind == "density" and measure.per == "m2")
    if sets.doubtful is not None:
        doubtful = sets.count(rows & sets.doubtful) > 0
        unsized = no_length & (sets.cropped[1] > 0) | no_width & (sets.cropped[2] > 0)
        lacking["the coil's size, and so what is cropped,"] = doubtful & unsized
        lacking["whether a defect lies in cropped strip"] = doubtful & ~unsized
    return lacking


def _offenders(rows: Ints, sets: DefectSets, coils: Mask) -> tuple[Ints, Ints]:
    rows = rows[coils[sets.owner[rows]]]
    return rows, offsets_of(np.bincount(sets.owner[rows], minlength=len(sets)))


def _place(sets: DefectSets, rows: Ints) -> tuple[float | None, float | None, str]:
    """The stretch that the rows span, and that in words."""
    if not sets.position or not len(rows):
        return None, None, ""
    along = sets.numbers(sets.position[0])[rows]
    first, last = float(np.fmin.reduce(along)), float(np.fmax.reduce(along))
    if np.isnan(first):
        return None, None, ""
    on_strip = sets.position == STRIP_POSITION
    span = " to ".join(dict.fromkeys(figure(round(end, 3) if on_strip else end) for end in (first, last)))
    return (first, last, f" at {span} m") if on_strip else (None, None, f" at {sets.position[0]} {span}")


def _broken_words(sets: DefectSets, rows: Ints, value: str, bound: str, place: str) -> str:
    words = f"is {value} ({bound}){place}"
    if "defect" in sets.table.columns and len(rows):
        numbers = sets.table["defect"].gather(sets.in_table(rows)).sort()
        words += f", defect{'s' * (len(rows) > 1)} {some(numbers)}"
    return words


def _open_words(unknown: list[str], exact: bool, bound: str) -> str:
    if unknown:
        why = f"{' and '.join(unknown)} {'are' if len(unknown) > 1 else 'is'} unknown"
    else:
        why = "not all of the strip was seen" if exact else "the search stopped early"
    return f"may be past its limit ({bound}), as {why}"


def explain(name: str, cause: Check, coils: Mask, sets: DefectSets, surely: bool) -> pl.DataFrame:
    """A finding for each of `coils`, on which the measured rule `cause` is broken or, if not `surely`, open."""
    rule, reading = cause.rule, cause.reading
    assert reading is not None
    words, rows = describe(rule.taken, sets.position), reading.rows
    too_high = beyond(reading.low if surely else reading.high, rule.max, 1)
    values = np.where(too_high, reading.low, reading.high) if surely else reading.value
    if not surely:
        members = select(rule.taken.where, sets)[1]
        lacking, rows = unknowns(rule.taken, sets, members), np.flatnonzero(members)
    rows, offsets = _offenders(rows, sets, coils)
    found: list[tuple[object, ...]] = []
    for coil in np.flatnonzero(coils).tolist():
        own, exact = rows[offsets[coil] : offsets[coil + 1]], reading.low[coil] == reading.high[coil]
        key, limit, hedge = (
            ("max", rule.max, "at least ") if too_high[coil] else ("min", rule.min, "at most ")
        )
        bound = f"{key} {figure(limit or 0)}"
        first, last, place = _place(sets, own)
        if surely:
            state = _broken_words(sets, own, ("" if exact else hedge) + figure(values[coil]), bound, place)
        else:
            state = _open_words([what for what, where in lacking.items() if where[coil]], exact, bound)
        reason, status = f"{name}: " * bool(name) + f"{words} {state}", "broken" if surely else "open"
        found.append((coil, name or words, status, words, values[coil], limit, first, last, [], reason))
    parts = np.split(sets.in_table(rows), offsets[:-1][coils][1:])
    listed = pl.Series([pl.Series(part) for part in parts], dtype=pl.List(pl.Int64))
    table = pl.DataFrame(found, schema=FINDINGS, orient="row").fill_nan(None)
    return table.with_columns(rows=listed)
