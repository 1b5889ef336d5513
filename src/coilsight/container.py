"""The model file: one versioned zip of JSON, arrays, text and ONNX. It never holds a pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from coilsight.errors import InputError
from coilsight.files import PathLike, atomic_path
from coilsight.npy import decode_array

FORMAT_VERSION = 1
MAX_EXPANDED_BYTES = 1 << 30

Entries = dict[str, Any]
"""Entries by name. The suffix sets the type: `.json` plain data, `.npy` an array, `.txt` text, else bytes."""

_MANIFEST = "manifest.json"
_Model = TypeVar("_Model")


def write_model(path: PathLike, kind: str, entries: Mapping[str, Any]) -> None:
    """Save `entries` atomically as a model of the given kind. Equal entries give equal bytes."""
    manifest = {"format": "coilsight", "version": FORMAT_VERSION, "kind": kind}
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, value in {_MANIFEST: manifest, **entries}.items():
            archive.writestr(zipfile.ZipInfo(name), _encode(name, value), zipfile.ZIP_DEFLATED)


def read_model(path: PathLike, builders: Mapping[str, Callable[[Entries], _Model]]) -> _Model:
    """Open a model file and hand its entries to the builder for its kind."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > MAX_EXPANDED_BYTES:
                raise InputError(f"{path} expands to more than the limit of {MAX_EXPANDED_BYTES:,} bytes")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] > FORMAT_VERSION:
                raise InputError(f"{path} has model format {manifest['version']}; upgrade coilsight")
            if manifest["kind"] not in builders:
                needed = " or ".join(builders)
                raise InputError(f"{path} is a model of kind '{manifest['kind']}'; this needs '{needed}'")
            names = (name for name in archive.namelist() if name != _MANIFEST)
            entries = {name: _decode(name, archive.read(name)) for name in names}
        return builders[manifest["kind"]](entries)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is not a coilsight model, or is damaged ({error})") from error


def _encode(name: str, value: Any) -> bytes:
    if name.endswith(".json"):
        return json.dumps(value, indent=1).encode()
    if name.endswith(".npy"):
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        return buffer.getvalue()
    return value.encode() if name.endswith(".txt") else bytes(value)


def _decode(name: str, data: bytes) -> Any:
    if name.endswith(".json"):
        return json.loads(data)
    if name.endswith(".npy"):
        return decode_array(data)
    return data.decode() if name.endswith(".txt") else data
