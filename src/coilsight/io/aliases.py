"""Other names for classes, as `--alias` gives them."""

from collections.abc import Mapping, Sequence

from coilsight.errors import InputError

Aliases = Mapping[str, str] | Sequence[str] | None
"""Our class by their name: `{"Loch": "hole"}` or `["Loch=hole"]`. The class `none` is no defect."""


def parse_aliases(aliases: Aliases) -> dict[str, str]:
    """The aliases as a dictionary."""
    return parse_pairs(aliases, "an alias must read OLD=NEW, as in 'Loch=hole'")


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
