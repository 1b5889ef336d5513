"""Coils with verdicts, and the columns that a learner may use."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from coilsight.grading.filters import Bound, OneOf
from coilsight.grading.measures import Measure
from coilsight.grading.sets import DefectSets, Ints, Mask


class Columns(NamedTuple):
    """Columns of numbers, and columns of text with the values that they had in training."""

    numbers: list[str]
    texts: dict[str, list[str]]

    def as_measure(self) -> Measure:
        """A measure that reads them all, and names every value."""
        bounds = (Bound(name, "above", -np.inf) for name in self.numbers)
        return Measure(
            "count", (*bounds, *(OneOf(name, tuple(values)) for name, values in self.texts.items()))
        )


@dataclass(frozen=True)
class Examples:
    """Sets of defects with no empty cell in `columns`, and which of them failed."""

    sets: DefectSets
    failed: Mask
    columns: Columns
    miss_cost: float = 1.0
    """What passing a bad coil costs, where failing a good one costs 1."""

    def __len__(self) -> int:
        return len(self.failed)

    def subset(self, coils: Ints) -> "Examples":
        return replace(self, sets=self.sets.subset(coils), failed=self.failed[coils])

    def sample(self, most: int) -> "Examples":
        """At most `most` coils, keeping as many of the rarer verdict as half of that allows."""
        if len(self) <= most:
            return self
        order = np.random.default_rng(0).permutation(len(self))
        rare, common = sorted((order[self.failed[order]], order[~self.failed[order]]), key=len)
        rare = rare[: most // 2]
        return self.subset(np.sort(np.concatenate([rare, common[: most - len(rare)]])))
