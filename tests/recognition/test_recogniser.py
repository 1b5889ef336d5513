import numpy as np
import polars as pl
import pytest
from support.feature_tables import FEATURES, RANKED, defects

from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.evaluation import assess
from coilsight.recognition.recogniser import Recogniser

METHODS = ["boosted", "knn", "rce"]


def fit(table, **options):
    return Recogniser.fit(table, table["truth"], FEATURES, effort=0.2, **options)


@pytest.mark.parametrize("method", METHODS)
def test_a_class_of_three_beside_one_of_222(method):
    table, new = (defects({"pinch": 3, "skin": 222}, seed) for seed in (0, 1))
    model = fit(table, method=method)
    decided = model.classify(new)["class"]
    low, high = assess(new["truth"], {"model": decided}).scores[0].recall["pinch"].interval
    assert high - low > 0.5
    dear = model.decision.changed(costs=CostMatrix(["pinch", "skin"], [[0, 100], [1, 0]]))
    assert (dear.decide(model.probabilities(new)) == 0).sum() > (decided == "pinch").sum() + 5


@pytest.mark.parametrize("method", METHODS)
def test_labels_that_only_the_coil_explains_score_as_chance(method):
    random = np.random.default_rng(0)
    coil = np.repeat(np.arange(80), 4)
    values = random.normal(size=(80, 3))[coil] + random.normal(0, 0.001, (320, 3))
    labels = random.permutation(np.arange(80) % 2)[coil]
    table = pl.DataFrame(values, schema=FEATURES, orient="row").with_columns(truth=labels)
    assert fit(table, method=method, neighbours=1).decision.outcome().accuracy > 0.95
    honest = fit(table, method=method, groups=coil).decision
    assert honest.outcome().accuracy < 0.63
    assert np.abs(honest.out_of_fold - 0.5).mean() < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_results_do_not_depend_on_batches_threads_column_order_or_saving(method):
    table = defects()
    model = fit(table, method=method, costs=RANKED, threads=1)
    other = Recogniser.from_entries(fit(table, method=method, costs=RANKED, threads=3).entries())
    pieces = [
        other.classify(part[FEATURES[::-1]]) for part in (table[:0], table[:1], table[1:20], table[20:])
    ]
    assert pl.concat(pieces).equals(model.classify(table))
    assert pl.concat([model.classify(table)] * 8).equals(model.classify(pl.concat([table] * 8), threads=2))


def test_odd_tables_give_finite_probabilities():
    table = defects({"a": 5, "b": 4, "c": 1}).with_columns(
        area=pl.lit(None, pl.Float64), noise=pl.Series([np.inf, None, *[1e30] * 8])
    )
    for method in METHODS:
        with pytest.warns(UserWarning, match="only one row holds c"):
            np.testing.assert_allclose(fit(table, method=method).probabilities(table).sum(axis=1), 1)


def test_spellings_of_a_class_are_one_class():
    table = defects({"Hole": 20, "hole ": 5, "None": 20})
    assert fit(table, method="knn").classes == ("Hole", "none")


def test_damaged_trees_are_refused():
    entries = fit(defects()).entries()
    entries["recogniser/child.npy"][5] = 0
    with pytest.raises(ValueError, match="inconsistent"):
        Recogniser.from_entries(entries)


def test_unusable_input_is_named():
    with pytest.raises(InputError, match="at least two classes"):
        fit(defects({"hole": 9}))
    with pytest.raises(InputError, match="'rust' is not in the cost matrix"):
        fit(defects({"hole": 9, "rust": 9}), costs=RANKED)
    with pytest.raises(InputError, match="lacks the model's feature columns contrast"):
        fit(defects(), method="knn").classify(defects().drop("contrast"))


def test_a_row_without_any_feature_gets_no_class():
    table = defects()[:3].with_columns(pl.when(pl.int_range(3) != 1).then(pl.col(FEATURES)))
    decided = fit(defects(), method="knn").classify(table)
    assert [set(row) == {None} for row in decided.rows()] == [False, True, False]
