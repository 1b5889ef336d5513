"""Patterns that say what a code looks like: `9` is a digit, `A` a letter, `X` either, and a space a new line."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from coilsight.errors import InputError
from coilsight.marking.alphabet import CHARACTERS, DIGITS, LETTERS, LOOKALIKES, plain_code

Pattern = tuple[str, ...]
"""The pattern of each line."""

_CLASSES = {"9": DIGITS, "A": LETTERS, "X": CHARACTERS}


def parse_pattern(text: str) -> Pattern:
    """Check a pattern. Other digits and letters stand for themselves; hyphens and full stops are passed over.

    >>> parse_pattern("C-99999 XXXX")
    ('C99999', 'XXXX')
    """
    lines = tuple(plain_code(text).split())
    if not lines or not set("".join(lines)) <= set(CHARACTERS):
        raise InputError(
            f"cannot use the pattern {text!r}; write 9 for a digit, A for a letter, X for either, "
            "and a space for a new line, as in '99999 XXXX'"
        )
    return lines


def fit_line(texts: Mapping[str, float], pattern: str) -> dict[str, float]:
    """The texts that fit one line's pattern, with their probabilities."""
    allowed = [_CLASSES.get(mark, mark) for mark in pattern]
    fitting: dict[str, float] = defaultdict(float)
    for text, probability in texts.items():
        if len(text) == len(allowed):
            meant = [
                seen if seen in choice else LOOKALIKES.get(seen, seen)
                for seen, choice in zip(text, allowed, strict=True)
            ]
            if all(character in choice for character, choice in zip(meant, allowed, strict=True)):
                fitting["".join(meant)] += probability
    return fitting


def random_code(rng: np.random.Generator, pattern: Pattern) -> list[str]:
    """The lines of a code that fits. As at most mills, `X` is never O or I, which could pass for digits."""
    choices = _CLASSES | {"X": CHARACTERS.replace("O", "").replace("I", "")}
    return ["".join(rng.choice(list(choices.get(mark, mark))) for mark in line) for line in pattern]
