"""The risk that a coil truly fails, given each candidate's class probabilities.

Candidates are taken to be independent. Rules that forbid a class outright are worked out exactly. For the others,
classes are drawn at random, and the rules checked on each draw; the draws depend only on the coil's own defects.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from coilsight.grading import line_kernels
from coilsight.grading.checks import check
from coilsight.grading.classes import probability_columns
from coilsight.grading.filters import Filter, accepts, select
from coilsight.grading.measures import KINDS, Measure
from coilsight.grading.sets import DefectSets, Floats, Ints, Labels, Mask, offsets_of
from coilsight.grading.spec import Rule
from coilsight.schema import NO_DEFECT

FIRST_DRAWS, MOST_DRAWS, LEAST_DRAWS = 256, 8192, 32
FIRST_CELLS, MOST_CELLS = 1 << 15, 1 << 18
"""Draws times counted defects for one coil: in the first round, and in the second, for coils whose draws disagree."""
_BATCH_CELLS = 1 << 18
_NEGLIGIBLE = 1e-4
_UNNAMED = "\0"
"""The class that gets what a row's probabilities leave over."""


_Classes = tuple[Floats, tuple[str, ...]]
"""Each class's probability for each row, and the classes' names."""


def _probabilities(sets: DefectSets) -> _Classes:
    """Probabilities (classes, rows) that add up to 1, or NaN. What they leave over goes to the decided class."""
    columns = probability_columns(sets.table.columns)
    codes, decided = sets.labels("class")
    names = (*columns, *(name for name in decided if name not in columns), _UNNAMED)
    chances = np.zeros((len(names), len(codes)))
    for place, column in enumerate(columns.values()):
        chances[place] = sets.numbers(column)
    total = chances.sum(axis=0)
    if (short := np.flatnonzero(total < 0.98)).size:
        heirs = np.array([-1 if name in columns else names.index(name) for name in decided] + [-1])
        chances[heirs[codes[short]], short] = 1 - total[short]
        total[short] = 1
    total[(total > 1.02) | (chances.min(axis=0) < 0)] = np.nan
    chances /= total
    return chances, names


@njit(cache=True, nogil=True, inline="always")
def _shuffled(turn: int, key: int, mask: int, half: int) -> int:
    """A permutation of 0 to `mask` for each `key`."""
    turn = ((turn ^ key) * (key >> 13 | 1)) & mask
    turn = (((turn ^ (turn >> half)) + (key >> 26)) * (key >> 39 | 1)) & mask
    return turn ^ (turn >> half)


@njit(cache=True, nogil=True)
def _draw(spans: Ints, draws: Ints, members: Mask, chances: Floats, wanted: Mask) -> tuple[Ints, Ints, Ints]:
    """Draw classes for the `members` among each coil's rows (`spans`), `draws` times (a power of two).

    Returns the rows that got a `wanted` class, draw by draw; their classes; and where each draw starts. A row's
    draws are dealt out to the classes in proportion to its `chances`, in an order that depends only on its rank in
    its coil. So every rule sees the same classes, and a class that is unlikely costs little.
    """
    starts = np.zeros(draws.sum() + 2, np.int64)
    rows, classes = np.empty(0, np.int64), np.empty(0, np.int64)
    for filling in range(2):  # The first pass only counts.
        base = 2 - filling
        for coil in range(len(draws)):
            count, half = draws[coil], (int(np.log2(draws[coil])) + 1) // 2
            for row in range(spans[coil, 0], spans[coil, 1]):
                if not members[row]:
                    continue
                key = (row - spans[coil, 0] + 1) * 0x2545F4914F6CDD1D
                key = (key ^ (key >> 29)) * 0x3C79AC492BA7B653
                key = (key ^ (key >> 32)) & 0x7FFFFFFFFFFFFFFF
                first, reached = 0, ((key >> 47) + 0.5) / 65536
                for name in range(len(wanted)):
                    reached += chances[name, row] * count
                    stop = min(int(reached), count)
                    for turn in range(first, stop if wanted[name] else first):
                        draw = base + _shuffled(turn, key, count - 1, half)
                        if filling:
                            rows[starts[draw]], classes[starts[draw]] = row, name
                        starts[draw] += 1
                    first = stop
            base += count
        if not filling:
            for draw in range(1, len(starts)):
                starts[draw] += starts[draw - 1]
            rows, classes = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int64)
    return rows, classes, starts[:-1]


def _without_class(measure: Measure) -> Filter:
    return tuple(part for part in measure.where if part.column != "class")


@dataclass(frozen=True)
class _Doubt:
    """A rule whose outcome depends on the classes."""

    rule: Rule
    wanted: Mask
    """The classes that it counts."""
    members: Mask
    """The rows that it may count."""
    shares: Floats
    """Each row's chance of having a class that it counts."""

    def _settled_sums(self, sets: DefectSets, measure: Measure, limit: float) -> tuple[Mask, Mask]:
        """Where a count or a sum is all but surely above its limit, and where within it (Bernstein's inequality)."""
        rows = np.flatnonzero(self.members)
        shares, owner = self.shares[rows], sets.owner[rows]
        values = measure.of.values(sets, rows) if measure.kind == "sum" else np.ones(len(rows))
        most, mean, variance = (
            np.bincount(owner, values * weights, len(sets))
            for weights in (1, shares, values * shares * (1 - shares))
        )
        largest = np.nan_to_num(line_kernels.largest(np.searchsorted(rows, sets.offsets), values)[0])
        excess = mean - limit
        settled = excess**2 > -2 * np.log(_NEGLIGIBLE) * (variance + largest * np.abs(excess) / 3)
        unsure = self.members & ~select(_without_class(measure), sets)[0]
        above = settled & (excess > 0) & (measure.window == np.inf) & (sets.count(unsure) == 0)
        return above, (settled & (excess < 0)) | (most <= limit)

    def outlook(self, sets: DefectSets) -> tuple[Mask, Mask]:
        """The coils on which it is broken whatever the classes, and those on which it may be."""
        rule, measures = self.rule, list(self.rule.measures())
        limit = None if rule.parts or rule.min is not None else rule.max
        if limit is not None and (
            rule.measure == "count" or (rule.measure == "sum" and rule.taken.of.never_negative)
        ):
            above, within = self._settled_sums(sets, rule.taken, limit)
            return above, ~within
        if any(_without_class(measure) != measure.where for measure in measures):
            whole = limit is not None and KINDS[measures[0].kind].whole
            return np.zeros(len(sets), bool), sets.count(self.members) > ((limit or 0) if whole else -1)
        doubtful = (self.shares < 1 - 1e-9) | (False if sets.doubtful is None else sets.doubtful)
        unclassed = sets.replacing(**{"class": Labels(np.full(len(doubtful), -1, np.int32), ())})
        extremes = check(self.rule, unclassed.doubting(doubtful).keep(self.members))
        return extremes.broken, extremes.possible


def _doubt(rule: Rule, sets: DefectSets, chances: Floats, names: tuple[str, ...]) -> _Doubt:
    wanted, members = np.zeros(len(names), bool), np.zeros(len(sets.rows), bool)
    for measure in rule.measures():
        wanted |= [name != NO_DEFECT and accepts(measure.where, "class", name) for name in names]
        members |= select(_without_class(measure), sets)[1]
    shares = sum((chances[name] for name in np.flatnonzero(wanted)), np.zeros(len(members))) * members
    return _Doubt(rule, wanted, shares > 0, shares)


def _forbids(rule: Rule) -> bool:
    return rule.measure == "count" and rule.min is None and 0 <= (rule.max or 0) < 1


def _share_failing(
    doubts: list[tuple[_Doubt, Mask]], sets: DefectSets, classes: _Classes, coils: Ints, draws: Ints
) -> Floats:
    """The share of each coil's draws on which some rule may be broken. Each rule comes with its coils."""
    (chances, names), starts = classes, offsets_of(draws)
    failed = np.zeros(starts[-1], bool)
    for doubt, live in doubts:
        pending = live[coils] & ~np.logical_and.reduceat(failed, starts[:-1])
        spans = np.column_stack([sets.offsets[coils[pending]], sets.offsets[coils[pending] + 1]])
        rows, codes, offsets = _draw(spans, draws[pending], doubt.members, chances, doubt.wanted)
        drawn = sets.take(rows, offsets, np.repeat(coils[pending], draws[pending]))
        drawn = drawn.replacing(**{"class": Labels(codes.astype(np.int32), names)})
        failed[np.repeat(pending, draws)] |= check(doubt.rule, drawn).possible
    return np.add.reduceat(failed, starts[:-1], dtype=np.int64) / draws


def _chance_of_no_ban(rules: list[Rule], sets: DefectSets, classes: _Classes) -> Floats:
    """Each coil's chance of breaking none of these bans. The chances are changed to what they are if so."""
    chances, names = classes
    allowed = np.ones(len(sets.rows))
    for rule in rules:
        doubt = _doubt(rule, sets, chances, names)
        allowed -= doubt.shares
        for name in np.flatnonzero(doubt.wanted):
            chances[name] *= ~doubt.members
    allowed = np.maximum(allowed, 1e-300)
    chances /= allowed
    return np.exp(np.bincount(sets.owner, np.log(allowed), len(sets)))


def risks(rules: tuple[Rule, ...], sets: DefectSets, asked: Mask) -> Floats:
    """The risk of each coil that is `asked` for. NaN elsewhere, and where a candidate has no probabilities."""
    if not probability_columns(sets.table.columns):
        return np.full(len(sets), np.nan)
    chances, names = classes = _probabilities(sets)
    unknown = np.isnan(chances[0])
    asked, chances[:, unknown] = asked & (sets.count(unknown) == 0), 0
    safe = _chance_of_no_ban(list(filter(_forbids, rules)), sets, classes)
    doubts, failing, sizes = [], np.zeros(len(sets)), np.zeros(len(sets))
    for rule in (rule for rule in rules if not _forbids(rule)):
        doubt = _doubt(rule, sets, chances, names)
        broken, live = doubt.outlook(sets)
        doubts.append((doubt, live))
        failing[broken] = 1
        sizes += live * (1 + np.bincount(sets.owner, doubt.shares, len(sets)))
    pending = asked & (safe > _NEGLIGIBLE) & (failing == 0) & (sizes > 0)
    for most, cells in ((FIRST_DRAWS, FIRST_CELLS), (MOST_DRAWS, MOST_CELLS)):
        coils = np.flatnonzero(pending)
        draws = np.clip(2 ** np.floor(np.log2(cells / sizes[coils])), LEAST_DRAWS, most).astype(np.int64)
        cuts = np.flatnonzero(np.diff(np.cumsum(draws * sizes[coils]) // _BATCH_CELLS)) + 1
        for batch in np.split(np.arange(len(coils)), cuts) if len(coils) else ():
            failing[coils[batch]] = _share_failing(doubts, sets, classes, coils[batch], draws[batch])
        pending &= (failing > 0) & (failing < 1) & (sizes * LEAST_DRAWS < MOST_CELLS)
    return np.where(asked, np.round(1 - safe * (1 - failing), 9), np.nan)
