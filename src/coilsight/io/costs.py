"""Cost files: an expert's ranking in TOML, or a table of money."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from pydantic import BaseModel, ConfigDict, Field

from coilsight.errors import InputError
from coilsight.files import PathLike, write_text
from coilsight.io.tables import read_table, write_table
from coilsight.io.toml import read_toml
from coilsight.recognition.costs import DEFAULT_TEST_SIZE, CostMatrix
from coilsight.recognition.labels import label_key, positions
from coilsight.schema import NO_DEFECT

CORNER = "true \\ decided"

_STARTER_NOTES = """\
# Costs from a ranking. Edit this file, then check it with `coilsight costs FILE`.
#
# [families]: classes of equal severity, most severe first. The classes below were only dealt out in the order
#   given. One of the last family, or "none", decided as a more severe family is a false alarm.
# [order.TRUE]: the rank of deciding each family for a defect of family TRUE; rank 1 is the worst mistake.
# alpha: what a rank costs, as a share of the one before it.

"""


class _Ranking(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    families: dict[str, list[str | int]]
    order: dict[str, dict[str, int]]
    groups: list[list[int]] | None = None
    alpha: float = 0.5
    test_size: int = Field(DEFAULT_TEST_SIZE, le=10**12)
    worst_cost: float = 1.0


def read_costs(path: PathLike, *, encoding: str | None = None, decimal: str | None = None) -> CostMatrix:
    """Read a ranking (`.toml`) or a table of money with the true class in its rows, matched by label.

    >>> read_costs("examples/neu-costs.csv").total(["inclusion"], ["none"])
    200.0
    """
    if _is_ranking(path):
        settings = read_toml(path, _Ranking).model_dump()
        families = {name: list(map(str, members)) for name, members in settings.pop("families").items()}
        try:
            return replace(CostMatrix.from_ranking(families, **settings), source=str(path))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    table = read_table(path, encoding=encoding, decimal=decimal)
    words = [column.name for column in table if column.dtype == pl.String]
    headers = set(map(label_key, table.columns))
    # The true classes are the column that repeats most headers. Other text is remarks, unless a class heads it.
    corner = max([table.columns[0], *words], key=lambda name: len(headers & set(map(label_key, table[name]))))
    true = set(map(label_key, table[corner]))
    decided = [
        name for name in table.columns if name != corner and (name not in words or label_key(name) in true)
    ]
    if re.match(r"(decided|predicted)\W+(true|actual)", corner, re.IGNORECASE):
        raise InputError(f"{path} is headed '{corner}'; put the true class in rows, as in '{CORNER}'")
    table = read_table(path, text=[corner], numbers=decided, encoding=encoding, decimal=decimal)
    try:
        return replace(
            _money(table[corner].fill_null("").to_list(), table.select(table[name] for name in decided)),
            source=str(path),
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def load_costs(costs: CostMatrix | PathLike | None) -> CostMatrix | None:
    """Read `costs` if it names a file."""
    return costs if costs is None or isinstance(costs, CostMatrix) else read_costs(costs)


def write_costs(costs: CostMatrix, path: PathLike) -> None:
    """Write the class matrix as a table of money."""
    amounts = pl.DataFrame(costs.values, schema=list(costs.classes), orient="row")
    if ((costs.values % 1 == 0) & (costs.values < 1e15)).all():
        amounts = amounts.cast(pl.Int64)
    write_table(amounts.insert_column(0, pl.Series(CORNER, list(costs.classes))), path)


def write_starter(classes: Sequence[str], path: PathLike) -> None:
    """Write a valid cost file for a person to edit: a ranking for `.toml`, else a table of ones."""
    uniform = CostMatrix.uniform(sorted(classes, key=lambda name: label_key(name) == NO_DEFECT))
    if len(classes) < 2:
        raise InputError("a cost file needs at least two classes, as in --classes hole,sliver,stain")
    if not _is_ranking(path):
        write_costs(uniform, path)
        return
    names = ["damaging", "risky", "harmless"] if len(classes) > 2 else ["damaging", "harmless"]
    ranks = [[9, 3, 1], [4, 7, 2], [5, 6, 8]] if len(classes) > 2 else [[4, 1], [2, 3]]
    members = np.array_split(np.array(uniform.classes), len(names))
    families = {name: part.tolist() for name, part in zip(names, members, strict=True)}
    order = {name: dict(zip(names, row, strict=True)) for name, row in zip(names, ranks, strict=True)}
    write_text(path, _STARTER_NOTES + tomli_w.dumps({"alpha": 0.5, "families": families, "order": order}))


def _is_ranking(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".toml"


def _money(true: list[str], amounts: pl.DataFrame) -> CostMatrix:
    if len(true) < 2:
        raise InputError("a table of money needs a row and a column for each of at least two classes")
    positions(amounts.columns, true, "the first column")
    values = amounts.to_numpy()[:, positions(true, amounts.columns, "the header")]
    if amounts.width > len(true):
        raise InputError("a class is in the header twice")
    np.fill_diagonal(values, np.nan_to_num(values.diagonal()))
    for row, column in np.argwhere(np.isnan(values)):
        raise InputError(f"there is no cost for '{true[row]}' decided as '{true[column]}'; fill in the cell")
    return CostMatrix(true, values)
