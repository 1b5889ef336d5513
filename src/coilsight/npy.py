"""The one reader of `.npy` headers, which is safe on threads and never unpickles."""

import io
import math
import threading
from typing import BinaryIO, NamedTuple

import numpy as np

# NumPy parses a header with ast.literal_eval, which before Python 3.11.8 can raise SystemError if two threads
# are in it at once.
_PARSING = threading.Lock()


class Header(NamedTuple):
    """What a file says of its array, whose values start at byte `offset`."""

    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype
    offset: int

    @property
    def file_bytes(self) -> int:
        """The size of the whole file."""
        return self.offset + math.prod(self.shape) * self.dtype.itemsize


def read_header(file: BinaryIO) -> Header:
    """The header at the start of an open file."""
    formats = np.lib.format
    first_version = formats.read_magic(file) == (1, 0)
    parse = formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
    with _PARSING:
        shape, by_columns, dtype = parse(file)
    return Header(shape, by_columns, dtype, file.tell())


def decode_array(data: bytes) -> np.ndarray:
    """The array in the bytes of a file. Its header is believed only as far as the bytes bear it out."""
    header = read_header(io.BytesIO(data))
    if header.file_bytes != len(data):
        raise ValueError(
            f"an array of shape {header.shape} takes {header.file_bytes:,} bytes, not {len(data):,}"
        )
    values = np.frombuffer(data, header.dtype, offset=header.offset).copy()
    return values.reshape(header.shape, order="F" if header.by_columns else "C")
