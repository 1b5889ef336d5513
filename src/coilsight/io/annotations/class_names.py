"""Settling the spelling of classes, and pointing out names that look like slips."""

import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from coilsight.errors import InputError
from coilsight.io.aliases import Aliases, parse_aliases
from coilsight.io.annotations.shapes import Drawing
from coilsight.schema import NO_DEFECT, name_key

_MANY_LABELS = 20


def settle_names(drawings: list[Drawing], aliases: Aliases) -> list[str]:
    """Apply the aliases, give each class one spelling and drop repeated labels. Returns doubts."""
    renamed = {name_key(old): new.strip() or NO_DEFECT for old, new in parse_aliases(aliases).items()}
    used = {name_key(label.name) for drawing in drawings for label in drawing.labels}
    notes = [
        f"no label has the class '{old}', so its alias did nothing" for old in renamed if old not in used
    ]
    spellings = {name_key(new): new for new in renamed.values()}
    counts: Counter[str] = Counter()
    sources: dict[str, Path] = {}
    for drawing in drawings:
        kept = {}
        for label in drawing.labels:
            name = renamed.get(name_key(label.name), label.name.strip())
            if not name:
                raise InputError(f"{drawing.source} has a label without a class; name it or remove it")
            name = spellings.setdefault(name_key(name), name)
            if name_key(name) != NO_DEFECT:
                pixels = None if label.mask is None else label.mask.tobytes()
                kept[name, label.box, pixels] = replace(label, name=name)
                sources.setdefault(name, drawing.source)
        drawing.labels = list(kept.values())
        counts.update(label.name for label in drawing.labels)
    doubts = (_doubt(name, counts, sources[name]) for name in counts if name_key(name) not in renamed)
    return notes + [doubt for doubt in doubts if doubt]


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
