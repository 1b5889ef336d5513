"""Evaluating a model on annotated images, whichever detector it has."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from coilsight.files import PathLike, refuse_overwrite
from coilsight.geometry import PixelSize, PixelSizeLike
from coilsight.io.aliases import Aliases
from coilsight.io.annotations.dataset import Dataset, Label, LabelledImage
from coilsight.io.annotations.folder import read_annotations
from coilsight.io.costs import load_costs
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.detection_scores import DetectionScores, Tally
from coilsight.recognition.evaluation import Assessment, assess
from coilsight.recognition.matching import Boxes
from coilsight.reports.image_evaluation import Mistake, image_evaluation_lines, write_image_evaluation
from coilsight.schema import NO_DEFECT, name_key
from coilsight.workflows.candidates import Candidates, pixel_size_of, search_images
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.saved_model import chosen_costs
from coilsight.workflows.seen import file_digests, warn_if_seen

RANKED_FROM = 0.001
"""Average precision is over the candidates that `inspect` keeps with this `min_confidence`."""


@dataclass(frozen=True)
class ImageEvaluation:
    """A model's figures on a dataset. Without any label or candidate there is no `assessment` of cost."""

    dataset: Dataset
    scores: DetectionScores
    assessment: Assessment | None
    mistakes: list[Mistake]
    caution: str = ""
    """Says so if the model was trained on these images."""

    def summary(self) -> dict[str, Any]:
        """Everything but the single mistakes, as plain data."""
        costs = self.assessment.summary() if self.assessment else {}
        cost = self.assessment.scores[0].cost if self.assessment else 0.0
        return {
            "data": self.dataset.summary(),
            **asdict(self.scores),
            "cost": cost,
            **costs,
            "caution": self.caution or None,
        }

    def lines(self) -> list[str]:
        """The same for a terminal."""
        figures = image_evaluation_lines(self.scores, self.assessment)
        return [self.dataset.describe(), "", *figures, *filter(None, [self.caution])]


def evaluate_on_images(
    source: PathLike,
    model: InspectionModel | PathLike,
    *,
    costs: CostMatrix | PathLike | None = None,
    report: PathLike | None = None,
    pixel_size: PixelSizeLike | None = None,
    aliases: Aliases = None,
    unlabelled: str = "skip",
    group: str | None = None,
    min_confidence: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> ImageEvaluation:
    """Inspect annotated images as `inspect` would, and compare the result with their labels.

    Args:
        costs: What to score by; the model's own by default. The model's decisions do not change with them.
        report: An HTML file to write, with pictures of the mistakes.
        aliases, unlabelled, group: See `read_annotations`.
        min_confidence: Report every candidate whose best real class reaches this, in place of the cost decision.
    """
    model = InspectionModel.load(model)
    dataset = read_annotations(source, aliases, unlabelled=unlabelled, group=group).for_evaluation()
    refuse_overwrite(report, *dataset.files)
    size = model.pixel_size_for(pixel_size_of(dataset.pixel_size, PixelSize.of(pixel_size), dataset.folder))
    result = evaluate_on_dataset(
        replace(dataset, pixel_size=size),
        model,
        costs=load_costs(costs),
        min_confidence=min_confidence,
        seed=seed,
        threads=threads,
        progress=progress,
    )
    if model.seen is not None:
        digests = file_digests([image.path for image in dataset.images])
        result = replace(result, caution=warn_if_seen(digests, model.seen, "images"))
    if report is not None:
        about = f"{source}: {dataset.describe()}"
        write_image_evaluation(
            report, result.scores, result.assessment, result.mistakes, about, result.caution
        )
    return result


def evaluate_on_dataset(
    dataset: Dataset,
    model: InspectionModel,
    *,
    costs: CostMatrix | None = None,
    min_confidence: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> ImageEvaluation:
    """As `evaluate_on_images`, for all the images of a dataset that is already read."""
    size = model.pixel_size or dataset.pixel_size
    dataset = _in_spelling_of(model, dataset)
    detector = model.detector_for(min(RANKED_FROM, min_confidence or 1))
    outlined = any(label.mask is not None for image in dataset.images for label in image.labels)
    judge = _Judge(model, _costs(model, costs, dataset), min_confidence, outlined, threads)
    for lot in search_images(dataset.images, detector, model.pixel_size, outlines=outlined, threads=threads):
        judge.add(lot)
        if progress:
            progress("Evaluating", len(judge.tally.truth) / len(dataset.images))
    truth, decided, groups = map(np.concatenate, zip(*judge.outcomes, strict=True))
    scores = judge.tally.scores(truth, decided, size.across_mm * size.along_mm / 1e6 if size else None)
    assessment = assess(truth, {"model": decided}, judge.costs, groups, seed) if len(truth) else None
    return ImageEvaluation(dataset, scores, assessment, judge.mistakes)


def _in_spelling_of(model: InspectionModel, dataset: Dataset) -> Dataset:
    known = {name_key(name): name for name in model.classes}
    if unknown := [name for name in dataset.classes if name_key(name) not in known]:
        warnings.warn(
            f"the model does not know {', '.join(unknown)} (it has {', '.join(model.classes)}); "
            "if a class has another name there, give --alias LABEL=CLASS",
            stacklevel=3,
        )

    def respelt(image: LabelledImage) -> LabelledImage:
        labels = (replace(label, name=known.get(name_key(label.name), label.name)) for label in image.labels)
        return replace(image, labels=tuple(labels))

    return replace(dataset, images=tuple(map(respelt, dataset.images)))


def _costs(model: InspectionModel, given: CostMatrix | None, dataset: Dataset) -> CostMatrix:
    """The costs among all classes in play. For a model trained without any, a new class costs 1 as well."""
    classes = [
        *dict.fromkeys(name for name in (*model.classes, *dataset.classes) if name != NO_DEFECT),
        NO_DEFECT,
    ]
    costs = given or chosen_costs(model.decision)
    return CostMatrix.uniform(classes) if costs is None else costs.for_classes(classes)


@dataclass
class _Judge:
    """Compares one lot of images after another with its labels, and keeps only the counts and the mistakes."""

    model: InspectionModel
    costs: CostMatrix
    min_confidence: float | None
    outlined: bool
    threads: int | None
    tally: Tally = field(default_factory=Tally)
    outcomes: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)
    mistakes: list[Mistake] = field(default_factory=list)

    def add(self, lot: Candidates) -> None:
        decided, confidence = lot.decide(self.model, self.min_confidence, self.threads)
        likeliest, score = lot.decide(self.model, RANKED_FROM, self.threads)
        reported = decided != NO_DEFECT
        stray = reported & (lot.links.labels() < 0)
        alarm = stray & ~np.isin(decided, np.array(self.costs.classes)[self.costs.mild])
        groups = np.array([image.group for image in lot.images])[lot.outcome_owners]
        self.outcomes.append((*lot.links.outcomes(lot.label_classes, decided), groups))

        def detection(index: int) -> Label:
            return lot.as_label(index, str(decided[index]), float(confidence[index]), outline=False)

        shown_by = iter(lot.links.shown_by(reported).tolist())
        for image, span, coverage in zip(lot.images, lot.spans, lot.coverage, strict=True):
            own = np.array(span, int)
            ranked = own[likeliest[own] != NO_DEFECT]
            self.tally.add_image(
                Boxes(image.boxes, [label.name for label in image.labels]),
                Boxes(lot.boxes[ranked], likeliest[ranked], score[ranked]),
                reported=int(reported[own].sum()),
                strays=int(stray[own].sum()),
                alarms=int(alarm[own].sum()),
                pixels=image.shape[0] * image.shape[1],
                coverage=coverage,
            )
            if self.outlined and all(label.mask is not None for label in image.labels):
                found = tuple(lot.as_label(index, decided[index], 1) for index in own[reported[own]])
                self._add_masks(image, replace(image, labels=found))
            for label, index in zip(image.labels, shown_by, strict=False):
                if index < 0 or decided[index] != label.name:
                    self._add_mistake(image, label, detection(index) if index >= 0 else None)
            for index in own[stray[own]]:
                self._add_mistake(image, None, detection(index))

    def _add_masks(self, true: LabelledImage, found: LabelledImage) -> None:
        for name in {None, *(label.name for label in true.labels + found.labels)}:
            self.tally.add_masks(name, true.mask(name), found.mask(name))

    def _add_mistake(self, image: LabelledImage, label: Label | None, detection: Label | None) -> None:
        true, decided = (
            self.costs.classes.index(one.name if one else NO_DEFECT) for one in (label, detection)
        )
        self.mistakes.append(Mistake(image, label, detection, float(self.costs.values[true, decided])))
