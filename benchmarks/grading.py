"""Speed of grading, roll finding and allocation, and how well periods are found. All data is simulated.

Run: python benchmarks/grading.py [measures] [plant] [rolls] [allocate]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from coilsight import allocate, find_rolls, grade
from coilsight.grading.packing import best_plan
from coilsight.io.specs import read_standard
from coilsight.simulation.plant import CLASSES
from coilsight.workflows.simulate_sets import simulate_plant

EXAMPLES = Path(__file__).parents[1] / "examples"
PANELS = read_standard(EXAMPLES / "exposed-panels.toml")
EVERY = read_standard(EXAMPLES / "every-measure.toml")


def timed(work, *arguments, repeats=2, **options):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments, **options)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def scattered(coils, each, probabilities=False):
    """Shuffled defects on coils of 2,000 m by 1,500 mm. Holes and slivers are rare, so some coils pass."""
    random, count = np.random.default_rng(0), coils * each
    names = pl.Series([f"C{number}" for number in range(coils)])
    shares = np.array([0.2 / each, 20 / each, 0.6, 0.1, 0.3])
    kind = random.choice(5, count, p=shares / shares.sum())
    table = pl.DataFrame(
        {
            "coil": names.gather(random.permutation(count) % coils),
            "side": pl.Series(["top", "bottom"]).gather(random.integers(0, 2, count)),
            "class": pl.Series(list(CLASSES)).gather(kind),
            "down_m": random.uniform(0, 2000, count),
            "cross_mm": random.uniform(0, 1500, count),
            **{name: random.lognormal(1.5, 0.7, count) for name in ("length_mm", "width_mm", "area_mm2")},
        }
    )
    if probabilities:
        doubt = 0.1 * random.random(count) ** 4
        table = table.with_columns(
            pl.Series(f"p_{name}", (kind == place) * (1 - doubt) + doubt * shares[place] / shares.sum())
            for place, name in enumerate(list(CLASSES)[:5])
        )
    return table, pl.DataFrame({"coil": names, "length_m": 2000.0, "width_mm": 1500.0, "coverage": 1.0})


def measures():
    """One coil under each rule of every-measure.toml with its filters taken off, and under all as they are."""
    even, coil = scattered(1, 200_000)
    layouts = {
        "20,000 even": even[:20_000],
        "200,000 even": even,
        "200,000 in a 10 mm pile": even.with_columns(pl.col("down_m") / 2e5 + 5, pl.col("cross_mm") / 150),
        "200,000 in a lane": even.with_columns(cross_mm=700.0),
        "200,000 in a line across": even.with_columns(down_m=5.0),
    }
    print("| Seconds |", " | ".join(layouts), "|")
    bare = [
        {
            key: value
            for key, value in rule.model_dump(exclude_defaults=True).items()
            if key not in ("where", "zone")
        }
        for rule in EVERY.rules
    ]
    rows = {keys["measure"]: [keys] for keys in bare if "measure" in keys}
    rows["repeating"] = [{"measure": "count", "where": {"repeating": True}, "max": 0}]
    specs = {name: type(EVERY)(rules=rules, other_classes=list(CLASSES)) for name, rules in rows.items()}
    for name, spec in {**specs, "all": EVERY}.items():
        grade(even[:100], spec, coils=coil)
        seconds = [timed(grade, table, spec, coils=coil, repeats=1)[0] for table in layouts.values()]
        print(f"| {name} |", " | ".join(f"{each:.2f}" for each in seconds), "|", flush=True)


def peer_failures(table):
    """exposed-panels.toml by hand in pandas, NumPy and SciPy, with no holds and no reasons."""
    table = table.astype(dict.fromkeys(["coil", "side", "class"], "category"))
    down, cross = table.down_m, table.cross_mm
    along, across = table.length_mm / 2000, table.width_mm / 2
    table = table[
        (down + along > 20) & (down - along < 1980) & (cross + across > 15) & (cross - across < 1485)
    ]
    failed = set(table.coil[table["class"] == "hole"])
    stains = table[table["class"] == "stain"].groupby("coil", observed=True).area_mm2.sum()
    failed |= set(stains.index[stains > 20_000])
    slivers = table[(table["class"] == "sliver") & (table.side == "top") & (table.length_mm > 5)]
    for coil, places in slivers.groupby("coil", observed=True).down_m:
        places = np.sort(places)
        if (places[2:] - places[:-2] <= 100).any():
            failed.add(coil)
    points = np.column_stack([table.down_m * 1000, table.cross_mm])
    for (coil, _), rows in table.groupby(["coil", "side"], observed=True).indices.items():
        pairs = KDTree(points[rows], balanced_tree=False).query_pairs(20, output_type="ndarray")
        if np.bincount(pairs.ravel(), minlength=1).max() + 1 > 3:
            failed.add(coil)
    return failed


def command(*arguments):
    subprocess.run([sys.executable, "-m", "coilsight", *map(str, arguments)], check=True, capture_output=True)


def plant():
    """Many coils of 5,000 defects under exposed-panels.toml."""
    spec = PANELS.model_copy(update={"other_classes": tuple(CLASSES)})
    for count in (200, 2000):
        table, coils = scattered(count, 5000, probabilities=True)
        plain = table.drop("^p_.*$")
        grade(table[:100], spec, coils=coils)
        ours, result = timed(grade, plain, spec, coils=coils, repeats=1)
        frame = pd.DataFrame({name: plain[name].to_numpy() for name in plain.columns})
        theirs, failed = timed(peer_failures, frame, repeats=1)
        assert failed == set(result.verdicts.filter(verdict="fail")["coil"])
        risky = timed(grade, table, spec, coils=coils, repeats=1)[0]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            table.write_csv(folder / "defects.csv", float_precision=4)
            coils.write_csv(folder / "coils.csv")
            arguments = "grade", folder, "--spec", EXAMPLES / "exposed-panels.toml", "-o", folder / "v.csv"
            whole = timed(command, *arguments, repeats=1)[0]
        print(
            f"{count} coils ({len(failed)} fail): {ours:.2f} s, the script {theirs:.2f} s; with risk {risky:.2f} s; "
            f"the command, from CSV with risk {whole:.2f} s",
            flush=True,
        )


def rolls():
    """Trains of 20 to 100 turns with 30% missing, among ten times as many defects on the same stretch."""
    random = np.random.default_rng(0)

    def coil(number, down, cross):
        return pl.DataFrame({"coil": f"C{number}", "down_m": down, "cross_mm": cross})

    for jitter, spread in ((2, 1200), (10, 1200), (2, 40)):
        tables, periods = [], {}
        for number in range(200):
            period = periods[f"C{number}"] = random.uniform(600, 5000)
            turns = np.flatnonzero(random.random(random.integers(20, 101)) < 0.7)
            marks = 50 + (turns * period + random.normal(0, jitter, len(turns))) / 1000
            clutter = random.uniform(marks[0], marks[-1], 10 * len(turns))
            cross = np.append(
                random.normal(600, 2, len(turns)), 600 + spread * (random.random(len(clutter)) - 0.5)
            )
            tables.append(coil(number, np.append(marks, clutter), cross))
        trains = find_rolls(pl.concat(tables)).trains.select("coil", "period_mm").rows()
        right = {name for name, period in trains if abs(period / periods[name] - 1) < 0.005}
        wrong = len(trains) - len(right)
        print(f"jitter {jitter} mm, others within {spread} mm: {len(right)} of 200 found, {wrong} wrong")
    sizes = random.integers(50, 2000, 1000)
    empty = pl.concat(
        coil(n, random.uniform(0, 500, size), random.uniform(0, 1200, size)) for n, size in enumerate(sizes)
    )
    seconds, found = timed(find_rolls, empty, repeats=1)
    print(
        f"random coils: {found.trains['coil'].n_unique()} of 1000 with a period; "
        f"{empty.height:,} defects in {seconds:.1f} s"
    )
    for count in (10_000, 100_000):
        lane = coil(0, np.arange(count) * 0.15 + random.normal(0, 0.001, count), 600.0)
        seconds, found = timed(find_rolls, lane, repeats=1)
        print(f"a lane of {count:,} marks: {found.trains['marks'].to_list()[:3]} in {seconds:.2f} s")


def peer_value(values, weights, capacity, seconds):
    """The same problem, given straight to the MILP solver."""
    coil, order = np.nonzero(values)
    pairs = np.tile(np.arange(len(coil)), 2)
    matrix = coo_array(
        (np.append(np.ones(len(coil)), weights[coil]), (np.append(coil, len(weights) + order), pairs))
    )
    limits = LinearConstraint(matrix, ub=np.append(np.ones(len(weights)), capacity))
    options = {"time_limit": seconds, "mip_rel_gap": 0.005}
    return -milp(
        -values[coil, order], integrality=1, bounds=Bounds(0, 1), constraints=limits, options=options
    ).fun


def allocation():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for coils, orders in ((50, 5), (500, 50)):
            simulate_plant(folder, coils=coils, orders=orders, overwrite=True)
            seconds, result = timed(allocate, folder, folder / "orders.csv")
            whole = timed(
                command,
                "allocate",
                folder,
                "--orders",
                folder / "orders.csv",
                "-o",
                folder / "a.csv",
                repeats=1,
            )
            gain = result.value / result.first_fit_value - 1
            print(
                f"{coils} coils: {seconds:.1f} s, the command {whole[0]:.1f} s, gap {result.gap:.2%}, gain {gain:.1%}"
            )
    random = np.random.default_rng(0)
    for demand, accepted in ((0.8, 0.3), (1.2, 0.1)):
        weights, shares = random.uniform(12, 28, 500).round(2), random.uniform(0.4, 1.6, 50)
        values = np.outer(weights * random.uniform(0.9, 1, 500), random.uniform(600, 1000, 50))
        case = (
            values * (random.random((500, 50)) < accepted),
            weights,
            (demand * weights.sum() * shares / shares.sum()).round(),
        )
        seconds, plan = timed(best_plan, *case, repeats=1)
        theirs, value = timed(peer_value, *case, 10, repeats=1)
        print(
            f"demand {demand}: gap {plan.gap:.2%} in {seconds:.1f} s; "
            f"MILP alone {1 - value / plan.bound:.2%} in {theirs:.1f} s"
        )


if __name__ == "__main__":
    parts = {"measures": measures, "plant": plant, "rolls": rolls, "allocate": allocation}
    for part in sys.argv[1:] or parts:
        parts[part]()
