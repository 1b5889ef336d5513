"""Training on annotated images with the edge detector: detect, label the candidates, classify them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from coilsight.errors import InputError
from coilsight.geometry import PixelSize
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.io.annotations.dataset import Dataset, LabelledImage
from coilsight.recognition.costs import CostMatrix, costs_for
from coilsight.recognition.decision import Decision, check_budget
from coilsight.recognition.probability_model import ProbabilityModel
from coilsight.recognition.recogniser import Recogniser, feature_values
from coilsight.reports.costs_text import decision_lines, decision_summary
from coilsight.reports.text import number, percent, table_lines
from coilsight.schema import NO_DEFECT
from coilsight.workflows.candidates import Candidates, search_images
from coilsight.workflows.inspection_model import InspectionModel

_STEP = 1.35
"""The ratio between the noise factors that are tried."""
_MAX_STEPS = 4
_TRIAL_IMAGES = 400
_TRIAL_EFFORT = 0.2
_COVERAGE_SLACK = 0.02
_POOR_SHARE = 0.8
_BUDGETS = (0.5, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.005)


@dataclass(frozen=True)
class Trial:
    """How one setting of the detector did on the labelled defects, with out-of-fold decisions."""

    noise_factor: float
    candidates: int
    coverage: float
    reached: float
    """The share of defects that have a candidate."""
    found: float
    """The share of defects that are reported, under any class."""
    class_accuracy: float | None
    """The share of those that get their own class."""
    cost: float
    """Of missed defects, wrong classes and false detections, each defect counted once."""


@dataclass(frozen=True)
class EdgeTraining:
    """A trained model, how it does out of fold, and the trials that chose its threshold."""

    model: InspectionModel
    detector: EdgeDetector
    result: Trial
    trials: list[Trial]

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        return {
            "detector": "edges",
            "settings": asdict(self.detector),
            "trials": [asdict(trial) for trial in self.trials],
            "defects": asdict(self.result),
            **decision_summary(self.model.decision),
        }

    def lines(self) -> list[str]:
        """The result for a terminal."""
        header = ["noise factor", "candidates", "coverage", "defects reported", "cost", ""]
        rows = [
            [one.noise_factor, one.candidates, percent(one.coverage), percent(one.found), one.cost, ""]
            for one in self.trials
        ]
        for row in rows:
            row[-1] = "(chosen)" if row[0] == self.detector.noise_factor else ""
        choice = [
            "Thresholds tried, with missed defects counted in the cost:",
            *table_lines(header, rows),
            "",
        ]
        result = self.result
        return [
            *(choice if rows else []),
            *decision_lines(self.model.decision),
            "",
            "A defect may fall into several candidates, and the table counts each. By labelled defect, out of fold:",
            f"  {percent(result.reached)} have a candidate, {percent(result.found)} are reported, and "
            f"{percent(result.class_accuracy)} of those get their class. The cost is {number(result.cost)}.",
        ]


def train_edges(
    dataset: Dataset,
    *,
    costs: CostMatrix | None = None,
    false_alarms: float | None = None,
    method: str = "boosted",
    features: Sequence[str] | None = None,
    pixel_size: PixelSize | None = None,
    threshold: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> EdgeTraining:
    """Fit a classifier to the edge detector's candidates; those that show no label are `none`.

    Without a `threshold` in grey levels, the detector follows the strip's noise, by a factor chosen by cost.
    """
    matrix = costs_for(costs, [*dataset.classes, NO_DEFECT])
    tell = progress or (lambda stage, done: None)
    check_budget(false_alarms, matrix)
    if unknown := sorted(set(features or ()) - set(FEATURE_NAMES)):
        raise InputError(f"'{unknown[0]}' is not a feature that is measured on images; leave it out")
    names = tuple(features or FEATURE_NAMES)
    trainer = _Trainer(costs, matrix, false_alarms, method, names, pixel_size, seed, threads, tell)
    detector, trials = EdgeDetector(threshold), list[Trial]()
    if threshold is None:
        detector, trials = trainer.choose_threshold(_sample(dataset.images, seed))
    candidates = trainer.search(dataset.images, detector)
    if not len(candidates.links.label):
        raise InputError(
            f"the edge detector finds none of the labelled defects in {dataset.folder}; "
            "check the labels, or try --threshold or --detector learned"
        )
    recogniser = trainer.fit(candidates, effort=1)
    result = trainer.judge(candidates, detector, recogniser.decision)[0]
    if unseen := sorted(set(dataset.classes) - set(recogniser.classes)):
        warnings.warn(f"the model lacks {', '.join(unseen)}: no candidate shows one", stacklevel=2)
    if result.found < _POOR_SHARE:
        message = (
            f"the model reports only {result.found:.0%} of the defects; label more, or try --detector learned"
        )
        warnings.warn(message, stacklevel=2)
    return EdgeTraining(InspectionModel(detector, recogniser, pixel_size), detector, result, trials)


@dataclass(frozen=True)
class _Trainer:
    costs: CostMatrix | None
    matrix: CostMatrix
    false_alarms: float | None
    method: str
    features: tuple[str, ...]
    pixel_size: PixelSize | None
    seed: int
    threads: int | None
    progress: Callable[[str, float], None]

    def search(self, images: tuple[LabelledImage, ...], detector: EdgeDetector) -> Candidates:
        lots: list[Candidates] = []
        for lot in search_images(images, detector, self.pixel_size, threads=self.threads):
            lots.append(lot)
            self.progress("Finding candidates", sum(len(lot.images) for lot in lots) / len(images))
        return Candidates.join(lots)

    def fit(self, candidates: Candidates, effort: float) -> Recogniser:
        labels = np.append(candidates.label_classes, NO_DEFECT)[candidates.links.labels()]
        if len(set(labels)) == 1:
            return self._constant(candidates, labels[0])
        groups = np.array([image.group for image in candidates.images])[candidates.owners]
        if len(set(groups)) < 2:
            warnings.warn("all candidates share one group, so the figures are optimistic", stacklevel=2)
        has_mild = self.matrix.mild[self.matrix.codes(labels)].any()
        recogniser = Recogniser.fit(
            candidates.table,
            labels,
            self.features,
            groups=groups if len(set(groups)) > 1 else None,
            costs=self.costs,
            false_alarms=self.false_alarms if has_mild else None,
            method=self.method,
            effort=effort,
            seed=self.seed,
            threads=self.threads,
            progress=lambda done: self.progress("Training the classifier", done),
        )
        return replace(recogniser, decision=self._per_defect(candidates, recogniser.decision))

    def _per_defect(self, candidates: Candidates, decision: Decision) -> Decision:
        """Where no budget applies, the one that costs least when each defect counts once.

        The classifier weighs every fragment as a defect that it could miss. On shattered defects that makes it
        raise far more false alarms than they are worth.
        """
        if decision.budget is not None or not decision.matrix.mild.any():
            return decision
        rules = [decision, *(decision.changed(false_alarms=rate) for rate in _BUDGETS)]
        return min(rules, key=lambda rule: self.judge(candidates, EdgeDetector(), rule)[0].cost)

    def _constant(self, candidates: Candidates, name: str) -> Recogniser:
        """With one class of defect and no harmless marks, there is nothing to tell apart."""
        warnings.warn(
            f"every candidate is '{name}', so the model will call all that it finds so", stacklevel=2
        )
        rows, truth = feature_values(candidates.table, self.features)[[0, -1]], np.zeros(2, np.intp)
        model, _ = ProbabilityModel.fit(rows, truth, method="knn", neighbours=1)
        count = len(candidates.owners)
        decision = Decision.fit([name], np.ones((count, 1)), np.zeros(count), costs=self.costs)
        return Recogniser(self.features, model, decision)

    def judge(
        self, candidates: Candidates, detector: EdgeDetector, decision: Decision | None
    ) -> tuple[Trial, np.ndarray]:
        """The trial, and what each image adds to its cost."""
        links, true = candidates.links, candidates.label_classes
        decided = np.full(len(candidates.owners), NO_DEFECT)
        if decision:
            decided = np.array(decision.classes)[decision.decide(decision.out_of_fold)]
        truth, answers = links.outcomes(true, decided)
        spent = self.matrix.values[self.matrix.codes(truth), self.matrix.codes(answers)]
        found = answers[: len(true)] != NO_DEFECT
        trial = Trial(
            noise_factor=detector.noise_factor,
            candidates=len(decided),
            coverage=float(np.mean(candidates.coverage)),
            reached=float(np.mean(links.shown_by() >= 0)),
            found=float(found.mean()),
            class_accuracy=float(np.mean((answers[: len(true)] == true)[found])) if found.any() else None,
            cost=float(spent.sum()),
        )
        return trial, np.bincount(candidates.outcome_owners, spent, len(candidates.images))

    def choose_threshold(self, images: tuple[LabelledImage, ...]) -> tuple[EdgeDetector, list[Trial]]:
        """Step away from the default, each way, while the cost does not rise and no strip is lost to floods.

        Of the settings within a standard error of the cheapest, the one nearest the default wins.
        """
        default = EdgeDetector()
        first, first_costs, alarms = self._try(images, default, None)
        trials, by_image = {0: first}, {0: first_costs}
        for direction in (-1, 1):
            for step in range(direction, direction * (_MAX_STEPS + 1), direction):
                detector = replace(default, noise_factor=round(default.noise_factor * _STEP**step, 1))
                trials[step], spent, _ = self._try(images, detector, alarms)
                if trials[step].coverage < first.coverage - _COVERAGE_SLACK:
                    break
                by_image[step] = spent
                if trials[step].cost > trials[step - direction].cost or not trials[step].cost:
                    break
        cheapest = min(by_image.values(), key=np.sum)
        extra = {step: spent - cheapest for step, spent in by_image.items()}
        chosen = min(
            (step for step, more in extra.items() if more.sum() <= more.std() * len(more) ** 0.5), key=abs
        )
        detector = replace(default, noise_factor=trials[chosen].noise_factor)
        return detector, [trials[step] for step in sorted(trials)]

    def _try(
        self, images: tuple[LabelledImage, ...], detector: EdgeDetector, alarms: float | None
    ) -> tuple[Trial, np.ndarray, float | None]:
        """`judge` with a quick classifier, and the number of false alarms that its budget allows.

        A budget is a rate, so more candidates would buy more false alarms: `alarms` holds their number level.
        """
        stage = f"Trying {detector.noise_factor:g} times the noise"
        quick = replace(self, progress=lambda _, done: self.progress(stage, done))
        candidates = quick.search(images, detector)
        if not len(candidates.owners):
            return *self.judge(candidates, detector, None), None
        with warnings.catch_warnings(action="ignore"):  # The final fit repeats those that matter.
            decision = quick.fit(candidates, _TRIAL_EFFORT).decision
        mild = int(decision.matrix.mild[decision.truth].sum())
        if alarms is not None and mild:
            decision = decision.changed(false_alarms=min(alarms / mild, 1))
        is_limit = self.false_alarms is not None or bool(self.matrix.families)
        allowed = decision.budget * mild if is_limit and decision.budget is not None else None
        return *self.judge(candidates, detector, decision), allowed


def _sample(images: tuple[LabelledImage, ...], seed: int) -> tuple[LabelledImage, ...]:
    """At most `_TRIAL_IMAGES`, drawn at random, of which at least half have defects if so many do."""
    order = np.random.default_rng(seed).permutation(len(images)).tolist()
    labelled = [index for index in order if images[index].labels][: _TRIAL_IMAGES // 2]
    return tuple(images[index] for index in sorted([*dict.fromkeys(labelled + order)][:_TRIAL_IMAGES]))
