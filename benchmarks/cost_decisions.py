"""Cost and false alarms on Steel Plates Faults, beside a random forest and the paper's recipe.

python benchmarks/cost_decisions.py [--picture docs/images/cost-images.png]
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupShuffleSplit, StratifiedKFold, StratifiedShuffleSplit

import coilsight
from coilsight.recognition.decision import Decision
from coilsight.recognition.splits import make_folds
from coilsight.reports.selection import draw_cost_image

COSTS = coilsight.read_costs(Path(__file__).parents[1] / "examples/plates-costs.toml")
TABLE = coilsight.read_table(Path(os.environ["COILSIGHT_DATA"]) / "steel-plates-faults/plates.csv")
X, Y, BATCH = TABLE.drop("batch", "class").to_numpy(), TABLE["class"].to_numpy(), TABLE["batch"].to_numpy()
RECIPE = "the paper's recipe: nearest neighbour, selected by cost"
BY_ACCURACY = "nearest neighbour, selected by accuracy"
HELD = "ours, with the recipe's false-alarm rate as its budget"
TIES = "the recipe, with exact ties going to the first row"
HELD_TO_TIES = "ours, with that one's false-alarm rate as its budget"
HELD_EXACTLY = "ours, at exactly the recipe's rate on the test rows"


def select(train, groups, **options):
    """Forward selection on the training rows alone."""
    if groups is None:
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
    else:
        folds = make_folds(COSTS.codes(Y[train]), groups)
    return coilsight.select_features(X[train], Y[train], COSTS, cv=folds, **options)


def decisions(train, test, groups):
    """Every method's answers for the test rows."""

    def selected(estimator, **options):
        best = select(train, groups, **options).best
        return estimator.fit(X[train][:, best], Y[train]).predict(X[test][:, best])

    ours = coilsight.LeastCostClassifier(costs=COSTS).fit(X[train], Y[train], groups)
    forest = coilsight.LeastCostClassifier(RandomForestClassifier(random_state=0), COSTS)
    forest.fit(X[train], Y[train], groups)
    answers = {
        "ours, default settings": ours.predict(X[test]),
        "ours, most probable class": ours.estimator_.predict(X[test]),
        "ours, no budget": ours.retune(false_alarms=1).predict(X[test]),
        "random forest, most probable class": forest.estimator_.predict(X[test]),
        "random forest, least cost under the default budget": forest.predict(X[test]),
        "random forest, least cost with no budget": forest.retune(false_alarms=1).predict(X[test]),
        "best constant answer": np.full(len(test), COSTS.best_constant(Y[train])[0]),
        "RCE, selected by cost": selected(coilsight.RCEClassifier(), method="rce"),
        "RCE, selected by accuracy": selected(coilsight.RCEClassifier(), method="rce", by="accuracy"),
        BY_ACCURACY: selected(coilsight.KNNClassifier(1), by="accuracy"),
        RECIPE: selected(coilsight.KNNClassifier(1)),
    }
    if groups is None:
        # Tried one by one, the classifier gives a tie to the first training row, as brute-force searches do.
        answers[TIES] = selected(coilsight.KNNClassifier(1), method=coilsight.KNNClassifier(1))
        ours.retune(false_alarms=COSTS.false_alarm_rate(Y[test], answers[TIES]))
        answers[HELD_TO_TIES] = ours.predict(X[test])
    rate = COSTS.false_alarm_rate(Y[test], answers[RECIPE])
    answers[HELD] = ours.retune(false_alarms=rate).predict(X[test])
    # Only the price of a false alarm is set on the test rows, to compare both at one operating point.
    probabilities, truth = ours.predict_proba(X[test]), np.searchsorted(ours.classes_, Y[test])
    exact = Decision.fit(ours.classes_, probabilities, truth, costs=COSTS, false_alarms=rate)
    return {**answers, HELD_EXACTLY: ours.classes_[exact.decide(probabilities)]}


def compare(title, splits, batches):
    results = defaultdict(list)
    for train, test in splits:
        for name, decided in decisions(train, test, BATCH[train] if batches else None).items():
            rate = COSTS.false_alarm_rate(Y[test], decided)
            results[name].append((COSTS.total(Y[test], decided), rate, (decided == Y[test]).mean()))
    print(f"\n{title}\n\n| Decisions | Cost | Range | False alarms | Range | Accuracy |\n{'|---' * 6}|")
    cost = {}
    for name, rows in results.items():
        costs, rates, accuracies = np.transpose(rows)
        cost[name] = costs.mean()
        print(
            f"| {name} | {costs.mean():.1f} | {costs.min():.0f} to {costs.max():.0f} | {rates.mean():.0%} "
            f"| {rates.min():.0%} to {rates.max():.0%} | {accuracies.mean():.1%} |"
        )
    for ours, peer in (
        ("ours, default settings", "random forest, most probable class"),
        (HELD, RECIPE),
        (HELD_EXACTLY, RECIPE),
        (HELD_TO_TIES, TIES),
        (BY_ACCURACY, RECIPE),
        ("RCE, selected by accuracy", "RCE, selected by cost"),
    ):
        if ours in cost:
            print(f"{cost[ours] / cost[peer]:.3f} = {ours} / {peer}")


def papers_experiment(splits, picture):
    """Select on the test rows, as the paper did, by cost and by accuracy."""
    print("\nSelected on the test rows\n\n| Method | By | Features | Cost | False alarms | Accuracy |")
    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = iter(figure.subplots(2, 2).flat)
    for method in ("rce", "knn"):
        for by in ("cost", "accuracy"):
            runs = [
                coilsight.select_features(X, Y, COSTS, method=method, cv=[split], by=by) for split in splits
            ]
            best = [
                run.path.filter(size=len(run.best))["size", "cost", "false_alarms", "accuracy"]
                for run in runs
            ]
            size, cost, rate, accuracy = np.mean([row.row(0) for row in best], axis=0)
            print(f"| {method} | {by} | {size:.1f} | {cost:.1f} | {rate:.0%} | {accuracy:.1%} |")
            axes = next(panels)
            image = draw_cost_image(axes, runs[0], Normalize(75, 140))
            axes.set_title(f"{'RCE' if method == 'rce' else 'Nearest neighbour'}, selected by {by}")
    figure.colorbar(image, ax=figure.axes, label="cost", extend="both", shrink=0.6)
    if picture:
        figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="where to save the cost images of the first split")
    picture = parser.parse_args().picture
    stratified = list(StratifiedShuffleSplit(10, train_size=0.4, random_state=0).split(X, Y))
    compare("Ten stratified 40/60 splits", stratified, batches=False)
    whole = GroupShuffleSplit(10, train_size=0.4, random_state=0).split(X, Y, BATCH)
    compare("Ten 40/60 splits of whole batches", whole, batches=True)
    papers_experiment(stratified, picture)
