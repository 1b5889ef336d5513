"""Class labels of any type, as codes."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.schema import NO_DEFECT, name_key

MAX_CLASSES = 256


def label_key(label: Any) -> str:
    """The form in which labels are compared: `Sliver ` is `sliver`, and 3.0 is `3`."""
    whole = isinstance(label, float | np.floating) and float(label).is_integer()
    return name_key(str(int(label) if whole else label))


def factorise(values: Any, what: str = "class") -> tuple[list[Any], np.ndarray]:
    """The distinct values of a column, sorted, and each row's index among them."""
    if not isinstance(values, pl.Series):
        array = np.asarray(values).ravel()
        if array.dtype == object:
            array = np.array([None if item is None or item != item else str(item) for item in array], object)
        values = pl.Series(array.tolist() if array.dtype == object else array)
    if values.dtype.is_float():
        values = values.fill_nan(None)
    elif not values.dtype.is_numeric() and values.dtype != pl.Boolean:
        values = values.cast(pl.String)
    if values.null_count():
        raise InputError(f"row {values.is_null().arg_true()[0] + 1} has no {what}; fill it in or remove it")
    return values.unique().sort().to_list(), values.rank("dense").to_numpy().astype(np.intp) - 1


def encode_classes(labels: Any) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes among `labels`, each under its commonest spelling, and each row's class index."""
    distinct, codes = factorise(labels)
    spelling: dict[str, str] = {}
    for index in np.argsort(-np.bincount(codes, minlength=len(distinct)), kind="stable"):
        key = label_key(label := distinct[index])
        spelling.setdefault(key, label.strip() if isinstance(label, str) and key != NO_DEFECT else key)
    if len(spelling) > MAX_CLASSES:
        raise InputError(
            f"there are {len(spelling):,} classes and the limit is {MAX_CLASSES}; check the label"
        )
    classes = tuple(sorted(spelling.values(), key=name_key))
    return classes, positions(distinct, classes, "the labels")[codes]


def positions(labels: Sequence[Any], classes: Sequence[str], owner: str) -> np.ndarray:
    """Each label's index in `classes`. An unknown one is an error that names its nearest match."""
    index = {label_key(name): place for place, name in enumerate(classes)}
    for label in labels:
        if label_key(label) not in index:
            near = get_close_matches(label_key(label), index, n=1)
            hint = f"the nearest is '{classes[index[near[0]]]}'" if near else f"it has {', '.join(classes)}"
            raise InputError(f"the class '{label}' is not in {owner} ({hint}); add it or correct its name")
    return np.array([index[label_key(label)] for label in labels], np.intp)
