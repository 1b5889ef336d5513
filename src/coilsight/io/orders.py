"""The table of orders, with the specifications and cost files that it names."""

import os
import re
import warnings
from functools import cache
from pathlib import Path

import polars as pl

from coilsight.errors import InputError
from coilsight.files import is_path
from coilsight.grading.joins import one_row_each
from coilsight.grading.orders import Order
from coilsight.io.coil_tables import load_table
from coilsight.io.costs import read_costs
from coilsight.io.headers import loose_key
from coilsight.io.profiles import Profile
from coilsight.io.sheets import TableSource
from coilsight.io.specs import read_standard
from coilsight.io.tables import table_name
from coilsight.schema import name_key

_REQUIRED = ("order", "spec", "tonnes", "price_per_t")
_LIMIT = re.compile(r"(min|max)(?:imum)?_(.+)")
_SIZE = re.compile(r"(.*_)?(width|thickness|length)(_.*)?")


def _limit_columns(headers: list[str], name: str) -> list[str]:
    """The limits on the coil table's columns. A size that is headed in another way would limit nothing."""
    keys = [key for key in map(loose_key, headers) if key != "max_risk"]
    for key in (key for key in keys if _SIZE.fullmatch(key) and not _LIMIT.fullmatch(key)):
        message = f"{name}: '{key}' is not checked; head a limit as in min_width_mm or max_thickness_mm"
        if {"min", "max"} & set(key.split("_")):
            raise InputError(message)
        warnings.warn(message, stacklevel=4)
    return [key for key in keys if _LIMIT.fullmatch(key)]


def read_orders(
    source: TableSource, profile: Profile, max_risk: float | None = None
) -> tuple[list[Order], list[Path]]:
    """The orders, and every file read for them. `max_risk` is for orders that state none.

    A file name is looked for beside the table, then in the working folder.
    """
    name = table_name(source, "the table of orders")
    folder = Path(source).parent if is_path(source) else Path()
    files = [Path(source)] if is_path(source) else []

    def table(limits: list[str]) -> pl.DataFrame:
        numbers = ["tonnes", "price_per_t", "max_risk", *limits]
        return load_table(
            source, "orders", profile, required=_REQUIRED, text=["spec", "costs", "grade"], numbers=numbers
        )

    limits = _limit_columns(table([]).columns, name)

    @cache
    def locate(written: str) -> Path:
        relative = written.replace("\\", "/")
        for path in (folder / relative, folder / f"{relative}.toml", Path(relative)):
            if os.path.isfile(path):  # noqa: PTH113 (Path raises on a name that is too long)
                files.append(path)
                return path
        raise InputError(f"{name} names the file '{written}', which is not in {folder.resolve()}")

    spec_in, costs_in = cache(read_standard), cache(read_costs)
    orders = []
    for row in one_row_each(table(limits), "order", name).iter_rows(named=True):
        for column in _REQUIRED[1:]:
            if row[column] is None or (column != "spec" and row[column] < 0):
                raise InputError(
                    f"{name}: order '{row['order']}' needs a '{column}' that is not empty or negative"
                )
        risk = max_risk if row.get("max_risk") is None else row["max_risk"]
        if risk is not None and not 0 <= risk <= 1:
            raise InputError(
                f"{name}: order '{row['order']}' has the max_risk {risk:g}; give a share, as 0.05 for 5%"
            )
        bounds = {(key[:3], key.partition("_")[2]): row[key] for key in limits if row[key] is not None}
        grades = tuple(map(name_key, row["grade"].split("|"))) if row.get("grade") else ()
        costs = costs_in(locate(row["costs"])) if row.get("costs") else None
        spec = spec_in(locate(row["spec"]))
        orders.append(
            Order(row["order"], spec, row["tonnes"], row["price_per_t"], costs, risk, grades, bounds)
        )
    return orders, files
