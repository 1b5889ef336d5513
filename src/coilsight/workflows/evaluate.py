"""Evaluating a model, or anyone's decisions, by cost."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from coilsight.container import Entries
from coilsight.errors import InputError
from coilsight.files import PathLike, refuse_overwrite
from coilsight.io.aliases import Aliases
from coilsight.io.costs import load_costs
from coilsight.io.feature_tables import TableReader
from coilsight.io.headers import ColumnMap, find_header
from coilsight.io.sheets import TableSource
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.evaluation import Assessment, assess
from coilsight.recognition.labels import label_key
from coilsight.recognition.recogniser import Recogniser
from coilsight.reports.costs_text import assessment_lines, findings
from coilsight.reports.evaluation import write_evaluation
from coilsight.schema import NO_DEFECT, name_key
from coilsight.workflows.arguments import check_report_output, is_folder, refuse_options
from coilsight.workflows.classify import is_blank, warn_of_empty_features
from coilsight.workflows.saved_model import TRAINING_ENTRY, SavedModel, chosen_costs
from coilsight.workflows.seen import SEEN_ENTRY, row_digests, warn_if_seen


@dataclass(frozen=True)
class TableEvaluation:
    """The assessment of the decisions in a table."""

    assessment: Assessment
    about: str
    caution: str
    """Says so if the model was trained on these rows."""

    def summary(self) -> dict[str, Any]:
        """Everything as plain data."""
        return {
            **self.assessment.summary(),
            "findings": findings(self.assessment),
            "caution": self.caution or None,
        }

    def lines(self) -> list[str]:
        """The same for a terminal."""
        return [self.about, *assessment_lines(self.assessment), *filter(None, [self.caution])]


def evaluate(
    source: TableSource,
    *,
    model: Recogniser | PathLike | None = None,
    truth: str | None = None,
    decided: Sequence[str] | str = (),
    costs: CostMatrix | PathLike | None = None,
    group: str | None = None,
    report: PathLike | None = None,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
    **image_options: Any,
) -> Any:
    """Score a `model`, columns of `decided` classes, or both. The result has `.summary()` and `.lines()`.

    Args:
        source: A table with the true class in its column `truth`, or a folder of annotated images.
        truth: For a model, the column that it was trained on by default.
        costs: What to score by; the model's own by default. The model's decisions do not change with them.
        group: The column to resample by; the model's group or `coil` by default, if the table has it.
        report: An HTML file to write.
        aliases: Our class by their name, for the truth and the `decided` columns.
        image_options: For a folder, the options of `evaluate_on_images`.

    >>> evaluate("trial.csv", truth="checked", decided=["vendor_a", "vendor_b"], costs="costs.toml").lines()
    """
    check_report_output(report)
    refuse_overwrite(report, source, model, costs)
    names = [decided] if isinstance(decided, str) else list(dict.fromkeys(decided))
    if is_folder(source):
        from coilsight.workflows.evaluate_images import evaluate_on_images

        refuse_options(
            {"truth": truth, "decided": names, "columns": columns},
            f"is for a table, and {source} is a folder",
        )
        if model is None or isinstance(model, Recogniser):
            raise InputError(f"{source} is a folder of images; give --model, a model trained on images")
        given = {name: value for name, value in image_options.items() if value is not None}
        return evaluate_on_images(
            source,
            model,
            costs=costs,
            report=report,
            aliases=aliases,
            group=group,
            seed=seed,
            threads=threads,
            progress=progress,
            **given,
        )
    reader = TableReader(source, columns, encoding, decimal, aliases)
    refuse_options(image_options, f"is for a folder of images, and {reader.name} is a table")
    recogniser, entries = _load(model)
    trained_on = entries.get(TRAINING_ENTRY, {})
    assumed, truth = truth is None, truth or trained_on.get("label")
    if truth is None or not (names or recogniser):
        raise InputError("give --truth, the column with the true class, and --decided columns or a --model")
    matrix = load_costs(costs) or (chosen_costs(recogniser.decision) if recogniser else None)
    table, by = reader.read_labelled(
        truth, group, text=names, features=recogniser.features if recogniser else ()
    )
    if assumed and name_key(truth) == "class" and "confidence" in table.columns:
        raise InputError(
            f"'class' in {reader.name} looks like a model's answer; name the true class with --truth"
        )
    if group is None and trained_on.get("group"):
        by = find_header(trained_on["group"], table.columns, reader.name) or by
    answers, caution = {}, ""
    if recogniser:
        warn_of_empty_features(table, recogniser, reader.name)
        table = table.filter(~is_blank(table, recogniser))
        if SEEN_ENTRY in entries:
            caution = warn_if_seen(row_digests(table, recogniser.features), entries[SEEN_ENTRY], "rows")
        answers["this model" if "model" in names else "model"] = recogniser.classify(table, threads=threads)[
            "class"
        ]
    answers |= {name: table[name] for name in names}
    assessment = assess(table[truth], answers, matrix, table[by] if by else None, seed)
    for name, answer in answers.items():
        _warn_of_other_names(name, answer, table[truth])
    priced = f"priced by {Path(matrix.source).name}" if matrix else "every mistake costs 1"
    about = f"{Path(reader.name).name}: truth in '{truth}', {priced}" + (f", grouped by '{by}'" if by else "")
    if report is not None:
        write_evaluation(report, assessment, about, caution)
    return TableEvaluation(assessment, about, caution)


def _warn_of_other_names(name: str, answers: pl.Series, truth: pl.Series) -> None:
    """A system that says `Loch` for `hole` would just look wrong every time."""
    said, true = (
        {label_key(label) for label in column.unique()} - {NO_DEFECT} for column in (answers, truth)
    )
    if (strange := sorted(said - true)) and (absent := sorted(true - said)):
        warnings.warn(
            f"{name} answers {', '.join(strange)}, which is never true, and never {', '.join(absent)}; if these "
            f"are other names for one class, give --alias '{strange[0]}={absent[0]}'",
            stacklevel=3,
        )


def _load(model: Recogniser | PathLike | None) -> tuple[Recogniser | None, Entries]:
    """The recogniser, and its file's entries."""
    if model is None or isinstance(model, Recogniser):
        return model, {}
    saved = SavedModel.load(model)
    return saved.for_tables(model), saved.entries
