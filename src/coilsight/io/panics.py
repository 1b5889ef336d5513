"""Keeping a Rust parser's panic off the terminal."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STDERR = 2
_HOLDING = threading.Lock()


@contextmanager
def quiet_panics() -> Iterator[None]:
    """Hold back what is written to standard error, and pass it on unless the block fails.

    A panic on a damaged file becomes an exception, but first prints itself, past Python's `sys.stderr`.
    """
    if sys.__stderr__ is None:  # A program without a console.
        yield
        return
    with _HOLDING, tempfile.TemporaryFile() as held, os.fdopen(os.dup(_STDERR), "wb") as real:
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(real.fileno(), _STDERR)
        held.seek(0)
        real.write(held.read())
