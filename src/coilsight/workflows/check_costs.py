"""Checking a cost file, and starting one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coilsight.errors import InputError
from coilsight.files import PathLike, refuse_overwrite
from coilsight.io.costs import read_costs, write_costs, write_starter
from coilsight.recognition.costs import CostMatrix
from coilsight.reports.costs_text import false_alarm_meaning, matrix_lines
from coilsight.workflows.arguments import check_table_output


@dataclass(frozen=True)
class CostCheck:
    """A valid cost matrix, with what looks unintended in it."""

    costs: CostMatrix
    doubts: list[str]

    def summary(self) -> dict[str, Any]:
        """The matrix and the doubts, as plain data."""
        return {**self.costs.to_json(), "doubts": self.doubts}

    def lines(self) -> list[str]:
        """The same for a terminal."""
        costs = self.costs
        return [
            f"{costs.source}: {len(costs.classes)} classes.",
            *(f"  {family}: {', '.join(members)}" for family, members in costs.families.items()),
            "",
            *matrix_lines(costs.classes, costs.values.tolist()),
            "",
            false_alarm_meaning(costs),
            *(f"Check: {doubt}." for doubt in self.doubts),
        ]


def check_costs(
    path: PathLike,
    output: PathLike | None = None,
    *,
    classes: Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> CostCheck:
    """Read a cost file, list what looks inconsistent, and write its class matrix to `output` if that is given.

    With `classes`, first write a starter file for them at `path`, which must not exist yet.

    >>> check_costs("examples/pickling-line-costs.toml", "matrix.csv").doubts
    []
    """
    check_table_output(output)
    if classes is not None:
        if Path(path).exists():
            raise InputError(f"{path} exists; give a new name for the starter file, or leave out --classes")
        write_starter(classes, path)
    refuse_overwrite(output, path)
    costs = read_costs(path, encoding=encoding, decimal=decimal)
    if output is not None:
        write_costs(costs, output)
    return CostCheck(costs, _ranking_doubts(costs) if costs.families else _money_doubts(costs))


def _money_doubts(costs: CostMatrix) -> list[str]:
    classes, values = costs.classes, costs.values
    doubts = [
        f"'{classes[true]}' decided as '{classes[decided]}' costs less than the right answer"
        for true, decided in np.argwhere(values < values.diagonal()[:, None])
    ]
    for name, column in zip(classes, values.T, strict=True):
        better = (values <= column[:, None]).all(axis=0) & (values < column[:, None]).any(axis=0)
        if better.any():
            doubts.append(f"'{name}' will never be decided, as '{classes[better.argmax()]}' never costs more")
    return doubts if values.any() else ["no mistake costs anything"]


def _ranking_doubts(costs: CostMatrix) -> list[str]:
    """Places where the ranks disagree with the order of the families."""
    names = list(costs.families)
    first = costs.codes([members[0] for members in costs.families.values()])
    cost = costs.values[np.ix_(first, first)]
    doubts = []
    for severe, mild in zip(*np.triu_indices(len(names), 1), strict=True):
        missed = f"'{names[severe]}' decided as '{names[mild]}' costs less than"
        if cost[severe, mild] < cost[mild, severe]:
            doubts.append(
                f"{missed} the reverse; families go from most severe to mildest, and rank 1 is worst"
            )
        elif cost[severe, mild] < cost[severe, mild - 1]:
            doubts.append(f"{missed} when decided as the more severe '{names[mild - 1]}'")
        elif cost[severe, mild] < cost[severe + 1, mild]:
            doubts.append(f"{missed} the milder '{names[severe + 1]}' decided so")
    return doubts
