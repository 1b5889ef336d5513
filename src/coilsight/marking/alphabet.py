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

AS_DIGITS = str.maketrans("OI", "01")
"""Many fonts draw these letters just as they draw these digits."""

_DROP_SEPARATORS = str.maketrans("", "", SEPARATORS)


def plain_code(text: str) -> str:
    """A code as the reader would give it: capitals, no separators, and single spaces between lines."""
    return " ".join(text.upper().translate(_DROP_SEPARATORS).split())
