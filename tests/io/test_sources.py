import pickle

import pytest

from coilsight.errors import InputError
from coilsight.io.sources import find_coils


def touch(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root]


def lost(coil, side="top"):
    return [frame.lost_before for frame in coil.sides[side]]


@pytest.mark.parametrize(
    ("names", "expected", "notes"),
    [
        ("2.png 3.png 10.png", [0, 0, 6], 0),
        ("1.png 3.png", [0, 1], 0),
        ("c7_0001_cam2.png c7_0002_cam2.png c7_0005_cam2.PNG", [0, 0, 2], 0),
        ("1_120000950.png 2_120001020.png 4_120001170.png", [0, 0, 1], 0),
        ("1_a3f9.png 2_77c1b2.png 4_beef.png", [0, 0, 1], 0),
        ("0.png 1024.png 3072.png", [0, 0, 1], 1),
        ("1700000000123.png 1700000000171.png 1700000000224.png", [0, 0, 0], 1),
        ("a.png b.png", [0, 0], 1),
        ("01e020dc5.png 002e73b3c.png 002fc4e19.png 0046839bd.png", [0, 0, 0, 0], 1),
        ("1.png 2.png 99999999999999999999.png", [0, 0, 0], 1),
        ("1.png 3.png white.png", [0, 1, 0], 1),
        ("a/1.png a/2.png b/4.png", [0, 0, 1], 0),
        ("a/1.png a/2.png b/1.png b/3.png", [0, 0, 0, 1], 0),
    ],
)
def test_skipped_numbers_are_lost_frames(tmp_path, names, expected, notes):
    found = find_coils(touch(tmp_path, names), coil="C")
    assert [frame.path for frame in found.coils[0].sides["top"]] == [
        tmp_path / name for name in names.split()
    ]
    assert lost(found.coils[0]) == expected
    assert len(found.notes) == notes


def test_two_files_for_one_frame_are_refused(tmp_path):
    with pytest.raises(InputError, match="both frame 2"):
        find_coils(touch(tmp_path, "1.png 2.png 2.bmp 3.png"), coil="C")


def test_each_image_is_a_coil_and_equal_names_are_kept_apart(tmp_path):
    touch(tmp_path, "a/00470.png a/1.png b/1.png masks/00470.png out/crops/x.png")
    found = find_coils([tmp_path, tmp_path / "b/1.png"], side="Bottom", skip=[tmp_path / "out"])
    assert [coil.coil for coil in found.coils] == ["a/1.png", "00470", "b/1.png"]
    assert list(found.coils[0].sides) == ["bottom"] and "share a name" in found.notes[0]


def test_an_archive_joins_sides_and_sees_a_lost_first_frame(tmp_path):
    names = "A/Top/1.png A/Top/2.png A/Top/3.png A/bottom/2.png A/bottom/3.png A/left/1.png"
    found = find_coils(touch(tmp_path, names + " B/top/1.png B/bottom/501.png"), archive=True)
    first, second = pickle.loads(pickle.dumps(found.coils))
    assert (first.coil, list(first.sides)) == ("A", ["top", "bottom"])
    assert lost(first) == [0, 0, 0] and lost(first, "bottom") == [1, 0]
    assert lost(second) == lost(second, "bottom") == [0]
    assert "left" in found.notes[0]
    (chosen,) = find_coils([tmp_path], archive=True, coil="B", side="bottom").coils
    assert (chosen.coil, list(chosen.sides)) == ("B", ["bottom"])


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("Thumbs.db", {}, "holds no images"),
        ("1.png", {"archive": True}, "laid out as <coil>"),
        ("1.png", {"side": "left"}, "not 'left'"),
        ("1.png", {"coil": " "}, "ID is empty"),
    ],
)
def test_sources_that_cannot_be_used_are_explained(tmp_path, names, options, message):
    with pytest.raises(InputError, match=message):
        find_coils(touch(tmp_path, names), **options)
