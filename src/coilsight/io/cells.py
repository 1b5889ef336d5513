"""Turning cells into text and numbers, in whichever way a country or a spreadsheet writes them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from coilsight.errors import InputError

LINE = "\0line"
"""The column that holds each row's place in its file while the table is being read."""

FORMULA = r"'*[=+\-@\t\r]"
"""The start of text that needs a guarding apostrophe. Apostrophes count, so that the guard can be undone."""

_EXPONENT = r"([eE][-+]?[0-9]+)?"
PADDING = " \t\r\n\0\x1a\u00a0\u200b\u200e\u200f\u202f\u2060\u3000\ufeff"
_UNKNOWN = r"(?i)^(|-+|–|\?|n/?a|n\.a\.|nan|null|#[a-z/0]+[!?]?)$"


def _written_with(mark: str) -> str:
    """Numbers with `mark` before their decimals, and perhaps the other mark between thousands."""
    decimal, thousands = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+)"
    return f"^[-+]?({whole}({decimal}[0-9]*)?|{decimal}[0-9]+){_EXPONENT}$"


SURELY_POINT = r"^(?![-+]?[1-9]\d{0,2}\.\d{3}$)[-+]?\d*\.\d"
"""A plain number whose point cannot stand between thousands."""


def tidy_header(cell: str) -> str:
    """A header without padding or formula guard."""
    return re.sub(f"^'({FORMULA})", r"\1", unicodedata.normalize("NFC", cell).strip(PADDING))


def text_cells(column: pl.Series, *, keep_spaces: bool = False, guarded: bool = True) -> pl.Series:
    """Cells as text without padding or formula guard. Empty cells are null; 470.0 and `="470"` are `470`."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    column = column.cast(pl.String)

    def tidy(cells: pl.Series) -> pl.Series:
        cells = cells.str.strip_chars_start(PADDING) if keep_spaces else cells.str.strip_chars(PADDING)
        cells = cells.str.normalize("NFC")
        if guarded:
            cells = cells.str.replace(r'^="([^"]*)"$', "$1").str.replace(f"^'({FORMULA})", "$1")
        return cells.replace("", None)

    # Most text columns repeat a few values, and need nothing done.
    distinct = column.unique()
    return column if tidy(distinct).equals(distinct) else tidy(column)


@dataclass
class NumberCells:
    """A column of text that may hold numbers, with what it shows about its decimal mark."""

    written: pl.Series

    @cached_property
    def whole(self) -> pl.Series | None:
        """The column as integers, if it is nothing else."""
        values = self.written.cast(pl.Int64, strict=False)
        if values.null_count() > self.written.null_count():
            values = self.cells.cast(pl.Int64, strict=False)
            return values if values.null_count() == self.cells.null_count() else None
        return values

    @cached_property
    def cells(self) -> pl.Series:
        """The cells without spaces between thousands, and null where they say that the value is unknown."""
        cells = self.written
        if cells.str.contains(r"[^0-9.,eE+-]|^-*$").any():
            cells = cells.str.normalize("NFKC").str.strip_chars(PADDING).str.replace("^'-|−", "-")
            grouped = cells.str.contains(r"^[-+]?[1-9][0-9]{0,2}([ '’][0-9]{3})+([.,][0-9]*)?$")
            cells = cells.str.replace_all(r"[ '’]", "").zip_with(grouped, cells)
            cells = cells.str.replace(_UNKNOWN, "").replace("", None)
        return cells

    @cached_property
    def fits(self) -> dict[str, pl.Series]:
        """For each decimal mark, which cells can be read with it."""
        return {mark: self.cells.str.contains(_written_with(mark)).fill_null(True) for mark in ".,"}

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks with which every cell can be read."""
        return [".", ","] if self.whole is not None else [mark for mark in ".," if self.fits[mark].all()]

    def is_measurement(self) -> bool:
        """Whether these are numbers, rather than words or IDs such as `00470`."""
        if len(self.written) > 100 and not NumberCells(self.written.head(100)).marks:
            return False
        return not self.written.str.contains(r"^ *(0[0-9]|[0-9]{19,}$)").any() and bool(self.marks)

    def to_numbers(self, file_mark: str | None, lines: pl.Series, source: object, *, told: bool) -> pl.Series:
        """Read the cells with the mark that they show, else `file_mark`, which the user may have `told`."""
        if self.whole is not None:
            return self.whole

        def refuse(wrong: pl.Series, problem: str) -> InputError:
            row = wrong.arg_true()[0]
            place = f"{source}, line {lines[row]}, column '{self.written.name}'"
            return InputError(f"{place}: '{self.written[row][:40].strip()}' {problem}")

        if not self.marks:
            if (neither := ~(self.fits["."] | self.fits[","])).any():
                raise refuse(neither, "is not a number; correct it or leave the cell empty")
            rarer = max(self.fits.values(), key=lambda fit: fit.sum())
            raise refuse(~rarer, "has another decimal mark than the rest of its column; use one throughout")
        mark = self.marks[0] if len(self.marks) == 1 else file_mark
        doubtful = self.cells.str.contains(r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$").fill_null(False)
        if mark is not None:
            thousands = "," if mark == "." else "."
            grouped = self.cells.str.contains(thousands, literal=True)
            # Among decimals such as 12,5 a bare 1.234 may be a slip, unless others are grouped too.
            slip = len(self.marks) == 1 and not told and not (grouped & ~doubtful).any()
            doubtful &= grouped.fill_null(False) & slip
        if doubtful.any():
            raise refuse(
                doubtful,
                "is ambiguous: its mark may stand before decimals or between thousands; "
                "give the decimal mark (--decimal . or --decimal ,) or save the table as xlsx",
            )
        if mark == ",":
            values = self.cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        else:
            values = self.cells.str.replace_all(",", "", literal=True)
        return values.cast(pl.Float64)


def decimal_mark(columns: Iterable[NumberCells], *, saw_point: bool, point_by_default: bool) -> str | None:
    """The file's decimal mark, where its columns agree on one."""
    columns = list(columns)
    shown = {column.marks[0] for column in columns if len(column.marks) == 1} | (
        {"."} if saw_point else set()
    )
    if shown:
        return shown.pop() if len(shown) == 1 else None
    undecided = (column for column in columns if column.whole is None and column.marks)
    commas = any(column.cells.str.contains(",", literal=True).any() for column in undecided)
    return "." if point_by_default and not commas else None
