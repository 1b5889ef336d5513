"""Whether labelling the review queue and retraining makes a weak model better, on simulated strip.

python benchmarks/review.py [LABELS]

The simulator's truth stands in for the reviewer. Each model is scored on every candidate of fresh coils.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.imaging.findings import Findings
from coilsight.imaging.stream import Stream
from coilsight.recognition.matching import Links, fits
from coilsight.recognition.recogniser import Recogniser
from coilsight.schema import NO_DEFECT
from coilsight.simulation.strip import StripSimulator
from coilsight.store.coils import WholeCoil
from coilsight.store.store import Store
from coilsight.workflows.candidates import BOX
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.retrain import retrain, stored_model
from coilsight.workflows.review import review_queue

ROWS = 4096
LINE_COILS, TEST_COILS, TRIALS = 12, 12, 3


def coil(seed: int) -> pl.DataFrame:
    """A simulated coil's candidates with their `truth`."""
    strip, stream = StripSimulator(seed, 1024, marks_per_mpx=60), Stream(pixel_size=0.5, coil=f"C{seed}")
    found = Findings.join([stream.feed(strip.render("top", 0, ROWS)), stream.finish()]).defects
    marks = [mark for mark in strip.marks(0, ROWS, "top") if mark.name != NO_DEFECT]
    boxes = np.array([mark.box for mark in marks])
    links = Links.of([fits(found.select(BOX).to_numpy(), boxes, [mark.mask for mark in marks])])
    return found.with_columns(truth=np.array([*(mark.name for mark in marks), NO_DEFECT])[links.labels()])


def reviewed(old: InspectionModel, coils: list[pl.DataFrame], labels: int, by_value: bool) -> InspectionModel:
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "store.db")) as store:
        old.save(path := Path(folder, "old.model"))
        old_id, truth = store.documents.add("model", "old", path.read_bytes()), {}
        for table in coils:
            pictures = dict.fromkeys(table["defect"], b"")
            whole = WholeCoil({"coil": table["coil"][0]}, old.decide(table.drop("truth")), pictures=pictures)
            [key] = store.coils.add([whole])
            truth |= {(key, number): name for number, name in table.select("defect", "truth").rows()}
        if by_value:
            chosen = [
                (item["coil_key"], item["defect"]) for item in review_queue(store, old.decision, limit=labels)
            ]
        else:
            chosen = [
                list(truth)[place] for place in np.random.default_rng(0).permutation(len(truth))[:labels]
            ]
        for key, number in chosen:
            store.defects.label(key, number, truth[key, number], "simulator")
        return stored_model(store, retrain(store.database.url, old_id).model_id)


def main() -> None:
    labels = int(sys.argv[1]) if sys.argv[1:] else 300
    warnings.simplefilter("ignore")
    coils = [coil(seed) for seed in range(LINE_COILS)]
    test = pl.concat(coil(seed) for seed in range(100, 100 + TEST_COILS))
    print(
        f"{labels} labels among {sum(map(len, coils)):,} candidates; mistakes among {test.height:,} fresh ones"
    )
    for trial in range(TRIALS):
        first = coil(200 + trial)
        old = InspectionModel(EdgeDetector(), Recogniser.fit(first, first["truth"], FEATURE_NAMES))
        models = {
            "old": old,
            "random": reviewed(old, coils, labels, False),
            "queue": reviewed(old, coils, labels, True),
        }
        mistakes = {
            name: (model.decide(test)["class"] != test["truth"]).sum() for name, model in models.items()
        }
        print(f"old model on {first.height} rows: {mistakes}", flush=True)


if __name__ == "__main__":
    main()
