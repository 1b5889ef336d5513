"""Classifying the rows of a table with a trained model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from coilsight.files import PathLike, refuse_overwrite
from coilsight.io.feature_tables import TableReader
from coilsight.io.headers import ColumnMap
from coilsight.io.sheets import TableSource
from coilsight.io.tables import write_table
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.recogniser import Recogniser, feature_values
from coilsight.schema import PROBABILITY_PREFIX, name_key
from coilsight.workflows.arguments import check_table_output
from coilsight.workflows.saved_model import changed_decision, load_recogniser


def classify(
    table: TableSource,
    model: Recogniser | PathLike,
    output: PathLike | None = None,
    *,
    costs: CostMatrix | PathLike | None = None,
    false_alarms: float | None = None,
    frequencies: Mapping[str, float] | None = None,
    columns: ColumnMap = None,
    encoding: str | None = None,
    decimal: str | None = None,
    threads: int | None = None,
) -> pl.DataFrame:
    """The same rows in the same order, plus `class`, `confidence` and `p_<class>`; saved if `output` is given.

    Features are matched by name. A class, confidence or probabilities that the table already has are kept, as
    `input_class` and so on. `costs`, `false_alarms` and `frequencies` replace the model's for this call.

    >>> classify("defects.csv", "plates.model")["class"].value_counts()
    """
    refuse_overwrite(output, table, model, costs)
    check_table_output(output)
    recogniser = load_recogniser(model)
    recogniser = replace(
        recogniser, decision=changed_decision(recogniser.decision, costs, false_alarms, frequencies)
    )
    reader = TableReader(table, columns, encoding, decimal)
    rows = reader.read(features=recogniser.features)
    warn_of_empty_features(rows, recogniser, reader.name)
    verdicts = recogniser.classify(rows, threads=threads)
    result = _make_room(rows, verdicts.columns, recogniser.features).hstack(verdicts)
    if output is not None:
        write_table(result, output)
    return result


def is_blank(table: pl.DataFrame, recogniser: Recogniser) -> pl.Series:
    """True for the rows whose features are all empty."""
    return pl.Series(np.isnan(feature_values(table, recogniser.features)).all(axis=1))


def warn_of_empty_features(table: pl.DataFrame, recogniser: Recogniser, source: str) -> None:
    """Say where the training data's median will stand in for a value, and how many rows have none at all."""
    blank = is_blank(table, recogniser)
    if blank.any():
        warnings.warn(
            f"{source}: {blank.sum():,} rows have no value for any feature, and so no class", stacklevel=3
        )
        table = table.filter(~blank)
    if empty := [
        f"{name} ({count:,})" for name in recogniser.features if (count := table[name].null_count())
    ]:
        warnings.warn(
            f"{source}: empty cells count as the feature's median in {', '.join(empty)}", stacklevel=3
        )


def _make_room(table: pl.DataFrame, new: list[str], features: tuple[str, ...]) -> pl.DataFrame:
    """Rename the columns that would clash with the new ones, or be taken for this model's probabilities."""
    clashing = {name_key(name) for name in new}
    classified = "confidence" in map(name_key, table.columns)
    for name in table.columns:
        stale = classified and name_key(name).startswith(PROBABILITY_PREFIX) and name not in features
        if stale or name_key(name) in clashing:
            kept = name
            while kept in table.columns:
                kept = f"input_{kept}"
            table = table.rename({name: kept})
    return table
