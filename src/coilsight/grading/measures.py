"""Measures over a set of defects. Written rules, learned rules and learned models all use these."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from coilsight.grading import line_kernels, plane_kernels
from coilsight.grading.filters import Bound, Filter, select
from coilsight.grading.sets import SIZE_COLUMNS, DefectSets, Floats, Ints, Mask, unit_mm

CHAIN_CAP = 32
CLUSTER_CAP = 256
"""A search stops once it has found this many defects, or one more than the rule's limit if that is higher."""


class Quantity(NamedTuple):
    """A number for each defect: a weighted sum of columns or, if `distance`, the distance from a point."""

    terms: tuple[tuple[str, float], ...]
    """Each column with its weight, or with the point's coordinate."""
    distance: bool = False

    @classmethod
    def column(cls, name: str) -> "Quantity":
        return cls(((name, 1.0),))

    @property
    def never_negative(self) -> bool:
        return self.distance or all(name in SIZE_COLUMNS and weight >= 0 for name, weight in self.terms)

    def values(self, sets: DefectSets, rows: Ints) -> Floats:
        columns = [(sets.numbers(name)[rows], name, number) for name, number in self.terms]
        if self.distance:
            return np.sqrt(sum(((column - at) * unit_mm(name)) ** 2 for column, name, at in columns))
        return np.asarray(sum(column * weight for column, _, weight in columns))


class Measure(NamedTuple):
    """One number for each coil, from the defects that pass `where`. `KINDS` says which fields a kind uses."""

    kind: str
    where: Filter = ()
    of: Quantity = Quantity(())
    window: float = math.inf
    k: int = 0
    radius: float = 0.0
    min_size: int = 0
    tolerance: float = 0.0
    step: float = 0.0
    conditions: tuple[Filter, ...] = ()
    per: str = "m2"

    @property
    def all_conditions(self) -> Filter:
        return self.where + tuple(part for where in self.conditions for part in where)

    def inputs(self, position: tuple[str, ...]) -> list[str]:
        """The columns that a counted defect needs, apart from those of the filter."""
        names = [name for name, _ in self.of.terms]
        if KINDS[self.kind].spatial:
            names += position
        elif self.kind == "affected":
            names += ["down_m", "length_mm"]
        elif self.window < math.inf and self.kind not in ("max", "min"):
            names += position[:1]
        return names

    def columns(self, position: tuple[str, ...]) -> list[str]:
        """Every column that the measure reads."""
        return list(dict.fromkeys([part.column for part in self.all_conditions] + self.inputs(position)))


class Reading(NamedTuple):
    """A measure on each coil. NaN means that there is nothing to measure, as for the mean of no defects."""

    value: Floats
    """From the defects that surely count."""
    low: Floats
    high: Floats
    """What the value could be, given empty cells and searches that stopped early."""
    rows: Ints
    """The defects behind `value`."""


class _Job(NamedTuple):
    """The rows to measure, which lack no input."""

    measure: Measure
    sets: DefectSets
    rows: Ints
    offsets: Ints
    limit: float
    hopeful: bool
    """Whether an empty cell meets one of `measure.conditions`."""

    @property
    def along(self) -> Floats:
        if self.measure.window == math.inf:
            return np.empty(0)
        return self.sets.numbers(self.sets.position[0])[self.rows]

    @property
    def values(self) -> Floats:
        return self.measure.of.values(self.sets, self.rows)

    def exact(self, value: Floats, marked: Mask) -> Reading:
        return Reading(value, value, value, self.rows[marked])

    def cap(self, least: int) -> int:
        return int(min(max(least, self.limit + 1), 1e9))


def _count(job: _Job) -> Reading:
    if job.measure.window == math.inf:
        value = np.diff(job.offsets).astype(float)
        return Reading(value, value, value, job.rows)
    ones = np.ones(len(job.rows))
    return job.exact(*line_kernels.totals(job.offsets, job.along, ones, job.measure.window, False))


def _total(job: _Job) -> Reading:
    mean = job.measure.kind == "mean"
    return job.exact(*line_kernels.totals(job.offsets, job.along, job.values, job.measure.window, mean))


def _extreme(job: _Job) -> Reading:
    sign = 1.0 if job.measure.kind == "max" else -1.0
    value, marked = line_kernels.largest(job.offsets, sign * job.values)
    return job.exact(sign * value, marked)


def _top_sum(job: _Job) -> Reading:
    values, measure = job.values, job.measure
    by_size = np.argsort(-values)
    return job.exact(
        *line_kernels.top_sums(job.offsets, job.along, values, by_size, measure.window, measure.k)
    )


def _distinct(job: _Job) -> Reading:
    met = np.zeros(len(job.rows), np.int64)
    for bit, where in enumerate(job.measure.conditions):
        met |= select(where, job.sets)[job.hopeful][job.rows].astype(np.int64) << bit
    useful = np.flatnonzero(met)
    job = job._replace(rows=job.rows[useful], offsets=np.searchsorted(useful, job.offsets))
    wanted = len(job.measure.conditions)
    return job.exact(*line_kernels.matchings(job.offsets, job.along, met[useful], job.measure.window, wanted))


def _affected(job: _Job) -> Reading:
    sets, owner = job.sets, job.sets.owner[job.rows]
    first, last = _stretch(job.measure, sets)
    centre, half = sets.numbers("down_m")[job.rows], sets.numbers("length_mm")[job.rows] / 2000
    begins, ends = (
        np.fmin(np.fmax(end, first[owner]), last[owner]) for end in (centre - half, centre + half)
    )
    order = np.argsort(begins + owner * (np.ptp(begins) + 1), kind="stable") if len(owner) else owner
    value, marked = line_kernels.covered(job.offsets, begins[order], ends[order], job.measure.window)
    return Reading(value, value, value, np.sort(job.rows[order[marked]]))


def _on_one_side(job: _Job) -> Reading:
    measure, points = job.measure, job.sets.points.take(job.rows, axis=0)
    if measure.kind == "spacing":
        low, high, marked = plane_kernels.spacings(job.offsets, points)
        return Reading(high, low, high, job.rows[marked])
    if measure.kind == "cluster":
        low, high, marked = plane_kernels.largest_clusters(
            job.offsets, points, measure.radius, job.cap(CLUSTER_CAP)
        )
    else:
        shape = measure.tolerance, measure.step, measure.window * unit_mm(job.sets.position[0])
        low, high, marked = plane_kernels.longest_chains(job.offsets, points, shape, job.cap(CHAIN_CAP))
    return Reading(low, low, high, job.rows[marked])


def _by_side(job: _Job) -> list[_Job]:
    """The job for the top and, if it has defects of its own, the job for the bottom."""
    faces = job.sets.faces[job.rows]
    if not (faces == 2).any():
        return [job]
    sides = [np.flatnonzero(faces & bit) for bit in (1, 2)]
    return [job._replace(rows=job.rows[at], offsets=np.searchsorted(at, job.offsets)) for at in sides]


def _worse_side(job: _Job) -> Reading:
    top, *others = map(_on_one_side, _by_side(job))
    if not others:
        return top
    bottom, owner = others[0], job.sets.owner
    worse = np.fmin if job.measure.kind == "spacing" else np.fmax
    value = worse(top.value, bottom.value)
    on_top = value == top.value
    rows = np.union1d(top.rows[on_top[owner[top.rows]]], bottom.rows[~on_top[owner[bottom.rows]]])
    return Reading(value, worse(top.low, bottom.low), worse(top.high, bottom.high), rows)


def _clusters(job: _Job) -> Reading:
    """Count clusters where they begin. One that begins with the same defect on both sides counts once."""
    members, heads, complete = [], [], np.ones(len(job.sets), bool)
    for side in _by_side(job):
        points = job.sets.points.take(side.rows, axis=0)
        head, searched = plane_kernels.cluster_heads(
            side.offsets, points, job.measure.radius, job.measure.min_size
        )
        members.append(side.rows[head >= 0])
        heads.append(side.rows[head[head >= 0]])
        complete &= searched
    is_head = np.zeros(len(job.sets.rows), bool)
    is_head[np.concatenate(heads)] = True
    rows = np.flatnonzero(is_head)
    found = _count(job._replace(rows=rows, offsets=np.searchsorted(rows, job.sets.offsets)))
    counted, behind = np.zeros_like(is_head), np.zeros_like(is_head)
    counted[found.rows] = True
    behind[np.concatenate(members)[counted[np.concatenate(heads)]]] = True
    high = np.where(complete, found.value, np.diff(job.offsets))
    return Reading(found.value, found.value, high, np.flatnonzero(behind))


@dataclass(frozen=True)
class Kind:
    """An entry in the registry of measures."""

    meaning: str
    compute: Callable[[_Job], Reading]
    needs: tuple[str, ...] = ()
    """The fields of `Measure` that must be given."""
    trend: int = 1
    """1 if one more defect can only raise the value (or a sum of values that are not negative), -1 if it can only
    lower it, else 0."""
    spatial: bool = False
    whole: bool = False
    """Whether the value is a number of things."""


KINDS = {
    "count": Kind("number of defects", _count, whole=True),
    "density": Kind("defects per square metre, or per metre", _count),
    "sum": Kind("sum", _total, ("of",)),
    "mean": Kind("mean", _total, ("of",), trend=0),
    "max": Kind("maximum", _extreme, ("of",)),
    "min": Kind("minimum", _extreme, ("of",), trend=-1),
    "top_sum": Kind("sum of the largest", _top_sum, ("of", "k")),
    "spacing": Kind("smallest spacing", _worse_side, trend=-1, spatial=True),
    "cluster": Kind("largest cluster", _worse_side, ("radius",), spatial=True, whole=True),
    "clusters": Kind("number of clusters", _clusters, ("radius", "min_size"), 0, spatial=True, whole=True),
    "chain": Kind("longest chain", _worse_side, ("tolerance", "step"), spatial=True, whole=True),
    "distinct": Kind("conditions met by different defects", _distinct, ("conditions",), whole=True),
    "affected": Kind("share of the length affected", _affected),
}


def _limits(measure: Measure, column: str, low: float, high: Floats | float) -> tuple[float, Floats]:
    """Narrow a range by the filter's bounds on a column."""
    for part in measure.where:
        if isinstance(part, Bound) and part.column == column:
            low, high = (max(low, part.value), high) if part.is_lower else (low, np.minimum(high, part.value))
    return low, np.asarray(high)


def _stretch(measure: Measure, sets: DefectSets) -> tuple[Floats, Floats]:
    """Where the graded part of the measure's zone begins and ends on each coil, in metres."""
    head, tail, _ = sets.cropped
    near_tail, far_from_tail = _limits(measure, "from_tail_m", tail, math.inf)
    first, last = _limits(measure, "down_m", head, sets.length_m - near_tail)
    return np.fmax(first, sets.length_m - far_from_tail), last


def _extent(measure: Measure, sets: DefectSets) -> Floats:
    """The length or area of strip that a density or a share refers to; NaN if the coil's size is unknown."""
    first, last = _stretch(measure, sets)
    extent = np.minimum(last - first, measure.window)
    if measure.kind == "density" and measure.per == "m2":
        width = sets.width_mm
        inner, outer = _limits(measure, "from_edge_mm", sets.cropped[2], width / 2)
        left, right = _limits(measure, "cross_mm", 0.0, width)
        lanes: list[tuple[Any, Any]] = [(inner, outer), (width - outer, width - inner)]
        across = sum(np.maximum(np.minimum(b, right) - np.maximum(a, left), 0) for a, b in lanes)
        extent = extent * across / 1000
    return np.where(extent > 0, extent, np.nan)


def _compute(measure: Measure, sets: DefectSets, mask: Mask, limit: float, hopeful: bool = False) -> Reading:
    rows = np.flatnonzero(mask)
    job = _Job(measure, sets, rows, np.searchsorted(rows, sets.offsets), limit, hopeful)
    return KINDS[measure.kind].compute(job)


def _widen_values(
    found: Reading, measure: Measure, sets: DefectSets, possible: Mask, complete: Mask, rows: Ints
) -> Reading:
    """Widen a reading of values by what the undecided `rows` could do to it."""
    values, owner = measure.of.values(sets, rows), sets.owner[rows]
    least = np.where(np.isnan(values), 0.0 if measure.of.never_negative else -np.inf, values)
    most = np.where(np.isnan(values), np.inf, values)
    low, high, trend = found.low.copy(), found.high.copy(), KINDS[measure.kind].trend
    if measure.kind not in ("sum", "top_sum"):
        empty = np.isnan(found.value[owner])
        np.fmin.at(low, owner, np.where(empty | (trend <= 0), least, np.nan))
        np.fmax.at(high, owner, np.where(empty | (trend >= 0), most, np.nan))
    elif measure.of.never_negative:
        high = _compute(measure, sets, possible & complete, 0).high.copy()
        np.add.at(high, owner[~complete[rows]], most[~complete[rows]])
    else:
        if measure.window < math.inf:  # They could have a window to themselves.
            high[owner] = np.maximum(high[owner], 0)
        np.add.at(low, owner, np.minimum(least, 0))
        np.add.at(high, owner, np.maximum(most, 0))
    return found._replace(low=low, high=high)


def _widen(
    found: Reading, measure: Measure, sets: DefectSets, masks: tuple[Mask, Mask, Mask], limit: float
) -> Reading:
    """Widen a reading by all that the defects with empty cells could do to it."""
    counted, possible, complete = masks
    if measure.of.terms:
        return _widen_values(found, measure, sets, possible, complete, np.flatnonzero(possible & ~counted))
    extra, unplaced, total = (
        sets.count(rows) for rows in (possible & ~counted, possible & ~complete, possible)
    )
    if measure.kind == "clusters":
        return found._replace(
            low=np.where(extra > 0, np.minimum(found.low, 1), found.low), high=found.high + extra
        )
    fullest = _compute(measure, sets, possible & complete, limit, hopeful=True)
    if measure.kind == "spacing":
        low = np.where((unplaced > 0) & (total > 1), 0.0, fullest.low)
        return found._replace(
            low=low, high=np.where(np.isnan(found.high) & ~np.isnan(low), np.inf, found.high)
        )
    with_unplaced = fullest.high + unplaced
    if measure.kind == "cluster" and unplaced.any():  # One could be the centre of defects two radii apart.
        doubled = measure._replace(radius=2 * measure.radius)
        with_unplaced = _compute(doubled, sets, possible & complete, limit).high + unplaced
    elif measure.kind in ("chain", "affected"):  # One could join two chains, or be of any length.
        with_unplaced = total.astype(float) if measure.kind == "chain" else np.full(len(sets), np.inf)
    return found._replace(high=np.where(unplaced > 0, with_unplaced, fullest.high))


def _per_extent(found: Reading, measure: Measure, sets: DefectSets) -> Reading:
    if measure.kind not in ("density", "affected"):
        return found
    extent = _extent(measure, sets)
    value, low, high = (np.where(amount == 0, 0.0, amount / extent) for amount in found[:3])
    return Reading(value, np.nan_to_num(low), np.where(np.isnan(high), np.inf, high), found.rows)


def read(measure: Measure, sets: DefectSets, limit: float = 0.0) -> Reading:
    """Take a measure on every set. Searches go on until they are past `limit`."""
    sure, possible = select(measure.where, sets)
    complete = sets.faces > 0 if KINDS[measure.kind].spatial else np.ones(len(sure), bool)
    for name in measure.inputs(sets.position):
        complete &= ~np.isnan(sets.numbers(name))
    counted = sure & complete
    found = _compute(measure, sets, counted, limit)
    if measure.conditions or (possible & ~counted).any():
        found = _widen(found, measure, sets, (counted, possible, complete), limit)
    return _per_extent(found, measure, sets)


def value_of(measure: Measure, sets: DefectSets, mask: Mask) -> Floats:
    """The value alone, for learners: `mask` is the filter's result, on sets that have no empty cells."""
    return _per_extent(_compute(measure, sets, mask, 0.0), measure, sets).value
