"""A trained classifier for tables: named features in, probabilities and cost decisions out."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coilsight.container import Entries
from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix, costs_for
from coilsight.recognition.decision import Decision, check_budget
from coilsight.recognition.labels import encode_classes
from coilsight.recognition.probability_model import ProbabilityModel
from coilsight.recognition.splits import group_codes


@dataclass(frozen=True, eq=False)
class Recogniser:
    """Classifies the rows of a table by their feature columns. Predicting needs only NumPy and Numba.

    >>> recogniser = Recogniser.fit(table, table["class"], ["area", "contrast"], groups=table["coil"])
    >>> recogniser.classify(new_defects)["class"]
    """

    features: tuple[str, ...]
    model: ProbabilityModel
    decision: Decision

    @classmethod
    def fit(
        cls,
        table: pl.DataFrame,
        labels: Any,
        features: Sequence[str],
        *,
        groups: Any = None,
        costs: CostMatrix | None = None,
        false_alarms: float | None = None,
        frequencies: Mapping[str, float] | None = None,
        method: str = "boosted",
        neighbours: int = 5,
        effort: float = 1.0,
        seed: int = 0,
        threads: int | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> "Recogniser":
        """Train, calibrate and set the decision rule.

        Args:
            labels: Each row's true class.
            groups: Each row's coil, image or batch. No group is on both sides of a split.
            false_alarms: The budget, as a rate; see `Decision` for the default.
            frequencies: The line's share of each class, where it differs from the table's.
            method: `boosted`, `knn` (with `neighbours`) or `rce`.
            effort: Scales the training work; 0.2 suits a quick comparison.
            progress: Called with the share of the work that is done.
        """
        classes, truth = encode_classes(labels)
        if len(truth) != table.height:
            raise InputError(f"there are {table.height:,} rows but {len(truth):,} labels")
        if len(classes) < 2:
            found = f"only '{classes[0]}'" if classes else "no rows"
            raise InputError(f"training needs at least two classes, and the data has {found}")
        check_budget(false_alarms, costs_for(costs, classes))
        _warn_of_untested(classes, truth, groups)
        model, out_of_fold = ProbabilityModel.fit(
            feature_values(table, features),
            truth,
            groups=groups,
            method=method,
            neighbours=neighbours,
            effort=effort,
            seed=seed,
            threads=threads,
            progress=progress,
        )
        decision = Decision.fit(
            classes, out_of_fold, truth, costs=costs, false_alarms=false_alarms, frequencies=frequencies
        )
        return cls(tuple(features), model, decision)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.decision.classes

    def probabilities(self, table: pl.DataFrame, threads: int | None = None) -> np.ndarray:
        """Calibrated probabilities (rows, classes), under the training data's class frequencies."""
        return self.model.probabilities(feature_values(table, self.features), threads)

    def classify(
        self, table: pl.DataFrame, min_confidence: float | None = None, threads: int | None = None
    ) -> pl.DataFrame:
        """The columns `class`, `confidence` and `p_<class>`, with a row for each of the table's.

        They are empty for a row that has no feature at all, so that grading does not take it for harmless.
        """
        values = feature_values(table, self.features)
        columns = self.decision.columns(self.model.probabilities(values, threads), min_confidence)
        if len(blank := np.flatnonzero(~np.isfinite(values).any(axis=1))):
            columns = [column.scatter(blank, None) for column in columns]
        return pl.DataFrame(columns)

    def entries(self) -> Entries:
        """The model file's entries, the decision's among them."""
        about = {"method": self.model.method, "features": list(self.features)}
        return {"recogniser.json": about, **self.model.entries(), **self.decision.entries()}

    @classmethod
    def from_entries(cls, entries: Entries) -> "Recogniser":
        """The recogniser that `entries` saved."""
        about = entries["recogniser.json"]
        model, decision = (
            ProbabilityModel.from_entries(entries, about["method"]),
            Decision.from_entries(entries),
        )
        features, classes = tuple(map(str, about["features"])), len(model.calibration.offsets)
        if len(features) != len(model.fill) or len(decision.classes) != classes:
            raise ValueError("its features or classes do not fit its classifier")
        return cls(features, model, decision)


def feature_values(table: pl.DataFrame, features: Sequence[str]) -> np.ndarray:
    """The named columns as float64 (rows, features), with NaN for empty cells."""
    columns = dict(zip(table.columns, table.get_columns(), strict=True))
    if missing := [name for name in features if name not in columns]:
        raise InputError(f"the table lacks the model's feature columns {', '.join(missing)}")
    values = np.empty((table.height, len(features)))
    for place, name in enumerate(features):
        column = columns[name]
        if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
            raise InputError(f"the feature '{name}' holds {column.dtype}, not numbers")
        values[:, place] = (column.cast(pl.Float64) if column.has_nulls() else column).to_numpy()
    return values


def _warn_of_untested(classes: Sequence[str], truth: np.ndarray, groups: Any) -> None:
    pairs = np.unique(group_codes(groups, len(truth)) * len(classes) + truth)
    lonely = [classes[i] for i in np.flatnonzero(np.bincount(pairs % len(classes)) == 1).tolist()]
    if lonely:
        unit = "row" if groups is None else "group"
        message = (
            f"only one {unit} holds {', '.join(lonely)}: out of fold, such a class always counts as missed"
        )
        warnings.warn(message, stacklevel=3)
