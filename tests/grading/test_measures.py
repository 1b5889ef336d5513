import math
from itertools import combinations, pairwise, permutations

import numpy as np
import polars as pl
import pytest
from support.coils import coils, defects, random_defects

from coilsight.grading.measures import CHAIN_CAP, CLUSTER_CAP, KINDS, read
from coilsight.grading.sets import DefectSets
from coilsight.grading.spec import Rule

NAMES = [f"C{number}" for number in range(60)]
COILS = coils(*({"coil": name, "length_m": 0.2, "width_mm": 120.0} for name in NAMES))
CONDITIONS = [{"area_mm2": {"above": 30}}, {"class": "hole"}, {"length_mm": {"above": 20}}]
RULES = {
    "count": {},
    "density": {},
    "sum": {"of": "contrast"},
    "mean": {"of": "area_mm2"},
    "max": {"of": {"distance_from": {"down_m": 0.1, "cross_mm": 60}}},
    "min": {"of": "contrast"},
    "top_sum": {"of": "area_mm2", "k": 3},
    "spacing": {},
    "cluster": {"radius_mm": 25},
    "clusters": {"radius_mm": 30, "min_size": 2},
    "chain": {"step_mm": 62, "tolerance_mm": 11},
    "distinct": {"conditions": CONDITIONS},
    "affected": {},
}


def measure(kind, **keys):
    limit = {"min" if KINDS[kind].trend < 0 else "max": 0}
    return Rule(measure=kind, **RULES[kind] | keys, **limit).taken


def point(row):
    return complex(round(row["down_m"] * 1000, 6), row["cross_mm"])


def on_each_side(rows):
    return [[point(row) for row in rows if row["side"] in (side, "both")] for side in ("top", "bottom")]


def chain_length(points, window_mm):
    best = min(len(points), 1)
    for a, b in combinations(points, 2):
        if abs(a.real - b.real) > window_mm:
            continue
        seen = [((p - a) * (b - a).conjugate(), p) for p in points]
        span = ((b - a) * (b - a).conjugate()).real
        inner = [
            (t.real, p.real, p.imag) for t, p in seen if 0 < t.real < span and abs(t.imag) < 11 * abs(b - a)
        ]
        for size in range(max(best - 1, 0), len(inner) + 1):
            for chosen in combinations(sorted(inner), size):
                path = [a, *(complex(x, y) for _, x, y in chosen), b]
                if all(abs(p - q) < 62 for p, q in pairwise(path)):
                    best = max(best, len(path))
    return best


def clusters_of(points):
    groups = []
    for p in points:
        near = [group for group in groups if any(abs(p - q) <= 30 for q in group)]
        groups = [group for group in groups if group not in near] + [
            [p, *(q for group in near for q in group)]
        ]
    return sum(len(group) >= 2 for group in groups)


def covered_mm(rows, start, stop):
    """On a grid of half millimetres, on which every defect begins and ends."""
    cells = np.arange(0.25, 200, 0.5)
    hit = np.any(
        [cells < 0, *(abs(cells - row["down_m"] * 1000) < row["length_mm"] / 2 for row in rows)], axis=0
    )
    return 0.5 * hit[(cells > start) & (cells < stop)].sum()


def plain(kind, rows, length_m):
    """The measure on one stretch, the obvious way."""
    areas, sides = [row["area_mm2"] for row in rows], on_each_side(rows)
    tests = [lambda r: r["area_mm2"] > 30, lambda r: r["class"] == "hole", lambda r: r["length_mm"] > 20]
    return {
        "count": lambda: len(rows),
        "density": lambda: len(rows) / (length_m * 0.12),
        "sum": lambda: sum(row["contrast"] for row in rows),
        "mean": lambda: np.mean(areas) if rows else math.nan,
        "max": lambda: max((abs(point(row) - (100 + 60j)) for row in rows), default=math.nan),
        "min": lambda: min((row["contrast"] for row in rows), default=math.nan),
        "top_sum": lambda: sum(sorted(areas)[-3:]),
        "spacing": lambda: min(
            (abs(p - q) for side in sides for p, q in combinations(side, 2)), default=math.nan
        ),
        "cluster": lambda: max(
            (sum(abs(p - q) <= 25 for q in side) for side in sides for p in side), default=0
        ),
        "distinct": lambda: max(
            sum(row is not None and test(row) for test, row in zip(tests, chosen, strict=True))
            for chosen in permutations([*rows, None, None, None], 3)
        ),
    }[kind]()


def expected(kind, rows, window_m):
    if kind == "chain":
        return max(chain_length(side, 1000 * (window_m or 1)) for side in on_each_side(rows))
    if kind == "affected":
        size = 1000 * (window_m or 0.2)
        return max(covered_mm(rows, start, start + size) for start in np.arange(0, 200.5 - size, 0.5)) / size
    if window_m is None or not rows or kind in ("spacing", "cluster"):
        return plain(kind, rows, window_m or 0.2)
    starts = np.arange(-window_m, 0.201, 0.0025)
    stretches = {
        tuple(i for i, row in enumerate(rows) if -1e-9 <= row["down_m"] - s <= window_m + 1e-9)
        for s in starts
    }
    worst = min if kind == "min" else max
    return worst(plain(kind, [rows[i] for i in stretch], window_m) for stretch in stretches if stretch)


def test_every_measure_is_tested():
    assert set(RULES) == set(KINDS)


@pytest.mark.parametrize("window_m", [None, 0.06])
@pytest.mark.parametrize("kind", [kind for kind in RULES if kind != "clusters"])
def test_measures_equal_the_obvious_code(kind, window_m):
    table = random_defects(1, NAMES[:25], most=11)
    keys = {"where": {"length_mm": {"at_least": 3}}} | ({"window_m": window_m} if window_m else {})
    reading = read(measure(kind, **keys), DefectSets.of(table, COILS[:25]))
    kept = table.filter(pl.col("length_mm") >= 3)
    truth = [expected(kind, kept.filter(coil=name).to_dicts(), window_m) for name in NAMES[:25]]
    for values in reading[:3]:
        np.testing.assert_allclose(values, truth, atol=1e-7)


def test_clusters_are_counted_on_each_side():
    table = random_defects(2, NAMES).filter(pl.col("side") != "both")
    truth = [sum(map(clusters_of, on_each_side(table.filter(coil=name).to_dicts()))) for name in NAMES]
    assert read(measure("clusters"), DefectSets.of(table, COILS)).value.tolist() == truth


def test_a_cluster_of_holes_counts_once_and_a_window_takes_the_nearby_clusters():
    places = [1.0, 1.01, 50.0, 50.01, 400.0, 400.01]
    sides = ["both", "both", "top", "top", "bottom", "bottom"]
    sets = DefectSets.of(
        defects(*({"down_m": m, "side": s} for m, s in zip(places, sides, strict=True))), coils()
    )
    assert read(measure("clusters"), sets).value.tolist() == [3]
    windowed = read(measure("clusters", window_m=100), sets)
    assert (windowed.value.tolist(), windowed.rows.tolist()) == ([2], [0, 1, 2, 3])


@pytest.mark.parametrize("kind", RULES)
def test_row_order_changes_nothing(kind):
    table = random_defects(3, NAMES)
    found = [
        read(measure(kind, window_m=0.06), DefectSets.of(rows, COILS))
        for rows in (table, table.sample(fraction=1, shuffle=True, seed=1))
    ]
    for first, second in zip(*found, strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("window", [{}, {"window_m": 0.06}])
@pytest.mark.parametrize("kind", RULES)
def test_the_range_holds_the_truth_whatever_cells_are_empty(kind, window):
    taken = measure(kind, where={"class": {"not": "stain"}, "length_mm": {"above": 4}}, **window)
    widened = 0
    for seed in range(8):
        table, random = random_defects(seed, NAMES), np.random.default_rng(seed)
        holes = table.with_columns(
            pl.when(pl.Series(random.random(table.height) > 0.04)).then(name).alias(name)
            for name in table.columns[1:]
        )
        truth = read(taken, DefectSets.of(table, COILS)).value
        reading = read(taken, DefectSets.of(holes, COILS))
        known = ~np.isnan(truth)
        assert (reading.low[known] <= truth[known] + 1e-9).all()
        assert (truth[known] <= reading.high[known] + 1e-9).all()
        widened += (reading.low < reading.high).sum()
    assert widened


def test_zones_and_the_area_that_a_density_refers_to():
    sets = DefectSets.of(defects({"cross_mm": 30.0}, {"cross_mm": 1180.0, "down_m": 990.0}, {}), coils())
    zones = [{"edge_mm": 50}, {"clear_of_edge_mm": 50}, {"tail_m": 20}, {"head_m": 600, "cross_mm": [0, 100]}]
    assert [read(measure("count", zone=zone), sets).value[0] for zone in zones] == [2, 1, 1, 1]
    densities = [read(measure("density", zone=zone), sets).value[0] for zone in zones]
    assert densities == pytest.approx([2 / 100, 1 / 1100, 1 / 24, 1 / 60])


def crowd(down_m, cross_mm):
    return DefectSets.of(pl.DataFrame({"coil": "A", "down_m": down_m, "cross_mm": cross_mm}), coils())


def test_searches_stop_at_their_cap_on_a_pile_and_a_lane():
    random = np.random.default_rng(0)
    pile = crowd(5 + random.random(50_000) / 100, 10 * random.random(50_000))
    lane = crowd(np.arange(10_000) * 0.05, 300.0)
    assert (
        CLUSTER_CAP
        <= read(measure("cluster"), pile).low[0]
        <= read(measure("cluster"), pile).high[0]
        == 50_000
    )
    assert read(measure("clusters"), pile).high[0] == 1
    for sets in (pile, lane):
        assert CHAIN_CAP <= read(measure("chain"), sets).low[0] < read(measure("chain"), sets).high[0]
    assert read(measure("chain"), lane, limit=300).low[0] > 300


def test_large_sets_agree_with_a_tree_search():
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    random = np.random.default_rng(4)
    points = random.random((5000, 2)) * [20_000, 1200]
    sets, tree = crowd(points[:, 0] / 1000, points[:, 1]), KDTree(points)
    assert read(measure("spacing"), sets).low[0] == pytest.approx(tree.query(points, 2)[0][:, 1].min())
    assert (
        read(measure("cluster"), sets).high[0] == tree.query_ball_point(points, 25, return_length=True).max()
    )
    groups = connected_components(tree.sparse_distance_matrix(tree, 30))[1]
    assert read(measure("clusters"), sets).high[0] == (np.bincount(groups) >= 2).sum()
