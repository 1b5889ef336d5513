"""Allocating graded coils to customers' orders."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, refuse_overwrite
from coilsight.grading.classes import decide_again
from coilsight.grading.joins import match_ids, some
from coilsight.grading.orders import Offer, Order, allocation_table, misfits
from coilsight.grading.packing import best_plan, first_fit, plan_value
from coilsight.grading.sets import numbers_of
from coilsight.grading.verdicts import judge
from coilsight.io.aliases import Aliases
from coilsight.io.coil_tables import CoilTables, load_verdicts
from coilsight.io.headers import ColumnMap, find_header, missing_column
from coilsight.io.orders import read_orders
from coilsight.io.profiles import Profile, load_profile
from coilsight.io.sheets import TableSource
from coilsight.io.tables import write_table
from coilsight.recognition.decision import Decision
from coilsight.reports.text import first_lines, table_lines
from coilsight.threads import thread_count
from coilsight.workflows.arguments import check_table_output
from coilsight.workflows.grade import tables_for

_LINES = 10


@dataclass(frozen=True)
class Allocation:
    """The result of `allocate`."""

    table: pl.DataFrame
    """`coil`, `order`, `value`, `risk` and `reason`, for every coil."""
    orders: pl.DataFrame
    """`order`, `tonnes`, and the `coils`, `placed_t` and `value` that it got."""
    value: float
    first_fit_value: float
    """What giving each coil in turn to the first order with room would earn."""
    gap: float
    """The best possible plan is proven to be worth at most this share more."""

    def summary(self) -> dict[str, Any]:
        """Everything as plain data."""
        return {
            "value": self.value,
            "first_fit_value": self.first_fit_value,
            "gain_over_first_fit": self.value - self.first_fit_value,
            "optimality_gap": self.gap,
            "placed": int(self.orders["coils"].sum()),
            "unplaced": self.table["order"].null_count(),
            "orders": self.orders.to_dicts(),
            "allocation": self.table.to_dicts(),
        }

    def lines(self) -> list[str]:
        """The result for a terminal."""
        unplaced, gain = self.table.filter(pl.col("order").is_null()), self.value - self.first_fit_value
        share = f" ({gain / self.first_fit_value:+.1%})" if self.first_fit_value else ""
        lines = [
            f"Placed {self.table.height - unplaced.height:,} of {self.table.height:,} coils: "
            f"{self.orders['placed_t'].sum():,.1f} of {self.orders['tonnes'].sum():,.1f} t ordered",
            f"Expected value {self.value:,.0f}; gain over first-fit {gain:,.0f}{share}; optimality gap {self.gap:.2%}",
        ]
        orders = self.orders.head(_LINES).select("order", "coils", "placed_t", "tonnes", "value").rows()
        header, *rows = table_lines(["order", "coils", "tonnes", "of ordered", "value"], orders)
        lines += ["", header, *first_lines(rows, self.orders.height)]
        reasons = [
            f"  {coil}  {reason}" for coil, reason in unplaced.head(_LINES).select("coil", "reason").rows()
        ]
        return [*lines, "", "Not placed:", *first_lines(reasons, unplaced.height)] if reasons else lines


def _rejected(coils: pl.Series, verdicts: TableSource, profile: Profile) -> np.ndarray:
    """Which of the coils the verdicts fail or hold."""
    rejects = load_verdicts(verdicts, profile).filter(pl.col("verdict").is_in(["fail", "hold"]))["coil"]
    if strangers := match_ids(rejects, coils, ("the rejects", "the coils")).only_first:
        warnings.warn(
            f"these rejects are not listed as coils, and were left out: {some(strangers)}", stacklevel=3
        )
    return coils.is_in(rejects.implode()).to_numpy()


def _with_limited_columns(coils: pl.DataFrame, orders: Sequence[Order]) -> pl.DataFrame:
    """The coil table, with every column that the orders need under the name that they use."""
    needed = {"weight_t": "allocation needs each coil's weight, so add it to the coil table (--coils)"}
    for order in orders:
        needed |= {column: f"order '{order.name}' has a limit on it" for _, column in order.limits}
        needed |= {"grade": f"order '{order.name}' asks for one"} if order.grades else {}
    for column, why in needed.items():
        if (header := find_header(column, coils.columns, "the coil table")) is None:
            raise missing_column(column, coils.columns, "the coil table", why)
        coils = coils.rename({header: column})
    return coils


def _offers(
    orders: Sequence[Order],
    tables: CoilTables,
    chosen: np.ndarray,
    trained: Decision | None,
    assume_inspected: bool,
    threads: int,
    tell: Callable[[str, float], None],
) -> list[Offer]:
    """The offers for the `chosen` coils.

    All are graded, once for each pair of specification and costs: some mistakes in a table show only across coils.
    """
    coils = _with_limited_columns(tables.coils, orders)
    unfit = [misfits(order, coils)[chosen] for order in orders]
    alike: dict[tuple[int, int], list[int]] = {}
    for place, order in enumerate(orders):
        alike.setdefault((id(order.spec), id(order.costs)), []).append(place)
    offers: dict[int, Offer] = {}
    for done, places in enumerate(alike.values()):
        tell("Grading", 0.1 + 0.5 * done / len(alike))
        spec, costs = orders[places[0]].spec, orders[places[0]].costs
        defects = tables.defects if costs is None else decide_again(tables.defects, costs, trained)
        judged = judge(
            defects,
            coils,
            tables.gaps,
            spec,
            assume_inspected=assume_inspected,
            risk_for=("pass",),
            threads=threads,
        )
        for warning in judged.warnings:
            warnings.warn(warning, stacklevel=3)
        verdicts = judged.verdicts.filter(chosen)
        verdict, reason = verdicts["verdict"].to_numpy(), verdicts["reason"].to_list()
        risk = numbers_of(verdicts, "risk")
        offers |= {place: Offer(orders[place], unfit[place], verdict, reason, risk) for place in places}
    return [offers[place] for place in range(len(orders))]


def allocate(
    defects: TableSource,
    orders: TableSource,
    output: PathLike | None = None,
    *,
    coils: TableSource | None = None,
    gaps: TableSource | None = None,
    rejects: TableSource | None = None,
    max_risk: float | None = None,
    model: PathLike | None = None,
    time_limit_s: float = 4.0,
    assume_inspected: bool = False,
    profile: Profile | PathLike | None = None,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Allocation:
    """Assign whole coils to orders for the greatest expected value.

    A coil goes to an order only if it passes the order's specification, within its limits and its `max_risk`. It
    is worth `price_per_t * weight_t * (1 - risk)` there. No order gets more than its `tonnes`.

    Args:
        defects: As for `grade`, like `coils`, `gaps` and the options for reading them. Coils need a `weight_t`.
        orders: A table with `order`, `spec`, `tonnes` and `price_per_t`; optionally `costs`, `max_risk`, `grade`
            and limits on the coil table's columns, such as `min_width_mm`.
        rejects: A table of `coil` and `verdict`, as `grade` writes it. Only its failed and held coils are placed.
        max_risk: The limit for orders that state none.
        model: The inspection model, whose budget of false alarms then holds under the orders' costs too.
        time_limit_s: How long to search for a better plan.

    >>> allocate("plant/", "plant/orders.csv").table
    """
    tell = progress or (lambda stage, done: None)
    if not time_limit_s > 0:
        raise InputError(f"the time limit must be above 0 s, not {time_limit_s:g}")
    check_table_output(output)
    tell("Reading", 0.0)
    settings = load_profile(profile, columns=columns, aliases=aliases, encoding=encoding, decimal=decimal)
    book, files = read_orders(orders, settings, max_risk)
    tables = tables_for([order.spec for order in book], defects, coils, gaps, settings)
    refuse_overwrite(output, *tables.files, *files, profile, model, rejects)
    names = tables.coils["coil"]
    chosen = np.ones(len(names), bool) if rejects is None else _rejected(names, rejects, settings)
    trained = None
    if model is not None:
        from coilsight.workflows.inspection_model import InspectionModel

        trained = InspectionModel.load(model).decision
    offers = _offers(book, tables, chosen, trained, assume_inspected, thread_count(threads), tell)

    tell("Allocating", 0.6)
    weights = np.nan_to_num(numbers_of(tables.coils, "weight_t"))[chosen]
    values = np.array([offer.values(weights) for offer in offers]).reshape(len(offers), len(weights)).T.copy()
    capacity = np.array([order.tonnes for order in book], float)
    plan = best_plan(values, weights, capacity, time_limit_s)
    table = allocation_table(names.filter(chosen), offers, values, plan.orders)
    if output is not None:
        write_table(table, output)
    placed = np.flatnonzero(plan.orders >= 0)
    taken = plan.orders[placed]
    filled = {
        "order": pl.Series([order.name for order in book], dtype=pl.String),
        "tonnes": capacity,
        "coils": np.bincount(taken, minlength=len(book)),
        "placed_t": np.bincount(taken, weights[placed], len(book)).round(6),
        "value": np.bincount(taken, values[placed, taken], len(book)),
    }
    baseline = plan_value(values, first_fit(values, weights, capacity))
    return Allocation(table, pl.DataFrame(filled), plan.value, baseline, plan.gap)
