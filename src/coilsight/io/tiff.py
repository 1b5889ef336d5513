"""TIFF files as bands: multi-page, compressed, tiled, or larger than memory."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from coilsight.errors import InputError
from coilsight.io.bands import Band, check_size, raw_bands

# tifffile logs the damage that it meets; we report it ourselves.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_COLOUR_MODELS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_BAND_PIXELS = 1 << 22
"""Compressed bands are small, so that even a short file is decoded on several threads."""

_JPEG = tifffile.COMPRESSION.JPEG


def tiff_bands(path: Path) -> list[Band]:
    """The bands of every page, in order. Thumbnails and transparency masks are left out."""
    with TiffFile(path) as tiff:
        frames = (page.aspage() for page in tiff.pages)
        pages = [page for page in frames if not (page.is_reduced or page.is_mask)]
        if not pages:
            raise InputError(f"cannot read {path}: it has no page, and is probably cut short")
        # ImageJ describes only the first frame of a large stack, and stores the others behind it.
        stacked = (tiff.imagej_metadata or {}).get("images", 1) if len(pages) == 1 else 1
        bands = [band for page in pages for band in _page_bands(path, page, stacked)]
        if _has_lost_pages(tiff):
            bands.append(Band(path, pages[-1].imagelength, pages[-1].imagewidth, partial(_lost, path)))
    if len(widths := sorted({band.width for band in bands})) > 1:
        raise InputError(
            f"{path} has pages {widths[0]} and {widths[-1]} px wide, so they are not frames of one strip; "
            "save them as separate files"
        )
    return bands


def _has_lost_pages(tiff: TiffFile) -> bool:
    """Whether the last readable page points on to another, as in a file that was cut short."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize)
    return pointer != bytes(tiff.tiff.offsetsize)


def _lost(path: Path) -> np.ndarray:
    raise InputError(f"cannot read {path}: it is cut short, and one or more pages are lost")


def _page_bands(path: Path, page: TiffPage, stacked: int) -> list[Band]:
    if page.photometric not in _COLOUR_MODELS and page.compression != _JPEG:
        raise InputError(f"{path} is neither grey nor RGB; save it as grey")
    if page.dtype is None or page.imagedepth > 1:
        raise InputError(f"{path} is not a flat image of 8 to 16 bits; save it as uint8 or uint16 pages")
    planes, _, rows, width, channels = page.shaped
    check_size(path, min(rows, 1), width, planes * channels)
    if page.is_final and planes == 1:
        dtype = page.dtype.newbyteorder(page.parent.byteorder)
        bands = raw_bands(path, page.dataoffsets[0], (rows * stacked, width, channels), dtype)
    elif _is_lzw_frame(path, page):
        bands = [Band(path, rows, width, lambda: imagecodecs.tiff_decode(path.read_bytes(), index=0))]
    else:
        bands = _segment_bands(path, page)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        white = np.array((1 << page.bitspersample) - 1).astype(page.dtype)
        return [_mapped(band, partial(np.bitwise_xor, white)) for band in bands]
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = page.colormap.T
        if page.bitspersample <= 8:
            colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        return [_mapped(band, lambda indices: colours.take(indices[..., 0], axis=0)) for band in bands]
    return bands


def _is_lzw_frame(path: Path, page: TiffPage) -> bool:
    """Whether this is a whole file of one small grey frame, which libtiff decodes twice as fast."""
    if page.compression != tifffile.COMPRESSION.LZW or page.photometric != PHOTOMETRIC.MINISBLACK:
        return False
    plain = page.ndim == 2 and page.bitspersample in (8, 16) and len(page.parent.pages) == 1
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    return plain and 0 < page.size <= 4 * _BAND_PIXELS and max(ends) <= path.stat().st_size


def _mapped(band: Band, convert: Callable[[np.ndarray], np.ndarray]) -> Band:
    return replace(band, decode=lambda: convert(band.decode()))


def _segment_bands(path: Path, page: TiffPage) -> list[Band]:
    """Group a page's strips, or its rows of tiles, into bands."""
    planes, _, rows, width, channels = page.shaped
    step = page.tilelength if page.is_tiled else min(page.rowsperstrip, rows)
    check_size(path, step, max(width, page.tilewidth))
    across = -(-width // page.tilewidth) if page.is_tiled else 1
    down = -(-rows // step)
    offsets, sizes = page.dataoffsets, page.databytecounts
    if min(len(offsets), len(sizes)) < planes * down * across:
        raise InputError(f"cannot read {path}: its list of strips is incomplete")
    segments = np.arange(planes * down * across).reshape(planes, down, across)
    decode_segment = partial(page.decode, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
    file_bytes = path.stat().st_size

    def decode(top: int, end: int) -> np.ndarray:
        pixels = np.zeros((end - top, width, planes, channels), page.dtype)
        with path.open("rb") as file:
            for index in segments[:, top // step : -(-end // step)].ravel().tolist():
                if offsets[index] + sizes[index] > file_bytes:
                    raise InputError(f"cannot read {path}: it is cut short")
                file.seek(offsets[index])
                values, (plane, _, row, col, _), _ = decode_segment(file.read(sizes[index]) or None, index)
                if values is not None:
                    target = pixels[row - top : row - top + step, col : col + values.shape[2], plane]
                    target[...] = values[0, : len(target), : target.shape[1]]
        return pixels.reshape(end - top, width, -1)

    height = step * max(_BAND_PIXELS // (step * width), 1)
    spans = ((top, min(top + height, rows)) for top in range(0, rows, height))
    return [Band(path, end - top, width, partial(decode, top, end)) for top, end in spans]
