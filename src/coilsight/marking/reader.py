"""The ID reader: a photo in, a code or a refusal out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from coilsight.container import Entries, read_model, write_model
from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.marking.backprop import CharacterNetwork
from coilsight.marking.finder import Finder
from coilsight.marking.guesses import HIDDEN, Line, Reading, decide
from coilsight.marking.line_network import LineNetwork
from coilsight.marking.memory import Memory
from coilsight.marking.patterns import Pattern
from coilsight.marking.splitting import Splitter
from coilsight.marking.strips import LineBox, ends_in_the_open

MIN_CONFIDENCE = 0.95

_DEFAULT_MODEL = Path(__file__).with_name("default_reader.zip")
_SHORTEST_CODE = 3
"""Without a pattern, the network's shorter readings are taken for scratches."""


@dataclass(frozen=True)
class Reader:
    """A finder of lines, and one or both ways to read them. Several threads may share one.

    >>> Reader.load().read(picture, [parse_pattern("99999 XXXX")])
    Reading(text='80965 5314', confidence=0.998, reason='')
    """

    finder: Finder
    network: LineNetwork | None
    splitter: Splitter | None = None

    @classmethod
    def load(cls, path: PathLike | None = None) -> "Reader":
        """Open a model from `train-reader`, or the one that ships."""
        return _default() if path is None else read_model(path, {"reader": cls._from_entries})

    def save(self, path: PathLike) -> None:
        entries: Entries = {"finder.onnx": self.finder.onnx}
        if self.network:
            entries["lines.onnx"] = self.network.onnx
        write_model(path, "reader", entries | (self.splitter.classifier.entries() if self.splitter else {}))

    def read(
        self,
        picture: np.ndarray,
        patterns: Sequence[Pattern] = (),
        *,
        min_confidence: float = MIN_CONFIDENCE,
        upright: bool = False,
    ) -> Reading:
        """Read a 2-D uint8 or uint16 picture. `upright` promises that the text runs rightwards."""
        if picture.ndim != 2 or picture.dtype not in (np.uint8, np.uint16) or not picture.size:
            raise InputError(
                f"a picture must be a 2-D array of uint8 or uint16, not {picture.dtype} {picture.shape}"
            )

        def judge(lines: Sequence[Line], shortest: int) -> Reading:
            reading = decide(
                lines, patterns, min_confidence=min_confidence, min_characters=shortest, upright=upright
            )
            # A pattern would notice missing characters; without one, nothing may lie where they could be.
            if (
                reading.text
                and not patterns
                and not all(ends_in_the_open(picture, line.box) for line in lines)
            ):
                return Reading("", 0.0, HIDDEN)
            return reading

        lines = self.lines(picture, self.network) if self.network else []
        general = judge(lines, _SHORTEST_CODE)
        if self.splitter is None:
            return general
        split = [Line(line.box, self.splitter.guess(picture, line.box)) for line in lines]
        split = split or self.lines(picture, self.splitter)
        taught = judge(split, _SHORTEST_CODE - 1)
        if (
            max(picture.shape) < 2 * min(picture.shape)
            and not _shows_code(lines or split)
            and not taught.text
        ):
            whole = LineBox(0, 0, picture.shape[1], picture.shape[0], 0)
            alone = [Line(whole, self.splitter.guess_character(picture))]
            return decide(alone, patterns, min_confidence=min_confidence, min_characters=1, upright=True)
        return _reconcile(general, taught, lines) if self.network else taught

    def lines(self, picture: np.ndarray, way: LineNetwork | Splitter) -> list[Line]:
        """The lines in which `way` sees text, at the first scale that shows any clearly."""
        picture = np.ascontiguousarray(picture)
        doubtful: list[Line] = []
        for step in self.finder.steps(picture.shape):
            boxes = self.finder.find(picture, step)
            lines = [line for box in boxes if (line := Line(box, way.guess(picture, box))).guess.likeliest]
            if _shows_code(lines):
                return lines
            doubtful = doubtful or lines
        return doubtful

    @classmethod
    def _from_entries(cls, entries: Entries) -> "Reader":
        kinds: dict[str, Callable[[Entries], Memory | CharacterNetwork]] = {
            "memory.json": Memory.from_entries,
            "backprop.json": CharacterNetwork.from_entries,
        }
        splitter = next((Splitter(build(entries)) for name, build in kinds.items() if name in entries), None)
        network = LineNetwork(entries["lines.onnx"]) if "lines.onnx" in entries or not splitter else None
        return cls(Finder(entries["finder.onnx"]), network, splitter)


@cache
def _default() -> Reader:
    return Reader.load(_DEFAULT_MODEL)


def _shows_code(lines: Sequence[Line]) -> bool:
    return any(len(line.guess.likeliest) >= _SHORTEST_CODE for line in lines)


def _reconcile(general: Reading, taught: Reading, lines: Sequence[Line]) -> Reading:
    """The taught font settles the network's doubts about which characters these are, but not about how many."""
    if general.text and taught.text and general.text != taught.text:
        return Reading("", 0.0, "the taught font and the network disagree")
    counted = sum(len(line.guess.likeliest) for line in lines) == len(taught.text.replace(" ", ""))
    return taught if taught.text and not general.text and counted and general.reason != HIDDEN else general
