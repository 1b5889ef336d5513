"""The risk that a coil truly fails, given each candidate's class probabilities.

Candidates are taken to be independent. Rules that forbid a class outright are worked out exactly. For the others,
classes are drawn at random, and the rules checked on each draw; the draws depend only on the coil's own defects.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from coilsight.grading.checks import check
from coilsight.grading.classes import probability_columns
from coilsight.grading.filters import accepts, select
from coilsight.grading.measures import KINDS
from coilsight.grading.sets import DefectSets, Floats, Ints, Labels, Mask, offsets_of
from coilsight.grading.spec import Rule
from coilsight.schema import NO_DEFECT
from coilsight.threads import thread_map

FIRST_DRAWS, MOST_DRAWS, LEAST_DRAWS = 256, 8192, 32
FIRST_CELLS, MOST_CELLS = 1 << 16, 1 << 20
"""Draws times candidates for one coil: in the first round, and in the second, for coils whose draws disagree."""
_BATCH_CELLS = 1 << 20
_UNNAMED = "\0"
"""The class that gets what a row's probabilities leave over."""


def _probabilities(sets: DefectSets) -> tuple[Floats, tuple[str, ...]]:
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


@njit(cache=True, nogil=True)
def _draw(
    rows: Ints, offsets: Ints, ranks: Ints, draws: Ints, edges: Floats, wanted: Mask
) -> tuple[Ints, Ints, Ints]:
    """Draw each set's classes `draws` times (a power of two), and keep the rows that got a `wanted` class.

    `edges` are the cumulative probabilities (rows, classes). The draws of a row are evenly spread, in an order
    that depends on its rank in its coil alone, so that every rule sees the same classes.
    """
    cells = 0
    for coil in range(len(draws)):
        cells += draws[coil] * (offsets[coil + 1] - offsets[coil])
    kept, classes = np.empty(cells + 1, np.int64), np.empty(cells + 1, np.int64)
    starts, filled, made = np.zeros(draws.sum() + 1, np.int64), 0, 0
    keys = (ranks + 1) * 0x2545F4914F6CDD1D
    keys = (keys ^ (keys >> 29)) * 0x3C79AC492BA7B653
    keys = (keys ^ (keys >> 32)) & 0x7FFFFFFFFFFFFFFF
    for coil in range(len(draws)):
        mask, half = draws[coil] - 1, (int(np.log2(draws[coil])) + 1) // 2
        for draw in range(draws[coil]):
            for at in range(offsets[coil], offsets[coil + 1]):
                key = keys[at]
                turn = ((draw ^ key) * (key >> 13 | 1)) & mask
                turn = (((turn ^ (turn >> half)) + (key >> 26)) * (key >> 39 | 1)) & mask
                turn ^= turn >> half
                chance = (turn + ((key >> 47) + 0.5) / 65536) / draws[coil]
                drawn = 0
                for edge in range(edges.shape[1] - 1):
                    drawn += chance >= edges[at, edge]
                kept[filled], classes[filled] = rows[at], drawn
                filled += wanted[drawn]
            made += 1
            starts[made] = filled
    return kept[:filled], classes[:filled], starts


@dataclass(frozen=True)
class _Doubt:
    """A rule whose outcome depends on the classes."""

    rule: Rule
    wanted: Mask
    """The classes that it counts."""
    members: Mask
    """The rows that it may count."""
    live: Mask
    """The coils on which it may be broken."""


def _doubt(rule: Rule, sets: DefectSets, chances: Floats, names: tuple[str, ...]) -> _Doubt:
    wanted, members = np.zeros(len(names), bool), np.zeros(len(sets.rows), bool)
    for measure in rule.measures():
        counted = np.array([name != NO_DEFECT and accepts(measure.where, "class", name) for name in names])
        others = tuple(part for part in measure.where if part.column != "class")
        members |= select(others, sets)[1] & (counted @ chances > 0)
        wanted |= counted
    live = np.ones(len(sets), bool)
    if not rule.parts and rule.min is None and KINDS[rule.taken.kind].whole:
        live = sets.count(members) > (rule.max or 0)
    return _Doubt(rule, wanted, members, live)


def _forbids(rule: Rule) -> bool:
    return rule.measure == "count" and rule.min is None and 0 <= (rule.max or 0) < 1


def _share_failing(
    doubts: list[_Doubt], sets: DefectSets, chances: Floats, names: tuple[str, ...], coils: Ints, draws: Ints
) -> Floats:
    """The share of each coil's draws on which some rule may be broken."""
    starts = offsets_of(draws)
    failed = np.zeros(starts[-1], bool)
    for doubt in doubts:
        pending = np.flatnonzero(doubt.live[coils] & ~np.logical_and.reduceat(failed, starts[:-1]))
        whole = sets.subset(coils[pending])
        chosen = whole.keep(doubt.members[whole.rows])
        rows = whole.rows[chosen.rows]
        ranks = rows - sets.offsets[coils[pending]][chosen.owner]
        edges = np.ascontiguousarray(np.cumsum(chances[:, rows], axis=0).T)
        kept, classes, offsets = _draw(rows, chosen.offsets, ranks, draws[pending], edges, doubt.wanted)
        drawn = sets.take(kept, offsets, np.repeat(coils[pending], draws[pending]))
        drawn = drawn.replacing(**{"class": Labels(classes.astype(np.int32), names)})
        failed[np.repeat(np.isin(np.arange(len(coils)), pending), draws)] |= check(doubt.rule, drawn).possible
    return np.add.reduceat(failed, starts[:-1], dtype=np.int64) / draws


def risks(rules: tuple[Rule, ...], sets: DefectSets, asked: Mask, threads: int = 1) -> Floats:
    """The risk of each coil that is `asked` for. NaN elsewhere, and where a candidate has no probabilities."""
    if not probability_columns(sets.table.columns):
        return np.full(len(sets), np.nan)
    chances, names = _probabilities(sets)
    asked = asked & (sets.count(np.isnan(chances[0])) == 0)
    chances = np.nan_to_num(chances, copy=False)

    # Take out each row's chance of breaking a ban; the draws are then made on condition that no row does.
    banned = np.zeros(chances.shape, bool)
    for rule in filter(_forbids, rules):
        doubt = _doubt(rule, sets, chances, names)
        banned[doubt.wanted] |= doubt.members
    allowed = 1 - np.minimum(chances.sum(axis=0, where=banned), 1)
    safe = np.exp(np.bincount(sets.owner, np.log(np.maximum(allowed, 1e-300)), len(sets)))
    chances[banned] = 0
    chances /= np.maximum(allowed, 1e-300)

    doubts = [_doubt(rule, sets, chances, names) for rule in rules if not _forbids(rule)]
    failing = np.zeros(len(sets))
    if doubts:
        sizes = np.maximum(sets.count(np.any([doubt.members for doubt in doubts], axis=0)), 1)
        pending = asked & (safe > 1e-4) & np.any([doubt.live for doubt in doubts], axis=0)
        for most, cells in ((FIRST_DRAWS, FIRST_CELLS), (MOST_DRAWS, MOST_CELLS)):
            draws = np.clip(2 ** np.floor(np.log2(cells / sizes)), LEAST_DRAWS, most).astype(np.int64)
            coils = np.flatnonzero(pending)
            batch = np.cumsum((draws * sizes)[coils]) // _BATCH_CELLS
            batches = np.split(coils, np.flatnonzero(np.diff(batch)) + 1) if len(coils) else []

            def share(part: Ints, draws: Ints = draws) -> Floats:
                return _share_failing(doubts, sets, chances, names, part, draws[part])

            failing[coils] = np.concatenate([[], *thread_map(share, batches, threads)])
            pending &= (failing > 0) & (failing < 1) & (sizes * LEAST_DRAWS < MOST_CELLS)
    return np.where(asked, np.round(1 - safe * (1 - failing), 9), np.nan)
