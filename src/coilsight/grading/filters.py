"""Which defects a measure counts. An empty cell makes a defect a possible member, never a sure one."""

from typing import NamedTuple

import numpy as np

from coilsight.grading.sets import DefectSets, Mask

_COMPARE = {"above": np.greater, "at_least": np.greater_equal, "below": np.less, "at_most": np.less_equal}


class Bound(NamedTuple):
    """A number that lies `above`, `at_least`, `below` or `at_most` a value."""

    column: str
    relation: str
    value: float

    @property
    def is_lower(self) -> bool:
        return self.relation in ("above", "at_least")

    def test(self, sets: DefectSets) -> tuple[Mask, Mask]:
        """The rows that meet the condition, and those whose cell is empty."""
        values = sets.numbers(self.column)
        return _COMPARE[self.relation](values, self.value), np.isnan(values)


class OneOf(NamedTuple):
    """A cell that is one of several values or, if `negated`, none of them."""

    column: str
    values: tuple[str, ...] | tuple[float, ...]
    negated: bool = False

    @property
    def is_text(self) -> bool:
        return isinstance(self.values[0], str)

    def accepts(self, name: str) -> bool:
        """Whether a cell with this text meets the condition. A finding on both sides is on either."""
        if self.column == "side" and name == "both" and "both" not in self.values:
            return self.accepts("top") or self.accepts("bottom")
        return (name in self.values) != self.negated

    def test(self, sets: DefectSets) -> tuple[Mask, Mask]:
        """The rows that meet the condition, and those whose cell is empty."""
        if self.is_text:
            codes, names = sets.labels(self.column)
            return np.array([*map(self.accepts, names), False]).take(codes), codes < 0
        values = sets.numbers(self.column)
        empty = np.isnan(values)
        return (np.isin(values, self.values) != self.negated) & ~empty, empty


Condition = Bound | OneOf
Filter = tuple[Condition, ...]


def select(where: Filter, sets: DefectSets) -> tuple[Mask, Mask]:
    """The rows that surely meet every condition, and the rows that may."""
    possible = np.ones(len(sets.rows), bool)
    sure = possible.copy() if sets.doubtful is None else ~sets.doubtful
    for condition in where:
        met, empty = condition.test(sets)
        sure &= met
        possible &= met | empty
    return sure, possible


def accepts(where: Filter, column: str, name: str) -> bool:
    """Whether the filter lets through a defect whose `column` holds the text `name`."""
    return all(part.accepts(name) for part in where if isinstance(part, OneOf) and part.column == column)
