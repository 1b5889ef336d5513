"""The order and numbering of a watched folder's frames, seen without a line."""

import os
import threading

import numpy as np
import pytest

from coilsight.errors import InputError
from coilsight.line.sources.folder import FolderSettings, Watch
from coilsight.line.sources.function import FunctionSettings
from coilsight.line.sources.protocol import CoilStart, LateFrame


def plain(item):
    if isinstance(item, CoilStart):
        return item.coil if item.whole else f"rest of {item.coil}"
    return f"late for {item.coil}" if isinstance(item, LateFrame) else (item.frame_id, item.pixels[0, 0])


@pytest.fixture
def arrive(tmp_path):
    """Save one-pixel frames by name, and take so many items: coils' names, and frames as (count, pixel)."""
    items = iter(FolderSettings(path=tmp_path).open(None)(threading.Event()))

    def take(frames, count):
        for name, level in frames.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            np.save(tmp_path / name, np.full((1, 1), level, np.uint8))
        return [plain(next(items)) for _ in range(count)]

    return take


def test_a_coil_ends_before_one_whose_name_sorts_first(arrive):
    assert arrive({"B9/1": 1}, 2) == ["B9", (1, 1)]
    assert arrive({"B9/2": 2, "A1/1": 3}, 3) == [(2, 2), "A1", (3, 3)]


def test_a_late_file_stays_a_gap_and_shifts_nothing(arrive):
    assert arrive({"f1": 1, "f3": 3}, 2) == [(1, 1), (3, 3)]
    assert arrive({"f2": 2, "f4": 4}, 1) == [(4, 4)]


def test_neither_a_late_file_nor_a_stray_one_reopens_a_coil(arrive):
    assert arrive({"A/1": 1, "B/1": 2}, 4) == ["A", (1, 1), "B", (2, 2)]
    assert arrive({"A/2": 3}, 1) == ["late for A"]
    assert arrive({"preview90": 4, "B/2": 5}, 2) == [(3, 5), (4, 4)]
    assert arrive({"B/3": 6}, 1) == [(5, 6)]


def test_a_coil_that_runs_again_in_its_old_folder_is_inspected_but_not_as_a_whole(arrive):
    arrive({"A/1": 1, "B/1": 2}, 4)
    items = arrive({f"A/{number}": number for number in range(3, 19)}, 18)
    assert items == ["late for A", "rest of A", *((number, number) for number in range(3, 19))]


def test_a_source_that_is_called_again_carries_on_with_its_coil(tmp_path):
    source = FolderSettings(path=tmp_path).open(None)
    (tmp_path / "A").mkdir()
    for number, expected in ((1, ["A", (1, 1)]), (3, [(3, 3)])):
        np.save(tmp_path / "A" / str(number), np.full((1, 1), number, np.uint8))
        items = iter(source(threading.Event()))
        assert [plain(next(items)) for _ in expected] == expected


def test_old_subfolders_take_turns_and_the_busy_one_never_waits(tmp_path, monkeypatch):
    for number in range(400):
        (tmp_path / str(number)).mkdir()
        os.utime(tmp_path / str(number), (0, 1000 * (number == 7)))
    watch, looked_at, look = Watch(tmp_path), [], Watch._new_in
    monkeypatch.setattr(Watch, "_new_in", lambda self, folder: looked_at.append(folder) or look(self, folder))
    (busy := tmp_path / "7" / "1.png").touch()
    assert watch.new_files() == [busy]
    assert len(looked_at) < 20
    (old := tmp_path / "200" / "1.png").touch()
    assert [path for _ in range(50) for path in watch.new_files()] == [old]


def test_a_counter_after_a_date_shows_lost_frames_and_a_time_does_not(arrive):
    assert arrive({"2026-05-01_frame7": 1, "2026-05-01_frame9": 2}, 2) == [(1, 1), (3, 2)]
    assert arrive({"2026-05-02_10-00-05": 3, "2026-05-02_10-00-09": 4}, 2) == [(4, 3), (5, 4)]


def test_options_that_a_function_does_not_take_are_refused_at_the_start(tmp_path):
    (tmp_path / "camera.py").write_text("def frames(stop, serial): ...")
    with pytest.raises(InputError, match=r"camera\.py.*serial"):
        FunctionSettings(file=tmp_path / "camera.py", options={"number": 1}).open(None)
