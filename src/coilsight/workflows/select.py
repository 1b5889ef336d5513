"""Choosing features by cost."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, refuse_overwrite, write_text
from coilsight.io.aliases import Aliases
from coilsight.io.costs import load_costs
from coilsight.io.feature_tables import (
    CHEAPEST_FILE,
    LabelledTable,
    TableReader,
    feature_names,
    read_labelled_features,
)
from coilsight.io.headers import ColumnMap
from coilsight.io.sheets import TableSource
from coilsight.io.tables import write_table
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.labels import encode_classes
from coilsight.recognition.selection import Feature, Selection, forward_selection
from coilsight.recognition.splits import make_folds
from coilsight.reports.text import percent, table_lines
from coilsight.workflows.arguments import check_output_folder

_SUMMARY = "selection.json"
_FILES = (
    "trials.csv",
    "steps.csv",
    CHEAPEST_FILE,
    "smallest.txt",
    _SUMMARY,
    "report.html",
    "cost-image.png",
)


def select_features(
    X: Any,
    y: Any,
    costs: CostMatrix | PathLike | None = None,
    *,
    method: Any = "knn",
    cv: Any = 5,
    groups: Any = None,
    imposed: Sequence[Feature] = (),
    max_features: int | None = None,
    neighbours: int = 1,
    standardise: bool = True,
    by: str = "cost",
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Selection:
    """Add features one at a time, each time the one that makes the held-out decisions cheapest.

    The result has every trial in `.trials`, the cheapest subset in `.best`, the smallest one on a plateau in
    `.smallest`, and the paper's `.cost_image()`. Features go by name, or by index if `X` has no names.

    Args:
        X: Features (rows, features): an array, or a Polars or pandas table.
        y: Each row's true class.
        costs: A `CostMatrix` or a cost file; by default every mistake costs 1.
        method: `knn` (with `neighbours`), `rce`, or any scikit-learn classifier.
        cv: As in scikit-learn: a number of stratified folds, a splitter, or pairs of row indices.
        groups: Each row's coil or batch, which folds keep whole.
        imposed: Features to start from.
        max_features: Stop at subsets of this size.
        standardise: For `knn` and `rce`, scale each feature by its spread in each split's training rows.
        by: `cost`, or `accuracy` for comparison.

    >>> select_features(X, y, "costs.toml", imposed=["area"], groups=coils).best
    """
    return forward_selection(
        X,
        y,
        load_costs(costs),
        method=method,
        cv=cv,
        groups=groups,
        imposed=imposed,
        max_features=max_features,
        neighbours=neighbours,
        standardise=standardise,
        by=by,
        seed=seed,
        threads=threads,
        progress=progress,
    )


@dataclass(frozen=True)
class TableSelection:
    """The selection on a table."""

    selection: Selection
    data: LabelledTable
    output: PathLike | None

    def summary(self) -> dict[str, Any]:
        """Both recommended subsets, as plain data."""
        selection = self.selection

        def subset(features: list[Feature]) -> dict[str, Any]:
            size = pl.col("size") == len(features)
            own = selection.path.drop("feature").row(by_predicate=size, named=True)
            again = selection.resampled.row(by_predicate=size, named=True)
            return {"features": features, **own, "resampled": again}

        return {
            "rows": self.data.table.height,
            "group": self.data.group,
            "trials": selection.trials.height,
            "cheapest": subset(selection.best),
            "smallest": subset(selection.smallest),
            "order": selection.order,
            "constant_class": selection.constant[0],
            "constant_cost": selection.constant[1],
        }

    def lines(self) -> list[str]:
        """The same for a terminal."""
        summary = self.summary()
        subsets = {"cheapest": summary["cheapest"], "smallest on the plateau": summary["smallest"]}
        rows = [
            [
                name,
                s["size"],
                *(c for at in (s, s["resampled"]) for c in (at["cost"], percent(at["false_alarms"]))),
            ]
            for name, s in subsets.items()
        ]
        rows.append([f"always {summary['constant_class']}", 0, summary["constant_cost"], "", "", ""])
        header = ["subset", "features", "cost", "false alarms", "resampled cost", "false alarms"]
        lines = [*self.data.lines(), f"{summary['trials']:,} trials.", "", *table_lines(header, rows), ""]
        lines += [f"{name.capitalize()}: {', '.join(s['features'])}" for name, s in subsets.items()]
        if self.output is not None:
            lines.append(f"Report: {Path(self.output) / 'report.html'}")
            lines.append(f"Train with --features {Path(self.output) / CHEAPEST_FILE}, or with smallest.txt.")
        return lines


def select(
    table: TableSource,
    output: PathLike | None = None,
    *,
    label: str,
    costs: CostMatrix | PathLike | None = None,
    group: str | None = None,
    features: Sequence[str] | PathLike | None = None,
    ignore: Sequence[str] = (),
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
    folds: int = 5,
    seed: int = 0,
    **options: Any,
) -> TableSelection:
    """Run `select_features`, with its `options`, on a table, and write the results into the folder `output`.

    `label`, `group`, `features` (here the candidates) and `ignore` are as for `train`, and so are the `folds`.

    >>> select("plates.csv", "selection", label="class", costs="costs.toml", method="rce").selection.best
    """
    paths = [] if output is None else [Path(output) / name for name in _FILES]
    for path in paths:
        check_output_folder(path.parent)
        refuse_overwrite(path, table, costs, features)
    if (taken := [path for path in paths if path.exists()]) and _SUMMARY not in (path.name for path in taken):
        raise InputError(f"{taken[0]} exists and is not from an earlier selection; choose another folder")
    matrix, reader = load_costs(costs), TableReader(table, columns, encoding, decimal, aliases)
    data = read_labelled_features(reader, label, group=group, features=feature_names(features), ignore=ignore)
    splits = make_folds(encode_classes(data.table[label])[1], data.groups, folds=folds, seed=seed)
    selection = select_features(
        data.table[data.features],
        data.table[label],
        matrix,
        cv=splits,
        groups=data.groups,
        seed=seed,
        **options,
    )
    result = TableSelection(selection, data, output)
    if paths:
        from coilsight.reports.selection import write_selection

        trials, steps, cheapest, smallest, summary, page, picture = paths
        write_text(summary, json.dumps(result.summary(), indent=2))
        write_table(selection.trials, trials)
        resampled = selection.resampled.drop("size").rename(lambda name: f"resampled_{name}")
        write_table(selection.path.hstack(resampled), steps)
        for path, subset in ((cheapest, selection.best), (smallest, selection.smallest)):
            write_text(path, "".join(f"{name}\n" for name in subset))
        about = f"{Path(reader.name).name}, method {options.get('method', 'knn')}. {data.lines()[0]}"
        write_selection(selection, page, picture, about)
    return result
