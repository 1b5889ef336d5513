"""The model file: one versioned zip of JSON, arrays, text and ONNX. It never holds a pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from coilsight.errors import InputError
from coilsight.files import PathLike, atomic_path, zip_entries
from coilsight.limits import check_nesting
from coilsight.npy import decode_array

FORMAT_VERSION = 1

Entries = dict[str, Any]
"""Entries by name. The suffix sets the type: `.json` plain data, `.npy` an array, `.txt` text, else bytes."""

_MANIFEST = "manifest.json"
_Model = TypeVar("_Model")


def write_model(path: PathLike, kind: str, entries: Mapping[str, Any], *, compress: bool = True) -> None:
    """Save `entries` atomically as a model of the given kind. Equal entries give equal bytes."""
    stored = {name: _encode(name, value) for name, value in entries.items()}
    manifest = {"format": "coilsight", "version": FORMAT_VERSION, "kind": kind, "crc32": _checksums(stored)}
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in {_MANIFEST: _encode(_MANIFEST, manifest), **stored}.items():
            archive.writestr(
                zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            )


def read_model(path: PathLike, builders: Mapping[str, Callable[[Entries], _Model]]) -> _Model:
    """Open a model file and hand its entries to the builder for its kind.

    An entry that was edited, removed or taken from another model is refused, since the manifest lists them all.
    """
    try:
        # Unpacking a model and packing it again adds entries for its folders.
        stored = {name: data for name, data in zip_entries(path) if not name.endswith("/")}
        manifest = _decode(_MANIFEST, stored.pop(_MANIFEST))
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(f"{path} has model format {manifest['version']}; upgrade coilsight")
        if manifest["kind"] not in builders:
            needed = " or ".join(builders)
            raise InputError(f"{path} is a model of kind '{manifest['kind']}'; this needs '{needed}'")
        found = _checksums(stored)
        if changed := found.items() ^ manifest["crc32"].items():
            raise ValueError(f"{min(name for name, _ in changed)} was changed, added or removed after saving")
        return builders[manifest["kind"]]({name: _decode(name, data) for name, data in stored.items()})
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except ImportError:
        raise
    except Exception as error:  # zipfile, NumPy's parser and the builders share no narrower base class.
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} is not a coilsight model, or is damaged ({cause:.200})") from error


def _checksums(stored: Mapping[str, bytes]) -> dict[str, int]:
    return {name: zlib.crc32(data) for name, data in stored.items()}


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
        check_nesting(document := json.loads(data), name)
        return document
    if name.endswith(".npy"):
        return decode_array(data)
    return data.decode() if name.endswith(".txt") else data
