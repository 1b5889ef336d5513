"""Small labelled feature tables with known structure."""

import numpy as np
import polars as pl

from coilsight.recognition.costs import CostMatrix

FEATURES = ["area", "contrast", "noise"]
RANKED = CostMatrix.from_ranking(
    {"damaging": ["hole"], "risky": ["sliver"], "harmless": ["stain", "dust"]},
    {
        "damaging": {"risky": 3, "harmless": 1},
        "risky": {"damaging": 4, "harmless": 2},
        "harmless": {"damaging": 5, "risky": 6, "harmless": 7},
    },
)


def defects(counts=None, seed=0, apart=2.0):
    """Overlapping classes in `area` and `contrast`, a useless `noise`, and 20 coils."""
    counts = counts or {"hole": 40, "sliver": 60, "stain": 100, "dust": 100}
    random = np.random.default_rng(seed)
    index = random.permutation(np.repeat(np.arange(len(counts)), list(counts.values())))
    values = random.normal(size=(len(index), 3)) + apart * np.column_stack([index % 2, index // 2, 0 * index])
    table = pl.DataFrame(values.round(5), schema=FEATURES, orient="row")
    coils = [f"{coil:05}" for coil in random.integers(20, size=len(index))]
    return table.with_columns(coil=pl.Series(coils), truth=pl.Series(list(counts)).gather(index))
