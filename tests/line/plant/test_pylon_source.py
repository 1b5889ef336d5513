import threading
from contextlib import contextmanager

import numpy as np
import pytest
from support.fake_pylon import CHUNKS, COMMON, SHAFT_ENCODER, FakeCamera
from support.lines import running, spans, strip, until

from coilsight.line.plant.pylon_source import CameraError
from coilsight.line.plant.settings import PylonSettings

SOURCE = {"kind": "pylon", "address": "127.0.0.2", "line_trigger": "Line1", "frame_rows": 500}
COUNTED = {"line_trigger": "Encoder1", "encoder": {"chunk": "ShaftEncoderCounter", "ticks_per_row": 4}}
NO_ID = 2**64 - 1


@pytest.fixture
def camera(monkeypatch):
    return FakeCamera(monkeypatch)


@contextmanager
def inspecting(folder, **source):
    """A line with one whole coil, which ends with the block."""
    with running(folder, [{"source": SOURCE | source}]) as rig:
        rig.line.begin_coil("C1")
        yield rig
        rig.line.end_coil()
        until(lambda: rig.coils)
        rig.line.stop()
        (rig.coil,) = rig.stored()


def connect(**source):
    stop = threading.Event()
    stop.set()
    return list(PylonSettings(**SOURCE | source).open(None)(stop))


def test_trigger_and_encoder_are_set_in_the_standard_names(camera):
    connect(**COUNTED, pixel_format="Mono12p", features=["Gain = 3"], buffers=40)
    assert camera.asked_for == ["127.0.0.2"]
    assert " ".join(f"{name}={value}" for name, value in camera.applied) == (
        "Gain=3 PixelFormat=Mono12p Height=500 EncoderSourceA=Line1 EncoderSourceB=Line2 "
        "EncoderOutputMode=PositionUp ChunkModeActive=true ChunkSelector=ShaftEncoderCounter ChunkEnable=true "
        "TriggerSelector=LineStart TriggerSource=Encoder1 TriggerMode=On"
    )
    assert (camera.MaxNumBuffer.Value, camera.devices, camera.layers) == (40, 0, 0)


def test_an_older_camera_gets_its_own_names(monkeypatch):
    camera = FakeCamera(monkeypatch, COMMON | CHUNKS | SHAFT_ENCODER)
    connect(line_trigger="ShaftEncoderModuleOut", encoder={"a": "Line2", "b": "Line3"})
    assert [value for name, value in camera.applied if name.startswith("Shaft")] == [
        *("PhaseA", "Line2", "PhaseB", "Line3", "ForwardOnly")
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"features": ["Gian=3"]}, "has no feature 'Gian'$"),
        ({"features": ["Gain=999"]}, r"refuses Gain=999: Value = 999 is above Max = 36.$"),
        ({"features": ["Gain"]}, "write Gain=VALUE"),
        ({"serial": "1"}, "has the serial 40001234, not 1"),
    ],
)
def test_what_the_camera_refuses_is_named_and_the_camera_released(camera, source, message):
    with pytest.raises(CameraError, match=message):
        connect(**source)
    assert (camera.devices, camera.layers) == (0, 0)


def test_lost_and_incomplete_buffers_are_gaps_and_later_defects_keep_their_place(camera, tmp_path):
    pixels = strip(4500, [(1600, 50), (4100, 90)]).astype(np.uint16) * 16
    blocks = {0: 65532, 1: 65533, 3: 65535, 4: 1, 5: NO_ID, 7: 4, 8: 5}
    with inspecting(tmp_path, pixel_format="Mono12Packed") as rig:
        for frame, block in blocks.items():
            camera.send(block, pixels[frame * 500 :][:500], whole=frame not in (3, 5))
    assert rig.line.settings.cameras[0].bits == 12
    assert rig.coil.table["down_m"].to_list() == pytest.approx([4.108], abs=0.003)
    unseen = {half for start, end, _ in spans(rig.coil) for half in range(round(2 * start), round(2 * end))}
    assert unseen == {2, 3, 5, 6}
    assert rig.coil.length_m == 4.5
    assert rig.line.status()["cameras"][0]["lost_frames"] == 4


def test_a_camera_that_does_not_count_loses_nothing(camera, tmp_path):
    with inspecting(tmp_path) as rig:
        for seed in range(3):
            camera.send(0, strip(500, seed=seed))
    assert (rig.coil.verdict, rig.coil.length_m, spans(rig.coil)) == ("pass", 1.5, [])


def test_the_encoder_shows_missed_triggers_across_its_wrap_and_a_lost_frame(camera, tmp_path):
    pixels = strip(3300, [(2900, 90)])
    with inspecting(tmp_path, **COUNTED) as rig:
        for block, row, jitter in [(1, 0, 0), (2, 500, 3), (4, 1500, -3), (5, 2300, 0), (6, 2800, 1)]:
            camera.send(block, pixels[row:][:500], ticks=(30_000 + 4 * row + jitter) % 32768)
    assert spans(rig.coil) == [(1.0, 1.5, "lost frames"), (2.0, 2.3, "line triggers were missed")]
    assert rig.coil.table["down_m"].to_list() == pytest.approx([2.908], abs=0.003)


def test_a_camera_that_opens_late_joins_where_the_strip_is(camera, tmp_path):
    with running(tmp_path, [{}, {"side": "bottom", "source": SOURCE}]) as rig:
        rig.line.begin_coil("C1")
        rig.send(strip(3000))
        camera.send(1, strip(500, [(200, 50)]))
        rig.line.end_coil()
        until(lambda: rig.coils)
        rig.line.stop()
        (coil,) = rig.stored()
    assert coil.table["down_m"].to_list() == pytest.approx([2.708], abs=0.003)
    assert spans(coil) == [(0.0, 2.5, "lost frames")]


def test_an_unplugged_camera_is_blind_until_it_is_back_and_the_coil_is_held(camera, tmp_path):
    with inspecting(tmp_path) as rig:
        camera.send(65_000, strip(500))
        camera.plugged = False
        (alarm,) = until(lambda: rig.alarms("blind"))
        assert "127.0.0.2" in alarm.message
        until(lambda: not camera.devices)
        camera.plugged = True
        camera.send(1, strip(500, seed=1))
        assert ("TriggerMode", "On") in camera.applied
    assert (rig.coil.verdict, rig.coil.coverage) == ("hold", None)
    assert rig.coil.length_m < 2  # The counter's new start is not taken for a wrap after 535 lost frames.
