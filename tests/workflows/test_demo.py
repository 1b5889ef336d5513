import json

from coilsight import read_table
from coilsight.workflows import demo


def test_the_demo_ends_with_grades_and_an_allocation_and_can_run_again(cli, tmp_path, monkeypatch):
    for name, small in {"_COILS": 3, "_LENGTH_M": 1.6, "_TRAINING_IMAGES": 8}.items():
        monkeypatch.setattr(demo, name, small)
    first = cli("demo", "-o", tmp_path, "--threads", 1)
    assert first.code == 0 and "grades.html" in first.out
    verdicts = read_table(tmp_path / "verdicts.csv")
    assert verdicts["coil"].to_list() == ["C1001", "C1002", "C1003"] and verdicts["verdict"][2] != "pass"
    orders = read_table(tmp_path / "allocation.csv").sort("coil")["order"]
    assert orders[2] is None and orders.null_count() < 3
    defects = (tmp_path / "defects.csv").read_text()

    again = json.loads(cli("demo", "-o", tmp_path, "--json").out)
    assert again["inspection"]["gaps"] == 1 and again["inspection"]["defects"] > 0
    assert (tmp_path / "defects.csv").read_text() == defects


def test_the_demo_leaves_other_results_alone(cli, tmp_path):
    (tmp_path / "defects.csv").write_text("mine")
    run = cli("demo", "-o", tmp_path)
    assert run.code == 2 and "give a new folder" in run.err
    assert (tmp_path / "defects.csv").read_text() == "mine"


def test_a_folder_that_only_resembles_a_demo_is_left_alone(cli, tmp_path):
    (tmp_path / "simulated").mkdir()
    (tmp_path / "README.txt").write_text("mine")
    assert cli("demo", "-o", tmp_path).code == 2
    assert (tmp_path / "README.txt").read_text() == "mine"
