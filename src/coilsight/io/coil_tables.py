"""The tables that grading starts from, read from files or taken from memory, under an import profile."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from coilsight.errors import InputError
from coilsight.files import is_path
from coilsight.grading.classes import probability_columns
from coilsight.grading.joins import match_ids, one_row_each, refuse_twins, some
from coilsight.grading.verdicts import PLACING_COLUMNS, VERDICTS
from coilsight.io.aliases import renamed_classes
from coilsight.io.cells import LINE
from coilsight.io.headers import find_header
from coilsight.io.profiles import Profile
from coilsight.io.sheets import TableSource
from coilsight.io.tables import read_table, table_name
from coilsight.schema import PROBABILITY_PREFIX, SIDES, name_key

_COIL_NUMBERS = ("length_m", "width_mm", "coverage", "thickness_mm", "weight_t")
_VERDICT_WORDS = {
    **dict.fromkeys(["passed", "ok", "good", "accept", "accepted"], "pass"),
    **dict.fromkeys(["failed", "nok", "bad", "reject", "rejected"], "fail"),
    "held": "hold",
}
_SIDES_HEADERS = ("side", "sides_inspected", "inspected_sides", "side_inspected", "inspected_side")
"""Other headers for `sides`. Passing one over would take both sides as inspected."""
_LEAST_STRANGERS = 3


def _name(source: TableSource, kind: str) -> str:
    return table_name(source, f"the table of {kind}")


def load_table(
    source: TableSource,
    kind: str,
    profile: Profile,
    *,
    required: Sequence[str],
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
) -> pl.DataFrame:
    """A table of the given kind (a key of the profile's `columns`). Its first required column is its ID."""
    key, name = required[0], _name(source, kind)
    mapping = dict(getattr(profile.columns, kind))
    if key == "coil" and "coil" in profile.columns.defects:
        mapping.setdefault("coil", profile.columns.defects["coil"])
    table = read_table(
        source,
        required=required,
        text=[key, *text],
        numbers=numbers,
        verbatim=[key] if key == "coil" else [],
        columns=mapping,
        encoding=profile.encoding,
        decimal=profile.decimal,
        line_column=LINE,
        title=name,
    )
    if table[key].null_count():
        line = table[LINE].filter(table[key].is_null())[0]
        raise InputError(f"{name}, line {line}: the row has no {key}; fill it in or remove the row")
    return table.drop(LINE)


def _translated(table: pl.DataFrame, column: str, meaning: Callable[[str], str]) -> pl.DataFrame:
    if column not in table.columns:
        return table
    changes = {
        text: new for text in table[column].drop_nulls().unique().sort() if (new := meaning(text)) != text
    }
    return table.with_columns(pl.col(column).replace(changes)) if changes else table


def _keyed(words: Mapping[str, str]) -> dict[str, str]:
    return {name_key(theirs): ours for theirs, ours in words.items()}


def _with_sides(table: pl.DataFrame, column: str, profile: Profile, name: str) -> pl.DataFrame:
    words = {side: side for side in SIDES} | _keyed(profile.sides)

    def side(text: str) -> str:
        parts = (
            [name_key(text)]
            if name_key(text) in words
            else re.split(r"\s*(?:[,;+/&|]|\sand\s|\s)\s*", name_key(text))
        )
        if not set(parts) <= set(words):
            raise InputError(
                f"{name}: '{text}' in the column '{column}' is not top, bottom or both; "
                "map it under [sides] in an import profile (--profile)"
            )
        sides = {words[part] for part in parts}
        return sides.pop() if len(sides) == 1 else "both"

    return _translated(table, column, side)


def _with_classes(defects: pl.DataFrame, profile: Profile) -> pl.DataFrame:
    """Rename classes and their probabilities. Classes that become one add their probabilities up."""
    words = _keyed(profile.classes)
    merged: dict[str, list[str]] = {}
    for theirs, column in probability_columns(defects.columns).items():
        merged.setdefault(PROBABILITY_PREFIX + name_key(words.get(theirs, theirs)), []).append(column)
    sums = [
        pl.sum_horizontal(pl.col(columns).cast(pl.Float64, strict=False), ignore_nulls=False).alias(ours)
        for ours, columns in merged.items()
        if columns != [ours]
    ]
    replaced = [column for columns in merged.values() for column in columns if column not in merged]
    renamed = [renamed_classes(defects["class"], words)] if words and "class" in defects.columns else []
    return defects.with_columns(*sums, *renamed).drop(replaced)


def _from_our_origin(
    table: pl.DataFrame, coils: pl.DataFrame, profile: Profile, along: Sequence[str]
) -> pl.DataFrame:
    """Measure from the head and the left edge. Without the coil's size, that position becomes unknown."""

    def size(name: str) -> pl.Expr:
        if name not in coils.columns:
            return pl.lit(None, pl.Float64)
        return pl.col("coil").replace_strict(
            coils["coil"], coils[name], default=None, return_dtype=pl.Float64
        )

    origin = profile.origin
    if origin.down == "tail":
        table = table.with_columns(
            (size("length_m") - pl.col(name)).alias(name) for name in along if name in table.columns
        )
    if "cross_mm" in table.columns and (origin.cross != "left" or origin.bottom_mirrored):
        width, cross = size("width_mm"), pl.col("cross_mm")
        cross = {"left": cross, "right": width - cross}.get(origin.cross, cross + width / 2)
        if origin.bottom_mirrored:
            side = pl.col("side") if "side" in table.columns else pl.lit(None, pl.String)
            cross = pl.when(side == "bottom").then(width - cross).when(side.is_not_null()).then(cross)
        table = table.with_columns(cross_mm=cross)
    return table


def _load_coils(source: TableSource, profile: Profile) -> pl.DataFrame:
    name = _name(source, "coils")
    coils = load_table(
        source, "coils", profile, required=["coil"], text=["sides", "grade"], numbers=_COIL_NUMBERS
    )
    for other in _SIDES_HEADERS:
        if "sides" not in coils.columns and (header := find_header(other, coils.columns, name)):
            coils = coils.rename({header: "sides"}).cast({"sides": pl.String})
    coils = one_row_each(_with_sides(coils, "sides", profile, name), "coil", name)
    if (
        "coverage" in coils.columns
        and (odd := coils.filter(~pl.col("coverage").is_between(0, 1 + 1e-9))).height
    ):
        raise InputError(
            f"{name}: coil '{odd['coil'][0]}' has the coverage {odd['coverage'][0]:g}, which is no share from "
            "0 to 1; for per cent, head the column 'coverage [%]'"
        )
    return coils


def load_verdicts(source: TableSource, profile: Profile) -> pl.DataFrame:
    """Inspectors' verdicts as `coil` and `verdict`: `pass`, `fail`, `hold` or empty."""
    name = _name(source, "verdicts")
    table = load_table(source, "verdicts", profile, required=["coil", "verdict"], text=["verdict"])
    words = {word: word for word in VERDICTS} | _VERDICT_WORDS | _keyed(profile.verdicts)

    def verdict(text: str) -> str:
        if name_key(text) not in words:
            raise InputError(
                f"{name}: the verdict '{text}' is not pass, fail or hold; "
                "map it under [verdicts] in an import profile (--profile)"
            )
        return words[name_key(text)]

    return one_row_each(_translated(table.select("coil", "verdict"), "verdict", verdict), "coil", name)


@dataclass(frozen=True)
class CoilTables:
    """Defects, coils and gaps that fit together: every coil of any table has a row in `coils`."""

    defects: pl.DataFrame
    coils: pl.DataFrame
    gaps: pl.DataFrame | None
    unlisted: list[str] = field(default_factory=list)
    """Coils with defects or gaps that the coil table lacks."""
    without_defects: list[str] = field(default_factory=list)
    """Coils of the coil table that have no defect."""
    files: tuple[Path, ...] = ()


def _sources(
    defects: TableSource, coils: TableSource | None, gaps: TableSource | None
) -> list[TableSource | None]:
    """The three tables, from an inspection's folder or result where they are not given."""
    names = ("defects", "coils", "gaps")
    if is_path(defects) and Path(defects).is_dir():
        files = [[Path(defects, name + suffix) for suffix in (".csv", ".parquet")] for name in names]
        own: list[Any] = [next((path for path in paths if path.is_file()), None) for paths in files]
        if own[0] is None:
            raise InputError(f"{defects} has no defects.csv; give a table, or a folder that inspect wrote")
    elif all(isinstance(getattr(defects, name, None), pl.DataFrame) for name in names):
        own = [getattr(defects, name) for name in names]
    else:
        own = [defects, None, None]
    return [own[0], own[1] if coils is None else coils, own[2] if gaps is None else gaps]


def load_tables(
    defects: TableSource,
    coils: TableSource | None,
    gaps: TableSource | None,
    profile: Profile,
    *,
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
) -> CoilTables:
    """Load and join the tables. `text` and `numbers` are further columns of the defects that will be needed."""
    defects, coils, gaps = sources = _sources(defects, coils, gaps)
    names = _name(defects, "defects"), _name(coils, "coils"), _name(gaps, "gaps")
    texts, measured = (
        list(dict.fromkeys(["side", "class", *text])),
        list(dict.fromkeys([*PLACING_COLUMNS, *numbers])),
    )
    found = load_table(defects, "defects", profile, required=["coil"], text=texts, numbers=measured)
    if header := find_header("defect", found.columns, names[0]):
        found = found.rename({header: "defect"})
        if found.schema["defect"].is_float():  # As spreadsheets store whole numbers.
            found = found.cast({"defect": pl.Int64}, strict=False)
    found = _with_classes(_with_sides(found, "side", profile, names[0]), profile)
    marked = found["coil"].unique().sort().to_list()
    listed = (
        pl.DataFrame({"coil": marked}, {"coil": pl.String}) if coils is None else _load_coils(coils, profile)
    )
    unlisted, clean = match_ids(marked, listed["coil"], names[:2])
    if coils is None:
        refuse_twins(marked, names[0])
    elif len(unlisted) == len(marked) >= _LEAST_STRANGERS and listed.height:
        raise InputError(
            f"no coil of {names[0]} ({some(unlisted)}) is in {names[1]} ({some(clean)}), "
            "so those would all look clean; check that the tables belong together"
        )
    unseen = None
    if gaps is not None:
        unseen = load_table(
            gaps, "gaps", profile, required=["coil"], text=["side", "reason"], numbers=["from_m", "to_m"]
        )
        unseen = _from_our_origin(
            _with_sides(unseen, "side", profile, names[2]), listed, profile, ["from_m", "to_m"]
        )
        others = names[0] if coils is None else names[1]
        unlisted += match_ids(
            unseen["coil"].unique(), [*listed["coil"], *unlisted], (names[2], others)
        ).only_first
    everything = pl.concat([listed, pl.DataFrame({"coil": unlisted}, {"coil": pl.String})], how="diagonal")
    files = tuple(Path(source) for source in sources if is_path(source))
    return CoilTables(
        _from_our_origin(found, listed, profile, ["down_m"]), everything, unseen, unlisted, clean, files
    )
