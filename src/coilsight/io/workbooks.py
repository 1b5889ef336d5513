"""Opening a spreadsheet, once it is known to fit in memory."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fastexcel

from coilsight.errors import InputError
from coilsight.files import ZIP_START, read_bytes, zip_entries
from coilsight.io.panics import quiet_panics
from coilsight.limits import MAX_EXPANDED_BYTES, MAX_WORKBOOK_CELLS, check_limit

logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It remarks on every empty column.

_FILLED_CELL = rb' r="%b"[^>/]*>'
_LETTERS = 26


@contextmanager
def open_workbook(path: Path) -> Iterator[fastexcel.ExcelReader]:
    """Yield the workbook, and blame its file for what goes wrong while it is read."""
    try:
        data = read_bytes(path, max_bytes=MAX_EXPANDED_BYTES)
        if data.startswith(ZIP_START):  # The older .xls has no sheet that could be too large.
            for name, content in zip_entries(path):
                if "worksheets/" in name:
                    _check_extent(content, path)
        with quiet_panics():
            yield fastexcel.read_excel(data)
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in the Rust parser is no Exception.
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is not a readable workbook ({cause}); save it again as xlsx") from error


def _check_extent(xml: bytes, path: Path) -> None:
    """The parser lays out the whole rectangle of filled cells, and ends the process if that does not fit."""
    wide = set(re.findall(_FILLED_CELL % rb"([A-Z]{2,})\d+", xml))
    columns = max(map(_column_number, wide), default=_LETTERS)
    digits = len(str(MAX_WORKBOOK_CELLS // columns))
    rows = max(map(int, re.findall(_FILLED_CELL % (rb"[A-Z]+(\d{%d,})" % digits), xml)), default=1)
    remedy = "delete any stray cell far from the table, or save it as CSV"
    check_limit(path, rows * columns, "cells up to its last row and column", MAX_WORKBOOK_CELLS, remedy)


def _column_number(letters: bytes) -> int:
    """1 for A, 27 for AA."""
    return sum((letter - ord("A") + 1) * _LETTERS**place for place, letter in enumerate(reversed(letters)))
