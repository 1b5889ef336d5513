import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.feature_tables import RANKED

from coilsight.errors import InputError
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.decision import Decision

CLASSES = ["dust", "hole", "sliver", "none"]


def calibrated(seed=0, rows=2000, shape=0.3):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet(np.full(4, shape), rows)
    return probabilities, (probabilities.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)


def fit(data=None, **settings):
    return Decision.fit(CLASSES, *(data or calibrated()), **{"costs": RANKED, **settings})


@given(budget=st.floats(0, 1), seed=st.integers(0, 99))
def test_the_budget_is_met_at_the_least_price(budget, seed):
    probabilities, truth = calibrated(seed, 300)
    decision = fit((probabilities, truth), false_alarms=budget)
    mild = decision.matrix.mild

    def obvious(price):
        return (probabilities @ (decision.matrix.values + price * np.outer(mild, ~mild))).argmin(axis=1)

    assert (decision.decide(probabilities) == obvious(decision.price * (1 + 1e-9))).all()
    assert decision.outcome().false_alarms <= budget + 1e-9
    assert decision.price == 0 or decision.outcome(obvious(decision.price * (1 - 1e-9))).false_alarms > budget


@pytest.mark.parametrize("shape", [0.001, 0.05, 1])
def test_the_default_budget_doubles_within_limits(shape):
    decision = fit(calibrated(shape=shape))
    rate = decision.trade_off()[0].false_alarms
    assert decision.budget == pytest.approx({0.001: rate + 0.01, 0.05: 2 * rate, 1: rate + 0.2}[shape])


def test_useless_features_do_not_alarm_on_everything():
    probabilities, truth = calibrated()
    decision = fit((0.9 * np.eye(4)[[1]] + 0.1 * probabilities, truth))
    assert decision.trade_off()[0].false_alarms == 1
    assert decision.outcome().false_alarms <= 0.9


def test_money_has_no_default_budget_and_needs_none_for_one():
    assert fit(costs=CostMatrix.uniform(CLASSES)).budget is None
    with pytest.raises(InputError, match="false alarms are undefined"):
        Decision.fit(list("abcd"), *calibrated(), false_alarms=0.1)
    with pytest.raises(InputError, match="from 0 to 1"):
        fit(false_alarms=5)


def test_frequencies_give_the_probabilities_of_a_line_with_those_shares():
    probabilities, truth = calibrated(rows=40_000, shape=1)
    decision = fit((probabilities, truth), frequencies={"NONE": 0.7}, false_alarms=0.1)
    line = (truth == 3) | (np.random.default_rng(1).random(len(truth)) < 1 / 7)
    adjusted = decision.adjust(probabilities[line])
    np.testing.assert_allclose(adjusted.mean(axis=0), [0.1, 0.1, 0.1, 0.7], atol=0.01)
    decided = np.array(CLASSES)[decision.decide(adjusted)]
    assert RANKED.false_alarm_rate(np.array(CLASSES)[truth[line]], decided) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("frequencies", [{"rust": 0.1}, {"hole": -1}, {"hole": 2}])
def test_bad_frequencies_are_refused(frequencies):
    with pytest.raises(InputError):
        fit(frequencies=frequencies)


def test_apply_adds_class_and_confidence():
    rows = [["A", 0, 0.9, 0, 0.1, 7], ["B", 0.02, 0, 0, 0.98, 8], ["C", 0, 0, 0.001, 0.999, 9]]
    columns = ["coil", *(f"p_{name}" for name in CLASSES), "area"]
    table = pl.DataFrame(rows, schema=columns, orient="row")
    decision = Decision.from_entries(fit().entries())
    decided = decision.apply(table)
    assert decided.columns == ["coil", "class", "confidence", *columns[1:]]
    assert decided["class", "confidence"].rows() == [("hole", 0.9), ("none", 0.98), ("none", 0.999)]
    assert decision.apply(table, 0.01)["class"].to_list() == ["hole", "dust", "none"]
    assert decision.apply(table.clear()).columns == decided.columns
