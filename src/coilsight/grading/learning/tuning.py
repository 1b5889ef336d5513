"""Fitting one rule's measure and limit to the coils that it alone decides."""

import math
from typing import NamedTuple

import numpy as np

from coilsight.grading.filters import Bound, Filter, OneOf, select
from coilsight.grading.learning.examples import Examples
from coilsight.grading.learning.limits import EXPLORE, best_cut, loss, roundest, tally
from coilsight.grading.learning.vocabulary import Knob, Vocabulary, plain_values
from coilsight.grading.measures import KINDS, Measure
from coilsight.grading.sets import DefectSets, Floats, Mask

COARSE_STEPS = (1, 0.45, 0.2, 0.09)
FINE_STEPS = (*COARSE_STEPS, 0.04, 0.018, 0.008, 0.003)
"""The steps by which a number is moved, as shares of its scale."""
_STRETCHES = (1, 0.72, 1.3, 0.86, 1.14)
"""Each pass over the numbers stretches the steps differently, so that it tries new places."""
_EPSILON = 1e-9


class Limit(NamedTuple):
    """A coil breaks it if `sign * value > sign * limit`."""

    measure: Measure
    sign: int
    limit: float
    loss: float = math.inf
    """With the measure's price, on the coils that it was last fitted to."""

    def broken(self, sets: DefectSets) -> Mask:
        return self.sign * plain_values(self.measure, sets) > self.sign * self.limit + 1e-9 * abs(self.limit)


def _least(limits: list[Limit]) -> Limit:
    return min(limits, key=lambda limit: limit.loss)


class Tuner:
    """Scores and improves measures on the `free` coils. `fails` says what becomes of the others."""

    def __init__(
        self, words: Vocabulary, examples: Examples, free: Mask, fails: Mask, mode: int, priced: bool = True
    ) -> None:
        self.words, self.mode, self.miss_cost, self.priced = words, mode, examples.miss_cost, priced
        # With the bad coils first, their values are a slice.
        self.coils = np.concatenate(
            [np.flatnonzero(free & examples.failed), np.flatnonzero(free & ~examples.failed)]
        )
        self.sets, self.bad = examples.sets.subset(self.coils), int((free & examples.failed).sum())
        fixed = ~free & (mode != EXPLORE)
        self.others = tally(fails[fixed], examples.failed[fixed])
        self._narrow: dict[Filter, DefectSets] = {(): self.sets}
        self._cuts: dict[tuple[Measure, int], tuple[float, float, float]] = {}
        self.idle = loss(
            tally((fails & fixed)[free | fixed], examples.failed[free | fixed]), mode, self.miss_cost
        )
        """The loss if no free coil is failed."""

    def _values(self, measure: Measure) -> Floats:
        """Conditions on text seldom change, so the rows that meet them are kept."""
        texts = tuple(part for part in measure.where if isinstance(part, OneOf))
        if texts not in self._narrow:
            self._narrow[texts] = self.sets.keep(select(texts, self.sets)[0])
        bounds = tuple(part for part in measure.where if isinstance(part, Bound))
        return plain_values(measure._replace(where=bounds), self._narrow[texts])

    def _cut(self, measure: Measure, sign: int, values: Floats | None = None) -> tuple[float, float, float]:
        if (measure, sign) not in self._cuts:
            signed = np.fmax(sign * (self._values(measure) if values is None else values), -np.inf)
            bad, good = np.sort(signed[: self.bad]), np.sort(signed[self.bad :])
            self._cuts[measure, sign] = best_cut(bad, good, self.others, self.mode, self.miss_cost)
        return self._cuts[measure, sign]

    def fit(self, measure: Measure, sign: int, values: Floats | None = None) -> Limit:
        """The best limit on a measure. `values` are its values on `coils`, if they are known."""
        least, below, above = self._cut(measure, sign, values)
        if above == math.inf:
            limit = math.inf
        elif below == -math.inf:
            limit = above - (1 if KINDS[measure.kind].whole else 1e-3 * abs(above) + _EPSILON)
        else:
            limit = (below + above - 1) // 2 if KINDS[measure.kind].whole else (below + above) / 2
        return Limit(measure, sign, sign * limit, least + self.priced * self.words.price(measure, sign))

    def tune(
        self, rule: Limit, steps: tuple[float, ...] = FINE_STEPS, passes: int = len(_STRETCHES)
    ) -> Limit:
        """Move each of the measure's numbers in turn, by ever smaller steps, while that helps."""
        best = self.fit(rule.measure, rule.sign)
        for stretch in _STRETCHES[:passes]:
            before = best.loss
            for place in range(len(self.words.knobs(best.measure))):
                knob = self.words.knobs(best.measure)[place]
                value = knob.value
                for step in steps:
                    for new in (value + stretch * step * knob.scale, value - stretch * step * knob.scale):
                        if (
                            knob.least < new <= knob.most
                            and (tried := self.fit(knob.turn(new), rule.sign)).loss < best.loss - _EPSILON
                        ):
                            best, value = tried, new
                            break
            if best.loss > before - _EPSILON and (steps is COARSE_STEPS or stretch != _STRETCHES[0]):
                break
        return best

    def grow(self, rule: Limit, steps: tuple[float, ...] = FINE_STEPS) -> Limit:
        """Add, change and drop conditions, one at a time, while each pays its price."""
        best = self.tune(rule, steps)
        while True:
            found: dict[object, Limit] = {}
            for measure in self.words.neighbours(best.measure, best.sign, self.sets):
                shape = (
                    measure.kind,
                    measure.window < math.inf,
                    tuple(part[:2] for part in measure.all_conditions),
                )
                found[shape] = _least(
                    [
                        self.fit(
                            measure, 1 if measure.kind == "count" and measure.window < math.inf else best.sign
                        ),
                        *([found[shape]] if shape in found else []),
                    ]
                )
            ranked = sorted(found.values(), key=lambda each: each.loss)
            counts = [each for each in ranked if each.measure.kind == "count"]
            hopeful = ranked[: 1 if KINDS[best.measure.kind].spatial else 3] + counts[:2]
            tuned = _least([best, *(self.tune(each, COARSE_STEPS, 1) for each in hopeful)])
            if tuned.loss > best.loss - _EPSILON:
                return best
            best = self.tune(tuned, steps)

    def _edge(self, knob: Knob, rule: Limit, direction: int) -> float:
        """How far a number can move one way before the rule gets worse."""

        def holds(value: float) -> bool:
            return (
                knob.least < value <= knob.most
                and self.fit(knob.turn(value), rule.sign).loss <= rule.loss + _EPSILON
            )

        inside, outside = 0.0, 1e-3 * knob.scale
        while outside < 4 * knob.scale and holds(knob.value + direction * outside):
            inside, outside = outside, 4 * outside
        for _ in range(4):
            middle = (inside + outside) / 2
            inside, outside = (
                (middle, outside) if holds(knob.value + direction * middle) else (inside, middle)
            )
        return knob.value + direction * inside

    def centre(self, rule: Limit) -> Limit:
        """Put each number, then the limit, on a round value in the middle of the range that does equally well."""
        best = self.fit(rule.measure, rule.sign)
        for place in range(len(self.words.knobs(best.measure))):
            knob = self.words.knobs(best.measure)[place]
            if knob.value in (0, 1):  # An origin or a plain weight is as round as can be.
                continue
            low, high = self._edge(knob, best, -1), self._edge(knob, best, 1)
            choices = [roundest(low, high), *(float(f"{knob.value:.{digits}g}") for digits in range(3, 9))]
            tries = (self.fit(knob.turn(value), best.sign) for value in choices)
            best = next((tried for tried in tries if tried.loss <= best.loss + _EPSILON), best)
        _, below, above = self._cut(best.measure, best.sign)
        if KINDS[best.measure.kind].whole or math.isinf(above - below):
            return best
        return best._replace(limit=best.sign * roundest(below, above))
