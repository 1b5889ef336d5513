import json

import polars as pl
import pytest
from support.stores import defect_table, fill_for_review, picture, small_model

from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix
from coilsight.store.coils import WholeCoil
from coilsight.store.store import Store
from coilsight.workflows.retrain import retrain, stored_model
from coilsight.workflows.review import review_queue


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store.db") as store:
        yield store


def label_all(store, truths, only=None):
    for key, truth in truths.items():
        for number, name in enumerate(truth, 1):
            if only is None or name in only:
                store.defects.label(key, number, name, "test")


def test_labels_correct_a_model_that_is_confidently_wrong(store, tmp_path, cli):
    old, truths = fill_for_review(store, tmp_path, coils=6, swapped=True)
    label_all(store, dict(list(truths.items())[:4]))
    done = cli("store", "retrain", old, "--database", store.database.name, "--threads", 1, "--json")
    result = json.loads(done.out)
    scores = {score["name"]: score for score in result["assessment"]["scores"]}
    assert scores["new"]["cost"] <= 2 < 20 < scores["old"]["cost"]
    assert scores["new"]["false_alarms"]["rate"] < 0.1 < 0.9 < scores["old"]["false_alarms"]["rate"]
    assert result["held_out"] and not set(result["held_out"]) & set(result["trained_on"])
    assert result["assessment"]["rows"] == 30 * len(result["held_out"])

    again = retrain(store.database.name, result["id"], threads=1).about
    assert not set(again["held_out"]) & set(result["trained_on"])


def test_classes_that_nobody_labelled_are_not_forgotten(store, tmp_path):
    old, truths = fill_for_review(store, tmp_path)
    label_all(store, truths, only=["scratch"])
    result = retrain(store.database.name, old, threads=1)
    assert set(stored_model(store, result.model_id).classes) == set(small_model().classes)
    assert result.about["model_labelled"] > 0


def test_a_first_model_needs_no_old_one_but_enough_labels(store, tmp_path):
    _, truths = fill_for_review(store, tmp_path)
    label_all(store, dict(list(truths.items())[:1]))
    with pytest.raises(InputError, match="30 on 1"):
        retrain(store.database.name)
    label_all(store, truths)
    result = retrain(store.database.name, pixel_size=(0.5, 1), threads=1)
    assert [score.name for score in result.assessment.scores] == ["new"]
    assert stored_model(store, result.model_id).pixel_size.along_mm == 1


def test_the_queue_leads_with_the_costliest_and_the_most_doubtful(store):
    chances = pl.DataFrame(
        [(1, 0, 0), (0.45, 0.55, 0), (0.97, 0, 0.03), (0, 1, 0), (0.3, 0.3, 0.4), (0.3, 0.3, 0.4)],
        dict.fromkeys(["p_none", "p_scratch", "p_hole"], pl.Float64),
        orient="row",
    )
    table = defect_table(6).drop("p_hole").hstack(chances)
    [key] = store.coils.add(
        [WholeCoil({"coil": "C1"}, table, pictures=dict.fromkeys(range(1, 6), picture()))]
    )
    store.defects.label(key, 5, "hole", "test")
    costs = CostMatrix(["none", "scratch", "hole"], [[0, 1, 50], [1, 0, 50], [100, 100, 0]])
    queue = review_queue(store, small_model().decision.changed(costs=costs))
    assert [(item["defect"], item["why"]) for item in queue[:2]] == [(3, "costly"), (2, "doubtful")]
    assert sorted(item["defect"] for item in queue) == [1, 2, 3, 4]
