"""Other names for classes, as `--alias` gives them."""

from collections.abc import Mapping, Sequence

import polars as pl

from coilsight.errors import InputError
from coilsight.schema import name_key

Aliases = Mapping[str, str] | Sequence[str] | None
"""Our class by their name: `{"Loch": "hole"}` or `["Loch=hole"]`. The class `none` is no defect."""


def parse_aliases(aliases: Aliases) -> dict[str, str]:
    """The aliases as a dictionary."""
    return parse_pairs(aliases, "an alias must read THEIRS=OURS, as in 'Loch=hole'")


def renamed_classes(classes: pl.Series, aliases: Mapping[str, str]) -> pl.Series:
    """A column of classes under our names. Theirs match in any letter case."""
    ours, classes = {name_key(theirs): name for theirs, name in aliases.items()}, classes.cast(pl.String)
    changes = {text: ours[key] for text in classes.drop_nulls().unique() if (key := name_key(text)) in ours}
    return classes.replace(changes) if changes else classes


def parse_pairs(pairs: Mapping[str, str] | Sequence[str] | None, rule: str) -> dict[str, str]:
    """A dictionary from texts of the form `KEY=VALUE`. `rule` says in a message what that form is."""
    if isinstance(pairs, Mapping):
        return dict(pairs)
    parsed: dict[str, str] = {}
    for text in [pairs] if isinstance(pairs, str) else pairs or ():
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise InputError(f"{rule}, not '{text}'")
        if parsed.setdefault(key, value) != value:
            raise InputError(f"both '{key}={parsed[key]}' and '{text}' are given; keep one")
    return parsed
