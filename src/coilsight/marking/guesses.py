"""From what each line may say to one code, or a refusal.

Nothing here knows the production schedule, so nothing can be bent towards a code that is expected.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from itertools import combinations, pairwise
from typing import NamedTuple

from coilsight.marking.alphabet import AS_DIGITS, ILLEGIBLE
from coilsight.marking.patterns import Pattern, fit_line
from coilsight.marking.strips import LineBox

Texts = dict[str, float]
"""The likeliest texts of a line, with their probabilities. The empty text means that there is no line."""

HIDDEN = "partly hidden or illegible"

_OFF_PATTERN = 0.1
"""How much a reading that breaks the pattern counts, against one that keeps it. It could be a foreign code."""
_STRAY_LINE = 0.02
"""How much a code counts that leaves a line of other text unexplained."""
_MAX_CODES = 32
_REVERSIBLE = frozenset("0689HINOSXZ")
"""Characters that are still characters upside down."""
_SIX_AND_NINE = str.maketrans("69", "96")


class LineGuess(NamedTuple):
    """What a line may say along its box and against it, and the logit that along is right."""

    forwards: Texts
    backwards: Texts
    upright: float

    def turned(self) -> "LineGuess":
        return LineGuess(self.backwards, self.forwards, -self.upright)

    @property
    def likeliest(self) -> str:
        """The best text in the likelier direction."""
        return best_of(self.forwards if self.upright >= 0 else self.backwards)[0]


class Line(NamedTuple):
    box: LineBox
    guess: LineGuess

    def turned(self) -> "Line":
        return Line(self.box.turned(), self.guess.turned())


class Reading(NamedTuple):
    """A code with its lines joined by spaces, or an empty `text` and the `reason` for refusing."""

    text: str
    confidence: float
    reason: str = ""


class _Code(NamedTuple):
    text: str
    probability: float
    weight: float
    """Less than 1 if the code leaves other text unexplained."""
    whole: float
    """The probability that its lines have no hidden character."""


def decide(
    lines: Sequence[Line],
    patterns: Sequence[Pattern],
    *,
    min_confidence: float,
    min_characters: int,
    upright: bool,
) -> Reading:
    """Weigh both directions and every pattern. With `upright`, text is known to run rightwards."""
    if not lines:
        return Reading("", 0.0, "no text found")
    ahead = in_reading_order([Line(line.box, _either_way_up(line.guess)) for line in lines])
    behind = [line.turned() for line in reversed(ahead)]
    logit = math.inf if upright else sum(line.guess.upright for line in ahead)
    ahead_share = (1 + math.tanh(logit / 2)) / 2

    codes: Texts = defaultdict(float)
    kept = total = 0.0
    for share, ordered in ((ahead_share, ahead), (1 - ahead_share, behind)):
        for code in _fitting_codes(ordered, patterns) if patterns else _free_codes(ordered):
            codes[code.text] += share * code.weight * code.probability * code.whole
            total += share * code.weight * code.probability
            kept += share * code.probability
    text, confidence = best_of(codes)
    kept = min(kept, 1.0) if patterns else 1.0
    if patterns and confidence:
        confidence = confidence / total * kept / (kept + _OFF_PATTERN * (1 - kept))
    confidence = min(confidence, 1.0)

    likeliest = "".join(line.guess.likeliest for line in lines)
    if ILLEGIBLE in text or (ILLEGIBLE in likeliest and confidence < min_confidence):
        return Reading("", 0.0, HIDDEN)
    if not patterns and len(text.replace(" ", "")) < min_characters:
        return Reading("", 0.0, "too short to trust without a pattern")
    if text and confidence >= min_confidence:
        return Reading(text, confidence)
    if kept < 0.1:
        return Reading("", confidence, "fits no pattern")
    return Reading(
        "",
        confidence,
        "could be upside down" if 0.1 < ahead_share < 0.9 and confidence > 0.3 else "uncertain",
    )


def in_reading_order(lines: Sequence[Line]) -> list[Line]:
    """The lines from the top, all pointing the way that the longest does."""
    main = max((line.box for line in lines), key=lambda box: box.length)
    aligned = [line if math.cos(line.box.angle - main.angle) >= 0 else line.turned() for line in lines]

    def place(line: Line) -> tuple[int, float]:
        along, below = main.offset_of(line.box.row, line.box.col)
        return round(below / main.height), along

    return sorted(aligned, key=place)


def best_of(texts: Texts) -> tuple[str, float]:
    """The likeliest text, and its probability."""
    return max(texts.items(), key=lambda item: item[1], default=("", 0.0))


def by_shape(texts: Texts) -> Texts:
    """The texts with each O and I counted as the digit that it looks like."""
    shapes: Texts = defaultdict(float)
    for text, probability in texts.items():
        shapes[text.translate(AS_DIGITS)] += probability
    return shapes


def _either_way_up(guess: LineGuess) -> LineGuess:
    """A code such as 6099 is another code upside down. Only quirks of a font tell, and those are not trusted."""
    if not guess.likeliest or not set(guess.likeliest) <= _REVERSIBLE:
        return guess
    texts = guess.forwards if guess.upright >= 0 else guess.backwards
    turned = {
        text[::-1].translate(_SIX_AND_NINE): share
        for text, share in texts.items()
        if set(text) <= _REVERSIBLE
    }
    return LineGuess(texts, turned, 0.0) if guess.upright >= 0 else LineGuess(turned, texts, 0.0)


def _free_codes(lines: Sequence[Line]) -> list[_Code]:
    """The one code that every line's best text makes."""
    texts, probabilities = zip(*(_best_unaided(line.guess.forwards) for line in lines), strict=True)
    return [_Code(" ".join(filter(None, texts)), math.prod(probabilities), 1.0, 1.0)]


def _best_unaided(texts: Texts) -> tuple[str, float]:
    """A line that reads best as a number is one: there, an O or I is only another name for 0 or 1."""
    best, probability = best_of(texts)
    return best, by_shape(texts)[best] if best.isdigit() else probability


def _fitting_codes(lines: Sequence[Line], patterns: Sequence[Pattern]) -> list[_Code]:
    """The codes that some of the lines make under a pattern. One that several patterns allow counts once."""
    codes = {}
    for pattern in patterns:
        alike = (other for other in patterns if len(other) == len(pattern))
        longest = [max(map(len, parts)) for parts in zip(*alike, strict=True)]
        for chosen in combinations(lines, len(pattern)):
            if not all(_stacked(upper.box, lower.box) for upper, lower in pairwise(chosen)):
                continue
            weight = math.prod(
                line.guess.forwards.get("", 0.0) + _STRAY_LINE for line in lines if line not in chosen
            )
            whole = math.prod(
                1 - _hidden_share(line.guess.forwards, most)
                for line, most in zip(chosen, longest, strict=True)
            )
            # Where a pattern has more lines than this one, the other text may be the rest of the code.
            options = [("", weight if len(pattern) < max(map(len, patterns)) else 1.0)]
            for line, part in zip(chosen, pattern, strict=True):
                fitting = fit_line(line.guess.forwards, part).items()
                longer = (
                    (f"{start} {text}", so_far * share)
                    for start, so_far in options
                    for text, share in fitting
                )
                options = nlargest(_MAX_CODES, longer, key=lambda option: option[1])
            for text, probability in options:
                codes[text, *(line.box for line in chosen)] = _Code(text.strip(), probability, weight, whole)
    return list(codes.values())


def _hidden_share(texts: Texts, longest: int) -> float:
    """The chance that part of a valid line is hidden. Beside a line that is full already, nothing can be."""
    return sum(share for text, share in texts.items() if ILLEGIBLE in text and len(text) <= longest)


def _stacked(upper: LineBox, lower: LineBox) -> bool:
    """Whether two lines are near enough to belong to one marking."""
    along, below = upper.offset_of(lower.row, lower.col)
    return abs(along) < (upper.length + lower.length) / 2 + 3 * upper.height and below < 4 * upper.height
