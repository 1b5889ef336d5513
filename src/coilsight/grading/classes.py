"""Class probabilities in a defect table, and deciding from them under another customer's costs."""

import warnings

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.grading.sets import numbers_of
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.decision import Decision
from coilsight.recognition.labels import positions
from coilsight.schema import PROBABILITY_PREFIX, name_key


def probability_columns(columns: list[str]) -> dict[str, str]:
    """The `p_<class>` columns, by class."""
    prefixed = (name for name in columns if name_key(name).startswith(PROBABILITY_PREFIX))
    return {name_key(name.strip()[len(PROBABILITY_PREFIX) :]): name for name in prefixed}


def decide_again(defects: pl.DataFrame, costs: CostMatrix, trained: Decision | None = None) -> pl.DataFrame:
    """Replace `class` and `confidence` by those of least expected cost; both are empty where a probability is.

    With the `trained` decision of the model that made the table, its budget of false alarms holds as well.
    """
    columns = probability_columns(defects.columns)
    if not columns:
        raise InputError(f"deciding by {costs.source} needs p_<class> columns, and the defect table has none")
    classes = list(columns)
    chances = np.column_stack([numbers_of(defects, column) for column in columns.values()])
    if trained is not None:
        order = positions(trained.classes, classes, "the defect table's probabilities")
        decided = order[trained.changed(costs=costs).decide(np.nan_to_num(chances[:, order]))]
        # A back-lit hole has all its probability in a class that the model may not have.
        decided = np.where(chances[:, order].sum(axis=1) < 0.5, chances.argmax(axis=1), decided)
    else:
        if costs.families:
            warnings.warn(
                f"{costs.source} is a ranking, which flags far too much without a budget of false alarms; "
                "give costs in money, or the inspection model to allocate (--model)",
                stacklevel=2,
            )
        decided = np.einsum("ri,ij->rj", chances, costs.for_classes(classes).values).argmin(axis=1)
    names = pl.Series("class", [*classes, None], pl.String)
    known = chances.sum(axis=1) >= 0.9
    confidence = np.where(known, chances[np.arange(len(decided)), decided], np.nan)
    return defects.with_columns(
        names.gather(np.where(known, decided, len(classes))),
        pl.Series("confidence", confidence, nan_to_null=True),
    )
