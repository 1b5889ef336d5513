import time

import numpy as np
import pytest
from support.lines import ROWS, frames, running, spans, strip, until

from coilsight.errors import InputError
from coilsight.line import alarms as board
from coilsight.line.actions import Suspect, action_for
from coilsight.line.settings import AlarmSettings
from coilsight.line.sources.protocol import CoilStart

START = CoilStart("A", 0.0)
TWO_SIDES = [{}, {"side": "bottom"}]


@pytest.mark.parametrize(
    ("name", "length_mm", "area_mm2", "contrast", "action"),
    [
        ("Hole ", 1, 1, 0.1, "open_stands"),
        ("stain", 900, 9000, 0.9, None),
        ("fold", 5, 9, 0.2, None),
        ("fold", 20, 9, 0.2, "note"),
        ("fold", 80, 9, 0.2, "open_stands"),
        ("never listed", 1, 1, 0.01, "slow_down"),
        (None, 3, 9, 0.5, None),
        (None, 30, 900, 0.02, None),
        (None, 15, 150, 0.2, "slow_down"),
        (None, 30, 900, 0.5, "open_stands"),
    ],
)
def test_class_and_severity_choose_the_action(name, length_mm, area_mm2, contrast, action):
    fold = [{"action": "open_stands", "length_mm": 50}, {"action": "note", "length_mm": 10}]
    settings = AlarmSettings.model_validate(
        {"actions": {"HOLE": "open_stands", "stain": "ignore", "fold": fold}}
    )
    suspect = Suspect(name, name and 0.9, 0, 1, 0.0, 0.0, length_mm, 1.0, area_mm2, contrast)
    assert action_for(suspect, settings) == action


def test_an_alarm_counts_down_to_the_mill_and_clears_beyond_it(tmp_path):
    sent = frames(strip(12 * ROWS, [(500, 50)]))
    with running(tmp_path, alarms={"mill_m": 10}) as rig:
        rig.line.signals.set_speed(0)
        rig.send(START, *sent[:2])
        [alarm] = until(rig.alarms)
        assert (alarm.action, alarm.coil, alarm.side, alarm.cross_mm) == ("slow_down", "A", "top", 58)
        assert (alarm.to_mill_m, alarm.to_mill_s) == (8.45, None)
        assert alarm.crop.pixels.min() == 60
        rig.line.signals.set_speed(2)
        [alarm] = rig.alarms()
        assert alarm.to_mill_s == pytest.approx(alarm.to_mill_m / 2, abs=0.01)
        rig.send(*sent[2:])
        until(lambda: not rig.alarms())
        assert alarm.id in [each.id for each in rig.line.alarms()], "it lingers until it is acknowledged"
        assert rig.line.acknowledge(alarm.id, "Operator 1")
        until(lambda: alarm.id not in [each.id for each in rig.line.alarms()])
        rig.finish()
        [stored] = [each for each in rig.store.alarms.search() if each["kind"] == "defect"]
    assert (stored["acknowledged_by"], stored["picture"]) == ("Operator 1", True)
    assert [each.revision for each in rig.heard if each.id == alarm.id] == [1, 2, 3]


@pytest.mark.parametrize("row", [900, ROWS - 16])
def test_a_defect_in_the_last_rows_before_a_stop_alarms_once(tmp_path, row):
    sent = frames(strip(2 * ROWS, [(row, 50)]))
    with running(tmp_path) as rig:
        rig.send(START, sent[0])
        [alarm] = until(rig.alarms)
        rig.send(sent[1])
        [coil] = rig.finish()
    assert {each.id for each in rig.heard if each.kind == "defect"} == {alarm.id}
    assert (coil.defects, rig.alarms()[0].defects) == (1, 1)


def test_a_long_scratch_alarms_before_it_ends_and_only_once(tmp_path):
    pixels = strip(51_000)
    pixels[500:50_500, 90] = 70
    sent = frames(pixels)
    with running(tmp_path, alarms={"mill_m": 200, "unclassified": "slow_down"}) as rig:
        rig.send(START, *sent[:6])
        [alarm] = until(rig.alarms)
        rig.line.acknowledge(alarm.id, "Operator 1")
        rig.send(*sent[6:])
        [coil] = rig.finish()
    [whole] = rig.alarms()
    assert (whole.id, whole.from_m, whole.to_m) == (alarm.id, 0.499, 50.501)
    assert coil.table["length_mm"].to_list() == [50_002]


def test_near_defects_are_one_event_and_distant_ones_are_not(tmp_path):
    with running(tmp_path, TWO_SIDES) as rig:
        rig.send(START, *frames(strip(6000, [(100, 20), (1500, 25), (1500, 150), (5000, 20)])))
        rig.send(START, *frames(strip(6000, [(100, 20)])), camera="bottom")
        rig.finish()
    events = sorted((alarm.side, round(alarm.from_m, 1), alarm.defects) for alarm in rig.alarms())
    assert events == [("bottom", 0.1, 1), ("top", 0.1, 2), ("top", 1.5, 1), ("top", 5.0, 1)]


def test_a_hole_that_three_cameras_see_is_one_event(tmp_path):
    backlit = np.full((2048, 192), 6, np.uint8)
    backlit[500:516, 50:66] = 250
    with running(
        tmp_path, [{"side": "backlit"}, *TWO_SIDES], alarms={"actions": {"hole": "open_stands"}}
    ) as rig:
        rig.send(START, backlit, camera="backlit")
        until(rig.alarms)
        for camera in ("top", "bottom"):
            rig.send(START, strip(2048, [(500, 50)]), camera=camera)
        [coil] = rig.finish()
    [alarm] = rig.alarms()
    assert (alarm.class_name, alarm.action, alarm.side, alarm.defects) == ("hole", "open_stands", "both", 1)
    assert sorted(coil.table["side"]) == ["both", "bottom", "top"]


def test_an_event_that_grows_worse_after_its_acknowledgement_alarms_again(tmp_path):
    with running(tmp_path, alarms={"mill_m": 100}) as rig:
        rig.send(START, strip(ROWS, [(500, 50)]))
        [first] = until(rig.alarms)
        rig.line.acknowledge(first.id, "Operator 1")
        rig.send(strip(ROWS, [(100, 50)], size=40))
        rig.finish()
    [second] = rig.alarms()
    assert (second.action, second.acknowledged_by, second.from_m) == ("open_stands", None, first.from_m)
    assert second.id != first.id


def test_acknowledging_needs_a_known_alarm_and_a_name(tmp_path):
    with running(tmp_path) as rig:
        with pytest.raises(InputError, match="no alarm"):
            rig.line.acknowledge("nothing", "Operator 1")
        with pytest.raises(InputError, match="name"):
            rig.line.acknowledge("nothing", " ")


def test_a_crowd_of_milder_alarms_hides_no_drastic_one_though_it_is_acknowledged(tmp_path, monkeypatch):
    monkeypatch.setattr(board, "MAX_OPEN", 110)
    steps = [{"action": "open_stands", "area_mm2": 1000}, {"action": "slow_down"}]
    crowd = [(row, col) for row in range(50, 4000, 100) for col in (20, 90, 160)]
    with running(tmp_path, spec=None, alarms={"mill_m": 100, "join_m": 0, "unclassified": steps}) as rig:
        rig.send(START, strip(2 * ROWS, [(300, 50), (700, 50)], size=40))
        near, far = until(lambda: len(found := rig.alarms()) == 2 and found)
        for alarm in (near, far):
            rig.line.acknowledge(alarm.id, "Operator 1")
        rig.send(strip(5 * ROWS, crowd))
        until(lambda: rig.line.status()["alarms_raised"] == 122 and len(rig.line.alarms(None)) == 110)
        active = rig.line.active_alarm()
    assert (active.id, active.action, active.to_mill_m) == (near.id, "open_stands", 93.13)


def test_notes_come_after_an_acknowledged_call_for_action(tmp_path):
    with running(tmp_path, spec=None, alarms={"mill_m": 100}) as rig:
        rig.send(START, strip(ROWS, [(500, 50)]))
        rig.line.acknowledge(until(rig.alarms)[0].id, "Operator 1")
        rig.send(strip(ROWS, [(500, 150)], size=6))
        rig.finish()
    assert [alarm.action for alarm in rig.alarms()] == ["slow_down", "note"]


def test_a_defect_never_joins_an_alarm_that_has_passed_the_mill(tmp_path):
    sent = frames(strip(6 * ROWS, [(500, 50), (5500, 50)]))
    with running(tmp_path, alarms={"mill_m": 3, "join_m": 10}) as rig:
        rig.send(START, *sent[:4])
        until(lambda: any(alarm.kind == "defect" and alarm.cleared_at for alarm in rig.heard))
        rig.send(*sent[4:])
        rig.finish()
    assert [round(alarm.from_m, 1) for alarm in rig.alarms()] == [5.5]


def test_strip_that_runs_on_without_a_coil_alarms(tmp_path):
    with running(tmp_path, weld_within_m=2) as rig:
        rig.send(START, strip(ROWS))
        rig.line.end_coil()
        rig.send(strip(3 * ROWS))
        [alarm] = until(lambda: rig.alarms("coil_id"))
        assert (alarm.action, "nothing is inspected" in alarm.message) == ("slow_down", True)
        rig.line.begin_coil()
        until(lambda: not rig.alarms("coil_id"))


def test_a_silent_camera_is_blind_only_while_the_strip_moves(tmp_path):
    with running(tmp_path, alarms={"blind_s": 0.1}, stale_s=600) as rig:
        rig.line.signals.set_speed(0)
        rig.send(START, strip(ROWS))
        time.sleep(0.6)
        assert not rig.heard
        rig.line.signals.set_speed(20)
        [alarm] = until(lambda: rig.alarms("blind"))
        assert (alarm.camera, alarm.action) == ("top", "slow_down")
        assert rig.line.status()["cameras"][0]["blind"]
        rig.line.end_coil()
        [coil] = until(lambda: rig.coils)
    assert coil.verdict == "hold"
    assert coil.coverage == pytest.approx(1.024 / coil.length_m, abs=1e-3)


def test_another_cameras_frames_show_that_the_strip_moves(tmp_path):
    sent = frames(strip(10 * ROWS))
    with running(tmp_path, TWO_SIDES, alarms={"blind_s": 0.1}) as rig:
        rig.send(START, sent[0], camera="bottom")
        rig.send(START, *sent[:5], CoilStart("B"), *sent[5:])
        assert [alarm.camera for alarm in until(lambda: rig.alarms("blind"))] == ["bottom"]
        until(lambda: rig.coils)
        rig.send(*sent[4:], camera="bottom")
        first, second = rig.finish()
    assert (spans(first), first.coverage) == ([(1.024, 5.12, "camera silent")], 0.2)
    assert (spans(second), second.length_m, second.verdict) == ([], 5.12, "pass")


def test_a_camera_that_sees_only_black_is_blind(tmp_path):
    with running(tmp_path) as rig:
        rig.send(START, strip(ROWS), np.zeros((3 * ROWS, 192), np.uint8))
        assert until(lambda: rig.alarms("blind"))[0].message == "Camera top is blind: dark"


def test_a_running_coil_that_breaks_its_specification_warns_once(tmp_path):
    with running(tmp_path) as rig:
        rig.send(START, strip(ROWS, [(500, 50)]))
        [warning] = until(lambda: rig.alarms("spec"))
        assert warning.message.startswith("Coil A breaks No spots. Spots:")
        assert not rig.coils
        rig.send(strip(ROWS, [(500, 120)]))
        rig.finish()
    assert not rig.alarms("spec")
    assert {alarm.id for alarm in rig.heard if alarm.kind == "spec"} == {warning.id}


def test_a_roll_mark_warns_while_the_coil_runs_and_its_marks_then_make_one_event(tmp_path):
    sent = frames(strip(45 * ROWS, [(row, 80) for row in range(2000, 45_000, 2827)]))
    with running(tmp_path, spec=None) as rig:
        rig.send(START, *sent[:26])
        [warning] = until(lambda: rig.alarms("roll"))
        until(lambda: rig.line.status()["coil"]["defects"] == 9)
        assert "every 2827 mm on the top from 2.0 m on" in warning.message
        assert "a roll of 900 mm" in warning.message
        rig.send(*sent[26:])
        [coil] = rig.finish()
        [train] = rig.store.coils.get(coil.key)["rolls"]
    assert (coil.defects, train["marks"], coil.verdict) == (16, 16, None)
    assert len(rig.alarms()) == 9


def test_a_listener_that_fails_or_hangs_holds_up_nothing(tmp_path):
    with running(tmp_path) as rig:
        rig.line.on_alarm(lambda alarm: 1 / 0)
        rig.line.on_alarm(lambda alarm: until(lambda: rig.coils))
        rig.send(START, strip(4 * ROWS, [(500, 50), (3500, 50)]))
        rig.finish()
    assert len([alarm for alarm in rig.heard if alarm.kind == "defect"]) == 2
