"""The characters that a code may hold."""

import string

DIGITS = string.digits
LETTERS = string.ascii_uppercase
CHARACTERS = DIGITS + LETTERS

ILLEGIBLE = "?"
"""Stands for one or more characters that are there but cannot be read. No accepted code holds it."""

SYMBOLS = CHARACTERS + ILLEGIBLE
"""What the line network can say. Its output 0 is the blank between symbols, so symbol `i` is output `i + 1`."""

SEPARATORS = "-."
"""Marks between characters, which are passed over."""

LOOKALIKES = {"0": "O", "O": "0", "1": "I", "I": "1"}
"""Pairs that many fonts draw alike, so that only a pattern can tell which is meant."""
AS_DIGITS = str.maketrans({letter: digit for letter, digit in LOOKALIKES.items() if digit in DIGITS})

_DROP_SEPARATORS = str.maketrans("", "", SEPARATORS)


def plain_code(text: str) -> str:
    """A code as the reader would give it: capitals, no separators, and single spaces between lines."""
    return " ".join(text.upper().translate(_DROP_SEPARATORS).split())
