"""Learning readable rules: an OR of terms, each an AND of a few limits on measures.

The search adds, narrows, replaces and drops terms while the likelihood of the verdicts gains more than the price of
stating the change. The share of wrong verdicts is part of that likelihood, so noisier labels need more evidence.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coilsight.grading.filters import Bound
from coilsight.grading.learning.examples import Examples
from coilsight.grading.learning.limits import COST, EXPLAIN, EXPLORE, loss, tally
from coilsight.grading.learning.tuning import COARSE_STEPS, Limit, Tuner
from coilsight.grading.learning.vocabulary import Vocabulary, plain_values
from coilsight.grading.measures import KINDS, Measure
from coilsight.grading.sets import DefectSets, Floats, Mask

MAX_TERMS = 12
MAX_PARTS = 3
SEARCH_COILS = 400, 2000
"""The form of the rules is sought on a sample, smaller if coils are long; the numbers are then fitted to all."""
_BEAM = 4
_WEAK = 3.0
"""An idea that falls short of paying its price by more than this is not followed up."""

Term = tuple[Limit, ...]


@dataclass(frozen=True)
class Rules:
    """A coil fails if it breaks every limit of some term."""

    terms: tuple[Term, ...]
    seeds: tuple[Measure, ...]
    """The measures that the search started from."""

    def fails(self, sets: DefectSets) -> Mask:
        fails = np.zeros(len(sets), bool)
        for term in self.terms:
            fails |= np.all([limit.broken(sets) for limit in term], axis=0)
        return fails


def _as_count(rule: Limit) -> Limit:
    """Restate a limit on a maximum as "no defect above it", a form that can grow into "at most n"."""
    measure = rule.measure
    extreme = {"max": 1, "min": -1}.get(measure.kind) == rule.sign and not measure.of.distance
    if not extreme or math.isinf(rule.limit):
        return rule
    bound = Bound(measure.of.terms[0][0], "above" if rule.sign > 0 else "at_most", rule.limit)
    return Limit(Measure("count", (*measure.where, bound)), 1, 0, rule.loss)


class _Search:
    def __init__(self, words: Vocabulary, examples: Examples) -> None:
        self.words, self.examples = words, examples
        self._broken: dict[tuple[Measure, int, float], Mask] = {}
        self._ideas: dict[bytes, list[Limit]] = {}
        self._settled: dict[tuple[bytes, bytes, Measure], Limit] = {}

    @cached_property
    def seeds(self) -> dict[Measure, Floats]:
        return {
            seed: plain_values(seed, self.examples.sets)
            for seed in self.words.seeds() + self.words.weighted_sum()
        }

    def broken(self, term: Term) -> Mask:
        for limit in term:
            if limit[:3] not in self._broken:
                self._broken[limit[:3]] = limit.broken(self.examples.sets)
        return np.all(
            [np.ones(len(self.examples), bool), *(self._broken[limit[:3]] for limit in term)], axis=0
        )

    def fails(self, terms: list[Term]) -> Mask:
        return np.any([np.zeros(len(self.examples), bool), *map(self.broken, terms)], axis=0)

    def loss(self, terms: list[Term]) -> float:
        price = sum(self.words.price(limit.measure, limit.sign) for term in terms for limit in term)
        return loss(tally(self.fails(terms), self.examples.failed), EXPLAIN, 1.0) + price

    def _masks(self, others: list[Term], siblings: Term) -> tuple[Mask, Mask]:
        """The coils that a limit beside `siblings` decides, and those that the other terms fail."""
        fails = self.fails(others)
        return self.broken(siblings) & ~fails, fails

    def ideas(self, free: Mask) -> list[Limit]:
        """Grow the few most telling seeds, of different kinds, on the coils that are still undecided."""
        if free.tobytes() in self._ideas:
            return self._ideas[free.tobytes()]
        tuner = Tuner(self.words, self.examples, free, free, EXPLORE)
        families: dict[object, Limit] = {}
        for seed, values in self.seeds.items():
            for sign in (1, -1) if seed.window == math.inf else (1,):
                rule = tuner.fit(seed, sign, values[tuner.coils])
                family = (
                    seed.where
                    or ("of" in KINDS[seed.kind].needs and seed.kind != "max" and seed.of)
                    or seed.kind
                )
                if family not in families or rule.loss < families[family].loss:
                    families[family] = rule
        telling = (rule for rule in families.values() if rule.loss < tuner.idle + _WEAK)
        ranked = sorted(telling, key=lambda rule: rule.loss)[: 2 * _BEAM]
        tuned = sorted(
            (tuner.tune(_as_count(rule), COARSE_STEPS, 2) for rule in ranked), key=lambda rule: rule.loss
        )
        starts = {rule.measure: rule for rule in [*tuned[:_BEAM], tuner.fit(Measure("count"), 1)]}
        grown = []
        for start in starts.values():
            grown.append(tuner.grow(start, COARSE_STEPS))
            if self._flawless(tuner, grown[-1]):
                break
        else:
            counts = dict.fromkeys(
                tuner.fit(Measure("count", rule.measure.where), 1) for rule in grown if rule.loss < tuner.idle
            )
            splits = [
                Limit(each, 1, 0) for rule in counts for each in self.words.split(rule.measure, rule.limit)
            ]
            tuned = sorted(
                (tuner.tune(split, COARSE_STEPS, 2) for split in splits), key=lambda rule: rule.loss
            )
            grown += [tuner.grow(rule, COARSE_STEPS) for rule in tuned[:2]]
        found = {
            rule.measure: rule
            for rule in sorted(grown, key=lambda rule: rule.loss)
            if not math.isinf(rule.limit)
        }
        return self._ideas.setdefault(free.tobytes(), list(found.values()))

    def _flawless(self, tuner: Tuner, rule: Limit) -> bool:
        return bool((self.broken((rule,)) == self.examples.failed)[tuner.coils].all())

    def settle(self, rule: Limit, others: list[Term], siblings: Term) -> Limit:
        """The best form of a limit in its place among the others."""
        free, fails = self._masks(others, siblings)
        place = free.tobytes(), fails.tobytes()
        if (*place, rule.measure) not in self._settled:
            tuner = Tuner(self.words, self.examples, free, fails, EXPLAIN)
            best = tuner.grow(rule)
            for measure in self.words.split(best.measure, best.limit) if best.sign > 0 else ():
                if (split := tuner.tune(Limit(measure, 1, 0), COARSE_STEPS, 2)).loss < best.loss + _WEAK:
                    best = min(best, tuner.grow(split), key=lambda each: each.loss)
            self._settled[(*place, rule.measure)] = self._settled[(*place, best.measure)] = best
        return self._settled[(*place, rule.measure)]

    def extended(self, others: list[Term], siblings: Term = ()) -> list[Term]:
        """`others` and a term of `siblings` with the best new limit; or without one, if none pays."""
        unchanged = [*others, siblings] if siblings else others
        free = self._masks(others, siblings)[0]
        # A new term can only mend missed coils, and a new part only coils that fail wrongly.
        if np.count_nonzero(free & (self.examples.failed != bool(siblings))) < 2:
            return unchanged
        tuner = Tuner(self.words, self.examples, *self._masks(others, siblings), EXPLAIN)
        ideas = sorted(
            (tuner.tune(idea, COARSE_STEPS, 2) for idea in self.ideas(free)), key=lambda rule: rule.loss
        )
        promising = [idea for idea in ideas[:2] if idea.loss < tuner.idle + 4 * _WEAK]
        options = [[*others, (*siblings, self.settle(idea, others, siblings))] for idea in promising]
        return min([unchanged, *options], key=self.loss)

    def polished(self, terms: list[Term]) -> list[Term]:
        """Settle every limit among the others, and drop what no longer pays."""
        for _ in range(3):
            before = self.loss(terms)
            for _ in range(len(terms)):  # Each term in turn moves to the end.
                term, others = terms[0], terms[1:]
                for _ in range(len(term)):
                    whole = (*term[1:], self.settle(term[0], others, term[1:]))
                    term = min(
                        [whole, *([term[1:]] if len(term) > 1 else [])],
                        key=lambda each: self.loss([*others, each]),
                    )
                terms = min([*others, term], others, key=self.loss)
            if self.loss(terms) > before - 1e-9:
                break
        return terms

    def run(self) -> list[Term]:
        terms: list[Term] = []
        while True:
            before = self.loss(terms)
            while len(terms) < MAX_TERMS and len(longer := self.extended(terms)) > len(terms):
                terms = self.polished(longer)
            for place in range(len(terms)):
                if place >= len(terms) or tally(self.fails(terms), self.examples.failed)[1:3] == (0, 0):
                    break
                term, others = terms[place], terms[:place] + terms[place + 1 :]
                options = [
                    self.extended(others),
                    *([self.extended(others, term)] if len(term) < MAX_PARTS else []),
                ]
                if self.loss(best := min(options, key=self.loss)) < self.loss(terms) - 1e-9:
                    terms = self.polished(best)
            if self.loss(terms) > before - 1e-9:
                return terms

    def finished(self, terms: list[Term]) -> list[Term]:
        """Fit the numbers for the least cost of mistakes, and round them. The terms that fail most come first."""
        terms = list(terms)
        for _ in range(2):
            for place in range(len(terms)):
                others = terms[:place] + terms[place + 1 :]
                for _ in range(len(terms[place])):
                    first, *siblings = terms[place]
                    tuner = Tuner(
                        self.words, self.examples, *self._masks(others, tuple(siblings)), COST, priced=False
                    )
                    terms[place] = (*siblings, tuner.centre(tuner.tune(first)))
        useful = [term for term in terms if not any(math.isinf(limit.limit) for limit in term)]
        return sorted(useful, key=lambda term: -int(self.broken(term).sum()))


def learn_rules(examples: Examples) -> Rules:
    """Find rules that fail the coils that the inspectors failed."""
    typical_size = max(len(examples.sets.rows) / len(examples), 1)
    sample = examples.sample(int(np.clip(28_000 / math.sqrt(typical_size), *SEARCH_COILS)))
    words = Vocabulary(sample)
    search = _Search(words, sample)
    terms = search.run()
    return Rules(tuple(_Search(words, examples).finished(terms)), tuple(search.seeds))
