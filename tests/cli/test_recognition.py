import json
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
from support.feature_tables import FEATURES, RANKED, defects

import coilsight
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.io.costs import write_starter
from coilsight.io.tables import read_table, write_table
from coilsight.workflows.inspection_model import InspectionModel

HOSTILE = "<script>$\\x$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Training and new rows, ranked costs, and a model."""
    folder = tmp_path_factory.mktemp("tables")
    write_table(defects().with_row_index("defect"), folder / "train.csv")
    write_table(defects(seed=1), folder / "new.csv")
    write_starter(["hole", "dust", "sliver", "stain"], folder / "costs.toml")
    coilsight.train(folder / "train.csv", folder / "m.model", label="truth", costs=folder / "costs.toml")
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_train_prints_the_trade_off_and_leaves_ids_out(cli, tmp_path):
    command = ("train", "train.csv", "--label", "TRUTH", "--costs", "costs.toml", "--method", "knn")
    out = cli(*command, "--false-alarms", "0.07", "-o", tmp_path / "m").out
    for expected in (
        "each 'coil' whole",
        "Not used as features: defect",
        "budget 7% (chosen)",
        "alarms are false",
    ):
        assert expected in out
    summary = json.loads(cli(*command, "--ignore", "Noise", "-o", tmp_path / "m", "--json").out)
    assert summary["features"] == ["area", "contrast"]
    assert summary["out_of_fold"]["false_alarms"] <= summary["budget"] < 1


def test_a_new_process_decides_the_same_without_the_training_libraries(tmp_path):
    write_table(read_table("new.csv")[["noise", "coil", "contrast", "area"]], tmp_path / "reordered.csv")
    code = (
        "import sys, coilsight; coilsight.classify(sys.argv[1], 'm.model', sys.argv[2]);"
        "print({'sklearn', 'lightgbm'} & set(sys.modules))"
    )
    arguments = [sys.executable, "-c", code, tmp_path / "reordered.csv", tmp_path / "out.csv"]
    assert subprocess.check_output(arguments, text=True).strip() == "set()"
    here, there = coilsight.classify("new.csv", "m.model"), read_table(tmp_path / "out.csv")
    assert there.equals(here[there.columns])


def test_classify_keeps_rows_and_earlier_answers(cli, tmp_path):
    assert cli("classify", "new.csv", "--model", "m.model", "-o", tmp_path / "a.csv").code == 0
    cli(
        "classify",
        tmp_path / "a.csv",
        "--model",
        "m.model",
        "--false-alarms",
        0,
        "-o",
        tmp_path / "b.parquet",
    )
    new, first, second = map(read_table, ("new.csv", tmp_path / "a.csv", tmp_path / "b.parquet"))
    assert first.columns == [*new.columns, "class", "confidence", "p_dust", "p_hole", "p_sliver", "p_stain"]
    assert first[new.columns].equals(new)
    assert second["input_class"].equals(first["class"])
    assert (second["class"] == "stain").sum() > (first["class"] == "stain").sum()


def test_tables_in_memory_and_as_a_german_export_give_the_same(tmp_path):
    new = read_table("new.csv")
    text = "sep=;\nExport;;\n\n" + new.rename(str.upper).write_csv(separator=";", decimal_comma=True)
    (tmp_path / "de.csv").write_text(text, encoding="utf-16")
    expected = coilsight.classify("new.csv", "m.model")["confidence"]
    for source in (new, pd.DataFrame(new.to_dict(as_series=False)), tmp_path / "de.csv"):
        assert coilsight.classify(source, "m.model")["confidence"].equals(expected)


def test_retuning_changes_only_the_rule(cli, tmp_path):
    result = cli(
        "retune", "m.model", "--false-alarms", 0.02, "--frequencies", "stain=0.9", "-o", tmp_path / "q"
    )
    assert "budget 2% (chosen)" in result.out
    direct = coilsight.classify("new.csv", "m.model", false_alarms=0.02, frequencies={"stain": 0.9})
    assert coilsight.classify("new.csv", tmp_path / "q").equals(direct)
    cli("retune", tmp_path / "q", "--reset", "-o", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == (tmp_path.cwd() / "m.model").read_bytes()


def test_a_model_trained_on_images_is_retuned_and_classifies_its_defect_table(cli, tmp_path):
    names = dict(zip(FEATURES, FEATURE_NAMES, strict=False))
    table = defects().rename(names)
    write_table(table, tmp_path / "defects.csv")
    recogniser = coilsight.Recogniser.fit(
        table, table["truth"], list(names.values()), costs=RANKED, method="knn"
    )
    InspectionModel(EdgeDetector(threshold=9), recogniser).save(tmp_path / "edges.model")
    cli("retune", tmp_path / "edges.model", "--false-alarms", 0, "-o", tmp_path / "quiet.model")
    quiet = InspectionModel.load(tmp_path / "quiet.model")
    assert (quiet.detector.threshold, quiet.decision.budget) == (9, 0)
    decided = coilsight.classify(tmp_path / "defects.csv", tmp_path / "quiet.model")["class"]
    assert decided.equals(quiet.classifier.classify(table)["class"])


def test_a_models_answers_are_not_taken_for_the_truth(cli, tmp_path):
    table = defects().rename({"truth": "class"})
    coilsight.train(table, tmp_path / "m", label="class", method="knn")
    coilsight.classify(table, tmp_path / "m", tmp_path / "out.csv")
    assert "--truth" in cli("evaluate", tmp_path / "out.csv", "--model", tmp_path / "m").err


def test_evaluate_a_model_by_its_own_label_and_costs(cli):
    summary = json.loads(cli("evaluate", "new.csv", "--model", "m.model", "--json").out)
    decided = coilsight.classify("new.csv", "m.model")
    expected = coilsight.read_costs("costs.toml").total(decided["truth"], decided["class"])
    assert summary["scores"][0]["cost"] == pytest.approx(expected)
    assert summary["groups"] == 20


@pytest.mark.parametrize("decided", [("a", "b"), ("a", "--decided", "b")])
def test_evaluate_compares_vendors(cli, tmp_path, decided):
    table = pl.DataFrame({"truth": [HOSTILE, "none"] * 20, "a": "None", "b": [HOSTILE, "none"] * 20})
    write_table(table, tmp_path / "t.csv")
    result = cli(
        "evaluate", tmp_path / "t.csv", "--truth", "truth", "--decided", *decided, "-o", tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text()
    assert "b is cheaper than a by 20" in result.out
    assert "b is cheaper than a by 20" in page
    assert "<script>" not in page


def test_select_writes_what_train_can_use(cli, tmp_path):
    write_table(defects(apart=4).rename({"noise": HOSTILE}), tmp_path / "t.csv")
    out = cli("select", tmp_path / "t.csv", "--label", "truth", "--impose", "AREA", "-o", tmp_path / "s").out
    assert "Smallest on the plateau: area, contrast\n" in out
    assert read_table(tmp_path / "s/trials.csv").height == 3
    assert HOSTILE not in (tmp_path / "s/report.html").read_text()
    assert (tmp_path / "s/cost-image.png").read_bytes().startswith(b"\x89PNG")
    for features in (tmp_path / "s/smallest.txt", tmp_path / "s", "area, contrast"):
        trained = coilsight.train(tmp_path / "t.csv", label="truth", method="rce", features=features)
        assert trained.model.features[:2] == ("area", "contrast")


def test_costs_writes_the_matrix_and_voices_doubts(cli, tmp_path, examples):
    assert "Check:" not in cli("costs", examples / "neu-costs.csv", "-o", tmp_path / "m.csv").out
    assert (tmp_path / "m.csv").read_text() == (examples / "neu-costs.csv").read_text()
    assert "damaging: a" in cli("costs", tmp_path / "new.toml", "--classes", "a,b").out
    (tmp_path / "new.toml").write_text("[families]\nx=['a']\ny=['b']\n[order]\nx={y=2}\ny={x=1}")
    assert "'x' decided as 'y' costs less than the reverse" in cli("costs", tmp_path / "new.toml").out
    (tmp_path / "m.csv").write_text("x,a,b\na,5,1\nb,2,0")
    assert "'a' will never be decided" in cli("costs", tmp_path / "m.csv").out


def test_a_bad_cell_does_not_silently_cost_a_feature(cli, tmp_path):
    table = defects().with_columns(pl.col("area").cast(pl.String))
    table[4, "area"] = "ca. 3"
    write_table(table, tmp_path / "t.csv")
    result = cli("train", tmp_path / "t.csv", "--label", "truth", "-o", tmp_path / "m")
    assert "line 6, column 'area': 'ca. 3' is not a number" in result.err


def test_missing_features_are_named(cli, tmp_path):
    write_table(defects().drop(FEATURES[1]), tmp_path / "t.csv")
    assert (
        "no column 'contrast'" in cli("classify", tmp_path / "t.csv", "--model", "m.model", "-o", "x.csv").err
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train train.csv -o x", "give --label"),
        ("train nothing.csv --label truth -o x", "no file or folder"),
        ("train train.csv --label truht -o x", "the nearest is 'truth'"),
        ("train train.csv --label area -o x", "classes and the limit"),
        ("train train.csv --label truth -o train.csv", "also an input"),
        ("train train.csv --label truth --false-alarms 0.1 -o x", "false alarms are undefined"),
        ("train train.csv --label truth --pixel-mm 1,1 -o x", "--pixel-mm is for a folder"),
        ("train train.csv --label truth --features area,truth -o x", "cannot be a feature"),
        ("train train.csv --label truth --frequencies lots -o x", "--frequencies must read"),
        ("classify new.csv --model new.csv -o x.csv", "not a coilsight model"),
        ("classify new.csv --model m.model -o x.xlsx", "written as .csv"),
        ("evaluate new.csv --truth truth", "--decided"),
        ("costs costs.toml --classes a,b", "exists"),
        ("retune m.model -o m.model", "also an input"),
    ],
)
def test_bad_input_gets_one_line(cli, folder, command, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = cli(*command.split())
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_select_leaves_another_commands_report_alone(cli, tmp_path):
    (tmp_path / "report.html").write_text("an inspection")
    assert (
        "not from an earlier selection" in cli("select", "train.csv", "--label", "truth", "-o", tmp_path).err
    )
    assert (tmp_path / "report.html").read_text() == "an inspection"


def test_rows_without_any_feature_are_left_out_of_an_evaluation():
    table = pl.concat([defects(seed=1), defects().select("coil", "truth").head(3)], how="diagonal")
    with pytest.warns(UserWarning, match="3 rows have no value"):
        assert coilsight.evaluate(table, model="m.model").assessment.rows == table.height - 3


def test_aliases_rename_the_classes_of_a_table(cli, tmp_path):
    (tmp_path / "t.csv").write_text("truth,vendor\nhole,Loch\nhole,loch\nstain,stain\n")
    command = ("evaluate", tmp_path / "t.csv", "--truth", "truth", "--decided", "vendor", "--json")
    assert "--alias 'loch=hole'" in cli(*command).err
    renamed = cli(*command, "--alias", "LOCH=hole")
    assert (json.loads(renamed.out)["scores"][0]["cost"], renamed.err) == (0, "")
    model = coilsight.train("train.csv", label="truth", method="knn", aliases=["dust=none"]).model
    assert set(model.classes) == {"hole", "none", "sliver", "stain"}
