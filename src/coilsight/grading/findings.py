"""The reason behind a verdict: the rule, the value, the limit, the place and the defects."""

import numpy as np
import polars as pl

from coilsight.grading.checks import Check, beyond
from coilsight.grading.filters import OneOf, select
from coilsight.grading.joins import some
from coilsight.grading.measures import KINDS, Measure, Reading
from coilsight.grading.sets import STRIP_POSITION, DefectSets, Ints, Mask, offsets_of
from coilsight.grading.wording import describe, figure

FINDINGS = pl.Schema(
    {
        "coil": pl.Int64,
        "rule": pl.String,
        "status": pl.String,
        "measure": pl.String,
        "value": pl.Float64,
        "limit": pl.Float64,
        "from_m": pl.Float64,
        "to_m": pl.Float64,
        "rows": pl.List(pl.Int64),
        "reason": pl.String,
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
    span = figure(first) if first == last else f"{figure(first)} to {figure(last)}"
    if sets.position != STRIP_POSITION:
        return None, None, f" at {sets.position[0]} {span}"
    return first, last, f" at {span} m"


def _broken_words(reading: Reading, coil: int, too_high: bool) -> str:
    value = reading.low[coil] if too_high else reading.high[coil]
    exact = reading.low[coil] == reading.high[coil]
    return ("" if exact else "at least " if too_high else "at most ") + figure(value)


def explain(name: str, cause: Check, coils: Mask, sets: DefectSets, surely: bool) -> pl.DataFrame:
    """A finding for each of `coils`, on which the measured rule `cause` is broken or, if not `surely`, open."""
    rule, reading = cause.rule, cause.reading
    assert reading is not None
    measure, words = rule.taken, describe(rule.taken, sets.position)
    too_high = beyond(reading.low if surely else reading.high, rule.max, 1)
    if surely:
        rows, offsets = _offenders(reading.rows, sets, coils)
    else:
        members = select(measure.where, sets)[1]
        lacking = unknowns(measure, sets, members)
        rows, offsets = _offenders(np.flatnonzero(members), sets, coils)
    numbers = sets.table["defect"] if "defect" in sets.table.columns else None
    found = []
    for coil in np.flatnonzero(coils).tolist():
        own = rows[offsets[coil] : offsets[coil + 1]]
        limit = (rule.max if too_high[coil] else rule.min) or 0.0
        bound = f"{'max' if too_high[coil] else 'min'} {figure(limit)}"
        first, last, place = _place(sets, own)
        table_rows = sets.table_rows[own]
        if surely:
            value = reading.low[coil] if too_high[coil] else reading.high[coil]
            reason = f"{words} is {_broken_words(reading, coil, too_high[coil])} ({bound}){place}"
            if numbers is not None and len(own):
                listed = some(numbers.gather(table_rows).sort().to_list())
                reason += f", defect{'s' * (len(own) > 1)} {listed}"
        else:
            value = reading.value[coil]
            unknown = [what for what, where in lacking.items() if where[coil]]
            why = (
                "not all of the strip was seen"
                if reading.low[coil] == reading.high[coil]
                else "the search stopped early"
            )
            why = f"{' and '.join(unknown)} {'are' if len(unknown) > 1 else 'is'} unknown" if unknown else why
            reason = f"{words} may be past its limit ({bound}), as {why}"
        reason = f"{name}: {reason}" if name else reason
        status = "broken" if surely else "open"
        found.append(
            (coil, name or words, status, words, value, limit, first, last, table_rows.tolist(), reason)
        )
    return pl.DataFrame(found, schema=FINDINGS, orient="row").fill_nan(None)
