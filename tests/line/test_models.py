"""The demo line, and switching models."""

from dataclasses import replace

import pytest
from support.lines import ROWS, running, strip, until

from coilsight.errors import InputError
from coilsight.geometry import PixelSize
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.line.demo import PIXEL_SIZE, demo_line
from coilsight.line.line import Line
from coilsight.line.settings import LineSettings
from coilsight.line.sources.protocol import CoilStart
from coilsight.store.store import Store
from coilsight.workflows.inspection_model import InspectionModel


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return demo_line(tmp_path_factory.mktemp("demo"))


def test_the_demo_model_alarms_on_damage_and_keeps_quiet_about_the_rest(demo, tmp_path):
    source = {"kind": "simulator", "speed_m_s": 0, "coil_m": 20, "coils": 1, "frame_rows": 4000}
    camera = {"name": "top", "side": "top", "pixel_mm": 0.5, "source": source}
    alarms = demo.alarms.model_copy(update={"join_m": 0, "blind_s": 600})
    settings = LineSettings.model_validate(
        {"cameras": [camera], "alarms": alarms, "model": demo.model, "spec": demo.spec}
    )
    with Store(tmp_path / "line.db") as store:
        with Line(settings, store) as line:
            assert line.wait(90)
        raised = [alarm for alarm in store.alarms.search(limit=None) if alarm["kind"] == "defect"]
        [coil] = store.coils.search()
        candidates = store.defects.table(coil["key"], discarded=True)
        assert store.coils.get(coil["key"])["verdicts"][0]["model"] == line.model_id
        assert len(store.defects.pictured(coil["key"])) == candidates.height
    truth = settings.cameras[0].source.strip(1001, PIXEL_SIZE).truth(40_000).iter_rows(named=True)
    marks = [mark for mark in truth if mark["side"] != "bottom"]

    def shows(alarm, mark):
        return (
            alarm["from_m"] <= mark["down_m"] <= alarm["to_m"]
            and abs(alarm["cross_mm"] - mark["cross_mm"]) < 15
        )

    damaging = [mark for mark in marks if mark["class"] in ("pinch_mark", "hole")]
    severe = damaging + [mark for mark in marks if mark["class"] in ("fold", "skin_lamination")]
    assert damaging
    assert all(any(shows(alarm, mark) for alarm in raised) for mark in damaging)
    assert sum(not any(shows(alarm, mark) for mark in severe) for alarm in raised) <= 0.2 * len(raised)
    assert 50 <= candidates["discarded"].sum() <= 120
    assert coil["verdict"] == "fail"
    stored = set(candidates.select("class", candidates["confidence"].round(9)).rows())
    assert {(alarm["class_name"], round(alarm["confidence"], 9)) for alarm in raised} <= stored


def test_models_switch_without_losing_a_row(demo, tmp_path):
    model, spotted = InspectionModel.load(demo.model), strip(ROWS, [(500, 50)])
    with running(tmp_path, [{"pixel_mm": 0.5}]) as rig:
        rig.send(CoilStart("A"), spotted)
        until(rig.alarms)
        rig.line.use_model(model, "first")
        rig.send(spotted, CoilStart("B"), spotted)
        until(lambda: rig.coils)
        rig.line.use_model(replace(model, detector=EdgeDetector(threshold=100)), "dull")
        with pytest.raises(InputError, match="trained at"):
            rig.line.use_model(replace(model, pixel_size=PixelSize(1, 1)), "coarse")
        assert rig.line.model_name == "dull"
        rig.send(spotted, CoilStart("C"), spotted)
        coils = rig.finish()
        found = [
            rig.store.defects.table(coil.key, discarded=True)["class"].is_null().to_list() for coil in coils
        ]
    assert found == [[True, False], [False, False], []]
    assert [(coil.model, coil.coverage) for coil in rig.coils] == [("first", 1), ("first", 1), ("dull", 1)]
