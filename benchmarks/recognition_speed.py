"""Speed and memory of feature selection, the default classifier and the table reader, on simulated tables.

python benchmarks/recognition_speed.py [selection] [folds] [large] [classifier] [tables]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, VotingClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import coilsight

COSTS = coilsight.CostMatrix(range(8), np.random.default_rng(0).uniform(1, 9, (8, 8)) * (1 - np.eye(8)))


def table(rows, features=51):
    X, y = make_classification(rows, features, n_informative=15, n_classes=8, random_state=0)
    return scale(X), y


def timed(work, repeats=1):
    """The median time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def cost(truth, decided):
    return COSTS.values[truth, decided].sum()


def beside_scikit_learn(splits):
    """The peer gets features that are scaled already, and the cheapest scorer; its search uses every core."""
    X, y = table(1525)
    ours, result = timed(lambda: coilsight.select_features(X, y, COSTS, cv=splits, max_features=50), 5)
    peer = SequentialFeatureSelector(
        KNeighborsClassifier(1, algorithm="brute"),
        n_features_to_select=50,
        scoring=make_scorer(cost, greater_is_better=False),
        cv=splits,
    )
    theirs, _ = timed(lambda: peer.fit(X, y))
    print(f"{len(result.trials)} trials, {len(splits)} split(s): {ours:.3f} s, scikit-learn {theirs:.1f} s")
    print(f"  {theirs / ours:.0f} times as fast")
    order = coilsight.select_features(X, y, COSTS, cv=splits, standardise=False).order
    for size in (50, 10) if len(splits) == 1 else (50,):
        chosen = peer if size == 50 else peer.set_params(n_features_to_select=size).fit(X, y)
        print(f"  the same {size} features: {sorted(order[:size]) == chosen.get_support(True).tolist()}")
    for name, options in {"RCE": {"method": "rce"}, "3 neighbours": {"neighbours": 3}}.items():
        seconds, _ = timed(lambda options=options: coilsight.select_features(X, y, cv=splits, **options), 3)
        print(f"  {name}: {seconds:.2f} s")


def selection():
    beside_scikit_learn([(np.arange(607), np.arange(607, 1525))])


def folds():
    beside_scikit_learn(list(StratifiedKFold(5).split(*table(1525))))


def large():
    X, y = table(20_000)
    seconds, result = timed(lambda: coilsight.select_features(X, y, COSTS))
    plateau, _ = timed(lambda: result.smallest)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"20,000 rows, 5 folds: {seconds:.1f} s, plateau {plateau:.1f} s, process peak {peak:.2f} GiB")


def classifier():
    new = table(20_000, 60)[0]
    frame = pl.DataFrame(new)
    coilsight.Recogniser.fit(frame[:50], np.arange(50) % 2, frame.columns, effort=0.1)
    for rows in (2000, 20_000):
        X, y = table(rows, 60)
        training = pl.DataFrame(X)
        fit, model = timed(lambda t=training, y=y: coilsight.Recogniser.fit(t, y, t.columns, costs=COSTS))
        rates = [len(new) / timed(lambda m=model, n=n: m.classify(frame, threads=n), 3)[0] for n in (1, None)]
        batch, _ = timed(lambda m=model: m.classify(frame[:20]), 200)
        print(
            f"{rows:,} x 60: trained in {fit:.1f} s; {rates[0]:,.0f} rows/s on one thread, {rates[1]:,.0f} on all"
        )
        print(f"  a batch of 20: {batch * 1000:.2f} ms")
    X, y = table(2000, 60)
    ours = coilsight.LeastCostClassifier(costs=COSTS).fit(X, y)
    forest = ExtraTreesClassifier(200, criterion="entropy", max_features=0.8)
    boosted = LGBMClassifier(n_estimators=120, num_leaves=8, max_depth=7, extra_trees=True, verbose=-1)
    peer = VotingClassifier([("forest", forest), ("boosted", boosted)], voting="soft").fit(X, y)
    for name, estimator, cores in (
        ("LeastCostClassifier", ours, None),
        ("the libraries' own trees", peer, -1),
    ):
        batch, _ = timed(lambda e=estimator: e.predict(new[:20]), 50)
        peer.estimators_[0].n_jobs = cores
        rate = len(new) / timed(lambda e=estimator: e.predict(new))[0]
        print(f"{name}: {rate:,.0f} rows/s, a batch of 20 in {batch * 1000:.2f} ms")


def tables():
    random = np.random.default_rng(0)
    for rows in (1_000_000, 10_000_000):
        defects = pl.DataFrame(
            {
                "coil": pl.Series(np.arange(rows) // 5000).cast(pl.String).str.zfill(6),
                "class": pl.Series(["hole", "sliver", "stain"]).gather(random.integers(3, size=rows)),
                **{
                    name: random.uniform(0, 999, rows).round(2)
                    for name in ("down_m", "cross_mm", "length_mm")
                },
            }
        )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "defects.csv"
            write, _ = timed(lambda d=defects, p=path: coilsight.write_table(d, p))
            readers = {
                "read_table": lambda p=path: coilsight.read_table(p, required=["coil"], numbers=["down_m"]),
                "Polars alone": lambda p=path: pl.read_csv(p, schema_overrides={"coil": pl.String}),
                "pandas": lambda p=path: pd.read_csv(p, dtype={"coil": str}),
            }
            times = ", ".join(f"{name} {timed(read, 3)[0]:.2f} s" for name, read in readers.items())
            defects.write_csv(path, separator=";", decimal_comma=True)
            commas, _ = timed(readers["read_table"])
        print(f"{rows:,} rows: write_table {write:.2f} s; {times}; with decimal commas {commas:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, selection, folds, classifier, tables)}
    for name in sys.argv[1:] or parts:
        parts[name]()
