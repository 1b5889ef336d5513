"""Training the learned detector: a split, the networks, their calibration and the operating point."""

import math
import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from coilsight.errors import InputError, require_extra
from coilsight.geometry import PixelSize
from coilsight.imaging.learned.candidates import FIRM_LOGIT
from coilsight.imaging.learned.detector import LearnedDetector
from coilsight.imaging.learned.examples import Defect, store_examples
from coilsight.imaging.rows import Pixels
from coilsight.io.annotations.dataset import Dataset, LabelledImage
from coilsight.io.images import read_image
from coilsight.recognition.calibration import Calibration
from coilsight.recognition.costs import CostMatrix, costs_for
from coilsight.recognition.decision import Decision, check_budget
from coilsight.recognition.matching import fits
from coilsight.recognition.splits import make_folds
from coilsight.reports.image_evaluation import image_evaluation_lines
from coilsight.schema import NO_DEFECT
from coilsight.threads import thread_count
from coilsight.workflows.candidates import Candidates, search_images
from coilsight.workflows.evaluate_images import ImageEvaluation, evaluate_on_dataset
from coilsight.workflows.inspection_model import InspectionModel

DEFAULT_MINUTES = 14.0

CLEAN_IMAGES_ALARMED = 0.03
"""Without a false-alarm budget, the operating point aims to alarm on no more of the clean images than this."""

_BOLDER_PRICES = np.linspace(-0.01, -0.85, 85).tolist()
"""Where every mistake costs 1, a price of -0.85 alarms on a class that is 0.15 times as likely as `none`."""
_FOLDS = 8
"""One of this many parts is held out."""
_MAX_VALIDATION_IMAGES = 1000
_MAX_NEIGHBOURS = 12
_GROUPS_TO_TRUST = 10
_LEAST_LEARNED = 0.5


@dataclass(frozen=True)
class LearnedTraining:
    """A trained model, and how it does on the validation images, which also set its operating point."""

    model: InspectionModel
    validation: ImageEvaluation
    training_images: int
    steps: int
    planned_steps: int
    device: str
    seconds: float

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        facts = ("training_images", "steps", "planned_steps", "device", "seconds")
        return {
            "detector": "learned",
            "classes": list(self.model.classes),
            **{name: getattr(self, name) for name in facts},
            "validation_images": len(self.validation.dataset.images),
            "validation": asdict(self.validation.scores),
        }

    def lines(self) -> list[str]:
        """The result for a terminal."""
        cut = (
            f" of {self.planned_steps:,} (more --minutes allows all)"
            if self.steps < self.planned_steps
            else ""
        )
        return [
            f"Trained on {self.training_images:,} images for {self.steps:,} steps{cut}, "
            f"in {self.seconds / 60:.1f} minutes on {self.device.upper()}.",
            f"On the {len(self.validation.dataset.images):,} images held out, which set the operating point:",
            "",
            *image_evaluation_lines(self.validation.scores, self.validation.assessment),
        ]


def train_learned(
    dataset: Dataset,
    *,
    costs: CostMatrix | None = None,
    false_alarms: float | None = None,
    pixel_size: PixelSize | None = None,
    minutes: float = DEFAULT_MINUTES,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> LearnedTraining:
    """Train the learned detector on boxes, masks and clean images, holding some out for its calibration.

    Args:
        minutes: The time budget. Where the steps would take longer, the schedule is compressed to fit.
        steps: The length of the schedule; by default it follows from the number of images.
    """
    require_extra("torch", "train", "training the learned detector", "give --detector edges")
    if not 0 < minutes < math.inf:
        raise InputError(f"the time budget must be above 0 minutes, not {minutes:g}")
    if steps is not None and steps < 1:
        raise InputError(f"training needs at least 1 step, not {steps}")
    classes, started = tuple(dataset.classes), time.monotonic()
    check_budget(false_alarms, costs_for(costs, [*classes, NO_DEFECT]))
    training, validation = split_for_validation(dataset, seed)
    report = progress or (lambda stage, done: None)

    from coilsight.imaging.learned.export import export_glance, export_network, export_outliner
    from coilsight.imaging.learned.training import default_steps, train_networks

    trained = train_networks(
        store_examples(_read(training, classes, report)),
        len(classes),
        steps=steps or default_steps(len(training)),
        seconds=60 * minutes,
        seed=seed,
        threads=thread_count(threads),
        progress=lambda done: report("Training", done),
    )
    report("Calibrating", 0)
    networks = trained.networks
    outlined = Counter((label.name, label.mask is not None) for image in training for label in image.labels)
    detector = LearnedDetector(
        classes,
        export_network(networks.network),
        export_outliner(networks.outliner) if networks.outliner else b"",
        # A stray mask among boxes teaches too little for that class's outlines to be trusted.
        tuple(4 * outlined[name, True] >= max(outlined[name, False], 1) for name in classes),
        sharpness=1.0,
        offsets=(0.0,) * len(classes),
        glance=export_glance(networks.glance),
    )
    detector = replace(detector, skips=_may_skip(detector, validation, threads))
    detector, decision = calibrated(detector, validation, costs, false_alarms, threads)
    clean = [image for image in (*validation, *training) if not image.labels][:_MAX_VALIDATION_IMAGES]
    if clean and false_alarms is None:
        found = Candidates.join(list(search_images(clean, detector, None, threads=threads)))
        on_clean = found.table.select(detector.columns).to_numpy()
        decision = set_on_clean_images(decision, on_clean, found.owners, len(clean), bolder=costs is None)
    model = InspectionModel(detector, decision, pixel_size)
    result = evaluate_on_dataset(replace(dataset, images=validation), model, seed=seed, threads=threads)
    report("Calibrating", 1)
    if (result.scores.detection_rate or 0) < _LEAST_LEARNED:
        warnings.warn(
            f"the model finds only {result.scores.detection_rate or 0:.0%} of the held-out defects; check that "
            "every defect is labelled, or give it more images or --minutes",
            stacklevel=2,
        )
    seconds = round(time.monotonic() - started, 1)
    return LearnedTraining(
        model, result, len(training), trained.steps, trained.planned_steps, trained.device, seconds
    )


def split_for_validation(
    dataset: Dataset, seed: int
) -> tuple[tuple[LabelledImage, ...], tuple[LabelledImage, ...]]:
    """The images to learn from, which hold every class, and those to hold out. Groups stay whole."""
    images = dataset.images
    counts = dataset.counts
    rarest = [
        min((label.name for label in image.labels), key=counts.__getitem__, default="") for image in images
    ]
    kinds = np.unique(rarest, return_inverse=True)[1]
    groups = _groups(images)
    if len(set(groups)) > 1:
        folds = max(_FOLDS, len(images) // _MAX_VALIDATION_IMAGES)
        for _, held_out in make_folds(kinds, groups, folds=folds, seed=seed):
            held = set(groups[held_out])
            for name in counts:
                having = [group for group, image in zip(groups, images, strict=True) if _has(image, name)]
                if held.issuperset(having):
                    held.discard(having[0])
            parts = [
                tuple(i for g, i in zip(groups, images, strict=True) if (g in held) == side)
                for side in (0, 1)
            ]
            if any(image.labels for image in parts[1]):
                return parts[0], parts[1]
    raise InputError(
        f"no defect in {dataset.folder} can be held out to set the operating point: "
        "some class must be labelled in at least two images, of different groups"
    )


def _may_skip(detector: LearnedDetector, validation: Sequence[LabelledImage], threads: int | None) -> bool:
    """Whether every held-out defect that gets a firm candidate still gets a candidate when clean parts are skipped."""
    skipping, thorough = (
        Candidates.join(
            list(search_images(validation, replace(detector, skips=skips), None, threads=threads))
        )
        for skips in (True, False)
    )
    firm = thorough.table[detector.columns[-1]].to_numpy() <= 1 / (1 + math.exp(FIRM_LOGIT))
    kept = skipping.links.shown_by(np.ones(len(skipping.table), np.bool_)) >= 0
    return bool(kept[thorough.links.shown_by(firm) >= 0].all())


def calibrated(
    detector: LearnedDetector,
    validation: Sequence[LabelledImage],
    costs: CostMatrix | None,
    false_alarms: float | None,
    threads: int | None,
) -> tuple[LearnedDetector, Decision]:
    """Fit a detector's probabilities and its decision to images that it has not seen."""
    raw = replace(detector, sharpness=1.0, offsets=(0.0,) * len(detector.classes), min_probability=0)
    found = Candidates.join(list(search_images(validation, raw, None, threads=threads)))
    if not len(found.table):
        raise InputError("the network finds nothing in the held-out images; train it for more --minutes")
    odds = found.table.select(raw.columns).to_numpy()
    logits = np.log(odds[:, :-1] / odds[:, -1:])
    truth = _truth(found, logits.max(axis=1), detector.classes)
    evidence = np.column_stack([logits, np.zeros(len(logits))])[None]
    fitted = Calibration.fit(evidence, truth, np.ones(len(truth), np.bool_))
    groups = _groups(validation)[found.owners]
    shown_in = np.array([len(set(groups[truth == kind])) for kind in range(len(detector.classes))])
    offsets = tuple(pooled_offsets(fitted.offsets[:-1] - fitted.offsets[-1], shown_in).tolist())
    detector = replace(detector, sharpness=float(fitted.weights[0]), offsets=offsets)

    probabilities = detector.probabilities(logits)
    # The rule must be set on the candidates that inspection will see, and not on the many hopeless ones.
    seen = probabilities[:, -1] <= max(1 - detector.min_probability, probabilities[:, -1].min())
    classes = [*detector.classes, NO_DEFECT]
    return detector, Decision.fit(
        classes, probabilities[seen], truth[seen], costs=costs, false_alarms=false_alarms
    )


def pooled_offsets(offsets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each class's offset, drawn towards the common one unless many held-out `groups` showed that class.

    Shots of one piece err together, and a class that no held-out piece shows must not be silenced.
    """
    common = np.average(offsets, weights=groups if groups.any() else None)
    return common + (offsets - common) * groups / (groups + _GROUPS_TO_TRUST)


def _read(
    images: Sequence[LabelledImage], classes: Sequence[str], report: Callable[[str, float], None]
) -> Iterator[tuple[Pixels, list[Defect]]]:
    for done, image in enumerate(images, 1):
        defects = [
            Defect(classes.index(x.name), x.row, x.col, x.row + x.height, x.col + x.width, _packed(x.mask))
            for x in image.labels
        ]
        yield read_image(image.path), defects
        report("Reading", done / len(images))


def _packed(mask: np.ndarray | None) -> np.ndarray | None:
    return None if mask is None else np.ascontiguousarray(mask)


def _has(image: LabelledImage, name: str) -> bool:
    return any(label.name == name for label in image.labels)


def _groups(images: Sequence[LabelledImage]) -> np.ndarray:
    """Each image's group. Where no two share one, neighbours by number do, since they tend to look alike."""
    groups = np.array([image.group or str(image.path) for image in images])
    if len(set(groups)) < len(images):
        return groups

    def place(index: int) -> tuple[str, list[str], int]:
        image = images[index]
        number = re.findall(r"\d{1,18}", image.path.stem)[-1:] or ["0"]
        return str(image.path.parent), sorted({label.name for label in image.labels})[:1], int(number[0])

    size = min(len(images) // (8 * _FOLDS) + 1, _MAX_NEIGHBOURS)
    return np.argsort(sorted(range(len(images)), key=place)) // size


def _truth(found: Candidates, scores: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Each candidate's true class. The best one that shows a label takes it; a second one is `none`."""
    truth = np.full(len(scores), len(classes))
    for image, span in zip(found.images, found.spans, strict=True):
        own = span.start + np.argsort(-scores[span.start : span.stop], kind="stable")
        fit = fits(found.boxes[own], image.boxes, [label.mask for label in image.labels])
        for index in np.flatnonzero(fit.any(axis=1)):
            if fit[index, label := fit[index].argmax()] > 0:
                truth[own[index]] = classes.index(image.labels[label].name)
                fit[:, label] = 0
    return truth


def set_on_clean_images(
    decision: Decision, probabilities: np.ndarray, owners: np.ndarray, images: int, *, bolder: bool
) -> Decision:
    """The rule moved until few of the clean `images` alarm; `owners` says which one each candidate lies in.

    It becomes stricter if need be. If it may be `bolder`, it also gives way, as far as the clean images allow
    and held-out defects gain by it.
    """
    mild = decision.matrix.mild
    is_severe = ~mild[decision.truth]

    def alarms(price: float, rows: np.ndarray) -> np.ndarray:
        return ~mild[decision.changed(set_price=price).decide(rows)]

    def is_quiet(price: float) -> bool:
        return len(np.unique(owners[alarms(price, probabilities)])) <= CLEAN_IMAGES_ALARMED * images

    def found(price: float) -> int:
        return int(alarms(price, decision.out_of_fold[is_severe]).sum())

    if not is_quiet(decision.price):
        stricter = decision.price + decision.matrix.values.max() * np.geomspace(1e-6, 1e6, 300)
        return decision.changed(set_price=float(next(filter(is_quiet, stricter), stricter[-1])))
    price = max([decision.price, *filter(is_quiet, _BOLDER_PRICES if bolder else ())], key=found)
    return decision if price == decision.price else decision.changed(set_price=price)
