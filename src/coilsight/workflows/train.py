"""Training a model from a feature table or a folder of images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coilsight.container import write_model
from coilsight.errors import InputError
from coilsight.files import PathLike, refuse_overwrite
from coilsight.io.aliases import Aliases
from coilsight.io.costs import load_costs
from coilsight.io.feature_tables import LabelledTable, TableReader, feature_names, read_labelled_features
from coilsight.io.headers import ColumnMap
from coilsight.io.sheets import TableSource
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.recogniser import Recogniser
from coilsight.reports.costs_text import decision_lines, decision_summary
from coilsight.workflows.arguments import check_model_output, is_folder, refuse_options
from coilsight.workflows.saved_model import TABLE_KIND, TRAINING_ENTRY
from coilsight.workflows.seen import SEEN_ENTRY, row_digests


@dataclass(frozen=True)
class TableTraining:
    """A model trained on a table."""

    model: Recogniser
    data: LabelledTable
    output: PathLike | None

    def summary(self) -> dict[str, Any]:
        """What was trained, and how it does out of fold, as plain data."""
        return {
            "model": self.output and str(self.output),
            "method": self.model.model.method,
            "rows": self.data.table.height,
            "group": self.data.group,
            "features": self.data.features,
            "unused_columns": self.data.unused,
            **decision_summary(self.model.decision),
        }

    def lines(self) -> list[str]:
        """The same for a terminal."""
        return [*self.data.lines(), "", *decision_lines(self.model.decision)]


def train(
    source: TableSource,
    output: PathLike | None = None,
    *,
    label: str | None = None,
    group: str | None = None,
    costs: CostMatrix | PathLike | None = None,
    false_alarms: float | None = None,
    method: str = "boosted",
    features: Sequence[str] | PathLike | None = None,
    ignore: Sequence[str] = (),
    frequencies: Mapping[str, float] | None = None,
    neighbours: int | None = None,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
    **image_options: Any,
) -> Any:
    """Train a model, and save it if `output` is given. The result has `.model`, `.summary()` and `.lines()`.

    Args:
        source: A feature table with the true class in its column `label`, or a folder of annotated images.
        group: The column whose values no split may divide; `coil` by default, if the table has one.
        false_alarms: The share of mild candidates that may raise an alarm.
        method: `boosted`, `knn` (with `neighbours`, 5 by default) or `rce`.
        features: Names, or what `select` wrote. By default, all numeric columns that describe a defect.
        ignore: Columns to leave out of the features.
        frequencies: The line's share of each class, where it differs from the table's.
        image_options: For a folder, the options of `train_on_images`, such as `detector` and `pixel_size`.

    >>> train("plates.csv", "plates.model", label="class", group="batch", costs="costs.toml").lines()
    """
    refuse_overwrite(output, source, costs, features)
    check_model_output(output)
    shared: dict[str, Any] = {
        "costs": costs,
        "false_alarms": false_alarms,
        "method": method,
        "seed": seed,
        "threads": threads,
    }
    names = feature_names(features)
    if is_folder(source):
        from coilsight.workflows.train_images import train_on_images

        table_options = {
            "label": label,
            "ignore": ignore,
            "frequencies": frequencies,
            "neighbours": neighbours,
        }
        refuse_options({**table_options, "columns": columns}, f"is for a table, and {source} is a folder")
        given = {
            name: value for name, value in {**image_options, "features": names}.items() if value is not None
        }
        return train_on_images(
            source, output, aliases=aliases, group=group, progress=progress, **shared, **given
        )
    reader = TableReader(source, columns, encoding, decimal, aliases)
    refuse_options(image_options, f"is for a folder of images, and {reader.name} is a table")
    if method != "knn":
        refuse_options({"neighbours": neighbours}, "is for --method knn")
    if label is None:
        found = ", ".join(reader.read().columns[-12:])
        raise InputError(
            f"give --label, the column of {reader.name} with the true class (it ends in {found})"
        )
    shared["costs"] = load_costs(costs)
    data = read_labelled_features(reader, label, group=group, features=names, ignore=ignore)
    model = Recogniser.fit(
        data.table,
        data.table[label],
        data.features,
        groups=data.groups,
        frequencies=frequencies,
        neighbours=5 if neighbours is None else neighbours,
        progress=progress and (lambda done: progress("Training", done)),
        **shared,
    )
    if output is not None:
        training = {
            TRAINING_ENTRY: {"label": label, "group": data.group},
            SEEN_ENTRY: row_digests(data.table, data.features),
        }
        write_model(output, TABLE_KIND, model.entries() | training)
    return TableTraining(model, data, output)
