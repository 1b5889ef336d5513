"""Settling the spelling of classes, and pointing out names that look like slips."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from coilsight.errors import InputError
from coilsight.io.annotations.shapes import Sheet
from coilsight.schema import NO_DEFECT, name_key

Aliases = Mapping[str, str] | Sequence[str]
"""New names by old name, or texts of the form `OLD=NEW`. The new name `none` drops the labels."""

_MANY_LABELS = 20


def settle_names(sheets: list[Sheet], aliases: Aliases | None) -> list[str]:
    """Apply the aliases, give each class one spelling and drop repeated labels. Returns doubts."""
    renamed = _parse(aliases or {})
    used = {name_key(label.name) for sheet in sheets for label in sheet.labels}
    notes = [
        f"no label has the class '{old}', so its alias did nothing" for old in renamed if old not in used
    ]
    spellings = {name_key(new): new for new in renamed.values()}
    counts: Counter[str] = Counter()
    sources: dict[str, Path] = {}
    for sheet in sheets:
        kept = {}
        for label in sheet.labels:
            name = renamed.get(name_key(label.name), label.name.strip())
            if not name:
                raise InputError(f"{sheet.source} has a label without a class; name it or remove it")
            name = spellings.setdefault(name_key(name), name)
            if name_key(name) != NO_DEFECT:
                pixels = None if label.mask is None else label.mask.tobytes()
                kept[name, label.box, pixels] = replace(label, name=name)
                sources.setdefault(name, sheet.source)
        sheet.labels = list(kept.values())
        counts.update(label.name for label in sheet.labels)
    doubts = (_doubt(name, counts, sources[name]) for name in counts if name_key(name) not in renamed)
    return notes + [doubt for doubt in doubts if doubt]


def _parse(aliases: Aliases) -> dict[str, str]:
    if not isinstance(aliases, Mapping):
        texts = [aliases] if isinstance(aliases, str) else aliases
        if wrong := [text for text in texts if "=" not in text]:
            raise InputError(f"give an alias as OLD=NEW, such as scrach=scratch, not '{wrong[0]}'")
        aliases = {old: new for old, _, new in (text.partition("=") for text in texts)}
    return {name_key(old): new.strip() or NO_DEFECT for old, new in aliases.items()}


def _doubt(name: str, counts: Counter[str], source: Path) -> str | None:
    """A warning if `name` is nearly that of a more common class, or has one label among many."""

    def letters(text: str) -> str:
        return re.sub(r"\d", "", name_key(text))

    commoner = {
        name_key(other): other
        for other in counts
        if (counts[other], name) > (counts[name], other) and letters(other) != letters(name)
    }
    where = f"the class '{name}' ({counts[name]:,} of the labels, first in {source})"
    if near := get_close_matches(name_key(name), commoner, 1, 0.85):
        other = commoner[near[0]]
        return f"{where} looks like '{other}'; if they are the same, give --alias '{name}={other}'"
    if counts[name] == 1 and letters(name) and (max(counts.values()) >= _MANY_LABELS or len(name) == 1):
        return f"{where} may be a slip; --alias '{name}=CLASS' renames it and --alias '{name}=none' drops it"
    return None
