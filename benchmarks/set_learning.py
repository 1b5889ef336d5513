"""How well the learners grade: Gyimesi's 15 tasks, plant-style rules, and two public sets of bags.

Run: python benchmarks/set_learning.py learners|rules|plant|bags [--train N] [--seed N] [NAME...]
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import polars as pl

from coilsight import grade, learn_spec
from coilsight.grading.learning.choice import METHODS, Teacher, fails
from coilsight.grading.learning.preparation import describing_columns, examples_of
from coilsight.grading.sets import STRIP_POSITION
from coilsight.grading.spec import Spec
from coilsight.grading.wording import describe
from coilsight.recognition.splits import make_folds
from coilsight.simulation.plant import simulate_coils
from coilsight.simulation.set_tasks import TASKS, simulate_task

TEST = 4000


def count(limit, where, **keys):
    return {"measure": "count", "where": where, "max": limit, **keys}


PLANT_RULES = {
    "edge": [count(1, {"class": "sliver", "side": "top"}, zone={"edge_mm": 120}, window_m=100)],
    "exposed": [
        count(0, {"class": "hole"}),
        count(2, {"class": "sliver", "side": "top", "length_mm": {"above": 5}}, window_m=100),
    ],
    "mixed": [
        count(2, {"class": ["dent", "sliver"], "side": "top", "length_mm": {"above": 12}}, window_m=150),
        count(14, {"class": "stain"}, zone={"edge_mm": 60}),
    ],
    "three": [
        count(0, {"class": "hole"}),
        count(2, {"class": "scratch", "side": "bottom"}, zone={"edge_mm": 100}, window_m=50),
        {"measure": "sum", "of": "area_mm2", "where": {"class": "stain"}, "max": 22_000},
    ],
}


def examples(defects, coils, position):
    failed, columns = (coils["verdict"] == "fail").to_numpy(), describing_columns(defects, position, None)
    return examples_of(defects, coils, failed, Spec(name="Benchmark", position=position), columns, 1.0)[0]


def split(everything, train):
    return everything.subset(np.arange(train)), everything.subset(np.arange(train, len(everything)))


def error(learned, test):
    return 100 * np.mean(fails(learned, test.sets) != test.failed)


def in_words(rules, position):
    limits = (
        (f"{describe(x.measure, position)} {'>' if x.sign > 0 else '<'} {x.limit:g}" for x in term)
        for term in rules.terms
    )
    return "; or ".join(" and ".join(term) for term in limits)


def learners(names, train, seed):
    """Every learner's cross-validated error, as learn-spec reports it, and the test error of its choice."""
    print("| Task |", " | ".join(METHODS), "| chosen | test error | seconds |")
    for name in names or TASKS:
        defects, coils = simulate_task(name, train + TEST, seed)
        start = time.process_time()
        result = learn_spec(defects, coils[:train], position=TASKS[name].position, seed=seed)
        seconds, errors = time.process_time() - start, dict(result.trials.select("method", "error").rows())
        wrong = grade(defects, result.spec, coils=coils).verdicts["verdict"] != coils["verdict"]
        cells = (
            *(f"{100 * errors[method]:.2f}" for method in METHODS),
            result.method,
            f"{100 * wrong[train:].mean():.2f}",
        )
        print(f"| {name} |", " | ".join(cells), f"| {seconds:.0f} |", flush=True)


def rules(names, train, seed):
    """Rules on the tasks as they are, and with the limits redrawn and the columns renamed and shuffled."""
    print("| Task | True rule | Learned | Error | Seconds | Redrawn and renamed |")
    for name in names or TASKS:
        task, random = TASKS[name], np.random.default_rng([seed, len(name), ord(name[-1])])
        training, test = split(examples(*simulate_task(name, train + TEST, seed), task.position), train)
        start = time.process_time()
        learned = Teacher(training).fit("rules")
        seconds = time.process_time() - start
        defects, coils = simulate_task(name, train + TEST, seed + 1, task.redrawn(random))
        renamed = {
            column: f"f{number}" for number, column in enumerate(random.permutation(task.columns).tolist())
        }
        defects = defects.select("coil", *renamed).rename(renamed)
        other, unseen = split(examples(defects, coils, tuple(renamed[axis] for axis in task.position)), train)
        cells = (
            task.rule.format(**task.limits),
            in_words(learned, task.position),
            f"{error(learned, test):.2f}",
        )
        print(
            f"| {name} |",
            " | ".join(cells),
            f"| {seconds:.1f} | {error(Teacher(other).fit('rules'), unseen):.2f} |",
            flush=True,
        )


def plant(names, train, seed):
    """Rules from verdicts of which 5% are wrong, tested against the true rule on 2,000 other coils."""
    made = simulate_coils(train + 2000, 200, seed)
    coils = made.coils.with_columns(coverage=1.0, sides=pl.lit("both"))
    everything = examples(
        made.defects, coils.with_columns(verdict=np.resize(["pass", "fail"], coils.height)), STRIP_POSITION
    )
    assert len(everything) == coils.height
    for name in names or PLANT_RULES:
        spec = Spec(rules=PLANT_RULES[name])
        truth = (grade(made.defects, spec, coils=coils, risk=False).verdicts["verdict"] == "fail").to_numpy()
        wrong = (np.random.default_rng([seed, 7]).random(len(truth)) < 0.05) & (np.arange(len(truth)) < train)
        training, test = split(type(everything)(everything.sets, truth ^ wrong, everything.columns), train)
        start = time.process_time()
        learned = Teacher(training).fit("rules")
        true = "; or ".join(f"{describe(rule.taken, STRIP_POSITION)} > {rule.max:g}" for rule in spec.rules)
        cells = f"{truth.mean():.0%}", f"{error(learned, test):.2f}", f"{time.process_time() - start:.0f}"
        print(f"| {true} | {in_words(learned, STRIP_POSITION)} |", " | ".join(cells), "|", flush=True)


def bag_folds(name, seed):
    """A teacher and the unseen bags for each of 10 folds. The files' columns are label, set and features."""
    path = Path(os.environ["COILSIGHT_DATA"], "bags", f"{name}.csv")
    table = pl.read_csv(path, has_header=False, infer_schema_length=None)
    table.columns = ["label", "coil", *(f"f{number}" for number in range(table.width - 2))]
    table = table.cast({"coil": pl.String})
    verdict = pl.when(pl.max("label") > 0).then(pl.lit("fail")).otherwise(pl.lit("pass"))
    everything = examples(table, table.group_by("coil").agg(verdict=verdict).sort("coil"), ())
    folds = make_folds(everything.failed.astype(int), folds=10, seed=seed)
    return [(Teacher(everything.subset(train), seed), everything.subset(test)) for train, test in folds]


def bags(methods, _, seed):
    """10-fold accuracy of the named learners."""
    folds = {name: bag_folds(name, seed) for name in ("musk1", "elephant")}
    for method in methods or METHODS:
        for name, parts in folds.items():
            errors = [error(teacher.fit(method), test) for teacher, test in parts]
            accuracy = 100 - np.average(errors, weights=[len(test) for _, test in parts])
            print(f"| {method} | {name} | {accuracy:.1f} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (learners, rules, plant, bags)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--train", type=int, help="training sets: 16,000 for learners, else 1,000")
    parser.add_argument("--seed", type=int, default=100)
    given = parser.parse_intermixed_args()
    parts[given.part](given.names, given.train or (16_000 if given.part == "learners" else 1000), given.seed)
