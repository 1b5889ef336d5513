"""Reading settings files: TOML checked against a pydantic model."""

import re
import tomllib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from coilsight.errors import InputError
from coilsight.files import PathLike, read_text
from coilsight.limits import MAX_NESTING, MAX_SETTINGS_BYTES, check_nesting, too_deep

BACKSLASH_HINT = "in double quotes a backslash starts an escape, so write a Windows path in 'single quotes'"

_HINTS = {
    r'"[^"]*\\': BACKSLASH_HINT,
    "[“”„‘’]": 'use straight quotes ("), not those of a word processor',
    "[\u00a0\u202f]": "the line holds a no-break space; type it again",
    r"=\s*-?\d+,\d": "write numbers with a decimal point, and no mark between thousands",
    r"=\s*(?!true|false)[^\W\d]": 'text needs "quotes", and true and false are in lower case',
}
"""Likely causes of a syntax error, by what its line holds. The line is not shown, since it may hold a password."""
_LONG_KEY = re.compile(rf"""^[ \t\[]*+(?:[\w"' -]++\.){{{MAX_NESTING + 1}}}""", re.MULTILINE)
"""The parser's time and memory grow with the square of a dotted key's length."""
_SHOWN_PROBLEMS = 3

_Settings = TypeVar("_Settings", bound=BaseModel)


def read_toml(path: PathLike, model: type[_Settings]) -> _Settings:
    """Read `path` as `model`, which should forbid unknown keys. An error names the file and the key."""
    try:
        return model.model_validate(_parse(path))
    except ValidationError as error:
        raise InputError(f"{path}: " + "; ".join(map(_explain, error.errors()[:_SHOWN_PROBLEMS]))) from error
    except OverflowError as error:
        raise InputError(f"{path} holds a number that is too large ({error})") from error


def _parse(path: PathLike) -> dict[str, Any]:
    text = re.sub("\r\n?", "\n", read_text(path, max_bytes=MAX_SETTINGS_BYTES))
    if _LONG_KEY.search(text):
        raise too_deep(path)
    try:
        keys = tomllib.loads(text)
    except RecursionError as error:
        raise too_deep(path) from error
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1][:500]
        hint = next((f"; {hint}" for sign, hint in _HINTS.items() if re.search(sign, line)), "")
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from error
    check_nesting(keys, path)
    return keys


def _explain(problem: Any) -> str:
    # Among the keys, pydantic lists the members of a union that it tried, as in `literal['a','b']`.
    parts = (f"#{part + 1}" if isinstance(part, int) else part for part in problem["loc"])
    key = " ".join(part for part in parts if not re.fullmatch(r"[a-z-]+\[.*\]", part))
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{key}'"
    if problem["type"] == "missing":
        return f"'{key}' is missing"
    if problem["type"] == "union_tag_not_found":
        return f"{key}: {problem['ctx']['discriminator']} is missing"
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] != "value_error" and not isinstance(problem["input"], dict | list):
        message += f", not {problem['input']!r:.60}"
    return f"{key}: {message}" if key else message
