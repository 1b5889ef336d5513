"""Folds that keep groups whole and spread every class evenly."""

from typing import Any

import numpy as np

from coilsight.errors import InputError
from coilsight.recognition.labels import factorise

Split = tuple[np.ndarray, np.ndarray]
"""The indices of the training rows and of the test rows."""


def group_codes(groups: Any, rows: int) -> np.ndarray:
    """Each row's group as a number; without `groups`, every row is its own."""
    if groups is None:
        return np.arange(rows)
    codes = factorise(groups, "group")[1]
    if len(codes) != rows:
        raise InputError(f"there are {rows:,} rows but {len(codes):,} group values")
    return codes


def make_folds(truth: np.ndarray, groups: Any = None, *, folds: int = 5, seed: int = 0) -> list[Split]:
    """Split rows with class indices `truth` into `folds` parts, or one for each group if there are fewer."""
    random = np.random.default_rng(seed)
    group = group_codes(groups, len(truth))
    count = int(group.max()) + 1
    if folds < 2:
        raise InputError(f"there must be at least 2 folds, not {folds}")
    if count < 2:
        raise InputError("all rows are in one group, so none can be held out; group by something finer")
    folds = min(folds, count)
    shuffled = random.permutation(count)
    fold = np.empty(count, np.intp)
    if groups is None:
        fold[shuffled[np.argsort(truth[shuffled], kind="stable")]] = np.arange(count) % folds
    else:
        shares = np.zeros((count, truth.max() + 1))
        np.add.at(shares, (group, truth), 1 / np.bincount(truth)[truth])
        # Deal out the groups that matter most first, each to the fold that has least of its classes.
        # The jitter makes each seed give other folds.
        weight = shares.max(axis=1)[shuffled] * random.uniform(0.5, 1, count)
        held = np.zeros((folds, shares.shape[1]))
        for index in shuffled[np.argsort(-weight)]:
            fold[index] = (held @ (shares[index] + 1e-9)).argmin()
            held[fold[index]] += shares[index]
    return [(np.flatnonzero(fold[group] != k), np.flatnonzero(fold[group] == k)) for k in range(folds)]
