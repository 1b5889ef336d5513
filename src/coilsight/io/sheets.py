"""Getting the cells out of a CSV, spreadsheet or Parquet file, from the header row down."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.files import ZIP_START, PathLike, read_start, read_text
from coilsight.io.cells import LINE, SURELY_POINT, tidy_header
from coilsight.io.headers import loose_key
from coilsight.io.panics import quiet_panics
from coilsight.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS, check_limit

TableSource = PathLike | pl.DataFrame | Any
"""A file, or a Polars or pandas table."""

LARGE_BYTES = 1 << 20
"""Text files above this size go to Polars' parser, which is much faster but takes only regular files."""

_SEPARATORS = "\t;|,"
_HEAD_ROWS = 100
_BATCH_CELLS = 1_000_000
_XLS_START = b"\xd0\xcf\x11\xe0"
_PARQUET_START = re.compile(rb"PAR1(?![\w,;\t|])")  # PAR1 may also be a table's first header.
_PLAIN_NUMBER = re.compile(r"(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)?")


@dataclass(frozen=True)
class Sheet:
    """Cells under unique headers, with each row's place in the file in the column `LINE`."""

    cells: pl.DataFrame
    typed: bool = False
    """The file itself says which columns are text."""
    point_by_default: bool = True
    """With nothing else to go by, `1.234` is a little over one."""


@dataclass(frozen=True)
class Expected:
    """Headers, as loose keys, that mark the header row; and those that must be read as text or as numbers."""

    names: Collection[str]
    text: Collection[str]
    numbers: Collection[str]


def read_sheet(path: Path, expected: Expected, encoding: str | None) -> Sheet:
    """Read the file by its content, whatever its suffix."""
    head = read_start(path, LARGE_BYTES)
    if _PARQUET_START.match(head):
        return _read_parquet(path)
    if head.startswith((ZIP_START, _XLS_START)):
        return _read_workbook(path, expected)
    check_limit(path, path.stat().st_size, "bytes", MAX_TABLE_BYTES, "split it, or save it as Parquet")
    try:
        return _read_delimited(path, head, expected, encoding)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}); check its quotes") from error


def as_frame(table: Any, name: str) -> pl.DataFrame:
    """A Polars or pandas table as a Polars one."""
    if isinstance(table, pl.DataFrame):
        return table
    if not hasattr(table, "columns"):
        raise InputError(f"{name} must be a file or a data frame, not {type(table).__name__}")
    # Polars' own conversion needs PyArrow.
    cells = {str(key): table[key].astype(object).where(table[key].notna(), None) for key in table.columns}
    return pl.DataFrame({key: column.tolist() for key, column in cells.items()}, strict=False)


def typed_sheet(table: pl.DataFrame, source: object) -> Sheet:
    """The sheet of a table whose columns have types."""
    headers = dict(zip(table.columns, _unique_headers(table.columns, source), strict=True))
    return Sheet(table.rename(headers).with_row_index(LINE, 1), typed=True)


def _check_size(source: object, rows: int, columns: int) -> None:
    check_limit(source, rows, "rows", MAX_TABLE_ROWS, "split it")
    check_limit(source, columns, "columns", MAX_TABLE_COLUMNS, "each row must be on a line of its own")
    check_limit(source, rows * columns, "cells", MAX_TABLE_CELLS, "split it, or leave out columns")


def _read_parquet(path: Path) -> Sheet:
    try:
        with quiet_panics():
            table = pl.scan_parquet(path, glob=False)
            _check_size(path, table.select(pl.len()).collect().item(), table.collect_schema().len())
            return typed_sheet(table.collect(), path)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is a damaged Parquet file ({cause}); copy it again") from error


def _read_workbook(path: Path, expected: Expected) -> Sheet:
    from coilsight.io.workbooks import open_workbook

    with open_workbook(path) as book:
        tops = {}
        for name in book.sheet_names:
            head = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=_HEAD_ROWS, dtypes="string")
            if head.visible == "visible" and head.height:
                tops[name] = [[cell or "" for cell in row] for row in head.to_polars().rows()]
        page, top = _table_page(tops, expected, path)
        headers = _unique_headers(tops[page][top], path)
        cells = book.load_sheet(page, header_row=None, skip_rows=top + 1, schema_sample_rows=None).to_polars()
        cells = cells if cells.width else pl.DataFrame(schema=dict.fromkeys(headers, pl.String))
        cells.columns = headers
    return Sheet(cells.with_row_index(LINE, top + 2))


def _table_page(tops: dict[str, list[list[str]]], expected: Expected, path: Path) -> tuple[str, int]:
    """Given each worksheet's first rows, the one that holds the table, and the index of its header row."""
    if not tops:
        raise InputError(f"{path} is empty: no sheet that is shown holds a cell")
    found = {name: _header_row(rows, expected) for name, rows in tops.items()}
    filled = {name: len(tops[name]) > top + 1 for name, (_, top) in found.items()}
    page = max(tops, key=lambda name: (found[name][0], filled[name]))

    def known(name: str) -> set[str]:
        keys = {loose_key(cell) for cell in tops[name][found[name][1]] if cell}
        return keys.intersection(expected.names) if found[page][0] > 1 else keys

    if others := [name for name in tops if name != page and filled[name] and known(name) == known(page)]:
        raise InputError(
            f"{path} has the same headers on the sheets '{page}' and '{others[0]}', and only one would be read; "
            "put all rows on one sheet, or save the right one alone"
        )
    return page, found[page][1]


@dataclass(frozen=True)
class _Layout:
    separator: str
    headers: list[str]
    header_line: int
    sample: list[list[str]]


def _read_delimited(path: Path, head: bytes, expected: Expected, encoding: str | None) -> Sheet:
    large = len(head) == LARGE_BYTES
    if large and encoding is None and (lines := _count_lines(path)):
        with suppress(UnicodeError):
            start = head[: head.rfind(b"\n") + 1].decode("utf-8-sig")
            if _looks_regular(start):
                layout = _layout(start, expected, path)
                _check_size(path, lines - layout.header_line, len(layout.headers))
                if sheet := _parse_regular(path, lines, layout, expected):
                    return sheet
    text = read_text(path, max_bytes=MAX_TABLE_BYTES, encoding=encoding)
    layout = _layout(text[:LARGE_BYTES], expected, path)
    lines = (text.count("\n") or text.count("\r")) + (not text.endswith(("\n", "\r")))
    _check_size(path, lines - layout.header_line, len(layout.headers))
    if (
        large
        and _looks_regular(text[:LARGE_BYTES])
        and (sheet := _parse_regular(text.encode(), lines, layout, expected))
    ):
        return sheet
    return _parse_irregular(text, layout, path)


def _count_lines(path: Path) -> int | None:
    """None if there is a zero byte, as in UTF-16 or in a damaged file."""
    feeds, last = 0, b"\n"
    with path.open("rb") as file:
        while block := file.read(LARGE_BYTES):
            if b"\0" in block:
                return None
            feeds += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            last = block[-1:]
    return feeds + (last != b"\n")


def _looks_regular(start: str) -> bool:
    """Whether lines end in a line feed, with no code fence or space before a quote, which Polars would keep."""
    return "\n" in start and "```" not in start and not re.search(f'[{_SEPARATORS}] +"', start)


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it ends on."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def _layout(start: str, expected: Expected, path: Path) -> _Layout:
    """Choose the separator that shows most of the expected headers, or else gives the most even rows."""
    declared = re.match(r'"?sep=(.)"?[;,\t]*[\r\n]', start, re.IGNORECASE)
    options = []
    for separator in declared[1] if declared else _SEPARATORS:
        with suppress(csv.Error):
            numbered = list(islice(_rows(start, separator), bool(declared), _HEAD_ROWS))
            rows = [row for _, row in numbered]
            matches, top = _header_row(rows, expected)
            if rows and any(map(str.strip, rows[top])):
                even = sum(len(row) == len(rows[top]) > 1 for row in rows)
                options.append(((matches, even, len(rows[top])), separator, numbered[top:]))
    if not options:
        raise InputError(f"{path} is empty, or is not a table; CSV, TSV, xlsx and Parquet are read")
    _, separator, ((line, headers), *below) = max(options, key=lambda option: option[0])
    return _Layout(separator, _unique_headers(headers, path), line, [row for _, row in below])


def _header_row(rows: Sequence[Sequence[str]], expected: Expected) -> tuple[int, int]:
    """How many expected headers the likeliest header row holds, and its index."""
    if not rows:
        return 0, 0
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    matches = [len({loose_key(cell) for cell in row}.intersection(expected.names)) for row in rows]
    most = max(matches)
    # A header may lack its corner cell, but a title or an export's details fill far fewer cells.
    widest = max(count for count, found in zip(filled, matches, strict=True) if found == most)
    enough = widest - 1 if widest > 3 or (widest == 3 and not most) else widest
    return most, next(i for i in range(len(rows)) if matches[i] == most and filled[i] >= enough)


def _unique_headers(cells: Sequence[str], path: object) -> list[str]:
    _check_size(path, 0, len(cells))
    headers = [tidy_header(cell) or f"unnamed_{place}" for place, cell in enumerate(cells, 1)]
    for header, count in Counter(headers).items():
        if count > 1:
            raise InputError(f"{path} has {count} columns called '{header[:60]}'; rename or remove one")
    return headers


def _parse_regular(source: Path | bytes, lines: int, layout: _Layout, expected: Expected) -> Sheet | None:
    """Parse with Polars, straight to numbers where the first rows leave no doubt about a column.

    None unless each of the `lines` is one row, since a stray quote could have joined them.
    """
    schema: dict[str, type[pl.DataType]] = {}
    for place, header in enumerate(layout.headers):
        cells = [row[place] for row in layout.sample if place < len(row)]
        key = loose_key(header)
        shows_point = any(re.match(SURELY_POINT, cell) for cell in cells)
        plain = key not in expected.text and all(map(_PLAIN_NUMBER.fullmatch, cells))
        certain = shows_point or (key in expected.numbers and layout.separator == ",")
        schema[header] = pl.Float64 if plain and certain else pl.String
    try:
        table = pl.read_csv(
            source,
            has_header=False,
            separator=layout.separator,
            skip_lines=layout.header_line,
            schema=schema,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None
    if table.height != lines - layout.header_line:
        return None
    return Sheet(table.with_row_index(LINE, layout.header_line + 1), point_by_default=layout.separator == ",")


def _parse_irregular(text: str, layout: _Layout, path: Path) -> Sheet:
    """Parse with the standard library, which takes any line ends, short rows and stray quotes."""
    width = len(layout.headers)
    schema = {LINE: pl.UInt32, **dict.fromkeys(layout.headers, pl.String)}
    # An extra row after the text shows whether an open quote has swallowed the end of the file.
    rows = (row for row in _rows(text + "\n\0", layout.separator) if row[0] > layout.header_line)
    batches = [pl.DataFrame(schema=schema)]
    previous = layout.header_line
    while batch := list(islice(rows, _BATCH_CELLS // width)):
        padded = []
        for line, row in batch:
            if row and row[-1].endswith("\n\0"):
                raise InputError(f"{path}, line {previous + 1}: a quote is never closed")
            if line > previous + 1 and _are_rows(layout.separator.join(row), layout):
                raise InputError(
                    f"{path}, line {previous + 1}: a quote is not closed until line {line}, which would make "
                    "these rows one; remove it"
                )
            if any(map(str.strip, row[width:])):
                raise InputError(
                    f"{path}, line {line}: {len(row)} cells under {width} headers; "
                    f"put quotes around a cell that holds '{layout.separator}'"
                )
            if row:
                padded.append([line, *row[:width], *[""] * (width - len(row))])
            previous = line
        batches.append(pl.DataFrame(padded, schema=schema, orient="row"))
    return Sheet(pl.concat(batches).head(-1), point_by_default=layout.separator == ",")


def _are_rows(text: str, layout: _Layout) -> bool:
    """Whether text holds two lines with a cell for each header. Among only two columns, prose often would."""
    width = len(layout.headers)
    return width > 2 and sum(line.count(layout.separator) == width - 1 for line in text.splitlines()) > 1
