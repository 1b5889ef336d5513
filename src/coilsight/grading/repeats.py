"""Marks that repeat along a lane, as a damaged roll leaves them.

Any two defects of a lane propose a period. The proposal is followed from repeat to repeat, and scored by the log
likelihood ratio of "a roll marks most turns" against "the defects around here lie at random". Under the second the
ratio has an expectation of 1, so a threshold of proposals / FALSE_TRAINS bounds the chance of a false find.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numba import njit

from coilsight.errors import InputError
from coilsight.grading.sets import DefectSets, Floats, Ints, Labels, Mask

FALSE_TRAINS = 0.005
"""The bound on the chance of finding a train on a side whose defects lie at random."""
REPEAT_COLUMNS = ("repeating", "period_mm")

_SEEN = 0.7
"""The share of turns that are taken to leave a mark that is found."""
_JITTERS_MM = (1.0, 4.0, 16.0, 64.0)
"""Standard deviations of a mark's position that are tried, while they are small beside the period."""
_PARTNERS = 48
_BUSY_LANE = 300
_TRIAL_TURNS = 60
_LEAST_MARKS = 5
_CERTAIN = 40.0
_DENIALS = ("false", "no", "n", "0", "0.0", "-")


@dataclass(frozen=True)
class Search:
    """Where to look. A train's marks lie within `lane_mm` of each other across the strip."""

    min_period_mm: float = 100.0
    max_period_mm: float = 30_000.0
    lane_mm: float = 15.0

    def __post_init__(self) -> None:
        if not (0 < self.min_period_mm < self.max_period_mm < np.inf and 0 < self.lane_mm < np.inf):
            raise InputError(
                f"periods from {self.min_period_mm:g} to {self.max_period_mm:g} mm in a lane of "
                f"{self.lane_mm:g} mm cannot be searched; give lengths above 0, the shorter period first"
            )


@njit(cache=True, nogil=True)
def _follow(
    lane: Floats, free: Mask, start: int, period: float, shape: tuple[float, float, int, float], found: Ints
) -> tuple[float, int, float]:
    """Follow a period from the mark `start`, with a Kalman filter on position and period.

    `lane` holds along, across and the local density; `shape` the jitter, the lane's half width, the most turns and
    the loss of score at which to give up. Returns the best score, the marks up to there (written to `found`, each
    with its turn), and the period.
    """
    jitter, half_width, turns, patience = shape
    noise = jitter * jitter
    expected, across = lane[start, 0], lane[start, 1]
    position_variance, covariance, period_variance = noise, noise, 2 * noise
    score = best = 0.0
    marks = best_marks = 0
    at, best_period = start, period
    for turn in range(1, turns + 1):
        expected += period
        position_variance += 2 * covariance + period_variance + 0.05 * noise
        covariance += period_variance
        period_variance += 1e-3 * noise
        spread = position_variance + noise
        gate = 3 * np.sqrt(spread)
        if gate > abs(period) / 2 or not lane[0, 0] - gate <= expected <= lane[-1, 0] + gate:
            break
        while at > 0 and lane[at - 1, 0] >= expected - gate:
            at -= 1
        while at < len(lane) and lane[at, 0] < expected - gate:
            at += 1
        nearest, miss = -1, gate
        for other in range(at, min(at + _PARTNERS, len(lane))):
            if lane[other, 0] > expected + gate:
                break
            if (
                free[other]
                and abs(lane[other, 1] - across) <= half_width
                and abs(lane[other, 0] - expected) <= abs(miss)
            ):
                nearest, miss = other, lane[other, 0] - expected
        ratio = 1 - _SEEN
        if nearest >= 0:
            hit = _SEEN * np.exp(-miss * miss / (2 * spread)) / np.sqrt(2 * np.pi * spread) / lane[nearest, 2]
            ratio += hit
            if hit > 1 - _SEEN:
                expected += position_variance / spread * miss
                period += covariance / spread * miss
                period_variance -= covariance * covariance / spread
                covariance *= noise / spread
                position_variance *= noise / spread
                across += (lane[nearest, 1] - across) / min(marks + 2, 10)
                found[marks, 0], found[marks, 1] = nearest, turn
                marks += 1
        score += np.log(ratio)
        if score > best:
            best, best_marks, best_period = score, marks, period
        if score < best - patience or score < -4:
            break
    return best, best_marks, best_period


@njit(cache=True, nogil=True, inline="always")
def _nearest(along: Floats, start: int, place: float) -> int:
    """The row nearest to `place`, looking no further back than `start`, and not far ahead."""
    stop = min(start + 4 * _PARTNERS, len(along) - 1)
    while start < stop and along[start] + along[start + 1] < 2 * place:
        start += 1
    return start


@njit(cache=True, nogil=True)
def _propose(lane: Floats, seeds: Mask, limits: tuple[float, float, float]) -> tuple[Floats, int]:
    """For each seed the score and period of its best proposal; and the number of proposals."""
    shortest, longest, half_width = limits
    proposals, tried = np.zeros((len(lane), 2)), 0
    free, found = np.ones(len(lane), np.bool_), np.empty((_TRIAL_TURNS, 2), np.int64)
    explained = np.zeros(len(lane), np.bool_)
    # In a busy lane a train must be long to stand out, so somewhere it has several marks in a row, and
    # not every defect need propose.
    in_a_row = (len(lane) > _BUSY_LANE) + (len(lane) > 5 * _BUSY_LANE)
    along, first = lane[:, 0].copy(), 0
    for seed in range(0, len(lane), 1 + 2 * (len(lane) > 8 * _BUSY_LANE)):
        while first < len(lane) and lane[first, 0] - lane[seed, 0] < shortest:
            first += 1
        if not seeds[seed] or explained[seed]:
            continue
        third = fourth = min(first, len(lane) - 1)
        for partner in range(first, min(first + _PARTNERS, len(lane))):
            period = along[partner] - along[seed]
            if period > longest or proposals[seed, 0] > _CERTAIN:
                break
            if abs(lane[partner, 1] - lane[seed, 1]) > half_width:
                continue
            least_jitter = 0.0
            if in_a_row:
                third = _nearest(along, third, along[partner] + period)
                least_jitter = abs(along[third] - along[partner] - period) / 4
            if in_a_row > 1:
                expected = along[third] + (along[third] - along[seed]) / 2
                fourth = _nearest(along, fourth, expected)
                least_jitter = max(least_jitter, abs(along[fourth] - expected) / 3)
            for jitter in _JITTERS_MM:
                if jitter > _JITTERS_MM[0] and (jitter > period / 30 or jitter * lane[partner, 2] > 0.1):
                    break
                tried += 1
                if jitter < least_jitter:
                    continue
                score, marks, _ = _follow(
                    lane, free, partner, period, (jitter, half_width, _TRIAL_TURNS, 8.0), found
                )
                if score > proposals[seed, 0] and marks + 2 >= _LEAST_MARKS:
                    proposals[seed, 0], proposals[seed, 1] = score, period
                    if score > _CERTAIN:  # These marks would only propose the same train again.
                        for mark in range(marks):
                            explained[found[mark, 0]] = True
    return proposals, tried


@njit(cache=True, nogil=True)
def _best_train(
    lane: Floats, free: Mask, seed: int, periods: Floats, half_width: float
) -> tuple[float, Ints, Ints]:
    """Follow each period both ways to its ends. Returns the best one's score, its marks and their turns."""
    ahead, behind = np.empty((len(lane), 2), np.int64), np.empty((len(lane), 2), np.int64)
    best, marks, turns = -1.0, np.empty(0, np.int64), np.empty(0, np.int64)
    for period in periods:
        for jitter in _JITTERS_MM:
            shape = jitter, half_width, 1 << 40, 25.0
            forward, after, refined = _follow(lane, free, seed, period, shape, ahead)
            backward, before, _ = _follow(lane, free, seed, -refined, shape, behind)
            if forward + backward > best:
                best, count = forward + backward, before + 1 + after
                marks, turns = np.full(count, seed), np.zeros(count, np.int64)
                for i in range(before):
                    marks[before - 1 - i], turns[before - 1 - i] = behind[i, 0], -behind[i, 1]
                for i in range(after):
                    marks[before + 1 + i], turns[before + 1 + i] = ahead[i, 0], ahead[i, 1]
    return best, marks, turns


def _lanes(along: Floats, across: Floats, half_width: float) -> list[tuple[Ints, Floats, Mask]]:
    """Overlapping lanes: each one's rows, its table for `_follow`, and the rows of its middle third."""
    cell = np.floor(across / half_width).astype(np.int64)
    order = np.argsort(cell, kind="stable")
    cells, ordered = np.unique(cell), cell[order]
    lanes = []
    for middle, first, stop in zip(cells, *np.searchsorted(ordered, [cells - 1, cells + 2]), strict=True):
        if stop - first >= _LEAST_MARKS:
            rows = np.sort(order[first:stop])
            places, at = along[rows], np.arange(len(rows))
            # The denser side counts, or the rim of a burst of defects would look like a lucky hit.
            ends = np.maximum(at - 6, 0), np.minimum(at + 6, len(rows) - 1)
            density = np.maximum(
                *(abs(end - at) / np.maximum(abs(places[end] - places), 1e-3) for end in ends)
            )
            lanes.append((rows, np.column_stack([places, across[rows], density]), cell[rows] == middle))
    return lanes


def _trains(along: Floats, across: Floats, search: Search) -> list[tuple[Ints, float, int]]:
    """The trains on one side of one coil: each one's rows, period and number of turns."""
    lanes = _lanes(along, across, search.lane_mm)
    limits = float(search.min_period_mm), float(search.max_period_mm), float(search.lane_mm)
    proposed = [_propose(lane, seeds, limits) for _, lane, seeds in lanes]
    threshold = np.log(max(sum(tried for _, tried in proposed), 1) / FALSE_TRAINS)
    queue = [
        (-scores[seed, 0], number, int(seed))
        for number, (scores, _) in enumerate(proposed)
        for seed in np.flatnonzero(scores[:, 0] > threshold)
    ]
    free, trains = np.ones(len(along), bool), []
    for _, number, seed in sorted(queue):
        rows, lane, _ = lanes[number]
        if not free[rows[seed]]:
            continue
        period = proposed[number][0][seed, 1]
        # The proposal may have skipped turns, or have hit on every other one.
        periods = [period / turns for turns in (0.5, *range(1, 2 * _PARTNERS))]
        periods = [each for each in periods if limits[0] <= each <= limits[1]] or [period]
        score, marks, turns = _best_train(lane, free[rows], seed, np.array(periods), limits[2])
        if score > threshold and len(marks) >= _LEAST_MARKS:
            free[rows[marks]] = False
            trains.append(
                (rows[marks], float(np.polyfit(turns, lane[marks, 0], 1)[0]), int(np.ptp(turns)) + 1)
            )
    return trains


def find_trains(sets: DefectSets, search: Search | None = None) -> pl.DataFrame:
    """One row for each train: `coil` (its index), `side`, `period_mm`, `cross_mm`, `from_m`, `to_m`, `marks`,
    `turns` and `rows` (in `sets`)."""
    along, across = sets.numbers("down_m") * 1000, sets.numbers("cross_mm")
    codes, names = sets.labels("side")
    placed = ~np.isnan(along + across)
    found = []
    for coil in np.flatnonzero(np.diff(sets.offsets) >= _LEAST_MARKS).tolist():
        own = np.arange(sets.offsets[coil], sets.offsets[coil + 1])
        for code in np.unique(codes[own]):
            rows = own[placed[own] & (codes[own] == code)]
            rows = rows[np.lexsort((across[rows], along[rows]))]
            for marks, period, turns in _trains(along[rows], across[rows], search or Search()):
                train, side = rows[marks], names[code] if code >= 0 else None
                place = float(np.median(across[train])), along[train[0]] / 1000, along[train[-1]] / 1000
                found.append((coil, side, period, *place, len(train), turns, train.tolist()))
    schema: dict[str, Any] = {"coil": pl.Int64, "side": pl.String}
    schema |= dict.fromkeys(["period_mm", "cross_mm", "from_m", "to_m"], pl.Float64)
    schema |= {"marks": pl.Int64, "turns": pl.Int64, "rows": pl.List(pl.Int64)}
    return pl.DataFrame(found, schema=schema, orient="row").sort("coil", "from_m", "cross_mm")


def with_repeats(sets: DefectSets, real: Mask) -> DefectSets:
    """Add the columns `repeating` (true or false) and `period_mm` (0 if it does not), judged on the `real` rows.

    Where some defect has no position, it could complete a train, so the other defects' `false` is unknown too.
    Other systems report a whole train as one row, so a row also repeats if the table's own columns say that it does.
    """
    defects = sets.keep(real)
    period = np.zeros(len(sets.rows))
    unplaced = np.isnan(defects.numbers("down_m") + defects.numbers("cross_mm"))
    period[((defects.count(unplaced) > 0) & (np.diff(defects.offsets) >= _LEAST_MARKS))[sets.owner]] = np.nan
    for each, rows in find_trains(defects).select("period_mm", "rows").iter_rows():
        period[defects.rows[rows]] = each
    period = np.where(sets.numbers("period_mm") > 0, sets.numbers("period_mm"), period)
    stated, words = sets.labels("repeating")
    repeats = (period > 0) | np.array([*(word not in _DENIALS for word in words), False])[stated]
    codes = np.where(repeats, 1, np.where(np.isnan(period), -1, 0)).astype(np.int32)
    return sets.replacing(period_mm=period, repeating=Labels(codes, ("false", "true")))
