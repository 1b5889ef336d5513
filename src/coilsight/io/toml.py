"""Reading settings files: TOML checked against a pydantic model."""

import tomllib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from coilsight.errors import InputError
from coilsight.files import PathLike, read_text

MAX_TOML_BYTES = 4 << 20

_Settings = TypeVar("_Settings", bound=BaseModel)


def read_toml(path: PathLike, model: type[_Settings]) -> _Settings:
    """Read `path` as `model`, which should forbid unknown keys. An error names the file and the key."""
    try:
        return model.model_validate(tomllib.loads(read_text(path, max_bytes=MAX_TOML_BYTES)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error
    except ValidationError as error:
        raise InputError(f"{path}: " + "; ".join(map(_explain, error.errors()[:3]))) from error


def _explain(problem: Any) -> str:
    key = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{key}'"
    if problem["type"] == "missing":
        return f"'{key}' is missing"
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] != "value_error" and not isinstance(problem["input"], dict | list):
        message += f", not {problem['input']!r}"
    return f"{key}: {message}" if key else message
