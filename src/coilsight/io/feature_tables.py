"""Tables of features, with or without their true classes."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, is_path, read_text
from coilsight.io.aliases import Aliases, parse_aliases, renamed_classes
from coilsight.io.cells import NumberCells
from coilsight.io.headers import ColumnMap, find_header, loose_key, missing_column
from coilsight.io.sheets import TableSource, as_frame
from coilsight.io.tables import ID_COLUMNS, read_table, table_name
from coilsight.limits import MAX_SETTINGS_BYTES
from coilsight.schema import PROBABILITY_PREFIX

CHEAPEST_FILE = "cheapest.txt"

_NO_FEATURE = re.compile(r"(.*_)?id|index(_level_\d+)?|unnamed_\d+|defect|row|col|down_m|cross_mm|confidence")
"""Headers that name or place a defect, and say nothing of its looks."""


@dataclass(frozen=True)
class TableReader:
    """Reads one source under the user's `--columns`, `--encoding`, `--decimal` and `--alias`."""

    source: TableSource
    columns: ColumnMap = None
    encoding: str | None = None
    decimal: str | None = None
    aliases: Aliases = None

    @property
    def name(self) -> str:
        return table_name(self.source)

    def read(self, text: Sequence[str] = (), features: Sequence[str] = ()) -> pl.DataFrame:
        """The table, which must have these `text` columns and these numeric `features`."""
        if not is_path(self.source):
            return self._from_memory([*text, *features])
        options: dict[str, Any] = {
            "columns": self.columns,
            "encoding": self.encoding,
            "decimal": self.decimal,
        }
        table = read_table(self.source, required=[*text, *features], text=text, **options)
        # Whole numbers stay whole, unless a column needs the stricter reading, which names a bad cell.
        if doubtful := [name for name in features if table.schema[name] == pl.String]:
            return read_table(
                self.source, required=[*text, *features], text=text, numbers=doubtful, **options
            )
        return table

    def read_labelled(
        self, label: str, group: str | None, *, text: Sequence[str] = (), features: Sequence[str] = ()
    ) -> tuple[pl.DataFrame, str | None]:
        """The rows that have a label, and their group column: `group`, or else `coil` if it tells rows apart.

        The label and the `text` columns hold classes, which the aliases rename.
        """
        table = self.read(list(dict.fromkeys([label, *([group] if group else []), *text])), features)
        if unlabelled := table[label].null_count():
            warnings.warn(f"{self.name}: left out {unlabelled:,} rows with no '{label}'", stacklevel=3)
            table = table.drop_nulls(label)
        if table.is_empty():
            raise InputError(f"{self.name} has no rows with a value in '{label}'")
        if group is None and (coil := find_header("coil", table.columns, self.name)) not in (None, label):
            group = coil if table[str(coil)].n_unique() > 1 else None
        for name in [*([group] if group else []), *text]:
            if empty := table[name].null_count():
                remedy = "fill them in" if name == group else "fill them in, with 'none' for no defect"
                raise InputError(f"{self.name}: the column '{name}' has {empty:,} empty cells; {remedy}")
        if aliases := parse_aliases(self.aliases):
            table = table.with_columns(renamed_classes(table[name], aliases) for name in {label, *text})
        return table, group

    def _from_memory(self, required: Sequence[str]) -> pl.DataFrame:
        """The caller's table with its own types, since its rows go back to the caller."""
        table = as_frame(self.source, self.name)
        for name in required:
            if (header := find_header(name, table.columns, self.name)) is None:
                raise missing_column(name, table.columns, self.name, "add or rename it")
            table = table.rename({header: name})
        return table


@dataclass(frozen=True)
class LabelledTable:
    """Rows with true classes, and the columns to learn from."""

    table: pl.DataFrame
    label: str
    group: str | None
    features: list[str]
    unused: list[str]
    """Columns that were not taken as features, though nobody asked to leave them out."""

    @property
    def groups(self) -> pl.Series | None:
        return self.table[self.group] if self.group else None

    def lines(self) -> list[str]:
        """What was read, and how it is split."""
        split = (
            f"Splits keep each '{self.group}' whole." if self.group else "Splits are by row (see --group)."
        )
        unused = [f"Not used as features: {', '.join(self.unused)}."] if self.unused else []
        return [f"{self.table.height:,} rows, {len(self.features)} features. {split}", *unused]


def read_labelled_features(
    reader: TableReader,
    label: str,
    *,
    group: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
) -> LabelledTable:
    """Read a training table. By default its features are all numeric columns but IDs, positions and verdicts."""
    for name in features or ():
        if loose_key(name) in (loose_key(label), loose_key(group or "")):
            raise InputError(f"'{name}' is the label or the group, so it cannot be a feature too")
    table, group = reader.read_labelled(label, group, features=features or ())
    left_out = {label, group}
    for name in ignore:
        if (header := find_header(name, table.columns, reader.name)) is None:
            raise missing_column(name, table.columns, reader.name, "correct --ignore")
        left_out.add(header)
    if features:
        return LabelledTable(table, label, group, [name for name in features if name not in left_out], [])
    offered = [name for name in table.columns if name not in left_out]
    described = [
        name for name in offered if _describes(table[name], classified="confidence" in table.columns)
    ]
    if spoilt := [name for name in described if _spoilt_numbers(table[name])]:
        reader.read(features=spoilt)
    chosen = [
        name for name in described if table.schema[name].is_numeric() or table.schema[name] == pl.Boolean
    ]
    if not chosen:
        raise InputError(
            f"{reader.name} has no numeric feature columns; it has {', '.join(table.columns[:12])}"
        )
    return LabelledTable(table, label, group, chosen, [name for name in offered if name not in chosen])


def feature_names(features: Sequence[str] | PathLike | None) -> list[str] | None:
    """Names as given, between commas, on the lines of a text file, or from the folder that `select` wrote."""
    if features is None or isinstance(features, list | tuple):
        return list(dict.fromkeys(features)) if features else None
    text = str(features)
    path = Path(text, CHEAPEST_FILE) if os.path.isdir(text) else Path(text)  # noqa: PTH112 (Path raises on a long list)
    if os.path.isfile(path) or text.endswith(".txt"):  # noqa: PTH113
        text = read_text(path, max_bytes=MAX_SETTINGS_BYTES) + "\n"
    names = [
        name.strip() for name in (text.splitlines() if "\n" in text else text.split(",")) if name.strip()
    ]
    if not names:
        raise InputError(f"'{features}' names no features")
    return list(dict.fromkeys(names))


def _describes(column: pl.Series, *, classified: bool) -> bool:
    """Whether a column may describe defects, and does not just name, count, place or classify them."""
    key = loose_key(column.name)
    if key in ID_COLUMNS or _NO_FEATURE.fullmatch(key) or (classified and key.startswith(PROBABILITY_PREFIX)):
        return False
    counter = (
        column.dtype.is_integer() and len(column) >= 20 and (column.diff() == 1).sum() == len(column) - 1
    )
    return not counter and column.null_count() < len(column)


def _spoilt_numbers(column: pl.Series) -> bool:
    """Whether text is numbers but for a few cells, which would otherwise lose a feature silently."""
    if column.dtype != pl.String:
        return False
    cells = NumberCells(column.drop_nulls())
    return not cells.marks and (cells.fits["."] | cells.fits[","]).sum() > 0.8 * len(cells.written)
