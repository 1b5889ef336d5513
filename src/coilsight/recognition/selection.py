"""Forward feature selection by cost, after Dupont, Odet and Carton (1997)."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix, costs_for
from coilsight.recognition.labels import encode_classes
from coilsight.recognition.probability_model import fill_values, filled
from coilsight.recognition.recogniser import feature_values
from coilsight.recognition.splits import Split, make_folds
from coilsight.recognition.trials import DistanceTrials, EstimatorTrials, Trials
from coilsight.schema import name_key
from coilsight.threads import thread_count

PLATEAU_WIDTH = 3
"""How many subset sizes in a row must stay near the least cost."""

_RESAMPLED_ROWS = 20_000
"""The splits are redrawn until this many rows have been tested, two to eight times."""

Feature = str | int
"""A column's name, or its index if the data has no names."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The result of forward selection. Costs are sums over all test rows of all splits."""

    trials: pl.DataFrame
    """A row for each subset tried: `size`, the added `feature`, its `rank` among the candidates for that size,
    `cost`, `false_alarms` and `accuracy`."""
    path: pl.DataFrame
    """The winner for each size, from the imposed features on."""
    order: list[Feature]
    """The imposed features, then the others as they were chosen."""
    best: list[Feature]
    """The subset of least cost (or of most accuracy, if selecting by that)."""
    best_cost: float
    constant: tuple[str, float]
    """The best constant answer and its cost on the same rows."""
    _resample: Callable[[], pl.DataFrame] = field(repr=False)

    @cached_property
    def resampled(self) -> pl.DataFrame:
        """`path` on newly drawn splits: `size`, mean `cost`, its standard `error`, `false_alarms`, `accuracy`."""
        return self._resample()

    @cached_property
    def smallest(self) -> list[Feature]:
        """The smallest part of `best` from which the resampled cost stays within an error of its least."""
        costs = self.resampled["cost"].to_numpy()
        least = int(costs[self.resampled["size"].to_numpy() <= len(self.best)].argmin())
        errors = self.resampled["error"].to_numpy()
        near = (costs - costs[least] <= np.hypot(errors, errors[least]))[: least + 1]
        start = next((i for i in range(least) if near[i : i + PLATEAU_WIDTH].all()), least)
        return self.order[: self.resampled["size"][start]]

    def cost_image(self) -> np.ndarray:
        """The paper's cost image: a column for each size, its trials' costs rising down it, then NaN."""
        sizes = self.trials["size"].to_numpy()
        columns = [np.sort(self.trials["cost"].to_numpy()[sizes == size]) for size in np.unique(sizes)]
        padded = [np.pad(c, (0, len(columns[0]) - len(c)), constant_values=np.nan) for c in columns]
        return np.column_stack(padded)


def forward_selection(
    X: Any,
    y: Any,
    costs: CostMatrix | None,
    *,
    method: Any,
    cv: Any,
    groups: Any,
    imposed: Sequence[Feature],
    max_features: int | None,
    neighbours: int,
    standardise: bool,
    by: str,
    seed: int,
    threads: int | None,
    progress: Callable[[str, float], None] | None,
) -> Selection:
    """The work of `coilsight.select_features`, which documents the arguments."""
    names, values = _named_values(X)
    classes, truth = encode_classes(y)
    if len(truth) != len(values) or len(classes) < 2:
        found = f"{len(values):,} rows, {len(truth):,} labels and {len(classes)} classes"
        raise InputError(f"selection needs a label for each row and at least two classes, not {found}")
    if by not in ("cost", "accuracy"):
        raise InputError(f"features are selected by 'cost' or 'accuracy', not '{by}'")
    if neighbours < 1:
        raise InputError(f"neighbours must be at least 1, not {neighbours}")
    matrix = costs_for(costs, classes)
    order = _feature_indices(imposed, names)
    first, last = len(order), len(names) if max_features is None else min(max_features, len(names))
    if last <= first:
        raise InputError(f"nothing to select: {first} features are imposed, and subsets may have {last}")

    def trials_on(splits: Sequence[Split]) -> Trials:
        if hasattr(method, "fit"):
            return EstimatorTrials(method, values, np.asarray(y).ravel(), truth, splits)
        if method not in ("knn", "rce"):
            raise InputError(f"the method must be 'knn', 'rce' or a scikit-learn classifier, not {method!r}")
        k = neighbours if method == "knn" else None
        complete = filled(values, fill_values(values)) if not np.isfinite(values).all() else values
        return DistanceTrials(
            complete, truth, splits, k=k, standardise=standardise, threads=thread_count(threads)
        )

    splits = _splits(cv, values, truth, groups, seed)
    runner = trials_on(splits)
    steps = [_step(runner, order[:-1], order[-1:], matrix, by)] if order else []
    while len(order) < last:
        steps.append(_step(runner, order, [i for i in range(len(names)) if i not in order], matrix, by))
        order.append(int(steps[-1]["feature"][0]))
        if progress:
            progress("Selecting features", (len(order) - first) / (last - first))
    columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    table = pl.DataFrame(columns, nan_to_null=True).with_columns(
        feature=pl.Series(names).gather(columns["feature"])
    )
    path = table.filter(pl.col("rank") == 1).drop("rank")
    winner = path.row(
        int((path["cost"] if by == "cost" else -path["accuracy"]).to_numpy().argmin()), named=True
    )
    tested = np.bincount(np.concatenate([truth[rows] for _, rows in splits]), minlength=len(classes))
    constants = tested @ matrix.values

    def resample() -> pl.DataFrame:
        repeats = int(np.clip(_RESAMPLED_ROWS // len(truth), 2, 8))
        start = max(first - 1, 0)
        drawn = [make_folds(truth, groups, seed=seed + 1 + repeat) for repeat in range(repeats)]
        counts = np.array(
            [trials_on(folds).confusions(order[:start], order[start:], True) for folds in drawn]
        )
        scale = tested.sum() / len(truth)
        measures = _measures(counts.sum(axis=1).mean(axis=0) * scale, matrix)
        by_fold = (counts * matrix.values).sum(axis=(3, 4))
        error = np.sqrt(by_fold.var(axis=1, ddof=1).mean(axis=0) * counts.shape[1]) * scale
        return pl.DataFrame({"size": path["size"], **measures, "error": error}, nan_to_null=True)

    return Selection(
        trials=table.filter(pl.col("size") > first),
        path=path,
        order=[names[i] for i in order],
        best=[names[i] for i in order[: winner["size"]]],
        best_cost=winner["cost"],
        constant=(classes[constants.argmin()], float(constants.min())),
        _resample=resample,
    )


def _step(
    runner: Trials, chosen: Sequence[int], candidates: Sequence[int], matrix: CostMatrix, by: str
) -> dict[str, np.ndarray]:
    """The trials of one size, best first."""
    measures = _measures(runner.confusions(chosen, candidates).sum(axis=0), matrix)
    ranked = np.argsort(measures["cost"] if by == "cost" else -measures["accuracy"], kind="stable")
    return {
        "size": np.full(len(candidates), len(chosen) + 1),
        "feature": np.array(candidates)[ranked],
        "rank": np.arange(1, len(candidates) + 1),
        **{name: values[ranked] for name, values in measures.items()},
    }


def _measures(confusions: np.ndarray, matrix: CostMatrix) -> dict[str, np.ndarray]:
    mild = matrix.mild
    mild_rows = confusions[:, mild]
    return {
        "cost": (confusions * matrix.values).sum(axis=(1, 2)),
        "false_alarms": mild_rows[:, :, ~mild].sum(axis=(1, 2)) / (mild_rows[0].sum() or np.nan),
        "accuracy": confusions.trace(axis1=1, axis2=2) / confusions[0].sum(),
    }


def _named_values(X: Any) -> tuple[list[Any], np.ndarray]:
    if isinstance(X, pl.DataFrame):
        return X.columns, feature_values(X, X.columns)
    try:
        values = np.asarray(X, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the features must all be numbers ({error})") from error
    if values.ndim != 2:
        raise InputError(f"the features must have the shape (rows, features), not {values.shape}")
    return list(getattr(X, "columns", range(values.shape[1]))), values


def _feature_indices(features: Sequence[Feature], names: Sequence[Feature]) -> list[int]:
    index: dict[Feature, int] = {name_key(str(name)): place for place, name in enumerate(names)}
    index |= {place: place for place in range(len(names))} | {name: place for place, name in enumerate(names)}
    places = []
    for feature in [features] if isinstance(features, str) else features:
        place = index.get(feature, index.get(name_key(str(feature))))
        if place is None:
            raise InputError(f"the imposed feature '{feature}' is not one of {', '.join(map(str, names))}")
        places.append(place)
    return list(dict.fromkeys(places))


def _splits(cv: Any, values: np.ndarray, truth: np.ndarray, groups: Any, seed: int) -> list[Split]:
    if isinstance(cv, int) and (groups is not None or not 2 <= cv <= np.bincount(truth).max()):
        return make_folds(truth, groups, folds=cv, seed=seed)
    from sklearn.model_selection import check_cv

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        rows = np.arange(len(truth))
        splits = [
            (rows[a], rows[b]) for a, b in check_cv(cv, truth, classifier=True).split(values, truth, groups)
        ]
    if not splits or not all(len(known) and len(held_out) for known, held_out in splits):
        raise InputError("every split needs at least one training row and one test row")
    return splits
