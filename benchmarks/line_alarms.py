"""How many alarms of a live line are false, and how many damaging defects alarm, on simulated strip.

python benchmarks/line_alarms.py [--seed N] [--coils N] [--budget RATE]
"""

import argparse
import tempfile
from dataclasses import dataclass, fields, replace
from pathlib import Path

import polars as pl
from scipy.stats import binomtest

from coilsight.io.costs import load_costs
from coilsight.line.demo import PIXEL_SIZE, train_on_simulator
from coilsight.line.line import Line
from coilsight.line.settings import LineSettings
from coilsight.recognition.decision import Decision
from coilsight.store.store import Store
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.simulate_strip import COSTS

DAMAGING = ["pinch_mark", "hole"]
RISKY = ["skin_lamination", "fold", "roll_mark"]
HARMLESS = ["coil_break", "spot", "shoe_mark", "fleck_scale", "rinsing_stain"]
ACTIONS = (
    dict.fromkeys(DAMAGING, "open_stands")
    | dict.fromkeys(RISKY, "slow_down")
    | dict.fromkeys(HARMLESS, "ignore")
)
COIL_M = 50
TRAINING_STRIPS = 100


@dataclass(frozen=True, eq=False)
class MostProbable(Decision):
    """The rule that most classifiers use."""

    def decide(self, probabilities):
        return probabilities.argmax(axis=1)


def trained_model(folder):
    """The model in `folder`, trained first if it is not there."""
    if not (folder / "line.model").exists():
        (folder / "costs.toml").write_text(COSTS)
        train_on_simulator(load_costs(folder / "costs.toml"), strips=TRAINING_STRIPS).save(
            folder / "line.model"
        )
    return InspectionModel.load(folder / "line.model")


def alarms_of(settings, model):
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder) / "line.db") as store:
        line = Line(settings, store)
        line.use_model(model)
        with line:
            line.wait()
        assert all(coil["coverage"] == 1 for coil in store.coils.search())
        columns = "id", "coil", "side", "action", "from_m", "to_m", "cross_mm"
        return pl.DataFrame(
            [{name: row[name] for name in columns} for row in store.alarms.search(limit=None)]
        )


def share(part, whole):
    low, high = binomtest(part, whole).proportion_ci(method="wilson")
    return f"{part / whole:.1%} ({part:,} of {whole:,}; {low:.1%} to {high:.1%})"


def score(alarms, truth):
    """An alarm shows a mark if it overlaps it along the strip, and its centre lies within it across."""
    severe = truth.filter(pl.col("class").is_in(DAMAGING + RISKY))
    half_m = pl.col("length_mm") / 2000
    shown = alarms.join(severe, on="coil", suffix="_true").filter(
        (pl.col("side") == pl.col("side_true")) | (pl.col("side_true") == "both"),
        (pl.col("from_m") <= pl.col("down_m") + half_m) & (pl.col("to_m") >= pl.col("down_m") - half_m),
        (pl.col("cross_mm") - pl.col("cross_mm_true")).abs() <= pl.col("width_mm") / 2 + 2,
    )
    cells = [share(alarms.height - shown["id"].n_unique(), alarms.height)]
    for names in (DAMAGING, RISKY):
        wanted = pl.col("class").is_in(names)
        cells.append(share(shown.filter(wanted).n_unique(["coil", "defect"]), severe.filter(wanted).height))
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--coils", type=int, default=15)
    parser.add_argument("--budget", type=float, default=0.005)
    parser.add_argument("--keep", type=Path, help="a folder in which the model is kept for the next run")
    options = parser.parse_args()
    source = {"kind": "simulator", "seed": options.seed, "speed_m_s": 0, "frame_rows": 4000}
    source |= {"coil_m": COIL_M, "coils": options.coils}
    cameras = [{"name": side, "side": side, "pixel_mm": 0.5, "source": source} for side in ("top", "bottom")]
    # Only defects that touch are joined, so that a false alarm cannot hide in a true one.
    alarms = {"actions": ACTIONS, "join_m": 0, "join_mm": 0, "blind_s": 60}
    settings = LineSettings.model_validate({"cameras": cameras, "alarms": alarms})
    simulator = settings.cameras[0].source
    numbers = range(simulator.first_coil, simulator.first_coil + options.coils)
    truth = pl.concat(simulator.strip(n, PIXEL_SIZE).truth(COIL_M * 2000, f"C{n}") for n in numbers)
    none, mild = (truth["class"] == "none").mean(), truth["class"].is_in(HARMLESS).mean()
    print(f"{truth.height:,} marks: {none:.1%} are no defect, and {mild:.1%} more are harmless defects")

    with tempfile.TemporaryDirectory() as scratch:
        model = trained_model(options.keep or Path(scratch))
    decision = model.decision.changed(false_alarms=options.budget)
    rules = {
        f"Least cost, budget {options.budget:.1%}": decision,
        "Most probable class": MostProbable(*(getattr(decision, each.name) for each in fields(Decision))),
    }
    print("| Rule | Alarms that are false | Damaging defects that alarm | Risky defects that alarm |")
    for name, rule in rules.items():
        changed = replace(model, classifier=replace(model.classifier, decision=rule))
        print("|", " | ".join([name, *score(alarms_of(settings, changed), truth)]), "|", flush=True)


if __name__ == "__main__":
    main()
