"""The columns of the tables that carry defects, coils and gaps through every stage."""

import unicodedata

import polars as pl

SIDES = ("top", "bottom", "both")

NO_DEFECT = "none"
"""The class of a candidate that is no defect."""

HOLE = "hole"
"""The class of whatever lets light through the strip."""
PROBABILITY_PREFIX = "p_"

DEFECTS = pl.Schema(
    {
        "coil": pl.String,
        "side": pl.String,
        "camera": pl.String,
        "defect": pl.Int64,
        "row": pl.Int64,
        "col": pl.Int64,
        "height_px": pl.Int64,
        "width_px": pl.Int64,
        "down_m": pl.Float64,
        "cross_mm": pl.Float64,
        "length_mm": pl.Float64,
        "width_mm": pl.Float64,
        "area_mm2": pl.Float64,
    }
)
"""The leading columns; `class`, `confidence`, `p_<class>` and the features follow."""

COILS = pl.Schema(
    {
        "coil": pl.String,
        "length_m": pl.Float64,
        "width_mm": pl.Float64,
        "sides": pl.String,
        "coverage": pl.Float64,
    }
)
"""`sides` is `top`, `bottom` or `both`, or empty if no surface is known to have been inspected."""

GAPS = pl.Schema(
    {
        "coil": pl.String,
        "side": pl.String,
        "from_row": pl.Int64,
        "to_row": pl.Int64,
        "from_m": pl.Float64,
        "to_m": pl.Float64,
        "reason": pl.String,
    }
)
"""`to_row` is the first row after the gap."""


def name_key(name: str) -> str:
    """The form in which headers and class names are compared."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()
