"""How well a detector and its decisions did on annotated images."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from coilsight.recognition.matching import Boxes, average_precisions
from coilsight.schema import NO_DEFECT


@dataclass(frozen=True)
class ClassScores:
    """One class. `found` counts its labels that were reported under any class, and `right` under their own."""

    labels: int
    found: int
    right: int
    ap50: float
    mask_iou: float | None


@dataclass(frozen=True)
class DetectionScores:
    """The figures of an evaluation; None where the images cannot give one.

    A false alarm is a detection that shows no label and has a class outside the mildest family.
    """

    detection_rate: float | None
    """The share of labelled defects that a reported detection shows."""
    class_accuracy: float | None
    """The share of those that got their own class."""
    false_detections: int
    false_alarms: int
    false_alarms_per_clean_image: float | None
    false_alarms_per_m2: float | None
    defective_images_flagged: float | None
    clean_images_flagged: float | None
    map50: float | None
    mask_iou: float | None
    """Defect pixels, whatever their class, pooled over the outlined and the clean images."""
    coverage: float
    images_with_gaps: int
    by_class: dict[str, ClassScores]


@dataclass
class Tally:
    """Counts that grow image by image, so that no image has to be kept."""

    counts: Counter[str] = field(default_factory=Counter)
    truth: list[Boxes] = field(default_factory=list)
    ranked: list[Boxes] = field(default_factory=list)
    _pixels: dict[str | None, np.ndarray] = field(default_factory=dict)

    def add_image(
        self,
        truth: Boxes,
        ranked: Boxes,
        *,
        reported: int,
        strays: int,
        alarms: int,
        pixels: int,
        coverage: float,
    ) -> None:
        """Count an image with `reported` detections, of which `strays` show no label, and `alarms` of them alarm.

        `ranked` are all its candidates, for average precision.
        """
        self.truth.append(truth)
        self.ranked.append(ranked)
        kind = "defective" if np.size(truth.classes) else "clean"
        self.counts.update({kind: 1, f"{kind} flagged": int(reported > 0), f"{kind} alarms": alarms})
        self.counts.update(
            strays=strays, pixels=pixels, seen=round(pixels * coverage), gaps=int(coverage < 1)
        )

    def add_masks(self, name: str | None, true: np.ndarray, found: np.ndarray) -> None:
        """Count one image's pixels of a class, or of any class for None."""
        both_and_either = np.array([np.count_nonzero(true & found), np.count_nonzero(true | found)])
        self._pixels[name] = self._pixels.get(name, 0) + both_and_either

    def scores(self, truth: np.ndarray, decided: np.ndarray, pixel_m2: float | None) -> DetectionScores:
        """The figures, given the true and decided classes from `Links.outcomes`."""
        counts, precisions = self.counts, average_precisions(self.truth, self.ranked)
        by_class = {}
        for name, precision in precisions.items():
            answers = decided[truth == name]
            found, right = int(np.sum(answers != NO_DEFECT)), int(np.sum(answers == name))
            by_class[name] = ClassScores(len(answers), found, right, precision, self._iou(name))
        found = sum(one.found for one in by_class.values())
        alarms = counts["clean alarms"] + counts["defective alarms"]
        return DetectionScores(
            detection_rate=_ratio(found, sum(one.labels for one in by_class.values())),
            class_accuracy=_ratio(sum(one.right for one in by_class.values()), found),
            false_detections=counts["strays"],
            false_alarms=alarms,
            false_alarms_per_clean_image=_ratio(counts["clean alarms"], counts["clean"]),
            false_alarms_per_m2=_ratio(alarms, counts["seen"] * (pixel_m2 or 0)),
            defective_images_flagged=_ratio(counts["defective flagged"], counts["defective"]),
            clean_images_flagged=_ratio(counts["clean flagged"], counts["clean"]),
            map50=_ratio(sum(precisions.values()), len(precisions)),
            mask_iou=self._iou(None),
            coverage=counts["seen"] / counts["pixels"],
            images_with_gaps=counts["gaps"],
            by_class=by_class,
        )

    def _iou(self, name: str | None) -> float | None:
        return _ratio(*self._pixels.get(name, (0, 0)))


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
