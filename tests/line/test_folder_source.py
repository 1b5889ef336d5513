"""The order and numbering of a watched folder's frames, seen without a line."""

import threading

import numpy as np
import pytest

from coilsight.errors import InputError
from coilsight.line.sources.folder import FolderSettings
from coilsight.line.sources.function import FunctionSettings
from coilsight.line.sources.protocol import CoilStart


@pytest.fixture
def arrive(tmp_path):
    """Save one-pixel frames by name, and take so many items: coils' names, and frames as (count, pixel)."""
    items = iter(FolderSettings(path=tmp_path).open(None)(threading.Event()))

    def take(frames, count):
        for name, level in frames.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            np.save(tmp_path / name, np.full((1, 1), level, np.uint8))
        taken = [next(items) for _ in range(count)]
        return [
            each.coil if isinstance(each, CoilStart) else (each.frame_id, each.pixels[0, 0]) for each in taken
        ]

    return take


def test_a_coil_ends_before_one_whose_name_sorts_first(arrive):
    assert arrive({"B9/1": 1}, 2) == ["B9", (1, 1)]
    assert arrive({"B9/2": 2, "A1/1": 3}, 3) == [(2, 2), "A1", (3, 3)]


def test_a_late_file_stays_a_gap_and_shifts_nothing(arrive):
    assert arrive({"f1": 1, "f3": 3}, 2) == [(1, 1), (3, 3)]
    assert arrive({"f2": 2, "f4": 4}, 1) == [(4, 4)]


def test_a_counter_after_a_date_shows_lost_frames_and_a_time_does_not(arrive):
    assert arrive({"2026-05-01_frame7": 1, "2026-05-01_frame9": 2}, 2) == [(1, 1), (3, 2)]
    assert arrive({"2026-05-02_10-00-05": 3, "2026-05-02_10-00-09": 4}, 2) == [(4, 3), (5, 4)]


def test_options_that_a_function_does_not_take_are_refused_at_the_start(tmp_path):
    (tmp_path / "camera.py").write_text("def frames(stop, serial): ...")
    with pytest.raises(InputError, match=r"camera\.py.*serial"):
        FunctionSettings(file=tmp_path / "camera.py", options={"number": 1}).open(None)
