import pytest

from coilsight import grade, read_table
from coilsight.grading.spec import Spec
from coilsight.simulation.set_tasks import TASKS, simulate_task

NORM = {"distance_from": {"x": 0, "y": 0, "z": 0}}


def marked(area, gray):
    return {"area": {"above": area}, "max_gray": {"above": gray}}


def count(limit, **where):
    return {"measure": "count", "where": where, "max": limit}


BASE = count(0, **marked(55, 25))
TRUE_RULES = {
    "Comp1": [{"measure": "sum", "of": {"weights": {"x": 1, "y": 1, "area": 1}}, "min": 8.2}],
    "Comp2": [{"measure": "max", "of": "area", "max": 0.875}],
    "Comp3": [{"measure": "sum", "of": "area", "max": 2.7}],
    "Comp4": [count(5)],
    "Comp5": [{"measure": "spacing", "min": 0.14}],
    "Comp6": [{"measure": "cluster", "radius": 0.28, "max": 2}],
    "Comp7": [count(1, x={"above": 0.137, "below": 0.683}, y={"above": 0.291, "below": 0.846})],
    "Simple1": [{"measure": "mean", "of": NORM, "max": 0.481}],
    "Simple2": [{"measure": "top_sum", "of": NORM, "k": 2, "max": 1.246}],
    "Simple3": [{"measure": "spacing", "min": 0.205}],
    "SI1": [BASE],
    "SI2": [BASE, count(7), count(5, x={"above": 256})],
    "SI3": [
        BASE,
        {"measure": "cluster", "radius": 20, "max": 3},
        {"measure": "clusters", "radius": 20, "min_size": 3, "max": 2},
    ],
    "SI4": [BASE, {"measure": "distinct", "conditions": [marked(10, 150), marked(15, 100)], "max": 1}],
    "SI5": [BASE, {"measure": "chain", "tolerance": 15, "step": 70, "max": 5}],
}


@pytest.mark.parametrize("name", TASKS)
def test_the_labels_and_the_written_rule_agree_and_half_the_sets_are_bad(name):
    defects, labels = simulate_task(name, 300)
    spec = Spec(position=TASKS[name].position, rules=TRUE_RULES[name])
    assert grade(defects, spec, coils=labels).verdicts["verdict"].equals(labels["verdict"])
    assert 0.36 < (labels["verdict"] == "fail").mean() < 0.62


def test_the_commands_write_files_that_the_others_read(cli, tmp_path):
    arguments = ("simulate", "tasks", "-o", tmp_path, "--task", "comp4", "--count", 50)
    assert [cli(*arguments).code, cli(*arguments).code] == [0, 2]
    assert read_table(tmp_path / "Comp4" / "test" / "verdicts.csv").height == 10
    plant = tmp_path / "plant"
    assert (
        cli(
            "simulate", "plant", "-o", plant, "--count", 30, "--order-count", 3, "--defects-per-coil", 20
        ).code
        == 0
    )
    assert "Placed" in cli("allocate", plant, "--orders", plant / "orders.csv", "-o", tmp_path / "a.csv").out
    assert "of 30 coils" in cli("rolls", plant, "--rolls", plant / "rolls.csv").out
