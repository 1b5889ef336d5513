"""From tables to examples: which columns describe a defect, and which coils can be learned from."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.grading.learning.examples import Columns, Examples
from coilsight.grading.placing import is_real, place
from coilsight.grading.repeats import with_repeats
from coilsight.grading.sets import STRIP_POSITION, DefectSets, Mask, labels_of, numbers_of
from coilsight.grading.spec import Spec
from coilsight.schema import NO_DEFECT, PROBABILITY_PREFIX

LEAST_COILS = 3
"""Of each verdict."""
_MOSTLY = 0.9
_MOST_VALUES = 32
_BOOKKEEPING = ("coil", "defect", "camera", "confidence", "verdict", "label", "id", "row", "col")
_USUAL_POSITIONS = (STRIP_POSITION, ("x", "y", "z"), ("x", "y"), ("row", "col"))


def _mostly_known(known: np.ndarray) -> bool:
    return bool(len(known)) and known.mean() >= _MOSTLY


def usual_position(defects: pl.DataFrame) -> tuple[str, ...]:
    """The first of the usual sets of position columns that the table fills; none if it has none."""
    filled = (
        names
        for names in _USUAL_POSITIONS
        if all(_mostly_known(~np.isnan(numbers_of(defects, n))) for n in names)
    )
    return next(filled, ())


def describing_columns(
    defects: pl.DataFrame, position: Sequence[str], features: Sequence[str] | None
) -> Columns:
    """The positions and `features`; by default, each column that varies, is mostly filled and is no bookkeeping."""
    numbers, texts = list(position), {}
    usual = (
        name
        for name in defects.columns
        if name not in _BOOKKEEPING and not name.startswith(PROBABILITY_PREFIX)
    )
    for name in dict.fromkeys(usual if features is None else features):
        if name in position:
            continue
        if defects.schema[name].is_numeric():
            values = numbers_of(defects, name)
            if features is not None or (
                _mostly_known(~np.isnan(values)) and np.nanmin(values) < np.nanmax(values)
            ):
                numbers.append(name)
        elif defects.schema[name] in (pl.String, pl.Boolean, pl.Categorical, pl.Enum):
            codes, names = labels_of(defects, name)
            few = len(names) <= _MOST_VALUES or name == "class"
            if names and (features is not None or (few and _mostly_known(codes >= 0))):
                texts[name] = [value for value in names if (name, value) != ("class", NO_DEFECT)]
    return Columns(
        sorted(numbers, key=lambda name: name not in position), {k: v for k, v in texts.items() if v}
    )


def examples_of(
    defects: pl.DataFrame, coils: pl.DataFrame, failed: Mask, spec: Spec, columns: Columns, miss_cost: float
) -> tuple[Examples, Mask, list[str]]:
    """The examples, cropped as `spec` says; which of `coils` they are; and warnings.

    A coil with an empty cell is left out, since grading would hold it.
    """
    placed = place(
        DefectSets.of(defects, coils, spec.position, [*columns.numbers, *columns.texts]), spec.ignore
    )
    sets, real = placed.sets, is_real(placed.sets)
    if "side" in columns.texts:  # A hole that was seen from above and below is now on both sides.
        columns = Columns(columns.numbers, columns.texts | {"side": sorted(sets.labels("side").names)})
    if spec.position == STRIP_POSITION:
        marked = with_repeats(sets, real)
        if (marked.numbers("period_mm") > 0).any():
            sets, columns = marked, Columns(columns.numbers, columns.texts | {"repeating": ["false", "true"]})
    sets = sets.keep(real)
    empty = sets.faces == 0 if spec.position else np.zeros(len(sets.rows), bool)
    for cells in (
        *(np.isnan(sets.numbers(name)) for name in columns.numbers),
        *(sets.labels(name).codes < 0 for name in columns.texts),
        *([] if sets.doubtful is None else [sets.doubtful]),
    ):
        empty |= cells
    usable = sets.count(empty) == 0
    for size in (sets.length_m, sets.width_mm):
        sized = ~np.isnan(size) | (np.diff(sets.offsets) == 0)
        usable &= sized | (not _mostly_known(~np.isnan(size)))
    bad, good = int(failed[usable].sum()), int((~failed[usable]).sum())
    if min(bad, good) < LEAST_COILS:
        lost = (
            f" once the {np.count_nonzero(~usable):,} with empty cells or impossible positions are left out"
        )
        raise InputError(
            f"learning needs at least {LEAST_COILS} passed and {LEAST_COILS} failed coils, but there are "
            f"{good:,} and {bad:,}{'' if usable.all() else lost + ' (see --features, --coils)'}"
        )
    examples = Examples(sets, failed, columns, miss_cost).subset(np.flatnonzero(usable))
    return examples, usable, placed.warnings
