"""Where coils begin and end, what they are called, and several cameras across the width."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support.lines import ROWS, frames, running, spans, strip, until
from support.markings import printed

from coilsight.errors import InputError
from coilsight.line import inputs
from coilsight.line.sources.protocol import CameraFrame, CoilStart


def named(coils):
    return [(coil.coil, coil.length_m, coil.verdict) for coil in coils]


def test_a_weld_within_a_frame_divides_it(tmp_path):
    with running(tmp_path) as rig:
        rig.send(CoilStart("=1+1", 0.0), CoilStart("<script>", 1.5), *frames(strip(3000, [(1600, 50)])))
        coils = rig.finish()
    assert named(coils) == [("=1+1", 1.5, "pass"), ("<script>", 1.5, "fail")]
    assert coils[1].table.select("row", "down_m").rows() == [(99, 0.108)]
    assert [(coil.key, coil.verdict, coil.spec) for coil in rig.coils] == [
        (coil.key, coil.verdict, "No spots") for coil in coils
    ]


def test_a_coil_whose_head_was_not_seen_is_held(tmp_path):
    with running(tmp_path) as rig:
        rig.line.signals.set_coil_id("00470")
        rig.send(strip(ROWS))
        [coil] = rig.finish()
    assert (coil.coil, coil.verdict, coil.coverage) == ("00470", "hold", None)
    assert spans(coil) == [(None, 0, "inspection began within the coil")]


def test_the_operator_begins_names_and_ends_coils(tmp_path):
    with running(tmp_path) as rig:
        rig.line.begin_coil()
        rig.send(strip(ROWS))
        assert rig.line.status()["coil"]["coil"].startswith("unnamed-")
        rig.line.name_coil(" A ")
        rig.line.end_coil()
        assert until(lambda: rig.coils)[0].coil == "A"
        rig.send(strip(ROWS, [(500, 50)]))
        rig.line.begin_coil("B")
        rig.line.begin_coil("C")
        rig.send(strip(2 * ROWS))
        with pytest.raises(InputError, match="coil ID"):
            rig.line.name_coil("  ")
        assert named(rig.finish()) == [("A", 1.024, "pass"), ("C", 2.048, "pass")]
    assert not rig.heard


def test_the_plants_id_may_come_before_or_after_its_weld(tmp_path):
    with running(tmp_path, stale_s=600) as rig:
        signals = rig.line.signals

        def weld():
            for present in (False, True, True):
                signals.set_weld(present)

        signals.set_coil_id("A\0\0")
        weld()
        rig.send(strip(1000))
        signals.set_coil_id("B")
        rig.send(strip(1000))
        weld()
        rig.send(strip(3000))
        weld()
        rig.send(strip(1000))
        signals.set_coil_id("C")
        assert named(rig.finish()) == [("A", 2, "pass"), ("B", 3, "pass"), ("C", 1, "pass")]


def test_without_a_weld_signal_a_new_id_begins_the_coil(tmp_path):
    with running(tmp_path, stale_s=600) as rig:
        for name in "AABC":
            rig.line.signals.set_coil_id(name)
            rig.send(strip(1000))
        assert named(rig.finish()) == [("A", 2, "hold"), ("B", 1, "pass"), ("C", 1, "pass")]


@pytest.mark.parametrize("fault", ["stale", "no weld"])
def test_a_missed_weld_holds_both_coils(tmp_path, fault):
    with running(tmp_path, stale_s=600, weld_within_m=1) as rig:
        signals = rig.line.signals
        signals.set_weld(False)
        rig.send(CoilStart("A"), strip(1000))
        signals.set_coil_id("A")
        if fault == "stale":
            signals.expire()
            assert rig.line.status()["inputs"]["coil_id"] == {"value": "A", "stale": True}
        signals.set_coil_id("B")
        rig.send(strip(2000))
        until(lambda: rig.alarms("coil_id"))
        rig.send(strip(1000))
        assert [(coil.coil, coil.verdict) for coil in rig.finish()] == [("A", "hold"), ("B", "hold")]


def test_the_operator_outranks_the_plant_and_a_marking_that_disagrees_warns(tmp_path):
    with running(tmp_path) as rig:
        rig.send(CoilStart("4711"), strip(ROWS))
        rig.line.name_coil("4717", "marking")
        assert rig.alarms("coil_id")[0].message == "The plant says 4711, but the marking reads 4717"
        assert rig.line.status()["coil"]["coil"] == "4711"
        rig.line.name_coil("4717")
        assert rig.finish()[0].coil == "4717"


def test_a_photograph_of_the_marking_names_the_coil(tmp_path):
    with running(tmp_path, marking={"path": tmp_path, "patterns": ["999999"]}) as rig:
        rig.send(CoilStart(), strip(ROWS))
        for name in ("0.png", "1.png"):
            Image.new("L", (200, 100), 128).save(tmp_path / name)
        assert "not read: 0.png" in until(lambda: rig.alarms("coil_id"))[0].message
        Image.fromarray(printed("730245")).save(tmp_path / "2.png")
        until(lambda: rig.line.status()["coil"]["coil"] == "730245")
        assert len(rig.alarms("coil_id")) == 1
        assert named(rig.finish()) == [("730245", 1.024, "pass")]


def test_files_of_one_side_that_come_late_keep_their_place(tmp_path):
    def coil(name):
        return CoilStart(name), *(CameraFrame(strip(ROWS, [(500, 50)]), can_wait=True) for _ in range(4))

    with running(tmp_path, [{}, {"side": "bottom"}], alarms={"blind_s": 0.1}) as rig:
        rig.send(*coil("A"))
        until(lambda: rig.alarms("blind"))
        rig.send(*coil("A"), camera="bottom")
        [stored] = rig.finish()
    assert stored.coverage == 1
    assert sorted(stored.table["down_m"]) == sorted([0.508, 1.532, 2.556, 3.58] * 2)


def test_a_coil_whose_tail_a_silent_camera_may_have_missed_is_held(tmp_path):
    with running(tmp_path, alarms={"blind_s": 0.1}) as rig:
        rig.send(CoilStart("A"), strip(ROWS))
        rig.line.signals.set_speed(20)
        rig.line.signals.expire()
        until(lambda: rig.alarms("blind"))
        rig.line.signals.set_speed(0)
        rig.send(CoilStart("B"), strip(ROWS))
        first, _ = rig.finish()
    assert (first.verdict, spans(first)) == ("hold", [(1.024, None, "camera silent")])


def test_welds_that_pass_a_dead_camera_without_a_speed_hold_every_coil(tmp_path):
    with running(tmp_path) as rig:
        rig.send(CoilStart("A", 0.0), *frames(strip(ROWS)), OSError("cable pulled"))
        until(lambda: rig.alarms("blind"))
        for name in "BC":
            rig.line.begin_coil(name, "plant")
        rig.line.end_coil()
        coils = rig.finish()
    assert named(coils) == [("A", 1.024, "hold"), ("B", None, "hold"), ("C", None, "hold")]
    assert spans(coils[0]) == [(1.024, None, "camera failed")]


def test_a_coil_that_begins_before_its_camera_works_is_held(tmp_path):
    with running(tmp_path) as rig:
        rig.send(OSError("no camera"))
        until(lambda: rig.alarms("blind"))
        rig.line.begin_coil("A", "plant")
        rig.send(strip(ROWS))
        [coil] = rig.finish()
    assert (coil.coil, coil.verdict, spans(coil)) == ("A", "hold", [(None, 0, "camera failed")])


def test_a_gap_of_unknown_length_holds_the_coil_whose_head_was_on_its_way_to_the_camera(tmp_path):
    with running(tmp_path, [{"offset_m": 2}]) as rig:
        rig.send(CoilStart("A"), strip(ROWS))
        rig.line.begin_coil("B")
        rig.send(OSError("cable pulled"))
        rig.send(strip(4 * ROWS))
        assert [(coil.coil, coil.verdict) for coil in rig.finish()] == [("A", "hold"), ("B", "hold")]


def test_a_missed_weld_before_the_first_frame_stops_no_inspection(tmp_path):
    with running(tmp_path, stale_s=600, weld_within_m=1) as rig:
        signals = rig.line.signals
        signals.set_weld(False)
        signals.set_speed(50)
        for name in "AB":
            signals.set_coil_id(name)
        until(lambda: signals.watch() or not signals._early)
        signals.set_speed(0)
        rig.send(strip(ROWS))
        assert named(rig.finish()) == [("B", 1.024, "hold")]


def test_an_id_that_is_empty_between_coils_does_not_go_stale(tmp_path, monkeypatch):
    clock = [0]
    monkeypatch.setattr(inputs, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    with running(tmp_path, stale_s=1.5) as rig:
        for name in ("A", "B", "", "", "C"):
            clock[0] += 1
            rig.line.signals.set_coil_id(name)
            rig.send(strip(1000))
        assert named(rig.finish()) == [("A", 1, "hold"), ("B", 3, "pass"), ("C", 1, "pass")]


def test_a_name_that_comes_between_coils_goes_to_the_next_alone(tmp_path):
    with running(tmp_path) as rig:
        rig.send(CoilStart("A"), strip(ROWS))
        rig.line.end_coil()
        rig.line.name_coil("B", "marking")
        for _ in range(2):
            rig.line.begin_coil()
            rig.send(strip(ROWS))
        assert [coil.coil[:7] for coil in rig.finish()] == ["A", "B", "unnamed"]


def test_counted_rows_start_together_whichever_camera_announces_the_first_coil(tmp_path):
    with running(tmp_path, [{}, {"side": "bottom", "offset_m": 2}]) as rig:
        for camera in ("bottom", "top"):
            rig.send(CoilStart("A"), strip(ROWS, [(500, 50)]), camera=camera)
        [coil] = rig.finish()
    assert (coil.table["down_m"].to_list(), coil.coverage) == ([0.508, 0.508], 1)


def test_a_lane_between_two_cameras_is_a_gap(tmp_path):
    with running(tmp_path, [{"name": "near"}, {"name": "far", "cross_mm": 230}]) as rig:
        for camera in ("near", "far"):
            rig.send(CoilStart("A"), strip(ROWS), camera=camera)
        [coil] = rig.finish()
    assert (coil.verdict, spans(coil)) == (
        "hold",
        [(0, 1.024, "no camera sees 192 to 230 mm across the line")],
    )


def test_a_coil_that_never_ends_is_split_and_held(tmp_path):
    with running(tmp_path, max_coil_m=2) as rig:
        rig.send(CoilStart("A"), strip(4000))
        [coil] = until(lambda: rig.coils)
        assert rig.line.status()["coil"]["key"] != coil.key
    assert coil.verdict == "hold"
    assert "no end of coil was signalled" in coil.reason


def test_a_camera_further_down_the_line_puts_defects_at_the_same_place(tmp_path):
    pixels = strip(8000, [(4500, 50)])
    with running(tmp_path, [{}, {"side": "bottom", "offset_m": 2}]) as rig:
        rig.send(CoilStart("A", 0.0), *frames(pixels[:4000]))
        rig.send(*frames(pixels[:2000], 2), camera="bottom")
        rig.line.begin_coil("B")
        rig.send(*frames(pixels[4000:], 4))
        rig.send(*frames(pixels[2000:], 4), camera="bottom")
        first, second = rig.finish()
    assert named([first, second]) == [("A", 4, "pass"), ("B", 4, "fail")]
    assert sorted(second.table.select("side", "down_m").rows()) == [("bottom", 0.508), ("top", 0.508)]


@pytest.mark.parametrize("mirrored", [False, True])
def test_cameras_side_by_side_measure_from_one_edge_and_count_the_overlap_once(tmp_path, mirrored):
    pixels = strip(3000, [(500, 100), (1200, 372), (1900, 600)], width=1120)
    pixels[:, :40] = pixels[:, 680:] = 2
    views = {"near": 0, "far": 360, "idle": 720}
    cameras = [{"name": name, "cross_mm": left, "mirrored": mirrored} for name, left in views.items()]
    with running(tmp_path, cameras) as rig:
        for rows, busy in ((slice(400), 0), (slice(400, None), 1)):
            for name, left in views.items():
                view = pixels[rows, left : left + 400]
                rig.send(*[CoilStart("A")] * (not busy), view[:, ::-1] if mirrored else view, camera=name)
                until(
                    lambda name=name: any(
                        c["name"] == name and c["light_level"] is not None
                        for c in rig.line.status()["cameras"]
                    )
                )
        [coil] = rig.finish()
    found = coil.table.sort("down_m")
    assert found["cross_mm"].to_list() == pytest.approx([68, 340, 568], abs=1)
    assert (coil.width_mm, coil.coverage) == (pytest.approx(640, abs=2), 1)
    assert not rig.alarms("blind")
    picture = rig.line.picture("top")
    lit = np.flatnonzero(picture.pixels[-1] > 50) * picture.col_mm
    assert (lit[0], lit[-1]) == pytest.approx((40, 680), abs=2 * picture.col_mm)


def test_the_live_picture_shows_the_latest_strip_and_leaves_gaps_black(tmp_path):
    sent = frames(strip(5 * ROWS, [(4500, 50)]).astype(np.uint16) << 4)
    with running(tmp_path, [{"bits": 12}]) as rig:
        rig.send(CoilStart("A"), *sent[:3], sent[4])
        rig.finish()
    picture = rig.line.picture("top")
    assert picture.to_m == pytest.approx(5.12, abs=picture.row_m)

    def at(down_m, col):
        return picture.pixels[round((down_m - picture.to_m) / picture.row_m), col]

    assert (at(4.508, 58), at(3.5, 58)) == (60, 0)
    assert 126 <= at(2.5, 58) <= 130
    with pytest.raises(InputError, match="no camera"):
        rig.line.picture("bottom")


def test_a_back_light_alone_vouches_for_no_surface(tmp_path):
    with running(tmp_path, [{"side": "backlit"}]) as rig:
        rig.send(CoilStart("A", 0.0), np.full((2048, 192), 6, np.uint8), camera="backlit")
        [coil] = rig.finish()
    assert (coil.verdict, coil.sides) == ("hold", None)
