"""Teaching a reader from labelled photos or characters. Nothing here needs PyTorch."""

import math
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import combinations

import numpy as np

from coilsight.marking.backprop import Backprop
from coilsight.marking.characters import distort, normalise
from coilsight.marking.examples import MarkedPicture
from coilsight.marking.guesses import Line, in_reading_order
from coilsight.marking.memory import Memory
from coilsight.marking.reader import Reader
from coilsight.marking.splitting import Splitter, compose_line, line_ink, rubbish, split_known

_MEMORY_EXAMPLES = 60
"""Examples of each character that the memory sees, made up with distorted copies where there are few."""
_MEMORY_LIMIT = 300
_NETWORK_EXAMPLES = 5000
_TRIALS = 24


def locate(reader: Reader, picture: np.ndarray, texts: Sequence[str]) -> MarkedPicture | None:
    """Find where a photo shows its known lines, or None if it does not show that many.

    The lines and direction chosen are those that read most like the label. A font that the network cannot read
    at all is taken to be upright.
    """
    assert reader.network is not None
    best: tuple[float, Sequence[Line]] = -math.inf, ()
    for step in reader.finder.steps(picture.shape):
        found = [Line(box, reader.network.guess(picture, box)) for box in reader.finder.find(picture, step)]
        if len(found) < len(texts):
            continue
        ahead = in_reading_order(found)
        for bonus, ordered in ((0.25, ahead), (0.0, [line.turned() for line in reversed(ahead)])):
            for chosen in combinations(ordered, len(texts)):
                score = bonus + sum(map(_likeness, chosen, texts)) / len(texts)
                best = max(best, (score, chosen), key=lambda option: option[0])
        if best[0] > 0:
            return MarkedPicture(picture, [line.box for line in best[1]], list(texts))
    return None


def cut_characters(photos: Sequence[MarkedPicture]) -> tuple[list[np.ndarray], list[str]]:
    """The tiles and labels of the characters in located photos."""
    tiles: list[np.ndarray] = []
    labels: list[str] = []
    for photo in photos:
        for box, text in zip(photo.boxes, photo.texts, strict=True):
            if cut := split_known(line_ink(photo.pixels, box), len(text)):
                tiles += cut
                labels += text
    kept = _consistent(np.stack(tiles), np.array(labels)) if tiles else []
    return [tiles[index] for index in kept], [labels[index] for index in kept]


def compose_photos(
    rng: np.random.Generator, tiles: np.ndarray, labels: np.ndarray
) -> list[tuple[np.ndarray, str]]:
    """Codes set from single characters, to try the network on their font."""
    photos = []
    for chosen in rng.integers(len(tiles), size=(_TRIALS, 6)):
        photos.append((np.pad(compose_line(list(tiles[chosen]), [4] * 6), 16), "".join(labels[chosen])))
    return photos


def teach_memory(rng: np.random.Generator, tiles: np.ndarray, labels: np.ndarray) -> Splitter:
    """Store a font in the self-organising memory."""
    memory = Memory()
    for label in np.unique(labels):
        own = rng.permutation(tiles[labels == label])[:_MEMORY_LIMIT]
        copies = distort(own[np.arange(max(_MEMORY_EXAMPLES - len(own), 0)) % len(own)], rng, 0.5)
        memory.learn(np.concatenate([own, copies]), [label] * (len(own) + len(copies)))
    return Splitter(memory)


def teach_network(
    rng: np.random.Generator, tiles: np.ndarray, labels: np.ndarray, progress: Callable[[float], None]
) -> Splitter:
    """Train the Gabor network on a font, and on what wrong cuts of it look like."""
    repeats = math.ceil(_NETWORK_EXAMPLES / len(tiles))
    tiles, labels = np.tile(tiles, (repeats, 1, 1)), np.tile(labels, repeats)
    wrong, marks = rubbish(rng, tiles, len(tiles) // 8)
    network = Backprop(epochs=30).fit(
        np.concatenate([tiles, wrong]),
        np.r_[labels, marks],
        seed=int(rng.integers(1 << 31)),
        progress=progress,
    )
    return Splitter(network)


def with_font(base: Reader, splitter: Splitter, samples: Sequence[tuple[np.ndarray, str]]) -> Reader:
    """Add a taught font to a reader. Its network stays only if it reads half of the samples, and misreads none."""
    general = Reader(base.finder, base.network)
    readings = [(general.read(picture).text, code) for picture, code in samples[:_TRIALS]]
    right, accepted = sum(text == code for text, code in readings), sum(bool(text) for text, _ in readings)
    return Reader(base.finder, base.network if len(readings) / 2 <= right == accepted else None, splitter)


def _consistent(tiles: np.ndarray, labels: np.ndarray) -> list[int]:
    """Leave out badly cut characters: those unlike all others of their label, where there are enough to judge."""
    kept: list[int] = []
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)[:_MEMORY_LIMIT]
        if len(own) >= 3:
            nearest = np.sort(np.corrcoef(normalise(tiles[own])), axis=1)[:, -2]
            own = own[nearest >= min(0.75, np.median(nearest))]
        kept += own.tolist()
    return kept


def _likeness(line: Line, text: str) -> float:
    """How well a line's reading and proportions suit a text."""
    seen = max(line.guess.forwards, key=line.guess.forwards.__getitem__, default="")
    pitch = line.box.length / line.box.height / len(text)
    return SequenceMatcher(None, seen, text).ratio() - 2 * max(abs(math.log(pitch / 0.7)) - 0.6, 0)
