"""Checking rules: each is surely broken, surely met, or open."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from coilsight.grading.coverage import FACES
from coilsight.grading.filters import accepts
from coilsight.grading.measures import KINDS, Measure, Reading, read
from coilsight.grading.sets import DefectSets, Floats, Mask
from coilsight.grading.spec import Rule


@dataclass(frozen=True)
class Check:
    """A rule on every coil."""

    rule: Rule
    broken: Mask
    possible: Mask
    """Where it is broken or may be."""
    reading: Reading | None = None
    parts: tuple["Check", ...] = ()

    def causes(self, coils: Mask, surely: bool) -> Iterator[tuple["Check", Mask]]:
        """The measured rules that make this one broken (or open) on `coils`, each with the coils where it does."""
        coils = coils & (self.broken if surely else self.possible & ~self.broken)
        if not self.parts:
            yield self, coils
        for part in self.parts:
            yield from part.causes(coils, surely)


def faces_of(measure: Measure, default: tuple[str, ...]) -> set[str]:
    """The sides that a measure concerns: those that it names, else the specification's."""
    faces: set[str] = set()
    for condition in measure.conditions or [()]:
        where = measure.where + condition
        if any(part.column == "side" for part in where):
            faces |= {face for face in FACES if accepts(where, "side", face)} or set(FACES)
        else:
            faces |= set(FACES) if "both" in default else set(default)
    return faces


def beyond(values: Floats, limit: float | None, sign: int) -> Mask:
    """Where values are above (`sign` 1) or below (-1) a limit, by more than rounding can explain."""
    if limit is None:
        return np.zeros(len(values), bool)
    return sign * (values - limit) > 1e-9 * abs(limit)


def _final(measure: Measure, sign: int, running: bool) -> bool:
    """Whether a limit that is broken on the strip seen so far stays broken whatever the rest holds."""
    if measure.kind in ("sum", "top_sum") and not measure.of.never_negative:
        return False
    if running:
        thinned = measure.kind in ("density", "affected")
        if thinned or any(part.column == "from_tail_m" for part in measure.all_conditions):
            return False
    return KINDS[measure.kind].trend == sign or (measure.kind == "clusters" and sign > 0)


def check(
    rule: Rule,
    sets: DefectSets,
    unseen: Mapping[str, Mask] | None = None,
    sides: tuple[str, ...] = FACES,
    running: bool = False,
) -> Check:
    """Check a rule. `unseen` gives for each side the coils on which defects may have been missed."""
    if rule.parts:
        parts = tuple(check(part, sets, unseen, sides, running) for part in rule.parts)
        combine = np.all if rule.fail_if_all else np.any
        broken, possible = (
            combine([getattr(part, state) for part in parts], 0) for state in ("broken", "possible")
        )
        return Check(rule, broken, possible, parts=parts)
    measure = rule.taken
    reading = read(measure, sets, math.ceil(max(rule.max or 0, rule.min or 0)))
    partial = np.full(len(sets), running)
    if unseen:
        partial |= np.any([unseen[face] for face in faces_of(measure, sides)], axis=0)
    broken, possible = np.zeros((2, len(sets)), bool)
    measured = ~np.isnan(reading.value)
    for limit, sign, least, most in (
        (rule.max, 1, reading.low, reading.high),
        (rule.min, -1, reading.high, reading.low),
    ):
        broken |= beyond(least, limit, sign) & measured & (_final(measure, sign, running) | ~partial)
        possible |= beyond(most, limit, sign)
    return Check(rule, broken, possible | broken, reading)
