"""Reading PNG, JPEG, BMP, TIFF and `.npy` files as grey levels of 8 to 16 bits.

The content decides the format, not the name. Colour becomes luma, alpha is dropped, and no depth is lost.
The pages of a TIFF file, and the frames of a 3-D array, are consecutive rows of one image.
"""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, ExifTags, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin

from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.io.bands import Band, check_size, decoding, raw_bands, read_ahead
from coilsight.limits import MAX_CHANNELS, MAX_DECODED_PIXELS, check_limit
from coilsight.npy import decode_array, read_header
from coilsight.threads import thread_count

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".npy")

# Opening these directly applies our size limit in place of Pillow's, which is below one long strip.
_PILLOW_FORMATS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
_GREY_PNG = {"L": 1, "I;16B": 2}  # Bytes in a pixel, by Pillow's name for the layout
_LARGE_PNG_PIXELS = 1 << 18
_JPEG_END = b"\xff\xd9"
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap rows and columns


def natural_key(name: PathLike) -> tuple[list[str | int], str]:
    """A sort key under which `2.png` comes before `10.png`, whatever the letter case."""
    text = os.fspath(name)
    parts = re.split(r"([0-9]+)", text.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def is_image(path: PathLike) -> bool:
    """Whether the name is that of an image. Hidden files, such as macOS's `._1.png`, are not."""
    name = Path(path).name
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def image_files(folder: PathLike, *, recursive: bool = False) -> list[Path]:
    """The images in a folder, in natural order. Other files, and hidden folders, are ignored."""
    root = Path(folder)
    with decoding(root), os.scandir(root) as listing:
        entries = sorted(listing, key=lambda entry: natural_key(entry.name))
    found = []
    for entry in entries:
        if not entry.is_dir():
            found += [root / entry.name] if is_image(entry.name) else []
        elif recursive and not entry.name.startswith("."):
            found += image_files(entry.path, recursive=True)
    return found


def open_bands(path: PathLike) -> list[Band]:
    """Read a file's header, and return its rows as bands that are not yet decoded."""
    file = Path(path)
    with decoding(file):
        with file.open("rb") as opened:
            magic = opened.read(2)
        if magic in _PILLOW_FORMATS:
            return [_whole_band(file, _PILLOW_FORMATS[magic])]
        if magic == b"\x93N":
            return _npy_bands(file)
        if magic in (b"II", b"MM"):
            from coilsight.io.tiff import tiff_bands

            return tiff_bands(file)
    problem = "it is not a PNG, JPEG, BMP, TIFF or .npy image" if magic else "it is empty"
    raise InputError(f"cannot read {file}: {problem}")


def image_shape(path: PathLike) -> tuple[int, int]:
    """`(rows, columns)` of an image, from its header alone."""
    bands = open_bands(path)
    return sum(band.rows for band in bands), bands[0].width


def read_image(path: PathLike) -> np.ndarray:
    """A whole image as a 2-D uint8 or uint16 array. Use `read_frames` for one that may not fit in memory."""
    bands = open_bands(path)
    if len(bands) == 1:
        return bands[0].read()
    pixels = sum(band.rows * band.width for band in bands)
    check_limit(path, pixels, "pixels", MAX_DECODED_PIXELS, "this use needs it whole, so cut it into frames")
    return np.concatenate([band.read() for band in bands])


def read_frames(path: PathLike, *, threads: int | None = None) -> Iterator[np.ndarray]:
    """Yield an image as consecutive 2-D frames in bounded memory, decoding ahead on `threads` threads.

    >>> defects = coilsight.detect(read_frames("strip.tif"))  # doctest: +SKIP
    """
    for _, pixels in read_ahead(open_bands(path), thread_count(threads)):
        yield pixels()


def _whole_band(path: Path, reader: type[ImageFile.ImageFile]) -> Band:
    """Pillow reads the header. What cameras save has a quicker decoder, and Pillow takes the rest."""
    decode: Callable[[], np.ndarray] = partial(_decode_with_pillow, path, reader)
    with reader(path) as image:
        (width, rows), tile = image.size, image.tile[0]
        layout = cast(tuple[Any, ...], tile.args if isinstance(tile.args, tuple) else (tile.args,))
        if image.format == "JPEG":
            turn = image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1
            rows, width = (width, rows) if turn in _QUARTER_TURNS else (rows, width)
            if turn == 1 and image.mode != "CMYK":
                decode = partial(_decode_jpeg, path)
        elif image.format == "BMP":
            if tile.codec_name == "raw" and layout[0] == "L":
                decode = partial(_decode_grey_bmp, path, tile.offset, rows, width, *layout[1:])
        elif layout[0] in _GREY_PNG and rows * width >= _LARGE_PNG_PIXELS and not image.info.get("interlace"):
            decode = partial(_decode_grey_png, path, rows, width, _GREY_PNG[layout[0]])
        elif ";16" in layout[0]:  # Pillow keeps only 8 bits of 16-bit colour, or of grey with alpha.
            decode = partial(_decode_deep_png, path)
    check_size(path, rows, width)
    return Band(path, rows, width, decode)


def _decode_with_pillow(path: Path, reader: type[ImageFile.ImageFile]) -> np.ndarray:
    with reader(path) as image:
        image.verify()  # Pillow decodes a PNG without looking at its checksums.
    with reader(path) as image:
        if image.format == "JPEG":
            image.draft("L", None)
            if "exif" in image.info:
                ImageOps.exif_transpose(image, in_place=True)
        image.info.pop("transparency", None)
        return np.array(image.convert("L"))


def _decode_jpeg(path: Path) -> np.ndarray:
    data = path.read_bytes()
    if not data.endswith(_JPEG_END):  # libjpeg would fill what is missing with grey; Pillow refuses it.
        return _decode_with_pillow(path, JpegImagePlugin.JpegImageFile)
    return imagecodecs.jpeg8_decode(data, outcolorspace="GRAYSCALE")


def _decode_grey_bmp(
    path: Path, offset: int, rows: int, width: int, stride: int, direction: int
) -> np.ndarray:
    stored = np.fromfile(path, np.uint8, rows * stride, offset=offset)
    if len(stored) < rows * stride:
        raise ValueError("it is cut short")
    return stored.reshape(rows, stride)[::direction, :width]


def _decode_grey_png(path: Path, rows: int, width: int, depth_bytes: int) -> np.ndarray:
    from coilsight.io.png import decode_grey_png  # Small images are not worth loading Numba for.

    return decode_grey_png(path.read_bytes(), rows, width, depth_bytes)


def _decode_deep_png(path: Path) -> np.ndarray:
    return imagecodecs.png_decode(path.read_bytes())


def _npy_bands(path: Path) -> list[Band]:
    with path.open("rb") as file:
        shape, by_columns, dtype, offset = header = read_header(file)
    has_channels = len(shape) in (3, 4) and 1 <= shape[-1] <= MAX_CHANNELS
    if len(shape) - has_channels not in (2, 3) or dtype.kind not in "buif":
        raise InputError(
            f"{path} holds {dtype} of shape {shape}; an image is numbers of shape (rows, columns), "
            "or (frames, rows, columns)"
        )
    if path.stat().st_size > header.file_bytes:
        raise InputError(f"{path} holds more than its array of shape {shape}; save one array in each file")
    row_shape = shape[-2:] if has_channels else shape[-1:]
    frames, rows = (1, *shape[: -len(row_shape)])[-2:]
    if not by_columns:
        return raw_bands(path, offset, (frames * rows, *row_shape), dtype)
    # Stored column by column, as a transposed array is: no stretch of the file is a run of rows.
    check_size(path, frames * rows, row_shape[0])
    return [
        Band(
            path, frames * rows, row_shape[0], lambda: decode_array(path.read_bytes()).reshape(-1, *row_shape)
        )
    ]
