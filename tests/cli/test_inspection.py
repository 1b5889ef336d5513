import json
import re
import subprocess
import sys

import numpy as np
import pytest
from support.spots import save, save_frames, spot_model, spotted, strip

from coilsight.workflows import doctor


def test_inspect_prints_json_and_writes_a_report_that_stands_alone(cli, tmp_path):
    (save_frames(tmp_path / "in", spotted()) / "3.png").unlink()
    spot_model().save(tmp_path / "m")
    options = ["--coil", "<script>", "--pixel-mm", "0.5,0.5", "--model", tmp_path / "m", "--json"]
    run = cli("inspect", tmp_path / "in", "-o", tmp_path / "out", *options)
    summary = json.loads(run.out)
    assert (run.code, summary["gaps"], set(summary["classes"])) == (0, 1, {"pit", "scale"})
    assert f"warning: 1 frame lost before {tmp_path / 'in' / '4.png'}" in run.err
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in page and "coil &lt;script&gt;" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert set(re.findall(r'href="#(.*?)"', page)) == set(re.findall(r'<figure id="(.*?)"', page)) != set()
    for part in ("Coil map", 'class="gap"', "Defects by class", "Gallery", "Original", "Edges", "Regions"):
        assert part in page


def test_a_black_image_is_reported_as_unseen(cli, tmp_path):
    run = cli("inspect", save(tmp_path / "a.png", np.zeros((64, 64), np.uint8)), "-o", tmp_path / "out")
    assert run.code == 0 and run.out.startswith("1 coil, 0 defects, 1 gap")
    assert "100% of a was not inspected (dark)" in run.err
    page = (tmp_path / "out" / "report.html").read_text()
    assert "100% not inspected" in page and "nothing found" not in page


@pytest.mark.parametrize(("side", "defects"), [("", 0), ("Top=", 0), ("bottom=", 1)])
def test_a_calibration_image_serves_its_own_side_or_all(cli, tmp_path, side, defects):
    weak_column = (strip() * np.where(np.arange(256) == 100, 0.7, 1)).astype(np.uint8)
    frame, blank = (save(tmp_path / name, weak_column) for name in ("a.png", "blank.png"))
    run = cli("inspect", frame, "-o", tmp_path / "out", "--calibration", f"{side}{blank}", "--json")
    assert json.loads(run.out)["defects"] == defects


def test_bad_input_exits_with_one_line(cli, tmp_path):
    run = cli("inspect", tmp_path / "absent", "-o", tmp_path / "out")
    assert (run.code, run.err) == (2, f"error: {tmp_path / 'absent'} does not exist\n")


def test_inspecting_loads_no_training_or_plotting_library(tmp_path):
    spot_model().save(tmp_path / "m")
    program = (
        "import sys, coilsight; coilsight.inspect(*sys.argv[1:3], model=sys.argv[3]);"
        "print(*{'torch', 'sklearn', 'lightgbm', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    arguments = save(tmp_path / "a.png", strip(spots=[(50, 50)])), tmp_path / "out", tmp_path / "m"
    assert subprocess.check_output([sys.executable, "-c", program, *arguments], text=True).strip() == ""


def test_doctor_passes_here_and_names_a_part_that_fails(cli, monkeypatch):
    run = cli("doctor", "--json")
    assert run.code == 0 and json.loads(run.out)["libraries"]["numpy"] == np.__version__

    def broken(module):
        raise OSError("libgomp.so.1: cannot open shared object file")

    monkeypatch.setattr(doctor, "import_module", broken)
    run = cli("doctor")
    assert run.code == 1 and re.search(r"FAILED +train classifiers +libgomp", run.out)
