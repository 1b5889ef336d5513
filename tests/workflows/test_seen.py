import json

import numpy as np
import polars as pl
import pytest
from support.feature_tables import defects

import coilsight
from coilsight.workflows.seen import row_digests, warn_if_seen


def test_evaluate_says_when_rows_were_trained_on(cli, tmp_path):
    model, page = tmp_path / "a.model", tmp_path / "page.html"
    coilsight.train(defects(), model, label="truth", method="knn")
    assert not coilsight.evaluate(defects(seed=1), model=model).caution
    mixed = pl.concat([defects(seed=1), defects().tail(50)]).reverse()
    mixed.write_csv(tmp_path / "mixed.csv", float_precision=12)
    run = cli("evaluate", tmp_path / "mixed.csv", "--model", model, "--report", page, "--json")
    caution = json.loads(run.out)["caution"]
    assert f"trained on 50 of these {mixed.height} rows" in caution
    assert caution in page.read_text(encoding="utf-8")


def test_coarse_features_that_repeat_by_chance_raise_no_warning():
    def digests(seed):
        table = pl.DataFrame(np.random.default_rng(seed).integers(0, 12, (1000, 3)), ["a", "b", "c"])
        return row_digests(table, table.columns)

    assert not any(warn_if_seen(digests(seed), digests(0), "rows") for seed in range(1, 6))
    with pytest.warns(UserWarning, match="1,000 of these 1,000"):
        warn_if_seen(digests(0), digests(0), "rows")
