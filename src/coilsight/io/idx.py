"""IDX files, the format of MNIST and its relatives: arrays of bytes, gzipped or not."""

import gzip
import io
import math
import zlib
from pathlib import Path

import numpy as np

from coilsight.errors import InputError
from coilsight.files import PathLike, read_bytes
from coilsight.limits import MAX_EXPANDED_BYTES, check_limit


def read_idx(path: PathLike) -> np.ndarray:
    """Read an IDX array of unsigned bytes."""
    data = read_bytes(path, max_bytes=MAX_EXPANDED_BYTES)
    try:
        stream = gzip.open(io.BytesIO(data)) if data.startswith(b"\x1f\x8b") else io.BytesIO(data)  # noqa: SIM115
        magic = stream.read(4)
        if len(magic) < 4 or magic[:3] != b"\0\0\x08" or not 1 <= magic[3] <= 3:
            raise InputError(f"{path} is not an IDX file of unsigned bytes")
        shape = [int.from_bytes(stream.read(4)) for _ in range(magic[3])]
        if not (size := math.prod(shape)):
            raise InputError(f"{path} holds no values, or is cut short; copy it again")
        check_limit(path, size, "values", MAX_EXPANDED_BYTES, "use a part of it")
        values = stream.read(size + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}); copy it again") from error
    if len(values) != size:
        raise InputError(f"{path} does not hold the {size:,} values that its header promises; copy it again")
    return np.frombuffer(bytearray(values), np.uint8).reshape(shape)


def idx_image_files(source: PathLike) -> list[Path]:
    """`source` if it is named as an IDX file of pictures, or those in that folder. Training sets hide test sets."""
    source = Path(source)
    files = [
        path for path in (sorted(source.iterdir()) if source.is_dir() else [source]) if "idx3" in path.name
    ]
    return [path for path in files if "train" in path.name] or files


def read_idx_characters(images: PathLike) -> tuple[np.ndarray, np.ndarray]:
    """The (n, rows, cols) pictures in a file such as `train-images-idx3-ubyte.gz`, and the labels beside it."""
    images = Path(images)
    beside = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    pictures, labels = read_idx(images), read_idx(beside)
    if pictures.ndim != 3 or labels.shape != pictures.shape[:1]:
        raise InputError(
            f"{images} holds {pictures.shape} values and {beside} {labels.shape}; each picture needs one label"
        )
    return pictures, labels
