"""Bands: rows of an image file that are decoded on demand, so that any file streams in bounded memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from coilsight.errors import InputError
from coilsight.limits import MAX_CHANNELS, MAX_DECODED_PIXELS, MAX_WIDTH_PX, check_limit

BAND_BYTES = 1 << 24
"""The size of a band of raw rows: enough to keep several threads busy, and little enough to stay cached."""

_AHEAD_PIXELS = 1 << 26
_LUMA_WEIGHTS = (19595, 38470, 7471)  # ITU-R BT.601, in 65536ths


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each codec has errors of its own, with no narrower base class.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"cannot read {path}: {cause:.200}") from error


@dataclass(frozen=True)
class Band:
    """Consecutive rows of a file. Bands of one file can be read in any order, on any thread."""

    path: Path
    rows: int
    width: int
    decode: Callable[[], np.ndarray]

    def read(self) -> np.ndarray:
        """The `(rows, width)` grey levels, as uint8 or uint16."""
        with decoding(self.path):
            return _to_grey(self.decode(), self.path).reshape(self.rows, self.width)


def check_size(path: Path, rows: int, width: int, channels: int = 1) -> None:
    """Refuse a piece that is empty, or too large to decode at once."""
    if min(rows, width, channels) < 1:
        raise InputError(f"{path} has no pixels")
    check_limit(path, width, "pixels in a row", MAX_WIDTH_PX, "rows must run across the strip")
    check_limit(path, channels, "channels", MAX_CHANNELS, "save it as grey or RGB")
    remedy = "save it as frames, as TIFF in strips, or as .npy"
    check_limit(path, rows * width, "pixels in one piece", MAX_DECODED_PIXELS, remedy)


def raw_bands(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> list[Band]:
    """Cut an uncompressed `(rows, width[, channels])` array that starts at byte `offset` into bands."""
    rows, width = shape[:2]
    check_size(path, min(rows, 1), width)
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    stored = min(rows, max(path.stat().st_size - offset, 0) // row_bytes)
    tops = [*range(0, stored, max(BAND_BYTES // row_bytes, 1)), stored]
    # What a truncated file lacks is one last band, which fails when it is read.
    ends = tops[1:] + ([rows] if stored < rows else [])

    def decode(top: int, end: int) -> np.ndarray:
        if end > stored:
            raise InputError(f"cannot read {path}: it is cut short after row {stored:,} of {rows:,}")
        count = (end - top) * math.prod(shape[1:])
        return np.fromfile(path, dtype, count, offset=offset + top * row_bytes).reshape(-1, *shape[1:])

    return [
        Band(path, end - top, width, partial(decode, top, end)) for top, end in zip(tops, ends, strict=False)
    ]


def read_ahead(bands: Iterable[Band], threads: int) -> Iterator[tuple[Band, Callable[[], np.ndarray]]]:
    """Yield each band in order, with a function that gives its pixels, while threads decode the next."""
    if threads == 1:
        yield from ((band, band.read) for band in bands)
        return
    waiting: deque[tuple[Band, Future[np.ndarray]]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="coilsight-decode") as pool:
        for band in bands:
            waiting.append((band, pool.submit(band.read)))
            while len(waiting) > threads or sum(b.rows * b.width for b, _ in waiting) > _AHEAD_PIXELS:
                first, pixels = waiting.popleft()
                yield first, pixels.result
        yield from ((band, pixels.result) for band, pixels in waiting)


def _to_grey(pixels: np.ndarray, path: Path) -> np.ndarray:
    """Drop alpha, weigh colours, and keep every bit of depth."""
    pixels = _to_levels(pixels, path)
    if pixels.ndim == 3 and pixels.shape[2] >= 3:
        luma = np.full(pixels.shape[:2], 1 << 15, np.uint32)
        for channel, weight in enumerate(_LUMA_WEIGHTS):
            luma += pixels[..., channel] * np.uint32(weight)
        return (luma >> 16).astype(pixels.dtype)
    return np.ascontiguousarray(pixels[..., 0] if pixels.ndim == 3 else pixels)


def _to_levels(pixels: np.ndarray, path: Path) -> np.ndarray:
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if pixels.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            levels = pixels.astype(np.uint16)
        if np.array_equal(levels, pixels):
            return levels
    raise InputError(
        f"{path} holds {pixels.dtype} values that are not whole grey levels from 0 to 65535; "
        "save it as uint8 or uint16"
    )
