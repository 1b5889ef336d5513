"""Getting the cells out of a CSV, spreadsheet or Parquet file, from the header row down."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from coilsight.errors import InputError
from coilsight.files import read_text
from coilsight.io.cells import LINE, SURELY_POINT, tidy_header
from coilsight.io.headers import loose_key

MAX_TEXT_BYTES = 8 << 30
MAX_COLUMNS = 20_000
LARGE_BYTES = 1 << 20
"""Text files above this size go to Polars' parser, which is much faster but takes only regular files."""

_SEPARATORS = "\t;|,"
_HEAD_ROWS = 100
_BATCH_ROWS = 50_000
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
    try:
        with path.open("rb") as file:
            head = file.read(LARGE_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if head.startswith(b"PAR1"):
        return _read_parquet(path)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_workbook(path, expected)
    try:
        return _read_delimited(path, head, expected, encoding)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}); check its quotes") from error


def _read_parquet(path: Path) -> Sheet:
    try:
        cells = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({error})") from error
    cells.columns = _unique_headers(cells.columns, path)
    return Sheet(cells.with_row_index(LINE, 1), typed=True)


def _read_workbook(path: Path, expected: Expected) -> Sheet:
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It remarks on every empty column.
    try:
        book = fastexcel.read_excel(path.read_bytes())
        heads = [
            book.load_sheet(name, header_row=None, skip_rows=0, n_rows=_HEAD_ROWS, dtypes="string")
            for name in book.sheet_names
        ]
        tops = [[[cell or "" for cell in row] for row in head.to_polars().rows()] for head in heads]
        page = max(range(len(tops)), key=lambda i: (_header_row(tops[i], expected)[0], bool(tops[i])))
        if not tops[page]:
            raise InputError(f"{path} is empty")
        top = _header_row(tops[page], expected)[1]
        body = book.load_sheet(page, header_row=None, skip_rows=top + 1, schema_sample_rows=None)
        cells = body.to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path} is not a readable workbook ({str(error).splitlines()[0]})") from error
    headers = _unique_headers(tops[page][top], path)
    cells = cells if cells.width else pl.DataFrame(schema=dict.fromkeys(headers, pl.String))
    cells.columns = headers
    return Sheet(cells.with_row_index(LINE, top + 2))


@dataclass(frozen=True)
class _Layout:
    separator: str
    headers: list[str]
    header_line: int
    sample: list[list[str]]


def _read_delimited(path: Path, head: bytes, expected: Expected, encoding: str | None) -> Sheet:
    large = len(head) == LARGE_BYTES
    if large and encoding is None and b"\0" not in head:
        with suppress(pl.exceptions.PolarsError, UnicodeError):
            start = head[: head.rfind(b"\n") + 1].decode("utf-8-sig")
            if _looks_regular(start):
                return _parse_regular(path, _layout(start, expected, path), expected)
    text = read_text(path, max_bytes=MAX_TEXT_BYTES, encoding=encoding)
    layout = _layout(text[:LARGE_BYTES], expected, path)
    if large and _looks_regular(text[:LARGE_BYTES]):
        with suppress(pl.exceptions.PolarsError):
            return _parse_regular(text.encode(), layout, expected)
    return _parse_irregular(text, layout, path)


def _looks_regular(start: str) -> bool:
    """Whether lines end in a line feed, and no space precedes an opening quote, which Polars would keep."""
    return "\n" in start and not re.search(f'[{_SEPARATORS}] +"', start)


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


def _unique_headers(cells: Sequence[str], path: Path) -> list[str]:
    if len(cells) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(cells):,} columns; the limit is {MAX_COLUMNS:,}")
    headers = [tidy_header(cell) or f"unnamed_{place}" for place, cell in enumerate(cells, 1)]
    for header, count in Counter(headers).items():
        if count > 1:
            raise InputError(f"{path} has {count} columns called '{header[:60]}'; rename or remove one")
    return headers


def _parse_regular(source: Path | bytes, layout: _Layout, expected: Expected) -> Sheet:
    """Parse with Polars, straight to numbers where the first rows leave no doubt about a column."""
    schema: dict[str, type[pl.DataType]] = {}
    for place, header in enumerate(layout.headers):
        cells = [row[place] for row in layout.sample if place < len(row)]
        key = loose_key(header)
        shows_point = any(re.match(SURELY_POINT, cell) for cell in cells)
        plain = key not in expected.text and all(map(_PLAIN_NUMBER.fullmatch, cells))
        certain = shows_point or (key in expected.numbers and layout.separator == ",")
        schema[header] = pl.Float64 if plain and certain else pl.String
    table = pl.read_csv(
        source,
        has_header=False,
        separator=layout.separator,
        skip_lines=layout.header_line,
        schema=schema,
        glob=False,
    )
    return Sheet(table.with_row_index(LINE, layout.header_line + 1), point_by_default=layout.separator == ",")


def _parse_irregular(text: str, layout: _Layout, path: Path) -> Sheet:
    """Parse with the standard library, which takes any line ends, short rows and stray quotes."""
    width = len(layout.headers)
    schema = {LINE: pl.UInt32, **dict.fromkeys(layout.headers, pl.String)}
    # An extra row after the text shows whether an open quote has swallowed the end of the file.
    rows = (row for row in _rows(text + "\n\0", layout.separator) if row[0] > layout.header_line)
    batches = [pl.DataFrame(schema=schema)]
    previous = layout.header_line
    while batch := list(islice(rows, _BATCH_ROWS)):
        padded = []
        for line, row in batch:
            if row and row[-1].endswith("\n\0"):
                raise InputError(f"{path}, line {previous + 1}: a quote is never closed")
            if any(map(str.strip, row[width:])):
                raise InputError(
                    f"{path}, line {line}: {len(row)} cells under {width} headers; "
                    f"put quotes around a cell that holds '{layout.separator}'"
                )
            padded.append([line, *row[:width], *[""] * (width - len(row))])
            previous = line
        batches.append(pl.DataFrame(padded, schema=schema, orient="row"))
    return Sheet(pl.concat(batches).head(-1), point_by_default=layout.separator == ",")
