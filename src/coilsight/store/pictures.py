"""A defect's picture as the store keeps it: the camera's own grey levels and the mask, compressed."""

import struct
import zlib
from typing import NamedTuple, Protocol

import numpy as np

_HEADER = struct.Struct("<BIIf")


class CropLike(Protocol):
    """What `imaging.crops.Crop` has."""

    @property
    def pixels(self) -> np.ndarray: ...
    @property
    def mask(self) -> np.ndarray: ...
    @property
    def row_step(self) -> int: ...
    @property
    def col_step(self) -> int: ...


class StoredPicture(NamedTuple):
    pixels: np.ndarray
    mask: np.ndarray
    pixel_aspect: float
    """A pixel's size across the strip over its size along it."""


def pack_picture(crop: CropLike, pixel_aspect: float = 1.0) -> bytes:
    """The bytes to store for a crop from a camera whose pixels are `pixel_aspect` times as wide as long."""
    pixels = crop.pixels
    header = _HEADER.pack(pixels.itemsize, *pixels.shape, pixel_aspect * crop.col_step / crop.row_step)
    levels = pixels.astype(f"<u{pixels.itemsize}", copy=False).tobytes()
    return header + zlib.compress(levels + np.packbits(crop.mask).tobytes(), 1)


def unpack_picture(data: bytes) -> StoredPicture:
    """What `pack_picture` packed."""
    depth, rows, cols, aspect = _HEADER.unpack_from(data)
    body = zlib.decompress(data[_HEADER.size :])
    pixels = np.frombuffer(body, f"<u{depth}", rows * cols)
    mask = np.unpackbits(np.frombuffer(body, np.uint8, offset=pixels.nbytes), count=rows * cols)
    return StoredPicture(pixels.reshape(rows, cols), mask.reshape(rows, cols).astype(bool), aspect)
