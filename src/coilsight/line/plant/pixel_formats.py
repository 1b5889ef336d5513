"""GenICam's grey pixel formats, from a camera's buffer to rows of uint8 or uint16."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.errors import InputError

PixelFormat = Literal[
    "Mono8", "Mono10", "Mono10p", "Mono10Packed", "Mono12", "Mono12p", "Mono12Packed", "Mono16"
]

_Bytes = NDArray[np.uint8]
_Pixels = NDArray[np.uint16]


@njit(cache=True, nogil=True)
def _mono12p(data: _Bytes, out: _Pixels) -> None:
    """One stream of bits, the lowest first."""
    for i in range(len(out) // 2):
        first, shared, last = data[3 * i], data[3 * i + 1], data[3 * i + 2]
        out[2 * i] = first | (shared & 0xF) << 8
        out[2 * i + 1] = shared >> 4 | last << 4


@njit(cache=True, nogil=True)
def _mono10p(data: _Bytes, out: _Pixels) -> None:
    """One stream of bits, the lowest first."""
    for i in range(len(out) // 4):
        a, b, c, d, e = data[5 * i], data[5 * i + 1], data[5 * i + 2], data[5 * i + 3], data[5 * i + 4]
        out[4 * i] = a | (b & 0x3) << 8
        out[4 * i + 1] = b >> 2 | (c & 0xF) << 6
        out[4 * i + 2] = c >> 4 | (d & 0x3F) << 4
        out[4 * i + 3] = d >> 6 | e << 2


@njit(cache=True, nogil=True)
def _mono12_packed(data: _Bytes, out: _Pixels) -> None:
    """The outer bytes are the high bits of two pixels, and the halves of the middle one their low bits."""
    for i in range(len(out) // 2):
        first, shared, last = data[3 * i], data[3 * i + 1], data[3 * i + 2]
        out[2 * i] = first << 4 | shared & 0xF
        out[2 * i + 1] = last << 4 | shared >> 4


@njit(cache=True, nogil=True)
def _mono10_packed(data: _Bytes, out: _Pixels) -> None:
    """As Mono12Packed, with two bits of each half unused."""
    for i in range(len(out) // 2):
        first, shared, last = data[3 * i], data[3 * i + 1], data[3 * i + 2]
        out[2 * i] = first << 2 | shared & 0x3
        out[2 * i + 1] = last << 2 | shared >> 4 & 0x3


class Layout(NamedTuple):
    """A format keeps a group of `pixels` in so many `bytes`. `bits` is None where the format does not tell."""

    bits: int | None
    pixels: int
    bytes: int
    kernel: Callable[[_Bytes, _Pixels], None] | None = None


LAYOUTS: dict[str, Layout] = {
    "Mono8": Layout(8, 1, 1),
    "Mono10": Layout(10, 1, 2),
    "Mono10p": Layout(10, 4, 5, _mono10p),
    "Mono10Packed": Layout(10, 2, 3, _mono10_packed),
    "Mono12": Layout(12, 1, 2),
    "Mono12p": Layout(12, 2, 3, _mono12p),
    "Mono12Packed": Layout(12, 2, 3, _mono12_packed),
    "Mono16": Layout(None, 1, 2),  # Some cameras fill only the low 12 bits.
}


def unpack(
    buffer: bytes | memoryview, pixel_format: str, rows: int, columns: int, padding: int = 0
) -> np.ndarray:
    """A buffer's pixels as a new (rows, columns) array. `padding` counts the spare bytes after each row.

    >>> unpack(bytes.fromhex("BC 3A 12"), "Mono12p", 1, 2)
    array([[2748,  291]], dtype=uint16)
    """
    if (layout := LAYOUTS.get(pixel_format)) is None:
        raise InputError(f"the pixel format must be one of {', '.join(LAYOUTS)}, not '{pixel_format}'")
    if columns % layout.pixels:
        raise InputError(f"{pixel_format} needs a width that is a multiple of {layout.pixels}, not {columns}")
    row_bytes = columns // layout.pixels * layout.bytes
    data, size = np.frombuffer(buffer, np.uint8), rows * (row_bytes + padding)
    if len(data) < size:
        raise InputError(
            f"{rows} x {columns} pixels of {pixel_format} take {size:,} bytes, not {len(data):,}"
        )
    data = data[:size].reshape(rows, row_bytes + padding)[:, :row_bytes]
    if layout.kernel is None:
        return data.copy().view(f"<u{layout.bytes}")
    pixels, packed = np.empty((rows, columns), np.uint16), data.ravel()
    packed.flags.writeable = False  # Numba would compile again for a buffer that can be written.
    layout.kernel(packed, pixels.reshape(-1))
    return pixels
