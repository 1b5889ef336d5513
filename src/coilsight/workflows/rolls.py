"""Finding marks that repeat, and the rolls that could have made them."""

import math
import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, refuse_overwrite
from coilsight.grading.joins import one_row_each
from coilsight.grading.placing import is_real
from coilsight.grading.repeats import Search, find_trains
from coilsight.grading.sets import STRIP_POSITION, DefectSets
from coilsight.io.aliases import Aliases
from coilsight.io.coil_tables import load_table, load_tables
from coilsight.io.headers import ColumnMap, missing_column
from coilsight.io.profiles import Profile, load_profile
from coilsight.io.sheets import TableSource
from coilsight.io.tables import write_table
from coilsight.reports.text import first_lines, table_lines, train_words
from coilsight.workflows.arguments import check_table_output

_LINES = 15


@dataclass(frozen=True)
class RollMarks:
    """The result of `find_rolls`."""

    trains: pl.DataFrame
    """A row for each train of marks: `coil`, `side`, `period_mm`, `cross_mm`, `from_m`, `to_m`, `marks`, `turns`,
    the `rolls` that fit (the best first), a `note`, and the marks' `rows` in the defect table, from 0."""
    coils: int
    """How many were searched."""

    @property
    def suspects(self) -> pl.DataFrame:
        """Each `roll` that fits a train, with its `coils`, its `marks`, and its `first_coil` and `last_coil`."""
        fitting = self.trains.filter(pl.col("rolls").list.len() > 0).explode("rolls")
        suspects = fitting.group_by(roll="rolls").agg(
            coils=pl.n_unique("coil"),
            marks=pl.sum("marks"),
            first_coil=pl.first("coil"),
            last_coil=pl.last("coil"),
        )
        return suspects.sort("marks", "roll", descending=[True, False])

    def summary(self) -> dict[str, Any]:
        """Everything as plain data."""
        trains = self.trains.drop("rows").to_dicts()
        return {"coils": self.coils, "rolls": self.suspects.to_dicts(), "trains": trains}

    def lines(self) -> list[str]:
        """The result for a terminal."""
        trains = [
            f"  {train['coil']}  {train_words(train)}: {train['note']}"
            for train in self.trains.head(_LINES).iter_rows(named=True)
        ]
        lines = [
            f"Repeating marks on {self.trains['coil'].n_unique():,} of {self.coils:,} coils",
            *first_lines(trains, self.trains.height),
        ]
        if suspects := self.suspects.rows():
            lines += [
                "",
                *table_lines(["roll that fits", "coils", "marks", "first coil", "last coil"], suspects),
            ]
        return lines


def _periods(source: TableSource, profile: Profile) -> dict[str, float]:
    """The period that each roll leaves on the finished strip."""
    needed = ["roll", "diameter_mm", "elongation"]
    rolls = load_table(source, "rolls", profile, required=needed, numbers=needed[1:]).select(needed)
    for roll, diameter, elongation in one_row_each(rolls, "roll", "the table of rolls").iter_rows():
        if not ((diameter or 0) > 0 and (elongation or 0) >= 0.9):
            raise InputError(
                f"roll '{roll}' has the diameter {diameter} and the elongation {elongation}; give a diameter in mm, "
                "and the factor by which the strip grows after that roll (1 for none, 1.02 for 2%)"
            )
    return {roll: math.pi * diameter * elongation for roll, diameter, elongation in rolls.iter_rows()}


def _match(period: float, periods: dict[str, float], tolerance: float) -> tuple[list[str], str]:
    """The rolls that fit a period, and that in words."""
    if not periods:
        return [], f"a roll of {period / math.pi:.1f} mm, if the strip was not stretched after it"
    ranked = sorted(periods, key=lambda roll: abs(period / periods[roll] - 1))
    fitting = [roll for roll in ranked if abs(period / periods[roll] - 1) <= tolerance]
    named = [f"{roll} ({periods[roll]:.1f} mm)" for roll in fitting or ranked[:1]]
    if len(fitting) > 1:
        return fitting, f"ambiguous, {len(fitting)} rolls fit: {' or '.join(named)}"
    return fitting, f"roll {named[0]}" if fitting else f"no roll fits; the nearest is {named[0]}"


def find_rolls(
    defects: TableSource,
    rolls: TableSource | None = None,
    output: PathLike | None = None,
    *,
    coils: TableSource | None = None,
    tolerance: float = 0.015,
    min_period_mm: float = Search.min_period_mm,
    max_period_mm: float = Search.max_period_mm,
    lane_mm: float = Search.lane_mm,
    profile: Profile | PathLike | None = None,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> RollMarks:
    """Find marks that repeat along a lane, despite missed repeats and other defects, and name the rolls that fit.

    Args:
        defects: As for `grade`; it needs `down_m` and `cross_mm`.
        rolls: A table with `roll`, `diameter_mm` and `elongation`. A roll's period is their product times pi.
        coils: Needed only where the `profile` moves the origin of positions.
        tolerance: The share by which a period may differ from a roll's.
        lane_mm: How far across the strip a mark may lie from the ones before it.

    >>> find_rolls("inspected/", "examples/rolls.csv").trains
    """
    if not 0 <= tolerance < 1:
        raise InputError(f"the tolerance is a share, such as 0.015 for 1.5%, not {tolerance:g}")
    check_table_output(output)
    settings = load_profile(profile, columns=columns, aliases=aliases, encoding=encoding, decimal=decimal)
    periods = {} if rolls is None else _periods(rolls, settings)
    search = Search(min_period_mm, max(max_period_mm, *(1.1 * each for each in periods.values()), 0), lane_mm)
    tables = load_tables(defects, coils, None, settings)
    refuse_overwrite(output, *tables.files, rolls, profile)
    for column in (column for column in STRIP_POSITION if column not in tables.defects.columns):
        raise missing_column(column, tables.defects.columns, "the defect table", "map it with --columns")
    sets = DefectSets.of(tables.defects, tables.coils, columns=["side", "class"])
    sets = sets.keep(is_real(sets))
    if unplaced := int(np.isnan(sets.numbers("down_m") + sets.numbers("cross_mm")).sum()):
        if unplaced == len(sets.rows):
            raise InputError("no defect has a position in down_m and cross_mm; inspect with --pixel-mm")
        warnings.warn(f"{unplaced:,} defects have no position and were left out", stacklevel=2)
    found = find_trains(sets, search)
    matches = [_match(period, periods, tolerance) for period in found["period_mm"]]
    trains = found.drop("rows").with_columns(
        coil=tables.coils["coil"].gather(found["coil"]),
        rolls=pl.Series([fitting for fitting, _ in matches], dtype=pl.List(pl.String)),
        note=pl.Series([note for _, note in matches], dtype=pl.String),
        rows=pl.Series(
            [sets.in_table(rows).tolist() for rows in found["rows"].to_list()], dtype=pl.List(pl.Int64)
        ),
    )
    if output is not None:
        write_table(trains.drop("rows").with_columns(pl.col("rolls").list.join("|")), output)
    return RollMarks(trains, tables.coils.height)


def trains_by_coil(defects: pl.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """Each coil's trains under the default search, among the defects that have a position."""
    found = defaultdict(list)
    if set(STRIP_POSITION) <= set(defects.columns) and (placed := defects.drop_nulls(STRIP_POSITION)).height:
        for train in find_rolls(placed).summary()["trains"]:
            found[train.pop("coil")].append(train)
    return found
