import numpy as np
import polars as pl
import pytest

from coilsight.grading.sets import DefectSets


@pytest.mark.parametrize("outliers", [[], [1e308, -1e308], [np.nan, np.inf, -3.0]])
def test_rows_come_by_coil_and_position_whatever_their_order_in_the_table(outliers):
    random = np.random.default_rng(0)
    close = 5 + random.integers(0, 50, 300) * np.spacing(5.0)
    down = np.concatenate([random.uniform(0, 2000, 300), close, outliers * 9])
    table = pl.DataFrame(
        {"coil": random.choice(["B", "A", "unlisted"], len(down)), "down_m": down, "defect": range(len(down))}
    )
    coils, orders = pl.DataFrame({"coil": ["A", "empty", "B"]}), []
    for seed in range(2):
        sets = DefectSets.of(table.sample(fraction=1, shuffle=True, seed=seed), coils)
        for coil, places in zip(
            coils["coil"], np.split(sets.numbers("down_m"), sets.offsets[1:-1]), strict=True
        ):
            own = table.filter(coil=coil)["down_m"].to_numpy()
            np.testing.assert_array_equal(places, np.sort(np.where(np.isfinite(own), own, np.nan)))
        orders.append(sets.numbers("defect").tolist())
    assert orders[0] == orders[1]
