"""Small defect tables and specifications for the grading tests."""

import numpy as np
import polars as pl

from coilsight.grading.spec import Spec
from coilsight.workflows.grade import grade

DEFECT = {
    "coil": "A",
    "side": "top",
    "class": "stain",
    "down_m": 500.0,
    "cross_mm": 600.0,
    "length_mm": 10.0,
    "width_mm": 4.0,
    "area_mm2": 30.0,
}
COIL = {"coil": "A", "length_m": 1000.0, "width_mm": 1200.0, "sides": "both", "coverage": 1.0}


def _table(usual, rows):
    types = {name: pl.String if isinstance(value, str) else pl.Float64 for name, value in usual.items()}
    if not rows:
        return pl.DataFrame(schema=types)
    return pl.DataFrame([usual | row for row in rows], schema_overrides=types, infer_schema_length=None)


def defects(*rows):
    """A table in which each row changes some cells of an ordinary stain."""
    return _table(DEFECT, rows)


def coils(*rows):
    """A table in which each row changes some cells of a fully inspected coil."""
    return _table(COIL, rows or [{}])


def spec(*rules, **settings):
    return Spec.model_validate({"name": "Test", "rules": rules, **settings})


def verdict(table, standard, coil=None, **options):
    """The row of verdicts for the one coil."""
    return grade(table, standard, coils=coils(coil or {}), **options).verdicts.row(0, named=True)


def random_defects(seed, names, most=14, length_m=0.2, width_mm=120):
    """Up to `most` defects on each coil, close together, on a grid so that ties and exact limits occur."""
    random = np.random.default_rng(seed)
    owners = np.repeat(names, random.integers(0, most + 1, len(names)))
    count = len(owners)
    return pl.DataFrame(
        {
            "coil": pl.Series(owners, dtype=pl.String),
            "side": random.choice(["top", "bottom", "both"], count, p=[0.6, 0.3, 0.1]),
            "class": random.choice(["stain", "sliver", "hole"], count),
            "down_m": random.integers(0, 41, count) * length_m / 40,
            "cross_mm": random.integers(0, 13, count) * width_mm / 12,
            "length_mm": random.integers(1, 30, count).astype(float),
            "area_mm2": random.uniform(1, 50, count),
            "contrast": random.normal(0, 10, count),
        }
    )
