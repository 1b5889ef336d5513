"""The one reader and writer of tables."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, atomic_path, is_path
from coilsight.io.cells import FORMULA, LINE, PADDING, NumberCells, decimal_mark, text_cells
from coilsight.io.headers import (
    ColumnMap,
    find_header,
    loose_key,
    missing_column,
    parse_column_map,
    unit_factor,
    without_unit,
)
from coilsight.io.sheets import Expected, Sheet, TableSource, as_frame, read_sheet, typed_sheet

ID_COLUMNS = ("coil", "camera", "side", "class", "order", "roll", "grade")
"""Columns that are text in any table, even where they look like numbers."""

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale?|totaal):?", re.IGNORECASE)
_RULE = r"^[-=+:|\s]{3,}$"
"""A cell of the line that Markdown and database consoles draw under a header."""
_REMARK = re.compile(r"[#*(].*\s.*|[^\W\d]+:\s.*|([^\W\d]+\s+){2}\S.*")
"""Words under a table, such as `(12 rows affected)` or `Exported by QA`, which no ID resembles."""
_FOOTER_ROWS = 10
_ROUNDED_ID = r"^[0-9]([.,][0-9]+)?E\+[0-9]{2}$"


def read_table(
    source: TableSource,
    *,
    required: Sequence[str] = (),
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    verbatim: Sequence[str] = (),
    columns: ColumnMap = None,
    encoding: str | None = None,
    decimal: str | None = None,
    line_column: str | None = None,
    title: str = "the table",
) -> pl.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet table as people save it, or take a Polars or pandas one.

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
        title: What messages call a table that is no file.

    >>> read_table("vendor.csv", required=["coil"], numbers=["down_m"], columns=["down_m=Position [mm]"])
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not '{decimal}'")
    path = table_name(source, title)
    named = list(dict.fromkeys([*required, *text, *verbatim, *numbers]))
    spelling = {loose_key(name): name for name in named}
    mapping = {spelling.get(loose_key(ours), ours): to for ours, to in parse_column_map(columns).items()}
    texts = {*text, *verbatim, *(name for name in ID_COLUMNS if name not in numbers)}

    def keys(names: Collection[str]) -> set[str]:
        theirs = [mapping[name] for name in names if name in mapping]
        return {loose_key(name) for name in (*names, *theirs, *map(without_unit, theirs))}

    if is_path(source):
        sheet = read_sheet(
            Path(source), Expected(keys([*named, *mapping]), keys(texts), keys(numbers)), encoding
        )
    else:
        sheet = typed_sheet(as_frame(source, title), title)
    cells, factors = _rename(sheet.cells, named, mapping, path)
    for name in required:
        if name not in cells.columns:
            remedy = f"add it, or map a header to it with --columns '{name}=HEADER'"
            raise missing_column(name, cells.columns[1:], path, remedy)
    if not sheet.typed:
        cells = _without_footer(_without_filler(cells, sheet.cells.columns), path)
    id_keys = {loose_key(name) for name in texts}
    texts |= {name for name in cells.columns if name not in numbers and loose_key(name) in id_keys}
    table = _convert(cells, sheet, texts, {*numbers, *factors}, verbatim, decimal, path)
    if "coil" in texts and "coil" in table.columns:
        _refuse_rounded(table["coil"], cells[LINE], path)
    for name, factor in factors.items():
        # NumPy divides exactly, so 4100 mm is the same number as 4.1 m.
        values = table[name].to_numpy() * factor.numerator / factor.denominator
        table = table.with_columns(pl.Series(name, values, nan_to_null=True))
    return table.with_columns(cells[LINE].alias(line_column)) if line_column else table


def table_name(source: TableSource, title: str = "the table") -> str:
    """What messages call a table: its file's name, or else `title`."""
    return str(source) if is_path(source) else title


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
    cells: pl.DataFrame, named: Sequence[str], mapping: Mapping[str, str], path: str
) -> tuple[pl.DataFrame, dict[str, Fraction]]:
    """Give columns our names, and say by what to multiply those in other units."""
    free = cells.columns[1:]
    renamed, factors = {}, {}
    for ours, theirs in mapping.items():
        header = _mapped_header(theirs, free, path)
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
            if "%" in header and (factor := unit_factor(name, header)) != 1:
                factors[name] = factor
    return cells.rename(renamed), factors


def _mapped_header(theirs: str, headers: Sequence[str], path: str) -> str | None:
    """The header that a mapping means. Either of the two may state a unit that the other leaves out."""
    if header := find_header(theirs, headers, path):
        return header
    alike = [header for header in headers if loose_key(without_unit(header)) == loose_key(theirs)]
    if len(alike) > 1:
        raise InputError(
            f"{path} has both '{alike[0]}' and '{alike[1]}' for '{theirs}'; map one, with its unit"
        )
    return alike[0] if alike else find_header(without_unit(theirs), headers, path)


def _without_filler(cells: pl.DataFrame, headers: Sequence[str]) -> pl.DataFrame:
    """Drop empty columns without a header, and rows that are empty, draw a line or repeat the file's `headers`."""
    written = dict(zip(cells.columns, headers, strict=True))

    def filler(column: pl.Series) -> pl.Series:
        if column.dtype != pl.String:
            return column.is_null()
        bare = column.str.strip_chars(PADDING).fill_null("")
        return bare.is_in(["", written[column.name]]) | bare.str.contains(_RULE)

    unnamed = [name for name in cells.columns if name.startswith("unnamed_")]
    cells = cells.drop(name for name in unnamed if filler(cells[name]).all())
    blank = cells
    for name in sorted(cells.columns[1:], key=lambda name: cells.schema[name] == pl.String):
        if not blank.is_empty():
            blank = blank.filter(filler(blank[name]))
    return cells if blank.is_empty() else cells.filter(~pl.col(LINE).is_in(blank[LINE].implode()))


def _without_footer(cells: pl.DataFrame, path: str) -> pl.DataFrame:
    """Drop totals and remarks under the table. A remark stands alone in its row, unlike the rows of data."""
    rows = [
        (line, [text for cell in row if cell is not None and (text := str(cell).strip(PADDING))])
        for line, *row in cells.tail(_FOOTER_ROWS + 1).rows()
    ]
    dropped = 0
    for line, filled in reversed(rows[1:]):
        is_remark = len(filled) == 1 < len(rows[0][1]) and _REMARK.fullmatch(filled[0])
        if not (is_remark or _TOTAL.fullmatch(filled[0])):
            break
        warnings.warn(f"{path}, line {line}: left out the row '{filled[0]}'", stacklevel=3)
        dropped += 1
    return cells.head(cells.height - dropped)


def _refuse_rounded(coils: pl.Series, lines: pl.Series, path: str) -> None:
    """A spreadsheet saves a long number as it shows it, which gives several coils one ID."""
    if (rounded := coils.str.contains(_ROUNDED_ID).arg_true()).len():
        raise InputError(
            f"{path}, line {lines[rounded[0]]}: a spreadsheet has rounded the coil ID to '{coils[rounded[0]]}'; "
            "export the table again, with that column as text"
        )


def _convert(
    cells: pl.DataFrame,
    sheet: Sheet,
    texts: Collection[str],
    numbers: Collection[str],
    verbatim: Collection[str],
    decimal: str | None,
    path: str,
) -> pl.DataFrame:
    """Give every column its type."""
    lines, *columns = cells.get_columns()
    written = {}
    for column in columns:
        if column.name in texts or column.name in numbers:
            if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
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
            return text_cells(column, keep_spaces=name in verbatim, guarded=not sheet.typed)
        if name in numbers:
            column = column.cast(pl.Float64)
        if column.dtype.is_float() and not column.is_finite().all():
            if name in numbers and (endless := column.is_infinite().arg_true()).len():
                place = f"{path}, line {lines[endless[0]]}, column '{name}'"
                raise InputError(f"{place}: the number is infinite; correct it or leave the cell empty")
            column = column.fill_nan(None)
        return column

    return pl.DataFrame([convert(column) for column in columns])
