import gzip

import numpy as np
import pytest
from support.markings import idx_bytes

from coilsight import InputError
from coilsight.io.idx import idx_image_files, read_idx, read_idx_characters

PICTURES = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_array_is_read_whether_gzipped_or_not(tmp_path, pack):
    (tmp_path / "a").write_bytes(pack(idx_bytes(PICTURES)))
    np.testing.assert_array_equal(read_idx(tmp_path / "a"), PICTURES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an IDX file"),
        (idx_bytes(PICTURES)[:-1], "header promises"),
        (gzip.compress(idx_bytes(PICTURES))[:-12], "damaged"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "the limit"),
    ],
    ids=["empty", "short", "cut gzip", "huge"],
)
def test_a_bad_file_is_explained(tmp_path, content, cause):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_idx(tmp_path / "a")


def test_the_training_set_is_chosen_and_its_labels_must_match(tmp_path):
    for name in ("train-images-idx3-ubyte", "t10k-images-idx3-ubyte"):
        (tmp_path / name).write_bytes(idx_bytes(PICTURES))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx_bytes(np.zeros(3, np.uint8)))
    (images,) = idx_image_files(tmp_path)
    with pytest.raises(InputError, match="needs one label"):
        read_idx_characters(images)
