import math

import numpy as np
import polars as pl
import pytest
from support.coils import coils, spec

from coilsight import InputError, find_rolls, grade


def marks(random, period_mm, turns=60, jitter_mm=2, lane=400.0):
    seen = np.flatnonzero(random.random(turns) < 0.7)
    down = 50 + (seen * period_mm + random.normal(0, jitter_mm, len(seen))) / 1000
    return np.column_stack([down, random.normal(lane, 2, len(seen))])


def table(*points, coil="A"):
    down, cross = np.vstack(points).T
    return pl.DataFrame({"coil": coil, "side": "top", "down_m": down, "cross_mm": cross})


@pytest.mark.parametrize("spread_mm", [1200, 40])
@pytest.mark.parametrize("period_mm", [785.0, 1319.5, 4400.0])
def test_a_period_is_found_among_ten_times_as_many_random_defects(period_mm, spread_mm):
    random = np.random.default_rng(int(period_mm))
    train = marks(random, period_mm)
    count = 10 * len(train)
    down, cross = (
        random.uniform(49, train[-1, 0] + 1, count),
        (400 + spread_mm * (random.random(count) - 0.5)) % 1200,
    )
    found = find_rolls(table(train, np.column_stack([down, cross]))).trains
    assert found["period_mm"].to_list() == pytest.approx([period_mm], rel=1e-3)
    assert np.isin(np.arange(len(train)), found["rows"][0].to_numpy()).mean() > 0.7


def test_random_coils_have_no_period_even_with_lanes_and_bursts():
    random, tables = np.random.default_rng(0), []
    for number in range(150):
        scatter = random.random((300, 2)) * [500, 1200]
        lane = np.column_stack([random.uniform(0, 500, 150), random.normal(30, 5, 150)])
        burst = random.normal([200, 700], [2, 6], (60, 2))
        tables.append(table(scatter, lane, burst, coil=f"C{number}"))
    assert find_rolls(pl.concat(tables)).trains.height <= 1


def test_two_rolls_in_one_lane_and_a_lane_of_thousands():
    random = np.random.default_rng(5)
    found = find_rolls(
        table(marks(random, 1319.5), marks(random, 2157.0), marks(random, 180.0, 5000, 1, 900.0))
    ).trains
    assert sorted(found["period_mm"]) == pytest.approx([180, 1319.5, 2157], rel=1e-3)


def test_a_lane_with_no_mark_missing_is_one_train():
    lane = np.column_stack([np.arange(10_000) * 0.15, np.full(10_000, 600.0)])
    assert find_rolls(table(lane)).trains.select("period_mm", "marks").rows() == [
        (pytest.approx(150), 10_000)
    ]


@pytest.mark.parametrize(
    ("diameter_mm", "rolls", "note"),
    [
        (545 * 1.26, ["Stand 4 work roll"], "roll Stand 4"),
        (802, ["Bridle roll", "Deflector roll"], "ambiguous, 2 rolls fit"),
        (450, [], "no roll fits; the nearest is Skin-pass"),
    ],
)
def test_periods_are_matched_to_rolls(examples, diameter_mm, rolls, note):
    train = table(marks(np.random.default_rng(1), math.pi * diameter_mm))
    (found,) = find_rolls(train, examples / "rolls.csv").trains.to_dicts()
    assert found["rolls"] == rolls and found["note"].startswith(note)


def test_an_elongation_in_per_cent_is_refused():
    rolls = pl.DataFrame({"roll": ["R"], "diameter_mm": [500], "elongation": [0.02]})
    with pytest.raises(InputError, match=r"1\.02 for 2%"):
        find_rolls(table(np.ones((1, 2))), rolls)


def test_rules_can_take_or_leave_repeating_marks():
    random = np.random.default_rng(2)
    train = marks(random, 1319.5)
    both = table(train, random.random((9, 2)) * [900, 300])
    rules = [{"measure": "count", "where": {"repeating": wanted}, "max": 0} for wanted in (True, False)]
    assert grade(both, spec(*rules), coils=coils()).findings["value"].to_list() == [len(train), 9]
