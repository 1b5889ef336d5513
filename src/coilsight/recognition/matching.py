"""Matching detected boxes to labelled ones, and COCO's mean average precision.

Boxes are `(n, 4)` arrays of row, col, height, width.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from coilsight.schema import NO_DEFECT

MAX_DETECTIONS = 100
"""Average precision counts this many detections of each class in an image, as COCO does."""

_RIM_PX = 8
_MAX_GROWTH = 10


@dataclass(frozen=True, eq=False)
class Boxes:
    """The boxes of one image, with their classes and, for detections, their scores."""

    boxes: ArrayLike
    classes: ArrayLike
    scores: ArrayLike = ()


def overlaps(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The area that each of `first` shares with each of `second`, as an `(n, m)` array."""
    a, b = _boxes(first)[:, None], _boxes(second)[None]
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return sides.clip(0).prod(axis=2)


def areas(boxes: ArrayLike) -> np.ndarray:
    """The area of each box."""
    return _boxes(boxes)[:, 2:].prod(axis=1)


def box_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Intersection over union of each of `first` with each of `second`."""
    shared = overlaps(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def fits(detected: ArrayLike, labelled: ArrayLike, masks: Sequence[np.ndarray | None] = ()) -> np.ndarray:
    """How well each detection shows each label: their IoU where it does at all, and 0 elsewhere.

    This is the operator's question, "was I shown the defect?". Half of the smaller box must lie in the
    larger, which accepts a fragment of a large defect and a rim around a tiny one. A detection many times the
    size of a label does not show it, nor does one that misses its box-sized outline, if `masks` has one.
    """
    found, labels = _boxes(detected), _boxes(labelled)
    shows = overlaps(found, labels) >= np.minimum(areas(found)[:, None], areas(labels)) / 2
    shows &= areas(found)[:, None] <= _MAX_GROWTH * (labels[:, 2:] + _RIM_PX).prod(axis=1)
    for column, mask in enumerate(masks):
        if mask is None:
            continue
        for index in np.flatnonzero(shows[:, column]):
            corner = found[index, :2] - labels[column, :2]
            (top, left), (bottom, right) = np.clip([corner, corner + found[index, 2:]], 0, None).astype(int)
            shows[index, column] = mask[top:bottom, left:right].any()
    return np.where(shows, box_iou(found, labels), 0)


@dataclass(frozen=True, eq=False)
class Links:
    """Every pair of a detection and a label that it shows, best fit first, over any number of images."""

    detection: np.ndarray
    label: np.ndarray
    shape: tuple[int, int]
    """How many detections and labels there are. Both are numbered on from one image to the next."""

    @classmethod
    def of(cls, images: Iterable[np.ndarray]) -> "Links":
        """From the `fits` of each image."""
        pairs, counts = [np.empty((0, 3))], np.zeros(2, int)
        for fit in images:
            pairs.append(np.column_stack([np.argwhere(fit) + counts, fit[fit > 0]]))
            counts += fit.shape
        table = np.concatenate(pairs)
        detection, label = table[np.argsort(-table[:, 2], kind="stable"), :2].T.astype(np.intp)
        return cls(detection, label, (int(counts[0]), int(counts[1])))

    def labels(self) -> np.ndarray:
        """For each detection, the label that it fits best, or -1. Fragments share their label."""
        return _first(self.detection, self.label, self.shape[0])

    def shown_by(self, reported: np.ndarray | None = None) -> np.ndarray:
        """For each label, the detection that fits it best, or -1; only those `reported` count, if given."""
        keep = slice(None) if reported is None else reported[self.detection]
        return _first(self.label[keep], self.detection[keep], self.shape[1])

    def outcomes(self, true: np.ndarray, decided: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true and decided class of every label, and then of every detection that shows none.

        A defect counts once however many fragments it has, and as `none` if no reported detection shows it.
        """
        answers = np.append(decided, NO_DEFECT)[self.shown_by(decided != NO_DEFECT)]
        strays = decided[self.labels() < 0]
        return np.append(true, np.full(len(strays), NO_DEFECT)), np.append(answers, strays)


def match(iou: np.ndarray, min_iou: float = 0.5) -> np.ndarray:
    """For each detection, a row of `iou`, the label it takes, or -1. Earlier ones choose first among those left."""
    taken, free = np.full(len(iou), -1), iou.copy()
    for index in np.flatnonzero((iou >= min_iou).any(axis=1)):
        label = free.shape[1] - 1 - free[index, ::-1].argmax()  # Of equals, COCO takes the last.
        if free[index, label] >= min_iou:
            taken[index] = label
            free[:, label] = -1
    return taken


def average_precisions(
    truth: Sequence[Boxes], found: Sequence[Boxes], min_iou: float = 0.5
) -> dict[str, float]:
    """COCO's 101-point average precision of each labelled class, from a `Boxes` for each image.

    Their mean at the default `min_iou` is mAP50.
    """
    totals = Counter(name for labels in truth for name in np.asarray(labels.classes).tolist())
    if not totals:
        return {}
    judged = (_judge(labels, detections, min_iou) for labels, detections in zip(truth, found, strict=True))
    classes, scores, hits = map(np.concatenate, zip(*judged, strict=True))
    order = np.argsort(-scores, kind="stable")
    classes, hits = classes[order], hits[order]
    return {name: _average_precision(hits[classes == name], totals[name]) for name in sorted(totals)}


def mean_average_precision(truth: Sequence[Boxes], found: Sequence[Boxes], min_iou: float = 0.5) -> float:
    """The mean of `average_precisions`; 0 without labels."""
    precisions = average_precisions(truth, found, min_iou)
    return sum(precisions.values()) / max(len(precisions), 1)


def _judge(labels: Boxes, detections: Boxes, min_iou: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The class and score of each detection that counts, and whether it takes a label."""
    classes, scores = np.asarray(detections.classes, object), np.asarray(detections.scores, float)
    order = np.argsort(-scores, kind="stable")
    if len(order) > MAX_DETECTIONS:
        order = np.concatenate([order[classes[order] == name][:MAX_DETECTIONS] for name in set(classes)])
    same_class = classes[order, None] == np.asarray(labels.classes, object)
    iou = box_iou(_boxes(detections.boxes)[order], labels.boxes) * same_class
    return classes[order], scores[order], match(iou, min_iou) >= 0


def _average_precision(hits: np.ndarray, labels: int) -> float:
    right = hits.cumsum()
    precision = np.append(right / np.arange(1, len(right) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[np.searchsorted(right / labels, np.linspace(0, 1, 101))].mean())


def _boxes(boxes: ArrayLike) -> np.ndarray:
    return np.asarray(boxes, float).reshape(-1, 4)


def _first(keys: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each key below `count`, the value at its first occurrence, or -1."""
    result = np.full(count, -1)
    present, first = np.unique(keys, return_index=True)
    result[present] = values[first]
    return result
