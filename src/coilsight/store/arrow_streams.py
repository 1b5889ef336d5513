"""Tables as Arrow IPC streams, the form in which the store keeps defects."""

import io
from collections.abc import Iterable
from itertools import groupby

import polars as pl

_LEAST_ROWS_TO_COMPRESS = 256
_PREFIX_BYTES = 8
"""Before each message of an Arrow stream: a marker and its length. A length of 0 ends the stream."""


def to_stream(table: pl.DataFrame) -> bytes:
    """The table as one stream. Compressing a few rows would only cost time."""
    buffer = io.BytesIO()
    small = table.height < _LEAST_ROWS_TO_COMPRESS
    table.rechunk().write_ipc_stream(buffer, compression="uncompressed" if small else "lz4")
    return buffer.getvalue()


def _schema_message(stream: bytes) -> bytes:
    return stream[: _PREFIX_BYTES + int.from_bytes(stream[4:_PREFIX_BYTES], "little")]


def from_streams(streams: Iterable[bytes]) -> pl.DataFrame:
    """The streams as one table. Neighbours with the same columns are spliced, and so read in one call."""
    tables = []
    for head, alike in groupby(streams, _schema_message):
        batches = (memoryview(stream)[len(head) : -_PREFIX_BYTES] for stream in alike)
        tables.append(pl.read_ipc_stream(b"".join([head, *batches])).rechunk())
    return pl.concat(tables, how="diagonal_relaxed")
