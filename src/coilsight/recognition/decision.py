"""Deciding by least expected cost, under a budget of false alarms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from coilsight.container import Entries
from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix, costs_for
from coilsight.recognition.labels import label_key, positions
from coilsight.schema import NO_DEFECT, PROBABILITY_PREFIX

MAX_DEFAULT_BUDGET = 0.9
"""Even a classifier that cannot tell the classes apart does not alarm on everything by default."""


@dataclass(frozen=True)
class Outcome:
    """How a rule does on the out-of-fold predictions. Rates are None where they are undefined."""

    rule: str
    cost: float
    false_alarms: float | None
    """The share of mild candidates that raise an alarm."""
    false_share: float | None
    """The share of alarms that are false."""
    missed: float | None
    """The share of severe defects that raise no alarm."""
    accuracy: float


@dataclass(frozen=True, eq=False)
class Decision:
    """Turns class probabilities into decisions.

    For each candidate it compares the cheapest mild class with the cheapest severe one, and alarms when the
    expected saving, for each unit of false-alarm risk, is above a price. The price is the lowest that keeps
    the out-of-fold predictions within the budget. All is derived from the fields, so `changed` needs no
    training. Build one with `Decision.fit`.
    """

    classes: tuple[str, ...]
    out_of_fold: np.ndarray
    """Probabilities (rows, classes) from models that had not seen those rows."""
    truth: np.ndarray
    """Each row's index in `classes`."""
    costs: CostMatrix
    """As given; may know further classes."""
    false_alarms: float | None = None
    """The budget that was asked for."""
    frequencies: Mapping[str, float] | None = None
    """The line's share of each class, where it differs from the training data's."""
    set_price: float | None = None
    """A price found elsewhere, as on clean images, in place of the budget's. Below 0 it favours alarms."""

    def __post_init__(self) -> None:
        if self.out_of_fold.shape != (len(self.truth), len(self.classes)) or not len(self.truth):
            raise InputError(
                f"out-of-fold probabilities of shape {self.out_of_fold.shape} do not fit the labels"
            )
        check_budget(self.false_alarms, self.matrix)
        # Working it out now makes bad frequencies stop the change, not the first decision.
        if math.isnan(self.price):
            raise InputError("the price of a false alarm is not a number")

    @classmethod
    def fit(
        cls,
        classes: Sequence[Any],
        out_of_fold: np.ndarray,
        truth: np.ndarray,
        *,
        costs: CostMatrix | None = None,
        false_alarms: float | None = None,
        frequencies: Mapping[str, float] | None = None,
        set_price: float | None = None,
    ) -> "Decision":
        """Build the rule from probabilities (rows, classes) and each row's true index in `classes`."""
        matrix = costs if isinstance(costs, CostMatrix) else costs_for(costs, classes)
        probabilities, codes = np.asarray(out_of_fold, np.float64), np.asarray(truth, np.intp)
        return cls(
            tuple(map(str, classes)), probabilities, codes, matrix, false_alarms, frequencies, set_price
        )

    def changed(self, **settings: Any) -> "Decision":
        """The rule for other `costs`, `false_alarms` or `frequencies`. A set price does not carry over."""
        settings.setdefault("set_price", None)
        return replace(self, **settings)

    @cached_property
    def matrix(self) -> CostMatrix:
        """The costs among `classes`, in their order."""
        return self.costs.for_classes(self.classes)

    @cached_property
    def budget(self) -> float | None:
        """The false-alarm rate allowed: as asked, the default for ranked costs, or None for no limit."""
        if self.false_alarms is not None or not self.matrix.families:
            return self.false_alarms
        rate = self.outcome(self._probabilities.argmax(axis=1)).false_alarms
        if rate is None or self._mild.all():
            return None
        return min(rate + min(max(rate, 0.01), 0.2), MAX_DEFAULT_BUDGET)

    @cached_property
    def price(self) -> float:
        """The extra cost put on a false alarm to meet the budget; 0 where least expected cost meets it."""
        return self._price_for(self.budget) if self.set_price is None else self.set_price

    def adjust(self, probabilities: np.ndarray) -> np.ndarray:
        """A model's probabilities as they are under the line's class frequencies."""
        if self.frequencies is None:
            return probabilities
        weighted = probabilities * self._class_weights + np.finfo(np.float64).tiny
        return weighted / weighted.sum(axis=1, keepdims=True)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The index in `classes` to decide for each row of adjusted probabilities."""
        return self._decide(probabilities, self.price)

    def apply(self, table: pl.DataFrame, min_confidence: float | None = None) -> pl.DataFrame:
        """Add `class` and `confidence` before a model's `p_<class>` columns. No row is dropped.

        With `min_confidence`, a row's class is its most probable real one if that reaches it, else `none`.
        The `p_<class>` columns come back adjusted to `frequencies`, so apply this once.
        """
        names = [PROBABILITY_PREFIX + name for name in self.classes]
        present = table.columns
        if missing := [name for name in names if name not in present]:
            raise InputError(f"the table has no column '{missing[0]}', which the decision needs")
        columns = self.columns(np.column_stack([table[name].to_numpy() for name in names]), min_confidence)
        written = {column.name for column in columns}
        first = min(place for place, name in enumerate(present) if name in written)
        others = table.get_columns()
        return pl.DataFrame(
            [*others[:first], *columns, *(c for c in others[first:] if c.name not in written)]
        )

    def columns(self, probabilities: np.ndarray, min_confidence: float | None = None) -> list[pl.Series]:
        """`class`, `confidence` and `p_<class>` for a model's probabilities (rows, classes)."""
        adjusted = self.adjust(np.asarray(probabilities, np.float64))
        rows = np.arange(len(adjusted))
        if min_confidence is None:
            decided = self.decide(adjusted)
            confidence = adjusted[rows, decided]
        else:
            if not 0 <= min_confidence <= 1:
                raise InputError(f"the minimum confidence must be from 0 to 1, not {min_confidence:g}")
            real = np.array([label_key(name) != NO_DEFECT for name in self.classes])
            best = np.where(real, adjusted, -1).argmax(axis=1)
            reached = adjusted[rows, best] >= min_confidence
            decided = np.where(reached, best, len(self.classes))
            confidence = np.where(reached, adjusted[rows, best], adjusted[:, ~real].sum(axis=1))
        return [
            self._names.gather(decided),
            pl.Series("confidence", confidence),
            *(pl.Series(PROBABILITY_PREFIX + name, adjusted[:, i]) for i, name in enumerate(self.classes)),
        ]

    def outcome(self, decided: np.ndarray | None = None, rule: str = "chosen") -> Outcome:
        """How decisions for the out-of-fold rows do; by default, this rule's own."""
        decided = self.decide(self._probabilities) if decided is None else decided
        weights = self._class_weights[self.truth]
        mild, alarm = self._mild[self.truth], ~self._mild[decided]

        def share(part: np.ndarray, whole: np.ndarray) -> float | None:
            defined = self._mild.any() and weights[whole].any()
            return float(weights[part & whole].sum() / weights[whole].sum()) if defined else None

        cost = float(weights @ self.matrix.values[self.truth, decided])
        accuracy = float(np.average(decided == self.truth, weights=weights))
        return Outcome(rule, cost, share(alarm, mild), share(mild, alarm), share(~alarm, ~mild), accuracy)

    def trade_off(self) -> list[Outcome]:
        """This rule beside the most probable class, other budgets, no budget and the best constant answer."""
        probabilities = self._probabilities
        rows = [self.outcome(probabilities.argmax(axis=1), "most probable class")]
        unlimited = self.outcome(self._decide(probabilities, 0), "no budget")
        budgets = {rate for rate in (0.01, 0.05, 0.1, 0.2, 0.5) if rate < (unlimited.false_alarms or 0)}
        for rate in sorted(budgets if self.budget is None else {*budgets, self.budget}):
            rule = f"budget {100 * rate:.3g}%" + " (chosen)" * (
                rate == self.budget and self.set_price is None
            )
            rows.append(self.outcome(self._decide(probabilities, self._price_for(rate)), rule))
        if self.set_price is not None:
            rows += [unlimited, self.outcome(rule="set on clean images (chosen)")]
        else:
            rows.append(replace(unlimited, rule="no budget (chosen)") if self.budget is None else unlimited)
        constant = int((self._counts * self._class_weights @ self.matrix.values).argmin())
        return [*rows, self.outcome(np.full(len(self.truth), constant), f"always {self.classes[constant]}")]

    def entries(self) -> Entries:
        """The model file's entries for costs, rule and out-of-fold predictions."""
        frequencies = self.frequencies and {str(name): float(v) for name, v in self.frequencies.items()}
        rule = {"classes": list(self.classes), "false_alarms": self.false_alarms, "frequencies": frequencies}
        return {
            "costs.json": self.costs.to_json(),
            "decision.json": rule | {"set_price": self.set_price},
            "out_of_fold/probabilities.npy": self.out_of_fold,
            "out_of_fold/truth.npy": self.truth.astype(np.int16),
        }

    @classmethod
    def from_entries(cls, entries: Entries) -> "Decision":
        """The rule that `entries` saved."""
        return cls.fit(
            out_of_fold=entries["out_of_fold/probabilities.npy"],
            truth=entries["out_of_fold/truth.npy"],
            costs=CostMatrix(**entries["costs.json"], source="the model's cost matrix"),
            **entries["decision.json"],
        )

    @cached_property
    def _mild(self) -> np.ndarray:
        return self.matrix.mild

    @cached_property
    def _names(self) -> pl.Series:
        return pl.Series("class", [*self.classes, NO_DEFECT])

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.truth, minlength=len(self.classes))

    @cached_property
    def _probabilities(self) -> np.ndarray:
        return self.adjust(self.out_of_fold)

    @cached_property
    def _class_weights(self) -> np.ndarray:
        """How much more often each class comes on the line than in the training data."""
        if self.frequencies is None:
            return np.ones(len(self.classes))
        trained = self._counts / len(self.truth)
        named = positions(list(self.frequencies), self.classes, "the model")
        given = np.array(list(self.frequencies.values()), np.float64)
        shares = trained.copy()
        shares[named] = 0
        if not (np.isfinite(given) & (given > 0)).all():
            raise InputError(f"class frequencies must be above 0, not {dict(self.frequencies)}")
        if shares.any():
            if given.sum() >= 1:
                raise InputError("give a frequency for every class, or shares that leave room for the others")
            shares *= (1 - given.sum()) / shares.sum()
        shares[named] = given
        return np.divide(shares / shares.sum(), trained, out=np.zeros(len(shares)), where=trained > 0)

    def _options(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's cheapest mild and severe class, and what the alarm saves for its risk of being false."""
        # Unlike BLAS, einsum gives a row the same sums in a batch of any size.
        probabilities = np.ascontiguousarray(probabilities)
        expected = np.einsum("ri,ij->rj", probabilities, self.matrix.values)
        quiet, alarm = np.where(self._mild, expected, np.inf), np.where(self._mild, np.inf, expected)
        risk = np.maximum(np.einsum("ri,i->r", probabilities, self._mild.astype(np.float64)), 1e-30)
        return quiet.argmin(axis=1), alarm.argmin(axis=1), (quiet.min(axis=1) - alarm.min(axis=1)) / risk

    def _decide(self, probabilities: np.ndarray, price: float) -> np.ndarray:
        quiet, alarm, saving = self._options(probabilities)
        return np.where(saving > price, alarm, quiet)

    def _price_for(self, budget: float | None) -> float:
        mild = self._mild[self.truth]
        weights = self._class_weights[self.truth[mild]]
        if budget is None or not mild.any():
            return 0.0
        savings = self._options(self._probabilities[mild])[2]
        order = np.argsort(-savings)
        allowed = np.searchsorted(np.cumsum(weights[order]), budget * weights.sum() * (1 + 1e-12), "right")
        return max(float(savings[order[allowed]]), 0.0) if allowed < len(order) else 0.0


def check_budget(false_alarms: float | None, costs: CostMatrix) -> None:
    """Refuse a budget that is no rate, or that means nothing under the costs among the trained classes."""
    if false_alarms is None:
        return
    if not 0 <= false_alarms <= 1:
        raise InputError(f"the false-alarm budget is a rate from 0 to 1 (0.05 for 5%), not {false_alarms:g}")
    if not costs.mild.any():
        raise InputError(
            "false alarms are undefined here: the training data needs the class 'none', "
            "or classes of the mildest family in a ranked cost file; add those or drop the budget"
        )
