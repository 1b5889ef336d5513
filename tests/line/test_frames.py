"""Frames that are lost, short, late or out of shape never move a defect, and never pass as clean strip."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.lines import ROWS, frames, running, spans, strip, until

import coilsight
from coilsight.line import clerk, view
from coilsight.line.intake import BEHIND, Piece, PieceQueue, frames_lost
from coilsight.line.sources.protocol import CameraFrame, CoilStart

START = CoilStart("A", 0.0)
ENCODER_AND_COUNTER = [{}, {"position_m": None}, {"frame_id": None}]


@pytest.mark.parametrize("rows", [7, 300, 5000])
def test_the_line_finds_what_detect_finds_however_frames_are_cut(tmp_path, rows):
    pixels = strip(5000, [(250, 20), (1020, 90), (4980, 150)])
    with running(tmp_path) as rig:
        rig.send(CoilStart("A", 123456.789), *frames(pixels, 123456.789, rows))
        [coil] = rig.finish()
    expected = coilsight.detect(pixels, pixel_size=1)
    columns = ["row", "col", "height_px", "width_px", "down_m", "cross_mm", "contrast_mean"]
    assert expected.height == 3
    assert coil.table.select(columns).to_numpy() == pytest.approx(expected.select(columns).to_numpy())
    assert (coil.coil, coil.length_m, coil.coverage, coil.sides, coil.verdict) == ("A", 5, 1, "top", "fail")


@pytest.mark.parametrize("without", ENCODER_AND_COUNTER)
def test_a_lost_frame_is_a_gap_and_later_positions_stay_right(tmp_path, without):
    sent = [replace(frame, **without) for frame in frames(strip(20 * ROWS, [(15_000, 50)]))]
    with running(tmp_path) as rig:
        rig.send(START, *sent[:6], *sent[7:])
        [coil] = rig.finish()
        assert rig.line.status()["cameras"][0]["lost_frames"] == 1
    assert spans(coil) == [(6.144, 7.168, "lost frames")]
    assert coil.table.select("row", "down_m").rows() == [(14_999, 15.008)]
    assert coil.coverage == 0.95


@pytest.mark.parametrize("without", ENCODER_AND_COUNTER)
def test_stale_rows_of_an_incomplete_buffer_make_no_ghost(tmp_path, without):
    sent = [replace(frame, **without) for frame in frames(strip(3 * ROWS, [(1024 + 600, 50), (2500, 90)]))]
    with running(tmp_path) as rig:
        rig.send(START, sent[0], replace(sent[1], valid_rows=300), sent[2])
        [coil] = rig.finish()
    assert spans(coil) == [(1.324, 2.048, "incomplete frame")]
    assert coil.table["down_m"].to_list() == [2.508]


def test_a_frame_cut_short_by_a_stop_is_no_gap(tmp_path):
    pixels = strip(3000)
    with running(tmp_path) as rig:
        rig.send(START, CameraFrame(pixels[:1024], 0.0, 1, valid_rows=300), CameraFrame(pixels[300:], 0.3, 2))
        [coil] = rig.finish()
    assert (spans(coil), coil.verdict, coil.length_m) == ([], "pass", 3)


def test_a_counter_that_wraps_loses_nothing(tmp_path):
    with running(tmp_path) as rig:
        rig.send(START, *(CameraFrame(strip(ROWS), frame_id=number) for number in (65534, 65535, 1, 2)))
        [coil] = rig.finish()
        assert rig.line.status()["cameras"][0]["lost_frames"] == 0
    assert (spans(coil), coil.coverage, coil.verdict) == ([], 1, "pass")


@pytest.mark.parametrize(
    ("before", "now", "lost"),
    [
        (5, 6, 0),
        (5, 9, 3),
        (65535, 0, 0),
        (65535, 1, 0),
        (65534, 2, 2),
        (2**32 - 1, 1, 0),
        (900, 1, None),
        (7, 7, None),
    ],
)
def test_frames_lost(before, now, lost):
    assert frames_lost(before, now) == lost


@pytest.fixture
def stall(monkeypatch):
    """Inspection waits at its first defect until `go` is set."""
    stalled, go, classify = threading.Event(), threading.Event(), view.classes_of

    def waiting(*arguments, **options):
        stalled.set()
        assert go.wait(90)
        return classify(*arguments, **options)

    monkeypatch.setattr(view, "classes_of", waiting)
    return stalled, go


def test_a_stall_a_stop_and_a_reused_buffer_change_no_position(tmp_path, stall):
    stalled, go = stall
    sent, buffer = frames(strip(8 * ROWS, [(100, 20), (3000, 60), (7000, 100)])), strip(ROWS)
    with running(tmp_path) as rig:
        rig.line.signals.set_speed(20)
        rig.send(START, sent[0])
        assert stalled.wait(90)
        for frame in sent[1:5]:
            buffer[:] = frame.pixels
            rig.send(replace(frame, pixels=buffer))
        threading.Timer(2, go.set).start()
        rig.line.signals.set_speed(0)
        until(lambda: len(rig.alarms()) == 2)
        rig.line.signals.set_speed(5)
        rig.send(*sent[5:])
        [coil] = rig.finish()
    assert coil.table["down_m"].to_list() == [0.108, 3.008, 7.008]
    assert (spans(coil), coil.length_m) == ([], 8.192)


def test_when_inspection_falls_behind_memory_is_bounded_and_the_skipped_strip_is_a_gap(tmp_path, stall):
    stalled, go = stall
    sent = [replace(frame, can_wait=False) for frame in frames(strip(30 * ROWS, [(100, 20), (30_000, 60)]))]
    with running(tmp_path, [{"buffer_mb": 0.6}]) as rig:
        rig.send(START, sent[0])
        assert stalled.wait(90)
        rig.send(*sent[1:15], CoilStart("B"), *sent[15:])
        [camera] = rig.line.status()["cameras"]
        assert BEHIND in until(lambda: rig.alarms("blind"))[0].message, "while it is still stuck"
        go.set()
        first, second = rig.finish()
    assert camera["buffer_share"] <= 1
    assert camera["skipped_frames"] == 26
    assert (spans(first), spans(second)) == ([(1.024, 15.36, BEHIND)], [(0, 12.288, BEHIND)])
    assert second.table["down_m"].to_list() == [14.648]


@given(st.lists(st.integers(0, 40), max_size=40))
def test_the_queue_keeps_the_newest_and_marks_what_it_dropped(sizes):
    queue = PieceQueue(5000)
    for at_m, rows in enumerate(sizes):
        queue.put(Piece(at_m, np.zeros((rows, 100), np.uint8)))
        assert queue.bytes <= 5000
    kept = queue.take(10**9, 0)
    assert [piece.at_m for piece in kept] == list(range(len(sizes) - len(kept), len(sizes)))
    assert [piece.gap for piece in kept if piece.gap] == [BEHIND] * (len(kept) < len(sizes))


def test_an_encoder_that_slips_a_little_sets_the_positions_without_gaps(tmp_path):
    sent = [
        replace(frame, position_m=frame.position_m * 1.01) for frame in frames(strip(10 * ROWS, [(9300, 50)]))
    ]
    with running(tmp_path) as rig:
        rig.send(START, *sent)
        [coil] = rig.finish()
    assert spans(coil) == []
    assert coil.table["down_m"].to_list() == [pytest.approx(9.216 * 1.01 + 0.092)]


def test_an_encoder_reset_holds_the_coil(tmp_path):
    with running(tmp_path) as rig:
        rig.send(CoilStart("A", 500.0), *frames(strip(2048), 500), *frames(strip(2048), 0))
        [coil] = rig.finish()
    assert (coil.verdict, coil.coverage, coil.length_m) == ("hold", None, 4.096)
    assert "encoder" in coil.reason


def test_a_frame_of_another_width_is_a_gap(tmp_path):
    with running(tmp_path) as rig:
        rig.send(START, strip(ROWS), strip(ROWS, width=100), strip(ROWS, [(500, 50)]))
        [coil] = rig.finish()
    [(from_m, to_m, reason)] = spans(coil)
    assert (from_m, to_m) == (1.024, 2.048)
    assert "100 px" in reason
    assert coil.table["down_m"].to_list() == [2.556]


def test_a_source_that_fails_is_a_blind_camera_until_it_is_back(tmp_path):
    with running(tmp_path, alarms={"blind_s": 0.05}) as rig:
        rig.send(START, strip(ROWS), OSError("cable pulled"))
        assert "cable pulled" in until(lambda: rig.alarms("blind"))[0].message
        until(lambda: rig.send(strip(64)) or not rig.alarms("blind"))
        [coil] = rig.finish()
    assert (coil.verdict, coil.coverage) == ("hold", None)
    assert spans(coil) == [(1.024, None, "camera failed")]


def test_a_fault_in_inspection_holds_the_coil_and_the_line_goes_on(tmp_path, monkeypatch):
    classify = view.classes_of
    with running(tmp_path) as rig:
        monkeypatch.setattr(view, "classes_of", lambda *_, **__: 1 / 0)
        rig.send(START, strip(ROWS, [(100, 50)]))
        assert "inspection failed" in until(lambda: rig.alarms("blind"))[0].message
        monkeypatch.setattr(view, "classes_of", classify)
        rig.send(strip(ROWS), CoilStart("B"), strip(ROWS, [(100, 50)]))
        first, second = rig.finish()
    assert (first.verdict, first.coverage) == ("hold", None)
    assert (second.defects, second.coverage) == (1, 1)


def test_defects_that_cannot_be_recorded_hold_the_coil(tmp_path, monkeypatch):
    monkeypatch.setattr(clerk, "for_grading", lambda *_: 1 / 0)
    with running(tmp_path) as rig:
        rig.send(START, strip(ROWS, [(100, 50)]))
        [coil] = rig.finish()
    assert (coil.verdict, coil.gaps["reason"].to_list()) == ("hold", ["recording failed: division by zero"])
