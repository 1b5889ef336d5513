import ast
import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from coilsight.io.images import read_image
from coilsight.npy import decode_array


def saved(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "array", [np.arange(24.0).reshape(2, 3, 4).T, np.array(3), np.zeros((0, 2), ">i2"), np.array(["a", "bc"])]
)
def test_arrays_come_back_as_they_were(array):
    decoded = decode_array(saved(array))
    np.testing.assert_array_equal(decoded, array, strict=True)
    assert decoded.flags.writeable


def test_a_pickle_is_refused():
    with pytest.raises(ValueError, match="bytes"):
        decode_array(saved(np.array([{"a": 1}])))


def test_no_two_threads_parse_a_header_at_once(tmp_path, monkeypatch):
    frame = np.arange(48, dtype=np.uint8).reshape(6, 8)
    np.save(tmp_path / "rows.npy", frame)
    np.save(tmp_path / "columns.npy", np.asfortranarray(frame))
    inside, crowds, parse = [], [], ast.literal_eval

    def slowly(text):
        inside.append(text)
        time.sleep(0.002)
        crowds.append(len(inside))
        inside.pop()
        return parse(text)

    monkeypatch.setattr(ast, "literal_eval", slowly)
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(read_image, sorted(tmp_path.iterdir()) * 8))
    assert set(crowds) == {1}
    assert all(np.array_equal(each, frame) for each in frames)
