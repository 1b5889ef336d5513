"""Training a model on the labels in the store, and comparing it with the old one on coils that neither has seen."""

import tempfile
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.geometry import PixelSize, PixelSizeLike
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.io.costs import load_costs
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.evaluation import Assessment, assess
from coilsight.recognition.recogniser import Recogniser
from coilsight.reports.costs_text import assessment_lines, findings
from coilsight.schema import PROBABILITY_PREFIX
from coilsight.store.database import DEFAULT_DATABASE
from coilsight.store.store import Store
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.saved_model import chosen_costs

LEAST_LABELS = 20
HELD_OUT_SHARE = 0.3
TOP_UP_ROWS = 200
"""A class with fewer labels than this is topped up with candidates of which the old model is sure."""

_SURE = 0.8
_TOP_UP_COILS = 500
_TOP_UP_PER_COIL = 60
_LEAST_COILS_TO_GROUP = 3


@dataclass(frozen=True)
class Retraining:
    """The result of `retrain`. The model is in the store under `model_id`; no line runs it yet."""

    model_id: str
    about: dict[str, Any]
    assessment: Assessment

    def summary(self) -> dict[str, Any]:
        return {"id": self.model_id, **self.about}

    def lines(self) -> list[str]:
        about = self.about
        return [
            f"Model {self.model_id}: trained on {about['labels']:,} labels and {about['model_labelled']:,} "
            f"model-labelled candidates, and tested on {len(about['held_out']):,} other coils",
            *assessment_lines(self.assessment),
            *(f"The new model does not know {name}: there were no examples." for name in about["forgotten"]),
        ]


def stored_model(store: Store, model_id: str) -> InspectionModel:
    """A model that the store keeps."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{model_id[:12]}.model")
        path.write_bytes(store.documents.get(model_id)["content"])
        return InspectionModel.load(path)


def retrain(
    database: PathLike = DEFAULT_DATABASE,
    old_id: str | None = None,
    *,
    costs: CostMatrix | PathLike | None = None,
    false_alarms: float | None = None,
    detector: EdgeDetector | None = None,
    pixel_size: PixelSizeLike | None = None,
    threads: int | None = None,
) -> Retraining:
    """Train a classifier on the store's labels, test it beside the model `old_id`, and store it.

    The old model gives the detector, the pixel size and, unless they are given, the costs and the false-alarm budget.
    For a first model, give the `detector` and `pixel_size` that found the candidates.

    >>> retrain("line.db", "3f2a9c0d11be").assessment.scores
    """
    with Store(database, create=False) as store:
        old = None if old_id is None else stored_model(store, old_id)
        seen = [] if old_id is None else store.documents.get(old_id)["about"].get("trained_on", [])
        labelled = _labelled(store)
        held_out = _held_out(labelled["coil"], seen)
        is_held_out = pl.col("coil").is_in(held_out)
        test, training = labelled.filter(is_held_out), labelled.filter(~is_held_out)
        borrowed = _model_labelled(store, old, training, held_out) if old else training.clear()
        rows = pl.concat([training, borrowed], how="diagonal_relaxed")
        matrix = load_costs(costs) or (_costs_of(old, labelled["label"]) if old else None)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            recogniser = Recogniser.fit(
                rows,
                rows["label"],
                FEATURE_NAMES,
                groups=rows["coil"] if rows["coil"].n_unique() >= _LEAST_COILS_TO_GROUP else None,
                costs=matrix,
                false_alarms=old.decision.false_alarms if old and false_alarms is None else false_alarms,
                threads=threads,
            )
        if old:
            new = InspectionModel(old.detector, recogniser, old.pixel_size)
        else:
            new = InspectionModel(detector or EdgeDetector(), recogniser, PixelSize.of(pixel_size))
        decided = {name: model.decide(test)["class"] for name, model in (("old", old), ("new", new)) if model}
        assessment = assess(test["label"], decided, matrix, test["coil"])
        notes = [
            *findings(assessment),
            *(str(each.message) for each in caught if each.category is UserWarning),
        ]
        about = {
            "old": old_id,
            "labels": training.height,
            "model_labelled": borrowed.height,
            "trained_on": sorted({*rows["coil"], *seen}),
            "held_out": held_out,
            "assessment": assessment.summary(),
            "forgotten": sorted(set(old.classes) - set(new.classes)) if old else [],
            "notes": notes,
        }
        with tempfile.TemporaryDirectory() as folder:
            new.save(path := Path(folder, "new.model"))
            name = f"retrained {datetime.now():%Y-%m-%d %H:%M}"
            return Retraining(store.documents.add("model", name, path.read_bytes(), about), about, assessment)


def _measured(table: pl.DataFrame) -> pl.DataFrame:
    """The front-lit candidates that have features. Another system's have none."""
    if not set(FEATURE_NAMES) <= set(table.columns):
        return table.clear()
    return table.filter(pl.col("side").ne_missing("both"))


def _labelled(store: Store) -> pl.DataFrame:
    parts = [
        _measured(store.defects.table(key, discarded=True, numbers=own["defect"].to_list()))
        .drop("label", strict=False)
        .join(own.select("coil_key", "defect", "label"), "defect", maintain_order="left")
        for (key,), own in store.defects.labels().partition_by("coil_key", as_dict=True).items()
    ]
    count, coils = sum(map(len, parts)), {name for part in parts for name in part["coil"]}
    if count < LEAST_LABELS or len(coils) < 2:
        raise InputError(
            f"retraining needs at least {LEAST_LABELS} labels on at least 2 coils, and the store has "
            f"{count} on {len(coils)}; label some more"
        )
    return pl.concat(parts, how="diagonal_relaxed")


def _held_out(coils: pl.Series, seen: list[str]) -> list[str]:
    """Whole coils with about `HELD_OUT_SHARE` of the labels, picked by their names alone from those not `seen`."""
    counts = dict(coils.value_counts().rows())
    fresh = sorted(set(counts) - set(seen), key=lambda name: zlib.crc32(name.encode()))
    if not fresh:
        raise InputError(
            "the old model has trained on every labelled coil; label some newer coils to test on"
        )
    chosen: list[str] = []
    for name in fresh[: len(counts) - 1]:
        if sum(counts[each] for each in chosen) < HELD_OUT_SHARE * len(coils):
            chosen.append(name)
    return chosen


def _model_labelled(
    store: Store, old: InspectionModel, training: pl.DataFrame, held_out: list[str]
) -> pl.DataFrame:
    """Unlabelled candidates under the old model's answer, so that a few labels need not teach every class afresh.

    A class on which people mostly contradict the old model is not topped up.
    """
    pool = pl.concat([training.clear(), *_unlabelled(store, held_out)], how="diagonal_relaxed")
    pool, checked = old.decide(pool.sample(fraction=1, shuffle=True, seed=0)), old.decide(training)
    chosen = []
    for name in old.classes:
        sure = pl.col(PROBABILITY_PREFIX + name) >= _SURE
        answers = checked.filter(sure)["label"]
        wanted = max(TOP_UP_ROWS - int((training["label"] == name).sum()), 0)
        trusted = (answers != name).sum() <= max(len(answers) / 2, 2)
        chosen.append(pool.filter(sure).head(wanted * trusted).with_columns(label=pl.lit(name)))
    return pl.concat(chosen)


def _unlabelled(store: Store, held_out: list[str]) -> Iterator[pl.DataFrame]:
    """Some candidates of each class from the latest coils, going back further for the classes that are rare."""
    taken: Counter[str] = Counter()
    for coil in store.coils.search(limit=_TOP_UP_COILS):
        if coil["coil"] not in held_out:
            key, enough = coil["key"], [name for name, count in taken.items() if count >= 2 * TOP_UP_ROWS]
            table = store.defects.table(key, full=False, discarded=True).join(
                store.defects.labels(key), "defect", "anti"
            )
            wanted = table.filter(~pl.col("class").is_in(enough), pl.col("confidence") >= _SURE).sort(
                "defect"
            )
            chosen = wanted.group_by("class").head(_TOP_UP_PER_COIL)["defect"].to_list()
            if chosen:
                yield (found := _measured(store.defects.table(key, discarded=True, numbers=chosen)))
                taken.update(found["class"])


def _costs_of(old: InspectionModel, labels: pl.Series) -> CostMatrix | None:
    """The old model's costs. None if every mistake cost the same, which extends to new classes."""
    if (costs := chosen_costs(old.decision)) is None:
        return None
    try:
        costs.for_classes(labels.unique().to_list())
    except InputError as error:
        raise InputError(
            f"{error}; for a new class, run 'coilsight store retrain MODEL_ID --costs FILE'"
        ) from error
    return costs
