"""What `train` and `evaluate` share, since each takes either a table or a folder of images."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from coilsight.errors import InputError
from coilsight.files import PathLike

_FLAGS = {"pixel_size": "pixel-mm", "aliases": "alias"}


def is_folder(source: Any) -> TypeGuard[PathLike]:
    """Whether `source` names a folder. A name that leads nowhere is an error."""
    if not isinstance(source, str | os.PathLike):
        return False
    if not Path(source).exists():
        raise InputError(f"there is no file or folder {source}")
    return Path(source).is_dir()


def refuse_options(options: Mapping[str, Any], kind: str, source: object) -> None:
    """Stop if an option was given that only another `kind` of source takes, rather than ignore it."""
    for name, value in options.items():
        if value not in (None, (), []):
            flag = _FLAGS.get(name, name.replace("_", "-"))
            raise InputError(f"--{flag} is for {kind}, which {source} is not; leave it out")
