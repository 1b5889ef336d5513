"""Pictures of steel with defects outlined or boxed, laid out as a grid of cards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from PIL import Image

from coilsight.reports.page import PALETTE, picture_uri, render
from coilsight.reports.text import number

_MAX_ASPECT = 8
"""A picture that is longer than this is squeezed, so that a long scratch stays visible."""

_MIN_REACH = 0.25
"""The median level shows as mid grey. Black and white are at least this share of it away, to calm noise."""


@dataclass(frozen=True)
class Picture:
    """A small 8-bit copy of `rows` by `cols` pixels, to be shown with the width-to-height ratio `aspect`."""

    grey: np.ndarray
    mask: np.ndarray | None
    rows: int
    cols: int
    aspect: float

    @classmethod
    def of(
        cls, pixels: np.ndarray, mask: np.ndarray | None = None, *, max_px: int = 200, pixel_aspect: float = 1
    ) -> "Picture":
        """Shrink grey `pixels` of any depth, and the `mask` to outline, and stretch the contrast.

        `pixel_aspect` is a pixel's size across the strip divided by its size along it.
        """
        rows, cols = pixels.shape
        aspect = min(max(cols * pixel_aspect / rows, 1 / _MAX_ASPECT), _MAX_ASPECT)
        size = (min(cols, round(max_px * min(aspect, 1))), min(rows, round(max_px / max(aspect, 1))))
        # Averaging every pixel of a very large image would take long and show no more.
        sampled = pixels[:: max(rows // (8 * size[1]), 1), :: max(cols // (8 * size[0]), 1)]
        levels = _shrink(sampled, size)
        low, middle, high = np.percentile(levels, [0.1, 50, 99.9])
        reach = max(middle - low, high - middle, _MIN_REACH * middle, 1)
        grey = np.interp(levels, [max(middle - reach, 0), middle + reach], [0, 255]).astype(np.uint8)
        return cls(grey, None if mask is None else _shrink(mask, size) > 0, rows, cols, aspect)


@dataclass(frozen=True)
class Box:
    """A rectangle in a picture's original pixels. `label` is its tooltip."""

    row: float
    col: float
    height: float
    width: float
    colour: str = PALETTE[0]
    label: str = ""
    dashed: bool = False


@dataclass(frozen=True)
class Card:
    """A picture with its outline in `colour`, and its caption. Links can point to `#anchor`."""

    picture: Picture
    title: str = ""
    caption: str = ""
    colour: str = PALETTE[0]
    boxes: Sequence[Box] = ()
    anchor: str = ""


def defect_card(
    defect: Mapping[str, Any], picture: Picture, colours: Mapping[str, str], *, with_coil: bool = False
) -> Card:
    """The card of a row of the defect table. It gives metres and millimetres where they are known, else pixels."""
    if defect["down_m"] is None:
        place = f"row\N{NO-BREAK SPACE}{number(defect['row'])}"
        size = f"{number(defect['height_px'])} × {number(defect['width_px'])} px"
    else:
        place = f"{defect['down_m']:,.2f}\N{NO-BREAK SPACE}m"
        size = f"{number(defect['length_mm'])} × {number(defect['width_mm'])} mm"
    decided = [] if defect["confidence"] is None else [f"{defect['class']} {defect['confidence']:.0%}"]
    name = f"{defect['coil']} #{defect['defect']}" if with_coil else f"#{defect['defect']}"
    lines: list[str] = [*decided, name, f"{defect['side']}, {place}", size]
    colour = colours.get(defect["class"], PALETTE[0])
    return Card(picture, lines[0], "\n".join(lines[1:]), colour, anchor=defect.get("anchor") or "")


def gallery(cards: Sequence[Card], *, card_px: int = 132, aspect: float = 1) -> Markup:
    """HTML for a grid of cards, each at least `card_px` wide and `aspect` times as wide as high."""
    drawn = [(card, picture_uri(card.picture.grey), _outline(card.picture.mask)) for card in cards]
    return render("gallery.html", cards=drawn, card_px=card_px, aspect=aspect)


def _shrink(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels.astype(np.float32)).resize(size, Image.Resampling.BOX))


def _outline(mask: np.ndarray | None) -> str:
    """An SVG path along the pixel borders of a mask."""
    if mask is None:
        return ""
    across = (f"M{start} {line}H{end}" for line, start, end in _borders(mask))
    along = (f"M{line} {start}V{end}" for line, start, end in _borders(mask.T))
    return "".join((*across, *along))


def _borders(mask: np.ndarray) -> list[list[int]]:
    """`[line, start, end]` for each stretch where a row of the mask differs from the row above."""
    differs = np.diff(np.pad(mask, 1), axis=0)
    lines, turns = np.nonzero(np.diff(differs, axis=1))
    return np.column_stack([lines[::2], turns[::2], turns[1::2]]).tolist()
