"""Mask images: class numbers, palettes, colours, or black and white with soft edges."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from coilsight.errors import InputError
from coilsight.io.annotations.class_lists import ClassLists, colour_key
from coilsight.io.annotations.shapes import Drawing
from coilsight.io.annotations.tree import Tree
from coilsight.io.bands import decoding
from coilsight.io.images import image_shape, read_image
from coilsight.limits import MAX_MASK_PIXELS, check_limit

NAME = "masks"
UNNAMED = "defect"
"""The class of labels that nothing names."""

_WHITE = "255"
_HALF_WHITE = 128
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
_MAX_CLASSES = 32
_VOC_VOID = colour_key(224, 224, 192)
_BACKGROUND = re.compile(
    r"_*(back_?ground|bg|unlabell?ed|none|good|ok|normal|clean|(no|non)[ _-]?defect)_*", re.IGNORECASE
)

_Layers = list[tuple[tuple[str, ...], np.ndarray]]
"""For each class in a mask, the keys that a class list may know it by, and its pixels."""


def read(tree: Tree) -> Iterator[Drawing]:
    """A drawing for each image that has masks, with a label for each connected region."""
    class_lists = ClassLists(tree)
    drawings = []
    unnamed: dict[Path, set[str]] = defaultdict(set)
    for path, stem in tree.masks.items():
        shape, layers = _read_layers(path)
        if drawing := tree.drawing(path, stem, size=shape):
            names = _from_background(class_lists.beside(path)[1])
            for keys, pixels in layers:
                name = next((names[key] for key in keys if key in names), None)
                if name is None:
                    unnamed[path.parent].add(keys[0])
                if not _BACKGROUND.fullmatch(name or ""):
                    drawing.add_regions(name or keys[0], pixels)
            drawings.append(drawing)
    binary = set().union(*unnamed.values()) in ({"1"}, {_WHITE})
    merged: dict[Path, Drawing] = {}
    for drawing in drawings:
        values = unnamed[drawing.source.parent]
        name = (
            tree.class_folder(drawing.source)
            or tree.class_folder(drawing.image)
            or (UNNAMED if binary else "")
        )
        if name and len(values) == 1:
            drawing.labels = [
                replace(one, name=name) if one.name in values else one for one in drawing.labels
            ]
        if merged.setdefault(drawing.image, drawing) is not drawing:
            merged[drawing.image].labels += drawing.labels
    yield from _without_contradictions(tree, list(merged.values()))


def _from_background(names: dict[str, str]) -> dict[str, str]:
    """0 is background in a mask, so a list that starts with a class of defect starts at 1."""
    if _BACKGROUND.fullmatch(names.get("0", "background")):
        return names
    return {str(int(key) + 1) if key.isdigit() else key: name for key, name in names.items()}


def _without_contradictions(tree: Tree, drawings: list[Drawing]) -> Iterator[Drawing]:
    """An empty mask means clean, except for the odd one among images filed under a class of defect."""
    folders = Counter((drawing.image.parent, bool(drawing.labels)) for drawing in drawings)
    for drawing in drawings:
        is_odd = folders[drawing.image.parent, True] > 4 * folders[drawing.image.parent, False]
        if not drawing.labels and is_odd and tree.class_folder(drawing.image):
            tree.unusable.add(drawing.image)
            tree.problems["masks are empty though filed under a class, and were left out"].append(
                str(drawing.source)
            )
        else:
            yield drawing


@contextmanager
def open_mask(path: Path, embedded: BinaryIO | None = None) -> Iterator[Image.Image]:
    """Yield the mask in a file, or one `embedded` in it, and blame that file if it cannot be decoded."""
    with decoding(path):
        with Image.open(embedded or path, formats=_FORMATS) as picture:
            _check_size(path, picture.size)
            picture.verify()  # Pillow decodes a PNG without looking at its checksums.
        with Image.open(embedded or path, formats=_FORMATS) as picture:
            yield picture


def _check_size(path: Path, shape: tuple[int, int]) -> None:
    check_limit(path, shape[0] * shape[1], "pixels in a mask", MAX_MASK_PIXELS, "cut the image into frames")


def _read_layers(path: Path) -> tuple[tuple[int, int], _Layers]:
    if path.suffix.lower() == ".npy":
        _check_size(path, shape := image_shape(path))
        return shape, _grey_layers(read_image(path))
    with open_mask(path) as picture:
        shape = picture.height, picture.width
        if picture.format == "JPEG":
            return shape, _lossy_layers(path, np.array(picture.convert("RGB")).max(axis=2))
        if picture.mode not in ("P", "PA", "LA", "RGB", "RGBA"):
            return shape, _grey_layers(np.array(picture))
        indices = np.array(picture) if picture.mode == "P" else None
        rgba = np.array(picture.convert("RGBA"))
    rgb = rgba[..., :3] * (rgba[..., 3:] > 0)
    if not rgb.any() and rgba[..., 3].min() == 0:  # Black paint on a clear layer.
        return shape, _grey_layers(rgba[..., 3])
    if (rgb == rgb[..., :1]).all():
        return shape, _grey_layers(rgb.max(axis=2))
    return shape, _colour_layers(path, rgb, indices)


def _colour_layers(path: Path, rgb: np.ndarray, indices: np.ndarray | None) -> _Layers:
    codes = rgb @ np.array([1 << 16, 1 << 8, 1], np.int32)
    if indices is not None and codes.all():  # A palette without black: its first entry is the background.
        codes[indices == 0] = 0
    colours = np.unique(codes[codes > 0])
    if len(colours) > _MAX_CLASSES:
        raise InputError(f"the mask {path} has {len(colours):,} colours; save it with one for each class")
    layers: _Layers = []
    for code in colours:
        pixels = codes == code
        colour = colour_key(*int(code).to_bytes(3))
        if indices is None:
            layers.append(((colour,), pixels))
        elif (index := int(indices[pixels][0])) != 255 or colour != _VOC_VOID:
            layers.append(((str(index), colour), pixels))
    return [layer for layer in layers if layer[0] != (_VOC_VOID,)]


def _lossy_layers(path: Path, grey: np.ndarray) -> _Layers:
    """White on black is all that a JPEG file can hold."""
    if 0 < grey.max() < _HALF_WHITE:
        raise InputError(
            f"the mask {path} is a JPEG with no white in it, which blurs class numbers; save it as PNG"
        )
    return [((_WHITE,), grey >= _HALF_WHITE)] if grey.any() else []


def _grey_layers(grey: np.ndarray) -> _Layers:
    """A layer for each grey level, unless the levels are the soft edge of a single shape."""
    levels = np.unique(grey[grey > 0])
    if grey.dtype == bool or list(levels) == [65535]:
        return [((_WHITE,), grey > 0)] if len(levels) else []
    small = levels[(levels <= _MAX_CLASSES) & (levels % 1 == 0)]
    if len(levels) > max(len(small), 1) and _is_soft(grey, levels):
        return [((_WHITE,), grey > levels[-1] / 2)]
    if len(small) and list(levels[len(small) :]) == [255]:  # Beside class numbers, 255 means "not judged".
        levels = small
    return [((f"{level:g}",), grey == level) for level in levels]


def _is_soft(grey: np.ndarray, levels: np.ndarray) -> bool:
    """Whether the in-between greys mostly lie on slopes, between a darker and a lighter neighbour."""
    from scipy import ndimage

    if len(levels) > _MAX_CLASSES:
        return True
    between = (grey > 0) & (grey < levels[-1])
    on_slope = (ndimage.minimum_filter(grey, 5) < grey) & (ndimage.maximum_filter(grey, 5) > grey)
    return bool(on_slope[between].mean() > 0.75)
