from itertools import product

import numpy as np
import polars as pl
import pytest
from support.coils import coils, defects, spec, verdict

from coilsight import grade
from coilsight.grading.spec import Spec
from coilsight.simulation import plant

CLASSES = ["hole", "sliver", "none"]
NO_HOLES = {"measure": "count", "where": {"class": "hole"}, "max": 0}
SLIVERS = {"measure": "count", "where": {"class": "sliver"}, "window_m": 0.03, "max": 1}
CLUSTER = {"measure": "cluster", "radius_mm": 25, "max": 3}
AREA = {"measure": "sum", "of": "area_mm2", "where": {"class": ["hole", "sliver"]}, "max": 100}


def candidates(chances):
    table = defects(*({"down_m": 500 + 0.01 * row} for row in range(len(chances))))
    columns = {f"p_{name}": chances[:, place] for place, name in enumerate(CLASSES)}
    return table.with_columns(**columns, **{"class": np.array(CLASSES)[chances.argmax(axis=1)]})


def test_a_ban_is_worked_out_exactly_and_counts_rows_of_no_class():
    row = verdict(candidates(np.array([[0.001, 0.1, 0.899], [0.002, 0.9, 0.098]])), spec(NO_HOLES))
    assert (row["verdict"], row["risk"]) == ("pass", pytest.approx(1 - 0.999 * 0.998))


@pytest.mark.parametrize(
    "rules",
    [[SLIVERS], [CLUSTER], [AREA], [NO_HOLES, SLIVERS, CLUSTER], [{"fail_if_all": [NO_HOLES, SLIVERS]}]],
)
def test_the_risk_equals_the_sum_over_all_true_classes(rules):
    chances = np.random.default_rng(1).dirichlet([0.5, 2, 3], 6)
    table, worlds = candidates(chances), np.array(list(product(range(3), repeat=6)))
    names = [f"W{number}" for number in range(len(worlds))]
    everything = pl.concat([table.drop("^p_.*$")] * len(worlds)).with_columns(
        coil=np.repeat(names, 6), **{"class": np.array(CLASSES)[worlds.ravel()]}
    )
    failed = (
        grade(everything, spec(*rules), coils=coils(*({"coil": name} for name in names))).verdicts["verdict"]
        == "fail"
    )
    exact = chances[np.arange(6), worlds].prod(axis=1) @ failed.to_numpy()
    assert 0.05 < exact < 0.95
    assert verdict(table, spec(*rules))["risk"] == pytest.approx(exact, abs=0.012)


def test_a_candidate_without_probabilities_leaves_the_risk_unknown():
    table = candidates(np.array([[0.1, 0.8, 0.1], [np.nan] * 3])).with_columns(**{"class": pl.lit("sliver")})
    assert verdict(table, spec(NO_HOLES))["risk"] is None


def test_one_column_of_probabilities_is_enough():
    assert verdict(defects({}).with_columns(p_hole=0.25), spec(NO_HOLES))["risk"] == pytest.approx(0.25)


def test_risks_are_calibrated_and_ignore_row_order_and_other_coils():
    made = plant.simulate_coils(300, 60, seed=3)
    standard = Spec.model_validate(plant.SPECS["appliance"])
    risk = grade(made, standard).verdicts["risk"]
    truth = grade(
        made.defects.with_columns(made.true_classes.alias("class")),
        standard,
        coils=made.coils,
        gaps=made.gaps,
    )
    failed = (truth.verdicts["verdict"] == "fail").filter(risk.is_not_null()).to_numpy()
    known = risk.drop_nulls().to_numpy()
    assert abs(failed.sum() - known.sum()) < 3 * np.sqrt((known * (1 - known)).sum())
    some = made.coils[::-7]
    shuffled = made.defects.join(some, on="coil", how="semi").sample(fraction=1, shuffle=True, seed=0)
    gaps = made.gaps.join(some, on="coil", how="semi")
    assert grade(shuffled, standard, coils=some, gaps=gaps, threads=1).verdicts["risk"].equals(risk[::-7])
