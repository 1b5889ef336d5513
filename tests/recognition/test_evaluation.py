import numpy as np
import pytest
from support.feature_tables import RANKED

from coilsight.recognition.evaluation import assess


def answers(random, errors):
    return np.where(random.random(len(errors)) < errors, "dust", "hole")


def test_figures_of_a_small_case():
    truth = ["hole", "hole", "sliver", "stain", "stain", "dust"]
    result = assess(truth, {"a": ["hole", "dust", "sliver", "hole", "dust", "dust"]}, RANKED)
    score = result.scores[0]
    assert score.cost == 1 + 0.5**4 + 0.5**6
    assert score.confusion == [[1, 0, 0, 1], [0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 1]]
    assert (score.false_alarms.rate, score.false_share.rate, score.accuracy.rate) == (1 / 3, 1 / 3, 0.5)
    assert {name: share.rate for name, share in score.recall.items()} == {
        "hole": 0.5,
        "sliver": 1,
        "stain": 0,
        "dust": 1,
    }
    assert [(m.true, m.decided) for m in score.costliest] == [
        ("hole", "dust"),
        ("stain", "hole"),
        ("stain", "dust"),
    ]
    assert (result.constant_class, result.constant_cost, result.constant_false_alarms) == (
        "hole",
        0.125 + 3 / 16,
        1,
    )


def test_intervals_cover_the_truth_only_when_resampled_by_coil():
    random, coils = np.random.default_rng(0), np.repeat(np.arange(15), 40)
    covered = {"coil": 0, "row": 0}
    for _ in range(60):
        decided = {"a": answers(random, random.beta(2, 2, 15)[coils])}
        for name, groups in (("coil", coils), ("row", None)):
            low, high = assess(["hole"] * 600, decided, RANKED, groups).scores[0].cost_interval
            covered[name] += low <= 300 <= high
    assert covered["coil"] >= 53
    assert covered["row"] < 42


@pytest.mark.parametrize(
    ("worse", "coils", "clear"), [(0.4, 20, True), (0.2, 20, False), (0.4, 3, False), (0.4, 1, False)]
)
def test_which_vendor_is_cheaper(worse, coils, clear):
    random = np.random.default_rng(1)
    decided = {"b": answers(random, np.full(600, worse)), "a": answers(random, np.full(600, 0.2))}
    result = assess(["hole"] * 600, decided, RANKED, np.arange(600) % coils)
    (pair,) = result.comparisons
    assert pair.clear == clear
    assert pair.saving == abs(result.scores[0].cost - result.scores[1].cost)
    assert worse == 0.2 or pair.cheaper == "a"


def test_four_differing_rows_prove_nothing():
    decided = {"a": ["hole"] * 500, "b": ["dust"] * 4 + ["hole"] * 496}
    assert not assess(["hole"] * 500, decided, RANKED).comparisons[0].clear
