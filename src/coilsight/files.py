"""Reading files within their limits, and writing them so that a failure leaves nothing half written."""

import os
import re
import secrets
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeGuard

from coilsight.errors import InputError
from coilsight.limits import MAX_EXPANDED_BYTES, MAX_ZIP_ENTRIES, check_limit

PathLike = str | os.PathLike[str]

ZIP_START = b"PK\x03\x04"

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
_CODE_FENCE = re.compile(r"```(?<![^\r\n]```)\w*[ \t]*(?![^\r\n])")
_LOST_BLOCK = "\0" * 512
"""What a crash or a broken copy leaves in place of a disk block. No padded field is this long."""


def is_path(source: object) -> TypeGuard[PathLike]:
    """Whether an argument names a file, and is not the thing that a file would hold."""
    return isinstance(source, str | os.PathLike)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder; give the name of a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_files(folder: Path, names: Sequence[str], *, earlier: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder to write `names` in. If the block succeeds, they replace `folder`'s `earlier` files.

    Old and new files never mix. The last of each list is the first to go and the last to arrive.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        yield Path(scratch)
        for name in reversed(earlier):
            (folder / name).unlink(missing_ok=True)
        for name in names:
            Path(scratch, name).replace(folder / name)


def refuse_overwrite(output: PathLike | None, *inputs: object) -> None:
    """Stop if `output` is the same file as one of the `inputs`. Inputs that are not paths are passed over."""
    if output is not None and Path(output).exists():
        for source in inputs:
            if is_path(source) and Path(source).exists() and Path(output).samefile(source):
                raise InputError(f"{output} is also an input; choose another name for the output")


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def read_start(path: PathLike, size: int) -> bytes:
    """The first bytes of a file, which tell its format."""
    try:
        if Path(path).is_fifo():  # Reading it again would not start at the beginning.
            raise InputError(f"{path} is a pipe; save what comes through it as a file")
        with Path(path).open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_bytes(path: PathLike, *, max_bytes: int) -> bytes:
    """Read a whole file, refusing one of more than `max_bytes`."""
    try:
        check_limit(path, Path(path).stat().st_size, "bytes", max_bytes, "check that it is the right file")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: PathLike, *, max_bytes: int, encoding: str | None = None) -> str:
    """Read a text file saved as UTF-8, UTF-16 or cp1252, or in the given `encoding`.

    The lines of a Markdown code fence, which pasted text brings along, come back empty.
    """
    import chardet

    data = read_bytes(path, max_bytes=max_bytes)
    encoding = (
        encoding
        or chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
        or "utf-8"
    )
    try:
        text = data.decode(encoding).removeprefix("\ufeff").removesuffix("\x1a")  # DOS ends a file with that.
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} is not {encoding} text; save it as UTF-8 or name its encoding") from error
    if _LOST_BLOCK in text:
        raise InputError(f"{path} has a block of zero bytes, so it is damaged or is not text; copy it again")
    return _CODE_FENCE.sub("", text)


def zip_entries(path: PathLike) -> Iterator[tuple[str, bytes]]:
    """The name and content of each entry of a zip file. Damage raises whatever `zipfile` does."""
    with zipfile.ZipFile(path) as archive:
        items, remedy = archive.infolist(), "check that it is the right file"
        check_limit(path, len(items), "entries", MAX_ZIP_ENTRIES, remedy)
        size = sum(item.file_size for item in items)
        check_limit(path, size, "bytes once it is unpacked", MAX_EXPANDED_BYTES, remedy)
        for item in items:
            with archive.open(item) as entry:
                yield item.filename, entry.read(item.file_size)  # No further, even if that size is a lie.
