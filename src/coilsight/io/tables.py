"""The one reader and writer of tables."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, atomic_path
from coilsight.io.cells import FORMULA, LINE, NumberCells, as_text, decimal_mark
from coilsight.io.headers import (
    ColumnMap,
    find_header,
    loose_key,
    missing_column,
    parse_column_map,
    unit_factor,
    without_unit,
)
from coilsight.io.sheets import Expected, Sheet, read_sheet

ID_COLUMNS = ("coil", "camera", "side", "class", "order", "roll", "grade")
"""Columns that are text in any table, even where they look like numbers."""

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale?|totaal):?", re.IGNORECASE)


def read_table(
    path: PathLike,
    *,
    required: Sequence[str] = (),
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    columns: ColumnMap = None,
    encoding: str | None = None,
    decimal: str | None = None,
    line_column: str | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet table as people save it.

    The named columns locate the header row and the separator, match headers in any letter case, and come back
    under the spelling given here. Other columns keep their headers, and are numbers if all their cells are.
    Empty rows are dropped; empty cells, and numbers written `n/a` or `NaN`, are null.

    Args:
        required: Columns that must be there.
        text: Columns to return as text without surrounding spaces, if they are there.
        numbers: Columns to return as Float64, if they are there. A cell that is no number is an error.
        verbatim: Text columns that keep their trailing spaces, for joins that must notice them.
        columns: Vendors' headers by our names. A unit in a header's brackets is converted to ours.
        encoding: Text encoding; detected among UTF-8, UTF-16 and cp1252 by default.
        decimal: `.` or `,`, for a file whose numbers could be read both ways.
        line_column: Add a column of this name with each row's line in the file, for messages.

    >>> read_table("vendor.csv", required=["coil"], numbers=["down_m"], columns=["down_m=Position [mm]"])
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not '{decimal}'")
    path = Path(path)
    named = list(dict.fromkeys([*required, *text, *verbatim, *numbers]))
    spelling = {loose_key(name): name for name in named}
    mapping = {spelling.get(loose_key(ours), ours): to for ours, to in parse_column_map(columns).items()}
    texts = {*text, *verbatim, *(name for name in ID_COLUMNS if name not in numbers)}

    def keys(names: Collection[str]) -> set[str]:
        theirs = [mapping[name] for name in names if name in mapping]
        return {loose_key(name) for name in (*names, *theirs, *map(without_unit, theirs))}

    sheet = read_sheet(path, Expected(keys([*named, *mapping]), keys(texts), keys(numbers)), encoding)
    cells, factors = _rename(sheet.cells, named, mapping, path)
    for name in required:
        if name not in cells.columns:
            remedy = f"add it, or map a header to it with --columns '{name}=HEADER'"
            raise missing_column(name, cells.columns[1:], path, remedy)
    if not sheet.typed:
        cells = _without_filler(cells, path)
    id_keys = {loose_key(name) for name in texts}
    texts |= {name for name in cells.columns if name not in numbers and loose_key(name) in id_keys}
    table = _convert(cells, sheet, texts, {*numbers, *factors}, verbatim, decimal, path)
    for name, factor in factors.items():
        # NumPy divides exactly, so 4100 mm is the same number as 4.1 m.
        values = table[name].to_numpy() * factor.numerator / factor.denominator
        table = table.with_columns(pl.Series(name, values, nan_to_null=True))
    return table.with_columns(cells[LINE].alias(line_column)) if line_column else table


def write_table(table: pl.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV or Parquet, by the suffix, atomically.

    In text formats, a cell that a spreadsheet would run as a formula gets a leading apostrophe, which
    `read_table` removes.
    """
    suffix = check_table_name(path)
    with atomic_path(path) as scratch:
        if suffix == ".parquet":
            table.write_parquet(scratch)
            return
        words = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
        guarded = table.with_columns(words.cast(pl.String).str.replace(f"^({FORMULA})", "'$1"))
        guarded.columns = [re.sub(f"^({FORMULA})", r"'\1", name) for name in table.columns]
        guarded.write_csv(scratch, separator="\t" if suffix == ".tsv" else ",")


def check_table_name(path: PathLike) -> str:
    """The suffix of a table to write. Call this before long work, to refuse a wrong name early."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".txt", ".parquet", ""):
        raise InputError(f"cannot write {path}: tables are written as .csv, .tsv or .parquet")
    return suffix


def _rename(
    cells: pl.DataFrame, named: Sequence[str], mapping: Mapping[str, str], path: Path
) -> tuple[pl.DataFrame, dict[str, Fraction]]:
    """Give columns our names, and say by what to multiply those in other units."""
    free = cells.columns[1:]
    renamed, factors = {}, {}
    for ours, theirs in mapping.items():
        bare = {without_unit(header): header for header in free}
        header = find_header(theirs, free, path) or bare.get(find_header(theirs, list(bare), path) or "")
        header = header or find_header(without_unit(theirs), free, path)
        if header is not None:
            renamed[header] = ours
            free.remove(header)
            if (factor := unit_factor(ours, theirs if theirs != without_unit(theirs) else header)) != 1:
                factors[ours] = factor
        elif ours in named and find_header(ours, free, path) is None:
            raise missing_column(theirs, free, path, f"correct --columns '{ours}={theirs}'")
    taken = set(renamed.values())
    renamed |= {header: f"{header}_original" for header in free if header in taken}
    wanted = [name for name in named if name not in taken]
    spare = [header for header in free if header not in wanted and header not in renamed]
    for name in wanted:
        if name not in free and (header := find_header(name, spare, path)) is not None:
            renamed[header] = name
            spare.remove(header)
    return cells.rename(renamed), factors


def _without_filler(cells: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Drop empty rows, empty columns without a header, and a row of totals at the end."""

    def empty(column: pl.Series) -> pl.Series:
        return column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()

    unnamed = [name for name in cells.columns if name.startswith("unnamed_")]
    cells = cells.drop(name for name in unnamed if empty(cells[name]).all())
    blank = cells
    for name in sorted(cells.columns[1:], key=lambda name: cells.schema[name] == pl.String):
        if not blank.is_empty():
            blank = blank.filter(empty(blank[name]))
    if not blank.is_empty():
        cells = cells.filter(~pl.col(LINE).is_in(blank[LINE].implode()))
    if cells.height > 1:
        line, *last = cells.row(-1)
        first = next(str(cell).strip() for cell in last if cell is not None and str(cell).strip())
        if _TOTAL.fullmatch(first):
            warnings.warn(f"{path}, line {line}: left out the row '{first}'", stacklevel=3)
            cells = cells.head(-1)
    return cells


def _convert(
    cells: pl.DataFrame,
    sheet: Sheet,
    texts: Collection[str],
    numbers: Collection[str],
    verbatim: Collection[str],
    decimal: str | None,
    path: Path,
) -> pl.DataFrame:
    """Give every column its type."""
    lines, *columns = cells.get_columns()
    written = {}
    for column in columns:
        if column.name in texts or column.name in numbers:
            if column.dtype.is_nested() or column.dtype == pl.Binary:
                raise InputError(f"{path}: column '{column.name}' holds {column.dtype}, not single values")
            if column.name not in texts and not column.dtype.is_numeric():
                written[column.name] = NumberCells(column.cast(pl.String))
        elif column.dtype == pl.String and not sheet.typed:
            candidate = NumberCells(column.replace("", None))
            if candidate.is_measurement():
                written[column.name] = candidate
    mark = decimal or decimal_mark(
        written.values(),
        saw_point=not sheet.point_by_default and any(column.dtype.is_float() for column in columns),
        point_by_default=sheet.point_by_default,
    )

    def convert(column: pl.Series) -> pl.Series:
        name = column.name
        if name in written:
            column = written[name].to_numbers(mark, lines, path, told=decimal is not None)
        elif name in texts or column.dtype == pl.String:
            return as_text(column, keep_spaces=name in verbatim, guarded=not sheet.typed)
        if name in numbers:
            column = column.cast(pl.Float64)
        if column.dtype.is_float() and not column.is_finite().all():
            if name in numbers and (endless := column.is_infinite().arg_true()).len():
                place = f"{path}, line {lines[endless[0]]}, column '{name}'"
                raise InputError(f"{place}: the number is infinite; correct it or leave the cell empty")
            column = column.fill_nan(None)
        return column

    return pl.DataFrame([convert(column) for column in columns])
