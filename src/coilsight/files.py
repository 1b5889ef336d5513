"""Reading text and writing files so that a failure leaves nothing half written."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coilsight.errors import InputError

PathLike = str | os.PathLike[str]

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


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


def refuse_overwrite(output: PathLike | None, *inputs: object) -> None:
    """Stop if `output` is the same file as one of the `inputs`. Inputs that are not paths are passed over."""
    if output is not None and Path(output).exists():
        for source in inputs:
            if (
                isinstance(source, str | os.PathLike)
                and Path(source).exists()
                and Path(output).samefile(source)
            ):
                raise InputError(f"{output} is also an input; choose another name for the output")


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def read_bytes(path: PathLike, *, max_bytes: int) -> bytes:
    """Read a whole file, refusing one of more than `max_bytes`."""
    try:
        if (size := Path(path).stat().st_size) > max_bytes:
            raise InputError(f"{path} has {size:,} bytes; the limit for this kind of file is {max_bytes:,}")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: PathLike, *, max_bytes: int, encoding: str | None = None) -> str:
    """Read a text file saved as UTF-8, UTF-16 or cp1252, or in the given `encoding`."""
    import chardet

    data = read_bytes(path, max_bytes=max_bytes)
    encoding = (
        encoding
        or chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
        or "utf-8"
    )
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} is not {encoding} text; save it as UTF-8 or name its encoding") from error
