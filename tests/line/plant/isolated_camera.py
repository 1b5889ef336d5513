"""Tests on pylon's camera emulation. test_emulation.py runs them in a network namespace."""

import itertools
import os
import socket
import threading
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from support.lines import running, strip, until
from support.plant import read_outputs, reserved_port, subscriber

from coilsight.line.plant.pixel_formats import LAYOUTS, unpack
from coilsight.line.plant.pylon_source import CameraError
from coilsight.line.plant.settings import PylonSettings

if [name for _, name in socket.if_nameindex()] != ["lo"] or "PYLON_CAMEMU" not in os.environ:
    pytest.skip("needs PYLON_CAMEMU, and a network with only loopback", allow_module_level=True)


def playing(folder, pixels, *features, **source):
    """The settings of an emulated camera that plays a strip over and over, from PNG files."""
    (folder := folder / "frames").mkdir()
    for number, frame in enumerate(np.split(pixels, len(pixels) // 512)):
        Image.fromarray(frame).save(folder / f"{number}.png")
    files = "TestImageSelector=Off", "ImageFileMode=On", f"ImageFilename={folder}"
    pace = "AcquisitionFrameRateEnable=true", "AcquisitionFrameRate=10"
    settings = {"kind": "pylon", "transport": "emulated", "serial": "0815-0001", "line_trigger": "off"}
    return settings | {
        "frame_rows": 512,
        "features": [f"Width={pixels.shape[1]}", *files, *pace, *features],
        **source,
    }


def first_frames(source, count):
    with closing(PylonSettings(**source).open(None)(threading.Event())) as frames:
        return list(itertools.islice(frames, count))


@pytest.mark.parametrize(
    ("pixel_format", "bits"), [("Mono8", 8), ("Mono10", 10), ("Mono12", 12), ("Mono16", 16)]
)
def test_the_files_come_through_in_each_depth(tmp_path, pixel_format, bits):
    pixels = strip(1024, [(600, 50)])
    frames = first_frames(playing(tmp_path, pixels, pixel_format=pixel_format), 2)
    assert np.array_equal(np.vstack([frame.pixels for frame in frames]) >> (bits - 8), pixels)


def test_failed_buffers_have_no_valid_rows(tmp_path):
    frames = first_frames(playing(tmp_path, strip(512), "ForceFailedBufferCount=2", "ForceFailedBuffer"), 3)
    found = [(frame.frame_id, len(frame.pixels), frame.valid_rows) for frame in frames]
    assert found == [(1, 512, 0), (2, 512, 0), (3, 512, None)]


def test_a_features_file_is_loaded(tmp_path):
    (tmp_path / "camera.pfs").write_text("# {05D8C294-F295-4dfb-9D01-096BD04049F4}\nWidth\t96\n")
    source = playing(tmp_path, strip(512), features=[], features_file=tmp_path / "camera.pfs")
    assert first_frames(source, 1)[0].pixels.shape == (512, 96)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"serial": "0815-0009"}, "^0815-0009: No device is available.*properties$"),
        ({"line_trigger": "Line1"}, "refuses TriggerSelector=LineStart"),
        ({"features": ["Widht=3"]}, "has no feature 'Widht'"),
        ({"features": ["Width"]}, "is no command"),
    ],
)
def test_faults_are_named(tmp_path, source, message):
    with pytest.raises(CameraError, match=message):
        first_frames(playing(tmp_path, strip(512), **source), 1)


@pytest.mark.parametrize("name", ["Mono10p", "Mono12p", "Mono10Packed", "Mono12Packed"])
def test_unpacking_agrees_with_pylon(name):
    from pypylon import pylon

    layout = LAYOUTS[name]
    data = np.random.default_rng(0).bytes(4 * 64 // layout.pixels * layout.bytes)
    image, converter = pylon.PylonImage(), pylon.ImageFormatConverter()
    image.AttachBytesObject(data, getattr(pylon, f"PixelType_{name.replace('Packed', 'packed')}"), 64, 4, 0)
    converter.OutputPixelFormat = pylon.PixelType_Mono16
    converter.OutputBitAlignment.Value = "LsbAligned"
    assert np.array_equal(unpack(data, name, 4, 64), converter.Convert(image).GetArray())


def test_a_defect_before_the_camera_reaches_an_opcua_client_and_an_mqtt_subscriber(tmp_path, broker):
    source = playing(tmp_path, strip(4096, [(1500, 50)]), pixel_format="Mono12")
    alarms = {"mill_m": 10_000, "unclassified": "open_stands"}
    with reserved_port() as port, subscriber(broker) as heard:
        url = f"opc.tcp://127.0.0.1:{port}"
        with running(
            tmp_path, [{"source": source}], alarms=alarms, opcua={"url": url}, mqtt={"port": broker.port}
        ):
            shown = until(lambda: (values := read_outputs(url))["alarm_action"] == 3 and values)
            (told, *_) = until(lambda: [each for each in heard("alarms") if each["kind"] == "defect"])
    assert (shown["alarm_id"], shown["ready"], shown["alarm_distance_known"]) == (told["id"], True, True)
    assert all(9000 < distance_m < 10_000 for distance_m in (shown["alarm_distance_m"], told["to_mill_m"]))
    assert (told["action"], told["side"]) == ("open_stands", "top")
    assert (told["from_m"], told["cross_mm"]) == pytest.approx((1.5, 58), abs=0.6, rel=0)
