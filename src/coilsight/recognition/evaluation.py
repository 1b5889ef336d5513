"""Judging decisions by their cost, with intervals that respect coils."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.labels import encode_classes, factorise
from coilsight.recognition.splits import group_codes

LEVEL = 0.95
RESAMPLES = 2000

Interval = tuple[float, float] | None
"""A 95% interval; None where the data is a single group, or the figure is undefined."""


@dataclass(frozen=True)
class Share:
    """`count` out of `of`."""

    count: int
    of: int
    rate: float | None
    interval: Interval


@dataclass(frozen=True)
class Mistake:
    """One cell of the confusion matrix, with its summed cost."""

    true: str
    decided: str
    count: int
    cost: float


@dataclass(frozen=True)
class Score:
    """How one set of decisions did."""

    name: str
    cost: float
    cost_interval: Interval
    accuracy: Share
    false_alarms: Share
    """Mild candidates that raised an alarm."""
    false_share: Share
    """Alarms that were false."""
    recall: dict[str, Share]
    costliest: list[Mistake]
    confusion: list[list[int]]
    """True class in rows, in the order of the assessment's `classes`."""


@dataclass(frozen=True)
class Comparison:
    """The cheapest set of decisions against another, on the same defects."""

    cheaper: str
    dearer: str
    saving: float
    saving_interval: Interval
    p_value: float
    """How often swapping the two answers within random groups gives a difference as large."""
    clear: bool
    """False when the data cannot tell the two apart."""


@dataclass(frozen=True)
class Assessment:
    """One or more sets of decisions on the same defects, beside the references."""

    rows: int
    groups: int | None
    classes: list[str]
    scores: list[Score]
    comparisons: list[Comparison]
    constant_class: str
    constant_cost: float
    constant_false_alarms: float | None
    random_cost: float
    maximal_cost: float

    def summary(self) -> dict[str, Any]:
        """Everything as plain data."""
        return asdict(self)


def assess(
    truth: Any, decided: Mapping[str, Any], costs: CostMatrix | None = None, groups: Any = None, seed: int = 0
) -> Assessment:
    """Score each named column of `decided` classes against `truth`. Intervals resample whole `groups`.

    >>> assess(table["truth"], {"ours": table["class"]}, costs, table["coil"]).scores[0].cost
    """
    labels = [label for column in (truth, *decided.values()) for label in factorise(column)[0]]
    if not len(truth) or not decided:
        raise InputError("there are no decisions to evaluate")
    costs = CostMatrix.uniform(encode_classes(labels)[0]) if costs is None else costs.covering(labels)
    confusions = [costs.confusion(truth, column) for column in decided.values()]
    units = _Units(costs.codes(truth), [costs.codes(column) for column in decided.values()], groups, seed)
    scores = [_score(name, i, confusions[i], costs, units) for i, name in enumerate(decided)]
    cheapest, *others = np.argsort([score.cost for score in scores], kind="stable").tolist()
    comparisons = []
    for other in others:
        extra = (
            costs.values[units.truth, units.decided[other]]
            - costs.values[units.truth, units.decided[cheapest]]
        )
        p_value, interval = units.sign_test(extra), units.interval(units.resampled(extra))
        # The cheapest was picked after the fact, so allow for every pair that could have come out on top.
        pairs = len(scores) * len(others) / 2
        clear = p_value * pairs < 1 - LEVEL and interval is not None and interval[0] > 0
        saving = scores[other].cost - scores[cheapest].cost
        comparisons.append(
            Comparison(scores[cheapest].name, scores[other].name, saving, interval, p_value, clear)
        )
    constant, constant_cost = costs.best_constant(truth)
    alarms = float(not costs.mild[costs.classes.index(constant)])
    return Assessment(
        rows=len(truth),
        groups=None if groups is None else units.count,
        classes=list(costs.classes),
        scores=scores,
        comparisons=comparisons,
        constant_class=constant,
        constant_cost=constant_cost,
        constant_false_alarms=alarms if scores[0].false_alarms.of else None,
        random_cost=costs.random(truth),
        maximal_cost=costs.maximal(truth),
    )


class _Units:
    """The independent units, groups or else rows, and bootstrap draws of them.

    Rows that agree in everything are kept once, with their number, so a million rows cost no more than a few.
    """

    def __init__(self, truth: np.ndarray, decided: list[np.ndarray], groups: Any, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        group = None if groups is None else group_codes(groups, len(truth))
        kind = truth
        for column in (*decided, *([] if group is None else [group])):
            _, first, kind = np.unique(
                kind * (column.max() + 1) + column, return_index=True, return_inverse=True
            )
        self.truth, self.decided = truth[first], [column[first] for column in decided]
        self.rows = np.bincount(kind)
        self._size: np.ndarray
        if group is None:
            self._unit, self._size, self._copies = np.arange(len(first)), np.ones(len(first)), self.rows
        else:
            self._unit, self._size, self._copies = group[first], self.rows, np.ones(group.max() + 1, np.int64)
        self.count = int(self._copies.sum())
        self._resamples = int(np.clip(2e7 / len(self._copies), 200, RESAMPLES))
        self._draws = self._random.multinomial(self.count, self._copies / self.count, self._resamples) * 1.0

    def resampled(self, values: np.ndarray) -> np.ndarray:
        """The total of a value of each kind of row, in every draw."""
        return self._draws @ self._by_unit(values)

    def interval(self, draws: np.ndarray) -> Interval:
        """Percentiles of the draws, widened as Student's t is for few units."""
        from scipy.special import ndtr, stdtrit

        if self.count < 2 or not len(draws):
            return None
        tail = ndtr(stdtrit(self.count - 1, (1 - LEVEL) / 2) * np.sqrt(self.count / (self.count - 1)))
        low, high = np.quantile(draws, [tail, 1 - tail])
        return float(low), float(high)

    def share(self, part: np.ndarray, whole: np.ndarray) -> Share:
        """The share of `whole` that is `part`. Its interval is never narrower than Wilson's."""
        count, of = int(self.rows[part & whole].sum()), int(self.rows[whole].sum())
        if not of:
            return Share(0, 0, None, None)
        rate, parts, wholes = count / of, self.resampled(part & whole), self.resampled(whole)
        holders = int(self._copies[self._by_unit(whole) > 0].sum())
        # Resampling shows no spread at 0 or 100%, or within one group; then only whole groups count as evidence.
        low, high = _wilson(rate, of if 0 < rate < 1 and holders > 1 else holders)
        drawn = self.interval(parts[wholes > 0] / wholes[wholes > 0]) or (low, high)
        return Share(count, of, rate, (min(low, drawn[0]), max(high, drawn[1])))

    def sign_test(self, differences: np.ndarray) -> float:
        """The two-sided p-value of the total, when each unit's difference is as likely to have either sign."""
        by_unit = self._by_unit(differences)
        flipped = self._random.binomial(self._copies, 0.5, (self._resamples, len(by_unit)))
        totals = (self._copies - 2 * flipped) @ by_unit
        as_large = np.abs(totals) >= abs(self._copies @ by_unit) * (1 - 1e-12)
        return max(float((as_large.sum() + 1) / (self._resamples + 1)), 0.5 ** (self.count - 1))

    def _by_unit(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._unit, values * self._size, len(self._copies))


def _wilson(rate: float, count: int, z: float = 1.959964) -> tuple[float, float]:
    centre = (rate + z * z / (2 * count)) / (1 + z * z / count)
    half = z * (rate * (1 - rate) / count + z * z / (4 * count**2)) ** 0.5 / (1 + z * z / count)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def _score(name: str, index: int, confusion: np.ndarray, costs: CostMatrix, units: _Units) -> Score:
    truth, decided, classes = units.truth, units.decided[index], costs.classes
    mild = costs.mild[truth]
    alarm = ~costs.mild[decided] & mild.any()
    spent = confusion * costs.values
    worst = [
        divmod(cell, len(classes)) for cell in np.argsort(-spent, axis=None, kind="stable")[:10].tolist()
    ]
    return Score(
        name=name,
        cost=float(spent.sum()),
        cost_interval=units.interval(units.resampled(costs.values[truth, decided])),
        accuracy=units.share(decided == truth, np.ones(len(truth), bool)),
        false_alarms=units.share(alarm, mild),
        false_share=units.share(mild, alarm),
        recall={classes[i]: units.share(decided == i, truth == i) for i in np.unique(truth).tolist()},
        costliest=[
            Mistake(classes[i], classes[j], int(confusion[i, j]), float(spent[i, j]))
            for i, j in worst
            if i != j and spent[i, j]
        ],
        confusion=confusion.tolist(),
    )
