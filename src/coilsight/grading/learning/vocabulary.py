"""The measures that a search starts from, and the steps that lead from one measure to its neighbours.

Everything is scaled by the defects at hand: no column name, size or limit is assumed.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from coilsight.grading.filters import Bound, Filter, OneOf, select
from coilsight.grading.learning.examples import Examples
from coilsight.grading.learning.limits import roundest
from coilsight.grading.measures import KINDS, Measure, Quantity, value_of
from coilsight.grading.sets import SIZE_COLUMNS, STRIP_POSITION, DefectSets, Floats

_LOWER_BOUNDS = (0.15, 0.4, 0.7, 0.9, 0.98)
"""The quantiles at which a new lower bound is tried; upper bounds mirror them."""
_RADII = 10
_CROWDED = 7
"""Radii are tried until the typical coil has a cluster of this many."""
_MOST_CONDITIONS = 3
_SAMPLE = 2000


class Knob(NamedTuple):
    """A number in a measure that can be tuned, in steps of up to `scale`."""

    value: float
    scale: float
    turn: Callable[[float], Measure]
    least: float = -math.inf
    most: float = math.inf


def _near(value: float, share: float = 0.15) -> float:
    return roundest(value * (1 - share), value * (1 + share))


def _swapped(items: tuple, place: int, *new: object) -> tuple:
    return (*items[:place], *new, *items[place + 1 :])


def _with_field(measure: Measure, name: str, value: Any) -> Measure:
    return measure._replace(**{name: value})


def _with_condition(measure: Measure, place: int, where: Filter) -> Measure:
    return measure._replace(conditions=_swapped(measure.conditions, place, where))


def _with_bound(put: Callable[[Filter], Measure], where: Filter, place: int, value: float) -> Measure:
    return put(_swapped(where, place, Bound(where[place].column, str(where[place][1]), value)))


def _with_term(measure: Measure, place: int, number: float) -> Measure:
    terms = measure.of.terms
    return measure._replace(of=measure.of._replace(terms=_swapped(terms, place, (terms[place][0], number))))


def _filters(measure: Measure) -> Iterator[tuple[Filter, Callable[[Filter], Measure]]]:
    """Each filter of a measure, and how to put another in its place."""
    yield measure.where, partial(_with_field, measure, "where")
    for place, condition in enumerate(measure.conditions):
        yield condition, partial(_with_condition, measure, place)


def plain_values(measure: Measure, sets: DefectSets) -> Floats:
    """A measure's values on sets that have no empty cells."""
    return value_of(measure, sets, select(measure.where, sets)[0])


class Vocabulary:
    """What can be said about the defects of these examples."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.sets = examples, examples.sets
        self.texts = {name: values for name, values in examples.columns.texts.items() if len(values) > 1}
        self.on_strip = self.sets.position == STRIP_POSITION
        self.values = [
            name for name in examples.columns.numbers if not (self.on_strip and name in STRIP_POSITION)
        ]
        marked = np.diff(self.sets.offsets) > 0
        self.has_length = self.on_strip and not np.isnan(self.sets.length_m[marked]).any()
        self.has_width = self.on_strip and not np.isnan(self.sets.width_mm[marked]).any()
        self.bounded = (
            examples.columns.numbers + ["from_edge_mm"] * self.has_width + ["from_tail_m"] * self.has_length
        )
        self.sizes = [name for name in self.values if name in SIZE_COLUMNS]
        self._spread = {name: self._centre_and_spread(name) for name in self.bounded}

    def _centre_and_spread(self, name: str) -> tuple[float, float]:
        values = self.sets.numbers(name)[:: 1 + len(self.sets.rows) // _SAMPLE]
        low, middle, high = np.quantile(values, [0.1, 0.5, 0.9]) if len(values) else (0, 0, 0)
        return float(middle), float((high - low) / 3 or (values.std() if len(values) else 0) or 1)

    @cached_property
    def windows(self) -> list[float]:
        if not self.on_strip or not len(self.sets.rows):
            return []
        reach = float(np.quantile(self.sets.numbers("down_m"), 0.9))
        return [_near(reach / parts) for parts in (4, 10, 25, 70, 200)] if reach > 0 else []

    @cached_property
    def radii(self) -> list[float]:
        """From the closest pairs that coils have, up to where most coils are crowded."""
        if not self.sets.position:
            return []
        sets = self.examples.sample(200).sets
        spacings = plain_values(Measure("spacing"), sets)
        if not (spacings > 0).any():
            return []
        low = high = float(np.quantile(spacings[spacings > 0], 0.1))
        crowded = np.minimum(_CROWDED, 0.45 * np.diff(sets.offsets) + 2)
        for _ in range(30):
            high *= 1.5
            if (
                np.mean(
                    plain_values(Measure("cluster", radius=high), sets)
                    >= np.minimum(crowded, np.diff(sets.offsets))
                )
                > 0.7
            ):
                break
        if self.on_strip:  # A circle that is wider than the strip is a window in disguise.
            high = min(high, float(np.ptp(sets.numbers("cross_mm"))) or high)
            low = min(low, high)
        return sorted({_near(float(radius), 0.08) for radius in np.geomspace(low, high, _RADII)})

    def _quantities(self) -> Iterator[Quantity]:
        yield from map(Quantity.column, self.values)
        if self.sets.position and not self.on_strip and len(self.sets.rows):
            ends = {name: np.quantile(self.sets.numbers(name), [0.001, 0.999]) for name in self.sets.position}
            reach = {name: (high - low) / 40 for name, (low, high) in ends.items()}
            centre = (
                (name, roundest(ends[name].mean() - each, ends[name].mean() + each))
                for name, each in reach.items()
            )
            yield Quantity(tuple((name, float(at)) for name, at in centre), distance=True)

    def _spatial(self, where: Filter) -> Iterator[Measure]:
        if self.radii:
            yield Measure("spacing", where)
        for radius in self.radii:
            yield Measure("cluster", where, radius=radius)
        if not where:
            for radius in self.radii[1:]:
                yield from (Measure("clusters", radius=radius, min_size=size) for size in (2, 3, 4))
                yield from (Measure("chain", step=radius, tolerance=_near(radius / part)) for part in (4, 10))

    def seeds(self) -> list[Measure]:
        """Every kind of measure, on all defects and on each value of a text column."""
        seeds = []
        for where in [
            (),
            *((OneOf(name, (value,)),) for name, values in self.texts.items() for value in values),
        ]:
            seeds += [Measure("count", where, window=window) for window in (math.inf, *self.windows)]
            if self.has_length:
                seeds += [Measure("density", where, per=per) for per in ("m", "m2")[: 1 + self.has_width]]
                seeds += [Measure("affected", where)] * ("length_mm" in self.values)
            for of in map(Quantity.column, self.sizes or self.values[:8]) if where else self._quantities():
                seeds += [Measure(kind, where, of) for kind in ("sum", "mean", "max", "min")]
                seeds += [Measure("top_sum", where, of, k=k) for k in (2, 3)]
            seeds += self._spatial(where)
        return seeds

    def weighted_sum(self) -> list[Measure]:
        """The sum of several columns that best tells the verdicts apart, as a score of demerits does."""
        from sklearn.linear_model import LogisticRegression

        failed = self.examples.failed
        if not 2 <= len(self.values) <= 12 or failed.all() or not failed.any():
            return []
        sums = np.column_stack(
            [plain_values(Measure("sum", of=Quantity.column(name)), self.sets) for name in self.values]
        )
        spread = sums.std(axis=0) + 1e-12
        fitted = LogisticRegression(C=1e3, solver="newton-cholesky").fit(
            (sums - sums.mean(axis=0)) / spread, failed
        )
        strength = fitted.coef_[0]
        strongest = int(np.abs(strength).argmax())
        used = np.flatnonzero(np.abs(strength) > 0.1 * abs(strength[strongest]))
        weights = strength / spread / (strength / spread + 1e-300)[strongest]
        terms = tuple((self.values[place], float(f"{weights[place]:.3g}")) for place in used)
        return [Measure("sum", of=Quantity(terms))] * (len(terms) > 1)

    def price(self, measure: Measure, sign: int) -> float:
        """What a rule must add to the log likelihood to be worth stating: roughly the log of the choices made."""
        column = math.log(1 + len(self.bounded))
        kind = KINDS[measure.kind]
        price = (
            5.0
            + 2.0 * (sign != (kind.trend or sign))
            + 1.5 * (measure.kind != "count")
            + 1.5 * (not kind.whole)
        )
        if measure.of.terms:
            price += column + 1.5 * (len(measure.of.terms) - 1)
        for part in measure.all_conditions:
            price += (
                column + 2
                if isinstance(part, Bound)
                else len(part.values) * math.log(1 + len(self.texts[part.column]))
            )
        lengths = (measure.window < math.inf) + (measure.radius > 0) + 2 * (measure.step > 0)
        return price + 2.0 * lengths + (measure.k > 0) + (measure.min_size > 0) + len(measure.conditions)

    def knobs(self, measure: Measure) -> list[Knob]:
        """The measure's numbers, in an order that turning them does not change."""
        knobs, of, longest = [], measure.of, 1.5 * max(self.radii, default=0)
        lengths = {"radius": longest, "step": longest, "tolerance": measure.step, "window": math.inf}
        for name, most in lengths.items():
            if 0 < (value := getattr(measure, name)) < math.inf:
                knobs.append(Knob(value, 0.4 * value, partial(_with_field, measure, name), 0, most))
        for where, put in _filters(measure):
            for place, part in enumerate(where):
                if isinstance(part, Bound):
                    centre, spread = self._spread[part.column]
                    scale = 0.6 * max(spread, abs(part.value - centre) / 2)
                    least = 0 if part.column in ("from_edge_mm", "from_tail_m", "down_m") else -math.inf
                    knobs.append(Knob(part.value, scale, partial(_with_bound, put, where, place), least))
        for place, (name, number) in enumerate(of.terms if len(of.terms) > 1 or of.distance else ()):
            scale = 0.4 * (self._spread[name][1] if of.distance else abs(number))
            knobs.append(Knob(number, scale, partial(_with_term, measure, place)))
        return knobs

    def simpler(self, measure: Measure) -> Iterator[Measure]:
        """The measure with one thing left out."""
        for where, put in _filters(measure):
            for place, part in enumerate(where):
                yield put(_swapped(where, place))
                if isinstance(part, OneOf) and len(part.values) > 1:
                    for at in range(len(part.values)):
                        yield put(_swapped(where, place, part._replace(values=_swapped(part.values, at))))
        if measure.window < math.inf:
            yield measure._replace(window=math.inf)
        if len(measure.conditions) > 2:
            for place in range(len(measure.conditions)):
                yield measure._replace(conditions=_swapped(measure.conditions, place))
        if measure.kind != "count":
            for condition in measure.conditions or [()]:
                yield Measure("count", measure.where + condition, window=measure.window)

    def _narrowed(
        self, where: Filter, outer: Filter, sets: DefectSets, quantiles: tuple[float, ...]
    ) -> Iterator[Filter]:
        """The filter with one more condition, or one more value in a condition."""
        rows = np.flatnonzero(select(outer + where, sets)[0])
        rows = rows[:: 1 + len(rows) // _SAMPLE]
        taken = {(part.column, part.is_lower) for part in outer + where if isinstance(part, Bound)}
        for name in self.bounded if len(rows) else ():
            values = np.sort(sets.numbers(name)[rows])
            for relation, ordered in (("above", values), ("at_most", values[::-1])):
                if (name, relation == "above") not in taken:
                    cuts = dict.fromkeys(float(ordered[int(share * len(rows))]) for share in quantiles)
                    yield from (
                        (*where, Bound(name, relation, cut))
                        for cut in cuts
                        if cut > 0 or name not in SIZE_COLUMNS
                    )
        listed = {part.column: place for place, part in enumerate(where) if isinstance(part, OneOf)}
        for name, names in self.texts.items():
            for value in names:
                if name not in listed:
                    yield (*where, OneOf(name, (value,)))
                elif isinstance(part := where[listed[name]], OneOf) and value not in part.values:
                    yield _swapped(
                        where, listed[name], OneOf(name, tuple(sorted([*map(str, part.values), value])))
                    )

    def neighbours(self, measure: Measure, sign: int, sets: DefectSets) -> Iterator[Measure]:
        """Measures one step away, with new bounds placed among the defects of `sets`."""
        kind, where = KINDS[measure.kind], measure.where
        yield from self.simpler(measure)
        quantiles = _LOWER_BOUNDS[1:2] if kind.spatial else _LOWER_BOUNDS
        for own, put in _filters(measure):
            yield from map(put, self._narrowed(own, () if own is where else where, sets, quantiles))
        for name in ("k", "min_size"):
            if value := getattr(measure, name):
                yield from (_with_field(measure, name, new) for new in (value - 1, value + 1) if new > 1)
        if measure.conditions:
            return
        if sign > 0 or kind.trend < 0:
            yield from (Measure("count", where, window=window) for window in self.windows)
        if kind.spatial:
            return
        if sign > 0 and measure.kind in ("sum", "top_sum", "affected"):
            yield from (measure._replace(window=window) for window in self.windows)
        for of in map(Quantity.column, self.sizes):
            yield from (Measure(other, where, of, measure.window) for other in ("sum", "mean"))
        if self.has_length and measure.window == math.inf:
            yield from (Measure("density", where, per=per) for per in ("m", "m2")[: 1 + self.has_width])
        if where and not measure.of.terms:
            yield from (Measure("cluster", where, radius=radius) for radius in self.radii[::2])

    def split(self, measure: Measure, limit: float) -> list[Measure]:
        """A count of one or two as a need for different defects, each of which can then get its own bounds."""
        bounds = tuple(part for part in measure.where if isinstance(part, Bound))
        shared = tuple(part for part in measure.where if not isinstance(part, Bound))
        if measure.kind != "count" or not measure.where or not 0 <= limit < _MOST_CONDITIONS:
            return []
        needed = int(limit) + 1
        if not bounds:
            shared, bounds = (), shared
        forms = [(bounds,) * needed] * (needed > 1) + [(*(bounds,) * needed, ())] * (
            needed < _MOST_CONDITIONS
        )
        return [Measure("distinct", shared, window=measure.window, conditions=form) for form in forms]
