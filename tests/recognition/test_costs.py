import pandas as pd
import polars as pl
import pytest
from support.feature_tables import RANKED

from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix, costs_for


@pytest.mark.parametrize("column", [list, pl.Series, pd.Series, pd.Categorical])
def test_totals_match_labels_in_any_case(column):
    truth, decided = column(["Hole ", "stain", "dust", "dust"]), column(["dust", "SLIVER", "stain", "dust"])
    assert RANKED.total(truth, decided) == 1 + 0.5**5 + 0.5**6
    assert RANKED.false_alarm_rate(truth, decided) == pytest.approx(1 / 3)


def test_numbers_are_labels_too():
    assert CostMatrix([0, 1], [[0, 3], [7, 0]]).total([0, 1, 1], [1.0, 0.0, 1.0]) == 10


def test_none_joins_the_mildest_family():
    assert RANKED.total(["hole"], ["none"]) == RANKED.total(["hole"], ["dust"])
    assert RANKED.total(["none"], ["dust"]) == RANKED.total(["stain"], ["dust"])
    assert RANKED.false_alarm_rate(["none", "none"], ["dust", "hole"]) == 0.5


def test_money_without_none_has_no_false_alarms():
    money = CostMatrix(["hole", "stain"], [[0, 90], [4, 0]])
    assert money.false_alarm_rate(["stain"], ["hole"]) is None
    assert money.total(["hole", "none", "none"], ["none", "hole", "none"]) == 94


def test_an_unknown_class_is_named_with_its_nearest():
    with pytest.raises(InputError, match=r"'silver' is not in the cost matrix \(the nearest is 'sliver'"):
        RANKED.total(["silver"], ["hole"])


def test_a_pandas_matrix_is_matched_by_label():
    table = pd.DataFrame([[9, 0], [0, 2]], index=["b", "a"], columns=["a", "b"])
    assert costs_for(table, ["a", "b"]).values.tolist() == [[0, 2], [9, 0]]


def test_none_joins_the_mildest_family_in_any_order_of_classes():
    families = {"severe": ["hole"], "mild": ["stain", "spot"]}
    costs = CostMatrix.from_ranking(families, {"severe": {"mild": 1}, "mild": {"severe": 2, "mild": 3}})
    truth, decided = ["hole", "none", "none"], ["none", "hole", "spot"]
    assert costs.for_classes(["spot", "stain", "hole"]).total(truth, decided) == 1 + 0.5 + 0.25
