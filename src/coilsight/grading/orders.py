"""Customers' orders: which coils each accepts, and why it refuses the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from coilsight.grading.joins import some
from coilsight.grading.sets import Floats, Ints, labels_of, numbers_of
from coilsight.grading.verdicts import Standard
from coilsight.grading.wording import figure
from coilsight.recognition.costs import CostMatrix


@dataclass(frozen=True, eq=False)
class Order:
    """Up to `tonnes` of coils that pass `spec`. Orders that share a `spec` or `costs` object are graded once."""

    name: str
    spec: Standard
    tonnes: float
    price_per_t: float
    costs: CostMatrix | None = None
    max_risk: float | None = None
    grades: tuple[str, ...] = ()
    limits: dict[tuple[str, str], float] = field(default_factory=dict)
    """By `min` or `max` and a column of the coil table."""


def misfits(order: Order, coils: pl.DataFrame) -> np.ndarray:
    """For each coil, why its size or grade does not suit the order; empty if it does. Unknown never suits."""
    why = np.full(coils.height, "", object)
    weight = numbers_of(coils, "weight_t")
    why[weight > order.tonnes + 1e-9] = "heavier than the order"
    for (side, column), limit in order.limits.items():
        values = numbers_of(coils, column)
        why[values < limit if side == "min" else values > limit] = (
            f"{column} too {'low' if side == 'min' else 'high'}"
        )
        why[np.isnan(values)] = f"{column} unknown"
    if order.grades:
        codes, names = labels_of(coils, "grade")
        why[~np.array([name in order.grades for name in names] + [False])[codes]] = "another grade"
        why[codes < 0] = "grade unknown"
    why[~(weight > 0)] = "weight_t unknown"
    return why


@dataclass(frozen=True)
class Offer:
    """What an order makes of every coil."""

    order: Order
    misfit: np.ndarray
    verdict: np.ndarray
    reason: Sequence[str]
    risk: Floats

    @property
    def risky(self) -> np.ndarray:
        """Where the risk is above the order's limit, or cannot be shown to be within it."""
        limit = self.order.max_risk
        return np.zeros(len(self.risk), bool) if limit is None or limit >= 1 else ~(self.risk <= limit)

    def values(self, weights: Floats) -> Floats:
        """The expected revenue from each coil, a claim earning nothing; 0 where the order refuses it."""
        accepted = (self.misfit == "") & (self.verdict == "pass") & ~self.risky
        return np.where(accepted, self.order.price_per_t * weights * (1 - np.nan_to_num(self.risk)), 0.0)


def _why_unplaced(coil: int, offers: Sequence[Offer], values: Floats) -> str:
    """The obstacle at the orders that came closest to taking the coil."""

    def named(chosen: Sequence[Offer]) -> str:
        return some([offer.order.name for offer in chosen])

    if willing := [offer for offer, value in zip(offers, values, strict=True) if value > 0]:
        return f"no room left on the orders that accept it: {named(willing)}"
    fitting = [offer for offer in offers if not offer.misfit[coil]]
    if passed := [offer for offer in fitting if offer.verdict[coil] == "pass"]:
        risk = min((offer.risk[coil] for offer in passed if not np.isnan(offer.risk[coil])), default=None)
        if not any(offer.risky[coil] for offer in passed):
            return f"passes for {named(passed)}, but would earn nothing there"
        state = (
            "unknown, so it cannot be held to" if risk is None else f"{figure(round(100 * risk, 2))}%, above"
        )
        return f"passes for {named(passed)}, but its risk is {state} their limit"
    for verdict, words in (("hold", "held"), ("fail", "fails")):
        if stopped := [offer for offer in fitting if offer.verdict[coil] == verdict]:
            return f"{words} for {named(stopped)}: {stopped[0].reason[coil]}"
    counts = Counter(offer.misfit[coil] for offer in offers).most_common()
    return "fits no order: " + (", ".join(f"{why} ({count})" for why, count in counts) or "there are none")


def allocation_table(coils: pl.Series, offers: Sequence[Offer], values: Floats, plan: Ints) -> pl.DataFrame:
    """`coil`, `order`, `value`, `risk` and `reason` for every coil; the middle three are empty if it is unplaced."""
    rows: list[tuple[object, ...]] = []
    for coil, (name, order) in enumerate(zip(coils, plan, strict=True)):
        if order < 0:
            rows.append((name, None, None, None, _why_unplaced(coil, offers, values[coil])))
        else:
            offer = offers[order]
            rows.append((name, offer.order.name, values[coil, order], offer.risk[coil], offer.reason[coil]))
    schema = {
        "coil": pl.String,
        "order": pl.String,
        "value": pl.Float64,
        "risk": pl.Float64,
        "reason": pl.String,
    }
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)
