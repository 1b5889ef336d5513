"""Specification files, and learned models that stand in for them."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coilsight.container import Entries, read_model
from coilsight.files import ZIP_START, PathLike, read_start, write_text
from coilsight.grading.spec import Spec
from coilsight.grading.verdicts import Standard
from coilsight.io.toml import read_toml

MODEL_KIND = "grading"


def _from_entries(entries: Entries) -> Standard:
    if "spec.json" in entries:
        return Spec.model_validate(entries["spec.json"])
    from coilsight.grading.learning.model import CoilModel

    return CoilModel.from_entries(entries)


def read_standard(source: Standard | PathLike) -> Standard:
    """A specification (TOML) or a learned model. One that is already loaded is returned as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    if read_start(source, 4) == ZIP_START:
        return read_model(source, {MODEL_KIND: _from_entries})
    spec = read_toml(source, Spec)
    return spec if spec.name else spec.model_copy(update={"name": Path(source).stem})


def _inline(value: Any) -> str:
    """A value on one line, as people write rules. TOML writers would spread it over tables."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_pair(key, item) for key, item in value.items()) + " }" if value else "{}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _pair(key: str, value: Any) -> str:
    return f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _inline(key)} = {_inline(value)}"


def write_spec(path: PathLike, keys: Mapping[str, Any], notes: Sequence[str] = ()) -> None:
    """Write a specification from its keys, under comment lines. A rule's `note` becomes its comment."""

    def comment(text: str) -> str:
        return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)

    lines = [*map(comment, notes), *(_pair(key, value) for key, value in keys.items() if key != "rules")]
    for rule in keys["rules"]:
        lines += ["", *([comment(rule["note"])] if "note" in rule else []), "[[rules]]"]
        for key, value in rule.items():
            if key.startswith("fail_if"):
                lines += [f"{key} = [", *(f"    {_inline(part)}," for part in value), "]"]
            elif key != "note":
                lines.append(_pair(key, value))
    write_text(path, "\n".join(lines) + "\n")
