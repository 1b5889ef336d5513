"""Checks of arguments that several workflows share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from coilsight.errors import InputError
from coilsight.files import PathLike, is_path
from coilsight.io.tables import check_table_name

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_FLAGS = {"pixel_size": "pixel-mm", "aliases": "alias"}


def is_folder(source: Any) -> TypeGuard[PathLike]:
    """Whether `source` names a folder. A name that leads nowhere is an error."""
    if not is_path(source):
        return False
    if not Path(source).exists():
        raise InputError(f"there is no file or folder {source}")
    return Path(source).is_dir()


def check_table_output(path: PathLike | None) -> None:
    """Stop before the work unless a table can be written under this name."""
    if path is not None:
        _check_place(path)
        check_table_name(path)


def check_model_output(path: PathLike | None) -> None:
    """The same for a model, which must not take the place of a table."""
    if path is not None:
        _check_place(path)
        if Path(path).suffix.lower() in _TABLE_SUFFIXES:
            raise InputError(f"{path} is the name of a table; give the model another, such as line.model")


def check_report_output(path: PathLike | None) -> None:
    """The same for a report, which a browser opens only by its suffix."""
    if path is not None:
        _check_place(path)
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"a report is a web page, so give it a name that ends in .html, not {path}")


def check_output_folder(path: PathLike) -> None:
    """Stop if a file is in the way of this folder."""
    if files := [place for place in (Path(path), *Path(path).parents) if place.is_file()]:
        raise InputError(f"{files[0]} is a file, where the output needs a folder; give another name")


def _check_place(path: PathLike) -> None:
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write")
    check_output_folder(Path(path).parent)


def refuse_options(options: Mapping[str, Any], why: str) -> None:
    """Stop if one of these options was given, rather than ignore it. `why` goes on from the option's name."""
    for name, value in options.items():
        if value not in (None, (), []):
            raise InputError(f"--{_FLAGS.get(name, name.replace('_', '-'))} {why}; leave it out")
