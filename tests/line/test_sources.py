"""The TOML file, and the sources that it can name."""

import io
import os

import numpy as np
import pytest
from PIL import Image
from support.lines import ROWS, running, spans, strip, until

import coilsight
from coilsight.errors import InputError
from coilsight.geometry import PixelSize
from coilsight.line.line import Line
from coilsight.line.settings import read_line
from coilsight.line.sources.folder import Watch
from coilsight.store.store import Store

CAMERA = '[[cameras]]\nname = "a"\nside = "top"\npixel_mm = 1\n'
SIMULATED = CAMERA + 'source = { kind = "simulator" }\n'


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png(pixels))


def test_the_example_is_valid_and_its_paths_lie_beside_it(examples):
    settings = read_line(examples / "line.toml")
    assert [camera.side for camera in settings.cameras] == ["top", "bottom", "both"]
    assert settings.spec.parent == examples
    assert settings.spec.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'cameras' is missing"),
        ("speed = 3\n" + SIMULATED, "unknown key 'speed'"),
        (SIMULATED + SIMULATED, "two cameras are named 'a'"),
        (SIMULATED + SIMULATED.replace('"a"', '"b"'), "each need their own cross_mm"),
        (SIMULATED.replace("= 1", "= 0"), "above 0 mm"),
        (SIMULATED.replace("top", "left"), "not 'left'"),
        (SIMULATED.replace("simulator", "webcam"), "webcam"),
        (SIMULATED.replace(" }", ", width_px = 3 }"), "width_px must be from 64"),
        (SIMULATED + '[alarms.actions]\nhole = "panic"', "panic"),
        (SIMULATED + '[alarms.actions]\nhole = "note"\nHole = "note"', "listed twice"),
        (SIMULATED + "offset_m = 9\n[alarms]\nmill_m = 5", "must lie beyond"),
        ('model = "absent.model"\n' + SIMULATED, "absent.model"),
        (CAMERA, "needs a source"),
        (CAMERA + 'source = { kind = "folder", path = "absent" }', "absent is not a folder"),
        (CAMERA + 'source = { kind = "replay", path = "absent" }', "absent does not exist"),
        (CAMERA + 'source = { kind = "python", file = "absent.py" }', "cannot run"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(tmp_path, text, message):
    (tmp_path / "line.toml").write_text(text)
    with Store(tmp_path / "line.db") as store, pytest.raises(InputError, match=message) as refusal:
        Line(read_line(tmp_path / "line.toml"), store)
    assert "\n" not in str(refusal.value)


def test_the_simulators_coils_hold_its_marks(tmp_path):
    source = {
        "kind": "simulator",
        "speed_m_s": 0,
        "width_px": 512,
        "coil_m": 2.5,
        "coils": 2,
        "marks_per_mpx": 12,
    }
    cameras = [{"source": source}, {"side": "bottom", "offset_m": 1.5, "source": source}]
    with running(tmp_path, cameras) as rig:
        coils = rig.finish()
    assert [(coil.coil, coil.length_m, coil.coverage) for coil in coils] == [
        ("C1001", 2.5, 1),
        ("C1002", 2.5, 1),
    ]
    truth = rig.line.settings.cameras[0].source.strip(1002, PixelSize(1, 1)).truth(2500)
    found = coils[1].table.select("side", "down_m", "cross_mm").rows()
    hits = [
        any(side in (at, "both") and abs(down - m) < 0.03 and abs(cross - mm) < 15 for at, m, mm in found)
        for side, down, cross in truth.select("side", "down_m", "cross_mm").rows()
    ]
    assert len(hits) > 15
    assert np.mean(hits) > 0.85


def test_a_replayed_archive_gives_what_inspect_gives(tmp_path):
    archive = tmp_path / "archive"
    for coil, side, numbers in (
        ("007", "top", (1, 2, 4)),
        ("007", "bottom", (1, 2, 3)),
        ("8", "top", (1, 2)),
    ):
        for number in numbers:
            save(archive / coil / side / f"{number}.png", strip(600, [(100 * number, 30 * number)]))
    source = {"kind": "replay", "path": archive, "frame_rows": 250}
    with running(tmp_path, [{"source": source}, {"side": "bottom", "source": source}]) as rig:
        first, second = rig.finish()
    with pytest.warns(UserWarning, match="1 frame lost"):
        expected = coilsight.inspect(archive, archive=True, pixel_size=1)
    columns = ["coil", "side", "row", "col", "down_m", "cross_mm"]
    assert sorted(first.table.select(columns).rows() + second.table.select(columns).rows()) == sorted(
        expected.defects.select(columns).rows()
    )
    assert [span[:2] for span in spans(first)] == [(1.2, 1.8), (1.8, 2.4)]
    assert spans(first)[0][2].startswith("1 frame lost before")
    assert (spans(second), second.coverage) == ([(0, 1.2, "not recorded")], 0)


def test_a_replay_keeps_its_speed_and_loops(tmp_path):
    save(tmp_path / "strip.png", strip(ROWS))
    source = {"kind": "replay", "path": tmp_path / "strip.png", "coil": "A", "speed_m_s": 4, "loop": True}
    with running(tmp_path, [{"source": source}]) as rig:
        until(lambda: len(rig.coils) > 2)
    first, _, third, *_ = rig.coils
    assert (first.coil, third.coil, third.verdict) == ("A", "A-3", "pass")
    assert (third.started_at - first.started_at).total_seconds() > 0.25


def test_a_watched_folder(tmp_path):
    root = tmp_path / "Bänder"
    save(root / "old" / "1.png", strip(ROWS, [(500, 50)]))

    def frames_taken():
        [camera] = rig.line.status()["cameras"]
        return camera["frames"] + camera["lost_frames"]

    with running(tmp_path, [{"source": {"kind": "folder", "path": root, "settle_s": 600}}]) as rig:
        save(root / "A" / "f_9.png", strip(ROWS))
        (root / "A" / "Thumbs.db").write_text("x")
        until(frames_taken)
        data = png(strip(ROWS, [(500, 50)]))
        with (root / "A" / "f_10.png").open("wb", buffering=0) as slow:
            slow.write(data[:5000])
            assert not rig.line.wait(0.2)
            slow.write(data[5000:])
        save(root / "A" / "f_12.png", strip(ROWS))
        (root / "A" / "f_13.png").write_bytes(data[:5000])
        os.utime(root / "A" / "f_13.png", (0, 0))
        until(lambda: frames_taken() == 5)
        save(root / "B" / "1_7000mm.png", strip(ROWS))
        save(root / "B" / "2_9000mm.png", strip(ROWS, [(500, 50)]))
        until(lambda: len(rig.alarms()) == 2)
        rig.line.stop()
        first, second = rig.stored()
    assert (first.coil, first.table["down_m"].to_list()) == ("A", [1.532])
    assert spans(first)[0] == (2.048, 3.072, "lost frames")
    assert "f_13.png" in spans(first)[1][2]
    assert (second.coil, second.table["down_m"].to_list()) == ("B", [2.508])


def test_a_folders_coil_cannot_pass_without_its_head_or_with_a_file_that_comes_too_late(tmp_path):
    root = tmp_path / "frames"
    save(root / "A" / "1.png", strip(ROWS))
    with running(tmp_path, [{"source": {"kind": "folder", "path": root}}]) as rig:
        for name in ("A/2.png", "B/1.png", "C/1.png"):
            save(root / name, strip(ROWS))
        until(lambda: len(rig.coils) == 2)
        assert [coil.verdict for coil in rig.coils] == ["hold", "pass"]
        save(root / "B" / "2.png", strip(ROWS, [(500, 50)]))
        until(lambda: rig.stored()[1].verdict == "hold")
        assert rig.line.status()["coil"]["coil"] == "C"
        assert [spans(coil) for coil in rig.stored()] == [
            [(None, 0, "inspection began within the coil")],
            [(1.024, None, "a frame came after the coil had ended")],
        ]


def test_a_watch_reports_each_image_once_and_outlives_tidying(tmp_path):
    save(tmp_path / "A" / "1.png", strip(8))
    watch = Watch(tmp_path, existing=True)
    assert watch.new_files() == [tmp_path / "A" / "1.png"]
    (tmp_path / "A" / "1.png").unlink()
    (tmp_path / "A").rmdir()
    for name in ("10.png", "2.png"):
        save(tmp_path / name, strip(8))
    assert [path.name for path in watch.new_files()] == ["2.png", "10.png"]
    assert watch.new_files() == []


def test_a_source_of_a_few_lines_can_be_named_in_the_file(tmp_path):
    (tmp_path / "camera.py").write_text(
        "import numpy as np\ndef frames(stop, rows):\n    yield np.full((rows, 128), 90, np.uint8)\n"
    )
    source = {"kind": "python", "file": tmp_path / "camera.py", "options": {"rows": 700}}
    with running(tmp_path, [{"source": source}]) as rig:
        assert rig.finish()[0].length_m == 0.7
