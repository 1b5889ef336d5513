"""Files around the ID reader: production schedules, labelled photos and folders of characters."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, read_text
from coilsight.io.images import image_files
from coilsight.io.tables import read_table
from coilsight.limits import MAX_SCHEDULE_BYTES
from coilsight.marking.alphabet import CHARACTERS, plain_code

_LINES = tuple(f"line_{number}" for number in range(1, 5))
_CODE_COLUMNS = ("coil", "coil_id", "billet", "billet_id", "text", "code", "label", "id")
"""In the order in which they are preferred; `id` often just numbers the rows."""
_LABEL_FILES = ("labels.csv", "labels.tsv", "labels.xlsx", "labels.parquet")
_LISTED_CODE = re.compile(r'"?([A-Za-z0-9 ./-]*\d[A-Za-z0-9 ./-]*)"?[,;\s]*')


def read_schedule(
    path: PathLike, *, columns: Sequence[str] | None = None, encoding: str | None = None
) -> list[str]:
    """The expected codes, as written: a plain list with one on each line, or a table.

    In a table they stand in `line_1`, `line_2`, ..., in `coil`, `text`, `code` or `id`, or in its only column.
    """
    if not columns and Path(path).suffix.lower() not in (".xlsx", ".xls", ".parquet"):
        text = read_text(path, max_bytes=MAX_SCHEDULE_BYTES, encoding=encoding)
        lines = [_LISTED_CODE.fullmatch(line.strip()) for line in text.splitlines() if line.strip(" \t,;")]
        # A header has no digit, so a file whose first line has one, and no second column, has no header.
        if lines and all(lines):
            return [line[1].strip() for line in lines if line]
    table = read_table(path, text=(*_CODE_COLUMNS, *_LINES), columns=columns, encoding=encoding)
    if table.width == 1 and table.columns[0] not in (*_CODE_COLUMNS, *_LINES):
        (header,) = table.columns
        cells = read_table(path, text=[header], encoding=encoding).to_series().drop_nulls().to_list()
        codes = [header, *cells] if _LISTED_CODE.fullmatch(header) else cells
    else:
        codes = _codes(table, _CODE_COLUMNS, path)
    if not any(codes):
        raise InputError(f"{path} lists no codes")
    return [code for code in codes if code]


def labels_file(source: Path) -> Path | None:
    """The table of labelled photos that `source` is or holds."""
    if not source.is_dir():
        return source
    return next((path for path in sorted(source.iterdir()) if path.name.lower() in _LABEL_FILES), None)


def read_photo_labels(
    path: Path, *, columns: Sequence[str] | None = None, encoding: str | None = None
) -> list[tuple[Path, str]]:
    """Each photo in the column `image`, with its code from `text` or `line_1`, `line_2`, ..., if it has one."""
    table = read_table(
        path,
        required=["image"],
        text=("image", *_CODE_COLUMNS, *_LINES),
        columns=columns,
        encoding=encoding,
        line_column="line",
    )
    photos = []
    for name, written, line in zip(
        table["image"], _codes(table, ("text", *_CODE_COLUMNS), path), table["line"], strict=True
    ):
        code = plain_code(written)
        if not set(code) <= {*CHARACTERS, " "}:
            raise InputError(
                f"{path}, line {line}: {written!r} holds more than digits and the letters A to Z"
            )
        if code and not name:
            raise InputError(f"{path}, line {line}: the code {written!r} has no image")
        if code:
            photos.append((path.parent / name.replace("\\", os.sep), code))
    if not photos:
        raise InputError(f"{path} labels no photo")
    return photos


def read_character_folders(folder: Path) -> list[tuple[Path, str]]:
    """The pictures in subfolders that are each named after one digit or letter, with those characters."""
    found = []
    for each in sorted(
        path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))
    ):
        pictures, name = image_files(each), each.name.strip().upper()
        if pictures and (len(name) != 1 or name not in CHARACTERS):
            raise InputError(
                f"{each} must be named after one digit or letter; photos of whole codes need a labels.csv"
            )
        found += [(picture, name) for picture in pictures]
    return found


def _codes(table: pl.DataFrame, preferred: Sequence[str], path: PathLike) -> list[str]:
    """The code in each row: its lines joined by spaces, or else from the first `preferred` column that is there."""
    names = [name for name in _LINES if name in table] or [name for name in preferred if name in table][:1]
    if not names:
        raise InputError(
            f"{path} has no column of codes; name it coil or text, or map its header with --columns 'coil=HEADER'"
        )
    return [" ".join(filter(None, row)) for row in table.select(names).rows()]
