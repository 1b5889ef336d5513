"""Decoding large grey PNG frames. Inflating in one libdeflate call is over twice as fast as libpng's stream."""

import struct

import numpy as np
from imagecodecs import deflate_decode
from numba import njit
from numpy.typing import NDArray

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
Bytes = NDArray[np.uint8]


def decode_grey_png(data: bytes, rows: int, width: int, depth_bytes: int) -> np.ndarray:
    """The pixels of a grey PNG file that is not interlaced. The stream's own checksum reveals damage."""
    parts, view, at = [], memoryview(data), 8
    while at + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IDAT":
            if at + 8 + length > len(data):
                raise ValueError("it is cut short")
            parts.append(view[at + 8 : at + 8 + length])
        at += length + 12
    lines = np.empty((rows, 1 + width * depth_bytes), np.uint8)
    if (
        len(deflate_decode(b"".join(parts), out=lines.ravel().data)) < lines.size
        or lines[:, 0].max() > _PAETH
    ):
        raise ValueError("its image data is damaged")
    return _unfilter(lines, depth_bytes).view(f">u{depth_bytes}")


@njit(cache=True, nogil=True)
def _unfilter(lines: Bytes, step: int) -> Bytes:
    """Undo the prediction that each line's first byte names. `step` is the bytes in a pixel."""
    size = lines.shape[1] - 1
    pixels, above = np.empty((len(lines), size), np.uint8), np.zeros(size, np.uint8)
    for row in range(len(lines)):
        kind, line, out = lines[row, 0], lines[row, 1:], pixels[row]
        if kind == _NONE:
            for i in range(size):
                out[i] = line[i]
        elif kind == _UP:
            for i in range(size):
                out[i] = line[i] + above[i]
        else:
            for lane in range(step):
                _unfilter_lane(kind, line[lane::step], above[lane::step], out[lane::step])
        above = out
    return pixels


@njit(cache=True, nogil=True)
def _unfilter_lane(kind: int, line: Bytes, above: Bytes, out: Bytes) -> None:
    """One byte of every pixel, under a filter that predicts it from the pixel to its left."""
    left = corner = np.int64(0)
    if kind == _SUB:
        for i in range(len(line)):
            left += line[i]
            out[i] = left
    elif kind == _AVERAGE:
        for i in range(len(line)):
            out[i] = left = (line[i] + ((left + above[i]) >> 1)) & 255
    else:
        for i in range(len(line)):
            up = np.int64(above[i])
            to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
            other = up if to_up <= to_corner else corner
            out[i] = left = (line[i] + (left if (to_left <= to_up) & (to_left <= to_corner) else other)) & 255
            corner = up
