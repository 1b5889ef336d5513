"""The reader that splits: a line is cut into characters, and a classifier of single characters reads each.

Gaps and thin places are only candidates for cuts. The cuts kept are those that give the most recognisable
characters, which parts touching characters and keeps the columns of a dotted one together.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from coilsight.marking.alphabet import CHARACTERS, ILLEGIBLE, SYMBOLS
from coilsight.marking.backprop import CharacterNetwork
from coilsight.marking.characters import character_tile, tile
from coilsight.marking.guesses import LineGuess, Texts
from coilsight.marking.memory import Memory
from coilsight.marking.spelling import decode
from coilsight.marking.strips import COLUMNS_PER_HEIGHT, STRIP_ROWS, TEXT_ROWS, LineBox, cut_line

_ZOOM = 2
_HEIGHT = COLUMNS_PER_HEIGHT * _ZOOM
"""Columns of the ink map for one text height."""
_MAX_WIDTH = 1.5 * _HEIGHT
_CUT_COST = 12.0
"""The cost, in nats, of cutting through ink as high as the text."""
_SKIP_COST = 150.0
"""The cost of passing over ink that would fill a square of the text's height."""


class _Piece(NamedTuple):
    """The columns from one candidate cut to a later one."""

    start: int
    stop: int


class Splitter:
    """Reads the one font that its classifier was taught."""

    def __init__(self, classifier: CharacterNetwork | Memory) -> None:
        self.classifier = classifier
        self._outputs = [SYMBOLS.index(name) + 1 for name in classifier.classes]

    def guess(self, picture: np.ndarray, box: LineBox) -> LineGuess:
        """What the line may say from either end."""
        ink = line_ink(picture, box)
        (forwards, cost), (backwards, other_cost) = self._read(ink), self._read(ink[::-1, ::-1])
        return LineGuess(forwards, backwards, other_cost - cost)

    def guess_character(self, picture: np.ndarray) -> LineGuess:
        """What a picture of one upright character may say."""
        character = character_tile(picture)
        texts = self._texts(self.classifier.probabilities(character[None])) if character.any() else {"": 1.0}
        return LineGuess(texts, {}, 0.0)

    def _read(self, ink: np.ndarray) -> tuple[Texts, float]:
        pieces, cut_costs = _pieces(ink)
        if not pieces:
            return {"": 1.0}, 0.0
        probabilities = self.classifier.probabilities(np.stack([_tile(ink, piece) for piece in pieces]))
        known = probabilities[:, [name in CHARACTERS for name in self.classifier.classes]].max(axis=1)
        # Doubt is weighed by width, or one unknown lump would beat two doubtful characters.
        costs = {
            piece: min(-math.log(share + 1e-9), 12) * max((piece.stop - piece.start) / _HEIGHT / 0.6, 1)
            for piece, share in zip(pieces, known, strict=True)
        }
        chosen, cost = _best_path(ink, cut_costs, pieces, costs.__getitem__)
        return self._texts(probabilities[[pieces.index(piece) for piece in chosen]]), cost

    def _texts(self, probabilities: np.ndarray) -> Texts:
        columns = np.zeros((2 * len(probabilities), len(SYMBOLS) + 1))
        columns[0::2, self._outputs] = probabilities
        columns[1::2, 0] = 1
        return decode(columns)


def split_known(ink: np.ndarray, count: int) -> list[np.ndarray]:
    """The tiles of a line that is known to hold `count` characters, or none if it cannot be cut so."""
    pieces, cut_costs = _pieces(ink)
    if not pieces:
        return []
    pitch = (max(piece.stop for piece in pieces) - pieces[0].start) / count
    chosen, _ = _best_path(
        ink, cut_costs, pieces, lambda piece: 4 * ((piece.stop - piece.start) / pitch - 1) ** 2, count
    )
    return [_tile(ink, piece) for piece in chosen]


def line_ink(picture: np.ndarray, box: LineBox) -> np.ndarray:
    """How much ink each pixel of a line holds, from 0 to 1, whatever the polarity and the lighting."""
    strip = cut_line(picture, box, margin=0.4, zoom=_ZOOM)
    inside = strip > 0
    if not inside.any():
        return np.zeros(strip.shape, np.float32)
    grey = strip.astype(np.float32) - np.median(strip[inside])
    grey = ndimage.gaussian_filter(grey * inside, 1.0)
    margin = (STRIP_ROWS - TEXT_ROWS) * _ZOOM // 2 - 4
    # Ink is rarer than metal, so it skews the fine detail its way.
    detail = (grey - ndimage.uniform_filter(grey, _HEIGHT))[inside]
    limit = np.percentile(np.abs(detail), 95)
    ink = ndimage.white_tophat(grey * np.sign((detail.clip(-limit, limit) ** 3).sum()), _HEIGHT // 2)
    ink[:margin] = ink[-margin:] = 0
    return np.clip(ink / max(np.percentile(ink[inside], 96), 1) * 2.0 - 0.6, 0, 1)


def compose_line(tiles: list[np.ndarray], gaps: list[int]) -> np.ndarray:
    """Set tiles side by side, each cropped to its ink and followed by a gap of so many columns."""
    columns = [np.flatnonzero(each.any(axis=0)) for each in tiles]
    return np.hstack(
        [
            np.pad(each[:, used[0] : used[-1] + 1], ((0, 0), (0, gap)))
            for each, used, gap in zip(tiles, columns, gaps, strict=True)
        ]
    )


def rubbish(rng: np.random.Generator, tiles: np.ndarray, count: int) -> tuple[np.ndarray, list[str]]:
    """What wrong cuts and dirt look like, labelled as illegible: pairs, halves and blotches."""
    made = []
    for one, other in tiles[rng.integers(len(tiles), size=(count, 2))]:
        luck = rng.random()
        if luck < 0.6:
            ink = compose_line([one, other], [int(rng.integers(4)), 0]) / 255
        elif luck < 0.75:
            ink = (one[: rng.integers(9, 14)] if rng.random() < 0.5 else one[rng.integers(19, 24) :]) / 255
        else:
            blotches = ndimage.gaussian_filter(
                rng.normal(size=(24, rng.integers(12, 30))), rng.uniform(0.3, 2.5)
            )
            ink = np.clip(blotches / blotches.std() - rng.uniform(-1, 1), 0, 1)
        made.append(tile(ink))
    return np.stack(made), [ILLEGIBLE] * count


def _tile(ink: np.ndarray, piece: _Piece) -> np.ndarray:
    """A piece in its true proportions: strips are stretched along the line."""
    columns = np.arange(piece.start, piece.stop, COLUMNS_PER_HEIGHT / TEXT_ROWS).astype(int)
    return tile(ink[:, columns])


def _pieces(ink: np.ndarray) -> tuple[list[_Piece], dict[int, float]]:
    """Every run of columns that could be a character, and the cost of each candidate cut."""
    profile = ndimage.gaussian_filter1d(ink.sum(axis=0), 1.5) / (TEXT_ROWS * _ZOOM)
    inked = np.flatnonzero(profile > 0.02)
    if not len(inked):
        return [], {}
    empty, count = ndimage.label(profile <= 0.02)
    middles = [(gap.start + gap.stop) // 2 for (gap,) in ndimage.find_objects(empty, count)]
    dips = np.flatnonzero((profile == ndimage.minimum_filter1d(profile, 7)) & (empty == 0))
    first, last = max(inked[0] - 2, 0), inked[-1] + 3
    cuts = sorted({first, last, *(cut for cut in (*middles, *dips.tolist()) if first < cut < last)})
    pieces = []
    for index, start in enumerate(cuts):
        for stop in cuts[index + 1 :]:
            within = inked[(inked >= start) & (inked < stop)]
            if len(within) and within[-1] - within[0] > _MAX_WIDTH:
                break
            if (
                np.ptp(np.flatnonzero(ink[:, start:stop].max(axis=1) > 0.3).tolist() or [0])
                > TEXT_ROWS * _ZOOM / 2
            ):
                pieces.append(_Piece(start, stop))
    return pieces, {cut: _CUT_COST * float(profile[min(cut, len(profile) - 1)]) for cut in cuts}


def _best_path(
    ink: np.ndarray,
    cut_costs: dict[int, float],
    pieces: list[_Piece],
    cost_of: Callable[[_Piece], float],
    count: int | None = None,
) -> tuple[list[_Piece], float]:
    """The cheapest way from the first cut to the last, in `count` pieces if that is given. Specks may be skipped."""
    cuts = list(cut_costs)
    paths: dict[int, dict[int, tuple[float, list[_Piece]]]] = {cut: {} for cut in cuts}
    paths[cuts[0]][0] = 0.0, []
    for cut, following in pairwise(cuts):
        skip = _SKIP_COST * float(ink[:, cut:following].sum()) / (_HEIGHT * TEXT_ROWS * _ZOOM)
        moves = [
            (following, skip, []),
            *((each.stop, cost_of(each), [each]) for each in pieces if each.start == cut),
        ]
        for so_far, path in paths[cut].values():
            for stop, cost, taken in moves:
                key = len(path) + len(taken) if count else 0
                total = so_far + cost + cut_costs[stop]
                if total < paths[stop].get(key, (math.inf,))[0]:
                    paths[stop][key] = total, path + taken
    total, path = paths[cuts[-1]].get(count or 0, (math.inf, []))
    return path, total
