import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from support.coils import spec

from coilsight import InputError, grade, learn_spec
from coilsight.grading.learning import choice, networks
from coilsight.simulation import plant
from coilsight.simulation.set_tasks import TASKS, simulate_task
from coilsight.workflows import learn_spec as workflow


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    monkeypatch.setattr(networks, "_LEAST_STEPS", 60)
    monkeypatch.setattr(networks, "_MOST_STEPS", 60)


def error(defects, standard, labels):
    found = grade(defects, standard, coils=labels.drop("verdict"), risk=False).verdicts
    return (found["verdict"] != labels["verdict"]).mean()


@pytest.mark.parametrize("name", ["Comp5", "Simple2", "SI1"])
def test_rules_are_recovered_with_columns_renamed_and_limits_redrawn(name, tmp_path):
    task = TASKS[name]
    defects, labels = simulate_task(name, 1400, 1, task.redrawn(np.random.default_rng(1)))
    names = {column: f"Wert {place}" for place, column in enumerate(task.columns)}
    defects, position = defects.rename(names), [names[column] for column in task.position]
    result = learn_spec(defects, labels[:700], tmp_path / "learned.toml", position=position, folds=2)
    assert len(result.rules) == 1 and result.error < 0.03
    assert len(result.unused["without_verdict"]) == 700
    assert error(defects, tmp_path / "learned.toml", labels) < 0.005


def test_a_plant_rule_is_recovered_from_verdicts_that_are_partly_wrong():
    made = plant.simulate_coils(700, 40, seed=2)
    coils = made.coils.with_columns(coverage=1.0, sides=pl.lit("both"))
    defects = made.defects.select("coil", "class", "side", "down_m", "cross_mm")
    rule = {
        "measure": "count",
        "where": {"class": "stain", "side": "top"},
        "zone": {"edge_mm": 150},
        "window_m": 100,
        "max": 1,
    }
    truth = coils.with_columns(grade(defects, spec(rule), coils=coils).verdicts["verdict"])
    wrong = pl.Series(np.random.default_rng(9).random(700) < 0.05)
    noisy = truth.with_columns(
        verdict=pl.when(wrong == (pl.col("verdict") == "pass")).then(pl.lit("fail")).otherwise(pl.lit("pass"))
    )
    (learned,) = (result := learn_spec(defects, noisy, coils=coils, method="rules", folds=2)).spec.rules
    assert learned.where == {"class": ["stain"], "side": ["top"]}
    assert (learned.zone.edge_mm, learned.window_m) == pytest.approx((150, 100), rel=0.1)
    assert error(defects, result.spec, truth) < 0.02


@pytest.fixture(scope="module")
def sums():
    return simulate_task("Comp3", 300)


@pytest.mark.parametrize("method", choice.METHODS)
def test_every_learner_learns_and_ignores_row_order(sums, method):
    defects, labels = sums
    shuffled = defects.sample(fraction=1, shuffle=True, seed=0)
    results = [
        learn_spec(table, given, method=method, folds=2)
        for table, given in ((defects, labels), (shuffled, labels[::-1]))
    ]
    graded = [
        grade(table, result.spec, coils=labels).verdicts
        for table, result in zip((defects, shuffled), results, strict=True)
    ]
    assert graded[0].equals(graded[1]) and results[0].trials.equals(results[1].trials)
    assert results[0].error < 0.2


@pytest.mark.parametrize("method", ["boosted", "linear", "setnet"])
def test_a_model_holds_what_it_cannot_judge(method):
    made = plant.simulate_coils(80, 10, seed=1)
    coils = made.coils.with_columns(coverage=1.0, sides=pl.lit("both"))
    rule = {"measure": "sum", "of": "area_mm2", "max": 500}
    labels = grade(made.defects, spec(rule), coils=coils).verdicts
    model = learn_spec(made.defects, labels, coils=coils, method=method, folds=2).spec
    before = grade(made.defects, model, coils=coils).verdicts
    good = before.filter(pl.col("defects") > 0, verdict="pass")["coil"][0]
    real = (pl.col("coil") == good) & (pl.col("class") != "none")
    for column, value in (("area_mm2", None), ("class", "blister"), ("cross_mm", -500.0)):
        changed = made.defects.with_columns(pl.when(real).then(pl.lit(value)).otherwise(column).alias(column))
        assert grade(changed, model, coils=coils).verdicts.filter(coil=good)["verdict"][0] == "hold"
    for doubt in ({"coverage": 0.9}, {"sides": pl.lit("top")}):
        assert set(grade(made.defects, model, coils=coils.with_columns(**doubt)).verdicts["verdict"]) == {
            "hold"
        }


def test_saved_models_grade_the_same_without_pytorch(sums, tmp_path):
    defects, labels = sums
    defects.write_csv(tmp_path / "defects.csv")
    expected = {}
    for method in ("rules", "boosted", "linear", "recurrent", "setnet"):
        learned = learn_spec(defects, labels, tmp_path / method, method=method, folds=2).spec
        expected[method] = grade(defects, learned, assume_inspected=True).verdicts["verdict"].to_list()
    script = f"""
import json, sys, coilsight
graded = [coilsight.grade("defects.csv", name, assume_inspected=True) for name in {list(expected)}]
print(json.dumps([each.verdicts["verdict"].to_list() for each in graded]))
assert "torch" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert json.loads(done.stdout) == list(expected.values())


def test_without_pytorch_the_networks_are_skipped_and_named(sums, monkeypatch):
    monkeypatch.setattr(workflow, "has_torch", lambda: False)
    result = learn_spec(*sums, folds=2)
    assert set(result.skipped) == set(choice.NETWORKS) and "PyTorch" in "\n".join(result.lines())
    assert set(result.trials["method"]) == {"rules", "boosted", "linear"}
    assert result.trials["cost"][0] == result.trials["cost"].min()


@pytest.mark.parametrize("method", ["rules", "linear"])
def test_a_dearer_miss_passes_fewer_bad_coils(method):
    random = np.random.default_rng(0)
    names, size = [f"C{number}" for number in range(400)], random.random(400)
    defects = pl.DataFrame({"coil": names, "size": size})
    labels = pl.DataFrame(
        {"coil": names, "verdict": np.where(size + random.normal(0, 0.15, 400) > 0.5, "fail", "pass")}
    )
    even, wary = (
        learn_spec(defects, labels, method=method, miss_cost=cost).trials.row(0, named=True)
        for cost in (1, 10)
    )
    assert wary["bad_passed"] < even["bad_passed"] / 2 and wary["good_failed"] > even["good_failed"]


def test_the_command_writes_rules_that_grade_runs(cli, examples, tmp_path):
    folder, learned = examples / "plant", tmp_path / "learned.toml"
    base = examples / "exposed-panels.toml"
    done = cli("learn-spec", folder, "--verdicts", folder / "verdicts.csv", "--base", base, "-o", learned)
    assert "Cross-validated error" in done.out
    assert 'where = { class = ["hole"] }' in learned.read_text() and "head_m = 20" in learned.read_text()
    assert grade(folder, learned, compare=base).moves.height == 1  # The one coil that fails for its cluster.


def test_a_coil_with_a_verdict_and_no_defects_is_an_empty_set():
    labels = pl.DataFrame({"coil": [f"C{number}" for number in range(40)], "verdict": ["OK", "reject"] * 20})
    result = learn_spec(labels.filter(verdict="reject").select("coil"), labels, method="rules")
    assert (result.rules, result.error, result.passed) == (["number of defects is above 0"], 0, 20)


def test_chance_verdicts_give_no_rules(sums, tmp_path):
    defects, labels = sums
    with pytest.raises(InputError, match="no rule explains"):
        learn_spec(defects, labels.with_columns(pl.col("verdict").shuffle(1)), tmp_path / "s.toml", folds=2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"verdict": pl.lit("pass")}, {}, "at least 3 passed and 3 failed"),
        ({"verdict": pl.lit("1")}, {}, "'1' is not pass, fail or hold"),
        ({"coil": pl.col("coil").str.to_lowercase()}, {}, "differ only by"),
        ({}, {"position": "x,q"}, "no column 'q'"),
        ({}, {"method": "setnet", "output": "s.toml"}, "only rules"),
        ({}, {"miss_cost": 0}, "above 0"),
    ],
)
def test_bad_input_is_named(sums, change, options, message):
    with pytest.raises(InputError, match=message):
        learn_spec(sums[0], sums[1].with_columns(**change), **options)
